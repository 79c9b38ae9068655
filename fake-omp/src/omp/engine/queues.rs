//! The messages that wait for the model: steering, follow-ups, and notices for the next prompt.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::Notify;

use super::{Outlet, prompt};
use crate::omp::message::{Message, Prompt, Role};
use crate::shared::json::Json;

/// When the model hears a message that is sent during a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    /// At its next request.
    Steering,
    /// Once it has replied without a tool call.
    FollowUp,
}

pub(crate) struct Queues {
    out: Rc<Outlet>,
    is_child: bool,
    steering: RefCell<VecDeque<Message>>,
    follow_ups: RefCell<VecDeque<Message>>,
    arrival: Notify,
    for_next_prompt: RefCell<Vec<Message>>,
    /// After an abort, no follow-up begins a run until the user sends something.
    is_paused: Cell<bool>,
}

impl Queues {
    pub(super) fn new(out: &Rc<Outlet>, is_child: bool) -> Self {
        Self {
            out: Rc::clone(out),
            is_child,
            steering: RefCell::default(),
            follow_ups: RefCell::default(),
            arrival: Notify::new(),
            for_next_prompt: RefCell::default(),
            is_paused: Cell::new(false),
        }
    }

    pub(super) fn push(&self, text: &str, images: Vec<Json>, queue: Queue) {
        let now = self.out.world.clock.now_ms();
        let prompt = match queue {
            Queue::Steering => Prompt::steering(text, now),
            Queue::FollowUp => Prompt::user(text, now),
        };
        self.push_messages(prompt::with_images(&self.out, prompt, images), queue);
    }

    pub(super) fn push_messages(&self, messages: Vec<Message>, queue: Queue) {
        let queue = match queue {
            Queue::Steering => &self.steering,
            Queue::FollowUp => &self.follow_ups,
        };
        queue.borrow_mut().extend(messages);
        self.is_paused.set(false);
        self.arrival.notify_waiters();
    }

    /// Ends once a steering message waits.
    pub(super) async fn steered(&self) {
        while self.steering.borrow().is_empty() {
            self.arrival.notified().await;
        }
    }

    pub(super) fn hold_for_next_prompt(&self, notice: Message) {
        self.for_next_prompt.borrow_mut().push(notice);
    }

    pub(super) fn pause_follow_ups(&self) {
        self.is_paused.set(true);
    }

    /// How many messages wait, less the notices that go with them.
    pub(crate) fn count(&self) -> usize {
        let (steering, follow_ups) = (self.steering.borrow(), self.follow_ups.borrow());
        let queued = steering.iter().chain(&*follow_ups);
        let prompts = queued.filter(|message| message.is_prompt());
        prompts.count() + self.for_next_prompt.borrow().len()
    }

    /// Whether an idle omp runs on what is queued. A follow-up needs something to follow.
    pub(super) fn can_begin_run(&self) -> bool {
        let follows = matches!(self.last_role(), Some(Role::Assistant | Role::ToolResult));
        !self.steering.borrow().is_empty()
            || (!self.follow_ups.borrow().is_empty() && follows && !self.is_paused.get())
    }

    fn last_role(&self) -> Option<Role> {
        self.out.session.borrow().context().last()?.role()
    }

    /// The notices that go with a prompt, which also ends a pause.
    pub(super) fn take_for_prompt(&self) -> Vec<Message> {
        self.is_paused.set(false);
        self.for_next_prompt.take()
    }

    /// The messages with which a run on the queues begins.
    pub(super) fn take_for_run(&self) -> Vec<Message> {
        let steering = self.with_steering(Vec::new());
        // After a tool's result the model is asked first, unless that was a subagent's `yield`.
        if steering.is_empty() && (self.is_child || self.last_role() == Some(Role::Assistant)) {
            return self.take_follow_ups();
        }
        steering
    }

    pub(super) fn with_steering(&self, mut messages: Vec<Message>) -> Vec<Message> {
        messages.extend(self.take(&self.steering, self.out.world.toggles.get().all_steering));
        messages
    }

    pub(super) fn take_follow_ups(&self) -> Vec<Message> {
        let all = self.out.world.toggles.get().all_follow_ups;
        self.take(&self.follow_ups, all)
    }

    fn take(&self, queue: &RefCell<VecDeque<Message>>, all: bool) -> Vec<Message> {
        if all && !self.is_child {
            return queue.take().into();
        }
        queue.borrow_mut().pop_front().into_iter().collect()
    }
}
