//! `ompkit check`, against the fake and against wrappers that damage it.

mod accept;
mod baselines;
mod broken;
mod install;
mod process;
mod scenarios;
mod suites;
mod surfaces;
mod wording;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Instant;

use ompkit_protocol::schema::Schema;
use predicates::str::contains;
use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::Value;

use crate::programs::broken::{Broken, FOR_EVER, Step, UnixStep, first, instead, with_variable};
use crate::support::{DEADLINE, OMPKIT, Scratch, repo};

pub(crate) fn check(scratch: &Scratch, arguments: &[&str]) -> assert_cmd::Command {
    let mut command = scratch.run(OMPKIT);
    // A suite is up to a hundred processes, each with a deadline of its own.
    command.arg("check").args(arguments).timeout(DEADLINE * 10);
    command
}

/// The names of the cases that `selection`, such as `--suite=rpc,acp`, picks.
pub(crate) fn listed(selection: &str) -> Vec<String> {
    static ALL: LazyLock<Vec<u8>> =
        LazyLock::new(|| check(&Scratch::new(), &["--list"]).unwrap().stdout);
    let suites = selection.strip_prefix("--suite=").unwrap().split(',');
    let lines = str::from_utf8(&ALL).unwrap().lines();
    lines
        .map(|line| line.split(' ').next().unwrap().to_owned())
        .filter(|name| suites.clone().any(|it| name.split('/').next() == Some(it)))
        .collect()
}

/// The exit code and the cases of the first run.
pub(crate) fn cases(command: &mut assert_cmd::Command) -> (i32, Vec<Value>) {
    let output = command.args(["--format", "json"]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("no report: {}", String::from_utf8_lossy(&output.stderr)));
    let cases = report["runs"][0]["cases"].as_array().unwrap().clone();
    (output.status.code().unwrap(), cases)
}

/// `ompkit check` on this omp.
pub(crate) fn check_on(scratch: &Scratch, omp: Broken, arguments: &[&str]) -> assert_cmd::Command {
    omp.install(scratch);
    let mut command = check(scratch, &["--omp=./omp", "--no-namespace"]);
    command.args(arguments);
    command
}

/// The same for these checks, against a baseline `b.json` that is first saved from the fake.
fn compare_with_the_fake(scratch: &Scratch, omp: Broken, checks: &str) -> assert_cmd::Command {
    let selection = format!("--check={checks}");
    let mut save = check(scratch, &[&selection, "--save-baseline=b.json"]);
    save.assert().success();
    check_on(scratch, omp, &[&selection, "--baseline=b.json"])
}

/// The check `name` fails on this omp with `evidence`, and the `controls` pass beside it.
pub(crate) fn assert_fails_alone(name: &str, omp: Broken, evidence: &str, controls: &[String]) {
    let scratch = Scratch::new();
    let selection = format!("--check={}", [controls, &[name.into()]].concat().join(","));
    let (code, mut cases) = cases(&mut check_on(&scratch, omp, &[&selection]));
    cases.retain(|case| case["status"] != "passed");
    assert_eq!((code, cases.len()), (1, 1), "{cases:#?}");
    assert_eq!([&cases[0]["name"], &cases[0]["status"]], [name, "failed"]);
    let said = format!("{} {}", cases[0]["expected"], cases[0]["got"]);
    assert!(said.contains(evidence), "{said}");
}

/// The checks of `selection` that begin no row of a table in `source`.
pub(crate) fn without_a_row(selection: &str, source: &str) -> Vec<String> {
    let source: String = source.split_whitespace().collect();
    let mut names = listed(selection);
    assert!(names.len() > 20, "{names:?}");
    names.retain(|name| !source.contains(&format!("#[case(\"{name}\",")));
    names
}

