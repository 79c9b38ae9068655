//! The `bridge` suite's main sequence, in two processes, and its cases on controlling children.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::bridged::BridgedOmp;
use super::observer::expect_row;
use super::sequence::Sequence;
use super::{output, sidecar};
use crate::alarm::check::{Check, Context};
use crate::client::frame::{dialogue, items, only, text};
use crate::client::rpc::lifecycle;
use crate::client::{NoPass, Outcome, ensure, expect};
use crate::suites::rpc;

pub(super) const SCENARIO: &str = include_str!("scenarios/bridge.toml");

/// A larger file in the sandbox is one of omp's own libraries, and is not searched for the token.
const MAX_SEARCHED_BYTES: u64 = 8 << 20;

pub(super) fn check() -> Check {
    Sequence::new()
        .case(
            "bridge/access",
            "the socket is private, and a wrong token is turned away",
            access,
        )
        .case(
            "bridge/token",
            "the bash tool does not see the token",
            token,
        )
        .case(
            "bridge/steer",
            "a steer reaches the child's next request",
            steer,
        )
        .case(
            "bridge/follow-up",
            "a follow-up waits for a reply without a tool call",
            follow_up,
        )
        .case(
            "bridge/kill-live",
            "a running child is killed for good",
            kill_live,
        )
        .case(
            "bridge/turn-events",
            "a bridge turn shows in omp's own subagent frames",
            turn_events,
        )
        .case(
            "bridge/kill-turn",
            "a kill during a turn ends it as aborted",
            kill_turn,
        )
        .case(
            "bridge/nested",
            "a child's child has its parent and its definition",
            nested,
        )
        .case(
            "bridge/output-live",
            "a running child's messages and usage are read in pages",
            output::live,
        )
        .case(
            "bridge/output-parked",
            "so are a parked child's, and it stays parked",
            output::parked,
        )
        .case(
            "bridge/switch",
            "each session shows its own children alone",
            switch,
        )
        .case(
            "bridge/shutdown",
            "at the end of stdin all goes, and the token is nowhere",
            shutdown,
        )
        .case(
            "bridge/output-restored",
            "a child restored from disk has its messages and usage",
            output::restored,
        )
        .case(
            "bridge/output-terminated",
            "a terminated child still has them",
            output::terminated,
        )
        .case(
            "bridge/sidecar-restart",
            "a killed sidecar is restarted and knows the children",
            sidecar::restart,
        )
        .case(
            "bridge/sigkill",
            "the sidecar and its socket go when omp is killed",
            sidecar::sigkill,
        )
        .on(async |cx: &Context| BridgedOmp::tapped(cx, SCENARIO).await)
}

async fn access(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let dir = run.stage.dir();
    let socket = dir.join(format!("omp-{}.sock", run.client.hello["pid"]));
    for (path, private) in [(dir, "700"), (socket, "600")] {
        let mode = crate::client::socket::mode(&path).map(|mode| format!("{mode:o}"));
        let mode = mode.unwrap_or_else(|error| error.to_string());
        let expected = format!("mode {private} on {}", path.display());
        ensure(mode == private, expected, mode)?;
    }
    let mut stranger = run.stage.connect(cx, &run.omp).await?;
    let wrong = json!({"token": "wrong"});
    stranger.refused(cx, "hello", wrong, "unauthorized").await?;
    stranger.closed(cx).await
}

async fn token(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    if cx.target.fake {
        return Err(NoPass::skipped("the fake runs no command"));
    }
    expect_hidden_from_bash(run).await
}

/// Requires that the bash tool finds both of the token's variables empty.
pub(super) async fn expect_hidden_from_bash(run: &mut BridgedOmp) -> Outcome {
    let from = run.omp.frames.len();
    run.omp.prompt("Print the token").await?;
    let ends = |frame: &Value| frame["type"] == "tool_execution_end";
    let end = run.omp.wait(from, "the end of a bash call", ends).await?;
    let printed = text(&end["result"]["content"][0]["text"]);
    // The sum shows that a shell really ran.
    let token = run.stage.token.trim();
    let hidden = printed.contains("token=[] sum=42") && !printed.contains(token);
    let printed = printed.replace(token, "<the token>");
    ensure(hidden, "token=[] sum=42", printed)
}

