//! omp's agent loop, its tools and its subagents. It knows no mode.
//!
//! An [`Agent`] takes its model's replies from the scenario and gives its events to a [`Frontend`].
//! Each of its parts owns its state, and reaches the session and the frontend through one `Outlet`.
//! It all runs on one thread, inside a `LocalSet`. No `RefCell` is borrowed while a frontend is
//! called or across an await, so a frontend may ask the agent about itself.

mod activity;
mod assignment;
mod compaction;
mod failure;
mod frontend;
mod jobs;
mod listing;
mod mentions;
mod models;
mod outlet;
mod prompt;
mod queues;
mod recovery;
mod reminders;
mod request;
mod retry;
mod rules;
mod run;
pub(crate) mod slash;
pub(crate) mod subagents;
pub(crate) mod tools;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::task::{Context, Waker};

pub(crate) use activity::Interruption;
pub(crate) use compaction::Thread;
pub(crate) use failure::is_transient;
pub(crate) use frontend::{
    Asked, CommandExit, DIALOG_ABANDONED, Editor, Frontend, Host, OnUpdate, Printing,
};
use outlet::Outlet;
pub(crate) use queues::Queue;
use request::ReplyPosition;
use run::RunTrigger;
use subagents::Subagents;
pub(crate) use tools::{Call, Outcome, Todos, check_tools_flag};

use crate::omp::message::{Assistant, Message, Prompt};
use crate::omp::session::{SavedMessage, Session};
use crate::omp::thinking::Thinking;
use crate::omp::world::World;
use crate::shared::catalogue::moment::Moment;
use crate::shared::json::{Json, Object};
use crate::shared::release::is_tool_of_omp;
use crate::shared::scenario::Tool;

/// omp's `USER_INTERRUPT_LABEL`.
const INTERRUPTED: Interruption = Interruption::Asked("Interrupted by user");

pub(crate) struct Agent {
    /// None for a top-level agent.
    pub(crate) id: Option<String>,
    pub(crate) session: Rc<RefCell<Session>>,
    world: Rc<World>,
    subagents: Rc<Subagents>,
    out: Rc<Outlet>,

    pub(crate) activity: activity::Activity,
    pub(crate) models: models::Models,
    pub(crate) queues: queues::Queues,
    pub(crate) compactor: compaction::Compactor,
    pub(crate) todos: RefCell<Todos>,
    reminders: RefCell<reminders::Reminders>,
    pub(crate) retries: retry::Retries,
    rules: rules::Rules,
    jobs: jobs::Jobs,
    script: RefCell<ReplyPosition>,
    /// What a subagent has done for its current assignment.
    work: RefCell<assignment::Work>,
    /// A subagent's definition in its first run, if that is one of omp's with limits of its own.
    bundled: Cell<Option<&'static subagents::Bundled>>,
    /// The refusal that ended the latest run, which omp takes out of the context.
    refusal: RefCell<Option<SavedMessage>>,
}

impl Agent {
    pub(crate) fn new(
        subagents: &Rc<Subagents>,
        mut session: Session,
        id: Option<String>,
        frontend: Rc<dyn Frontend>,
    ) -> Rc<Self> {
        let world = Rc::clone(&subagents.world);
        let script = ReplyPosition::restore(&world, id.as_deref(), &mut session);
        let todos = Todos::restore(&session);
        let out = Outlet::new(&world, session, frontend);
        Rc::new(Self {
            activity: activity::Activity::default(),
            models: models::Models::new(&out, id.as_deref()),
            queues: queues::Queues::new(&out, id.is_some()),
            compactor: compaction::Compactor::new(&out),
            todos: todos.into(),
            reminders: RefCell::default(),
            retries: retry::Retries::new(&out),
            rules: rules::Rules::read(&out),
            jobs: jobs::Jobs::default(),
            script: script.into(),
            work: RefCell::default(),
            bundled: Cell::default(),
            refusal: RefCell::default(),
            id,
            session: Rc::clone(&out.session),
            world,
            subagents: Rc::clone(subagents),
            out,
        })
    }

    /// Refuses if a setting, variable or file that the fake does not play bears on one of these calls.
    async fn refuse_what_its_calls_meet(&self, answer: &Assistant) {
        for name in answer.calls().map(|call| call.name.as_str()) {
            self.world.refuse_at(Moment::Call(name)).await;
            let is_staged = |call: &Tool| call.name == name && call.result.is_some();
            if let Some(what) = self
                .world
                .surroundings
                .unplayed_at(Moment::UnknownCall(name))
                && !is_tool_of_omp(name)
                && !self.out.has_host_tool(name)
                && !self.world.scenario.every_call().any(is_staged)
            {
                self.world
                    .refuse(format_args!("a call of `{name}`, with {what},"))
                    .await
            }
        }
    }

    /// Runs one prompt to its `agent_end`, after any run that is under way. Each image has the form
    /// `{type: "image", data, mimeType}`.
    pub(crate) async fn prompt(self: &Rc<Self>, text: &str, images: Vec<Json>) {
        let text = self.expand(text).await;
        self.get_ready(&images).await;
        let mut messages = self.notices_before(&text);
        let prompt = Prompt::user(&text, self.world.clock.now_ms());
        messages.extend(prompt::with_images(&self.out, prompt, images));
        self.begin(messages, &text).await;
    }

