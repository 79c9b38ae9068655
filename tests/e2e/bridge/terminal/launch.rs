//! `ompkit launch`, and reaching its bridge from elsewhere.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use rustix::process::Signal;
use serde_json::json;

use crate::rpc::omp::{Omp, signal};
use crate::support::{OMPKIT, Scratch};

const NOTHING: [PathBuf; 0] = [];

fn launch(scratch: &Scratch) -> Command {
    let mut launch = scratch.command(OMPKIT);
    launch.args(["launch", "--", "--mode", "rpc-ui"]);
    launch
}

fn listening(launch: &mut Command) -> Omp {
    let mut omp = Omp::start(launch);
    omp.ask("fake_listening", json!({}));
    omp
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    let entries = dir.read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn list(scratch: &Scratch, dir: &Path) -> assert_cmd::Command {
    let mut list = scratch.run(OMPKIT);
    list.args(["children", "list"]).env("NOLI_BRIDGE_DIR", dir);
    list
}

/// `ompkit launch` on a shell script in omp's place.
fn launch_script(scratch: &Scratch, script: &str) -> assert_cmd::Command {
    // Not executed from the file just written, which another test's fork may still hold open.
    let script = scratch.write("script", script);
    let mut launch = scratch.run("/bin/sh");
    let copy = r#"{ echo '#!/bin/sh'; cat "$0"; } >omp && chmod +x omp && exec ompkit launch --omp ./omp -- "$@""#;
    launch.args(["-c", copy]).arg(script);
    launch
}

#[test]
fn a_second_terminal_needs_only_the_directory() {
    let scratch = Scratch::new();
    let mut omp = listening(&mut launch(&scratch));
    let [dir] = &entries(&scratch.path("tmp"))[..] else {
        panic!("not one directory")
    };
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(entries(dir).iter().all(|entry| !entry.is_file()));
    let export = format!("export NOLI_BRIDGE_DIR={}\n", dir.display());

    let lost = list(&scratch, "".as_ref()).assert().code(2);
    lost.stderr(contains(&export));
    list(&scratch, dir).assert().stdout(contains("Main"));
    assert!(omp.finish().stderr.contains(&export));
    assert_eq!(entries(&scratch.path("tmp")), NOTHING);
}

#[test]
fn with_both_variables_omp_keeps_the_pid_that_was_spawned() {
    let scratch = Scratch::new();
    let dir = scratch.path("mine");
    let mut launch = launch(&scratch);
    launch.env("NOLI_BRIDGE_DIR", &dir);
    let mut omp = listening(launch.env("NOLI_BRIDGE_TOKEN", "mine"));
    assert_eq!(entries(&dir), [dir.join(format!("omp-{}.sock", omp.pid()))]);
    let mut list = list(&scratch, &dir);
    list.env("NOLI_BRIDGE_TOKEN", "mine").assert().success();
    assert_eq!(omp.finish().stderr, "");
}

#[test]
fn a_token_file_goes_to_omp_and_no_token_is_made() {
    let scratch = Scratch::new();
    let (dir, file) = (scratch.path("mine"), scratch.write("work/token", "mine"));
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
    let mut launch = launch(&scratch);
    launch.env("NOLI_BRIDGE_DIR", &dir);
    let mut omp = listening(launch.env("NOLI_BRIDGE_TOKEN_FILE", "token"));
    assert_eq!(entries(&dir), [dir.join(format!("omp-{}.sock", omp.pid()))]);
    assert!(!file.exists());
    let mut list = list(&scratch, &dir);
    list.env("NOLI_BRIDGE_TOKEN", "mine").assert().success();
    assert_eq!(omp.finish().stderr, "");
}

#[rstest]
fn a_tmpdir_too_long_for_a_socket_is_passed_over(
    #[values(76, 120, 250)] length: usize,
    #[values(false, true)] has_runtime_dir: bool,
) {
    let scratch = Scratch::new();
    let room = length.saturating_sub(scratch.path("").as_os_str().len());
    let long = scratch.path(&"t".repeat(room.max(1)));
    std::fs::create_dir(&long).unwrap();
    let runtime_dir = scratch.path(if has_runtime_dir { "tmp" } else { "absent" });
    let mut launch = launch(&scratch);
    launch
        .env("TMPDIR", &long)
        .env("XDG_RUNTIME_DIR", runtime_dir);
    let stderr = listening(&mut launch).finish().stderr;
    let dir = Path::new(stderr.trim_end().rsplit_once('=').unwrap().1);
    let uses_runtime_dir = has_runtime_dir && cfg!(target_os = "linux");
    let parent = if uses_runtime_dir {
        scratch.path("tmp")
    } else {
        "/tmp".into()
    };
    assert_eq!(dir.parent(), Some(&*parent), "{stderr}");
    assert!(!dir.exists());
}

#[test]
fn a_chosen_directory_serves_one_launch_and_is_kept() {
    let scratch = Scratch::new();
    let dir = scratch.path("mine");
    let mut first = listening(launch(&scratch).env("NOLI_BRIDGE_DIR", &dir));
    let mut second = scratch.run(OMPKIT);
    let second = second.arg("launch").env("NOLI_BRIDGE_DIR", &dir).assert();
    second.code(2).stderr(contains("another launch uses"));
    list(&scratch, &dir).assert().success();
    first.finish();
    assert_eq!(entries(&dir), NOTHING);
}

#[test]
fn a_killed_launch_takes_omp_along_and_leaves_its_directory_usable() {
    let scratch = Scratch::new();
    let dir = scratch.path("mine");
    let mut killed = listening(launch(&scratch).env("NOLI_BRIDGE_DIR", &dir));
    signal(killed.pid(), Signal::KILL);
    killed.ended();
    let _next = listening(launch(&scratch).env("NOLI_BRIDGE_DIR", &dir));
    list(&scratch, &dir).assert().success();
}

#[rstest]
#[case(Signal::TERM, 143)]
#[case(Signal::INT, 130)]
#[case(Signal::HUP, 129)]
fn a_signal_reaches_omp(#[case] sent: Signal, #[case] code: i32) {
    let scratch = Scratch::new();
    let mut omp = listening(&mut launch(&scratch));
    signal(omp.pid(), sent);
    assert_eq!(omp.ended().status.code(), Some(code));
    assert_eq!(entries(&scratch.path("tmp")), NOTHING);
}

#[rstest]
#[case::code("exit 7", Some(7), None)]
#[case::signal("kill -KILL $$", None, Some(9))]
fn stdio_arguments_and_the_end_pass_through(
    #[case] end: &str,
    #[case] code: Option<i32>,
    #[case] signal: Option<i32>,
) {
    let scratch = Scratch::new();
    let script =
        format!(r#"cat; test -f "$2/package.json" && echo "$1 $3|$4"; echo oops >&2; {end}"#);
    let mut launch = launch_script(&scratch, &script);
    let done = launch.args(["--help", "a b"]).write_stdin("in\n").assert();
    let done = done.stdout("in\n-e --help|a b\n").stderr(contains("oops"));
    let status = done.get_output().status;
    assert_eq!((status.code(), status.signal()), (code, signal));
    assert_eq!(entries(&scratch.path("tmp")), NOTHING);
}

#[test]
fn each_launch_has_its_own_token_in_a_file_that_does_not_outlast_omp() {
    let scratch = Scratch::new();
    let dir = scratch.path("mine");
    let tokens = [(); 2].map(|()| {
        let script = r#"cat "$NOLI_BRIDGE_TOKEN_FILE"; { env; echo "$@"; } >&2"#;
        let done = launch_script(&scratch, script)
            .env("NOLI_BRIDGE_DIR", &dir)
            .assert();
        let token = String::from_utf8(done.get_output().stdout.clone()).unwrap();
        done.success().stderr(contains(&token).not());
        token
    });
    assert!(tokens[0].len() == 64 && tokens[0] != tokens[1]);
    assert_eq!(entries(&dir), NOTHING);
}

#[test]
fn a_program_that_omp_started_is_refused_the_token() {
    let scratch = Scratch::new();
    // The fake opens the bridge, and `children` runs as omp's bash tool would run it.
    let script = r#"mkfifo up
        { echo '{"type":"fake_listening"}'; read -r _ <up; NOLI_BRIDGE_TOKEN= ompkit children list; } |
            omp --mode rpc-ui "$@" | { grep -m1 fake_listening >up; cat; }"#;
    let done = launch_script(&scratch, script).assert();
    done.stderr(contains(
        "does not give its token to a program that omp started",
    ));
}

#[test]
fn a_suspended_launch_is_named_and_not_waited_for() {
    let scratch = Scratch::new();
    let dir = scratch.path("mine");
    let mut omp = listening(launch(&scratch).env("NOLI_BRIDGE_DIR", &dir));
    let sidecar = omp.registry()["sidecarPid"].as_u64().unwrap() as u32;
    let stopped = [omp.pid(), sidecar];
    stopped
        .into_iter()
        .for_each(|pid| signal(pid, Signal::STOP));
    // Without a token it asks the launch, and with one the sidecar.
    let answers = std::thread::scope(|scope| {
        let asking = ["", "any"].map(|token| {
            let mut list = list(&scratch, &dir);
            scope.spawn(move || list.env("NOLI_BRIDGE_TOKEN", token).assert())
        });
        asking.map(|thread| thread.join().unwrap())
    });
    stopped
        .into_iter()
        .for_each(|pid| signal(pid, Signal::CONT));
    for answer in answers {
        answer.code(2).stderr(contains("if omp is suspended"));
    }
}

#[test]
fn a_missing_omp_is_named() {
    let scratch = Scratch::new();
    let mut launch = scratch.run(OMPKIT);
    let failed = launch.args(["launch", "--omp", "no-such"]).assert().code(2);
    failed.stderr(contains("cannot start no-such"));
    assert_eq!(entries(&scratch.path("tmp")), NOTHING);
}
