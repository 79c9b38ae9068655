//! Lines, ids, authentication and the size caps.

use rstest::rstest;
use serde_json::{Value, json};

use super::client::{Caller, TOKEN};
use super::rig::{Is, Rig, say};
use crate::rpc::inbox::assert_holds;

fn hello() -> String {
    json!({ "id": "h", "method": "hello", "params": { "token": TOKEN } }).to_string()
}

fn listing(rig: &Rig, id: Value) -> String {
    json!({ "id": id, "method": "agents.list", "sessionId": rig.client.session }).to_string()
}

/// The frame, with spaces before it up to this size.
fn padded(frame: &str, bytes: usize) -> String {
    " ".repeat(bytes - frame.len()) + frame
}

#[test]
fn hello_names_the_protocol_the_session_and_omps_pid() {
    let mut rig = Rig::new();
    let session = rig.omp.state()["sessionId"].take();
    let hello = Caller::connect(&rig.socket()).hello();
    assert_holds!(hello, { "protocol": 1, "sessionId": session, "pid": rig.omp.pid() });
}

#[rstest]
#[case::wrong_token(r#"{"id":1,"method":"hello","params":{"token":"no"}}"#, json!(1), "unauthorized")]
#[case::prefix_of_the_token(r#"{"id":1,"method":"hello","params":{"token":"t0ken"}}"#, json!(1), "unauthorized")]
#[case::token_not_a_string(r#"{"id":1,"method":"hello","params":{"token":true}}"#, json!(1), "unauthorized")]
#[case::no_params(r#"{"id":"a","method":"hello"}"#, json!("a"), "unauthorized")]
#[case::another_method(&hello().replace("hello", "agents.list"), json!("h"), "unauthorized")]
#[case::no_method(r#"{"id":1}"#, json!(1), "unauthorized")]
#[case::invalid_json("{", json!(null), "bad_frame")]
#[case::not_an_object(r#"["hello"]"#, json!(null), "bad_frame")]
#[case::over_4_kib(&padded(&hello(), 4097), json!(null), "frame_too_large")]
fn a_bad_first_frame_is_answered_and_nothing_after_it(
    #[case] line: &str,
    #[case] id: Value,
    #[case] code: &str,
) {
    let rig = Rig::new();
    let mut client = Caller::connect(&rig.socket());
    client.write(format!("{line}\n{}\n", hello()));
    assert_holds!(client.frames.rest(), [{ "id": id, "error": { "code": code } }]);
}

#[rstest]
#[case::invalid_json("{", json!(null), "bad_frame")]
#[case::array("[1]", json!(null), "bad_frame")]
#[case::null("null", json!(null), "bad_frame")]
#[case::method_before_session(r#"{"id":"a","method":7}"#, json!("a"), "bad_request")]
#[case::no_session(r#"{"id":"a","method":"agents.list"}"#, json!("a"), "stale_session")]
#[case::session_before_name(r#"{"id":"a","method":"x","sessionId":"old"}"#, json!("a"), "stale_session")]
#[case::unknown_method(r#"{"id":"a","method":"x","sessionId":SESSION}"#, json!("a"), "unknown_method")]
fn a_bad_later_frame_is_answered_and_the_client_stays(
    #[case] line: &str,
    #[case] id: Value,
    #[case] code: &str,
) {
    let mut client = Rig::new();
    let client = &mut client.client;
    client.write(line.replace("SESSION", &client.session.to_string()) + "\n");
    client.sync();
    assert_holds!(client.frames.take(), [{ "id": id, "error": { "code": code } }]);
}

#[rstest]
#[case::text(json!("結 \"a\""), json!("結 \"a\""))]
#[case::fraction(json!(-1.5), json!(-1.5))]
#[case::large(json!(9_007_199_254_740_991_u64), json!(9_007_199_254_740_991_u64))]
#[case::boolean(json!(true), json!(null))]
#[case::object(json!({ "a": 1 }), json!(null))]
fn only_a_string_or_a_number_is_echoed_as_the_id(#[case] sent: Value, #[case] echoed: Value) {
    let mut rig = Rig::new();
    rig.client.write(listing(&rig, sent) + "\n");
    assert_holds!(rig.client.frames.wait(&json!({})), { "id": echoed, "ok": true });
}

#[rstest]
fn frames_may_come_split_or_together(#[values(1, 7, 4096)] piece: usize) {
    let rig = Rig::new();
    let mut client = Caller::connect(&rig.socket());
    let (first, second) = (listing(&rig, json!("結論")), listing(&rig, json!(2)));
    let bytes = format!("\n{}\r\n \n{first}\n\n{second}\n", hello());
    bytes
        .as_bytes()
        .chunks(piece)
        .for_each(|piece| client.write(piece));
    for id in [json!("h"), json!("結論"), json!(2)] {
        assert_holds!(client.frames.wait(&json!({ "id": id })), { "ok": true });
    }
    assert_holds!(client.frames.take(), []);
}

#[test]
fn a_frame_at_each_cap_is_served_even_when_pipelined() {
    let rig = Rig::new();
    let mut client = Caller::connect(&rig.socket());
    let large = padded(&listing(&rig, json!("big")), 1 << 20);
    client.write(format!("{}\n{large}\n", padded(&hello(), 4096)));
    assert_holds!(client.frames.wait(&json!({ "id": "big" })), { "ok": true });
}

#[rstest]
#[case::before_hello(false, 4096)]
#[case::after_hello(true, 1 << 20)]
fn one_byte_past_the_cap_closes_the_client(
    #[case] greeted: bool,
    #[case] cap: usize,
    #[values("", "\n")] end: &str,
) {
    let mut rig = Rig::new();
    let mut client = Caller::connect(&rig.socket());
    if greeted {
        client.hello();
    }
    client.write(padded("{}", cap + 1) + end);
    assert_holds!(client.frames.rest(), [{ "id": null, "error": { "code": "frame_too_large" } }]);
    assert_holds!(rig.client.row("Main"), { "kind": "main" });
}

#[test]
fn a_lone_surrogate_reads_as_the_replacement_character() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    let params = say("Alpha", "cut HALF here");
    let request = json!({ "id": "t", "method": "agents.turn", "sessionId": rig.client.session, "params": params });
    rig.client
        .write(request.to_string().replace("HALF", r"\ud83d") + "\n");
    assert_holds!(rig.client.frames.wait(&json!({ "id": "t" })), { "ok": true });
    assert_eq!(rig.told("Alpha")[1], "cut \u{fffd} here");
}

#[test]
fn events_go_to_every_client_that_said_hello_and_are_not_replayed() {
    let mut rig = Rig::new();
    let mut second = rig.connect();
    let mut late = Caller::connect(&rig.socket());
    rig.child("Alpha", Is::Idle);
    rig.fake("fake_host", json!({ "host": { "missing": ["read"] } }));
    let history = rig.client.history("Alpha");
    assert_ne!(history, json!([]));
    assert_eq!(second.history("Alpha"), history);
    late.hello();
    late.sync();
    assert_holds!(late.frames.take(), []);
}
