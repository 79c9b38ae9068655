//! Takes commands in order, and hands each to the module that answers it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use tokio::sync::{Notify, mpsc, watch};

use super::client::RpcClient;
use super::feed::Feed;
use super::frame::{CommandError, DONE, Frame};
use super::replies::Replies;
use super::request::{self, Address, Incoming};
use super::{bash, commands, control, prompts, slash};
use crate::omp::engine::start;
use crate::omp::engine::subagents::Subagents;
use crate::omp::event::Event;
use crate::omp::extension::Extension;
use crate::omp::modes::input;
use crate::omp::session::{CloseReason, Session};
use crate::omp::world::World;
use crate::shared::exit::EarlyExit;
use crate::shared::host_script::Point;
use crate::shared::json::Json;
use crate::shared::release::{ADVISOR_EVENT, NAMES_UNKNOWN_COMMANDS, PROMPT_RESULTS};

/// The parts of omp that a command can reach.
pub(super) struct RpcServer {
    pub(super) world: Rc<World>,
    pub(super) client: Rc<RpcClient>,
    pub(super) replies: Rc<Replies>,
    pub(super) subagents: Rc<Subagents>,
    pub(super) extension: Rc<Extension>,
    pub(super) feed: Rc<Feed>,
    /// The value as the client sent it, for `get_state`. The engine goes by `steers_at_once`.
    pub(super) interrupt_mode: RefCell<Json>,
    /// The folder of the latest `open_session`, where new sessions then go.
    pub(super) opened_folder: RefCell<Option<PathBuf>>,
    /// stdin ended with the first prompt, so no run begins.
    pub(super) piped: Cell<bool>,
    pub(super) bash_aborted: Notify,
}

impl RpcServer {
    pub(super) fn open(
        world: &Rc<World>,
        client: &Rc<RpcClient>,
        session: Session,
    ) -> Result<Rc<Self>, EarlyExit> {
        let subagents =
            Subagents::open(world, session, Rc::clone(client) as _).map_err(EarlyExit::fake)?;
        let feed = Rc::new(Feed::new(client));
        subagents.watch(Rc::clone(&feed) as _);
        let ui = Rc::clone(client);
        Ok(Rc::new(Self {
            world: Rc::clone(world),
            client: Rc::clone(client),
            replies: Replies::new(client),
            extension: Extension::new(world, &subagents, move |text| ui.notify(text, "warning")),
            subagents,
            feed,
            interrupt_mode: RefCell::new("immediate".into()),
            opened_folder: RefCell::default(),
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
        self.replies.all_sent().await;
    }

    async fn read(self: &Rc<Self>, queue: mpsc::UnboundedSender<(Address, Incoming)>) {
        let (clock, ended) = (&self.world.clock, watch::Sender::new(false));
        let mut lines = input::read_lines(ended.clone());
        let mut prompted = false;
        while let Some(line) = lines.recv().await {
            input::take_turn(clock).await;
            match line.map(|line| request::read(&self.world.release, line)) {
                Ok((
                    from,
                    request @ (Incoming::Urgent(_) | Incoming::Answer(..) | Incoming::Bash(_)),
                )) => {
                    let server = Rc::clone(self);
                    start(async move { server.take(from, request).await });
                }
                Ok((from, request)) => {
                    if !prompted
                        && matches!(&request, Incoming::Queued(line) if prompts::is_prompt(line))
                    {
                        prompted = true;
                        let is_piped = input::ends_at_once(&ended, clock.is_seeded()).await;
                        self.piped.set(is_piped);
                    }
                    // The receiver lives as long as this does.
                    let _ = queue.send((from, request));
                }
                Err(why) => {
                    self.fail_unnamed(Some("parse"), format!("Failed to parse command: {why}"))
                }
            }
        }
        input::take_turn(clock).await;
        if self.client.questions.close() {
            self.subagents.main().activity.exit_after_calls();
        }
    }

    /// Sends the results of prompts that are due.
    pub(super) fn send_results(&self) {
        if self.world.release.has(PROMPT_RESULTS) {
            let (client, main) = (&self.client, self.subagents.main());
            client.results.flush(&main, |frame| client.send(frame));
        }
    }

    /// The orderly end.
    pub(super) async fn dispose(&self) {
        self.feed.forget();
        let ends_a_reply = self.subagents.main().stop_at_end_of_input();
        self.subagents.dispose(CloseReason::Disposed).await;
        if ends_a_reply {
            // omp's own extension hears of the run's end, though no `agent_end` is printed.
            self.client.clear_widget();
        }
        self.client.clear_widget();
        self.extension.stop().await;
    }

    async fn start_extensions(&self) {
        let path = self.world.args.extensions.first();
        match self.world.pass(Point::Start).await {
            Ok(()) => self.extension.start().await,
            Err(error) => self.client.send(&Frame::ExtensionError {
                extension_path: &path.map_or("".into(), |path| path.to_string_lossy()),
                event: "session_start",
                error: &error,
            }),
        }
        self.client.clear_widget();
        if self.world.release.has(ADVISOR_EVENT) && !self.world.args.no_session {
            self.client.send(&Event::AdvisorCostChanged);
        }
        slash::announce(self);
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
        self.replies.send(from, Err(CommandError { error, code }));
        true
    }

    async fn take(self: &Rc<Self>, mut from: Address, request: Incoming) {
        let kind = from.kind.as_deref();
        from.script = kind.and_then(|kind| self.replies.script(kind));
        if self.fail_as_scripted(&from) {
            return;
        }
        let answer = match request {
            Incoming::Answer(subject, answer) => {
                return self.client.questions.answer(subject, answer);
            }
            Incoming::Bash(command) => return bash::run(self, &from, &command).await,
            Incoming::Urgent(urgent) => control::execute_urgent(self, urgent).await,
            Incoming::Queued(fields) => return commands::execute(self, from, fields).await,
            Incoming::Control(command) => control::execute(self, command).await,
            Incoming::Malformed(why) => Err(why.into()),
            Incoming::Unknown => {
                let kind = from.kind.as_deref();
                let error = format!("Unknown command: {}", kind.unwrap_or("undefined"));
                if !self.world.release.has(NAMES_UNKNOWN_COMMANDS) {
                    // With no id, a client that waits for the reply waits for ever.
                    return self.fail_unnamed(kind, error);
                }
                Err(error.into())
            }
        };
        self.replies.send(&from, answer);
    }

    /// Fails the command, so that its sender does not wait, and ends the process.
    pub(super) async fn refuse<T>(&self, from: &Address, what: &str) -> T {
        let error = format!("fake-omp does not model {what}");
        self.replies.send(from, Err(error.into()));
        self.world.refuse(what).await
    }

    fn fail_unnamed(&self, kind: Option<&str>, error: String) {
        let to = Address::new(Json::Undefined, kind);
        self.replies.send(&to, Err(error.into()));
    }
}
