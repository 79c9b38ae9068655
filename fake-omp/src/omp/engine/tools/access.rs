//! Which calls omp lets through: the tools that exist, the approval mode and the policies.

use std::future::ready;

use futures_util::future::LocalBoxFuture;

use super::spec::Tier;
use super::{Call, Outcome};
use crate::omp::engine::Agent;
use crate::omp::world::World;
use crate::shared::exit::Exit;
use crate::shared::json::object;
use crate::shared::release::TOOLS;
use crate::shared::scenario::{Approval, ApprovalMode, Tool};
use crate::shared::words::plural;

/// Ends once a call may run, or with the outcome of one that may not.
pub(super) type Admission<'a> = LocalBoxFuture<'a, Result<(), Outcome>>;

/// Refuses a `--tools` that names what neither omp, an extension nor the scenario provides.
pub(crate) fn check_tools_flag(world: &World) -> Result<(), Exit> {
    let played = |name: &str| {
        let mut calls = world.scenario.every_call();
        calls.any(|call| call.name == name && exists(world, call))
    };
    let names = world.args.tools.iter().flatten().map(String::as_str);
    let unknown: Vec<_> = names
        .filter(|name| !world.release.knows(TOOLS, name) && !played(name))
        .collect();
    if unknown.is_empty() || !world.args.extensions.is_empty() {
        return Ok(());
    }
    let plural = plural(unknown.len());
    Err(Exit::omp(format!(
        "\nCliUsageError: Unknown tool{plural} in --tools: {}.",
        unknown.join(", ")
    )))
}

/// A call with a `result` or with `run` stands for a tool from an extension or an MCP server.
fn exists(world: &World, tool: &Tool) -> bool {
    world.release.knows(TOOLS, &tool.name) || tool.result.is_some() || tool.run
}

/// Whether omp would carry out the call. Any question to the client is sent at once.
pub(super) fn admit<'a>(agent: &'a Agent, call: &'a Call, tool: &Tool) -> Admission<'a> {
    let name = call.name.as_str();
    let refused = |text: String| Err(Outcome::thrown(text));
    let provided = exists(&agent.world, tool) && agent.has_tool(name);
    if !provided && !agent.out.has_host_tool(name) {
        let text = format!("Tool {name} not found");
        let details = object! {"isError": true, "error": &text};
        return Box::pin(ready(Err(Outcome::error(text, details))));
    }
    let policy = policy(agent, call);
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
            Some(is_approved) => {
                let denied = || refused(format!("Tool call denied by user: {name}"));
                if is_approved.await { Ok(()) } else { denied() }
            }
        }
    })
}

fn policy(agent: &Agent, call: &Call) -> Approval {
    let (args, settings) = (&agent.world.args, &agent.world.scenario.settings);
    let mode = args.approval_mode.or(settings.approval_mode);
    let asks = match mode.filter(|_| !args.auto_approve && agent.id.is_none()) {
        Some(ApprovalMode::AlwaysAsk) => call.spec.tier != Tier::Read,
        Some(ApprovalMode::Write) => {
            call.spec.tier == Tier::Exec || agent.out.has_host_tool(&call.name)
        }
        Some(ApprovalMode::Yolo) | None => false,
    };
    match settings.approval.get(&call.name) {
        Some(&policy) => policy,
        None if asks => Approval::Prompt,
        None => Approval::Allow,
    }
}
