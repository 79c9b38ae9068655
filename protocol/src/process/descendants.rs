//! Finds and ends all that a process has started. omp gives each command a session of its own, so a
//! signal to the process group is not enough.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use super::table::{self, Process};
use super::{KILL_LIMIT, daemon};

/// A child that leads a process group, and all that descends from it. Dropping it kills them.
pub(super) struct Descendants {
    root: u32,
    /// The name of an environment variable that they inherit.
    mark: Option<String>,
    /// No process that started before this can be one of them.
    earliest_start: u64,
    /// The root's process group, for as long as that id cannot be another's.
    group: Option<u32>,
    /// Ids with their start times, since an id alone can be reused.
    known: HashSet<(u32, u64)>,
    spares_daemon: bool,
    released: bool,
}

impl Descendants {
    /// `root` is a child that has not been waited for.
    pub(super) fn new(root: u32) -> Self {
        Self {
            root,
            mark: None,
            earliest_start: table::process(root).map_or(0, |root| root.started),
            group: Some(root),
            known: HashSet::new(),
            spares_daemon: false,
            released: false,
        }
    }

    /// Also takes in every process that has the variable `mark`, which finds orphans.
    pub(super) fn mark(&mut self, mark: String) {
        self.mark = Some(mark);
    }

    pub(super) fn spare_daemon(&mut self) {
        self.spares_daemon = true;
    }

    pub(super) fn root(&self) -> u32 {
        self.root
    }

    /// The descendants that run now. They are remembered, in case they lose their parent.
    pub(super) fn living(&mut self) -> Vec<u32> {
        let all = table::processes();
        let mut recent = all.clone();
        recent.retain(|process| process.started >= self.earliest_start);
        self.group = self
            .group
            .filter(|&id| recent.iter().any(|process| process.group == id));
        let marked = match &self.mark {
            Some(mark) => table::marked(&recent, mark),
            None => Vec::new(),
        };
        let mut members = with_descendants(recent, |process| {
            Some(process.group) == self.group
                || marked.contains(&process.pid)
                || self.known.contains(&(process.pid, process.started))
        });
        if self.spares_daemon {
            let shared = daemon::with_hosted(&all, &members, self.root);
            members.retain(|member| !shared.contains(member));
        }
        self.known
            .extend(members.iter().map(|member| (member.pid, member.started)));
        members.iter().map(|member| member.pid).collect()
    }

    pub(super) fn kill(&mut self) {
        kill_all(|| self.living());
    }

    /// Lets them outlive this value.
    pub(super) fn release(&mut self) {
        self.released = true;
    }
}

impl Drop for Descendants {
    fn drop(&mut self) {
        if !self.released {
            self.kill();
        }
    }
}

/// The processes of `table` that `is_root` picks, and all below them.
pub fn with_descendants(table: Vec<Process>, is_root: impl Fn(&Process) -> bool) -> Vec<Process> {
    let (mut members, mut others): (Vec<_>, Vec<_>) = table.into_iter().partition(is_root);
    let mut next = 0;
    while let Some(parent) = members.get(next).map(|member| member.pid) {
        members.extend(others.extract_if(.., |process| process.parent == parent));
        next += 1;
    }
    members
}

/// Kills what `living` lists until it lists nothing, since a process can fork between the look and
/// the kill.
pub fn kill_all(mut living: impl FnMut() -> Vec<u32>) {
    let deadline = Instant::now() + KILL_LIMIT;
    loop {
        let mut dying = living();
        // One that is not ours to signal, as under sudo, is not worth waiting for.
        dying.retain(|&id| send_signal(id, Signal::KILL));
        if dying.is_empty() || Instant::now() > deadline {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// False if we may not signal the process. One that has ended since it was seen is no failure.
pub fn send_signal(id: u32, signal: Signal) -> bool {
    pid(id).is_some_and(|pid| kill_process(pid, signal) != Err(Errno::PERM))
}

pub(super) fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}
