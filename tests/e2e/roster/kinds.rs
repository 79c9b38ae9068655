//! Each kind of agent, through a stand-in that prints what the real program printed.

use std::path::PathBuf;

use rstest::rstest;
use serde_json::{Value, json};

use crate::agent::{Turn, install};
use crate::support::{OMPKIT, Scratch, repo};

fn fixture(kind: &str, name: &str) -> PathBuf {
    let folder = match kind {
        "claude" => "claude-2.1.358",
        "codex" => "codex-0.177.3",
        "opencode" => "opencode-1.19.5",
        _ => "antigravity-unverified",
    };
    repo(&format!("tests/fixtures/agents/{folder}/{name}"))
}

struct Seat {
    scratch: Scratch,
    kind: &'static str,
}

impl Seat {
    fn new(kind: &'static str, keys: &str) -> Self {
        let scratch = Scratch::new();
        let script = r#"printf '%s\n' "$@" >argv; echo "$OPENCODE_CONFIG_CONTENT" >config
cat >stdin; cat "${MAGI_PROMPT_FILE:-/dev/null}" >file
case $PRINT in *.txt) cat "$PRINT" >&2; exit 1;; *) cat "$PRINT";; esac"#;
        install(
            &scratch,
            if kind == "antigravity" { "agy" } else { kind },
            script,
        );
        scratch.write(
            "work/magi.toml",
            format!("[[agents]]\nid = 'a'\nkind = '{kind}'\n{keys}"),
        );
        Self { scratch, kind }
    }

    fn ask(&self, prints: &str, options: &[&str]) -> Turn {
        let mut command = self.scratch.run(OMPKIT);
        command
            .args(["ask", "--json", "--agent", "a", "--seat", "seat"])
            .args(options);
        Turn::of(
            command
                .env("PRINT", fixture(self.kind, prints))
                .write_stdin("-結 x"),
        )
    }

    fn got(&self, what: &str) -> String {
        std::fs::read_to_string(self.scratch.path("work").join(what)).unwrap()
    }

    /// The last arguments on one line, with a name in place of whatever differs from run to run.
    fn argv(&self) -> String {
        let argv = self.got("argv").trim_end().replace('\n', " ");
        let argv = argv.replace(self.scratch.path("work").to_str().unwrap(), "CWD");
        [
            (r"/[^ ]*/ompkit-prompt-\w+", "DIR"),
            (r"--session-id [0-9a-f-]{36}", "--session-id UUID"),
            (r"Your task is in the file (\S+) .*", "READ:$1"),
        ]
        .iter()
        .fold(argv, |argv, (pattern, name)| {
            regex::Regex::new(pattern)
                .unwrap()
                .replace_all(&argv, *name)
                .into()
        })
    }
}

#[rstest]
#[case::claude("claude",
    "-p --output-format json --model m --session-id UUID --permission-mode bypassPermissions --disallowed-tools Edit,Write,MultiEdit,NotebookEdit -x",
    ("--session-id UUID", "--resume ID"))]
#[case::codex("codex",
    r#"exec --json --skip-git-repo-check -C CWD --sandbox read-only -c approval_policy="never" -m m -x -"#,
    ("-m m -x", "-m m -x resume ID"))]
#[case::opencode("opencode", "run --format json --dir CWD --auto -m m -x -- READ:DIR/prompt.md", ("-m m", "-m m -s ID"))]
#[case::antigravity("antigravity",
    "--output-format json --print-timeout 1200s --mode plan --model m --add-dir DIR -x -p @DIR/prompt.md",
    ("--model m", "--model m --conversation ID"))]
