//! The field faults of RPC mode and the registry: the fake does each, and the bridge copes.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use fake_omp::shared::scenario::{Builtin, Mode};
use rstest::rstest;
use serde_json::{Value, json};

use super::inbox::assert_holds;
use super::omp::{column, text};
use crate::bridge::rig::{Rig, to};

#[rstest]
#[case::local_command("local-command", local_command)]
#[case::big_frame("big-frame", big_frame)]
#[case::dialog("dialog", dialog)]
#[case::late_reply("late-reply", late_reply)]
#[case::idle_parent("idle-parent", idle_parent)]
#[case::unscanned("unscanned", unscanned)]
#[case::kill_undone("kill-undone", kill_undone)]
#[case::no_transcript("no-transcript", no_transcript)]
#[case::nested("nested", nested)]
#[case::export_dropped("export-dropped", export_dropped)]
fn the_fake_does_it_and_the_bridge_gets_it_right(#[case] name: &str, #[case] check: fn(&mut Rig)) {
    assert_eq!(Builtin::named(name).unwrap().mode, Mode::Rpc);
    let mut rig = Rig::start(name, &[]);
    check(&mut rig);
    rig.omp.finish();
}

fn local_command(rig: &mut Rig) {
    assert_holds!(rig.omp.ask("prompt", json!({ "message": "/session" })), { "agentInvoked": false });
    assert_holds!(
        rig.omp.ask("prompt", json!({ "message": "/local now" })),
        null
    );
    assert_holds!(rig.omp.event("prompt_result"), { "agentInvoked": false });
    assert_holds!(rig.omp.state(), { "messageCount": 0 });
    assert!(
        rig.omp
            .frames
            .take()
            .iter()
            .all(|frame| frame["type"] != "agent_start")
    );
    assert_holds!(rig.client.history("Main"), []);
    assert_holds!(rig.client.row("Main"), { "streaming": false });
}

fn big_frame(rig: &mut Rig) {
    let refused = rig.omp.reply("get_state", json!({}));
    assert_holds!(refused, { "error": "RPC response exceeded the transport limit" });
    rig.omp
        .ask("negotiate_protocol", json!({ "protocolVersion": 2 }));
    let reply = rig.omp.send("get_state", json!({}));
    let mut bytes = Vec::new();
    for index in 0..7 {
        let chunk = rig.omp.event("rpc_chunk");
        assert_holds!(chunk, { "index": index, "count": 7 });
        BASE64_STANDARD
            .decode_vec(text(&chunk["data"]), &mut bytes)
            .unwrap();
        assert_eq!(chunk["byteLength"] == bytes.len(), index == 6);
    }
    let state: Value = serde_json::from_slice(&bytes).unwrap();
    assert_holds!(state, reply);
    // The bridge tells the session's id when omp's own RPC cannot.
    assert_eq!(state["data"]["sessionId"], rig.client.session);
}

fn dialog(rig: &mut Rig) {
    rig.omp.ask("prompt", json!({ "message": "/deploy" }));
    for (method, field, value, notice) in [
        (
            "select",
            "value",
            json!("staging"),
            r#"Answered: "staging""#,
        ),
        ("confirm", "cancelled", json!(true), "Answered: null"),
    ] {
        let request = rig.omp.frames.wait(&json!({ "method": method }));
        rig.client.ask("definitions.list", json!({}));
        rig.omp.state();
        assert!(
            rig.omp
                .frames
                .take()
                .iter()
                .all(|frame| frame["type"] != "prompt_result")
        );
        let answer = json!({ "type": "extension_ui_response", "id": request["id"], field: value });
        rig.omp.write(answer.to_string());
        rig.omp.frames.wait(&json!({ "message": notice }));
    }
    rig.omp.event("prompt_result");
}

