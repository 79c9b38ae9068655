//! omp gives each command a session of its own, and 18.1.20 leaves them running when it is stopped.
//! Once omp is gone no parent or group leads to them, so the child gets a mark in its environment,
//! which they inherit. A library cannot make its caller a subreaper instead.

use std::io;
use std::process::ExitStatus;

use rustix::process::{Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::Pipes;
use super::descendants::{Descendants, pid};

/// A child process with all that it starts. Dropping it kills them all.
pub struct Tree {
    // First, so that they are found while the child still leads to them.
    descendants: Descendants,
    child: Child,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        // The name differs for each tree, so marks add up when trees nest.
        let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let mark = format!("OMPKIT_TURN_{random:016X}");
        // In a group of its own, the child hears of Ctrl-C from us, after we have seen its tree.
        let child = command
            .env(&mark, "1")
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        #[cfg(target_os = "linux")]
        if let Some(stdout) = &child.stdout {
            // Fewer, larger reads. The default size works too, so a refusal does not matter.
            let _ = rustix::pipe::fcntl_setpipe_size(stdout, 512 << 10);
        }
        let root = child.id().expect("it has not been waited for");
        Ok(Self {
            descendants: Descendants::new(root).marked_by(mark),
            child,
        })
    }

    pub fn pipes(&mut self) -> Pipes {
        (
            self.child.stdin.take(),
            self.child.stdout.take(),
            self.child.stderr.take(),
        )
    }

    /// Waits for the child alone.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Sends SIGTERM to the child's group, which includes the real program behind a wrapper script.
    pub fn ask_to_stop(&mut self) {
        self.descendants.living();
        if let Some(group) = self.child.id().and_then(pid) {
            let _ = kill_process_group(group, Signal::TERM);
        }
    }

    pub fn kill(&mut self) {
        self.descendants.kill();
        // For a system whose process table cannot be read.
        let _ = self.child.start_kill();
    }

    /// Leaves running whatever the child has left behind.
    pub fn release(mut self) {
        self.descendants.release();
    }
}
