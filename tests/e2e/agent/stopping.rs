//! However a turn is cut short, nothing that it started stays, and what had arrived is kept.

use std::process::Stdio;
use std::time::{Duration, Instant};

use ompkit::agent::{AgentKind, AgentSpec, Invocation, SeatState, invoke};
use ompkit_protocol::process::send_signal;
use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process};

use super::{Scratch, Turn, install, pids, recording, runs, timed_out_after};
use crate::programs::Program;
use crate::support::{DEADLINE, OMPKIT};

/// What the recording has said when its tool begins.
const TEXT: &str = "Review: looks good.";

/// An omp in the middle of a tool. Like 18.1.20 it does not stop its commands: one in a group of its
/// own, one that has cleared its environment too, and one in its own session whose parent is gone.
fn busy_omp(scratch: &Scratch, first: &str, last: &str) {
    Program::Detach.install(&scratch.path("bin/detach"));
    Program::Daemon.install(&scratch.path("bin/daemon"));
    let stream = scratch.write("stream", recording("sigkill-tool"));
    let script = format!(
        r#"{first}
mkfifo ready
detach() {{
    ../bin/detach "$@" sleep 300 >ready 2>/dev/null &
    cat ready >>pids
}}
(detach session)
detach group
detach group env -i
cat '{}'
echo $$ >>pids
{last}"#,
        stream.display()
    );
    install(scratch, "omp", &script);
}

/// Whether any of `tree` runs that can be found. macOS hides the environment of Apple's `sleep`, and
/// with it the only sign of the first command.
fn any_runs(tree: Vec<u32>) -> bool {
    let hidden = usize::from(cfg!(target_os = "macos"));
    let running = tree[hidden..].iter().any(|&pid| runs(pid));
    for &pid in tree[..hidden].iter().filter(|&&pid| runs(pid)) {
        send_signal(pid, Signal::KILL);
    }
    running
}

/// The three commands and omp itself, once the stream is written.
fn tree(scratch: &Scratch) -> Option<Vec<u32>> {
    Some(pids(&scratch.path("work/pids"))).filter(|pids| pids.len() == 4)
}

