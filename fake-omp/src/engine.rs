//! omp's agent loop, which print mode, RPC mode and subagents share.
//!
//! An [`Agent`] takes its model's replies from the scenario and gives its events to a sink. It all
//! runs on one thread, inside a `LocalSet`. No `RefCell` is borrowed while the sink is called or
//! across an await, so a sink may ask the agent about itself.

pub(crate) mod access;
mod child;
mod failure;
pub(crate) mod files;
pub(crate) mod message;
mod model;
mod recovery;
mod tags;
mod task;
mod todo;
mod tools;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use serde_json::{Value, json};
use tokio::sync::watch;

pub(crate) use child::{ChildResult, Spawn, Spawner};
use model::{Answer, Script};
use recovery::{Next, Recovery};

use crate::session::Session;
use crate::world::World;

/// Why a run is stopped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The process is about to exit, so the run gets no `agent_end`.
    Signal,
    /// `--max-time` has passed.
    Deadline,
    /// A client asked, with this reason.
    Asked(String),
}

pub(crate) struct Agent {
    /// None for the main agent.
    pub(crate) id: Option<String>,
    pub(crate) session: RefCell<Session>,
    world: Rc<World>,
    sink: Box<dyn Fn(&Value)>,
    spawner: Rc<dyn Spawner>,
    script: RefCell<Script>,
    streaming: watch::Sender<bool>,
    stop: watch::Sender<Option<Stop>>,
    /// Background jobs whose results are still to come.
    jobs: watch::Sender<usize>,
    /// A subagent is between two runs of an assignment, waiting for its jobs.
    waiting: Cell<bool>,
    closed: Cell<bool>,
    commands_backgrounded: Cell<u32>,
    steering: RefCell<VecDeque<Value>>,
    follow_ups: RefCell<VecDeque<Value>>,
    /// Results of background jobs that the model has not seen.
    notices: RefCell<Vec<message::Job>>,
    todos: RefCell<todo::Todos>,
    /// What a subagent has done for its current assignment.
    work: RefCell<ChildResult>,
}

impl Agent {
    pub(crate) fn new(
        world: Rc<World>,
        session: Session,
        id: Option<String>,
        sink: impl Fn(&Value) + 'static,
        spawner: Rc<dyn Spawner>,
    ) -> Rc<Self> {
        Rc::new(Self {
            script: RefCell::new(Script::restore(
                model::replies(&world, id.as_deref()),
                &session,
            )),
            id,
            session: RefCell::new(session),
            world,
            sink: Box::new(sink),
            spawner,
            streaming: watch::Sender::new(false),
            stop: watch::Sender::new(None),
            jobs: watch::Sender::new(0),
            waiting: Cell::new(false),
            closed: Cell::new(false),
            commands_backgrounded: Cell::new(0),
            steering: RefCell::default(),
            follow_ups: RefCell::default(),
            notices: RefCell::default(),
            todos: RefCell::default(),
            work: RefCell::default(),
        })
    }

    /// Runs one prompt to its `agent_end`, after any run that is under way.
    pub(crate) async fn prompt(self: &Rc<Self>, text: &str) {
        self.idle().await;
        let cwd = self.session.borrow().cwd.clone();
        let text = files::expand_command(text, &cwd).unwrap_or_else(|| text.into());
        let mut messages = vec![message::user(&self.world, &text)];
        messages.extend(files::mentions(&self.world, &text, &cwd));
        self.run(messages).await;
    }

    /// Runs on what is queued, unless nothing is or a run is under way.
    pub(crate) async fn resume(self: &Rc<Self>) {
        if !self.is_streaming() {
            let queued = self.take_queued(true);
            if !queued.is_empty() {
                self.run(queued).await;
            }
        }
    }

    /// Queues text for the model's next request.
    pub(crate) fn steer(&self, text: &str) {
        let mut message = message::user(&self.world, text);
        message::insert_after(&mut message, "content", "steering", true.into());
        self.steering.borrow_mut().push_back(message);
    }

    /// Queues text for when the model has replied without a tool call.
    pub(crate) fn follow_up(&self, text: &str) {
        self.follow_ups
            .borrow_mut()
            .push_back(message::user(&self.world, text));
    }

    /// Stops the run that is under way, if any. [`Self::idle`] tells when it has ended.
    pub(crate) fn abort(&self, reason: &str) {
        self.stop(Stop::Asked(reason.into()));
    }

    /// Stops the run that is under way, and lets no other begin.
    pub(crate) fn close(&self) {
        self.closed.set(true);
        if self.stopped().is_none() {
            self.stop
                .send_replace(Some(Stop::Asked("Request was aborted".into())));
        }
    }

    pub(crate) fn stop(&self, stop: Stop) {
        if self.is_streaming() || self.waiting.get() {
            self.stop.send_replace(Some(stop));
        }
    }

