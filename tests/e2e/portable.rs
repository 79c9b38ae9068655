//! Each command end to end, with no shell and no signal, so that Windows runs it too.

#[cfg(windows)]
mod windows;

use std::fs;

use fake_omp::{FakeOmp, Reply};
use ompkit_protocol::process::is_running;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use serde_json::Value;

use crate::agent::Turn;
use crate::programs::Program;
use crate::programs::broken::frames;
use crate::programs::edit::without;
use crate::support::{FAKE_OMP, OMPKIT, Scratch, repo};

/// ompkit with no other omp on PATH than the one that it puts there.
fn ompkit(scratch: &Scratch, words: &str) -> assert_cmd::Command {
    let _ = fs::remove_file(scratch.path(&format!("bin/omp{}", std::env::consts::EXE_SUFFIX)));
    let mut command = scratch.run(OMPKIT);
    command.args(words.split(' '));
    command
}

/// The cases of a report in JSON, once the command has exited with `code`.
fn cases(command: &mut assert_cmd::Command, code: i32) -> Vec<Value> {
    let stdout = command.assert().code(code).get_output().stdout.clone();
    let report: Value = serde_json::from_slice(&stdout).unwrap();
    report["runs"][0]["cases"].as_array().unwrap().clone()
}

fn leftovers(home: &std::path::Path) -> Vec<u32> {
    let listed = fs::read_to_string(home.join("leftovers")).unwrap();
    listed.lines().map(|id| id.parse().unwrap()).collect()
}

#[test]
fn a_prompt_past_any_argv_arrives_whole() {
    let (scratch, prompt) = (
        Scratch::new(),
        "変更を確認してください。\r\n".repeat(10_000),
    );
    let scenario = "reply = [{ text = '結論：可。' }]";
    let mut ask = scratch.driver(OMPKIT, scenario);
    ask.arg("ask").write_stdin(prompt.as_str());
    ask.assert().success().stdout("結論：可。");
    assert!(scratch.fake(scenario).calls()[0].stdin == Some(prompt));
}

#[rstest]
#[case::answer("plain", 0, "Hello there.")]
#[case::failure("http-401", 1, "")]
fn run_puts_the_fake_on_path_and_ends_as_its_command(
    #[case] scenario: &str,
    #[case] code: i32,
    #[case] stdout: &'static str,
) {
    let words = format!("run --scenario {scenario} -- ompkit ask Go.");
    let run = ompkit(&Scratch::new(), &words).assert();
    run.code(code).stdout(stdout);
}

#[test]
fn a_stand_in_needs_no_variable_and_may_pass_its_calls_on() {
    let scratch = Scratch::new();
    let mut write = ompkit(&scratch, "run --scenario tool-loop --stand-in own --omp");
    // A cross build gives it no drive.
    let fake = dunce::canonicalize(FAKE_OMP).unwrap();
    let written = write.arg(fake).assert().success();
    let path = &written.get_output().stdout;
    let mut omp = scratch.run(str::from_utf8(path).unwrap().trim_end());
    let answer = omp.args(["-p", "Go."]).assert();
    answer.success().stdout("The command printed hi.\n");
}

#[rstest]
fn run_ends_what_its_command_has_left(#[values("orphans", "hold_pipes")] fault: &str) {
    let scratch = Scratch::new();
    let scenario = format!("reply = [{{ text = 'Done.' }}]\nfault.{fault} = true");
    scratch.write("work/own.toml", scenario);
    let mut run = ompkit(&scratch, "run --scenario own.toml -- omp -p Go.");
    run.env("FAKE_OMP_HOME", scratch.path("fake"));
    run.assert().success().stdout("Done.\n");
    assert!(!is_running(leftovers(&scratch.path("fake"))[0]));
}

