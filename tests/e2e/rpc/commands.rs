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
#[case::not_json("{bad", None, "Failed to parse command")]
#[case::null("null", None, "Failed to parse command")]
#[case::too_deep(&"[".repeat(100_000), None, "Failed to parse command")]
#[case::no_type("[1]", None, "Unknown command: undefined")]
#[case::unknown_loses_its_id(r#"{"id":"a","type":"nope"}"#, None, "Unknown command: nope")]
#[case::protocol_3(
    r#"{"id":"a","type":"negotiate_protocol","protocolVersion":3}"#,
    Some("a"),
    "Unsupported RPC protocol version: 3"
)]
#[case::no_message(r#"{"id":"a","type":"prompt"}"#, Some("a"), "needs `message`")]
#[case::no_such_entry(
    r#"{"id":"a","type":"branch","entryId":"x"}"#,
    Some("a"),
    "Invalid entry ID"
)]
#[case::no_such_level(
    r#"{"id":"a","type":"set_subagent_subscription","level":"x"}"#,
    Some("a"),
    "level: x"
)]
#[case::any_file(
    r#"{"id":"a","type":"get_subagent_messages","sessionFile":"../test.toml"}"#,
    Some("a"),
    "Unknown subagent"
)]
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

#[test]
fn a_prompt_is_acknowledged_before_its_run() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, r#"reply = [{ text = ["結論", "：可。"] }]"#);
    omp.event("available_commands_update");
    omp.frames.take();
    omp.send("prompt", json!({ "message": "Well?" }));
    assert_holds!(omp.frames.through(&json!({ "type": "agent_start" })), [{ "command": "prompt" }, {}]);
    let delta =
        json!({ "assistantMessageEvent": { "delta": "結論", "partial": {} }, "message": {} });
    omp.frames.wait(&delta);
    assert_holds!(omp.event("agent_end"), { "isTerminal": true });
    assert_holds!(omp.ask("get_last_assistant_text", json!({})), { "text": "結論：可。" });
    assert_holds!(omp.state(), { "isStreaming": false, "messageCount": 2 });
}

#[rstest]
#[case::commands(("follow_up", None), ("steer", None))]
#[case::prompts(("prompt", Some("followUp")), ("prompt", Some("steer")))]
fn a_steer_is_heard_before_a_follow_up(
    #[case] later: (&str, Option<&str>),
    #[case] now: (&str, Option<&str>),
) {
    let scratch = Scratch::new();
    let mut omp = held(&scratch);
    for ((command, behavior), message) in [(later, "Later."), (now, "Now.")] {
        omp.ask(
            command,
            json!({ "message": message, "streamingBehavior": behavior }),
        );
    }
    assert_holds!(omp.state(), { "isStreaming": true, "queuedMessageCount": 2 });
    omp.release("main");
    let said = column(&omp.event("agent_end")["messages"], "/content/0/text");
    assert_eq!(
        said,
        ["First.", "Held.", "Now.", "Free.", "Later.", "Free."]
    );
}

#[test]
fn a_prompt_during_a_run_is_acknowledged_and_then_fails() {
    let scratch = Scratch::new();
    let mut omp = held(&scratch);
    let reply = omp.send("prompt", json!({ "message": "Second." }));
    assert_holds!([omp.frames.wait(&reply), omp.frames.wait(&reply)], [{ "success": true }, { "success": false }]);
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

#[rstest]
#[case("set_steering_mode", json!({ "mode": "all" }), json!({ "steeringMode": "all" }))]
#[case("set_auto_compaction", json!({ "enabled": false }), json!({ "autoCompactionEnabled": false }))]
#[case("set_session_name", json!({ "name": " 調査 " }), json!({ "sessionName": "調査" }))]
fn a_preference_shows_in_the_state(
    #[case] command: &str,
    #[case] fields: Value,
    #[case] state: Value,
) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "");
    omp.ask(command, fields);
    assert_holds!(omp.state(), state);
}

#[rstest]
#[case("set_host_tools", json!({ "tools": [{ "name": "pick", "description": "Picks", "parameters": {} }] }), json!({ "toolNames": ["pick"] }))]
#[case("set_host_uri_schemes", json!({ "schemes": [{ "scheme": "db" }] }), json!({ "schemes": ["db"] }))]
#[case("set_fast_mode", json!({ "enabled": false }), json!({ "enabled": false, "active": false }))]
fn what_a_gui_sets_as_it_starts_is_accepted(
    #[case] command: &str,
    #[case] fields: Value,
    #[case] data: Value,
) {
    let scratch = Scratch::new();
    assert_eq!(Omp::open(&scratch, "").ask(command, fields), data);
}

#[test]
fn pages_join_up_and_a_cursor_goes_stale() {
    let scratch = Scratch::new();
    let mut omp = held(&scratch);
    assert_holds!(omp.reply("get_messages_page", json!({})), { "code": "session_busy" });
    omp.release("main");
    omp.event("agent_end");
    let first = omp.ask("get_messages_page", json!({ "limit": 1 }));
    let next = json!({ "cursor": first["nextCursor"] });
    let second = omp.ask("get_messages_page", next.clone());
    assert_holds!(omp.ask("get_messages", json!({})), { "messages": [first["messages"][0], second["messages"][0]] });
    assert_eq!(second.get("nextCursor"), None);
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
fn a_command_waits_for_work_that_takes_no_time() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(
        &scratch,
        "reply = [{ tool.name = 'glob', repeat = 20 }, { text = 'Done.' }]",
    );
    omp.write("{\"type\":\"prompt\",\"message\":\"Hi\"}\n{\"type\":\"get_state\"}");
    let state = omp.frames.wait(&json!({ "command": "get_state" }));
    assert_holds!(state["data"], { "isStreaming": false, "messageCount": 42 });
}

#[test]
fn follow_ups_can_all_be_heard_at_once() {
    let scratch = Scratch::new();
    let mut omp = held(&scratch);
    omp.ask("set_follow_up_mode", json!({ "mode": "all" }));
    omp.ask("follow_up", json!({ "message": "A" }));
    omp.ask("follow_up", json!({ "message": "B" }));
    omp.release("main");
    let said = column(&omp.event("agent_end")["messages"], "/content/0/text");
    assert_eq!(said, ["First.", "Held.", "A", "B", "Free."]);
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
