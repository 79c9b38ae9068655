//! `ompkit run` on a program that behaves as real omp does toward its home and its model.
//! `tests/examples/test_any_omp.py` runs on the real thing.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Instant;

use ompkit_harness::host::process::{Exit, Process, Signal};
use predicates::str::{contains, is_match, starts_with};
use rstest::rstest;
use serde_json::{Value, json};

use super::{assert_nothing_is_left, command, line, names, run};
use crate::support::{DEADLINE, OMPKIT, Scratch, repo};

pub(super) const REAL: &[&str] = &["--omp", "omp-3.0.0"];

/// A scratch folder with two releases on PATH, and `scenario` as the file `s`.
pub(super) fn installed(scenario: &str) -> Scratch {
    let scratch = Scratch::new();
    for name in ["bin/omp-3.0.0", "bin/omp-5.0.0"] {
        symlink(repo("tests/e2e/run/omp.sh"), scratch.path(name)).unwrap();
    }
    scratch.write("work/s", scenario);
    scratch
}

fn play(scratch: &Scratch, script: &str) -> assert_cmd::assert::Assert {
    let mut run = run(scratch, REAL, script);
    run.env("FAKE_OMP_SCENARIO", "s")
        .env("FAKE_OMP_JOURNAL", "journal");
    run.assert()
}

pub(super) fn journal(scratch: &Scratch) -> Vec<Value> {
    let text = fs::read_to_string(scratch.path("work/journal")).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

#[rstest]
#[case::from_the_start("echo a | omp -p; echo a | omp -p", "one\none\n")]
#[case::resumed("echo a | omp -p; echo b | omp --continue", "one\ntwo\n")]
#[case::its_own_scenario("echo a | FAKE_OMP_SCENARIO=plain omp -p | xargs", "Hello there.\n")]
#[case::any_model("omp -p --model new/thing:high", "by model\n")]
#[case::no_environment("echo a | env -i $OMPKIT_OMP -p", "one\n")]
#[case::third_launch(
    "for _ in 1 2 3; do omp -p; done; omp --version",
    "one\none\nthird\nomp/3.0.0\n"
)]
#[case::in_parallel("for n in 1 2 3 4; do omp -p & done | sort", "one\none\none\nthird\n")]
#[case::in_the_callers_folder(
    "mkdir x; cd x; omp shell 'echo ${PWD##*/} $OMPKIT_PLAYER'",
    "x real\n"
)]
#[case::sessions_are_shared("echo a | omp -p; ls $FAKE_OMP_HOME/agent/sessions", "one\nthread\n")]
#[case::in_the_drivers_folder(
    "echo a | PI_CODING_AGENT_DIR=own omp -p; ls own/sessions",
    "one\nthread\n"
)]
#[case::the_home_lasts(
    "omp shell 'cd ~/.omp; mkdir plugins; ln -s /etc plugins/a; echo 1 >agent/b; touch agent/agent.db'
     omp shell 'cd ~/.omp; echo 2 >agent/c; mv agent/c agent/b'
     omp shell 'cd ~/.omp; readlink plugins/a; cat agent/b; ls agent/*.db 2>&-; true'",
    "/etc\n2\n"
)]
#[case::settings_last(
    r#"mkdir -p $FAKE_OMP_HOME/agent; printf 'a:\n  b: 1\nc: 2' >$FAKE_OMP_HOME/agent/config.yml
       omp shell 'cd ~/.omp/agent; sed -e s/\"b\":1/\"d\":3/ config.yml >new; mv new config.yml'
       tr -d ' \n' <$FAKE_OMP_HOME/agent/config.yml | grep -oE '"\w+":[0-9]?' | sort"#,
    "\"a\":\n\"c\":2\n\"d\":3\n"
)]
#[case::unpacked_once(
    "omp shell 'echo x >~/.omp/natives/a'; omp shell 'ls ~/.omp/natives/'",
    "a\n"
)]
fn each_call_plays_its_scenario(#[case] script: &str, #[case] stdout: &'static str) {
    let scratch = installed(
        "reply = [{ when.model = 'new/thing', text = 'by model' }, { when.launch = 3, text = 'third' },
                  { text = 'one' }, { text = 'two' }]",
    );
    let summary = is_match(r"^ompkit run: \d calls? on real omp, 0 skipped\n$").unwrap();
    play(&scratch, script)
        .success()
        .stdout(stdout)
        .stderr(summary);
    assert_nothing_is_left(&scratch);
}

