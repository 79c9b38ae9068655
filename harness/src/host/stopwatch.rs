//! Time that does not depend on load: what has passed, less what some processes spent waiting for a
//! core. Only Linux tells that, so elsewhere it is the time on the wall.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

/// It never runs slower than the wall by more than this factor, so that every wait ends.
const MAX_STRETCH: u32 = 10;

#[derive(Debug, Clone)]
pub(crate) struct Stopwatch {
    started: Instant,
    /// By process, how long it had waited at the start and at the latest look.
    waits: HashMap<u32, (Duration, Duration)>,
}

impl Stopwatch {
    /// `running` are those of the processes to be looked at that run already.
    pub(crate) fn start(running: &[u32]) -> Self {
        let waits = running.iter().filter_map(|&pid| {
            let wait = wait_for_a_core(pid)?;
            Some((pid, (wait, wait)))
        });
        Self {
            started: Instant::now(),
            waits: waits.collect(),
        }
    }

    /// Takes note of how long these have waited, which cannot be read once they have ended.
    pub(crate) fn look_at(&mut self, pids: &[u32]) {
        for &pid in pids {
            let (_, latest) = self.waits.entry(pid).or_default();
            *latest = wait_for_a_core(pid).unwrap_or_default().max(*latest);
        }
    }

    pub(crate) fn on_the_wall(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        let waits = self.waits.values().map(|(first, latest)| *latest - *first);
        let wall = self.on_the_wall();
        wall.saturating_sub(waits.sum()).max(wall / MAX_STRETCH)
    }
}

/// The longest that a thread of the process has been ready to run without running.
fn wait_for_a_core(pid: u32) -> Option<Duration> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let nanoseconds = threads.filter_map(|thread| {
        let times = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        times.split(' ').nth(1)?.parse().ok()
    });
    nanoseconds.max().map(Duration::from_nanos)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::idle(0, 100)]
    #[case::busy(30, 40)]
    #[case::starved(100, 10)]
    fn the_wait_for_a_core_does_not_count(#[case] each_waited: u64, #[case] elapsed: u64) {
        let waits = (Duration::ZERO, Duration::from_secs(each_waited));
        let stopwatch = Stopwatch {
            started: Instant::now() - Duration::from_secs(100),
            waits: [(1, waits), (2, waits)].into(),
        };
        let margin = stopwatch.elapsed() - Duration::from_secs(elapsed);
        assert!(margin <= stopwatch.on_the_wall() - Duration::from_secs(100));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn linux_tells_how_long_a_process_has_waited() {
        assert!(wait_for_a_core(std::process::id()).is_some());
        assert_eq!(wait_for_a_core(u32::MAX), None);
    }
}
