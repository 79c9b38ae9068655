//! The fast path. Nearly every byte of a stream is a delta, a tool's output or the repeat of a
//! message, in the exact spelling of `JSON.stringify`. Any other spelling is declined and gets the
//! full parse, so the two agree on every well-formed line.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::Stream;
use super::deltas::Taken;
use super::ending::ToolRound;
use super::wire::{JOBS_KEY, Message};
use crate::agent::findings::Findings;

/// The messages of a longer run are not kept, so its `agent_end` is parsed.
const MAX_KEPT_BYTES: usize = 1 << 20;

/// The bytes with which `turn_end` and `agent_end` will repeat the messages of this run. Comparing
/// them takes a fraction of the time of a parse.
#[derive(Debug, Default)]
pub(super) struct Repeats {
    /// The messages, with commas between them.
    messages: Vec<u8>,
    /// Where the latest assistant message is in `messages`, and its fingerprint.
    reply: Option<(Range<usize>, u64)>,
}

impl Repeats {
    pub(super) fn clear(&mut self) {
        self.messages.clear();
        self.reply = None;
    }

    /// `message` is as its `message_end` has it.
    fn add(&mut self, message: &[u8], fingerprint: Option<u64>) {
        if self.messages.len() + message.len() > MAX_KEPT_BYTES {
            self.clear();
        }
        let fits = message.len() <= MAX_KEPT_BYTES;
        let Some(fields) = message.strip_suffix(b"}").filter(|_| fits) else {
            return;
        };
        if !self.messages.is_empty() {
            self.messages.push(b',');
        }
        let start = self.messages.len();
        self.messages
            .extend_from_slice(without_completed_at(fields));
        self.messages.push(b'}');
        if let Some(fingerprint) = fingerprint {
            self.reply = Some((start..self.messages.len(), fingerprint));
        }
    }
}

