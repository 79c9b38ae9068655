//! What every command shares: exit codes, printing that cannot panic, and the async runtime.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use ompkit_protocol::text::{inert, inert_json};

/// The command could not run. Every `Err` that reaches `main` ends this way.
pub(crate) const COULD_NOT_RUN: u8 = 2;

/// Exit 0 for a good verdict and 1 for a bad one.
pub(crate) fn verdict(good: bool) -> ExitCode {
    ExitCode::from(u8::from(!good))
}

/// Writes a result to stdout, byte for byte. A reader that has left, as `head` does, is no error.
pub(crate) fn result(bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(bytes.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::new(error).context("cannot write to stdout"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn has_colour() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// Writes a result as one line of JSON.
pub(crate) fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    result(format!("{}\n", inert_json(&serde_json::to_string(value)?)))
}

/// Writes a line to stderr. It may quote another program, so escapes are made visible.
pub(crate) fn say(message: impl Display) {
    // With stderr gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", inert(&message.to_string()));
}

/// Runs a future on this thread.
pub(crate) fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(future);
    // A pending read of stdin cannot be cancelled, and would hold up a plain drop.
    runtime.shutdown_background();
    outcome
}
