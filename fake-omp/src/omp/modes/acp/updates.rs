//! What the client hears of the agent's events.

use std::collections::HashMap;

use super::calls::{self, ShownCall};
use super::client::AcpClient;
use super::frame::{Chunk, Update};
use super::session::OpenSession;
use super::{options, prompt};
use crate::omp::engine::tools::saved_usage_of_children;
use crate::omp::event::{CallName, Event, StreamStep};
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

/// What a session has used, in and out of turns. omp counts only the replies that stay in the transcript.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub(super) cost: f64,
    /// The prompt of the latest reply that did not fail.
    pub(super) context_tokens: u64,
    /// How many of the transcript's entries `cost` covers.
    counted: usize,
}

impl Spent {
    pub(super) fn restore(saved: &Session) -> Self {
        let mut spent = Self::default();
        for reply in saved.messages_by(Role::Assistant).map(|it| it.message()) {
            spent.note_context(reply.usage, reply.stop_reason);
        }
        spent
    }

    /// Counts the entries that are new since the last call, and gives what they used.
    pub(super) fn catch_up(&mut self, session: &Session) -> Usage {
        let news = session.entries().get(self.counted..).unwrap_or_default();
        let used = news.iter().filter_map(|entry| match entry.role()? {
            Role::Assistant => Some(entry.message().usage),
            _ => saved_usage_of_children(entry),
        });
        self.counted = session.entries().len();
        used.inspect(|usage| self.cost += usage.cost.total)
            .fold(Usage::default(), Usage::plus)
    }

    fn note_context(&mut self, usage: Usage, stop_reason: Option<StopReason>) {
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
        Event::MessageEnd {
            message: Message::Assistant(reply),
        } => {
            let mut spent = client.spent.get();
            spent.note_context(reply.usage, Some(reply.stop_reason));
            client.spent.set(spent);
        }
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
        | Event::MessageEnd { .. }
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

fn stream(client: &AcpClient, block: &Block, step: StreamStep<'_>) {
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
        (Block::Text { .. }, StreamStep::Delta(delta), _) => send(delta),
        (Block::Thinking { .. }, StreamStep::Start, wordless) => *wordless = Some(Vec::new()),
        (Block::Thinking { .. }, StreamStep::Delta(delta), Some(held)) if !has_words(delta) => {
            held.push(delta.into());
        }
        (Block::Thinking { .. }, StreamStep::Delta(delta), wordless) => {
            wordless.take().iter().flatten().for_each(|held| send(held));
            send(delta);
        }
        _ => {}
    }
}
