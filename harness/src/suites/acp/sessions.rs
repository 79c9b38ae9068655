//! Cases on the connection and its sessions.

use serde_json::{Value, json};

use super::Editor;
use super::updates::{expect_answer, expect_calls, of_kind, said};
use crate::alarm::check::Context;
use crate::alarm::observation::catalogue::{CATALOGUE, listed};
use crate::client::expect;
use crate::client::frame::{items, text};
use crate::client::{Outcome, ensure};

pub(super) async fn initialize(_: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let result = client
        .initialize(json!({"auth": {"terminal": true}}))
        .await?;
    let capabilities = json!({"loadSession": true, "sessionCapabilities": {"resume": {}}});
    let part = json!({"protocolVersion": 1, "agentCapabilities": capabilities});
    expect("a result", &result, part)?;
    let login = client.call("authenticate", json!({"methodId": "agent"}));
    login.await.map(drop)
}

pub(super) async fn create(cx: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let params = client.opening(&Value::Null);
    let early = client.open("session/new", params).await?;
    ensure(
        early.is_empty(),
        "no update before the session's id",
        json!(early),
    )?;
    let mut updates = client.frames.iter().map(|frame| &frame["params"]["update"]);
    let commands = updates.find_map(|update| update.get("availableCommands"));
    cx.stream(
        CATALOGUE,
        listed("command", commands.unwrap_or(&Value::Null), "name"),
    );
    Ok(())
}

pub(super) async fn load(_: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let params = client.opening(&client.session);
    let history = client.open("session/load", params).await?;
    let prompts = said(&history, "user_message_chunk");
    let both = "Copy the notes.\n\nFrom a file.\n\nnotes.txtRun the commands.";
    ensure(
        prompts == both,
        format!("the prompts {both:?}"),
        format!("{prompts:?}"),
    )?;
    expect_answer(&history, "I will look.They are copied.They have run.")?;
    let calls = of_kind(&history, "tool_call").count();
    ensure(calls == 8, "8 calls in the history", calls)
}

pub(super) async fn options(_: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let id = client.session.clone();
    let sent = client.send(
        "session/set_mode",
        json!({"sessionId": id, "modeId": "plan"}),
    );
    client.result(&sent).await?;
    let changes = json!([{"currentModeId": "plan"}, {"sessionUpdate": "config_option_update"}]);
    expect("updates", &client.updates(&sent).into(), changes)?;
    for (option, value) in [
        ("mode", "default"),
        ("thinking", "off"),
        ("model", "mock/m2"),
    ] {
        let params = json!({"sessionId": id, "configId": option, "value": value});
        let result = client.call("session/set_config_option", params).await?;
        let mut options = items(&result["configOptions"]).iter();
        let set = options
            .find(|it| it["id"] == option)
            .unwrap_or(&Value::Null);
        expect("an option", set, json!({"currentValue": value}))?;
    }
    expect_answer(&client.turn("/model").await?, "Current model: mock/m2")
}

pub(super) async fn errors(cx: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let id = client.session.clone();
    let prefix = json!(text(&id).split('-').next());
    let wrong = [
        (
            "session/set_model",
            json!({"sessionId": id, "modelId": "mock/m1"}),
        ),
        ("authenticate", json!({"methodId": "other"})),
        ("session/new", json!({"cwd": "work", "mcpServers": []})),
        (
            "session/prompt",
            json!({"sessionId": "other", "prompt": []}),
        ),
        (
            "session/set_mode",
            json!({"sessionId": id, "modeId": "other"}),
        ),
        (
            "session/set_config_option",
            json!({"sessionId": id, "configId": "model", "value": "other"}),
        ),
        ("session/load", client.opening(&"other".into())),
    ];
    for (method, params) in wrong {
        let sent = client.send(method, params);
        let error = client.response(&sent).await?["error"].take();
        let is_told = error["code"] == -32603 && error["data"]["details"].is_string();
        ensure(is_told, format!("-32603 with details for {method}"), error)?;
    }
    // The error would quote a part of the id, which is random.
    client.observe(cx);
    let sent = client.send("session/resume", client.opening(&prefix));
    let response = client.response(&sent).await?;
    client.unobserved.clear();
    let not_found = json!({"error": {"code": -32603}});
    expect("a response to the start of an id", &response, not_found)
}

pub(super) async fn stored(
    _: &Context,
    Editor {
        client, sandbox, ..
    }: &mut Editor,
) -> Outcome {
    let folder = sandbox.path("work/other");
    let in_folder = |id: &Value| json!({"sessionId": id, "cwd": folder, "mcpServers": []});
    client
        .open("session/new", json!({"cwd": folder, "mcpServers": []}))
        .await?;
    let original = client.session.clone();
    client.turn("Be brief.").await?;
    let list = client.call("session/list", json!({"cwd": folder})).await?;
    let one = json!({"sessions": [{"sessionId": original, "cwd": folder}]});
    expect("a list", &list, one)?;

    client.open("session/fork", in_folder(&original)).await?;
    let fork = client.session.clone();
    ensure(fork != original, "a new id for the fork", &fork)?;
    expect_answer(
        &client.open("session/load", in_folder(&fork)).await?,
        "Very brief.",
    )?;

    client
        .call("session/close", json!({"sessionId": original}))
        .await?;
    let params = json!({"sessionId": original, "modeId": "default"});
    let sent = client.send("session/set_mode", params);
    let response = client.response(&sent).await?;
    expect(
        "a response for a closed session",
        &response,
        json!({"error": {}}),
    )?;
    let history = client.open("session/resume", in_folder(&original)).await?;
    ensure(history.is_empty(), "no history on a resume", json!(history))
}

/// It loads the session of `acp/provider-failure` and `acp/cancel`.
pub(super) async fn restart(
    cx: &Context,
    Editor {
        client,
        sandbox,
        failed_session,
    }: &mut Editor,
) -> Outcome {
    super::restart(
        cx,
        client,
        sandbox,
        &["acp", "--approval-mode", "always-ask"],
    )?;
    client.initialize(json!({})).await?;
    let params = client.opening(failed_session);
    let history = client.open("session/load", params).await?;
    let prompts = of_kind(&history, "user_message_chunk").count();
    ensure(prompts == 6, "6 prompts in the history", prompts)?;
    expect_answer(&history, "")?;
    expect_calls(&history, &["execute failed"])
}
