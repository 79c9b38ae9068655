//! An assistant message while it streams, and the events that report its growth.

use serde_json::{Map, Value, json};

use crate::engine::Agent;
use crate::engine::failure::Failure;
use crate::engine::message::{self, merge};
use crate::scenario::{Finish, Tool, Usage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    /// Thinking from the provider's reasoning field.
    Reasoning,
    /// Thinking from a tag in the text.
    Tagged,
}

impl Kind {
    /// The block's type, the key of its content and the stem of its events.
    fn word(self) -> &'static str {
        if self == Self::Text {
            "text"
        } else {
            "thinking"
        }
    }
}

pub(super) struct Draft<'a> {
    agent: &'a Agent,
    message: Value,
    began_ms: u64,
    request: u64,
    started: bool,
    discarded: bool,
    /// The last block, while it takes deltas.
    open: Option<Kind>,
    calls: Vec<(usize, Tool)>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(agent: &'a Agent) -> Self {
        Self {
            agent,
            message: message::assistant(&agent.world),
            began_ms: agent.world.clock.now_ms(),
            request: 0,
            started: false,
            discarded: false,
            open: None,
            calls: Vec::new(),
        }
    }

    /// The provider has begun to answer the agent's request of this number.
    pub(super) fn respond(&mut self, request: u64) {
        self.request = request;
        self.message["responseId"] = format!("chatcmpl-{request}").into();
    }

    pub(super) fn delta(&mut self, kind: Kind, delta: &str) {
        let word = kind.word();
        if self.open == Some(kind) {
            let last = self.last();
            if let Value::String(text) = &mut self.message["content"][last][word] {
                text.push_str(delta);
            }
        } else {
            self.close_text();
            let mut block = json!({"type": word, word: delta});
            if kind == Kind::Reasoning {
                block["thinkingSignature"] = "reasoning_content".into();
            }
            self.begin(word, block);
            self.open = Some(kind);
        }
        self.update(word, "delta", self.last(), json!({ "delta": delta }));
    }

    pub(super) fn call(&mut self, tool: &Tool) {
        self.close_text();
        let raw = tool.arguments();
        let arguments = match &tool.raw_args {
            Some(raw) => mended(raw),
            None => tool.args.clone(),
        };

        let mut block = json!({
            "type": "toolCall",
            "id": format!("call_{}_{}", self.request, self.calls.len()),
            "name": tool.name,
            "arguments": arguments,
        });
        if self.agent.world.release.partial_args {
            merge(
                &mut block,
                json!({"partialArgs": raw, "streamIndex": self.calls.len()}),
            );
        }
        self.begin("toolcall", block);
        self.update("toolcall", "delta", self.last(), json!({ "delta": raw }));
        self.calls.push((self.last(), tool.clone()));
    }

    /// Ends every block. Calls stay open until now, since more of their arguments might come.
    pub(super) fn close(&mut self) {
        for &(index, _) in &self.calls {
            let call = &self.message["content"][index];
            self.update("toolcall", "end", index, json!({ "toolCall": call }));
        }
        self.close_text();
    }

    /// Whether a user would have seen any of it.
    pub(super) fn shown(&self) -> bool {
        message::texts(&self.message).any(|text| !text.trim().is_empty())
    }

    pub(super) fn complete(&mut self, usage: Usage, finish: Finish) {
        self.message["usage"] = message::reported(usage);
        self.message["stopReason"] = match finish {
            Finish::Length => "length",
            Finish::Stop if self.calls.is_empty() => "stop",
            _ => "toolUse",
        }
        .into();
        if finish != Finish::Length || self.agent.world.release.intent_when_cut {
            for &(index, _) in &self.calls {
                let call = &mut self.message["content"][index];
                if let Some(intent) = call["arguments"].get("i").cloned() {
                    call["intent"] = intent;
                }
            }
        }
    }

    /// omp throws away what has come.
    pub(super) fn discard(&mut self) {
        self.message = message::assistant(&self.agent.world);
        self.discarded = true;
    }

    pub(super) fn finish(mut self, failure: Option<&Failure>) -> (Value, Vec<(usize, Tool)>) {
        if let Some(failure) = failure {
            self.message["stopReason"] = failure.stop_reason.into();
            merge(&mut self.message, failure.fields.clone());
            self.calls.clear();
        }
        if self.discarded
            && let Some(fields) = self.message.as_object_mut()
        {
            let time = fields.shift_remove("timestamp");
            fields.insert("timestamp".into(), time.into());
        }
        if !self.discarded && self.message["stopReason"] != "aborted" {
            let time = self.agent.world.clock.since_exact(self.began_ms);
            self.message["duration"] = time.into();
            let spoke = message::blocks(&self.message)
                .iter()
                .any(|block| block["type"] != "toolCall");
            if spoke || (self.started && self.agent.world.release.ttft_for_calls) {
                self.message["ttft"] = time.into();
            }
        }
        self.start();
        (self.message, self.calls)
    }

    fn last(&self) -> usize {
        message::blocks(&self.message).len() - 1
    }

    /// As in omp, `message_start` holds what has arrived, here the first delta.
    fn start(&mut self) {
        if !std::mem::replace(&mut self.started, true) {
            self.agent
                .emit(json!({"type": "message_start", "message": self.message}));
        }
    }

    fn begin(&mut self, word: &str, block: Value) {
        if let Value::Array(blocks) = &mut self.message["content"] {
            blocks.push(block);
        }
        self.start();
        self.update(word, "start", self.last(), Value::Null);
    }

    fn close_text(&mut self) {
        if let Some(word) = self.open.take().map(Kind::word) {
            let content = &self.message["content"][self.last()][word];
            self.update(word, "end", self.last(), json!({ "content": content }));
        }
    }

    fn update(&self, word: &str, step: &str, index: usize, fields: Value) {
        let mut inner = json!({"type": format!("{word}_{step}"), "contentIndex": index});
        merge(&mut inner, fields);
        let mut event = json!({"type": "message_update"});
        event["assistantMessageEvent"] = inner;
        let world = &self.agent.world;
        if world.args.mode.is_rpc() || world.fault.full_updates {
            event["assistantMessageEvent"]["partial"] = self.message.clone();
            event["message"] = self.message.clone();
        }
        self.agent.emit(event);
    }
}

/// What omp makes of arguments that are cut off: it closes the string and the object.
fn mended(raw: &str) -> Map<String, Value> {
    (["", "}", "\"}"].into_iter())
        .find_map(|end| serde_json::from_str(&format!("{raw}{end}")).ok())
        .unwrap_or_default()
}
