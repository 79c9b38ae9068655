//! Processes and Ctrl-C, as Windows has them. `unix.rs` says what each item is for.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, io};

use fake_omp::shared::scenario::Signal;
use ompkit_protocol::process::{Tree, needs_unix};

use super::leftovers::{TIME_TO_FINISH, left_after};
use super::{Finished, Settings};
use crate::commands::record::Exit;
use crate::host::process::interruptible;
use crate::host::target::Target;

/// Windows itself looks only for an `.exe`, and `npm` is `npm.cmd`.
pub(super) fn find(program: &OsStr, search_path: &OsStr) -> OsString {
    let found = which::which_in(program, Some(search_path), ".");
    found.map_or_else(|_| program.into(), Into::into)
}

/// Starting afresh would give the call another id than the one that its driver knows.
#[allow(unsafe_code)]
pub(super) fn with_variables(
    variables: Vec<(String, OsString)>,
    _program: &Path,
    then: impl FnOnce() -> io::Result<ExitCode>,
) -> io::Result<ExitCode> {
    for (name, value) in variables {
        // SAFETY: on Windows it always is.
        unsafe { env::set_var(name, value) };
    }
    then()
}

pub(super) fn play_real(_: &Settings, _: &Target, _: &[OsString]) -> io::Result<Exit> {
    Err(needs_unix("running real omp in a sandbox"))
}

pub(super) fn run_and_clean_up(command: Command, _mark: &str) -> io::Result<Finished> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        let (mut tree, mut interruption) = (Tree::spawn(command.into())?, None);
        // The console sends Ctrl-C to the command too, which decides what comes of it.
        let status = loop {
            match interruptible(tree.wait()).await? {
                Ok(status) => break status?,
                Err(_) => interruption = Some(Signal::Int.number()),
            }
        };
        left_after(TIME_TO_FINISH, || tree.living());
        Ok(Finished {
            ending: status.into(),
            interruption,
        })
    })
}

/// The command's processes are all in the job of the command's tree, and end with that.
pub(super) fn kill_marked(_mark: &str) {}

pub async fn unless_stopped<T>(work: impl Future<Output = T>) -> io::Result<Result<T, Exit>> {
    Ok(interruptible(work)
        .await?
        .map_err(|code| Exit::Code(code.into())))
}
