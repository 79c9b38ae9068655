//! Steering, turns and kills: the order of checks, the races, and the capabilities that they need.

use ompkit_protocol::bridge::limits;
use ompkit_protocol::link::Hook;
use rstest::rstest;

use super::*;

#[rstest]
#[case("agents.steer", json!({}), "bad_request")]
#[case("agents.steer", json!({ "agentId": "é".repeat(257), "text": "t" }), "bad_request")]
#[case("agents.steer", json!({ "agentId": "é".repeat(256) }), "unknown_agent")]
#[case("agents.steer", json!({ "agentId": "Main" }), "forbidden_kind")]
#[case("agents.steer", json!({ "agentId": "Dead", "text": "" }), "bad_request")]
#[case("agents.steer", json!({ "agentId": "Live", "text": "x".repeat(limits::TEXT_BYTES + 1) }), "bad_request")]
#[case("agents.steer", json!({ "agentId": "Dead", "text": "t" }), "already_terminal")]
#[case("agents.followUp", json!({ "agentId": "Parked", "text": "t" }), "parked")]
#[case("agents.turn", json!({ "agentId": "Advisor" }), "forbidden_kind")]
#[case("agents.turn", json!({ "agentId": "Dead" }), "already_terminal")]
#[case("agents.turn", json!({ "agentId": "Starting" }), "bad_request")]
#[case("agents.turn", json!({ "agentId": "Starting", "text": "t" }), "definition_required")]
#[case("agents.turn", json!({ "agentId": "Live", "text": "t", "agent": 1 }), "bad_request")]
#[case("agents.kill", json!([]), "bad_request")]
#[case("agents.kill", json!({ "agentId": "Advisor" }), "forbidden_kind")]
#[case("agents.kill", json!({ "agentId": "Dead" }), "already_terminal")]
fn the_first_failing_check_answers_without_troubling_omp(
    #[case] method: &str,
    #[case] params: Value,
    #[case] code: &str,
) {
    let mut rig = Rig::new();
    rig.ask(method, params);
    assert_eq!(rig.codes(), [code]);
    assert!(rig.calls.is_empty());
}

#[rstest]
#[case::parked("agents.steer", "Live", child("Live", 2, "parked"), "parked")]
#[case::killed(
    "agents.steer",
    "Live",
    child("Live", 2, "aborted"),
    "already_terminal"
)]
#[case::replaced("agents.steer", "Live", child("Live", 9, "running"), "unknown_agent")]
#[case::replaced_kill("agents.kill", "Parked", child("Parked", 9, "parked"), "unknown_agent")]
#[case::came_alive("agents.kill", "Parked", child("Parked", 3, "running"), "busy")]
fn a_child_that_moved_under_a_call_is_judged_again(
    #[case] method: &str,
    #[case] id: &str,
    #[case] now: Row,
    #[case] code: &str,
) {
    let mut rig = Rig::new();
    rig.act(method, id);
    rig.change(now);
    rig.reply(Outcome::Moved);
    assert_eq!(rig.codes(), [code]);
}

#[test]
fn a_host_that_always_refuses_is_not_asked_for_ever() {
    let mut rig = Rig::new();
    rig.act("agents.steer", "Live");
    for _ in 0..5 {
        rig.reply(Outcome::Moved);
    }
    assert_eq!(rig.codes(), ["busy"]);
}

#[test]
fn messages_wait_in_order_for_a_starting_child_but_not_for_long() {
    let mut rig = Rig::new();
    rig.act("agents.steer", "Starting");
    rig.pass(limits::ATTACH_TIME / 2);
    rig.change(child("Live", 2, "idle"));
    rig.pass(limits::ATTACH_TIME / 2);
    assert_eq!(rig.codes(), ["busy"]);
    rig.act("agents.followUp", "Starting");
    rig.act("agents.steer", "Starting");
    rig.change(child("Starting", 6, "running"));
    assert!(matches!(rig.reply(Outcome::Done), Op::FollowUp { .. }));
    assert!(matches!(rig.reply(Outcome::Done), Op::Steer { .. }));
    assert_eq!(rig.codes(), ["ok", "ok"]);
}

