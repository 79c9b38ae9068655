//! What goes wrong around a good answer reaches the caller as a warning.

use rstest::rstest;
use serde_json::json;

use super::{Scratch, Turn, ask_installed, fixture, install};

const DEAD_SERVER: &str = r#"Warning: MCP server "dead" failed to connect: MCP subprocess closed stdout before responding; its tools are unavailable for this run."#;
const THROWS: &str = "Extension error (/app/t.ts): boom";

/// omp answers on `mock/m1`.
fn ask(stderr: &str, code: i32, args: &[&str]) -> Turn {
    let scratch = Scratch::new();
    scratch.write("work/stream", fixture("subagent-usage"));
    scratch.write("work/said", stderr);
    install(
        &scratch,
        "omp",
        &format!("cat said >&2; cat stream; exit {code}"),
    );
    Turn::of(ask_installed(&scratch).args(args).arg("Hi."))
}

#[rstest]
#[case::a_dead_server(DEAD_SERVER.into(), &[DEAD_SERVER])]
#[case::once_and_without_its_stack(format!("{THROWS}\n    at t.ts:1\n{THROWS}\n"), &[THROWS])]
#[case::coloured("\x1b[33mFailed to load extension s.ts\x1b[39m\r\n".into(), &["Failed to load extension s.ts"])]
#[case::in_new_words("the vault is locked".into(), &["the vault is locked"])]
#[case::a_slow_start("Still starting after 10s — phase: load\n  logs: omp.log\n\n".into(), &[])]
fn trouble_on_stderr(#[case] stderr: String, #[case] reports: &[&str]) {
    let turn = ask(&stderr, 0, &[]);
    let warnings: Vec<String> = reports
        .iter()
        .map(|line| format!("stderr: {line}"))
        .collect();
    assert_eq!(
        (&turn["status"], &turn["warnings"]),
        (&json!("complete"), &json!(warnings))
    );
}

#[test]
fn stderr_that_is_the_error_is_not_said_twice() {
    let turn = ask(THROWS, 1, &[]);
    assert_eq!((&turn["error"], turn.warnings()), (&json!(THROWS), vec![]));
}

#[rstest]
#[case::the_one_named(&["--model", "mock/m1:high"], false)]
#[case::a_loose_name(&["--model", "m"], false)]
#[case::another(&["--model", "mock/m"], true)]
#[case::the_later_flag_counts(&["--model", "mock/m1", "--args", "--model=mock/m2"], true)]
fn an_answer_from_another_model(#[case] args: &[&str], #[case] warns: bool) {
    let turn = ask("", 0, args);
    assert_eq!(turn.warnings(), ["other_model"][..usize::from(warns)]);
    assert_eq!(turn["status"], "complete");
}
