//! Which tools an agent has, and which calls omp refuses.

use serde_json::json;

use super::Agent;
use super::tools::Outcome;
use crate::cli::listed;
use crate::exit::Exit;
use crate::scenario::{Approval, ApprovalMode, Part, Tool};
use crate::world::World;

/// The tools that come with any of the releases modelled.
const BUILT_IN: &str = "ask ast_edit ast_grep bash browser checkpoint computer context_notes debug \
    edit eval github glob goal grep hub inspect_image learn lsp manage_skill memory_edit new_context \
    read recall reflect retain rewind security_scan task think todo web_search write yield";

/// omp's default for `task.maxRecursionDepth`: a subagent this far down has no `task`.
const MAX_DEPTH: usize = 2;

/// A name in `--tools`, as omp understands it.
pub(crate) fn canonical(name: &str) -> String {
    match name.to_lowercase().as_str() {
        "search" => "grep",
        "find" => "glob",
        lower if listed(BUILT_IN, lower) => lower,
        _ => name,
    }
    .into()
}

/// Refuses a `--tools` that names what neither omp, an extension nor the scenario provides.
pub(crate) fn check_tools_flag(world: &World) -> Result<(), Exit> {
    let played = |name: &str| {
        let mut parts = world
            .scenario
            .replies
            .iter()
            .flat_map(|reply| reply.parts());
        parts.any(|part| matches!(part, Part::Tool(tool) if tool.name == name && exists(tool)))
    };
    let names = world.args.tools.iter().flatten().map(String::as_str);
    let unknown = Vec::from_iter(names.filter(|name| !listed(BUILT_IN, name) && !played(name)));
    if unknown.is_empty() || !world.args.extensions.is_empty() {
        return Ok(());
    }
    let plural = if unknown.len() == 1 { "" } else { "s" };
    Err(Exit::omp(format!(
        "Unknown tool{plural} in --tools: {}.",
        unknown.join(", ")
    )))
}

/// A call with a `result` stands for a tool from an extension or an MCP server.
fn exists(tool: &Tool) -> bool {
    listed(BUILT_IN, &tool.name) || tool.result.is_some()
}

impl Agent {
    pub(super) fn has_tool(&self, name: &str) -> bool {
        let args = &self.world.args;
        match (&self.id, &args.tools) {
            (Some(id), _) => name != "task" || id.split('.').count() < MAX_DEPTH,
            (None, _) if name == "yield" => false,
            (None, Some(tools)) => tools.iter().any(|tool| tool == name),
            (None, None) => !args.no_tools,
        }
    }

    /// Why omp would not carry out the call.
    pub(super) fn refusal(&self, tool: &Tool, cut_off: bool) -> Option<Outcome> {
        let name = tool.name.as_str();
        if cut_off {
            return Some(Outcome::error(
                "Tool call was not executed: the reply stopped for `length`.",
                json!({"__synthetic": true, "source": "assistant_stop_length", "executed": false}),
            ));
        }
        if !exists(tool) || !self.has_tool(name) {
            let text = format!("Tool {name} not found");
            let details = json!({"isError": true, "error": text});
            return Some(Outcome::error(text, details));
        }
        let (args, settings) = (&self.world.args, &self.world.scenario.settings);
        let mode = args.approval_mode.or(settings.approval_mode);
        let asks = match mode.filter(|_| !args.auto_approve && self.id.is_none()) {
            Some(ApprovalMode::AlwaysAsk) => !matches!(name, "read" | "grep" | "glob" | "todo"),
            Some(ApprovalMode::Write) => matches!(name, "bash" | "eval" | "task"),
            _ => false,
        };
        let policy = settings.approval.get(name);
        let why = match policy.or(asks.then_some(&Approval::Prompt))? {
            Approval::Allow => return None,
            Approval::Deny => "is blocked by user policy",
            Approval::Prompt => "requires approval",
        };
        Some(Outcome::error(format!("Tool \"{name}\" {why}."), json!({})))
    }
}
