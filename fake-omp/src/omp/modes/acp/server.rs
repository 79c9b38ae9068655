//! Reads the client's messages, and hands each request to the module that answers it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use super::client::Capabilities;
use super::connection::{self, ClientRequest, Connection, MethodError, MethodResult, field, shown};

use super::session::{self, OpenSession, Reopening};
use super::{options, prompt, stored};
use crate::omp::modes::input;
use crate::omp::modes::scripts::Counts;
use crate::omp::session::CloseReason;
use crate::omp::world::{Thrown, World};
use crate::shared::catalogue::ACP_METHODS;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{ACP_DRAINS, ACP_SHORT_TITLE};

/// omp holds back a session's first updates for this long, so that the client knows its id by then.
const ANNOUNCEMENT_DELAY: Duration = Duration::from_millis(50);

/// How long omp goes on with open requests once stdin has ended.
const DRAIN_TIME: Duration = Duration::from_secs(30);

pub(super) struct AcpServer {
    pub(super) world: Rc<World>,
    pub(super) connection: Rc<Connection>,
    /// From the latest `initialize`. A session keeps those that it was opened with.
    pub(super) capabilities: Cell<Capabilities>,
    pub(super) sessions: Rc<RefCell<Vec<Rc<OpenSession>>>>,
    /// The session whose first updates are still held back.
    pub(super) unannounced: RefCell<Option<Rc<OpenSession>>>,
    counts: Counts,
    lost_a_transcript: Cell<bool>,
}

impl AcpServer {
    pub(super) fn new(world: &Rc<World>, connection: &Rc<Connection>) -> Self {
        Self {
            world: Rc::clone(world),
            connection: Rc::clone(connection),
            capabilities: Cell::default(),
            sessions: Rc::default(),
            unannounced: RefCell::default(),
            counts: Counts::default(),
            lost_a_transcript: Cell::new(false),
        }
    }

    /// Returns once stdin has ended and all is answered, or at the first line that is not JSON-RPC.
    pub(super) async fn serve(&self) {
        let mut lines = input::read_lines(watch::Sender::new(false));
        loop {
            let is_announcing = self.unannounced.borrow().is_some();
            let line = tokio::select! {
                biased;
                line = lines.recv() => line,
                () = tokio::time::sleep(ANNOUNCEMENT_DELAY), if is_announcing => {
                    self.announce();
                    continue;
                }
            };
            input::take_turn(&self.world.clock).await;
            match line {
                Some(Ok(message)) if message["jsonrpc"] == connection::VERSION => {
                    // In omp the held-back updates precede a prompt's, which take longer to come.
                    self.announce();
                    self.take(&message).await;
                }
                None if self.world.release.has(ACP_DRAINS) => break,
                Some(Err(why)) if why == input::too_long() => {
                    self.world
                        .complain(format_args!("cannot read a message: {why}"));
                    return;
                }
                Some(_) | None => return,
            }
        }
        let drained = timeout(DRAIN_TIME, self.connection.all_answered()).await;
        if drained.is_err() {
            let message = "Internal error: Inbound request drain timed out";
            self.connection.fail_all(|| MethodError::internal(message));
        }
    }

    fn announce(&self) {
        if let Some(session) = self.unannounced.take() {
            session.announce();
        }
    }

    async fn take(&self, message: &Json) {
        if message["method"].is_undefined() {
            return self.connection.answered(message);
        }
        let method = shown(&message["method"]);
        let request = ClientRequest {
            id: message["id"].clone(),
            script: self.counts.script(&self.world.host.borrow(), &method),
            method,
        };
        self.connection.accept(&request);
        if let Some(script) = &request.script {
            self.world.clock.wait(script.delay_ms).await;
        }
        if let Some(error) = request.script.as_ref().and_then(|it| it.error.clone()) {
            return self.connection.respond(&request, Err(error.into()));
        }
        if let Some(answer) = self.execute(&request, &message["params"]).await.transpose() {
            self.connection.respond(&request, answer);
        }
    }

