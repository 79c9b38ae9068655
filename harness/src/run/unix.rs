//! Processes and signals, as Unix has them.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use ompkit_protocol::process::{kill_all, send_signal, table, with_descendants};
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use tokio::signal::unix::{SignalKind, signal};

use super::Finished;
use crate::record::{Ending, Wrapped};

/// How long what a command has left may take to end by itself, as a `tee` does.
const TIME_TO_FINISH: Duration = Duration::from_millis(300);

/// How long it then has to clean up after SIGTERM.
const TIME_TO_STOP: Duration = Duration::from_secs(3);

pub(super) fn require_executable(program: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(program, rustix::fs::Access::EXEC_OK)?)
}

/// Goes on as the command, with the same process id. It returns only an error.
pub(super) fn become_command(command: &mut Command) -> io::Result<ExitCode> {
    let error = command.exec();
    let why = format!("cannot start {}: {error}", command.get_program().display());
    Err(io::Error::new(error.kind(), why))
}

/// Afterwards the signals that were passed on are ignored, so that none cuts the cleaning short.
pub(super) fn run_in_place(command: &mut Command) -> io::Result<Finished> {
    let mut interruption = None;
    let ending = Wrapped::spawn(command)?.until_exit(|signal| {
        if [SIGINT, SIGQUIT, SIGTERM].contains(&signal) {
            interruption = Some(signal);
        }
    })?;
    // Under `nohup` the command outlives a hangup, and the run goes on with it.
    let interruption = interruption.or((ending == Ending::Signal(SIGHUP)).then_some(SIGHUP));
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
    Vec::from_iter(members.iter().map(|process| process.pid))
}

pub(super) fn kill_marked(mark: &str) {
    kill_all(|| marked(mark));
}

/// Ends them, once they have had time to end by themselves.
pub(super) fn end_marked(mark: &str) {
    let left_after = |limit: Duration| {
        let deadline = Instant::now() + limit;
        loop {
            let left = marked(mark);
            if left.is_empty() || Instant::now() > deadline {
                return left;
            }
            // Only a parent is told of an exit.
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    let left = left_after(TIME_TO_FINISH);
    if !left.is_empty() {
        for pid in left {
            send_signal(pid, Signal::TERM);
        }
        left_after(TIME_TO_STOP);
        kill_marked(mark);
    }
}

/// Does `work`, unless a signal to stop comes first. Then `work` is dropped, which ends its processes.
/// SIGHUP is left alone, so that a command under `nohup` still inherits that it is ignored.
pub async fn unless_stopped<T>(work: impl Future<Output = T>) -> io::Result<Result<T, Ending>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(tokio::select! {
        done = work => Ok(done),
        _ = interrupt.recv() => Err(Ending::Signal(SIGINT)),
        _ = quit.recv() => Err(Ending::Signal(SIGQUIT)),
        _ = terminate.recv() => Err(Ending::Signal(SIGTERM)),
    })
}
