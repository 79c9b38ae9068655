//! Degraded hosts: what goes off, why, what still works, and who is told.

use rstest::rstest;
use serde_json::{Map, Value, json};

use super::rig::{Is, Rig, to};
use crate::rpc::inbox::assert_holds;

/// The reason of each capability that is off.
fn off(capabilities: &Value) -> Value {
    let all = capabilities.as_object().unwrap().iter();
    let off = all.filter(|(_, state)| state["available"] == false);
    off.map(|(name, state)| (name.clone(), state["reason"].clone()))
        .collect::<Map<_, _>>()
        .into()
}

/// A request that rests on the capability, with `Live` idle and `Parked` parked.
fn request(capability: &str) -> (&str, Value) {
    match capability {
        "agents.list" => (capability, json!({})),
        "agents.list.persisted" => ("agents.list", json!({ "persisted": true })),
        "agents.kill.live" => ("agents.kill", to("Live")),
        "agents.kill.parked" => ("agents.kill", to("Parked")),
        _ => (capability, to("Live")),
    }
}

/// In an order in which no request spoils a later one.
const ALL: [&str; 8] = [
    "definitions.list",
    "agents.list",
    "agents.list.persisted",
    "agents.turn",
    "agents.steer",
    "agents.followUp",
    "agents.kill.live",
    "agents.kill.parked",
];

#[test]
fn a_sound_host_has_all_eight_and_gives_no_warning() {
    let mut rig = Rig::new();
    let capabilities = rig.client.sync();
    for name in ALL {
        let internal = ["agents.list.persisted", "agents.kill.parked"].contains(&name);
        let api = if internal { "internal" } else { "public" };
        assert_holds!(capabilities[name], { "available": true, "api": api });
    }
    let end = rig.omp.finish();
    assert_eq!(end.stderr, "");
    assert!(!end.frames.iter().any(|frame| frame["method"] == "notify"));
}

#[rstest]
#[case::discover("discoverAgents", "export_missing", &["definitions.list", "agents.turn"])]
#[case::turn("runSubagentFollowUpTurn", "export_missing", &["agents.turn"])]
#[case::finalize("finalizeSubagentLifecycle", "", &[])]
#[case::label("USER_INTERRUPT_LABEL", "export_missing", &["agents.kill.live"])]
#[case::read("read", "tool_missing", &["agents.list.persisted"])]
#[case::task("task", "tool_missing", &["agents.kill.parked"])]
#[case::latch("persistedRosterLatches", "", &[])]
#[case::messages("loadSessionMessagesReadOnly", "", &[])]
pub(super) fn a_broken_hook_closes_only_what_rests_on_it(
    #[case] hook: &str,
    #[case] when_missing: &str,
    #[case] closed: &[&str],
    #[values("missing", "changed")] how: &str,
) {
    let reason = if how == "missing" {
        when_missing
    } else {
        "hook_changed"
    };
    let mut rig = Rig::with_host(&format!("{how} = ['{hook}']"));
    rig.child("Live", Is::Idle);
    rig.child("Parked", Is::Parked);
    let expected: Map<_, _> = closed
        .iter()
        .map(|&name| (name.into(), reason.into()))
        .collect();
    assert_eq!(off(&rig.client.sync()), json!(expected));
    for name in ALL {
        let (method, params) = request(name);
        if closed.contains(&name) {
            let error =
                json!({ "code": "capability_unavailable", "capability": name, "reason": reason });
            assert_holds!(rig.client.refusal(method, params), error);
        } else {
            rig.client.ask(method, params);
        }
    }
}

#[rstest]
#[case::missing("missing", "export_missing")]
#[case::changed("changed", "hook_changed")]
fn without_the_registry_only_definitions_remain(#[case] how: &str, #[case] reason: &str) {
    let mut rig = Rig::with_host(&format!("{how} = ['AgentRegistry']"));
    let off = off(&rig.client.sync());
    assert_eq!(off.as_object().unwrap().len(), 7, "{off}");
    rig.client.ask("definitions.list", json!({}));
    // These check the capability before they look at their params.
    for method in [
        "agents.list",
        "agents.steer",
        "agents.followUp",
        "agents.turn",
    ] {
        let error = rig.client.refusal(method, json!({}));
        assert_holds!(error, { "capability": method, "reason": reason });
    }
}

