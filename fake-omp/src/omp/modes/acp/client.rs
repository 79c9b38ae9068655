//! The frontend of one session's agent.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use futures_util::future::LocalBoxFuture;

use super::calls::resolve;
use super::connection::{ClientReply, Connection, field};
use super::frame::{Method, Update};
use super::permission::{self, Standing};
use super::prompt::Turn;
use super::server::AcpServer;
use super::session::OpenSession;
use super::terminal;
use super::updates::{self, Live, Spent};
use crate::omp::engine::{Asked, Call, CommandExit, Editor, Frontend, OnUpdate};
use crate::omp::event::Event;
use crate::omp::session::Session;
use crate::omp::world::{Thrown, World};
use crate::shared::json::{Json, Object};

/// What the client said in `initialize` that it can do.
#[derive(Clone, Copy, Default)]
pub(super) struct Capabilities {
    reads_files: bool,
    writes_files: bool,
    has_terminals: bool,
    shows_forms: bool,
    pub(super) terminal_login: bool,
}

impl Capabilities {
    pub(super) fn read(given: &Json) -> Self {
        Self {
            reads_files: given["fs"]["readTextFile"].is_true(),
            writes_files: given["fs"]["writeTextFile"].is_true(),
            has_terminals: given["terminal"].is_true(),
            shows_forms: !matches!(given["elicitation"]["form"], Json::Undefined | Json::Null),
            terminal_login: given["auth"]["terminal"].is_true(),
        }
    }
}

pub(super) struct AcpClient {
    pub(super) world: Rc<World>,
    pub(super) connection: Rc<Connection>,
    /// The session's id and folder.
    pub(super) id: String,
    pub(super) cwd: PathBuf,
    /// Set as soon as the session's agent exists.
    pub(super) session: RefCell<Weak<OpenSession>>,
    /// Outside a turn the client hears nothing of the agent.
    pub(super) turn: RefCell<Option<Turn>>,
    pub(super) live: RefCell<Live>,
    pub(super) spent: Cell<Spent>,
    /// An "always" answer to a permission request.
    pub(super) standing: Cell<Option<Standing>>,
    /// The calls whose permission has been asked for and not yet answered.
    pub(super) unanswered: RefCell<HashSet<String>>,
    capabilities: Capabilities,
    /// A process has one manager of background jobs, which the first open session takes.
    has_job_manager: bool,
    /// Every open session of the process.
    pub(super) neighbours: Rc<RefCell<Vec<Rc<OpenSession>>>>,
}

impl AcpClient {
    pub(super) fn new(server: &AcpServer, saved: &Session) -> Self {
        let others = server.sessions.borrow();
        Self {
            world: Rc::clone(&server.world),
            connection: Rc::clone(&server.connection),
            id: saved.id.clone(),
            cwd: saved.cwd.clone(),
            session: RefCell::default(),
            turn: RefCell::default(),
            live: RefCell::default(),
            spent: Cell::new(Spent::restore(saved)),
            standing: Cell::default(),
            unanswered: RefCell::default(),
            capabilities: server.capabilities.get(),
            has_job_manager: !others.iter().any(|other| other.client.has_job_manager),
            neighbours: Rc::clone(&server.sessions),
        }
    }

    pub(super) fn update(&self, update: Update<'_>) {
        let call = Method::Update { update };
        self.connection.send(&Json::Undefined, &self.id, call);
    }

    /// A UUIDv4.
    pub(super) fn new_message_id(&self) -> String {
        let digits: String = (0..4).map(|_| self.world.clock.short_id()).collect();
        let random = u128::from_str_radix(&digits, 16).unwrap_or_default();
        uuid::Builder::from_random_bytes(random.to_be_bytes())
            .into_uuid()
            .to_string()
    }

    /// Sends a request about this session at once.
    pub(super) fn ask(&self, call: Method<'_>) -> ClientReply {
        self.connection.ask(&self.id, call)
    }
}

impl Frontend for AcpClient {
    fn event(&self, event: Event<'_>) {
        let session = self.session.borrow().upgrade();
        if let Some(session) = session {
            updates::follow(&session, event);
        }
        self.connection.writer.passed(event);
    }

    fn abort_error(&self, call: &Call) -> Option<Thrown> {
        let was_asking = self.unanswered.borrow_mut().remove(&call.id);
        was_asking.then(|| permission::CANCELLED.into())
    }

    /// omp's own question needs a form. A client that shows none has said no.
    fn approve<'a>(&'a self, call: &'a Call) -> Asked<'a, Result<bool, Thrown>> {
        Some(Box::pin(async move {
            if !self.capabilities.shows_forms {
                return Ok(false);
            }
            let what = format!("the form that asks for approval of `{}`", call.name);
            self.connection.refuse(&what).await
        }))
    }

    fn editor(&self) -> Option<&dyn Editor> {
        Some(self)
    }
}

impl Editor for AcpClient {
    fn has_job_manager(&self) -> bool {
        self.has_job_manager
    }

    fn permit<'a>(&'a self, call: &'a Call) -> Asked<'a, Result<(), Thrown>> {
        permission::ask(self, call)
    }

    fn shows_forms(&self) -> bool {
        self.capabilities.shows_forms
    }

    fn fill_form(
        &self,
        message: &str,
        requested_schema: Object,
    ) -> LocalBoxFuture<'_, Option<Json>> {
        let answer = self.ask(Method::Form {
            message,
            requested_schema,
        });
        Box::pin(async {
            let answer = answer.await.ok().filter(|it| it["action"] == "accept")?;
            matches!(answer["content"], Json::Object(_)).then(|| answer["content"].clone())
        })
    }

    fn writes_files(&self) -> bool {
        self.capabilities.writes_files
    }

    fn read_file<'a>(&'a self, path: &'a Path) -> Asked<'a, Result<String, Thrown>> {
        self.capabilities.reads_files.then_some(())?;
        let path = resolve(path, "").as_path().into();
        let answer = self.ask(Method::ReadFile { path });
        Some(Box::pin(async {
            let content = field(&answer.await?, "content")?.as_str().map(String::from);
            content.ok_or_else(|| "the result has no `content`".into())
        }))
    }

    fn write_file<'a>(&'a self, path: &'a Path, content: &'a str) -> Asked<'a, Result<(), Thrown>> {
        self.capabilities.writes_files.then_some(())?;
        let path = resolve(path, "").as_path().into();
        let call = Method::WriteFile { path, content };
        Some(Box::pin(async { self.ask(call).await.map(drop) }))
    }

    fn run_command<'a>(
        &'a self,
        call: &'a Call,
        on_update: OnUpdate<'a>,
    ) -> Asked<'a, Result<CommandExit, Thrown>> {
        (self.capabilities.has_terminals && !call.args["pty"].is_true()).then_some(())?;
        Some(Box::pin(terminal::run(self, call, on_update)))
    }
}
