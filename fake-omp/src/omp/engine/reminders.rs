//! When omp reminds a model of its open todos: after it stops, and between turns that change things.

use super::Todos;
use crate::shared::words::plural;

pub(super) const MAX_REMINDERS: u32 = 3;
const MAX_NUDGES: u32 = 2;
const CHANGES_BEFORE_A_NUDGE: u32 = 12;

/// Counts since the latest prompt.
#[derive(Default)]
pub(super) struct Reminders {
    /// Reminders given after the model had stopped.
    given: u32,
    /// The model has called no tool since the latest reminder.
    is_unheeded: bool,
    /// Calls that changed something since the model last saw the list.
    changes: u32,
    nudges: u32,
}

impl Reminders {
    pub(super) fn count_result(&mut self, is_change: bool) {
        self.is_unheeded = false;
        self.changes += u32::from(is_change);
    }

    pub(super) fn list_was_seen(&mut self) {
        self.changes = 0;
    }

    /// The number of the reminder that a model gets on stopping, if one is due. None is due if it
    /// ignored the last one, or `is_waiting` for a job or for the user.
    pub(super) fn next(&mut self, has_open: bool, is_waiting: impl Fn() -> bool) -> Option<u32> {
        if self.is_unheeded || self.given == MAX_REMINDERS {
            return None;
        } else if !has_open {
            self.given = 0;
        }
        (has_open && !is_waiting()).then(|| {
            (self.is_unheeded, self.changes) = (true, 0);
            self.given += 1;
            self.given
        })
    }

    /// The text of the notice that is due between two turns, if any.
    pub(super) fn nudge(&mut self, todos: &Todos) -> Option<String> {
        let is_due = self.changes >= CHANGES_BEFORE_A_NUDGE && self.nudges < MAX_NUDGES;
        let open = is_due.then(|| todos.open_tasks().len());
        let open = open.filter(|&open| open > 0)?;
        (self.changes, self.nudges) = (0, self.nudges + 1);
        let plural = plural(open);
        Some(format!(
            "<system-reminder>\n{open} todo item{plural} still open.\n</system-reminder>"
        ))
    }
}
