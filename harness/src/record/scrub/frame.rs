//! What the scrubber needs to know of one of omp's frames.

use std::ops::Range;

use crate::record::prose;
use crate::record::strings::{self, Located};

/// A subagent's events come wrapped, as `payload: {id, event}`, so their types lie this deep.
const MAX_TYPE_DEPTH: usize = 4;

/// One block of a message, whose deltas make one text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Block {
    /// The subagent that writes it. Empty for the main agent.
    pub(super) writer: Vec<u8>,
    index: Vec<u8>,
}

pub(super) struct Frame<'a> {
    pub(super) line: &'a [u8],
    /// Where the line begins in the stream.
    pub(super) start: usize,
    pub(super) strings: Vec<Located<'a>>,
    types: Vec<&'a [u8]>,
}

impl<'a> Frame<'a> {
    pub(super) fn new(line: &'a [u8], start: usize) -> Self {
        let strings = strings::locate(line);
        let is_type = |each: &&Located| each.key() == b"type" && each.path.len() <= MAX_TYPE_DEPTH;
        let types = strings.iter().filter(is_type);
        Self {
            line,
            start,
            types: types.map(|each| &line[each.place.clone()]).collect(),
            strings,
        }
    }

    /// A string as it is written, with its escapes.
    pub(super) fn raw(&self, string: &Located) -> &'a [u8] {
        &self.line[string.place.clone()]
    }

    pub(super) fn in_stream(&self, place: &Range<usize>) -> Range<usize> {
        self.start + place.start..self.start + place.end
    }

    fn is(&self, types: &[&str]) -> bool {
        types
            .iter()
            .any(|each| self.types.contains(&each.as_bytes()))
    }

    pub(super) fn ends_block(&self) -> bool {
        self.is(&["text_end", "thinking_end", "toolcall_end"])
    }

    pub(super) fn ends_message(&self) -> bool {
        self.is(&["message_end", "agent_end"])
    }

    pub(super) fn ends_tool(&self) -> bool {
        self.is(&["tool_execution_end"])
    }

    /// Whether a string is a copy of some text so far, of which a later frame may hold more.
    pub(super) fn may_grow(&self, string: &Located) -> bool {
        let is_running_tool =
            self.is(&["tool_execution_update"]) && !string.path.contains(&&b"args"[..]);
        (is_running_tool || self.is(&["message_start", "message_update"]))
            && !string.is_key
            && !prose::is_structure(string, self.raw(string))
    }

    pub(super) fn is_in_delta(&self, at: usize) -> bool {
        let mut deltas = self.strings.iter().filter(|each| each.key() == b"delta");
        deltas.any(|delta| delta.place.contains(&at))
    }

    /// The block that a delta in this frame belongs to.
    pub(super) fn block(&self) -> Block {
        const INDEX: &[u8] = b"\"contentIndex\":";
        let is_writer = |each: &&Located| !each.is_key && each.path == [&b"payload"[..], b"id"];
        let writer = self.strings.iter().find(is_writer);
        let index = memchr::memmem::find(self.line, INDEX).map(|at| at + INDEX.len());
        let digits = index.map(|at| &self.line[self.digits_at(at)]);
        Block {
            writer: writer.map(|id| self.raw(id)).unwrap_or_default().to_vec(),
            index: digits.unwrap_or_default().to_vec(),
        }
    }

    /// The digits that stand at a place in the line, after any spaces.
    pub(super) fn digits_at(&self, at: usize) -> Range<usize> {
        let rest = self.line[at..].trim_ascii_start();
        let start = self.line.len() - rest.len();
        start..start + rest.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// The name that the frame gives to its `index`th string. That is the string's key, but for a
    /// `value`, as in `{"name": NAME, "value": …}` and `{NAME: {"value": …}}`.
    pub(super) fn name_of(&self, index: usize) -> &[u8] {
        let string = &self.strings[index];
        if string.key() != b"value" {
            return string.key();
        }
        // Between the two stands the key `value` itself.
        index
            .checked_sub(2)
            .map_or(&[], |name| self.raw(&self.strings[name]))
    }
}
