//! A client of `omp --mode rpc`.

mod answers;
mod chunks;

use std::time::Duration;

use ompkit_protocol::schema::Schema;
use serde_json::{Map, Value, json};

use super::frame::text;
use super::{Dialect, Outcome, Peer, ensure, validate};
use crate::host::process::Process;

pub(crate) use answers::Answers;
use chunks::Chunks;
pub(crate) use fake_omp::shared::calls::PROBE;

/// What the client's own tools and addresses give, unless an answer says otherwise.
pub(crate) const FROM_THE_HOST: &str = "From the host.";

/// How many times in a row omp must be idle, with no frame between. What follows a run is sent a few
/// ticks after it.
const QUIET_ROUNDS: usize = 3;

/// No frame says that omp has stopped, and each probe costs it time.
const BETWEEN_PROBES: Duration = Duration::from_millis(40);

pub type RpcClient = Peer<Rpc>;

pub struct Rpc {
    pub process: Process,
    /// Fields for the answers to omp's questions. With none, a dialog is cancelled.
    pub(crate) answer: Map<String, Value>,
    /// With these, each question is answered as it is read: a dialog by `answer` if that has fields,
    /// and else by the next of these.
    pub(crate) answers: Option<Answers>,
    /// The dialogs, tool calls and address requests that wait for the client.
    questions: Vec<Value>,
    chunks: Chunks,
    requests: u32,
}

impl Dialect for Rpc {
    const FRAMES: &str = "RPC frames";

    async fn line(&mut self) -> Outcome<Option<Vec<u8>>> {
        Ok(self.process.line().await?)
    }

    fn receive(&mut self, frame: &Value) -> Outcome {
        let valid = validate(frame, Schema::OmpRpc.validate(frame));
        if frame["type"] == "rpc_chunk" {
            return valid.and(self.chunks.add(frame));
        } else if let Some(withdrawn) = frame.get("targetId") {
            self.questions.retain(|it| it["id"] != *withdrawn);
        } else if let Some(answers) = &mut self.answers {
            let is_next = self.answer.is_empty() && is_dialog(frame);
            let next = is_next.then(|| answers.take(frame));
            self.respond(frame, next.as_ref().unwrap_or(&self.answer));
        } else if is_question(frame) {
            self.questions.push(frame.clone());
        }
        valid
    }

    fn reassembled(&mut self) -> Option<Vec<u8>> {
        self.chunks.take_whole()
    }
}

impl Rpc {
    /// Answers a frame, if it is a question.
    fn respond(&self, frame: &Value, fields: &Map<String, Value>) {
        let Some(mut answer) = usual_answer(frame) else {
            return;
        };
        if answer["type"] == "extension_ui_response" && fields.is_empty() {
            answer["cancelled"] = true.into();
        }
        for (name, value) in fields {
            answer[name] = value.clone();
        }
        self.process.send(format!("{answer}\n"));
    }
}