#[test]
fn a_turn_excludes_another_and_a_kill_of_the_child_that_it_revives() {
    let mut rig = Rig::new();
    rig.ask(
        "agents.turn",
        json!({ "agentId": "Parked", "text": "t", "agent": "made-up" }),
    );
    rig.act("agents.turn", "Parked");
    rig.act("agents.kill", "Parked");
    rig.reply(definitions());
    assert_eq!(rig.codes(), ["busy", "busy", "unknown_definition"]);
    rig.act("agents.turn", "Parked");
    rig.reply(definitions());
    rig.pass(limits::CALL_TIME * 100);
    rig.reply(Outcome::Turned {
        output: "done".into(),
        exit_code: Some(0),
        aborted: false,
    });
    assert_eq!(
        rig.result(),
        json!({ "output": "done", "exitCode": 0, "aborted": false })
    );
}

#[rstest]
#[case::switched(|rig: &mut Rig| rig.adopt("b", Probe::default(), family()), "stale_session")]
#[case::replaced(|rig: &mut Rig| rig.change(child("Parked", 9, "parked")), "stale_session")]
#[case::killed(|rig: &mut Rig| rig.change(child("Parked", 3, "aborted")), "already_terminal")]
fn a_turn_looks_again_once_it_has_its_definition(
    #[case] meanwhile: fn(&mut Rig),
    #[case] code: &str,
) {
    let mut rig = Rig::new();
    rig.act("agents.turn", "Parked");
    meanwhile(&mut rig);
    rig.reply(definitions());
    assert_eq!(rig.codes(), [code]);
}

#[rstest]
#[case::returns(Outcome::Turned { output: String::new(), exit_code: Some(1), aborted: false })]
#[case::throws(Outcome::Failed { message: "aborted".into() })]
fn a_killed_turn_reports_aborted_whatever_omp_says(#[case] end: Outcome) {
    let mut rig = Rig::new();
    rig.act("agents.turn", "Live");
    rig.reply(definitions());
    rig.act("agents.kill", "Live");
    rig.reply(end);
    assert_eq!(rig.result()["aborted"], true);
}

#[rstest]
#[case("Live", 2, "killLive", "live")]
#[case("Parked", 3, "release", "parked")]
#[case("Starting", 6, "release", "live")]
fn a_kill_fits_the_childs_state(
    #[case] id: &str,
    #[case] generation: u64,
    #[case] op: &str,
    #[case] mode: &str,
) {
    let mut rig = Rig::new();
    rig.act("agents.kill", id);
    rig.change(child(id, generation, "aborted"));
    assert_eq!(json!(rig.reply(Outcome::Done))["name"], op);
    assert_eq!(rig.result(), json!({ "killed": true, "mode": mode }));
}

#[rstest]
#[case::terminated("aborted", "ok")]
#[case::survived("idle", "internal")]
fn a_live_kill_turns_to_a_release_when_it_finds_finalize_gone(
    #[values(Hook::Missing, Hook::Changed)] finalize: Hook,
    #[case] status: &str,
    #[case] code: &str,
) {
    let mut rig = Rig::new();
    rig.act("agents.kill", "Live");
    let probe = Probe {
        finalize,
        ..Probe::default()
    };
    rig.reply(Outcome::Unavailable { probe });
    assert!(rig.warnings.is_empty());
    rig.change(child("Live", 2, status));
    assert!(matches!(rig.reply(Outcome::Done), Op::ReleaseLive { .. }));
    assert_eq!(rig.codes(), [code]);
    let both_off = |text: &String| text.contains("2 capability(ies) DISABLED");
    assert_eq!(rig.warnings.iter().any(both_off), code == "internal");
}

