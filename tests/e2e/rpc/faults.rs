//! Each process and byte-level fault, in RPC mode.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use rstest::rstest;
#[cfg(unix)]
use rustix::process::Signal;
use serde_json::json;

use super::inbox::assert_holds;
#[cfg(unix)]
use super::omp::signal;
use super::omp::{self, Omp};
use crate::support::Scratch;

const SCENARIO: &str = r#"reply = [
    { text = "Checking.", tool = { name = "bash", args = { command = "true" } } },
    { text = ["結論", "\uFFFD"] },
]"#;

/// `fault` is a built-in name, or the keys of a `[fault]` table.
fn with(scratch: &Scratch, fault: &str) -> Command {
    let mut command = omp::command(scratch, SCENARIO);
    command
        .env("FAKE_OMP_HOME", scratch.path("fake"))
        .env("FAKE_OMP_SEED", "7");
    if fault.contains('=') {
        command.env(
            "FAKE_OMP_FAULT",
            scratch.write("fault.toml", format!("[fault]\n{fault}")),
        )
    } else {
        command.env("FAKE_OMP_FAULT", fault)
    };
    command
}

fn prompted(scratch: &Scratch, fault: &str) -> Omp {
    let mut omp = Omp::start(&mut with(scratch, fault));
    omp.send("prompt", json!({ "message": "Hi" }));
    omp
}

/// The bytes of one prompt, for the faults that damage frames. stdin is closed after `agent_end`.
fn bytes(scratch: &Scratch, fault: &str) -> Vec<u8> {
    let mut command = with(scratch, fault);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin
        .write_all(b"{\"type\":\"prompt\",\"message\":\"Hi\"}\n")
        .unwrap();
    let (mut stdout, mut bytes) = (BufReader::new(child.stdout.take().unwrap()), Vec::new());
    while !String::from_utf8_lossy(&bytes).contains("agent_end")
        && stdout.read_until(b'\n', &mut bytes).unwrap() > 0
    {}
    drop(stdin);
    stdout.read_to_end(&mut bytes).unwrap();
    assert!(child.wait().unwrap().success());
    bytes
}

#[cfg(unix)]
#[rstest]
#[case::ends_on_tool("ends-on-tool", Some(0), None, "message_end")]
#[case::killed("killed", None, Some(9), "message_end")]
#[case::after_a_reply("stop_after = 'response'\nexit = 3", Some(3), None, "response")]
#[case::after_one_reply("stop_after = 'response:prompt'\nexit = 3", Some(3), None, "response")]
#[case::at_the_start("stop_after = 'ready'\nexit = 1", Some(1), None, "ready")]
fn the_process_ends_while_stdin_is_open(
    #[case] fault: &str,
    #[case] code: Option<i32>,
    #[case] signal: Option<i32>,
    #[case] last: &str,
) {
    let scratch = Scratch::new();
    let mut omp = match last {
        "ready" => Omp::start(&mut with(&scratch, fault)),
        _ => prompted(&scratch, fault),
    };
    let end = omp.ended();
    assert_eq!((end.status.code(), end.status.signal()), (code, signal));
    assert_eq!(end.frames.last().unwrap()["type"], last);
}

#[test]
fn an_ending_with_no_event_comes_at_the_end_of_stdin() {
    let scratch = Scratch::new();
    let mut omp = prompted(&scratch, "answer-not-saved");
    omp.event("agent_end");
    let end = omp.close();
    assert_eq!(end.status.code(), Some(1));
    assert!(end.stderr.contains("ENOSPC"), "{}", end.stderr);
}

#[cfg(unix)]
#[test]
fn a_silent_omp_answers_nothing_until_it_is_stopped() {
    let scratch = Scratch::new();
    let mut omp = prompted(&scratch, "silent");
    omp.frames
        .through(&json!({ "type": "message_end", "message": { "role": "assistant" } }));
    omp.send("get_state", json!({}));
    signal(omp.pid(), Signal::TERM);
    let end = omp.ended();
    assert_eq!((end.status.code(), end.frames), (Some(143), vec![]));
}

#[cfg(unix)]
#[test]
fn a_hung_omp_does_no_more_work() {
    let scratch = Scratch::new();
    let mut omp = prompted(&scratch, "stop_after = 'tool_execution_end'\nhang = true");
    omp.event("tool_execution_end");
    signal(omp.pid(), Signal::TERM);
    omp.ended();
    let only =
        |folder: std::path::PathBuf| folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let saved = std::fs::read_to_string(only(only(scratch.path("fake/agent/sessions")))).unwrap();
    assert!(
        saved.contains("Checking.") && !saved.contains("結論"),
        "{saved}"
    );
}