impl AsMut<Process> for Rpc {
    fn as_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl RpcClient {
    pub fn new(process: Process) -> Self {
        Self::speaking(Rpc {
            process,
            answer: Map::new(),
            answers: None,
            questions: Vec::new(),
            chunks: Chunks::default(),
            requests: 0,
        })
    }

    /// Waits for omp's first frame.
    pub(crate) async fn start(process: Process) -> Outcome<Self> {
        let mut omp = Self::new(process);
        omp.first_frame().await?;
        Ok(omp)
    }

    pub(crate) async fn first_frame(&mut self) -> Outcome<Value> {
        self.wait(0, "a first frame", |_| true).await
    }

    async fn exchange(&mut self, id: &str, mut command: Value) -> Outcome<Value> {
        command["id"] = id.into();
        self.process.send(format!("{command}\n"));
        // The refusal of an unknown command has no id (18.2.3).
        let answers = |frame: &Value| {
            let refuses = frame["id"].is_null() && is_unknown_command(frame);
            frame["type"] == "response" && (frame["id"] == id || refuses)
        };
        let what = format!("a response to {}", command["type"]);
        self.wait(self.frames.len(), &what, answers).await
    }

    /// The response to a command, whether it is a success or not.
    pub(crate) async fn request(&mut self, command: Value) -> Outcome<Value> {
        self.requests += 1;
        self.given.push(command.clone());
        self.exchange(&format!("request-{}", self.requests), command)
            .await
    }

    /// The response to a command that must succeed.
    pub(crate) async fn call(&mut self, command: Value) -> Outcome<Value> {
        let expected = format!("{} to succeed", command["type"]);
        let response = self.request(command).await?;
        ensure(response["success"] == true, expected, &response)?;
        Ok(response)
    }

    pub(crate) async fn state(&mut self) -> Outcome<Value> {
        Ok(self.call(json!({"type": "get_state"})).await?["data"].take())
    }

    /// The state, by a request that is not observed.
    pub(crate) async fn probe(&mut self) -> Outcome<Value> {
        Ok(self.exchange(PROBE, json!({"type": "get_state"})).await?["data"].take())
    }

    /// Sends a prompt, which waits its turn if a child's result has just woken the agent.
    pub(crate) async fn prompt(&mut self, message: &str) -> Outcome {
        let command =
            json!({"type": "prompt", "message": message, "streamingBehavior": "followUp"});
        self.call(command).await.map(drop)
    }

    /// Answers every question that has been read and still waits.
    pub(crate) fn answer_questions(&mut self) {
        for question in std::mem::take(&mut self.questions) {
            self.respond(&question, &self.answer);
        }
    }

    /// Reads until omp neither streams nor compacts, and has stopped sending. Its questions are
    /// answered on the way. A background job does not count as work.
    pub(crate) async fn come_to_rest(&mut self) -> Outcome {
        let (mut quiet, mut silence) = (0, Duration::ZERO);
        while quiet < QUIET_ROUNDS {
            let from = self.frames.len();
            let state = self.probe().await?;
            let busy = state["isStreaming"] == true || state["isCompacting"] == true;
            let has_news = self.frames.len() > from + 1;
            quiet = if busy || has_news { 0 } else { quiet + 1 };
            self.answer_questions();
            if busy {
                tokio::time::sleep(BETWEEN_PROBES).await;
            }
            // Each state is 100 KB, so a long silence is waited out. The next probe reports an end.
            silence = if busy && !has_news {
                silence + BETWEEN_PROBES
            } else {
                Duration::ZERO
            };
            if !silence.is_zero() {
                let _ = tokio::time::timeout(silence, self.read()).await;
                self.answer_questions();
            }
        }
        Ok(())
    }

    /// If the latest frame ends a run, reads those that follow it within a few ticks, such as
    /// `session_settled`. They would race with the end of stdin (18.3.4, `details/job-retry`).
    pub(crate) async fn read_past_agent_end(&mut self) -> Outcome {
        let ends_run = |it: &Value| it["type"] == "agent_end" && it["isTerminal"] != false;
        if self.frames.last().is_some_and(ends_run) {
            for _ in 0..QUIET_ROUNDS {
                self.probe().await?;
            }
        }
        Ok(())
    }

    /// The next lifecycle frame of a child that is not `started`.
    pub(crate) async fn child_ended(&mut self, from: usize, id: &str) -> Outcome<Value> {
        let what = format!("a subagent_lifecycle frame for the end of {id}");
        let ends = |frame: &Value| lifecycle(frame, id).is_some_and(|status| status != "started");
        self.wait(from, &what, ends).await
    }

    /// The next warning shown to the user whose text has `part`.
    pub(crate) async fn warning(&mut self, from: usize, part: &str) -> Outcome<Value> {
        self.wait(from, &format!("a warning with {part:?}"), |frame| {
            frame["notifyType"] == "warning" && text(&frame["message"]).contains(part)
        })
        .await
    }
}

pub(crate) fn is_question(frame: &Value) -> bool {
    usual_answer(frame).is_some()
}

/// `None` unless the frame waits for an answer.
fn usual_answer(frame: &Value) -> Option<Value> {
    let id = &frame["id"];
    match (text(&frame["type"]), text(&frame["method"])) {
        ("extension_ui_request", "select" | "confirm" | "input" | "editor") => {
            Some(json!({"type": "extension_ui_response", "id": id}))
        }
        ("host_tool_call", _) => {
            let content = json!([{"type": "text", "text": FROM_THE_HOST}]);
            Some(json!({"type": "host_tool_result", "id": id, "result": {"content": content}}))
        }
        ("host_uri_request", _) => {
            Some(json!({"type": "host_uri_result", "id": id, "content": FROM_THE_HOST}))
        }
        _ => None,
    }
}

pub(crate) fn is_dialog(frame: &Value) -> bool {
    usual_answer(frame).is_some_and(|answer| answer["type"] == "extension_ui_response")
}

pub(crate) fn is_unknown_command(response: &Value) -> bool {
    text(&response["error"]).starts_with("Unknown command")
}

/// The status in `frame`, if it is a lifecycle frame of this child.
pub(crate) fn lifecycle<'a>(frame: &'a Value, id: &str) -> Option<&'a str> {
    (frame["type"] == "subagent_lifecycle" && frame["payload"]["id"] == id)
        .then(|| text(&frame["payload"]["status"]))
}
