//! Changing the root session, and what that does to children.

use std::path::PathBuf;

use rstest::rstest;
use serde_json::json;

use super::omp::{Omp, column, text};
use crate::support::Scratch;

const SCENARIO: &str = r#"
reply = [{ text = "Yes.", repeat = true }]
child = [{ name = "*", reply = [{ text = "Working.", hold = "work" }] }]
"#;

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
