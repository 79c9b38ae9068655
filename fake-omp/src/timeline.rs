//! One model of a conversation, read from whatever a user sends: a recording, a print stream, a log of
//! RPC or ACP, a session, or the calls of a test. The terminal view, the page and
//! `ompkit scenarios --from` are all made from it.
//!
//! Reading never fails on content. What is not understood becomes a row of its own, and no path
//! that the input names is opened.

mod acp;
mod events;
mod faults;
mod kept;
mod reader;
mod rpc;
mod session;
mod skim;
mod source;
mod subagents;
mod terminal;
#[cfg(test)]
mod tests;
mod wording;

use std::collections::BTreeMap;

use ompkit_protocol::process::Exit;
use serde_json::Value;

pub use crate::shared::recording::Stream;
pub use kept::{KeptCall, account, keeps_all_calls};
pub use source::{Error, Source};
pub use terminal::Style;
pub use wording::{Lane, Part, Role, Wording, main_argument};

/// How much of the input a timeline holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// The start of each text. The input is streamed, and text is masked only as it is shown.
    Brief,
    /// Whole texts. The input is masked before it is read.
    Whole,
    /// That, and every line of the input.
    Frames,
}

/// What the input is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Print,
    /// Output that is not frames: print mode without `--mode=json`, or a subcommand.
    Text,
    Rpc,
    Acp,
    Session,
}

/// One call of omp, or one file.
#[derive(Debug, Default, PartialEq)]
pub struct Timeline {
    pub name: String,
    pub form: Form,
    /// omp's arguments, masked, if the input has them.
    pub args: Option<Vec<String>>,
    pub version: Option<String>,
    pub session: Option<String>,
    pub cwd: Option<String>,
    pub exit: Option<Exit>,
    pub rows: Vec<Row>,
    /// Only with [`Detail::Frames`].
    pub frames: Vec<Frame>,
    pub frame_count: u64,
    /// What concerns the whole, and no one row.
    pub marks: Vec<Mark>,
    pub wire: Wire,
}

/// One line of the input.
#[derive(Debug, PartialEq)]
pub struct Frame {
    pub stream: Stream,
    pub line: u64,
    pub text: String,
}

/// What the bytes of stdout were like, whatever they said.
#[derive(Debug, Default, PartialEq)]
pub struct Wire {
    /// The first line that was no frame.
    pub noise: Option<String>,
    /// The first text that stood in front of a frame, unless all have some, as in a log.
    pub glue: Option<String>,
    pub cut: Option<CutLine>,
    pub has_lone_surrogates: bool,
    /// The updates repeat the whole message.
    pub has_full_updates: bool,
    /// The main agent's events by name, such as `message_end:assistant`. Not with [`Detail::Brief`].
    pub counts: BTreeMap<String, usize>,
    /// The name of the last of those.
    pub last_event: String,
    /// A run has begun, and has no `agent_end`.
    pub is_unfinished: bool,
}

/// A last line that stops inside a frame.
#[derive(Debug, PartialEq)]
pub struct CutLine {
    /// The name of its event, if so much is left.
    pub event: Option<String>,
    pub is_in_character: bool,
}

/// One thing that happened.
#[derive(Debug, PartialEq)]
pub struct Row {
    /// The subagent whose it is.
    pub agent: Option<String>,
    /// Where it begins in the file, or in a recording's stdout. 0 for a row of another stream.
    pub line: u64,
    /// Milliseconds from any one moment.
    pub at_ms: Option<u64>,
    /// It is on a branch of a session that the user has left.
    pub is_abandoned: bool,
    pub item: Item,
    pub marks: Vec<Mark>,
    /// Places in [`Timeline::frames`].
    pub frames: Vec<usize>,
}

/// A fault that was recognised, or a warning.
#[derive(Debug, Clone, PartialEq)]
pub struct Mark {
    /// Where a built-in scenario plays the fault, its name.
    pub name: String,
    pub text: String,
}

