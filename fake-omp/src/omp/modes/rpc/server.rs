//! Takes commands in order, and hands each to the module that answers it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::{Notify, mpsc, watch};

use super::client::Client;
use super::command::{self, Address, Command, Prompt, Request, Urgent};
use super::feed::Feed;
use super::frame::{Answer, DONE, Failure, Frame};
use super::replies::Replies;
use super::state::Preferences;
use super::{bash, control, export, host_tools, messages, prompts, sessions, state};
use crate::omp::config::Toggles;
use crate::omp::engine::subagents::Subagents;
use crate::omp::engine::{Queue, start};
use crate::omp::event::Event;
use crate::omp::extension::Extension;
use crate::omp::modes::input;
use crate::omp::session::Session;
use crate::omp::world::World;
use crate::shared::exit::Exit;
use crate::shared::host_script::Point;
use crate::shared::json::{Json, object};
use crate::shared::release::{
    ADVISOR_EVENT, ENDS_BEFORE_ABORT_REPLY, LOGINS, NAMES_UNKNOWN_COMMANDS, PROMPT_RESULTS,
};

/// The parts of omp that a command can reach.
pub(super) struct Server {
    pub(super) world: Rc<World>,
    pub(super) client: Rc<Client>,
    pub(super) replies: Rc<Replies>,
    pub(super) subagents: Rc<Subagents>,
    pub(super) extension: Rc<Extension>,
    pub(super) feed: Rc<Feed>,
    pub(super) preferences: RefCell<Preferences>,
    /// stdin ended with the first prompt, so no run begins.
    pub(super) piped: Cell<bool>,
    pub(super) bash_aborted: Notify,
}

impl Server {
    pub(super) fn open(
        world: &Rc<World>,
        client: &Rc<Client>,
        session: Session,
    ) -> Result<Rc<Self>, Exit> {
        let subagents =
            Subagents::open(world, session, Rc::clone(client) as _).map_err(Exit::fake)?;
        let feed = Rc::new(Feed::new(world, client));
        subagents.watch(Rc::clone(&feed) as _);
        let ui = Rc::clone(client);
        Ok(Rc::new(Self {
            world: Rc::clone(world),
            client: Rc::clone(client),
            replies: Replies::new(world, client),
            extension: Extension::new(world, &subagents, move |text| ui.notify(text, "warning")),
            subagents,
            feed,
            preferences: RefCell::default(),
            piped: Cell::new(false),
            bash_aborted: Notify::new(),
        }))
    }

    /// Returns once stdin has ended and each command before its end is answered.
    pub(super) async fn serve(self: &Rc<Self>) {
        let (queue, mut queued) = mpsc::unbounded_channel();
        let answering = async {
            self.start_extensions().await;
            loop {
                tokio::select! {
                    biased;
                    () = self.client.results.changed() => {}
                    next = queued.recv() => match next {
                        Some((from, request)) => self.take(from, request).await,
                        None => break,
                    },
                }
                self.send_results();
                if !queued.is_empty() {
                    self.world.clock.quiet().await;
                }
            }
        };
        tokio::join!(biased; answering, self.read(queue));
        self.replies.paid().await;
    }

    /// Work that takes no time in the scenario comes before each line and before the end of stdin,
    /// so the order of frames never depends on the load.
    async fn read(self: &Rc<Self>, queue: mpsc::UnboundedSender<(Address, Request)>) {
        let (clock, ended) = (&self.world.clock, watch::Sender::new(false));
        let mut lines = input::read_lines(ended.clone());
        let mut prompted = false;
        while let Some(line) = lines.recv().await {
            clock.quiet().await;
            match line.map(|line| command::read(&self.world.release, line)) {
                Ok((
                    from,
                    request @ (Request::Urgent(_) | Request::Answer(..) | Request::Bash(_)),
                )) => {
                    let server = Rc::clone(self);
                    start(async move { server.take(from, request).await });
                }
                Ok((from, request)) => {
                    if !prompted && matches!(request, Request::Queued(Command::Prompt(_))) {
                        prompted = true;
                        self.piped
                            .set(input::ends_at_once(&ended, clock.is_seeded()).await);
                    }
                    // The receiver lives as long as this does.
                    let _ = queue.send((from, request));
                }
                Err(why) => {
                    self.fail_unnamed(Some("parse"), format!("Failed to parse command: {why}"))
                }
            }
        }
        clock.quiet().await;
        self.client.questions.close();
    }

    /// Sends the results of prompts that are due.
    pub(super) fn send_results(&self) {
        if self.world.release.has(PROMPT_RESULTS) {
            (self.client.results).flush(&self.subagents.main(), |frame| self.client.send(frame));
        }
    }

