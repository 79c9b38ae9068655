use rstest::rstest;

use super::*;
use crate::shared::recording::{Header, PerStream, TimedEvent, chunked};

const READY: &str = "{\"type\":\"ready\"}\n";

/// A recording of RPC mode. Lines that begin with `>` were sent to omp.
fn session(script: &[&str]) -> Recording {
    let mut bytes = PerStream::<Vec<u8>>::default();
    let mut events = Vec::new();
    for line in [READY].iter().chain(script) {
        let (stream, line) = match line.strip_prefix('>') {
            Some(line) => (Stream::Stdin, line),
            None => (Stream::Stdout, *line),
        };
        let line = format!("{}\n", line.trim_end());
        bytes[stream].extend(line.bytes());
        let bytes = line.len();
        events.push(Event::Chunk { stream, bytes });
    }
    events.extend([Event::StdinClosed, Event::Exited { code: 0 }]);
    let entries = (1..)
        .zip(events)
        .map(|(us, event)| TimedEvent { us, event });
    Recording {
        header: Header::of(Vec::new()),
        entries: entries.collect(),
        bytes,
    }
}

/// Stdout after `ready`, and stderr with the error at its end.
fn played(recording: &Recording, stdin: &str) -> (String, String) {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let (choice, stdin) = (CallChoice::from(recording.clone()), &mut stdin.as_bytes());
    if let Err(error) = choice.play(None, Strictness::Lenient, stdin, &mut stdout, &mut stderr) {
        stderr.extend(error.to_string().bytes());
    }
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let stdout = text(stdout);
    (stdout.strip_prefix(READY).unwrap().into(), text(stderr))
}

const PROMPT: &[&str] = &[
    r#">{"id":"a","type":"prompt","message":"hi"}"#,
    r#"{"id":"a","type":"response","command":"prompt","success":true}"#,
    r#"{"type":"agent_end","nested":{"id":"a"},"text":"\ud83d"}"#,
];

#[rstest]
#[case::same(r#""id":"a","#)]
#[case::other(r#""id":"req_17","#)]
#[case::number(r#""id":7,"#)]
#[case::none("")]
fn a_reply_carries_the_id_that_the_caller_chose(#[case] id: &str) {
    let stdin = format!("{{{id}\"type\":\"prompt\",\"message\":\"hi\"}}\n");
    let reply = PROMPT[1].replace(r#""id":"a","#, id);
    let expected = (format!("{reply}\n{}\n", PROMPT[2]), String::new());
    assert_eq!(played(&session(PROMPT), &stdin), expected);
}

#[rstest]
#[case::closed("", "command 1 of 1 should be {\"id\":\"a\",\"type\":\"prompt\"", "")]
#[case::other_type(
    "{\"id\":1,\"type\":\"abort\"}",
    "but got {\"id\":1,\"type\":\"abort\"}",
    "{\"id\":1,\"type\":\"response\",\"command\":\"abort\",\"success\":false"
)]
#[case::not_json("[oops", "but got a line that is not JSON", "\"command\":\"parse\"")]
#[case::extra(
    "{\"type\":\"prompt\"}\n{\"type\":\"abort\"}",
    "the recording has no command 2",
    "agent_end"
)]
#[case::other_field(
    "{\"type\":\"prompt\",\"message\":\"yo\"}",
    "message is \"yo\" but was recorded as \"hi\"",
    "agent_end"
)]
fn a_mismatch_is_explained(#[case] stdin: &str, #[case] said: &str, #[case] printed: &str) {
    let (stdout, stderr) = played(&session(PROMPT), stdin);
    assert!(stderr.contains(said), "{stderr}");
    assert!(stdout.contains(printed), "{stdout}");
    assert_eq!(stdout.contains("agent_end"), printed == "agent_end");
}

#[test]
fn what_a_command_caused_waits_for_it_even_before_its_reply() {
    let recording = session(&[
        r#"{"type":"working"}"#,
        r#">{"id":"a","type":"abort"}"#,
        r#"{"type":"agent_end"}"#,
        r#"{"id":"a","type":"response","command":"abort"}"#,
    ]);
    assert_eq!(played(&recording, "").0, "{\"type\":\"working\"}\n");
}

