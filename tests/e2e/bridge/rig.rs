//! The fake with the bridge running, a client that has said `hello`, and children in any state.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::client::{Caller, TOKEN};
use crate::programs::broken::sidecar_hearing;
use crate::programs::edit::Edit;
use crate::rpc::omp::{Omp, text};
use crate::support::{NOLI_BRIDGE, Scratch};

/// What a child does depends on what it is told. Each child waits at the gate `work` only once.
const SCENARIO: &str = r#"
reply = [{ text = "Ready.", repeat = true }]

[[child]]
name = "*"
reply = [
    { when = "wait", text = "Working.", hold = "work" },
    { when = "remark", text = "Noted.", repeat = true },
    { when = "give up", tool = { name = "yield", args = { error = "cannot" } } },
    { tool = { name = "yield", args = { data = { answer = "done" } } }, repeat = true },
]
"#;

thread_local! {
    /// What a negative control changes in all that the host tells the sidecar.
    pub(super) static SABOTAGE: RefCell<Option<Edit>> = const { RefCell::new(None) };
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Is {
    Absent,
    /// Registered, and held at `attach`.
    Starting,
    /// In mid-reply, held at `work`.
    Running,
    Idle,
    Parked,
    Terminated,
    /// Parked, with a transcript but no recorded definition.
    Unnamed,
    Kind(&'static str),
}

pub(crate) struct Rig {
    pub(crate) client: Caller,
    pub(crate) omp: Omp,
    pub(crate) scratch: Scratch,
    scenario: String,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with_host("")
    }

    /// With these lines as the `[host]` table.
    pub(crate) fn with_host(host: &str) -> Self {
        Self::start(&format!("{SCENARIO}\n[host]\n{host}"), &[])
    }

    pub(crate) fn with_args(args: &[&str]) -> Self {
        Self::start(SCENARIO, args)
    }

    pub(crate) fn start(scenario: &str, args: &[&str]) -> Self {
        let scratch = Scratch::new();
        let (omp, client) = launch(&scratch, scenario, args);
        Self {
            client,
            omp,
            scratch,
            scenario: scenario.to_owned(),
        }
    }

    /// Ends the process, and resumes its session in a new one.
    pub(crate) fn restart(&mut self) {
        // omp writes a root's file only once the model has replied.
        if !self.root().exists() {
            self.omp.prompt("Save the session.");
        }
        let root = self.root();
        self.omp.finish();
        let args = ["--resume", root.to_str().unwrap()];
        (self.omp, self.client) = launch(&self.scratch, &self.scenario, &args);
    }

    pub(crate) fn socket(&self) -> PathBuf {
        socket(&self.scratch, self.omp.pid())
    }

    /// Another client, which has said `hello`.
    pub(crate) fn connect(&self) -> Caller {
        let mut client = Caller::connect(&self.socket());
        client.hello();
        client
    }

    /// The root's session file.
    pub(crate) fn root(&mut self) -> PathBuf {
        text(&self.omp.state()["sessionFile"]).into()
    }

    /// Changes the session, and reconnects as a client must.
    pub(crate) fn switch(&mut self, command: &str, fields: Value) {
        self.omp.ask(command, fields);
        self.client = self.connect();
    }

    /// Runs a fake command, and waits until the bridge has seen its effect.
    #[track_caller]
    pub(crate) fn fake(&mut self, command: &str, fields: Value) -> Value {
        let data = self.omp.ask(command, fields);
        self.client.sync();
        data
    }

    /// Makes a child, and waits until the bridge has seen it.
    pub(crate) fn child(&mut self, id: &str, state: Is) {
        let omp = &mut self.omp;
        match state {
            Is::Absent => {}
            Is::Starting => {
                omp.host(json!({ "hold": ["attach"] }));
                omp.ask("fake_spawn", json!({ "name": id, "task": "wait" }));
                omp.held("attach");
            }
            Is::Running => {
                omp.ask("fake_spawn", json!({ "name": id, "task": "wait" }));
                omp.lifecycle(id, "started");
                omp.held("work");
            }
            Is::Idle => {
                omp.ask("fake_spawn", json!({ "name": id }));
                omp.lifecycle(id, "completed");
            }
            Is::Parked => {
                self.child(id, Is::Idle);
                self.omp.on("fake_park", id);
            }
            Is::Terminated => {
                self.child(id, Is::Idle);
                self.client.ask("agents.kill", json!({ "agentId": id }));
            }
            Is::Unnamed => {
                omp.ask("fake_transcript", json!({ "path": id }));
                omp.on("fake_register", id);
            }
            Is::Kind(kind) => {
                omp.ask("fake_register", json!({ "agentId": id, "kind": kind }));
            }
        }
        self.client.sync();
    }

    /// What the child has been told, in order.
    pub(crate) fn told(&mut self, id: &str) -> Vec<String> {
        let page = self.client.ask("agents.output", json!({ "agentId": id }));
        let messages = page["messages"].as_array().unwrap().iter();
        let told = messages.filter(|message| message["role"] == "user");
        told.map(|message| text(&message["blocks"][0]["text"]))
            .collect()
    }
}

/// Params that every method on a child accepts.
pub(crate) fn to(id: &str) -> Value {
    say(id, "Go on.")
}

pub(crate) fn say(id: &str, text: &str) -> Value {
    json!({ "agentId": id, "text": text })
}

pub(super) fn socket(scratch: &Scratch, pid: u32) -> PathBuf {
    scratch.path(&format!("bridge/omp-{pid}.sock"))
}

/// The fake with the extension and both variables. `sidecar` is the argv in the extension.
pub(super) fn command(scratch: &Scratch, scenario: &str, sidecar: &[&str]) -> Command {
    let extension = ompkit::bridge::write_extension(scratch.path("extension"), sidecar).unwrap();
    let mut command = scratch.omp(scenario);
    command
        .args(["--mode", "rpc-ui"])
        .arg("-e")
        .arg(extension)
        .env("NOLI_BRIDGE_DIR", scratch.path("bridge"))
        .env("NOLI_BRIDGE_TOKEN", TOKEN);
    command
}

fn launch(scratch: &Scratch, scenario: &str, args: &[&str]) -> (Omp, Caller) {
    let sabotage = SABOTAGE.with_borrow(Clone::clone);
    let tap = sabotage.map(|edit| {
        sidecar_hearing(edit)
            .always()
            .install_as(scratch, "bin/tap")
    });
    let mut sidecar = vec![NOLI_BRIDGE];
    sidecar.splice(..0, tap.iter().map(|path| path.to_str().unwrap()));
    let mut omp = Omp::start(command(scratch, scenario, &sidecar).args(args));
    omp.ask("fake_listening", json!({}));
    omp.subscribe("progress");
    let mut client = Caller::connect(&socket(scratch, omp.pid()));
    client.hello();
    (omp, client)
}
