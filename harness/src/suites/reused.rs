//! Starting omp for a client, and keeping it for cases that do not build on each other, because
//! each start costs seconds.

use std::fs;

use fake_omp::shared::scenario::{Fields, InnerPath, Invocation, RunMode};
use serde_json::{Value, json};

use crate::alarm::check::Context;
use crate::client::acp::AcpClient;
use crate::client::frame::text;
use crate::client::rpc::RpcClient;
use crate::client::{NoPass, Outcome};
use crate::host::process::{Exit, Output, Process};
use crate::host::sandbox::Sandbox;

/// omp names the user's shell in ACP's `terminal/create`.
const SHELL: &str = "/bin/bash";

/// All that decides how omp is started.
#[derive(Clone, PartialEq)]
pub(crate) struct Launch {
    mode: RunMode,
    pub(crate) argv: Vec<String>,
    cwd: Option<InnerPath>,
    capabilities: Fields,
    /// The session to go on with.
    session: Option<String>,
}

impl Launch {
    pub(crate) fn new(mode: RunMode, argv: &[impl ToString]) -> Self {
        Self {
            mode,
            argv: argv.iter().map(ToString::to_string).collect(),
            cwd: None,
            capabilities: Fields::new(),
            session: None,
        }
    }

    /// `latest` is the id of the latest session.
    pub(crate) fn of(run: &Invocation, mode: RunMode, latest: &str) -> Self {
        Self {
            mode,
            argv: run.argv_in(mode, latest),
            cwd: run.cwd.clone(),
            capabilities: run.capabilities.clone(),
            session: run.resumed(latest).map(Into::into),
        }
    }

    pub(crate) fn resumes(&self) -> bool {
        let mut flags = self.argv.iter().filter_map(|word| word.split('=').next());
        self.session.is_some()
            || flags.any(|it| matches!(it, "--resume" | "-r" | "--session" | "--continue" | "-c"))
    }

    pub(crate) fn spawn(&self, cx: &Context, sandbox: &Sandbox) -> Outcome<Process> {
        let mut omp = sandbox.launch(&self.argv)?;
        if let Some(folder) = &self.cwd {
            let folder = sandbox.path("work").join(folder);
            fs::create_dir_all(&folder)?;
            omp.current_dir(folder);
        }
        if self.mode == RunMode::Acp {
            omp.env("SHELL", SHELL);
        }
        cx.spawn(sandbox, omp)
    }

    /// Starts omp, and returns once it takes commands.
    pub(crate) async fn connect(&self, cx: &Context, sandbox: &Sandbox) -> Outcome<Connection> {
        let process = self.spawn(cx, sandbox)?;
        if self.mode != RunMode::Acp {
            return Ok(Connection::Rpc(RpcClient::start(process).await?));
        }
        let mut cwd = sandbox.path("work");
        cwd.extend(&self.cwd);
        let mut omp = AcpClient::new(process, cwd);
        omp.initialize(self.capabilities.clone().into()).await?;
        Ok(Connection::Acp(omp))
    }
}

/// A running omp and its client.
pub(crate) enum Connection {
    Rpc(RpcClient),
    Acp(AcpClient),
}

/// The same expression on the client of either mode.
macro_rules! either {
    ($connection:expr, $omp:ident => $body:expr) => {
        match $connection {
            Connection::Rpc($omp) => $body,
            Connection::Acp($omp) => $body,
        }
    };
}

impl Connection {
    pub(crate) fn frames(&self) -> &[Value] {
        either!(self, omp => &omp.frames)
    }

    pub(crate) fn forget_unobserved(&mut self) {
        either!(self, omp => omp.unobserved.clear());
    }

    /// No later case gets this process.
    pub(crate) fn retire(&mut self) {
        either!(self, omp => omp.gone = true);
    }

    pub(crate) async fn close(&mut self) -> Outcome<(Exit, Output)> {
        self.retire();
        either!(self, omp => omp.close().await)
    }

