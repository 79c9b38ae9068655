//! Starting, ending, bad input, and the main agent's runs.

use std::io::Write;
use std::process::Stdio;

use rstest::rstest;
#[cfg(unix)]
use rustix::process::Signal;
use serde_json::{Value, json};

use super::inbox::assert_holds;
#[cfg(unix)]
use super::omp::signal;
use super::omp::{self, Omp, column};
use crate::support::{FAKE_OMP, Scratch};

const HELD: &str =
    r#"reply = [{ text = "Held.", hold = "main" }, { text = "Free.", repeat = true }]"#;

/// The fake in mid-reply.
fn held(scratch: &Scratch) -> Omp {
    let mut omp = Omp::open(scratch, HELD);
    omp.ask("prompt", json!({ "message": "First." }));
    omp.held("main");
    omp
}

#[rstest]
fn ready_comes_first_and_the_end_of_input_ends_it(#[values("rpc", "rpc-ui")] mode: &str) {
    let scratch = Scratch::new();
    let end = Omp::start(scratch.command(FAKE_OMP).args(["--mode", mode])).finish();
    assert_holds!(end.frames[0], { "type": "ready", "supportedProtocolVersions": [1, 2] });
    assert_eq!(end.stderr, "");
}

#[cfg(unix)]
#[rstest]
#[case::end_of_input(None, 0)]
#[case::hangup(Some(Signal::HUP), 129)]
#[case::interrupt(Some(Signal::INT), 130)]
#[case::terminate(Some(Signal::TERM), 143)]
fn it_ends_in_mid_reply(#[case] sent: Option<Signal>, #[case] code: i32) {
    let scratch = Scratch::new();
    let mut omp = held(&scratch);
    let end = match sent {
        None => omp.finish(),
        Some(sent) => {
            signal(omp.pid(), sent);
            omp.ended()
        }
    };
    assert_eq!(end.status.code(), Some(code));
}

#[test]
fn a_closed_stdout_ends_it_without_a_panic() {
    let scratch = Scratch::new();
    let mut command = omp::command(&scratch, "");
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    drop(child.stdout.take());
    // It may have gone already. Another test's fork may also hold the pipe open for a moment.
    let mut stdin = child.stdin.take().unwrap();
    while stdin.write_all(b"{\"type\":\"abort\"}\n").is_ok() {}
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(1), &b""[..]));
}

#[test]
fn commands_saved_by_a_windows_editor_are_all_answered() {
    let scratch = Scratch::new();
    let input =
        "\u{feff}{\"id\":\"a\",\"type\":\"abort\"}\r\n\r\n{\"id\":\"b\",\"type\":\"abort\"}";
    let ran = scratch
        .run(FAKE_OMP)
        .args(["--mode", "rpc"])
        .write_stdin(input)
        .assert()
        .success();
    let stdout = String::from_utf8_lossy(&ran.get_output().stdout);
    assert_eq!(
        stdout
            .matches(r#""command":"abort","success":true"#)
            .count(),
        2,
        "{stdout}"
    );
}

#[rstest]
#[case::null("null", None, "Failed to parse command")]
#[case::too_deep(&"[".repeat(100_000), None, "Failed to parse command")]
#[case::no_type("[1]", None, "Unknown command: undefined")]
#[case::no_message(r#"{"id":"a","type":"prompt"}"#, Some("a"), "needs `message`")]
#[case::misspelt_fault(
    r#"{"id":"a","type":"fake_host","host":{"missing":["raed"]}}"#,
    Some("a"),
    "raed"
)]
#[case::misspelt_field(
    r#"{"id":"a","type":"fake_update","agentId":"Main","state":"idle"}"#,
    Some("a"),
    "`state`"
)]
#[case::misspelt_spawn(r#"{"id":"a","type":"fake_spawn","nmae":"A"}"#, Some("a"), "`nmae`")]
#[case::transcript_outside(
    r#"{"id":"a","type":"fake_transcript","path":"../x"}"#,
    Some("a"),
    "inside"
)]
fn a_bad_command_fails_and_the_fake_goes_on(
    #[case] line: &str,
    #[case] id: Option<&str>,
    #[case] error: &str,
) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, HELD);
    omp.write(line);
    let reply = omp.frames.wait(&json!({ "success": false }));
    assert_eq!(reply["id"].as_str(), id);
    assert!(omp::text(&reply["error"]).contains(error), "{reply}");
    assert_holds!(omp.state(), { "messageCount": 0 });
}

#[rstest]
#[case::abort("abort", 2)]
#[case::abort_and_prompt("abort_and_prompt", 4)]
fn an_abort_is_answered_after_the_run_has_ended(#[case] command: &str, #[case] messages: u64) {
    let scratch = Scratch::new();
    let mut omp = held(&scratch);
    omp.ask(command, json!({ "message": "Instead." }));
    let frames = omp.frames.take();
    let end = frames.iter().find(|frame| frame["type"] == "agent_end");
    assert_holds!(end, { "messages": [{}, { "stopReason": "aborted", "errorMessage": "Interrupted by user" }] });
    if messages > 2 {
        omp.event("agent_end");
    }
    assert_holds!(omp.state(), { "isStreaming": false, "messageCount": messages });
}

#[test]
fn a_cursor_goes_stale() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "reply = [{ text = 'Yes.', repeat = true }]");
    omp.prompt("First.");
    let first = omp.ask("get_messages_page", json!({ "limit": 1 }));
    let next = json!({ "cursor": first["nextCursor"] });
    omp.prompt("More.");
    assert_holds!(omp.reply("get_messages_page", next), { "code": "stale_cursor" });
}

