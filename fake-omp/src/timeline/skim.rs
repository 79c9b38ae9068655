//! The fast path of [`Detail::Brief`]. Nearly every byte of a stream is a delta or a repeat, in the
//! spelling of `JSON.stringify`. Any other spelling is declined, and gets the full parse.

use std::borrow::Cow;

use memchr::{memchr2, memmem};

use super::events::{Delta, is_block_boundary};
use super::reader::Reader;
use super::{Detail, Item, Stream};

/// `agent_end` has its own few fields after the messages.
const TAIL_BYTES: usize = 200;

impl Reader<'_> {
    /// Deals with `frame` if it has a usual spelling, and says whether it did.
    pub(super) fn skim(&mut self, frame: &[u8]) -> bool {
        let may_skim = self.detail == Detail::Brief && self.stream == Stream::Stdout;
        may_skim && frame.ends_with(b"}") && self.skim_frame(frame).is_some()
    }

    fn skim_frame(&mut self, frame: &[u8]) -> Option<()> {
        let Some(rest) = frame.strip_prefix(br#"{"type":"#) else {
            return self.skim_chunk(frame);
        };
        let (kind, rest) = quoted(rest)?;
        match &*kind {
            "message_update" => self.skim_update(rest),
            "message_start" => {
                let (role, _) = quoted(rest.strip_prefix(br#","message":{"role":"#)?)?;
                if role == "assistant" {
                    self.begin_reply();
                }
                Some(())
            }
            "message_end" => {
                let opening = br#","message":{"role":"toolResult","toolCallId":"#;
                let (id, _) = quoted(rest.strip_prefix(opening)?)?;
                match &self.timeline.rows[*self.agent.calls.get(&*id)?].item {
                    Item::Call(call) => call.outcome.as_ref().map(drop),
                    _ => None,
                }
            }
            "tool_execution_update" => {
                let (_, rest) = quoted(rest.strip_prefix(br#","toolCallId":"#)?)?;
                let (tool, _) = quoted(rest.strip_prefix(br#","toolName":"#)?)?;
                (tool != "task").then_some(())
            }
            "turn_end" => std::mem::take(&mut self.agent.has_reply_in_turn).then_some(()),
            "agent_end" if self.agent.has_message_events && self.agent.reply.is_none() => {
                let (tail, key) = (
                    &rest[rest.len().saturating_sub(TAIL_BYTES)..],
                    br#"],"isTerminal":"#,
                );
                let value = &tail[memmem::rfind(tail, key)? + key.len()..];
                self.end_run(!value.starts_with(b"false"));
                Some(())
            }
            "subagent_event" if self.agent_id.is_none() => {
                let (id, rest) = quoted(rest.strip_prefix(br#","payload":{"id":"#)?)?;
                let event = rest.strip_prefix(br#","event":"#)?;
                self.as_subagent(&id, |reader| reader.skim_frame(event))
            }
            _ => None,
        }
    }

    fn skim_update(&mut self, rest: &[u8]) -> Option<()> {
        let (kind, rest) = quoted(rest.strip_prefix(br#","assistantMessageEvent":{"type":"#)?)?;
        let Some(delta) = Delta::named(&kind) else {
            return is_block_boundary(&kind).then_some(());
        };
        let rest = rest.strip_prefix(br#","contentIndex":"#)?;
        let (digits, rest) = rest.split_at(rest.iter().position(|it| !it.is_ascii_digit())?);
        let index = str::from_utf8(digits).ok()?.parse().ok()?;
        let (text, _) = quoted(rest.strip_prefix(br#","delta":"#)?)?;
        self.delta(delta, Some(index), &text);
        Some(())
    }

    fn skim_chunk(&mut self, frame: &[u8]) -> Option<()> {
        let opening = br#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"#;
        let (_, rest) = quoted(frame.strip_prefix(opening)?)?;
        let (kind, rest) = quoted(rest.strip_prefix(br#","update":{"sessionUpdate":"#)?)?;
        let delta = match &*kind {
            "agent_message_chunk" => Delta::Text,
            "agent_thought_chunk" => Delta::Thinking,
            _ => return None,
        };
        let (text, rest) = quoted(rest.strip_prefix(br#","content":{"type":"text","text":"#)?)?;
        let (message, _) = quoted(rest.strip_prefix(br#"},"messageId":"#)?)?;
        self.chunk(delta, &message, &text);
        Some(())
    }
}

/// The JSON string at the start of `bytes`, and what follows it.
fn quoted(bytes: &[u8]) -> Option<(Cow<'_, str>, &[u8])> {
    let inside = bytes.strip_prefix(b"\"")?;
    let end = memchr2(b'"', b'\\', inside)?;
    if inside[end] == b'"' {
        let text = str::from_utf8(&inside[..end]).ok()?;
        return Some((text.into(), &inside[end + 1..]));
    }
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<String>();
    let text = values.next()?.ok()?;
    Some((text.into(), &bytes[values.byte_offset()..]))
}
