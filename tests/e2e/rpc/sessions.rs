//! Changing the root session, and what that does to children.

use std::path::PathBuf;

use rstest::rstest;
use serde_json::json;

use super::inbox::assert_holds;
use super::omp::{Omp, column, text};
use crate::support::Scratch;

const SCENARIO: &str = r#"
reply = [{ text = "Yes.", repeat = true }]
child = [{ name = "*", reply = [{ text = "Working.", hold = "work" }] }]
"#;

#[test]
fn a_switch_to_a_file_that_is_no_session_changes_nothing() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, SCENARIO);
    let notes = scratch.write("work/notes.txt", "mine");
    assert_holds!(omp.reply("switch_session", json!({ "sessionPath": notes })), { "success": false });
    omp.prompt("One.");
    assert_eq!(std::fs::read(notes).unwrap(), b"mine");
}

#[rstest]
#[case::new_session("new_session", true)]
#[case::branch("branch", true)]
#[case::switch_session("switch_session", false)]
#[case::abort("abort", false)]
fn running_descendants_are_killed_or_left(#[case] command: &str, #[case] killed: bool) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, SCENARIO);
    omp.prompt("One.");
    let artifacts = PathBuf::from(text(&omp.state()["sessionFile"])).with_extension("");
    omp.ask("fake_spawn", json!({ "name": "Par" }));
    omp.ask("fake_spawn", json!({ "name": "Kid", "parentId": "Par" }));
    let entry = omp.ask("get_branch_messages", json!({}))["messages"][0]["entryId"].take();
    omp.ask(
        command,
        json!({ "entryId": entry, "sessionPath": scratch.path("other.jsonl") }),
    );

    let status = if killed { "aborted" } else { "running" };
    assert_eq!(
        column(&omp.registry()["agents"], "/status"),
        ["running", status, status]
    );
    for file in ["Par.jsonl.tombstone", "Par/Par.Kid.jsonl.tombstone"] {
        assert_eq!(artifacts.join(file).exists(), killed, "{file}");
    }
}

/// The values are those of real omp 18.3.4. The alarm does not compare what a signalled omp has saved.
#[cfg(unix)]
#[rstest]
#[case::idle("Talk.", "agent_end", json!(null))]
#[case::in_a_call("Build.", "tool_execution_start", json!("make"))]
fn a_signal_is_the_last_entry_of_the_transcript(
    #[case] prompt: &str,
    #[case] event: &str,
    #[case] pending: serde_json::Value,
) {
    let scratch = Scratch::new();
    let call = "{ name = 'bash', args.command = 'make', takes_ms = 60000 }";
    let scenario = format!("reply = [{{ when = 'Build', tool = {call} }}, {{ text = 'Yes.' }}]");
    let mut omp = Omp::open(&scratch, &scenario);
    let file = text(&omp.state()["sessionFile"]);
    omp.send("prompt", json!({ "message": prompt }));
    omp.event(event);
    super::omp::signal(omp.pid(), rustix::process::Signal::TERM);
    assert_eq!(omp.ended().status.code(), Some(143));
    let saved = std::fs::read_to_string(file).unwrap();
    let last: serde_json::Value = saved.lines().last().unwrap().parse().unwrap();
    assert_eq!(
        last["data"]["pendingToolCalls"][0]["args"]["command"],
        pending
    );
    assert_holds!(last, { "customType": "session_exit", "data": { "reason": "sigterm", "kind": "signal" } });
}
