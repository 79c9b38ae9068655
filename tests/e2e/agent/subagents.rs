//! How omp's subagents ended, by each way in which omp tells it.

use rstest::rstest;
use serde_json::json;

use super::{before, capture, extract, recording, without};

#[rstest]
fn a_failure_reaches_the_caller(
    #[values(
        "print-child-failed",
        "print-child-failed-in-background",
        "session-child-failed-in-background",
        "session-child-failed-in-wait"
    )]
    name: &str,
) {
    let turn = extract(capture(name));
    assert_eq!(
        [&turn["text"], &turn["status"]],
        ["All tests pass.", "complete"]
    );
    let [child] = &turn["subagents"].as_array().unwrap()[..] else {
        panic!("not one subagent in {turn:?}")
    };
    assert_eq!(
        [&child["status"], &child["error"]],
        ["failed", "[mock/m1] 401 Bad key"]
    );
    let warning = format!(
        "subagent_failed: {} failed: [mock/m1] 401 Bad key",
        child["id"].as_str().unwrap()
    );
    assert_eq!(turn["warnings"][0], warning);
}

#[test]
fn a_subagent_that_the_model_cancelled_is_not_waited_for() {
    let turn = extract(capture("session-child-cancelled"));
    assert_eq!(
        [&turn["status"], &turn["subagents"][0]["status"]],
        ["complete", "aborted"]
    );
    assert_eq!(
        turn["warnings"],
        json!(["subagent_failed: Kid was aborted"])
    );
}

#[test]
fn a_count_that_was_never_saved_is_null() {
    let turn = extract(capture("session-background-child"));
    let kid = json!({"id": "Kid", "status": "completed", "error": null, "model": "mock/m1", "tokens": null, "cost": null, "usage": null});
    assert_eq!(turn["subagents"], json!([kid]));
    assert_eq!(
        (&turn["status"], turn.warnings()),
        (&json!("complete"), vec![])
    );
}

#[rstest]
#[case::streamed(recording("subagent-abandoned"), "unfinished")]
#[case::with_no_agent_end(without(&recording("subagent-abandoned"), "agent_end"), "unfinished")]
#[case::saved(capture("session-child-abandoned"), "unfinished")]
#[case::finished_but_not_delivered(before(&recording("subagent-async"), r#"{"type":"turn_start""#), "completed")]
fn a_result_that_never_came_makes_the_turn_unusable(#[case] stream: String, #[case] status: &str) {
    let turn = extract(stream);
    assert_eq!(
        [&turn["status"], &turn["subagents"][0]["status"]],
        ["cut_short", status]
    );
    assert_ne!(turn["text"], "");
    turn.assert_says("error", turn["subagents"][0]["id"].as_str().unwrap());
}

#[test]
fn a_saved_result_that_the_model_has_not_answered_leaves_the_turn_open() {
    let session = capture("session-child-failed-in-background");
    let turn = extract(before(&session, "All tests pass."));
    assert_eq!([&turn["text"], &turn["status"]], ["Waiting.", "incomplete"]);
}

#[test]
fn a_report_in_a_commands_output_is_no_subagent() {
    let session = capture("session-child-failed-in-background");
    let session = session.replace(r#""toolName":"task""#, r#""toolName":"bash""#);
    let turn = extract(session.replace(r#""type":"task""#, r#""type":"bash""#));
    assert_eq!(
        (&turn["text"], &turn["subagents"]),
        (&json!("All tests pass."), &json!([]))
    );
}