#[test]
fn a_child_that_parks_during_a_live_kill_is_released() {
    let mut rig = Rig::new();
    rig.act("agents.kill", "Live");
    rig.change(child("Live", 2, "parked"));
    rig.reply(Outcome::Done);
    rig.change(child("Live", 2, "aborted"));
    rig.reply(Outcome::Done);
    assert_eq!(rig.result(), json!({ "killed": true, "mode": "parked" }));
}

#[rstest]
#[case::still_parked(child("Parked", 3, "parked"))]
#[case::still_live(Row { live: true, ..child("Parked", 3, "aborted") })]
fn a_release_that_does_not_terminate_is_off_until_the_next_adoption(#[case] after: Row) {
    let mut rig = Rig::new();
    rig.act("agents.kill", "Parked");
    rig.change(after);
    rig.reply(Outcome::Done);
    assert_eq!(rig.codes(), ["internal"]);
    rig.ask("capabilities.get", json!({}));
    rig.reply(Outcome::Probed {
        probe: Probe::default(),
    });
    assert_eq!(
        rig.result()["capabilities"]["agents.kill.parked"]["reason"],
        "runtime_failure"
    );
    rig.adopt("a", Probe::default(), family());
    rig.act("agents.kill", "Parked");
    assert!(matches!(rig.calls[0].1, Op::Release { .. }));
}

#[rstest]
#[case(
    "registry",
    "missing",
    "export_missing",
    "list list.persisted steer followUp turn kill.live kill.parked"
)]
#[case("discoverAgents", "missing", "export_missing", "turn definitions.list")]
#[case("followUpTurn", "changed", "hook_changed", "turn")]
#[case("interruptLabel", "changed", "hook_changed", "kill.live")]
#[case("readTool", "missing", "tool_missing", "list.persisted")]
#[case("taskTool", "not_ready", "not_ready", "kill.parked")]
fn a_broken_hook_closes_only_what_rests_on_it_and_is_told_once(
    #[case] hook: &str,
    #[case] state: &str,
    #[case] reason: &str,
    #[case] off: &str,
) {
    let mut rig = Rig::new();
    let mut probe = json!(Probe::default());
    probe[hook] = state.into();
    for _ in 0..2 {
        rig.adopt(
            "a",
            serde_json::from_value(probe.clone()).unwrap(),
            family(),
        );
    }
    let off: Vec<&str> = off.split(' ').collect();
    let [event] = &rig.frames("event")[..] else {
        panic!("not one event")
    };
    let [warning] = &rig.warnings[..] else {
        panic!("not one warning")
    };
    assert!(warning.starts_with(&format!(
        "Noli bridge: {} capability(ies) DISABLED",
        off.len()
    )));
    for (name, verdict) in event["capabilities"].as_object().unwrap() {
        let is_off = off.contains(&name.trim_start_matches("agents."));
        assert_eq!(
            verdict["reason"].as_str(),
            is_off.then_some(reason),
            "{name}"
        );
        assert_eq!(
            warning.contains(&format!("{name} ({reason})")),
            is_off,
            "{name}"
        );
    }
}

#[test]
fn a_call_finds_a_tool_gone_and_a_later_one_finds_it_back() {
    let mut rig = Rig::new();
    rig.act("agents.kill", "Parked");
    rig.reply(Outcome::Unavailable {
        probe: Probe {
            task_tool: Hook::Missing,
            ..Probe::default()
        },
    });
    let error = &rig.frames("response")[0]["error"];
    assert_eq!(
        (&error["capability"], &error["reason"]),
        (&json!("agents.kill.parked"), &json!("tool_missing"))
    );
    rig.act("agents.kill", "Parked");
    assert_eq!(
        rig.reply(Outcome::Probed {
            probe: Probe::default()
        }),
        Op::Probe
    );
    assert!(matches!(rig.calls[0].1, Op::Release { .. }));
    assert_eq!((rig.frames("event").len(), rig.warnings.len()), (2, 1));
}
