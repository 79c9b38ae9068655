//! A session file that omp saved. Its entries form a tree, because a user can go back and ask again.
//! As in omp, the active branch is the one that leads to the file's last entry.

use std::collections::HashMap;

use super::wire::{Event, hash};
use crate::agent::reader::MAX_LINE_BYTES;

#[derive(Debug, Default)]
pub(super) struct SavedSession {
    entries: Vec<Entry>,
    /// Where each id is in `entries`, by the id's hash.
    positions: HashMap<u64, usize>,
    held_bytes: usize,
    /// The lines of the entries before this one were given up, to stay within the limit.
    first_held: usize,
}

#[derive(Debug)]
struct Entry {
    /// Always an earlier entry, so no file can make a circle.
    parent: Option<usize>,
    is_prompt: bool,
    /// Empty unless the entry bears on the result.
    line: Box<[u8]>,
}

/// What followed the last prompt of the active branch.
pub(super) struct LastTurn<'a> {
    pub(super) lines: Vec<&'a [u8]>,
    pub(super) has_prompt: bool,
    /// Its first lines were given up.
    pub(super) shortened: bool,
}

impl SavedSession {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn add(&mut self, entry: &Event, line: &[u8]) {
        let id = entry.id.string();
        let parent = match id {
            Some(_) => (entry.parent_id.string())
                .and_then(|parent| self.positions.get(&hash(parent)).copied()),
            // The oldest files are a plain list.
            None => self.entries.len().checked_sub(1),
        };
        (self.positions).extend(id.map(|id| (hash(id), self.entries.len())));
        let message = entry.message.get();
        let matters = entry.is_advice() || message.is_some_and(|message| message.bears_on_result());
        let line = if matters { line } else { &[] };
        self.entries.push(Entry {
            parent,
            is_prompt: message.is_some_and(|message| message.is_prompt()),
            line: line.into(),
        });
        self.held_bytes += line.len();
        while self.held_bytes > MAX_LINE_BYTES {
            self.held_bytes -= std::mem::take(&mut self.entries[self.first_held].line).len();
            self.first_held += 1;
        }
    }

    pub(super) fn last_turn(&self) -> LastTurn<'_> {
        let leaf = self.entries.len().checked_sub(1);
        let mut turn = LastTurn {
            lines: Vec::new(),
            has_prompt: false,
            shortened: false,
        };
        for position in std::iter::successors(leaf, |&child| self.entries[child].parent) {
            let entry = &self.entries[position];
            if entry.is_prompt {
                turn.has_prompt = true;
                break;
            }
            turn.shortened |= position < self.first_held;
            (turn.lines).extend((!entry.line.is_empty()).then_some(&*entry.line));
        }
        turn.lines.reverse();
        turn
    }
}