    /// Enters the session that `launch` asks for, and gives its id.
    pub(crate) async fn first_session(&mut self, launch: &Launch) -> Outcome<String> {
        match self {
            Self::Rpc(omp) => {
                omp.come_to_rest().await?;
                Ok(text(&omp.probe().await?["sessionId"]).into())
            }
            Self::Acp(omp) => {
                let method = launch
                    .session
                    .as_ref()
                    .map_or("session/new", |_| "session/load");
                omp.open(method, omp.opening(&json!(launch.session)))
                    .await?;
                Ok(text(&omp.session).into())
            }
        }
    }

    async fn new_session(&mut self) -> Outcome {
        match self {
            Self::Rpc(omp) => {
                omp.call(json!({"type": "new_session"})).await?;
                omp.come_to_rest().await
            }
            Self::Acp(omp) => omp.new_session().await,
        }
    }

    /// Observes what a case has read, and gives its verdict.
    pub(crate) async fn conclude(&mut self, cx: &Context, outcome: Outcome) -> Outcome {
        either!(self, omp => omp.observe(cx));
        // A frame that breaks its schema is the likelier cause of whatever else went wrong.
        let outcome = either!(self, omp => omp.account(cx)).and(outcome);
        // The fake fails a command that it refuses, and notes why in the ledger only as it exits.
        if cx.target.fake && outcome.as_ref().is_err_and(NoPass::is_failure) {
            let _ = self.close().await;
        }
        outcome
    }
}

/// One omp for many cases.
pub(crate) struct Reused {
    pub(crate) sandbox: Sandbox,
    idle: Option<(Launch, Connection)>,
}

impl Reused {
    pub(crate) fn new(sandbox: Sandbox) -> Self {
        Self {
            sandbox,
            idle: None,
        }
    }

    /// The next case gets a new process.
    pub(crate) fn retire(&mut self) {
        self.idle = None;
    }

    /// Runs `case` in a new session, and observes what it reads. If it fails, or omp ends, the next
    /// case gets another.
    pub(crate) async fn case(
        &mut self,
        cx: &Context,
        launch: &Launch,
        case: impl AsyncFnOnce(&mut Connection, &Sandbox) -> Outcome,
    ) -> Outcome {
        let alike = self.idle.take().filter(|(started, _)| started == launch);
        let mut connection = match alike {
            Some((_, connection)) => connection,
            None => launch.connect(cx, &self.sandbox).await?,
        };
        either!(&mut connection, omp => cx.renew(&mut omp.process));
        connection.new_session().await?;
        // The rpc and acp suites observe a start and a new session.
        connection.forget_unobserved();
        self.sandbox.model().rewind();
        let outcome = case(&mut connection, &self.sandbox).await;
        let outcome = connection.conclude(cx, outcome).await;
        // A case that fails has not taken its last steps, which may put a model or a setting back.
        let has_failed = outcome.as_ref().is_err_and(NoPass::is_failure);
        if !has_failed && !either!(&connection, omp => omp.has_ended_or_hung(cx)) {
            self.idle = Some((launch.clone(), connection));
        }
        outcome
    }

    /// As [`case`](Self::case), on another scenario. A refusal by the fake is a skip.
    pub(crate) async fn case_on(
        &mut self,
        cx: &Context,
        scenario: &str,
        launch: &Launch,
        case: impl AsyncFnOnce(&mut Connection, &Sandbox) -> Outcome,
    ) -> Outcome {
        // The fake reads its scenario as it starts.
        if cx.target.fake {
            self.retire();
        }
        self.sandbox.replace_scenario(scenario).await?;
        self.sandbox.forget_unplayed()?;
        cx.given_scenario(scenario);
        cx.forget_stderr();
        let outcome = self.case(cx, launch, case).await;
        cx.unless_refused(&self.sandbox, outcome)
    }
}
