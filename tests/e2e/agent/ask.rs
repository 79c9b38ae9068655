//! `ompkit ask` with omp: what omp is given, and the seat file.

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::unix::ffi::OsStrExt;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, symlink};

use ompkit::agent::SeatState;
use predicates::str::contains;
use rstest::rstest;
use serde_json::json;

#[cfg(unix)]
use super::install;
use super::{Scratch, Turn, ask, ask_installed};
#[cfg(unix)]
use super::{fixture, recording};
use crate::support::{OMPKIT, repo};

const SAMPLE: &str = "tests/fixtures/agents/seat-v1.json";

#[test]
fn a_seat_resumes_with_the_prompt_on_stdin_both_times() {
    let scratch = Scratch::new();
    let turn = |prompt| {
        Turn::of(
            ask(&scratch, "resume")
                .args(["--model", "m", "--seat", "new/seat"])
                .write_stdin(prompt),
        )
    };
    let (first, second) = (turn("一つ目\n"), turn("--second"));
    assert_eq!(
        [&first["text"], &second["text"]],
        ["First answer.", "Second answer."]
    );
    assert_eq!(second.warnings(), [""; 0]);
    let calls = scratch.fake("resume").calls();
    assert_eq!(
        json!(calls[0].args),
        json!(["-p", "--mode=json", "--auto-approve", "--model", "m"])
    );
    assert_eq!(
        json!(calls[1].args),
        json!([
            "-p",
            "--mode=json",
            "--auto-approve",
            "--model",
            "m",
            "--resume",
            first["session"]
        ])
    );
    assert_eq!(
        [0, 1].map(|call| calls[call].stdin.as_deref().unwrap()),
        ["一つ目\n", "--second"]
    );
}

#[rstest]
#[case::read_only(&["--read-only"], &["--tools", "read,grep,glob"])]
#[case::writing(&["--write", "--no-sandbox"], &[])]
#[case::passed_on(&["--args", "--thinking 'low'"], &["--thinking", "low"])]
fn options_become_flags(#[case] options: &[&str], #[case] flags: &[&str]) {
    let scratch = Scratch::new();
    Turn::of(ask(&scratch, "plain").arg("Hi.").args(options));
    assert_eq!(scratch.fake("plain").calls()[0].args[3..], *flags);
}

#[rstest]
#[case::blank_prompt(&[" \n"], "the prompt is empty")]
#[case::nothing_on_stdin(&[], "give it as an argument or on stdin")]
#[case::no_program(&["--kind", "antigravity", "Hi."], "`agy` is not an executable on PATH")]
#[case::no_directory(&["--cwd", "gone", "Hi."], "gone is not a directory")]
#[case::model_like_a_flag(&["--model=--yolo", "Hi."], "not the name of a model")]
#[case::no_time(&["--timeout", "0s", "Hi."], "longer than zero")]
#[case::no_command(&["--kind", "command", "Hi."], "--args")]
#[case::open_quote(&["--args", "'x", "Hi."], "not closed")]
#[case::no_enforcement(&["--kind", "command", "--read-only", "Hi.", "--args", "cat"], "cannot be kept from writing")]
#[cfg_attr(unix, case::seat_is_a_device(&["--seat", "/dev/null", "Hi."], "no regular file"))]
#[cfg_attr(unix, case::seat_cannot_be_written(&["--seat", "/proc/none/seat", "Hi."], "cannot write the seat file"))]
fn a_turn_that_cannot_run_is_not_begun(#[case] args: &[&str], #[case] reason: &str) {
    let scratch = Scratch::new();
    let mut ask = ask(&scratch, "plain");
    ask.env("PATH", scratch.fake("plain").path().parent().unwrap())
        .args(args)
        .assert()
        .code(2)
        .stdout("")
        .stderr(contains(reason));
    assert!(scratch.fake("plain").calls().is_empty());
}