    /// None for a prompt, which is answered when its turn ends.
    async fn execute(
        &self,
        request: &ClientRequest,
        params: &Json,
    ) -> Result<Option<Object>, MethodError> {
        let result = match request.method.as_str() {
            "initialize" => self.initialize(params)?,
            "authenticate" => self.authenticate(params)?,
            "session/new" => session::create(self, params).await?,
            "session/load" => session::reopen(self, params, Reopening::Load).await?,
            "session/resume" => session::reopen(self, params, Reopening::Resume).await?,
            "session/fork" => session::fork(self, params).await?,
            "session/list" => stored::list(&self.world, params)?,
            "session/set_mode" => options::set_mode(&*self.session(params)?, &params["modeId"])?,
            "session/set_config_option" => options::set(&*self.session(params)?, params)?,
            "session/prompt" => {
                return prompt::accept(&self.session(params)?, request, &params["prompt"]).await;
            }
            "session/cancel" => {
                self.session(params)?.cancel().await;
                object! {}
            }
            "session/close" => {
                if let Some(session) = self.find(field(params, "sessionId")?) {
                    self.close(&session, CloseReason::Disposed).await;
                }
                object! {}
            }
            "$/cancel_request" => object! {},
            method
                if ACP_METHODS.entry(&self.world.release, method).is_some()
                    && !request.id.is_undefined() =>
            {
                let what = format!("the ACP method `{method}`");
                self.connection.refuse(&what).await
            }
            method => return Err(format!("Unknown ACP ext method: {method}").into()),
        };
        Ok(Some(result))
    }

    fn initialize(&self, params: &Json) -> MethodResult {
        let capabilities = Capabilities::read(field(params, "clientCapabilities")?);
        self.capabilities.set(capabilities);
        let release = &self.world.release;
        let is_short = release.has(ACP_SHORT_TITLE);
        let title = if is_short { "omp" } else { "Oh My Pi" };
        let mut auth_methods = vec![object! {
            "id": "agent",
            "name": "Use existing local credentials",
            "description": "Authenticate via the keys that omp has already.",
        }];
        auth_methods.extend(capabilities.terminal_login.then(|| {
            object! {
                "type": "terminal",
                "id": "terminal",
                "name": format!("Set up {title} in terminal"),
                "description": "Launch the program in a terminal, to log in there.",
                "args": vec!["--acp-terminal-auth"],
            }
        }));
        let sessions = ["list", "fork", "resume", "close"].map(|name| (name, object! {}.into()));
        Ok(object! {
            "protocolVersion": 1,
            "agentInfo": object! {"name": "oh-my-pi", "title": title, "version": &release.version},
            "authMethods": auth_methods,
            "agentCapabilities": object! {
                "loadSession": true,
                "mcpCapabilities": object! {"http": true, "sse": true},
                "promptCapabilities": object! {"embeddedContext": true, "image": true},
                "sessionCapabilities": sessions.into_iter().collect::<Object>(),
            },
        })
    }

    /// omp checks the method's name and nothing else, and needs no login in any case.
    fn authenticate(&self, params: &Json) -> MethodResult {
        let method = field(params, "methodId")?;
        if method == "agent" || method == "terminal" && self.capabilities.get().terminal_login {
            return Ok(object! {});
        }
        Err(format!("Unknown ACP auth method: {}", shown(method)).into())
    }

    pub(super) fn find(&self, id: &Json) -> Option<Rc<OpenSession>> {
        let sessions = self.sessions.borrow();
        sessions.iter().find(|it| *id == *it.client.id).cloned()
    }

    fn session(&self, params: &Json) -> Result<Rc<OpenSession>, Thrown> {
        let id = field(params, "sessionId")?;
        self.find(id)
            .ok_or_else(|| format!("Unsupported ACP session: {}", shown(id)))
    }

    async fn close(&self, session: &Rc<OpenSession>, ending: CloseReason) {
        self.sessions
            .borrow_mut()
            .retain(|other| !Rc::ptr_eq(other, session));
        session.close(ending).await;
        let failed = session.agent().session.borrow().failed();
        self.lost_a_transcript.update(|lost| lost || failed);
    }

    /// Each prompt that is still open is answered as cancelled.
    pub(super) async fn close_all(&self, ending: CloseReason) {
        for session in self.sessions.take() {
            self.close(&session, ending).await;
        }
    }

    /// Under the fault `hang` the agents would otherwise go on unseen.
    pub(super) fn abandon_all(&self) {
        for session in self.sessions.take() {
            session.abandon();
        }
    }

    /// Whether a session that has been closed could not be saved.
    pub(super) fn lost_a_transcript(&self) -> bool {
        self.lost_a_transcript.get()
    }
}
