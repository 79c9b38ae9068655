//! Signals to a process and to this one, and orphans.

pub(super) use ompkit_protocol::process::daemon::leave_out as without_daemon;
use std::future::poll_fn;
use std::io;
use std::task::Poll;

use fake_omp::shared::scenario;
use ompkit_protocol::process::{kill_all, send_signal, table, with_descendants};
pub use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

use super::Process;

impl Process {
    /// Signals the process alone, as a driver would.
    pub fn signal(&mut self, signal: Signal) {
        self.note(super::Act::Signalled(signal.as_raw()));
        self.tree.signal(signal);
    }

    /// The same, for code that also runs where there are no signals. There it fails.
    pub(crate) fn try_signal(&mut self, signal: scenario::Signal) -> io::Result<()> {
        self.signal(Signal::from_named_raw(signal.number()).expect("it is one of four"));
        Ok(())
    }
}

/// Sends a signal to a process that runs, and says whether that could be done.
pub(crate) fn signal_by_id(id: u32, signal: scenario::Signal) -> bool {
    let signal = table::process(id).and(Signal::from_named_raw(signal.number()));
    signal.is_some_and(|signal| send_signal(id, signal))
}

/// The signals that end a process unless it catches them. Left out are those that tell of a fault
/// in this process, after which it cannot go on, and SIGPIPE, which Rust turns into an error.
const TERMINATING: &[Signal] = &[
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::ABORT,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::VTALARM,
    Signal::PROF,
    Signal::XCPU,
    Signal::XFSZ,
    #[cfg(target_os = "linux")]
    Signal::IO,
    #[cfg(target_os = "linux")]
    Signal::POWER,
];

/// Linux's SIGSTKFLT, and its real-time signals.
fn unnamed_terminating() -> impl Iterator<Item = i32> {
    let numbers = [16].into_iter().chain(34..=64);
    numbers.filter(|_| cfg!(target_os = "linux"))
}

/// Runs `work` unless a terminating signal comes first. Then `work` is dropped, which ends its
/// processes and removes its folders, and the error is the exit code that a shell expects.
pub async fn interruptible<T>(work: impl Future<Output = T>) -> io::Result<Result<T, u8>> {
    let listen = |number| io::Result::Ok((number, signal(SignalKind::from_raw(number))?));
    let named = TERMINATING.iter().map(|signal| listen(signal.as_raw()));
    let mut listeners = named.collect::<io::Result<Vec<_>>>()?;
    // A libc refuses those that it keeps for itself.
    listeners.extend(unnamed_terminating().flat_map(listen));
    let interruption = poll_fn(|context| {
        for (number, listener) in &mut listeners {
            if listener.poll_recv(context).is_ready() {
                return Poll::Ready(128 + *number as u8);
            }
        }
        Poll::Pending
    });
    Ok(tokio::select! {
        done = work => Ok(done),
        code = interruption => Err(code),
    })
}

/// While it lives, orphans of this process's descendants become its children (on Linux). On drop it
/// ends every descendant, so it belongs in a program's `main` and not in a library or a test.
pub struct Orphanage(());

impl Orphanage {
    pub fn open() -> Self {
        // Without it only the orphans that no `Tree` ever saw are missed.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        Self(())
    }
}

impl Drop for Orphanage {
    fn drop(&mut self) {
        // A child in our own group is inherited, like the `tee` of a shell's process substitution.
        let group = rustix::process::getpgrp().as_raw_nonzero().get() as u32;
        kill_all(|| {
            let members = with_descendants(table::processes(), |process| {
                process.parent == std::process::id() && process.group != group
            });
            members.iter().map(|member| member.pid).collect()
        });
    }
}
