//! `ompkit judge` on a driver that is right, and on drivers that are wrong in known ways.

use std::fs;

use predicates::str::contains;
use rstest::rstest;
use serde_json::Value;

use crate::support::{OMPKIT, Scratch, repo};

/// The exit code, and the cases of the JSON report.
fn judge(scratch: &Scratch, options: &[&str], driver: &[&str]) -> (i32, Vec<Value>) {
    let mut command = scratch.run(OMPKIT);
    command.args(["judge", "--format", "json"]).args(options);
    let output = command.arg("--").args(driver).output().unwrap();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let cases = report["runs"][0]["cases"].as_array().unwrap().clone();
    (output.status.code().unwrap(), cases)
}

fn names(cases: &[Value], status: &str) -> String {
    let cases = cases.iter().filter(|case| case["status"] == status);
    let names: Vec<_> = cases
        .filter_map(|case| case["name"].as_str()?.strip_prefix("judge/"))
        .collect();
    names.join(",")
}

fn naive() -> String {
    repo("tests/fixtures/field/agent-end-driver.sh")
        .display()
        .to_string()
}

#[test]
fn our_own_driver_passes_all_that_can_be_judged() {
    let (code, cases) = judge(&Scratch::new(), &[], &["ompkit", "ask"]);
    assert_eq!((code, &names(&cases, "failed")[..]), (0, ""), "{cases:#?}");
    assert_eq!(
        names(&cases, "skipped"),
        "split-answer,silent,orphans,resume-fresh,resume-refused,resume-elsewhere,file-mention"
    );
    assert_eq!(cases.len(), 25);
}

#[test]
fn a_driver_that_reads_only_agent_end_fails_where_it_should() {
    // Not `lingers`, in which it hangs.
    let right = "plain,error-then-retry,huge-lines,waits-for-stdin,big-prompt,pipe-held,killed";
    let wrong = "ends-on-tool,narration,error-exit-zero,early-agent-end,length,answer-not-saved,\
                 cut-last-line,unicode,stdout-noise,decoys";
    let scratch = Scratch::new();
    let (code, cases) = judge(
        &scratch,
        &["--only", right, "--only", wrong],
        &["sh", &naive()],
    );
    assert_eq!(
        (
            code,
            &names(&cases, "passed")[..],
            &names(&cases, "failed")[..]
        ),
        (1, right, wrong)
    );

    let early = cases
        .iter()
        .find(|case| case["name"] == "judge/early-agent-end")
        .unwrap();
    let rerun = scratch
        .run("sh")
        .args(["-c", early["rerun"].as_str().unwrap()])
        .assert();
    rerun
        .code(1)
        .stdout(contains("a driver must read on to the exit"))
        .stdout(contains("exit 0 with \"Starting the build.\""))
        .stdout(contains("0 passed, 1 failed"));
}

#[test]
fn a_driver_may_clear_omps_environment() {
    let driver = ["sh", "-c", r#"exec env -i PATH="$PATH" ompkit ask"#];
    let (code, cases) = judge(&Scratch::new(), &["--only", "narration,length"], &driver);
    assert_eq!(
        (code, &names(&cases, "passed")[..]),
        (0, "narration,length")
    );
}

#[rstest]
fn the_rerun_can_be_pasted_from_a_report(#[values("text", "markdown")] format: &str) {
    let scratch = Scratch::new();
    fs::remove_file(scratch.path("bin/ompkit")).unwrap();
    let script = "omp -p > /dev/null\n\tprintf '%s\\n' \"結! $0\" >> seen";
    let mut first = scratch.run(OMPKIT);
    first.args(["judge", "--only", "length", "--format", format, "--"]);
    let first = first
        .args(["sh", "-c", script, "a 'b' \\"])
        .assert()
        .code(1);
    let report = str::from_utf8(&first.get_output().stdout).unwrap();
    let rerun = report
        .lines()
        .find_map(|line| line.trim().strip_prefix("rerun"));
    scratch
        .run("sh")
        .args(["-c", rerun.unwrap()])
        .assert()
        .code(1);
    let seen = fs::read_to_string(scratch.path("work/seen")).unwrap();
    assert_eq!(seen, "結! a 'b' \\\n".repeat(2));
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
}

/// The driver gives up as soon as the tool runs, so no clock decides the outcome.
#[rstest]
#[case::whole_tree("$! $(cat \"$left\")", "")]
#[case::omp_alone("$!", "orphans")]
fn a_driver_that_gives_up_must_stop_the_whole_tree(#[case] victims: &str, #[case] failed: &str) {
    let driver = format!(
        "left=$FAKE_OMP_HOME/leftovers; omp -p --mode=json hi >/dev/null 2>&1 & \
         until [ -s \"$left\" ]; do sleep 0.01; done; kill -KILL {victims}; exit 1"
    );
    let options = ["--only", "orphans", "--driver-timeout", "1s"];
    let (code, cases) = judge(&Scratch::new(), &options, &["sh", "-c", &driver]);
    assert_eq!(
        (code, &names(&cases, "failed")[..]),
        (i32::from(!failed.is_empty()), failed)
    );
    assert_eq!(
        cases[0]["got"].to_string().contains("left running"),
        code == 1
    );
}

#[rstest]
#[case::never_runs_omp(&["--", "false"], "did not run omp from PATH")]
#[case::after_a_skip(&["--only", "silent,killed", "--", "false"], "did not run omp")]
#[case::hangs_first(&["--timeout", "50ms", "--", "sleep", "600"], "still running after 50ms")]
#[case::no_program(&["--", "no-such-driver"], "cannot start no-such-driver")]
#[case::no_such_fault(&["--only", "nope", "--", "false"], "no fault is named nope")]
fn what_cannot_be_judged_gets_no_verdict(#[case] args: &[&str], #[case] why: &str) {
    let scratch = Scratch::new();
    let run = scratch.run(OMPKIT).arg("judge").args(args).assert();
    run.code(2).stdout("").stderr(contains(why));
}