/// Sends a text to a child in mid-reply, and requires what follows its first tool result.
async fn deliver(
    cx: &Context,
    run: &mut BridgedOmp,
    method: &'static str,
    id: &str,
    then: &[&str],
) -> Outcome {
    let from = run.omp.frames.len();
    let row = run.spawn_held(cx, id).await?;
    let params = json!({"agentId": id, "text": "New orders 新しい"});
    let queued = run.client.call(cx, method, params.clone()).await;
    run.stage.sandbox.release(id)?;
    queued?;
    expect_row(cx, &row, json!({"state": "running", "parentId": "Main"}))?;
    run.omp.child_ended(from, id).await?;
    run.parked(cx, id).await?;

    let read = json!({"type": "get_subagent_messages", "subagentId": id});
    let said = dialogue(&run.omp.call(read).await?["data"]["messages"]);
    let is_result = |line: &&String| line.starts_with("toolResult");
    let after = said.iter().skip_while(|line| !is_result(line));
    let after: Vec<_> = after.filter(|line| !is_result(line)).collect();
    expect("a transcript", &json!(after), json!(then))?;
    let refusal = run.client.refused(cx, method, params, "parked");
    refusal.await.map(drop)
}

async fn steer(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let then = ["user: New orders 新しい", "assistant: <yield>"];
    deliver(cx, run, "agents.steer", "Steered", &then).await
}

async fn follow_up(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let then = [
        "assistant: Finished.",
        "user: New orders 新しい",
        "assistant: <yield>",
    ];
    deliver(cx, run, "agents.followUp", "Followed", &then).await
}

async fn kill_live(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let from = run.omp.frames.len();
    run.spawn_held(cx, "Victim").await?;
    run.kill(cx, "Victim", "live").await?;
    let gone = json!({"agent": {"id": "Victim", "state": "terminated"}});
    run.client.event(cx, gone).await?;
    // 18.1.20 says `failed` in some runs and `aborted` in others.
    let end = run.omp.child_ended(from, "Victim").await?;
    let cut_short = end["payload"]["status"] != "completed";
    ensure(cut_short, "an aborted or failed child", end)?;
    for (id, code) in [
        ("Victim", "already_terminal"),
        ("Main", "forbidden_kind"),
        ("Nobody", "unknown_agent"),
    ] {
        let params = json!({"agentId": id});
        run.client.refused(cx, "agents.kill", params, code).await?;
    }
    Ok(())
}

async fn turn_events(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.spawn_parked(cx, "Sleeper").await?;
    run.omp.state().await?;
    let from = run.omp.frames.len();
    let turn = json!({"agentId": "Sleeper", "text": "Once more"});
    run.turn(cx, turn, "second").await?;
    let row = run.parked(cx, "Sleeper").await?;
    expect_row(cx, &row, json!({"definition": "task"}))?;
    // The turn is over, so its frames come before this response.
    run.omp.state().await?;
    let frames = &run.omp.frames[from..];
    let statuses: Vec<_> = frames
        .iter()
        .filter_map(|it| lifecycle(it, "Sleeper"))
        .collect();
    let life = json!(["started", "completed"]);
    expect("a lifecycle", &json!(statuses), life)?;
    for frame in frames
        .iter()
        .filter(|it| lifecycle(it, "Sleeper").is_some())
    {
        rpc::observe_outline(cx, frame);
    }
    let reported = frames
        .iter()
        .any(|frame| frame["payload"]["progress"]["id"] == "Sleeper");
    ensure(reported, "a subagent_progress frame", "none")
}

async fn kill_turn(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.spawn_parked(cx, "Busy").await?;
    let params = json!({"agentId": "Busy", "text": "Take your time"});
    let turn = run.client.send(cx, "agents.turn", params.clone()).await;
    tokio::select! {
        held = run.stage.sandbox.held("turn") => held?,
        early = run.client.result(cx, &turn) => return Err(NoPass::failed("a turn that waits for the model", early?)),
    }
    let running = json!({"live": true, "streaming": true});
    run.client.row_once(cx, "Busy", running).await?;
    let second = run.client.refused(cx, "agents.turn", params, "busy");
    second.await?;
    run.kill(cx, "Busy", "live").await?;
    let result = run.client.result(cx, &turn).await?;
    cx.fact("exitCode", &result["exitCode"]);
    expect("a turn", &result, json!({"aborted": true}))
}