    /// Like [`Self::prompt`], for a skill that the user has invoked.
    pub(crate) async fn prompt_skill(self: &Rc<Self>, skill: &slash::InvokedSkill) {
        self.get_ready(&[]).await;
        let mut messages = self.notices_before(&skill.arguments);
        messages.push(skill.message(&self.world));
        self.begin(messages, &skill.text).await;
    }

    /// The prompt that a project's `/command` stands for, or else the text itself.
    pub(crate) async fn expand(&self, text: &str) -> String {
        slash::expand(&self.world, &self.cwd(), text).await
    }

    /// The working directory of its session.
    pub(crate) fn cwd(&self) -> PathBuf {
        self.session.borrow().cwd.clone()
    }

    async fn get_ready(&self, images: &[Json]) {
        self.activity.idle().await;
        let world = &self.world;
        world.refuse_at(Moment::Prompt).await;
        if !images.is_empty() {
            world.refuse_at(Moment::Image).await;
        }
        if self.models.thinking() == Thinking::Auto && !self.models.abilities().levels.is_empty() {
            return world.refuse("a prompt at the thinking level `auto`").await;
        }
        self.compactor.before_prompt(&self.models.current()).await;
    }

    fn notices_before(&self, text: &str) -> Vec<Message> {
        let notice = self.out.frontend.host().and_then(Host::tool_notice);
        let notice = notice.map(|notice| Message::Other(notice.into()));
        notice
            .into_iter()
            .chain(prompt::keyword_notices(self, text))
            .collect()
    }

    /// Runs on a prompt's messages and the files that its text mentions.
    async fn begin(self: &Rc<Self>, mut messages: Vec<Message>, text: &str) {
        messages.extend(self.queues.take_for_prompt());
        messages.extend(mentions::message(self, text).await);
        self.compactor.make_room_for(text).await;
        if self.id.is_none() && self.out.frontend.printing().is_none() {
            self.activity.begin();
            self.world.pace.before_run(&self.world.clock).await;
            // A prompt that is aborted this early leaves no event and no entry.
            if self.activity.interrupted().is_some() {
                return self.activity.end();
            }
        }
        self.reminders.take();
        let messages = self.queues.with_steering(messages);
        self.run(messages, RunTrigger::Prompt).await;
    }

    /// Queues a message for the model. On an idle agent that may start a run.
    pub(crate) fn queue(self: &Rc<Self>, text: &str, images: Vec<Json>, queue: Queue) {
        self.queues.push(text, images, queue);
        let agent = Rc::clone(self);
        start(async move { agent.resume().await });
    }

    /// Queues a skill for a run that is under way.
    pub(crate) fn queue_skill(&self, skill: &slash::InvokedSkill, queue: Queue) {
        let mut messages = prompt::keyword_notices(self, &skill.arguments);
        messages.push(skill.message(&self.world));
        self.queues.push_messages(messages, queue);
    }

    /// The last answer, by which print mode ends.
    pub(crate) fn last_answer(&self) -> Option<SavedMessage> {
        let refusal = self.refusal.borrow().clone();
        refusal.or_else(|| self.session.borrow().last_answer())
    }

    /// Stops the run that is under way, if any, and waits for its end. Subagents go on.
    pub(crate) async fn abort(&self) {
        self.queues.pause_follow_ups();
        self.activity.interrupt(INTERRUPTED);
        self.activity.idle().await;
    }

    /// What the end of stdin does to a run in RPC mode, before it is shut down. Tells whether that cuts a
    /// reply short.
    pub(crate) fn stop_at_end_of_input(&self) -> bool {
        // A retry is called off as by an abort, and of a call that is under way nothing more is heard.
        if !self.activity.is_streaming() || self.retries.is_waiting() {
            return false;
        }
        let is_in_calls = self.activity.is_in_calls.get();
        if is_in_calls {
            self.out.mute();
        }
        self.activity.interrupt(Interruption::Exit);
        !is_in_calls
    }

    /// Aborts the run, and lets no other begin.
    pub(crate) async fn shut_down(&self) {
        if self.activity.interrupted() != Some(Interruption::Exit) {
            self.activity.interrupt(INTERRUPTED);
        }
        self.activity.close();
        self.activity.idle().await;
    }

    /// Shuts down for another session. omp neither reports nor saves the end of the run.
    pub(crate) async fn leave(&self) {
        self.out.mute();
        self.shut_down().await;
    }

    /// Whether a background job is still to wake the agent.
    pub(crate) fn has_jobs(&self) -> bool {
        self.jobs.running() > 0
    }

    /// Whether the agent will do nothing more until it is told to.
    pub(crate) fn is_settled(&self) -> bool {
        !self.activity.is_streaming() && self.queues.count() == 0 && !self.has_jobs()
    }

    /// Saves a message with no event.
    pub(crate) fn note(&self, message: Object) {
        self.out.record(&Message::Other(message.into()));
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
