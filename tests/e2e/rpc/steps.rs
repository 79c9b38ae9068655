//! Cases as data in RPC and ACP mode: a user's own, the manual's, and the `details` suite.

use std::fs;

use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use crate::check::{cases, check, check_on};
use crate::programs::broken::frames;
use crate::programs::edit::delayed;
use crate::support::{Scratch, repo};

const REPLIES: &str = r#"settings.approval.bash = "prompt"
reply = [
    { when = "Run", tool = { name = "bash", args.command = "touch ran", result = "Ran." } },
    { when = "Wait", text = "Held.", hold = "gate" },
    { text = "Yes.", repeat = true },
]
"#;

/// The exit code and the cases of a file with these runs.
fn play(runs: &str) -> (i32, Vec<Value>) {
    let scratch = Scratch::new();
    scratch.write("work/mine.toml", format!("{REPLIES}{runs}"));
    cases(&mut check(&scratch, &["--scenario=mine.toml"]))
}

/// `step` has `@` where the right or the wrong value goes.
#[rstest]
#[case::answer("rpc acp", "prompt = 'Hi', expect.answer = '@'", "Yes.", "Yes")]
#[case::rpc_stop("rpc", "prompt = 'Hi', expect.stop_reason = '@'", "stop", "length")]
#[case::acp_stop(
    "acp",
    "prompt = 'Hi', expect.stop_reason = '@'",
    "end_turn",
    "refusal"
)]
#[case::rpc_events(
    "rpc",
    "prompt = 'Hi', expect.events = ['agent_start', '@']",
    "agent_end",
    "ready"
)]
#[case::acp_events(
    "acp",
    "prompt = 'Hi', expect.no_events = ['@']",
    "tool_call",
    "agent_message_chunk"
)]
#[case::stdout(
    "rpc acp",
    "prompt = 'Run', approve = @, expect.stdout = 'Ran.'",
    "true",
    "false"
)]
#[case::order(
    "rpc",
    "prompt = 'Hi', expect.frames = [{ type = 'turn_end' }, { type = '@' }]",
    "agent_e*",
    "agent_start"
)]
#[case::no_frames(
    "rpc",
    "prompt = 'Hi', expect.no_frames = [{ message.role = '@' }]",
    "toolResult",
    "user"
)]
#[case::gives(
    "rpc",
    "send.type = 'get_state', gives.data.messageCount = @",
    "0",
    "1"
)]
#[case::rpc_failure(
    "rpc",
    "send = { type = 'branch', entryId = 'x' }, may_fail = @",
    "true",
    "false"
)]
#[case::acp_failure(
    "acp",
    "send = { method = 'session/set_mode', params.modeId = '@' }",
    "default",
    "other"
)]
#[case::pointer(
    "rpc",
    "send.type = 'get_state' }, { send.type = 'get_state', gives.data.sessionId = '{/data/@}'",
    "sessionId",
    "sessionFile"
)]
#[case::gate(
    "rpc",
    "prompt = 'Wait', until_held = 'gate' }, { send.type = 'get_state', gives.data.isStreaming = @, until_held = 'gate'",
    "true",
    "false"
)]
#[case::cancel(
    "acp",
    "prompt = 'Wait', until_held = 'gate' }, { send.method = 'session/cancel', expect.stop_reason = '@'",
    "cancelled",
    "end_turn"
)]
#[case::late_answer(
    "rpc",
    "prompt = 'Run', until = [{ method = 'select' }] }, { approve = @, expect.stdout = 'Ran.'",
    "true",
    "false"
)]
#[case::streamed("rpc acp", "prompt = 'Hi', expect.streamed = '@'", "Yes.", "Yes.Yes.")]
#[case::keep(
    "rpc",
    "send.type = 'get_state', keep.id = '/data/@' }, { send.type = 'get_state', gives.data.sessionFile = '*_{id}.jsonl'",
    "sessionId",
    "messageCount"
)]
#[case::keep_what_is_not_there(
    "acp",
    "send.method = 'session/new', keep.id = '/result/@'",
    "sessionId",
    "id"
)]
#[case::keep_while_busy(
    "acp",
    "send.method = 'session/new', keep.id = '/result/@', until_omp = 'is-busy'",
    "sessionId",
    "id"
)]
#[case::pointer_into_a_late_response(
    "acp",
    "prompt = 'Wait', until_held = 'gate' }, { release = 'gate' }, { prompt = 'Hi', gives.result.stopReason = '{/result/@}'",
    "stopReason",
    "sessionId"
)]
#[case::keep_from_a_frame("rpc", r#"prompt = 'Run', until = [{ method = 'select' }], keep.dialog = '/id' }, { line = '{"type":"extension_ui_response","id":"{dialog}","value":"@"}', until = [{ type = 'agent_end' }], expect.stdout = 'Ran.'"#, "Approve", "Deny")]
#[case::answers_in_turn(
    "acp",
    "prompt = 'Run', answer.'session/request_permission' = [@]",
    "{ result.outcome.outcome = 'cancelled' }",
    ""
)]
#[case::files(
    "rpc acp",
    "prompt = 'Hi', expect.files.'~/*.jsonl' = '@'",
    "Yes.",
    "Never said."
)]
#[case::file_pattern(
    "rpc",
    "prompt = 'Hi', expect.files.'~/.omp/agent/@' = ''",
    "*/*.jsonl",
    "sessions"
)]
#[case::no_files(
    "rpc acp",
    "prompt = 'Hi', expect.no_files.'~/*.jsonl' = '@'",
    "Never said.",
    "Yes."
)]
#[case::until_files(
    "rpc",
    "prompt = 'Say @', until_files.'~/*.jsonl' = 'Say @', expect.files.'~/*.jsonl' = 'Say yes'",
    "yes",
    "no"
)]
#[case::signal(
    "acp",
    "prompt = 'Wait', until_held = 'gate' }, { signal = '@', expect.stop_reason = 'cancelled'",
    "TERM",
    "KILL"
)]
#[case::close_stdin(
    "rpc",
    "prompt = 'Wait', until_held = 'gate' }, { close_stdin = true, expect.stop_reason = '@'",
    "aborted",
    "stop"
)]
#[case::a_line_runs_no_command(
    "rpc",
    r#"line = '{"type":"@","command":"touch ran"}'"#,
    "get_state",
    "bash"
)]
#[case::an_escaped_line_runs_no_command(
    "rpc",
    r#"line = '{"type":"@","command":"touch ran"}'"#,
    "get_state",
    r"b\u0061sh"
)]
#[case::not_played(
    "rpc",
    "send = { type = '@', command = 'touch ran' }, may_fail = true",
    "get_state",
    "bash"
)]
fn each_key_of_a_step_can_hold_and_can_fail(
    #[case] modes: &str,
    #[case] step: &str,
    #[case] right: &str,
    #[case] wrong: &str,
) {
    for mode in modes.split(' ') {
        let run = |name: &str, value| {
            format!(
                "[[run]]\nname = '{name}'\nmodes = ['{mode}']\nflags = []\nstep = [{{ {} }}]\n",
                step.replace('@', value)
            )
        };
        // The wrong one is first, to show that it leaves nothing behind.
        let (code, cases) = play(&[run("wrong", wrong), run("right", right)].concat());
        let ends: Vec<_> = cases
            .iter()
            .map(|case| [&case["name"], &case["status"]])
            .collect();
        assert_eq!(
            ends,
            [
                ["scenario/mine/wrong", "failed"],
                ["scenario/mine/right", "passed"]
            ],
            "{cases:#?}"
        );
        assert_eq!(code, 1);
    }
}

