//! What must be the same in a conversation and in its replay. It is read from the raw frames, and
//! shares no code with the converter.

use std::path::Path;

use fake_omp::shared::recording::{self, Recording, Stream};
use ompkit_protocol::json;
use serde_json::Value;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The outline of a recording, or of each in a folder.
pub(super) fn of_calls(folder: &Path) -> Vec<String> {
    let mut calls = recording::calls(folder);
    if calls.is_empty() {
        calls.push(folder.into());
    }
    let mut outline = Vec::<String>::new();
    for call in calls {
        let call = Recording::load(&call).unwrap();
        let stdout = &call.bytes[Stream::Stdout];
        for line in recording::lines(stdout) {
            let next = match json::parse::<Value>(&stdout[line.clone()]) {
                Ok(frame) => of_frame(&frame),
                Err(_) if stdout.contains(&b'{') => Some("a line that is no frame".into()),
                Err(_) => Some(String::from_utf8_lossy(&stdout[line]).into()),
            };
            // Deltas are joined.
            match (outline.last_mut(), &next) {
                (Some(last), Some(next))
                    if let Some((kind, more)) = next.split_once("_chunk ")
                        && last.starts_with(&format!("{kind}_chunk ")) =>
                {
                    *last += more
                }
                _ => outline.extend(next),
            }
        }
        if !call.header.is_conversation() {
            let output = if stdout.is_empty() { "no output, " } else { "" };
            outline.push(format!("{output}{:?}", call.ending()));
        }
    }
    outline
}

/// The messages of a session or of a stream.
pub(super) fn of_messages(file: &Path) -> Vec<String> {
    let content = std::fs::read_to_string(file).unwrap();
    let frames = content.lines().map(|line| line.parse::<Value>().unwrap());
    let whole = frames.filter(|it| matches!(text(&it["type"]), "message" | "message_end"));
    let messages = whole.map(|frame| of_message(&frame["message"]));
    messages
        .filter(|line| !line.starts_with("custom"))
        .collect()
}

fn of_frame(frame: &Value) -> Option<String> {
    let (kind, update) = (text(&frame["type"]), &frame["params"]["update"]);
    Some(match (kind, text(&update["sessionUpdate"])) {
        ("message_end", _) => of_message(&frame["message"]),
        ("agent_end", _) => format!("agent_end {}", frame["isTerminal"]),
        (
            "auto_retry_start"
            | "retry_fallback_applied"
            | "auto_compaction_start"
            | "todo_reminder",
            _,
        ) => kind.into(),
        ("extension_ui_request", _) if frame["method"] == "select" => "a dialog".into(),
        (_, kind @ ("agent_message_chunk" | "agent_thought_chunk")) => {
            let said = text(&update["content"]["text"])
                .split("\nraw-http")
                .next()
                .unwrap();
            format!("{kind} {said}")
        }
        (_, "tool_call") => {
            // ACP has the intent among the arguments only for a call that was cut off.
            let mut args = update["rawInput"].as_object()?.clone();
            args.shift_remove("i");
            format!("call {} {args:?}", update["kind"])
        }
        (_, "tool_call_update") if update["status"] != "in_progress" => {
            format!("call {}", update["status"])
        }
        _ => format!(
            "{} {}",
            frame["result"].get("stopReason")?,
            frame["result"]["usage"]["outputTokens"]
        ),
    })
}

fn of_message(message: &Value) -> String {
    let block = |block: &Value| match text(&block["type"]) {
        "toolCall" => format!("{} {}", block["name"], block["arguments"]),
        kind => format!("{kind} {}", block[kind]),
    };
    let blocks = items(&message["content"])
        .iter()
        .filter(|it| it["text"] != "")
        .map(block);
    let mut blocks: Vec<_> = blocks.collect();
    // On this API only a tag in the text parts two blocks of thinking.
    blocks.dedup_by(|next, last| match next.strip_prefix("thinking \"") {
        Some(more) if last.starts_with("thinking") && message["api"] == "openai-completions" => {
            last.replace_range(last.len() - 1.., more);
            true
        }
        _ => false,
    });
    let content = blocks.join(", ");
    match text(&message["role"]) {
        "user" => format!("user {content}"),
        "assistant" => {
            let tokens = ["input", "output", "cacheRead", "cacheWrite"]
                .map(|it| message["usage"][it].to_string());
            let cost = message["usage"]["cost"]["total"].as_f64().unwrap_or(0.0);
            let facts = ["stopReason", "errorStatus", "provider", "model", "api"]
                .map(|it| message[it].to_string());
            format!(
                "assistant {content}; {} {} ${cost:.6}",
                facts.join(" "),
                tokens.join(" ")
            )
        }
        "toolResult" => {
            // A result is in omp's own form, with times and ids. Of a command, the output is compared.
            let report = text(&message["content"][0]["text"]);
            let output = report
                .split_once("\n\nWall time")
                .map_or("", |(output, _)| output);
            let ended = items(&message["details"]["results"])
                .iter()
                .map(|it| format!("{} {}", it["id"], it["exitCode"]));
            format!(
                "result {} {} {output:?} {:?}",
                message["toolName"],
                message["isError"],
                ended.collect::<Vec<_>>()
            )
        }
        role => format!("{role} {}", message["customType"]),
    }
}
