//! The text of the open message, from its deltas. Most lines of a stream are deltas of a few bytes,
//! so a run of them is read in one loop, without first looking for the end of each line.

use crate::agent::findings::MAX_ASIDE_BYTES;

const HEAD: &[u8] =
    br#"{"type":"message_update","assistantMessageEvent":{"type":"text_delta","contentIndex":"#;
const END: &[u8] = br#""}}"#;
/// In RPC mode two copies of the whole message so far follow the text.
const RPC_TAIL: &[u8] = br#","partial":{"#;

/// What is kept for the next message, of the memory that a long one took.
const USUAL_BYTES: usize = 16 << 10;

/// The first [`MAX_ASIDE_BYTES`] of the text.
#[derive(Debug, Default)]
pub(super) struct PartialText(Vec<u8>);

/// How much of the input was read.
#[derive(Debug, Default, Clone, Copy)]
pub(in crate::agent) struct Taken {
    pub(in crate::agent) bytes: usize,
    pub(in crate::agent) lines: u64,
}

impl PartialText {
    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MAX_ASIDE_BYTES
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
        self.0.shrink_to(USUAL_BYTES);
    }

    pub(super) fn push(&mut self, text: &str) {
        let room = MAX_ASIDE_BYTES - self.0.len();
        self.0
            .extend_from_slice(&text.as_bytes()[..text.len().min(room)]);
    }

    pub(super) fn text(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| String::from_utf8_lossy(&self.0).into_owned())
    }

    /// Reads the whole lines at the start of `input` that are text deltas as omp spells them.
    pub(super) fn take_deltas(&mut self, input: &[u8]) -> Taken {
        let Some(head) = head(input) else {
            return Taken::default();
        };
        let (mut rest, mut lines) = (input, 0);
        while let Some(text) = rest.strip_prefix(head) {
            let before = self.0.len();
            let Some([b'\n', next @ ..]) = self.take_text(text, END) else {
                self.0.truncate(before);
                break;
            };
            (rest, lines) = (next, lines + 1);
            if self.is_full() {
                break;
            }
        }
        self.0.truncate(MAX_ASIDE_BYTES);
        Taken {
            bytes: input.len() - rest.len(),
            lines,
        }
    }

    /// The same for one line without its line feed, so that it does not matter where a read ended.
    pub(super) fn take_delta(&mut self, line: &[u8]) -> bool {
        let before = self.0.len();
        let after = head(line).and_then(|head| self.take_text(&line[head.len()..], b"\""));
        let taken = after.is_some_and(|rest| {
            rest == b"}}" || rest.starts_with(RPC_TAIL) && rest.ends_with(b"}")
        });
        self.0
            .truncate(if taken { MAX_ASIDE_BYTES } else { before });
        taken
    }

    /// Adds the text before `closing`, which begins with its quote, and gives what follows. It declines
    /// a `\u` escape, which omp writes only for control characters. Inlined, `closing` is a constant.
    #[inline(always)]
    fn take_text<'a>(&mut self, mut rest: &'a [u8], closing: &[u8]) -> Option<&'a [u8]> {
        // Most texts are short and plain. Copying a fixed length and cutting it back takes no call.
        if let Some(window) = rest.first_chunk::<16>()
            && let Some(end) = first_special(window)
            && let Some(next) = rest[end..].strip_prefix(closing)
        {
            let length = self.0.len() + end;
            self.0.extend_from_slice(window);
            self.0.truncate(length);
            return Some(next);
        }
        loop {
            let end = rest
                .iter()
                .position(|byte| matches!(byte, b'"' | b'\\' | b'\n'))?;
            let (plain, special) = rest.split_at(end);
            self.0.extend_from_slice(plain);
            self.0.push(match special {
                [b'\\', b'n', ..] => b'\n',
                [b'\\', b't', ..] => b'\t',
                [b'\\', b'r', ..] => b'\r',
                [b'\\', itself @ (b'"' | b'\\'), ..] => *itself,
                _ => return special.strip_prefix(closing),
            });
            rest = &special[2..];
        }
    }
}

/// What comes before the text of a delta, which is the same for all deltas of one block.
fn head(line: &[u8]) -> Option<&[u8]> {
    let index = line.strip_prefix(HEAD)?;
    let digits = index.iter().position(|byte| !byte.is_ascii_digit())?;
    let text = index[digits..].strip_prefix(br#","delta":""#)?;
    Some(&line[..line.len() - text.len()])
}

/// Where the first quote, backslash or line feed is, found in all 16 bytes at once.
#[inline]
fn first_special(window: &[u8; 16]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 0xff;
    let bytes = u128::from_le_bytes(*window);
    // The top bit of the first byte that equals `wanted` is set, and that of no byte before it.
    let marks = |wanted: u8| {
        let differences = bytes ^ (ONES * u128::from(wanted));
        differences.wrapping_sub(ONES) & !differences
    };
    let found = (marks(b'"') | marks(b'\\') | marks(b'\n')) & (ONES << 7);
    (found != 0).then(|| found.trailing_zeros() as usize / 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_special_byte_is_found_among_any_others() {
        for (other, at) in (0..=u8::MAX).flat_map(|byte| (0..16).map(move |at| (byte, at))) {
            for special in *b"\"\\\n." {
                let mut window = [other; 16];
                window[at] = special;
                let expected = window.iter().position(|byte| b"\"\\\n".contains(byte));
                assert_eq!(first_special(&window), expected);
            }
        }
    }

    #[test]
    fn the_text_is_cut_at_its_limit() {
        let line = [HEAD, br#"0,"delta":"abc"#, END, b"\n"].concat();
        let mut partial = PartialText(vec![b'x'; MAX_ASIDE_BYTES - 4]);
        assert_eq!(partial.take_deltas(&line.repeat(3)).lines, 2);
        assert!(partial.is_full() && partial.0.ends_with(b"xabca"));
    }
}
