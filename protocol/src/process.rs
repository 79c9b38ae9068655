//! A child process with all that it starts, and how a process ended.

#[cfg(unix)]
mod descendants;
#[cfg(unix)]
pub mod table;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::fmt;
use std::process::ExitStatus;

use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

#[cfg(unix)]
pub use descendants::{Descendants, kill_all, send_signal, with_descendants};
#[cfg(unix)]
pub use unix::Tree;
#[cfg(windows)]
pub use windows::Tree;

pub type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn code(self) -> Option<i32> {
        match self {
            Self::Code(code) => Some(code),
            Self::Signal(_) => None,
        }
    }

    pub fn signal(self) -> Option<i32> {
        match self {
            Self::Code(_) => None,
            Self::Signal(signal) => Some(signal),
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Signal(signal);
        }
        // A process that has ended, and not by a signal, has a code.
        Self::Code(status.code().unwrap_or(-1))
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("exit 3", Exit::Code(3), "exit 3")]
    #[case("kill -KILL $$", Exit::Signal(9), "signal 9")]
    fn a_code_is_told_from_a_signal(#[case] script: &str, #[case] exit: Exit, #[case] shown: &str) {
        let mut shell = std::process::Command::new("/bin/sh");
        assert_eq!(
            Exit::from(shell.args(["-c", script]).status().unwrap()),
            exit
        );
        assert_eq!(exit.to_string(), shown);
    }
}
