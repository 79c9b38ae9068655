//! Steer, follow-up, turn and kill, and their races. A race holds the host at a named point.

use rstest::rstest;
use serde_json::{Value, json};

use super::rig::{Is, Rig, say, to};
use crate::rpc::inbox::assert_holds;

/// Sends a request on `Alpha`, and returns once it waits inside omp at `point`.
fn held_at(rig: &mut Rig, point: &str, method: &str) -> u64 {
    rig.omp.host(json!({ "hold": [point] }));
    let id = rig.client.send(method, to("Alpha"));
    rig.omp.held(point);
    id
}

#[test]
fn a_steer_overtakes_a_follow_up() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Running);
    for (method, text) in [("agents.followUp", "Later."), ("agents.steer", "A remark.")] {
        assert_holds!(rig.client.ask(method, say("Alpha", text)), { "queued": true });
    }
    rig.omp.release("work");
    rig.omp.lifecycle("Alpha", "completed");
    assert_eq!(rig.told("Alpha")[1..], ["A remark.", "Later."]);
}

#[test]
fn a_steer_starts_an_idle_child() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    rig.client.frames.take();
    rig.client.ask("agents.steer", say("Alpha", "Now wait."));
    rig.client
        .changed(json!({ "id": "Alpha", "state": "running", "streaming": true }));
    rig.omp.release("work");
    rig.client
        .changed(json!({ "id": "Alpha", "state": "idle", "streaming": false }));
    assert_eq!(rig.told("Alpha")[1], "Now wait.");
}

#[rstest]
fn a_message_waits_for_a_child_that_is_starting(#[values("steer", "followUp")] method: &str) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Starting);
    assert_holds!(rig.client.row("Alpha"), { "state": "running", "live": false });
    let message = rig.client.send(&format!("agents.{method}"), to("Alpha"));
    rig.client.sync();
    rig.omp.release("attach");
    assert_holds!(rig.client.result(message), { "queued": true });
}

#[rstest]
#[case::yields("Go on.", json!({ "output": "{\n  \"answer\": \"done\"\n}", "exitCode": 0, "aborted": false }))]
#[case::gives_up("Now give up.", json!({ "exitCode": 0, "aborted": true }))]
fn a_turn_gives_the_childs_result(
    #[values(Is::Idle, Is::Parked)] state: Is,
    #[case] text: &str,
    #[case] result: Value,
) {
    let mut rig = Rig::new();
    rig.child("Alpha", state);
    assert_holds!(rig.client.ask("agents.turn", say("Alpha", text)), result);
    assert_holds!(rig.client.row("Alpha"), { "state": "idle", "live": true });
    assert_eq!(rig.told("Alpha")[1..], [text]);
}

#[test]
fn a_turn_shows_in_omps_own_subagent_events() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    rig.omp.frames.take();
    rig.client.ask("agents.turn", to("Alpha"));
    rig.omp.lifecycle("Alpha", "started");
    assert_holds!(rig.omp.lifecycle("Alpha", "completed"), { "agent": "task" });
}

#[test]
fn a_turn_on_a_running_child_waits_for_that_run() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Running);
    let turn = rig.client.send("agents.turn", say("Alpha", "Next."));
    rig.client.sync();
    assert_eq!(rig.told("Alpha").len(), 1);
    rig.omp.release("work");
    assert_holds!(rig.client.result(turn), { "exitCode": 0 });
    assert_eq!(rig.told("Alpha").last().unwrap(), "Next.");
    assert_holds!(rig.client.ask("agents.usage", to("Alpha")), { "toolCalls": 2 });
}

#[rstest]
fn a_child_has_one_bridge_turn_at_a_time(#[values("definitions", "revive")] point: &str) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    rig.child("Beta", Is::Parked);
    let first = held_at(&mut rig, point, "agents.turn");
    let rival = json!({ "agentId": "Alpha", "text": "Me too.", "agent": "made-up" });
    assert_holds!(rig.connect().refusal("agents.turn", rival), { "code": "busy" });
    let other = rig.client.send("agents.turn", to("Beta"));
    rig.omp.release(point);
    rig.client.result(first);
    rig.client.result(other);
    rig.client.ask("agents.turn", say("Alpha", "Again."));
    assert_eq!(rig.told("Alpha")[1..], ["Go on.", "Again."]);
}

