//! The table of omp's commands. A new one is a [`CommandName`], for which the compiler then wants a row
//! in [`handler`].

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::frame::{CommandError, CommandResult, DONE};
use super::request::{Address, parse};
use super::server::RpcServer;
use super::{export, host_tools, messages, prompts, sessions, slash, state};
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

/// The `type` of each command that is played and waits its turn.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum CommandName {
    Abort,
    AbortAndPrompt,
    AbortBash,
    AbortRetry,
    Branch,
    Compact,
    CycleModel,
    CycleThinkingLevel,
    ExportHtml,
    FollowUp,
    GetAvailableCommands,
    GetAvailableModels,
    GetAvailableThinkingLevels,
    GetBranchMessages,
    GetEntries,
    GetLastAssistantText,
    GetLoginProviders,
    GetMessages,
    GetMessagesPage,
    GetSessionStats,
    GetState,
    GetSubagentMessages,
    GetSubagents,
    GetTree,
    Handoff,
    Login,
    NegotiateProtocol,
    NewSession,
    OpenSession,
    Prompt,
    SetAutoCompaction,
    SetAutoRetry,
    SetEventFilter,
    SetFastMode,
    SetFollowUpMode,
    SetHostTools,
    SetHostUriSchemes,
    SetInterruptMode,
    SetModel,
    SetSessionName,
    SetSteeringMode,
    SetSubagentSubscription,
    SetThinkingLevel,
    SetTodos,
    Steer,
    SwitchSession,
}

fn handler(name: CommandName) -> Handler {
    use Handler::{Async, Replies, Sync};
    match name {
        CommandName::NegotiateProtocol => Sync(negotiate),
        CommandName::Prompt => Replies(|it| Box::pin(prompts::accept(it))),
        CommandName::Steer => Replies(|it| Box::pin(prompts::queue(it, Queue::Steering))),
        CommandName::FollowUp => Replies(|it| Box::pin(prompts::queue(it, Queue::FollowUp))),
        CommandName::Abort => Replies(|it| Box::pin(prompts::abort(it))),
        CommandName::AbortAndPrompt => Replies(|it| Box::pin(prompts::abort_and_prompt(it))),

        CommandName::NewSession => Async(|it| Box::pin(sessions::begin(it))),
        CommandName::OpenSession => Async(|it| Box::pin(sessions::open(it))),
        CommandName::SwitchSession => Async(|it| Box::pin(sessions::switch(it))),
        CommandName::Branch => Async(|it| Box::pin(sessions::branch(it))),
        CommandName::Compact => Async(|it| Box::pin(sessions::compact(it))),
        CommandName::Handoff => Async(|it| Box::pin(sessions::hand_off(it))),
        CommandName::ExportHtml => Sync(export::html),

        CommandName::GetState => Sync(state::state),
        CommandName::GetSessionStats => Sync(state::stats),
        CommandName::GetMessages => Sync(messages::all),
        CommandName::GetMessagesPage => Sync(messages::page),
        CommandName::GetEntries => Sync(messages::entries),
        CommandName::GetTree => Sync(messages::tree),
        CommandName::GetBranchMessages => Sync(messages::branch_points),
        CommandName::GetLastAssistantText => Sync(messages::last_text),
        CommandName::GetAvailableCommands => Async(|it| Box::pin(slash::list(it))),
        CommandName::GetAvailableModels => Sync(state::models),
        CommandName::GetLoginProviders => Sync(state::login_providers),
        CommandName::Login => Async(|it| Box::pin(state::login(it))),

        CommandName::SetModel => Sync(state::set_model),
        CommandName::CycleModel => Async(|it| Box::pin(state::cycle_model(it))),
        CommandName::SetFastMode => Async(|it| Box::pin(state::set_fast_mode(it))),
        CommandName::SetTodos => Sync(state::set_todos),
        CommandName::SetSessionName => Sync(state::set_session_name),
        CommandName::SetInterruptMode => Sync(state::set_interrupt_mode),
        CommandName::SetSteeringMode => {
            Sync(|it| it.toggle(|to| to.all_steering = it.is_mode_all()))
        }
        CommandName::SetFollowUpMode => {
            Sync(|it| it.toggle(|to| to.all_follow_ups = it.is_mode_all()))
        }
        CommandName::SetAutoCompaction => {
            Sync(|it| it.toggle(|to| to.compaction = it.is_enabled()))
        }
        CommandName::SetAutoRetry => Sync(|it| it.toggle(|to| to.retry = it.is_enabled())),
        CommandName::SetHostTools => {
            Sync(|it| host_tools::set(&it.server.client, &it.fields["tools"]))
        }
        CommandName::SetHostUriSchemes => Sync(|it| it.server.client.uris.set(it)),
        CommandName::SetEventFilter => {
            Sync(|it| it.server.client.events.set_filter(&it.fields["events"]))
        }
        CommandName::AbortBash => Sync(super::bash::abort),

        CommandName::GetAvailableThinkingLevels => Sync(state::thinking_levels),
        CommandName::SetThinkingLevel => Sync(state::set_thinking_level),
        CommandName::CycleThinkingLevel => Sync(state::cycle_thinking_level),
        // No retry is ever waited for.
        CommandName::AbortRetry => Sync(|it| {
            it.main.retries.call_off();
            DONE
        }),

        CommandName::SetSubagentSubscription => {
            Sync(|it| it.server.feed.subscribe(&it.fields["level"]))
        }
        CommandName::GetSubagents => Sync(|it| it.server.feed.list()),
        CommandName::GetSubagentMessages => Sync(|it| it.server.feed.messages(it)),
    }
}

/// Answers a command that this release has. One with no [`CommandName`] is refused by name.
pub(super) async fn execute(server: &Rc<RpcServer>, from: Address, fields: Json) {
    let command = &Command {
        server: Rc::clone(server),
        main: server.subagents.main(),
        from,
        fields,
    };
    let name = command.from.kind.as_deref().unwrap_or_default();
    match parse(&name.into()).ok().map(handler) {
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
                assert_eq!(
                    parse::<CommandName>(&name.into()).is_ok(),
                    is_queued,
                    "{name}"
                );
            }
        }
    }
}