    /// The orderly end.
    pub(super) async fn dispose(&self) {
        self.feed.forget();
        self.subagents.dispose().await;
        self.client.clear_widget();
        self.extension.stop().await;
    }

    async fn start_extensions(&self) {
        match self.world.pass(Point::Start).await {
            Ok(()) => self.extension.start().await,
            Err(error) => self.client.send(&Frame::ExtensionError {
                extension_path: &(self.world.args.extensions.first())
                    .map_or("".into(), |path| path.to_string_lossy()),
                event: "session_start",
                error: &error,
            }),
        }
        self.client.clear_widget();
        if self.world.release.has(ADVISOR_EVENT) {
            self.client.send(&Event::AdvisorCostChanged);
        }
        prompts::announce_commands(self);
    }

    async fn hurry(&self, urgent: Urgent) -> Answer {
        let (gates, registry) = (&self.world.gates, &self.subagents.registry);
        match urgent {
            Urgent::Release { gate } => gates.release(&gate),
            Urgent::Held { gate } => gates.held(&gate).await,
            Urgent::Wait { agent_id, status } => {
                let has_it = || {
                    registry
                        .row(&agent_id)
                        .is_some_and(|row| row.status == status)
                };
                registry.until(has_it).await;
            }
        }
        DONE
    }

    /// Fails a command if the scenario says so, and tells whether it did.
    fn fail_as_scripted(&self, from: &Address) -> bool {
        let Some(script) = &from.script else {
            return false;
        };
        let Some(error) = script.error.as_ref().or(script.then_error.as_ref()) else {
            return false;
        };
        if script.error.is_none() {
            self.replies.send(from, DONE);
            if matches!(script.command.as_str(), "prompt" | "abort_and_prompt") {
                self.client.results.conclude(&from.id, Some(error));
            }
        }
        let (error, code) = (error.clone(), script.code.clone());
        self.replies.send(from, Err(Failure { error, code }));
        true
    }

    async fn take(self: &Rc<Self>, mut from: Address, request: Request) {
        from.script = (from.kind.as_deref()).and_then(|kind| self.replies.script(kind));
        if self.fail_as_scripted(&from) {
            return;
        }
        let answer = match request {
            Request::Answer(subject, answer) => {
                return self.client.questions.answer(subject, answer);
            }
            Request::Bash(command) => return bash::run(self, &from, &command).await,
            Request::Urgent(urgent) => Some(self.hurry(urgent).await),
            Request::Queued(command) => self.execute(&from, command).await,
            Request::Control(command) => Some(control::execute(self, command).await),
            Request::Malformed(why) => Some(Err(why.into())),
            Request::Unknown => {
                let kind = from.kind.as_deref();
                let error = format!("Unknown command: {}", kind.unwrap_or("undefined"));
                if !self.world.release.has(NAMES_UNKNOWN_COMMANDS) {
                    // With no id, a client that waits for the reply waits for ever.
                    return self.fail_unnamed(kind, error);
                }
                Some(Err(error.into()))
            }
        };
        if let Some(answer) = answer {
            self.replies.send(&from, answer);
        }
    }

    /// Fails the command, so that its sender does not wait, and ends the process.
    pub(super) async fn refuse<T>(&self, from: &Address, what: &str) -> T {
        self.replies
            .send(from, Err(format!("fake-omp does not model {what}").into()));
        self.world.refuse(what).await
    }

    fn fail_unnamed(&self, kind: Option<&str>, error: String) {
        let to = Address::new(Json::Undefined, kind);
        self.replies.send(&to, Err(error.into()));
    }

