//! Quotes at any depth of escaping. A tool call's deltas are JSON inside a JSON string, so there
//! `\"` opens a value, `\n` ends a line, and a plain `"` ends the whole text.

use super::Line;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Quote {
    pub(super) mark: u8,
    /// How many times it has been escaped: 0 for `"`, 1 for `\"`, 2 for `\\\"`.
    pub(super) depth: u32,
}

impl Quote {
    /// The quote with which `text` begins, and its length with the backslashes.
    pub(super) fn at_start(text: &[u8]) -> Option<(Self, usize)> {
        let backslashes = text.iter().take_while(|&&byte| byte == b'\\').count();
        let mark = *text
            .get(backslashes)
            .filter(|mark| b"\"'`".contains(mark))?;
        let depth = backslashes.trailing_ones();
        Some((Self { mark, depth }, backslashes + 1))
    }

    /// Each quote in `text`, with where it begins and ends.
    pub(super) fn all(text: &[u8]) -> impl Iterator<Item = (Self, usize, usize)> {
        memchr::memchr3_iter(b'"', b'\'', b'`', text).map(|at| {
            let backslashes = text[..at].iter().rev().take_while(|&&byte| byte == b'\\');
            let depth = backslashes.count().trailing_ones();
            // Any further backslashes are escaped ones, and belong to the string.
            let own_backslashes = (1 << depth) - 1;
            let mark = text[at];
            (Self { mark, depth }, at - own_backslashes, at + 1)
        })
    }
}

/// The quotes that are open at some place in a line, the outermost first.
#[derive(Clone, Default)]
pub(super) struct OpenQuotes {
    open: Vec<Quote>,
    /// How much of the line has been read.
    read: usize,
}

impl OpenQuotes {
    pub(super) fn contains(&self, quote: Quote) -> bool {
        self.open.contains(&quote)
    }

    pub(super) fn read_to(&mut self, line: &[u8], end: usize) {
        let from = self.read.min(end);
        self.read = self.read.max(end);
        for (quote, start, _) in Quote::all(&line[from..end]) {
            if let Some(opening) = self.open.iter().position(|&open| open == quote) {
                self.open.truncate(opening);
            } else if quote.mark != b'\'' || !ends_in_word(&line[..from + start]) {
                self.open.push(quote);
            }
        }
    }
}

/// A `'` after a word is an apostrophe, unless the word is the prefix of a string, as in `f'…'`.
fn ends_in_word(before: &[u8]) -> bool {
    match before {
        [.., other, b'f' | b'r' | b'b'] => other.is_ascii_alphanumeric(),
        [.., last] => last.is_ascii_alphanumeric(),
        [] => false,
    }
}

/// Divides a line at each `\n` that is spelt out inside quotes, and drops carriage returns at the
/// ends. Each part comes with the quotes that are open at its start.
pub(super) fn inner_lines(line: Line<'_>) -> Vec<(Line<'_>, OpenQuotes)> {
    let mut lines = Vec::new();
    let (mut start, mut open_at_start) = (0, OpenQuotes::default());
    let mut quotes = OpenQuotes::default();
    for escape in pattern!(r"\\+n").find_iter(line.text) {
        // Each level of quotes doubles the backslashes.
        let depth = (escape.len() - 1).trailing_zeros() as usize;
        let line_feed = &line.text[escape.end() - 1 - (1 << depth)..escape.end()];
        quotes.read_to(line.text, escape.start());
        if quotes.open.len() <= depth {
            continue;
        }
        let carriage_return = [&line_feed[..1 << depth], b"r"].concat();
        let text = &line.text[start..escape.end() - line_feed.len()];
        let inner = Line {
            text: text.strip_suffix(&carriage_return[..]).unwrap_or(text),
            start: line.start + start,
            is_cut: false,
        };
        lines.push((inner, open_at_start));
        // A stray quote in one inner line says nothing about the next.
        quotes.open.truncate(depth + 1);
        open_at_start = OpenQuotes {
            open: quotes.open.clone(),
            read: 0,
        };
        start = escape.end();
    }
    let rest = &line.text[start..];
    let last = Line {
        text: rest.strip_suffix(b"\r").unwrap_or(rest),
        start: line.start + start,
        is_cut: line.is_cut,
    };
    lines.push((last, open_at_start));
    lines
}
