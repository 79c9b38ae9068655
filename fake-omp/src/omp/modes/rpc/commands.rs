//! The table of omp's commands. A new one is a row in [`handler`].

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::de::DeserializeOwned;

use super::frame::{CommandError, CommandResult, DONE};
use super::request::{Address, parse};
use super::server::RpcServer;
use super::{export, host_tools, messages, prompts, sessions, state};
use crate::omp::config::Toggles;
use crate::omp::engine::{Agent, Queue};
use crate::shared::json::{Json, object};

/// A command whose turn has come.
pub(super) struct Command {
    pub(super) server: Rc<RpcServer>,
    /// The main agent at that moment.
    pub(super) main: Rc<Agent>,
    pub(super) from: Address,
    /// Index this for a field that omp takes without checking it.
    pub(super) fields: Json,
}

/// For a command that sends its own reply, which comes before what it starts. An error is the reply.
pub(super) type Replied = Result<(), CommandError>;

enum Handler {
    Sync(fn(&Command) -> CommandResult),
    Async(fn(&Command) -> LocalBoxFuture<'_, CommandResult>),
    Replies(fn(&Command) -> LocalBoxFuture<'_, Replied>),
}

fn handler(name: &str) -> Option<Handler> {
    use Handler::{Async, Replies, Sync};
    Some(match name {
        "negotiate_protocol" => Sync(negotiate),
        "prompt" => Replies(|it| Box::pin(prompts::accept(it))),
        "steer" => Replies(|it| Box::pin(prompts::queue(it, Queue::Steering))),
        "follow_up" => Replies(|it| Box::pin(prompts::queue(it, Queue::FollowUp))),
        "abort" => Replies(|it| Box::pin(prompts::abort(it))),
        "abort_and_prompt" => Replies(|it| Box::pin(prompts::abort_and_prompt(it))),

        "new_session" => Async(|it| Box::pin(sessions::begin(&it.server))),
        "open_session" => Async(|it| Box::pin(sessions::open(it))),
        "switch_session" => Async(|it| Box::pin(sessions::switch(it))),
        "branch" => Async(|it| Box::pin(sessions::branch(it))),
        "compact" => Async(|it| Box::pin(sessions::compact(it))),
        "handoff" => Async(|it| Box::pin(sessions::hand_off(it))),
        "export_html" => Sync(export::html),

        "get_state" => Sync(state::state),
        "get_session_stats" => Sync(state::stats),
        "get_messages" => Sync(messages::all),
        "get_messages_page" => Sync(messages::page),
        "get_entries" => Sync(messages::entries),
        "get_tree" => Sync(messages::tree),
        "get_branch_messages" => Sync(messages::branch_points),
        "get_last_assistant_text" => Sync(messages::last_text),
        "get_available_commands" => Sync(prompts::list_commands),
        "get_available_models" => Sync(state::models),
        "get_login_providers" => Sync(state::login_providers),
        "login" => Async(|it| Box::pin(state::login(it))),

        "set_model" => Sync(state::set_model),
        "cycle_model" => Sync(state::cycle_model),
        "set_fast_mode" => Sync(state::set_fast_mode),
        "set_todos" => Sync(state::set_todos),
        "set_session_name" => Sync(state::set_session_name),
        "set_interrupt_mode" => Sync(state::set_interrupt_mode),
        "set_steering_mode" => Sync(|it| it.toggle(|to| to.all_steering = it.is_mode_all())),
        "set_follow_up_mode" => Sync(|it| it.toggle(|to| to.all_follow_ups = it.is_mode_all())),
        "set_auto_compaction" => Sync(|it| it.toggle(|to| to.compaction = it.is_enabled())),
        "set_auto_retry" => Sync(|it| it.toggle(|to| to.retry = it.is_enabled())),
        "set_host_tools" => Sync(|it| host_tools::set(&it.server.client, &it.fields["tools"])),
        "set_host_uri_schemes" => Sync(|it| it.server.client.uris.set(it)),
        "set_event_filter" => Sync(|it| it.server.client.events.set_filter(&it.fields["events"])),
        "abort_bash" => Sync(super::bash::abort),

        // A scenario's models do not think in levels, and no retry is ever waited for.
        "get_available_thinking_levels" => Sync(|_| Ok(object! {"levels": vec!["off"]}.into())),
        "cycle_thinking_level" => Sync(|_| Ok(Json::Null)),
        "set_thinking_level" | "abort_retry" => Sync(|_| DONE),

        "set_subagent_subscription" => Sync(|it| it.server.feed.subscribe(&it.fields["level"])),
        "get_subagents" => Sync(|it| it.server.feed.list()),
        "get_subagent_messages" => Sync(|it| it.server.feed.messages(it)),
        _ => return None,
    })
}

/// Answers a command that this release has. One with no row is refused by name.
pub(super) async fn execute(server: &Rc<RpcServer>, from: Address, fields: Json) {
    let command = &Command {
        server: Rc::clone(server),
        main: server.subagents.main(),
        from,
        fields,
    };
    let name = command.from.kind.as_deref().unwrap_or_default();
    match handler(name) {
        Some(Handler::Sync(answer)) => command.reply(answer(command)),
        Some(Handler::Async(answer)) => command.reply(answer(command).await),
        Some(Handler::Replies(run)) => run(command)
            .await
            .unwrap_or_else(|it| command.reply(Err(it))),
        None => command.refuse(&format!("the command `{name}`")).await,
    }
}

impl Command {
    pub(super) fn reply(&self, answer: CommandResult) {
        self.server.replies.send(&self.from, answer);
    }

    pub(super) async fn refuse<T>(&self, what: &str) -> T {
        self.server.refuse(&self.from, what).await
    }

    /// A field that must have this type. It may be absent if the type is an `Option`.
    pub(super) fn field<T: DeserializeOwned>(&self, key: &str) -> Result<T, String> {
        parse(&self.fields[key]).map_err(|cause| match self.fields[key] {
            Json::Undefined => format!("The command needs `{key}`"),
            _ => cause,
        })
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.fields["enabled"].is_true()
    }

    fn is_mode_all(&self) -> bool {
        self.fields["mode"] == "all"
    }

    fn toggle(&self, change: impl FnOnce(&mut Toggles)) -> CommandResult {
        self.server.world.toggle(change);
        DONE
    }
}

fn negotiate(command: &Command) -> CommandResult {
    let version = &command.fields["protocolVersion"];
    if version.as_u64() != Some(2) {
        return Err(format!("Unsupported RPC protocol version: {version}").into());
    }
    command.server.client.limits.use_protocol_2();
    Ok(object! {"protocolVersion": 2}.into())
}

#[cfg(test)]
mod tests {
    use super::super::request::{Incoming, read};
    use super::*;
    use crate::shared::catalogue::RPC_COMMANDS;
    use crate::shared::release::{Release, profiles};

    #[test]
    fn every_command_of_every_release_has_a_row() {
        for release in profiles().map(|version| Release::named(&version).unwrap()) {
            for name in RPC_COMMANDS.entries(&release).map(|it| it.name) {
                let (_, request) = read(&release, object! {"type": name}.into());
                let is_queued = matches!(request, Incoming::Queued(_));
                assert_eq!(handler(name).is_some(), is_queued, "{name}");
            }
        }
    }
}
