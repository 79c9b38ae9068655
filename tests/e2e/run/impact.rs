//! With several targets, `ompkit run` tells how the tests' calls differ between them.

use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use super::run;
use crate::agent::install;
use crate::support::{FAKE_OMP, Scratch};

/// Calls with random folders, prompts and ids, in another order each time.
const TESTS: &str = r#"cd "$(mktemp -d)"
    one() { omp -p --mode=json "Review $PWD, run $$$$." </dev/null; }
    two() { echo '{"id":"id-'$$'","type":"get_session_stats"}' | omp --mode rpc; }
    { if mkdir "$HOME/once"; then one; two; else two; one; eval "$MORE"; fi; } >/dev/null 2>&1"#;

#[rustfmt::skip]
#[rstest]
#[case::same("", "", "None of the tests' 2 calls differs between")]
#[case::field(r#"s/"provider":/"vendor":/g"#, "", "breaking  stdout: field `provider` of `assistant` messages is gone")]
#[case::answer("s/Hello there/Hello you/g", "", "breaking  stdout: field `content[text].text`")]
#[case::in_rpc("s/userMessages/prompts/", "", "1 of the tests' 2 calls differs")]
#[case::unused("s/auto_compaction_start/other/", "", "None of the tests' 2 calls")]
#[case::one_more("", "omp --version", "and so not compared: call 3 (omp --version)")]
fn the_calls_are_compared(#[case] edit: &str, #[case] more: &str, #[case] said: &str) {
    let scratch = Scratch::new();
    install(&scratch, "later", &format!(r#"'{FAKE_OMP}' "$@" | sed -u '{edit}'"#));
    let ran = run(&scratch, &["--omp", FAKE_OMP, "--omp", "later"], TESTS).env("MORE", more).assert();
    ran.success().stdout(contains(said));
    assert_eq!(super::names(&scratch.path("tmp")).len(), 2, "only the tests' own folders are left");
}

#[test]
fn nothing_is_compared_on_request() {
    let options = ["--omp", FAKE_OMP, "--omp", FAKE_OMP, "--no-compare"];
    let ran = run(&Scratch::new(), &options, TESTS).assert();
    ran.success().stdout(contains("calls").not());
}