async fn nested(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let from = run.omp.frames.len();
    run.spawn_held(cx, "Parent").await?;
    let kid = run.parked(cx, "Parent.Kid").await?;
    run.stage.sandbox.release("Parent")?;
    run.omp.child_ended(from, "Parent").await?;
    run.parked(cx, "Parent").await?;
    let own = json!({"parentId": "Parent", "definition": "helper"});
    expect_row(cx, &kid, own)?;
    let turn = json!({"agentId": "Parent.Kid", "text": "Once more"});
    run.turn(cx, turn, "second").await?;
    run.parked(cx, "Parent.Kid").await?;
    // Not waited for, because on 17.3.5 it never comes.
    let reported = run
        .omp
        .frames
        .iter()
        .any(|it| lifecycle(it, "Parent.Kid").is_some());
    ensure(reported, "a subagent_lifecycle frame for it", "none")
}

/// Changes the session, and gives each child of the new one with its state and definition.
async fn enter(cx: &Context, run: &mut BridgedOmp, command: Value) -> Outcome<Value> {
    run.omp.call(command).await?;
    let session = run.omp.state().await?["sessionId"].take();
    // A probe is answered by the extension, so the sidecar has heard of the change by its end.
    let mut old = std::mem::replace(&mut run.client, run.stage.client(cx, &run.omp).await?);
    expect("hello", &run.client.hello, json!({"sessionId": session}))?;
    old.refused(cx, "agents.list", json!({}), "stale_session")
        .await?;
    let rows = run.client.children(cx).await?;
    let brief = |row: &Value| (text(&row["id"]).to_owned(), only(row, &["definition"]));
    Ok(rows.iter().map(brief).collect())
}

async fn switch(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let root = run.root().await?;
    run.spawn_held(cx, "Stayer").await?;

    let fresh = enter(cx, run, json!({"type": "new_session"})).await?;
    ensure(fresh == json!({}), "no children in a new session", fresh)?;
    let other = json!({"agentId": "Stayer"});
    let hidden = run
        .client
        .refused(cx, "agents.kill", other, "unknown_agent");
    hidden.await?;

    let back = json!({"type": "switch_session", "sessionPath": root});
    let back = enter(cx, run, back).await?;
    let named = json!({"Stayer": {"definition": "task"}});
    expect("the first session's children", &back, named)?;
    // `new_session` kills the children that run (18.2.3).
    let row = run.client.row(cx, "Stayer").await?;
    expect_row(cx, &row, json!({"state": "terminated"}))?;

    let points = run.omp.call(json!({"type": "get_branch_messages"})).await?;
    let last = items(&points["data"]["messages"]).last();
    let branch = json!({"type": "branch", "entryId": last.map(|point| &point["entryId"])});
    let branched = enter(cx, run, branch).await?;
    ensure(branched == json!({}), "no children in a branch", branched)
}

async fn shutdown(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let output = run.finish(cx).await?;
    let token = run.stage.token.as_bytes();
    let leak = if memchr::memmem::find(&output.stdout, token).is_some() {
        Some("stdout".into())
    } else if output.stderr.contains(&run.stage.token) {
        Some("stderr".into())
    } else {
        file_with(token, &run.stage.sandbox.path(""))
    };
    leak.map_or(Ok(()), |place| {
        let got = format!("the token in {}", place.display());
        Err(NoPass::failed("the token in no file or stream", got))
    })
}

fn file_with(needle: &[u8], path: &Path) -> Option<PathBuf> {
    let about = fs::symlink_metadata(path).ok()?;
    if about.is_dir() {
        let mut entries = fs::read_dir(path).ok()?.flatten();
        return entries.find_map(|entry| file_with(needle, &entry.path()));
    }
    let searched = about.is_file() && about.len() <= MAX_SEARCHED_BYTES;
    let bytes = searched.then(|| fs::read(path).ok())??;
    memchr::memmem::find(&bytes, needle).map(|_| path.to_owned())
}
