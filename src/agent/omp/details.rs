//! The `details` of a `task` tool's result and of an advisor's message, read as loosely as events.

use serde::Deserialize;

use super::wire::{MAX_NOTE_BYTES, Tokens, name, start_of};
use crate::agent::borrowed_json::{AnyShape, Raw};
use crate::agent::outcome::{Advice, Subagent, Usage};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Details<'a> {
    usage: AnyShape<'a, Tokens<'a>>,
    results: AnyShape<'a, TaskResult<'a>>,
    progress: AnyShape<'a, TaskResult<'a>>,
    notes: AnyShape<'a, Note<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct TaskResult<'a> {
    id: Raw<'a>,
    resolved_model: Raw<'a>,
    tokens: Raw<'a>,
    cost: Raw<'a>,
    usage: AnyShape<'a, Tokens<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Note<'a> {
    note: Raw<'a>,
    severity: Raw<'a>,
    advisor: Raw<'a>,
}

impl TaskResult<'_> {
    fn subagent(&self) -> Subagent {
        let usage = self.usage.get().map(Tokens::usage);
        Subagent {
            id: name(&self.id.text()),
            model: self.resolved_model.string().as_deref().map(name),
            tokens: self.tokens.number().map(|tokens| tokens as u64),
            cost: usage.and_then(|usage| usage.cost).or(self.cost.number()),
            usage,
        }
    }
}

impl<'a> Details<'a> {
    pub(super) fn of(details: Raw<'a>) -> Self {
        match serde_json::from_str(details.json()) {
            Ok(AnyShape::One(details)) => details,
            _ => Self::default(),
        }
    }

    /// Those that have finished, with their usage.
    pub(super) fn finished(&self) -> impl Iterator<Item = Subagent> {
        self.results.iter().map(TaskResult::subagent)
    }

    /// The progress of each, which is all that is ever told of one in the background.
    pub(super) fn running(&self) -> impl Iterator<Item = Subagent> {
        self.progress.iter().map(TaskResult::subagent)
    }

    /// What the subagents used together.
    pub(super) fn usage(&self) -> Option<Usage> {
        let each = self.results.iter().filter_map(|result| result.usage.get());
        (self.usage.get().map(Tokens::usage)).or_else(|| {
            each.map(Tokens::usage).reduce(|mut sum, more| {
                sum.add(more);
                sum
            })
        })
    }

    pub(super) fn advice(&self) -> impl Iterator<Item = Advice> {
        self.notes.iter().filter_map(|note| {
            Some(Advice {
                note: start_of(&note.note.string()?, MAX_NOTE_BYTES),
                // omp tells the advisor to leave it out for a nit.
                severity: name(note.severity.string().as_deref().unwrap_or("nit")),
                advisor: note.advisor.string().as_deref().map(name),
            })
        })
    }
}
