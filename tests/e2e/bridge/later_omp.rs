//! What omp does after 18.3.4 by its source, as the fake's `[host]` table stages it.

use rstest::rstest;
use serde_json::json;

use super::client::Caller;
use super::rig::{self, Is, Rig, say, to};
use crate::rpc::inbox::assert_holds;
use crate::rpc::omp::Omp;
use crate::support::{NOLI_BRIDGE, Scratch};

const NO_FINALIZE: &str = "missing = ['finalizeSubagentLifecycle']";

#[rstest]
fn a_follow_up_to_a_child_on_a_worker_is_answered_before_its_run_ends(
    #[values("Please wait.", "/wait")] text: &str,
) {
    let mut rig = Rig::with_host("worker_threads = true");
    rig.child("Alpha", Is::Idle);
    let queued = rig.client.ask("agents.followUp", say("Alpha", text));
    assert_holds!(queued, { "queued": true });
    rig.omp.held("work");
    assert_eq!(rig.told("Alpha").last().unwrap(), text);
}

#[rstest]
fn a_plain_turn_gives_the_last_message_and_asks_for_no_yield(
    #[values(Is::Idle, Is::Parked)] state: Is,
) {
    let mut rig = Rig::with_host("plain_turns = true");
    rig.child("Alpha", state);
    let turn = rig.client.ask("agents.turn", say("Alpha", "A remark."));
    assert_eq!(
        turn,
        json!({ "output": "Noted.", "exitCode": 0, "aborted": false })
    );
    assert_holds!(rig.client.ask("agents.usage", to("Alpha")), { "requests": 2 });
}

#[rstest]
fn without_finalize_a_live_child_is_killed_by_a_release_and_stays_so(
    #[values(Is::Running, Is::Idle)] state: Is,
) {
    let mut rig = Rig::with_host(NO_FINALIZE);
    assert_holds!(rig.client.sync()["agents.kill.live"], { "available": true, "api": "internal" });
    rig.child("Alpha", state);
    assert_holds!(rig.client.ask("agents.kill", to("Alpha")), { "killed": true, "mode": "live" });
    assert_holds!(rig.client.row("Alpha"), { "state": "terminated", "live": false });
    rig.restart();
    rig.client.ask("agents.list", json!({}));
    assert_holds!(rig.client.row("Alpha"), { "state": "terminated" });
}

#[rstest]
#[case::no_tool(
    "missing = ['finalizeSubagentLifecycle', 'task']",
    "capability_unavailable",
    "export_missing"
)]
#[case::ignored(&format!("{NO_FINALIZE}\nrelease = 'ignored'"), "internal", "runtime_failure")]
#[case::undone(&format!("{NO_FINALIZE}\nrelease = 'undone'"), "internal", "runtime_failure")]
fn without_finalize_or_a_sound_release_no_kill_is_reported(
    #[case] host: &str,
    #[case] code: &str,
    #[case] reason: &str,
) {
    let mut rig = Rig::with_host(host);
    rig.child("Alpha", Is::Idle);
    assert_holds!(rig.client.refusal("agents.kill", to("Alpha")), { "code": code });
    assert_holds!(rig.client.sync()["agents.kill.live"], { "available": false, "reason": reason });
}

#[rstest]
fn a_reopened_child_is_parked_under_its_definition_and_can_be_killed_again(
    #[values(Is::Idle, Is::Parked)] state: Is,
) {
    let mut rig = Rig::with_host("release = 'reopened'");
    rig.child("Alpha", state);
    rig.client.ask("agents.kill", to("Alpha"));
    rig.client.history("Alpha");
    assert_holds!(rig.client.row("Alpha"), { "state": "terminated" });
    rig.omp.release("reopen");
    let reopened = json!({ "id": "Alpha", "state": "parked", "live": false, "definition": "task" });
    rig.client.changed(reopened);
    assert!(
        !rig.root()
            .with_extension("")
            .join("Alpha.jsonl.tombstone")
            .exists()
    );
    assert_holds!(rig.client.ask("agents.turn", to("Alpha")), { "exitCode": 0 });
    rig.omp.host(json!({}));
    assert_holds!(rig.client.ask("agents.kill", to("Alpha")), { "killed": true });
}

#[rstest]
fn omp_works_and_ends_whether_a_late_load_comes_or_not(#[values(false, true)] loads: bool) {
    let scratch = Scratch::new();
    let scenario = "host.load_late = true\n[[child]]\nname = '*'\nreply = [{ tool = { name = 'yield', args.data = 1 } }]";
    let mut omp = Omp::start(&mut rig::command(&scratch, scenario, &[NOLI_BRIDGE]));
    omp.subscribe("progress");
    omp.ask("fake_spawn", json!({ "name": "Early" }));
    omp.lifecycle("Early", "completed");
    assert!(!scratch.path("bridge").exists());
    if loads {
        omp.release("load");
        omp.ask("fake_listening", json!({}));
        let mut client = Caller::connect(&rig::socket(&scratch, omp.pid()));
        client.hello();
        assert_holds!(client.row("Early"), { "state": "idle", "definition": null });
    }
    assert_eq!(omp.finish().stderr, "");
}
