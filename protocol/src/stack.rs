//! Room to read TOML. Its parser limits brackets and dotted keys to 80 each, but not their product,
//! and drops what it has built by recursion.

use std::{panic, thread};

/// It is only reserved. A build with no optimisation needs a tenth of it.
const BYTES: usize = 128 << 20;

/// Runs `read` on a stack that the deepest TOML cannot overflow.
pub fn with_room<T: Send>(read: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let reader = thread::Builder::new().stack_size(BYTES);
        let reader = reader.spawn_scoped(scope, read).expect("a thread starts");
        reader.join().unwrap_or_else(|it| panic::resume_unwind(it))
    })
}
