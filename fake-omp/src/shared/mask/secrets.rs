//! Finds the secrets in a text, a line at a time. It knows nothing of frames, deltas or reads.
//!
//! | A secret is told by | Module |
//! |---|---|
//! | Its value, which the environment or an earlier line gave away | [`known`] |
//! | Its shape, such as `sk-…` or the password in a URL | [`shapes`] |
//! | The name that it is given, as in `DB_PASSWORD=…` | [`names`], [`separators`], [`named`] |
//! | The markers around a private key | [`private_key`] |
//! | Nothing but its randomness | [`random`] |
//!
//! The rules are tables. Each row has examples that it must and must not match, and the tests run
//! every example through every way in which text reaches a recording.

/// A regular expression over bytes, compiled when it is first used.
macro_rules! pattern {
    ($($part:expr),+ $(,)?) => {{
        static COMPILED: super::Pattern = std::sync::LazyLock::new(|| {
            regex::bytes::Regex::new(&["(?-u)", $($part),+].concat()).expect("it is tested")
        });
        &COMPILED
    }};
}

#[cfg(test)]
pub(super) mod examples;
mod known;
mod looks;
mod named;
mod names;
mod private_key;
mod quotes;
pub(super) mod random;
mod separators;
mod shapes;
mod supplied;
mod value;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

pub use known::KnownValues;
pub(super) use named::{WHAT as ASSIGNED_SECRET, is_secret_field};

type Pattern = LazyLock<regex::bytes::Regex>;

/// More than the longest name or keyword, which may arrive in several parts.
const MAX_KEYWORD_BYTES: usize = 160;

/// A part of a text that is to be masked.
#[derive(Clone)]
pub(super) struct Find {
    /// What it is, in words that give nothing away.
    pub(super) what: Cow<'static, str>,
    /// Counted from the start of the text.
    pub(super) place: Range<usize>,
}

impl Find {
    pub(super) fn new(what: impl Into<Cow<'static, str>>, place: Range<usize>) -> Self {
        let what = what.into();
        Self { what, place }
    }
}

/// One line of a text, without its line feed.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) text: &'a [u8],
    /// Where it begins in the whole text.
    pub(super) start: usize,
    /// The text breaks off here, so the mere start of a secret counts as one.
    pub(super) is_cut: bool,
}

impl Line<'_> {
    /// Turns a place in this line into a place in the whole text.
    fn in_text(&self, place: Range<usize>) -> Range<usize> {
        self.start + place.start..self.start + place.end
    }

    fn find(&self, what: impl Into<Cow<'static, str>>, place: Range<usize>) -> Find {
        Find::new(what, self.in_text(place))
    }

    fn breaks_off_at(&self, at: usize) -> bool {
        self.is_cut && at == self.text.len()
    }
}

/// The search through one text. It remembers a secret that goes on in the next line.
#[derive(Clone, Default)]
pub(super) struct Search {
    named: named::NamedSearch,
    private_key: private_key::KeySearch,
}

impl Search {
    /// The secrets that this line shows. Some may stand in earlier lines that were undecided.
    pub(super) fn line(&mut self, line: Line, known: &KnownValues) -> Vec<Find> {
        let mut finds = known.find(line);
        for (inner, quotes) in quotes::inner_lines(line) {
            self.private_key.line(inner, &mut finds);
            shapes::find(inner, &mut finds);
            self.named.line(inner, quotes, known, &mut finds);
        }
        finds
    }

    /// Where the earliest text stands that a later line may still show to be secret.
    pub(super) fn undecided_from(&self) -> Option<usize> {
        let starts = [
            self.named.undecided_from(),
            self.private_key.undecided_from(),
        ];
        starts.into_iter().flatten().min()
    }

    /// The place in an unfinished line from which the rest must wait for the line's end. The first
    /// `checked` bytes are known to have none.
    pub(super) fn waits_from(&self, line: &[u8], checked: usize) -> Option<usize> {
        if self.named.expects_more() || self.private_key.is_inside() {
            return Some(0);
        }
        let from = checked.saturating_sub(MAX_KEYWORD_BYTES);
        let starts = [
            names::find(line, from).map(|name| name.place.end),
            shapes::keyword_end(line, from),
            private_key::marker_end(line, from),
        ];
        starts.into_iter().flatten().min()
    }
}

/// Where an unfinished line ends in what may be a line of a key whose first marker is missing.
pub(super) fn possible_key_line(line: &[u8]) -> Option<usize> {
    private_key::unfinished_body(line)
}

/// Whether what follows `before` begins a word, so that `task-` does not begin an `sk-` key.
fn begins_word(before: &[u8]) -> bool {
    match before {
        [] => true,
        // An escape such as `\n`, a colour code such as `[32m`, or a URL's `%20` ends here.
        [.., b'\\', _] | [.., b'0'..=b'9' | b'[', b'm'] | [.., b'%', _, _] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
    }
}
