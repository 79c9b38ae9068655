//! The seed, the journal, and all that the fake refuses.

use std::fs;

use ompkit_harness::host::process::Exit;
use rstest::rstest;
use serde_json::{Value, json};

use super::{PERMISSION, TestEditor, chosen, command};
use crate::rpc::inbox::assert_holds;
use crate::support::Scratch;

const TWO_COMMANDS: &str = r#"reply = [
    { tool = { name = "bash", args = { command = "touch ran" }, result = "Ran." }, repeat = 2 },
    { text = "Done." },
]"#;

/// One call, and then an answer.
fn calling(name: &str, args: &str) -> String {
    format!("reply = [{{ tool = {{ name = '{name}', args = {args} }} }}, {{ text = 'Done.' }}]")
}

async fn with_terminal(scratch: &Scratch, exit: Value, truncated: bool) -> TestEditor {
    let scenario = calling("bash", "{ command = 'make' }");
    let mut client = TestEditor::start(scratch, command(scratch, &scenario));
    client.initialize(json!({"terminal": true})).await;
    client.new_session().await;
    client.answers = json!({
        PERMISSION: chosen("allow_once"),
        "terminal/create": {"result": {"terminalId": "t"}},
        "terminal/wait_for_exit": {"result": exit},
        "terminal/output": {"result": {"output": "Made.", "truncated": truncated}},
        "terminal/release": {"result": {}},
    });
    client
}

#[tokio::test]
async fn a_seed_gives_the_same_frames_and_the_journal_has_each_request() {
    let (scratch, mut runs) = (Scratch::new(), Vec::new());
    for _ in 0..2 {
        let mut command = command(&scratch, TWO_COMMANDS);
        command.env("FAKE_OMP_SEED", "7");
        command.env("FAKE_OMP_JOURNAL", scratch.write("journal", ""));
        let mut client = TestEditor::start(&scratch, command);
        client.answers[PERMISSION] = chosen("allow_always");
        client.new_session().await;
        client.prompt("Go").await;
        client.close().await;
        runs.push(client.frames.clone());
    }
    assert_eq!(runs[0], runs[1]);
    let journal = fs::read_to_string(scratch.path("journal")).unwrap();
    let lines: Vec<_> = journal
        .lines()
        .map(|line| line.parse::<Value>().unwrap())
        .collect();
    assert_holds!(lines, [
        {"argv": ["acp"]},
        {"command": {"method": "session/new"}},
        {"command": {"params": {"prompt": [{"text": "Go"}]}}},
        {"command": chosen("allow_always")},
    ]);
}

/// The request has failed, so that its sender does not wait, and the fake has named the cause.
async fn assert_refused(mut client: TestEditor, response: Value, name: &str) {
    let details = response["error"]["data"]["details"].as_str();
    assert!(
        details.unwrap_or_default().starts_with("fake-omp"),
        "{response}"
    );
    let (exit, stderr) = client.ended().await;
    assert_eq!(exit, Exit::Code(2));
    assert!(
        stderr.contains(name) && stderr.contains("ompkit run"),
        "{stderr}"
    );
}

#[rstest]
#[case("_omp/usage", json!({}), "_omp/usage")]
#[case("session/new", json!({"cwd": std::env::temp_dir(), "mcpServers": [{"name": "mine"}]}), "MCP server `mine`")]
#[case("session/fork", json!({"cwd": std::env::temp_dir()}), "another folder")]
#[case("session/prompt", json!({"prompt": [{"type": "text", "text": "/compact"}]}), "/compact")]
#[tokio::test]
async fn a_request_that_is_not_played_is_refused(
    #[case] method: &str,
    #[case] mut params: Value,
    #[case] name: &str,
) {
    let scratch = Scratch::new();
    let mut client = TestEditor::open(&scratch, "plain").await;
    params["sessionId"] = client.session.clone();
    let response = client.call(method, params).await;
    assert_refused(client, response, name).await;
}

#[rstest]
#[case::plan_mode("plain".into(), "plan", "plan mode")]
#[case::deletion(
    calling("edit", r#"{ input = "[a.rs#1234]\nREM" }"#),
    "default",
    "deletes or moves"
)]
#[case::own_url(
    calling("write", "{ path = 'agent://a', content = '' }"),
    "default",
    "own URLs"
)]
#[case::form(format!("settings.approval.mine = 'prompt'\n{}", calling("mine", "{}, result = ''")), "default", "the form")]
#[case::by_the_engine(
    calling("task", "{ tasks = [{ task = 'A' }] }"),
    "default",
    "task.maxConcurrency"
)]
#[tokio::test]
async fn a_turn_that_is_not_played_is_refused(
    #[case] scenario: String,
    #[case] mode: &str,
    #[case] name: &str,
) {
    let scratch = Scratch::new();
    scratch.write("work/.omp/config.yml", "task: { maxConcurrency: 1 }");
    let mut client = TestEditor::start(&scratch, command(&scratch, &scenario));
    client
        .initialize(json!({"elicitation": {"form": {}}}))
        .await;
    client.new_session().await;
    let params = json!({"sessionId": client.session, "modeId": mode});
    client.call("session/set_mode", params).await;
    let response = client.prompt("Go").await;
    assert_refused(client, response, name).await;
}

#[rstest]
#[case::truncated(json!({"exitCode": 0}), true, "truncated")]
#[case::no_status(json!({}), false, "neither an `exitCode`")]
#[tokio::test]
async fn a_terminal_that_is_not_played_is_refused(
    #[case] exit: Value,
    #[case] truncated: bool,
    #[case] name: &str,
) {
    let scratch = Scratch::new();
    let mut client = with_terminal(&scratch, exit, truncated).await;
    let response = client.prompt("Go").await;
    assert_refused(client, response, name).await;
}

#[tokio::test]
async fn a_subagents_name_from_another_session_is_refused() {
    let scenario = calling("task", "{ tasks = [{ name = 'Twin', task = 'Count.' }] }")
        + "\nchild = [{ name = '*', reply = [{ cut = 'hang' }] }]";
    let scratch = Scratch::new();
    let mut client = TestEditor::open(&scratch, &scenario).await;
    assert_holds!(client.prompt("Go").await, {"result": {}});
    client.new_session().await;
    let response = client.prompt("Go").await;
    assert_refused(client, response, "`Twin`").await;
}

#[tokio::test]
async fn the_settings_of_another_folder_are_refused() {
    let scratch = Scratch::new();
    scratch.write("other/.omp/config.yml", "retry: { enabled: false }");
    let mut client = TestEditor::open(&scratch, "plain").await;
    let params = json!({"cwd": scratch.path("other"), "mcpServers": []});
    let response = client.call("session/new", params).await;
    let file = scratch.path("other").join(".omp/config.yml");
    assert_refused(client, response, file.to_str().unwrap()).await;
}