#[test]
fn commands_recorded_in_a_burst_may_come_one_by_one() {
    let reply = r#"{"id":"a","type":"response","command":"get_state"}"#;
    let recording = session(&[
        r#">{"id":"a","type":"get_state"}"#,
        r#">{"id":"b","type":"abort"}"#,
        reply,
        r#"{"id":"b","type":"response","command":"abort"}"#,
    ]);
    let (stdout, _) = played(&recording, r#"{"id":"a","type":"get_state"}"#);
    assert_eq!(stdout.trim_end(), reply);
}

#[test]
fn an_id_inside_rpc_chunks_is_mapped() {
    let chunks = |id: &str| {
        let frame = format!(r#"{{"id":"{id}","type":"response","command":"get_messages"}}"#);
        String::from_utf8(chunked::split("rpc-1", frame.as_bytes(), 16)).unwrap()
    };
    let recording = session(&[r#">{"id":"a","type":"get_messages"}"#, &chunks("a")]);
    let (stdout, _) = played(
        &recording,
        r#"{"id":"much-longer-than-before","type":"get_messages"}"#,
    );
    assert_eq!(stdout, chunks("much-longer-than-before"));
}

#[rstest]
fn a_pace_that_is_no_speed_is_refused(#[values("fast", "0", "-1", "NaN")] pace: &str) {
    assert!(speed(pace).unwrap_err().to_string().contains(PACE_VARIABLE));
}

fn stdout_alone(lines: &[&str]) -> Recording {
    let stdout = READY.to_owned() + &lines.join("\n") + "\n";
    Recording::untimed(
        Vec::new(),
        PerStream([Vec::new(), stdout.into(), Vec::new()]),
        None,
    )
}

const DIALOG: &[&str] = &[
    r#"{"type":"extension_ui_request","id":"d","method":"select"}"#,
    r#"{"type":"tool_execution_start"}"#,
    r#"{"type":"tool_execution_end"}"#,
];
const HOST_CALLS: &[&str] = &[
    r#"{"type":"host_tool_call","id":"h1","toolCallId":"a"}"#,
    r#"{"type":"host_tool_call","id":"h2","toolCallId":"b"}"#,
    r#"{"type":"tool_execution_end","toolCallId":"a"}"#,
    r#"{"type":"tool_execution_end","toolCallId":"b"}"#,
];
const WITHDRAWN: &[&str] = &[
    HOST_CALLS[0],
    r#"{"type":"host_tool_cancel","id":"x","targetId":"h1"}"#,
    HOST_CALLS[2],
];
const WITH_A_COMMAND: &[&str] = &[
    DIALOG[0],
    r#"{"id":1,"type":"response","command":"get_state"}"#,
    DIALOG[2],
];

#[rstest]
#[case::waits(DIALOG, &[], 2, "request \"d\" waits for its extension_ui_response")]
#[case::answered(DIALOG, &[("extension_ui_response", "d")], 3, "")]
#[case::another_id(DIALOG, &[("extension_ui_response", "e")], 2, "but stdin ended")]
#[case::never_answered(&DIALOG[..2], &[], 2, "")]
#[case::answered_after_the_end(&DIALOG[..2], &[("extension_ui_response", "d")], 2, "")]
#[case::one_of_two(HOST_CALLS, &[("host_tool_result", "h1")], 3, "request \"h2\" waits")]
#[case::in_any_order(HOST_CALLS, &[("host_tool_update", "h1"), ("host_tool_result", "h2"), ("host_tool_result", "h1")], 4, "")]
#[case::withdrawn(WITHDRAWN, &[], 3, "")]
#[case::command_first(WITH_A_COMMAND, &[("get_state", "s"), ("extension_ui_response", "d")], 3, "")]
#[case::answer_first(WITH_A_COMMAND, &[("extension_ui_response", "d"), ("get_state", "s")], 3, "")]
fn stdout_alone_waits_for_each_answer_that_omp_needed(
    #[case] lines: &[&str],
    #[case] sent: &[(&str, &str)],
    #[case] lines_printed: usize,
    #[case] error: &str,
) {
    let line = |(kind, id): &(&str, &str)| format!("{{\"type\":\"{kind}\",\"id\":\"{id}\"}}\n");
    let (stdout, stderr) = played(
        &stdout_alone(lines),
        &sent.iter().map(line).collect::<String>(),
    );
    assert_eq!(stdout.lines().count(), lines_printed, "{stdout}");
    assert!(
        stderr.contains(error) && stderr.is_empty() == error.is_empty(),
        "{stderr}"
    );
}