fn a_first_turn_and_a_resume(
    #[case] kind: &'static str,
    #[case] argv: &str,
    #[case] on_resume: (&str, &str),
) {
    let seat = Seat::new(kind, "model = 'm'\nextra_args = ['-x']");
    let first = seat.ask("first.jsonl", &[]);
    assert_eq!(
        [&first["text"], &first["status"]],
        ["結論：マージ可。\n", "complete"]
    );
    assert_eq!(seat.argv(), argv);
    let usage = |field: &str| first["usage"][field].as_u64().unwrap();
    assert!(
        usage("input") == 10 * usage("output")
            && usage("cache_read") == 2 * usage("output")
            && usage("output") > 0
    );

    let second = seat.ask("resume.jsonl", &[]);
    assert_eq!(second["text"], "Second answer, with history.");
    assert_eq!([first.warnings(), second.warnings()].concat(), [""; 0]);
    let resumed = on_resume
        .1
        .replace("ID", first["session"].as_str().unwrap());
    assert_eq!(seat.argv(), argv.replace(on_resume.0, &resumed));
}

#[rstest]
#[case::claude_stdin("claude", "stdin", "NotebookEdit", "stdin")]
#[case::claude_argv("claude", "argv", "NotebookEdit -- -結 x", "argv")]
#[case::claude_file("claude", "file", "-- READ:DIR/prompt.md", "file")]
#[case::codex_stdin("codex", "stdin", r#""never" -"#, "stdin")]
#[case::codex_argv("codex", "argv", r#""never" -- -結 x"#, "argv")]
#[case::codex_file("codex", "file", r#""never" -- READ:DIR/prompt.md"#, "file")]
#[case::opencode_stdin("opencode", "stdin", "--auto", "stdin")]
#[case::opencode_would_alter_argv("opencode", "argv", "--auto", "stdin")]
#[case::antigravity_never_reads_stdin("antigravity", "stdin", "-p @DIR/prompt.md", "file")]
#[case::antigravity_argv("antigravity", "argv", "plan -p -結 x", "argv")]
#[case::omp_argv("omp", "argv", "--auto-approve -- -結 x", "argv")]
#[case::omp_file("omp", "file", "--auto-approve -- READ:DIR/prompt.md", "file")]
fn the_prompt_goes_one_way(
    #[case] kind: &'static str,
    #[case] delivery: &str,
    #[case] tail: &str,
    #[case] way: &str,
) {
    let seat = Seat::new(kind, &format!("prompt_delivery = '{delivery}'"));
    seat.ask("first.jsonl", &[]);
    assert!(seat.argv().ends_with(tail), "{}", seat.argv());
    for place in ["stdin", "argv", "file"] {
        assert_eq!(seat.got(place).contains("-結 x"), place == way, "{place}");
    }
    assert_eq!(
        seat.scratch.path("tmp").read_dir().unwrap().count(),
        0,
        "the prompt file stayed"
    );
}

#[rstest]
#[case::claude("claude", "--write", "--permission-mode bypassPermissions")]
#[case::claude_enforced(
    "claude",
    "--read-only",
    "UUID --permission-mode dontAsk --allowed-tools Read,Grep,Glob \
     --disallowed-tools Edit,Write,MultiEdit,NotebookEdit --tools Read,Grep,Glob --strict-mcp-config"
)]
#[case::opencode("opencode", "--write", "--auto -- READ:DIR/prompt.md")]
#[case::codex_enforced("codex", "--read-only", r#"read-only -c approval_policy="never" -"#)]
#[case::codex(
    "codex",
    "--write",
    r#"CWD --sandbox workspace-write -c approval_policy="never" -"#
)]
#[case::codex_roots(
    "codex",
    "--write --writable a --writable /b",
    r#"-c sandbox_workspace_write.writable_roots=["CWD/a", "/b"] -"#
)]
#[case::codex_repository(
    "codex",
    "--write --no-sandbox",
    "CWD --dangerously-bypass-approvals-and-sandbox -"
)]
#[case::antigravity(
    "antigravity",
    "--write --writable /b",
    "--mode accept-edits --dangerously-skip-permissions --add-dir DIR --add-dir /b -p @DIR/prompt.md"
)]
fn access_decides_the_flags(#[case] kind: &'static str, #[case] options: &str, #[case] tail: &str) {
    let seat = Seat::new(kind, "");
    seat.ask("first.jsonl", &options.split(' ').collect::<Vec<_>>());
    assert!(seat.argv().ends_with(tail), "{}", seat.argv());
}

