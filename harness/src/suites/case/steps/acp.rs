//! A step in ACP mode.

use fake_omp::shared::scenario::{ClientStep, StepEnd};
use serde_json::{Value, json};

use super::{StepEnvironment, StepPlayer};
use crate::client::acp::{AcpClient, PERMISSION, chosen};
use crate::client::frame::{fits, text};
use crate::client::{NoPass, Outcome, ensure};

/// ACP methods after which the client works in the session that they give.
const OPENS: [&str; 4] = [
    "session/new",
    "session/load",
    "session/resume",
    "session/fork",
];

impl<E: StepEnvironment> StepPlayer<'_, E> {
    pub(super) async fn in_acp(&mut self, omp: &mut AcpClient, step: &ClientStep) -> Outcome {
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
        self.act(omp, step)?;
        if step.line.is_some() {
            // It may be the answer to a request.
            omp.pass_over();
        }
        let mut awaited = self.awaited(step)?;
        if let Some(prompt) = &step.prompt {
            if omp.session.is_null() {
                let why = "no session is open for `prompt`; first send `session/new`";
                return Err(NoPass::could_not_run(why));
            }
            omp.given.push(prompt.as_str().into());
            self.request(omp, step, "session/prompt", omp.prompting(prompt))
                .await?;
            if self.holds_text(step)? {
                awaited
                    .push(json!({"params": {"update": {"sessionUpdate": "agent_message_chunk"}}}));
            }
        } else if let Some(request) = &step.send {
            omp.given.extend(request.get("params").cloned());
            let request = self.placeholders.filled(request)?;
            let method = text(&request["method"]);
            self.request(omp, step, method, with_defaults(omp, &request))
                .await?;
        }
        for part in awaited {
            let what = format!("a frame with {part}");
            omp.wait(from, &what, |frame| fits(frame, &part)).await?;
        }
        self.await_outside(omp, step).await?;
        if step.end() == StepEnd::Rests {
            for (sent, may_fail) in std::mem::take(&mut self.unanswered) {
                self.placeholders.response = omp.response(&sent).await?;
                let response = &self.placeholders.response;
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
        self.environment
            .hear(&json!({"method": method, "params": params}));
        if step.notifies() {
            omp.write(json!({"method": method, "params": params}));
            omp.pass_over();
            return Ok(());
        }
        let sent = omp.send(method, params.clone());
        if (step.leaves_busy() || !step.until.is_empty()) && !step.reads_response() {
            self.unanswered.push((sent, step.may_fail));
            return Ok(());
        }
        let gives = self.gives(step)?;
        self.placeholders.response = omp.response(&sent).await?;
        let result = self.placeholders.response.get("result");
        self.judge_response(&gives, method, result.is_some() || step.may_fail)?;
        if let Some(result) = result.filter(|_| OPENS.contains(&method)) {
            let session = result.get("sessionId").unwrap_or(&params["sessionId"]);
            omp.enter(session).await?;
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
