//! Joins ACP's chunks of one message, as the normaliser joins the deltas of the other modes. It is
//! done here because baselines hold each chunk.

use std::borrow::Cow;

use serde_json::Value;

use crate::alarm::observation::DELTAS;
use crate::alarm::observation::marks::{GIVEN_CLOSE, GIVEN_OPEN, without_given_marks};

const CONTENT: &str = "/params/update/content";

pub(super) fn with_chunks_joined(frames: &[Value]) -> Cow<'_, [Value]> {
    let messages = frames.chunk_by(are_of_one_message);
    if messages.clone().count() == frames.len() {
        return frames.into();
    }
    messages.map(joined).collect()
}

fn text_of(frame: &Value) -> Option<&str> {
    let update = &frame["params"]["update"];
    let kind = update["sessionUpdate"].as_str()?;
    let is_chunk = ["agent_message_chunk", "agent_thought_chunk"].contains(&kind);
    update["content"]["text"].as_str().filter(|_| is_chunk)
}

fn are_of_one_message(one: &Value, other: &Value) -> bool {
    let are_chunks = text_of(one).and(text_of(other)).is_some();
    are_chunks && with_field(one, "text", Value::Null) == with_field(other, "text", Value::Null)
}

fn joined(chunks: &[Value]) -> Value {
    if let [only] = chunks {
        return only.clone();
    }
    let text: String = chunks.iter().filter_map(text_of).collect();
    // Only what the model has said comes in several chunks.
    let text = format!("{GIVEN_OPEN}{}{GIVEN_CLOSE}", without_given_marks(&text));
    let whole = with_field(&chunks[0], "text", text.into());
    with_field(&whole, DELTAS, chunks.len().into())
}

fn with_field(chunk: &Value, name: &str, value: Value) -> Value {
    let mut chunk = chunk.clone();
    if let Some(content) = chunk.pointer_mut(CONTENT) {
        content[name] = value;
    }
    chunk
}
