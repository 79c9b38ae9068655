//! An ACP client on raw JSON. It answers omp's requests only when a case says how.

use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use crate::alarm::check::{Context, NoPass, Outcome, ensure};
use crate::alarm::observation::{marks, read};
use crate::host::process::Exit;
use crate::host::sandbox::Sandbox;
use crate::suites::rpc::omp::Omp;
use crate::suites::rpc::values::{expect, has, text};

/// omp names the user's shell in `terminal/create`.
const SHELL: &str = "/bin/bash";

pub(super) struct Client {
    pub(super) omp: Omp,
    pub(super) sandbox: Sandbox,
    /// The id of the session that the cases are working in.
    pub(super) session: Value,
    /// The id of the one whose turns have all failed or been cancelled.
    pub(super) troubled: Value,
    /// The frames before this one have been dealt with.
    next: usize,
    sent: usize,
}

/// A request whose response is still to be read.
pub(super) struct Sent {
    id: Value,
    method: &'static str,
    /// Where the frames that follow it begin.
    from: usize,
}

impl AsMut<Omp> for Client {
    fn as_mut(&mut self) -> &mut Omp {
        &mut self.omp
    }
}

fn spawn(cx: &Context, sandbox: &Sandbox, arguments: &[&str]) -> Outcome<Omp> {
    let mut command = sandbox.omp();
    command.args(arguments).env("SHELL", SHELL);
    Omp::spawn(cx, sandbox, command, Schema::OmpAcp)
}

impl Client {
    pub(super) async fn start(cx: &Context, scenario: &str) -> Outcome<Self> {
        let sandbox = cx.sandbox(scenario).await?;
        // After a plan 17.3.5 asks the model for a title, which races with the end of the turn.
        sandbox.configure("title", json!({"refreshOnReplan": false}))?;
        Ok(Self {
            omp: spawn(cx, &sandbox, &["acp"])?,
            sandbox,
            session: Value::Null,
            troubled: Value::Null,
            next: 0,
            sent: 0,
        })
    }

    /// Another process in the same sandbox, in place of one that has ended.
    pub(super) fn restart(&mut self, cx: &Context, arguments: &[&str]) -> Outcome {
        (self.omp, self.next) = (spawn(cx, &self.sandbox, arguments)?, 0);
        Ok(())
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.omp.process.send(format!("{message}\n"));
    }

    pub(super) fn send(&mut self, method: &'static str, params: Value) -> Sent {
        self.sent += 1;
        let id = json!(format!("request-{}", self.sent));
        self.write(json!({"id": id, "method": method, "params": params}));
        self.next = self.omp.frames.len();
        let from = self.next;
        Sent { id, method, from }
    }

    /// Whether it is a result or an error.
    pub(super) async fn response(&mut self, sent: &Sent) -> Outcome<Value> {
        let what = format!("a response to {}", sent.method);
        let answers = |frame: &Value| frame["id"] == sent.id && frame.get("method").is_none();
        // The case expects no question, and omp would wait for its answer until the deadline.
        let asks = |frame: &Value| frame.get("id").is_some() && frame.get("method").is_some();
        let early = self.omp.frames[sent.from..].iter().find(|it| answers(it));
        let frame = match early {
            Some(frame) => frame.clone(),
            None => {
                (self
                    .omp
                    .wait(self.next, &what, |it| answers(it) || asks(it)))
                .await?
            }
        };
        self.omp.gone |= !answers(&frame);
        ensure(answers(&frame), what, &frame)?;
        if let Some(result) = frame.get("result") {
            let name = sent.method.rsplit('/').next().unwrap_or_default();
            let valid = Schema::OmpAcp.validate_as(&format!("{name}.result"), result);
            valid.map_err(|why| NoPass::failed("a valid result", format!("{why}\nin {frame}")))?;
        }
        Ok(frame)
    }

