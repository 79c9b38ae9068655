//! A prompt, from its request to its result.

use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;

use super::client::AcpClient;
use super::connection::{ClientRequest, MethodError, not_an_object, shown};
use super::frame::{Chunk, Update};
use super::session::OpenSession;
use crate::omp::engine::slash::{BuiltinCommand, invoked_skill};
use crate::omp::engine::start;
use crate::omp::message::{Assistant, StopReason, Usage};
use crate::omp::world::Thrown;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::ACP_BUSY_CODE;

const BUSY: &str = "Agent is already processing. Wait for it to finish.";
const BUSY_CODE: i32 = -32003;

/// A prompt that has no result yet.
pub(super) struct Turn {
    pub(super) request: ClientRequest,
}

/// The result of a prompt that ends now, with what has been used since it began.
pub(super) fn result(session: &OpenSession, stop_reason: &str) -> Object {
    let used = catch_up(session);
    let some = |tokens: u64| Some(tokens).filter(|&tokens| tokens > 0);
    let usage = some(used.total_tokens).map(|total| {
        object! {
            "inputTokens": used.input,
            "outputTokens": used.output,
            "totalTokens": total,
            "cachedReadTokens": some(used.cache_read),
            "cachedWriteTokens": some(used.cache_write),
        }
    });
    object! {"stopReason": stop_reason, "usage": usage}
}

fn catch_up(session: &OpenSession) -> Usage {
    let mut spent = session.client.spent.get();
    let used = spent.catch_up(&session.agent().session.borrow());
    session.client.spent.set(spent);
    used
}

/// Starts a turn, in place of any that is under way. Only a slash command has a result at once.
pub(super) async fn accept(
    session: &Rc<OpenSession>,
    request: &ClientRequest,
    blocks: &Json,
) -> Result<Option<Object>, MethodError> {
    session.cancel().await;
    let (client, agent) = (&session.client, session.agent());
    let (text, images) = flatten(blocks)?;
    let turn = Turn {
        request: request.clone(),
    };
    catch_up(session);
    let skill = invoked_skill(&client.world, &client.cwd, &text).await;
    if let Some(builtin) = BuiltinCommand::in_prompt(&client.world, &text) {
        if !builtin.is_model() || !builtin.arguments.is_empty() {
            return client.connection.refuse(&builtin.refusal()).await;
        }
        let model = agent.models.current();
        say(client, &format!("Current model: {model}"));
        return Ok(Some(result(session, "end_turn")));
    } else if session.is_planning.get() {
        return client.connection.refuse("a prompt in plan mode").await;
    } else if agent.activity.is_streaming() {
        // The result of a background job has woken the agent, and the client was not told.
        return Err(if client.world.release.has(ACP_BUSY_CODE) {
            MethodError {
                code: BUSY_CODE,
                message: BUSY,
                data: Some(object! {"reason": "session_busy", "hint": "steer|followUp|wait"}),
            }
        } else {
            BUSY.to_owned().into()
        });
    }
    client.turn.replace(Some(turn));
    start(async move {
        match skill {
            Some(skill) => agent.prompt_skill(&skill).await,
            None => agent.prompt(&text, images).await,
        }
    });
    Ok(None)
}

/// The text and the images that omp makes of a prompt's blocks.
fn flatten(blocks: &Json) -> Result<(String, Vec<Json>), Thrown> {
    if matches!(blocks, Json::Undefined | Json::Null) {
        return Err(not_an_object(blocks, "block of prompt"));
    }
    let image = |data: &Json, of: &Json| {
        Json::from(object! {"type": "image", "data": data, "mimeType": &of["mimeType"]})
    };
    let string = |value: &Json| value.as_str().map(String::from);
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in blocks.items() {
        let resource = &block["resource"];
        match block["type"].as_str().unwrap_or_default() {
            "text" => texts.push(string(&block["text"]).unwrap_or_default()),
            "image" => images.push(image(&block["data"], block)),
            "resource" if !resource["text"].is_undefined() => {
                texts.push(string(&resource["text"]).unwrap_or_default());
            }
            "resource" if shown(&resource["mimeType"]).starts_with("image/") => {
                images.push(image(&resource["blob"], resource));
            }
            "resource" => texts.push(format!("[embedded resource: {}]", shown(&resource["uri"]))),
            "resource_link" => {
                let names = ["title", "name", "uri"].iter();
                texts.extend(names.filter_map(|name| string(&block[*name])).take(1));
            }
            "audio" => texts.push("[audio omitted]".into()),
            _ => {}
        }
    }
    Ok((texts.join("\n\n").trim().into(), images))
}

/// Ends the turn, now that the agent has ended with this reply.
pub(super) fn finish(session: &OpenSession, last: Option<&Assistant>) {
    let client = &session.client;
    let Some(turn) = client.turn.take() else {
        return;
    };
    // A provider's failure is no error to the client: its text comes as if the model had said it.
    let failed = last.filter(|last| last.stop_reason == StopReason::Error);
    if let Some(error) = failed.and_then(Assistant::error_message) {
        say(client, error);
    }
    let result = result(session, last.map_or("end_turn", stop_reason));
    let spent = client.spent.get();
    let cost = (spent.cost > 0.0).then(|| object! {"amount": spent.cost, "currency": "USD"});
    client.update(Update::Usage {
        size: session.agent().models.abilities().context_window,
        used: spent.context_tokens,
        cost,
    });
    let updated_at = client.world.clock.iso().into();
    client.update(Update::SessionInfo { updated_at });
    client.connection.respond(&turn.request, Ok(result));
}

/// Sends omp's own words as a message of the agent.
fn say(client: &AcpClient, text: &str) {
    let message_id = client.new_message_id();
    client.update(Update::AgentMessageChunk(Chunk::text(text, &message_id)));
}

fn stop_reason(last: &Assistant) -> &'static str {
    // omp goes by the error's words, so `connection refused` counts as a refusal too.
    static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?i-u)content[_ ]?filter|refusal|refused").expect("it is a pattern")
    });
    match last.stop_reason {
        StopReason::Aborted => "cancelled",
        StopReason::Length => "max_tokens",
        StopReason::Error if REFUSAL.is_match(last.error_message().unwrap_or_default()) => {
            "refusal"
        }
        StopReason::Error | StopReason::Stop | StopReason::ToolUse => "end_turn",
    }
}
