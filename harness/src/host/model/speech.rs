//! Makes a message of a scenario's reply, fitted to the tools that the request offers.

use fake_omp::shared::request::OfferedTool;
use fake_omp::shared::scenario::{Finish, Model, Part, Reply, Tool};
use serde_json::Value;

use super::api::{self, Answer, Block, Message};
use super::conversation::{Conversation, ThreadItem};

pub(super) struct Speaker<'a> {
    pub(super) model: &'a Model,
    /// The number in the ids of this answer.
    pub(super) number: usize,
}

impl Speaker<'_> {
    /// The answer that a reply makes, and what it adds to the thread. `hand_out` is given each call
    /// with its id.
    pub(super) fn reply(
        &self,
        reply: &Reply,
        asked: &Conversation,
        is_to_child: bool,
        mut hand_out: impl FnMut(&str, &Tool),
    ) -> (Answer, Vec<ThreadItem>) {
        let answers_in_text = is_to_child && asked.tool("yield").is_none();
        let (mut blocks, mut text, mut calls) = (Vec::new(), String::new(), Vec::new());
        for part in reply.parts() {
            let block = match part {
                Part::Text(text, phase) => Block::Text(text.deltas().into(), phase),
                Part::Thinking(text, signature) => Block::Thinking(text.deltas(), signature),
                Part::Tool(call) if call.name == "yield" && answers_in_text => {
                    Block::Text(yielded_text(call).into_iter().collect(), None)
                }
                Part::Tool(call) => {
                    let id = api::call_id(self.model.api, self.number, calls.len());
                    hand_out(&id, call);
                    calls.push(ThreadItem::Call {
                        id: id.clone(),
                        name: call.name.clone(),
                    });
                    Block::Call {
                        id,
                        name: &call.name,
                        arguments: arguments(call, asked),
                    }
                }
            };
            if let Block::Text(deltas, _) = &block {
                text += &deltas.concat();
            }
            blocks.push(block);
        }
        let implied = if calls.is_empty() {
            Finish::Stop
        } else {
            Finish::ToolCalls
        };
        let message = Message {
            model: self.model,
            number: self.number,
            blocks,
            usage: reply.usage,
            finish: reply.finish.unwrap_or(implied),
            cut: reply.cut,
        };
        let text = (!text.trim().is_empty()).then_some(ThreadItem::Assistant(text));
        (message.answer(), text.into_iter().chain(calls).collect())
    }

    /// The answer to a request that omp makes for itself, which uses up no reply.
    pub(super) fn aside(&self, text: &str) -> Answer {
        let message = Message {
            model: self.model,
            number: self.number,
            blocks: vec![Block::Text(vec![text.into()], None)],
            usage: Default::default(),
            finish: Finish::Stop,
            cut: None,
        };
        message.answer()
    }
}

/// A call's arguments, fitted to the tools' schemas as a real model would fit them.
fn arguments(call: &Tool, asked: &Conversation) -> String {
    let takes = |tool: &OfferedTool, name: &str| tool.parameters["properties"].get(name).is_some();
    let mut call = call.clone();
    // From 19.0 no tool takes an intent.
    if asked.tool(&call.name).is_some() && !asked.tools.iter().any(|tool| takes(tool, "i")) {
        call.args.retain(|name, _| name != "i");
    }
    // 17.3.5 takes `yield`'s arguments inside `result`.
    let nests = asked.tool("yield").is_some_and(|it| takes(it, "result"));
    if nests && call.name == "yield" && !call.args.contains_key("result") {
        return format!(r#"{{"result":{}}}"#, call.arguments());
    }
    call.arguments()
}

/// What a subagent without `yield` says in its place: its last message is its result.
fn yielded_text(call: &Tool) -> Option<String> {
    let arguments: Value = call.arguments().parse().ok()?;
    let arguments = arguments.get("result").unwrap_or(&arguments);
    Some(match arguments.get("data").or(arguments.get("error"))? {
        Value::String(text) => text.clone(),
        data => format!("{data:#}"),
    })
}
