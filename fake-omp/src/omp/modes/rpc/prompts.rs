//! The commands that start, join or stop a run of the main agent.

use std::rc::Rc;

use serde::Deserialize;

use super::commands::{Command, Replied};
use super::frame::DONE;
use super::request::parse;
use super::slash;
use crate::omp::engine::slash::{InvokedSkill, invoked_skill, unplayed_in_queue};
use crate::omp::engine::{Queue, start};
use crate::shared::json::{Json, object};
use crate::shared::release::{ENDS_BEFORE_ABORT_REPLY, PROMPT_RESULTS};

const BUSY: &str = "Agent is already processing. Use steer() or followUp() to queue messages, or wait for completion.";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PromptFields {
    message: String,
    images: Option<Vec<Json>>,
    streaming_behavior: Option<String>,
}

impl PromptFields {
    /// Where it waits if a run is under way.
    fn queue(&self) -> Option<Queue> {
        Some(match self.streaming_behavior.as_deref()? {
            "steer" => Queue::Steering,
            _ => Queue::FollowUp,
        })
    }
}

pub(super) fn is_prompt(line: &Json) -> bool {
    line["type"] == "prompt" && line["message"].as_str().is_some()
}

pub(super) async fn accept(command: &Command) -> Replied {
    let (world, prompt): (_, PromptFields) = (&command.server.world, parse(&command.fields)?);
    if let Some(skill) = invoked_skill(world, &command.main.cwd(), &prompt.message).await {
        command.reply(Ok(object! {"agentInvoked": true}.into()));
        begin_skill(command, skill, prompt.queue().unwrap_or(Queue::Steering));
    } else if slash::run_locally(command, &prompt.message).await {
        command.reply(Ok(object! {"agentInvoked": false}.into()));
    } else {
        command.reply(DONE);
        return begin_run(command, prompt).await;
    }
    Ok(())
}

fn begin_skill(Command { server, from, .. }: &Command, skill: InvokedSkill, queue: Queue) {
    let (main, results) = (server.subagents.main(), &server.client.results);
    if main.activity.is_streaming() {
        results.expect_once_drained(&from.id);
        main.queue_skill(&skill, queue);
    } else if !server.piped.get() {
        results.expect(&from.id);
        start(async move { main.prompt_skill(&skill).await });
    }
}

pub(super) async fn queue(command: &Command, queue: Queue) -> Replied {
    let (world, prompt): (_, PromptFields) = (&command.server.world, parse(&command.fields)?);
    if let Some(what) = unplayed_in_queue(world, &command.main.cwd(), &prompt.message) {
        return command.refuse(&what).await;
    }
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
    begin_run(command, prompt).await
}

/// Stops the run, and replies. Returns its `agent_end` if this release has not sent that yet.
async fn stop_run(command: &Command) -> Option<Json> {
    let client = &command.server.client;
    let holds_end = !client.world.release.has(ENDS_BEFORE_ABORT_REPLY);
    client
        .held_end
        .replace(holds_end.then_some(Json::Undefined));
    command.main.abort().await;
    client.results.abort_unbegun();
    command.reply(DONE);
    client.held_end.take().filter(|end| !end.is_undefined())
}

/// Acts on a prompt that has been acknowledged. An error is a second reply under the same id.
async fn begin_run(Command { server, from, .. }: &Command, prompt: PromptFields) -> Replied {
    let (main, results) = (server.subagents.main(), &server.client.results);
    let (queue, images) = (prompt.queue(), prompt.images.unwrap_or_default());
    if let Some(local) = slash::scripted(server, &prompt.message).filter(|it| it.output.is_none()) {
        let (server, id) = (Rc::clone(server), from.id.clone());
        start(slash::run_extension_command(server, local.dialog, id));
    } else if !main.activity.is_streaming() {
        if server.piped.get() {
            return Ok(());
        }
        results.expect(&from.id);
        start(async move { main.prompt(&prompt.message, images).await });
    } else if let Some(queue) = queue {
        results.expect_once_drained(&from.id);
        main.queue(&main.expand(&prompt.message).await, images, queue);
    } else {
        results.conclude(&from.id, Some(BUSY));
        return Err(BUSY.into());
    }
    Ok(())
}