#[rstest]
#[case::every_mode(
    "modes = ['print', 'rpc', 'acp']\nexpect = { exit = 0, answer = 'Yes.' }",
    "passed"
)]
#[case::exit("modes = ['acp']\nexpect.exit = 1", "failed")]
#[case::its_release("since = '18.3.4'\nbefore = '18.4'", "passed")]
#[case::too_early("since = '18.10'", "skipped")]
#[case::too_late("before = '18.3.4'", "skipped")]
#[case::real_only("real_only = 'it needs a plugin'", "skipped")]
#[case::resumed_in_rpc(
    "[[run]]\nmodes = ['rpc']\nresume = 'id'\nstep = [{ send.type = 'get_state', gives.data.messageCount = 2 }]",
    "passed"
)]
#[case::resumed_in_acp(
    "modes = ['acp']\n[[run]]\nmodes = ['acp']\nresume = 'id'\n\
     step = [{ send.method = 'session/list', gives.result.sessions = [{}] }]",
    "passed"
)]
fn a_run_has_its_modes_and_releases(#[case] keys: &str, #[case] status: &str) {
    let (_, cases) = play(&format!("[[run]]\n{keys}"));
    assert_eq!(cases[0]["status"], status, "{cases:#?}");
}

#[rstest]
#[case(
    "[[run]]\n[[run.step]]\nprompt = 'a'",
    ":1:",
    "print mode takes no steps"
)]
#[case("[[run]]\nmodes = ['json']", ":2:", "`print`, `rpc`, `acp`")]
#[case("[[run]]\nsince = '18.x'", ":2:", "is no release")]
#[case(
    "[[run]]\nmodes = ['rpc']\n[[run.step]]\nprompt = 'a'\nsend.type = 'abort'",
    ":3:",
    "make a step of each"
)]
#[case(
    "[[run]]\nmodes = ['rpc']\n[[run.step]]\nsend.typ = 'abort'",
    ":3:",
    "needs a `type`"
)]
#[case("[[run]]\nmodes = ['rpc']\n[[run.step]]\npromt = 'a'", ":4:", "promt")]
#[case(
    "[[run]]\nmodes = ['rpc']\n[[run.step]]\nrelease = '../a'",
    ":3:",
    "gate's name"
)]
#[case(
    "\n[[run]]\nmodes = ['acp']\nstep = [{ send.type = 'abort' }]",
    ":2:",
    "has a `method`"
)]
#[case(
    "[[run]]\nmodes = ['acp']\nstep = [{ answer.value = 'a' }]",
    ":1:",
    "a `result` or an `error`"
)]
#[case(
    "[[run]]\nmodes = ['rpc']\n[[run.step]]\nline = 'a'\nkeep.id = '/id'",
    ":3:",
    "`keep` takes its values from"
)]
#[case(
    "[[run]]\nmodes = ['rpc']\n[[run.step]]\nprompt = 'a'\nkeep.id = 'id'",
    ":3:",
    "to a JSON pointer"
)]
#[case(
    "[[run]]\nmodes = ['acp']\n[[run.step]]\nsend.method = 'session/cancel'\ngives.result = {}",
    ":3:",
    "is a notification"
)]
#[case(
    "[[run]]\nexpect.files.'../a' = ''",
    ":2:",
    "not inside the working directory"
)]
#[case(
    "sequence = true\n[[run]]\nname = 'a'",
    ":",
    "one mode, `rpc` or `acp`"
)]
#[case(
    "sequence = true\n[[run]]\nname = 'a'\nmodes = ['acp']\ncapabilities.terminal = true",
    ":",
    "a step sends `initialize`"
)]
#[case("[[run]]\nname = 'a'\n[[run]]", ":", "a `name` of its own")]
fn a_mistake_in_a_run_is_reported_with_its_line(
    #[case] text: &str,
    #[case] line: &str,
    #[case] cause: &str,
) {
    let scratch = Scratch::new();
    scratch.write("work/a.toml", text);
    let refused = check(&scratch, &["--scenario=a.toml"]).assert().code(2);
    refused
        .stderr(contains(format!("a.toml{line}")))
        .stderr(contains(cause));
}