#[rstest]
#[case::other_file("# My notes", "is not a seat file")]
#[case::other_json(r#"{"name": "x"}"#, "missing field `key`")]
#[case::array(r#"["k", "omp", 1, null, null]"#, "no JSON object")]
#[case::later_version(r#"{"version": 2, "seat": {}}"#, "upgrade ompkit")]
#[case::other_agent(
    r#"{"key": "k", "agent": "codex", "turns": 1}"#,
    "a conversation with `codex`, not `omp`"
)]
fn a_file_that_is_not_our_seat_is_left_alone(#[case] content: &str, #[case] reason: &str) {
    let scratch = Scratch::new();
    let seat = scratch.write("work/seat", content);
    ask(&scratch, "plain")
        .args(["--seat", "seat", "Hi."])
        .assert()
        .code(2)
        .stderr(contains(reason));
    assert_eq!(std::fs::read_to_string(seat).unwrap(), content);
}

#[test]
fn a_seat_of_version_1_is_read_and_written_unchanged() {
    let seat = SeatState::load(repo(SAMPLE)).unwrap().unwrap();
    assert_eq!((&*seat.key, &*seat.agent, seat.turns), ("review", "omp", 2));
    assert_eq!(
        seat.captured_session.as_deref(),
        Some("01a2ae9e-4fb7-7160-9963-4b642c4d1202")
    );
    let scratch = Scratch::new();
    seat.save(scratch.path("seat")).unwrap();
    assert_eq!(
        std::fs::read(scratch.path("seat")).unwrap(),
        std::fs::read(repo(SAMPLE)).unwrap()
    );
}

#[cfg(unix)]
#[test]
fn a_seat_is_replaced_whole_and_through_a_link() {
    let scratch = Scratch::new();
    let target = scratch.write("seats/seat", "");
    let before = scratch.path("before");
    std::fs::hard_link(&target, &before).unwrap();
    symlink(&target, scratch.path("work/link")).unwrap();
    Turn::of(ask(&scratch, "plain").args(["--seat", "link", "Hi."]));
    assert_eq!(
        before.metadata().unwrap().len(),
        0,
        "the old file was written in place"
    );
    assert_eq!(SeatState::load(&target).unwrap().unwrap().turns, 1);
    assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(scratch.path("seats").read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_seat_that_cannot_be_saved_does_not_cost_the_answer() {
    let scratch = Scratch::new();
    let script = "sh -c 'rm seat; mkdir seat; echo Yes.'";
    let mut ask = scratch.run(OMPKIT);
    ask.args([
        "ask", "--seat", "seat", "--kind", "command", "Hi.", "--args", script,
    ]);
    ask.assert()
        .code(2)
        .stdout("Yes.\n")
        .stderr(contains("cannot write the seat file"));
}

#[test]
fn a_mistyped_model_does_not_cost_the_conversation() {
    let scratch = Scratch::new();
    let seat = scratch.write("work/seat", std::fs::read(repo(SAMPLE)).unwrap());
    let mut ask = ask_installed(&scratch);
    ask.env(
        "FAKE_OMP_REPLAY",
        repo("tests/recordings/18.2.3/unknown-model"),
    );
    let turn = Turn::of(ask.args(["--seat", "seat", "Hi."]));
    turn.assert_says("error", "not found");
    let seat = SeatState::load(seat).unwrap().unwrap();
    assert!(seat.captured_session.is_some() && seat.turns == 3);
}

#[cfg(unix)]
#[rstest]
fn an_id_from_a_stream_never_becomes_a_flag(
    #[values("--no-session", "", "../other.jsonl")] id: &str,
) {
    let scratch = Scratch::new();
    install(
        &scratch,
        "omp",
        &format!(r#"echo "$@" >>calls; cat >/dev/null; echo '{{"type":"session","id":"{id}"}}'"#),
    );
    for _ in 0..2 {
        let turn = Turn::of(ask_installed(&scratch).args(["--seat", "seat", "Hi."]));
        assert_eq!(
            (&turn["session"], turn.warnings()),
            (&json!(null), vec!["bad_session_id"])
        );
    }
    let calls = std::fs::read_to_string(scratch.path("work/calls")).unwrap();
    assert_eq!(calls, "-p --mode=json --auto-approve\n".repeat(2));
}

#[test]
fn an_id_from_a_seat_file_never_becomes_a_flag() {
    let scratch = Scratch::new();
    let seat = json!({"key": "k", "agent": "omp", "turns": 1, "captured_session": "--no-session"});
    scratch.write("work/seat", seat.to_string());
    let turn = Turn::of(ask(&scratch, "plain").args(["--seat", "seat", "--", "--help"]));
    assert_eq!(turn.warnings(), ["bad_session_id"]);
    let call = &scratch.fake("plain").calls()[0];
    assert_eq!(call.args, ["-p", "--mode=json", "--auto-approve"]);
    assert_eq!(call.stdin.as_deref(), Some("--help"));
}

#[cfg(unix)]
#[rstest]
#[case::reader_gone("", 0, "")]
#[cfg_attr(
    target_os = "linux",
    case::disk_full(">/dev/full", 2, "error: cannot write to stdout")
)]
fn a_stdout_that_takes_nothing_costs_no_seat(
    #[case] redirect: &str,
    #[case] code: i32,
    #[case] says: &str,
    #[values("", "--json")] format: &str,
) {
    let scratch = Scratch::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let script = format!("exec ompkit ask --seat seat {format} Hi. {redirect}");
    let output = scratch
        .command("sh")
        .args(["-c", &script])
        .envs(
            scratch
                .driver("sh", "plain")
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        )
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(code));
    assert!(output.stderr.starts_with(says.as_bytes()), "{output:?}");
    let seat = SeatState::load(scratch.path("work/seat")).unwrap().unwrap();
    assert!(seat.captured_session.is_some());
}

