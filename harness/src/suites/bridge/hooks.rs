//! The `bridge` suite's cases on an omp whose hooks are gone or misbehave.

use std::fs;

use serde_json::{Value, json};

use super::bridged::{BridgedOmp, expect_disabled};
use super::control::SCENARIO;
use super::sequence::Sequence;
use super::wrapper::{self, inject};
use crate::alarm::check::{Check, Context};
use crate::client::frame::text;
use crate::client::{Outcome, ensure, expect};

const CHILD: &str = "Sleeper";

/// Each hook, the reason given when it is missing, and the capabilities that rest on it.
const HOOKS: &[(&str, &str, &[&str])] = &[
    (
        "discoverAgents",
        "export_missing",
        &["agents.turn", "definitions.list"],
    ),
    (
        "runSubagentFollowUpTurn",
        "export_missing",
        &["agents.turn"],
    ),
    ("read", "tool_missing", &["agents.list.persisted"]),
    (
        "USER_INTERRUPT_LABEL",
        "export_missing",
        &["agents.kill.live"],
    ),
    ("task", "tool_missing", &["agents.kill.parked"]),
];

pub(super) fn checks() -> [Check; 3] {
    let sequence = Sequence::new()
        .case(
            "bridge/hook-missing",
            "a missing hook turns off only what rests on it",
            missing,
        )
        .case(
            "bridge/hook-changed",
            "so does a hook of another shape",
            changed,
        )
        .case(
            "bridge/hook-throws",
            "an exception in omp fails that request alone",
            throws,
        )
        .case(
            "bridge/lookup-fails",
            "a lookup that throws or does not scan is inconclusive",
            lookup_fails,
        )
        .case(
            "bridge/release-ignored",
            "a kill that leaves the child alive turns its capability off",
            release_ignored,
        )
        .on(open);
    [
        sequence,
        Check::new(
            "bridge/no-registry",
            "with no registry the bridge still answers",
            async |cx: &Context| no_registry(cx, false).await,
        ),
        Check::new(
            "bridge/no-registry-ctx-agent",
            "the same where ctx.agent names the top level",
            async |cx: &Context| no_registry(cx, true).await,
        ),
    ]
}

async fn start(cx: &Context, missing: &[&str], ctx_agent: bool) -> Outcome<BridgedOmp> {
    let stage = wrapper::sandbox(cx, SCENARIO, json!({"missing": missing}), ctx_agent).await?;
    stage.start(cx, &[]).await
}

async fn open(cx: &Context) -> Outcome<BridgedOmp> {
    let mut run = start(cx, &[], true).await?;
    run.spawn_parked(cx, CHILD).await?;
    Ok(run)
}

/// Requires that a fresh probe finds exactly `off` off.
async fn probe(cx: &Context, run: &mut BridgedOmp, off: &[&str], reason: &str) -> Outcome {
    let probed = run.client.call(cx, "capabilities.get", json!({})).await?;
    expect_disabled(&probed["capabilities"], off, reason)
}

/// Breaks each hook in turn in the way that `fault` names, and mends it again.
async fn break_each(
    cx: &Context,
    run: &mut BridgedOmp,
    fault: &str,
    reason: Option<&str>,
) -> Outcome {
    for &(hook, if_missing, off) in HOOKS {
        // First, because a case that failed has left its fault behind.
        inject(cx, run, json!({})).await?;
        probe(cx, run, &[], "").await?;
        let reason = reason.unwrap_or(if_missing);
        let from = run.omp.frames.len();
        run.client.events.clear();
        inject(cx, run, json!({fault: [hook]})).await?;
        probe(cx, run, off, reason).await?;
        let pushed = json!({"capabilities": {off[0]: {"reason": reason}}});
        run.client.event(cx, pushed).await?;
        run.omp.warning(from, off[0]).await?;
    }

    // With no probe first, so that it is the call that finds the hook broken.
    let broken = json!({fault: ["loadSessionMessagesReadOnly"]});
    inject(cx, run, broken).await?;
    let child = json!({"agentId": CHILD});
    let refusal = run
        .client
        .refused(cx, "agents.output", child, "capability_unavailable");
    let why = json!({"reason": reason.unwrap_or("export_missing")});
    expect("an error", &refusal.await?, why)?;
    inject(cx, run, json!({})).await?;
    probe(cx, run, &[], "").await
}

