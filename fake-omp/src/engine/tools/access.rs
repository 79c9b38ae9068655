//! Which tools an agent has, and which calls omp refuses.

use super::{Call, Outcome};
use crate::engine::{Agent, Decision};
use crate::exit::Exit;
use crate::json::object;
use crate::release::TOOLS;
use crate::scenario::{Approval, ApprovalMode, Part, Tool};
use crate::words::plural;
use crate::world::World;

/// omp's default for `task.maxRecursionDepth`: a subagent this far down has no `task`.
const MAX_DEPTH: usize = 2;

/// Refuses a `--tools` that names what neither omp, an extension nor the scenario provides.
pub(crate) fn check_tools_flag(world: &World) -> Result<(), Exit> {
    let played = |name: &str| {
        let mut parts = world
            .scenario
            .replies
            .iter()
            .flat_map(|reply| reply.parts());
        parts.any(
            |part| matches!(part, Part::Tool(tool) if tool.name == name && exists(world, tool)),
        )
    };
    let names = world.args.tools.iter().flatten().map(String::as_str);
    let unknown =
        Vec::from_iter(names.filter(|name| !world.release.knows(TOOLS, name) && !played(name)));
    if unknown.is_empty() || !world.args.extensions.is_empty() {
        return Ok(());
    }
    let plural = plural(unknown.len());
    Err(Exit::omp(format!(
        "Unknown tool{plural} in --tools: {}.",
        unknown.join(", ")
    )))
}

/// A call with a `result` stands for a tool from an extension or an MCP server.
fn exists(world: &World, tool: &Tool) -> bool {
    world.release.knows(TOOLS, &tool.name) || tool.result.is_some()
}

impl Agent {
    pub(in crate::engine) fn has_tool(&self, name: &str) -> bool {
        let args = &self.world.args;
        match (&self.id, &args.tools) {
            (Some(id), _) => name != "task" || id.split('.').count() < MAX_DEPTH,
            (None, _) if name == "yield" => false,
            (None, Some(tools)) => tools.iter().any(|tool| tool == name),
            (None, None) => !args.no_tools,
        }
    }

    /// Why omp would not carry out the call.
    pub(super) async fn refusal(&self, call: &Call, tool: &Tool) -> Option<Outcome> {
        let name = tool.name.as_str();
        if !exists(&self.world, tool) || !self.has_tool(name) {
            let text = format!("Tool {name} not found");
            let details = object! {"isError": true, "error": &text};
            return Some(Outcome::error(text, details));
        }
        let (args, settings) = (&self.world.args, &self.world.scenario.settings);
        let mode = args.approval_mode.or(settings.approval_mode);
        let asks = match mode.filter(|_| !args.auto_approve && self.id.is_none()) {
            Some(ApprovalMode::AlwaysAsk) => !matches!(name, "read" | "grep" | "glob" | "todo"),
            Some(ApprovalMode::Write) => matches!(name, "bash" | "eval" | "task"),
            Some(ApprovalMode::Yolo) | None => false,
        };
        let policy = settings.approval.get(name);
        let why = match policy.or(asks.then_some(&Approval::Prompt))? {
            Approval::Allow => return None,
            Approval::Deny => "is blocked by user policy",
            Approval::Prompt => match self.frontend.approve(call).await {
                Decision::NobodyToAsk => "requires approval",
            },
        };
        Some(Outcome::error(
            format!("Tool \"{name}\" {why}."),
            object! {},
        ))
    }
}
