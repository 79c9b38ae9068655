//! The checks of what a client provides and of the subcommands: each fails on an omp that is broken
//! in just that way.

use rstest::rstest;

use crate::check::{cases, check, check_on};
use crate::programs::broken::*;
use crate::programs::edit::*;
use crate::support::Scratch;

#[rstest]
#[case(
    "commands/approval",
    commands(once(r#""cancelled":true"#, r#""value":"Approve""#)),
    r#""isError":true"#
)]
#[case(
    "commands/approval",
    commands(once("Approve", "Deny")),
    r#""isError":false"#
)]
#[case(
    "commands/set_host_tools",
    commands(once("From the host", "Lost")),
    "From the host"
)]
#[case(
    "commands/host-tool-fails",
    commands(once(r#""isError":true"#, r#""isError":false"#)),
    "isError"
)]
#[case(
    "commands/host-tool-cancel",
    frames(without("host_tool_cancel")),
    "host_tool_cancel"
)]
#[case(
    "commands/set_host_uri_schemes",
    commands(once(r#""content""#, r#""isError":true,"error""#)),
    "isError"
)]
#[case(
    "commands/host-uri-write",
    commands(once("writable", "unknown")),
    "結論"
)]
#[case("commands/images", commands(once("images", "unknown")), "image/png")]
#[case(
    "commands/bash",
    frames(once(r#""exitCode":3"#, r#""exitCode":0"#)),
    "exitCode"
)]
#[case(
    "commands/compact",
    frames(once("compactionSummary", "branchSummary")),
    "compactionSummary"
)]
#[case(
    "commands/handoff",
    commands(once("handoff", "unknown")),
    "handoff to succeed"
)]
#[case(
    "commands/slash-command",
    frames(without("command_output")),
    "command_output"
)]
#[case(
    "details/users-stream-rule",
    frames(without("ttsr_triggered")),
    "ttsr_triggered"
)]
#[case(
    "details/children-unheard",
    commands(once(r#""off""#, r#""progress""#)),
    "no event subagent_lifecycle"
)]
#[case(
    "details/children-progress-alone",
    commands(once(r#""progress""#, r#""events""#)),
    "no event subagent_event"
)]
#[case("details/fallback-chain", frames(all("m3", "m2")), "m3")]
#[case(
    "details/fallback-retried-on-the-last",
    frames(twice(r#"^\{"type":"turn_end""#)),
    "no event turn_end#5"
)]
#[case(
    "details/fallback-after-text",
    commands(once("Break off", "Be unknown")),
    "no event turn_end#2"
)]
#[case("details/long-text-cut-on-disk", then(Step::Rewrite(".jsonl".into(), once("truncated", "kept"))), "truncated large content")]
#[case("details/rpc-large-agent-end", frames(once("messageCount", "count").in_lines("agent_end")), "messageCount")]
#[case("details/acp-long-output", frames(once("…", "")), "語…")]
#[case(
    "details/acp-session-pages",
    frames(once("nextCursor", "cursor")),
    "nextCursor"
)]
#[case("subcommands/models-json", frames(all("m2", "m3")), "mock/m2")]
#[case("subcommands/config-get", frames(once("4", "10")), "4")]
#[case("subcommands/usage", exits(0), "exit 1")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] omp: Broken, #[case] expected: &str) {
    let scratch = Scratch::new();
    let (code, cases) = cases(&mut check_on(&scratch, omp, &["--check", name]));
    let case = cases.iter().find(|case| case["name"] == name).unwrap();
    assert!(
        code == 1 && case["expected"].as_str().unwrap().contains(expected),
        "{case}"
    );
}

#[test]
fn the_fake_skips_one_case_of_these_suites() {
    let (code, cases) = cases(&mut check(
        &Scratch::new(),
        &["--suite=commands,subcommands"],
    ));
    let others = cases.iter().filter(|case| case["status"] != "passed");
    let others = others
        .map(|case| case["name"].as_str().unwrap())
        .collect::<Vec<_>>();
    assert_eq!(
        (code, others),
        (0, vec!["commands/images-resized"]),
        "{cases:#?}"
    );
}
