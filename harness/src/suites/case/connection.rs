//! Starting omp for a client, and what the clients of RPC and ACP have in common.

use std::fs;
use std::path::PathBuf;

use fake_omp::shared::argv::CommandLine;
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
        self.session.is_some() || CommandLine::of_any_release(&self.argv).resumes()
    }

    pub(crate) fn spawn(&self, cx: &Context, sandbox: &Sandbox) -> Outcome<Process> {
        let mut omp = sandbox.launch(&self.argv)?;
        let folder = working_directory(sandbox, self.cwd.as_ref());
        fs::create_dir_all(&folder)?;
        omp.current_dir(folder);
        if self.mode == RunMode::Acp {
            omp.env("SHELL", SHELL);
        }
        cx.spawn(sandbox, omp)
    }

    /// Starts omp for a client that has neither read nor sent anything.
    pub(super) fn start(&self, cx: &Context, sandbox: &Sandbox) -> Outcome<Connection> {
        let process = self.spawn(cx, sandbox)?;
        let cwd = working_directory(sandbox, self.cwd.as_ref());
        Ok(match self.mode {
            RunMode::Acp => Connection::Acp(AcpClient::new(process, cwd)),
            _ => Connection::Rpc(RpcClient::new(process)),
        })
    }

    /// Starts omp, and returns once it takes commands.
    pub(crate) async fn connect(&self, cx: &Context, sandbox: &Sandbox) -> Outcome<Connection> {
        let mut connection = self.start(cx, sandbox)?;
        match &mut connection {
            Connection::Rpc(omp) => omp.first_frame().await?,
            Connection::Acp(omp) => omp.initialize(self.capabilities.clone().into()).await?,
        };
        Ok(connection)
    }
}

pub(super) fn working_directory(sandbox: &Sandbox, cwd: Option<&InnerPath>) -> PathBuf {
    let parts = cwd.into_iter().flat_map(|it| it.as_ref().components());
    sandbox.path("work").components().chain(parts).collect()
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

    pub(super) fn mode(&self) -> RunMode {
        match self {
            Self::Rpc(_) => RunMode::Rpc,
            Self::Acp(_) => RunMode::Acp,
        }
    }

    pub(crate) fn forget_unobserved(&mut self) {
        either!(self, omp => omp.unobserved.clear());
    }

    /// Gives the next case the whole time limit.
    pub(super) fn renew(&mut self, cx: &Context) {
        either!(self, omp => cx.renew(&mut omp.process));
    }

    pub(super) fn has_ended_or_hung(&self, cx: &Context) -> bool {
        either!(self, omp => omp.has_ended_or_hung(cx))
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

    pub(super) async fn new_session(&mut self) -> Outcome {
        match self {
            Self::Rpc(omp) => {
                omp.call(json!({"type": "new_session"})).await?;
                omp.come_to_rest().await
            }
            Self::Acp(omp) => omp.new_session().await,
        }
    }

    /// Observes what a case has read, and gives its verdict.
    pub(super) fn observe(&mut self, cx: &Context, outcome: Outcome) -> Outcome {
        either!(self, omp => omp.observe(cx));
        // A frame that breaks its schema is the likelier cause of whatever else went wrong.
        either!(self, omp => omp.account(cx)).and(outcome)
    }

    /// As [`observe`](Self::observe), for a case whose failure ends the process.
    pub(crate) async fn conclude(&mut self, cx: &Context, outcome: Outcome) -> Outcome {
        let outcome = self.observe(cx, outcome);
        // The fake fails a command that it refuses, and notes why in the ledger only as it exits.
        if cx.target.fake && outcome.as_ref().is_err_and(NoPass::is_failure) {
            if let Self::Acp(omp) = self {
                omp.cancel_waiting_prompts();
            }
            let _ = self.close().await;
        }
        outcome
    }
}
