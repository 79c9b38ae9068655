//! The commands that start, join or stop a run of the main agent, and slash commands.

use std::rc::Rc;

use serde::Deserialize;

use super::commands::{Command, Replied};
use super::frame::{CommandResult, DONE, Frame};
use super::request::parse;
use super::server::RpcServer;
use super::state;
use crate::omp::engine::{Queue, start};
use crate::shared::host_script::{Command as SlashCommand, Dialog};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{ENDS_BEFORE_ABORT_REPLY, PROMPT_RESULTS, SLASH_COMMANDS};

const BUSY: &str = "Agent is already processing. Use steer() or followUp() to queue messages, or wait for completion.";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PromptFields {
    message: String,
    images: Option<Vec<Json>>,
    streaming_behavior: Option<String>,
}

pub(super) fn is_prompt(line: &Json) -> bool {
    line["type"] == "prompt" && line["message"].as_str().is_some()
}

pub(super) async fn accept(command: &Command) -> Replied {
    let (server, prompt): (_, PromptFields) = (&command.server, parse(&command.fields)?);
    let scripted = slash_command(server, &prompt.message);
    let name = slash_name(&prompt.message).filter(|_| scripted.is_none());
    if let Some(text) = &scripted.and_then(|scripted| scripted.output) {
        server.client.send(&Frame::CommandOutput { text });
    } else if let Some(name @ "model") = name {
        model_command(command, prompt.message[name.len() + 1..].trim()).await;
    } else if let Some(name) = name
        && server.world.release.knows(SLASH_COMMANDS, name)
    {
        return command.refuse(&format!("omp's own command /{name}")).await;
    } else {
        command.reply(DONE);
        return begin_run(command, prompt);
    }
    command.reply(Ok(object! {"agentInvoked": false}.into()));
    Ok(())
}

pub(super) async fn queue(command: &Command, queue: Queue) -> Replied {
    let prompt: PromptFields = parse(&command.fields)?;
    command.reply(DONE);
    let images = prompt.images.unwrap_or_default();
    command.main.queue(&prompt.message, images, queue);
    Ok(())
}

pub(super) async fn abort(command: &Command) -> Replied {
    if let Some(end) = stop_run(command).await {
        command.server.client.send(&end);
    }
    Ok(())
}

pub(super) async fn abort_and_prompt(command: &Command) -> Replied {
    let (client, prompt) = (&command.server.client, parse(&command.fields)?);
    // An `agent_end` that is still to come is lost to the new run.
    stop_run(command).await;
    if client.world.release.has(PROMPT_RESULTS) {
        client.results.flush_before_run(|frame| client.send(frame));
    }
    begin_run(command, prompt)
}

/// Stops the run, and replies. Returns its `agent_end` if this release has not sent that yet.
async fn stop_run(command: &Command) -> Option<Json> {
    let client = &command.server.client;
    let holds_end = !client.world.release.has(ENDS_BEFORE_ABORT_REPLY);
    client
        .held_end
        .replace(holds_end.then_some(Json::Undefined));
    command.main.abort().await;
    command.reply(DONE);
    client.held_end.take().filter(|end| !end.is_undefined())
}

/// Acts on a prompt that has been acknowledged. An error is a second reply under the same id.
fn begin_run(Command { server, from, .. }: &Command, prompt: PromptFields) -> Replied {
    let (main, results) = (server.subagents.main(), &server.client.results);
    let images = prompt.images.unwrap_or_default();
    if let Some(local) = slash_command(server, &prompt.message).filter(|it| it.output.is_none()) {
        let (server, id) = (Rc::clone(server), from.id.clone());
        start(run_extension_command(server, local.dialog, id));
    } else if !main.activity.is_streaming() {
        if server.piped.get() {
            return Ok(());
        }
        results.expect(&from.id);
        start(async move { main.prompt(&prompt.message, images).await });
    } else if let Some(behavior) = prompt.streaming_behavior {
        results.expect_once_drained(&from.id);
        let queue = match behavior.as_str() {
            "steer" => Queue::Steering,
            _ => Queue::FollowUp,
        };
        main.queue(&prompt.message, images, queue);
    } else {
        results.conclude(&from.id, Some(BUSY));
        return Err(BUSY.into());
    }
    Ok(())
}

/// `/model`, which names the model or changes it to one that is `wanted` by its exact name.
async fn model_command(command: &Command, wanted: &str) {
    let Command { server, main, .. } = command;
    let client = &server.client;
    let mut models = server.world.models().into_iter();
    if wanted.is_empty() {
        let text = &format!("Current model: {}", main.models.current());
        client.send(&Frame::CommandOutput { text });
    } else if let Some(model) = models.find(|it| it.id == wanted || it.to_string() == wanted) {
        let text = &format!("Model set to {model}.");
        let model = state::choose_model(command, model);
        client.send(&Frame::CommandOutput { text });
        client.send(&Frame::SessionInfoUpdate {
            title: main.session.borrow().title().map(String::from),
            session_id: main.session.borrow().id.clone(),
        });
        client.send(&Frame::ConfigUpdate { model });
    } else {
        let what = format!("/model with {wanted:?}, which is not the name of a model,");
        command.refuse(&what).await
    }
}

fn slash_name(message: &str) -> Option<&str> {
    message.strip_prefix('/')?.split([' ', '\n']).next()
}

fn slash_command(server: &RpcServer, message: &str) -> Option<SlashCommand> {
    let name = slash_name(message)?;
    let host = server.world.host.borrow();
    host.command.iter().find(|it| it.name == name).cloned()
}

/// Opens each dialog in turn, and reports its answer in a notice.
async fn run_extension_command(server: Rc<RpcServer>, dialogs: Vec<Dialog>, id: Json) {
    let client = &server.client;
    for dialog in dialogs {
        let Json::Object(dialog) = Json::of(&dialog) else {
            continue;
        };
        let Some(response) = client.ask(dialog).await else {
            return;
        };
        let given = [&response["value"], &response["confirmed"]];
        let answer = given.into_iter().find(|answer| !answer.is_undefined());
        let text = format!("Answered: {}", answer.unwrap_or(&Json::Null));
        client.notify(&text, "info");
    }
    if server.world.release.has(PROMPT_RESULTS) {
        return client.results.conclude(&id, None);
    }
    client.send(&Frame::PromptResult {
        id: &id,
        agent_invoked: false,
        status: None,
        session_settled: None,
        error: None,
    });
}

/// The scenario's slash commands. omp's own are refused.
fn commands(server: &RpcServer) -> Vec<Object> {
    let describe = |command: &SlashCommand| {
        let source = command.output.as_ref().map_or("extension", |_| "builtin");
        object! {"name": &command.name, "description": "From the scenario", "source": source}
    };
    let host = server.world.host.borrow();
    host.command.iter().map(describe).collect()
}

pub(super) fn list_commands(command: &Command) -> CommandResult {
    Ok(object! {"commands": commands(&command.server)}.into())
}

pub(super) fn announce_commands(server: &RpcServer) {
    let commands = &commands(server);
    server
        .client
        .send(&Frame::AvailableCommandsUpdate { commands });
}