    /// None if the command has been answered already, since its reply comes before what it starts.
    async fn execute(self: &Rc<Self>, from: &Address, command: Command) -> Option<Answer> {
        let main = self.subagents.main();
        let queue = |prompt: Prompt, queue| {
            self.replies.send(from, DONE);
            main.queue(&prompt.message, prompt.images.unwrap_or_default(), queue);
            None
        };
        let toggle = |change: &dyn Fn(&mut Toggles)| {
            self.world.toggle(change);
            DONE
        };
        Some(match command {
            Command::NegotiateProtocol { protocol_version } => self.negotiate(&protocol_version),
            Command::Prompt(prompt) => return prompts::accept(self, from, prompt).await,
            Command::AbortAndPrompt(prompt) => {
                // An end that is still to come is lost to the new run.
                self.abort(from).await;
                if self.world.release.has(PROMPT_RESULTS) {
                    (self.client.results).flush_before_run(|frame| self.client.send(frame));
                }
                prompts::begin_run(self, from, prompt);
                return None;
            }
            Command::Steer(prompt) => return queue(prompt, Queue::Steering),
            Command::FollowUp(prompt) => return queue(prompt, Queue::FollowUp),
            Command::Abort => {
                if let Some(end) = self.abort(from).await {
                    self.client.send(&end);
                }
                return None;
            }

            Command::NewSession => sessions::begin(self).await,
            Command::OpenSession { session_dir } => sessions::open(self, &session_dir).await,
            Command::SwitchSession { session_path } => sessions::switch(self, &session_path).await,
            Command::Branch { entry_id } => sessions::branch(self, &entry_id).await,

            Command::GetState => state::state(self, &main),
            Command::GetSessionStats => state::stats(&main),
            Command::GetMessages => messages::all(&main),
            Command::GetMessagesPage { limit, cursor } => messages::page(&main, &limit, &cursor),
            Command::GetEntries { since } => messages::entries(&main, since),
            Command::GetTree => messages::tree(&main),
            Command::GetBranchMessages => messages::branch_points(&main),
            Command::GetLastAssistantText => messages::last_text(&main),
            Command::GetAvailableCommands => {
                Ok(object! {"commands": prompts::commands(self)}.into())
            }
            Command::GetAvailableModels => state::models(self),
            Command::GetAvailableThinkingLevels => Ok(object! {"levels": vec!["off"]}.into()),
            Command::GetLoginProviders => state::login_providers(self),

            Command::SetModel { provider, model_id } => state::set_model(self, provider, model_id),
            Command::CycleModel => state::cycle_model(self),
            Command::CycleThinkingLevel => Ok(Json::Null),
            Command::SetFastMode { enabled } => state::set_fast_mode(self, enabled.is_true()),
            Command::SetHostTools { tools } => host_tools::set(&self.client, &tools),
            Command::SetHostUriSchemes { schemes } => {
                self.client.uris.set(&self.world.release, &schemes)
            }
            Command::SetTodos { phases } => state::set_todos(&main, &phases),
            Command::SetSessionName { name } => state::set_session_name(self, &name),
            Command::SetSteeringMode { mode } => toggle(&|it| it.all_steering = mode == "all"),
            Command::SetFollowUpMode { mode } => toggle(&|it| it.all_follow_ups = mode == "all"),
            Command::SetAutoCompaction { enabled } => {
                toggle(&|it| it.compaction = enabled.is_true())
            }
            Command::SetAutoRetry { enabled } => toggle(&|it| it.retry = enabled.is_true()),
            Command::SetInterruptMode { mode } => {
                self.preferences.borrow_mut().interrupt_mode = mode;
                DONE
            }
            Command::SetEventFilter { events } => self.client.events.set_filter(&events),
            // The model does not think in levels, and no retry is ever waited for.
            Command::SetThinkingLevel | Command::AbortRetry => DONE,
            Command::AbortBash => {
                self.bash_aborted.notify_waiters();
                DONE
            }

            Command::SetSubagentSubscription { level } => self.feed.subscribe(&level),
            Command::GetSubagents => self.feed.list(),
            Command::GetSubagentMessages {
                subagent_id,
                session_file,
                from_byte,
            } => (self.feed).messages(
                subagent_id,
                session_file,
                from_byte.unwrap_or_default() as usize,
            ),

            Command::Compact => sessions::compact(self, from).await,
            Command::Handoff => sessions::hand_off(self).await,
            Command::ExportHtml { output_path } => export::html(&main, output_path),
            Command::Login { provider_id } => match provider_id.as_deref().unwrap_or("undefined") {
                id if self.world.release.knows(LOGINS, id) => self.refuse(from, "`login`").await,
                id => Err(format!("Unknown OAuth provider: {id}").into()),
            },
        })
    }

    /// Stops the run, and says so. Returns its `agent_end` if this release has not sent that yet.
    async fn abort(&self, from: &Address) -> Option<Json> {
        let holds_end = !self.world.release.has(ENDS_BEFORE_ABORT_REPLY);
        (self.client.held_end).replace(holds_end.then_some(Json::Undefined));
        self.subagents.main().abort().await;
        self.replies.send(from, DONE);
        (self.client.held_end.take()).filter(|end| !end.is_undefined())
    }

    fn negotiate(&self, version: &Json) -> Answer {
        if version.as_u64() != Some(2) {
            return Err(format!("Unsupported RPC protocol version: {version}").into());
        }
        self.client.limits.use_protocol_2();
        Ok(object! {"protocolVersion": 2}.into())
    }
}
