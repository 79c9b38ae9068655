//! Copies of a text so far that end in what may be the start of a secret.
//!
//! omp repeats a growing message in each update. `token = lex` may go on as `lexer.next()` or as a
//! key, so such a copy is held until a later one shows more, and is then masked as that one was.

use std::ops::Range;

use super::frame::ScrubbedFrame;
use crate::shared::mask::held::{Held, Mask};
use crate::shared::mask::strings::Located;

/// This many bytes before the undecided ones help to find the same text in a later frame.
const CONTEXT_BYTES: usize = 16;

struct HeldCopy {
    mask: Mask,
    /// The subagent whose text it is. Another's frames say nothing about it.
    writer: Vec<u8>,
    /// The undecided bytes with some before them, as they came, and where they stand.
    original: Vec<u8>,
    place: Range<usize>,
}

#[derive(Default)]
pub(super) struct UndecidedCopies(Vec<HeldCopy>);

impl UndecidedCopies {
    pub(super) fn holds_from(&self) -> Option<usize> {
        self.0.first().map(|copy| copy.place.start)
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// `mask` reaches the end of `string`.
    pub(super) fn add(&mut self, mask: Mask, string: &Located, frame: &ScrubbedFrame) {
        let (whole, secret) = (frame.in_stream(&string.place), mask.places[0].start);
        // A later frame may have the text under another key, unless it is the key that tells.
        let start = if secret == whole.start {
            whole
                .start
                .saturating_sub(string.key().len() + br#""":""#.len())
        } else {
            whole.start.max(secret.saturating_sub(CONTEXT_BYTES))
        };
        let place = start.max(frame.start)..whole.end;
        let original = frame.line[place.start - frame.start..place.end - frame.start].to_vec();
        self.0.push(HeldCopy {
            mask,
            writer: frame.block().writer,
            original,
            place,
        });
    }

    /// Settles each copy whose text stands in `frame`, which is masked by now and left nothing undecided.
    pub(super) fn settle(&mut self, frame: &ScrubbedFrame, held: &mut Held) {
        let writer = frame.block().writer;
        self.0.retain(|copy| {
            if copy.writer != writer {
                return true;
            }
            let mut is_settled = false;
            let places = memchr::memmem::find_iter(frame.line, &copy.original);
            // A delta is as unfinished as the held copy.
            for at in places.filter(|at| !frame.is_in_delta(at + copy.original.len() - 1)) {
                is_settled = true;
                let later = held
                    .at(frame.in_stream(&(at..at + copy.original.len())))
                    .to_vec();
                let earlier = held.at(copy.place.clone());
                for (earlier, later) in earlier.iter_mut().zip(later) {
                    if later == b'*' {
                        *earlier = later;
                    }
                }
            }
            if !is_settled && (frame.ends_message() || frame.ends_tool()) {
                // No later copy will come.
                held.mask(copy.mask.clone());
                return false;
            }
            !is_settled
        });
    }

    /// No later copy will tell, so what may be a secret is taken for one.
    pub(super) fn mask_all(&mut self, held: &mut Held) {
        for copy in self.0.drain(..) {
            held.mask(copy.mask);
        }
    }
}
