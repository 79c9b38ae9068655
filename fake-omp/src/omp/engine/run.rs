//! The agent loop. A run is made of attempts, and an attempt of turns.

use std::rc::Rc;

use futures_util::FutureExt;

use super::recovery::{Next, Recovery, RunEnd};
use super::request::{self, Answer};
use super::{Agent, Interruption, tools};
use crate::omp::event::Event;
use crate::omp::message::{Message, StopReason};
use crate::shared::release::YIELDED;

/// What begins a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RunTrigger {
    Prompt,
    /// The result of a background job.
    Job,
    /// Steering or a follow-up.
    Queue,
}

impl Agent {
    /// Makes attempts, each from an `agent_start`, until omp would make no more.
    pub(super) async fn run(self: &Rc<Self>, mut pending: Vec<Message>, cause: RunTrigger) {
        let activity = &self.activity;
        if activity.is_closed() {
            return;
        }
        self.models.leave_fallback();
        self.work.borrow_mut().yielded = None;
        activity.begin();
        activity.is_continuation.set(cause == RunTrigger::Queue);
        let mut recovery = Recovery::default();
        let has_yielded = self.world.release.has(YIELDED);
        let mut unreported: Option<Vec<Message>> = None;
        let (messages, last, ending) = loop {
            self.refusal.take();
            self.report_boundary(Event::AgentStart);
            let mut messages = Vec::new();
            let last = self.turns(pending, &mut messages, &mut recovery).await;
            if let Some(messages) = unreported.take() {
                self.report_end_of_attempt(&messages);
            }
            let next = match activity.interrupted() {
                Some(Interruption::Exit) => return activity.end(),
                Some(_) => break (messages, last, RunEnd::Halted),
                None => recovery.after(self, &last).await,
            };
            match next {
                Next::End(ending) => break (self.compactor.as_blanked(messages), last, ending),
                // With no prompt to wait for, omp reports this end too: during the delay of a retry,
                // and otherwise after the next attempt.
                Next::Again if cause != RunTrigger::Prompt => {
                    let messages = self.compactor.as_blanked(messages);
                    if last.message.stop_reason == StopReason::Error {
                        self.report_end_of_attempt(&messages);
                    } else {
                        unreported = Some(messages);
                    }
                }
                Next::Again if let Some(host) = self.out.frontend.host() => host.attempt_ended(),
                Next::Again => {}
            }
            activity.is_continuation.set(true);
            pending = self.queues.with_steering(Vec::new());
        };
        activity.end();
        let (is_settled, is_whole) = (
            ending != RunEnd::Unsettled,
            activity.interrupted().is_none(),
        );
        let goes_on = self.id.is_none() && self.queues.can_begin_run();
        let is_at_rest = ending == RunEnd::Done && last.message.calls().next().is_none();
        let awaits_jobs = is_at_rest && is_whole && self.has_jobs();
        self.report_boundary(Event::AgentEnd {
            messages: &messages,
            is_terminal: is_settled && !awaits_jobs && !(goes_on && is_whole),
            yielded: has_yielded.then_some(is_settled),
            awaiting_async_work: has_yielded && awaits_jobs,
        });
        if goes_on {
            let agent = Rc::clone(self);
            tokio::task::spawn_local(async move {
                // Whoever waited for the end of the run goes first.
                tokio::task::yield_now().await;
                agent.resume().boxed_local().await;
            });
        }
    }

    /// The `agent_end` of an attempt that another follows.
    fn report_end_of_attempt(&self, messages: &[Message]) {
        self.report_boundary(Event::AgentEnd {
            messages,
            is_terminal: false,
            yielded: self.world.release.has(YIELDED).then_some(false),
            awaiting_async_work: false,
        });
    }

    /// Reports `agent_start` or `agent_end`, to the registry first.
    fn report_boundary(&self, event: Event<'_>) {
        let is_streaming = matches!(event, Event::AgentStart);
        self.subagents.follow_main(self, is_streaming);
        self.out.emit(event);
    }

    /// Runs on the results of jobs or on queued messages, unless a run is under way.
    pub(super) async fn resume(self: &Rc<Self>) {
        if self.activity.is_streaming() {
            return;
        }
        if let Some(results) = self.jobs.take_results(&self.world) {
            let messages = self.queues.with_steering(vec![results]);
            self.run(messages, RunTrigger::Job).await;
        } else if self.queues.can_begin_run() {
            self.run(self.queues.take_for_run(), RunTrigger::Queue)
                .await;
        }
    }

    /// Turns, until the model has nothing more to answer. Returns its last answer.
    async fn turns(
        self: &Rc<Self>,
        mut pending: Vec<Message>,
        messages: &mut Vec<Message>,
        recovery: &mut Recovery,
    ) -> Answer {
        loop {
            self.out.emit(Event::TurnStart);
            if !pending.is_empty() {
                self.script.borrow_mut().hear(&pending);
            }
            for message in pending {
                self.out.announce(&message);
                messages.push(message);
            }
            let answer = request::ask(self).await;
            messages.push(Message::Assistant(Rc::clone(&answer.message)));
            recovery.answered(self, &answer);
            self.refuse_what_its_calls_meet(&answer.message).await;
            let calls = tools::call_tools(self, &answer);
            let results = self.activity.during_calls(calls).await;
            let called = !results.is_empty() && answer.remedy.is_none();
            let interruption = self.activity.interrupted();
            if called && interruption == Some(Interruption::Exit) {
                return answer;
            }
            self.out.emit(Event::TurnEnd {
                message: &answer.message,
                tool_results: &results,
            });
            messages.extend(results);
            let goes_on = match interruption {
                // After a tool, omp learns of a client's abort only at its next request.
                Some(why) => called && why != Interruption::Deadline,
                None => answer.remedy.is_none() && !self.work.borrow().has_yielded(),
            };
            if !goes_on {
                return answer;
            }
            if called {
                self.compactor.refuse_between_turns(&answer.message).await;
            }
            pending = match self.activity.interrupted() {
                Some(_) => Vec::new(),
                None => self.take_queued(!called),
            };
            if !called && pending.is_empty() {
                return answer;
            }
        }
    }

    /// What the model is told after a turn. Results and follow-ups wait until it is `at_rest`, with
    /// no call to answer.
    fn take_queued(&self, at_rest: bool) -> Vec<Message> {
        let mut messages = self.queues.with_steering(Vec::new());
        if at_rest && !messages.is_empty() {
            return messages;
        }
        if self.has_tool(tools::TODO.name) {
            let nudge = self.reminders.borrow_mut().nudge(&self.todos.borrow());
            messages.extend(nudge.map(|text| self.out.notice("mid-run-todo-nudge", text, None)));
        }
        if at_rest {
            messages.extend(self.jobs.take_results(&self.world));
            messages.extend(self.queues.take_follow_ups());
        }
        messages
    }
}
