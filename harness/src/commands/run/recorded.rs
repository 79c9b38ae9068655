//! One call under `ompkit run --record`.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use fake_omp::replay::Setup;
use fake_omp::shared::ledger::{self, Event};
use fake_omp::shared::mask::Scope;

use super::Settings;
use super::call::say;
use crate::commands::record;

/// The recorder stands outside the player, so that it sees the caller's own arguments, home and secrets.
pub(super) fn record(
    settings: &Settings,
    folder: &Path,
    player: &Path,
    args: Vec<OsString>,
) -> io::Result<ExitCode> {
    let version = match &settings.target {
        Some(target) if !target.fake => target.version.clone(),
        _ => env::var("FAKE_OMP_VERSION")
            .ok()
            .filter(|it| it != "latest")
            .or_else(|| fake_omp::shared::release::profiles().next())
            .unwrap_or_default(),
    };
    let is_the_runs = |name: &str| {
        let default = settings.defaults.iter().find(|(each, _)| each == name);
        default.map(|(_, value)| value) == env::var_os(name).filter(|it| !it.is_empty()).as_ref()
    };
    // The player refuses a scenario that cannot be read, and that is recorded.
    let setup = Setup::of_process().ok().flatten();
    let played = setup.map(|setup| (setup.played(&args, is_the_runs), setup.texts()));
    let outcome = record::record(&record::Options {
        command: [player.into()].into_iter().chain(args).collect(),
        out: folder.into(),
        each: true,
        // What the tools read and print is the test's own.
        scope: Some(Scope::Secrets),
        played,
        version: Some(format!("omp/{version}")),
    })?;
    if let Err(error) = outcome.saved {
        let note = format!(
            "the recording in {} is not whole: {error}",
            outcome.folder.display()
        );
        ledger::note(Event::Unplayed(note.clone()));
        // A program that reads stderr gets omp's bytes alone.
        if io::stderr().is_terminal() {
            say(&note);
        }
    }
    Ok(record::reenact(outcome.ending))
}
