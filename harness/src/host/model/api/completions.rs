//! OpenAI's Chat Completions. It has no blocks, so adjacent texts run together.

use serde_json::{Value, json};

use super::{Block, Events, Message};

pub(super) fn events(message: &Message<'_>) -> Events {
    let chunk = |choices: Value, usage: Value| {
        let chunk = json!({
            "id": format!("chatcmpl-{}", message.number), "object": "chat.completion.chunk",
            "created": 0, "model": message.model.id, "choices": choices, "usage": usage,
        });
        format!("data: {chunk}\n\n")
    };
    let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta}]), Value::Null);
    let pieces = |field: &str, deltas: &[String]| {
        let chunks = deltas.iter().map(|piece| delta(json!({field: piece})));
        chunks.collect::<String>()
    };
    let mut call_indexes = 0..;
    let content = |block: &Block<'_>| match block {
        Block::Text(deltas, _) => pieces("content", deltas),
        Block::Thinking(deltas, _) => pieces("reasoning_content", deltas),
        Block::Call {
            id,
            name,
            arguments,
        } => delta(json!({"tool_calls": [{
            "index": call_indexes.next(), "id": id, "type": "function",
            "function": {"name": name, "arguments": arguments},
        }]})),
    };
    let contents = message.blocks.iter().map(content);
    let finish = json!([{"index": 0, "delta": {}, "finish_reason": message.finish.as_str()}]);
    Events {
        start: delta(json!({"role": "assistant"})),
        blocks: contents.map(|content| [content, String::new()]).collect(),
        end: chunk(finish, Value::Null) + &chunk(json!([]), usage(message)) + "data: [DONE]\n\n",
    }
}

fn usage(message: &Message<'_>) -> Value {
    let (prompt, tokens) = (message.prompt_tokens(), message.usage);
    let mut usage = json!({
        "prompt_tokens": prompt, "completion_tokens": tokens.output,
        "total_tokens": prompt + u64::from(tokens.output),
    });
    if tokens.cache_read > 0 || tokens.cache_write > 0 {
        usage["prompt_tokens_details"] =
            json!({"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write});
    }
    if tokens.reasoning > 0 {
        usage["completion_tokens_details"] = json!({"reasoning_tokens": tokens.reasoning});
    }
    usage
}
