//! What 18.3.4 adds to RPC mode. Each order of frames here was seen on that release.

use rstest::rstest;
use serde_json::{Value, json};

use super::inbox::assert_holds;
use super::omp::{self, Omp, column, text};
use crate::support::Scratch;

const HELD: &str =
    r#"reply = [{ text = "Held.", hold = "main" }, { text = "Free.", repeat = true }]"#;

fn open(scratch: &Scratch, scenario: &str) -> Omp {
    let mut omp = Omp::start(omp::command(scratch, scenario).env("FAKE_OMP_VERSION", "18.3.4"));
    omp.frames
        .through(&json!({ "type": "available_commands_update" }));
    omp
}

/// In mid-reply to the prompt `r1`.
fn held(scratch: &Scratch) -> Omp {
    let mut omp = open(scratch, HELD);
    omp.ask("prompt", json!({ "message": "First." }));
    omp.frames
        .through(&json!({ "assistantMessageEvent": { "type": "text_delta" } }));
    omp
}

/// The frames that tell how prompts fare, up to one of this type.
fn outline(omp: &mut Omp, last: &str) -> Vec<String> {
    let told = |frame: Value| {
        let keys: &[&str] = match frame["type"].as_str().unwrap() {
            "agent_start" | "session_settled" => &["type"],
            "agent_end" => &["type", "isTerminal", "yielded", "awaitingAsyncWork"],
            "response" if frame["command"] != "fake_release" => &["command", "success"],
            "prompt_result" => &["id", "agentInvoked", "status", "sessionSettled"],
            _ => return None,
        };
        let values = keys.iter().filter_map(|key| frame.get(key));
        Some(
            values
                .map(Value::to_string)
                .collect::<Vec<_>>()
                .join(" ")
                .replace('"', ""),
        )
    };
    let frames = omp.frames.through(&json!({ "type": last }));
    frames.into_iter().filter_map(told).collect()
}

#[test]
fn with_a_background_child_the_result_comes_before_the_session_settles() {
    let scratch = Scratch::new();
    let mut omp = open(&scratch, "idle-parent");
    omp.ask("prompt", json!({ "message": "Review it." }));
    assert_eq!(
        outline(&mut omp, "prompt_result"),
        [
            "agent_start",
            "agent_end false true true",
            "r1 true completed false"
        ]
    );
    assert_holds!(omp.state(), { "isSettled": false, "hasPendingAsyncWork": true });
    omp.release("work");
    assert_eq!(
        outline(&mut omp, "session_settled"),
        ["agent_start", "agent_end true true", "session_settled"]
    );
}

#[rstest]
#[case("abort", "aborted")]
#[case("abort_and_prompt", "stop")]
fn on_17_3_5_the_end_of_an_aborted_run_is_late_or_lost(
    #[case] command: &str,
    #[case] reason: &str,
) {
    let scratch = Scratch::new();
    let scenario = "reply = [{ text = 'One.', hold = 'gate' }, { text = 'Two.' }]";
    let mut omp =
        Omp::start(super::omp::command(&scratch, scenario).env("FAKE_OMP_VERSION", "17.3.5"));
    omp.ask("prompt", json!({ "message": "First." }));
    omp.held("gate");
    let reply = omp.send(command, json!({ "message": "Second." }));
    assert!(
        omp.frames
            .through(&reply)
            .iter()
            .all(|it| it["type"] != "agent_end")
    );
    assert_eq!(omp.event("agent_end")["messages"][1]["stopReason"], reason);
}

#[test]
fn a_follow_up_outlasts_an_abort_and_has_its_result_after_the_next_run() {
    let scratch = Scratch::new();
    let mut omp = held(&scratch);
    omp.ask(
        "prompt",
        json!({ "message": "Later.", "streamingBehavior": "followUp" }),
    );
    omp.ask("abort", json!({}));
    assert_eq!(
        outline(&mut omp, "prompt_result"),
        ["agent_end true true", "r1 true aborted false"]
    );
    omp.ask("prompt", json!({ "message": "Next." }));
    assert_eq!(
        outline(&mut omp, "session_settled")[2..],
        [
            "r2 true completed true",
            "r4 true completed true",
            "session_settled"
        ]
    );
}