impl Mark {
    pub fn new(name: &str, text: impl Into<String>) -> Self {
        let (name, text) = (name.into(), text.into());
        Self { name, text }
    }
}

#[derive(Debug, PartialEq)]
pub enum Item {
    Prompt(Prompt),
    Reply(Box<Reply>),
    Call(Box<Call>),
    /// What the driver asks of omp.
    Command(Box<Exchange>),
    /// What omp asks of the driver: a dialog, a permission, a host tool, a file or a terminal.
    Question(Box<Exchange>),
    Subagent(Box<Subagent>),
    Event(Box<Event>),
    /// Neighbouring frames of one type that we do not know, one on each line.
    Unknown {
        kind: String,
        frames: Text,
    },
    /// Lines of stdout that are no frames.
    Output(Text),
    Stderr(Text),
    Signal(i32),
    Exit(Exit),
}

/// A text, or with [`Detail::Brief`] its start.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Text {
    pub kept: String,
    /// How many line feeds the rest has, if any text was left out.
    pub left_out: Option<usize>,
}

impl Text {
    fn push(&mut self, more: &str, limit: usize) {
        let room = match self.left_out {
            Some(_) => 0,
            None => limit.saturating_sub(self.kept.len()),
        };
        let (kept, rest) = more.split_at(more.floor_char_boundary(room));
        self.kept.push_str(kept);
        if !rest.is_empty() {
            *self.left_out.get_or_insert(0) += memchr::memchr_iter(b'\n', rest.as_bytes()).count();
        }
    }

    fn within(text: &str, limit: usize) -> Self {
        let mut start = Self::default();
        start.push(text, limit);
        start
    }

    pub fn is_blank(&self) -> bool {
        self.kept.trim().is_empty()
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Self {
            kept: text.into(),
            left_out: None,
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Prompt {
    pub text: Text,
    /// It reached the model in the middle of a run.
    pub is_steering: bool,
    /// How many of its blocks are no text, such as images.
    pub attachments: usize,
}

/// One message of the model.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub blocks: Vec<Block>,
    /// omp's `stopReason`. None if the message never ended.
    pub stop: Option<String>,
    pub error: Option<String>,
    /// The HTTP status of the error.
    pub status: Option<u64>,
    /// As `provider/id`.
    pub model: Option<String>,
    pub api: Option<String>,
    pub usage: Option<Usage>,
    /// omp dropped the blocks from the message, so they are those of its deltas.
    pub is_discarded: bool,
}

impl Reply {
    pub fn stops_for(&self, reason: &str) -> bool {
        self.stop.as_deref() == Some(reason)
    }

    pub fn has_failed(&self) -> bool {
        self.stops_for("error") || self.stops_for("aborted")
    }

    pub fn has_calls(&self) -> bool {
        self.blocks.contains(&Block::Call)
    }

    /// Its last text that is not blank.
    pub fn answer(&self) -> Option<&str> {
        let blocks = self.blocks.iter().filter(|_| !self.is_discarded);
        blocks.rev().find_map(|block| match block {
            Block::Text { text, .. } if !text.is_blank() => Some(text.kept.as_str()),
            _ => None,
        })
    }
}

#[derive(Debug, PartialEq)]
pub enum Block {
    Text {
        text: Text,
        phase: Option<String>,
    },
    Thinking(Text),
    /// The agent's next [`Item::Call`].
    Call,
    /// The arguments so far of a call in a message that never ended.
    Arguments(Text),
    /// A block of another type, as JSON.
    Other(Text),
}

/// Tokens, and what each kind of them cost in dollars: input, output, cache read, cache write.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub tokens: [u64; 4],
    pub reasoning: u64,
    pub dollars: [f64; 4],
}

impl Usage {
    /// Reads omp's `usage`, or ACP's.
    pub fn of(usage: &Value) -> Option<Self> {
        const KINDS: [(&str, &str); 4] = [
            ("input", "inputTokens"),
            ("output", "outputTokens"),
            ("cacheRead", "cachedReadTokens"),
            ("cacheWrite", "cachedWriteTokens"),
        ];
        let count = |(own, acp): (&str, &str)| usage[own].as_u64().or(usage[acp].as_u64());
        usage.is_object().then(|| Self {
            tokens: KINDS.map(|names| count(names).unwrap_or(0)),
            reasoning: usage["reasoningTokens"].as_u64().unwrap_or(0),
            dollars: KINDS.map(|(own, _)| usage["cost"][own].as_f64().unwrap_or(0.0)),
        })
    }

