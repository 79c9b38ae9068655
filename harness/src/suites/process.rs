//! The `process` suite: omp as a process. When its output comes, what it says on stderr, how it takes a
//! reader that leaves and a wrong value, and how long it takes to start and to exit.

mod speed;

use std::io;
use std::time::Duration;

use fake_omp::shared::scenario::{Invocation, RunMode};
use serde_json::{Value, json};

use super::case::{CaseFile, Launch};
use super::print::RUNS_A_TURN;
use crate::alarm::check::{Check, Context};
use crate::alarm::observation::{read, read_stderr};
use crate::alarm::runner::HOLDS_BACK;
use crate::client::frame::text;
use crate::client::print::Turn;
use crate::client::{NoPass, Outcome, ensure};
use crate::host::process::Process;
use crate::host::sandbox::{Calls, Sandbox};

const SCENARIO: &str = "reply = [{ text = 'Half of it.', hold = 'half' }]";
const GATE: &str = "half";
const PROMPT: &str = "Go.";

/// How long omp may take to print what it already has.
const TIME_TO_PRINT: Duration = Duration::from_secs(10);

/// How long it may take to start and to answer in ACP mode.
const TIME_TO_START: Duration = Duration::from_secs(60);

pub(super) fn checks() -> io::Result<Vec<Check>> {
    let values = include_str!("cases/wrong-values.toml");
    let mut checks =
        vec![CaseFile::parse("wrong-values.toml", values, Calls::Run)?.each_run("process")];
    checks.extend(RunMode::ALL.map(|mode| {
        let name = format!("process/reader-leaves-{}", mode.as_str());
        let shows = "omp ends once its stdout is closed in the middle of a reply";
        Check::new(&name, shows, async move |cx: &Context| {
            reader_leaves(cx, mode).await
        })
    }));
    checks.push(speed::check());
    checks.extend(streaming());
    Ok(checks
        .into_iter()
        .map(|it| it.needing(RUNS_A_TURN))
        .collect())
}

/// The checks that tell whether omp holds its output back.
pub(crate) fn streaming() -> Vec<Check> {
    let check = |mode: RunMode| {
        let name = format!("process/streams-{}", mode.as_str());
        let shows = "a reply's text is printed as it comes, and stderr stays as it was";
        Check::new(&name, shows, async move |cx: &Context| {
            streams(cx, mode).await
        })
    };
    RunMode::ALL.map(check).into()
}

/// An omp whose model has sent some text, and waits. It is driven without a client, which would wait for
/// the very frames that may not come.
struct HeldTurn {
    process: Process,
    sandbox: Sandbox,
    /// What stands in the frames of a reply's text, and in the one that ends the turn.
    delta: &'static str,
    end: &'static str,
}

impl HeldTurn {
    async fn begin(cx: &Context, mode: RunMode) -> Outcome<Self> {
        let sandbox = cx.sandbox(SCENARIO).await?;
        let mut process = Launch::of(&Invocation::default(), mode, "").spawn(cx, &sandbox)?;
        let (delta, end) = match mode {
            RunMode::Print => {
                sandbox.prompt(&mut process, PROMPT);
                ("text_delta", "agent_end")
            }
            RunMode::Rpc => {
                process.send(format!(
                    "{}\n",
                    json!({"type": "prompt", "message": PROMPT})
                ));
                ("text_delta", "agent_end")
            }
            _ => {
                prompt_in_acp(cx, &sandbox, &mut process).await?;
                ("agent_message_chunk", "stopReason")
            }
        };
        tokio::select! {
            biased;
            held = sandbox.held(GATE) => held?,
            _ = process.wait() => {
                let got = Turn::finish(&mut process).await?.outline();
                return Err(NoPass::failed("a request to the model", got));
            }
        }
        Ok(Self {
            process,
            sandbox,
            delta,
            end,
        })
    }

    async fn prints(&mut self, cx: &Context, needle: &str) -> bool {
        let patience = TIME_TO_PRINT.min(cx.limit / 3);
        self.process.prints_within(needle, patience).await
    }

