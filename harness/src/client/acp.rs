//! A client of `omp acp`. It answers omp's requests only when it is told how.

use std::path::PathBuf;

use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use super::frame::{has, text};
use super::{Dialect, NoPass, Outcome, Peer, ensure, expect, validate};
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
    pub answers: Value,
    /// omp's requests that have had no answer.
    questions: Vec<Value>,
    /// The frames before this one have been dealt with.
    next: usize,
    requests: usize,
}

/// A request whose response is still to be read.
pub struct Sent {
    pub id: Value,
    method: String,
    /// Where the frames that follow it begin.
    from: usize,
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

    fn answer_or_keep(&mut self, question: Value) {
        match self.answers.get(text(&question["method"])).cloned() {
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

    /// Goes on with another process, in place of one that has ended.
    pub(crate) fn restart(&mut self, process: Process) {
        let old = std::mem::replace(self, Self::new(process, self.cwd.clone()));
        self.session = old.session.clone();
        self.requests = old.requests;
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
        let answers = self.answers.clone();
        let blocks = |it: &Value| is_request(it) && answers.get(text(&it["method"])).is_none();
        let frame = match self.frames[sent.from..].iter().find(|it| responds(it)) {
            Some(early) => early.clone(),
            None => {
                let stops = |frame: &Value| responds(frame) || blocks(frame);
                self.wait(self.next, &what, stops).await?
            }
        };
        self.gone |= !responds(&frame);
        ensure(responds(&frame), what, &frame)?;
        let name = sent.method.trim_start_matches("session/");
        // omp's own methods, such as `_omp/usage`, have no schema.
        if let Some(result) = frame.get("result").filter(|_| !name.contains(['/', '.'])) {
            let valid = Schema::OmpAcp.validate_as(&format!("{name}.result"), result);
            valid.map_err(|why| NoPass::failed("a valid result", format!("{why}\nin {frame}")))?;
        }
        Ok(frame)
    }

    pub(crate) async fn result(&mut self, sent: &Sent) -> Outcome<Value> {
        let mut response = self.response(sent).await?;
        let expected = format!("{} to succeed", sent.method);
        ensure(response.get("result").is_some(), expected, &response)?;
        Ok(response["result"].take())
    }

    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Outcome<Value> {
        let sent = self.send(method, params);
        self.result(&sent).await
    }

    pub(crate) async fn initialize(&mut self, capabilities: Value) -> Outcome<Value> {
        let params = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
        self.call("initialize", params).await
    }

    /// Opens a session and works in it. Gives the updates that came before the response.
    pub(crate) async fn open(&mut self, method: &str, params: Value) -> Outcome<Vec<Value>> {
        let sent = self.send(method, params.clone());
        let result = self.result(&sent).await?;
        let history = self.updates(&sent);
        self.enter(result.get("sessionId").unwrap_or(&params["sessionId"]))
            .await?;
        Ok(history)
    }

    /// Works in a session that has just been opened, once its first updates have come.
    pub(crate) async fn enter(&mut self, session: &Value) -> Outcome {
        self.session = session.clone();
        self.next = self.frames.len();
        for kind in ["available_commands_update", "session_info_update"] {
            self.update(json!({"sessionUpdate": kind})).await?;
        }
        Ok(())
    }

    pub(crate) async fn new_session(&mut self) -> Outcome {
        let params = self.opening(&Value::Null);
        self.open("session/new", params).await.map(drop)
    }

    pub(crate) fn prompt(&mut self, text: &str) -> Sent {
        self.given.push(text.into());
        self.send("session/prompt", self.prompting(text))
    }

    pub(crate) fn cancel(&mut self) {
        self.write(json!({"method": "session/cancel", "params": {"sessionId": self.session}}));
    }

    /// Leaves the frames so far out of later waits, with any request among them.
    pub(crate) fn pass_over(&mut self) {
        self.next = self.frames.len();
    }

    /// Requires the prompt to end for this reason, and gives its updates.
    pub(crate) async fn ends(&mut self, prompt: &Sent, reason: &str) -> Outcome<Vec<Value>> {
        let result = self.result(prompt).await?;
        expect("a result", &result, json!({"stopReason": reason}))?;
        Ok(self.updates(prompt))
    }

    /// The updates of a whole turn.
    pub(crate) async fn turn(&mut self, text: &str) -> Outcome<Vec<Value>> {
        let prompt = self.prompt(text);
        self.ends(&prompt, "end_turn").await
    }

    /// The updates that have been read since a request was sent.
    pub(crate) fn updates(&self, since: &Sent) -> Vec<Value> {
        let frames = self.frames[since.from..].iter();
        let updates = frames.filter_map(|frame| frame["params"].get("update"));
        updates.cloned().collect()
    }

    /// The next such frame. It fails at once if a prompt ends before that.
    pub(crate) async fn next_frame(
        &mut self,
        what: &str,
        fits: impl Fn(&Value) -> bool,
    ) -> Outcome<Value> {
        let is_end = |frame: &Value| frame["result"]["stopReason"] == "end_turn";
        let wanted = |frame: &Value| fits(frame) || is_end(frame);
        let frame = self.wait(self.next, what, wanted).await?;
        let passed = self.frames[self.next..].iter().position(wanted);
        self.next += passed.unwrap_or_default() + 1;
        ensure(!is_end(&frame), what, "the end of the turn")?;
        Ok(frame)
    }

    /// The next update of this session that has `part`.
    pub(crate) async fn update(&mut self, part: Value) -> Outcome<Value> {
        let what = format!("an update with {part}");
        let part = json!({"params": {"sessionId": self.session, "update": part}});
        let mut frame = self.next_frame(&what, |it| has(it, &part)).await?;
        Ok(frame["params"]["update"].take())
    }

    /// omp's next request with this method.
    pub(crate) async fn asked(&mut self, method: &str) -> Outcome<Value> {
        let what = format!("a request for {method}");
        let part = json!({"method": method, "params": {"sessionId": self.session}});
        self.next_frame(&what, |it| has(it, &part)).await
    }

    pub(crate) fn answer(&mut self, request: &Value, result: Value) {
        let texts = [&result["content"], &result["output"]].map(text);
        self.given.push(texts.to_vec().into());
        self.questions.retain(|it| it["id"] != request["id"]);
        self.write(json!({"id": request["id"], "result": result}));
    }

    /// Waits for such a request, answers it, and gives its parameters.
    pub(crate) async fn serve(&mut self, method: &str, result: Value) -> Outcome<Value> {
        let mut request = self.asked(method).await?;
        self.answer(&request, result);
        Ok(request["params"].take())
    }
}

fn is_request(frame: &Value) -> bool {
    frame.get("id").is_some() && frame.get("method").is_some()
}

/// The result with which a client picks an option of a request for permission.
pub fn chosen(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}