    pub(super) async fn result(&mut self, sent: &Sent) -> Outcome<Value> {
        let mut response = self.response(sent).await?;
        let expected = format!("{} to succeed", sent.method);
        ensure(response.get("result").is_some(), expected, &response)?;
        Ok(response["result"].take())
    }

    pub(super) async fn call(&mut self, method: &'static str, params: Value) -> Outcome<Value> {
        let sent = self.send(method, params);
        self.result(&sent).await
    }

    pub(super) async fn initialize(&mut self, capabilities: Value) -> Outcome<Value> {
        let params = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
        self.call("initialize", params).await
    }

    /// The parameters of a request that opens a session: `id`, or a new one if that is null.
    pub(super) fn opening(&self, id: &Value) -> Value {
        let mut params = json!({"cwd": self.sandbox.path("work"), "mcpServers": []});
        if !id.is_null() {
            params["sessionId"] = id.clone();
        }
        params
    }

    /// Opens a session and works in it, once its first updates have come. Gives the updates that
    /// came before the response.
    pub(super) async fn open(
        &mut self,
        method: &'static str,
        params: Value,
    ) -> Outcome<Vec<Value>> {
        let sent = self.send(method, params.clone());
        let result = self.result(&sent).await?;
        let history = self.updates(&sent);
        self.session = (result.get("sessionId").unwrap_or(&params["sessionId"])).clone();
        self.next = self.omp.frames.len();
        for kind in ["available_commands_update", "session_info_update"] {
            self.update(json!({"sessionUpdate": kind})).await?;
        }
        Ok(history)
    }

    pub(super) async fn new_session(&mut self) -> Outcome {
        let params = self.opening(&Value::Null);
        self.open("session/new", params).await.map(drop)
    }

    pub(super) fn prompt(&mut self, cx: &Context, text: &str) -> Sent {
        cx.given(text);
        let prompt = json!([{"type": "text", "text": text}]);
        let params = json!({"sessionId": self.session, "prompt": prompt});
        self.send("session/prompt", params)
    }

    pub(super) fn cancel(&mut self) {
        self.write(json!({"method": "session/cancel", "params": {"sessionId": self.session}}));
    }

    /// Requires the prompt to end for this reason, and gives its updates.
    pub(super) async fn ends(&mut self, prompt: &Sent, reason: &str) -> Outcome<Vec<Value>> {
        let result = self.result(prompt).await?;
        expect("a result", &result, json!({"stopReason": reason}))?;
        Ok(self.updates(prompt))
    }

    /// The updates of a turn in which omp asks nothing.
    pub(super) async fn turn(&mut self, cx: &Context, text: &str) -> Outcome<Vec<Value>> {
        let prompt = self.prompt(cx, text);
        self.ends(&prompt, "end_turn").await
    }

    /// The updates that have been read since a request was sent.
    pub(super) fn updates(&self, since: &Sent) -> Vec<Value> {
        let frames = self.omp.frames[since.from..].iter();
        (frames
            .filter_map(|frame| frame["params"].get("update"))
            .cloned())
        .collect()
    }

    /// The next such frame. It fails at once if a prompt ends before that.
    async fn frame(&mut self, what: &str, fits: impl Fn(&Value) -> bool) -> Outcome<Value> {
        let is_end = |frame: &Value| frame["result"]["stopReason"] == "end_turn";
        let wanted = |frame: &Value| fits(frame) || is_end(frame);
        let frame = self.omp.wait(self.next, what, wanted).await?;
        let rest = &self.omp.frames[self.next..];
        self.next += rest.iter().position(wanted).unwrap_or_default() + 1;
        ensure(!is_end(&frame), what, "the end of the turn")?;
        Ok(frame)
    }

    /// The next update of this session that has `part`.
    pub(super) async fn update(&mut self, part: Value) -> Outcome<Value> {
        let what = format!("an update with {part}");
        let part = json!({"params": {"sessionId": self.session, "update": part}});
        Ok(self.frame(&what, |it| has(it, &part)).await?["params"]["update"].take())
    }

