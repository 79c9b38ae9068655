//! The list of slash commands, and those that RPC mode carries out itself.

use std::rc::Rc;

use super::commands::Command;
use super::frame::{CommandResult, Frame};
use super::server::RpcServer;
use super::state;
use crate::omp::engine::slash::{self, BuiltinCommand};
use crate::shared::host_script::{Command as ScriptedCommand, Dialog};
use crate::shared::json::{Json, object};
use crate::shared::release::PROMPT_RESULTS;

pub(super) async fn list(command @ Command { server, main, .. }: &Command) -> CommandResult {
    let (world, cwd) = (&server.world, main.cwd());
    match slash::unplayed_in_list(world, &cwd).await {
        Some(what) => command.refuse(&what).await,
        None => Ok(object! {"commands": slash::list(world, &cwd)}.into()),
    }
}

pub(super) fn announce(server: &RpcServer) {
    let commands = &slash::list(&server.world, &server.subagents.main().cwd());
    server
        .client
        .send(&Frame::AvailableCommandsUpdate { commands });
}

/// Carries out the prompt if it is a command that needs no model, and tells whether it was.
pub(super) async fn run_locally(command: &Command, message: &str) -> bool {
    let server = &command.server;
    if let Some(scripted) = scripted(server, message) {
        let output = scripted.output.as_ref();
        return output
            .inspect(|text| server.client.send(&Frame::CommandOutput { text }))
            .is_some();
    }
    match BuiltinCommand::in_prompt(&server.world, message) {
        Some(builtin) if builtin.is_model() => model_command(command, builtin.arguments).await,
        Some(builtin) => command.refuse(&builtin.refusal()).await,
        None => return false,
    }
    true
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
        let thinking_level = main.models.level().name();
        client.send(&Frame::ConfigUpdate {
            model,
            thinking_level,
        });
    } else {
        let what = format!("/model with {wanted:?}, which is not the name of a model,");
        command.refuse(&what).await
    }
}

/// The scenario's command that a prompt names.
pub(super) fn scripted(server: &RpcServer, message: &str) -> Option<ScriptedCommand> {
    let name = message.strip_prefix('/')?.split([' ', '\n']).next()?;
    let host = server.world.host.borrow();
    host.command.iter().find(|it| it.name == name).cloned()
}

/// Opens each dialog in turn, and reports its answer in a notice.
pub(super) async fn run_extension_command(server: Rc<RpcServer>, dialogs: Vec<Dialog>, id: Json) {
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
