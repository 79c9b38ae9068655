//! The `rpc` suite: the cases in `cases/rpc-suite.toml`, and what is observed beside their frames.

mod omp_client;

use std::collections::BTreeSet;
use std::io;

use serde_json::Value;

use super::case::{CaseFile, RunResult};
use crate::alarm::check::{Check, Context};
use crate::alarm::observation::catalogue::CATALOGUE;
use crate::alarm::observe::catalogue_in;
use crate::client::frame::{items, label, only, shallow, text};
use crate::client::rpc::PROBE;
use crate::host::sandbox::Calls;

const SUITE: &str = "rpc";
const CASES: &str = include_str!("cases/rpc-suite.toml");

/// The case without which no other in RPC mode shows anything.
pub(super) const STARTS: &str = "rpc/ready";

/// The most text that is sent to get past omp's limit of one frame.
const MAX_OVERSIZE_BYTES: u64 = 64 << 20;

pub(super) fn checks() -> io::Result<Vec<Check>> {
    let file = CaseFile::parse(SUITE, CASES, Calls::Run)?;
    let sequence = Check::group(&file.cases(SUITE), async move |cx: &Context| {
        let sandbox = file.sandbox(cx).await?;
        file.play_sequence(cx, &sandbox, SUITE, |run| observe(cx, run))
            .await
    });
    Ok(vec![sequence, omp_client::check()])
}

fn observe(cx: &Context, run: RunResult<'_>) {
    let frames: Vec<_> = run.frames.iter().filter(|it| it["id"] != PROBE).collect();
    let Some(first) = frames.first() else { return };
    if run.case == STARTS {
        for limit in ["maxFrameBytes", "maxReassembledFrameBytes"] {
            cx.fact(limit, &first[limit]);
        }
        let versions = items(&first["supportedProtocolVersions"]);
        cx.names("protocols", versions.iter().map(Value::to_string));
        let limit = first["maxFrameBytes"].as_u64().unwrap_or_default();
        // Three bytes each, so that a chunk ends inside a character.
        let oversize = "結".repeat(limit.min(MAX_OVERSIZE_BYTES) as usize / 3 + 1);
        run.placeholders.define("oversize", oversize.into());
    } else if run.case == "rpc/state" {
        let state = frames.iter().find(|it| it["command"] == "get_state");
        cx.stream(CATALOGUE, catalogue_in(&state.unwrap_or(first)["data"]));
    }
    observe_outlines(cx, &frames);
}

/// Observes the outline of a frame, down to the fields of its `data` or `payload`.
pub(super) fn observe_outline(cx: &Context, frame: &Value) {
    let mut frame = shallow(frame, 2);
    // A child's label comes from a request of its own, at any time or never (17.3.5).
    if let Some(Value::Object(payload)) = frame.get_mut("payload") {
        payload.remove("description");
    }
    cx.shape(SUITE, &label(&frame), &frame);
}

/// What a baseline of format 1 may hold of a case: the agent's events in order, and other frames apart.
fn observe_outlines(cx: &Context, frames: &[&Value]) {
    let (mut events, mut seen) = (Vec::new(), BTreeSet::new());
    for &frame in frames {
        let kind = text(&frame["type"]);
        let families = ["agent_", "turn_", "message_", "tool_"];
        if families.iter().any(|family| kind.starts_with(family)) {
            events.push(without_snapshots(frame));
        } else if seen.insert(kind) || !matches!(kind, "subagent_progress" | "subagent_event") {
            observe_outline(cx, frame);
        }
        if frame["command"] == "get_state" {
            let names = ["id", "provider", "api", "contextWindow"];
            cx.shape(SUITE, "model", &only(&frame["data"]["model"], &names));
        } else if frame["command"] == "get_branch_messages" {
            cx.shape(SUITE, "branch point", &frame["data"]["messages"][1]);
        }
    }
    cx.events(SUITE, &events);
}

/// An update has the message as it stands when the frame is written, which may be later.
fn without_snapshots(event: &Value) -> Value {
    let mut event = event.clone();
    if event["type"] == "message_update" {
        for copy in ["/message", "/assistantMessageEvent/partial"] {
            if let Some(message) = event.pointer_mut(copy) {
                *message = only(message, &["role"]);
            }
        }
    }
    event
}
