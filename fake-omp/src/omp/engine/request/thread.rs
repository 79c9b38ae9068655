//! What the model is sent, as far as the fake knows it. omp's own prose is not ours to copy, so a
//! thread that holds any is not known.

use std::collections::HashSet;

use crate::omp::message::Role;
use crate::omp::session::Session;
use crate::shared::journal::{self, Unwritable};
use crate::shared::json::{self, Json};
use crate::shared::request::{Message, ModelCall, ModelRequest, order_results};
use crate::shared::scenario::Model;

/// Each request repeats its thread, so a long loop would otherwise spend its time on the journal.
const MAX_JOURNALLED_BYTES: usize = 4 << 20;

pub(super) fn journal(
    session: &Session,
    child: Option<&str>,
    model: &Model,
) -> Result<(), Unwritable> {
    let request = || ModelRequest {
        subagent: child.map(String::from),
        model: model.to_string(),
        api: model.api.as_str().into(),
        ..ModelRequest::default()
    };
    journal::write_request(request, MAX_JOURNALLED_BYTES, |request| {
        match messages(session, child, model) {
            Ok(messages) => request.messages = Some(messages),
            Err(what) => request.unknown = Some(format!("omp writes its own words for {what}")),
        }
    })
}

/// The model's latest answer, and all that has followed it.
pub(super) fn latest_turn(session: &Session) -> Vec<Message> {
    let context = session.context();
    let answer = context
        .iter()
        .rposition(|it| it.role() == Some(Role::Assistant));
    let entries = context[answer.unwrap_or(context.len())..].iter();
    let mut turn: Vec<_> = entries.map(|it| as_sent(&it.whole_message())).collect();
    order_results(&mut turn);
    turn
}

/// The error names what omp rewords.
fn messages(
    session: &Session,
    child: Option<&str>,
    model: &Model,
) -> Result<Vec<Message>, &'static str> {
    if child.is_some() {
        return Err("a subagent's assignment");
    } else if session
        .since_compaction()
        .iter()
        .any(|it| it.is_compaction())
    {
        return Err("a compaction");
    }
    let (mut thread, mut read) = (Vec::new(), HashSet::new());
    for entry in session.context() {
        let message: Json = entry.whole_message();
        let sent = as_sent(&message);
        let blocks = message["content"].items();
        let is_unsigned = |block: &Json| block["thinkingSignature"].as_text().is_none();
        let is_others = message["provider"] != *model.provider || message["model"] != *model.id;
        let is_folded = |it: &Json| it["type"] == "thinking" && (is_others || is_unsigned(it));
        let has_calls = !sent.tool_calls.is_empty();
        let mut reads = sent.tool_calls.iter().filter(|call| call.name == "read");
        let file = |call: &ModelCall| {
            let path = call.args["path"].as_str().unwrap_or_default();
            path.split(':').next().map(String::from)
        };
        let reworded = match entry.role() {
            _ if blocks.iter().any(|block| block["type"] == "image") => "an image",
            _ if sent.text.trim().is_empty() && !has_calls => "an empty message",
            Some(Role::User) if message["steering"].is_true() => "a steering message",
            Some(Role::Assistant) if !entry.is_good_answer() => "a reply that failed",
            Some(Role::Assistant) if message["stopReason"] == "length" && has_calls => "a cut call",
            Some(Role::Assistant) if blocks.iter().any(is_folded) => {
                "reasoning from a tag or from another model"
            }
            Some(Role::Assistant) if !reads.all(|it| read.insert(file(it))) => "a repeated read",
            Some(Role::ToolResult) if !message["prunedAt"].is_undefined() => "a pruned result",
            Some(Role::User | Role::Assistant | Role::ToolResult) => {
                thread.push(sent);
                continue;
            }
            _ => "a notice or a mentioned file",
        };
        return Err(reworded);
    }
    order_results(&mut thread);
    Ok(thread)
}

fn as_sent(message: &Json) -> Message {
    let blocks = message["content"].items();
    let texts = blocks.iter().map(|block| &block["text"]);
    let texts: Vec<&str> = texts
        .chain([&message["content"]])
        .filter_map(Json::as_str)
        .collect();
    // On `openai-responses` omp joins the call's id and the item's.
    let id = |id: &Json| Some(id.as_str()?.split('|').next()?.to_owned());
    let call = |block: &Json| {
        let args = json::read_as(&block["arguments"]).ok()?;
        Some(ModelCall::new(
            &id(&block["id"])?,
            block["name"].as_str()?,
            args,
        ))
    };
    match message["role"].as_str() {
        Some("assistant") => Message {
            tool_calls: blocks.iter().filter_map(call).collect(),
            ..Message::new("assistant", texts.concat())
        },
        Some("toolResult") => Message {
            tool: message["toolName"].as_str().map(String::from),
            tool_call_id: id(&message["toolCallId"]),
            ..Message::new("tool", texts.join("\n"))
        },
        _ => Message::new("user", texts.join("\n")),
    }
}
