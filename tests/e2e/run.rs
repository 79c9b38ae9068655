//! `ompkit run`, on the fake. `real` has what it does for real omp, and `fixture` a test's own omp.

mod action;
mod fixture;
mod harmless;
mod impact;
mod played;
mod real;
mod release;

use std::fs;
use std::path::Path;
use std::process::Command;

use ompkit_harness::host::process::{Exit, Process, Signal};
use ompkit_protocol::process::table;
use predicates::str::contains;
use rstest::rstest;

use crate::support::{DEADLINE, OMPKIT, Scratch};

/// `ompkit run OPTIONS -- sh -c SCRIPT`, where the only other `omp` on PATH fails.
fn command(scratch: &Scratch, options: &[&str], script: &str) -> Command {
    let _ = fs::remove_file(scratch.path("bin/omp"));
    std::os::unix::fs::symlink("/bin/false", scratch.path("bin/omp")).unwrap();
    let mut command = scratch.command(OMPKIT);
    command
        .arg("run")
        .args(options)
        .args(["--", "sh", "-c", script]);
    command
}

fn run(scratch: &Scratch, options: &[&str], script: &str) -> assert_cmd::Command {
    let mut command = assert_cmd::Command::from_std(command(scratch, options, script));
    command.timeout(DEADLINE);
    command
}

async fn line(process: &mut Process) -> String {
    let line = process.line().await.unwrap();
    String::from_utf8(line.unwrap_or_else(|| panic!("{}", process.stderr().text()))).unwrap()
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names = entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect::<Vec<_>>();
    names.sort();
    names
}

#[track_caller]
fn assert_nothing_is_left(scratch: &Scratch) {
    assert_eq!(names(&scratch.path("tmp")), [""; 0]);
}

#[rstest]
#[case::no_scenario(&[], "omp -p Hi", "Hello there.\n")]
#[case::the_runs(&["--scenario", "run.toml"], "cd / && omp -p Hi", "from the run\n")]
#[case::the_calls(&["--scenario", "run.toml"], "FAKE_OMP_SCENARIO=own.toml omp -p Hi", "its own\n")]
#[case::a_pipe(&["--scenario", "/dev/stdin"], "omp -p Hi; omp -p Hi", "piped\npiped\n")]
#[case::no_environment(&["--scenario", "run.toml"], "env -i $OMPKIT_OMP -p Hi", "from the run\n")]
#[case::through_a_link(&["--scenario", "run.toml"], "ln -s $OMPKIT_OMP pi; env -i ./pi -p Hi", "from the run\n")]
#[case::resumed(&["--scenario", "resume"], "omp -p Hi >/dev/null; omp -p -c Hi | grep -c Second", "1\n")]
#[case::relaunched(&["--scenario", "relaunch"], "omp -p Hi; omp --version >&2; omp -p Hi", "It worked the second time.\n")]
#[case::the_player(&[], "echo $OMPKIT_PLAYER", "fake\n")]
fn omp_is_the_fake(#[case] options: &[&str], #[case] script: &str, #[case] stdout: &'static str) {
    let scratch = Scratch::new();
    scratch.write("work/run.toml", "reply = [{ text = 'from the run' }]");
    scratch.write("work/own.toml", "reply = [{ text = 'its own' }]");
    let mut run = run(&scratch, options, &format!("exec </dev/null; {script}"));
    run.write_stdin("reply = [{ text = 'piped' }]");
    run.assert().success().stdout(stdout);
    assert_nothing_is_left(&scratch);
    assert_eq!(names(&scratch.path("home")), [""; 0]);
}

#[rstest]
#[case("", fake_omp::shared::release::profiles().next().unwrap())]
#[case("17.3.5", "17.3.5".into())]
fn the_fake_plays_the_newest_release_unless_told(#[case] asked: &str, #[case] version: String) {
    let scratch = Scratch::new();
    let mut run = run(&scratch, &[], "omp --version");
    run.env("FAKE_OMP_VERSION", asked)
        .assert()
        .stdout(format!("omp/{version}\n"));
}

#[rstest]
#[case("exit 0", Exit::Code(0))]
#[case("exit 7", Exit::Code(7))]
#[case("kill -TERM $$", Exit::Signal(15))]
#[case("kill -KILL $$", Exit::Signal(9))]
#[tokio::test]
async fn the_streams_and_the_ending_are_the_commands(#[case] end: &str, #[case] exit: Exit) {
    let scratch = Scratch::new();
    let command = command(&scratch, &[], &format!("cat; echo oops >&2; {end}"));
    let output = ompkit_harness::host::process::run(command, b"\xff\0in", DEADLINE)
        .await
        .unwrap();
    let stderr = "oops\nompkit run: 0 calls on the fake, 0 skipped\n";
    assert_eq!((output.exit, &output.stderr[..]), (Ok(exit), stderr));
    assert_eq!(output.stdout, b"\xff\0in");
    assert_nothing_is_left(&scratch);
}

