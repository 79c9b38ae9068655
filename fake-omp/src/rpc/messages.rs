//! Reads a conversation: its pages, its usage and the places where it can branch.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ompkit_protocol::bridge::Usage;
use serde_json::{Value, json};

use super::commands::{Answer, Failure};
use super::without_nulls;
use crate::engine::message::{blocks, texts};
use crate::session::Session;

const DEFAULT_PAGE_MESSAGES: u64 = 100;
const PAGE_MESSAGES: u64 = 256;
const PAGE_BYTES: usize = 768 << 10;

pub(super) fn assistant<'a>(
    messages: impl Iterator<Item = &'a Value>,
) -> impl Iterator<Item = &'a Value> {
    messages.filter(|message| message["role"] == "assistant")
}

/// Sums over the assistant messages.
pub(super) fn usage<'a>(messages: impl Iterator<Item = &'a Value>) -> Usage {
    let mut sum = Usage::default();
    for message in assistant(messages) {
        let tokens = |key: &str| message["usage"][key].as_u64().unwrap_or_default();
        let calls = blocks(message)
            .iter()
            .filter(|block| block["type"] == "toolCall");
        sum.requests += 1;
        sum.tool_calls += calls.count() as u64;
        sum.tokens.input += tokens("input");
        sum.tokens.output += tokens("output");
        sum.tokens.cache_read += tokens("cacheRead");
        sum.tokens.cache_write += tokens("cacheWrite");
        sum.tokens.total += tokens("totalTokens");
        sum.cost += message["usage"]["cost"]["total"]
            .as_f64()
            .unwrap_or_default();
    }
    sum
}

/// The user messages, as `{entryId, text}`.
pub(super) fn branch_points(session: &Session) -> impl Iterator<Item = Value> {
    let said = session
        .entries()
        .iter()
        .filter(|entry| entry["message"]["role"] == "user");
    said.map(|entry| json!({"entryId": entry["id"], "text": String::from_iter(texts(&entry["message"]))}))
}

/// As many of the first messages as fit in `bytes`, and always one.
pub(super) fn fitting<'a>(messages: impl Iterator<Item = &'a Value>, bytes: usize) -> Vec<Value> {
    let mut size = 0;
    let fits = |(index, message): &(usize, &Value)| {
        size += message.to_string().len() + 1;
        *index == 0 || size < bytes
    };
    messages
        .enumerate()
        .take_while(fits)
        .map(|(_, message)| message.clone())
        .collect()
}

pub(super) fn page(session: &Session, streaming: bool, command: &Value) -> Answer {
    let coded = |error: &str, code| Failure {
        error: error.into(),
        code: Some(code),
    };
    if streaming {
        return Err(coded(
            "Cannot page messages while the session is changing",
            "session_busy",
        ));
    }
    let limit = command
        .get("limit")
        .map_or(Some(DEFAULT_PAGE_MESSAGES), Value::as_u64);
    let limit = limit.filter(|limit| (1..=PAGE_MESSAGES).contains(limit));
    let limit = limit.ok_or(format!(
        "RPC message page limit must be between 1 and {PAGE_MESSAGES}"
    ))?;
    let total = session.messages().count();
    let snapshot = format!("{}:{total}", session.id);
    let offset = match command.get("cursor").map(read_cursor) {
        None => 0,
        Some(None) => return Err("Invalid RPC message cursor".to_owned().into()),
        Some(Some((of, offset))) if of == snapshot => offset,
        Some(Some(_)) => return Err(coded("RPC message cursor is stale", "stale_cursor")),
    };
    let messages = fitting(
        session.messages().skip(offset).take(limit as usize),
        PAGE_BYTES,
    );
    let next = offset + messages.len();
    let cursor =
        (next < total).then(|| BASE64_URL_SAFE_NO_PAD.encode(json!([snapshot, next]).to_string()));
    Ok(Some(without_nulls(
        json!({"messages": messages, "nextCursor": cursor, "totalMessages": total}),
    )))
}

fn read_cursor(cursor: &Value) -> Option<(String, usize)> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor.as_str()?).ok()?).ok()
}
