//! `session/request_permission`, for the tools whose row has a gate.

use std::future::ready;

use futures_util::FutureExt;

use super::client::AcpClient;
use super::connection::{field, shown};
use super::frame::{AcpStatus, Method, PendingCall, ToolContent};
use crate::omp::engine::tools::AcpGate;
use crate::omp::engine::{Asked, Call};
use crate::omp::world::Thrown;
use crate::shared::json::{Json, object};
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

pub(super) fn ask<'a>(client: &'a AcpClient, call: &'a Call) -> Asked<'a, Result<(), Thrown>> {
    let refuse =
        |what: String| Some(async move { client.connection.refuse(&what).await }.boxed_local());
    let command = match (call.spec.acp_gate)(&call.args) {
        AcpGate::Unplayed(what) => return refuse(what.into()),
        AcpGate::Spawns(names) => return refuse(name_clash(client, &names)?),
        AcpGate::Open => return None,
        _ if is_approved_beforehand(client, call) => return None,
        AcpGate::AsksUnplayed(what) => return refuse(what.into()),
        AcpGate::Asks(command) => command,
    };
    let answer = match client.standing.get() {
        Some(Standing::Allowed) => return Some(Box::pin(ready(Ok(())))),
        Some(Standing::Rejected) => return Some(Box::pin(ready(rejected("preference")))),
        None => client.ask(question(call, &command)),
    };
    client.unanswered.borrow_mut().insert(call.id.clone());
    Some(Box::pin(async {
        let answer = answer.await;
        client.unanswered.borrow_mut().remove(&call.id);
        decide(client, call, &answer?)
    }))
}

/// omp's default mode is `yolo` too, but only one that was asked for spares the client its question.
fn is_approved_beforehand(client: &AcpClient, call: &Call) -> bool {
    let (args, settings) = (&client.world.args, &client.world.scenario.settings);
    let mode = args.approval_mode.or(settings.approval_mode);
    let policy = settings.approval.get(&call.name);
    (args.auto_approve || mode == Some(ApprovalMode::Yolo))
        && matches!(policy, None | Some(Approval::Allow))
}

fn question<'a>(call: &'a Call, command: &str) -> Method<'a> {
    let options = OPTIONS.map(|(id, name)| object! {"optionId": id, "name": name, "kind": id});
    Method::Permission {
        tool_call: PendingCall {
            tool_call_id: &call.id,
            title: command.chars().take(TITLE_CHARS).collect(),
            kind: call.spec.acp_kind,
            status: AcpStatus::Pending,
            raw_input: &call.args,
            content: Some([ToolContent::text(format!("$ {command}"))]),
            locations: Some(Vec::new()),
        },
        options: options.into_iter().collect(),
    }
}

fn decide(client: &AcpClient, call: &Call, answer: &Json) -> Result<(), Thrown> {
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
        "reject_once" => rejected(&call.name),
        "reject_always" => {
            client.standing.set(Some(Standing::Rejected));
            rejected(&call.name)
        }
        other => Err(format!(
            "Tool permission response used unknown option ID: {other}"
        )),
    }
}

fn rejected(why: &str) -> Result<(), Thrown> {
    Err(format!("Tool call rejected by user ({why})"))
}

/// What the fake refuses if another session has a subagent of one of these names.
fn name_clash(client: &AcpClient, names: &[String]) -> Option<String> {
    let neighbours = client.neighbours.borrow();
    let mut others = neighbours.iter().filter(|it| it.client.id != client.id);
    let taken = others.find_map(|other| names.iter().find(|name| other.has_child(name)))?;
    Some(format!(
        "the failure of a subagent whose name, `{taken}`, another session has used"
    ))
}
