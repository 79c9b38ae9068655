//! `--replay` beside a release, on calls that real omp has played. No omp can be had here, so a call
//! that is not given back fails. `tests/packages/test_replay_release.py` has the recording.

use std::fs;

use predicates::str::contains;
use rstest::rstest;

use super::run;
use crate::support::{Scratch, repo};

/// The calls of the frozen sample: a turn that writes a file, and one that resumes it.
const TURNS: &str = r#"cd "$(mktemp -d)"; echo 'Be brief.' >AGENTS.md; eval "$CHANGE"
    export OMPKIT_TEST=${OMPKIT_TEST:-sample}
    omp -p --mode=json --auto-approve "${FIRST:-Write it.}" </dev/null >../first || exit
    id=$(head -n 1 ../first | cut -d'"' -f10); grep -c "\"cwd\":\"$(pwd -P)\"" ../first
    eval "$BETWEEN"; echo Again. | omp -p --resume "$id" || exit
    cat out.txt; echo; grep -c '"type":"message"' "$FAKE_OMP_HOME"/agent/sessions/*/*"$id".jsonl
    echo "$id" >>"$HOME/ids""#;

fn replay(scratch: &Scratch) -> assert_cmd::Command {
    let sample = repo("tests/fixtures/release");
    if !scratch.path("work/calls").exists() {
        let mut copy = scratch.run("cp");
        copy.arg("-R")
            .arg(sample.join("calls"))
            .arg("calls")
            .assert()
            .success();
    }
    let scenario = sample.join("scenario.toml");
    let options = [
        "--omp-version=18.3.4",
        "--replay=calls",
        "--scenario",
        scenario.to_str().unwrap(),
    ];
    crate::agent::install(scratch, "npm", "echo offline >&2; exit 1");
    run(scratch, &options, TURNS)
}

#[test]
fn the_calls_come_back_with_their_files_and_new_ids() {
    let scratch = Scratch::new();
    for _ in 0..2 {
        let ran = replay(&scratch)
            .assert()
            .success()
            .stdout("1\nAs you wish.\n日本語\n6\n");
        ran.stderr(
            "Working...\nompkit run: 0 calls on real omp, 2 calls on the replay, 0 skipped\n",
        );
    }
    let ids = fs::read_to_string(scratch.path("home/ids")).unwrap();
    assert_eq!(
        ids.lines().collect::<std::collections::BTreeSet<_>>().len(),
        2
    );
}

#[rstest]
#[case::prompt("FIRST", "Write another.")]
#[case::test("OMPKIT_TEST", "another")]
#[case::context("CHANGE", "echo More. >>AGENTS.md")]
#[case::context_above("CHANGE", "echo More. >../CLAUDE.md")]
#[case::settings("CHANGE", "mkdir .omp; echo 'a: 1' >.omp/config.yml")]
#[case::home(
    "CHANGE",
    "mkdir -p $FAKE_OMP_HOME/agent; echo Hi. >$FAKE_OMP_HOME/agent/SYSTEM.md"
)]
#[case::variable("CHANGE", "export PI_NO_TITLE=1")]
#[case::file_to_write("CHANGE", "echo old >out.txt")]
#[case::extension("CHANGE", "mkdir -p .omp/extensions; touch .omp/extensions/mine.ts")]
#[case::session(
    "BETWEEN",
    "for f in $FAKE_OMP_HOME/agent/sessions/*/*.jsonl; do echo {} >>$f; done"
)]
fn a_call_that_has_changed_needs_omp(#[case] variable: &str, #[case] value: &str) {
    let ran = replay(&Scratch::new()).env(variable, value).assert();
    ran.code(2).stderr(contains(
        "no recording fits, and omp 18.3.4 is not to be had",
    ));
}

#[test]
fn a_file_that_omp_does_not_read_may_change() {
    replay(&Scratch::new())
        .env("CHANGE", "echo notes >other.txt")
        .assert()
        .success();
}

#[test]
fn a_recording_changes_nothing_outside_a_workspace() {
    let scratch = Scratch::new();
    let mut command = replay(&scratch);
    let (footprint, outside) = (
        scratch.path("work/calls/sample/1/footprint.jsonl"),
        scratch.path("home/mine"),
    );
    let text = fs::read_to_string(&footprint).unwrap();
    let moved = format!(r#""path":"{}","write""#, outside.display());
    fs::write(
        footprint,
        text.replace(r#""path":"/omp-replay/cwd/out.txt","write""#, &moved),
    )
    .unwrap();
    command
        .assert()
        .code(2)
        .stderr(contains("which is in no workspace"));
    assert!(!outside.exists());
}

#[rstest]
#[case::resaved(|text: String| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")), 0, "2 calls on the replay")]
#[case::cut(|text: String| text[..text.len() - 9].into(), 2, "sample/1 cannot be read")]
#[case::later(|text: String| text.replacen(":1,", ":2,", 1), 2, "a later release of ompkit wrote it")]
fn a_footprint_is_read_whole_or_not_at_all(
    #[case] edit: fn(String) -> String,
    #[case] code: i32,
    #[case] said: &str,
) {
    let scratch = Scratch::new();
    let mut command = replay(&scratch);
    let footprint = scratch.path("work/calls/sample/1/footprint.jsonl");
    fs::write(&footprint, edit(fs::read_to_string(&footprint).unwrap())).unwrap();
    command.assert().code(code).stderr(contains(said));
}
