//! Whether a call of real omp has been played, which its threads tell the ledger and the caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fake_omp::shared::journal::Unwritable;
use fake_omp::shared::ledger::{self, Event};

use super::call::say;

#[derive(Debug, Clone, Default)]
pub(super) struct UnplayedFlag {
    is_unplayed: Arc<AtomicBool>,
}

impl UnplayedFlag {
    pub(super) fn tell(&self, event: Event) {
        if let Event::Unplayed(why) = &event {
            self.is_unplayed.store(true, Ordering::Relaxed);
            say(why);
        }
        ledger::note(event);
    }

    pub(super) fn refuse(&self, why: String) {
        self.tell(Event::Unplayed(why));
    }

    pub(super) fn refuse_if_failed(&self, written: Result<(), Unwritable>) {
        if let Err(error) = written {
            self.refuse(error.to_string());
        }
    }

    pub(super) fn is_unplayed(&self) -> bool {
        self.is_unplayed.load(Ordering::Relaxed)
    }
}
