//! Bad input, refusals, and what real omp does only most of the time.

use std::io::Write;
use std::process::Stdio;

use rstest::rstest;
use serde_json::{Value, json};

use super::inbox::assert_holds;
use super::omp::{self, Omp};
use crate::support::Scratch;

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

#[rstest]
#[case::too_deep(&"[".repeat(100_000), None, "Failed to parse command")]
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
    let mut omp = Omp::open(&scratch, "");
    omp.write(line);
    let reply = omp.frames.wait(&json!({ "success": false }));
    assert_eq!(reply["id"].as_str(), id);
    assert!(omp::text(&reply["error"]).contains(error), "{reply}");
    assert_holds!(omp.state(), { "messageCount": 0 });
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

#[test]
fn an_exported_page_keeps_text_as_text() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(
        &scratch,
        "reply = [{ text = 'There is <nothing> to say.' }]",
    );
    omp.prompt("Go");
    let path = omp::text(&omp.ask("export_html", json!({}))["path"]);
    let page = std::fs::read_to_string(scratch.path("work").join(path)).unwrap();
    assert!(page.contains("&lt;nothing>"), "{page}");
}

#[test]
fn a_clients_command_gives_the_scenarios_result_and_runs_nothing() {
    let scratch = Scratch::new();
    let scenario = r#"bash = [{ command = "touch ran; exit 3", result = "é\nb", exit_code = 3 }]"#;
    let result =
        Omp::open(&scratch, scenario).ask("bash", json!({ "command": "touch ran; exit 3" }));
    assert_holds!(result, { "output": "é\nb", "exitCode": 3, "totalLines": 2, "totalBytes": 4 });
    assert!(!scratch.path("work/ran").exists());
}

#[test]
fn of_two_local_commands_only_the_extensions_has_a_result() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "local-command");
    omp.ask("prompt", json!({ "message": "/session" }));
    omp.ask("prompt", json!({ "message": "/local" }));
    assert_holds!(omp.event("prompt_result"), { "id": "r2", "agentInvoked": false, "status": "completed", "sessionSettled": true });
}

/// It is no case of the alarm, since on real omp a last `turn_end` races with the exit.
#[test]
fn the_end_of_stdin_fails_a_call_that_waits_for_approval_and_begins_no_turn() {
    let scratch = Scratch::new();
    let scenario = "settings.approval_mode = 'always-ask'
        reply = [{ tool = { name = 'bash', args.command = 'make' } }, { text = 'Too late.' }]";
    let mut omp = Omp::open(&scratch, scenario);
    omp.ask("prompt", json!({ "message": "Go" }));
    omp.frames.through(&json!({ "method": "select" }));
    let mut frames = omp.finish().frames;
    frames.retain(|frame| frame["type"] != "extension_ui_request");
    let error =
        json!([{ "text": "RPC client disconnected before extension UI response completed" }]);
    assert_holds!(frames, [{ "result": { "content": error } }, {}, { "message": { "role": "toolResult" } }]);
}

/// It is no case of the alarm, since real omp may still abort a call that has only just begun.
#[test]
fn after_the_end_of_stdin_nothing_more_is_heard_of_a_call() {
    let scratch = Scratch::new();
    let scenario =
        "reply = [{ tool = { name = 'bash', args.command = 'make', takes_ms = 30_000 } }]";
    let mut omp = Omp::open(&scratch, scenario);
    omp.ask("prompt", json!({ "message": "Go" }));
    omp.frames
        .through(&json!({ "type": "tool_execution_start" }));
    assert_holds!(omp.finish().frames, [{ "method": "setWidget" }]);
}

/// It is no case of the alarm, since on real omp the failure races with `agent_start`.
#[test]
fn a_second_prompt_in_the_same_write_is_acknowledged_and_then_fails() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, "reply = [{ text = 'Done.', repeat = true }]");
    let [first, second] =
        ["1", "2"].map(|id| json!({ "id": id, "type": "prompt", "message": "Hi" }));
    omp.write(format!("{first}\n{second}"));
    let responses = [(); 2].map(|()| omp.frames.wait(&json!({ "id": "2", "command": "prompt" })));
    assert_holds!(responses, [{ "success": true }, { "success": false }]);
}
