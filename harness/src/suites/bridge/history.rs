//! The `bridge` suite's cases on a session's past: a move in its tree, and transcripts that a new
//! process finds beside it.

use std::fs;

use serde_json::{Value, json};

use super::bridged::{BridgedOmp, expect_disabled};
use super::control::SCENARIO;
use super::observer::expect_row;
use super::sequence::Sequence;
use super::wrapper::{self, inject};
use crate::alarm::check::{Check, Context};
use crate::client::frame::{items, text};
use crate::client::{NoPass, Outcome, ensure, expect};

const CHILD: &str = "Sleeper";
const ADVISOR: &str = "Main/advisor";

pub(super) fn check() -> Check {
    Sequence::new()
        .case(
            "bridge/tree",
            "a move in the tree probes again, and keeps the session and its children",
            tree,
        )
        .case(
            "bridge/advisor",
            "an advisor is listed and read, and cannot be controlled",
            advisor,
        )
        .case(
            "bridge/definition-required",
            "a turn of a child with no recorded definition must name one",
            definition_required,
        )
        .on(open)
}

async fn open(cx: &Context) -> Outcome<BridgedOmp> {
    let stage = wrapper::sandbox(cx, SCENARIO, json!({}), false).await?;
    stage.start(cx, &[]).await
}

/// Goes back to the first prompt. RPC has no command for that, so the wrapper lends omp one.
async fn move_in_tree(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    if cx.target.fake {
        return run.omp.call(json!({"type": "fake_tree"})).await.map(drop);
    }
    let points = run.omp.call(json!({"type": "get_branch_messages"})).await?;
    let entry = text(&points["data"]["messages"][0]["entryId"]);
    let from = run.omp.frames.len();
    run.omp.prompt(&format!("/move-in-tree {entry}")).await?;
    let moved = |frame: &Value| frame["message"] == "Moved in the tree";
    run.omp
        .wait(from, "a move in the tree", moved)
        .await
        .map(drop)
}

async fn tree(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.spawn_held(cx, "Stayer").await?;
    let ends = |frame: &Value| frame["type"] == "agent_end";
    run.omp.wait(0, "agent_end", ends).await?;

    // Nothing but the move makes the bridge look at this hook.
    inject(cx, run, json!({"missing": ["discoverAgents"]})).await?;
    move_in_tree(cx, run).await?;
    // This request goes to omp and back, so its response follows the events of the move.
    let stayer = json!({"agentId": "Stayer"});
    run.client.call(cx, "agents.usage", stayer).await?;
    inject(cx, run, json!({})).await?;
    let mut events = run.client.events.iter();
    let pushed = events.rfind(|event| event["event"] == "capabilities.changed");
    let pushed =
        pushed.ok_or_else(|| NoPass::failed("capabilities.changed after the move", "none"))?;
    let off = ["agents.turn", "definitions.list"];
    expect_disabled(&pushed["capabilities"], &off, "export_missing")?;

    let row = run.client.row(cx, "Stayer").await?;
    expect_row(cx, &row, json!({"state": "running", "definition": "task"}))?;
    run.kill(cx, "Stayer", "live").await
}

/// Resumes the session with two more transcripts, made from a child's: an advisor's, and the child's
/// own without the name of its definition.
async fn resume_with_transcripts(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.spawn_parked(cx, CHILD).await?;
    let artifacts = run.artifacts().await?;
    run.finish(cx).await?;
    let file = artifacts.join(format!("{CHILD}.jsonl"));
    let mut unnamed = String::new();
    for line in fs::read_to_string(&file)?.lines() {
        let mut entry: Value = serde_json::from_str(line).map_err(NoPass::could_not_run)?;
        let fields = entry.as_object_mut();
        match fields.and_then(|fields| fields.remove("agent")) {
            Some(_) => unnamed += &entry.to_string(),
            None => unnamed += line,
        }
        unnamed.push('\n');
    }
    fs::write(artifacts.join("__advisor.jsonl"), &unnamed)?;
    fs::write(file, unnamed)?;
    run.resume(cx, &[]).await?;
    run.client
        .call(cx, "agents.list", json!({}))
        .await
        .map(drop)
}

async fn advisor(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    resume_with_transcripts(cx, run).await?;
    let row = run.client.row(cx, ADVISOR).await?;
    let advisor = json!({"kind": "advisor", "parentId": "Main", "state": "parked"});
    expect_row(cx, &row, advisor)?;
    let params = json!({"agentId": ADVISOR, "text": "Once more"});
    for method in [
        "agents.steer",
        "agents.followUp",
        "agents.turn",
        "agents.kill",
    ] {
        let refusal = run
            .client
            .refused(cx, method, params.clone(), "forbidden_kind");
        refusal.await?;
    }
    let page = run
        .client
        .call(cx, "agents.output", json!({"agentId": ADVISOR}));
    let page = page.await?;
    ensure(!items(&page["messages"]).is_empty(), "its messages", page)
}

async fn definition_required(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let row = run.client.row(cx, CHILD).await?;
    expect_row(cx, &row, json!({"state": "parked", "definition": null}))?;
    let mut turn = json!({"agentId": CHILD, "text": "Once more"});
    let refusal = run
        .client
        .refused(cx, "agents.turn", turn.clone(), "definition_required");
    refusal.await?;
    turn["agent"] = "task".into();
    run.turn(cx, turn, "second").await?;
    // The name holds for that turn alone.
    let row = run.parked(cx, CHILD).await?;
    expect("a row", &row, json!({"definition": null}))?;
    run.finish(cx).await.map(drop)
}