#[test]
fn opencode_is_kept_from_writing_by_an_agent_of_ours() {
    let seat = Seat::new("opencode", "");
    seat.ask("first.jsonl", &["--read-only"]);
    assert!(seat.argv().contains("--agent ompkit-read-only"));
    let config: Value = serde_json::from_str(&seat.got("config")).unwrap();
    assert_eq!(
        config["agent"]["ompkit-read-only"]["permission"]["*"],
        "deny"
    );
}

#[rstest]
#[case::antigravity("antigravity", "cannot be kept from writing")]
#[case::opencode("opencode", "already set")]
fn a_read_only_seat_that_cannot_be_enforced_is_refused(
    #[case] kind: &'static str,
    #[case] reason: &str,
) {
    let seat = Seat::new(kind, "");
    let mut ask = seat.scratch.run(OMPKIT);
    let run = ask
        .args(["ask", "--agent", "a", "--read-only", "Hi."])
        .env("OPENCODE_CONFIG_CONTENT", "{}")
        .assert();
    run.code(2).stderr(predicates::str::contains(reason));
    assert!(!seat.scratch.path("work/argv").exists());
}

#[rstest]
fn an_error_fails_the_turn_even_with_exit_0(
    #[values("claude", "codex", "opencode", "antigravity")] kind: &'static str,
) {
    let turn = Seat::new(kind, "").ask("error.jsonl", &[]);
    assert_eq!(
        (&turn["status"], &turn["replied"]),
        (&json!("failed"), &json!(false))
    );
    turn.assert_says("error", "The model refused the request.");
}

#[rstest]
fn a_refused_resume_frees_the_seat(#[values("claude", "codex", "opencode")] kind: &'static str) {
    let seat = Seat::new(kind, "");
    let refusal = std::fs::read_to_string(fixture(kind, "refused.txt")).unwrap();
    let id = regex::Regex::new("0000[0-9a-f-]{32}")
        .unwrap()
        .find(&refusal)
        .map_or("gone", |id| id.as_str());
    let stored =
        json!({"key": "k", "agent": "a", "turns": 1, "claude_session": id, "captured_session": id});
    seat.scratch.write("work/seat", stored.to_string());
    let turn = seat.ask("refused.txt", &[]);
    assert_eq!(turn.warnings(), ["resume_refused"]);
    let uncoloured = regex::Regex::new("\x1b.*?m")
        .unwrap()
        .replace_all(&refusal, "");
    assert_eq!(turn["error"], uncoloured.trim());
    assert!(seat.argv().contains(id));
    assert_eq!(seat.ask("first.jsonl", &[])["status"], "complete");
    assert!(!seat.argv().contains(id));
}

#[rstest]
#[case("claude", 2)]
#[case("opencode", 2)]
#[case("antigravity", 2)]
#[case("codex", 0)]
fn only_codex_takes_a_conversation_to_another_directory(
    #[case] kind: &'static str,
    #[case] code: i32,
) {
    let seat = Seat::new(kind, "");
    seat.ask("first.jsonl", &[]);
    let mut ask = seat.scratch.run(OMPKIT);
    ask.args([
        "ask",
        "--config",
        "magi.toml",
        "--agent",
        "a",
        "--seat",
        "seat",
        "-C",
        "../tmp",
        "Hi.",
    ]);
    ask.env("PRINT", fixture(kind, "resume.jsonl"))
        .assert()
        .code(code);
}

