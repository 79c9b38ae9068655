use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rstest::rstest;

use super::source::read_call;
use super::*;
use crate::shared::recording::{PerStream, Recording};

const START: &str = r#"{"type":"agent_start"}"#;
const PROMPT: &str = r#"{"type":"message_end","message":{"role":"user","content":"Go."}}"#;
const DELTA: &str = r#"{"type":"message_update","assistantMessageEvent":{"type":"text_delta","contentIndex":0,"delta":"é\n"}}"#;
const CALL: &str = r#"{"type":"message_end","message":{"role":"assistant","content":[{"type":"toolCall","id":"c","name":"bash","arguments":{"command":"ls"}}],"stopReason":"toolUse"}}"#;
const RESULT: &str = r#"{"type":"message_end","message":{"role":"toolResult","toolCallId":"c","toolName":"bash","content":"a"}}"#;
const ANSWER: &str =
    r#"{"type":"message_end","message":{"role":"assistant","content":"Yes.","stopReason":"stop"}}"#;
const END: &str = r#"{"type":"agent_end","messages":[],"isTerminal":true}"#;
const READY: &str = r#"{"type":"ready"}"#;
const COMMAND: &str = r#"{"id":"a","type":"get_state"}"#;
const RESPONSE: &str = r#"{"id":"a","type":"response","command":"get_state","success":true}"#;
const DIALOG: &str =
    r#"{"type":"extension_ui_request","id":"d","method":"confirm","title":"Sure?"}"#;
const CHILD: &str = r#"{"type":"subagent_lifecycle","payload":{"id":"Kid","status":"started"}}"#;
const CHILDS_DELTA: &str = r#"{"type":"subagent_event","payload":{"id":"Kid","event":{"type":"message_update","assistantMessageEvent":{"type":"text_delta","contentIndex":0,"delta":"Hm. "}}}}"#;
const CHUNK: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"a\"b"},"messageId":"m"}}}"#;

fn read(stdout: &str, detail: Detail, exit: Option<Exit>) -> Timeline {
    let streams = PerStream([Vec::new(), stdout.into(), Vec::new()]);
    read_call(
        "call",
        &Recording::untimed(Vec::new(), streams, exit),
        detail,
        &mut |_| {},
    )
}

fn view(lines: &[&str]) -> String {
    read(&(lines.join("\n") + "\n"), Detail::Brief, None).view(Style::default())
}

#[rstest]
#[case::sound(&[START, PROMPT, CALL, RESULT, ANSWER, END], Some(Exit::Code(0)), &[])]
#[case::answered(&[READY, COMMAND, RESPONSE], None, &[])]
#[case::dialog_in_stdout_alone(&[READY, START, DIALOG, ANSWER, END], None, &[])]
#[case::no_agent_end(&[START, ANSWER], None, &["no-agent-end"])]
#[case::ends_on_tool(&[START, CALL, END], None, &["no-result", "ends-on-tool"])]
#[case::unfinished(&[DELTA], None, &["unfinished", "no-agent-end"])]
#[case::early_end(&[START, CALL, RESULT, END, START, ANSWER, END], None, &["early-agent-end"])]
#[case::second_prompt(&[START, ANSWER, END, START, PROMPT, ANSWER, END], None, &[])]
#[case::cut(&[START, ANSWER, r#"{"type":"turn_end","mess"#, END], None, &["cut-line"])]
#[case::noise(&[START, "loaded", ANSWER, END], None, &["stdout-noise"])]
#[case::glue(&[START, "\x1b[0m{\"type\":\"turn_start\"}", ANSWER, END], None, &["stdout-noise"])]
#[case::surrogate(&[r#"{"type":"notice","message":"\ud83d"}"#], None, &["unicode"])]
#[case::no_response(&[READY, COMMAND], None, &["no-response"])]
#[case::no_id(&[READY, COMMAND, r#"{"type":"response","command":"get_state"}"#], None, &["late-reply"])]
#[case::dialog(&[READY, COMMAND, DIALOG, RESPONSE], None, &["dialog"])]
#[case::abandoned(&[READY, CHILD], None, &["subagent-abandoned"])]
#[case::killed(&[START, ANSWER, END], Some(Exit::Signal(9)), &["killed"])]
#[case::not_saved(&[START, ANSWER, END], Some(Exit::Code(1)), &["answer-not-saved"])]
fn each_fault_is_marked_and_nothing_else(
    #[case] lines: &[&str],
    #[case] exit: Option<Exit>,
    #[case] expected: &[&str],
    #[values(Detail::Brief, Detail::Frames)] detail: Detail,
) {
    let timeline = read(&(lines.join("\n") + "\n"), detail, exit);
    let names: Vec<_> = timeline.all_marks().map(|mark| &mark.name).collect();
    assert_eq!(names, expected);
}

