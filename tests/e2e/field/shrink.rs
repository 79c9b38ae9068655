//! `ompkit shrink` with real commands. The search itself is tested beside its code.

use std::fs;

use fake_omp::shared::recording::{Recording, Stream};
use ompkit_harness::host::process::{Exit, Signal};
use predicates::str::contains;
use rstest::rstest;

use super::start;
use crate::support::{OMPKIT, Scratch, repo};

/// Fails in one way on lines 3 and 11 together, and in another on any stream without an end.
const DRIVER: &str = r#"out=$(omp -p --mode=json)
case $out in *'"e3"'*'"e11"'*) echo "error: saw both in ${#out} bytes" >&2; exit 1; esac
case $out in *'"e15"'*) ;; *) echo 'error: no end' >&2; exit 1; esac"#;

fn events(numbers: impl IntoIterator<Item = u32>) -> String {
    numbers
        .into_iter()
        .map(|n| format!("{{\"type\":\"e{n}\"}}\n"))
        .collect()
}

fn shrink(scratch: &Scratch, options: &[&str], command: &[&str]) -> std::process::Command {
    scratch.write("work/bug.jsonl", events(0..16));
    let mut shrink = scratch.command(OMPKIT);
    shrink
        .args(["shrink", "bug.jsonl"])
        .args(options)
        .arg("--")
        .args(command);
    shrink
}

#[rstest]
#[case::by_message(&[], &["sh", "-c", DRIVER], &[3, 11])]
#[case::by_pattern(&["--match", "saw b.th"], &["sh", "-c", DRIVER], &[3, 11])]
#[case::by_path(&["--status-only"], &["sh", "-c", "! grep e7 \"$0\"", "{}"], &[7])]
fn only_what_the_same_failure_needs_is_left(
    #[case] options: &[&str],
    #[case] command: &[&str],
    #[case] left: &[u32],
) {
    let scratch = Scratch::new();
    let run = assert_cmd::Command::from_std(shrink(&scratch, options, command)).assert();
    run.success()
        .stdout("bug.min.jsonl\n")
        .stderr(contains("run 1: "));
    let read = |name| fs::read_to_string(scratch.path(name)).unwrap();
    assert_eq!(read("work/bug.min.jsonl"), events(left.iter().copied()));
    assert_eq!(read("work/bug.jsonl"), events(0..16));
}

#[rstest]
#[case::passes(&[], &["true"], "the command passes")]
#[case::always_fails(&["--status-only"], &["sh", "-c", DRIVER], "when omp prints nothing")]
#[case::no_match(&["--match", "KeyError"], &["sh", "-c", DRIVER], "it said:\nerror: saw both")]
#[case::unsteady(&[], &["sh", "-c", "! mkdir once"], "the same way twice")]
#[case::no_program(&[], &["no-such-driver"], "cannot start no-such-driver")]
#[case::would_overwrite(&["-o", "bug.jsonl"], &["false"], "bug.jsonl exists")]
#[case::unwritable(&["-o", "bug.jsonl/small"], &["false"], "cannot write bug.jsonl/small")]
fn a_search_that_would_mislead_is_refused(
    #[case] options: &[&str],
    #[case] command: &[&str],
    #[case] why: &str,
) {
    let scratch = Scratch::new();
    let run = assert_cmd::Command::from_std(shrink(&scratch, options, command)).assert();
    run.code(2).stdout("").stderr(contains(why));
    assert!(!scratch.path("work/bug.min.jsonl").exists());
}

#[test]
fn a_folder_keeps_its_arguments_and_its_ending() {
    let scratch = Scratch::new();
    let source = repo("tests/recordings/18.2.3/http-401");
    let mut command = scratch.run(OMPKIT);
    command
        .arg("shrink")
        .arg(&source)
        .args(["-o", "a/small", "--match", "401"]);
    command
        .args(["--", "omp", "-p", "--mode=json"])
        .assert()
        .success();
    let small = Recording::load(&scratch.path("work/a/small")).unwrap();
    assert_eq!(small.header, Recording::load(&source).unwrap().header);
    assert_eq!(small.ending(), Some(Exit::Code(1)));
    assert_eq!(
        fake_omp::shared::recording::lines(&small.bytes[Stream::Stdout]).count(),
        1
    );
}

#[test]
fn a_result_that_a_bare_stream_cannot_hold_gets_a_folder_too() {
    let scratch = Scratch::new();
    scratch.write("work/bug/stdout.jsonl", events(0..2) + "\n" + &events(2..4));
    let mut command = scratch.run(OMPKIT);
    command.args(["shrink", "bug", "-o", "small.jsonl", "--", "sh", "-c"]);
    let run = command.arg("! omp -p --mode=json | grep -x ''").assert();
    run.success().stderr(contains("use the folder"));
    let small = Recording::load(&scratch.path("work/small")).unwrap();
    assert_eq!(small.bytes[Stream::Stdout], b"\n");
    assert_eq!(fs::read_dir(scratch.path("work")).unwrap().count(), 3);
}

#[tokio::test]
async fn an_interrupted_search_keeps_the_best_so_far() {
    let scratch = Scratch::new();
    let signal = Signal::INT.as_raw();
    let script = format!(
        "grep -q e12 \"$0\" || exit 0; [ $(wc -l < \"$0\") -gt 4 ] && exit 1; \
         kill -{signal} $PPID; exec sleep 600"
    );
    let output = start(shrink(&scratch, &[], &["sh", "-c", &script, "{}"]))
        .finish()
        .await;
    assert_eq!(output.exit, Ok(Exit::Code(130)), "{}", output.stderr);
    assert!(output.stderr.contains("Stopped early"));
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
    assert_eq!(
        fs::read_to_string(scratch.path("work/bug.min.jsonl")).unwrap(),
        events(8..16)
    );
}
