//! Cases on tool calls, and on what omp asks of the client for them.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use super::Editor;
use super::updates::{expect_answer, expect_calls, expect_output, of_kind};
use crate::alarm::check::Context;
use crate::client::acp::{AcpClient, PERMISSION, chosen};
use crate::client::expect;
use crate::client::frame::text;
use crate::client::{Outcome, ensure};
use crate::host::process::TimedOut;
use crate::host::sandbox::Sandbox;

pub(super) async fn background_subagent(
    cx: &Context,
    Editor {
        client, sandbox, ..
    }: &mut Editor,
) -> Outcome {
    const LATE: &str = "The late answer.";
    let updates = client.turn("Delegate it.").await?;
    expect_calls(&updates, &["other completed"])?;
    expect_answer(&updates, "It is on its way.")?;
    sandbox.release("early")?;
    sandbox.held("woken").await?;
    let busy = client.prompt("Are you there?");
    let response = client.response(&busy).await?;
    sandbox.release("woken")?;
    expect(
        "a response while the result is heard",
        &response,
        json!({"error": {}}),
    )?;
    saved(cx, sandbox, LATE).await?;
    client.initialize(json!({})).await?;
    expect_answer(&client.updates(&busy), "")
}

/// Waits until the session's transcript has this text, of which the client is told nothing.
async fn saved(cx: &Context, sandbox: &Sandbox, wanted: &str) -> Outcome {
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = sandbox.path("home/.omp/agent/sessions");
    let is_saved = || {
        let files = entries(folders.clone()).flat_map(|folder| entries(folder.path()));
        let mut texts = files.flat_map(|file| fs::read_to_string(file.path()));
        texts.any(|text| text.contains(wanted))
    };
    while !is_saved() {
        if cx.is_late() {
            return Err(TimedOut(cx.limit).into());
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}

pub(super) async fn own_tools(cx: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    client.new_session().await?;
    let blocks = json!([
        {"type": "text", "text": "Copy the notes."},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "From a file."}},
        {"type": "resource_link", "uri": "file:///notes.txt", "name": "notes.txt"},
    ]);
    cx.given(blocks.clone());
    let params = json!({"sessionId": client.session, "prompt": blocks});
    let prompt = client.send("session/prompt", params);
    let updates = client.ends(&prompt, "end_turn").await?;
    expect_calls(
        &updates,
        &["read completed", "read failed", "edit completed"],
    )?;
    expect_output(&updates, "On the disk.")?;
    let id = |chunk: Option<&Value>| chunk.map(|chunk| chunk["messageId"].clone());
    let chunks = || of_kind(&updates, "agent_message_chunk");
    let (narration, answer) = (id(chunks().next()), id(chunks().last()));
    ensure(
        narration != answer,
        "a new messageId for the answer",
        json!(answer),
    )
}

pub(super) async fn permission(cx: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let prompt = client.prompt("Run the commands.");
    let cancelled = json!({"outcome": {"outcome": "cancelled"}});
    let answers = [
        chosen("allow_once"),
        chosen("reject_once"),
        cancelled,
        chosen("allow_always"),
    ];
    for (number, answer) in answers.into_iter().enumerate() {
        let request = client.asked(PERMISSION).await?;
        let announced = of_kind(&client.updates(&prompt), "tool_call").count();
        client.answer(&request, answer);
        // So omp's ids collide with those of a client that counts too.
        expect("a request", &request, json!({"id": number}))?;
        ensure(
            announced == number,
            "the request before its tool_call",
            "the tool_call first",
        )?;
    }
    let updates = client.ends(&prompt, "end_turn").await?;
    let (ran, failed) = ("execute completed", "execute failed");
    expect_calls(&updates, &[ran, failed, failed, ran, failed])?;
    cx.of_wording(expect_output(&updates, "rejected by user"))?;
    cx.of_wording(expect_output(&updates, "exited with code 3"))
}

pub(super) async fn plan(_: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let updates = client.turn("Make a plan.").await?;
    let plan = |status| json!({"entries": [{"content": "Read the diff", "status": status}]});
    let plans = of_kind(&updates, "plan").cloned().collect();
    expect(
        "plans",
        &plans,
        json!([plan("in_progress"), plan("completed")]),
    )
}

