//! Cases on how a turn ends, and how the process does.

use fake_omp::shared::scenario::Signal;
use serde_json::{Value, json};

use super::Editor;
use super::updates::{expect_answer, expect_calls, of_kind, said};
use crate::alarm::check::Context;
use crate::client::expect;
use crate::client::{NoPass, Outcome, ensure};

pub(super) async fn answer(_: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let prompt = client.prompt("Greet me.");
    let result = client.result(&prompt).await?;
    let usage = json!({"inputTokens": 200, "outputTokens": 50, "cachedReadTokens": 900});
    expect(
        "a result",
        &result,
        json!({"stopReason": "end_turn", "usage": usage}),
    )?;
    let updates = client.updates(&prompt);
    expect_answer(&updates, "結論：マージ可。\n\nThat is all.")?;
    let thought = said(&updates, "agent_thought_chunk");
    ensure(thought == "Let me see.", "the thought", thought)?;
    let mut ids: Vec<_> = updates
        .iter()
        .filter_map(|update| update.get("messageId"))
        .collect();
    ids.dedup();
    ensure(ids.len() == 1, "one messageId", json!(ids))?;
    let usage = of_kind(&updates, "usage_update").next();
    expect(
        "a usage_update",
        usage.unwrap_or(&Value::Null),
        json!({"used": 1100}),
    )
}

pub(super) async fn provider_failure(
    _: &Context,
    Editor {
        client,
        failed_session,
        ..
    }: &mut Editor,
) -> Outcome {
    client.new_session().await?;
    *failed_session = client.session.clone();
    for (text, shown, reason) in [
        ("Use a bad key.", "401 Incorrect API key", "end_turn"),
        ("Break off.", "Half of it", "end_turn"),
        ("Be filtered.", "I would rather", "refusal"),
    ] {
        let prompt = client.prompt(text);
        let got = said(&client.ends(&prompt, reason).await?, "agent_message_chunk");
        ensure(
            got.starts_with(shown),
            format!("text that begins {shown:?}"),
            got,
        )?;
    }
    Ok(())
}

pub(super) async fn length(_: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    client.new_session().await?;
    let prompt = client.prompt("Stop short.");
    expect_answer(&client.ends(&prompt, "max_tokens").await?, "It was cut of")
}

pub(super) async fn cancel(_: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let chunk = || json!({"sessionUpdate": "agent_message_chunk"});
    let first = client.prompt("Go on for ever.");
    client.update(chunk()).await?;
    client.cancel();
    expect_answer(&client.ends(&first, "cancelled").await?, "For ever and")?;

    let second = client.prompt("Go on once more.");
    client.update(chunk()).await?;
    let third = client.prompt("Ask and wait.");
    client.ends(&second, "cancelled").await?;
    client.asked("session/request_permission").await?;
    client.update(json!({"sessionUpdate": "tool_call"})).await?;
    client.cancel();
    expect_calls(
        &client.ends(&third, "cancelled").await?,
        &["execute pending"],
    )
}

pub(super) async fn stdin_closed(cx: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let prompt = client.prompt("Answer at last.");
    client.update(json!({"status": "failed"})).await?;
    client.process.close_stdin();
    // Before 18.2.3 omp cancels it. The baseline has which of the two a release does.
    if client.result(&prompt).await?["stopReason"] != "cancelled" {
        expect_answer(&client.updates(&prompt), "The last answer.")?;
    }
    super::exits(cx, client, 0).await
}

pub(super) async fn sigterm(cx: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    let prompt = client.prompt("Wait for a signal.");
    client
        .update(json!({"sessionUpdate": "agent_message_chunk"}))
        .await?;
    client
        .process
        .try_signal(Signal::Term)
        .map_err(NoPass::skipped)?;
    client.ends(&prompt, "cancelled").await?;
    super::exits(cx, client, 143).await
}

pub(super) async fn malformed_line(cx: &Context, Editor { client, .. }: &mut Editor) -> Outcome {
    client.process.send("\n");
    client.initialize(json!({})).await?;
    let before = client.frames.len();
    client
        .process
        .send("{\"id\":1,\"method\":\"initialize\"}\n");
    super::exits(cx, client, 0).await?;
    let after = &client.frames[before..];
    ensure(after.is_empty(), "no frame after it", json!(after))
}