    /// Observes the exit.
    async fn finish(mut self, cx: &Context) -> Outcome<Turn> {
        cx.renew(&mut self.process);
        let turn = Turn::finish(&mut self.process).await?;
        cx.fact("ends with", turn.exit);
        Ok(turn)
    }
}

async fn prompt_in_acp(cx: &Context, sandbox: &Sandbox, process: &mut Process) -> Outcome {
    const SESSION: &str = "sessionId";
    let request = |id: u8, method: &str, params: Value| {
        let frame = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        format!("{frame}\n")
    };
    process.send(request(
        1,
        "initialize",
        json!({"protocolVersion": 1, "clientCapabilities": {}}),
    ));
    let folder = sandbox.path("work");
    process.send(request(
        2,
        "session/new",
        json!({"cwd": folder, "mcpServers": []}),
    ));
    if !process
        .prints_within(SESSION, TIME_TO_START.min(cx.limit / 2))
        .await
    {
        cx.renew(process);
        let turn = Turn::finish(process).await?;
        let came_late = String::from_utf8_lossy(&turn.stdout).contains(SESSION);
        let got = if came_late {
            buffered()
        } else {
            turn.outline()
        };
        return Err(NoPass::failed("a response to session/new", got));
    }
    let mut session = String::new();
    while session.is_empty()
        && let Some(line) = process.line().await?
    {
        let frames = read(&line).frames;
        session = frames
            .iter()
            .map(|it| text(&it["result"][SESSION]))
            .collect();
    }
    let prompt = json!({SESSION: session, "prompt": [{"type": "text", "text": PROMPT}]});
    process.send(request(3, "session/prompt", prompt));
    Ok(())
}

fn buffered() -> String {
    format!("{HOLDS_BACK} its output: stdout is buffered")
}

async fn streams(cx: &Context, mode: RunMode) -> Outcome {
    let mut omp = HeldTurn::begin(cx, mode).await?;
    let (delta, end) = (omp.delta, omp.end);
    let has_streamed = omp.prints(cx, delta).await;
    let so_far = omp.process.stdout().text();
    omp.sandbox.release(GATE)?;
    omp.prints(cx, end).await;
    let turn = omp.finish(cx).await?;
    cx.stream("stderr", read_stderr(&turn.stderr));
    let has_begun = mode == RunMode::Acp || so_far.contains("turn_start");
    let got = match String::from_utf8_lossy(&turn.stdout) {
        _ if has_streamed => return Ok(()),
        all if !all.contains(end) => turn.outline(),
        _ if !has_begun => buffered(),
        all if all.contains(delta) => format!("{HOLDS_BACK} deltas until the reply has ended"),
        _ => format!("{HOLDS_BACK} a reply until it has ended, and sends no deltas"),
    };
    Err(NoPass::failed(
        format!("`{delta}` while the model is still replying"),
        got,
    ))
}

async fn reader_leaves(cx: &Context, mode: RunMode) -> Outcome {
    let newer: Invocation = toml::from_str("since = '18.2.3'").map_err(NoPass::could_not_run)?;
    if mode != RunMode::Print && !newer.applies_to(&cx.target.version) {
        return Err(NoPass::skipped(
            "before 18.2.3 omp stays for as long as its stdin is open",
        ));
    }
    let mut omp = HeldTurn::begin(cx, mode).await?;
    omp.prints(cx, omp.delta).await;
    omp.process.stop_reading().await;
    omp.sandbox.release(GATE)?;
    // With stdin still open, where the mode has one, so that only the closed stdout can end it.
    let ended = omp.process.wait().await;
    ensure(
        ended.is_ok(),
        "an exit once stdout is closed",
        "none by the deadline",
    )?;
    // Around that word stand a descriptor's number, and on older releases lines of omp's source.
    let stderr = omp.finish(cx).await?.stderr;
    // In ACP mode that report races with the exit.
    if mode != RunMode::Acp {
        cx.fact("stderr names EPIPE", stderr.contains("EPIPE"));
    }
    Ok(())
}
