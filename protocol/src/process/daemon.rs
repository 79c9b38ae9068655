//! omp's daemon, which hosts the services, and from omp 19 the MCP servers, of many sessions. The
//! first omp to need it starts it, so it descends from that omp and has its environment.

use std::collections::{HashMap, HashSet};

use super::descendants::{kill_all, with_descendants};
use super::table::{self, Process};

/// What it is started with, up to omp 18 and from omp 19.
const ARGUMENTS: &[&str] = &["__omp_worker_daemon_broker", "__omp_worker_daemon"];

/// Those of `members` that are no daemon, and that none hosts.
pub fn leave_out(members: &[u32]) -> Vec<u32> {
    let mut all = table::processes();
    all.retain(|process| members.contains(&process.pid));
    let shared = with_descendants(all, |it| table::has_argument(it.pid, ARGUMENTS));
    let is_shared = |pid: &u32| shared.iter().any(|process| process.pid == *pid);
    members
        .iter()
        .copied()
        .filter(|pid| !is_shared(pid))
        .collect()
}

/// Kills each daemon that has started since this process and has `mark` in its environment, with all
/// that it hosts.
pub fn kill_marked(mark: &str) {
    let own_start = table::process(std::process::id()).map_or(0, |own| own.started);
    kill_all(|| {
        let mut recent = table::processes();
        recent.retain(|process| process.started >= own_start);
        let mut daemons = table::marked(&recent, mark);
        daemons.retain(|&pid| table::has_argument(pid, ARGUMENTS));
        let hosted = with_descendants(recent, |process| daemons.contains(&process.pid));
        hosted.iter().map(|process| process.pid).collect()
    });
}

/// Each daemon that is one of `members` or above one, with all that it hosts. `root` leads the
/// members' own process group.
pub(super) fn with_hosted(all: &[Process], members: &[Process], root: u32) -> Vec<Process> {
    let parents: HashMap<u32, u32> = all.iter().map(|it| (it.pid, it.parent)).collect();
    // A daemon that hosts this very process is above all the members, and must not shield them.
    let mut seen = HashSet::from([root]);
    let mut newly_above = |pid: u32| -> Vec<u32> {
        let line = std::iter::successors(Some(pid), |pid| parents.get(pid).copied());
        line.take_while(|&pid| seen.insert(pid)).collect()
    };
    newly_above(std::process::id());
    let candidates = members.iter().flat_map(|member| newly_above(member.pid));
    let daemons: Vec<u32> = candidates
        .filter(|&pid| table::has_argument(pid, ARGUMENTS))
        .collect();
    // Each service leads a process group, which still holds those of its processes that are orphans.
    let hosted = with_descendants(all.to_vec(), |it| daemons.contains(&it.pid));
    let groups: HashSet<u32> = hosted.iter().map(|it| it.group).collect();
    with_descendants(all.to_vec(), |it| {
        daemons.contains(&it.pid) || it.group != root && groups.contains(&it.group)
    })
}
