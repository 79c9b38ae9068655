//! One call under `ompkit run --record`.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use super::Settings;
use super::call::say;
use crate::record::{self, Masked};

/// The recorder stands outside the player, so that it sees the caller's own arguments, home and secrets.
pub(super) fn record(
    settings: &Settings,
    folder: &Path,
    player: &Path,
    args: Vec<OsString>,
) -> io::Result<ExitCode> {
    let version = match &settings.target {
        Some(target) if !target.fake => target.version.clone(),
        _ => (env::var("FAKE_OMP_VERSION")
            .ok()
            .filter(|it| it != "latest"))
        .or_else(|| fake_omp::release::profiles().next())
        .unwrap_or_default(),
    };
    let outcome = record::record(&record::Options {
        command: [player.into()].into_iter().chain(args).collect(),
        out: folder.into(),
        each: true,
        masked: Masked::Secrets,
        version: Some(format!("omp/{version}")),
    })?;
    if let Err(error) = outcome.saved {
        let note = format!(
            "the recording in {} is not whole: {error}",
            outcome.folder.display()
        );
        settings.note(&note);
        // A program that reads stderr gets omp's bytes alone.
        if io::stderr().is_terminal() {
            say(&note);
        }
    }
    Ok(outcome.ending.reenact())
}
