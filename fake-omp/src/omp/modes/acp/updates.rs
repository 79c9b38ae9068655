//! What the client hears of the agent's events.

use std::collections::HashMap;

use super::calls::{self, ShownCall};
use super::client::AcpClient;
use super::frame::{Chunk, Update};
use super::session::OpenSession;
use super::{options, prompt};
use crate::omp::engine::tools::{saved_usage_of_children, usage_of_children};
use crate::omp::event::{CallName, CompactionReason, Event, Step};
use crate::omp::message::{Block, Message, Role, StopReason, Usage};
use crate::omp::session::Session;
use crate::shared::json::{Json, Object};

/// What is under way in a turn.
#[derive(Default)]
pub(super) struct Live {
    /// The id of the chunks of the reply that is streaming.
    message_id: Option<String>,
    /// The deltas of a thought that has been nothing but dots so far. None once it has said something.
    wordless: Option<Vec<String>>,
    /// The arguments of each running call, by its id.
    arguments: HashMap<String, Object>,
}

/// What a session has used, in and out of turns.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub(super) cost: f64,
    /// The prompt of the latest reply that did not fail.
    pub(super) context_tokens: u64,
    latest: Usage,
}

impl Spent {
    pub(super) fn restore(saved: &Session) -> Self {
        let mut spent = Self::default();
        for entry in saved.messages() {
            if entry.role() == Some(Role::Assistant) {
                let reply = entry.message();
                spent.add(reply.usage, reply.stop_reason);
            } else if let Some(usage) = saved_usage_of_children(entry) {
                spent.add(usage, None);
            }
        }
        spent
    }

    fn add(&mut self, usage: Usage, stop_reason: Option<StopReason>) {
        self.cost += usage.cost.total;
        self.latest = usage;
        if stop_reason.is_some_and(|reason| !reason.is_failure()) {
            self.context_tokens = usage.prompt_tokens();
        }
    }
}

/// omp shows no thought that is only dots and white space.
pub(super) fn has_words(thought: &str) -> bool {
    thought.contains(|c: char| !c.is_whitespace() && c != '.' && c != '…')
}

pub(super) fn follow(session: &OpenSession, event: Event<'_>) {
    let client = &*session.client;
    let is_heard = client.turn.borrow().is_some();
    match event {
        Event::ModelChanged | Event::ThinkingLevelChanged { .. } => options::report_change(session),
        Event::MessageEnd { message } => match message {
            Message::Assistant(reply) => count(client, reply.usage, Some(reply.stop_reason)),
            Message::ToolResult(result) => {
                if let Some(usage) = usage_of_children(&result.tool_name, &result.output.details) {
                    count(client, usage, None);
                }
            }
            _ => {}
        },
        // omp takes the cut reply out, finds nothing to compact, and saves the reply a second time.
        Event::AutoCompactionStart {
            reason: CompactionReason::Incomplete,
            ..
        } => count(client, client.spent.get().latest, None),
        _ if !is_heard => {}
        Event::MessageStart { .. } => client.live.borrow_mut().message_id = None,
        Event::MessageUpdate {
            assistant_message_event: update,
            ..
        } => stream(client, update.block, update.step),
        Event::ToolExecutionStart { call, args, intent } => {
            let arguments = &mut client.live.borrow_mut().arguments;
            arguments.insert(call.tool_call_id.into(), args.clone());
            shown(client, call, args).started(intent);
        }
        Event::ToolExecutionUpdate {
            call,
            args,
            partial_result,
        } => shown(client, call, args).progressed(Json::of(partial_result)),
        Event::ToolExecutionEnd {
            call,
            result,
            is_error,
        } => {
            let args = client.live.borrow_mut().arguments.remove(call.tool_call_id);
            shown(client, call, &args.unwrap_or_default()).ended(Json::of(&result), is_error);
        }
        Event::TodoReminder { todos, .. } => {
            let todos = todos.iter().map(|it| [&it["content"], &it["status"]]);
            calls::plan(client, todos);
        }
        Event::AgentEnd { messages, .. } => {
            let last = messages.iter().rev().find_map(Message::as_assistant);
            prompt::finish(session, last);
        }
        // Retries, compaction and notices are silent in ACP.
        Event::AdvisorCostChanged
        | Event::AgentStart
        | Event::TurnStart
        | Event::TurnEnd { .. }
        | Event::AutoRetryStart { .. }
        | Event::AutoRetryEnd { .. }
        | Event::RetryFallbackApplied { .. }
        | Event::RetryFallbackSucceeded { .. }
        | Event::AutoCompactionStart { .. }
        | Event::AutoCompactionEnd { .. }
        | Event::ToolStreamUpdate { .. }
        | Event::Notice { .. }
        | Event::TtsrTriggered { .. } => {}
    }
}

fn shown<'a>(client: &'a AcpClient, call: CallName<'a>, args: &'a Object) -> ShownCall<'a> {
    ShownCall::new(client, call.tool_call_id, call.tool_name, args)
}

fn count(client: &AcpClient, usage: Usage, stop_reason: Option<StopReason>) {
    let mut spent = client.spent.get();
    spent.add(usage, stop_reason);
    client.spent.set(spent);
    if let Some(turn) = &mut *client.turn.borrow_mut() {
        turn.usage = turn.usage.plus(usage);
    }
}

fn stream(client: &AcpClient, block: &Block, step: Step<'_>) {
    let live = &mut *client.live.borrow_mut();
    let mut send = |text: &str| {
        let id = live
            .message_id
            .get_or_insert_with(|| client.new_message_id());
        client.update(match block {
            Block::Text { .. } => Update::AgentMessageChunk(Chunk::text(text, id)),
            _ => Update::AgentThoughtChunk(Chunk::text(text, id)),
        });
    };
    match (block, step, &mut live.wordless) {
        (Block::Text { .. }, Step::Delta(delta), _) => send(delta),
        (Block::Thinking { .. }, Step::Start, wordless) => *wordless = Some(Vec::new()),
        (Block::Thinking { .. }, Step::Delta(delta), Some(held)) if !has_words(delta) => {
            held.push(delta.into());
        }
        (Block::Thinking { .. }, Step::Delta(delta), wordless) => {
            wordless.take().iter().flatten().for_each(|held| send(held));
            send(delta);
        }
        _ => {}
    }
}
