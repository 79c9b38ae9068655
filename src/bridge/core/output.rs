//! `agents.output` and `agents.usage`: what a child said and cost, in frames of bounded size.

use ompkit_protocol::bridge::{Block, ErrorCode, Feature, Kind, Role, limits};
use ompkit_protocol::link::Op;
use serde_json::{Value, json};

use super::Core;
use super::control::agent;
use super::request::{Checked, Method, Next, Request, Wait, refuse};

/// A page's messages as JSON. One message fits whatever it holds: escaping makes six bytes of one.
const PAGE_BYTES: usize = 7 * limits::MESSAGE_BYTES;
/// What a block counts for beside its text, so that a host of empty ones is bounded too.
const BLOCK_BYTES: usize = 16;

impl Core {
    pub(super) fn read_child(&self, request: &mut Request) -> Checked {
        let usage = request.method == Method::Usage;
        request.need(&self.hooks.feature(if usage {
            Feature::Usage
        } else {
            Feature::Output
        }))?;
        let entry = agent(&self.registry, request)?;
        if entry.kind == Kind::Main {
            return Err(refuse(
                ErrorCode::ForbiddenKind,
                "read the main conversation over omp's own RPC",
            ));
        }
        let target = entry.target();
        if usage {
            return Ok(Next::Wait(Wait::Call(Op::Usage { target })));
        }
        let number = |name: &str, default: u64, least: u64, most: u64| match &request.params[name] {
            Value::Null => Ok(default),
            value => value
                .as_u64()
                .filter(|n| (least..=most).contains(n))
                .ok_or_else(|| {
                    refuse(
                        ErrorCode::BadRequest,
                        format!("params.{name} must be a whole number from {least} to {most}"),
                    )
                }),
        };
        let offset = number("offset", 0, 0, u32::MAX.into())?;
        let limit = number(
            "limit",
            limits::DEFAULT_PAGE_MESSAGES,
            1,
            limits::PAGE_MESSAGES,
        )?;
        Ok(Next::Wait(Wait::Call(Op::Messages {
            target,
            offset,
            limit,
        })))
    }

    pub(super) fn page(&self, offset: u64, total: u64, raw: &[Value]) -> Value {
        let mut size = 0;
        let messages: Vec<Value> = (offset..)
            .zip(raw)
            .map(|(index, message)| self.project(index, message))
            .take_while(|message| {
                size += message.to_string().len() + 1;
                size <= PAGE_BYTES
            })
            .collect();
        let end = offset + messages.len() as u64;
        let next = (end < total && end > offset).then_some(end);
        json!({ "messages": messages, "total": total, "nextOffset": next })
    }

    /// Only named fields are copied: omp's others, such as a tool's `details`, hold paths.
    fn project(&self, index: u64, message: &Value) -> Value {
        let mut room = Room {
            bytes: limits::MESSAGE_BYTES,
            cut: false,
        };
        let take = |room: &mut Room, text: &Value| {
            room.take(&self.registry.redact(text.as_str().unwrap_or_default()))
        };
        let tool = message["toolName"]
            .is_string()
            .then(|| take(&mut room, &message["toolName"]));
        let mut blocks = Vec::new();
        for part in message["content"].as_array().into_iter().flatten() {
            if room.bytes < BLOCK_BYTES {
                room.cut = true;
                break;
            }
            room.bytes -= BLOCK_BYTES;
            blocks.push(match part["type"].as_str() {
                Some("text") => Block::Text {
                    text: take(&mut room, &part["text"]),
                },
                Some("thinking") => Block::Thinking {
                    text: take(&mut room, &part["thinking"]),
                },
                Some("toolCall") => Block::ToolCall {
                    name: take(&mut room, &part["name"]),
                    arguments: take(&mut room, &part["arguments"].to_string().into()),
                },
                _ => Block::Other,
            });
        }
        for field in ["content", "summary", "errorMessage"] {
            if message[field].is_string() {
                blocks.push(Block::Text {
                    text: take(&mut room, &message[field]),
                });
            }
        }
        let role = match message["role"].as_str() {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("toolResult") => Role::Tool,
            _ => Role::Other,
        };
        json!({
            "index": index,
            "role": role,
            "timestamp": message["timestamp"].as_u64(),
            "tool": tool,
            "isError": message["isError"] == true || message["stopReason"] == "error",
            "truncated": room.cut,
            "blocks": blocks,
        })
    }
}

/// What is left of a message's allowance.
struct Room {
    bytes: usize,
    cut: bool,
}

impl Room {
    fn take(&mut self, text: &str) -> String {
        let kept = &text[..text.floor_char_boundary(self.bytes)];
        self.cut |= kept.len() < text.len();
        self.bytes -= kept.len();
        kept.to_owned()
    }
}
