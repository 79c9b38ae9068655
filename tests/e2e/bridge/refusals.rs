//! The order of checks in each method. Most rows break a later rule too, to show which wins.

use rstest::rstest;
use serde_json::{Value, json};

use super::client::{Caller, TOKEN};
use super::rig::{Is, Rig, say, to};
use crate::rpc::inbox::assert_holds;

fn no_text() -> Value {
    json!({ "agentId": "A" })
}

fn with_agent(agent: impl Into<Value>) -> Value {
    json!({ "agentId": "A", "text": "Go on.", "agent": agent.into() })
}

#[track_caller]
fn check(method: &str, state: Is, params: Value, code: &str) {
    let mut rig = Rig::new();
    rig.child("A", state);
    let before = rig.omp.registry()["agents"].take();
    assert_holds!(rig.client.refusal(method, params), { "code": code });
    assert_eq!(
        rig.omp.registry()["agents"],
        before,
        "a refusal acts on nothing"
    );
}

#[rstest]
#[case::no_id(Is::Idle, json!({}), "bad_request")]
#[case::params_not_an_object(Is::Idle, json!(["A", "text"]), "bad_request")]
#[case::empty_id(Is::Idle, to(""), "bad_request")]
#[case::id_not_a_string(Is::Idle, json!({ "agentId": 1, "text": "x" }), "bad_request")]
#[case::id_of_513_bytes(Is::Absent, to(&"語".repeat(171)), "bad_request")]
#[case::id_of_512_bytes(Is::Absent, to(&"x".repeat(512)), "unknown_agent")]
#[case::unknown(Is::Absent, no_text(), "unknown_agent")]
#[case::the_main_agent(Is::Absent, json!({ "agentId": "Main" }), "forbidden_kind")]
#[case::an_advisor(Is::Kind("advisor"), no_text(), "forbidden_kind")]
#[case::an_unheard_of_kind(Is::Kind("daemon"), no_text(), "forbidden_kind")]
#[case::terminated(Is::Terminated, to("A"), "already_terminal")]
fn every_method_on_a_child(
    #[values("steer", "followUp", "turn", "kill")] method: &str,
    #[case] state: Is,
    #[case] params: Value,
    #[case] code: &str,
) {
    check(&format!("agents.{method}"), state, params, code);
}

#[rstest]
#[case::text_before_terminal(Is::Terminated, no_text(), "bad_request")]
#[case::text_before_parked(Is::Parked, say("A", ""), "bad_request")]
#[case::text_past_256_kib(Is::Parked, say("A", &("é".repeat(128 << 10) + "x")), "bad_request")]
#[case::parked_with_text_of_256_kib(Is::Parked, say("A", &"é".repeat(128 << 10)), "parked")]
fn a_message(
    #[values("steer", "followUp")] method: &str,
    #[case] state: Is,
    #[case] params: Value,
    #[case] code: &str,
) {
    check(&format!("agents.{method}"), state, params, code);
}

#[rstest]
#[case::terminal_before_text(Is::Terminated, no_text(), "already_terminal")]
#[case::text_before_definition(Is::Unnamed, no_text(), "bad_request")]
#[case::no_definition(Is::Unnamed, to("A"), "definition_required")]
#[case::empty_agent(Is::Parked, with_agent(""), "bad_request")]
#[case::agent_not_a_string(Is::Parked, with_agent(7), "bad_request")]
#[case::agent_of_513_bytes(Is::Parked, with_agent("x".repeat(513)), "bad_request")]
#[case::agent_of_512_bytes(Is::Parked, with_agent("x".repeat(512)), "unknown_definition")]
fn a_turn(#[case] state: Is, #[case] params: Value, #[case] code: &str) {
    check("agents.turn", state, params, code);
}

#[test]
fn persisted_must_be_a_boolean() {
    check(
        "agents.list",
        Is::Absent,
        json!({ "persisted": "yes" }),
        "bad_request",
    );
}

#[rstest]
#[case::definitions("definitions", "definitions.list", Is::Absent)]
#[case::revival("revive", "agents.turn", Is::Parked)]
#[case::steer("call", "agents.steer", Is::Running)]
#[case::live_kill("release", "agents.kill", Is::Idle)]
fn what_omp_throws_is_internal_and_passes(
    #[case] point: &str,
    #[case] method: &str,
    #[case] state: Is,
) {
    let mut rig = Rig::new();
    rig.child("A", state);
    rig.omp.host(json!({ "throw": [point] }));
    assert_holds!(rig.client.refusal(method, to("A")), { "code": "internal" });
    rig.omp.host(json!({}));
    rig.client.ask(method, to("A"));
}

#[test]
fn with_no_top_level_session_nothing_is_ready() {
    let mut rig = Rig::new();
    rig.omp.ask("fake_detach", json!({}));
    // This probe, if it is still made, comes back behind the news.
    let probe = rig.client.send("capabilities.get", json!({}));
    rig.client.reply(probe);
    assert_holds!(rig.client.refusal("agents.list", json!({})), { "code": "not_ready" });
    let mut newcomer = Caller::connect(&rig.socket());
    let refusal = newcomer.refusal("hello", json!({ "token": TOKEN }));
    assert_holds!(refusal, { "code": "not_ready" });
    assert!(newcomer.frames.rest().is_empty());
    rig.switch("fake_tree", json!({}));
    assert_holds!(rig.client.row("Main"), { "kind": "main" });
}
