//! The fake as a process: signals, what it leaves running, and how it ends.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{fs, future, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
use signal_hook::low_level;
use tokio::sync::mpsc;

use crate::exit::{COULD_NOT_RUN, Exit, say};
use crate::journal::append_line;
use crate::release::Release;
use crate::world::World;

/// How long the fake may take to report a signal. It takes that long only if the reader is behind.
const GRACE: Duration = Duration::from_secs(3);

/// How long a process left behind lives, if no driver stops it.
const LEFTOVER_SECONDS: &str = "120";

pub(super) struct Signals(mpsc::UnboundedReceiver<u8>);

impl Signals {
    /// Watches from a thread, since the main one may be stuck in a write to a full pipe.
    pub(super) fn watch(release: &'static Release) -> io::Result<Self> {
        let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
        let (sender, receiver) = mpsc::unbounded_channel();
        thread::Builder::new().spawn(move || {
            if let Some(signal) = signals.forever().next() {
                let code = 128 + signal;
                if release.reports_signals && sender.send(code as u8).is_ok() {
                    thread::sleep(GRACE);
                }
                low_level::exit(code);
            }
        })?;
        Ok(Self(receiver))
    }

    /// Waits for a signal, and gives the exit code that it calls for.
    pub(super) async fn received(&mut self) -> ExitCode {
        match self.0.recv().await {
            Some(code) => code.into(),
            None => future::pending().await,
        }
    }
}

/// Starts the processes that the faults ask for, and lists them in `leftovers`.
pub(super) fn leave_processes(world: &World) -> Result<(), Exit> {
    let start = |own_group: bool| {
        let mut command = Command::new("/bin/sleep");
        command.arg(LEFTOVER_SECONDS).stdin(Stdio::null());
        if own_group {
            command
                .process_group(0)
                .stdout(Stdio::null())
                .stderr(Stdio::null());
        }
        fs::create_dir_all(&world.home)?;
        append_line(
            &world.home.join("leftovers"),
            &command.spawn()?.id().to_string(),
        )
    };
    [(world.fault.orphans, true), (world.fault.hold_pipes, false)]
        .into_iter()
        .filter(|&(wanted, _)| wanted)
        .try_for_each(|(_, own_group)| start(own_group))
        .map_err(|error| Exit::fake(format_args!("cannot leave a process behind: {error}")))
}

/// Ends as the faults ask, or else with `code`.
pub(super) async fn end(world: &World, code: u8) -> ExitCode {
    if world.broken() {
        return COULD_NOT_RUN.into();
    }
    let fault = &world.fault;
    fault.stderr.iter().for_each(|line| say(line));
    // These do not return: the process dies by the signal, as if it had no handler.
    let _ = match fault.signal.map(|signal| signal.number()) {
        Some(SIGKILL) => low_level::raise(SIGKILL),
        Some(signal) => low_level::emulate_default_handler(signal),
        None => Ok(()),
    };
    if fault.hang {
        future::pending::<()>().await;
    }
    fault.exit.unwrap_or(code).into()
}
