//! The fake does not outrun a client that acts on what it reads, or that reads slowly.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use rstest::rstest;
use serde_json::json;

use super::omp::{Omp, command};
use crate::support::Scratch;

const LOOP: &str =
    "reply = [{ tool = { name = 'bash', args.command = 'make', result = 'ok' }, repeat = true }]";

/// A fake that has been prompted, and whose stdout is read only as the test reads it.
fn prompted(command: &mut Command, prompt: &str) -> Child {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "{prompt}").unwrap();
    if !prompt.starts_with('{') {
        child.stdin.take();
    }
    child
}

/// Reads no byte past `text`.
fn read_through(child: &mut Child, text: &str) -> Vec<u8> {
    let (mut read, mut byte) = (Vec::new(), [0]);
    while !read.ends_with(text.as_bytes()) {
        child
            .stdout
            .as_mut()
            .unwrap()
            .read_exact(&mut byte)
            .unwrap();
        read.extend(byte);
    }
    read
}

const PROMPT: &str = r#"{"type":"prompt","message":"Go."}"#;

#[test]
fn an_abort_over_budget_stops_a_loop() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, LOOP);
    omp.send("prompt", json!({ "message": "Go." }));
    for _ in 0..3 {
        omp.event("turn_end");
    }
    omp.ask("abort", json!({}));
    let calls = omp.ask("get_session_stats", json!({}))["toolCalls"].as_u64();
    assert!((3..500).contains(&calls.unwrap()), "{calls:?}");
    omp.finish();
}

#[rstest]
#[case::rpc("--mode=rpc", PROMPT)]
#[case::print("--mode=json", "Go.")]
fn a_kill_at_the_first_turn_end_leaves_the_next_reply_unused(
    #[case] mode: &str,
    #[case] prompt: &str,
) {
    let scratch = Scratch::new();
    let scenario =
        "reply = [{ tool = { name = 'bash', args.command = 'make' } }, { text = 'Built.' }]";
    let mut command = command(&scratch, scenario);
    let mut child = prompted(command.args([mode, "--session", "s.jsonl"]), prompt);
    read_through(&mut child, r#"{"type":"turn_end""#);
    child.kill().unwrap();
    child.wait().unwrap();
    let saved = fs::read_to_string(scratch.path("work/s.jsonl")).unwrap();
    assert!(
        saved.contains("toolResult") && !saved.contains("Built."),
        "{saved}"
    );
}

#[test]
fn a_seed_gives_the_same_bytes_for_the_same_exchange() {
    let scratch = Scratch::new();
    let exchange = || {
        let mut child = prompted(command(&scratch, LOOP).env("FAKE_OMP_SEED", "7"), PROMPT);
        let mut bytes = read_through(&mut child, r#"{"type":"turn_end""#);
        writeln!(child.stdin.as_ref().unwrap(), r#"{{"type":"abort"}}"#).unwrap();
        bytes.extend(read_through(&mut child, "session_settled"));
        child.stdin.take();
        bytes.extend(child.wait_with_output().unwrap().stdout);
        String::from_utf8(bytes).unwrap()
    };
    let first = exchange();
    assert_eq!(first.matches(r#"{"type":"tool_execution_end""#).count(), 1);
    assert_eq!(first, exchange());
}

/// Its updates come to 100 MB, of which the test takes far less at a time than the fake can make.
#[test]
fn a_long_reply_to_a_slow_reader_stays_out_of_memory() {
    let scratch = Scratch::new();
    let deltas = format!("'{}',", "word ".repeat(80)).repeat(500);
    let scenario = format!("reply = [{{ text = [{deltas}] }}]");
    let mut child = prompted(&mut command(&scratch, &scenario), PROMPT);
    let slowly = BufReader::with_capacity(256, child.stdout.as_mut().unwrap());
    let mut lines = slowly.split(b'\n').map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with(br#"{"type":"agent_end""#)));
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak_kib: u32 = peak.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    child.stdin.take();
    assert!(child.wait_with_output().unwrap().status.success());
    assert!(peak_kib < 32 << 10, "{peak_kib} KiB");
}
