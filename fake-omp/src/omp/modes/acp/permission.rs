//! `session/request_permission`. Of the tools that the fake plays, only `bash` asks.

use std::future::ready;
use std::sync::LazyLock;

use regex::Regex;

use super::calls;
use super::client::Client;
use super::connection::{field, shown};
use crate::omp::engine::{Asked, Call};
use crate::omp::world::Thrown;
use crate::shared::json::{Json, Object, object};
use crate::shared::scenario::{Approval, ApprovalMode};

/// Each option's id, which is also its kind, and its name.
const OPTIONS: [(&str, &str); 4] = [
    ("allow_once", "Allow once"),
    ("allow_always", "Always allow"),
    ("reject_once", "Reject"),
    ("reject_always", "Always reject"),
];

pub(super) const CANCELLED: &str = "Permission request cancelled";

const TITLE_CHARS: usize = 80;

/// An answer that holds for every later command of the session.
#[derive(Clone, Copy)]
pub(super) enum Standing {
    Allowed,
    Rejected,
}

pub(super) fn ask<'a>(client: &'a Client, call: &'a Call) -> Asked<'a, Result<(), Thrown>> {
    if let Some(what) = unplayed(client, call) {
        return Some(Box::pin(
            async move { client.connection.refuse(&what).await },
        ));
    } else if call.name != "bash" || is_approved_beforehand(client, call) {
        return None;
    }
    let answer = match client.standing.get() {
        Some(Standing::Allowed) => return Some(Box::pin(ready(Ok(())))),
        Some(Standing::Rejected) => return Some(Box::pin(ready(rejected("preference")))),
        None => client.ask("session/request_permission", question(call)),
    };
    client.unanswered.borrow_mut().insert(call.id.clone());
    Some(Box::pin(async {
        let answer = answer.await;
        client.unanswered.borrow_mut().remove(&call.id);
        decide(client, &answer?)
    }))
}

/// omp's default mode is `yolo` too, but only one that was asked for spares the client its question.
fn is_approved_beforehand(client: &Client, call: &Call) -> bool {
    let (args, settings) = (&client.world.args, &client.world.scenario.settings);
    let mode = args.approval_mode.or(settings.approval_mode);
    (args.auto_approve || mode == Some(ApprovalMode::Yolo))
        && matches!(
            settings.approval.get(&call.name),
            None | Some(Approval::Allow)
        )
}

fn question(call: &Call) -> Object {
    let command = call.args["command"].as_str().unwrap_or_default();
    let options = OPTIONS.map(|(id, name)| object! {"optionId": id, "name": name, "kind": id});
    object! {
        "toolCall": object! {
            "toolCallId": &call.id,
            "title": String::from_iter(command.chars().take(TITLE_CHARS)),
            "kind": "execute",
            "status": "pending",
            "rawInput": call.args.clone(),
            "content": vec![calls::text_content(&format!("$ {command}"))],
            "locations": Json::Array(Vec::new()),
        },
        "options": Json::from_iter(options),
    }
}

fn decide(client: &Client, answer: &Json) -> Result<(), Thrown> {
    let outcome = field(answer, "outcome")?;
    if field(outcome, "outcome")? == "cancelled" {
        return Err(CANCELLED.into());
    }
    match shown(&outcome["optionId"]).as_str() {
        "allow_once" => Ok(()),
        "allow_always" => {
            client.standing.set(Some(Standing::Allowed));
            Ok(())
        }
        "reject_once" => rejected("bash"),
        "reject_always" => {
            client.standing.set(Some(Standing::Rejected));
            rejected("bash")
        }
        other => Err(format!(
            "Tool permission response used unknown option ID: {other}"
        )),
    }
}

fn rejected(why: &str) -> Result<(), Thrown> {
    Err(format!("Tool call rejected by user ({why})"))
}

/// A call of which a client would see something that the fake cannot know.
fn unplayed(client: &Client, call: &Call) -> Option<String> {
    // In any of the three languages of `edit`, as the JSON of its arguments has them.
    static DELETES_OR_MOVES: LazyLock<Regex> = LazyLock::new(|| {
        let pattern =
            r#"\\n(REM(\\n|")|MV |\*\*\* (Delete File|Move to):)|"op":"delete"|"rename":"#;
        Regex::new(pattern).expect("it is a pattern")
    });
    match call.name.as_str() {
        "edit" if !is_approved_beforehand(client, call) => {
            let asks = DELETES_OR_MOVES.is_match(&crate::shared::json::to_string(&call.args));
            asks.then(|| "the permission for an `edit` that deletes or moves a file".into())
        }
        "hub" => Some("a call of `hub` in ACP mode".into()),
        "write" if shown(&call.args["path"]).contains("://") => {
            Some("a `write` to one of omp's own URLs in ACP mode".into())
        }
        "task" => {
            let names = call.args["tasks"].items().iter();
            let neighbours = client.neighbours.borrow();
            let mut others = neighbours.iter().filter(|it| it.client.id != client.id);
            let names = Vec::from_iter(names.filter_map(|task| task["name"].as_str()));
            let taken = others.find_map(|other| names.iter().find(|name| other.has_child(name)))?;
            Some(format!(
                "the failure of a subagent whose name, `{taken}`, another session has used"
            ))
        }
        _ => None,
    }
}
