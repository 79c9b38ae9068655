//! Finds and ends the descendants of a process. omp gives each command a session of its own, so a
//! signal to the process group is not enough.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// How long a kill waits for its victims to go.
const KILL_LIMIT: Duration = Duration::from_secs(5);

/// A process that is not a zombie.
struct Row {
    pid: u32,
    parent: u32,
    group: u32,
    /// Tells it from a later process with the same id.
    started: String,
}

/// A child that leads a process group, and every descendant seen so far. Killed on drop.
pub(super) struct Tree {
    root: u32,
    known: HashMap<u32, String>,
    /// The group has been seen empty, so its id may now be a stranger's.
    disbanded: bool,
}

impl Tree {
    pub(super) fn new(root: u32) -> Self {
        Self {
            root,
            known: HashMap::new(),
            disbanded: false,
        }
    }

    pub(super) fn root(&self) -> u32 {
        self.root
    }

    /// The members that run now, which are also remembered.
    pub(super) fn living(&mut self) -> Vec<u32> {
        let table = table();
        self.disbanded |= !table.iter().any(|row| row.group == self.root);
        let members = descendants(&table, |row| {
            (!self.disbanded && row.group == self.root)
                || self.known.get(&row.pid) == Some(&row.started)
        });
        self.known
            .extend(members.iter().map(|row| (row.pid, row.started.clone())));
        members.iter().map(|row| row.pid).collect()
    }

    pub(super) fn kill(&mut self) {
        kill_all(|| self.living());
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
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
            let ours = |row: &Row| row.parent == std::process::id() && row.group != group;
            let table = table();
            let members = descendants(&table, ours);
            members.iter().map(|row| row.pid).collect()
        });
    }
}

pub(super) fn send(pid: u32, signal: Signal) {
    if let Some(pid) = i32::try_from(pid).ok().and_then(Pid::from_raw) {
        // It may have ended by itself since it was seen.
        let _ = kill_process(pid, signal);
    }
}

/// Goes round until none is left, because a member can fork between the look and the kill.
fn kill_all(mut living: impl FnMut() -> Vec<u32>) {
    let deadline = Instant::now() + KILL_LIMIT;
    loop {
        let pids = living();
        if pids.is_empty() || Instant::now() > deadline {
            return;
        }
        for pid in pids {
            send(pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The rows that `seed` picks, and all below them.
fn descendants(table: &[Row], seed: impl Fn(&Row) -> bool) -> Vec<&Row> {
    let (mut members, mut others): (Vec<_>, Vec<_>) = table.iter().partition(|row| seed(row));
    let mut next = 0;
    while let Some(parent) = members.get(next).map(|row| row.pid) {
        members.extend(others.extract_if(.., |row| row.parent == parent));
        next += 1;
    }
    members
}

#[cfg(target_os = "linux")]
fn table() -> Vec<Row> {
    let row = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name before these fields is in parentheses and can hold anything.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').take(20).collect();
        (!matches!(*fields.first()?, "Z" | "X")).then_some(Row {
            pid,
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            started: (*fields.get(19)?).to_owned(),
        })
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(row).collect()
}

#[cfg(not(target_os = "linux"))]
fn table() -> Vec<Row> {
    let row = |line: &str| {
        let mut fields = line.split_whitespace();
        (!fields.next()?.starts_with('Z')).then_some(Row {
            pid: fields.next()?.parse().ok()?,
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
            started: fields.collect(),
        })
    };
    let listing = std::process::Command::new("/bin/ps")
        .args(["-A", "-o", "stat=", "-o", "pid=", "-o", "ppid="])
        .args(["-o", "pgid=", "-o", "lstart="])
        .output()
        .map(|output| output.stdout)
        .unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    listing.lines().filter_map(row).collect()
}
