//! A child process with all that it starts, and how a process ended.

#[cfg(unix)]
pub mod daemon;
#[cfg(unix)]
mod descendants;
#[cfg(windows)]
mod job;
#[cfg(unix)]
pub mod table;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsStr;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, io};

use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

#[cfg(unix)]
pub use descendants::{kill_all, send_signal, with_descendants};
#[cfg(windows)]
pub use job::Job;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// How long a kill waits for the processes to go. One that is stuck in the kernel may never.
const KILL_LIMIT: Duration = Duration::from_secs(2);

pub type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

/// The error for `what`, on a system that cannot do it.
pub fn needs_unix(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("{what} needs Unix"))
}

/// The name by which a program is called: on Windows, that of its file without `.exe`.
pub fn program_name(path: &Path) -> Option<&OsStr> {
    if cfg!(windows) {
        path.file_stem()
    } else {
        path.file_name()
    }
}

/// The error of a failed spawn, with the program named.
pub fn cannot_start(program: impl AsRef<OsStr>, error: io::Error) -> io::Error {
    let why = format!("cannot start {}: {error}", program.as_ref().display());
    io::Error::new(error.kind(), why)
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }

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