#[rstest]
#[case::prefix(|line: &str| format!("2027-01-02 12:00:00 [{{x}}] < {line}"))]
#[case::field(|line: &str| format!(r#"{{"at":1,"frame":{line}}}"#))]
#[case::string(|line: &str| serde_json::json!({"at": 1, "line": line}).to_string())]
#[case::crlf(|line: &str| format!("{line}\r"))]
fn a_log_reads_like_its_frames(#[case] logged: fn(&str) -> String) {
    let lines = [READY, COMMAND, RESPONSE, START, PROMPT, DELTA, ANSWER, END];
    assert_eq!(
        view(&lines.map(logged).each_ref().map(String::as_str)),
        view(&lines)
    );
}

#[test]
fn what_is_not_known_is_shown() {
    let update = r#"{"type":"message_update","assistantMessageEvent":{"type":"audio_delta"}}"#;
    let block =
        r#"{"type":"message_end","message":{"role":"assistant","content":[{"type":"audio"}]}}"#;
    let role = r#"{"type":"message_end","message":{"role":"critic"}}"#;
    let shown = view(&[START, r#"{"type":"agent_pause"}"#, update, block, role]);
    for part in [
        "agent_pause",
        "audio_delta",
        r#"{"type":"audio"}"#,
        "critic",
    ] {
        assert!(shown.contains(part), "{shown}");
    }
}

#[test]
fn a_brief_timeline_holds_no_more_for_more_deltas() {
    let held = |count| {
        let pair = format!("{DELTA}\n{{\"type\":\"later_delta\"}}\n");
        format!("{:?}", read(&pair.repeat(count), Detail::Brief, None)).len()
    };
    assert!(held(6000).abs_diff(held(3000)) < 10);
}

#[rstest]
fn no_cut_shows_a_part_of_a_secret(#[values(0, 590, 595, 7670, 8185)] before: usize) {
    let text = format!("{} sk-{} \x1b[2J", "é".repeat(before / 2), "Zq7".repeat(12));
    let frame =
        serde_json::json!({"type": "message_end", "message": {"role": "user", "content": text}});
    let shown = view(&[&frame.to_string()]);
    assert!(
        !shown.contains(['Z', '\x1b']) && shown.contains("prompt"),
        "{shown}"
    );
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_fast_path_agrees_with_a_full_parse_and_no_line_is_lost(
        lines in prop::collection::vec(prop::sample::select(&[
            START, PROMPT, DELTA, CALL, RESULT, ANSWER, END, READY, COMMAND, RESPONSE, DIALOG, CHILD, CHILDS_DELTA, CHUNK,
            r#"{"type":"message_start","message":{"role":"assistant"}}"#, r#"{"type":"turn_start"}"#,
            r#"{"type":"turn_end","message":{"role":"assistant"}}"#, "noise", r#"{"type":"new"}"#,
        ][..]), 1..24),
        cut in 0..40usize,
    ) {
        let text = format!("{READY}\n{}\n", lines.join("\n"));
        let text = &text[..text.floor_char_boundary(text.len().saturating_sub(cut)).max(READY.len())];
        let (brief, whole) = (read(text, Detail::Brief, None), read(text, Detail::Frames, None));
        prop_assert_eq!(brief.view(Style::default()), whole.view(Style::default()));
        let mut placed: Vec<_> = whole.rows.iter().flat_map(|row| row.frames.clone()).collect();
        placed.sort_unstable();
        prop_assert_eq!(placed, (0..text.lines().count()).collect::<Vec<_>>());
    }
}
