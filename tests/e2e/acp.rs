//! ACP: the fake, the suite that holds it to real omp, and recordings.

mod fake;
mod faults;
mod replay;
#[cfg(unix)]
mod suite;

use std::path::PathBuf;
use std::process::Command;

use ompkit_harness::host::process::{Exit, Process};
use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use crate::rpc::inbox::holds;
use crate::support::{DEADLINE, Scratch};

const PERMISSION: &str = "session/request_permission";

/// `omp acp` on a scenario: a built-in name, or TOML.
fn command(scratch: &Scratch, scenario: &str) -> Command {
    let mut command = scratch.command("omp");
    match scenario.contains('=') {
        true => command.env("FAKE_OMP_SCENARIO", scratch.write("test.toml", scenario)),
        false => command.env("FAKE_OMP_SCENARIO", scenario),
    };
    command.arg("acp");
    command
}

fn chosen(option: &str) -> Value {
    json!({"result": {"outcome": {"outcome": "selected", "optionId": option}}})
}

struct Client {
    process: Process,
    /// Every frame so far.
    frames: Vec<Value>,
    /// The folder of the sessions that it opens, and the latest one's id.
    cwd: PathBuf,
    session: Value,
    /// Its response to each method of omp's. Any other request is left waiting.
    answers: Value,
    next_id: u64,
}

impl Client {
    fn start(scratch: &Scratch, command: Command) -> Self {
        Self {
            process: Process::spawn(command, DEADLINE).unwrap(),
            frames: Vec::new(),
            cwd: scratch.path("work"),
            session: Value::Null,
            answers: json!({}),
            next_id: 0,
        }
    }

    /// The fake, with a session open.
    async fn open(scratch: &Scratch, scenario: &str) -> Self {
        let mut client = Self::start(scratch, command(scratch, scenario));
        client.new_session().await;
        client
    }

    fn write(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.process.send(format!("{message}\n"));
    }

    /// Gives the request's id.
    fn send(&mut self, method: &str, params: Value) -> Value {
        self.next_id += 1;
        self.write(json!({"id": self.next_id - 1, "method": method, "params": params}));
        json!(self.next_id - 1)
    }

    async fn read(&mut self) -> Option<&Value> {
        let line = self.process.line().await.unwrap()?;
        let frame: Value = serde_json::from_slice(&line).unwrap();
        Schema::OmpAcp.validate(&frame).unwrap();
        if let Some(answer) = frame["method"].as_str().and_then(|it| self.answers.get(it)) {
            let mut response = answer.clone();
            response["id"] = frame["id"].clone();
            self.write(response);
        }
        self.frames.push(frame);
        self.frames.last()
    }

    async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            match self.read().await {
                Some(frame) if wanted(frame) => return frame.clone(),
                Some(_) => {}
                None => panic!(
                    "it ended: {}\n{:#?}",
                    self.process.stderr().text(),
                    self.frames
                ),
            }
        }
    }

    async fn frame(&mut self, pattern: Value) -> Value {
        self.until(|frame| holds(frame, &pattern)).await
    }

    async fn response(&mut self, id: Value) -> Value {
        (self.until(|frame| frame["id"] == id && frame.get("method").is_none())).await
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id).await
    }

    async fn initialize(&mut self, capabilities: Value) -> Value {
        let params = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
        self.call("initialize", params).await
    }

    async fn new_session(&mut self) {
        let params = json!({"cwd": self.cwd, "mcpServers": []});
        self.session = self.call("session/new", params).await["result"]["sessionId"].take();
    }

    async fn load(&mut self, id: &Value) -> Value {
        self.session = id.clone();
        let params = json!({"sessionId": id, "cwd": self.cwd, "mcpServers": []});
        self.call("session/load", params).await
    }

    fn send_prompt(&mut self, text: &str) -> Value {
        let prompt = json!([{"type": "text", "text": text}]);
        self.send(
            "session/prompt",
            json!({"sessionId": self.session, "prompt": prompt}),
        )
    }

    async fn prompt(&mut self, text: &str) -> Value {
        let id = self.send_prompt(text);
        self.response(id).await
    }

    /// What each frame that has it holds at this place.
    fn column(&self, pointer: &str) -> Vec<Value> {
        let found = self
            .frames
            .iter()
            .filter_map(|frame| frame.pointer(pointer));
        found.cloned().collect()
    }

    fn updates(&self, pattern: Value) -> Vec<Value> {
        let mut updates = self.column("/params/update");
        updates.retain(|update| holds(update, &pattern));
        updates
    }

    /// The text of the answers in the latest session.
    fn said(&self) -> String {
        let update = json!({"sessionUpdate": "agent_message_chunk"});
        let pattern = json!({"params": {"sessionId": self.session, "update": update}});
        let chunks = self.frames.iter().filter(|frame| holds(frame, &pattern));
        (chunks.map(|it| it["params"]["update"]["content"]["text"].as_str().unwrap())).collect()
    }

    /// Closes stdin and reads the rest. Gives the exit and stderr.
    async fn close(&mut self) -> (Exit, String) {
        self.process.close_stdin();
        self.ended().await
    }

    async fn ended(&mut self) -> (Exit, String) {
        while self.read().await.is_some() {}
        let output = self.process.finish().await;
        (output.exit.unwrap(), output.stderr)
    }
}
