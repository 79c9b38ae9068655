//! A step in RPC mode.

use fake_omp::shared::scenario::{ClientStep, StepEnd};
use serde_json::{Value, json};

use super::{StepEnvironment, StepPlayer};
use crate::alarm::observation::catalogue::CATALOGUE;
use crate::alarm::observe::catalogue_in;
use crate::client::frame::{fits, text};
use crate::client::rpc::{RpcClient, is_unknown_command};
use crate::client::{NoPass, Outcome, ensure};

/// RPC commands that start a run after they have been answered.
const PROMPTS: [&str; 2] = ["prompt", "abort_and_prompt"];

/// RPC commands whose responses are lists of omp's own, which are observed as catalogues.
const LISTS: [&str; 2] = ["get_available_commands", "get_login_providers"];

impl<E: StepEnvironment> StepPlayer<'_, E> {
    pub(super) async fn in_rpc(&mut self, omp: &mut RpcClient, step: &ClientStep) -> Outcome {
        let from = omp.frames.len();
        omp.answer = step.answer.clone();
        if let Some(approves) = step.approve {
            let option = if approves { "Approve" } else { "Deny" };
            omp.answer.insert("value".into(), option.into());
        }
        if step.has_answers() {
            omp.answer_questions();
        }
        self.act(omp, step)?;
        let command = match (&step.prompt, &step.send) {
            (Some(message), _) => Some(json!({"type": "prompt", "message": message})),
            (_, Some(command)) => Some(self.placeholders.filled(command)?),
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
        if let Some(gate) = step.until_held.as_ref().filter(|_| step.has_answers()) {
            loop {
                omp.answer_questions();
                tokio::select! {
                    held = self.held(gate) => break held?,
                    read = omp.read_on("a reply to reach its gate") => read?,
                }
            }
        }
        self.await_outside(omp, step).await?;
        if step.end() == StepEnd::Rests {
            omp.come_to_rest().await?;
        }
        Ok(())
    }

    async fn command(
        &mut self,
        omp: &mut RpcClient,
        step: &ClientStep,
        mut command: Value,
    ) -> Outcome {
        let (from, kind) = (omp.frames.len(), text(&command["type"]).to_owned());
        let is_queued = !command["streamingBehavior"].is_null();
        self.environment.hear(&command);
        if kind == "bash" {
            let staged = self.environment.client_command(text(&command["command"]));
            let staged = staged.map_err(|why| NoPass::failed("every call to be played", why))?;
            command["command"] = staged.into();
        }
        let gives = self.gives(step)?;
        self.placeholders.response = omp.request(command).await?;
        if is_unknown_command(&self.placeholders.response) && self.optional {
            return Ok(());
        }
        let succeeded = self.placeholders.response["success"] == true;
        self.judge_response(&gives, &kind, succeeded || step.may_fail)?;
        if let Some(cx) = self.cx.filter(|_| LISTS.contains(&kind.as_str())) {
            cx.stream(CATALOGUE, catalogue_in(&self.placeholders.response["data"]));
        }
        let invokes = succeeded && self.placeholders.response["data"]["agentInvoked"] != false;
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
}
