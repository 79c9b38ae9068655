//! The commands that read the main conversation.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::frame::{Answer, Failure};
use crate::engine::Agent;
use crate::json::{self, Json, object};
use crate::message::Role;
use crate::session::{Entry, fitting};

const DEFAULT_PAGE_MESSAGES: u64 = 100;
const PAGE_MESSAGES: u64 = 256;
const PAGE_BYTES: usize = 768 << 10;

pub(super) fn all(main: &Agent) -> Answer {
    let messages = Json::from_iter(
        main.session
            .borrow()
            .messages()
            .map(Entry::whole_message::<Json>),
    );
    Ok(object! {"messages": messages}.into())
}

/// The places where the conversation can branch: its user messages.
pub(super) fn branch_points(main: &Agent) -> Answer {
    let point = |entry: &Entry| object! {"entryId": entry.id(), "text": entry.message().text()};
    let points = Json::from_iter(main.session.borrow().messages_by(Role::User).map(point));
    Ok(object! {"messages": points}.into())
}

pub(super) fn last_text(main: &Agent) -> Answer {
    let text = main
        .session
        .borrow()
        .last_answer()
        .unwrap_or_default()
        .text();
    Ok(object! {"text": Some(text.trim()).filter(|text| !text.is_empty())}.into())
}

pub(super) fn page(main: &Agent, limit: &Json, cursor: &Json) -> Answer {
    let coded = |error: &str, code| Failure {
        error: error.into(),
        code: Some(code),
    };
    if main.is_streaming() {
        return Err(coded(
            "Cannot page messages while the session is changing",
            "session_busy",
        ));
    }
    let limit = match limit {
        Json::Undefined => Some(DEFAULT_PAGE_MESSAGES),
        given => given
            .as_u64()
            .filter(|limit| (1..=PAGE_MESSAGES).contains(limit)),
    };
    let limit = limit.ok_or(format!(
        "RPC message page limit must be between 1 and {PAGE_MESSAGES}"
    ))?;
    let session = main.session.borrow();
    let total = session.messages().count();
    let snapshot = format!("{}:{total}", session.id);
    let offset = match read_cursor(cursor) {
        None if cursor.is_undefined() => 0,
        None => return Err("Invalid RPC message cursor".into()),
        Some((of, offset)) if of == snapshot => offset,
        Some(_) => return Err(coded("RPC message cursor is stale", "stale_cursor")),
    };
    let messages: Vec<Json> = fitting(
        session.messages().skip(offset).take(limit as usize),
        PAGE_BYTES,
    );
    let next = offset + messages.len();
    let cursor =
        (next < total).then(|| BASE64_URL_SAFE_NO_PAD.encode(json::to_string(&(snapshot, next))));
    Ok(object! {"messages": messages, "nextCursor": cursor, "totalMessages": total}.into())
}

fn read_cursor(cursor: &Json) -> Option<(String, usize)> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor.as_str()?).ok()?).ok()
}
