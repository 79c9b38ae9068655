//! npm's `omp.cmd`, and what needs Unix.

use std::fs;

use ompkit_protocol::process::is_running;
use predicates::str::contains;
use rstest::rstest;
use serde_json::Value;

use super::{cases, leftovers, ompkit};
use crate::agent::Turn;
use crate::support::{OMPKIT, Scratch};

/// `ask`, with omp installed as npm does it: a batch file, beside a script for `sh` that comes first.
fn ask_through_a_batch_file(scratch: &Scratch, scenario: &str) -> assert_cmd::Command {
    fs::rename(scratch.path("bin/omp.exe"), scratch.path("bin/player.exe")).unwrap();
    scratch.write("bin/omp", "#!/bin/sh\nexit 9\n");
    scratch.write("bin/omp.cmd", "@\"%~dp0player.exe\" %*\r\n");
    let mut ask = scratch.run(OMPKIT);
    ask.args(["ask", "--json"])
        .env("FAKE_OMP_SCENARIO", scenario)
        .env("FAKE_OMP_JOURNAL", scratch.path("journal"));
    ask
}

#[rstest]
fn a_batch_file_gets_each_argument_as_text(
    #[values("mock/m1", "a&echo>ran", "a|b (c) ^d", "日本語")] model: &str,
) {
    let (scratch, prompt) = (Scratch::new(), "一行目 & \"%PATH%\"\n二行目");
    let mut ask = ask_through_a_batch_file(&scratch, "plain");
    let turn = Turn::of(ask.args(["--model", model, prompt]));
    assert_eq!(turn["text"], "Hello there.");
    let call: Value = serde_json::from_slice(&fs::read(scratch.path("journal")).unwrap()).unwrap();
    assert_eq!([&call["argv"][4], &call["stdin"]], [model, prompt]);
    assert!(!scratch.path("work/ran").exists());
}

#[test]
fn what_a_batch_file_cannot_be_given_safely_is_refused() {
    let scratch = Scratch::new();
    let mut ask = ask_through_a_batch_file(&scratch, "plain");
    ask.args(["--model", "a\necho>ran", "Go."]).assert().code(2);
    assert!(!scratch.path("journal").exists() && !scratch.path("work/ran").exists());
}

#[test]
fn a_timeout_ends_the_batch_file_omp_and_its_command() {
    let scratch = Scratch::new();
    let mut ask = ask_through_a_batch_file(&scratch, "orphans");
    let turn = Turn::of(ask.args(["--timeout", "10s", "Go."]));
    assert_eq!(
        [&turn["status"], &turn["text"]],
        ["timed_out", "Let me check."]
    );
    let call: Value = serde_json::from_slice(&fs::read(scratch.path("journal")).unwrap()).unwrap();
    assert!(!is_running(call["pid"].as_u64().unwrap() as u32));
    assert!(!is_running(leftovers(&scratch.path("home/fake-omp"))[0]));
}

#[rstest]
#[case::batch_file("exit /b 7", 7)]
#[case::not_cut_to_a_byte("exit /b 256", 255)]
fn run_finds_a_batch_file_and_ends_as_it_does(#[case] script: &str, #[case] code: i32) {
    let scratch = Scratch::new();
    scratch.write("bin/suite.cmd", format!("@{script}\r\n"));
    ompkit(&scratch, "run -- suite").assert().code(code);
}

#[rstest]
#[case("launch -- --mode rpc")]
#[case("children list")]
#[case("extension")]
#[case("record -o out -- ompkit")]
#[case("record -o out --stand-in own")]
#[case("run --record out -- omp")]
#[case("check --omp-version latest")]
#[case("run --scenario killed -- omp -p Go.")]
fn a_command_that_needs_unix_says_so(#[case] words: &str) {
    let run = ompkit(&Scratch::new(), words).assert();
    run.code(2).stdout("").stderr(contains("needs Unix"));
}

#[rstest]
#[case(
    "check --format json --check print/version,bridge/sigkill,print/sigterm-exit,acp/sigterm",
    3
)]
#[case("judge --format json --only plain,killed,terminated -- ompkit ask", 2)]
fn a_case_that_needs_unix_is_skipped(#[case] words: &str, #[case] skipped: usize) {
    let cases = cases(&mut ompkit(&Scratch::new(), words), 0);
    assert_eq!(
        (cases.len() - 1, &cases[0]["status"]),
        (skipped, &"passed".into())
    );
    for case in &cases[1..] {
        assert_eq!(case["status"], "skipped");
        assert!(
            case["reason"].as_str().unwrap().contains("needs Unix"),
            "{case}"
        );
    }
}
