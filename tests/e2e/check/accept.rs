//! Acting on the alarm: the first run, accepting changes, and listing those that do not matter.

use std::fs;

use assert_cmd::assert::Assert;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use super::check;
use crate::programs::broken::*;
use crate::programs::edit::*;
use crate::support::{OMPKIT, Scratch, pseudo_terminal, repo};

const CHECKS: &str = "--check=fidelity/plain,fidelity/thinking";
const GONE: &str = "field `provider` of `assistant` messages is gone";
const NEW: &str = "field `vendor` of `assistant` messages is new";

/// A baseline `b.json` of the fake, and an omp that has renamed a field since.
fn after_a_change() -> Scratch {
    let scratch = Scratch::new();
    check(&scratch, &[CHECKS, "--save-baseline=b.json"])
        .assert()
        .success();
    frames(all(r#""provider":"#, r#""vendor":"#)).install(&scratch);
    scratch
}

fn compare(scratch: &Scratch, more: &[&str]) -> Assert {
    let arguments = [CHECKS, "--omp=./omp", "--no-namespace", "--baseline=b.json"];
    check(scratch, &arguments).args(more).assert()
}

fn accept(scratch: &Scratch, arguments: &[&str]) -> Assert {
    scratch.run(OMPKIT).arg("accept").args(arguments).assert()
}

fn stdout(ran: &Assert) -> &str {
    str::from_utf8(&ran.get_output().stdout).unwrap()
}

#[test]
fn changes_are_accepted_one_at_a_time_without_omp() {
    let scratch = after_a_change();
    compare(&scratch, &[])
        .code(1)
        .stdout(predicate::str::ends_with("\n  ompkit accept b.json\n"));
    let listed = accept(&scratch, &["b.json"]).code(1);
    let line = stdout(&listed).lines().find(|line| line.contains(GONE));
    let id = line.unwrap().split(' ').next().unwrap();

    accept(&scratch, &["b.json", "--change", id])
        .success()
        .stdout(contains(GONE));
    compare(&scratch, &[])
        .success()
        .stdout(contains(NEW).and(contains(GONE).not()));
    // An omp that goes back on what was accepted is heard too.
    fs::copy(scratch.path("work/b.json"), scratch.path("work/half.json")).unwrap();
    let old = check(&scratch, &[CHECKS, "--baseline=half.json"]).assert();
    old.code(1)
        .stdout(contains("an accepted change no longer shows"));

    accept(&scratch, &["b.json", "--change", "`vendor`"]).success();
    assert!(!scratch.path("work/b.json.new").exists());
    compare(&scratch, &["--strict"])
        .success()
        .stdout(contains("no difference"));
}

#[rstest]
#[case::beside(&[], &["b.json", "--all"])]
#[case::by_check(&[], &["b.json", "--check=fidelity/plain,fidelity/thinking"])]
#[case::from_an_artifact(&["--pending=out/baseline.json.new"], &["b.json", "--all", "--from=out"])]
fn all_changes_are_accepted(#[case] options: &[&str], #[case] arguments: &[&str]) {
    let scratch = after_a_change();
    compare(&scratch, options).code(1);
    accept(&scratch, arguments)
        .success()
        .stderr(contains("no change"));
    compare(&scratch, &["--strict"]).success();
}

#[test]
fn a_failure_is_accepted_as_a_change_of_its_own() {
    let scratch = after_a_change();
    exits(3).install(&scratch);
    compare(&scratch, &[]).code(1);
    accept(&scratch, &["b.json", "--change=ends with"]).success();
    compare(&scratch, &[])
        .code(1)
        .stdout(contains("FAIL fidelity/thinking"));
    accept(&scratch, &["b.json", "--change=fails now"]).success();
    compare(&scratch, &[])
        .success()
        .stdout(contains("1 failed as in the baseline"));
}

#[test]
fn a_terminal_is_asked_about_each_change() {
    let scratch = after_a_change();
    compare(&scratch, &[]).code(1);
    let (keyboard, terminal) = pseudo_terminal();
    rustix::io::write(&keyboard, b"d\nwhat?\na\nq\n").unwrap();
    let mut command = scratch.command(OMPKIT);
    let asked = command
        .args(["accept", "b.json"])
        .stdin(terminal)
        .output()
        .unwrap();
    Assert::new(asked)
        .success()
        .stdout(contains(format!("fidelity/thinking: stdout: {GONE}")));
    accept(&scratch, &["b.json"]).stdout(contains(NEW).and(contains(GONE).not()));
}

#[test]
fn a_run_stops_waiting_once_omp_is_as_before() {
    let scratch = after_a_change();
    compare(&scratch, &[]).code(1);
    let before = fs::read(scratch.path("work/b.json")).unwrap();
    let wrong = accept(
        &scratch,
        &["b.json", "--change=`vendor`", "--change=`absent`"],
    );
    wrong.code(2).stderr(contains("names no change"));
    assert!(fs::read(scratch.path("work/b.json")).unwrap() == before);
    check(&scratch, &[CHECKS, "--baseline=b.json"])
        .assert()
        .success();
    accept(&scratch, &["b.json", "--all"])
        .code(2)
        .stderr(contains("no run waits there"));
}

#[rstest]
#[case::by_text("what = '`provider`'", 0, "Known: `provider` (We never read it.)")]
#[case::whole_line(&format!("what = 'breaking  stdout: {GONE} in `agent_end`, `message_end` and 2 more'"), 0, "Known: ")]
#[case::elsewhere(&format!("what = '{GONE} in `turn_end`'"), 1, GONE)]
#[case::by_check("check = 'fidelity/*'", 0, "no unknown difference")]
#[case::in_one_check(
    "what = '`provider`'\ncheck = 'fidelity/plain'",
    1,
    "see fidelity/thinking"
)]
#[case::another(
    "what = '`api`'",
    1,
    "Listed as known, and not seen in this run: `api`"
)]
fn a_known_change_is_no_alarm(#[case] entry: &str, #[case] code: i32, #[case] said: &str) {
    let scratch = after_a_change();
    let list =
        format!("\u{feff}format = 1\r\n\r\n[[change]]\r\n{entry}\r\nwhy = 'We never read it.'");
    scratch.write("work/known.toml", list);
    compare(&scratch, &["--known=known.toml"])
        .code(code)
        .stdout(contains(said));
}