#[rstest]
#[tokio::test]
async fn a_signal_reaches_the_command(
    #[values(Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT)] signal: Signal,
) {
    let scratch = Scratch::new();
    let script = "trap 'exit 9' INT TERM HUP QUIT; sleep 600 & echo ready; wait";
    let mut process = Process::spawn(command(&scratch, &[], script), DEADLINE).unwrap();
    assert_eq!(line(&mut process).await, "ready");
    process.signal(signal);
    assert_eq!(process.finish().await.exit, Ok(Exit::Code(9)));
    assert_nothing_is_left(&scratch);
}

#[test]
fn what_the_command_leaves_running_is_ended() {
    let scratch = Scratch::new();
    scratch.write("work/hang.toml", "reply = [{ hold = 'never' }]");
    let script = "export FAKE_OMP_GATES=.; env -i FAKE_OMP_GATES=. $OMPKIT_OMP -p Hi & echo $!
        (trap '' TERM; exec sleep 600) & echo $!
        until [ -e never.held ]; do sleep 0.01; done";
    let done = run(&scratch, &["--scenario", "hang.toml"], script)
        .assert()
        .success();
    let pids = String::from_utf8(done.get_output().stdout.clone()).unwrap();
    let alive = pids
        .lines()
        .map(|pid| table::process(pid.parse().unwrap()))
        .collect::<Vec<_>>();
    assert_eq!(alive, [None, None]);
    assert_nothing_is_left(&scratch);
}

#[rstest]
#[case(&["--scenario", "nowhere.toml"], "no such file or built-in scenario")]
#[case(&["--scenario", "full/bad.toml"], "bad.toml:1:")]
#[case(&["--record", "full"], "it is not empty")]
#[case(&["--replay", "nowhere"], "cannot replay nowhere")]
#[case(&["--omp", "nowhere"], "is not an executable file")]
#[case(&["--omp-version", "^18"], "give an exact version")]
fn a_mistake_stops_it_before_the_command(#[case] options: &[&str], #[case] cause: &str) {
    let scratch = Scratch::new();
    scratch.write("work/full/bad.toml", "txet = 1");
    let done = run(&scratch, options, "echo ran").assert();
    done.code(2).stdout("").stderr(contains(cause));
    assert_nothing_is_left(&scratch);
}

#[test]
fn a_command_that_is_not_there_is_named() {
    let scratch = Scratch::new();
    let done = scratch.run(OMPKIT).args(["run", "--", "nowhere"]).assert();
    done.code(2).stderr(contains("cannot start nowhere"));
    assert_nothing_is_left(&scratch);
}

#[test]
fn a_recorded_run_is_replayed() {
    let scratch = Scratch::new();
    let script = "echo $OMPKIT_PLAYER >&2; echo Hi | omp -p --mode=json; omp -p Bye </dev/null";
    let mut record = run(
        &scratch,
        &["--scenario", "japanese", "--record", "calls"],
        script,
    );
    let recorded = record.env("FAKE_OMP_JOURNAL", "journal").assert().success();
    assert_eq!(names(&scratch.path("work/calls")), ["0001", "0002"]);
    let journal = fs::read_to_string(scratch.path("work/journal")).unwrap();
    assert_eq!(journal.lines().count(), 2);
    let replayed = run(&scratch, &["--replay", "calls"], script)
        .assert()
        .success();
    (replayed.stdout(recorded.get_output().stdout.clone())).stderr(contains("replay\n"));
}

#[test]
fn a_stand_in_works_by_itself() {
    let scratch = Scratch::new();
    scratch.write("work/mine.toml", "reply = [{ text = 'mine' }]");
    let arguments = ["run", "--scenario", "mine.toml", "--stand-in", "my bin"];
    let program = scratch.path("work/my bin/omp");
    let written = scratch.run(OMPKIT).args(arguments).assert();
    written.success().stdout(format!("{}\n", program.display()));
    let mut omp = scratch.run(program);
    omp.current_dir("/").args(["-p", "Hi"]);
    omp.assert().success().stdout("mine\n");
    assert_eq!(names(&scratch.path("home")), [""; 0]);
}
