//! An agent's process with all that it starts. Dropping a [`Tree`] kills them all.

#[cfg(unix)]
pub(crate) mod table;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

#[cfg(unix)]
pub(super) use unix::Tree;
#[cfg(windows)]
pub(super) use windows::Tree;

type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);
