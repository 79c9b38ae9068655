//! The `rpc` suite: what a client of `omp --mode rpc` relies on.

mod omp_client;

use serde_json::{Value, json};

use crate::alarm::check::{Check, Context};
use crate::alarm::observation::catalogue::CATALOGUE;
use crate::alarm::observe::catalogue_in;
use crate::client::expect;
use crate::client::frame::label;
use crate::client::frame::{dialogue, items, only, shallow, text};
use crate::client::rpc::{RpcClient, lifecycle};
use crate::client::{NoPass, Outcome, ensure};
use crate::host::sandbox::Sandbox;
use crate::suites::sequence::Sequence;

/// The case without which no other in RPC mode shows anything.
pub(super) const STARTS: &str = "rpc/ready";

const SCENARIO: &str = include_str!("rpc/scenario.toml");
const GREETING: &str = "こんにちは, world.";

struct RpcOmp {
    omp: RpcClient,
    sandbox: Sandbox,
}

impl AsMut<RpcClient> for RpcOmp {
    fn as_mut(&mut self) -> &mut RpcClient {
        &mut self.omp
    }
}

pub(super) fn checks() -> [Check; 2] {
    [sequence(), omp_client::check()]
}

#[rustfmt::skip]
fn sequence() -> Check {
    Sequence::new()
        .case("rpc/ready", "the first frame names the protocols and their limits", observed(ready))
        .case("rpc/bad-input", "a bad line and an unknown command are refused, and omp goes on", observed(bad_input))
        .case("rpc/negotiation", "protocol 2 is accepted and an unknown one is not", observed(negotiation))
        .case("rpc/chunks", "a frame past the limit comes in chunks on protocol 2", observed(chunks))
        .case("rpc/state", "get_state names the session and the model", observed(state))
        .case("rpc/prompt", "a prompt is acknowledged, streamed and kept", observed(prompt))
        .case("rpc/queue", "steer and follow_up wait for the reply, in that order", observed(queue))
        .case("rpc/abort", "abort ends a reply in mid-stream", observed(abort))
        .case("rpc/sessions", "new_session, switch_session and branch change the session", observed(sessions))
        .case("rpc/subagents", "a child's start, progress, end and messages are reported", observed(subagents))
        .case("rpc/exit", "closing stdin gives exit 0", observed(exit))
        .on(open)
}

/// `step`, with every frame that it reads observed.
fn observed(
    step: impl AsyncFn(&Context, &mut RpcOmp) -> Outcome + Copy,
) -> impl AsyncFn(&Context, &mut RpcOmp) -> Outcome + Copy {
    async move |cx: &Context, run: &mut RpcOmp| {
        let outcome = step(cx, run).await;
        run.omp.observe(cx);
        outcome
    }
}

async fn open(cx: &Context) -> Outcome<RpcOmp> {
    let sandbox = cx.sandbox(SCENARIO).await?;
    let mut command = sandbox.omp();
    command.args(["--mode", "rpc"]);
    let omp = RpcClient::start(cx.spawn(&sandbox, command)?).await?;
    Ok(RpcOmp { omp, sandbox })
}

/// Observes the outline of a frame, down to the fields of its `data` or `payload`.
pub(super) fn observe(cx: &Context, frame: &Value) {
    let mut frame = shallow(frame, 2);
    // A child's label comes from a request of its own, at any time or never (17.3.5).
    if let Some(Value::Object(payload)) = frame.get_mut("payload") {
        payload.remove("description");
    }
    cx.shape("rpc", &label(&frame), &frame);
}

