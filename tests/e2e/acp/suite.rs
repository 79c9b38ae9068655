//! The `acp` suite: for each case, an omp that is broken in just that way.

use rstest::rstest;

use crate::check::{assert_fails_alone, cases, check, listed, without_a_row};
use crate::programs::broken::*;
use crate::programs::edit::*;
use crate::support::Scratch;

const SUITE: &str = "--suite=acp";

#[rstest]
#[case(
    "acp/initialize",
    frames(once(r#""protocolVersion":1"#, r#""protocolVersion":2"#)),
    "protocolVersion"
)]
#[case(
    "acp/new-session",
    frames(once(r#""currentModeId""#, r#""modeId""#)),
    "a valid result"
)]
#[case("acp/answer", frames(without("That is all")), "That is all")]
#[case(
    "acp/answer",
    frames(once(r#""used":([0-9]+)"#, r#""used":"${1}""#)),
    "a valid frame"
)]
#[case(
    "acp/background-subagent",
    frames(once(
        r#""error":\{"code":-32003.*"#,
        r#""result":{"stopReason":"end_turn"}}"#
    )),
    "step 3: a response to session/prompt"
)]
#[case(
    "acp/tools",
    frames(once(r#""kind":"edit""#, r#""kind":"other""#)),
    "edit"
)]
#[case(
    "acp/permission",
    commands(once("reject_once", "allow_once")),
    "rejected by user"
)]
#[case(
    "acp/permission",
    frames(delayed("request_permission.*echo one", r#""title":"\$ echo one"#)),
    "it came too early"
)]
#[case(
    "acp/load",
    frames(without("user_message_chunk")),
    "user_message_chunk"
)]
#[case(
    "acp/plan",
    frames(without(r#""sessionUpdate":"plan""#)),
    "Read the diff"
)]
#[case("acp/subagent", frames(once("<task-result", "Spawned")), "task-result")]
#[case("acp/max-tokens", frames(once("max_tokens", "end_turn")), "max_tokens")]
#[case("acp/provider-failure", frames(without("401 Incorrect")), "401")]
#[case(
    "acp/cancel",
    frames(once(r#""stopReason":"cancelled""#, r#""stopReason":"refusal""#)),
    "cancelled"
)]
#[case("acp/options", commands(once("mock/m2", "mock/m1")), "mock/m2")]
#[case("acp/errors", frames(once("32603", "32601").in_lines("ext method")), "session/set_model")]
#[case(
    "acp/client-files",
    commands(once(r#""writeTextFile":true"#, r#""writeTextFile":false"#)),
    "fs/write_text_file"
)]
#[case("acp/client-terminal", frames(once(r#""-l","#, "")), "terminal/create")]
#[case(
    "acp/stored-sessions",
    commands(once("session/resume", "session/load")),
    "no event user_message_chunk"
)]
#[case("acp/stdin-closed", exits(1), "exit 0")]
#[case("acp/restart", first(Step::Remove(".jsonl".into())).if_arguments("always-ask"), "session/load to succeed")]
#[case("acp/always-ask", dropping("--approval-mode"), "failed")]
#[case("acp/sigterm", exits(0).if_arguments("always-ask"), "exit 143")]
#[case(
    "acp/auto-approve",
    arguments(once("--auto-approve", "")),
    "request_permission"
)]
#[case("acp/malformed-line", exits(1).if_arguments("auto-approve"), "exit 0")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] omp: Broken, #[case] evidence: &str) {
    // The cases before it meet the same omp, and must not mind.
    let before = listed(SUITE).into_iter().take_while(|other| other != name);
    assert_fails_alone(name, omp, evidence, &before.collect::<Vec<_>>());
}

#[test]
fn the_fake_passes_each_check_and_each_has_a_broken_omp() {
    let (code, cases) = cases(&mut check(&Scratch::new(), &[SUITE]));
    let all_pass = cases.iter().all(|case| case["status"] == "passed");
    assert!(code == 0 && all_pass, "{cases:#?}");
    assert_eq!(without_a_row(SUITE, include_str!("suite.rs")), [""; 0]);
}
