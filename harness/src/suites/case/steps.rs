//! Playing a run's steps as a client, and what a step does alike in RPC and ACP mode.

mod acp;
mod rpc;

use fake_omp::shared::scenario::{ClientStep, Expect, Invocation, Part, StepEnd};
use ompkit_protocol::json;
use serde_json::Value;

use super::expectations::{meets, of_wording};
use super::{Connection, Placeholders, StepEnvironment, files};
use crate::alarm::check::Context;
use crate::client::acp::Sent;
use crate::client::frame::{fits, fits_but_for_wording};
use crate::client::print::Turn;
use crate::client::rpc::{RpcClient, is_unknown_command};
use crate::client::{Dialect, NoPass, Outcome, Peer, ensure};
use crate::host::process::Process;
use crate::host::sandbox::Sandbox;

/// Plays a run that stands alone, and judges it after closing stdin if it `ends` omp.
pub(crate) async fn converse(
    cx: &Context,
    connection: &mut Connection,
    sandbox: &Sandbox,
    run: &Invocation,
    ends: bool,
) -> Outcome {
    let placeholders = &mut Placeholders::default();
    let outcome = play_run(cx, connection, sandbox, run, ends, placeholders).await;
    if run.steps.last().is_some_and(ClientStep::leaves_busy) {
        connection.retire();
    }
    outcome
}

pub(super) async fn play_run(
    cx: &Context,
    connection: &mut Connection,
    sandbox: &Sandbox,
    run: &Invocation,
    ends: bool,
    placeholders: &mut Placeholders,
) -> Outcome {
    let mut player = StepPlayer::new(Some(cx), sandbox, placeholders);
    player.optional = run.optional;
    let (steps, start) = (run.client_steps(), connection.frames().len());
    for (step, number) in steps.iter().zip(1..) {
        let from = connection.frames().len();
        let played = match connection {
            // How much more omp prints before it exits depends on the load.
            Connection::Rpc(omp) if step.signal.is_some() => {
                omp.observe(cx);
                let played = player.in_rpc(omp, step).await;
                omp.unobserved.clear();
                played
            }
            Connection::Rpc(omp) => player.in_rpc(omp, step).await,
            Connection::Acp(omp) => player.in_acp(omp, step).await,
        };
        if played.is_ok() && run.optional && is_unknown_command(&player.placeholders.response) {
            connection.forget_unobserved();
            return Ok(());
        }
        let outcome = played.and_then(|()| player.conclude(step, &connection.frames()[from..]));
        let part = (steps.len() > 1).then(|| format!("step {number}"));
        outcome.map_err(|stop| stop.within(&part.unwrap_or_default()))?;
    }
    if run.optional {
        cx.fact("command", run.name.as_deref().unwrap_or("known"));
    }
    let ended = if ends {
        // With a fault omp may be gone or silent by now, and the fake alone has no race.
        if let Connection::Rpc(omp) = connection
            && !omp.gone
            && sandbox.scenario().fault.is_none()
        {
            omp.read_past_agent_end().await?;
        }
        Some(connection.close().await?)
    } else {
        None
    };
    let mut turn = Turn::under_way(&connection.frames()[start..]);
    if let Some((exit, output)) = ended {
        (turn.exit, turn.stderr, turn.has_ended) = (exit, output.stderr, true);
    }
    player.judge(&turn, &run.expect)
}

/// Plays steps outside any check, where nothing is observed.
pub(crate) async fn play_in_rpc(
    environment: &impl StepEnvironment,
    omp: &mut RpcClient,
    steps: &[ClientStep],
) -> Outcome {
    let placeholders = &mut Placeholders::default();
    let mut player = StepPlayer::new(None, environment, placeholders);
    for (step, number) in steps.iter().zip(1..) {
        let from = omp.frames.len();
        let played = player.in_rpc(omp, step).await;
        let outcome = played.and_then(|()| player.conclude(step, &omp.frames[from..]));
        outcome.map_err(|stop| stop.within(&format!("step {number}")))?;
    }
    Ok(())
}

struct StepPlayer<'a, E> {
    cx: Option<&'a Context>,
    environment: &'a E,
    placeholders: &'a mut Placeholders,
    /// An unknown command is no failure.
    optional: bool,
    /// ACP requests whose steps ended before their responses, and whether each may fail.
    unanswered: Vec<(Sent, bool)>,
}

impl<'a, E: StepEnvironment> StepPlayer<'a, E> {
    fn new(
        cx: Option<&'a Context>,
        environment: &'a E,
        placeholders: &'a mut Placeholders,
    ) -> Self {
        placeholders.define_cwd(&environment.cwd());
        Self {
            cx,
            environment,
            placeholders,
            optional: false,
            unanswered: Vec::new(),
        }
    }