    fn plus(mut self, more: Self) -> Self {
        for kind in 0..self.tokens.len() {
            self.tokens[kind] = self.tokens[kind].saturating_add(more.tokens[kind]);
            self.dollars[kind] += more.dollars[kind];
        }
        self
    }

    pub fn total(&self) -> u64 {
        self.tokens.into_iter().fold(0, u64::saturating_add)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Call {
    pub name: String,
    pub args: Value,
    /// The arguments as the model sent them, if they are not whole JSON.
    pub raw_args: Option<String>,
    pub has_started: bool,
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub text: Text,
    pub details: Value,
    /// Where it is in the input, which tells the order in which calls ended.
    pub line: u64,
    pub has_failed: bool,
}

/// A request and its response. Of a log of one side, one of them is null.
#[derive(Debug, Default, PartialEq)]
pub struct Exchange {
    /// Its type or method.
    pub name: String,
    pub request: Value,
    pub response: Value,
}

impl Exchange {
    pub fn has_failed(&self) -> bool {
        let response = &self.response;
        response["success"] == false || response["isError"] == true || response["error"].is_object()
    }
}

/// A subagent's start or end, as its parent heard of it.
#[derive(Debug, Default, PartialEq)]
pub struct Subagent {
    /// `started`, or omp's word for its end.
    pub status: String,
    /// Its assignment, or else its output or error.
    pub text: Text,
    pub model: Option<String>,
    pub tokens: Option<u64>,
    pub usage: Option<Usage>,
}

impl Subagent {
    pub const STARTED: &str = "started";

    pub fn has_ended(&self) -> bool {
        self.status != Self::STARTED
    }

    pub fn has_failed(&self) -> bool {
        self.has_ended() && self.status != "completed"
    }
}

/// Any other frame, entry or message that we know.
#[derive(Debug, PartialEq)]
pub struct Event {
    /// Its type, or a custom one's `customType`.
    pub kind: String,
    pub label: &'static str,
    pub text: Text,
    pub body: Value,
}

impl Timeline {
    /// The main agent's rows, less those of abandoned branches.
    pub fn main_rows(&self) -> impl DoubleEndedIterator<Item = &Row> {
        let rows = self.rows.iter();
        rows.filter(|row| row.agent.is_none() && !row.is_abandoned)
    }

    pub fn last_reply(&self) -> Option<&Reply> {
        self.main_rows().rev().find_map(|row| match &row.item {
            Item::Reply(reply) => Some(&**reply),
            _ => None,
        })
    }

    /// Whether anything in it is known to be of omp's making.
    pub fn is_omps(&self) -> bool {
        let is_known = |row: &Row| !matches!(row.item, Item::Unknown { .. } | Item::Output(_));
        self.rows.iter().any(is_known) || self.form != Form::Print || self.wire.is_unfinished
    }

    pub fn all_marks(&self) -> impl Iterator<Item = &Mark> {
        let of_rows = self.rows.iter().flat_map(|row| &row.marks);
        of_rows.chain(&self.marks)
    }

    pub fn is_marked(&self, name: &str) -> bool {
        self.all_marks().any(|mark| mark.name == name)
    }
}

/// A string, or else the empty one.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of an array. Any other value has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