/// What a broken omp has written to `path`, once its line is whole.
fn written(path: &Path) -> String {
    let deadline = Instant::now() + DEADLINE;
    loop {
        match fs::read_to_string(path) {
            Ok(text) if text.ends_with('\n') => return text,
            _ => assert!(Instant::now() < deadline, "no {}", path.display()),
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

#[test]
fn every_recording_satisfies_the_stream_schema() {
    let folders = |path: PathBuf| {
        fs::read_dir(path)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let releases = folders(repo("tests/recordings")).filter(|path| path.is_dir());
    let mut lines = 0;
    for recording in releases.flat_map(folders) {
        let stdout = fs::read(recording.join("stdout.jsonl")).unwrap_or_default();
        if stdout.starts_with(br#"{"type":"session""#) {
            for line in stdout.split_inclusive(|&byte| byte == b'\n') {
                let event = ompkit_protocol::json::parse(line).unwrap();
                let verdict = Schema::OmpStream.validate(&event);
                assert_eq!(verdict, Ok(()), "{}", recording.display());
                lines += 1;
            }
        }
    }
    assert!(lines > 1500, "only {lines} lines");
}

#[test]
fn one_run_writes_every_report_and_a_failure_says_how_to_rerun_it() {
    let scratch = Scratch::new();
    let broken = instead(&[Step::Complain("it \x1b[2Jbroke".into())], 3);
    broken.install_as(&scratch, "work/my omp");
    let reports = [
        "--report=junit=out/r.xml",
        "--report=markdown=r.md",
        "--report=json=r.json",
    ];
    let mut command = check(&scratch, &["--omp", "./my omp", "--check", "print/flags"]);
    let text = command
        .args(reports)
        .assert()
        .code(1)
        .get_output()
        .stdout
        .clone();
    let files =
        ["out/r.xml", "r.md", "r.json"].map(|name| fs::read(scratch.path("work").join(name)));
    for report in files.map(Result::unwrap).into_iter().chain([text]) {
        let report = String::from_utf8(report).unwrap().replace("&apos;", "'");
        let rerun = "ompkit check --omp './my omp' --check print/flags";
        for part in ["exit 0", "exit 3 with nothing on stdout", "[2Jbroke", rerun] {
            assert!(report.contains(part), "{part}: {report}");
        }
        assert!(!report.contains('\x1b'), "{report}");
    }
}

#[test]
fn several_targets_give_a_table() {
    let scratch = Scratch::new();
    let old = with_variable("FAKE_OMP_VERSION", "17.3.5");
    old.always().install_as(&scratch, "work/old");
    let table = "fake-omp 17.3.5  fake-omp 18.3.4\n  \
                 print/failed-turn-exit  FAIL             pass\n    \
                 ends with             exit 0           exit 1\n";
    let mut command = check(
        &scratch,
        &["--check=print/failed-turn-exit", "--omp=./old", "--omp=omp"],
    );
    command.assert().code(1).stdout(contains(table));
}

#[rstest]
#[case::no_program(&["--omp", "./absent"], "./absent is not an executable")]
#[case::dead_program(&["--omp", "false"], "--version` failed (exit 1)")]
#[case::no_check(&["--check", "print/absent"], "--list")]
#[case::range(&["--omp-version", "^18"], "exact version")]
#[case::no_scenario(&["--scenario", "absent.toml"], "absent.toml: cannot read the scenario")]
#[case::empty_folder(&["--scenario", "."], "no .toml or .json")]
#[case::no_baseline(&["--baseline", "1.0.0"], "the shipped ones are 17.3.5")]
#[case::two_saves(&["--omp=a", "--omp=b", "--save-baseline=x"], "one target")]
#[case::shadowed_save(&["--save-baseline=18.2.3"], "add `.json`")]
#[case::unwritable_report(&["--check=print/version", "--report=json=."], "cannot write .")]
fn what_cannot_run_is_exit_2(#[case] arguments: &[&str], #[case] cause: &str) {
    let scratch = Scratch::new();
    check(&scratch, arguments)
        .assert()
        .code(2)
        .stderr(contains(cause));
}

#[test]
fn a_program_that_is_no_omp_passes_nothing_and_a_shared_failure_is_told_once() {
    let scratch = Scratch::new();
    instead(&[Step::Print("hello".into())], 0)
        .always()
        .install(&scratch);
    let ran = check(&scratch, &["--omp=./omp", "--suite=print,rpc"]).assert();
    let ran = ran.code(1).stdout(contains("omp hello: 0 passed"));
    let report = String::from_utf8_lossy(&ran.get_output().stdout);
    assert_eq!(report.matches("FAIL rpc/").count(), 1, "{report}");
    assert!(report.contains("also shows in "), "{report}");
}

#[test]
fn a_hang_fails_at_the_deadline() {
    let scratch = Scratch::new();
    // Without the fake, whose start could itself outlast so short a deadline.
    instead(&[Step::Sleep(FOR_EVER)], 0)
        .claiming("1.0.0")
        .install(&scratch);
    let arguments = ["--omp=./omp", "--check=print/length", "--timeout=2s"];
    check(&scratch, &arguments)
        .assert()
        .code(1)
        .stdout(contains("still running after 2s"));
}

#[rstest]
#[case(Signal::INT, 130)]
#[case(Signal::TERM, 143)]
fn an_interruption_leaves_no_process_and_no_folder(#[case] signal: Signal, #[case] code: i32) {
    let scratch = Scratch::new();
    let pids = scratch.path("pids");
    let file = pids.display().to_string();
    let hang = [
        Step::Append(file.clone(), "<PID> ".into()),
        UnixStep::StartTool(file).into(),
        Step::Sleep(FOR_EVER),
    ];
    instead(&hang, 0).install(&scratch);
    let mut command = scratch.command(OMPKIT);
    command.args([
        "check",
        "--omp=./omp",
        "--check=print/flags",
        "--save-baseline=b.json",
    ]);
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let pids = written(&pids);
    kill_process(Pid::from_child(&child), signal).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(code));
    for pid in pids.split_whitespace() {
        // A container's first process may leave it a zombie.
        let zombie =
            fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z"));
        let deadline = Instant::now() + DEADLINE;
        while !zombie && test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok() {
            assert!(Instant::now() < deadline, "{pid} still runs");
            std::thread::yield_now();
        }
    }
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
    // The broken omp and the file that describes it.
    assert_eq!(fs::read_dir(scratch.path("work")).unwrap().count(), 2);
}

#[test]
fn the_target_sees_none_of_the_users_environment() {
    let scratch = Scratch::new();
    let seen = scratch.path("seen");
    first(Step::NoteVariables(seen.display().to_string()))
        .always()
        .install(&scratch);
    let mut command = check(&scratch, &["--omp=./omp", "--check=print/version"]);
    command.env("OPENAI_API_KEY", "s3cret").assert().success();
    let seen = written(&seen);
    assert!(
        seen.contains("/tmp/ompkit") && !seen.contains("s3cret"),
        "{seen}"
    );
    assert!(
        !seen.contains(scratch.path("home").to_str().unwrap()),
        "{seen}"
    );
}

#[cfg(target_os = "linux")]
#[rstest]
fn the_target_is_in_a_network_namespace_or_the_user_is_told(#[values(true, false)] wanted: bool) {
    let scratch = Scratch::new();
    let seen = scratch.path("seen");
    let (link, file) = ("/proc/self/ns/net".into(), seen.display().to_string());
    instead(
        &[
            Step::NoteLink { link, file },
            Step::Print("omp/1.0.0".into()),
        ],
        0,
    )
    .always()
    .install(&scratch);
    let mut command = check(&scratch, &["--omp=./omp", "--check=print/version"]);
    let ran = command
        .args((!wanted).then_some("--no-namespace"))
        .assert()
        .success();
    let told = String::from_utf8_lossy(&ran.get_output().stderr).contains("no network namespace");
    let shared = Path::new(written(&seen).lines().last().unwrap())
        == fs::read_link("/proc/self/ns/net").unwrap();
    assert_eq!(told, shared);
    assert!(wanted || shared);
}
