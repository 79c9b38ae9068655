//! What a row says, and which rows a root sees.

use rstest::rstest;
use serde_json::{Value, json};

use super::rig::{Is, Rig, to};
use crate::rpc::inbox::assert_holds;
use crate::rpc::omp::column;

fn ids(rig: &mut Rig) -> Vec<Value> {
    let listing = rig.client.ask("agents.list", json!({ "persisted": false }));
    column(&listing["agents"], "/id")
}

#[test]
fn a_childs_life_arrives_in_omps_order() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    let history = rig.client.history("Alpha");
    let step = |row: &Value| json!([row["state"], row["live"], row["streaming"]]);
    let mut steps: Vec<_> = history.as_array().unwrap().iter().map(step).collect();
    steps.dedup();
    assert_holds!(
        steps,
        [
            ["running", false, false],
            ["running", true, false],
            ["running", true, true],
            ["idle", true, true],
            ["idle", true, false],
            ["parked", false, false],
        ]
    );
    assert_holds!(history[0], { "name": "task", "kind": "sub", "parentId": "Main" });
}

#[test]
fn the_main_row_is_always_running_and_streams_while_it_works() {
    let mut rig = Rig::new();
    rig.omp.prompt("Hello.");
    for streaming in [true, false] {
        let event = rig
            .client
            .changed(json!({ "id": "Main", "streaming": streaming }));
        let row = json!({ "kind": "main", "state": "running", "live": true, "parentId": null });
        assert_holds!(event, { "sessionId": rig.client.session, "agent": row });
    }
}

#[rstest]
#[case::aborted(json!({ "status": "aborted" }), json!({ "state": "terminated" }))]
#[case::new_status(json!({ "status": "hibernating" }), json!({ "state": "unknown" }))]
#[case::our_word_from_omp(json!({ "status": "terminated" }), json!({ "state": "unknown" }))]
#[case::new_kind(json!({ "kind": "daemon" }), json!({ "kind": "unknown" }))]
#[case::activity(json!({ "activity": "調査\n中" }), json!({ "activity": "調査\n中" }))]
pub(super) fn a_change_goes_out_once_in_the_protocols_words(
    #[case] mut change: Value,
    #[case] row: Value,
) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    rig.client.frames.take();
    change["agentId"] = json!("Alpha");
    rig.omp.ask("fake_update", change);
    assert_holds!(rig.client.history("Alpha"), [row]);
    assert_holds!(rig.client.row("Alpha"), row);
}

#[test]
fn a_removed_entry_leaves_the_list() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    assert_eq!(ids(&mut rig), ["Main", "Alpha"]);
    rig.fake("fake_remove", json!({ "agentId": "Alpha" }));
    assert_eq!(ids(&mut rig), ["Main"]);
}

#[rstest]
#[case::inside(Some("ROOT/X.jsonl"), true)]
#[case::nested(Some("ROOT/Parent/X.jsonl"), true)]
#[case::sibling_with_the_roots_prefix(Some("ROOT-sibling/X.jsonl"), false)]
#[case::the_root_file(Some("ROOT.jsonl"), false)]
#[case::out_again(Some("ROOT/../other/X.jsonl"), false)]
#[case::no_transcript(None, false)]
pub(super) fn only_a_transcript_in_the_artifact_directory_belongs(
    #[case] file: Option<&str>,
    #[case] belongs: bool,
) {
    let mut rig = Rig::new();
    let artifacts = rig.root().with_extension("");
    let file = file.map(|file| file.replace("ROOT", artifacts.to_str().unwrap()));
    rig.fake(
        "fake_register",
        json!({ "agentId": "X", "sessionFile": file }),
    );
    assert_eq!(ids(&mut rig).contains(&json!("X")), belongs);
    assert_eq!(rig.client.history("X") != json!([]), belongs);
    if !belongs {
        for method in ["steer", "followUp", "turn", "kill", "output", "usage"] {
            let refusal = rig.client.refusal(&format!("agents.{method}"), to("X"));
            assert_holds!(refusal, { "code": "unknown_agent" });
        }
    }
}

#[test]
fn a_switch_hides_children_that_keep_running_under_the_old_root() {
    let mut rig = Rig::new();
    rig.omp.prompt("First.");
    let first = rig.root();
    rig.switch("new_session", json!({}));
    rig.omp.prompt("Second.");
    rig.child("Alpha", Is::Running);
    let second = rig.root();
    let mut stale = rig.connect();

    rig.switch("switch_session", json!({ "sessionPath": first }));
    assert_holds!(stale.refusal("agents.list", json!({})), { "code": "stale_session" });
    rig.omp.release("work");
    rig.omp
        .ask("fake_wait", json!({ "agentId": "Alpha", "status": "idle" }));
    assert_eq!(ids(&mut rig), ["Main"]);
    assert_holds!(rig.client.history("Alpha"), []);

    rig.switch("switch_session", json!({ "sessionPath": second }));
    assert_holds!(rig.client.row("Alpha"), { "state": "idle", "definition": "task" });
}

#[test]
fn events_carry_the_current_session_even_to_an_older_client() {
    let mut rig = Rig::new();
    let mut older = rig.connect();
    rig.switch("new_session", json!({}));
    rig.child("Alpha", Is::Idle);
    assert_ne!(older.session, rig.client.session);
    assert_holds!(older.changed(json!({ "id": "Alpha" })), { "sessionId": rig.client.session });
}

#[test]
fn the_main_row_belongs_after_a_branch_though_its_file_is_the_old_one() {
    let mut rig = Rig::new();
    rig.omp.prompt("First.");
    rig.child("Alpha", Is::Parked);
    let entry = rig.omp.ask("get_branch_messages", json!({}))["messages"][0]["entryId"].take();
    rig.switch("branch", json!({ "entryId": entry }));
    assert_eq!(ids(&mut rig), ["Main"]);
}

#[test]
fn without_a_session_file_no_child_belongs() {
    let mut rig = Rig::with_args(&["--no-session"]);
    rig.child("Alpha", Is::Idle);
    assert_eq!(ids(&mut rig), ["Main"]);
}
