//! What stands for signals and orphans. `unix.rs` says what each item is for.

use std::io;

use fake_omp::shared::scenario::Signal;
use ompkit_protocol::process::needs_unix;
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

use super::Process;

/// The exit code for SIGINT.
const INTERRUPTED: u8 = 130;

impl Process {
    pub(crate) fn try_signal(&mut self, _: Signal) -> io::Result<()> {
        Err(needs_unix("a signal"))
    }
}

pub(crate) fn signal_by_id(_: u32, _: Signal) -> bool {
    false
}

pub async fn interruptible<T>(work: impl Future<Output = T>) -> io::Result<Result<T, u8>> {
    let (mut pressed, mut broken, mut closed) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(tokio::select! {
        done = work => Ok(done),
        _ = pressed.recv() => Err(INTERRUPTED),
        _ = broken.recv() => Err(INTERRUPTED),
        _ = closed.recv() => Err(INTERRUPTED),
    })
}

/// No process leaves the job of its tree, so there are no orphans to take in.
pub struct Orphanage(());

impl Orphanage {
    pub fn open() -> Self {
        Self(())
    }
}

/// Real omp does not run here, so there is none.
pub(super) fn without_daemon(members: &[u32]) -> Vec<u32> {
    members.into()
}
