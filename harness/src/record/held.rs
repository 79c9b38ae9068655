//! Bytes that are not saved yet, and the masking of secrets in a text that is spread over them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::secrets::{Extent, LOOK_BEHIND, Secrets};
use super::strings::Unescaped;

/// What is done about text that ends inside a possible secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// More follows, and will tell.
    Open,
    /// It is the text so far, of which a later copy may hold the whole secret.
    Snapshot,
    Closed,
}

impl End {
    fn hides(self, extent: Extent) -> bool {
        match (self, extent) {
            (_, Extent::Whole) => true,
            (Self::Open, _) => false,
            (_, Extent::Enough) | (Self::Snapshot, Extent::StartOfShape) => true,
            (Self::Snapshot, Extent::StartOfValue { bytes, begins_word }) => {
                bytes >= if begins_word { 2 } else { 4 }
            }
            (_, Extent::StartOfValue { bytes, .. }) => bytes >= 8,
            (_, Extent::StartOfShape) => false,
        }
    }
}

/// The end of a text that comes in parts: the deltas of one block, or what is not JSON.
#[derive(Default)]
pub(super) struct Tail {
    text: Vec<u8>,
    /// Where each byte stands in the stream.
    sources: Vec<Range<usize>>,
    /// What comes before this is only context.
    undecided: usize,
}

impl Tail {
    pub(super) fn holds_from(&self) -> Option<usize> {
        self.sources.get(self.undecided).map(|source| source.start)
    }
}

/// The bytes not yet given out. All places count from the start of the stream.
pub(super) struct Held {
    pub(super) secrets: Arc<Secrets>,
    pub(super) bytes: Vec<u8>,
    pub(super) start: usize,
    pub(super) removed: BTreeSet<String>,
}

impl Held {
    pub(super) fn end(&self) -> usize {
        self.start + self.bytes.len()
    }

    pub(super) fn at(&mut self, place: Range<usize>) -> &mut [u8] {
        let offset = |at: usize| at.saturating_sub(self.start);
        &mut self.bytes[offset(place.start)..offset(place.end)]
    }

    /// Masks the secrets in `tail` followed by `next`, and gives the new tail.
    pub(super) fn scan(&mut self, tail: &Tail, next: &Unescaped, end: End) -> Tail {
        let text = [&tail.text[..], &next.text].concat();
        let source = |at: usize| match tail.sources.get(at) {
            Some(source) => source.clone(),
            None => next.source(at - tail.text.len()),
        };
        let mut undecided = text.len();
        for find in Arc::clone(&self.secrets).find(&text, tail.undecided) {
            if find.extent != Extent::Whole {
                undecided = undecided.min(find.start);
            }
            if end.hides(find.extent) && !find.hide.is_empty() {
                find.hide.for_each(|at| self.at(source(at)).fill(b'*'));
                self.removed.insert(find.what.to_owned());
            }
        }
        let kept = undecided.saturating_sub(LOOK_BEHIND);
        Tail {
            text: text[kept..].to_vec(),
            sources: (kept..text.len()).map(source).collect(),
            undecided: undecided - kept,
        }
    }

    pub(super) fn close(&mut self, tail: &Tail, end: End) {
        self.scan(tail, &Unescaped::plain(b"", 0), end);
    }
}
