//! The `acp` suite: the cases in `cases/acp-suite.toml`, and what is observed beside their frames.

use std::io;

use serde_json::{Value, json};

use super::case::{CaseFile, RunResult};
use crate::alarm::check::{Check, Context};
use crate::alarm::observation::catalogue::{CATALOGUE, listed};
use crate::host::sandbox::Calls;

const SUITE: &str = "acp";

pub(super) fn checks() -> io::Result<Vec<Check>> {
    let file = CaseFile::parse(SUITE, include_str!("cases/acp-suite.toml"), Calls::Run)?;
    let check = Check::group(&file.cases(SUITE), async move |cx: &Context| {
        let sandbox = file.sandbox(cx).await?;
        // After a plan 17.3.5 asks the model for a title, which races with the end of the turn.
        sandbox.configure("title", json!({"refreshOnReplan": false}))?;
        file.play_sequence(cx, &sandbox, SUITE, |run| observe(cx, &run))
            .await
    });
    Ok(vec![check])
}

fn observe(cx: &Context, run: &RunResult<'_>) {
    if let Some(exit) = run.exit {
        cx.fact("exit", exit);
    }
    let is_cancelled = |frame: &Value| frame["result"]["stopReason"] == "cancelled";
    if run.case == "acp/stdin-closed" && run.frames.iter().any(is_cancelled) {
        cx.forget_later_requests(run.case);
    } else if run.case == "acp/new-session" {
        let mut updates = run.frames.iter().map(|frame| &frame["params"]["update"]);
        let commands = updates.find_map(|update| update.get("availableCommands"));
        let commands = listed("command", commands.unwrap_or(&Value::Null), "name");
        cx.stream(CATALOGUE, commands);
    }
}