#[rstest]
fn one_error_is_one_failure_however_often_the_release_asks(
    #[values("omp-3.0.0", "omp-5.0.0")] omp: &str,
) {
    let scratch =
        installed("reply = [{ error = { status = 500, message = 'down' } }, { text = 'up' }]");
    let script = "echo a | omp -p; echo b | omp --continue";
    let done = run(&scratch, &["--omp", omp, "--scenario", "s"], script).assert();
    done.success().stdout("down\nup\n");
}

#[test]
fn no_key_and_nothing_of_the_users_home_reaches_omp() {
    let scratch = installed("");
    let own = scratch.write("home/.omp/agent/config.yml", "mine");
    let script = "cd ~; NEW_PROVIDER_API_KEY=hidden omp shell 'env; cat ~/.omp/agent/config.yml'";
    let mut run = run(&scratch, REAL, script);
    run.envs(
        [
            "ANTHROPIC_API_KEY",
            "AWS_PROFILE",
            "XDG_DATA_HOME",
            "PI_CONFIG_FILES",
        ]
        .map(|it| (it, "hidden")),
    );
    run.envs(["NOLI_BRIDGE_TOKEN", "MY_KEY", "LANG"].map(|it| (it, "shown")));
    run.env("OMPKIT_KEEP_ENV", "MY_KEY")
        .env("PI_CODING_AGENT_DIR", own.parent().unwrap());
    let seen = String::from_utf8(run.assert().success().get_output().stdout.clone()).unwrap();
    assert_eq!(seen.matches("=shown").count(), 3, "{seen}");
    let home = scratch.path("home/.omp").display().to_string();
    assert!(
        !["hidden", "mine", &home].iter().any(|it| seen.contains(it)),
        "{seen}"
    );
    // Under its usual name, omp would take the user's folder for the project's.
    assert!(seen.contains("PI_CONFIG_DIR=.omp-run"), "{seen}");
    assert_eq!(names(&scratch.path("home/.omp/agent")), ["config.yml"]);
}

#[rstest]
#[case("FAKE_OMP_HOME=~/.omp omp -p")]
#[case("PI_CODING_AGENT_DIR=~/.omp/agent omp -p")]
#[case("ln -s ~ link; omp -p --resume=link/.omp/agent/sessions/a.jsonl")]
fn a_path_in_the_users_own_folder_is_refused(#[case] script: &str) {
    let scratch = installed("");
    play(&scratch, script)
        .code(2)
        .stderr(contains("your own ~/.omp"));
    assert_eq!(names(&scratch.path("home")), [""; 0]);
}

#[test]
fn the_proxy_that_omp_is_given_refuses() {
    let scratch = installed("");
    let ask = r#"at=${HTTPS_PROXY#*//}; exec 3<>/dev/tcp/${at/://}; echo "OPTIONS * HTTP/1.1" >&3; head -1 <&3; echo $NO_PROXY"#;
    let done = play(
        &scratch,
        &format!("OMPKIT_ALLOW_HOSTS=localhost omp shell '{ask}'"),
    );
    let expected = r"^HTTP/1.1 403 .*\n(127.0.0.1:\d+,){2}localhost\n$";
    done.success().stdout(is_match(expected).unwrap());
}

#[rstest]
#[case(
    "FAKE_OMP_SCENARIO=killed",
    "scenario killed, which has [fault] or [host]"
)]
#[case("FAKE_OMP_FAULT=killed", "FAKE_OMP_FAULT=killed")]
#[case("FAKE_OMP_REPLAY=calls", "FAKE_OMP_REPLAY=calls")]
#[case("FAKE_OMP_VERSION=17.3.5", "FAKE_OMP_VERSION=17.3.5")]
fn what_only_the_fake_can_play_is_skipped(#[case] variable: &str, #[case] what: &str) {
    let scratch = installed("");
    let note = format!("skipped: only the fake can play {what}");
    let done = play(&scratch, &format!("{variable} omp -p"))
        .code(77)
        .stdout("");
    done.stderr(starts_with(format!("ompkit: {note}\nompkit run: {note}\n")));
    assert_eq!(journal(&scratch)[0]["skipped"], note);
}

#[test]
fn a_gate_holds_the_reply() {
    let scratch = installed("reply = [{ text = 'late', hold = 'g' }]");
    let script = "FAKE_OMP_GATES=new omp -p & until [ -e new/g.held ]; do sleep 0.01; done
        echo held; touch new/g.released; wait";
    play(&scratch, script).success().stdout("held\nlate\n");
}

