//! The fake's registry and its scan, through the `fake_*` commands that real omp lacks.

use std::path::PathBuf;

use rstest::rstest;
use serde_json::{Value, json};

use super::inbox::assert_holds;
use super::omp::{self, Omp, column, text};
use crate::support::Scratch;

const YIELDS: &str = r#"
reply = [{ text = "Yes.", repeat = true }]
child = [{ name = "*", reply = [{ tool = { name = "yield", args = { data = 1 } } }] }]
"#;

fn spawn(omp: &mut Omp, name: &str) -> String {
    let id = text(&omp.ask("fake_spawn", json!({ "name": name }))["agentId"]);
    omp.ask("fake_wait", json!({ "agentId": id, "status": "idle" }));
    id
}

fn ids(omp: &mut Omp) -> Vec<Value> {
    column(&omp.registry()["agents"], "/id")
}

#[test]
fn an_idle_child_parks_after_the_idle_time() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, &format!("settings.idle_ms = 1\n{YIELDS}"));
    omp.ask("fake_spawn", json!({ "name": "Alpha" }));
    omp.ask(
        "fake_wait",
        json!({ "agentId": "Alpha", "status": "parked" }),
    );
    assert_holds!(omp.registry()["agents"][1], { "live": false, "name": "task", "historyAgent": null });
}

#[test]
fn a_name_is_numbered_when_it_comes_again_even_under_another_root() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(
        &scratch,
        &format!("host.transcript = [{{ path = 'A', stub = true }}]\n{YIELDS}"),
    );
    assert_eq!([spawn(&mut omp, "A"), spawn(&mut omp, "A")], ["A-2", "A-3"]);
    assert_eq!(spawn(&mut omp, "B"), "B");
    omp.ask("new_session", json!({}));
    assert_eq!(spawn(&mut omp, "B"), "B-2");
}

#[test]
fn a_root_is_scanned_once_until_an_entry_that_it_found_goes() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(
        &scratch,
        &format!("host.transcript = [{{ path = 'Old' }}]\n{YIELDS}"),
    );
    assert_holds!(omp.registry(), { "latched": false, "agents": [{}] });
    spawn(&mut omp, "A");
    omp.ask("fake_transcript", json!({ "path": "Late" }));
    spawn(&mut omp, "B");
    assert_holds!(omp.registry(), { "latched": true, "scans": 1 });
    assert_eq!(ids(&mut omp), ["Main", "Old", "A", "B"]);
    omp.on("fake_remove", "Old");
    spawn(&mut omp, "C");
    assert_eq!(ids(&mut omp), ["Main", "A", "B", "Late", "Old", "C"]);
}

#[rstest]
#[case::child("{ path = 'A' }", json!([{ "id": "A", "name": "A", "status": "parked", "historyAgent": "task" }]))]
#[case::killed("{ path = 'A', tombstone = true }", json!([{ "status": "aborted" }]))]
#[case::stub("{ path = 'A', stub = true }", json!([]))]
#[case::killed_stub("{ path = 'A', stub = true, tombstone = true }", json!([{ "status": "aborted" }]))]
#[case::backup("{ path = 'A.bak' }", json!([]))]
#[case::folder_with_no_transcript("{ path = 'A/A.Kid' }", json!([]))]
#[case::nested("{ path = 'A' }, { path = 'A/A.Kid' }", json!([{ "parentId": "Main" }, { "id": "A.Kid", "parentId": "A" }]))]
#[case::advisor("{ path = '__advisor.style' }", json!([{ "id": "Main/advisor:style", "kind": "advisor" }]))]
#[case::not_an_advisor("{ path = '__advisory' }", json!([{ "kind": "sub" }]))]
fn the_scan_registers(#[case] transcripts: &str, #[case] restored: Value) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(
        &scratch,
        &format!("host.transcript = [{transcripts}]\n{YIELDS}"),
    );
    spawn(&mut omp, "New");
    let rows = omp.registry()["agents"].take();
    let rows = rows.as_array().unwrap();
    assert_holds!(rows[1..rows.len() - 1], restored);
}

#[test]
fn a_child_that_ran_at_exit_has_no_tombstone_and_a_new_process_knows_none() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "idle-parent");
    omp.prompt("Review it.");
    omp.held("work");
    let root = PathBuf::from(text(&omp.state()["sessionFile"]));
    omp.finish();
    let mut omp = Omp::start(omp::command(&scratch, YIELDS).arg("--resume").arg(root));
    assert_holds!(omp.registry(), { "latched": false, "agents": [{ "id": "Main" }] });
    assert_holds!(omp.reply("get_subagent_messages", json!({ "subagentId": "Alpha" })), { "success": false });
    assert_eq!(spawn(&mut omp, "Alpha"), "Alpha-2");
    assert_holds!(omp.registry()["agents"][1], { "id": "Alpha", "status": "parked" });
}
