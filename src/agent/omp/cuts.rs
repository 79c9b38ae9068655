//! A stream that is cut at any byte never passes off an earlier note as the finished answer.

use rstest::rstest;

use crate::agent::{AgentKind, Status, WarningKind, extract};

const TOOL_LOOP: &str = include_str!("../../../tests/recordings/18.2.3/tool-loop/stdout.jsonl");
const SAVED: &str = include_str!("../../../tests/fixtures/agents/omp-18.2.3/session-file.jsonl");
const OPENCODE: &str = include_str!("../../../tests/fixtures/agents/opencode-1.19.5/length.jsonl");

/// The start and the end, without its line feed, of the last line that has `part`.
fn last_line(stream: &str, part: &str) -> (usize, usize) {
    let at = stream.rfind(part).unwrap();
    let start = stream[..at].rfind('\n').map_or(0, |end| end + 1);
    (start, at + stream[at..].find('\n').unwrap())
}

fn without(stream: &str, event: &str) -> String {
    let lines = stream.split_inclusive('\n');
    lines.filter(|line| !line.contains(event)).collect()
}

const REPLY_END: &str = r#"{"type":"message_end","message":{"role":"assistant""#;

#[rstest]
#[case::as_recorded(TOOL_LOOP.into(), "turn_start", "")]
#[case::with_a_line_feed_added(TOOL_LOOP.into(), "turn_start", "\n")]
#[case::without_turn_start(without(TOOL_LOOP, "turn_start"), "message_start", "")]
fn omp_cut_at_every_byte(#[case] stream: String, #[case] opener: &str, #[case] added: &str) {
    let (asked_again, _) = last_line(&stream, opener);
    let (_, answered) = last_line(&stream, REPLY_END);
    for cut in 0..=stream.len() {
        let bytes = [&stream.as_bytes()[..cut], added.as_bytes()].concat();
        let output = extract(AgentKind::Omp, &bytes[..]).unwrap();
        if cut >= answered {
            assert_eq!(output.status, Status::Complete, "cut at {cut}");
            assert_eq!(output.text, "The command printed hi.");
        } else if cut > asked_again {
            assert_eq!(output.status, Status::Incomplete, "cut at {cut}");
        } else {
            let warned = output.warns(WarningKind::EndedOnTool);
            assert!(!output.usable || warned, "cut at {cut}");
        }
    }
}

#[test]
fn a_saved_session_cut_at_every_byte() {
    let (_, answered) = last_line(SAVED, r#""text":"One.""#);
    for cut in 0..=SAVED.len() {
        let output = extract(AgentKind::Omp, &SAVED.as_bytes()[..cut]).unwrap();
        let answer = (cut >= answered).then_some("One.");
        assert_eq!(output.answer(), answer, "cut at {cut}");
    }
}

#[test]
fn opencode_cut_at_every_byte_of_its_last_step() {
    let (step, _) = last_line(OPENCODE, "step_start");
    for cut in step + 1..OPENCODE.trim_end().len() {
        let output = extract(AgentKind::Opencode, &OPENCODE.as_bytes()[..cut]).unwrap();
        assert_eq!(output.status, Status::Incomplete, "cut at {cut}");
    }
}