#[rstest]
#[case("format = 1\n[[change]]\nwhat = 'x'", "missing field `why`")]
#[case(
    "format = 1\n[[change]]\nwhat = ' '\nwhy = 'x'",
    "number 1 names nothing"
)]
#[case("format = 1\n[[change]]\nwhy = 'x'", "number 1 names nothing")]
#[case("format = 2", "upgrade ompkit")]
fn a_wrong_list_of_known_changes_is_refused(#[case] list: &str, #[case] cause: &str) {
    let scratch = Scratch::new();
    scratch.write("work/known.toml", list);
    let ran = check(&scratch, &[CHECKS, "--known=known.toml"]).assert();
    ran.code(2).stderr(contains(cause));
}

#[test]
fn a_first_run_saves_a_baseline_and_its_differences_are_only_news() {
    let scratch = Scratch::new();
    let track = |release: &str| {
        let mut command = check(
            &scratch,
            &["--check=conversations/length", "--track=b.json"],
        );
        command.env("FAKE_OMP_VERSION", release).assert()
    };
    let news = contains("against baseline 18.2.3").and(contains("`auto_compaction_start` is gone"));
    track("18.3.4").success().stdout(news);
    track("18.3.4")
        .success()
        .stdout(contains("against baseline b.json").and(contains("no difference")));
    track("18.2.3").code(1);
}

#[test]
fn a_failure_of_the_first_run_stays_one() {
    let scratch = Scratch::new();
    exits(3).if_scenario("Forty-two").install(&scratch);
    for _ in 0..2 {
        let ran = check(
            &scratch,
            &[CHECKS, "--omp=./omp", "--no-namespace", "--track=b.json"],
        )
        .assert();
        ran.code(1).stdout(contains("FAIL fidelity/thinking"));
    }
}

#[test]
fn a_run_that_covers_the_file_replaces_another_release() {
    let scratch = Scratch::new();
    let save = |release: &str, checks: &str| {
        let mut command = check(&scratch, &[checks, "--save-baseline=b.json"]);
        command.env("FAKE_OMP_VERSION", release).assert()
    };
    save("18.2.3", CHECKS).success();
    let part = save("18.3.4", "--check=fidelity/plain");
    part.code(2)
        .stderr(contains("leaves out fidelity/thinking"));
    save("18.3.4", CHECKS).success();
    let saved = fs::read_to_string(scratch.path("work/b.json")).unwrap();
    assert!(saved.contains(r#""omp": "18.3.4""#));
}

/// The sample stays as it is, so that every later release must go on reading it.
#[test]
fn the_frozen_list_of_known_changes_is_read() {
    let sample = repo("tests/fixtures/alarm/known-format-1.toml");
    compare(&after_a_change(), &["--known", sample.to_str().unwrap()]).success();
}
