//! Each row of the discovery table, and when omp is asked again.

use rstest::rstest;
use serde_json::{Value, json};

use super::rig::{Is, Rig};
use crate::rpc::inbox::assert_holds;

const CHILD: &str = "transcript = [{ path = 'Alpha' }]\n";
const STUB: &str = "transcript = [{ path = 'Stub', stub = true }]\n";

/// Lists, and checks `[status, reason, restored, pending]` and how many lookups omp has had.
#[track_caller]
fn check(rig: &mut Rig, expected: Value, lookups: u64) {
    let listing = rig.client.ask("agents.list", json!({}));
    let found = ["status", "reason", "restored", "pending"].map(|key| &listing["discovery"][key]);
    assert_eq!(json!(found), expected, "{listing}");
    assert_holds!(rig.omp.registry(), { "lookups": lookups });
}

#[rstest]
#[case::capability_off(&format!("{CHILD}missing = ['read']"), "not_requested", None, 0)]
#[case::nothing_on_disk("", "none", None, 0)]
#[case::an_advisor(
    "transcript = [{ path = '__advisor' }, { path = '__advisor.x' }]",
    "none",
    None,
    0
)]
#[case::a_backup("transcript = [{ path = 'Alpha.bak' }]", "none", None, 0)]
#[case::lookup_throws(&format!("{CHILD}throw = ['lookup']"), "inconclusive", Some("lookup_failed"), 1)]
#[case::lookup_does_not_scan(&format!("{CHILD}lookup = 'ignored'"), "inconclusive", Some("no_scan_evidence"), 1)]
#[case::restored(CHILD, "complete", None, 1)]
#[case::restored_with_no_latch(&format!("{CHILD}missing = ['persistedRosterLatches']"), "complete", None, 1)]
#[case::a_stub(STUB, "skipped", Some("host_declined"), 1)]
#[case::a_stub_with_no_latch(&format!("{STUB}missing = ['persistedRosterLatches']"), "inconclusive", Some("no_scan_evidence"), 1)]
pub(super) fn the_first_listing(
    #[case] host: &str,
    #[case] status: &str,
    #[case] reason: Option<&str>,
    #[case] lookups: u64,
) {
    let mut rig = Rig::with_host(host);
    rig.omp.prompt("Save the session.");
    let before = rig.client.sync();
    let listing = rig.client.ask("agents.list", json!({}));
    assert_holds!(listing["discovery"], { "status": status, "reason": reason });
    assert_holds!(rig.omp.registry(), { "lookups": lookups });
    assert_eq!(rig.client.sync(), before, "no outcome disables anything");
}

#[test]
fn persisted_false_looks_nothing_up() {
    let mut rig = Rig::with_host(CHILD);
    let listing = rig.client.ask("agents.list", json!({ "persisted": false }));
    assert_holds!(listing, { "agents": [{}], "discovery": { "status": "not_requested", "reason": null } });
    assert_holds!(rig.omp.registry(), { "lookups": 0 });
}

#[test]
fn a_session_with_no_file_has_no_root() {
    let mut rig = Rig::with_args(&["--no-session"]);
    check(&mut rig, json!(["none", "no_root", [], []]), 0);
}

#[test]
fn a_scan_restores_the_whole_tree_once() {
    let mut rig = Rig::with_host(
        "transcript = [
            { path = 'Alpha', agent = 'scout' },
            { path = 'Alpha/Alpha.Kid', tombstone = true },
            { path = '__advisor' },
            { path = '__advisory' },
        ]",
    );
    rig.omp.prompt("Save the session.");
    check(
        &mut rig,
        json!(["complete", null, ["Alpha", "Alpha.Kid", "__advisory"], []]),
        1,
    );
    assert_holds!(rig.client.row("Alpha"), { "name": "Alpha", "state": "parked", "definition": "scout" });
    assert_holds!(rig.client.row("Alpha.Kid"), { "parentId": "Alpha", "state": "terminated" });
    assert_holds!(rig.client.row("Main/advisor"), { "kind": "advisor" });
    check(&mut rig, json!(["none", null, [], []]), 1);
}

