//! Every print-mode recording of real omp is read as its events say.

use std::path::{Path, PathBuf};

use ompkit::agent::{AgentKind, Status, extract};
use ompkit_protocol::json;
use rstest::rstest;
use serde_json::{Value, json};

use super::frames::validate;
use super::{Scratch, Turn};
use crate::support::{OMPKIT, repo};

/// The status of each recording that is not `complete`, whichever release it is of.
const STATUSES: &[(&str, &str)] = &[
    (
        "failed",
        "context-overflow finish-content-filter http-401 http-401-after-narration \
         http-429-long-retry-after http-429-no-retry-after http-429-quota http-429-retry-after \
         http-500 http-500-retry-off max-time-stream resume-error stream-eof stream-reset \
         18.2.3/sigterm-stream",
    ),
    ("incomplete", "sigkill-stream 18.1.20/sigterm-stream"),
    ("truncated", "finish-length"),
    (
        "empty",
        "bad-mode only-empty only-thinking resume-cwd-deleted resume-empty-id resume-empty-stdin \
         resume-never-saved resume-unknown stdin-blank stdin-empty text-mode unknown-flag \
         unknown-model unknown-model-known-provider version",
    ),
    (
        "ended_on_tool",
        "finish-tool-calls-no-call resume-after-kill-first sigkill-tool 18.1.20/sighup-tool \
         18.1.20/sigint-tool 18.1.20/sigterm-tool",
    ),
    (
        "cut_short",
        "max-time-tool subagent-abandoned think-tag-unclosed sighup-tool sigint-tool sigterm-tool",
    ),
];

fn folders(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = parent
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir())
}

#[test]
fn every_recording_gives_its_text_status_session_and_usage() {
    let mut read = 0;
    for folder in folders(&repo("tests/recordings")).flat_map(|release| folders(&release)) {
        if folder
            .file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with("rpc-")
        {
            continue;
        }
        let stdout = std::fs::read(folder.join("stdout.jsonl")).unwrap();
        validate(&String::from_utf8_lossy(&stdout));
        let lines = stdout.split(|&byte| byte == b'\n');
        let events: Vec<Value> = lines.filter_map(|line| json::parse(line).ok()).collect();
        let ends = events.iter().filter(|event| event["type"] == "message_end");
        let messages: Vec<&Value> = (ends.map(|event| &event["message"]))
            .filter(|message| message["role"] == "assistant")
            .collect();
        let blocks = messages
            .iter()
            .flat_map(|message| message["content"].as_array().unwrap());
        let text = (blocks.filter_map(|block| block["text"].as_str()))
            .rfind(|text| !text.trim().is_empty());
        let tokens = messages
            .iter()
            .map(|message| message["usage"]["output"].as_u64().unwrap());
        let listed = STATUSES
            .iter()
            .find(|(_, names)| names.split(' ').any(|name| folder.ends_with(name)));

        let output = extract(AgentKind::Omp, &stdout[..]).unwrap();
        let name = folder.display();
        assert_eq!(output.text, text.unwrap_or_default(), "{name}");
        assert_eq!(
            output.status.to_string(),
            listed.map_or("complete", |row| row.0),
            "{name}"
        );
        assert_eq!(
            output.session.as_deref(),
            events.first().and_then(|first| first["id"].as_str()),
            "{name}"
        );
        assert_eq!(
            output
                .error
                .as_deref()
                .filter(|_| output.status != Status::CutShort),
            messages
                .last()
                .and_then(|last| last["errorMessage"].as_str()),
            "{name}"
        );
        assert_eq!(
            output.usage.map(|usage| usage.output),
            tokens.reduce(|a, b| a + b),
            "{name}"
        );
        read += 1;
    }
    assert!(read >= 100, "only {read} recordings were found");
}

fn stream(name: &str) -> PathBuf {
    repo(&format!("tests/recordings/18.2.3/{name}/stdout.jsonl"))
}

#[rstest]
#[case::plain("plain", &[], "text", json!("Hello there."))]
#[case::tool_loop("tool-loop", &[], "earlier", json!(["."]))]
#[case::thinking("thinking", &[], "message", json!(null))]
#[case::subagent("subagent-sync", &[], "text", json!("Parent answer."))]
#[case::lone_surrogate("lone-surrogate", &[], "text", json!("a🎉 b \u{fffd} c"))]
#[case::two_blocks("multi-text", &["split_answer"], "message", json!("First block.\n\nSecond block."))]
#[case::tag_in_prose("think-tag-in-prose", &["split_answer"], "message",
    json!("Finding 1: the parser drops <thinking>x</thinking> tags. Finding 2: fine."))]
