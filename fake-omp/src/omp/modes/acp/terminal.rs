//! A `bash` call in a terminal of the client's. The client runs the command, and its answer counts.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::calls::resolve;
use super::client::AcpClient;
use super::connection::{ClientReply, field, shown};
use super::frame::{Method, TerminalAction};
use crate::omp::engine::{Call, CommandExit, OnUpdate};
use crate::omp::message::{self, ToolOutput};
use crate::omp::world::Thrown;
use crate::shared::files::MAX_OUTPUT_BYTES;
use crate::shared::json::{self, Json, object};
use crate::shared::os::variable;
use crate::shared::release::ACP_RESULT_HAS_TERMINAL;
use crate::shared::staging::folder_and_command;

const DEFAULT_TIMEOUT_SECONDS: u64 = 300;

/// How often omp asks for the output of a command that is still running.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How long omp waits for the last output, and for the release.
const OUTPUT_GRACE: Duration = Duration::from_secs(2);
const RELEASE_GRACE: Duration = Duration::from_secs(1);

/// What omp reports for a command that ended by any signal.
const KILLED: i64 = 137;

pub(super) async fn run(
    client: &AcpClient,
    call: &Call,
    on_update: OnUpdate<'_>,
) -> Result<CommandExit, Thrown> {
    let seconds = match call.args["timeout"].as_u64() {
        Some(0) => u64::MAX,
        given => given.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
    };
    // Pinned here so that a timeout does not drop the terminal, which would send `terminal/kill`.
    let running = pin!(async {
        let created = client.ask(launch(client, call)).await?;
        let mut terminal = Terminal {
            client,
            id: field(&created, "terminalId")?.clone(),
            is_released: false,
        };
        let ran = terminal.follow(on_update).await;
        terminal.is_released = true;
        let _ = timeout(RELEASE_GRACE, terminal.ask(TerminalAction::Release)).await;
        ran
    });
    let Ok(ran) = timeout(Duration::from_secs(seconds), running).await else {
        let what = "a command that outlasts its timeout in the client's terminal";
        return client.connection.refuse(what).await;
    };
    ran
}

fn launch<'a>(client: &AcpClient, call: &'a Call) -> Method<'a> {
    let (folder, command) = folder_and_command(&call.args);
    let cwd = resolve(&client.cwd, folder.unwrap_or_default());
    Method::CreateTerminal {
        command: shell().as_path().into(),
        args: ["-l", "-c", command],
        cwd: cwd.as_path().into(),
        output_byte_limit: MAX_OUTPUT_BYTES as u64,
    }
}

/// The user's own if that is bash or zsh, or else the first bash or sh on `PATH`.
fn shell() -> PathBuf {
    let is_known = |shell: &PathBuf| {
        let name = shell.to_string_lossy();
        name.contains("bash") || name.contains("zsh")
    };
    let own = variable("SHELL").map(PathBuf::from).filter(is_known);
    let search_path = variable("PATH").unwrap_or_default();
    let on_path = |name| std::env::split_paths(&search_path).map(move |folder| folder.join(name));
    let mut candidates = own.into_iter().chain(on_path("bash")).chain(on_path("sh"));
    candidates
        .find(|shell| shell.is_file())
        .unwrap_or_else(|| "sh".into())
}

struct Terminal<'a> {
    client: &'a AcpClient,
    id: Json,
    is_released: bool,
}

impl Terminal<'_> {
    fn ask(&self, action: TerminalAction) -> ClientReply {
        let terminal_id = &self.id;
        self.client.ask(Method::Terminal {
            action,
            terminal_id,
        })
    }

    async fn follow(&self, on_update: OnUpdate<'_>) -> Result<CommandExit, Thrown> {
        let text = |output: &Json| output["output"].as_str().unwrap_or_default().to_owned();
        let show = |content| {
            let details = object! {"terminalId": &self.id}.into();
            on_update(&ToolOutput { content, details });
        };
        let mut exit = pin!(self.ask(TerminalAction::WaitForExit));
        show(Vec::new());
        let mut output = Json::Undefined;
        let status = loop {
            tokio::select! {
                biased;
                status = &mut exit => break status?,
                () = sleep(POLL_INTERVAL) => {}
            }
            output = self.ask(TerminalAction::Output).await?;
            show(message::text(text(&output)));
        };
        if let Ok(Ok(last)) = timeout(OUTPUT_GRACE, self.ask(TerminalAction::Output)).await {
            output = last;
        }
        let by_signal = status["signal"].as_str().map(|_| KILLED);
        let exit_code = json::read_as(&status["exitCode"]).ok().or(by_signal);
        let unplayed = match exit_code {
            _ if output["truncated"].is_true() => "output that the client's terminal has truncated",
            None => "a command that ends with neither an `exitCode` nor a `signal`",
            Some(exit_code) => {
                let output = text(&output);
                let is_named = self.client.world.release.has(ACP_RESULT_HAS_TERMINAL);
                let terminal = is_named.then(|| shown(&self.id));
                return Ok(CommandExit {
                    output,
                    exit_code,
                    terminal,
                });
            }
        };
        self.client.connection.refuse(unplayed).await
    }
}

/// A cancelled prompt drops the call. omp then sends both requests, and waits for neither.
impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if !self.is_released {
            drop(self.ask(TerminalAction::Kill));
            drop(self.ask(TerminalAction::Release));
        }
    }
}
