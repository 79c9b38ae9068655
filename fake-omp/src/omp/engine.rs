//! omp's agent loop, its tools and its subagents. It knows no mode.
//!
//! An [`Agent`] takes its model's replies from the scenario and gives its events to a [`Frontend`].
//! It all runs on one thread, inside a `LocalSet`. No `RefCell` is borrowed while a frontend is
//! called or across an await, so a frontend may ask the agent about itself.

mod assignment;
mod compaction;
mod failure;
mod fallback;
mod frontend;
mod images;
mod jobs;
mod prompt;
mod pruning;
mod queues;
mod recovery;
mod reminders;
mod request;
mod retry;
mod rules;
pub(crate) mod subagents;
mod tools;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::task::{Context, Waker};

use futures_util::future::LocalBoxFuture;
use tokio::sync::watch;

pub(crate) use compaction::Thread;
pub(crate) use frontend::{Asked, Decision, Frontend, Pending, Progress, Ran};
pub(crate) use queues::Queue;
use recovery::{Next, Recovery};
use request::{Answer, Script};
use subagents::Subagents;
pub(crate) use tools::{Call, Outcome, Todos, check_tools_flag};

use crate::omp::event::Event;
use crate::omp::message::{Message, Prompt};
use crate::omp::session::{SavedMessage, Session};
use crate::omp::world::World;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::YIELDED;
use crate::shared::scenario::Model;

/// omp's `USER_INTERRUPT_LABEL`.
const INTERRUPTED: &str = "Interrupted by user";

/// Keys of omp's configuration that change any run.
const EVERY_RUN_SETTINGS: &[&str] = &["advisor.enabled", "prewalk.enabled", "tools.intentTracing"];

/// Why a run is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interruption {
    /// The process is about to exit, so the run gets no `agent_end`.
    Signal,
    /// `--max-time` has passed.
    Deadline,
    /// A client asked, with this reason.
    Asked(&'static str),
}

/// What begins a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Cause {
    Prompt,
    /// The result of a background job.
    Job,
    /// Steering or a follow-up.
    Queue,
}

pub(crate) struct Agent {
    /// None for a top-level agent.
    pub(crate) id: Option<String>,
    pub(crate) session: RefCell<Session>,
    pub(crate) todos: RefCell<Todos>,
    world: Rc<World>,
    frontend: Rc<dyn Frontend>,
    subagents: Rc<Subagents>,
    model: RefCell<Rc<Model>>,
    fallback: RefCell<Option<fallback::Fallback>>,
    /// The model that last gave a good answer.
    served: RefCell<Option<fallback::Serving>>,
    script: RefCell<Script>,
    streaming: watch::Sender<bool>,
    interruption: watch::Sender<Option<Interruption>>,
    /// The attempt under way is one that omp began by itself.
    continued: Cell<bool>,
    closed: Cell<bool>,
    left: Cell<bool>,
    /// Until the user says something, no follow-up begins a run.
    aborted_by_user: Cell<bool>,
    queues: queues::Queues,
    retries: RefCell<retry::Retries>,
    reminders: Cell<reminders::Reminders>,
    /// The refusal that ended the latest run, which omp takes out of the context.
    refusal: RefCell<Option<SavedMessage>>,
    /// What has replaced the results of some calls, until the end of the attempt is reported.
    blanked: RefCell<HashMap<String, Object>>,
    /// How often it has compacted a session in this process.
    compactions: Cell<u32>,
    jobs: jobs::Jobs,
    rules: rules::Rules,
    /// What a subagent has done for its current assignment.
    work: RefCell<assignment::Work>,
}

impl Agent {
    pub(crate) fn new(
        subagents: &Rc<Subagents>,
        mut session: Session,
        id: Option<String>,
        frontend: Rc<dyn Frontend>,
    ) -> Rc<Self> {
        let world = Rc::clone(&subagents.world);
        Rc::new(Self {
            script: RefCell::new(Script::restore(&world, id.as_deref(), &mut session)),
            model: RefCell::new(fallback::first_model(&world, &session, id.is_some())),
            fallback: RefCell::default(),
            served: RefCell::default(),
            todos: RefCell::new(Todos::restore(&session)),
            rules: match world.args.no_rules {
                true => rules::Rules::default(),
                false => rules::Rules::read(&session.cwd),
            },
            id,
            session: RefCell::new(session),
            world,
            frontend,
            subagents: Rc::clone(subagents),
            streaming: watch::Sender::new(false),
            interruption: watch::Sender::new(None),
            continued: Cell::new(false),
            closed: Cell::new(false),
            left: Cell::new(false),
            aborted_by_user: Cell::new(false),
            queues: queues::Queues::default(),
            retries: RefCell::default(),
            reminders: Cell::default(),
            refusal: RefCell::default(),
            blanked: RefCell::default(),
            compactions: Cell::new(0),
            jobs: jobs::Jobs::default(),
            work: RefCell::default(),
        })
    }