#[test]
fn only_an_extensions_command_has_a_result() {
    let scratch = Scratch::new();
    let mut omp = open(&scratch, "local-command");
    omp.ask("prompt", json!({ "message": "/session" }));
    omp.ask("prompt", json!({ "message": "/local" }));
    assert_eq!(
        outline(&mut omp, "prompt_result"),
        ["r2 false completed true"]
    );
}

#[test]
fn messages_are_numbered_also_while_a_filter_hides_them() {
    let scratch = Scratch::new();
    let mut omp = open(&scratch, "reply = [{ text = 'Yes.', repeat = true }]");
    let filter = omp.ask(
        "set_event_filter",
        json!({ "events": ["turn_end", "turn_end"] }),
    );
    assert_holds!(filter, { "events": ["turn_end"] });
    omp.ask("prompt", json!({ "message": "One." }));
    let mut frames = omp.frames.through(&json!({ "type": "session_settled" }));
    frames.retain(|frame| frame["type"] != "extension_ui_request");
    assert_eq!(
        column(&json!(frames), "/type"),
        ["turn_end", "prompt_result", "session_settled"]
    );
    omp.ask("set_event_filter", json!({ "events": null }));
    omp.prompt("Two.");
    let mut ids = column(&json!(omp.frames.take()), "/messageId");
    ids.retain(Value::is_string);
    assert_eq!(ids, [vec!["msg-3"; 2], vec!["msg-4"; 5]].concat());
}

#[test]
fn the_entries_come_as_a_list_or_a_tree() {
    let scratch = Scratch::new();
    let mut omp = open(&scratch, "");
    omp.prompt("Hi");
    let all = omp.ask("get_entries", json!({}))["entries"].take();
    let [.., asked, answer] = &all.as_array().unwrap()[..] else {
        panic!("{all}")
    };
    let later = omp.ask("get_entries", json!({ "since": asked["id"] }));
    assert_eq!(
        later,
        json!({ "entries": [answer], "leafId": answer["id"] })
    );
    let mut nodes = omp.ask("get_tree", json!({}))["tree"].take();
    for entry in all.as_array().unwrap() {
        assert_holds!(nodes, [{ "entry": entry }]);
        nodes = nodes[0]["children"].take();
    }
    assert_eq!(nodes, json!([]));
}

#[test]
fn a_folder_is_opened_at_its_newest_session() {
    let scratch = Scratch::new();
    let mut omp = open(&scratch, "");
    let folder = json!({ "sessionDir": scratch.path("other") });
    let first = omp.ask("open_session", folder.clone());
    assert!(text(&first["sessionFile"]).starts_with(scratch.path("other").to_str().unwrap()));
    assert_holds!(omp.ask("open_session", folder.clone()), { "resumed": false, "sessionId": first["sessionId"] });
    omp.prompt("Hi");
    omp.ask("new_session", json!({}));
    assert_holds!(omp.ask("open_session", folder), { "resumed": true, "sessionId": first["sessionId"] });
}

#[test]
fn wait_takes_the_result_of_the_first_job_to_end() {
    let scratch = Scratch::new();
    let scenario = "reply = [
        { tool.name = 'wait' },
        { tool = [
            { name = 'bash', args = { command = 'quick', async = true }, result = 'a', takes_ms = 1 },
            { name = 'bash', args = { command = 'slow', async = true }, takes_ms = 600_000 },
        ] },
        { tool.name = 'wait' },
        { text = 'Heard.' },
    ]";
    let messages = open(&scratch, scenario).prompt("Hi")["messages"].take();
    assert_holds!(messages[2], { "useless": true, "details": { "jobs": [] } });
    assert_eq!(
        column(&messages[7]["details"]["jobs"], "/status"),
        ["completed", "running"]
    );
    // No notice follows.
    assert_eq!(messages.as_array().unwrap().len(), 9);
}
