//! What omp says beside the answer, in streams and saved sessions that 18.2.3 wrote.

use rstest::rstest;
use serde_json::{Value, json};

use super::{capture, extract, fixture, recording, without};

/// The stream as omp wrote it, in another spelling, or with fewer of the events that repeat a message.
fn respelt(name: &str, how: &str) -> String {
    let stream = fixture(name);
    match how {
        "as written" => stream,
        "spaced" => stream.replace("\n{", "\n{ "),
        dropped => without(&stream, dropped),
    }
}

#[rstest]
fn the_model_that_answered_is_named(#[values("as written", "spaced", "retry_fallback")] how: &str) {
    let turn = extract(respelt("model-fallback", how));
    assert_eq!(turn["model"], "spare/m2");
    assert_eq!(turn.warnings(), ["model_fallback", "retried"]);
    turn.assert_says("warnings", "began on mock/m1, and spare/m2 took over");
}

#[rstest]
fn an_advisors_note_reaches_the_caller(#[values("as written", "spaced")] how: &str) {
    let turn = extract(respelt("advisor-blocker", how));
    assert_eq!(
        [&turn["text"], &turn["status"]],
        ["Safe to merge.", "complete"]
    );
    let note = json!({"note": "The tests were never run.", "severity": "blocker", "advisor": null});
    assert_eq!(turn["advice"], json!([note]));
    assert_eq!(
        turn["warnings"],
        json!(["advisor: blocker: The tests were never run."])
    );
}

#[rstest]
#[case::several(
    r#""notes":[{"note":"Typo.","advisor":"Style"},{"#,
    &["advisor: nit from Style: Typo.", "advisor: blocker: The tests"],
)]
#[case::only_as_text(r#""later":[{"#, &["advisor: blocker: <advisory"])]
fn other_shapes_of_advice(#[case] notes: &str, #[case] warnings: &[&str]) {
    let turn = extract(fixture("advisor-blocker").replace(r#""notes":[{"#, notes));
    assert_eq!(turn.warnings().len(), warnings.len());
    for warning in warnings {
        turn.assert_says("warnings", warning);
    }
}

#[rstest]
fn a_subagents_tokens_are_told_apart_and_counted_once(
    #[values(
        "as written",
        "spaced",
        "message_end",
        "tool_execution_end",
        "agent_end"
    )]
    how: &str,
) {
    let turn = extract(respelt("subagent-usage", how));
    let tokens = |usage: &Value| json!([usage["input"], usage["output"]]);
    assert_eq!(tokens(&turn["usage"]), json!([200, 20]));
    assert_eq!(tokens(&turn["subagent_usage"]), json!([50_000, 4000]));
    let kid = json!({"id": "Kid", "status": "completed", "error": null, "model": "mock/m1", "tokens": 54_000, "cost": 0.0, "usage": turn["subagent_usage"]});
    assert_eq!(turn["subagents"], json!([kid]));
}

#[test]
fn a_subagent_in_the_background_has_only_its_totals() {
    let turn = extract(recording("subagent-async"));
    let counter = json!({"id": "Counter", "status": "completed", "error": null, "model": "mock/m1", "tokens": 110, "cost": 0.0, "usage": null});
    assert_eq!(turn["subagents"], json!([counter]));
    assert_eq!(turn["subagent_usage"], json!(null));
}

#[test]
fn commentary_is_usable_with_a_warning() {
    let turn = extract(fixture("commentary-only"));
    assert_eq!(turn["text"], "I will look at the lock file next.");
    assert_eq!(
        (&turn["status"], turn.warnings()),
        (&json!("complete"), vec!["commentary"])
    );
}

fn phased(text: &str, phase: &str) -> Value {
    json!({"type": "text", "text": text, "textSignature": json!({"v": 1, "phase": phase}).to_string()})
}

fn narration(text: &str) -> Value {
    json!({"type": "thinking", "thinking": text, "thinkingSignature": "s", "narration": true})
}

#[rstest]
#[case::answer_after_commentary(json!([[phased("A", "commentary"), phased("B", "final_answer")]]), "B", &[])]
#[case::in_two_messages(json!([[phased("A", "commentary")], [phased("B", "final_answer")]]), "B", &[])]
#[case::two_answers(json!([[phased("A", "final_answer"), phased("B", "final_answer")]]), "B", &["split_answer"])]
#[case::commentary_last(json!([[phased("A", "final_answer"), phased("B", "commentary")]]), "B", &["split_answer", "commentary"])]
#[case::opaque_signature(json!([[{"type": "text", "text": "A", "textSignature": "commentary"}]]), "A", &[])]
#[case::narration(json!([[narration("A")]]), "A", &[])]
#[case::unsigned_narration(json!([[{"type": "thinking", "thinking": "A", "narration": true}]]), "A", &[])]
#[case::narration_last(json!([[{"type": "text", "text": "A"}, narration("B")]]), "B", &["split_answer"])]
#[case::thought(json!([[narration("A"), {"type": "thinking", "thinking": "B", "thinkingSignature": "s", "narration": false}]]), "A", &[])]
fn a_block_is_read_by_its_marks(
    #[case] messages: Value,
    #[case] text: &str,
    #[case] warnings: &[&str],
) {
    let plain = recording("plain");
    let template = plain.lines().rfind(|line| line.contains("message_end"));
    let template: Value = serde_json::from_str(template.unwrap()).unwrap();
    let end = |content| {
        let mut event = template.clone();
        event["message"]["content"] = Value::clone(content);
        format!("{event}\n")
    };
    let turn = extract(messages.as_array().unwrap().iter().map(end).collect());
    assert_eq!((&turn["text"], &*turn.warnings()), (&json!(text), warnings));
}

