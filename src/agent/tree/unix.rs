//! omp gives each command a session of its own, and 18.1.20 leaves them running when it is stopped.
//! Once omp is gone no parent or group leads to them, so the agent gets a mark in its environment,
//! which they inherit. A library cannot make its caller a subreaper instead.

use std::collections::HashSet;
use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::Pipes;
use super::table::{self, Process};

/// How long a kill waits for the tree to go. A process stuck in the kernel may never.
const KILL_LIMIT: Duration = Duration::from_secs(2);

pub(in crate::agent) struct Tree {
    child: Child,
    /// The name of the variable. It differs for each turn, so marks add up when agents nest.
    mark: String,
    /// No process that started before this can be one of ours.
    born: u64,
    /// The agent's process group, for as long as that id cannot be another's.
    group: Option<u32>,
    /// Ids with their start times, since an id alone can be reused.
    known: HashSet<(u32, u64)>,
    released: bool,
}

impl Tree {
    pub(in crate::agent) fn spawn(mut command: Command) -> io::Result<Self> {
        let mark = format!(
            "OMPKIT_TURN_{:016X}",
            getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?
        );
        // In a group of its own, the agent hears of Ctrl-C from us, after we have seen its tree.
        let child = command
            .env(&mark, "1")
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        #[cfg(target_os = "linux")]
        if let Some(stdout) = &child.stdout {
            // Fewer, larger reads. The default size works too, so a refusal does not matter.
            let _ = rustix::pipe::fcntl_setpipe_size(stdout, 256 << 10);
        }
        Ok(Self {
            mark,
            born: child
                .id()
                .and_then(table::process)
                .map_or(0, |agent| agent.started),
            group: child.id(),
            known: HashSet::new(),
            released: false,
            child,
        })
    }

    pub(in crate::agent) fn pipes(&mut self) -> Pipes {
        (
            self.child.stdin.take(),
            self.child.stdout.take(),
            self.child.stderr.take(),
        )
    }

    pub(in crate::agent) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Sends SIGTERM to the agent's group, which includes the real agent behind a wrapper script.
    pub(in crate::agent) fn ask_to_stop(&mut self) {
        self.members();
        if let Some(group) = self.child.id().and_then(pid) {
            let _ = rustix::process::kill_process_group(group, Signal::TERM);
        }
    }

    /// Goes on until nobody is left, since a member can fork while the others are killed.
    pub(in crate::agent) fn kill(&mut self) {
        let started = Instant::now();
        let mut members = self.members();
        // Also where the process table cannot be read.
        let _ = self.child.start_kill();
        while !members.is_empty() && started.elapsed() < KILL_LIMIT {
            // One that is not ours to signal, as under sudo, is not worth waiting for.
            members.retain(|&id| {
                pid(id).is_some_and(|id| {
                    kill_process(id, Signal::KILL) != Err(rustix::io::Errno::PERM)
                })
            });
            if members.is_empty() {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
            members = self.members();
        }
    }

    pub(in crate::agent) fn release(mut self) {
        self.released = true;
    }

    /// The living processes of this turn, which are remembered in case they lose their parent.
    fn members(&mut self) -> Vec<u32> {
        let mut others = table::processes();
        others.retain(|process| process.started >= self.born);
        self.group = self
            .group
            .filter(|&group| others.iter().any(|process| process.group == group));
        let marked = table::marked(&others, &self.mark);
        let mut ids = HashSet::new();
        loop {
            let is_ours = |process: &mut Process| {
                Some(process.group) == self.group
                    || ids.contains(&process.parent)
                    || marked.contains(&process.pid)
                    || self.known.contains(&(process.pid, process.started))
            };
            let generation: Vec<Process> = others.extract_if(.., is_ours).collect();
            if generation.is_empty() {
                return ids.into_iter().collect();
            }
            for process in generation {
                ids.insert(process.pid);
                self.known.insert((process.pid, process.started));
            }
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if !self.released {
            self.kill();
        }
    }
}

fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}
