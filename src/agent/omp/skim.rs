//! The fast path. Nearly every byte of a stream is a delta, a tool's output or the repeat of a
//! message, in the exact spelling of `JSON.stringify`. Any other spelling is declined and gets the
//! full parse, so the two agree on every well-formed line.

use std::ops::Range;

use super::Stream;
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

    /// `rest` is a `message_end` line from its message on.
    fn add(&mut self, rest: &[u8], fingerprint: Option<u64>) {
        if self.messages.len() + rest.len() > MAX_KEPT_BYTES {
            self.clear();
        }
        let Some(fields) = (rest.strip_suffix(b"}}")).filter(|_| rest.len() <= MAX_KEPT_BYTES)
        else {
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
    let digits = (fields.iter().rev()).take_while(|byte| byte.is_ascii_digit());
    let before = &fields[..fields.len() - digits.count()];
    before.strip_suffix(br#","completedAt":"#).unwrap_or(fields)
}

impl Stream {
    /// Deals with `line` if it has a usual spelling, and says whether it did.
    #[inline]
    pub(in crate::agent) fn skim(&mut self, line: &[u8], found: &mut Findings) -> bool {
        match line.strip_prefix(br#"{"type":"message_update","#) {
            Some(update) => self.skim_update(update, found),
            None => self.skim_other(line, found),
        }
    }

    #[inline]
    fn skim_update(&mut self, update: &[u8], found: &Findings) -> bool {
        if !self.wants_deltas(found) {
            return true;
        }
        let Some(inner) = update.strip_prefix(br#""assistantMessageEvent":{"type":""#) else {
            return false;
        };
        match inner.strip_prefix(br#"text_delta","contentIndex":"#) {
            Some(rest) => plain_delta(rest)
                .map(|text| self.delta(text, found))
                .is_some(),
            None => ["thinking_", "toolcall_", "text_start", "text_end"]
                .iter()
                .any(|other| inner.starts_with(other.as_bytes())),
        }
    }

    fn skim_other(&mut self, line: &[u8], found: &mut Findings) -> bool {
        if let Some(role) = line.strip_prefix(br#"{"type":"message_start","message":{"role":""#) {
            let is_reply = role.starts_with(br#"assistant""#);
            if is_reply {
                self.start_reply(found);
            }
            is_reply || role.starts_with(br#"user""#) || role.starts_with(br#"toolResult""#)
        } else if let Some(rest) = line.strip_prefix(br#"{"type":"message_end","message":"#) {
            self.skim_message_end(line, rest, found)
        } else if let Some(rest) = line.strip_prefix(br#"{"type":"turn_end","message":"#) {
            (self.repeats.reply.clone()).is_some_and(|(bytes, fingerprint)| {
                self.last == Some(fingerprint) && rest.starts_with(&self.repeats.messages[bytes])
            })
        } else if let Some(rest) = line.strip_prefix(br#"{"type":"agent_end","messages":["#) {
            self.skim_agent_end(rest, found)
        } else if let Some(rest) = line.strip_prefix(br#"{"type":"tool_execution_end","#) {
            is_of_plain_tool(rest)
        } else {
            line.starts_with(br#"{"type":"tool_execution_update","#)
        }
    }

    fn skim_message_end(&mut self, line: &[u8], rest: &[u8], found: &mut Findings) -> bool {
        let tells_nothing = rest.starts_with(br#"{"role":"user","#)
            || (rest.strip_prefix(br#"{"role":"toolResult","#)).is_some_and(is_of_plain_tool);
        if !tells_nothing && self.event(line, found).is_err() {
            return false;
        }
        let is_reply = rest.starts_with(br#"{"role":"assistant","#);
        self.repeats.add(rest, self.last.filter(|_| is_reply));
        true
    }

    /// If all its messages are repeats, only what follows them is parsed.
    fn skim_agent_end(&mut self, rest: &[u8], found: &mut Findings) -> bool {
        let after =
            (rest.strip_prefix(&*self.repeats.messages)).and_then(|after| after.strip_prefix(b"]"));
        after.is_some_and(|after| {
            let line = [br#"{"type":"agent_end""#, after].concat();
            self.event(&line, found).is_ok()
        })
    }
}

/// Whether `"toolCallId":"…","toolName":"…"` names a tool other than `task`, whose result has the
/// usage of subagents.
fn is_of_plain_tool(fields: &[u8]) -> bool {
    let name = (fields
        .strip_prefix(br#""toolCallId":""#)
        .and_then(plain_string))
    .and_then(|(_, rest)| rest.strip_prefix(br#","toolName":""#))
    .and_then(plain_string);
    name.is_some_and(|(name, _)| name != b"task")
}

/// The text in `0,"delta":"text"}}`, if it has no escape in it.
fn plain_delta(rest: &[u8]) -> Option<&[u8]> {
    let digits = rest.iter().position(|byte| !byte.is_ascii_digit())?;
    let (text, after) = plain_string(rest[digits..].strip_prefix(br#","delta":""#)?)?;
    (after == b"}}").then_some(text)
}

/// The bytes up to a string's closing quote and those after it, unless the string has an escape.
fn plain_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
    (bytes[end] == b'"').then(|| (&bytes[..end], &bytes[end + 1..]))
}
