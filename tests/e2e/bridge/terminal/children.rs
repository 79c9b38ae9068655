//! The commands that make one request and print its answer.

use ompkit_protocol::schema::Schema;
use predicates::prelude::*;
use predicates::str::{contains, is_match};
use rstest::rstest;
use serde_json::{Value, json};

use super::pty::Pty;
use super::{children, command};
use crate::bridge::rig::{Is, Rig};
use crate::rpc::inbox::assert_holds;
use crate::support::{OMPKIT, Scratch};

fn with_alpha(state: Is) -> Rig {
    let mut rig = Rig::new();
    rig.child("Alpha", state);
    rig
}

fn answer(rig: &Rig, args: &[&str]) -> Value {
    let done = children(rig, args).arg("--json").assert().success();
    serde_json::from_slice(&done.get_output().stdout).unwrap()
}

#[rstest]
#[case::list(Is::Parked, &["list"], "agents.list", r"Main +running.*\n└─ Alpha +parked +task +\d+[sm]")]
#[case::steer(Is::Running, &["steer", "Alpha", "Stop."], "agents.steer", "^queued\n$")]
#[case::follow_up(Is::Running, &["follow-up", "Alpha", "Then."], "agents.followUp", "^queued\n$")]
#[case::turn(Is::Parked, &["turn", "Alpha", "Again."], "agents.turn", r#""answer": "done""#)]
#[case::kill_live(Is::Running, &["kill", "Alpha"], "agents.kill", r"^killed \(live\)")]
#[case::kill_parked(Is::Parked, &["kill", "Alpha"], "agents.kill", r"^killed \(parked\)")]
#[case::definitions(Is::Absent, &["definitions"], "definitions.list", r"\nscout +bundled ")]
fn a_command_answers_in_text_and_in_json(
    #[case] state: Is,
    #[case] args: &[&str],
    #[case] method: &str,
    #[case] text: &str,
) {
    let shown = children(&with_alpha(state), args).assert().success();
    shown.stdout(is_match(text).unwrap()).stderr("");
    let answer = answer(&with_alpha(state), args);
    let definition = format!("{method}.result");
    Schema::NoliBridge
        .validate_as(&definition, &answer)
        .unwrap();
}

#[rstest]
#[case::unknown(Is::Absent, &["kill", "Alpha"], "unknown_agent", "children list")]
#[case::main(Is::Absent, &["kill", "Main"], "forbidden_kind", "Name a child")]
#[case::parked(Is::Parked, &["steer", "Alpha", "x"], "parked", "children turn")]
#[case::dead(Is::Terminated, &["turn", "Alpha", "x"], "already_terminal", "children output")]
#[case::unnamed(Is::Unnamed, &["turn", "Alpha", "x"], "definition_required", "--agent")]
#[case::made_up(Is::Parked, &["turn", "Alpha", "x", "--agent=no"], "unknown_definition", "children definitions")]
#[case::empty_text(Is::Running, &["steer", "Alpha"], "bad_request", "--help")]
fn a_refusal_gives_its_code_and_the_next_step(
    #[case] state: Is,
    #[case] args: &[&str],
    #[case] code: &str,
    #[case] advice: &str,
) {
    let rig = with_alpha(state);
    let refused = children(&rig, args).assert().code(1).stdout("");
    refused.stderr(contains(format!("error: {code}:")).and(contains(advice)));
    let refused = children(&rig, args).arg("--json").assert().code(1);
    let answer: Value = serde_json::from_slice(&refused.get_output().stdout).unwrap();
    assert_holds!(answer, { "error": { "code": code } });
}

#[test]
fn a_wrong_token_is_refused_and_not_shown() {
    let rig = Rig::new();
    let mut list = children(&rig, &["list"]);
    let refused = list.env("NOLI_BRIDGE_TOKEN", "s3cret").assert().code(1);
    refused.stderr(contains("unauthorized").and(contains("s3cret").not()));
    let lost = list.env_remove("NOLI_BRIDGE_TOKEN").assert().code(2);
    lost.stderr(contains("NOLI_BRIDGE_TOKEN is not set"));
}

#[rstest]
#[case::unset("", "NOLI_BRIDGE_DIR is not set")]
#[case::empty_folder(".", "no bridge listens")]
fn without_a_bridge_it_cannot_run(#[case] dir: &str, #[case] cause: &str) {
    let scratch = Scratch::new();
    let mut list = scratch.run(OMPKIT);
    list.args(["children", "list"]).env("NOLI_BRIDGE_DIR", dir);
    (list.assert().code(2)).stderr(contains(cause).and(contains("ompkit launch")));
}