#[test]
fn a_saved_session_reads_like_its_stream() {
    let (saved, streamed) = (fixture("session-file"), fixture("subagent-usage"));
    let saved = extract(saved);
    assert_eq!(saved["text"], "One.");
    assert_eq!(saved.0, extract(streamed).0);
}

/// The ids of the prompt and of the answer in the saved session.
const PROMPT: &str = "27443e8b";
const ANSWER: &str = "17c0c959";

fn said(id: &str, parent: &str, role: &str, text: &str) -> Value {
    let message =
        json!({"role": role, "content": [{"type": "text", "text": text}], "stopReason": "stop"});
    json!({"type": "message", "id": id, "parentId": parent, "message": message})
}

#[rstest]
#[case::next_turn(&[said("u", ANSWER, "user", "More?"), said("a", "u", "assistant", "Two.")], "Two.", "complete", &[])]
#[case::asked_again(&[said("a", PROMPT, "assistant", "Two.")], "Two.", "complete", &[])]
#[case::back_on_the_first_branch(
    &[said("a", PROMPT, "assistant", "Two."), json!({"type": "label", "id": "l", "parentId": ANSWER})],
    "One.", "complete", &[],
)]
#[case::not_yet_answered(&[said("u", ANSWER, "user", "More?")], "", "incomplete", &[])]
#[case::its_own_parent(&[said("a", "a", "assistant", "Two.")], "Two.", "complete", &[])]
#[case::advised(
    &[json!({"type": "custom_message", "id": "c", "parentId": ANSWER, "customType": "advisor", "details": {"notes": [{"note": "No."}]}})],
    "One.", "complete", &["advisor"],
)]
fn a_saved_session_gives_the_last_turn_of_its_active_branch(
    #[case] entries: &[Value],
    #[case] text: &str,
    #[case] status: &str,
    #[case] warnings: &[&str],
) {
    let more: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
    let turn = extract(fixture("session-file") + &more);
    assert_eq!([&turn["text"], &turn["status"]], [text, status]);
    assert_eq!(turn.warnings(), warnings);
}

fn side_call(id: &str, parent: &str, purpose: &str) -> Value {
    json!({"type": "model_usage", "id": id, "parentId": parent, "purpose": purpose, "usage": {"input": 5}})
}

#[test]
fn a_side_call_is_counted_apart() {
    let turn = extract(capture("session-side-call"));
    assert_eq!(
        [&turn["usage"]["input"], &turn["side_usage"]["input"]],
        [700, 700]
    );
    let call =
        json!({"purpose": "auto-thinking", "model": "openai/gpt-5", "usage": turn["side_usage"]});
    assert_eq!(turn["side_calls"], json!([call]));
}

#[rstest]
#[case::after_the_answer(&[side_call("s", ANSWER, "judge"), side_call("t", "s", "find")], "One.", &["judge", "find"])]
#[case::begun_earlier_in_the_turn(&[side_call("s", PROMPT, "ttsr")], "One.", &["ttsr"])]
#[case::for_the_next_prompt(
    &[
        side_call("s", ANSWER, "judge"),
        side_call("t", "s", "auto-thinking"),
        said("u", "t", "user", "More?"),
        said("a", "u", "assistant", "Two."),
        side_call("late", PROMPT, "ttsr"),
    ],
    "Two.", &["auto-thinking"],
)]
fn a_side_call_belongs_to_one_turn_and_moves_no_branch(
    #[case] entries: &[Value],
    #[case] text: &str,
    #[case] purposes: &[&str],
) {
    let more: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
    let turn = extract(fixture("session-file") + &more);
    assert_eq!(turn["text"], text);
    let calls = turn["side_calls"].as_array().unwrap().iter();
    assert_eq!(
        calls.map(|call| &call["purpose"]).collect::<Vec<_>>(),
        purposes
    );
    assert_eq!(turn["side_usage"]["input"], 5 * purposes.len());
}

#[rstest]
#[case::saved(
    "session-side-call",
    r#""text":"medium"#,
    r"\n\n[Session persistence truncated large content]",
    "500,000"
)]
#[case::in_a_frame(
    "rpc-busy-follow-up-abort",
    r#""text":"Checking."#,
    r"\n…[899176 chars elided for RPC frame]",
    "protocol 2"
)]
fn a_text_that_omp_shortened_has_a_warning(
    #[case] name: &str,
    #[case] text: &str,
    #[case] mark: &str,
    #[case] says: &str,
) {
    let turn = extract(capture(name).replace(text, &format!("{text}{mark}")));
    assert_eq!(turn.warnings(), ["shortened"]);
    turn.assert_says("warnings", says);
}