    /// The model that its next request goes to.
    pub(crate) fn model(&self) -> Rc<Model> {
        Rc::clone(&self.model.borrow())
    }

    /// Runs one prompt to its `agent_end`, after any run that is under way.
    pub(crate) async fn prompt(self: &Rc<Self>, text: &str) {
        self.prompt_with(text, Vec::new()).await;
    }

    /// The same, with blocks of the form `{type: "image", data, mimeType}` after the text.
    pub(crate) async fn prompt_with(self: &Rc<Self>, text: &str, images: Vec<Json>) {
        self.idle().await;
        if let Some(flag) = &self.world.args.unplayed_flag {
            return self.world.refuse(flag).await;
        }
        self.world.refuse_settings(EVERY_RUN_SETTINGS).await;
        self.look_back().await;
        let cwd = self.session.borrow().cwd.clone();
        let text = prompt::expand_command(text, &cwd).unwrap_or_else(|| text.into());
        let mut messages = Vec::from_iter(self.frontend.news().map(|it| Message::Other(it.into())));
        messages.extend(self.keyword_notices(&text));
        messages.extend(self.image_notice(&images));
        let prompt = Prompt::user(&text, self.world.clock.now_ms());
        messages.push(prompt.with_images(images).into());
        messages.extend(self.queues.with_next_prompt.take());
        messages.extend(prompt::mentions(
            &self.world,
            &text,
            &cwd,
            self.has_tool("edit"),
        ));
        self.aborted_by_user.set(false);
        self.reminders.take();
        self.run(self.with_steering(messages), Cause::Prompt).await;
    }

    /// The last answer, by which print mode ends.
    pub(crate) fn last_answer(&self) -> Option<SavedMessage> {
        (self.refusal.borrow().clone()).or_else(|| self.session.borrow().last_answer())
    }

    /// Stops the run that is under way, if any, and waits for its end. Its children go on.
    pub(crate) async fn abort(&self) {
        self.aborted_by_user.set(true);
        self.interrupt(Interruption::Asked(INTERRUPTED));
        self.idle().await;
    }

    /// Aborts it, and lets no other run begin.
    pub(crate) async fn shut_down(&self) {
        self.interrupt(Interruption::Asked(INTERRUPTED));
        self.close();
        self.idle().await;
    }

    /// Shuts it down for another session. omp neither reports nor saves the end of the run.
    pub(crate) async fn leave(&self) {
        self.left.set(true);
        self.shut_down().await;
    }

    fn close(&self) {
        self.closed.set(true);
        if self.interrupted().is_none() {
            let closed = Interruption::Asked("Request was aborted");
            self.interruption.send_replace(Some(closed));
        }
    }

    pub(crate) fn interrupt(&self, why: Interruption) {
        if self.is_streaming() || self.jobs.awaited.get() {
            self.interruption.send_replace(Some(why));
        }
    }

    /// Why the latest run was stopped, if it was.
    pub(crate) fn interrupted(&self) -> Option<Interruption> {
        *self.interruption.borrow()
    }

    pub(crate) async fn idle(&self) {
        let mut streaming = self.streaming.subscribe();
        let _ = streaming.wait_for(|streaming| !streaming).await;
    }

    pub(crate) fn is_streaming(&self) -> bool {
        *self.streaming.borrow()
    }

    /// Whether a background job is still to wake it.
    pub(crate) fn has_jobs(&self) -> bool {
        self.jobs.running() > 0
    }

    /// Whether it will do nothing more until it is told to.
    pub(crate) fn is_settled(&self) -> bool {
        !self.is_streaming() && self.queued() == 0 && !self.has_jobs()
    }

    /// Attempts, each from an `agent_start`, until omp would make no more.
    async fn run(self: &Rc<Self>, mut pending: Vec<Message>, cause: Cause) {
        if self.closed.get() {
            return;
        }
        self.leave_fallback();
        self.interruption.send_replace(None);
        self.work.borrow_mut().yielded = None;
        self.streaming.send_replace(true);
        self.continued.set(cause == Cause::Queue);
        let mut recovery = Recovery::default();
        let (tells_why, mut held_back) = (self.world.release.has(YIELDED), None::<Vec<Message>>);
        let end = loop {
            self.refusal.take();
            self.emit(Event::AgentStart);
            let mut messages = Vec::new();
            let last = self.turns(pending, &mut messages, &mut recovery).await;
            if let Some(messages) = held_back.take() {
                self.emit(Event::AgentEnd {
                    messages: &messages,
                    is_terminal: false,
                    yielded: tells_why.then_some(false),
                    awaiting_async_work: false,
                });
            }
            match self.interrupted() {
                Some(Interruption::Signal) => break None,
                Some(Interruption::Deadline | Interruption::Asked(_)) => {
                    break Some((messages, true, false));
                }
                None => match recovery.after(self, &last).await {
                    Next::Again if cause == Cause::Prompt => self.frontend.attempt_ended(),
                    // With no prompt to wait for, omp reports this end too, after the next attempt.
                    Next::Again => held_back = Some(self.as_blanked(messages)),
                    Next::End { settled } => {
                        let minds_jobs = settled && last.message.calls().next().is_none();
                        break Some((self.as_blanked(messages), settled, minds_jobs));
                    }
                    Next::Halt => break Some((self.as_blanked(messages), true, false)),
                },
            }
            self.continued.set(true);
            pending = self.with_steering(Vec::new());
        };
        self.streaming.send_replace(false);
        let Some((messages, settled, minds_jobs)) = end else {
            return;
        };
        let goes_on = self.id.is_none() && self.runs_on_queued();
        let awaits_jobs = minds_jobs && self.has_jobs() && self.interrupted().is_none();
        self.emit(Event::AgentEnd {
            messages: &messages,
            is_terminal: settled && !awaits_jobs && !(goes_on && self.interrupted().is_none()),
            yielded: tells_why.then_some(settled),
            awaiting_async_work: tells_why && awaits_jobs,
        });
        if goes_on {
            self.resume_soon();
        }
    }

