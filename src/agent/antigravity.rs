//! Antigravity: `agy --output-format json`, which prints one object when it is done.
//!
//! Its flags and fields are those that magi 0.219.0 relies on. It has not been run against `agy`.

use serde_json::Value;

use super::findings::{Ending, Findings, Reply, tokens};
use super::outcome::Usage;
use super::plan::{AgentError, Turn, utf8};
use crate::config::Delivery;

pub(super) fn arguments(turn: &mut Turn) -> Result<(), AgentError> {
    turn.refuse_enforcement()?;
    let invocation = turn.invocation;
    // agy has a time limit of its own, which must not come before ours.
    let seconds = turn
        .spec
        .turn_timeout(invocation.timeout)
        .as_millis()
        .div_ceil(1000);
    turn.args([
        "--output-format",
        "json",
        "--print-timeout",
        &format!("{seconds}s"),
    ]);
    let mut directories = Vec::new();
    if turn.spec.delivery() != Delivery::Argv {
        directories.extend(turn.prompt_file.parent());
    }
    if invocation.access.writes() {
        turn.args(["--mode", "accept-edits", "--dangerously-skip-permissions"]);
        directories.extend(invocation.writable.iter().map(|dir| dir.as_path()));
    } else {
        turn.args(["--mode", "plan"]);
    }
    turn.option("--model", turn.model);
    turn.option("--conversation", turn.resume);
    for directory in directories {
        turn.args(["--add-dir", utf8(directory)?]);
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
        Some(status) => Ending::Error(Some(event["error"].as_str().unwrap_or(status).into())),
        None => Ending::Stop,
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
