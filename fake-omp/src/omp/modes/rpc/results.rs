//! `prompt_result` and `session_settled`: how a client learns that a prompt, and then all the work
//! that it began, is done.
//!
//! omp sends both a moment after the event that causes them, and after the reply to a command that
//! is under way. So they are only noted here, and the server sends them between commands.

use std::cell::{Cell, RefCell};

use tokio::sync::Notify;

use super::frame::{Frame, PromptStatus};
use crate::omp::engine::{Agent, is_transient};
use crate::omp::event::Event;
use crate::omp::message::{Assistant, Message, StopReason};
use crate::shared::json::{Json, Object, object};

#[derive(Clone)]
struct PromptEnd {
    agent_invoked: bool,
    status: PromptStatus,
    error: Option<Object>,
}

impl PromptEnd {
    fn of_prompts(&self, ids: Vec<Json>) -> impl Iterator<Item = (Json, Self)> {
        ids.into_iter().map(|id| (id, self.clone()))
    }

    fn of_a_run(status: PromptStatus) -> Self {
        Self {
            agent_invoked: true,
            status,
            error: None,
        }
    }
}

#[derive(Default)]
pub(super) struct Results {
    /// The ids of the prompts that began a run, and of those that joined one through a queue.
    running: RefCell<Vec<Json>>,
    queued: RefCell<Vec<Json>>,
    /// How the agent's latest turn ended, until the queued prompts have been told.
    latest: RefCell<Option<PromptEnd>>,
    due: RefCell<Vec<(Json, PromptEnd)>>,
    /// The agent has run since the last `session_settled`.
    active: Cell<bool>,
    /// The agent's latest `agent_end` was terminal, or its session has been left.
    may_settle: Cell<bool>,
    changed: Notify,
}

impl Results {
    pub(super) fn expect(&self, id: &Json) {
        self.running.borrow_mut().push(id.clone());
    }

    pub(super) fn expect_once_drained(&self, id: &Json) {
        self.queued.borrow_mut().push(id.clone());
    }

    /// Ends a prompt that never reached the agent, with the reason if that is a failure.
    pub(super) fn conclude(&self, id: &Json, error: Option<&str>) {
        let outcome = PromptEnd {
            agent_invoked: false,
            status: error.map_or(PromptStatus::Completed, |_| PromptStatus::Error),
            error: error.map(|message| object! {"message": message, "retryable": false}),
        };
        self.due.borrow_mut().push((id.clone(), outcome));
        self.changed.notify_one();
    }

    /// After an abort, for a prompt whose run had not begun.
    pub(super) fn abort_unbegun(&self) {
        if !self.active.get() {
            let aborted = PromptEnd::of_a_run(PromptStatus::Aborted);
            self.due
                .borrow_mut()
                .extend(aborted.of_prompts(self.running.take()));
        }
    }

    /// At a change of session, which no prompt outlives.
    pub(super) fn abort_all(&self) {
        let ids = [self.queued.take(), self.running.take()].concat();
        let aborted = PromptEnd::of_a_run(PromptStatus::Aborted);
        self.due.borrow_mut().extend(aborted.of_prompts(ids));
        self.may_settle.set(true);
    }

    pub(super) fn observe(&self, event: Event<'_>) {
        if let Event::AgentStart = event {
            self.active.set(true);
            self.may_settle.set(false);
        } else if let Event::AgentEnd {
            messages,
            is_terminal,
            yielded: Some(true),
            ..
        } = event
        {
            let outcome = outcome(messages);
            let ids = self.running.take();
            self.due.borrow_mut().extend(outcome.of_prompts(ids));
            self.latest.replace(Some(outcome));
            self.may_settle.set(is_terminal);
            self.changed.notify_one();
        }
    }

    /// Waits until there may be something to send.
    pub(super) async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Sends the results that are due when another run is about to begin.
    pub(super) fn flush_before_run(&self, send: impl Fn(&Frame<'_>)) {
        report(self.due.take(), false, &send);
    }

    pub(super) fn flush(&self, main: &Agent, send: impl Fn(&Frame<'_>)) {
        let mut due = Vec::new();
        if let Some(outcome) = self.latest.take().filter(|_| main.queues.count() == 0) {
            due.extend(outcome.of_prompts(self.queued.take()));
        }
        due.extend(self.due.take());
        report(due, main.is_settled(), &send);
        if self.may_settle.get() && main.is_settled() && self.active.take() {
            send(&Frame::SessionSettled);
        }
    }
}

fn report(due: Vec<(Json, PromptEnd)>, is_settled: bool, send: &impl Fn(&Frame<'_>)) {
    for (id, outcome) in due {
        send(&Frame::PromptResult {
            id: &id,
            agent_invoked: outcome.agent_invoked,
            status: Some(outcome.status),
            session_settled: Some(is_settled),
            error: outcome.error.as_ref(),
        });
    }
}

fn outcome(messages: &[Message]) -> PromptEnd {
    let Some(last) = messages.iter().rev().find_map(Message::as_assistant) else {
        return PromptEnd::of_a_run(PromptStatus::Completed);
    };
    match last.stop_reason {
        StopReason::Stop | StopReason::Length | StopReason::ToolUse => {
            PromptEnd::of_a_run(PromptStatus::Completed)
        }
        StopReason::Aborted => PromptEnd::of_a_run(PromptStatus::Aborted),
        StopReason::Error => PromptEnd {
            error: describe_error(last),
            ..PromptEnd::of_a_run(PromptStatus::Error)
        },
    }
}

fn describe_error(failed: &Assistant) -> Option<Object> {
    let error = failed.error.as_ref()?;
    Some(object! {
        // The path of omp's own log is left out.
        "message": error.message.split("\nraw-http-request=").next(),
        "provider": &failed.model.provider,
        "model": &failed.model.id,
        "retryable": error.id.is_some_and(is_transient),
        "httpStatus": error.status.map(u32::from),
    })
}
