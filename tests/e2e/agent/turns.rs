//! Which turn is read from an input that holds several, and whether omp let it finish.

use base64::prelude::{BASE64_STANDARD, Engine};
use rstest::rstest;
use serde_json::{Value, json};

use super::{before, capture, extract, recording, without};

/// Four prompts, of which the second is refused and the third a follow-up; `/session`; and a last one
/// that is aborted.
fn busy_log() -> String {
    capture("rpc-busy-follow-up-abort")
}

fn up_to_the_follow_up() -> String {
    before(&busy_log(), "command_output")
}

fn two_prompts() -> String {
    capture("rpc-second-prompt-empty")
}

fn first_prompt() -> String {
    before(&two_prompts(), r#"{"id":"b""#)
}

fn with(stream: String, frames: &[Value]) -> String {
    frames
        .iter()
        .fold(stream, |all, frame| format!("{all}{frame}\n"))
}

fn accepted(command: &str) -> Value {
    json!({"type": "response", "command": command, "success": true})
}

fn refused() -> Value {
    json!({"type": "response", "command": "prompt", "success": false, "error": "No API key"})
}

/// As a client sees it that has asked for `agent_end` alone.
fn only_run_ends(log: &str) -> String {
    let events = ["message_", "turn_", "agent_start"].map(|start| format!(r#"{{"type":"{start}"#));
    events
        .iter()
        .fold(log.into(), |log, event| without(&log, event))
}

#[rstest]
#[case::one_prompt(first_prompt(), "Approved.", "complete", 100)]
#[case::the_second_gets_nothing(two_prompts(), "", "empty", 400)]
#[case::the_second_is_only_accepted(with(first_prompt(), &[accepted("prompt")]), "", "incomplete", 0)]
#[case::the_second_is_refused(with(first_prompt(), &[refused()]), "", "failed", 0)]
#[case::refused_after_its_acceptance(with(first_prompt(), &[accepted("prompt"), refused()]), "", "failed", 0)]
#[case::another_command_follows(with(first_prompt(), &[accepted("abort")]), "Approved.", "complete", 100)]
#[case::a_follow_up_in_the_same_run(up_to_the_follow_up(), "Second.", "complete", 100)]
#[case::a_follow_up_still_queued(before(&before(&up_to_the_follow_up(), "turn_start"), "turn_end"), "", "incomplete", 0)]
#[case::only_agent_end(only_run_ends(&up_to_the_follow_up()), "Second.", "complete", 100)]
#[case::aborted(busy_log(), "Checking.", "failed", 100)]
fn an_rpc_log_gives_the_turn_of_its_last_prompt(
    #[case] log: String,
    #[case] text: &str,
    #[case] status: &str,
    #[case] input: u64,
    #[values(false, true)] spaced: bool,
) {
    let turn = extract(if spaced {
        log.replace("\n{", "\n{ ")
    } else {
        log
    });
    assert_eq!([&turn["text"], &turn["status"]], [text, status]);
    assert_eq!(turn["usage"]["input"].as_u64().unwrap_or(0), input);
    assert_eq!((turn.warnings(), &turn["earlier"]), (vec![], &json!([])));
}

#[rstest]
#[case::a_slash_command(before(&busy_log(), r#"{"id":"e""#), "ran the last prompt as a command")]
#[case::an_extension_throws(
    with(first_prompt(), &[json!({"type": "extension_error", "extensionPath": "a.ts", "event": "agent_end", "error": "boom"})]),
    "the extension a.ts failed: boom",
)]
fn an_rpc_log_has_notices_of_its_own(#[case] log: String, #[case] says: &str) {
    let turn = extract(log);
    assert_eq!(
        (&turn["status"], turn.warnings()),
        (&json!("complete"), vec!["notice"])
    );
    turn.assert_says("warnings", says);
}

#[test]
fn the_session_of_an_rpc_log_is_that_of_the_turn() {
    let log = up_to_the_follow_up();
    let state = log.lines().find(|line| line.contains("get_state")).unwrap();
    let mut state: Value = serde_json::from_str(state).unwrap();
    let id = std::mem::replace(&mut state["data"]["sessionId"], "next".into());
    let mut switched = accepted("new_session");
    switched["data"] = json!({"cancelled": false});
    assert_eq!(extract(with(log, &[switched, state]))["session"], id);
}

#[rstest]
#[case::whole(None, "complete", &[])]
#[case::one_is_lost(Some(1), "incomplete", &["cut_line"])]
fn a_frame_in_chunks_is_put_together(
    #[case] lost: Option<usize>,
    #[case] status: &str,
    #[case] warnings: &[&str],
) {
    let answer = "結論 ".repeat(160_000);
    let log = before(&first_prompt(), "turn_end");
    let end = log.lines().last().unwrap().replace("Approved.", &answer);
    let pieces = end.as_bytes().chunks(256 << 10);
    let count = pieces.len();
    let chunk = |(index, piece)| {
        let data = BASE64_STANDARD.encode(piece);
        json!({"type": "rpc_chunk", "chunkId": "rpc-1", "index": index, "count": count, "byteLength": end.len(), "data": data})
    };
    let kept = pieces.enumerate().filter(|(index, _)| Some(*index) != lost);
    let chunks: Vec<Value> = kept.map(chunk).collect();
    let turn = extract(with(before(&log, "message_end"), &chunks));
    assert_eq!(
        (&turn["status"], &*turn.warnings()),
        (&json!(status), warnings)
    );
    assert_eq!(turn["text"] == answer, lost.is_none());
}

#[test]
fn in_print_mode_a_second_prompt_is_not_given_the_first_ones_answer() {
    let turn = extract(recording("stdin-and-argv").replace("Two.", " "));
    assert_eq!([&turn["text"], &turn["status"]], ["", "empty"]);
    assert_eq!(turn["earlier"], json!(["One."]));
}

#[rstest]
#[case::a_skill("skill-prompt", "user", "", "incomplete")]
#[case::a_peer("collab-prompt", "user", "", "incomplete")]
#[case::a_skill_that_omp_loaded("skill-prompt", "agent", "The tests pass.", "complete")]
#[case::any_other_message("note", "user", "The tests pass.", "complete")]
fn a_saved_prompt_need_not_be_a_user_message(
    #[case] kind: &str,
    #[case] from: &str,
    #[case] text: &str,
    #[case] status: &str,
) {
    let session = capture("session-skill-unanswered").replace("skill-prompt", kind);
    let turn = extract(session.replace(r#""user","id""#, &format!(r#""{from}","id""#)));
    assert_eq!([&turn["text"], &turn["status"]], [text, status]);
}

fn max_time() -> String {
    recording("max-time-tool")
}

fn tool_succeeds(stream: String) -> String {
    let stream = stream.replace("Command aborted", "Done");
    stream.replace(r#""isError":true"#, r#""isError":false"#)
}

#[rstest]
#[case::aborted(max_time(), "cut_short")]
#[case::aborted_and_no_agent_end(before(&max_time(), "agent_end"), "cut_short")]
#[case::only_in_agent_end(without(&max_time(), r#""message":{"role":"toolResult""#), "cut_short")]
#[case::the_tool_ends_at_the_deadline(tool_succeeds(max_time()), "cut_short")]
#[case::saved(capture("session-max-time"), "cut_short")]
#[case::saved_after_the_tool_ends(tool_succeeds(capture("session-max-time")), "cut_short")]
#[case::no_agent_end(before(&tool_succeeds(max_time()), "agent_end"), "ended_on_tool")]
#[case::a_failure_and_no_agent_end(before(&max_time().replace("Command aborted", "exit 1"), "agent_end"), "ended_on_tool")]
#[case::a_subagent_yields(tool_succeeds(max_time()).replace(r#""bash""#, r#""yield""#), "ended_on_tool")]
fn a_run_that_omp_ends_at_a_tool_is_not_usable(#[case] stream: String, #[case] status: &str) {
    let turn = extract(stream);
    assert_eq!(turn["status"], status);
    assert_ne!(turn["text"], "");
    assert_eq!(turn["error"].is_string(), status == "cut_short");
}

#[rstest]
#[case::unclosed("think-tag-unclosed", "", "cut_short")]
#[case::closed("think-tag-in-prose", "", "complete")]
#[case::real_thinking(
    "think-tag-unclosed",
    r#""thinkingSignature":"reasoning_content","#,
    "complete"
)]
fn a_reply_that_ends_in_a_thinking_tag_is_not_usable(
    #[case] name: &str,
    #[case] signature: &str,
    #[case] status: &str,
) {
    let block = r#"{"type":"thinking","#;
    let turn = extract(recording(name).replace(block, &format!("{block}{signature}")));
    assert_eq!(turn["status"], status);
}
