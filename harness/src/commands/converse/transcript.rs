//! What a test is told of a conversation, from omp's frames and its stderr.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::client::frame::{items, text};
use crate::client::print::{Turn, texts};
use crate::client::rpc::is_dialog;

/// In the shape of `fake_omp::Transcript`.
pub(super) fn of(frames: &[Value], stderr: &str) -> Value {
    let turn = Turn::under_way(frames);
    let dialogs = turn.events.iter().filter(|frame| is_dialog(frame));
    let starts = turn.events.iter().enumerate();
    let starts = starts.filter(|(_, frame)| frame["type"] == "tool_execution_start");
    let thrown = turn.of_type("extension_error").map(|frame| {
        let [extension, event, message] =
            ["extensionPath", "event", "error"].map(|it| text(&frame[it]));
        json!({"extension": extension, "event": event, "message": message})
    });
    json!({
        "answer": turn.answer(),
        "tool_calls": starts.map(|(at, _)| tool_call(&turn.events[at..])).collect::<Value>(),
        "notices": turn.events.iter().filter_map(notice).collect::<Value>(),
        "dialogs": dialogs.map(dialog).collect::<Value>(),
        "errors": stderr.lines().filter_map(load_error).chain(thrown).collect::<Value>(),
        "frames": turn.events,
    })
}

/// `frames` begin with the call's start.
fn tool_call(frames: &[Value]) -> Value {
    let start = &frames[0];
    let is_end = |frame: &&Value| {
        frame["type"] == "tool_execution_end" && frame["toolCallId"] == start["toolCallId"]
    };
    let end = frames.iter().find(is_end).unwrap_or(&Value::Null);
    json!({
        "name": start["toolName"],
        "args": start["args"],
        "result": texts(&end["result"]).collect::<Vec<_>>().join("\n"),
        "details": end["result"]["details"],
        "is_error": end.is_null() || end["isError"] == true,
    })
}

fn notice(frame: &Value) -> Option<&str> {
    match text(&frame["type"]) {
        "extension_ui_request" if frame["method"] == "notify" => frame["message"].as_str(),
        "notice" => frame["message"].as_str(),
        "command_output" => frame["text"].as_str(),
        _ => None,
    }
}

fn dialog(frame: &Value) -> Value {
    json!({
        "method": frame["method"],
        "title": text(&frame["title"]),
        "message": frame["message"].as_str(),
        "options": items(&frame["options"]).iter().map(text).collect::<Value>(),
    })
}

/// omp has no frame for this. It may colour the line, and cuts a long path or cause (18.3.4).
fn load_error(line: &str) -> Option<Value> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"Failed to load extension (.+?): (?:Failed to load extension: )?([^\x1b]*)";
        Regex::new(pattern).expect("it is a pattern")
    });
    let (_, [extension, message]) = LINE.captures(line)?.extract();
    Some(json!({"extension": extension, "event": "load", "message": message}))
}
