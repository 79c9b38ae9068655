//! ACP: the fake, the suite that holds it to real omp, and recordings.

mod fake;
mod faults;
mod replay;
#[cfg(unix)]
mod suite;

use std::ops::{Deref, DerefMut};
use std::process::Command;

use ompkit_harness::client::Outcome;
use ompkit_harness::client::acp::{self, AcpClient, PERMISSION, Sent};
use ompkit_harness::host::process::{Exit, Process};
use serde_json::{Value, json};

use crate::rpc::inbox::holds;
use crate::support::{DEADLINE, Scratch};

/// `omp acp` on a scenario: a built-in name, or TOML.
fn command(scratch: &Scratch, scenario: &str) -> Command {
    let mut command = scratch.command("omp");
    if scenario.contains('=') {
        command.env("FAKE_OMP_SCENARIO", scratch.write("test.toml", scenario))
    } else {
        command.env("FAKE_OMP_SCENARIO", scenario)
    };
    command.arg("acp");
    command
}

fn chosen(option: &str) -> Value {
    json!({"result": acp::chosen(option)})
}

/// The harness's client with assertions. It counts its requests from 0, as omp does its own.
struct TestEditor {
    client: AcpClient,
    next_id: u64,
}

impl Deref for TestEditor {
    type Target = AcpClient;

    fn deref(&self) -> &AcpClient {
        &self.client
    }
}

impl DerefMut for TestEditor {
    fn deref_mut(&mut self) -> &mut AcpClient {
        &mut self.client
    }
}

impl TestEditor {
    fn start(scratch: &Scratch, command: Command) -> Self {
        let process = Process::spawn(command, DEADLINE).unwrap();
        let client = AcpClient::new(process, scratch.path("work"));
        Self { client, next_id: 0 }
    }

    /// The fake, with a session open.
    async fn open(scratch: &Scratch, scenario: &str) -> Self {
        let mut client = Self::start(scratch, command(scratch, scenario));
        client.new_session().await;
        client
    }

    fn send(&mut self, method: &str, params: Value) -> Sent {
        self.next_id += 1;
        self.client.send_as(json!(self.next_id - 1), method, params)
    }

    #[track_caller]
    fn valid<T>(&mut self, outcome: Outcome<T>) -> T {
        let outcome = self.all_valid().and(outcome);
        outcome.unwrap_or_else(|why| panic!("{why}\n{}", self.process.stderr().text()))
    }

    /// The next frame that holds `pattern`.
    async fn frame(&mut self, pattern: Value) -> Value {
        let (from, what) = (self.frames.len(), pattern.to_string());
        let frame = self.wait(from, &what, |it| holds(it, &pattern)).await;
        self.valid(frame)
    }

    async fn response(&mut self, sent: Sent) -> Value {
        let responds = |frame: &Value| frame["id"] == sent.id && frame.get("method").is_none();
        let response = self
            .client
            .wait(self.client.frames.len(), "a response", responds)
            .await;
        self.valid(response)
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
        let params = self.opening(&Value::Null);
        self.session = self.call("session/new", params).await["result"]["sessionId"].take();
    }

    async fn load(&mut self, id: &Value) -> Value {
        self.session = id.clone();
        let params = self.opening(id);
        self.call("session/load", params).await
    }

    fn send_prompt(&mut self, text: &str) -> Sent {
        self.send("session/prompt", self.prompting(text))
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
        chunks
            .map(|it| it["params"]["update"]["content"]["text"].as_str().unwrap())
            .collect()
    }

    /// Closes stdin and reads the rest. Gives the exit and stderr.
    async fn close(&mut self) -> (Exit, String) {
        self.process.close_stdin();
        self.ended().await
    }

    async fn ended(&mut self) -> (Exit, String) {
        let ended = self.client.ended().await;
        let (exit, output) = self.valid(ended);
        (exit, output.stderr)
    }
}