#[test]
fn a_usage_error_does_not_cost_the_conversation() {
    let seat = Seat::new("codex", "");
    let id = seat.ask("first.jsonl", &[])["session"].clone();
    assert_eq!(seat.ask("usage.txt", &[]).warnings(), [""; 0]);
    seat.ask("resume.jsonl", &[]);
    assert!(seat.argv().contains(id.as_str().unwrap()));
}

#[test]
fn a_list_of_images_does_not_swallow_the_resume() {
    let seat = Seat::new("codex", "extra_args = ['-i', 'a.png']");
    seat.ask("first.jsonl", &[]);
    seat.ask("resume.jsonl", &[]);
    assert!(seat.argv().contains("-i a.png --json resume"));
    assert_eq!(seat.argv().matches("--json").count(), 1);
}

#[test]
fn claudes_refusal_of_root_is_explained_and_leaves_nothing_to_resume() {
    let seat = Seat::new("claude", "");
    let turn = seat.ask("root.txt", &[]);
    turn.assert_says("error", "root/sudo privileges");
    turn.assert_says("error", "Run as another user, or with `--read-only`");
    seat.ask("first.jsonl", &["--read-only"]);
    assert!(!seat.argv().contains("--resume"));
}

#[test]
fn with_sessions_off_claude_gets_no_id() {
    let seat = Seat::new("claude", "[graph]\nsessions = false");
    for _ in 0..2 {
        seat.ask("first.jsonl", &["--write"]);
        assert_eq!(
            seat.argv(),
            "-p --output-format json --permission-mode bypassPermissions"
        );
    }
}

fn extract(kind: &str, stdout: impl Into<Vec<u8>>) -> Turn {
    Turn::of(
        Scratch::new()
            .run(OMPKIT)
            .args(["extract", "--json", "--kind", kind])
            .write_stdin(stdout),
    )
}

#[rstest]
fn raw_output_is_never_an_answer(
    #[values("claude", "codex", "opencode", "antigravity", "omp")] kind: &str,
) {
    let turn = extract(kind, "Please log in.\n{\"ok\":true}\n");
    assert_eq!(
        (&turn["text"], turn.warnings()),
        (&json!(""), vec!["not_a_stream"])
    );
}

#[rstest]
fn a_log_is_named_as_one(#[values("claude", "codex", "opencode", "antigravity")] kind: &str) {
    let stdout = std::fs::read_to_string(fixture(kind, "first.jsonl")).unwrap();
    let logged = stdout
        .split_inclusive('\n')
        .flat_map(|line| ["[ci] ", line]);
    extract(kind, logged.collect::<String>()).assert_says("warnings", "as in a log");
}

