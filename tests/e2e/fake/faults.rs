//! Each process and byte-level fault, added to a scenario that knows nothing of it.

use std::io::Write;
use std::process::Command;

use rstest::rstest;
#[cfg(unix)]
use rustix::process::{Pid, Signal, getpgid, kill_process, test_kill_process};

use super::{Done, Live, event, fake, run};
use crate::support::Scratch;

const SCENARIO: &str = r#"reply = [
    { text = "Checking.", tool = { name = "bash", args = { command = "true" } } },
    { text = ["結論", "\uFFFD"] },
]"#;

fn with(scratch: &Scratch, faults: &str) -> Command {
    let mut command = fake(scratch, SCENARIO);
    command
        .env("FAKE_OMP_FAULT", faults)
        .env("FAKE_OMP_SEED", "7");
    command
}

fn kinds(done: &Done) -> Vec<String> {
    done.events()
        .iter()
        .map(|event| event["type"].as_str().unwrap().into())
        .collect()
}

/// A process that the fake left behind. It is stopped when the test ends.
#[cfg(unix)]
struct Leftover(Pid);

#[cfg(unix)]
impl Leftover {
    fn find(scratch: &Scratch) -> Self {
        let listed = std::fs::read_to_string(scratch.path("fake/leftovers")).unwrap();
        Self(Pid::from_raw(listed.trim().parse().unwrap()).unwrap())
    }
}

#[cfg(unix)]
impl Drop for Leftover {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::KILL);
    }
}

#[cfg(unix)]
#[rstest]
#[case::ends_on_tool("ends-on-tool", Some(0), None, "message_end", "")]
#[case::killed("killed", None, Some(9), "message_end", "")]
#[case::answer_not_saved("answer-not-saved", Some(1), None, "agent_end", "ENOSPC")]
#[case::later_ending_wins("killed, answer-not-saved", Some(1), None, "message_end", "ENOSPC")]
fn the_process_ends_as_asked(
    #[case] faults: &str,
    #[case] code: Option<i32>,
    #[case] signal: Option<i32>,
    #[case] last: &str,
    #[case] stderr: &str,
) {
    let done = run(&mut with(&Scratch::new(), faults), "Hi");
    assert_eq!((done.status.code(), done.status.signal()), (code, signal));
    assert_eq!(kinds(&done).last().unwrap(), last);
    assert!(done.stderr.contains(stderr), "{}", done.stderr);
}

#[cfg(unix)]
#[test]
fn a_fault_table_of_ones_own_omits_events_and_dies() {
    let scratch = Scratch::new();
    let file = scratch.write(
        "fault.toml",
        "[fault]\nomit = ['turn_end#2', 'agent_end']\nsignal = 'TERM'",
    );
    let done = run(&mut with(&scratch, file.to_str().unwrap()), "Hi");
    assert_eq!(done.status.signal(), Some(15));
    let kinds = kinds(&done);
    assert_eq!(kinds.iter().filter(|kind| *kind == "turn_end").count(), 1);
    assert_eq!(kinds.last().unwrap(), "message_end");
}

#[test]
fn an_error_can_exit_zero() {
    let scratch = Scratch::new();
    let done = run(
        fake(&scratch, "http-401").env("FAKE_OMP_FAULT", "error-exit-zero"),
        "Hi",
    );
    assert!(done.status.success());
    assert_eq!(
        done.events().pop().unwrap()["messages"][1]["stopReason"],
        "error"
    );
}

#[test]
fn work_follows_an_early_agent_end() {
    let kinds = kinds(&run(&mut with(&Scratch::new(), "early-agent-end"), "Hi")).join(" ");
    assert!(
        kinds.contains("agent_end agent_start turn_start") && kinds.ends_with("agent_end"),
        "{kinds}"
    );
}

#[test]
fn the_last_line_is_cut_inside_a_character() {
    let scratch = Scratch::new();
    let whole = run(&mut with(&scratch, ""), "Hi");
    let cut = run(&mut with(&scratch, "cut-last-line"), "Hi");
    assert!(whole.stdout.starts_with(&cut.stdout));
    assert_eq!(whole.lines().len(), cut.lines().len());
    assert_eq!(
        std::str::from_utf8(&cut.stdout).unwrap_err().error_len(),
        None
    );
}

