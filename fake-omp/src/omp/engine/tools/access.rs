//! Which tools an agent has, and which calls omp refuses.

use std::future::ready;

use futures_util::future::LocalBoxFuture;

use super::{Call, Outcome};
use crate::omp::engine::{Agent, Decision};
use crate::omp::world::World;
use crate::shared::exit::Exit;
use crate::shared::json::object;
use crate::shared::release::TOOLS;
use crate::shared::scenario::{Approval, ApprovalMode, Tool};
use crate::shared::words::plural;

/// omp's default for `task.maxRecursionDepth`: a subagent this far down has no `task`.
const MAX_DEPTH: usize = 2;

/// Ends once a call may run, or with the outcome of one that may not.
pub(super) type Admission<'a> = LocalBoxFuture<'a, Result<(), Outcome>>;

/// Refuses a `--tools` that names what neither omp, an extension nor the scenario provides.
pub(crate) fn check_tools_flag(world: &World) -> Result<(), Exit> {
    let played = |name: &str| {
        let mut calls = world.scenario.every_call();
        calls.any(|call| call.name == name && exists(world, call))
    };
    let names = world.args.tools.iter().flatten().map(String::as_str);
    let unknown =
        Vec::from_iter(names.filter(|name| !world.release.knows(TOOLS, name) && !played(name)));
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

impl Agent {
    pub(crate) fn has_tool(&self, name: &str) -> bool {
        let args = &self.world.args;
        match (&self.id, &args.tools) {
            (Some(id), _) => name != "task" || id.split('.').count() < MAX_DEPTH,
            (None, _) if name == "yield" => false,
            (None, Some(tools)) => tools.iter().any(|tool| tool == name),
            (None, None) => !args.no_tools,
        }
    }

    /// Whether omp would carry out the call. Any question to the client is sent at once.
    pub(super) fn admit<'a>(&'a self, call: &'a Call, tool: &Tool) -> Admission<'a> {
        let name = call.name.as_str();
        let refused = |text: String| Err(Outcome::error(text, object! {}));
        let provided = exists(&self.world, tool) && self.has_tool(name);
        if !provided && !self.frontend.has_host_tool(name) {
            let text = format!("Tool {name} not found");
            let details = object! {"isError": true, "error": &text};
            return Box::pin(ready(Err(Outcome::error(text, details))));
        }
        let policy = self.policy(name);
        let blocked = format!("Tool \"{name}\" is blocked by user policy.");
        if let Some(permission) = self.frontend.permit(call) {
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
            Approval::Prompt => self.frontend.approve(call),
        };
        Box::pin(async move {
            let Some(decision) = asked else {
                return refused(format!("Tool \"{name}\" requires approval."));
            };
            match decision.await {
                Decision::Approved => Ok(()),
                Decision::Denied => refused(format!("Tool call denied by user: {name}")),
            }
        })
    }

    fn policy(&self, name: &str) -> Approval {
        let (args, settings) = (&self.world.args, &self.world.scenario.settings);
        let mode = args.approval_mode.or(settings.approval_mode);
        let asks = match mode.filter(|_| !args.auto_approve && self.id.is_none()) {
            Some(ApprovalMode::AlwaysAsk) => !matches!(name, "read" | "grep" | "glob" | "todo"),
            Some(ApprovalMode::Write) => {
                matches!(name, "bash" | "eval" | "task") || self.frontend.has_host_tool(name)
            }
            Some(ApprovalMode::Yolo) | None => false,
        };
        let by_mode = if asks {
            Approval::Prompt
        } else {
            Approval::Allow
        };
        settings.approval.get(name).copied().unwrap_or(by_mode)
    }
}