#[cfg(unix)]
#[test]
fn work_after_an_agent_end_is_waited_for() {
    let scratch = Scratch::new();
    let stream = recording("stdin-and-argv");
    let (early, late) = stream.split_at(stream.rfind(r#"{"type":"turn_start"}"#).unwrap());
    // One write, so that the second `agent_start` arrives with the first `agent_end`.
    let early = early
        .lines()
        .skip_while(|line| !line.contains("agent_end"))
        .collect::<Vec<_>>();
    scratch.write("work/early", early.join("\n") + "\n");
    scratch.write("work/late", late);
    install(&scratch, "omp", "cat early; sleep 0.2; cat late");
    let turn = Turn::of(ask_installed(&scratch).args(["--linger", "10ms", "Hi."]));
    assert_eq!([&turn["text"], &turn["earlier"][0]], ["Two.", "One."]);
}

#[cfg(unix)]
#[rstest]
fn a_prompt_in_another_encoding_is_refused(
    #[values(b"\x8c\x8b\x98\x5f", b"caf\xe9")] prompt: &[u8; 4],
    #[values(true, false)] on_stdin: bool,
) {
    let scratch = Scratch::new();
    let mut ask = ask(&scratch, "plain");
    if on_stdin {
        ask.write_stdin(*prompt);
    } else {
        ask.arg(OsStr::from_bytes(prompt));
    }
    ask.assert().code(2).stderr(contains("is not UTF-8"));
    assert!(scratch.fake("plain").calls().is_empty());
}

const WRITE_FAILED: &str = "Session persistence failed: ENOSPC.";
const NEVER_WRITTEN: &str = "Session persistence is still failing at shutdown: ENOSPC.";

#[cfg(unix)]
#[rstest]
#[case::first_turn(0, NEVER_WRITTEN, 1, &["not_saved"], false)]
#[case::only_the_first_notice(0, WRITE_FAILED, 1, &["not_saved"], false)]
#[case::a_later_write_landed(0, WRITE_FAILED, 0, &[], true)]
#[case::earlier_turns_are_on_disk(1, NEVER_WRITTEN, 1, &["not_saved"], true)]
fn a_seat_keeps_only_an_id_that_was_saved(
    #[case] turns: usize,
    #[case] stderr: &str,
    #[case] code: i32,
    #[case] warnings: &[&str],
    #[case] kept: bool,
) {
    let scratch = Scratch::new();
    scratch.write("work/stream", fixture("subagent-usage"));
    install(
        &scratch,
        "omp",
        &format!("cat stream; echo '{stderr}' >&2; exit {code}"),
    );
    let seat = json!({"key": "k", "agent": "omp", "turns": turns, "captured_session": "01a2b1e2"});
    let seat = scratch.write("work/seat", seat.to_string());
    let turn = Turn::of(ask_installed(&scratch).args(["--seat", "seat", "Hi."]));
    assert_eq!(turn.warnings(), warnings);
    let seat = SeatState::load(seat).unwrap().unwrap();
    assert_eq!(seat.captured_session.is_some(), kept);
}