#[test]
fn text_comes_from_stdin_up_to_the_limit() {
    let mut rig = with_alpha(Is::Parked);
    let mut turn = children(&rig, &["turn", "Alpha"]);
    turn.write_stdin("\u{feff}--止まって\r\n")
        .assert()
        .success();
    assert_eq!(rig.told("Alpha").last().unwrap(), "--止まって\r\n");
    let long = turn.write_stdin("x".repeat(300 << 10)).assert().code(2);
    long.stderr(contains("256 KiB"));
}

#[test]
fn a_turn_that_gives_up_is_a_bad_verdict() {
    let rig = with_alpha(Is::Parked);
    let turn = children(&rig, &["turn", "Alpha", "give up"]).assert();
    turn.code(1).stderr(contains("was aborted"));
}

#[test]
fn capabilities_say_what_is_off_and_why() {
    let rig = Rig::with_args(&["--no-tools"]);
    let shown = children(&rig, &["capabilities"]).assert().success();
    let rows = r"(?s)agents.kill.parked +off: tool_missing +internal.*agents.output +on";
    shown.stdout(is_match(rows).unwrap());
    assert_holds!(answer(&rig, &["capabilities"]), {
        "capabilities": { "agents.kill.parked": { "reason": "tool_missing" } },
        "features": { "agents.usage": { "available": true } },
    });
}

#[test]
fn output_joins_pages_and_leaves_the_child_parked() {
    let mut rig = with_alpha(Is::Idle);
    // Together they are more than one frame holds.
    let long = "長".repeat(40_000);
    for _ in 0..10 {
        let params = json!({ "agentId": "Alpha", "text": long });
        rig.client.ask("agents.turn", params);
    }
    rig.fake("fake_park", json!({ "agentId": "Alpha" }));
    let first = rig
        .client
        .ask("agents.output", json!({ "agentId": "Alpha" }));
    assert!(first["nextOffset"].is_u64());

    let all = answer(&rig, &["output", "Alpha"]);
    assert_eq!(all["messages"].as_array().unwrap().len(), all["total"]);
    assert_holds!(all, { "nextOffset": null, "usage": { "requests": 11, "toolCalls": 11 } });
    assert_eq!(answer(&rig, &["usage", "Alpha"]), all["usage"]);
    assert_holds!(answer(&rig, &["output", "Alpha", "--offset=1", "--limit=2"]), {
        "messages": [{ "index": 1 }, { "index": 2 }], "nextOffset": 3,
    });
    let shown = children(&rig, &["output", "Alpha", "--limit=2"]).assert();
    let transcript =
        r"(?s)^\[0\] user\n.*\[1\] assistant\n    → yield .*2 of \d+ messages; requests 11";
    shown.stdout(is_match(transcript).unwrap());
    assert_eq!(rig.client.row("Alpha")["state"], "parked");
}

#[rstest]
fn a_child_cannot_send_escapes(
    #[values(&["list"][..], &["output", "Evil"], &["turn", "Evil", "go"])] args: &[&str],
    #[values(&[][..], &["--json"])] format: &[&str],
) {
    let scenario = r#"
        [[child]]
        name = "Evil"
        reply = [
            { tool = { name = "yield", args = { data = 1 } } },
            { text = "\u001b[2J\u009b", repeat = true },
        ]"#;
    let mut rig = Rig::start(scenario, &[]);
    rig.child("Evil", Is::Idle);
    let params = json!({ "agentId": "Evil", "text": "go" });
    rig.client.ask("agents.turn", params);
    let row = json!({ "agentId": "Evil", "activity": "\x1b[2J\u{9b}" });
    rig.fake("fake_update", row);
    let shown = children(&rig, args).args(format).assert();
    shown.stdout(contains("[2J").and(is_match("[\x1b\u{9b}]").unwrap().not()));
}

#[test]
fn a_terminal_gets_rows_that_fit_it() {
    let mut rig = with_alpha(Is::Idle);
    let row = json!({ "agentId": "Alpha", "activity": "調".repeat(40) });
    rig.fake("fake_update", row);
    let shown = Pty::spawn(command(&rig, &["list"]), 46, 24).through("…");
    assert!(shown.ends_with(&format!(" {}…", "調".repeat(4))), "{shown}");
}