#[test]
fn codex_tokens_written_to_the_cache_are_not_plain_input() {
    let stdout = std::fs::read_to_string(fixture("codex", "first.jsonl")).unwrap();
    let turn = extract(
        "codex",
        stdout.replace(r#"write_input_tokens":0"#, r#"write_input_tokens":150"#),
    );
    let counts = ["input", "cache_read", "cache_write"].map(|field| &turn["usage"][field]);
    assert_eq!(counts, [50, 40, 150]);
}

#[rstest]
fn an_ending_that_is_not_known_is_guessed_and_said(
    #[values(
        ("omp", r#""stopReason":"stop""#, "stopReason"),
        ("opencode", r#""reason":"stop""#, "reason"),
        ("claude", r#""stop_reason":"end_turn""#, "stop_reason"),
        ("claude", r#""terminal_reason":"completed""#, "terminal_reason"),
        ("codex", r#""type":"turn.completed""#, r#"type":"turn.completed","status"#)
    )]
    place: (&str, &str, &str),
    #[values(
        ("maxTokens", "truncated"),
        ("MAX_OUTPUT_TOKENS", "truncated"),
        ("content_filter", "failed"),
        ("novel", "complete")
    )]
    ending: (&str, &str),
) {
    let ((kind, usual, field), (word, status)) = (place, ending);
    let file = match kind {
        "omp" => repo("tests/recordings/18.2.3/plain/stdout.jsonl"),
        _ => fixture(kind, "first.jsonl"),
    };
    let stdout = std::fs::read_to_string(file).unwrap();
    let turn = extract(
        kind,
        stdout.replace(usual, &format!(r#""{field}":"{word}""#)),
    );
    assert_eq!(turn["status"], status);
    assert!(turn.warnings().contains(&"unknown_ending"));
    turn.assert_says("warnings", word);
}

#[rstest]
fn a_step_that_opencode_could_not_finish_fails(#[values("content-filter", "error")] reason: &str) {
    let stdout = std::fs::read_to_string(fixture("opencode", "first.jsonl")).unwrap();
    let turn = extract(
        "opencode",
        stdout.replace(r#""stop""#, &format!("{reason:?}")),
    );
    assert_eq!([&turn["status"], &turn["error"]], ["failed", reason]);
}

#[test]
fn opencodes_content_filter_is_one_failure() {
    let turn = extract(
        "opencode",
        std::fs::read(fixture("opencode", "filtered.jsonl")).unwrap(),
    );
    assert_eq!(
        (&turn["status"], turn.warnings()),
        (&json!("failed"), vec![])
    );
    turn.assert_says("error", "blocked by the provider's content filter");
}

#[rstest]
#[case::codex_mid_turn("codex", "first.jsonl", 3, "incomplete", "Let me check.")]
#[case::opencode_mid_step("opencode", "first.jsonl", 6, "incomplete", "Reading.")]
#[case::opencode_after_a_tool("opencode", "first.jsonl", 8, "ended_on_tool", "Let me check.")]
#[case::opencode_length("opencode", "length.jsonl", 99, "truncated", "Cut of")]
fn an_unfinished_turn_is_told_apart(
    #[case] kind: &str,
    #[case] name: &str,
    #[case] lines: usize,
    #[case] status: &str,
    #[case] text: &str,
) {
    let stdout = std::fs::read_to_string(fixture(kind, name)).unwrap();
    let turn = extract(
        kind,
        stdout.split_inclusive('\n').take(lines).collect::<String>(),
    );
    assert_eq!([&turn["status"], &turn["text"]], [status, text]);
}

#[rstest]
#[case::placeholders(r#"printf '%s|' "$0" "$1"; cat "$2""#, &["{label}", "{{cwd}}{x}", "{prompt_file}"], "{cwd}|{CWD}{x}|Hi.")]
#[case::stdin("echo; cat", &[], "\nHi.")]
#[case::environment("echo $MAGI_SEAT $MAGI_TURN $MAGI_ALLOW_WRITE $GIT_TERMINAL_PROMPT", &[], "{cwd} 0 0 0\n")]
#[case::private_prompt(r#"ls -ld "${MAGI_PROMPT_FILE%/*}" | cut -c 1-10"#, &[], "drwx------\n")]
fn a_command_answers_with_all_that_it_prints(
    #[case] script: &str,
    #[case] args: &[&str],
    #[case] answer: &str,
) {
    let scratch = Scratch::new();
    let command = shlex::try_join([&["sh", "-c", script], args].concat()).unwrap();
    let mut ask = scratch.run(OMPKIT);
    ask.args(["ask", "--kind", "command", "--seat", "{cwd}", "Hi."])
        .args(["--args", &command]);
    ask.assert()
        .success()
        .stdout(answer.replace("CWD", scratch.path("work").to_str().unwrap()));
}

#[test]
fn a_command_has_one_session_id_for_its_seat() {
    let scratch = Scratch::new();
    let id = |seat| -> Value {
        let mut ask = scratch.run(OMPKIT);
        Turn::of(ask.args([
            "ask",
            "--json",
            "--kind",
            "command",
            "--seat",
            seat,
            "Hi.",
            "--args=echo {session}",
        ]))["text"]
            .clone()
    };
    let first = id("one");
    assert_eq!(first, id("one"));
    assert_ne!(first, id("two"));
}
