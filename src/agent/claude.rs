//! Claude Code: `claude -p --output-format json`, which prints one object when it is done.

use serde_json::Value;

use super::findings::{Ending, Findings, Reply, tokens};
use super::outcome::Usage;
use super::plan::{Access, Turn};

pub(super) fn arguments(turn: &mut Turn) {
    turn.args(["-p", "--output-format", "json"]);
    turn.option("--model", turn.model);
    if turn.resume.is_some() {
        turn.option("--resume", turn.resume);
    } else if turn.invocation.sessions {
        turn.option("--session-id", turn.seat.own_id());
    }
    turn.args(["--permission-mode", "bypassPermissions"]);
    if !turn.invocation.access.writes() {
        turn.args(["--disallowed-tools", "Edit,Write,MultiEdit,NotebookEdit"]);
    }
    if turn.invocation.access == Access::EnforcedReadOnly {
        turn.args(["--tools", "Read,Grep,Glob", "--strict-mcp-config"]);
    }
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
    if event["is_error"] == true {
        // `result` is then the error, and must not be taken for text.
        let reason = result
            .or(event["errors"][0].as_str())
            .or(event["subtype"].as_str());
        found.message(None, Ending::Error(reason.map(Into::into)));
    } else {
        let ending = match event["stop_reason"].as_str() {
            Some("max_tokens") => Ending::Length,
            Some("tool_use") => Ending::ToolUse,
            _ => Ending::Stop,
        };
        found.message(result.and_then(Reply::of), ending);
    }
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