#[test]
fn what_follows_the_last_agent_end_is_read_before_stdin_closes() {
    let scratch = Scratch::new();
    let run = "[[run]]\nmodes = ['rpc']\nexpect.events = ['session_settled']\n\
               step = [{ prompt = 'Hi', until = [{ type = 'agent_end' }] }]";
    scratch.write("work/a.toml", format!("{REPLIES}{run}"));
    // As in real omp, the frame is lost if stdin ends first.
    let omp = frames(delayed("session_settled", r#""type":"response""#));
    check_on(&scratch, omp, &["--scenario=a.toml"])
        .assert()
        .success();
}

#[test]
fn a_file_that_never_comes_is_named_at_the_deadline() {
    let scratch = Scratch::new();
    let run = "run = [{ modes = ['rpc'], step = [{ until_files.'out/*.md' = 'LGTM' }] }]";
    scratch.write("work/a.toml", run);
    let (_, cases) = cases(&mut check(&scratch, &["--scenario=a.toml", "--timeout=3s"]));
    assert_eq!(cases[0]["expected"], r#"a file out/*.md with "LGTM""#);
}

#[test]
fn the_runs_of_a_sequence_build_on_each_other_past_a_failure() {
    let run =
        |name: &str, keys: &str| format!("[[run]]\nname = '{name}'\nmodes = ['rpc']\n{keys}\n");
    let count =
        |n: u8| format!("step = [{{ send.type = 'get_state', gives.data.messageCount = {n} }}]");
    let runs = [
        run("first", "prompt = 'Hi'"),
        run("wrong", &count(0)),
        run("skipped", "before = '17'"),
        run("same-session", &count(2)),
        run("own-flags", &format!("flags = []\n{}", count(0))),
        run("dies", "step = [{ signal = 'KILL' }]"),
        run("after-an-exit", &count(0)),
    ];
    let scratch = Scratch::new();
    scratch.write(
        "work/a.toml",
        format!("sequence = true\n{REPLIES}{}", runs.concat()),
    );
    let (_, cases) = cases(&mut check(&scratch, &["--scenario=a.toml"]));
    let statuses: Vec<_> = cases.iter().map(|case| &case["status"]).collect();
    assert_eq!(
        statuses,
        [
            "passed", "failed", "skipped", "passed", "passed", "passed", "passed"
        ]
    );
}

#[rstest]
fn the_manuals_example_passes(#[values("rpc", "acp", "sequence")] mode: &str) {
    let page = fs::read_to_string(repo("docs/scenarios.md")).unwrap();
    let (_, rest) = page.split_once(&format!("```toml {mode}\n")).unwrap();
    let scratch = Scratch::new();
    scratch.write("work/a.toml", rest.split_once("```").unwrap().0);
    let (code, cases) = cases(&mut check(&scratch, &["--scenario=a.toml"]));
    assert!(
        code == 0 && cases.iter().all(|it| it["status"] == "passed"),
        "{cases:#?}"
    );
}

/// The model says only one thing, omp gets its usual flags, and each command, line and signal is a harmless question.
#[rstest]
fn every_detail_can_fail(
    #[values(
        "rpc",
        "providers",
        "acp",
        "command-line",
        "tools",
        "edit",
        "ask",
        "errors",
        "interruptions",
        "awaited-children",
        "acp-lines",
        "background-child",
        "fallback-few-retries",
        "folders",
        "probes",
        "rpc-endings",
        "rpc-runs",
        "tool-choice",
        "windows-lines",
        "nested-children",
        "resumed-child-name",
        "resumed-model",
        "unsaved-replies"
    )]
    file: &str,
) {
    let text = fs::read_to_string(repo(&format!("harness/src/suites/cases/{file}.toml"))).unwrap();
    let mut scenario: Value = toml::from_str(&text).unwrap();
    scenario["reply"] = json!([{"text": "Other.", "repeat": true}]);
    for run in scenario["run"].as_array_mut().unwrap() {
        let run = run.as_object_mut().unwrap();
        run.retain(|key, _| !["args", "flags", "cwd", "before", "since"].contains(&key.as_str()));
        let harmless = match run.get("modes") {
            Some(modes) if modes[0] == "acp" => json!({"method": "session/list"}),
            _ => json!({"type": "get_state"}),
        };
        let steps = run.get_mut("step").and_then(Value::as_array_mut);
        for step in steps.into_iter().flatten() {
            let step = step.as_object_mut().unwrap();
            step.retain(|key, _| !key.starts_with("until"));
            if ["send", "line", "signal"].map(|key| step.remove(key)) != [None, None, None] {
                step.insert("send".into(), harmless.clone());
            }
        }
    }
    let scratch = Scratch::new();
    scratch.write("work/a.json", scenario.to_string());
    let mut check = check(&scratch, &["--scenario=a.json"]);
    let (_, cases) = cases(check.env("FAKE_OMP_VERSION", "18.3.4"));
    let others: Vec<_> = cases.iter().filter(|it| it["status"] != "failed").collect();
    assert!(!cases.is_empty() && others.is_empty(), "{others:#?}");
}