    pub(crate) async fn idle(&self) {
        let _ = self
            .streaming
            .subscribe()
            .wait_for(|streaming| !streaming)
            .await;
    }

    pub(crate) fn is_streaming(&self) -> bool {
        *self.streaming.borrow()
    }

    /// How many steering and follow-up messages wait.
    pub(crate) fn queued(&self) -> usize {
        self.steering.borrow().len() + self.follow_ups.borrow().len()
    }

    /// Attempts, each from an `agent_start`, until omp would make no more.
    async fn run(self: &Rc<Self>, mut pending: Vec<Value>) {
        if self.closed.get() {
            return;
        }
        self.stop.send_replace(None);
        self.work.borrow_mut().yielded = None;
        self.streaming.send_replace(true);
        let mut recovery = Recovery::default();
        let end = loop {
            self.emit(json!({"type": "agent_start"}));
            let mut messages = Vec::new();
            let last = self
                .turns(std::mem::take(&mut pending), &mut messages, &mut recovery)
                .await;
            let settled = match self.stopped() {
                Some(Stop::Signal) => break None,
                Some(_) => true,
                None => match recovery.after(self, &last) {
                    Next::Again => continue,
                    Next::End { settled } => settled,
                },
            };
            let terminal = settled && *self.jobs.borrow() == 0;
            break Some(json!({"type": "agent_end", "messages": messages, "isTerminal": terminal}));
        };
        self.streaming.send_replace(false);
        if let Some(end) = end {
            self.emit(end);
        }
    }

    /// Turns, until the model has nothing more to answer. Returns its last answer.
    async fn turns(
        self: &Rc<Self>,
        mut pending: Vec<Value>,
        messages: &mut Vec<Value>,
        recovery: &mut Recovery,
    ) -> Answer {
        loop {
            self.emit(json!({"type": "turn_start"}));
            if !pending.is_empty() {
                self.script.borrow_mut().hear(&pending);
            }
            for message in pending {
                self.announce(&message);
                messages.push(message);
            }
            let answer = self.ask().await;
            messages.push(answer.message.clone());
            recovery.answered(self, &answer);
            let results = self.call_tools(&answer).await;
            let called = !results.is_empty();
            let stop = self.stopped();
            if called && stop == Some(Stop::Signal) {
                return answer;
            }
            self.emit(
                json!({"type": "turn_end", "message": answer.message, "toolResults": results}),
            );
            messages.extend(results);
            let goes_on = match stop {
                // After a tool, omp learns of a client's abort only at its next request.
                Some(stop) => called && stop != Stop::Deadline,
                None => answer.failure.is_none() && !self.work.borrow().finished(),
            };
            if !goes_on {
                return answer;
            }
            pending = if self.stopped().is_some() {
                Vec::new()
            } else {
                self.take_queued(!called)
            };
            if !called && pending.is_empty() {
                return answer;
            }
        }
    }

    /// What the model hears next. Only steering interrupts a tool loop.
    fn take_queued(&self, at_rest: bool) -> Vec<Value> {
        let mut next = self.steering.borrow_mut().pop_front();
        if at_rest {
            next = next
                .or_else(|| message::job_results(&self.world, self.notices.take()))
                .or_else(|| self.follow_ups.borrow_mut().pop_front());
        }
        next.into_iter().collect()
    }

    /// Runs a job in the background. Its result wakes the agent if that is idle by then.
    fn background(self: &Rc<Self>, job: impl Future<Output = message::Job> + 'static) {
        self.jobs.send_modify(|jobs| *jobs += 1);
        let agent = Rc::clone(self);
        tokio::task::spawn_local(async move {
            let result = job.await;
            agent.notices.borrow_mut().push(result);
            agent.jobs.send_modify(|jobs| *jobs -= 1);
            // A subagent is woken by its assignment, which must see the outcome.
            if agent.id.is_none() {
                agent.resume().await;
            }
        });
    }

    /// Why the latest run was stopped, if it was.
    pub(crate) fn stopped(&self) -> Option<Stop> {
        self.stop.borrow().clone()
    }

    /// Waits for `future`, or gives the reason if the run is stopped first.
    async fn unless_stopped<T>(&self, future: impl Future<Output = T>) -> Result<T, Stop> {
        let mut stops = self.stop.subscribe();
        tokio::select! {
            biased;
            Ok(stop) = stops.wait_for(Option::is_some) => Err(stop.clone().unwrap_or(Stop::Signal)),
            value = future => Ok(value),
        }
    }

    fn emit(&self, event: Value) {
        self.world.clock.count_event();
        (self.sink)(&event);
    }

    /// Saves and reports a message that arrives whole.
    fn announce(&self, message: &Value) {
        self.emit(json!({"type": "message_start", "message": message}));
        self.record(json!({ "message": message }));
        self.emit(json!({"type": "message_end", "message": message}));
    }

    fn record(&self, fields: Value) -> String {
        self.session
            .borrow_mut()
            .append(&self.world, "message", fields)
    }
}
