//! Playing a run's steps as a client in RPC or ACP mode.

use fake_omp::shared::scenario::{ClientStep, Fields, Invocation, Part};
use serde_json::{Value, json};

use super::Surroundings;
use super::expectations::{meets, of_wording};
use crate::alarm::check::Context;
use crate::alarm::observation::catalogue::CATALOGUE;
use crate::alarm::observe::catalogue_in;
use crate::client::acp::{AcpClient, PERMISSION, Sent, chosen};
use crate::client::frame::{fits, fits_but_for_wording, text};
use crate::client::print::Turn;
use crate::client::rpc::{RpcClient, is_unknown_command};
use crate::client::{NoPass, Outcome, ensure};
use crate::host::sandbox::Sandbox;
use crate::suites::reused::Connection;

/// RPC commands that start a run after they have been answered.
const PROMPTS: [&str; 2] = ["prompt", "abort_and_prompt"];

/// RPC commands whose responses are lists of omp's own, which are observed as catalogues.
const LISTS: [&str; 2] = ["get_available_commands", "get_login_providers"];

/// ACP methods that get no response.
const NOTIFICATIONS: [&str; 2] = ["session/cancel", "$/cancel_request"];

/// ACP methods after which the client works in the session that they give.
const OPENS: [&str; 4] = [
    "session/new",
    "session/load",
    "session/resume",
    "session/fork",
];

/// Plays the steps of `run` and judges its expectations, after closing stdin if it `ends` omp.
pub(crate) async fn converse(
    cx: &Context,
    connection: &mut Connection,
    sandbox: &Sandbox,
    run: &Invocation,
    ends: bool,
) -> Outcome {
    let mut player = StepPlayer {
        cx: Some(cx),
        sandbox,
        optional: run.optional,
        response: Value::Null,
        unanswered: Vec::new(),
    };
    let (steps, start) = (run.client_steps(), connection.frames().len());
    for (step, number) in steps.iter().zip(1..) {
        let from = connection.frames().len();
        let played = match connection {
            Connection::Rpc(omp) => player.in_rpc(omp, step).await,
            Connection::Acp(omp) => player.in_acp(omp, step).await,
        };
        if played.is_ok() && run.optional && is_unknown_command(&player.response) {
            connection.forget_unobserved();
            return Ok(());
        }
        let so_far = || Turn::under_way(&connection.frames()[from..]);
        let outcome = played.and_then(|()| meets(Some(cx), &so_far(), &step.expect));
        let part = (steps.len() > 1).then(|| format!("step {number}"));
        outcome.map_err(|stop| stop.within(&part.unwrap_or_default()))?;
    }
    if run.optional {
        cx.fact("command", run.name.as_deref().unwrap_or("known"));
    }
    if ends || steps.last().is_some_and(ClientStep::leaves_busy) {
        connection.retire();
    }
    if !ends {
        return meets(
            Some(cx),
            &Turn::under_way(&connection.frames()[start..]),
            &run.expect,
        );
    }
    let (exit, output) = connection.close().await?;
    let mut turn = Turn::under_way(&connection.frames()[start..]);
    (turn.exit, turn.stderr, turn.has_ended) = (exit, output.stderr, true);
    meets(Some(cx), &turn, &run.expect)
}

/// Plays steps outside any check, where nothing is observed.
pub(crate) async fn play_in_rpc(
    surroundings: &impl Surroundings,
    omp: &mut RpcClient,
    steps: &[ClientStep],
) -> Outcome {
    let mut player = StepPlayer {
        cx: None,
        sandbox: surroundings,
        optional: false,
        response: Value::Null,
        unanswered: Vec::new(),
    };
    for (step, number) in steps.iter().zip(1..) {
        let from = omp.frames.len();
        let played = player.in_rpc(omp, step).await;
        let outcome =
            played.and_then(|()| meets(None, &Turn::under_way(&omp.frames[from..]), &step.expect));
        outcome.map_err(|stop| stop.within(&format!("step {number}")))?;
    }
    Ok(())
}

struct StepPlayer<'a, S> {
    cx: Option<&'a Context>,
    sandbox: &'a S,
    /// An unknown command is no failure.
    optional: bool,
    /// The latest response, to which a later step may point.
    response: Value,
    /// ACP requests whose steps ended before their responses, and whether each may fail.
    unanswered: Vec<(Sent, bool)>,
}

