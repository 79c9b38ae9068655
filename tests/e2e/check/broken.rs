//! For each case of the print suite, an omp that is broken in just that way.

use rstest::rstest;

use super::{assert_fails_alone, without_a_row};
use crate::programs::broken::*;
use crate::programs::edit::*;

/// It counts as real, and starts the command that real omp would.
fn with_a_real_tool(ends_it: bool, exit: i32) -> Broken {
    let id_file = || "../work/pid".into();
    let started = UnixStep::PrintAndAwaitTerm(r#"{"type":"tool_execution_start"}"#.into());
    let mut steps = vec![UnixStep::StartTool(id_file()).into(), started.into()];
    steps.extend(ends_it.then(|| UnixStep::KillTool(id_file()).into()));
    instead(&steps, exit).claiming("1.0.0")
}

#[rstest]
#[case("print/version", frames(once("omp/", "v")).if_arguments("--version"), "omp/18.2.3")]
#[case("print/help", frames(without("--auto-approve")), "no --auto-approve")]
#[case(
    "print/flags",
    arguments(once("--auto-approve", "--renamed")),
    "exit 2"
)]
#[case(
    "print/schema",
    frames(once(r#""version":3"#, r#""version":"3""#)),
    "/version"
)]
#[case(
    "print/framing",
    frames(once(r#"^\{("type":"turn_start")"#, r#"{"n":1,${1}"#)),
    "turn_start"
)]
#[case("print/stdin", commands(truncated(65536)), "65536 bytes")]
#[case(
    "print/session-line",
    frames(delayed(r#"^\{"type":"session""#, "")),
    "first line"
)]
#[case("print/message-end", frames(once("Let me", "").in_lines(r#"^\{"type":"message_end"#)), "in message_end")]
#[case(
    "print/turn-end",
    frames(without(r#"^\{"type":"turn_end"#)),
    "in turn_end"
)]
#[case(
    "print/agent-end",
    frames(without(r#"^\{"type":"agent_end"#)),
    "agent_end as the last"
)]
#[case(
    "print/deltas",
    frames(twice("text_delta")),
    "Let me look.Let me look."
)]
#[case(
    "print/roles",
    frames(all(r#""role":"toolResult""#, r#""role":"user""#)),
    "the roles"
)]
#[case(
    "print/stop-reasons",
    frames(all("toolUse", "stop")),
    "the stop reasons"
)]
#[case(
    "print/thinking",
    frames(all(r#""thinking","thinking""#, r#""text","text""#)),
    "thinking blocks"
)]
#[case("print/tool-loop", frames(once("call_", "other_").in_lines("tool_execution_end")), "the call's id")]
#[case("print/auto-approve", arguments(once("--auto-approve", "")), "echo hi")]
#[case("print/non-ascii", frames(all("é", r"\u00e9")), "no escapes")]
#[case(
    "print/usage",
    frames(all(r#""output":5"#, r#""output":0"#)),
    "totalTokens"
)]
#[case(
    "print/resume",
    arguments(once("^(--resume|[0-9a-f-]{36})$", "")),
    "the session"
)]
#[case(
    "print/unknown-session",
    arguments(once("^(--resume|00000000-.*)$", "")),
    "exit 1"
)]
#[case("print/unknown-flag", arguments(once("--no-such-flag", "")), "exit 2")]
#[case(
    "print/unknown-model",
    arguments(once("nowhere/nothing", "mock/m1")),
    "exit 1"
)]
#[case(
    "print/failed-turn-reason",
    frames(all("errorMessage", "why")),
    "errorMessage"
)]
#[case("print/failed-turn-exit", exits(0), "non-zero")]
#[case("print/length", frames(all(r#""length""#, r#""stop""#)), "length")]
#[case("print/retry", exits(1), "exit 0")]
#[case(
    "print/read-only-tools",
    arguments(once("read,grep", "read,write")),
    "isError"
)]
#[case("print/text-mode", frames(once("Hello", "> Hello")), "> Hello")]
#[case("print/sigterm-exit", with_a_real_tool(true, 0), "any end but exit 0")]
#[case("print/session-file", then(Step::Rewrite(".jsonl".into(), once("look", "see"))), "in the session's file")]
#[case("print/model-request", Broken::default().claiming("1.0.0"), "the model to be sent")]
#[case("print/long-answer", frames(without("^5000")), "in text mode")]
#[case("print/session-id", frames(once(r#""id":""#, "${0}s+").in_lines(r#"^\{"type":"session""#)), "s+")]
#[case("print/pipes-close", first(Step::HoldStdout).if_scenario("Starting"), "still open")]
#[case("print/sigterm-ends-tools", with_a_real_tool(false, 143), "still ran")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] omp: Broken, #[case] evidence: &str) {
    // It shares its process with most of the cases, and no other fault may fail it.
    let control = if name == "print/flags" {
        "print/version"
    } else {
        "print/flags"
    };
    let control = (!name.contains("sigterm") && name != "print/retry").then(|| control.into());
    assert_fails_alone(name, omp, evidence, control.as_slice());
}

#[test]
fn every_print_check_has_a_broken_omp() {
    assert_eq!(
        without_a_row("--suite=print", include_str!("broken.rs")),
        [""; 0]
    );
}
