//! A request's messages in the one shape that tests see, whichever API they came in.

use fake_omp::shared::request::{Message, ModelCall, order_results};
use serde_json::Value;

use super::conversation::{calls, either, list, texts};

/// How omp begins its note of the day and the folder (17.3.5 to 18.3.4).
const DAY_AND_FOLDER: &str = "<system-reminder>\nToday: ";

/// `items` are those that follow the system prompt.
pub(super) fn read(items: &[Value]) -> Vec<Message> {
    let mut thread: Vec<Message> = Vec::new();
    for item in items {
        match (item["role"].as_str(), item["type"].as_str()) {
            (Some("tool"), _) => {
                thread.push(result(&thread, &item["tool_call_id"], &item["content"]));
            }
            (_, Some("function_call_output" | "custom_tool_call_output")) => {
                thread.push(result(&thread, &item["call_id"], &item["output"]));
            }
            (Some("assistant"), _) | (_, Some("function_call")) => add_answer(&mut thread, item),
            (Some(_), _) => add_users(&mut thread, &item["content"]),
            (None, _) => {}
        }
    }
    order_results(&mut thread);
    thread
}

/// omp puts that note before a prompt, where it would make every test depend on the day.
pub(super) fn without_day_and_folder(text: &str) -> &str {
    let note = text.strip_prefix(DAY_AND_FOLDER);
    let split = note.and_then(|rest| rest.split_once("</system-reminder>"));
    let Some((_, rest)) = split else { return text };
    // What parts the two depends on the API.
    let prompt = rest.strip_prefix("\n\n").or(rest.strip_prefix('\n'));
    prompt.unwrap_or(rest)
}

/// Anthropic's API sends tools' results as blocks of a user's message.
fn add_users(thread: &mut Vec<Message>, content: &Value) {
    for block in list(content)
        .iter()
        .filter(|it| it["type"] == "tool_result")
    {
        thread.push(result(thread, &block["tool_use_id"], &block["content"]));
    }
    let message = message("user", content);
    if !(message.text.is_empty() && message.images.is_empty()) {
        thread.push(message);
    }
}

/// `openai-responses` has an item for each block of an answer.
fn add_answer(thread: &mut Vec<Message>, item: &Value) {
    let earlier = thread.pop_if(|last| last.role == "assistant");
    let mut answer = earlier.unwrap_or_else(|| Message::new("assistant", String::new()));
    answer.text.extend(texts(&item["content"]));
    answer.tool_calls.extend(calls(item));
    thread.push(answer);
}

fn result(thread: &[Message], id: &Value, content: &Value) -> Message {
    let mut calls = thread.iter().rev().flat_map(|it| &it.tool_calls);
    let call: Option<&ModelCall> = calls.find(|call| call.id == *id);
    let mut result = message("tool", content);
    result.tool = Some(call.map(|call| call.name.clone()).unwrap_or_default());
    result.tool_call_id = id.as_str().map(String::from);
    result
}

fn message(role: &str, content: &Value) -> Message {
    let pieces = texts(content).map(without_day_and_folder);
    let pieces: Vec<&str> = pieces.filter(|piece| !piece.is_empty()).collect();
    let mut message = Message::new(role, pieces.join("\n"));
    message.images = list(content).iter().filter_map(image).collect();
    message
}

fn image(block: &Value) -> Option<String> {
    let source = either(block, "image_url", "source");
    match (source["media_type"].as_str(), source["data"].as_str()) {
        (Some(kind), Some(data)) => Some(format!("data:{kind};base64,{data}")),
        _ => source.as_str().or(source["url"].as_str()).map(String::from),
    }
}
