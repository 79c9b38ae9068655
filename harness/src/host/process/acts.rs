//! What was done to a process, in order, so that a failure can show the conversation with it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Exit, Process};

pub(crate) enum Act {
    Sent(Vec<u8>),
    Signalled(i32),
    SawExit(Exit),
}

/// Each with how many bytes of stdout had come by then. It outlives the process.
#[derive(Clone, Default)]
pub(crate) struct Acts(Arc<Mutex<Vec<(usize, Act)>>>);

impl Acts {
    pub(crate) fn all(&self) -> MutexGuard<'_, Vec<(usize, Act)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Process {
    pub(super) fn note(&self, act: Act) {
        self.acts.all().push((self.stdout.size(), act));
    }
}