pub(super) async fn awaited_subagent(cx: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let updates = client.turn("Have it counted.").await?;
    expect_calls(&updates, &["other completed"])?;
    let result = r#"<task-result id="Later" agent="task" status="completed""#;
    cx.of_wording(expect_output(&updates, result))
}

pub(super) async fn client_files(
    _: &Context,
    Editor {
        client, sandbox, ..
    }: &mut Editor,
) -> Outcome {
    let files = json!({"readTextFile": true, "writeTextFile": true});
    client
        .initialize(json!({"fs": files, "terminal": true}))
        .await?;
    client.new_session().await?;
    let prompt = client.prompt("Use my editor.");
    let unsaved = json!({"content": "In the editor.\n"});
    let read = client.serve("fs/read_text_file", unsaved).await?;
    let written = client.serve("fs/write_text_file", json!({})).await?;
    let updates = client.ends(&prompt, "end_turn").await?;
    let [notes, buffer] = ["work/notes.txt", "work/buffer.txt"].map(|it| sandbox.path(it));
    expect("a read", &read, json!({"path": notes}))?;
    expect(
        "a write",
        &written,
        json!({"path": buffer, "content": "Not saved.\n"}),
    )?;
    expect_output(&updates, "In the editor.")?;
    ensure(!buffer.exists(), "no file written by omp itself", "one")
}

pub(super) async fn client_terminal(
    _: &Context,
    Editor {
        client, sandbox, ..
    }: &mut Editor,
) -> Outcome {
    let prompt = client.prompt("Use my terminal.");
    client.serve(PERMISSION, chosen("allow_always")).await?;
    let (launch, exit) = start_command(client, "first").await?;
    client.answer(&exit, json!({"exitCode": 0}));
    // omp may ask for the output once more before it sees the exit.
    loop {
        let request = terminal_request(client).await?;
        if request["method"] == "terminal/release" {
            break client.answer(&request, json!({}));
        }
        client.answer(&request, output());
    }
    start_command(client, "second").await?;
    client.cancel();
    while terminal_request(client).await?["method"] != "terminal/kill" {}
    client.serve("terminal/release", json!({})).await?;
    let updates = client.ends(&prompt, "cancelled").await?;
    let other = sandbox.path("work/other");
    expect(
        "a command",
        &launch,
        json!({"args": ["-l", "-c", "echo built"], "cwd": other}),
    )?;
    expect_calls(&updates, &["execute completed", "execute pending"])?;
    expect_output(&updates, text(&output()["output"]))
}

/// omp's next request about a terminal, whatever its method.
async fn terminal_request(client: &mut AcpClient) -> Outcome<Value> {
    let is_one = |frame: &Value| frame["params"].get("terminalId").is_some();
    client
        .next_frame("a request about a terminal", is_one)
        .await
}

fn output() -> Value {
    json!({"output": "From the terminal.\n", "truncated": false})
}

/// Serves a command until omp has shown its output so far. Gives what it is to run, and the request
/// that waits for its exit.
async fn start_command(client: &mut AcpClient, id: &str) -> Outcome<(Value, Value)> {
    let launch = client
        .serve("terminal/create", json!({"terminalId": id}))
        .await?;
    let exit = client.asked("terminal/wait_for_exit").await?;
    client.serve("terminal/output", output()).await?;
    let shown = json!({"content": [{"text": output()["output"]}], "details": {"terminalId": id}});
    client.update(json!({"rawOutput": shown})).await?;
    Ok((launch, exit))
}

pub(super) async fn always_ask(_: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    expect_calls(&client.turn("Write unasked.").await?, &["edit failed"])
}

pub(super) async fn auto_approve(
    cx: &Context,
    Editor {
        client, sandbox, ..
    }: &mut Editor,
) -> Outcome {
    super::restart(cx, client, sandbox, &["--mode", "acp", "--auto-approve"])?;
    // This also shows that a session needs no `initialize`.
    client.new_session().await?;
    expect_calls(
        &client.turn("Run it unasked.").await?,
        &["execute completed"],
    )
}