/// For baselines of format 1: the agent's own events in order. Notices and responses land anywhere among them.
fn observe_run(cx: &Context, frames: &[Value]) {
    let own = |frame: &&Value| {
        let families = ["agent_", "turn_", "message_", "tool_"];
        families
            .iter()
            .any(|family| text(&frame["type"]).starts_with(family))
    };
    let mut events: Vec<_> = frames.iter().filter(own).cloned().collect();
    for event in &mut events {
        if event["type"] == "message_update" {
            // Both are the message as it stands when the frame is written, which may be later.
            for copy in ["/message", "/assistantMessageEvent/partial"] {
                if let Some(message) = event.pointer_mut(copy) {
                    *message = only(message, &["role"]);
                }
            }
        }
    }
    cx.events("rpc", &events);
}

impl RpcOmp {
    async fn call(&mut self, cx: &Context, command: Value) -> Outcome<Value> {
        let mut response = self.omp.call(command).await?;
        observe(cx, &response);
        Ok(response["data"].take())
    }

    async fn agent_end(&mut self, from: usize) -> Outcome<Value> {
        let ends = |frame: &Value| frame["type"] == "agent_end";
        let end = self.omp.wait(from, "agent_end", ends).await?;
        self.omp.come_to_rest().await?;
        Ok(end)
    }

    /// Prompts, and returns once the reply's text has come and the rest is held at `gate`.
    async fn prompt_until(&mut self, message: &str, gate: &str) -> Outcome<usize> {
        let from = self.omp.frames.len();
        let prompt = json!({"type": "prompt", "message": message});
        self.omp.call(prompt).await?;
        let streams = |frame: &Value| frame["assistantMessageEvent"]["type"] == "text_delta";
        self.omp.wait(from, "a text_delta", streams).await?;
        self.sandbox.held(gate).await?;
        Ok(from)
    }

    /// Asks for a response past the limit of one frame: the refusal repeats the level.
    async fn oversize(&mut self) -> Outcome<(String, Value)> {
        let limit = self.omp.frames[0]["maxFrameBytes"].as_u64();
        let limit = limit.filter(|&limit| limit <= 64 << 20);
        let limit = limit.ok_or_else(|| NoPass::failed("maxFrameBytes", &self.omp.frames[0]))?;
        // Three bytes each, so that a chunk ends inside a character.
        let level = "結".repeat(limit as usize / 3 + 1);
        let command = json!({"type": "set_subagent_subscription", "level": level});
        Ok((level, self.omp.request(command).await?))
    }
}

async fn ready(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let first = &run.omp.frames[0];
    observe(cx, first);
    for limit in ["maxFrameBytes", "maxReassembledFrameBytes"] {
        cx.fact(limit, &first[limit]);
    }
    let versions = items(&first["supportedProtocolVersions"]);
    cx.names("protocols", versions.iter().map(Value::to_string));
    let ready = json!({"type": "ready", "protocolVersion": 1});
    expect("a first frame", first, ready)
}

