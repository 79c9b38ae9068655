//! What omp says beside the answer, in streams and saved sessions that 18.2.3 wrote.

use rstest::rstest;
use serde_json::{Value, json};

use super::{Turn, fixture};
use crate::support::{OMPKIT, Scratch, repo};

fn extract(stream: String) -> Turn {
    Turn::of(
        Scratch::new()
            .run(OMPKIT)
            .args(["extract", "--json"])
            .write_stdin(stream),
    )
}

/// The stream as omp wrote it, in another spelling, or with fewer of the events that repeat a message.
fn respelt(name: &str, how: &str) -> String {
    let stream = fixture(name);
    let lines = stream.split_inclusive('\n');
    match how {
        "as written" => stream.clone(),
        "spaced" => lines.map(|line| line.replacen('{', "{ ", 1)).collect(),
        dropped => lines.filter(|line| !line.contains(dropped)).collect(),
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
    (warnings.iter()).for_each(|warning| turn.assert_says("warnings", warning));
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
    let kid = json!({"id": "Kid", "model": "mock/m1", "tokens": 54_000, "cost": 0.0, "usage": turn["subagent_usage"]});
    assert_eq!(turn["subagents"], json!([kid]));
}

#[test]
fn a_subagent_in_the_background_has_only_its_totals() {
    let stream = repo("tests/recordings/18.2.3/subagent-async/stdout.jsonl");
    let turn = extract(std::fs::read_to_string(stream).unwrap());
    let counter =
        json!({"id": "Counter", "model": "mock/m1", "tokens": 110, "cost": 0.0, "usage": null});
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
    let end = |content| {
        let message = json!({"role": "assistant", "content": content, "stopReason": "stop"});
        format!("{}\n", json!({"type": "message_end", "message": message}))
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
