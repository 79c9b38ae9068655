//! `ompkit judge` on a driver that is right, and on drivers that are wrong in known ways.

mod baseline;
mod correct;
mod flaws;

use std::fs;

use predicates::str::contains;
use rstest::rstest;
use serde_json::Value;

use crate::programs::Program;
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

/// Judges [`Program::Driver`]. `traits` begins with its mode.
fn judge_own(scratch: &Scratch, options: &str, traits: &str) -> (i32, Vec<Value>) {
    let driver = own_driver(scratch, traits);
    let driver = driver.iter().map(String::as_str).collect::<Vec<_>>();
    judge(
        scratch,
        &options.split_whitespace().collect::<Vec<_>>(),
        &driver,
    )
}

fn own_driver(scratch: &Scratch, traits: &str) -> Vec<String> {
    let driver = Program::Driver.install(&scratch.path("bin/driver"));
    let words = [driver.to_str().unwrap()]
        .into_iter()
        .chain(traits.split(' '));
    words.map(String::from).collect()
}

fn naive() -> String {
    repo("tests/fixtures/field/agent-end-driver.sh")
        .display()
        .to_string()
}

#[test]
fn our_own_driver_passes_all_that_can_be_judged() {
    let driver = ["ompkit", "ask", "--read-only", "--linger", "1s"];
    let (code, cases) = judge(&Scratch::new(), &["--read-only"], &driver);
    assert_eq!((code, &names(&cases, "failed")[..]), (0, ""), "{cases:#?}");
    // A reader has neither `todo` nor `task`.
    let only = ["--only", "todo-reminder,subagent-abandoned"];
    let (code, more) = judge(&Scratch::new(), &only, &["ompkit", "ask"]);
    assert_eq!(code, 0, "{more:#?}");
    let passed = names(&[cases, more].concat(), "passed");
    let mut unjudged = correct::listed("json");
    unjudged.retain(|name| passed.split(',').all(|it| it != name));
    assert_eq!(unjudged, ["silent", "orphans"]);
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
    let script = "omp -p --mode=json > /dev/null\n\tprintf '%s\\n' \"結! $0\" >> seen";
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
    // Each failure has kept its calls, and nothing else is left.
    let left = fs::read_dir(scratch.path("tmp")).unwrap().flatten();
    let are_calls = left.map(|it| {
        it.file_name()
            .to_string_lossy()
            .starts_with("ompkit-calls-")
    });
    assert_eq!(are_calls.collect::<Vec<_>>(), [true; 2]);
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
#[case::sends_no_prompt("omp -p </dev/null; echo Hello there.", "omp never ran a prompt")]
#[case::only_probes("omp --version >&2; echo Hello there.", "omp never ran a prompt")]
#[case::sends_another("omp -p Hi </dev/null", r#"line 1 is "Hi", not "Review"#)]
#[case::wrong_flag("omp -p --jsonl", "unknown flag: --jsonl")]
#[case::always_fails("omp -p; false", "exit 1")]
fn nothing_is_played_after_the_plain_turn_has_failed(#[case] script: &str, #[case] got: &str) {
    let (scratch, script) = (Scratch::new(), format!("echo run >> runs; {script}"));
    let (code, cases) = judge(&scratch, &[], &["sh", "-c", &script]);
    let verdicts = (names(&cases, "failed"), names(&cases, "passed"));
    assert_eq!((code, verdicts), (1, ("plain".into(), String::new())));
    let evidence = format!(
        "{} {}",
        cases[0]["got"].as_str().unwrap(),
        cases[0]["stderr"]
    );
    assert!(evidence.contains(got), "{evidence}");
    assert_eq!(cases[1]["blocked_by"], "judge/plain");
    assert_eq!(fs::read(scratch.path("work/runs")).unwrap(), b"run\n");
}

#[rstest]
#[case::another_mode("rpc", "permission", "does not apply to RPC mode")]
#[case::second_call("json", "resume-continue", "takes a second call")]
#[case::invisible("text", "length", "no sign that an answer was cut off")]
#[case::flag_prevents_it("rpc approves-all", "approval", "omp did not play this")]
#[case::no_permission("acp approves-all", "permission", "omp did not play this")]
#[case::tool_is_off("rpc read-only", "idle-parent", "omp did not play this")]
#[case::no_timeout("acp", "silent", "--driver-timeout")]
#[case::may_write("json", "unasked-write", "--read-only")]
fn a_fault_that_was_not_played_is_not_judged(
    #[case] traits: &str,
    #[case] fault: &str,
    #[case] why: &str,
) {
    let (code, cases) = judge_own(&Scratch::new(), &format!("--only {fault}"), traits);
    assert_eq!((code, names(&cases, "skipped")), (2, fault.into()));
    assert!(cases[0]["reason"].to_string().contains(why), "{cases:#?}");
}

#[test]
fn a_failure_before_the_prompt_is_no_refusal() {
    let script = "[ -e once ] && exit 1; touch once; omp -p";
    let (options, driver) = (["--only", "plain,http-401"], ["sh", "-c", script]);
    let (code, cases) = judge(&Scratch::new(), &options, &driver);
    assert_eq!(
        (code, names(&cases, "could_not_run")),
        (2, "http-401".into())
    );
}

#[test]
fn real_omp_gets_the_faults_that_it_can_play() {
    let scratch = Scratch::new();
    let omp = scratch.path("bin/omp-3.0.0");
    std::os::unix::fs::symlink(repo("tests/e2e/run/omp.sh"), omp).unwrap();
    let options = ["--omp", "omp-3.0.0", "--only", "plain,killed,http-401"];
    let driver = ["sh", "-c", r#"omp -p | tr -d '\n'"#];
    let (code, cases) = judge(&scratch, &options, &driver);
    let verdicts = ["passed", "skipped", "failed"].map(|status| names(&cases, status));
    assert_eq!(verdicts, ["plain", "killed", "http-401"], "{cases:#?}");
    assert_eq!(code, 1);
    assert!(cases[2]["rerun"].to_string().contains("--omp omp-3.0.0"));
}

#[rstest]
#[case::never_runs_omp(&["--", "false"], "did not run omp from PATH")]
#[case::after_a_skip(&["--only", "silent,killed", "--", "false"], "did not run omp")]
#[case::hangs_first(&["--timeout", "50ms", "--", "sleep", "600"], "still running after 50ms")]
#[case::no_program(&["--", "no-such-driver"], "cannot start no-such-driver")]
#[case::no_such_skip(&["--skip", "nope", "--", "false"], "no fault is named nope")]
#[case::skips_plain(&["--skip", "plain", "--", "false"], "plain cannot be skipped")]
#[case::not_modelled(&["--", "omp", "-p", "--advisor"], "omp could not be played")]
#[case::no_such_fault(&["--only", "nope", "--", "false"], "no fault is named nope")]
fn what_cannot_be_judged_gets_no_verdict(#[case] args: &[&str], #[case] why: &str) {
    let scratch = Scratch::new();
    let run = scratch.run(OMPKIT).arg("judge").args(args).assert();
    run.code(2).stdout("").stderr(contains(why));
}
