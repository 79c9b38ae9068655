//! What waits to be told to the model: steering, follow-ups, the results of jobs and omp's reminders.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::{Agent, Cause, start};
use crate::omp::message::{Message, Prompt, Role};
use crate::omp::session::Entry;
use crate::shared::json::Json;

/// When the model hears a message that is sent during a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    /// At its next request.
    Steering,
    /// Once it has replied without a tool call.
    FollowUp,
}

#[derive(Default)]
pub(super) struct Queues {
    steering: RefCell<VecDeque<Message>>,
    follow_ups: RefCell<VecDeque<Message>>,
    /// Notices that go with the next prompt.
    pub(super) with_next_prompt: RefCell<Vec<Message>>,
}

impl Agent {
    /// Queues text for the model. On an idle agent that may start a run.
    pub(crate) fn queue(self: &Rc<Self>, text: &str, queue: Queue) {
        self.queue_with(text, Vec::new(), queue);
    }

    /// The same, with images.
    pub(crate) fn queue_with(self: &Rc<Self>, text: &str, images: Vec<Json>, queue: Queue) {
        let now = self.world.clock.now_ms();
        let (queue, prompt) = match queue {
            Queue::Steering => (&self.queues.steering, Prompt::steering(text, now)),
            Queue::FollowUp => (&self.queues.follow_ups, Prompt::user(text, now)),
        };
        queue.borrow_mut().extend(self.image_notice(&images));
        (queue.borrow_mut()).push_back(prompt.with_images(images).into());
        self.aborted_by_user.set(false);
        let agent = Rc::clone(self);
        start(async move { agent.resume().await });
    }

    /// How many messages wait.
    pub(crate) fn queued(&self) -> usize {
        let Queues {
            steering,
            follow_ups,
            with_next_prompt,
        } = &self.queues;
        let (steering, follow_ups) = (steering.borrow(), follow_ups.borrow());
        let is_notice = |message: &&Message| matches!(message, Message::Other(_));
        let prompts = steering
            .iter()
            .chain(&*follow_ups)
            .filter(|it| !is_notice(it));
        prompts.count() + with_next_prompt.borrow().len()
    }

    /// Whether a client's message waits.
    pub(super) fn has_queued(&self) -> bool {
        !self.queues.steering.borrow().is_empty() || !self.queues.follow_ups.borrow().is_empty()
    }

    /// Whether an idle omp runs on what is queued. A follow-up needs something to follow.
    pub(super) fn runs_on_queued(&self) -> bool {
        let follows = matches!(self.last_role(), Some(Role::Assistant | Role::ToolResult));
        !self.queues.steering.borrow().is_empty()
            || (self.has_queued() && follows && !self.aborted_by_user.get())
    }

    fn last_role(&self) -> Option<Role> {
        self.session.borrow().context().last().and_then(Entry::role)
    }

    /// Runs on what waits, unless a run is under way.
    pub(super) async fn resume(self: &Rc<Self>) {
        if self.is_streaming() {
            return;
        }
        if let Some(results) = self.jobs.take_results(&self.world) {
            self.run(self.with_steering(vec![results]), Cause::Job)
                .await;
        } else if self.runs_on_queued() {
            let mut queued = self.with_steering(Vec::new());
            // After a tool's result the model is asked first, unless that was a subagent's `yield`.
            if queued.is_empty() && (self.id.is_some() || self.last_role() == Some(Role::Assistant))
            {
                queued = self.take_follow_ups();
            }
            self.run(queued, Cause::Queue).await;
        }
    }

    pub(super) fn with_steering(&self, mut messages: Vec<Message>) -> Vec<Message> {
        messages.extend(self.take(&self.queues.steering, self.world.toggles.get().all_steering));
        messages
    }

    fn take_follow_ups(&self) -> Vec<Message> {
        self.take(
            &self.queues.follow_ups,
            self.world.toggles.get().all_follow_ups,
        )
    }

    fn take(&self, queue: &RefCell<VecDeque<Message>>, all: bool) -> Vec<Message> {
        let mut queue = queue.borrow_mut();
        let count = if all && self.id.is_none() {
            usize::MAX
        } else {
            1
        }
        .min(queue.len());
        Vec::from_iter(queue.drain(..count))
    }

    /// What the model hears after a turn. Results and follow-ups wait until it is `at_rest`, with no call to answer.
    pub(super) fn take_queued(&self, at_rest: bool) -> Vec<Message> {
        let mut messages = self.with_steering(Vec::new());
        if at_rest && !messages.is_empty() {
            return messages;
        }
        messages.extend(self.todo_nudge());
        if at_rest {
            messages.extend(self.jobs.take_results(&self.world));
            messages.extend(self.take_follow_ups());
        }
        messages
    }
}
