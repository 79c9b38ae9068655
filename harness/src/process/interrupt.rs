//! Lets a command clean up before a signal ends it.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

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
