//! The `bridge` suite's cases on what omp does after 18.3.4. Each is simulated from omp's source.

use std::fs;

use serde_json::{Value, json};

use super::bridged::{BridgedOmp, expect_disabled};
use super::control::expect_hidden_from_bash;
use super::observer::expect_row;
use super::sequence::Sequence;
use super::wrapper::{self, inject};
use crate::alarm::check::{Check, Context};
use crate::client::frame::{items, text};
use crate::client::{Outcome, ensure, expect};

const SCENARIO: &str = include_str!("scenarios/later-omp.toml");

/// Adds a line to the file `$0`, and becomes the sidecar.
const COUNT_STARTS: &str = r#"echo >>"$0"; exec "$@""#;

pub(super) fn check() -> Check {
    Sequence::new()
        .case(
            "bridge/late-load",
            "simulated: an extension that is loaded late finds the children and hides the token",
            late_load,
        )
        .case(
            "bridge/worker-follow-up",
            "simulated: a follow-up to a child on a worker thread is queued at once",
            worker_follow_up,
        )
        .case(
            "bridge/worker-usage",
            "simulated: such a child's usage is current",
            worker_usage,
        )
        .case(
            "bridge/kill-by-release",
            "simulated: without finalizeSubagentLifecycle a running child is still killed",
            kill_by_release,
        )
        .case(
            "bridge/reopened",
            "simulated: a killed child that omp reopens is shown as parked",
            reopened,
        )
        .case(
            "bridge/plain-turn",
            "simulated: a turn of a child without yield gives its last message",
            plain_turn,
        )
        .case(
            "bridge/loaded-again",
            "simulated: a second load, and one in a worker, start no sidecar",
            loaded_again,
        )
        .on(open)
}

/// The `[host]` table of every case, with `more` in it.
fn host(mut more: Value) -> Value {
    more["worker_threads"] = true.into();
    more
}

/// Has a child answer before the extension is loaded, and then lets it load.
async fn open(cx: &Context) -> Outcome<BridgedOmp> {
    let stage = wrapper::sandbox(cx, SCENARIO, host(json!({"load_late": true})), true).await?;
    let starts = stage.sandbox.path("starts");
    let counter = ["/bin/sh", "-c", COUNT_STARTS, &starts.to_string_lossy()].map(String::from);
    stage.replace_sidecar(|sidecar| [&counter, sidecar].concat())?;
    let mut omp = stage.omp(cx, &[]).await?;
    omp.prompt("Spawn Early").await?;
    omp.child_ended(0, "Early").await?;
    // The wrapper loads the extension as a run starts, so the next prompt must not join this one.
    let heard = |frame: &Value| {
        let said = |message: &Value| message["content"][0]["text"] == "Early is done.";
        frame["type"] == "agent_end" && items(&frame["messages"]).iter().any(said)
    };
    omp.wait(0, "a run that hears of the child's end", heard)
        .await?;
    stage.sandbox.release("load")?;
    omp.prompt("Are you there?").await?;
    stage.with(cx, omp).await
}

async fn late_load(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    expect_disabled(&run.client.hello["capabilities"], &[], "")?;
    let row = run.client.row(cx, "Early").await?;
    expect_row(cx, &row, json!({"state": "idle", "definition": null}))?;
    // The fake runs no command.
    if !cx.target.fake {
        expect_hidden_from_bash(run).await?;
    }
    Ok(())
}

/// What the child has been told, in order.
async fn told(cx: &Context, run: &mut BridgedOmp, id: &str) -> Outcome<Vec<String>> {
    let page = run
        .client
        .call(cx, "agents.output", json!({"agentId": id}))
        .await?;
    let told = items(&page["messages"])
        .iter()
        .filter(|it| it["role"] == "user");
    Ok(told
        .map(|it| text(&it["blocks"][0]["text"]).into())
        .collect())
}

async fn worker_follow_up(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    // The first starts a run that stays at its gate. The second meets that run.
    let texts = ["Take your time", "/then 続けて"];
    for text in texts {
        let params = json!({"agentId": "Early", "text": text});
        run.client.call(cx, "agents.followUp", params).await?;
        run.stage.sandbox.held("first").await?;
    }
    run.stage.sandbox.release("first")?;
    run.stage.sandbox.held("second").await?;
    let told = told(cx, run, "Early").await?;
    expect("the child's messages", &json!(told.get(1..)), json!(texts))
}

async fn worker_usage(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let usage = run
        .client
        .call(cx, "agents.usage", json!({"agentId": "Early"}))
        .await?;
    let tokens = json!({"input": 700, "output": 25, "total": 725});
    expect(
        "a usage",
        &usage,
        json!({"requests": 2, "toolCalls": 1, "tokens": tokens}),
    )
}

async fn kill_by_release(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let gone = json!({"missing": ["finalizeSubagentLifecycle"], "release": "reopened"});
    inject(cx, run, host(gone)).await?;
    let from = run.omp.frames.len();
    run.spawn_held(cx, "Victim").await?;
    run.kill(cx, "Victim", "live").await?;
    run.omp.child_ended(from, "Victim").await?;
    let probed = run.client.call(cx, "capabilities.get", json!({})).await?;
    let by_release = json!({"agents.kill.live": {"available": true, "api": "internal"}});
    expect("capabilities", &probed["capabilities"], by_release)?;
    let tombstone = run.artifacts().await?.join("Victim.jsonl.tombstone");
    ensure(tombstone.exists(), "a tombstone", "none")
}

async fn reopened(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.stage.sandbox.release("reopen")?;
    run.omp.prompt("Are you there?").await?;
    let row = run.parked(cx, "Victim").await?;
    expect_row(cx, &row, json!({"definition": "task"}))
}

async fn plain_turn(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    inject(cx, run, host(json!({"plain_turns": true}))).await?;
    // The child is parked for the first, and live for the second.
    for _ in 0..2 {
        let params = json!({"agentId": "Victim", "text": "In your own words"});
        let turn = run.client.call(cx, "agents.turn", params).await?;
        let plain = json!({"output": "Plainly 答え.", "exitCode": 0, "aborted": false});
        expect("a turn", &turn, plain)?;
    }
    Ok(())
}

async fn loaded_again(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.finish(cx).await?;
    let starts = fs::read(run.stage.sandbox.path("starts"))?.len();
    ensure(starts == 1, "one start of the sidecar", starts)?;
    let is_complaint =
        |frame: &&Value| frame["notifyType"] == "warning" || frame["type"] == "extension_error";
    let complaint = run.omp.frames.iter().find(is_complaint);
    ensure(complaint.is_none(), "no warning", json!(complaint))
}
