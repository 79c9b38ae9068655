//! The `smoke` suite: a child's whole life through the bridge, across four processes.

use serde_json::{Value, json};

use super::bridged::{BridgedOmp, expect_disabled};
use super::observer::expect_row;
use super::sequence::Sequence;
use crate::alarm::check::{Check, Context};
use crate::client::frame::{has, items, text};
use crate::client::{Outcome, ensure, expect};

const SCENARIO: &str = include_str!("scenarios/smoke.toml");

pub(super) fn check() -> Check {
    Sequence::new()
        .case(
            "smoke/hello",
            "all eight capabilities are on, and the definitions are listed",
            hello,
        )
        .case(
            "smoke/spawn",
            "a child parks, keeps its definition and takes a turn",
            spawn,
        )
        .case(
            "smoke/resume",
            "a new process restores the child, and a kill of it lasts",
            resume,
        )
        .case(
            "smoke/no-tools",
            "without the `task` tool both internal capabilities are off",
            no_tools,
        )
        .on(async |cx: &Context| BridgedOmp::tapped(cx, SCENARIO).await)
}

async fn hello(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let state = run.omp.state().await?;
    let hello = &run.client.hello;
    let capabilities = hello["capabilities"].as_object().into_iter().flatten();
    let on = capabilities.filter(|(_, state)| state["available"] == true);
    cx.names("capabilities", on.map(|(name, _)| name));
    let ours = json!({"protocol": 1, "sessionId": state["sessionId"]});
    expect("hello", hello, ours)?;
    expect_disabled(&hello["capabilities"], &[], "")?;

    let listed = run.client.call(cx, "definitions.list", json!({})).await?;
    let word = |it: &Value| format!("{} ({})", text(&it["name"]), text(&it["source"]));
    let words: Vec<_> = items(&listed["definitions"]).iter().map(word).collect();
    cx.names("definitions", &words);
    for wanted in ["task (bundled)", "helper (user)"] {
        ensure(words.contains(&wanted.into()), wanted, words.join(", "))?;
    }
    Ok(())
}

async fn spawn(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let row = run.spawn_parked(cx, "Alpha").await?;
    expect_row(cx, &row, json!({"kind": "sub", "definition": "task"}))?;
    let named = json!({"event": "agent.changed", "agent": {"id": "Alpha", "definition": "task"}});
    let events = &run.client.events;
    let announced = events.iter().any(|event| has(event, &named));
    ensure(announced, format!("an event with {named}"), json!(events))?;

    let turn = json!({"agentId": "Alpha", "text": "Once more"});
    run.turn(cx, turn, "second").await?;
    let made_up = json!({"agentId": "Alpha", "text": "Again", "agent": "no-such-definition"});
    run.client
        .refused(cx, "agents.turn", made_up, "unknown_definition")
        .await?;
    run.parked(cx, "Alpha").await?;
    run.finish(cx).await.map(drop)
}

/// Starts a new process, whose first listing must restore the child in `state`.
async fn restore(cx: &Context, run: &mut BridgedOmp, state: &str) -> Outcome {
    run.resume(cx, &[]).await?;
    let list = run.client.call(cx, "agents.list", json!({})).await?;
    cx.shape("bridge", "discovery", &list["discovery"]);
    let complete = json!({"status": "complete", "restored": ["Alpha"], "pending": []});
    expect("a discovery", &list["discovery"], complete)?;
    let row = run.client.row(cx, "Alpha").await?;
    expect_row(cx, &row, json!({"state": state, "definition": "task"}))
}

async fn resume(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    restore(cx, run, "parked").await?;
    run.kill(cx, "Alpha", "parked").await?;
    run.finish(cx).await?;
    restore(cx, run, "terminated").await?;
    run.finish(cx).await.map(drop)
}

async fn no_tools(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    // From 19.2 `--no-tools` loads no extension. Any list without `task` does as well.
    run.resume(cx, &["--tools", "todo"]).await?;
    let internal = ["agents.list.persisted", "agents.kill.parked"];
    expect_disabled(&run.client.hello["capabilities"], &internal, "tool_missing")?;
    let persisted = json!({"persisted": true});
    let refusal = run
        .client
        .refused(cx, "agents.list", persisted, "capability_unavailable");
    let why = json!({"capability": internal[0], "reason": "tool_missing"});
    expect("an error", &refusal.await?, why)?;

    let warning = "Noli bridge: 2 capability(ies) DISABLED";
    let notice = run.omp.warning(0, warning).await?;
    cx.shape("rpc", "notice", &notice);
    let stderr = run.finish(cx).await?.stderr;
    let warned = stderr.contains(warning);
    ensure(warned, format!("{warning:?} on stderr"), stderr)
}
