//! What the scrubber needs to know of one of omp's frames.

use std::ops::Range;

use crate::shared::mask::prose;
use crate::shared::mask::strings::{self, Located};

/// A subagent's events come wrapped, as `payload: {id, event}`, so their types lie this deep.
const MAX_TYPE_DEPTH: usize = 4;

/// Where a frame of ACP has what tells of its kind, as `type` does in the others.
const ACP_KINDS: [[&[u8]; 3]; 2] = [
    [b"params", b"update", b"sessionUpdate"],
    [b"params", b"update", b"status"],
];

/// One block of a message, whose deltas make one text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StreamedBlock {
    /// The subagent, or in ACP the session, that writes it. Otherwise empty for the main agent.
    pub(super) writer: Vec<u8>,
    index: Vec<u8>,
}

pub(in crate::shared::mask) struct ScrubbedFrame<'a> {
    pub(super) line: &'a [u8],
    /// Where the line begins in the stream.
    pub(super) start: usize,
    pub(in crate::shared::mask) strings: Vec<Located<'a>>,
    types: Vec<&'a [u8]>,
}

impl<'a> ScrubbedFrame<'a> {
    pub(super) fn new(line: &'a [u8], start: usize) -> Self {
        let strings = strings::locate(line);
        let is_type = |each: &&Located| {
            each.key() == b"type" && each.path.len() <= MAX_TYPE_DEPTH
                || ACP_KINDS.iter().any(|path| each.path == path)
        };
        let types = strings.iter().filter(is_type);
        Self {
            line,
            start,
            types: types.map(|each| &line[each.place.clone()]).collect(),
            strings,
        }
    }

    /// A string as it is written, with its escapes.
    pub(in crate::shared::mask) fn raw(&self, string: &Located) -> &'a [u8] {
        &self.line[string.place.clone()]
    }

    pub(super) fn in_stream(&self, place: &Range<usize>) -> Range<usize> {
        self.start + place.start..self.start + place.end
    }

    pub(in crate::shared::mask) fn is(&self, types: &[&str]) -> bool {
        types
            .iter()
            .any(|each| self.types.contains(&each.as_bytes()))
    }

    pub(super) fn ends_block(&self) -> bool {
        self.is(&["text_end", "thinking_end", "toolcall_end"])
    }

    pub(super) fn ends_message(&self) -> bool {
        self.is(&["message_end", "agent_end", "tool_call", "usage_update"])
    }

    pub(super) fn ends_tool(&self) -> bool {
        self.is(&["tool_execution_end", "completed", "failed"])
    }

    /// Whether it asks an ACP client to write a file or to run a command.
    pub(super) fn asks_client_to_act(&self) -> bool {
        let mut methods = self.strings.iter().filter(|it| it.path == [b"method"]);
        methods.any(|it| matches!(self.raw(it), b"fs/write_text_file" | b"terminal/create"))
    }

    /// Whether a string is a copy of some text so far, of which a later frame may hold more.
    pub(super) fn may_grow(&self, string: &Located) -> bool {
        let is_running_tool = self.is(&["tool_execution_update", "in_progress"])
            && !string.path.contains(&&b"args"[..]);
        let is_terminal_output = string.path == [&b"result"[..], b"output"];
        (is_running_tool || is_terminal_output || self.is(&["message_start", "message_update"]))
            && !string.is_key
            && !prose::is_structure(string, self.raw(string))
    }

    /// Whether a string is the next piece of a block's text.
    pub(super) fn is_delta(&self, string: &Located) -> bool {
        let is_chunk = || self.is(&["agent_message_chunk", "agent_thought_chunk"]);
        string.key() == b"delta" || string.key() == b"text" && is_chunk()
    }

    pub(super) fn is_in_delta(&self, at: usize) -> bool {
        let mut deltas = self.strings.iter().filter(|each| self.is_delta(each));
        deltas.any(|delta| delta.place.contains(&at))
    }

    /// The block that a delta in this frame belongs to.
    pub(super) fn block(&self) -> StreamedBlock {
        const INDEX: &[u8] = b"\"contentIndex\":";
        let at = |path: &[&[u8]]| {
            let string = self
                .strings
                .iter()
                .find(|each| !each.is_key && each.path == path);
            string.map(|string| self.raw(string))
        };
        let writer = at(&[b"payload", b"id"]).or(at(&[b"params", b"sessionId"]));
        let index = memchr::memmem::find(self.line, INDEX).map(|at| at + INDEX.len());
        let digits = index.map(|at| &self.line[self.digits_at(at)]);
        let in_acp = [at(&ACP_KINDS[0]), at(&[b"params", b"update", b"messageId"])];
        let parts = [digits].into_iter().chain(in_acp);
        StreamedBlock {
            writer: writer.unwrap_or_default().to_vec(),
            index: parts.flatten().flatten().copied().collect(),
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
