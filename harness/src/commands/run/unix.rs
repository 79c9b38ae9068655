//! Processes and signals, as Unix has them.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, io};

use ompkit_protocol::process::{go_on_as, kill_all, send_signal, table, with_descendants};
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tokio::signal::unix::{SignalKind, signal};

use super::Finished;
use super::leftovers::{TIME_TO_FINISH, left_after};
pub(super) use super::real::play as play_real;
use crate::commands::record::{Exit, Wrapped};

/// How long what a command has left may take to clean up after SIGTERM.
const TIME_TO_STOP: Duration = Duration::from_secs(3);

/// The system finds a program by itself.
pub(super) fn find(program: &OsStr, _search_path: &OsStr) -> OsString {
    program.into()
}

/// Goes on with `then`, once this process has these variables too.
pub(super) fn with_variables(
    variables: Vec<(String, OsString)>,
    program: &Path,
    then: impl FnOnce() -> io::Result<ExitCode>,
) -> io::Result<ExitCode> {
    if variables.is_empty() {
        return then();
    }
    // A process cannot safely change its own environment, so it starts afresh.
    let mut again = Command::new(program);
    Err(go_on_as(again.args(env::args_os().skip(1)).envs(variables)))
}

pub(super) fn run_and_clean_up(mut command: Command, mark: &str) -> io::Result<Finished> {
    let finished = run_in_place(&mut command);
    end_marked(mark);
    finished
}

/// Afterwards the signals that were passed on are ignored, so that none cuts the cleaning short.
fn run_in_place(command: &mut Command) -> io::Result<Finished> {
    let mut interruption = None;
    let ending = Wrapped::spawn(command)?.until_exit(|signal| {
        if [SIGINT, SIGQUIT, SIGTERM].contains(&signal) {
            interruption = Some(signal);
        }
    })?;
    // Under `nohup` the command outlives a hangup, and the run goes on with it.
    let interruption = interruption.or((ending == Exit::Signal(SIGHUP)).then_some(SIGHUP));
    Ok(Finished {
        ending,
        interruption,
    })
}

/// The processes that have `mark` in their environment, and all below them.
fn marked(mark: &str) -> Vec<u32> {
    let own_start = table::process(std::process::id()).map_or(0, |own| own.started);
    let mut recent = table::processes();
    recent.retain(|process| process.started >= own_start);
    let marked = table::marked(&recent, mark);
    let members = with_descendants(recent, |process| marked.contains(&process.pid));
    members.iter().map(|process| process.pid).collect()
}

pub(super) fn kill_marked(mark: &str) {
    kill_all(|| marked(mark));
}

/// Ends them, once they have had time to end by themselves.
fn end_marked(mark: &str) {
    let left = left_after(TIME_TO_FINISH, || marked(mark));
    if !left.is_empty() {
        for pid in left {
            send_signal(pid, Signal::TERM);
        }
        left_after(TIME_TO_STOP, || marked(mark));
        kill_marked(mark);
    }
}

/// Does `work`, unless a signal to stop comes first. Then `work` is dropped, which ends its processes.
/// SIGHUP is left alone, so that a command under `nohup` still inherits that it is ignored.
pub async fn unless_stopped<T>(work: impl Future<Output = T>) -> io::Result<Result<T, Exit>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(tokio::select! {
        done = work => Ok(done),
        _ = interrupt.recv() => Err(Exit::Signal(SIGINT)),
        _ = quit.recv() => Err(Exit::Signal(SIGQUIT)),
        _ = terminate.recv() => Err(Exit::Signal(SIGTERM)),
    })
}