async fn bad_input(cx: &Context, run: &mut RpcOmp) -> Outcome {
    for (line, command) in [
        ("{not json", "parse"),
        (r#"{"id":"x","type":"no_such_command"}"#, "no_such_command"),
    ] {
        let from = run.omp.frames.len();
        run.omp.process.send(format!("{line}\n"));
        let responds = |frame: &Value| frame["type"] == "response";
        let response = run.omp.wait(from, "a refusal", responds).await?;
        observe(cx, &response);
        let refusal = json!({"command": command, "success": false});
        expect("a response", &response, refusal)?;
    }
    let (_, response) = run.oversize().await?;
    observe(cx, &response);
    cx.of_wording(ensure(
        text(&response["error"]).contains("transport limit"),
        "a refusal of a frame past the limit of protocol 1",
        response,
    ))
}

async fn negotiation(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let negotiate =
        |version: u32| json!({"type": "negotiate_protocol", "protocolVersion": version});
    let refusal = run.omp.request(negotiate(999)).await?;
    observe(cx, &refusal);
    let agreed = run.call(cx, negotiate(2)).await?;
    expect("a response", &refusal, json!({"success": false}))?;
    expect("an agreement", &agreed, json!({"protocolVersion": 2}))
}

async fn chunks(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let from = run.omp.frames.len();
    let (level, response) = run.oversize().await?;
    let whole = text(&response["error"]).ends_with(&level);
    ensure(whole, "the whole of a long response", &response)?;
    let frames = run.omp.frames[from..].iter();
    let chunks: Vec<_> = frames
        .filter(|frame| frame["type"] == "rpc_chunk")
        .collect();
    ensure(chunks.len() > 1, "rpc_chunk frames", "one long line")?;
    for (index, chunk) in chunks.iter().enumerate() {
        observe(cx, chunk);
        let header = json!({
            "chunkId": chunks[0]["chunkId"],
            "index": index,
            "count": chunks.len(),
            "byteLength": response.to_string().len(),
        });
        let got = only(chunk, &["chunkId", "index", "count", "byteLength"]);
        expect("a chunk", &got, header)?;
    }
    Ok(())
}

async fn state(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let state = run.call(cx, json!({"type": "get_state"})).await?;
    cx.stream(CATALOGUE, catalogue_in(&state));
    let model = only(&state["model"], &["id", "provider", "api", "contextWindow"]);
    cx.shape("rpc", "model", &model);
    let state = shallow(&state, 1);
    let idle = json!({"isStreaming": false, "messageCount": 0, "queuedMessageCount": 0});
    expect("a state", &state, idle)?;
    let named = format!("_{}.jsonl", text(&state["sessionId"]));
    let file = &state["sessionFile"];
    ensure(text(file).ends_with(&named), format!("…{named}"), file)
}

async fn prompt(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let from = run.omp.frames.len();
    let prompt = json!({"type": "prompt", "message": "Say hello"});
    run.call(cx, prompt).await?;
    let end = run.agent_end(from).await?;
    observe_run(cx, &run.omp.frames[from..]);

    let events = run.omp.frames[from..].iter();
    let deltas: String = events
        .map(|it| text(&it["assistantMessageEvent"]["delta"]))
        .collect();
    ensure(deltas == GREETING, format!("deltas of {GREETING}"), deltas)?;
    let said = json!(["user: Say hello", format!("assistant: {GREETING}")]);
    let ended = json!(dialogue(&end["messages"]));
    expect("agent_end", &ended, said.clone())?;
    let kept = run.call(cx, json!({"type": "get_messages"})).await?;
    expect("get_messages", &json!(dialogue(&kept["messages"])), said)?;
    let last = json!({"type": "get_last_assistant_text"});
    let last = run.call(cx, last).await?;
    expect("the last text", &last, json!({"text": GREETING}))
}

async fn queue(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let from = run.prompt_until("Work slowly", "queue").await?;
    for (kind, message) in [("follow_up", "One more thing"), ("steer", "Change course")] {
        run.call(cx, json!({"type": kind, "message": message}))
            .await?;
    }
    let state = run.omp.state().await?;
    run.sandbox.release("queue")?;
    let end = run.agent_end(from).await?;
    observe_run(cx, &run.omp.frames[from..]);

    let busy = json!({"isStreaming": true, "queuedMessageCount": 2});
    expect("a state", &shallow(&state, 1), busy)?;
    let said = json!([
        "user: Work slowly",
        "assistant: Working.",
        "user: Change course",
        "assistant: Steered.",
        "user: One more thing",
        "assistant: Followed up.",
    ]);
    expect("one run", &json!(dialogue(&end["messages"])), said)
}

async fn abort(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let from = run.prompt_until("Never finish", "abort").await?;
    run.call(cx, json!({"type": "abort"})).await?;
    let end = run.agent_end(from).await?;
    observe_run(cx, &run.omp.frames[from..]);
    let messages = json!([{"role": "user"}, {"role": "assistant", "stopReason": "aborted"}]);
    expect("agent_end", &end, json!({"messages": messages}))?;
    let state = shallow(&run.omp.state().await?, 1);
    expect("a state", &state, json!({"isStreaming": false}))
}

async fn sessions(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let brief = |state: Value| only(&state, &["sessionId", "sessionFile", "messageCount"]);
    let first = brief(run.omp.state().await?);
    let elsewhere = |state: &Value, messages: u32| {
        let moved = ["sessionId", "sessionFile"]
            .iter()
            .all(|name| state[name] != first[name]);
        ensure(moved, format!("a session other than {first}"), state)?;
        expect("a state", state, json!({"messageCount": messages}))
    };

    let done = run.call(cx, json!({"type": "new_session"})).await?;
    expect("new_session", &done, json!({"cancelled": false}))?;
    elsewhere(&brief(run.omp.state().await?), 0)?;

    let switch = json!({"type": "switch_session", "sessionPath": first["sessionFile"]});
    run.call(cx, switch).await?;
    let back = brief(run.omp.state().await?);
    // Not the count: a reloaded session lacks its aborted reply (18.2.3).
    let same = only(&first, &["sessionId", "sessionFile"]);
    expect("the first session", &back, same)?;

    let points = run.call(cx, json!({"type": "get_branch_messages"})).await?;
    let second = &points["messages"][1];
    cx.shape("rpc", "branch point", second);
    let branch = json!({"type": "branch", "entryId": second["entryId"]});
    let done = run.call(cx, branch).await?;
    let unsent = json!({"text": "Work slowly", "cancelled": false});
    expect("branch", &done, unsent)?;
    elsewhere(&brief(run.omp.state().await?), 2)
}

async fn subagents(cx: &Context, run: &mut RpcOmp) -> Outcome {
    let from = run.omp.frames.len();
    let subscribe = json!({"type": "set_subagent_subscription", "level": "events"});
    run.call(cx, subscribe).await?;
    run.omp.prompt("Spawn a child").await?;
    run.sandbox.held("child").await?;
    run.agent_end(from).await?;
    let speaks = |frame: &Value| frame["payload"]["event"]["message"]["role"] == "assistant";
    run.omp.wait(from, "the child's reply", speaks).await?;
    let resting = run.omp.frames.len();
    let listed = run.call(cx, json!({"type": "get_subagents"})).await?;
    run.sandbox.release("child")?;
    let ended = run.omp.child_ended(from, "Alpha").await?;

    let running = json!([{"id": "Alpha", "agent": "task", "status": "running"}]);
    expect("get_subagents", &listed["subagents"], running)?;
    let frames = &run.omp.frames[from..];
    let statuses: Vec<_> = frames
        .iter()
        .filter_map(|it| lifecycle(it, "Alpha"))
        .collect();
    let life = json!(["started", "completed"]);
    expect("a lifecycle", &json!(statuses), life)?;
    observe(cx, &ended);
    for kind in ["subagent_lifecycle", "subagent_progress", "subagent_event"] {
        let first = frames.iter().find(|frame| frame["type"] == kind);
        let first = first.ok_or_else(|| NoPass::failed(format!("a {kind} frame"), "none"))?;
        observe(cx, first);
    }

    let woken = |frame: &Value| frame["message"]["customType"] == "async-result";
    let notice = run.omp.wait(from, "the child's result", woken).await?;
    let delivered = notice["message"]["content"]
        .to_string()
        .contains("forty-two");
    ensure(delivered, "the child's answer in the notice", &notice)?;
    run.agent_end(resting).await?;
    let read = json!({"type": "get_subagent_messages", "subagentId": "Alpha"});
    let said = dialogue(&run.call(cx, read).await?["messages"]);
    let yielded = said.contains(&"assistant: Answering.<yield>".into());
    ensure(yielded, "the child's yield", said.join("\n"))
}

async fn exit(_: &Context, run: &mut RpcOmp) -> Outcome {
    run.omp.finish().await.map(drop)
}
