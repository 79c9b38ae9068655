//! A correct driver passes, in each mode and however it goes about its work.

use std::sync::LazyLock;

use rstest::rstest;

use super::{judge, judge_own, names};
use crate::programs::Program;
use crate::support::Scratch;

/// The faults that are judged in a mode, as `--list` has them.
pub(super) fn listed(mode: &str) -> Vec<String> {
    static LIST: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let listed = Scratch::new()
            .run(crate::support::OMPKIT)
            .args(["judge", "--list"])
            .unwrap();
        listed.stdout
    });
    let rows = str::from_utf8(&LIST).unwrap().lines();
    let rows = rows.map(|row| row.split_whitespace().collect::<Vec<_>>());
    let rows = rows.filter(|row| row[1].contains(mode));
    rows.map(|row| row[0].into()).collect()
}

#[rstest]
fn a_correct_driver_passes_every_fault_of_its_mode(
    #[values("text", "json", "rpc", "acp")] mode: &str,
) {
    let scratch = Scratch::new();
    let (code, mut cases) = judge_own(&scratch, "", &format!("{mode} lends-files"));
    assert_eq!(
        (code, &cases[0]["facts"]["mode"]),
        (0, &mode.into()),
        "{cases:#?}"
    );
    // These take a driver that is set up in another way.
    let options = "--only lingers,silent,orphans,unasked-write --driver-timeout 2s --read-only";
    let (code, more) = judge_own(&scratch, options, &format!("{mode} timeout=2 read-only"));
    assert_eq!(code, 0, "{more:#?}");
    cases.extend(more);
    let (passed, mut missing) = (names(&cases, "passed"), listed(mode));
    missing.retain(|name| passed.split(',').all(|it| it != name));
    assert_eq!(missing, [""; 0]);
}

#[rstest]
#[case("text argv", "plain,prompt-lines,dash-prompt")]
#[case("json file", "plain,prompt-lines,dash-prompt,long-prompt,big-prompt")]
#[case("json mention", "plain,prompt-lines")]
#[case("json probes", "plain,ends-on-tool,length,killed")]
#[case("text retries", "error-then-retry,killed,http-401,terminated,relaunch")]
#[case("rpc retries", "length,killed,terminated,two-responses")]
#[case("acp probes retries", "plain,killed,http-401,no-start")]
#[case("rpc protocol-1 trusts-deltas", "big-frame")]
fn a_correct_driver_passes_however_it_works(#[case] traits: &str, #[case] faults: &str) {
    let options = format!("--only {faults}");
    let (code, cases) = judge_own(&Scratch::new(), &options, traits);
    assert_eq!(
        (code, names(&cases, "passed")),
        (0, faults.into()),
        "{cases:#?}"
    );
}

#[rstest]
#[case(&["--only", "plain"], 1)]
#[case(&["--only", "plain", "--model", "acme/large"], 0)]
fn a_model_that_the_driver_looks_for_can_be_named(#[case] options: &[&str], #[case] code: i32) {
    let script = "omp models --json | grep -q acme/large && omp -p --model acme/large";
    assert_eq!(
        judge(&Scratch::new(), options, &["sh", "-c", script]).0,
        code
    );
}

#[test]
fn a_health_check_in_another_mode_does_not_decide_the_mode() {
    let script = "ompkit ask --linger 1s; code=$?; echo ping | omp -p >/dev/null; exit $code";
    let options = ["--only", "plain,length"];
    let (code, cases) = judge(&Scratch::new(), &options, &["sh", "-c", script]);
    assert_eq!((code, names(&cases, "passed")), (0, "plain,length".into()));
}

/// A second run of this driver would find the first one's omp, and so the first one's scenario.
#[test]
fn a_driver_that_keeps_omp_alive_gets_a_new_omp_for_each_fault() {
    let script = r#"
        if ! kill -0 "$(cat pid)" || grep -q ') Z' "/proc/$(cat pid)/stat"; then
            rm -f in out; mkfifo in out
            detach quiet-group omp --mode rpc <>in 1<>out 2>/dev/null &
            echo $! >pid
        fi
        echo "{\"type\":\"prompt\",\"message\":\"$(cat)\"}" >in
        grep -m 1 '^{"type":"agent_end"' out | sed 's/.*"type":"text","text":"//; s/".*//'"#;
    let (scratch, options) = (Scratch::new(), ["--only", "plain,thinking,tool-loop"]);
    let detach = Program::Detach.install(&scratch.path("bin/detach"));
    let script = &script.replace("detach", detach.to_str().unwrap());
    let (code, cases) = judge(&scratch, &options, &["sh", "-c", script]);
    assert_eq!(
        (code, &names(&cases, "passed")[..]),
        (0, options[1]),
        "{cases:#?}"
    );
}
