//! What becomes of a prompt: a run of the main agent, a queued message, or a slash command.

use std::rc::Rc;

use super::client::Client;
use super::command::{Address, Prompt};
use super::frame::{Answer, DONE, Frame};
use super::server::Server;
use crate::engine::{Queue, start};
use crate::host_script::{Command as SlashCommand, Dialog};
use crate::json::{Json, Object, object};

const BUSY: &str = "Agent is already processing.";

/// Returns the reply that is still to be sent, if any.
pub(super) fn accept(server: &Server, from: &Address, prompt: Prompt) -> Option<Answer> {
    let local = slash_command(server, &prompt.message);
    if let Some(text) = local.as_ref().and_then(|local| local.output.as_ref()) {
        server.client.send(&Frame::CommandOutput { text });
        return Some(Ok(object! {"agentInvoked": false}.into()));
    }
    server.replies.send(from, DONE);
    let main = server.subagents.main();
    match (local, prompt.streaming_behavior.as_deref()) {
        (Some(local), _) => {
            start(run_extension_command(
                Rc::clone(&server.client),
                local.dialog,
                from.id.clone(),
            ));
        }
        _ if !main.is_streaming() => start(async move { main.prompt(&prompt.message).await }),
        (None, Some("steer")) => main.queue(&prompt.message, Queue::Steering),
        (None, Some(_)) => main.queue(&prompt.message, Queue::FollowUp),
        // A second reply under the same id.
        (None, None) => return Some(Err(BUSY.into())),
    }
    None
}

fn slash_command(server: &Server, message: &str) -> Option<SlashCommand> {
    let name = message.strip_prefix('/')?.split(' ').next()?;
    let host = server.world.host.borrow();
    host.command
        .iter()
        .find(|command| command.name == name)
        .cloned()
}

/// Opens each dialog in turn, and reports its answer in a notice.
async fn run_extension_command(client: Rc<Client>, dialogs: Vec<Dialog>, id: Json) {
    for dialog in dialogs {
        let Json::Object(dialog) = Json::of(&dialog) else {
            continue;
        };
        let response = client.ask(&dialog).await;
        let given = [&response["value"], &response["confirmed"]];
        let answer = given.into_iter().find(|answer| !answer.is_undefined());
        client.notify(
            &format!("Answered: {}", answer.unwrap_or(&Json::Null)),
            "info",
        );
    }
    client.send(&Frame::PromptResult {
        id: &id,
        agent_invoked: false,
    });
}

/// The scenario's slash commands. omp's own are not modelled.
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
