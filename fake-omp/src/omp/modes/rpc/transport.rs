//! Fits frames into omp's transport limit, as 18.1.20 and 18.2.3 do.
//!
//! Protocol 2 sends a large frame in pieces. Protocol 1 fails a large reply and cuts a large event
//! down. On both, a large `agent_end` first drops the messages that were sent before.

use std::cell::{Cell, RefCell};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::omp::wire::one_line;
use crate::shared::clock::fingerprint;
use crate::shared::json::{Json, Object, object};
use crate::shared::recording::chunked;

/// The longest line, its line feed included.
pub(super) const MAX_FRAME_BYTES: usize = 1 << 20;
/// The longest frame that protocol 2 sends in pieces.
pub(super) const MAX_REASSEMBLED_BYTES: usize = 64 << 20;
const CHUNK_BYTES: usize = 256 << 10;

/// What is kept of each string, array and object, in the order tried.
const BUDGETS: [Budget; 7] = [
    Budget::new(256 << 10, 512, 512),
    Budget::new(64 << 10, 256, 256),
    Budget::new(16 << 10, 128, 128),
    Budget::new(4 << 10, 64, 64),
    Budget::new(1 << 10, 32, 32),
    Budget::new(256, 8, 16),
    Budget::new(64, 1, 8),
];

#[derive(Debug, Default)]
pub(super) struct Limits {
    /// Protocol 2 was negotiated.
    chunking: Cell<bool>,
    chunked_frames: Cell<u64>,
    /// A fingerprint of each message of this run, as its `message_end` was sent.
    streamed: RefCell<Vec<u64>>,
}

impl Limits {
    pub(super) fn use_protocol_2(&self) {
        self.chunking.set(true);
    }

    fn remember(&self, frame: &[u8]) {
        #[derive(Deserialize)]
        struct MessageEnd<'a> {
            #[serde(borrow)]
            message: &'a RawValue,
        }

        if frame.starts_with(br#"{"type":"agent_start""#) {
            self.streamed.take();
        } else if frame.starts_with(br#"{"type":"message_end""#)
            && let Ok(MessageEnd { message }) = serde_json::from_slice(frame)
        {
            self.streamed.borrow_mut().push(fingerprint(message.get()));
        }
    }

    /// An `agent_end` from its first message that was not sent in just this form. Where
    /// `message_end` has `completedAt`, that is the first reply of the model.
    fn without_streamed_messages(&self, frame: &[u8]) -> Vec<u8> {
        let mut frame: Object = serde_json::from_slice(frame).unwrap_or_default();
        if let Some(Json::Array(messages)) = frame.get_mut("messages") {
            let (count, streamed) = (messages.len(), self.streamed.take());
            let same = |(message, sent): &(&Json, u64)| fingerprint(&message.to_string()) == *sent;
            messages.drain(..messages.iter().zip(streamed).take_while(same).count());
            frame.set("messageCount", count);
        }
        crate::shared::json::to_string(&frame).into_bytes()
    }

    /// The lines that carry one frame.
    pub(super) fn lines(&self, mut text: Vec<u8>) -> Vec<u8> {
        if !fits(&text) && text.starts_with(br#"{"type":"agent_end""#) {
            text = self.without_streamed_messages(&text);
        }
        let goes_in_pieces = self.chunking.get() && text.len() <= MAX_REASSEMBLED_BYTES;
        if !fits(&text) && !goes_in_pieces {
            let frame = serde_json::from_slice(&text).unwrap_or_default();
            text = cut_down(&frame, !self.chunking.get());
        }
        self.remember(&text);
        if !fits(&text) {
            self.chunked_frames.update(|count| count + 1);
            let id = format!("rpc-{}", self.chunked_frames.get());
            return chunked::split(&id, &text, CHUNK_BYTES);
        }
        one_line(text)
    }
}

fn fits(text: &[u8]) -> bool {
    text.len() < MAX_FRAME_BYTES
}

/// The most of an event that fits, or else the frame that says that nothing does.
fn cut_down(frame: &Json, may_cut: bool) -> Vec<u8> {
    let may_cut = may_cut && frame["type"] != "response";
    let budgets = BUDGETS.iter().filter(|_| may_cut);
    let mut cuts = budgets.map(|budget| budget.apply(frame).to_string().into_bytes());
    let cut = cuts.find(|text| fits(text));
    cut.unwrap_or_else(|| Json::from(refusal(frame)).to_string().into_bytes())
}

fn refusal(frame: &Json) -> Object {
    let short = |key: &str| Budget::new(1 << 10, 0, 0).apply(&frame[key]);
    if frame["type"] == "response" {
        object! {
            "id": short("id"),
            "type": "response",
            "command": short("command"),
            "success": false,
            "error": "RPC response exceeded the transport limit",
        }
    } else {
        object! {
            "type": "rpc_frame_error",
            "originalType": short("type"),
            "error": "RPC frame exceeded the transport limit",
        }
    }
}

struct Budget {
    chars: usize,
    items: usize,
    keys: usize,
}

impl Budget {
    /// Room for the note that ends a cut string.
    const NOTE_CHARS: usize = 80;

    const fn new(chars: usize, items: usize, keys: usize) -> Self {
        Self { chars, items, keys }
    }

    fn apply(&self, value: &Json) -> Json {
        match value {
            Json::String(text) if text.chars().nth(self.chars).is_some() => {
                let mut chars = text.chars();
                let kept = self.chars.saturating_sub(Self::NOTE_CHARS);
                let head: String = chars.by_ref().take(kept).collect();
                format!("{head}\n…[{} chars elided for RPC frame]", chars.count()).into()
            }
            Json::Array(items) => {
                let lost = items.len().saturating_sub(self.items);
                let note = (lost > 0).then(|| format!("…[{lost} items elided for RPC frame]"));
                let kept = items.iter().take(self.items).map(|item| self.apply(item));
                kept.chain(note.map(Json::from)).collect()
            }
            Json::Object(fields) => {
                let lost = fields.iter().len().saturating_sub(self.keys);
                let note = (lost > 0).then(|| ("rpcFrameElidedKeys", lost.into()));
                let kept = fields.iter().take(self.keys);
                let kept = kept.map(|(key, field)| (key, self.apply(field)));
                kept.chain(note).collect::<Object>().into()
            }
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use serde_json::{Value, json};

    fn encode(chunking: bool, frame: Value) -> Vec<Value> {
        let limits = Limits::default();
        limits.chunking.set(chunking);
        let text = String::from_utf8(limits.lines(frame.to_string().into())).unwrap();
        assert!(text.lines().all(|line| line.len() < MAX_FRAME_BYTES));
        let parse = |line| serde_json::from_str(line).unwrap();
        text.lines().map(parse).collect()
    }

    #[rstest]
    #[case::at_the_limit(1, 1)]
    #[case::one_byte_over(0, 4)]
    fn the_limit_counts_the_line_feed(#[case] spare: usize, #[case] lines: usize) {
        let padding = MAX_FRAME_BYTES - r#"{"type":""}"#.len() - spare;
        assert_eq!(
            encode(true, json!({ "type": "x".repeat(padding) })).len(),
            lines
        );
    }

    #[test]
    fn protocol_1_cuts_a_large_event_down() {
        let event = json!({ "type": "notice", "message": "語".repeat(400_000) });
        let message = &encode(false, event)[0]["message"];
        let tail = message.as_str().unwrap().trim_start_matches('語');
        assert_eq!(tail, "\n…[137936 chars elided for RPC frame]");
    }
}