#[rstest]
#[case::shell("bash", json!({ "command": "touch ran" }), "bash")]
#[case::own_command("prompt", json!({ "message": "/compact now" }), "/compact")]
#[case::login("login", json!({ "providerId": "anthropic" }), "login")]
fn what_is_not_modelled_fails_and_ends_the_fake(
    #[case] command: &str,
    #[case] fields: Value,
    #[case] what: &str,
) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "");
    assert_holds!(omp.reply(command, fields), { "success": false });
    let end = omp.ended();
    assert_eq!(end.status.code(), Some(2));
    assert!(end.stderr.contains(what), "{}", end.stderr);
    assert!(!scratch.path("work/ran").exists());
}

#[test]
fn a_prompt_that_is_piped_in_gets_no_run() {
    let scratch = Scratch::new();
    let mut command = omp::command(&scratch, "");
    let prompt = scratch.write("prompt.jsonl", "{\"type\":\"prompt\",\"message\":\"Hi\"}\n");
    command
        .env("FAKE_OMP_SEED", "1")
        .stdin(std::fs::File::open(prompt).unwrap());
    let stdout = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(
        stdout.contains(r#""command":"prompt","success":true"#),
        "{stdout}"
    );
    assert!(!stdout.contains("agent_start"), "{stdout}");
}

#[test]
fn a_command_is_taken_before_the_next_reply() {
    let scratch = Scratch::new();
    let scenario = "reply = [{ tool.name = 'glob', hold = 'first' }, { tool.name = 'glob', repeat = 20 }, { text = 'Done.' }]";
    let mut omp = Omp::open(&scratch, scenario);
    omp.ask("prompt", json!({ "message": "Hi" }));
    omp.ask("fake_held", json!({ "gate": "first" }));
    omp.write("{\"type\":\"fake_release\",\"gate\":\"first\"}\n{\"type\":\"get_state\"}");
    let state = omp.frames.wait(&json!({ "command": "get_state" }));
    assert_holds!(state["data"], { "isStreaming": true, "messageCount": 3 });
}

/// Real omp 18.3.4 gives each of these when both lines come in one write.
#[rstest]
#[case::abort("abort", json!({ "type": "prompt_result", "id": "1", "status": "aborted" }))]
#[case::prompt("prompt", json!({ "command": "prompt", "id": "2", "success": false }))]
#[case::steer("steer", json!({ "messages": [{}, { "steering": true }, { "role": "assistant" }] }))]
#[case::follow_up("follow_up", json!({ "messages": [{}, {}, { "role": "user" }, {}] }))]
fn a_command_right_behind_a_prompt_precedes_its_run(#[case] kind: &str, #[case] frame: Value) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "reply = [{ text = 'Done.', repeat = true }]");
    let [prompt, next] = [("1", "prompt"), ("2", kind)]
        .map(|(id, kind)| json!({ "id": id, "type": kind, "message": "Hi" }));
    omp.write(format!("{prompt}\n{next}"));
    let first = omp.frames.wait(&json!({ "id": "2" }));
    assert_holds!(first, { "command": kind, "success": true });
    omp.frames.wait(&frame);
}

#[rstest]
#[case("set_auto_retry", "http-500", "auto_retry_start")]
#[case("set_auto_compaction", "context-overflow", "auto_compaction_start")]
fn what_is_turned_off_does_not_happen(
    #[case] command: &str,
    #[case] scenario: &str,
    #[case] event: &str,
    #[values(true, false)] enabled: bool,
) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, scenario);
    omp.ask(command, json!({ "enabled": enabled }));
    omp.prompt("Hi");
    assert_eq!(
        omp.frames.take().iter().any(|frame| frame["type"] == event),
        enabled
    );
}

#[test]
fn the_state_has_the_models_todos_also_after_a_resume() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "todo-blocked");
    omp.prompt("Hi");
    let todos = json!([{ "tasks": [{ "status": "blocked", "blocker": "No access" }] }]);
    assert_holds!(omp.state(), { "todoPhases": todos });
    omp.finish();
    let mut omp = Omp::start(omp::command(&scratch, "").arg("--continue"));
    assert_holds!(omp.state(), { "todoPhases": todos });
}

#[rstest]
#[case::with_completed_at("18.2.3", &["assistant"])]
#[case::without("17.3.5", &[])]
fn a_large_agent_end_keeps_what_was_not_streamed_in_that_form(
    #[case] version: &str,
    #[case] roles: &[&str],
) {
    let scratch = Scratch::new();
    let scenario = format!("reply = [{{ text = '{}' }}]", "y".repeat(500_000));
    let mut omp = Omp::start(omp::command(&scratch, &scenario).env("FAKE_OMP_VERSION", version));
    let end = omp.prompt(&"x".repeat(700_000));
    assert_eq!(end["messageCount"], 2);
    assert_eq!(column(&end["messages"], "/role"), roles);
}

#[test]
fn a_clients_command_is_refused_under_a_variable_that_would_change_it() {
    let scratch = Scratch::new();
    let mut command = super::omp::command(&scratch, "bash = [{ command = 'ls', result = 'a' }]");
    let mut omp = Omp::start(command.env("PI_SHELL_PREFIX", "nice"));
    let reply = omp.reply("bash", json!({ "command": "ls" }));
    assert!(
        reply["error"].to_string().contains("PI_SHELL_PREFIX"),
        "{reply}"
    );
    assert_eq!(omp.ended().status.code(), Some(2));
}
