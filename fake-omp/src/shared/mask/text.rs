//! One text that is spread over a stream: a string of a frame, the deltas of a block, or all that
//! is not JSON. It gathers whole lines for the search, and traces what is found back to the stream.

use std::ops::Range;

use super::held::Mask;
use super::secrets::{self, Find, KnownValues, Line, Search, random};
use super::strings::{SourcePiece, Unescaped};

#[derive(Default)]
pub(super) struct TextMasker {
    /// Whether a long random string counts as a secret.
    pub(super) masks_random: bool,
    search: Search,
    /// The unfinished line, and where it begins in the text.
    line: Vec<u8>,
    line_start: usize,
    /// How much of that line has been looked at for the start of a secret.
    checked: usize,
    /// From here on the line waits for its end, because a name or a prefix has come.
    waits_from: Option<usize>,
    /// From here on it waits for the next part, because a known value may begin here.
    value_from: Option<usize>,
    /// Where the text that is still undecided stands in the stream, in order.
    sources: Vec<SourcePiece>,
}

impl TextMasker {
    pub(super) fn new(masks_random: bool) -> Self {
        Self {
            masks_random,
            ..Self::default()
        }
    }

    /// Takes the next part, and gives the secrets of the lines that it finishes.
    pub(super) fn push(&mut self, part: Unescaped, known: &KnownValues) -> Vec<Mask> {
        let offset = self.len();
        let moved = |source: SourcePiece| SourcePiece {
            text: offset + source.text.start..offset + source.text.end,
            ..source
        };
        self.sources.extend(part.sources.into_iter().map(moved));
        let mut masks = Vec::new();
        let mut rest = &part.text[..];
        while let Some(line_feed) = memchr::memchr(b'\n', rest) {
            self.line.extend(&rest[..line_feed]);
            masks.extend(self.end_line(known));
            self.line_start += 1;
            rest = &rest[line_feed + 1..];
        }
        self.line.extend(rest);
        let needed = self.search.undecided_from().unwrap_or(self.line_start);
        let unneeded = self
            .sources
            .partition_point(|source| source.text.end <= needed);
        self.sources.drain(..unneeded);
        masks
    }

    /// Ends the line as the end of the text does, and gives its secrets.
    pub(super) fn end_line(&mut self, known: &KnownValues) -> Vec<Mask> {
        let line = Line {
            text: &self.line,
            start: self.line_start,
            is_cut: false,
        };
        let finds = self.search.line(line, known);
        let masks = self.masks(line, finds, known);
        self.line_start += self.line.len();
        self.line.clear();
        (self.checked, self.waits_from, self.value_from) = (0, None, None);
        masks
    }

    /// What is or may be a secret if the text breaks off here. More of it may still be pushed.
    pub(super) fn if_cut(&self, known: &KnownValues) -> Vec<Mask> {
        let line = Line {
            text: &self.line,
            start: self.line_start,
            is_cut: true,
        };
        let finds = self.search.clone().line(line, known);
        self.masks(line, finds, known)
    }

    /// The masks for a line in which the rules have made these finds.
    fn masks(&self, line: Line, mut finds: Vec<Find>, known: &KnownValues) -> Vec<Mask> {
        if self.masks_random {
            finds.extend(random::find(line, &finds));
        }
        known.drop_spared(line, &mut finds);
        finds.into_iter().map(|find| self.trace(find)).collect()
    }

    /// The place in the stream from which nothing may be saved yet.
    pub(super) fn holds_from(&mut self, known: &KnownValues) -> Option<usize> {
        if self.checked < self.line.len() {
            self.waits_from = self.waits_from.or_else(|| {
                let by_rule = self.search.waits_from(&self.line, self.checked);
                let random = self.if_random(|line| random::first_after(line, self.checked));
                by_rule.into_iter().chain(random).min()
            });
            // A value that had begun may have come whole, or have turned out to be other text.
            let checked = self.value_from.unwrap_or(self.checked);
            self.value_from = known.possible_start(&self.line, checked);
            self.checked = self.line.len();
        }
        let key_line = secrets::possible_key_line(&self.line);
        let random = self.if_random(random::possible_start);
        let in_line = [self.waits_from, self.value_from, key_line, random];
        let in_text = in_line.into_iter().flatten().map(|at| self.line_start + at);
        let from = in_text.chain(self.search.undecided_from()).min()?;
        self.in_stream(from..self.len())
            .next()
            .map(|place| place.start)
    }

    fn if_random(&self, look: impl Fn(&[u8]) -> Option<usize>) -> Option<usize> {
        self.masks_random.then(|| look(&self.line))?
    }

    fn len(&self) -> usize {
        self.line_start + self.line.len()
    }

    fn trace(&self, find: Find) -> Mask {
        Mask {
            what: find.what,
            places: self.in_stream(find.place).collect(),
        }
    }

    /// The bytes of the stream that spell a part of the text.
    fn in_stream(&self, place: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let first = self
            .sources
            .partition_point(|source| source.text.end <= place.start);
        let sources = self.sources[first..].iter();
        sources
            .take_while(move |source| source.text.start < place.end && place.start < place.end)
            .map(move |source| source.in_stream(place.start..place.end))
    }
}
