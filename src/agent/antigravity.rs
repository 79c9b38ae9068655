//! Antigravity: `agy --output-format json`, which prints one object when it is done.
//!
//! Its flags and fields are those that magi 0.219.0 relies on. It has not been run against `agy`.

use serde_json::Value;

use super::findings::{Findings, Reply, tokens};
use super::outcome::Usage;
use super::plan::{AgentError, PlanBuilder, utf8};
use super::stop_reason::StopReason;
use crate::config::Delivery;

pub(super) fn arguments(builder: &mut PlanBuilder) -> Result<(), AgentError> {
    builder.refuse_enforcement()?;
    let invocation = builder.invocation;
    // agy has a time limit of its own, which must not come before ours.
    let seconds = builder
        .spec
        .turn_timeout(invocation.timeout)
        .as_millis()
        .div_ceil(1000);
    builder.args([
        "--output-format",
        "json",
        "--print-timeout",
        &format!("{seconds}s"),
    ]);
    let mut directories = Vec::new();
    if builder.spec.delivery() != Delivery::Argv {
        directories.extend(builder.prompt_file.parent());
    }
    if invocation.access.writes() {
        builder.args(["--mode", "accept-edits", "--dangerously-skip-permissions"]);
        directories.extend(invocation.writable.iter().map(|dir| dir.as_path()));
    } else {
        builder.args(["--mode", "plan"]);
    }
    builder.option("--model", builder.model);
    builder.option("--conversation", builder.resume);
    for directory in directories {
        builder.args(["--add-dir", utf8(directory)?]);
    }
    Ok(())
}

pub(super) fn event(event: &Value, found: &mut Findings) -> bool {
    let (id, response) = (
        event["conversation_id"].as_str(),
        event["response"].as_str(),
    );
    if id.is_none() && response.is_none() {
        return false;
    }
    if let Some(id) = id {
        found.session(id);
    }
    let good = |status: &str| {
        ["success", "ok"]
            .iter()
            .any(|good| status.eq_ignore_ascii_case(good))
    };
    let ending = match event["status"].as_str().filter(|status| !good(status)) {
        Some(status) => StopReason::Error(Some(event["error"].as_str().unwrap_or(status).into())),
        None => StopReason::Stop,
    };
    found.message(response.and_then(Reply::of), ending);
    found.output.usage = event.get("usage").map(|usage| Usage {
        input: tokens(&usage["input_tokens"]),
        output: tokens(&usage["output_tokens"]),
        cache_read: tokens(&usage["cache_read_tokens"]),
        ..Usage::default()
    });
    found.done = response.is_some();
    true
}