impl<S: Surroundings> StepPlayer<'_, S> {
    async fn in_rpc(&mut self, omp: &mut RpcClient, step: &ClientStep) -> Outcome {
        let from = omp.frames.len();
        omp.answer = step.answer.clone();
        if let Some(approves) = step.approve {
            let option = if approves { "Approve" } else { "Deny" };
            omp.answer.insert("value".into(), option.into());
        }
        if step.has_answers() {
            omp.answer_questions();
        }
        self.release(step)?;
        let command = match (&step.prompt, &step.send) {
            (Some(message), _) => Some(json!({"type": "prompt", "message": message})),
            (_, Some(command)) => Some(self.filled(command)?),
            _ => None,
        };
        if let Some(command) = command {
            self.command(omp, step, command).await?;
        }
        for part in self.awaited(step)? {
            while !omp.frames[from..].iter().any(|frame| fits(frame, &part)) {
                if step.has_answers() {
                    omp.answer_questions();
                }
                omp.read_on(&format!("a frame with {part}")).await?;
            }
        }
        match &step.until_held {
            Some(gate) if step.has_answers() => loop {
                omp.answer_questions();
                tokio::select! {
                    held = self.sandbox.held(gate) => return Ok(held?),
                    read = omp.read_on("a reply to reach its gate") => drop(read?),
                }
            },
            Some(gate) => Ok(self.sandbox.held(gate).await?),
            None if step.leaves_busy() => Ok(()),
            None => omp.come_to_rest().await,
        }
    }

    async fn command(
        &mut self,
        omp: &mut RpcClient,
        step: &ClientStep,
        mut command: Value,
    ) -> Outcome {
        let (from, kind) = (omp.frames.len(), text(&command["type"]).to_owned());
        let is_queued = !command["streamingBehavior"].is_null();
        self.sandbox.hear(&command);
        if kind == "bash" {
            let staged = self.sandbox.client_command(text(&command["command"]));
            let staged = staged.map_err(|why| NoPass::failed("every call to be played", why))?;
            command["command"] = staged.into();
        }
        let gives = self.filled(&step.gives.clone().unwrap_or_default())?;
        self.response = omp.request(command).await?;
        if is_unknown_command(&self.response) && self.optional {
            return Ok(());
        }
        let succeeded = self.response["success"] == true;
        let may_fail = step.may_fail && !is_unknown_command(&self.response);
        self.judge(&gives, &kind, succeeded || may_fail)?;
        if let Some(cx) = self.cx.filter(|_| LISTS.contains(&kind.as_str())) {
            cx.stream(CATALOGUE, catalogue_in(&self.response["data"]));
        }
        let invokes = succeeded && self.response["data"]["agentInvoked"] != false;
        if PROMPTS.contains(&kind.as_str()) && invokes && !is_queued && step.until.is_empty() {
            // The text may come only after a question.
            let has_text = self.holds_text(step)? && !step.has_answers();
            let begins = |frame: &Value| {
                let refused = frame["success"] == false || frame["agentInvoked"] == false;
                let streams = frame["assistantMessageEvent"]["type"] == "text_delta";
                refused
                    || if has_text {
                        streams
                    } else {
                        frame["type"] == "agent_start"
                    }
            };
            let first = omp.wait(from, "the run to begin", begins).await?;
            ensure(
                first["success"] != false || step.may_fail,
                format!("{kind} to succeed"),
                first,
            )?;
        }
        Ok(())
    }

    async fn in_acp(&mut self, omp: &mut AcpClient, step: &ClientStep) -> Outcome {
        let from = omp.frames.len();
        omp.answers = step.answer.clone().into();
        omp.given.push(step.answer.clone().into());
        if let Some(approves) = step.approve {
            let option = if approves {
                "allow_once"
            } else {
                "reject_once"
            };
            omp.answers[PERMISSION] = json!({"result": chosen(option)});
        }
        omp.answer_questions();
        self.release(step)?;
        let mut awaited = self.awaited(step)?;
        if let Some(prompt) = &step.prompt {
            omp.given.push(prompt.as_str().into());
            self.request(omp, step, "session/prompt", omp.prompting(prompt))
                .await?;
            if self.holds_text(step)? {
                awaited
                    .push(json!({"params": {"update": {"sessionUpdate": "agent_message_chunk"}}}));
            }
        } else if let Some(request) = &step.send {
            omp.given.extend(request.get("params").cloned());
            let request = self.filled(request)?;
            let method = text(&request["method"]);
            self.request(omp, step, method, with_defaults(omp, &request))
                .await?;
        }
        for part in awaited {
            let what = format!("a frame with {part}");
            omp.wait(from, &what, |frame| fits(frame, &part)).await?;
        }
        if let Some(gate) = &step.until_held {
            self.sandbox.held(gate).await?;
        } else if !step.leaves_busy() {
            for (sent, may_fail) in std::mem::take(&mut self.unanswered) {
                let response = omp.response(&sent).await?;
                let succeeded = response.get("result").is_some();
                ensure(
                    succeeded || may_fail,
                    "an earlier request to succeed",
                    response,
                )?;
            }
        }
        Ok(())
    }

    async fn request(
        &mut self,
        omp: &mut AcpClient,
        step: &ClientStep,
        method: &str,
        params: Value,
    ) -> Outcome {
        self.sandbox
            .hear(&json!({"method": method, "params": params}));
        if NOTIFICATIONS.contains(&method) {
            omp.write(json!({"method": method, "params": params}));
            omp.pass_over();
            return Ok(());
        }
        let sent = omp.send(method, params.clone());
        if step.leaves_busy() && step.gives.is_none() {
            self.unanswered.push((sent, step.may_fail));
            return Ok(());
        }
        let gives = self.filled(&step.gives.clone().unwrap_or_default())?;
        self.response = omp.response(&sent).await?;
        let result = self.response.get("result");
        self.judge(&gives, method, result.is_some() || step.may_fail)?;
        if let Some(result) = result.filter(|_| OPENS.contains(&method)) {
            let session = result.get("sessionId").unwrap_or(&params["sessionId"]);
            omp.enter(session).await?;
        }
        Ok(())
    }

    /// Holds the latest response against `part`. Unless that expects a failure, it must be `allowed`.
    fn judge(&self, part: &Value, kind: &str, allowed: bool) -> Outcome {
        let expects_failure = part["success"] == false || part.get("error").is_some();
        let lost = is_unknown_command(&self.response) && part.get("error").is_none();
        let response = &self.response;
        ensure(
            allowed || expects_failure && !lost,
            format!("{kind} to succeed"),
            response,
        )?;
        let expected = format!("a response to {kind} with {part}");
        ensure(fits_but_for_wording(response, part), &expected, response)?;
        of_wording(self.cx, ensure(fits(response, part), expected, response))
    }

    fn release(&self, step: &ClientStep) -> Outcome {
        let mut gate = step.release.iter();
        Ok(gate.try_for_each(|gate| self.sandbox.release(gate))?)
    }

    fn awaited(&self, step: &ClientStep) -> Outcome<Vec<Value>> {
        step.until.iter().map(|part| self.filled(part)).collect()
    }

    /// Whether the step ends at a reply that is held after its text. The model reaches its gate
    /// before omp has printed that text, so the client waits for both.
    fn holds_text(&self, step: &ClientStep) -> Outcome<bool> {
        let Some(gate) = &step.until_held else {
            return Ok(false);
        };
        let scenario = self.sandbox.scenario();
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

    /// `fields` with each placeholder replaced.
    fn filled(&self, fields: &Fields) -> Outcome<Value> {
        let mut value = Value::from(fields.clone());
        self.fill(&mut value)?;
        Ok(value)
    }

    fn fill(&self, value: &mut Value) -> Outcome {
        match value {
            Value::Array(items) => return items.iter_mut().try_for_each(|it| self.fill(it)),
            Value::Object(fields) => return fields.values_mut().try_for_each(|it| self.fill(it)),
            Value::String(text) if text == "{null}" => *value = Value::Null,
            Value::String(text) if text.starts_with("{/") && text.ends_with('}') => {
                let found = self.response.pointer(&text[1..text.len() - 1]).cloned();
                let missing = || NoPass::failed(format!("a response with {text}"), &self.response);
                *value = found.ok_or_else(missing)?;
            }
            Value::String(text) => {
                *text = text.replace("{cwd}", &self.sandbox.cwd().to_string_lossy());
            }
            _ => {}
        }
        Ok(())
    }
}

/// The `params` of an ACP request, with the session and the folder where it leaves them out.
fn with_defaults(omp: &AcpClient, request: &Value) -> Value {
    let mut params = match text(&request["method"]) {
        "session/new" => omp.opening(&Value::Null),
        "session/list" => json!({}),
        method if OPENS.contains(&method) => omp.opening(&omp.session),
        method if method.starts_with("session/") => json!({"sessionId": omp.session}),
        _ => json!({}),
    };
    for (name, value) in request["params"].as_object().into_iter().flatten() {
        params[name] = value.clone();
    }
    params
}