async fn missing(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    break_each(cx, run, "missing", None).await
}

async fn changed(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    break_each(cx, run, "changed", Some("hook_changed")).await
}

async fn throws(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let turn = json!({"agentId": CHILD, "text": "Once more"});
    for (point, method, params) in [
        ("definitions", "definitions.list", json!({})),
        ("revive", "agents.turn", turn.clone()),
    ] {
        inject(cx, run, json!({"throw": [point]})).await?;
        run.client.refused(cx, method, params, "internal").await?;
    }
    inject(cx, run, json!({})).await?;
    run.turn(cx, turn, "second").await?;
    run.parked(cx, CHILD).await.map(drop)
}

async fn lookup_fails(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    // Only an old transcript with no entry makes the bridge look anything up.
    let artifacts = run.artifacts().await?;
    fs::create_dir_all(&artifacts)?;
    fs::File::create(artifacts.join("Ghost.jsonl"))?.set_modified(std::time::UNIX_EPOCH)?;
    let unlatched = ["persistedRosterLatches"];
    for (faults, status, reason) in [
        (
            json!({"missing": unlatched, "throw": ["lookup"]}),
            "inconclusive",
            "lookup_failed",
        ),
        (
            json!({"missing": unlatched, "lookup": "ignored"}),
            "inconclusive",
            "no_scan_evidence",
        ),
        (json!({}), "skipped", "host_declined"),
    ] {
        inject(cx, run, faults).await?;
        let list = run.client.call(cx, "agents.list", json!({})).await?;
        cx.shape("bridge", "discovery", &list["discovery"]);
        let outcome = json!({"status": status, "reason": reason, "pending": ["Ghost"]});
        expect("a discovery", &list["discovery"], outcome)?;
    }
    Ok(())
}

async fn release_ignored(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    inject(cx, run, json!({"release": "ignored"})).await?;
    let kill = json!({"agentId": CHILD});
    let failed = run.client.refused(cx, "agents.kill", kill, "internal");
    failed.await?;
    probe(cx, run, &["agents.kill.parked"], "runtime_failure").await?;

    // The next adoption gives it another chance.
    inject(cx, run, json!({})).await?;
    let root = run.root().await?;
    let switch = json!({"type": "switch_session", "sessionPath": root});
    for command in [json!({"type": "new_session"}), switch] {
        run.omp.call(command).await?;
    }
    run.reconnect(cx).await?;
    run.kill(cx, CHILD, "parked").await?;
    run.finish(cx).await.map(drop)
}

async fn no_registry(cx: &Context, ctx_agent: bool) -> Outcome {
    let mut run = start(cx, &["AgentRegistry"], ctx_agent).await?;
    let before = run.client.hello.clone();
    // A child loads the extension too, and must not be taken for the top level.
    run.omp.prompt(&format!("Spawn {CHILD}")).await?;
    run.omp.child_ended(0, CHILD).await?;
    run.reconnect(cx).await?;
    expect("hello", &run.client.hello, before)?;

    let capabilities = run.client.hello["capabilities"].as_object();
    for (name, state) in capabilities.into_iter().flatten() {
        let sound = (state["available"] == true) == (name == "definitions.list");
        let got = format!("{name}: {state}");
        ensure(sound, "definitions.list alone to be on", got)?;
    }
    let list = run
        .client
        .refused(cx, "agents.list", json!({}), "capability_unavailable");
    expect(
        "an error",
        &list.await?,
        json!({"reason": "export_missing"}),
    )?;
    run.client.call(cx, "definitions.list", json!({})).await?;
    run.finish(cx).await?;
    let warned = |frame: &&Value| frame["notifyType"] == "warning";
    let warnings = run.omp.frames.iter().filter(warned);
    let warnings: Vec<_> = warnings.map(|frame| text(&frame["message"])).collect();
    ensure(warnings.len() == 1, "one warning", warnings.join("\n"))
}
