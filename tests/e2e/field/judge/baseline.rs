//! `--skip`, and the saved list of known failures.

use std::fs;

use assert_cmd::assert::Assert;
use predicates::str::contains;
use rstest::rstest;

use super::{judge_own, names, own_driver};
use crate::support::{OMPKIT, Scratch, repo};

/// The driver that the frozen sample was saved for.
const TWO_FLAWS: &str = "json accepts-length joins-messages";

fn sample() -> String {
    fs::read_to_string(repo("tests/fixtures/drivers/baseline-format-1.toml")).unwrap()
}

fn run(scratch: &Scratch, options: &str, traits: &str) -> Assert {
    let mut command = scratch.run(OMPKIT);
    command.arg("judge").args(options.split(' '));
    command.arg("--").args(own_driver(scratch, traits)).assert()
}

#[test]
fn a_skipped_fault_is_listed_and_not_judged() {
    let options = "--only plain,length --skip length";
    let (code, cases) = judge_own(&Scratch::new(), options, TWO_FLAWS);
    assert_eq!((code, names(&cases, "skipped")), (0, "length".into()));
}

#[rstest]
#[case::as_written(sample().into_bytes())]
#[case::from_notepad(format!("\u{feff}\n{}\n", sample()).replace('\n', "\r\n\r\n").into_bytes())]
#[case::from_powershell(format!("\u{feff}{}", sample()).encode_utf16().flat_map(u16::to_le_bytes).collect())]
fn the_frozen_sample_makes_its_failures_known(#[case] file: Vec<u8>) {
    let scratch = Scratch::new();
    scratch.write("work/known", file);
    let options = "--only tool-loop,length --baseline known";
    let (code, cases) = judge_own(&scratch, options, TWO_FLAWS);
    let known = cases
        .iter()
        .map(|case| &case["known_failure"])
        .collect::<Vec<_>>();
    assert_eq!((code, known), (0, vec![&true.into(); 2]));
}

#[rstest]
#[case::new_failure("json prints-thinking", "thinking", 1, "FAIL judge/thinking")]
#[case::new_kind("json crashes", "length", 1, "length fails in a new way: crash")]
#[case::mended("json", "length", 0, "length passes now")]
#[case::other_mode("rpc accepts-length", "length", 1, "The baseline is for JSON mode")]
fn news_is_still_told(
    #[case] traits: &str,
    #[case] fault: &str,
    #[case] code: i32,
    #[case] told: &str,
) {
    let scratch = Scratch::new();
    scratch.write("work/known", sample());
    let run = run(
        &scratch,
        &format!("--baseline known --only {fault}"),
        traits,
    );
    run.code(code).stdout(contains(told));
}

#[test]
fn saving_keeps_reasons_and_the_entries_of_faults_that_did_not_run() {
    let scratch = Scratch::new();
    let path = scratch.write("work/known", sample() + "[failure.from-a-later-release]\n");
    let options = "--only thinking,tool-loop,length --save-baseline known";
    let saved = run(&scratch, options, "json accepts-length prints-thinking");
    saved.code(0).stdout(contains("names from-a-later-release"));
    let expected = (sample().replace(
        "[failure.length]",
        "[failure.from-a-later-release]\n\n[failure.length]",
    ))
    .replace(
        "[failure.tool-loop]\n",
        "[failure.thinking]\nkind = \"wrong-answer\"\n",
    );
    assert_eq!(fs::read_to_string(path).unwrap(), expected);
}

#[test]
fn what_is_saved_is_known_in_the_next_run() {
    let scratch = Scratch::new();
    for flag in ["--save-baseline", "--baseline"] {
        let run = run(&scratch, &format!("--only length {flag} new"), TWO_FLAWS);
        run.code(0).stdout(contains("known  judge/length"));
    }
}

#[rstest]
#[case::later_format("format = 2\nnew = 1", "json", "it has format 2")]
#[case::another_file("[package]", "json", "missing field `format`")]
#[case::deepest(&crate::support::deepest_toml(), "json", "nested deeper")]
#[case::misspelt("format = 1\nmode = 'json'\n[failures.length]", "json", "line 3")]
#[case::other_mode("format = 1\nmode = 'rpc'", "json", "it is for RPC mode")]
#[case::plain_failed(
    "format = 1\nmode = 'json'",
    "json own-prompt",
    "the plain turn failed"
)]
fn a_file_that_does_not_fit_is_left_as_it_is(
    #[case] file: &str,
    #[case] traits: &str,
    #[case] why: &str,
) {
    let scratch = Scratch::new();
    let path = scratch.write("work/known", file);
    let run = run(&scratch, "--only plain --save-baseline known", traits);
    run.code(2).stderr(contains(why));
    assert_eq!(fs::read_to_string(path).unwrap(), file);
}
