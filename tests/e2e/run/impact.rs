//! With several targets, `ompkit run` tells how the tests' calls differ between them.

use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use super::run;
use crate::programs::broken::frames;
use crate::programs::edit::{Edit, all, once};
use crate::support::{FAKE_OMP, Scratch};

/// Calls with random folders, prompts and ids, in another order each time.
const TESTS: &str = r#"cd "$(mktemp -d)"
    one() { omp -p --mode=json "Review $PWD, run $$$$." </dev/null; }
    two() { echo '{"id":"id-'$$'","type":"get_session_stats"}' | omp --mode rpc; }
    { if mkdir "$HOME/once"; then one; two; else two; one; eval "$MORE"; fi; } >/dev/null 2>&1"#;

#[rstest]
#[case::same(once("^", ""), "", "None of the tests' 2 calls differs between")]
#[case::field(
    all(r#""provider":"#, r#""vendor":"#),
    "",
    "breaking  stdout: field `provider` of `assistant` messages is gone"
)]
#[case::answer(
    all("Hello there", "Hello you"),
    "",
    "breaking  stdout: field `content[text].text`"
)]
#[case::in_rpc(once("userMessages", "prompts"), "", "1 of the tests' 2 calls differs")]
#[case::unused(
    once("auto_compaction_start", "other"),
    "",
    "None of the tests' 2 calls"
)]
#[case::one_more(
    once("^", ""),
    "omp --version",
    "and so not compared: call 3 (omp --version)"
)]
fn the_calls_are_compared(#[case] edit: Edit, #[case] more: &str, #[case] said: &str) {
    let scratch = Scratch::new();
    frames(edit)
        .awaiting_stdout()
        .install_as(&scratch, "bin/later");
    let ran = run(&scratch, &["--omp", FAKE_OMP, "--omp", "later"], TESTS)
        .env("MORE", more)
        .assert();
    ran.success().stdout(contains(said));
    assert_eq!(
        super::names(&scratch.path("tmp")).len(),
        2,
        "only the tests' own folders are left"
    );
}

#[test]
fn nothing_is_compared_on_request() {
    let options = ["--omp", FAKE_OMP, "--omp", FAKE_OMP, "--no-compare"];
    let ran = run(&Scratch::new(), &options, TESTS).assert();
    ran.success().stdout(contains("calls").not());
}
