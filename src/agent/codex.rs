//! Codex: `codex exec --json`, which prints one event a line.

use serde_json::Value;

use super::findings::{Findings, Reply, tokens};
use super::outcome::Usage;
use super::plan::{Access, AgentError, PlanBuilder, utf8};
use super::stop_reason::StopReason;

pub(super) fn arguments(builder: &mut PlanBuilder) -> Result<(), AgentError> {
    let invocation = builder.invocation;
    // `--image` takes every word up to the next flag, so then a flag has to follow the user's.
    let extra_args = &builder.spec.extra_args;
    let ends_open = extra_args.iter().any(|arg| arg == "-i" || arg == "--image");
    builder.args(["exec"]);
    builder.args((!ends_open).then_some("--json"));
    builder.args(["--skip-git-repo-check", "-C", utf8(&invocation.cwd)?]);
    let never_ask = r#"approval_policy="never""#;
    match invocation.access {
        Access::ReadOnly | Access::EnforcedReadOnly => {
            builder.args(["--sandbox", "read-only", "-c", never_ask]);
        }
        Access::Write => {
            builder.args(["--sandbox", "workspace-write", "-c", never_ask]);
            if !invocation.writable.is_empty() {
                let roots: Result<Vec<_>, _> =
                    invocation.writable.iter().map(|dir| utf8(dir)).collect();
                let roots = toml::Value::from(roots?);
                builder.args([
                    "-c",
                    &format!("sandbox_workspace_write.writable_roots={roots}"),
                ]);
            }
        }
        Access::Unsandboxed => builder.args(["--dangerously-bypass-approvals-and-sandbox"]),
    }
    builder.option("-m", builder.model);
    // `resume` is a subcommand, so the options of `exec` have to come before it.
    builder.extra_args();
    builder.args(ends_open.then_some("--json"));
    builder.option("resume", builder.resume);
    Ok(())
}

pub(super) fn event(event: &Value, found: &mut Findings) -> bool {
    let item = &event["item"];
    match (
        event["type"].as_str().unwrap_or_default(),
        item["type"].as_str(),
    ) {
        ("thread.started", _) => {
            if let Some(id) = event["thread_id"].as_str() {
                found.session(id);
            }
        }
        ("turn.started", _) => (found.open, found.done) = (true, false),
        ("item.completed", Some("agent_message")) => {
            // Only the end of the turn tells the answer from a note.
            let open = found.open;
            let ending = if open {
                StopReason::ToolUse
            } else {
                StopReason::Stop
            };
            found.message(item["text"].as_str().and_then(Reply::of), ending);
            found.open = open;
        }
        ("item.completed", Some("error")) => {
            found.notice(item["message"].as_str().unwrap_or_default())
        }
        ("item.started", Some(tool)) => found.tool(item["command"].as_str().unwrap_or(tool).into()),
        ("turn.completed", _) => {
            match event["status"].as_str() {
                None | Some("completed") => found.settle(),
                Some(word) => found.message_of_unknown_ending(None, word, None),
            }
            found.output.usage = event.get("usage").map(usage);
        }
        ("turn.failed", _) => {
            let reason = event["error"]["message"].as_str();
            found.message(None, StopReason::Error(reason.map(Into::into)));
        }
        // It also announces each reconnection this way, so it is no verdict.
        ("error", _) if event["message"].is_string() => {
            found.progress.activity = "retrying after an error".into();
        }
        (other, _) => {
            return ["thread.", "turn.", "item."]
                .iter()
                .any(|ours| other.starts_with(ours));
        }
    }
    true
}

fn usage(usage: &Value) -> Usage {
    let cache_read = tokens(&usage["cached_input_tokens"]);
    let cache_write = tokens(&usage["cache_write_input_tokens"]);
    Usage {
        // codex counts both in `input_tokens`.
        input: tokens(&usage["input_tokens"])
            .saturating_sub(cache_read.saturating_add(cache_write)),
        output: tokens(&usage["output_tokens"]),
        cache_read,
        cache_write,
        ..Usage::default()
    }
}
