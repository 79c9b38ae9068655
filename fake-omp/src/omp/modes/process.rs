//! The fake as a process, in any mode: signals, what it leaves running, and how it ends.

use std::time::Duration;
use std::{fs, future, thread};

use tokio::sync::watch;

use crate::omp::pace;
use crate::omp::wire::FrameWriter;
use crate::omp::world::World;
use crate::shared::exit::{COULD_NOT_RUN, EarlyExit, say};
use crate::shared::journal::append_line;
use crate::shared::os;

/// How long a mode may take to act on a signal. It takes that long only if the reader is behind.
const GRACE: Duration = Duration::from_secs(3);

/// How long a process left behind lives, if no driver stops it.
const LEFTOVER_SECONDS: u32 = 120;

pub(super) struct Signals(watch::Receiver<Option<u8>>);

impl Signals {
    /// From now on a signal ends the process, once the mode has had its turn.
    pub(super) fn watch() -> Result<Self, EarlyExit> {
        let (sender, receiver) = watch::channel(None);
        let tell = move |code| {
            pace::note_signal();
            if sender.send(Some(code)).is_ok() {
                thread::sleep(GRACE);
            }
        };
        os::exit_on_signal(tell).map_err(EarlyExit::fake)?;
        Ok(Self(receiver))
    }

    /// Waits until a signal has come, and gives the exit code that it calls for.
    pub(super) async fn received(&self) -> u8 {
        let mut signals = self.0.clone();
        let code = signals.wait_for(Option::is_some).await.map(|code| *code);
        match code {
            Ok(Some(code)) => code,
            Ok(None) | Err(_) => future::pending().await,
        }
    }
}

/// Starts the processes that the faults ask for, and lists them in `leftovers`.
pub(super) fn leave_processes(world: &World) -> Result<(), EarlyExit> {
    let start = |holds_pipes: bool| {
        let mut command = os::sleeper(LEFTOVER_SECONDS, holds_pipes);
        fs::create_dir_all(&world.home)?;
        let pid = command.spawn()?.id();
        append_line(&world.home.join("leftovers"), &pid.to_string())
    };
    [(world.fault.orphans, false), (world.fault.hold_pipes, true)]
        .into_iter()
        .filter(|&(wanted, _)| wanted)
        .try_for_each(|(_, holds_pipes)| start(holds_pipes))
        .map_err(|error| EarlyExit::fake(format_args!("cannot leave a process behind: {error}")))
}

/// Why a conversation with a client has ended.
#[derive(Clone, Copy)]
pub(super) enum ConversationEnd {
    /// A fault has ended the stream as a crash would, so nothing is to be tidied up.
    Crashed,
    /// The fake has refused something, or the client has stopped reading.
    Abandoned,
    /// With the exit code that the signal calls for.
    Signalled(u8),
    /// stdin has ended, and all that came before is done.
    Finished,
}

pub(super) async fn until_stopped(
    world: &World,
    writer: &FrameWriter,
    signals: &Signals,
    serve: impl Future<Output = ()>,
) -> ConversationEnd {
    tokio::select! {
        biased;
        () = writer.stopped() => ConversationEnd::Crashed,
        () = world.refused() => ConversationEnd::Abandoned,
        () = writer.lost() => ConversationEnd::Abandoned,
        code = signals.received() => ConversationEnd::Signalled(code),
        () = serve => ConversationEnd::Finished,
    }
}

/// Gives the client the rest of the stream, and then ends.
pub(super) async fn conclude(
    world: &World,
    writer: &FrameWriter,
    signals: &Signals,
    stop: ConversationEnd,
    failed: bool,
) -> Result<u8, EarlyExit> {
    world.remove_task_folders();
    // If the client has stopped reading, a signal still ends the fake after its grace.
    let written = writer.close().await.is_ok();
    if let ConversationEnd::Signalled(code) = stop {
        return Ok(code);
    }
    tokio::select! {
        biased;
        code = signals.received() => Ok(code),
        code = end(world, (failed || !written).into()) => code,
    }
}

/// Ends as the faults ask, or else with `code`.
pub(super) async fn end(world: &World, code: u8) -> Result<u8, EarlyExit> {
    world.remove_task_folders();
    if world.broken() {
        return Ok(COULD_NOT_RUN);
    }
    let fault = &world.fault;
    fault.stderr.iter().for_each(|line| say(line));
    if let Some(signal) = fault.signal {
        os::die_by(signal.number()).map_err(EarlyExit::fake)?;
    }
    if fault.hang {
        future::pending::<()>().await;
    }
    Ok(fault.exit.unwrap_or(code))
}

/// A client would be told that id in place of each session's own.
pub(super) fn refuse_given_session_id(world: &World) -> Result<(), EarlyExit> {
    if world.args.flags.contains(&"provider-session-id") {
        let what = "`--provider-session-id` in RPC or ACP mode";
        return Err(EarlyExit::fake(crate::shared::exit::not_modelled(what)));
    }
    Ok(())
}