fn late_reply(rig: &mut Rig) {
    rig.omp.frames.take();
    let late = rig.omp.send("get_session_stats", json!({}));
    for command in ["get_messages", "get_state", "abort"] {
        rig.omp.send(command, json!({}));
    }
    let replies = json!(rig.omp.frames.through(&json!({ "command": "abort" })));
    assert_eq!(
        column(&replies, "/command"),
        ["get_state", "get_messages", "abort"]
    );
    assert_eq!(replies[2].get("id"), None);
    rig.omp.release("late");
    rig.omp.frames.wait(&late);

    // The bridge matches omp's answers to its own calls when they overtake each other.
    rig.omp.host(json!({ "hold": ["definitions"] }));
    let slow = rig.client.send("definitions.list", json!({}));
    rig.omp.held("definitions");
    rig.client.sync();
    rig.omp.release("definitions");
    assert_ne!(rig.client.result(slow)["definitions"], json!([]));
}

fn idle_parent(rig: &mut Rig) {
    assert_holds!(rig.omp.prompt("Review it."), { "isTerminal": false });
    rig.omp.held("work");
    rig.client.sync();
    assert_holds!(rig.client.row("Main"), { "streaming": false });
    assert_holds!(rig.client.row("Alpha"), { "state": "running", "streaming": true });
    rig.omp.release("work");
    assert_holds!(rig.omp.event("agent_end"), { "isTerminal": true });
    rig.client
        .changed(json!({ "id": "Alpha", "state": "idle" }));
}

fn unscanned(rig: &mut Rig) {
    rig.omp.prompt("Save the session.");
    assert_holds!(rig.omp.ask("get_subagents", json!({})), { "subagents": [] });
    assert_holds!(rig.omp.registry(), { "agents": [{ "id": "Main" }] });
    assert_holds!(rig.client.ask("agents.list", json!({})), {
        "discovery": { "status": "complete" },
        "agents": [
            { "id": "Main" },
            { "id": "Alpha", "state": "parked", "definition": "scout" },
            { "id": "Alpha.Kid", "parentId": "Alpha" },
            { "id": "Killed", "state": "terminated" },
        ],
    });
}

fn kill_undone(rig: &mut Rig) {
    rig.omp.prompt("Save the session.");
    rig.client.ask("agents.list", json!({}));
    assert_holds!(rig.client.refusal("agents.kill", to("Alpha")), { "code": "internal" });
    assert_holds!(rig.client.row("Alpha"), { "state": "parked" });
    assert_holds!(rig.client.sync(), { "agents.kill.parked": { "reason": "runtime_failure" } });
}

fn no_transcript(rig: &mut Rig) {
    rig.omp.prompt("Review it.");
    rig.client
        .changed(json!({ "id": "Alpha", "state": "parked" }));
    // The second shows that the first did not leave the child busy.
    for _ in 0..2 {
        assert_holds!(rig.client.refusal("agents.turn", to("Alpha")), { "code": "internal" });
    }
    assert_holds!(rig.client.ask("agents.kill", to("Alpha")), { "mode": "parked" });
}

fn nested(rig: &mut Rig) {
    rig.omp.prompt("Review it.");
    assert_holds!(rig.omp.lifecycle("Alpha.Kid", "started"), { "agent": "scout" });
    rig.omp
        .ask("fake_wait", json!({ "agentId": "Alpha", "status": "idle" }));
    rig.client.sync();
    let row = json!({ "parentId": "Alpha", "definition": "scout", "state": "running" });
    assert_holds!(rig.client.row("Alpha.Kid"), row);
    rig.client.ask("agents.kill", to("Alpha"));
    assert_holds!(rig.client.row("Alpha.Kid"), { "state": "terminated" });
}

fn export_dropped(rig: &mut Rig) {
    assert!(
        rig.omp
            .warning()
            .starts_with("Noli bridge: 2 capability(ies) DISABLED")
    );
    rig.omp.prompt("Save the session.");
    assert_holds!(rig.client.ask("agents.list", json!({})), { "discovery": { "status": "complete" } });
    assert_holds!(rig.client.refusal("agents.turn", to("Alpha")), { "reason": "export_missing" });
    assert_holds!(rig.client.refusal("agents.kill", to("Alpha")), { "reason": "tool_missing" });
}
