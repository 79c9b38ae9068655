//! Fits frames into omp's transport limit, as 18.1.20 and 18.2.3 do.
//!
//! Protocol 2 sends a large frame in pieces. Protocol 1 fails a large reply and cuts a large event
//! down. On both, a large `agent_end` first drops its messages, which were all sent before.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

/// The longest line, its line feed included.
pub(super) const MAX_FRAME_BYTES: usize = 1 << 20;
/// The longest frame that protocol 2 sends in pieces.
pub(super) const MAX_REASSEMBLED_BYTES: usize = 64 << 20;
const CHUNK_BYTES: usize = 256 << 10;

/// What is kept of each string, array and object, in the order tried.
const CUTS: [Cut; 7] = [
    Cut::new(256 << 10, 512, 512),
    Cut::new(64 << 10, 256, 256),
    Cut::new(16 << 10, 128, 128),
    Cut::new(4 << 10, 64, 64),
    Cut::new(1 << 10, 32, 32),
    Cut::new(256, 8, 16),
    Cut::new(64, 1, 8),
];

#[derive(Debug, Default)]
pub(super) struct Encoder {
    /// Protocol 2 was negotiated.
    pub(super) chunking: bool,
    chunked_frames: u64,
}

impl Encoder {
    /// The lines that carry `frame`, without their line feeds.
    pub(super) fn encode(&mut self, mut frame: Value) -> Vec<String> {
        let fits = |text: &String| text.len() < MAX_FRAME_BYTES;
        let mut text = frame.to_string();
        if !fits(&text) && frame["type"] == "agent_end" {
            let count = frame["messages"].as_array().map_or(0, Vec::len);
            frame["messages"] = json!([]);
            frame["messageCount"] = count.into();
            text = frame.to_string();
        }
        if fits(&text) {
            return vec![text];
        }
        if self.chunking && text.len() <= MAX_REASSEMBLED_BYTES {
            return self.chunks(text.as_bytes());
        }
        let may_cut = !self.chunking && frame["type"] != "response";
        let cuts = CUTS.iter().filter(|_| may_cut);
        let cut = cuts.map(|cut| cut.apply(&frame).to_string()).find(fits);
        vec![cut.unwrap_or_else(|| refusal(&frame).to_string())]
    }

    fn chunks(&mut self, bytes: &[u8]) -> Vec<String> {
        self.chunked_frames += 1;
        let piece = |(index, data)| {
            json!({
                "type": "rpc_chunk",
                "chunkId": format!("rpc-{}", self.chunked_frames),
                "index": index,
                "count": bytes.len().div_ceil(CHUNK_BYTES),
                "byteLength": bytes.len(),
                "data": BASE64_STANDARD.encode(data),
            })
            .to_string()
        };
        bytes.chunks(CHUNK_BYTES).enumerate().map(piece).collect()
    }
}

fn refusal(frame: &Value) -> Value {
    let short = |key: &str| Cut::new(1 << 10, 0, 0).apply(&frame[key]);
    super::without_nulls(if frame["type"] == "response" {
        json!({
            "id": short("id"),
            "type": "response",
            "command": short("command"),
            "success": false,
            "error": "RPC response exceeded the transport limit",
        })
    } else {
        json!({
            "type": "rpc_frame_error",
            "originalType": short("type"),
            "error": "RPC frame exceeded the transport limit",
        })
    })
}

struct Cut {
    chars: usize,
    items: usize,
    keys: usize,
}

impl Cut {
    /// Room for the note that ends a cut string.
    const NOTE_CHARS: usize = 80;

    const fn new(chars: usize, items: usize, keys: usize) -> Self {
        Self { chars, items, keys }
    }

    fn apply(&self, value: &Value) -> Value {
        match value {
            Value::String(text) if text.chars().nth(self.chars).is_some() => {
                let mut chars = text.chars();
                let kept = self.chars.saturating_sub(Self::NOTE_CHARS);
                let head: String = chars.by_ref().take(kept).collect();
                format!("{head}\n…[{} chars elided for RPC frame]", chars.count()).into()
            }
            Value::Array(items) => {
                let lost = items.len().saturating_sub(self.items);
                let note = (lost > 0).then(|| format!("…[{lost} items elided for RPC frame]"));
                let kept = items.iter().take(self.items).map(|item| self.apply(item));
                kept.chain(note.map(Value::from)).collect()
            }
            Value::Object(fields) => {
                let lost = fields.len().saturating_sub(self.keys);
                let note = (lost > 0).then(|| ("rpcFrameElidedKeys".to_owned(), lost.into()));
                let kept = fields.iter().take(self.keys);
                let kept = kept.map(|(key, field)| (key.clone(), self.apply(field)));
                kept.chain(note).collect::<Map<_, _>>().into()
            }
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn encode(chunking: bool, frame: Value) -> Vec<Value> {
        let mut encoder = Encoder {
            chunking,
            ..Encoder::default()
        };
        let lines = encoder.encode(frame);
        assert!(lines.iter().all(|line| line.len() < MAX_FRAME_BYTES));
        let parse = |line: &String| serde_json::from_str(line).unwrap();
        lines.iter().map(parse).collect()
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

    #[rstest]
    fn a_large_agent_end_keeps_only_a_count(#[values(false, true)] chunking: bool) {
        let end = json!({ "type": "agent_end", "messages": ["x".repeat(MAX_FRAME_BYTES), "y"] });
        let counted = json!({ "type": "agent_end", "messages": [], "messageCount": 2 });
        assert_eq!(encode(chunking, end), [counted]);
    }
}