#[test]
fn a_fixture_ends_its_calls_and_what_they_have_left() {
    let held = FakeOmp::builder().reply(Reply::text("Late.").hold("gate"));
    let leaves = FakeOmp::builder().toml("reply = [{ text = 'Done.' }]\nfault.orphans = true");
    let (held, leaves) = (held.start(), leaves.start());
    let mut call = held.command().args(["-p", "Go."]).spawn().unwrap();
    held.wait_until_held("gate");
    let ended = leaves.command().args(["-p", "Go."]).output().unwrap();
    assert_eq!(ended.stdout, b"Done.\n");
    let orphan = leftovers(&leaves.home())[0];
    assert!(is_running(orphan));
    drop((held, leaves));
    assert!(!call.wait().unwrap().success());
    assert!(!is_running(orphan));
}

#[test]
fn a_recording_is_replayed_and_read() {
    let (scratch, recording) = (Scratch::new(), repo("tests/recordings/18.2.3/japanese"));
    let stream = recording.join("stdout.jsonl");
    let mut replay = ompkit(&scratch, "run --replay");
    replay
        .arg(&recording)
        .args(["--", "omp", "-p", "--mode=json", "--auto-approve"])
        .args(["--model", "mock/m1"]);
    let printed = replay
        .write_stdin("日本語で答えてください。🙂")
        .assert()
        .success();
    printed.stdout(fs::read(&stream).unwrap());
    let turn = Turn::of(ompkit(&scratch, "extract --json").arg(stream));
    assert!(!turn["text"].as_str().unwrap().is_ascii());
}

#[test]
fn a_recording_is_cut_down_to_what_a_driver_fails_on() {
    let scratch = Scratch::new();
    let whole = fs::read(repo("tests/recordings/18.2.3/finish-length/stdout.jsonl")).unwrap();
    scratch.write("work/bug.jsonl", &whole);
    let mut shrink = ompkit(
        &scratch,
        "shrink bug.jsonl --match truncated -- ompkit ask --json",
    );
    shrink.assert().success().stdout("bug.min.jsonl\n");
    let left = fs::read_to_string(scratch.path("work/bug.min.jsonl")).unwrap();
    assert_eq!(left.lines().count(), 1, "{left}");
}

#[rstest]
#[case::correct("ompkit ask --timeout 5s", 0, "passed")]
#[case::in_another_mode("omp -p --mode=json", 1, "failed")]
fn a_driver_is_judged(#[case] driver: &str, #[case] code: i32, #[case] status: &str) {
    let faults = "length,pipe-held,orphans --driver-timeout 5s --timeout 3s";
    let words = format!("judge --format json --only {faults} -- {driver}");
    let cases = cases(&mut ompkit(&Scratch::new(), &words), code);
    assert_eq!(cases.len(), 3);
    assert!(
        cases.iter().all(|case| case["status"] == status),
        "{cases:#?}"
    );
}

#[test]
fn the_fake_equals_the_baseline_in_each_mode() {
    let checks = "fidelity/resume,fidelity/resume-path,rpc/ready,acp/client-files";
    let words = format!("check --baseline 18.3.4 --strict --check {checks}");
    let run = ompkit(&Scratch::new(), &words).assert();
    run.success()
        .stdout(contains("4 passed").and(contains("skipped").not()));
}

#[test]
fn the_alarm_hears_a_broken_omp() {
    let scratch = Scratch::new();
    let omp = frames(without("turn_end")).install(&scratch);
    let mut check = scratch.run(OMPKIT);
    check
        .args(["check", "--check=print/turn-end", "--omp"])
        .arg(omp);
    check.assert().code(1).stdout(contains("in turn_end"));
}

#[rstest]
fn the_judge_tells_a_flawed_driver_from_a_correct_one(
    #[values("json", "rpc", "acp")] mode: &str,
    #[values(("correct", 0), ("joins-messages", 1))] driver: (&str, i32),
) {
    let scratch = Scratch::new();
    let program = Program::Driver.install(&scratch.path("bin/driver"));
    let mut judge = scratch.run(OMPKIT);
    judge
        .args(["judge", "--only", "tool-loop", "--"])
        .arg(program);
    judge.args([mode, driver.0]).assert().code(driver.1);
}
