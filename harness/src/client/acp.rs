//! A client of `omp acp`. It answers omp's requests only when it is told how.

use std::path::PathBuf;

use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use super::frame::{has, text};
use super::{Dialect, NoPass, Outcome, Peer, ensure, validate};
use crate::host::process::Process;

pub const PERMISSION: &str = "session/request_permission";

pub type AcpClient = Peer<Acp>;

pub struct Acp {
    pub process: Process,
    /// The folder of the sessions that it opens.
    pub cwd: PathBuf,
    /// The id of the session that it works in.
    pub session: Value,
    /// By method, the `result` or `error` with which a request of omp's is answered as it is read.
    /// Those in a list are each given once.
    pub answers: Value,
    /// omp's requests that have had no answer.
    questions: Vec<Value>,
    /// A request of omp's among the frames before this one keeps no response from coming.
    next: usize,
    requests: usize,
}

/// A request whose response is still to be read.
pub struct Sent {
    pub id: Value,
    method: String,
    /// Where the frames that follow it begin.
    pub(crate) from: usize,
}

impl Dialect for Acp {
    const FRAMES: &str = "ACP frames";

    async fn line(&mut self) -> Outcome<Option<Vec<u8>>> {
        Ok(self.process.line().await?)
    }

    fn receive(&mut self, frame: &Value) -> Outcome {
        if is_request(frame) {
            self.answer_or_keep(frame.clone());
        }
        validate(frame, Schema::OmpAcp.validate(frame))
    }
}

impl AsMut<Process> for Acp {
    fn as_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Acp {
    pub fn write(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.process.send(format!("{message}\n"));
    }

    /// Answers each waiting request whose method is in `answers`.
    pub(crate) fn answer_questions(&mut self) {
        for question in std::mem::take(&mut self.questions) {
            self.answer_or_keep(question);
        }
    }

    /// Cancels each prompt that waits for an answer. At the end of stdin omp would give it 30 s.
    pub(crate) fn cancel_waiting_prompts(&self) {
        for question in &self.questions {
            let params = json!({"sessionId": question["params"]["sessionId"]});
            self.write(json!({"method": "session/cancel", "params": params}));
        }
    }

    /// Leaves the waiting requests unanswered for good.
    pub(crate) fn forget_questions(&mut self) {
        self.questions.clear();
    }

    fn answer_or_keep(&mut self, question: Value) {
        let response = match self.answers.get_mut(text(&question["method"])) {
            Some(Value::Array(list)) => (!list.is_empty()).then(|| list.remove(0)),
            always => always.cloned(),
        };
        match response {
            Some(mut response) => {
                response["id"] = question["id"].clone();
                self.write(response);
            }
            None => self.questions.push(question),
        }
    }

    /// The parameters of a request that opens a session: `id`, or a new one if that is null.
    pub fn opening(&self, id: &Value) -> Value {
        let mut params = json!({"cwd": self.cwd, "mcpServers": []});
        if !id.is_null() {
            params["sessionId"] = id.clone();
        }
        params
    }

    pub fn prompting(&self, text: &str) -> Value {
        json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]})
    }
}

impl AcpClient {
    pub fn new(process: Process, cwd: PathBuf) -> Self {
        Self::speaking(Acp {
            process,
            cwd,
            session: Value::Null,
            answers: json!({}),
            questions: Vec::new(),
            next: 0,
            requests: 0,
        })
    }

    pub(crate) fn send(&mut self, method: &str, params: Value) -> Sent {
        self.requests += 1;
        self.send_as(json!(format!("request-{}", self.requests)), method, params)
    }

    pub fn send_as(&mut self, id: Value, method: &str, params: Value) -> Sent {
        self.write(json!({"id": id, "method": method, "params": params}));
        self.next = self.frames.len();
        let (method, from) = (method.into(), self.next);
        Sent { id, method, from }
    }

    /// The response, whether it is a result or an error. It fails at once if omp asks something
    /// that has no answer, since omp would wait for that until the deadline.
    pub async fn response(&mut self, sent: &Sent) -> Outcome<Value> {
        let what = format!("a response to {}", sent.method);
        let responds = |frame: &Value| frame["id"] == sent.id && frame.get("method").is_none();
        let mut from = sent.from;
        let frame = loop {
            if let Some(response) = self.frames[from..].iter().find(|it| responds(it)) {
                break response.clone();
            }
            let mut questions = self.questions.iter();
            if let Some(blocking) = questions.find(|it| self.frames[self.next..].contains(it)) {
                let failure = NoPass::failed(what, blocking);
                self.gone = true;
                return Err(failure);
            }
            from = self.frames.len();
            self.read_on(&what).await?;
        };
        let name = sent.method.trim_start_matches("session/");
        // omp's own methods, such as `_omp/usage`, have no schema.
        if let Some(result) = frame.get("result").filter(|_| !name.contains(['/', '.'])) {
            let valid = Schema::OmpAcp.validate_as(&format!("{name}.result"), result);
            valid.map_err(|why| NoPass::failed("a valid result", format!("{why}\nin {frame}")))?;
        }
        Ok(frame)
    }

    /// The result of a request that must succeed.
    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Outcome<Value> {
        let sent = self.send(method, params);
        let mut response = self.response(&sent).await?;
        let expected = format!("{method} to succeed");
        ensure(response.get("result").is_some(), expected, &response)?;
        Ok(response["result"].take())
    }

    pub(crate) async fn initialize(&mut self, capabilities: Value) -> Outcome<Value> {
        let params = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
        self.call("initialize", params).await
    }

    /// Opens a session and works in it.
    pub(crate) async fn open(&mut self, method: &str, params: Value) -> Outcome {
        let result = self.call(method, params.clone()).await?;
        self.enter(result.get("sessionId").unwrap_or(&params["sessionId"]))
            .await
    }

    /// Works in a session that has just been opened, once its first updates have come.
    pub(crate) async fn enter(&mut self, session: &Value) -> Outcome {
        self.session = session.clone();
        for kind in ["available_commands_update", "session_info_update"] {
            let part = json!({"params": {"sessionId": session, "update": {"sessionUpdate": kind}}});
            let what = format!("the update {kind}");
            self.wait(self.frames.len(), &what, |it| has(it, &part))
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn new_session(&mut self) -> Outcome {
        self.open("session/new", self.opening(&Value::Null)).await
    }

    /// Lets [`response`](Self::response) wait on, although omp's requests so far have no answer.
    pub(crate) fn pass_over(&mut self) {
        self.next = self.frames.len();
    }
}

fn is_request(frame: &Value) -> bool {
    frame.get("id").is_some() && frame.get("method").is_some()
}

/// The result with which a client picks an option of a request for permission.
pub fn chosen(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}
