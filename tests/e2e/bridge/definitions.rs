//! The list of definitions, and whose name belongs to which registry entry.

use rstest::rstest;
use serde_json::{Value, json};

use super::rig::{Is, Rig, to};
use crate::rpc::inbox::{assert_holds, holds};
use crate::rpc::omp::column;

#[rstest]
#[case::bundled("task", "bundled")]
#[case::user("mine", "user")]
#[case::project("ours", "project")]
#[case::a_new_source("theirs", "unknown")]
fn a_definition_is_listed_with_its_source(#[case] name: &str, #[case] source: &str) {
    let mut rig = Rig::with_host(
        r#"definition = [{ name = "theirs", description = "New.", source = "marketplace" }]"#,
    );
    for (folder, name) in [("home/.omp/agent", "mine"), ("work/.omp", "ours")] {
        let text = format!("---\nname: {name}\ndescription: A test.\n---\nDo it.\n");
        rig.scratch
            .write(&format!("{folder}/agents/{name}.md"), text);
    }
    let list = rig.client.ask("definitions.list", json!({}));
    let wanted = json!({ "name": name, "source": source });
    let mut all = list["definitions"].as_array().unwrap().iter();
    assert!(all.any(|one| holds(one, &wanted)), "{list}");
}

#[test]
fn a_definition_of_the_project_hides_a_bundled_one_of_that_name() {
    let mut rig = Rig::new();
    let text = "---\nname: scout\ndescription: Ours.\n---\n";
    rig.scratch.write("work/.omp/agents/scout.md", text);
    let mut list = rig.client.ask("definitions.list", json!({}));
    let all = list["definitions"].as_array_mut().unwrap();
    all.retain(|one| one["name"] == "scout");
    assert_holds!(all, [{ "source": "project", "description": "Ours." }]);
}

#[test]
pub(super) fn a_spawn_gives_a_nameless_row_and_exactly_one_correction() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Unnamed);
    for _ in 0..2 {
        rig.omp.ask(
            "fake_lifecycle",
            json!({ "agentId": "Alpha", "agent": "scout" }),
        );
    }
    let names = column(&rig.client.history("Alpha"), "/definition");
    assert_holds!(names, [null, "scout"]);
}

#[test]
fn a_real_spawn_is_named_once_and_stays_so() {
    let mut rig = Rig::new();
    rig.omp
        .ask("fake_spawn", json!({ "name": "Alpha", "agent": "scout" }));
    rig.omp.lifecycle("Alpha", "completed");
    let mut names = column(&rig.client.history("Alpha"), "/definition");
    names.dedup();
    assert_holds!(names, [null, "scout"]);
}

#[rstest]
fn the_name_survives_leaving_the_session(
    #[values("new_session", "branch", "fake_tree")] how: &str,
) {
    let mut rig = Rig::new();
    rig.omp.prompt("First.");
    rig.child("Alpha", Is::Parked);
    let root = rig.root();
    let entry = rig.omp.ask("get_branch_messages", json!({}))["messages"][0]["entryId"].take();
    rig.switch(how, json!({ "entryId": entry }));
    rig.switch("switch_session", json!({ "sessionPath": root }));
    assert_holds!(rig.client.row("Alpha"), { "definition": "task" });
    assert_holds!(rig.client.ask("agents.turn", to("Alpha")), { "exitCode": 0 });
}

#[rstest]
pub(super) fn a_later_child_with_the_same_id_inherits_nothing(
    #[values(false, true)] names_a_transcript: bool,
    #[values(false, true)] removed_first: bool,
) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Unnamed);
    let file = names_a_transcript.then_some(rig.root().with_extension("").join("Alpha.jsonl"));
    let event = json!({ "agentId": "Alpha", "agent": "scout", "sessionFile": file });
    rig.fake("fake_lifecycle", event);
    assert_holds!(rig.client.row("Alpha"), { "definition": "scout" });
    if removed_first {
        rig.omp.on("fake_remove", "Alpha");
    }
    rig.child("Alpha", Is::Unnamed);
    assert_holds!(rig.client.row("Alpha"), { "definition": null });
}

#[test]
fn an_event_for_an_unregistered_id_is_ignored() {
    let mut rig = Rig::new();
    rig.omp.ask(
        "fake_lifecycle",
        json!({ "agentId": "Alpha", "agent": "scout" }),
    );
    assert_holds!(rig.client.history("Alpha"), []);
    rig.child("Alpha", Is::Unnamed);
    assert_holds!(rig.client.row("Alpha"), { "definition": null });
}

#[test]
fn a_child_called_main_does_not_name_the_main_row() {
    let mut rig = Rig::new();
    rig.omp.ask("fake_spawn", json!({ "name": "Main" }));
    rig.omp.ask(
        "fake_lifecycle",
        json!({ "agentId": "Main", "agent": "scout" }),
    );
    rig.client.sync();
    assert_holds!(rig.client.row("Main"), { "kind": "main", "definition": null });
}

#[rstest]
#[case::unnamed(Is::Unnamed, json!(null))]
#[case::named(Is::Parked, json!("task"))]
fn a_turn_may_name_a_definition_without_recording_it(#[case] state: Is, #[case] recorded: Value) {
    let mut rig = Rig::new();
    rig.child("Alpha", state);
    rig.omp.frames.take();
    let params = json!({ "agentId": "Alpha", "text": "Go on.", "agent": "scout" });
    rig.client.ask("agents.turn", params);
    assert_holds!(rig.omp.lifecycle("Alpha", "completed"), { "agent": "scout" });
    assert_holds!(rig.client.row("Alpha"), { "definition": recorded });
}
