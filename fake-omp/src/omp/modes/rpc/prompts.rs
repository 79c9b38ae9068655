//! What becomes of a prompt: a run of the main agent, a queued message, or a slash command.

use std::rc::Rc;

use super::command::{Address, Prompt};
use super::frame::{Answer, DONE, Frame};
use super::server::Server;
use super::state;
use crate::omp::engine::{Queue, start};
use crate::shared::host_script::{Command as SlashCommand, Dialog};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{PROMPT_RESULTS, SLASH_COMMANDS};

const BUSY: &str = "Agent is already processing. Use steer() or followUp() to queue messages, or wait for completion.";

/// Returns the reply that is still to be sent, if any.
pub(super) async fn accept(server: &Rc<Server>, from: &Address, prompt: Prompt) -> Option<Answer> {
    let local = slash_command(server, &prompt.message);
    if let Some(text) = local.as_ref().and_then(|local| local.output.as_ref()) {
        server.client.send(&Frame::CommandOutput { text });
        return Some(Ok(object! {"agentInvoked": false}.into()));
    }
    let name = slash_name(&prompt.message).filter(|_| local.is_none());
    if let Some(name @ "model") = name {
        return Some(model_command(server, from, prompt.message[name.len() + 1..].trim()).await);
    } else if let Some(name) = name.filter(|name| server.world.release.knows(SLASH_COMMANDS, name))
    {
        return server
            .refuse(from, &format!("omp's own command /{name}"))
            .await;
    }
    server.replies.send(from, DONE);
    begin_run(server, from, prompt);
    None
}

/// Acts on a prompt that has been acknowledged.
pub(super) fn begin_run(server: &Rc<Server>, from: &Address, prompt: Prompt) {
    let (main, results) = (server.subagents.main(), &server.client.results);
    let images = prompt.images.unwrap_or_default();
    if let Some(local) = slash_command(server, &prompt.message).filter(|it| it.output.is_none()) {
        start(run_extension_command(
            Rc::clone(server),
            local.dialog,
            from.id.clone(),
        ));
    } else if !main.activity.is_streaming() {
        if server.piped.get() {
            return;
        }
        results.expect(&from.id);
        start(async move { main.prompt(&prompt.message, images).await });
    } else if let Some(behavior) = prompt.streaming_behavior {
        results.expect_once_drained(&from.id);
        let queue = if behavior == "steer" {
            Queue::Steering
        } else {
            Queue::FollowUp
        };
        main.queue(&prompt.message, images, queue);
    } else {
        results.conclude(&from.id, Some(BUSY));
        // A second reply under the same id.
        server.replies.send(from, Err(BUSY.into()));
    }
}

/// `/model`, which names the model or changes it to one that is `wanted` by its exact name.
async fn model_command(server: &Server, from: &Address, wanted: &str) -> Answer {
    let (main, client) = (server.subagents.main(), &server.client);
    let mut models = server.world.models().into_iter();
    if wanted.is_empty() {
        let text = &format!("Current model: {}", main.models.current());
        client.send(&Frame::CommandOutput { text });
    } else if let Some(model) = models.find(|it| it.id == wanted || it.to_string() == wanted) {
        let text = &format!("Model set to {model}.");
        let model = state::set_model(server, Some(model.provider), Some(model.id))?;
        client.send(&Frame::CommandOutput { text });
        client.send(&Frame::SessionInfoUpdate {
            title: server
                .subagents
                .main()
                .session
                .borrow()
                .title()
                .map(String::from),
            session_id: main.session.borrow().id.clone(),
        });
        client.send(&Frame::ConfigUpdate { model });
    } else {
        let what = format!("/model with {wanted:?}, which is not the name of a model,");
        return server.refuse(from, &what).await;
    }
    Ok(object! {"agentInvoked": false}.into())
}

fn slash_name(message: &str) -> Option<&str> {
    message.strip_prefix('/')?.split([' ', '\n']).next()
}

fn slash_command(server: &Server, message: &str) -> Option<SlashCommand> {
    let name = slash_name(message)?;
    let host = server.world.host.borrow();
    host.command
        .iter()
        .find(|command| command.name == name)
        .cloned()
}

/// Opens each dialog in turn, and reports its answer in a notice.
async fn run_extension_command(server: Rc<Server>, dialogs: Vec<Dialog>, id: Json) {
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
        client.notify(
            &format!("Answered: {}", answer.unwrap_or(&Json::Null)),
            "info",
        );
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
pub(super) fn commands(server: &Server) -> Vec<Object> {
    let describe = |command: &SlashCommand| {
        let source = if command.output.is_some() {
            "builtin"
        } else {
            "extension"
        };
        object! {"name": &command.name, "description": "From the scenario", "source": source}
    };
    server
        .world
        .host
        .borrow()
        .command
        .iter()
        .map(describe)
        .collect()
}

pub(super) fn announce_commands(server: &Server) {
    let commands = &commands(server);
    server
        .client
        .send(&Frame::AvailableCommandsUpdate { commands });
}