async fn until<T>(happened: impl Fn() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = happened() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

#[rstest]
#[case::ctrl_c(Signal::INT, 130, "")]
#[case::terminate(Signal::TERM, 143, "")]
#[case::hangup(Signal::HUP, 129, "")]
#[case::quit(Signal::QUIT, 131, "")]
#[case::an_agent_that_will_not_go(Signal::INT, 130, "trap '' TERM")]
#[tokio::test]
async fn a_signal_to_ask(#[case] signal: Signal, #[case] code: i32, #[case] first: &str) {
    let scratch = Scratch::new();
    busy_omp(&scratch, first, "wait");
    if signal == Signal::HUP {
        // Under `nohup` this process would hand the signal on as ignored.
        let always = std::sync::Arc::new(true.into());
        signal_hook::flag::register_conditional_default(signal.as_raw(), always).unwrap();
    }
    let mut command = scratch.command(OMPKIT);
    command
        .args(["ask", "--json", "--seat", "seat", "Review this."])
        .stdout(Stdio::piped());
    let mut command = tokio::process::Command::from(command);
    let ask = command.kill_on_drop(true).spawn().unwrap();
    let tree = until(|| tree(&scratch)).await;
    assert!(tree.iter().all(|&pid| runs(pid)));
    kill_process(Pid::from_raw(ask.id().unwrap() as i32).unwrap(), signal).unwrap();
    let output = tokio::time::timeout(DEADLINE, ask.wait_with_output())
        .await
        .unwrap()
        .unwrap();

    assert_eq!(output.status.code(), Some(code));
    assert!(!any_runs(tree));
    let turn = Turn::printed(&output);
    assert_eq!(
        [&turn["text"], &turn["status"], &turn["error"]],
        [TEXT, "failed", "interrupted"]
    );
    let seat = SeatState::load(scratch.path("work/seat")).unwrap().unwrap();
    assert_eq!(turn["session"], seat.captured_session.unwrap());
}

#[test]
fn a_hangup_under_nohup_ends_nothing() {
    let scratch = Scratch::new();
    // The signal comes before the prompt is read, and the prompt is more than a pipe holds.
    let stream = scratch.write("stream", recording("plain"));
    let script = format!(
        "kill -HUP $PPID; cat >/dev/null; cat '{}'",
        stream.display()
    );
    install(&scratch, "omp", &script);
    let mut ask = scratch.run("nohup");
    let turn = Turn::of(
        ask.args([OMPKIT, "ask", "--json"])
            .write_stdin("a".repeat(4 << 20)),
    );
    assert_eq!(turn["status"], "complete");
}

#[test]
fn the_deadline() {
    let (scratch, _) = timed_out_after(TEXT, |scratch, limit| {
        busy_omp(scratch, "", "wait");
        Turn::of(
            scratch
                .run(OMPKIT)
                .args(["ask", "--json", "--timeout", limit, "Review this."]),
        )
    });
    let tree = pids(&scratch.path("work/pids"));
    assert!(tree.len() >= 3 && !any_runs(tree));
}

#[test]
fn the_agent_is_killed() {
    let scratch = Scratch::new();
    busy_omp(&scratch, "", "kill -KILL $$");
    let turn = Turn::of(scratch.run(OMPKIT).args(["ask", "--json", "Review this."]));
    assert_eq!([&turn["text"], &turn["status"]], [TEXT, "failed"]);
    let [session, group, unmarked, _] = tree(&scratch).unwrap()[..] else {
        unreachable!()
    };
    // With neither the mark nor a living parent, nothing ties it to the turn.
    send_signal(unmarked, Signal::KILL);
    assert!(!any_runs(vec![session, group]));
}

/// Starts a daemon as omp does, with a service that has an orphan, and lists the three in `shared`.
const DAEMON: &str = r#"mkfifo up
../bin/daemon "$ARGUMENT" >up 2>/dev/null </dev/null &
cat up >shared"#;

#[rstest]
#[case::the_broker("__omp_worker_daemon_broker", true)]
#[case::the_daemon_of_omp_19("__omp_worker_daemon", true)]
#[case::a_worker_of_the_turn("__omp_worker_js_eval_process", false)]
fn the_daemon_and_what_it_hosts_are_spared(
    #[case] argument: &str,
    #[case] spared: bool,
    #[values("kill -INT $PPID; wait", "exit 1")] end: &str,
) {
    let scratch = Scratch::new();
    busy_omp(&scratch, DAEMON, end);
    let mut ask = scratch.run(OMPKIT);
    ask.args(["ask", "--json", "Review this."])
        .env("ARGUMENT", argument);
    let turn = Turn::printed(&ask.output().unwrap());
    let (shared, own) = (pids(&scratch.path("work/shared")), tree(&scratch).unwrap());
    let alive: Vec<bool> = shared.iter().map(|&pid| runs(pid)).collect();
    let own_is_alive = runs(own[1]);
    for &pid in shared.iter().chain(&own).filter(|&&pid| runs(pid)) {
        send_signal(pid, Signal::KILL);
    }
    assert_eq!(turn["status"], "failed");
    assert_eq!((alive, own_is_alive), (vec![spared; 3], false));
}

#[test]
fn a_daemon_that_hosts_ask_itself_shields_nothing() {
    let scratch = Scratch::new();
    busy_omp(&scratch, "", "kill -INT $PPID; wait");
    let hosted = ["-c", "ompkit ask Hi.; exit $?", "__omp_worker_daemon"];
    scratch.run("sh").args(hosted).assert().code(130);
    assert!(!any_runs(tree(&scratch).unwrap()));
}

#[tokio::test]
async fn the_future_is_dropped() {
    let scratch = Scratch::new();
    busy_omp(&scratch, "", "wait");
    let mut spec = AgentSpec::new("omp", AgentKind::Omp);
    spec.env.insert(
        "PATH".into(),
        format!("{}:/usr/bin:/bin", scratch.path("bin").display()),
    );
    let invocation = Invocation::new(scratch.path("work"), "Review this.");
    // Spawned, which also shows that the future is `Send`.
    let turn = tokio::spawn(async move {
        invoke(&spec, &mut SeatState::new("k", "omp", 1), &invocation).await
    });
    let tree = until(|| tree(&scratch)).await;
    turn.abort();
    assert!(turn.await.unwrap_err().is_cancelled());
    assert!(!any_runs(tree));
}

#[rstest]
#[case::a_flood_on_stdout("exec yes")]
#[case::a_flood_on_stderr("exec yes >&2")]
#[case::closed_pipes("exec sleep 300 >&- 2>&-")]
fn nothing_holds_off_the_deadline(#[case] script: &str) {
    let scratch = Scratch::new();
    install(&scratch, "omp", script);
    let turn = Turn::of(
        scratch
            .run(OMPKIT)
            .args(["ask", "--json", "--timeout", "50ms", "Hi."]),
    );
    assert_eq!(turn["status"], "timed_out");
    assert!(turn["stderr"].as_str().unwrap().len() <= 64 << 10);
}
