//! The `bridge` suite's cases on a child's output and usage, in each of its states.

use serde_json::{Value, json};

use super::bridged::{BridgedOmp, expect_disabled};
use crate::alarm::check::Context;
use crate::client::frame::items;
use crate::client::{Outcome, ensure, expect};

const CHILD: &str = "Reader";

/// Small, so that every reading takes several pages.
const PAGE: usize = 2;

/// What the scenario has the child say, as far as `replies` of the model go.
fn transcript(replies: usize) -> Value {
    let all = [
        json!({"role": "user"}),
        json!({"role": "assistant", "blocks": [
            {"type": "thinking", "text": "考え中"},
            {"type": "text", "text": "調べます。"},
            {"type": "toolCall", "name": "bash"},
        ]}),
        json!({"role": "tool", "tool": "bash", "isError": false}),
        json!({"role": "assistant", "blocks": [{"text": "Done."}, {"name": "yield"}]}),
        json!({"role": "tool", "tool": "yield", "isError": false}),
    ];
    json!(all[..1 + 2 * replies])
}

/// Reads the child's messages and usage, which must leave it in `state`.
async fn read(cx: &Context, run: &mut BridgedOmp, state: &str, replies: usize) -> Outcome {
    let mut messages = Vec::new();
    loop {
        let params = json!({"agentId": CHILD, "offset": messages.len(), "limit": PAGE});
        let page = run.client.call(cx, "agents.output", params).await?;
        cx.shape("bridge", "agents.output", &page);
        let more = items(&page["messages"]);
        messages.extend_from_slice(more);
        let next = (page["total"] != messages.len()).then_some(messages.len());
        let sound = (1..=PAGE).contains(&more.len()) && page["nextOffset"] == json!(next);
        ensure(sound, "a page that leads to the next", &page)?;
        if next.is_none() {
            break;
        }
    }
    let messages = Value::from(messages);
    expect("messages", &messages, transcript(replies))?;
    let store = run.stage.sandbox.path("home");
    let discreet = !messages.to_string().contains(&*store.to_string_lossy());
    ensure(discreet, "no storage path", messages)?;

    let child = json!({"agentId": CHILD});
    let usage = run.client.call(cx, "agents.usage", child).await?;
    let (input, output) = [(300, 20), (700, 25)][replies - 1];
    let tokens = json!({"input": input, "output": output, "total": input + output});
    let sums = json!({"requests": replies, "toolCalls": replies, "tokens": tokens});
    expect("a usage", &usage, sums)?;

    let row = run.client.row(cx, CHILD).await?;
    let unchanged = json!({"state": state, "live": state == "running"});
    expect("a row", &row, unchanged)
}

pub(super) async fn live(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.spawn_held(cx, CHILD).await?;
    let features = run.client.call(cx, "features.get", json!({})).await?;
    expect_disabled(&features["features"], &[], "")?;
    read(cx, run, "running", 1).await
}

pub(super) async fn parked(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.stage.sandbox.release(CHILD)?;
    run.parked(cx, CHILD).await?;
    read(cx, run, "parked", 2).await
}

pub(super) async fn restored(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    // A tap would hide the sidecar's death from omp, which a later case needs it to see.
    run.stage.untap()?;
    run.resume(cx, &[]).await?;
    run.client.call(cx, "agents.list", json!({})).await?;
    read(cx, run, "parked", 2).await
}

pub(super) async fn terminated(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    run.kill(cx, CHILD, "parked").await?;
    read(cx, run, "terminated", 2).await
}
