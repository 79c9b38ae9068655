//! `session/load`: a transcript told again as updates.

use std::collections::{HashMap, HashSet};

use super::calls::ShownCall;
use super::client::AcpClient;
use super::frame::{Chunk, Update};
use super::session::OpenSession;
use super::updates::has_words;
use crate::omp::message::Content;
use crate::omp::session::TranscriptEntry;
use crate::shared::json::{Json, Object, object};

/// omp tells what the model would be sent. So a reply that failed or was cancelled is left out, and
/// so is a call with no result. omp's own reminders come as the user's words.
pub(super) async fn replay(session: &OpenSession) {
    let (client, agent) = (&*session.client, session.agent());
    let entries = agent.session.borrow().entries().to_vec();
    if entries.iter().any(TranscriptEntry::is_compaction) {
        let what = "the history of a session that has been compacted";
        return client.connection.refuse(what).await;
    }
    let messages = entries.iter().filter(|entry| entry.role().is_some());
    let messages: Vec<Json> = messages.map(TranscriptEntry::whole_message).collect();
    let answered = messages.iter().filter_map(|it| it["toolCallId"].as_str());
    let answered: HashSet<&str> = answered.collect();
    let (mut calls, mut dropped) = (HashMap::new(), HashSet::new());
    for message in &messages {
        match message["role"].as_str() {
            Some("user" | "developer" | "custom") => prompt(client, message),
            Some("assistant") if !matches!(text(&message["stopReason"]), "error" | "aborted") => {
                reply(client, message, &answered, &mut calls);
            }
            Some("assistant") if message["retryRecovery"].is_undefined() => {
                dropped.extend(message["content"].items().iter().map(|it| text(&it["id"])));
            }
            Some("toolResult") if !dropped.contains(text(&message["toolCallId"])) => {
                result(client, message, &calls)
            }
            _ => {}
        }
    }
}

fn prompt(client: &AcpClient, message: &Json) {
    let message_id = &client.new_message_id();
    for block in message["content"].items() {
        let chunk = match text(&block["type"]) {
            "text" if block["text"] != "" => Chunk::text(text(&block["text"]), message_id),
            "image" => {
                let image = object! {"type": "image", "data": &block["data"], "mimeType": &block["mimeType"]};
                let content = Content::Given(image.into());
                Chunk {
                    content,
                    message_id,
                }
            }
            _ => continue,
        };
        client.update(Update::UserMessageChunk(chunk));
    }
}

fn reply<'a>(
    client: &AcpClient,
    message: &'a Json,
    answered: &HashSet<&str>,
    calls: &mut HashMap<&'a str, &'a Object>,
) {
    let message_id = client.new_message_id();
    for block in message["content"].items() {
        let (id, name) = (text(&block["id"]), text(&block["name"]));
        match (text(&block["type"]), &block["arguments"]) {
            ("text", _) if block["text"] != "" => {
                let chunk = Chunk::text(text(&block["text"]), &message_id);
                client.update(Update::AgentMessageChunk(chunk));
            }
            ("thinking", _) if has_words(text(&block["thinking"])) => {
                let chunk = Chunk::text(text(&block["thinking"]).trim(), &message_id);
                client.update(Update::AgentThoughtChunk(chunk));
            }
            // The intent is among the arguments here, and is not the title.
            ("toolCall", Json::Object(args)) if answered.contains(id) => {
                calls.insert(id, args);
                ShownCall::new(client, id, name, args).started(&Json::Undefined);
            }
            _ => {}
        }
    }
}

fn result(client: &AcpClient, message: &Json, calls: &HashMap<&str, &Object>) {
    let (id, name) = (text(&message["toolCallId"]), text(&message["toolName"]));
    let guessed = object! {"path": message["details"]["path"].as_text()};
    let call = ShownCall::new(client, id, name, calls.get(id).copied().unwrap_or(&guessed));
    // The reply that made the call was a refusal, or was retried.
    if !calls.contains_key(id) {
        call.started(&Json::Undefined);
    }
    let output = object! {"content": &message["content"], "details": &message["details"]};
    call.ended(output.into(), message["isError"].is_true());
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}
