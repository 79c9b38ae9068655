//! The fake in RPC mode, as a client sees it.

use std::process::Command;

use ompkit_harness::client::rpc::{Rpc, RpcClient};
use ompkit_harness::host::process::{Exit, Process};
use serde_json::{Value, json};

use super::inbox::{Inbox, assert_holds, block_on};
use crate::support::{DEADLINE, FAKE_OMP, Scratch};

/// `fake-omp --mode rpc-ui` on a scenario: a built-in name, or TOML.
pub(crate) fn command(scratch: &Scratch, scenario: &str) -> Command {
    let mut command = scratch.command(FAKE_OMP);
    command.args(["--mode", "rpc-ui"]);
    if scenario.contains('=') {
        command.env("FAKE_OMP_SCENARIO", scratch.write("test.toml", scenario));
    } else if !scenario.is_empty() {
        command.env("FAKE_OMP_SCENARIO", scenario);
    }
    command
}

pub(crate) struct Omp {
    pub(crate) frames: Inbox<Rpc>,
    requests: u64,
}

/// How the fake ended.
pub(crate) struct End {
    pub(crate) status: Exit,
    pub(crate) stderr: String,
    /// Those that no test claimed.
    pub(crate) frames: Vec<Value>,
}

impl Omp {
    pub(crate) fn open(scratch: &Scratch, scenario: &str) -> Self {
        Self::start(&mut command(scratch, scenario))
    }

    pub(crate) fn start(command: &mut Command) -> Self {
        Self {
            frames: Inbox::new(RpcClient::new(spawn(command))),
            requests: 0,
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.frames.peer.process.pid()
    }

    pub(crate) fn write(&mut self, line: impl AsRef<[u8]>) {
        self.frames
            .peer
            .process
            .send([line.as_ref(), b"\n"].concat());
    }

    /// Sends a command, and gives the pattern of its reply.
    pub(crate) fn send(&mut self, command: &str, mut fields: Value) -> Value {
        self.requests += 1;
        let id = format!("r{}", self.requests);
        fields["id"] = json!(id);
        fields["type"] = json!(command);
        self.write(fields.to_string());
        json!({ "type": "response", "id": id })
    }

    #[track_caller]
    pub(crate) fn reply(&mut self, command: &str, fields: Value) -> Value {
        let pattern = self.send(command, fields);
        self.frames.wait(&pattern)
    }

    /// The data of a command that must succeed.
    #[track_caller]
    pub(crate) fn ask(&mut self, command: &str, fields: Value) -> Value {
        let mut reply = self.reply(command, fields);
        assert_holds!(reply, { "success": true });
        reply["data"].take()
    }

    #[track_caller]
    pub(crate) fn state(&mut self) -> Value {
        self.ask("get_state", json!({}))
    }

    /// Prompts, and gives the next `agent_end`.
    #[track_caller]
    pub(crate) fn prompt(&mut self, message: &str) -> Value {
        self.ask("prompt", json!({ "message": message }));
        self.event("agent_end")
    }

    #[track_caller]
    pub(crate) fn event(&mut self, kind: &str) -> Value {
        self.frames.wait(&json!({ "type": kind }))
    }

    pub(crate) fn subscribe(&mut self, level: &str) {
        self.ask("set_subagent_subscription", json!({ "level": level }));
    }

    #[track_caller]
    pub(crate) fn lifecycle(&mut self, id: &str, status: &str) -> Value {
        let payload = json!({ "id": id, "status": status });
        let pattern = json!({ "type": "subagent_lifecycle", "payload": payload });
        self.frames.wait(&pattern)["payload"].take()
    }

    /// The text of the next warning.
    #[track_caller]
    pub(crate) fn warning(&mut self) -> String {
        let pattern = json!({ "method": "notify", "notifyType": "warning" });
        text(&self.frames.wait(&pattern)["message"])
    }

    /// Returns once something waits at the gate.
    #[track_caller]
    pub(crate) fn held(&mut self, gate: &str) {
        self.ask("fake_held", json!({ "gate": gate }));
    }

    #[track_caller]
    pub(crate) fn release(&mut self, gate: &str) {
        self.ask("fake_release", json!({ "gate": gate }));
    }

    /// Replaces the scenario's `[host]` table.
    #[track_caller]
    pub(crate) fn host(&mut self, host: Value) {
        self.ask("fake_host", json!({ "host": host }));
    }

    /// Runs a fake command that names one registry entry.
    #[track_caller]
    pub(crate) fn on(&mut self, command: &str, id: &str) {
        self.ask(command, json!({ "agentId": id }));
    }

    #[track_caller]
    pub(crate) fn registry(&mut self) -> Value {
        self.ask("fake_registry", json!({}))
    }

    /// Closes stdin, and expects exit 0.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> End {
        let end = self.close();
        assert_eq!(end.status, Exit::Code(0));
        end
    }

    /// Closes stdin, and waits until the fake is gone.
    #[track_caller]
    pub(crate) fn close(&mut self) -> End {
        self.frames.peer.process.close_stdin();
        self.ended()
    }

    /// Waits until the fake is gone.
    #[track_caller]
    pub(crate) fn ended(&mut self) -> End {
        let frames = self.frames.rest();
        let (status, output) = block_on(self.frames.peer.ended()).unwrap();
        let stderr = output.stderr;
        End {
            status,
            stderr,
            frames,
        }
    }
}

impl Drop for Omp {
    fn drop(&mut self) {
        eprint!("{}", self.frames.peer.process.stderr().text());
    }
}

/// Starts a command of a [`Scratch`], which has no variable that it does not name.
pub(crate) fn spawn(given: &Command) -> Process {
    let mut command = Command::new(given.get_program());
    let variables = given.get_envs();
    command
        .args(given.get_args())
        .current_dir(given.get_current_dir().unwrap())
        .env_clear()
        .envs(variables.filter_map(|(name, value)| Some((name, value?))));
    block_on(async { Process::spawn(command, DEADLINE) }).unwrap()
}

#[track_caller]
pub(crate) fn text(value: &Value) -> String {
    value.as_str().expect("a string").to_owned()
}

/// One field of each object in an array.
#[track_caller]
pub(crate) fn column(items: &Value, pointer: &str) -> Vec<Value> {
    let items = items.as_array().expect("an array").iter();
    let field = |item: &Value| item.pointer(pointer).cloned().unwrap_or_default();
    items.map(field).collect()
}

#[cfg(unix)]
pub(crate) fn signal(pid: u32, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid.try_into().unwrap()).unwrap();
    rustix::process::kill_process(pid, signal).unwrap();
}
