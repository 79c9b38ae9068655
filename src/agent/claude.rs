//! Claude Code: `claude -p --output-format json`, which prints one object when it is done.

use serde_json::Value;

use super::findings::{Findings, Reply, tokens};
use super::outcome::Usage;
use super::plan::{Access, PlanBuilder};
use super::stop_reason::StopReason;

const READING_TOOLS: &str = "Read,Grep,Glob";

pub(super) fn arguments(builder: &mut PlanBuilder) {
    builder.args(["-p", "--output-format", "json"]);
    builder.option("--model", builder.model);
    if builder.resume.is_some() {
        builder.option("--resume", builder.resume);
    } else if builder.invocation.sessions {
        builder.option("--session-id", builder.seat.own_id());
    }
    if builder.invocation.access == Access::EnforcedReadOnly {
        // Allowing the three tools that it has needs no bypass, which root is refused.
        builder.args([
            "--permission-mode",
            "dontAsk",
            "--allowed-tools",
            READING_TOOLS,
        ]);
    } else {
        builder.args(["--permission-mode", "bypassPermissions"]);
    }
    if !builder.invocation.access.writes() {
        builder.args(["--disallowed-tools", "Edit,Write,MultiEdit,NotebookEdit"]);
    }
    if builder.invocation.access == Access::EnforcedReadOnly {
        builder.args(["--tools", READING_TOOLS, "--strict-mcp-config"]);
    }
}

/// What an error means, where Claude Code's words name a flag that the user never gave.
pub(super) fn explain(error: &str) -> Option<&'static str> {
    error.contains("cannot be used with root").then_some(
        "ompkit runs Claude Code with `--permission-mode bypassPermissions`, since nobody is there \
         to approve its tools, and Claude Code refuses that mode to root. Run as another user, or \
         with `--read-only`, which does not need it",
    )
}

pub(super) fn event(event: &Value, found: &mut Findings) -> bool {
    if let Some(events) = event.as_array() {
        return events.iter().filter(|one| self::event(one, found)).count() > 0;
    }
    if let Some(id) = event["session_id"].as_str() {
        found.session(id);
    }
    if event["type"] != "result" && event["result"].is_null() {
        return event["session_id"].is_string();
    }
    let result = event["result"].as_str();
    let subtype = event["subtype"].as_str().unwrap_or("success");
    if event["is_error"] == true || subtype.starts_with("error") {
        // `result` is then the error, and must not be taken for text.
        let reason = result
            .or(event["errors"][0].as_str())
            .or(event["subtype"].as_str());
        found.message(None, StopReason::Error(reason.map(Into::into)));
    } else {
        answer(event, result.and_then(Reply::of), found);
    }
    // With several models, it does not say which one answered.
    let models = event["modelUsage"].as_object().filter(|all| all.len() == 1);
    found.output.model = models.and_then(|one| one.keys().next().cloned());
    found.output.usage = event.get("usage").map(|usage| Usage {
        input: tokens(&usage["input_tokens"]),
        output: tokens(&usage["output_tokens"]),
        cache_read: tokens(&usage["cache_read_input_tokens"]),
        cache_write: tokens(&usage["cache_creation_input_tokens"]),
        context: None,
        cost: event["total_cost_usd"].as_f64(),
    });
    found.done = true;
    true
}

/// Three fields say how a turn without an error ended.
fn answer(event: &Value, reply: Option<Reply>, found: &mut Findings) {
    let unusual = |field: &str, usual: &str| event[field].as_str().filter(|word| *word != usual);
    let word = unusual("subtype", "success")
        .or(unusual("terminal_reason", "completed"))
        .or(event["stop_reason"].as_str());
    let ending = match word {
        None | Some("end_turn" | "stop_sequence") => StopReason::Stop,
        Some("max_tokens") => StopReason::Length,
        Some("tool_use") => StopReason::ToolUse,
        Some(word) => return found.message_of_unknown_ending(reply, word, None),
    };
    found.message(reply, ending);
}
