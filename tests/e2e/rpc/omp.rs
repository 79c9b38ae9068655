//! The fake in RPC mode, as a client sees it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};

use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use super::inbox::{Inbox, assert_holds};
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
    pub(crate) frames: Inbox,
    child: Child,
    stdin: Option<ChildStdin>,
    stderr: mpsc::Receiver<String>,
    requests: u64,
}

/// How the fake ended.
pub(crate) struct End {
    pub(crate) status: ExitStatus,
    pub(crate) stderr: String,
    /// Those that no test claimed.
    pub(crate) frames: Vec<Value>,
}

impl Omp {
    pub(crate) fn open(scratch: &Scratch, scenario: &str) -> Self {
        Self::start(&mut command(scratch, scenario))
    }

    pub(crate) fn start(command: &mut Command) -> Self {
        let piped = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (line_sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let mut lines = stdout.lines().map_while(Result::ok);
            lines.try_for_each(|line| line_sender.send(line))
        });
        let mut pipe = child.stderr.take().unwrap();
        let (text_sender, stderr) = mpsc::channel();
        std::thread::spawn(move || {
            let mut text = String::new();
            pipe.read_to_string(&mut text).unwrap();
            eprint!("{text}");
            text_sender.send(text)
        });
        let read = move || match lines.recv_timeout(DEADLINE) {
            Ok(line) => Ok(Some(line)),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(timeout) => Err(timeout.to_string()),
        };
        Self {
            frames: Inbox::new(read, |frame| Schema::OmpRpc.validate(frame).unwrap()),
            stdin: child.stdin.take(),
            child,
            stderr,
            requests: 0,
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn write(&mut self, line: impl AsRef<[u8]>) {
        let bytes = [line.as_ref(), b"\n"].concat();
        self.stdin.as_mut().unwrap().write_all(&bytes).unwrap();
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
        assert!(end.status.success(), "{}", end.status);
        end
    }

    /// Closes stdin, and waits until the fake is gone.
    #[track_caller]
    pub(crate) fn close(&mut self) -> End {
        self.stdin = None;
        self.ended()
    }

    /// Waits until the fake is gone.
    #[track_caller]
    pub(crate) fn ended(&mut self) -> End {
        End {
            frames: self.frames.rest(),
            stderr: self.stderr.recv_timeout(DEADLINE).unwrap(),
            status: self.child.wait().unwrap(),
        }
    }
}

impl Drop for Omp {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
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
