//! The bytes of a stream that are not saved yet, and can therefore still be masked.
//!
//! Every place here counts from the start of the stream, so it stays valid as bytes are released.

use std::borrow::Cow;
use std::ops::Range;

/// A secret, as it stands in the stream. One that is spread over deltas has several places.
#[derive(Clone)]
pub(super) struct Mask {
    pub(super) what: Cow<'static, str>,
    pub(super) places: Vec<Range<usize>>,
}

/// A secret that has been masked.
pub struct Removal {
    pub what: Cow<'static, str>,
    /// Where it begins in the stream.
    pub(super) at: usize,
}

#[derive(Default)]
pub(super) struct Held {
    bytes: Vec<u8>,
    /// How much of the stream has been released.
    start: usize,
    pub(super) removals: Vec<Removal>,
}

impl Held {
    pub(super) fn start(&self) -> usize {
        self.start
    }

    pub(super) fn end(&self) -> usize {
        self.start + self.bytes.len()
    }

    pub(super) fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend(chunk);
    }

    /// What is still held of a place.
    pub(super) fn at(&mut self, place: Range<usize>) -> &mut [u8] {
        let offset = |at: usize| at.saturating_sub(self.start);
        &mut self.bytes[offset(place.start)..offset(place.end)]
    }

    /// Overwrites a secret with stars. One that is all stars already is not counted again.
    pub(super) fn mask(&mut self, mask: Mask) {
        let mut first_changed = None;
        for place in mask.places {
            let bytes = self.at(place.clone());
            if bytes.iter().any(|&byte| byte != b'*') {
                bytes.fill(b'*');
                first_changed.get_or_insert(place.start);
            }
        }
        let what = mask.what;
        self.removals
            .extend(first_changed.map(|at| Removal { what, at }));
    }

    /// Gives out the bytes before `end`.
    pub(super) fn release(&mut self, end: usize) -> Vec<u8> {
        let count = end.saturating_sub(self.start);
        self.start += count;
        self.bytes.drain(..count).collect()
    }
}
