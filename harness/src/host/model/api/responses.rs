//! OpenAI's Responses. Each block is an item of its own.

use fake_omp::shared::scenario::{Finish, SIGNATURE};
use serde_json::{Value, json};

use super::{Block, Events, Message, named_event};

pub(super) fn events(message: &Message<'_>) -> Events {
    let (mut blocks, mut output) = (Vec::new(), Vec::new());
    for (index, block) in message.blocks.iter().enumerate() {
        let item = Item::new(block, &format!("{}_{index}", message.number));
        blocks.push(item.events(index));
        output.push(item.whole);
    }
    let mut response = json!({
        "id": format!("resp_{}", message.number), "object": "response",
        "model": message.model.id, "status": "in_progress", "output": [],
    });
    let start = named_event(json!({"type": "response.created", "response": response}));
    let (status, reason) = match message.finish {
        Finish::Length => ("incomplete", Some("max_output_tokens")),
        Finish::ContentFilter => ("incomplete", Some("content_filter")),
        _ => ("completed", None),
    };
    let (prompt, tokens) = (message.prompt_tokens(), message.usage);
    response["status"] = status.into();
    response["incomplete_details"] = json!(reason.map(|reason| json!({"reason": reason})));
    response["output"] = output.into();
    response["usage"] = json!({
        "input_tokens": prompt, "output_tokens": tokens.output,
        "total_tokens": prompt + u64::from(tokens.output),
        "input_tokens_details": {
            "cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write,
        },
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning},
    });
    let end = named_event(json!({"type": format!("response.{status}"), "response": response}));
    Events { start, blocks, end }
}

/// An output item as it is added, the events that fill it, and the item as it is done.
struct Item {
    empty: Value,
    filling: Vec<Value>,
    whole: Value,
}

impl Item {
    fn new(block: &Block<'_>, number: &str) -> Self {
        let (empty, filling, changes) = match block {
            Block::Text(deltas, phase) => {
                let mut empty = json!({
                    "id": format!("msg_{number}"), "type": "message", "role": "assistant",
                    "status": "in_progress", "content": [],
                });
                if let Some(phase) = phase {
                    empty["phase"] = phase.as_str().into();
                }
                let part = |text| json!({"type": "output_text", "text": text, "annotations": []});
                let filling = fill("content", "content_part", part(""), "output_text", deltas);
                let content = [part(&deltas.concat())];
                (
                    empty,
                    filling,
                    json!({"status": "completed", "content": content}),
                )
            }
            Block::Thinking(deltas, signature) => {
                let empty =
                    json!({"id": format!("rs_{number}"), "type": "reasoning", "summary": []});
                let part = |text| json!({"type": "summary_text", "text": text});
                let (added, delta) = ("reasoning_summary_part", "reasoning_summary_text");
                let filling = fill("summary", added, part(""), delta, deltas);
                let (summary, signature) =
                    ([part(&deltas.concat())], signature.unwrap_or(SIGNATURE));
                (
                    empty,
                    filling,
                    json!({"summary": summary, "encrypted_content": signature}),
                )
            }
            Block::Call {
                id,
                name,
                arguments,
            } => {
                let empty = json!({
                    "id": format!("fc_{number}"), "type": "function_call", "call_id": id,
                    "name": name, "status": "in_progress", "arguments": "",
                });
                let delta =
                    json!({"type": "response.function_call_arguments.delta", "delta": arguments});
                (
                    empty,
                    vec![delta],
                    json!({"status": "completed", "arguments": arguments}),
                )
            }
        };
        let mut whole = empty.clone();
        for (key, value) in changes.as_object().into_iter().flatten() {
            whole[key] = value.clone();
        }
        Self {
            empty,
            filling,
            whole,
        }
    }

    fn events(&self, index: usize) -> [String; 2] {
        let item = |stage: &str, item: &Value| {
            let kind = format!("response.output_item.{stage}");
            named_event(json!({"type": kind, "output_index": index, "item": item}))
        };
        let filling = self.filling.iter().cloned().map(|mut event| {
            event["item_id"] = self.empty["id"].clone();
            event["output_index"] = index.into();
            named_event(event)
        });
        [
            item("added", &self.empty) + &filling.collect::<String>(),
            item("done", &self.whole),
        ]
    }
}

/// The events that add one part to an item's `list`, and then its text.
fn fill(list: &str, added: &str, part: Value, delta: &str, deltas: &[String]) -> Vec<Value> {
    let index = &format!("{list}_index");
    let added = json!({"type": format!("response.{added}.added"), index: 0, "part": part});
    let delta =
        |piece| json!({"type": format!("response.{delta}.delta"), index: 0, "delta": piece});
    [added]
        .into_iter()
        .chain(deltas.iter().map(delta))
        .collect()
}
