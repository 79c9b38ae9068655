//! Authentication, framing and the limits.

use ompkit_protocol::bridge::limits;
use rstest::rstest;

use super::*;

const HELLO: &str = r#"{"id":1,"method":"hello","params":{"token":"s3cret"}}"#;

#[rstest]
#[case::wrong_token(HELLO.replace("s3cret", "s3creT") + "\n", "unauthorized")]
#[case::prefix_of_the_token(HELLO.replace("s3cret", "s3c") + "\n", "unauthorized")]
#[case::another_method(HELLO.replace("hello", "agents.list") + "\n", "unauthorized")]
#[case::not_json(HELLO.replace('}', "") + "\n", "bad_frame")]
#[case::an_array("[\"hello\"]\n".into(), "bad_frame")]
#[case::no_newline_yet(" ".repeat(limits::HELLO_FRAME_BYTES + 1), "frame_too_large")]
fn a_bad_first_frame_ends_the_connection(#[case] bytes: String, #[case] code: &str) {
    let mut rig = Rig::new();
    let stranger = rig.connect();
    rig.bytes(bytes);
    rig.bytes(format!("\n{HELLO}\n"));
    assert_eq!(rig.codes(), [code]);
    assert_eq!(rig.closed, [stranger]);
    assert!(rig.calls.is_empty() && rig.core.next_deadline().is_none());
}

#[rstest]
#[case::no_method(r#"{"id":1}"#.into(), "bad_request")]
#[case::no_session(r#"{"method":"nonsense"}"#.into(), "stale_session")]
#[case::another_session(r#"{"method":"agents.list","sessionId":"b"}"#.into(), "stale_session")]
#[case::no_such_method(r#"{"id":[],"method":"nonsense","sessionId":"a"}"#.into(), "unknown_method")]
#[case::not_an_object("7".into(), "bad_frame")]
#[case::nested_to_the_limit(nested(limits::NESTING), "bad_request")]
#[case::nested_past_it(nested(limits::NESTING + 1), "bad_frame")]
#[case::nested_past_the_stack(nested(100_000), "bad_frame")]
fn a_bad_later_frame_does_not(#[case] line: String, #[case] code: &str) {
    let mut rig = Rig::new();
    rig.bytes(format!("\r\n{line}\r\n"));
    assert_eq!(rig.codes(), [code]);
    assert!(rig.closed.is_empty());
}

fn nested(depth: usize) -> String {
    format!(
        "{{\"x\":{}{}}}",
        "[".repeat(depth - 1),
        "]".repeat(depth - 1)
    )
}

#[test]
fn a_long_request_behind_hello_is_served_after_it_and_no_event_comes_first() {
    let mut rig = Rig::new();
    rig.connect();
    rig.bytes(format!("{HELLO}\n"));
    rig.ask(
        "agents.steer",
        json!({ "agentId": "Parked", "text": "x".repeat(limits::HELLO_FRAME_BYTES) }),
    );
    rig.change(child("Live", 2, "idle"));
    assert!(rig.frames("event").is_empty());
    rig.reply(Outcome::Probed {
        probe: Probe::default(),
    });
    assert_eq!(rig.codes(), ["ok", "parked"]);
}

#[test]
fn hello_has_a_deadline_and_does_not_hang_on_a_stalled_omp() {
    let mut rig = Rig::new();
    let silent = rig.connect();
    rig.connect();
    rig.bytes(format!("{HELLO}\n"));
    rig.pass(limits::PROBE_TIME);
    assert_eq!((rig.codes(), rig.closed.len()), (vec!["ok".into()], 0));
    rig.pass(limits::HELLO_TIME);
    rig.client = silent;
    assert_eq!(rig.codes(), ["unauthorized"]);
    assert_eq!(
        (&rig.closed[..], rig.core.next_deadline()),
        (&[silent][..], None)
    );
}

#[test]
fn without_a_session_hello_is_not_ready_and_closes_the_connection() {
    let mut rig = Rig::new();
    rig.host(&FromHost::Adopt {
        session_id: None,
        root: None,
        probe: Probe::default(),
        rows: vec![],
    });
    rig.ask("agents.list", json!({}));
    assert_eq!(rig.codes(), ["not_ready"]);
    let refused = rig.connect();
    rig.bytes(format!("{HELLO}\n{HELLO}\n"));
    let probe = Probe::default();
    rig.reply(Outcome::Probed { probe });
    assert_eq!(rig.codes(), ["not_ready"]);
    assert_eq!(
        (&rig.closed[..], rig.core.next_deadline()),
        (&[refused][..], None)
    );

    // omp has a session again, but the bridge hears of it only after the client has spoken.
    rig.connect();
    rig.bytes(format!("{HELLO}\n"));
    rig.adopt("b", probe, vec![]);
    rig.reply(Outcome::Probed { probe });
    assert_eq!(rig.codes(), ["ok"]);
}

#[test]
fn past_the_limit_a_stranger_makes_room_and_otherwise_the_newcomer_is_refused() {
    let mut rig = Rig::new();
    let stranger = rig.connect();
    for _ in 1..limits::CONNECTIONS {
        rig.connect();
        rig.bytes(format!("{HELLO}\n"));
    }
    assert_eq!(rig.closed, [stranger]);
    let late = rig.connect();
    assert_eq!(rig.codes(), ["busy"]);
    assert_eq!(rig.closed, [stranger, late]);
}

#[test]
fn requests_in_flight_are_limited_for_each_client_and_time_out() {
    let mut rig = Rig::new();
    for _ in 0..=limits::IN_FLIGHT {
        rig.act("agents.steer", "Live");
    }
    assert_eq!(rig.codes(), ["busy"]);
    rig.pass(limits::CALL_TIME);
    assert_eq!(rig.codes(), ["internal"; limits::IN_FLIGHT]);
    rig.reply(Outcome::Done);
    rig.act("agents.steer", "Live");
    assert!(rig.codes().is_empty());
}

#[test]
fn a_client_that_has_closed_its_half_still_gets_its_answer() {
    let mut rig = Rig::new();
    rig.act("agents.steer", "Live");
    rig.core.handle_end(rig.client);
    rig.reply(Outcome::Done);
    assert_eq!(rig.codes(), ["ok"]);
    assert_eq!(rig.closed, [rig.client]);
}

#[rstest]
#[case::not_json("s3cret")]
#[case::wrong_field(r#"{"type":"init","version":"s3cret"}"#)]
#[case::later_version(r#"{"type":"init","version":2,"token":"s3cret","dir":"/b","pid":1}"#)]
#[case::empty_token(r#"{"type":"init","version":1,"token":"","dir":"/b","pid":1}"#)]
fn a_damaged_link_ends_the_start_and_later_only_warns(#[case] line: &str) {
    let mut rig = Rig::new();
    let mut fresh = Core::new(rig.now);
    for core in [&mut fresh, &mut rig.core] {
        core.handle_host(format!("{line}\n{line}\n").as_bytes(), rig.now);
    }
    assert!(
        matches!(fresh.poll_output(), Some(Output::Fail(why)) if why.contains("ompkit extension") && !why.contains(TOKEN))
    );
    rig.drain();
    assert!(matches!(&rig.warnings[..], [text] if !text.contains(TOKEN)));
}
