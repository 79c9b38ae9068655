//! The schema and the fake, beside recordings of real omp.

use ompkit_protocol::schema::Schema;
use rstest::rstest;
use serde_json::{Value, json};

use super::omp::Omp;
use crate::support::{Scratch, repo};

fn recorded(name: &str) -> Vec<Value> {
    let path = repo(&format!("tests/recordings/18.2.3/rpc-{name}/stdout.jsonl"));
    let text = std::fs::read_to_string(path).unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[rstest]
fn real_frames_satisfy_the_schema(
    #[values(
        "spawn-park-turn",
        "resume-kill-parked",
        "steer-kill-switch",
        "nested-tree-branch"
    )]
    name: &str,
) {
    let frames = recorded(name);
    assert_eq!(frames[0]["type"], "ready");
    for frame in frames {
        Schema::OmpRpc.validate(&frame).unwrap();
    }
}

#[rstest]
#[case::no_verdict(json!({ "type": "response", "command": "abort" }))]
#[case::failure_without_a_reason(json!({ "type": "response", "command": "abort", "success": false }))]
#[case::state_without_a_session(json!({ "type": "response", "command": "get_state", "success": true, "data": {} }))]
#[case::a_later_base_protocol(json!({ "type": "ready", "protocolVersion": 2 }))]
#[case::chunk_without_a_place(json!({ "type": "rpc_chunk", "chunkId": "a", "data": "" }))]
#[case::select_without_options(json!({ "type": "extension_ui_request", "id": "a", "method": "select", "title": "" }))]
#[case::nameless_child(json!({ "type": "subagent_lifecycle", "payload": { "status": "started" } }))]
#[case::broken_agent_event(json!({ "type": "agent_end" }))]
#[case::broken_event_of_a_child(json!({ "type": "subagent_event", "payload": { "id": "A", "event": { "type": "agent_end" } } }))]
fn the_schema_refuses(#[case] frame: Value) {
    assert!(Schema::OmpRpc.validate(&frame).is_err());
}

/// The frames whose order does not depend on timing.
fn outline(frames: &[Value]) -> Vec<String> {
    let racy = [
        "message_update",
        "tool_execution_update",
        "extension_ui_request",
        "subagent_progress",
    ];
    let label = |frame: &Value| {
        let parts = [
            "/type",
            "/command",
            "/message/role",
            "/isTerminal",
            "/payload/status",
        ];
        let parts = parts.iter().filter_map(|pointer| frame.pointer(pointer));
        parts.map(Value::to_string).collect::<Vec<_>>().join(" ")
    };
    let steady = frames
        .iter()
        .filter(|frame| !racy.iter().any(|kind| frame["type"] == *kind));
    steady
        .filter(|frame| frame["payload"]["status"] != "started")
        .map(label)
        .collect()
}

#[test]
fn a_spawn_gives_the_frames_that_real_omp_gave() {
    let scratch = Scratch::new();
    let mut command = super::omp::command(&scratch, "idle-parent");
    let mut omp = Omp::start(command.env("FAKE_OMP_VERSION", "18.2.3"));
    omp.send("set_subagent_subscription", json!({ "level": "progress" }));
    omp.send("prompt", json!({ "message": "Review it." }));
    let mut frames = omp.frames.through(&json!({ "type": "agent_end" }));
    omp.release("work");
    frames.extend(omp.frames.through(&json!({ "type": "agent_end" })));
    omp.send("get_state", json!({}));
    frames.extend(omp.finish().frames);
    assert_eq!(outline(&frames), outline(&recorded("spawn-park-turn")));
}