#[test]
fn the_journal_has_each_call_and_each_command() {
    let scratch = installed("reply = [{ text = 'one' }]");
    let script = r#"printf hi | omp -p --api-key sk-1; printf '{"type":"abort"}\r\n\nnoise' | omp --mode=rpc
        echo kept | { omp --version; cat; }"#;
    play(&scratch, script)
        .success()
        .stdout("one\nomp/3.0.0\nkept\n");
    let mut lines = journal(&scratch);
    let pids = lines
        .iter_mut()
        .map(|line| line.as_object_mut().unwrap().remove("pid"));
    let pids = pids.into_iter().collect::<Vec<_>>();
    assert!(pids[0] != pids[1] && pids[1..3] == pids[2..4], "{pids:?}");
    let call =
        |argv: &[&str], stdin| json!({"argv": argv, "cwd": scratch.path("work"), "stdin": stdin});
    let expected = [
        call(&["-p", "--api-key", "[redacted]"], Some("hi")),
        call(&["--mode=rpc"], None),
        json!({"command": {"type": "abort"}}),
        json!({"command": "noise"}),
        call(&["--version"], None),
    ];
    assert_eq!(lines, expected);
}

#[rstest]
#[case(Signal::TERM, Exit::Code(143))]
#[case(Signal::KILL, Exit::Signal(9))]
#[tokio::test]
async fn the_pid_that_a_driver_spawned_has_the_socket_and_takes_signals(
    #[case] signal: Signal,
    #[case] exit: Exit,
    #[values(&[][..], &["--record", "calls"])] record: &[&str],
) {
    let scratch = installed("");
    let mut write = scratch.run(OMPKIT);
    write
        .args(["run", "--stand-in", "omp"])
        .args(REAL)
        .args(record);
    write.assert().success();
    let mut omp = scratch.command(scratch.path("work/omp/omp"));
    omp.args([
        "shell",
        "trap 'exit 143' TERM; echo $$; while :; do sleep 0.05; done",
    ]);
    omp.env("NOLI_BRIDGE_DIR", scratch.path("tmp"))
        .env("NOLI_BRIDGE_TOKEN", "t");
    let mut omp = Process::spawn(omp, DEADLINE).unwrap();
    let socket = |pid: &str| scratch.path(&format!("tmp/omp-{pid}.sock"));
    let _bridge = UnixListener::bind(socket(&line(&mut omp).await)).unwrap();
    let started = Instant::now();
    while UnixStream::connect(socket(&omp.pid().to_string())).is_err() {
        assert!(started.elapsed() < DEADLINE);
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    omp.signal(signal);
    assert_eq!(omp.wait().await, Ok(exit));
    assert_eq!(omp.survivors(DEADLINE).await, [0; 0]);
}

#[test]
fn several_targets_give_a_run_each_and_a_table() {
    let scratch = installed("");
    let options = [
        "--omp",
        "omp-3.0.0",
        "--omp",
        "omp-5.0.0",
        "--omp",
        "omp-5.0.0",
        "--record",
        "calls",
    ];
    let done = run(
        &scratch,
        &options,
        "omp --version | grep -q 5.0.0 || exit 4",
    )
    .assert();
    let table = r"^\nTarget +Result +Time\nomp 3.0.0 +FAIL \(exit 4\) .* s\n(omp 5.0.0 .* pass .* s\n){2}(\nThe tests' one call .*\n){2}$";
    done.code(4).stdout(is_match(table).unwrap());
    assert_eq!(
        names(&scratch.path("work/calls")),
        ["3.0.0", "5.0.0", "5.0.0-3"]
    );
    assert_nothing_is_left(&scratch);
    let replayed = run(&scratch, &["--replay", "calls/3.0.0"], "omp --version").assert();
    replayed.success().stdout("omp/3.0.0\n");
}

#[tokio::test]
async fn a_signal_ends_the_whole_series() {
    let scratch = installed("");
    let script = "trap 'exit 0' TERM; sleep 600 & echo ready; wait";
    let series = command(
        &scratch,
        &["--omp", "omp-3.0.0", "--omp", "omp-5.0.0"],
        script,
    );
    let mut process = Process::spawn(series, DEADLINE).unwrap();
    assert_eq!(line(&mut process).await, "ready");
    process.signal(Signal::TERM);
    let output = process.finish().await;
    assert_eq!(output.exit, Ok(Exit::Signal(15)));
    assert!(String::from_utf8_lossy(&output.stdout).contains("omp 5.0.0  not run"));
    assert_nothing_is_left(&scratch);
}
