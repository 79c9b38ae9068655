//! What is printed or logged about a call gives no secret away.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use rstest::rstest;

use super::executable;
use crate::support::{OMPKIT, Scratch, repo};

/// No rule would take it for a secret, but for the variable that holds it.
const TOKEN: &str = "plumtreelantern";

fn assert_masked(command: &mut assert_cmd::Command, shown: &str) {
    let output = command.env("SERVICE_TOKEN", TOKEN).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let said = said.replace('\\', "");
    assert!(said.contains(shown), "{said}");
    for part in ["plum", "lantern", "hunter2"] {
        assert!(!said.contains(part), "{part} in {said}");
    }
}

/// The report quotes 200 characters of stdout and 2,000 of each end of stderr.
#[rstest]
fn the_judge_masks_before_it_cuts(#[values("text", "json", "junit", "markdown")] format: &str) {
    let scratch = Scratch::new();
    let driver = r#"omp -p >/dev/null 2>&1; printf '%195s%s' . "$SERVICE_TOKEN" | tr ' ' .
        printf 'with %s\n%1974s%s%9000s' "$SERVICE_TOKEN" . "$SERVICE_TOKEN" . >&2"#;
    executable(&scratch, "bin/driver", driver);
    let mut judge = scratch.run(OMPKIT);
    judge.args(["judge", "--only", "plain", "--format", format]);
    judge.args(["--", "driver", "--password", "hunter2 hunter2"]);
    assert_masked(&mut judge, "with ***************");
}

#[rstest]
fn the_alarm_masks_what_omp_printed(#[values("text", "json", "junit", "markdown")] format: &str) {
    let scratch = Scratch::new();
    let omp = format!(
        r#"[ "$1" = --version ] && exec echo omp/18.3.4
        echo 'with {TOKEN} and DB_PASSWORD=hunter2' | tee /dev/stderr; exit 1"#
    );
    executable(&scratch, "bin/leaky", &omp);
    scratch.write(
        "work/mine.toml",
        "reply = [{ text = 'Yes.' }]\nrun = [{ expect.exit = 0 }]",
    );
    let mut check = scratch.run(OMPKIT);
    check.args([
        "check",
        "--no-namespace",
        "--omp",
        "leaky",
        "--scenario",
        "mine.toml",
    ]);
    assert_masked(check.args(["--format", format]), "with ***************");
}

#[rstest]
#[case::shrink(
    "ompkit shrink rec -- sh -c 'omp -p | grep -q Hello || exit 0; echo error with $SERVICE_TOKEN; exit 1'"
)]
#[case::mismatch("ompkit run --replay rec -- omp -p \"with $SERVICE_TOKEN\"")]
#[case::show(
    "ompkit record --no-scrub -o raw -- omp -p \"with $SERVICE_TOKEN\" >/dev/null; ompkit record --show raw"
)]
fn other_messages_about_a_call_are_masked(#[case] script: &str) {
    let script = format!("ompkit record -o rec -- omp -p Hi >/dev/null; {script}");
    assert_masked(
        Scratch::new().run("sh").args(["-c", &script]),
        "with ***************",
    );
}

/// The test below runs this in a process that has the variable.
#[test]
#[should_panic = "could not be played"]
fn a_fixture_fails_its_test() {
    let token = std::env::var("SERVICE_TOKEN").unwrap_or("nothing".into());
    let halves = token.split_at(4);
    let reply = fake_omp::Reply::deltas(["Seen with ", halves.0, halves.1]);
    let omp = fake_omp::FakeOmp::builder().reply(reply).start();
    let prompts = [format!("with {token}"), format!("again with {token}")];
    let mut turn = omp.command();
    turn.args(["-p", "--mode=json"])
        .args(&prompts)
        .output()
        .unwrap();
    assert_eq!(omp.prompts(), prompts);
}

#[test]
fn a_fixtures_report_is_masked() {
    let scratch = Scratch::new();
    let mut test = scratch.run(std::env::current_exe().unwrap());
    test.args([
        "--nocapture",
        "--exact",
        "field::reports::a_fixture_fails_its_test",
    ]);
    assert_masked(&mut test, "Seen with ***************");
}

#[rstest]
fn the_journal_is_as_it_was_sent_and_its_owners_alone(
    #[values(&[], &["--omp", "omp-3.0.0"])] options: &[&str],
    #[values("umask 0", "touch journal; chmod 666 journal")] before: &str,
) {
    let scratch = Scratch::new();
    symlink(repo("tests/e2e/run/omp.sh"), scratch.path("bin/omp-3.0.0")).unwrap();
    let script = format!("{before}; echo DB_PASSWORD=hunter2 | FAKE_OMP_JOURNAL=journal omp -p");
    let mut run = scratch.run(OMPKIT);
    run.arg("run")
        .args(options)
        .args(["--", "sh", "-c", &script]);
    run.assert().success();
    let journal = scratch.path("work/journal");
    assert!(
        fs::read_to_string(&journal)
            .unwrap()
            .contains("DB_PASSWORD=hunter2")
    );
    assert_eq!(
        journal.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}