#[test]
fn tools_are_not_ready_while_the_main_agent_has_no_session() {
    let mut rig = Rig::new();
    rig.omp.on("fake_remove", "Main");
    let reasons =
        json!({ "agents.list.persisted": "not_ready", "agents.kill.parked": "not_ready" });
    assert_eq!(off(&rig.client.sync()), reasons);
}

#[test]
fn no_tools_is_told_once_in_a_notice_the_log_and_stderr() {
    let mut rig = Rig::with_args(&["--no-tools"]);
    let warning = rig.omp.warning();
    assert!(
        warning.starts_with("Noli bridge: 2 capability(ies) DISABLED"),
        "{warning}"
    );
    let capabilities = rig.client.sync();
    for name in ["agents.list.persisted", "agents.kill.parked"] {
        assert_holds!(capabilities[name], { "reason": "tool_missing" });
        for part in [
            name,
            "tool_missing",
            capabilities[name]["detail"].as_str().unwrap(),
        ] {
            assert!(warning.contains(part), "{part} is not in {warning}");
        }
    }
    rig.switch("new_session", json!({}));
    let log = crate::rpc::omp::text(&rig.omp.registry()["log"]);
    let end = rig.omp.finish();
    assert_eq!(end.stderr.trim_end(), warning);
    assert!(!end.frames.iter().any(|frame| frame["method"] == "notify"));
    let logged: Value = serde_json::from_slice(&std::fs::read(log).unwrap()).unwrap();
    assert_holds!(logged, { "level": "warn", "message": warning });
}

#[test]
fn each_change_is_pushed_and_a_recovery_is_no_warning() {
    let mut rig = Rig::new();
    let changed = json!({ "event": "capabilities.changed" });
    for (missing, reasons) in [
        (
            json!(["task"]),
            json!({ "agents.kill.parked": "tool_missing" }),
        ),
        (json!([]), json!({})),
    ] {
        rig.omp.host(json!({ "missing": missing }));
        rig.omp.ask("fake_tree", json!({}));
        assert_eq!(
            off(&rig.client.frames.wait(&changed)["capabilities"]),
            reasons
        );
    }
    rig.fake("fake_tree", json!({}));
    assert_holds!(rig.client.frames.take(), []);
    assert_eq!(rig.omp.finish().stderr.matches("DISABLED").count(), 1);
}

#[rstest]
#[case::parked_kill("task", "agents.kill.parked", "tool_missing")]
#[case::live_kill("USER_INTERRUPT_LABEL", "agents.kill.live", "export_missing")]
#[case::turn("runSubagentFollowUpTurn", "agents.turn", "export_missing")]
fn a_hook_that_went_since_the_last_probe_is_noticed_by_the_call(
    #[case] hook: &str,
    #[case] capability: &str,
    #[case] reason: &str,
) {
    let mut rig = Rig::new();
    rig.child("Live", Is::Idle);
    rig.child("Parked", Is::Parked);
    rig.omp.host(json!({ "missing": [hook] }));
    let (method, params) = request(capability);
    let error = rig.client.refusal(method, params);
    assert_holds!(error, { "capability": capability, "reason": reason });
    assert!(rig.omp.warning().contains(capability));
}

#[rstest]
fn a_release_that_does_not_terminate_is_off_until_the_next_adoption(
    #[values("ignored", "undone")] release: &str,
) {
    let mut rig = Rig::with_host(&format!("release = '{release}'"));
    rig.child("Alpha", Is::Parked);
    assert_holds!(rig.client.refusal("agents.kill", to("Alpha")), { "code": "internal" });
    assert!(rig.omp.warning().contains("runtime_failure"));
    rig.omp.host(json!({}));
    assert_eq!(
        off(&rig.client.sync()),
        json!({ "agents.kill.parked": "runtime_failure" })
    );
    assert_holds!(rig.client.refusal("agents.kill", to("Alpha")), { "reason": "runtime_failure" });
    rig.fake("fake_tree", json!({}));
    assert_holds!(rig.client.ask("agents.kill", to("Alpha")), { "killed": true });
}