    /// omp's next request with this method.
    pub(super) async fn asked(&mut self, method: &str) -> Outcome<Value> {
        let part = json!({"method": method, "params": {"sessionId": self.session}});
        self.frame(&format!("a request for {method}"), |it| has(it, &part))
            .await
    }

    /// omp's next request about a terminal, whatever its method.
    pub(super) async fn terminal_request(&mut self) -> Outcome<Value> {
        let is_one = |frame: &Value| frame["params"].get("terminalId").is_some();
        self.frame("a request about a terminal", is_one).await
    }

    pub(super) fn answer(&mut self, cx: &Context, request: &Value, result: Value) {
        cx.given([&result["content"], &result["output"]].map(text).to_vec());
        self.write(json!({"id": request["id"], "result": result}));
    }

    /// Waits for such a request, answers it, and gives its parameters.
    pub(super) async fn serve(
        &mut self,
        cx: &Context,
        method: &str,
        result: Value,
    ) -> Outcome<Value> {
        let mut request = self.asked(method).await?;
        self.answer(cx, &request, result);
        Ok(request["params"].take())
    }

    /// Reads the rest of stdout, and requires this exit.
    pub(super) async fn exits(&mut self, cx: &Context, code: i32) -> Outcome {
        while self.omp.read().await? {}
        let exit = self.omp.process.finish().await.exit?;
        cx.fact("exit", exit);
        ensure(exit == Exit::Code(code), Exit::Code(code), exit)
    }

    /// Observes every line since the last call, as the stream `acp`.
    pub(super) fn observe(&mut self, cx: &Context) {
        let mut read = read(&std::mem::take(&mut self.omp.unobserved));
        for frame in &mut read.frames {
            // `acp/new-session` observes the commands as a catalogue.
            let commands = frame.pointer("/params/update/availableCommands").is_some();
            let hidden = match frame.get("method") {
                Some(_) if commands => "/params/update/availableCommands",
                Some(_) => "/id",
                None => continue,
            };
            if let Some(value) = frame.pointer_mut(hidden) {
                *value = marks::placeholder(value);
            }
        }
        cx.stream("acp", read);
    }
}

/// The text of the chunks of one kind.
pub(super) fn said(updates: &[Value], kind: &str) -> String {
    let chunks = of_kind(updates, kind);
    chunks
        .map(|chunk| text(&chunk["content"]["text"]))
        .collect()
}

pub(super) fn of_kind<'a>(updates: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    (updates.iter()).filter(move |update| update["sessionUpdate"] == kind)
}

pub(super) fn expect_answer(updates: &[Value], answer: &str) -> Outcome {
    let got = said(updates, "agent_message_chunk");
    ensure(
        got == answer,
        format!("the text {answer:?}"),
        format!("{got:?}"),
    )
}

/// Requires the calls among `updates` to have ended so, each as its kind and its status.
pub(super) fn expect_calls(updates: &[Value], expected: &[&str]) -> Outcome {
    let ended = |call: &Value| {
        let mut later = of_kind(updates, "tool_call_update");
        let end = later
            .find(|it| it["toolCallId"] == call["toolCallId"] && it["status"] != "in_progress");
        format!(
            "{} {}",
            text(&call["kind"]),
            text(&end.unwrap_or(call)["status"])
        )
    };
    let got = Vec::from_iter(of_kind(updates, "tool_call").map(ended));
    ensure(
        got == expected,
        format!("the calls {expected:?}"),
        format!("{got:?}"),
    )
}

/// Requires some call's output to have this text.
pub(super) fn expect_output(updates: &[Value], part: &str) -> Outcome {
    let outputs = of_kind(updates, "tool_call_update").filter(|it| it["status"] != "in_progress");
    let outputs = Vec::from_iter(outputs.map(|it| text(&it["rawOutput"]["content"][0]["text"])));
    let found = outputs.iter().any(|output| output.contains(part));
    ensure(
        found,
        format!("a call's output with {part:?}"),
        format!("{outputs:?}"),
    )
}