    /// Does what the step asks, unless that is a `prompt` or a `send`.
    fn act<D>(&self, omp: &mut Peer<D>, step: &ClientStep) -> Outcome
    where
        D: Dialect + AsMut<Process>,
    {
        if let Some(gate) = &step.release {
            self.environment.gates().release(gate)?;
        } else if let Some(line) = &step.line {
            let line = self.placeholders.filled_text(line);
            // omp's parser takes more than ours, so the text is searched and not the parsed command.
            if self.environment.client_stages() && (line.contains("bash") || line.contains("\\u")) {
                let why = "a `line` with `bash` or `\\u` in it could run a command; use `send`";
                return Err(NoPass::failed("every call to be played", why));
            }
            for command in line
                .lines()
                .flat_map(|it| json::parse::<Value>(it.as_bytes()))
            {
                self.environment.hear(&command);
                omp.given.push(command);
            }
            omp.as_mut().send(format!("{line}\n"));
        } else if let Some(signal) = step.signal {
            omp.as_mut().try_signal(signal).map_err(NoPass::skipped)?;
        } else if step.close_stdin {
            omp.as_mut().close_stdin();
        }
        Ok(())
    }

    /// Waits for the step's gate, its files and omp's exit, as far as it names them.
    async fn await_outside<D>(&self, omp: &mut Peer<D>, step: &ClientStep) -> Outcome
    where
        D: Dialect + AsMut<Process>,
    {
        if let Some(gate) = &step.until_held {
            self.held(gate).await?;
        }
        files::appear(self.environment, &step.until_files, omp.as_mut().deadline).await?;
        if step.end() == StepEnd::Exits {
            omp.gone = true;
            while omp.read().await? {}
            omp.as_mut().wait().await?;
        }
        Ok(())
    }

    async fn held(&self, gate: &str) -> Outcome {
        let limit = self.environment.limit();
        Ok(self.environment.gates().held(gate, limit).await?)
    }

    /// Keeps the step's values, and judges the frames that it has brought.
    fn conclude(&mut self, step: &ClientStep, frames: &[Value]) -> Outcome {
        if !step.keep.is_empty() {
            let source = match self.awaited(step)?.first() {
                Some(part) => frames.iter().find(|frame| fits(frame, part)),
                None => Some(&self.placeholders.response),
            };
            let source = source.cloned().unwrap_or_default();
            self.placeholders.keep(&step.keep, &source)?;
        }
        self.judge(&Turn::under_way(frames), &step.expect)
    }

    fn judge(&self, turn: &Turn, expect: &Expect) -> Outcome {
        meets(self.cx, turn, &self.placeholders.filled_expect(expect)?)?;
        files::meet(self.environment, expect)
    }

    /// The fields that the step's response is to have.
    fn gives(&self, step: &ClientStep) -> Outcome<Value> {
        let fields = step.gives.clone().unwrap_or_default();
        self.placeholders.filled(&fields)
    }

    /// Holds the latest response against `part`. Unless that expects a failure, it must be `allowed`.
    fn judge_response(&self, part: &Value, kind: &str, allowed: bool) -> Outcome {
        let response = &self.placeholders.response;
        let expects_failure = part["success"] == false || part.get("error").is_some();
        let lost = is_unknown_command(response) && part.get("error").is_none();
        ensure(
            allowed || expects_failure && !lost,
            format!("{kind} to succeed"),
            response,
        )?;
        let expected = format!("a response to {kind} with {part}");
        ensure(fits_but_for_wording(response, part), &expected, response)?;
        of_wording(self.cx, ensure(fits(response, part), expected, response))
    }

    fn awaited(&self, step: &ClientStep) -> Outcome<Vec<Value>> {
        let parts = step.until.iter();
        parts.map(|part| self.placeholders.filled(part)).collect()
    }

    /// Whether the step ends at a reply that is held after its text. The model reaches its gate
    /// before omp has printed that text, so the client waits for both.
    fn holds_text(&self, step: &ClientStep) -> Outcome<bool> {
        let Some(gate) = &step.until_held else {
            return Ok(false);
        };
        let scenario = self.environment.scenario();
        if !scenario.every_reply().any(|it| it.hold == step.until_held) {
            return Err(NoPass::could_not_run(format!(
                "no reply has `hold = {gate:?}`"
            )));
        }
        let held = scenario
            .replies
            .iter()
            .filter(|it| it.hold == step.until_held);
        let mut parts = held.flat_map(|reply| reply.parts());
        Ok(parts.any(|part| matches!(part, Part::Text(..))))
    }
}
