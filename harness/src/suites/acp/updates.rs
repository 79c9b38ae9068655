//! Reading and judging the updates of a turn.

use serde_json::Value;

use crate::client::frame::text;
use crate::client::{Outcome, ensure};

/// The text of the chunks of one kind.
pub(super) fn said(updates: &[Value], kind: &str) -> String {
    let chunks = of_kind(updates, kind);
    chunks
        .map(|chunk| text(&chunk["content"]["text"]))
        .collect()
}

pub(super) fn of_kind<'a>(updates: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    updates
        .iter()
        .filter(move |update| update["sessionUpdate"] == kind)
}

pub(super) fn expect_answer(updates: &[Value], answer: &str) -> Outcome {
    let got = said(updates, "agent_message_chunk");
    ensure(
        got == answer,
        format!("the text {answer:?}"),
        format!("{got:?}"),
    )
}

/// Requires the calls among `updates` to have ended so, each as its kind and its status.
pub(super) fn expect_calls(updates: &[Value], expected: &[&str]) -> Outcome {
    let ended = |call: &Value| {
        let mut later = of_kind(updates, "tool_call_update");
        let end = later
            .find(|it| it["toolCallId"] == call["toolCallId"] && it["status"] != "in_progress");
        format!(
            "{} {}",
            text(&call["kind"]),
            text(&end.unwrap_or(call)["status"])
        )
    };
    let got: Vec<_> = of_kind(updates, "tool_call").map(ended).collect();
    ensure(
        got == expected,
        format!("the calls {expected:?}"),
        format!("{got:?}"),
    )
}

/// Requires some call's output to have this text.
pub(super) fn expect_output(updates: &[Value], part: &str) -> Outcome {
    let outputs = of_kind(updates, "tool_call_update").filter(|it| it["status"] != "in_progress");
    let outputs: Vec<_> = outputs
        .map(|it| text(&it["rawOutput"]["content"][0]["text"]))
        .collect();
    let found = outputs.iter().any(|output| output.contains(part));
    ensure(
        found,
        format!("a call's output with {part:?}"),
        format!("{outputs:?}"),
    )
}
