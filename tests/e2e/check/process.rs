//! The process suite: for each case, an omp that fails it or differs in it.

use std::time::Duration;

use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use super::{check_on, compare_with_the_fake};
use crate::programs::broken::*;
use crate::programs::edit::*;
use crate::support::Scratch;

fn on(omp: Broken, arguments: &[&str]) -> assert_cmd::assert::Assert {
    check_on(&Scratch::new(), omp, arguments).assert()
}

#[rstest]
#[case("streams-print", frames(buffered()).awaiting_stdout(), "stdout is buffered")]
#[case(
    "streams-print",
    frames(delayed("text_delta", "text_end")),
    "deltas until the reply has ended"
)]
#[case("streams-rpc", frames(without("text_delta")), "sends no deltas")]
#[case("streams-acp", frames(buffered()).awaiting_stdout(), "stdout is buffered")]
#[case(
    "reader-leaves-print",
    then(Step::Sleep(FOR_EVER)),
    "an exit once stdout is closed"
)]
#[case(
    "reader-leaves-rpc",
    then(Step::Sleep(FOR_EVER)),
    "an exit once stdout is closed"
)]
#[case(
    "reader-leaves-acp",
    then(Step::Sleep(FOR_EVER)),
    "an exit once stdout is closed"
)]
#[case("speed", exits(1), "exit 0")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] omp: Broken, #[case] evidence: &str) {
    let selection = format!("--check=process/{name}");
    on(omp, &[&selection, "--timeout=3s"])
        .code(1)
        .stdout(contains(evidence));
}

#[test]
fn a_timeout_that_comes_of_lost_deltas_does_not_blame_the_machine() {
    let ran = on(
        frames(without("text_delta")),
        &["--check=details/rpc-pages", "--timeout=3s"],
    );
    ran.code(1)
        .stdout(contains("omp holds back a reply").and(contains("slow machine").not()));
}

#[rstest]
#[case::wrong_value("wrong-thinking", instead(&[], 2), 1, "was `exit 0` and is now `exit 2`")]
#[case::stderr("streams-rpc", first(Step::Complain("Deprecated".into())), 0, "stderr: the text `Deprecated")]
#[case::slow_start(
    "speed",
    first(Step::Sleep(Duration::from_millis(1500))),
    0,
    "omp's start takes"
)]
fn a_change_is_heard(
    #[case] name: &str,
    #[case] omp: Broken,
    #[case] code: i32,
    #[case] said: &str,
) {
    compare_with_the_fake(&Scratch::new(), omp, &format!("process/{name}"))
        .assert()
        .code(code)
        .stdout(contains(said));
}
