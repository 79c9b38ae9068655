//! Playing a run's steps as a client, and what a step does alike in RPC and ACP mode.

mod acp;
mod rpc;

use fake_omp::shared::scenario::{ClientStep, Expect, Invocation, Part, StepEnd};
use ompkit_protocol::json;
use serde_json::Value;

use super::connection::working_directory;
use super::expectations::{meets, of_wording};
use super::files::Folders;
use super::{Connection, Placeholders, StepEnvironment, files};
use crate::alarm::check::Context;
use crate::client::acp::Sent;
use crate::client::frame::{fits, fits_but_for_wording, misfit};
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
    let placeholders = &mut Placeholders::in_folder(working_directory(sandbox, run.cwd.as_ref()));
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
        let prompted = player
            .unanswered
            .first()
            .map_or(from, |(sent, _)| sent.from);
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
            // For the alarm's own cases the absence is the observation, which a baseline judges.
            let command = &player.placeholders.response["command"];
            let skip = NoPass::skipped(format!("this omp has no command {command}"));
            return if sandbox.is_staged { Err(skip) } else { Ok(()) };
        }
        let outcome = played.and_then(|()| {
            player.conclude(step, &connection.frames()[prompted..], from - prompted)
        });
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
    let placeholders = &mut Placeholders::in_folder(environment.cwd());
    let mut player = StepPlayer::new(None, environment, placeholders);
    for (step, number) in steps.iter().zip(1..) {
        let from = omp.frames.len();
        let played = player.in_rpc(omp, step).await;
        let outcome = played.and_then(|()| player.conclude(step, &omp.frames[from..], 0));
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
        let awaited = self.placeholders.filled_files(&step.until_files);
        files::appear(&self.folders(), &awaited, omp.as_mut().deadline).await?;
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

    /// Keeps the step's values, and judges the frames that it has brought, which begin at `from`. No frame of
    /// ACP has the whole answer, so that is read from all frames since its prompt.
    fn conclude(&mut self, step: &ClientStep, since_prompt: &[Value], from: usize) -> Outcome {
        let frames = &since_prompt[from..];
        if !step.keep.is_empty() {
            let source = match self.awaited(step)?.first() {
                Some(part) => frames.iter().find(|frame| fits(frame, part)),
                None => Some(&self.placeholders.response),
            };
            let source = source.cloned().unwrap_or_default();
            self.placeholders.keep(&step.keep, &source)?;
        }
        let (mut of_answer, mut others) = (Expect::default(), step.expect.clone());
        of_answer.answer = others.answer.take();
        if of_answer.answer.is_some() {
            meets(self.cx, &Turn::under_way(since_prompt), &of_answer)?;
        }
        self.judge(&Turn::under_way(frames), &others)
    }

    fn judge(&self, turn: &Turn, expect: &Expect) -> Outcome {
        let expect = self.placeholders.filled_expect(expect)?;
        meets(self.cx, turn, &expect)?;
        files::meet(&self.folders(), &expect)
    }

    fn folders(&self) -> Folders {
        self.environment.folders(self.placeholders.cwd.clone())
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
        let is_lost = is_unknown_command(response) && part.get("error").is_none();
        let success = format!("{kind} to succeed");
        let lost = format_args!("an unknown command, which only `optional` excuses\n{response}");
        ensure(!is_lost, &success, lost)?;
        ensure(allowed || expects_failure, success, response)?;
        let expected = format!("a response to {kind} with {part}");
        if fits(response, part) {
            return Ok(());
        }
        let failure = Err(NoPass::failed(expected, misfit(response, part)));
        if fits_but_for_wording(response, part) {
            of_wording(self.cx, failure)
        } else {
            failure
        }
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
