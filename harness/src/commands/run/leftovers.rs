//! Waits for the processes that a command has left running.

use std::time::{Duration, Instant};

/// How long what a command has left may take to end by itself, as a `tee` does.
pub(super) const TIME_TO_FINISH: Duration = Duration::from_millis(300);

/// What `living` lists, as soon as that is nothing or else after `limit`.
pub(super) fn left_after(limit: Duration, mut living: impl FnMut() -> Vec<u32>) -> Vec<u32> {
    let deadline = Instant::now() + limit;
    loop {
        let left = living();
        if left.is_empty() || Instant::now() > deadline {
            return left;
        }
        // Only a parent is told of an exit.
        std::thread::sleep(Duration::from_millis(10));
    }
}