#[test]
fn a_frame_is_left_out_and_an_agent_end_comes_early() {
    let scratch = Scratch::new();
    let mut omp = prompted(&scratch, "omit = ['response']\nearly_agent_end = true");
    let early = omp.frames.through(&json!({ "type": "agent_end" }));
    assert!(early.iter().all(|frame| frame["type"] != "response"));
    assert_holds!(omp.event("agent_end"), { "messages": [{}, {}, {}, {}] });
}

#[test]
fn padding_meets_the_transport_limit() {
    let scratch = Scratch::new();
    let mut omp = Omp::start(&mut with(&scratch, "pad_bytes = 1_100_000"));
    omp.ask("negotiate_protocol", json!({ "protocolVersion": 2 }));
    omp.send("prompt", json!({ "message": "Hi" }));
    assert_holds!(omp.event("rpc_chunk"), { "index": 0, "count": 5 });
}

#[test]
fn the_bytes_are_damaged_as_in_print_mode() {
    let scratch = Scratch::new();
    let [whole, cut, split, noisy] =
        ["", "cut-last-line", "unicode", "stdout-noise"].map(|fault| bytes(&scratch, fault));
    assert!(whole.starts_with(&cut));
    assert_eq!(str::from_utf8(&cut).unwrap_err().error_len(), None);
    let whole = String::from_utf8(whole).unwrap();
    assert_eq!(whole.replace('\u{fffd}', r"\ud83d").as_bytes(), split);
    assert!(
        noisy.starts_with(b"[plugin] loaded 3 hooks\n\x1b]0;omp\x07\x1b[?25h{\"type\":\"ready\"")
    );
}

#[rstest]
#[case::fresh("resume-fresh", true)]
#[case::refused("resume-refused", false)]
fn a_switch_of_session_goes_wrong_as_a_resume_does(#[case] fault: &str, #[case] succeeds: bool) {
    let scratch = Scratch::new();
    let mut omp = prompted(&scratch, fault);
    omp.event("agent_end");
    let before = omp.state();
    let reply = omp.reply(
        "switch_session",
        json!({ "sessionPath": before["sessionFile"] }),
    );
    assert_holds!(reply, { "success": succeeds });
    assert_eq!(omp.state()["sessionId"] != before["sessionId"], succeeds);
}

#[cfg(unix)]
#[test]
fn an_orphan_outlives_it() {
    let scratch = Scratch::new();
    let mut omp = prompted(&scratch, "orphans = true");
    omp.event("agent_end");
    omp.finish();
    let listed = std::fs::read_to_string(scratch.path("fake/leftovers")).unwrap();
    // This fails unless it is still there.
    signal(listed.trim().parse().unwrap(), Signal::KILL);
}

#[rstest]
#[case::unread_stdin("big-prompt", "the fault `stdin` cannot be played in RPC mode")]
#[case::frame_of_acp("omit = ['tool_call']", "`tool_call`, which RPC mode never prints")]
#[case::misspelt_command("omit = ['response:promt']", "never prints `response:promt`")]
#[case::frame_of_print_mode("omit = ['session']", "`session`, which RPC mode never prints")]
fn a_fault_that_cannot_be_played_is_refused(#[case] fault: &str, #[case] cause: &str) {
    let scratch = Scratch::new();
    let end = Omp::start(&mut with(&scratch, fault)).ended();
    assert_eq!((end.status.code(), end.frames), (Some(2), vec![]));
    assert!(end.stderr.contains(cause), "{}", end.stderr);
}

#[rstest]
#[case::a_later_event(
    "after = 'agent_start'",
    "{\"type\":\"agent_start\"}\n{\"type\":\"later\"}\n"
)]
#[case::before_the_second(
    "before = 'turn_start#2'",
    "}\n{\"type\":\"later\"}\n{\"type\":\"turn_start\""
)]
fn an_extra_frame_comes_once_at_its_place(#[case] place: &str, #[case] expected: &str) {
    let fault = format!("send = [{{ {place}, frame.type = 'later' }}]");
    let stdout = String::from_utf8(bytes(&Scratch::new(), &fault)).unwrap();
    assert!(stdout.contains(expected), "{stdout}");
    assert_eq!(stdout.matches("later").count(), 1);
    let earlier = stdout.split("later").next().unwrap();
    assert_eq!(earlier.contains("turn_end"), place.contains("#2"));
}

#[cfg(unix)]
#[test]
fn a_signal_leaves_no_folder_of_an_unsaved_sessions_children() {
    let scratch = Scratch::new();
    let folder = scratch.write("temporary/kept", "").with_file_name("");
    let mut command = omp::command(&scratch, "subagent-sync");
    let mut omp = Omp::start(command.arg("--no-session").env("TMPDIR", &folder));
    omp.prompt("Hi");
    let count = || std::fs::read_dir(&folder).unwrap().count();
    assert_eq!(count(), 2);
    signal(omp.pid(), Signal::TERM);
    assert_eq!((omp.ended().status.code(), count()), (Some(143), 1));
}
