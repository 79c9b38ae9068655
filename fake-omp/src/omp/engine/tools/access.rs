//! Which calls omp lets through: the tools that exist, the approval mode and the policies.

use std::future::ready;

use futures_util::future::LocalBoxFuture;

use super::spec::Tier;
use super::{BASH, Call, NoResult, Outcome, WRITE, danger};
use crate::omp::engine::Agent;
use crate::omp::world::World;
use crate::shared::exit::EarlyExit;
use crate::shared::scenario::{Approval, ApprovalMode, Tool};
use crate::shared::tools::comes_with;
use crate::shared::words::plural;

/// Ends once a call may run, or with the outcome of one that may not.
pub(super) type Admission<'a> = LocalBoxFuture<'a, Result<(), Outcome>>;

/// Refuses a `--tools` that names what neither omp, an extension nor the scenario provides.
pub(crate) fn check_tools_flag(world: &World) -> Result<(), EarlyExit> {
    let played = |name: &str| {
        let mut calls = world.scenario.every_call();
        calls.any(|call| call.name == name && exists(world, call))
    };
    let names = world.args.tools.iter().flatten().map(String::as_str);
    let unknown: Vec<_> = names
        .filter(|name| !comes_with(&world.release, name) && !played(name))
        .collect();
    if unknown.is_empty() || !world.args.extensions.is_empty() {
        return Ok(());
    }
    let plural = plural(unknown.len());
    Err(EarlyExit::omp(format!(
        "\nCliUsageError: Unknown tool{plural} in --tools: {}.",
        unknown.join(", ")
    )))
}

/// A call with a `result` or with `run` stands for a tool from an extension or an MCP server.
fn exists(world: &World, tool: &Tool) -> bool {
    comes_with(&world.release, &tool.name) || tool.result.is_some() || tool.run
}

/// Whether omp would carry out the call, and whether its loop rejects it before any tool sees it.
pub(super) fn admit<'a>(
    agent: &'a Agent,
    call: &'a Call,
    tool: &Tool,
    checked: Result<(), NoResult>,
) -> (Admission<'a>, bool) {
    let (name, world) = (call.name.as_str(), &agent.world);
    let is_provided = exists(world, tool) && agent.has_tool(name) || agent.out.has_host_tool(name);
    let found = is_provided
        .then_some(())
        .ok_or_else(|| NoResult::Thrown(format!("Tool {name} not found")));
    match found.and(checked).and_then(|()| policy(agent, call)) {
        Ok(policy) => (approve(agent, call, policy), false),
        Err(NoResult::Thrown(error)) => (Box::pin(ready(Err(Outcome::rejected(error)))), true),
        Err(NoResult::Unplayed(what)) => (Box::pin(world.refuse(what)), false),
    }
}

/// Any question to the client is sent at once.
fn approve<'a>(agent: &'a Agent, call: &'a Call, policy: Approval) -> Admission<'a> {
    let name = call.name.as_str();
    let refused = |text: String| Err(Outcome::thrown(text));
    let blocked = format!("Tool \"{name}\" is blocked by user policy.");
    let editor = agent.out.frontend.editor();
    if let Some(permission) = editor.and_then(|editor| editor.permit(call)) {
        return Box::pin(async move {
            match (permission.await, policy) {
                (Err(thrown), _) => refused(thrown),
                (Ok(()), Approval::Deny) => refused(blocked),
                (Ok(()), Approval::Allow | Approval::Prompt) => Ok(()),
            }
        });
    }
    let asked = match policy {
        Approval::Allow => return Box::pin(ready(Ok(()))),
        Approval::Deny => return Box::pin(ready(refused(blocked))),
        Approval::Prompt => agent.out.frontend.approve(call),
    };
    Box::pin(async move {
        match asked {
            None => refused(format!("Tool \"{name}\" requires approval.")),
            Some(is_approved) => match is_approved.await {
                Ok(true) => Ok(()),
                Ok(false) => refused(format!("Tool call denied by user: {name}")),
                Err(error) => refused(error),
            },
        }
    })
}

/// None if no call needs approval for the mode's sake.
fn guarded_mode(world: &World) -> Option<ApprovalMode> {
    let (args, settings) = (&world.args, &world.scenario.settings);
    let mode = args.approval_mode.or(settings.approval_mode);
    mode.filter(|&it| it != ApprovalMode::Yolo && !args.auto_approve)
}

fn is_critical(call: &Call) -> Result<bool, NoResult> {
    Ok(call.name == BASH.name && danger::is_critical(call.text("command"))?)
}

/// What the approval dialog gives as its reason.
pub(crate) fn approval_reason(world: &World, call: &Call) -> Option<&'static str> {
    guarded_mode(world)?;
    is_critical(call)
        .ok()?
        .then_some("Critical pattern detected")
}

fn policy(agent: &Agent, call: &Call) -> Result<Approval, NoResult> {
    let settings = &agent.world.scenario.settings;
    let mode = guarded_mode(&agent.world).filter(|_| agent.id.is_none());
    let given = settings.approval.get(&call.name).copied();
    let device = call
        .text("path")
        .strip_prefix("xd://")
        .filter(|_| call.name == WRITE.name);
    let is_guarded = |device| mode.is_some() || settings.approval.contains_key(device);
    if device.is_some_and(is_guarded) {
        return Err(NoResult::Unplayed(
            "the approval of a `write` to `xd://`".into(),
        ));
    } else if mode.is_some() && given != Some(Approval::Deny) && is_critical(call)? {
        return Ok(Approval::Prompt);
    } else if let Some(policy) = given {
        return Ok(policy);
    }
    let asks = match (mode, call.spec.tier) {
        (None, _) => false,
        (_, Tier::Varies) => {
            return Err(NoResult::Unplayed(format!(
                "whether a call of `{}` needs approval",
                call.name
            )));
        }
        (Some(ApprovalMode::AlwaysAsk), tier) => tier != Tier::Read,
        (_, tier) => tier == Tier::Exec || agent.out.has_host_tool(&call.name),
    };
    Ok(if asks {
        Approval::Prompt
    } else {
        Approval::Allow
    })
}
