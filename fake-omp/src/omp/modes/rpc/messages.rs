//! The commands that read the main conversation.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::value::RawValue;

use super::commands::Command;
use super::frame::{CommandError, CommandResult};
use crate::omp::engine::Thread;
use crate::omp::message::Role;
use crate::omp::session::{Session, TranscriptEntry};
use crate::shared::json::{self, Json, Object, Written, object};

const DEFAULT_PAGE_MESSAGES: u64 = 100;
const PAGE_MESSAGES: u64 = 256;
const PAGE_BYTES: usize = 768 << 10;

pub(super) fn all(Command { main, .. }: &Command) -> CommandResult {
    let messages: Json = Thread::of(&main.session.borrow()).messages(0).collect();
    Ok(object! {"messages": messages}.into())
}

/// The entries of the transcript, or those after one of them.
pub(super) fn entries(command: &Command) -> CommandResult {
    let since: Option<String> = command.field("since")?;
    let session = command.main.session.borrow();
    let mut entries = session.entries().iter();
    if let Some(since) = since
        && !entries.any(|entry| entry.id() == since)
    {
        return Err(CommandError {
            error: format!("Unknown entries cursor: {since}"),
            code: Some("unknown_since".into()),
        });
    }
    Ok(object! {"entries": entries.map(shown).collect::<Json>(), "leafId": leaf(&session)}.into())
}

/// The entries as a tree. The fake never branches within one transcript, so each has one child.
pub(super) fn tree(Command { main, .. }: &Command) -> CommandResult {
    let session = main.session.borrow();
    // Built as text, since a long conversation would nest too deep to be written by recursion.
    let mut tree = String::from("[");
    for entry in session.entries() {
        tree += &format!(r#"{{"entry":{},"children":["#, shown(entry));
    }
    tree += &"]}".repeat(session.entries().len());
    let tree = RawValue::from_string(tree + "]").map_err(|error| error.to_string())?;
    Ok(object! {"tree": Json::Written(Written(tree)), "leafId": leaf(&session)}.into())
}

fn shown(entry: &TranscriptEntry) -> Json {
    without_note(entry.parse().unwrap_or_default())
}

/// An entry without the fake's own note in it.
pub(super) fn without_note(mut entry: Object) -> Json {
    entry.remove("fakeReply");
    entry.into()
}

fn leaf(session: &Session) -> Json {
    let last = session.entries().last();
    last.map_or(Json::Null, |entry| entry.id().into())
}

/// The places where the conversation can branch: its user messages.
pub(super) fn branch_points(Command { main, .. }: &Command) -> CommandResult {
    let point =
        |entry: &TranscriptEntry| object! {"entryId": entry.id(), "text": entry.message().text()};
    let session = main.session.borrow();
    let points: Json = session.messages_by(Role::User).map(point).collect();
    Ok(object! {"messages": points}.into())
}

pub(super) fn last_text(Command { main, .. }: &Command) -> CommandResult {
    let last = main.session.borrow().last_answer();
    let text = last.unwrap_or_default().text();
    Ok(object! {"text": Some(text.trim()).filter(|text| !text.is_empty())}.into())
}

pub(super) fn page(Command { main, fields, .. }: &Command) -> CommandResult {
    let (limit, cursor) = (&fields["limit"], &fields["cursor"]);
    let coded = |error: &str, code: &str| CommandError {
        error: error.into(),
        code: Some(code.into()),
    };
    if main.activity.is_streaming() {
        let error = "Cannot page messages while the session is changing";
        return Err(coded(error, "session_busy"));
    }
    let limit = match limit {
        Json::Undefined => Some(DEFAULT_PAGE_MESSAGES),
        given => given.as_u64().filter(|it| (1..=PAGE_MESSAGES).contains(it)),
    };
    let limit = limit.ok_or(format!(
        "RPC message page limit must be between 1 and {PAGE_MESSAGES}"
    ))?;
    let session = main.session.borrow();
    let thread = Thread::of(&session);
    let total = thread.len();
    let snapshot = format!("{}:{total}", session.id);
    let offset = match read_cursor(cursor) {
        None if cursor.is_undefined() => 0,
        None => return Err("Invalid RPC message cursor".into()),
        Some((of, offset)) if of == snapshot => offset,
        Some(_) => return Err(coded("RPC message cursor is stale", "stale_cursor")),
    };
    let mut size = 0;
    let fits = |message: &Json| {
        let is_first = size == 0;
        size += json::to_string(message).len() + 1;
        is_first || size < PAGE_BYTES
    };
    let wanted = thread.messages(offset).take(limit as usize);
    let messages: Vec<_> = wanted.take_while(fits).collect();
    let next = offset + messages.len();
    let cursor =
        (next < total).then(|| BASE64_URL_SAFE_NO_PAD.encode(json::to_string(&(snapshot, next))));
    Ok(object! {"messages": messages, "nextCursor": cursor, "totalMessages": total}.into())
}

fn read_cursor(cursor: &Json) -> Option<(String, usize)> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor.as_str()?).ok()?).ok()
}
