//! The `bridge` suite's cases on a sidecar that is missing or dies, and on an omp that is killed.

use std::fs;
use std::time::Duration;

use fake_omp::shared::scenario::Signal;
use ompkit_protocol::link::RESTARTS;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout_at};

use super::bridged::{BridgeSandbox, BridgedOmp};
use super::control::SCENARIO;
use super::observer::{STEADY, expect_row};
use crate::alarm::check::{Check, Context};
use crate::client::frame::{dialogue, only};
use crate::client::rpc::RpcClient;
use crate::client::{NoPass, Outcome, ensure, expect};
use crate::host::process::signal_by_id;
use crate::host::sandbox::appears;

const WARNING: &str = "Noli bridge";

/// Adds a line to the file `$0` and dies. Past `$1` lines it also makes `$0.enough`.
const CRASH: &str = r#"PATH=$PATH:/usr/bin:/bin
echo >>"$0"; [ "$(wc -l <"$0")" -le "$1" ] || : >"$0.enough"; exit 1"#;

pub(super) fn checks() -> [Check; 2] {
    let warns = "with no sidecar omp warns and carries on";
    let bounded = "a sidecar that keeps dying is given up, and omp carries on";
    [
        Check::new("bridge/sidecar-missing", warns, missing),
        Check::new("bridge/sidecar-crashes", bounded, crashes),
    ]
}

/// Requires a warning, then an ordinary turn and an ordinary end.
async fn carries_on(cx: &Context, mut omp: RpcClient) -> Outcome {
    let from = omp.frames.len();
    omp.prompt("Are you there?").await?;
    let ends = |frame: &Value| frame["type"] == "agent_end";
    let end = omp.wait(from, "agent_end", ends).await?;
    let said = json!(["user: Are you there?", "assistant: Noted."]);
    expect("a turn", &json!(dialogue(&end["messages"])), said)?;
    let stderr = omp.finish().await?.stderr;
    omp.account(cx)?;
    cx.shape("rpc", "notice", &omp.warning(0, WARNING).await?);
    ensure(stderr.contains(WARNING), "a warning on stderr", stderr)
}

async fn missing(cx: &Context) -> Outcome {
    let stage = BridgeSandbox::new(cx, SCENARIO).await?;
    let nowhere = stage.sandbox.path("no-such-sidecar");
    stage.replace_sidecar(|_| vec![nowhere.display().to_string()])?;
    carries_on(cx, stage.omp(cx, &[]).await?).await
}

async fn crashes(cx: &Context) -> Outcome {
    let stage = BridgeSandbox::new(cx, SCENARIO).await?;
    let log = stage.sandbox.path("starts");
    let restarts = RESTARTS.to_string();
    let argv = ["/bin/sh", "-c", CRASH, &log.to_string_lossy(), &restarts];
    stage.replace_sidecar(|_| argv.map(String::from).into())?;
    let omp = stage.omp(cx, &[]).await?;
    if timeout_at(cx.deadline(), appears(&log.with_extension("enough")))
        .await
        .is_ok()
    {
        carries_on(cx, omp).await?;
    }
    let starts = fs::read(&log).unwrap_or_default().len();
    let expected = RESTARTS as usize + 1;
    ensure(starts == expected, format!("{expected} starts"), starts)
}

pub(super) async fn restart(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let before = run.spawn_parked(cx, "Survivor").await?;
    let sidecar = run.client.sidecar()?;
    let descendants = run.omp.process.survivors(Duration::ZERO).await;
    let from = run.omp.frames.len();
    let killed = descendants.contains(&sidecar) && signal_by_id(sidecar, Signal::Kill);
    ensure(killed, "a sidecar that omp started", sidecar)?;
    run.client.closed(cx).await?;
    cx.shape("rpc", "notice", &run.omp.warning(from, WARNING).await?);

    // Until the new sidecar listens, the socket is the dead one's.
    while let Err(refused) = run.stage.connect(cx, &run.omp).await {
        if run.omp.has_ended_or_hung(cx) {
            return Err(refused);
        }
        sleep(Duration::from_millis(25)).await;
    }
    run.reconnect(cx).await?;
    let after = run.client.row(cx, "Survivor").await?;
    expect_row(cx, &after, only(&before, STEADY))?;
    let turn = json!({"agentId": "Survivor", "text": "Once more"});
    run.turn(cx, turn, "second").await
}

pub(super) async fn sigkill(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.reconnect(cx).await?;
    run.omp
        .process
        .try_signal(Signal::Kill)
        .map_err(NoPass::skipped)?;
    // If the target is a wrapper, omp itself has had no signal.
    run.omp.process.close_stdin();
    run.omp.process.wait().await?;
    run.nothing_left(cx).await
}
