//! Secrets that are not in the environment, and what `--show` finds. The rules have their examples
//! beside their code.

use std::fs;

use fake_omp::shared::recording::{self, Recording, Stream};
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use serde_json::json;

use super::{PRINT, recorded};
use crate::support::{OMPKIT, Scratch, repo};

const RANDOM: &str = "q7Lm2ZxV9bKd4RtY8wNc3HfJ6sPg5AeU";
const KEY_LINE: &str = "u3Xk9QzB/7hTn2Wd+Lp5RcVy8MfA0jGs4NeHo6KiYb1UwCx/Dt9ZqEr3Sm7FvJaP";
const ORDINARY: &str = "let token = lexer.next_token();\nmax_tokens: 8192";

/// Records a turn in which `text` is the prompt, a tool's argument and result, and the answer.
fn record_turn(scratch: &Scratch, options: &[&str], text: &str) {
    let deltas: Vec<_> = text
        .as_bytes()
        .chunks(5)
        .map(String::from_utf8_lossy)
        .collect();
    let tool = json!({"name": "bash", "args": {"command": text}, "result": text});
    let scenario = json!({"reply": [{"tool": tool}, {"text": deltas}]});
    let mut command = scratch.run(OMPKIT);
    command
        .args(["record", "-o", "rec"])
        .args(options)
        .args(["--", "omp"])
        .args(PRINT);
    command.env(
        "FAKE_OMP_SCENARIO",
        scratch.write("turn.json", scenario.to_string()),
    );
    command.write_stdin(text).assert().success();
}

fn show(scratch: &Scratch) -> assert_cmd::assert::Assert {
    let mut command = scratch.run(OMPKIT);
    command.args(["record", "--show", "rec"]).assert().success()
}

#[rstest]
#[case::shell("export MISTRAL_API_KEY='<S>'")]
#[case::source("API_KEY = \"<S>\"")]
#[case::ini("aws_secret_access_key = <S>")]
#[case::yaml("apiKey: <S>")]
#[case::json("{\"apiKey\": \"<S>\"}")]
#[case::query("https://example.test/v1?api_key=<S>")]
#[case::header("x-api-key: <S>")]
#[case::punctuation("DB_PASSWORD=<Tr0ub!S>")]
#[case::url("postgres://app:<p@S>@db/x")]
#[case::numbered_key("1:-----BEGIN PRIVATE KEY-----\n2:<K>\n3:-----END PRIVATE KEY-----")]
#[case::lone_marker("-----END PRIVATE KEY-----\nThis is ordinary prose that goes on")]
fn a_secret_goes_and_the_rest_stays(#[case] marked: &str) {
    let marked = marked
        .replace("S>", &format!("{RANDOM}>"))
        .replace("<K>", &format!("<{KEY_LINE}>"));
    let parts: Vec<&str> = marked.split(['<', '>']).collect();
    let mut masked: Vec<String> = parts.iter().map(|part| part.to_string()).collect();
    if let Some(secret) = masked.get_mut(1) {
        *secret = "*".repeat(secret.len());
    }
    let [text, masked] =
        [parts.concat(), masked.concat()].map(|text| format!("{text}\n{ORDINARY}"));
    let scratch = Scratch::new();
    record_turn(&scratch, &["--keep-tool-output"], &text);
    let saved = recorded(&scratch).bytes;
    assert_eq!(String::from_utf8_lossy(&saved[Stream::Stdin]), masked);
    let stdout = String::from_utf8_lossy(&saved[Stream::Stdout]);
    let pieces = |secret: &'static str| (0..secret.len() - 4).map(|at| &secret[at..at + 4]);
    for piece in pieces(RANDOM).chain(pieces(KEY_LINE)) {
        assert!(!stdout.contains(piece), "{piece} in {stdout}");
    }
    let mut ask = scratch.run(OMPKIT);
    ask.args(["ask", "hi"]).env("FAKE_OMP_REPLAY", "rec");
    ask.assert().success().stdout(masked);
    show(&scratch).stdout(contains("left     nothing that looks like a secret"));
}

#[rstest]
#[case::unscrubbed(&["--no-scrub"], "DB_PASSWORD=", "stdin.txt:2:13: an assigned secret")]
#[case::nameless(&["--no-scrub"], "Try ", "stdin.txt:2:5: a long random string")]
fn show_points_to_what_is_left(
    #[case] options: &[&str],
    #[case] before: &str,
    #[case] place: &str,
) {
    let scratch = Scratch::new();
    record_turn(&scratch, options, &format!("Hello.\n{before}{RANDOM}"));
    show(&scratch)
        .stdout(contains("places still look like a secret"))
        .stdout(contains(place).and(contains("stdout.jsonl:")))
        .stdout(contains(RANDOM).not());
}