#[test]
fn a_turn_outlives_its_client_and_then_frees_the_child() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    rig.client.send("agents.turn", say("Alpha", "Now wait."));
    rig.omp.held("work");
    rig.client = rig.connect();
    assert_holds!(rig.client.refusal("agents.turn", to("Alpha")), { "code": "busy" });
    rig.omp.release("work");
    rig.omp.lifecycle("Alpha", "completed");
    rig.client.sync();
    assert_holds!(rig.client.ask("agents.turn", to("Alpha")), { "exitCode": 0 });
}

#[rstest]
#[case::running(Is::Running, "live")]
#[case::idle(Is::Idle, "live")]
#[case::parked(Is::Parked, "parked")]
pub(super) fn a_kill_shows_at_once_and_lasts(#[case] state: Is, #[case] mode: &str) {
    let mut rig = Rig::new();
    rig.child("Alpha", state);
    assert_holds!(rig.client.ask("agents.kill", to("Alpha")), { "killed": true, "mode": mode });
    let dead = json!({ "id": "Alpha", "state": "terminated", "live": false, "streaming": false });
    assert_holds!(rig.client.row("Alpha"), dead);
    rig.restart();
    rig.client.ask("agents.list", json!({}));
    assert_holds!(rig.client.row("Alpha"), dead);
}

#[test]
fn a_parked_child_is_killed_without_being_revived() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    rig.client.frames.take();
    rig.client.ask("agents.kill", to("Alpha"));
    assert_holds!(rig.client.history("Alpha"), [{ "state": "terminated", "live": false }]);
}

#[test]
fn a_child_that_is_starting_can_be_killed() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Starting);
    assert_holds!(rig.client.ask("agents.kill", to("Alpha")), { "killed": true });
    rig.fake("fake_release", json!({ "gate": "attach" }));
    assert_holds!(rig.client.row("Alpha"), { "state": "terminated", "live": false });
}

#[test]
fn a_kill_during_a_turn_aborts_the_turn() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    let turn = rig.client.send("agents.turn", say("Alpha", "Now wait."));
    rig.omp.held("work");
    rig.client.sync();
    assert_holds!(rig.client.ask("agents.kill", to("Alpha")), { "mode": "live" });
    assert_holds!(rig.client.result(turn), { "aborted": true, "exitCode": 1 });
}

#[test]
fn a_kill_is_busy_while_a_turn_revives_the_child() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    let turn = held_at(&mut rig, "revive", "agents.turn");
    assert_holds!(rig.client.refusal("agents.kill", to("Alpha")), { "code": "busy" });
    rig.omp.release("revive");
    assert_holds!(rig.client.result(turn), { "aborted": false });
}

#[test]
fn a_parked_kill_is_busy_if_the_child_came_alive_meanwhile() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    let kill = held_at(&mut rig, "call", "agents.kill");
    rig.omp.on("fake_revive", "Alpha");
    rig.omp.release("call");
    assert_holds!(rig.client.error(kill), { "code": "busy" });
    assert_holds!(rig.client.row("Alpha"), { "state": "idle", "live": true });
    assert_holds!(rig.client.sync(), { "agents.kill.parked": { "available": true } });
}

#[test]
fn a_steer_finds_that_the_child_parked_meanwhile() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    let steer = held_at(&mut rig, "call", "agents.steer");
    rig.omp.on("fake_park", "Alpha");
    rig.omp.release("call");
    assert_holds!(rig.client.error(steer), { "code": "parked" });
}

#[rstest]
#[case::turn_finding_its_definition("definitions", "agents.turn")]
#[case::turn("call", "agents.turn")]
#[case::kill("call", "agents.kill")]
fn a_call_is_stale_if_the_session_changed_meanwhile(#[case] point: &str, #[case] method: &str) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    let request = held_at(&mut rig, point, method);
    rig.omp.ask("new_session", json!({}));
    rig.omp.release(point);
    assert_holds!(rig.client.error(request), { "code": "stale_session" });
    assert_holds!(rig.omp.registry(), { "agents": [{}, { "id": "Alpha", "status": "parked" }] });
}

#[rstest]
fn a_call_never_acts_on_a_later_child_with_the_same_id(#[values("turn", "kill")] method: &str) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    let request = held_at(&mut rig, "call", &format!("agents.{method}"));
    rig.omp.on("fake_register", "Alpha");
    rig.omp.release("call");
    rig.client.error(request);
    assert_holds!(rig.client.row("Alpha"), { "state": "parked" });
}
