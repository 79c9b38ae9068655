//! Saving and comparing, and the fake held against what real omp did.

use std::fs;

use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use super::check;
use crate::programs::broken::frames;
use crate::programs::edit::*;
use crate::support::{Scratch, repo};

const PLAIN: &str = "--check=fidelity/plain";

/// To bring a shipped baseline up to date, see "Shipped baselines" in docs/baselines.md.
#[rstest]
fn the_fake_equals_each_release(#[values("17.3.5", "18.1.20", "18.2.3", "18.3.4")] release: &str) {
    let scratch = Scratch::new();
    let mut command = check(&scratch, &["--strict", "--verbose", "--baseline", release]);
    let output = command.env("FAKE_OMP_VERSION", release).output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        output.status.success() && report.ends_with("no difference\n"),
        "{report}"
    );
    let faithful = |line: &&str| line.starts_with("  pass ") && line.contains(" fidelity/");
    assert!(report.lines().filter(faithful).count() >= 40, "{report}");
}

#[rstest]
#[case::same(once("^$", ""), 0, 0, "no difference")]
#[case::new_field(
    once(r#""agent_start""#, r#"${0},"n":1"#),
    0,
    1,
    "additive  stdout: field `n` is new in `agent_start`"
)]
#[case::new_event(
    once(r#"\{"type":"agent_start"\}"#, "${0}\n{\"type\":\"hello\"}"),
    0,
    1,
    "event `hello` is new"
)]
#[case::field_gone(
    all(r#""provider":"mock","#, ""),
    1,
    1,
    "breaking  stdout: field `provider` of `assistant` messages is gone"
)]
#[case::retyped(
    all(r#""responseId":"[^"]*""#, r#""responseId":1"#),
    1,
    1,
    "was string and is now number"
)]
#[case::event_gone(without("turn_start"), 1, 1, "-turn_start")]
#[case::text_twice(twice("text_delta"), 1, 1, "is now `HelloHello there. there.`")]
fn a_change_is_breaking_or_additive(
    #[case] edit: Edit,
    #[case] lax: i32,
    #[case] strict: i32,
    #[case] said: &str,
) {
    let scratch = Scratch::new();
    check(&scratch, &[PLAIN, "--save-baseline=b.json"])
        .assert()
        .success();
    frames(edit).install(&scratch);
    let mut command = check(&scratch, &[PLAIN, "--omp=./omp", "--baseline=b.json"]);
    command.assert().code(lax).stdout(contains(said));
    command.arg("--strict").assert().code(strict);
}

#[rstest]
#[case::live(&[PLAIN, "--baseline=fake"])]
#[case::shipped(&[PLAIN, "--baseline=18.3.4"])]
fn a_baseline_can_be_named(#[case] arguments: &[&str]) {
    let scratch = Scratch::new();
    frames(without("turn_start")).install(&scratch);
    let mut command = check(&scratch, arguments);
    command
        .arg("--omp=./omp")
        .assert()
        .code(1)
        .stdout(contains("event `turn_start` is gone"));
}

#[test]
fn a_failure_that_the_baseline_has_too_is_no_alarm() {
    let scratch = Scratch::new();
    let old = |baseline| {
        let mut command = check(&scratch, &["--check=print/failed-turn-exit", baseline]);
        command.env("FAKE_OMP_VERSION", "17.3.5").assert()
    };
    old("--baseline=17.3.5")
        .success()
        .stdout(contains("1 failed as in the baseline"));
    old("--baseline=18.2.3")
        .code(1)
        .stdout(contains("was `exit 1` and is now `exit 0`"));
}

#[test]
fn a_save_updates_the_checks_that_ran_and_keeps_the_rest() {
    let scratch = Scratch::new();
    let stale = json!({"passed": false, "observed": {}});
    let old = json!({"version": 1, "omp": "18.3.4", "checks": {"print/version": stale, "print/help": stale}});
    let file = scratch.write("real.json", old.to_string());
    std::os::unix::fs::symlink(&file, scratch.path("work/b.json")).unwrap();
    check(
        &scratch,
        &["--check=print/version", "--save-baseline=b.json"],
    )
    .assert()
    .success();
    let new: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert_eq!(new["checks"]["print/version"]["passed"], true);
    assert_eq!(new["checks"]["print/help"], stale);
}

#[rstest]
#[case::not_json("my notes", "not a file that --save-baseline wrote")]
#[case::other_json(r#"{"version": 1, "name": "x"}"#, "unknown field `name`")]
#[case::cut_short(r#"{"version": 1, "omp": "18"#, "EOF")]
#[case::later(r#"{"version": 3, "new": 1}"#, "format version 3")]
#[case::part_missing(r#"{"version": 2, "omp": "1", "checks": {"a": {"passed": true, "saw": {"streams": {"s": [{"«see»": "p"}]}}}}}"#, "lacks the shared part `p`")]
#[case::parts_in_a_circle(r#"{"version": 2, "omp": "1", "shared": {"p": [{"«see»": "p"}]}, "checks": {"a": {"passed": true, "saw": {"streams": {"s": [{"«see»": "p"}]}}}}}"#, "too deep")]
fn what_is_no_baseline_is_neither_read_nor_overwritten(
    #[case] text: &str,
    #[case] cause: &str,
    #[values("--baseline=b", "--save-baseline=b")] flag: &str,
) {
    let scratch = Scratch::new();
    let file = scratch.write("work/b", text);
    check(&scratch, &[PLAIN, flag])
        .assert()
        .code(2)
        .stderr(contains(cause));
    assert_eq!(fs::read_to_string(file).unwrap(), text);
}

/// The samples stay as they are, so that every later release must go on reading them.
#[rstest]
#[case::clean(|text: String| text.into_bytes())]
#[case::bom_and_crlf(|text: String| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes())]
#[case::powershell(|text: String| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
fn each_format_is_read_however_it_was_saved(
    #[case] save: fn(String) -> Vec<u8>,
    #[values(1, 2)] format: u8,
) {
    let scratch = Scratch::new();
    let sample = fs::read_to_string(repo(&format!(
        "tests/e2e/check/baseline-format-{format}.json"
    )))
    .unwrap();
    scratch.write("work/b.json", save(sample));
    let mut command = check(&scratch, &[PLAIN, "--baseline=b.json", "--strict"]);
    command.env("FAKE_OMP_VERSION", "18.2.3");
    command.assert().success().stdout(contains("no difference"));
}

#[test]
fn the_first_format_compares_what_it_holds_and_says_what_it_cannot() {
    let scratch = Scratch::new();
    frames(all(r#""provider":"mock","#, "")).install(&scratch);
    let mut command = check(
        &scratch,
        &[PLAIN, "--check=flags/model", "--omp=./omp", "--baseline"],
    );
    let ran = command
        .arg(repo("tests/e2e/check/baseline-format-1.json"))
        .assert();
    ran.code(1)
        .stdout(contains("field `provider` is gone"))
        .stdout(contains("newer checks were not compared"));
}
