//! Users' own scenarios, with their expectations.

use predicates::str::contains;
use rstest::rstest;

use super::{cases, check};
use crate::programs::broken::Broken;
use crate::support::Scratch;

#[rstest]
#[case("exit = 0", "exit = 1")]
#[case("answer = 'Yes.'", "answer = 'Yes'")]
#[case("stop_reason = 'stop'", "stop_reason = 'length'")]
#[case(
    "events = ['text_delta', 'agent_end']",
    "events = ['agent_end', 'text_delta']"
)]
#[case("events = ['message_end#2']", "events = ['message_end:assistant#2']")]
#[case("no_events = ['turn_end#2']", "no_events = ['turn_end']")]
#[case("stdout = 'Yes.'", "stdout = 'No.'")]
#[case("stderr = ''", "stderr = 'warning'")]
fn each_expectation_can_hold_and_can_fail(#[case] right: &str, #[case] wrong: &str) {
    let scratch = Scratch::new();
    for (name, expect) in [("right", right), ("wrong", wrong)] {
        let text = format!("reply = [{{ text = 'Yes.' }}]\nrun = [{{ expect = {{ {expect} }} }}]");
        scratch.write(&format!("work/cases/{name}.toml"), text);
    }
    scratch.write("work/cases/README.md", "Not a scenario.");
    let (code, cases) = cases(&mut check(&scratch, &["--scenario", "cases"]));
    let ends = cases
        .iter()
        .map(|case| format!("{} {}", case["name"], case["status"]))
        .collect::<Vec<_>>();
    assert_eq!(
        ends,
        [
            r#""scenario/right" "passed""#,
            r#""scenario/wrong" "failed""#
        ]
    );
    assert_eq!(
        cases[1]["rerun"],
        "ompkit check --scenario cases/wrong.toml"
    );
    assert_eq!(code, 1);
}

#[test]
fn a_mistake_is_reported_with_its_file_and_line() {
    let scratch = Scratch::new();
    scratch.write("work/a.toml", "[[reply]]\ntxet = 'x'");
    check(&scratch, &["--scenario=a.toml"])
        .assert()
        .code(2)
        .stderr(contains("a.toml:2"));
}

#[test]
fn a_fault_is_skipped_on_real_omp_and_never_counts_as_passed() {
    let scratch = Scratch::new();
    scratch.write(
        "work/a.toml",
        "reply = [{ text = 'a' }]\nfault = { exit = 7 }\nrun = [{ expect.exit = 7 }]",
    );
    check(&scratch, &["--scenario=a.toml"]).assert().success();
    Broken::default().claiming("1.0.0").install(&scratch);
    let (code, cases) = cases(&mut check(&scratch, &["--scenario=a.toml", "--omp=./omp"]));
    assert_eq!((code, cases[0]["status"].as_str()), (2, Some("skipped")));
}
