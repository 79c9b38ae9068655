//! omp gives each command a session of its own, and 18.1.20 leaves them running when it is stopped.
//! Once omp is gone no parent or group leads to them, so the child gets a mark in its environment,
//! which they inherit. A library cannot make its caller a subreaper instead.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitStatus;

use rustix::process::{Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::descendants::{Descendants, pid, send_signal};
use super::{Pipes, cannot_start, table};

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
        command.env(&mark, "1");
        let mut tree = Self::spawn_unchanged(command)?;
        tree.descendants.mark(mark);
        #[cfg(target_os = "linux")]
        if let Some(stdout) = &tree.child.stdout {
            // Fewer, larger reads. The default size works too, so a refusal does not matter.
            let _ = rustix::pipe::fcntl_setpipe_size(stdout, 512 << 10);
        }
        Ok(tree)
    }

    /// Leaves out of the tree omp's daemon and all that it hosts, which other sessions share.
    pub fn spawn_sparing_daemon(command: Command) -> io::Result<Self> {
        let mut tree = Self::spawn(command)?;
        tree.descendants.spare_daemon();
        Ok(tree)
    }

    /// For a child under test, whose environment and pipes must stay as they are. An orphan is known
    /// only if it keeps the group, or [`living`](Self::living) has seen it.
    pub fn spawn_unchanged(mut command: Command) -> io::Result<Self> {
        // In a group of its own, the child hears of Ctrl-C from us, after we have seen its tree.
        let child = command.process_group(0).kill_on_drop(true).spawn()?;
        Ok(Self {
            descendants: Descendants::new(child.id().expect("it has not been waited for")),
            child,
        })
    }

    pub fn root(&self) -> u32 {
        self.descendants.root()
    }

    pub fn living(&mut self) -> Vec<u32> {
        self.descendants.living()
    }

    /// Signals the child alone, once its descendants have been noted.
    pub fn signal(&mut self, signal: Signal) {
        self.living();
        if let Some(id) = self.child.id() {
            send_signal(id, signal);
        }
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

pub fn is_running(id: u32) -> bool {
    table::process(id).is_some()
}

/// Goes on as the command, with the same process id. It returns only if that cannot be started.
pub fn go_on_as(command: &mut std::process::Command) -> io::Error {
    let error = command.exec();
    cannot_start(command.get_program(), error)
}

/// Fails on a `noexec` mount, where a search of PATH would pass the program by.
pub fn require_executable(program: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(program, rustix::fs::Access::EXEC_OK)?)
}

/// A child gets only the streams that it is given, so here there is nothing to do.
pub fn keep_streams_from_children() {}