#[test]
fn split_writes_lose_nothing_and_a_surrogate_stands_alone() {
    let scratch = Scratch::new();
    let [whole, split] = ["", "unicode"]
        .map(|fault| String::from_utf8(run(&mut with(&scratch, fault), "Hi").stdout).unwrap());
    assert!(split.contains(r"結論\ud83d"));
    assert_eq!(whole.replace('\u{fffd}', r"\ud83d"), split);
}

#[test]
fn noise_comes_before_the_header_and_in_front_of_frames() {
    let done = run(&mut with(&Scratch::new(), "stdout-noise"), "Hi");
    let lines = done.lines();
    assert_eq!(lines[0], b"[plugin] loaded 3 hooks\n");
    let frame = lines[1].strip_prefix(b"\x1b]0;omp\x07\x1b[?25h").unwrap();
    assert_eq!(event(frame)["type"], "session");
}

#[test]
fn huge_lines_are_huge_and_updates_repeat_the_message() {
    let done = run(&mut with(&Scratch::new(), "huge-lines"), "Hi");
    let (huge, small): (Vec<_>, Vec<_>) = done
        .lines()
        .into_iter()
        .partition(|line| line.len() > 20_000_000);
    assert_eq!(huge.len(), 3);
    let update = event(small.last().unwrap());
    assert_eq!(update["message"]["content"][0]["text"], "結論\u{fffd}");
}

#[test]
fn a_big_prompt_goes_unread_while_stdout_fills() {
    let scratch = Scratch::new();
    // The client's own writer would hide the error.
    let (reader, mut writer) = std::io::pipe().unwrap();
    let writing = std::thread::spawn(move || writer.write_all(&vec![b'a'; 2_000_000]));
    let done = with(&scratch, "big-prompt").stdin(reader).output().unwrap();
    let refused = writing.join().unwrap().unwrap_err();
    assert_eq!(refused.kind(), std::io::ErrorKind::BrokenPipe);
    assert!(done.status.success() && done.stdout.len() > 1 << 20);
}

#[cfg(unix)]
#[rstest]
#[case::lingers("lingers", "agent_end")]
#[case::silent("silent", "completedAt")]
fn a_lingering_fake_stays_until_it_is_stopped(#[case] fault: &str, #[case] last: &str) {
    let scratch = Scratch::new();
    let mut live = Live::start(&mut with(&scratch, fault), "Hi");
    live.until(last);
    let seen = live.read;
    live.process.signal(Signal::TERM);
    let done = live.finish();
    assert_eq!((done.status.code(), done.stdout.len()), (Some(143), seen));
}

#[cfg(unix)]
#[test]
fn a_grandchild_holds_the_pipe_after_the_exit() {
    let scratch = Scratch::new();
    let mut live = Live::start(&mut with(&scratch, "pipe-held"), "Hi");
    live.until("agent_end");
    let holder = Leftover::find(&scratch);
    assert!(live.wait().success() && live.is_quiet());
    test_kill_process(holder.0).unwrap();
    drop(holder);
    assert_eq!(live.finish().answer(), "結論\u{fffd}");
}

#[cfg(unix)]
#[test]
fn an_orphan_has_its_own_group_and_outlives_a_kill() {
    let scratch = Scratch::new();
    let mut live = Live::start(&mut with(&scratch, "orphans"), "Hi");
    live.until("tool_execution_start");
    let orphan = Leftover::find(&scratch);
    live.process.signal(Signal::TERM);
    live.finish();
    assert_eq!(getpgid(Some(orphan.0)).unwrap(), orphan.0);
}

#[test]
fn a_resume_can_be_fresh_or_refused() {
    let scratch = Scratch::new();
    let id = run(&mut with(&scratch, ""), "Hi").session();
    let [fresh, refused] = ["resume-fresh", "resume-refused"]
        .map(|fault| run(with(&scratch, fault).args(["--resume", &id]), "Hi"));
    assert!(fresh.status.success());
    assert_ne!(fresh.session(), id);
    assert_eq!((refused.status.code(), refused.stdout.len()), (Some(1), 0));
}