/// Only `message_end` has this field, and has it last (omp 18.2.3).
fn without_completed_at(fields: &[u8]) -> &[u8] {
    let before = without_number(fields);
    before.strip_suffix(br#","completedAt":"#).unwrap_or(fields)
}

fn without_number(bytes: &[u8]) -> &[u8] {
    let digits = bytes.iter().rev().take_while(|byte| byte.is_ascii_digit());
    &bytes[..bytes.len() - digits.count()]
}

impl Stream {
    /// Deals with the run of text deltas at the start of `input`, which is at the start of a line.
    #[inline]
    pub(in crate::agent) fn skim_deltas(&mut self, input: &[u8], found: &Findings) -> Taken {
        if self.wants_deltas(found) {
            self.partial.take_deltas(input)
        } else {
            Taken::default()
        }
    }

    /// Deals with `line` if it has a usual spelling, and says whether it did.
    #[inline]
    pub(in crate::agent) fn skim(&mut self, line: &[u8], found: &mut Findings) -> bool {
        match line.strip_prefix(br#"{"type":"message_update","#) {
            Some(update) => {
                !self.wants_deltas(found) || has_no_text(update) || self.partial.take_delta(line)
            }
            None => self.skim_other(line, found),
        }
    }

    fn wants_deltas(&self, found: &Findings) -> bool {
        found.open && !self.partial.is_full()
    }

    fn skim_other(&mut self, line: &[u8], found: &mut Findings) -> bool {
        if let Some(role) = line.strip_prefix(br#"{"type":"message_start","message":{"role":""#) {
            let is_reply = role.starts_with(br#"assistant""#);
            if is_reply {
                self.start_reply(found);
            }
            is_reply || role.starts_with(br#"user""#) || role.starts_with(br#"toolResult""#)
        } else if let Some(rest) = line.strip_prefix(br#"{"type":"message_end","message":"#) {
            self.skim_message_end(rest, found)
        } else if let Some(rest) = line.strip_prefix(br#"{"type":"turn_end","message":"#) {
            let reply = self.repeats.reply.clone();
            reply.is_some_and(|(bytes, fingerprint)| {
                self.last == Some(fingerprint) && rest.starts_with(&self.repeats.messages[bytes])
            })
        } else if let Some(rest) = line.strip_prefix(br#"{"type":"agent_end","messages":["#) {
            self.skim_agent_end(rest, found)
        } else if let Some(rest) = line.strip_prefix(br#"{"type":"tool_execution_end","#) {
            is_of_plain_tool(rest)
        } else if line == br#"{"type":"turn_start"}"# {
            self.start_turn(found);
            true
        } else if line == br#"{"type":"agent_start"}"# {
            self.start_run(found);
            true
        } else {
            line.strip_prefix(br#"{"type":"tool_execution_update","#)
                .is_some_and(is_of_plain_tool)
        }
    }

    fn skim_message_end(&mut self, rest: &[u8], found: &mut Findings) -> bool {
        let Some(fields) = rest.strip_suffix(b"}") else {
            return false;
        };
        let numbered = fields
            .strip_suffix(b"\"")
            .and_then(|id| without_number(id).strip_suffix(br#","messageId":"msg-"#));
        self.rpc.detected |= numbered.is_some() && !found.saw_session();
        let json = numbered.unwrap_or(fields);
        let mut fingerprint = None;
        if is_plain_success(json) {
            self.ending.note(ToolRound::Answered);
        } else {
            let object = str::from_utf8(json).ok().filter(|it| it.starts_with('{'));
            let Some(Ok(message)) = object.map(serde_json::from_str::<Message>) else {
                return false;
            };
            self.message_end(&message, found);
            fingerprint = self.last.filter(|_| message.is_assistant());
        }
        self.repeats.add(json, fingerprint);
        true
    }

    /// If all its messages are repeats, only what follows them is read.
    fn skim_agent_end(&mut self, rest: &[u8], found: &mut Findings) -> bool {
        match rest.strip_prefix(&*self.repeats.messages) {
            Some(br#"],"isTerminal":true}"# | br#"],"isTerminal":true,"yielded":true}"#) => {
                self.end_run(false, found);
                true
            }
            Some([b']', fields @ ..]) => {
                let line = [br#"{"type":"agent_end""#, fields].concat();
                self.event(&line, found).is_ok()
            }
            _ => false,
        }
    }
}

/// Whether a message is a tool's result that says no more than that the tool has answered.
fn is_plain_success(message: &[u8]) -> bool {
    static JOBS: LazyLock<Finder> = LazyLock::new(|| Finder::new(JOBS_KEY));
    let succeeded = |fields| without_number(fields).ends_with(br#","isError":false,"timestamp":"#);
    message
        .strip_prefix(br#"{"role":"toolResult","#)
        .is_some_and(is_of_plain_tool)
        && message.strip_suffix(b"}").is_some_and(succeeded)
        && JOBS.find(message).is_none()
}

/// Whether `"toolCallId":"…","toolName":"…"` names a tool other than `task`, whose result has the
/// usage of subagents, and `yield`, which ends a run.
fn is_of_plain_tool(fields: &[u8]) -> bool {
    let name = fields
        .strip_prefix(br#""toolCallId":""#)
        .and_then(plain_string)
        .and_then(|(_, rest)| rest.strip_prefix(br#","toolName":""#))
        .and_then(plain_string);
    name.is_some_and(|(name, _)| name != b"task" && name != b"yield")
}

fn has_no_text(update: &[u8]) -> bool {
    let others = ["thinking_", "toolcall_", "text_start", "text_end"];
    let kind = update.strip_prefix(br#""assistantMessageEvent":{"type":""#);
    kind.is_some_and(|kind| others.iter().any(|it| kind.starts_with(it.as_bytes())))
}

/// The bytes up to a string's closing quote and those after it, unless the string has an escape.
fn plain_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
    (bytes[end] == b'"').then(|| (&bytes[..end], &bytes[end + 1..]))
}
