//! Pairs the items of two sequences by their kinds.

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// Indexes into the old and the new sequence.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Alignment {
    Both(usize, usize),
    Gone(usize),
    New(usize),
}

pub(super) fn align(old: &[String], new: &[String]) -> Vec<Alignment> {
    let mut steps = Vec::new();
    for operation in capture_diff_slices(Algorithm::Myers, old, new) {
        let (tag, before, after) = operation.as_tag_tuple();
        if tag == DiffTag::Equal {
            steps.extend(
                before
                    .zip(after)
                    .map(|(old, new)| Alignment::Both(old, new)),
            );
        } else {
            steps.extend(before.map(Alignment::Gone).chain(after.map(Alignment::New)));
        }
    }
    steps
}