#[case::unclosed_tag("think-tag-unclosed", &["split_answer"], "text", json!("Finding 1: the parser mishandles "))]
#[case::reminder("todo-reminder", &["later_reply"], "earlier", json!(["The real answer."]))]
#[case::dot("final-dot", &["later_reply"], "earlier", json!(["The real answer."]))]
#[case::blank("final-whitespace", &["blank_reply"], "text", json!("The real answer."))]
#[case::job("async-bash", &["work_pending"], "usable", json!(true))]
#[case::on_a_tool("sigkill-tool", &["ended_on_tool"], "usable", json!(true))]
#[case::retry("retry-then-tool", &["retried"], "error", json!(null))]
#[case::overflow("context-overflow", &["notice"], "usable", json!(false))]
#[case::mention("stdin-at-middle", &["file_mention"], "files", json!(["r.txt", "/tmp/h/note.txt"]))]
#[case::killed("sigkill-stream", &[], "partial", json!("Partial"))]
#[case::text_mode("text-mode", &["not_a_stream"], "text", json!(""))]
fn extract_says_what_it_noticed(
    #[case] name: &str,
    #[case] warnings: &[&str],
    #[case] field: &str,
    #[case] value: Value,
) {
    let turn = Turn::of(
        Scratch::new()
            .run(OMPKIT)
            .args(["extract", "--json"])
            .arg(stream(name)),
    );
    assert_eq!(turn.warnings(), warnings);
    assert_eq!(turn[field], value);
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

#[rstest]
#[case::bom(|text: &str| format!("\u{feff}{text}").into())]
#[case::crlf_and_blank_lines(|text: &str| text.replace('\n', "\r\n\r\n").into())]
#[case::no_last_line_feed(|text: &str| text.trim_end().into())]
#[case::powershell(|text: &str| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes))]
#[case::big_endian(|text: &str| utf16(text, u16::to_be_bytes))]
fn a_saved_stream_reads_like_a_clean_one(#[case] save: fn(&str) -> Vec<u8>) {
    let scratch = Scratch::new();
    let read = |bytes| {
        Turn::of(
            scratch
                .run(OMPKIT)
                .args(["extract", "--json"])
                .write_stdin(bytes),
        )
        .0
    };
    let clean = std::fs::read_to_string(stream("japanese")).unwrap();
    assert_eq!(read(save(&clean)), read(clean.into_bytes()));
}

#[rstest]
#[case::answer("tool-loop", 0, "The command printed hi.", "")]
#[case::cut_off("finish-length", 1, "Truncated ans", "error: truncated")]
#[case::narration(
    "http-401-after-narration",
    1,
    "",
    "which is no answer:\nLet me check.\nerror: failed: 401"
)]
#[case::aborted_tool(
    "max-time-tool",
    1,
    "Review: looks good.",
    "error: cut_short: omp aborted a tool"
)]
#[case::abandoned(
    "subagent-abandoned",
    1,
    "Waiting for the subagent.",
    "result came: Counter"
)]
#[case::unclosed_tag(
    "think-tag-unclosed",
    1,
    "Finding 1: the parser mishandles ",
    "VERDICT: approve"
)]
#[case::unfinished("sigkill-stream", 1, "", "unfinished message:\nPartial")]
#[case::split(
    "multi-text",
    0,
    "Second block.",
    "whole message:\nFirst block.\n\nSecond block."
)]
#[case::chatter("final-dot", 0, ".", "earlier message:\nThe real answer.")]
#[case::absent("no-such-recording", 2, "", "cannot read")]
fn only_a_reply_goes_to_stdout(
    #[case] name: &str,
    #[case] code: i32,
    #[case] stdout: &'static str,
    #[case] stderr: &str,
) {
    let run = Scratch::new()
        .run(OMPKIT)
        .arg("extract")
        .arg(stream(name))
        .assert();
    run.code(code)
        .stdout(stdout)
        .stderr(predicates::str::contains(stderr));
}