    /// Whoever waited for the end of the run goes first.
    fn resume_soon(self: &Rc<Self>) {
        let agent = Rc::clone(self);
        let resumed: LocalBoxFuture<'static, ()> = Box::pin(async move {
            tokio::task::yield_now().await;
            agent.resume().await;
        });
        tokio::task::spawn_local(resumed);
    }

    /// Turns, until the model has nothing more to answer. Returns its last answer.
    async fn turns(
        self: &Rc<Self>,
        mut pending: Vec<Message>,
        messages: &mut Vec<Message>,
        recovery: &mut Recovery,
    ) -> Answer {
        loop {
            self.emit(Event::TurnStart);
            if !pending.is_empty() {
                self.script.borrow_mut().hear(&pending);
            }
            for message in pending {
                self.announce(&message);
                messages.push(message);
            }
            let answer = self.ask().await;
            messages.push(Message::Assistant(Rc::clone(&answer.message)));
            recovery.answered(self, &answer);
            let results = self.call_tools(&answer).await;
            let called = !results.is_empty() && answer.remedy.is_none();
            let interruption = self.interrupted();
            if called && interruption == Some(Interruption::Signal) {
                return answer;
            }
            self.emit(Event::TurnEnd {
                message: &answer.message,
                tool_results: &results,
            });
            messages.extend(results);
            let goes_on = match interruption {
                // After a tool, omp learns of a client's abort only at its next request.
                Some(why) => called && why != Interruption::Deadline,
                None => answer.remedy.is_none() && self.work.borrow().yielded.is_none(),
            };
            if !goes_on {
                return answer;
            }
            if called {
                self.refuse_compaction_between_turns(&answer.message).await;
            }
            pending = match self.interrupted() {
                Some(_) => Vec::new(),
                None => self.take_queued(!called),
            };
            if !called && pending.is_empty() {
                return answer;
            }
        }
    }

    /// Waits for `future`, or gives the reason if the run is stopped first.
    async fn unless_interrupted<T>(
        &self,
        future: impl Future<Output = T>,
    ) -> Result<T, Interruption> {
        let mut interruptions = self.interruption.subscribe();
        tokio::select! {
            biased;
            Ok(why) = interruptions.wait_for(Option::is_some) => Err(why.unwrap_or(Interruption::Signal)),
            value = future => Ok(value),
        }
    }

    fn emit(&self, event: Event<'_>) {
        self.world.clock.count_event();
        self.subagents.follow_main(self, event);
        if !self.left.get() {
            self.frontend.event(event);
        }
    }

    /// Saves a message with no event.
    pub(crate) fn note(&self, message: Object) {
        self.record(&Message::Other(message.into()));
    }

    /// Saves and reports a message that arrives whole.
    fn announce(&self, message: &Message) {
        self.emit(Event::MessageStart { message });
        self.record(message);
        self.emit(Event::MessageEnd { message });
    }

    fn record(&self, message: &Message) {
        if !self.left.get() {
            self.session.borrow_mut().add(&self.world, message);
        }
    }

    /// A notice to the model that the user is not shown.
    fn notice(
        &self,
        custom_type: &'static str,
        content: String,
        details: Option<Object>,
    ) -> Message {
        let notice = object! {
            "role": "custom",
            "customType": custom_type,
            "content": content,
            "display": false,
            "details": details,
            "attribution": "agent",
            "timestamp": self.world.clock.peek_ms(),
        };
        Message::Other(notice.into())
    }
}

/// Starts work as JavaScript starts an async function: at once, up to its first wait.
pub(crate) fn start(work: impl Future<Output = ()> + 'static) {
    let mut work = Box::pin(work);
    let mut context = Context::from_waker(Waker::noop());
    if work.as_mut().poll(&mut context).is_pending() {
        tokio::task::spawn_local(work);
    }
}
