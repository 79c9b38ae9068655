//! Anthropic's Messages.

use fake_omp::shared::scenario::{Finish, SIGNATURE};
use serde_json::{Value, json};

use super::{Block, Events, Message, named_event};

pub(super) fn events(message: &Message<'_>) -> Events {
    let tokens = message.usage;
    let mut usage = json!({
        "input_tokens": tokens.input, "output_tokens": 0,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
    });
    if tokens.cache_write > 0 {
        usage["cache_creation"] = json!({
            "ephemeral_5m_input_tokens": tokens.cache_write, "ephemeral_1h_input_tokens": 0,
        });
    }
    let stop_reason = match message.finish {
        Finish::Length => "max_tokens",
        Finish::ToolCalls => "tool_use",
        Finish::ContentFilter => "refusal",
        _ => "end_turn",
    };
    let end = named_event(json!({
        "type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": null},
        "usage": {"output_tokens": tokens.output},
    }));
    Events {
        start: named_event(json!({"type": "message_start", "message": {
            "id": format!("msg_{}", message.number), "type": "message", "role": "assistant",
            "model": message.model.id, "content": [], "stop_reason": null, "usage": usage,
        }})),
        blocks: message.blocks.iter().enumerate().map(block).collect(),
        end: end + &named_event(json!({"type": "message_stop"})),
    }
}

fn block((index, block): (usize, &Block<'_>)) -> [String; 2] {
    let start = |block: Value| {
        named_event(json!({"type": "content_block_start", "index": index, "content_block": block}))
    };
    let delta = |kind: &str, field: &str, piece: &str| {
        let delta = json!({"type": kind, field: piece});
        named_event(json!({"type": "content_block_delta", "index": index, "delta": delta}))
    };
    let pieces = |kind: &str, field: &str, deltas: &[String]| {
        let events = deltas.iter().map(|piece| delta(kind, field, piece));
        events.collect::<String>()
    };
    let stop = named_event(json!({"type": "content_block_stop", "index": index}));
    match block {
        Block::Text(deltas, _) => [
            start(json!({"type": "text", "text": ""})) + &pieces("text_delta", "text", deltas),
            stop,
        ],
        Block::Thinking(deltas, signature) => [
            start(json!({"type": "thinking", "thinking": "", "signature": ""}))
                + &pieces("thinking_delta", "thinking", deltas),
            delta(
                "signature_delta",
                "signature",
                signature.unwrap_or(SIGNATURE),
            ) + &stop,
        ],
        Block::Call {
            id,
            name,
            arguments,
        } => [
            start(json!({"type": "tool_use", "id": id, "name": name, "input": {}}))
                + &delta("input_json_delta", "partial_json", arguments),
            stop,
        ],
    }
}