#[rstest]
#[case::by_default(&[], false)]
#[case::kept(&["--keep-tool-output"], true)]
fn a_random_string_stays_only_in_tool_output_that_is_kept(
    #[case] options: &[&str],
    #[case] stays: bool,
) {
    let scratch = Scratch::new();
    record_turn(&scratch, options, &format!("Try {RANDOM}"));
    let saved = recorded(&scratch).bytes;
    let masked = format!("Try {}", "*".repeat(RANDOM.len()));
    assert_eq!(saved[Stream::Stdin], masked.as_bytes());
    assert_eq!(
        String::from_utf8_lossy(&saved[Stream::Stdout]).contains(&RANDOM[4..8]),
        stays
    );
    let mut extract = scratch.run(OMPKIT);
    extract
        .args(["extract", "rec/stdout.jsonl"])
        .assert()
        .stdout(contains(masked));
    show(&scratch).stdout(contains("left     nothing").count(usize::from(!stays)));
}

/// No rule finds these: the name of each secret is in another column, row or field, or is missing.
#[rstest]
#[case::pgpass("db.example:5432:orders:app:quincejelly")]
#[case::parameter(
    r#"{"Name": "/prod/db/password", "Type": "SecureString", "Value": "quincejelly"}"#
)]
#[case::csv("name,url,username,password\nwiki,https://wiki.example,ann,quincejelly")]
#[case::piped(r#"echo "quincejelly" | docker login -u robot --password-stdin"#)]
#[case::japanese("本番DBのパスワード：quincejelly")]
fn tool_text_is_masked_unless_it_is_kept(#[case] text: &str, #[values(false, true)] is_kept: bool) {
    let scratch = Scratch::new();
    scratch.write("work/notes.txt", text);
    let tool = json!({"name": "bash", "args": {"command": text}, "result": text});
    let scenario = json!({"reply": [{"tool": tool}, {"text": "Done."}]});
    let mut command = scratch.run(OMPKIT);
    command
        .args(["record", "-o", "rec"])
        .args(is_kept.then_some("--keep-tool-output"));
    command.args(["--", "omp"]).args(PRINT);
    command.env(
        "FAKE_OMP_SCENARIO",
        scratch.write("turn.json", scenario.to_string()),
    );
    let live = command.write_stdin("See @notes.txt").assert().success();
    let saved = String::from_utf8(recorded(&scratch).bytes[Stream::Stdout].clone()).unwrap();
    assert_eq!(saved.len(), live.get_output().stdout.len());
    assert_eq!(saved.contains("quince"), is_kept, "{saved}");
    assert!(saved.contains("See @notes.txt") && saved.contains("Done."));
}

#[test]
fn masked_tool_text_changes_no_verdict_on_what_real_omp_printed() {
    let scratch = Scratch::new();
    let verdict = |path: &std::path::Path| {
        let output = scratch
            .run(OMPKIT)
            .args(["extract", "--json"])
            .arg(path)
            .output()
            .unwrap();
        let mut verdict: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        // Why a subagent ended is tool text, which may quote anything.
        for subagent in verdict["subagents"].as_array_mut().unwrap() {
            subagent["error"].take();
        }
        for warning in verdict["warnings"].as_array_mut().unwrap() {
            *warning = warning.as_str().unwrap().split(": ").take(2).collect();
        }
        (output.status.code(), verdict)
    };
    let streams = recording::calls(&repo("tests/recordings/18.2.3")).into_iter();
    let streams = streams.map(|call| call.join("stdout.jsonl"));
    let has_tools = |path: &std::path::PathBuf| {
        String::from_utf8_lossy(&fs::read(path).unwrap()).contains("toolCall")
    };
    let streams: Vec<_> = streams.filter(has_tools).collect();
    assert!(streams.len() > 20);
    for (number, stream) in streams.iter().enumerate() {
        let mut command = scratch.run(OMPKIT);
        command
            .args(["record", "-o", &number.to_string(), "--", "cat"])
            .arg(stream);
        command.assert().success();
        let saved = scratch.path(&format!("work/{number}/stdout.jsonl"));
        assert_ne!(fs::read(&saved).unwrap(), fs::read(stream).unwrap());
        assert_eq!(verdict(&saved), verdict(stream), "{stream:?}");
    }
}

#[test]
fn show_goes_by_the_files_and_not_by_the_index() {
    let scratch = Scratch::new();
    let key = format!("1:-----BEGIN PRIVATE KEY-----\n2:{KEY_LINE}\n");
    record_turn(&scratch, &[], &key);
    fs::write(scratch.path("work/rec/stdin.txt"), key).unwrap();
    show(&scratch)
        .stdout(contains("1 place still looks like a secret"))
        .stdout(contains("stdin.txt:2:3: a private key"));
}

#[test]
fn no_secret_is_found_in_what_real_omp_printed() {
    let scratch = Scratch::new();
    let calls = recording::calls(&repo("tests/recordings/18.2.3"));
    let streams = calls
        .iter()
        .map(|call| Recording::load(call).unwrap().bytes[Stream::Stdout].clone());
    let stream = streams.into_iter().collect::<Vec<_>>().concat();
    scratch.write("work/stream", &stream);
    let mut command = scratch.run(OMPKIT);
    command
        .args([
            "record",
            "--keep-tool-output",
            "-o",
            "rec",
            "--",
            "cat",
            "stream",
        ])
        .assert()
        .success();
    let saved = &recorded(&scratch).bytes[Stream::Stdout];
    for line in recording::lines(&stream) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(&bytes[line.clone()]).into_owned();
        assert_eq!(text(saved), text(&stream));
    }
}