#[test]
fn the_read_tool_may_go_and_come_back() {
    let mut rig = Rig::with_host(CHILD);
    rig.omp.prompt("Save the session.");
    rig.omp.host(json!({ "missing": ["read"] }));
    check(
        &mut rig,
        json!(["unavailable", "capability_unavailable", [], ["Alpha"]]),
        0,
    );
    let state = json!({ "agents.list.persisted": { "reason": "tool_missing" } });
    rig.client
        .frames
        .wait(&json!({ "event": "capabilities.changed", "capabilities": state }));
    rig.omp.host(json!({}));
    check(&mut rig, json!(["complete", null, ["Alpha"], []]), 1);
    assert_holds!(rig.client.sync(), { "agents.list.persisted": { "available": true } });
}

#[test]
fn an_inconclusive_lookup_is_tried_again_by_the_next_call() {
    let mut rig = Rig::with_host(&format!("{CHILD}throw = ['lookup']"));
    rig.omp.prompt("Save the session.");
    check(
        &mut rig,
        json!(["inconclusive", "lookup_failed", [], ["Alpha"]]),
        1,
    );
    rig.omp.host(json!({}));
    check(&mut rig, json!(["complete", null, ["Alpha"], []]), 2);
}

#[test]
fn a_stub_completed_after_the_scan_needs_a_new_process() {
    let mut rig =
        Rig::with_host("transcript = [{ path = 'Alpha' }, { path = 'Stub', stub = true }]");
    rig.omp.prompt("Save the session.");
    check(
        &mut rig,
        json!(["skipped", "host_declined", ["Alpha"], ["Stub"]]),
        1,
    );
    check(
        &mut rig,
        json!(["skipped", "previously_declined", [], ["Stub"]]),
        1,
    );
    rig.omp.ask("fake_transcript", json!({ "path": "Stub" }));
    check(
        &mut rig,
        json!(["skipped", "host_declined", [], ["Stub"]]),
        2,
    );
    check(
        &mut rig,
        json!(["skipped", "previously_declined", [], ["Stub"]]),
        2,
    );
    rig.restart();
    check(
        &mut rig,
        json!(["complete", null, ["Alpha", "Stub"], []]),
        1,
    );
}

#[test]
fn an_adoption_forgets_what_was_declined() {
    let mut rig = Rig::with_host(STUB);
    rig.omp.prompt("Save the session.");
    check(
        &mut rig,
        json!(["skipped", "host_declined", [], ["Stub"]]),
        1,
    );
    rig.fake("fake_tree", json!({}));
    check(
        &mut rig,
        json!(["skipped", "host_declined", [], ["Stub"]]),
        2,
    );
}

#[test]
fn a_stub_completed_by_its_own_spawn_is_no_longer_pending() {
    let mut rig = Rig::with_host("hold = ['register']");
    rig.omp.prompt("Save the session.");
    rig.omp.ask("fake_spawn", json!({ "name": "Alpha" }));
    rig.omp.held("register");
    check(
        &mut rig,
        json!(["skipped", "host_declined", [], ["Alpha"]]),
        0,
    );
    rig.omp.release("register");
    rig.omp.lifecycle("Alpha", "completed");
    rig.client.sync();
    check(&mut rig, json!(["none", null, [], []]), 0);
}

#[test]
fn a_parked_child_of_another_root_gives_way_with_its_name() {
    let mut rig = Rig::with_host("transcript = [{ path = 'Alpha', agent = 'scout' }]");
    rig.omp.prompt("Save the session.");
    let first = rig.root();
    rig.switch("new_session", json!({}));
    rig.child("Alpha", Is::Parked);
    rig.switch("switch_session", json!({ "sessionPath": first }));
    check(&mut rig, json!(["complete", null, ["Alpha"], []]), 1);
    assert_holds!(rig.client.row("Alpha"), { "definition": "scout" });
}

#[test]
fn a_slow_lookup_does_not_hold_up_a_plain_listing() {
    let mut rig = Rig::with_host(&format!("{CHILD}hold = ['lookup']"));
    rig.omp.prompt("Save the session.");
    let slow = rig.client.send("agents.list", json!({ "persisted": true }));
    rig.omp.held("lookup");
    assert_holds!(rig.client.row("Alpha"), null);
    rig.omp.release("lookup");
    assert_holds!(rig.client.result(slow), { "agents": [{}, { "id": "Alpha" }] });
}
