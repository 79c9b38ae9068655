//! Plays generated conversations in RPC mode. Each command goes out at a point where omp stands
//! still: at rest, or with a reply held at a gate.

use std::collections::{BTreeSet, VecDeque};

use fake_omp::shared::scenario::RunMode;
use serde_json::Value;

use super::RpcScript;
use crate::alarm::check::Context;
use crate::client::frame::{items, text};
use crate::client::rpc::RpcClient;
use crate::client::{NoPass, Outcome};
use crate::host::sandbox::Sandbox;
use crate::suites::case::{CaseFile, Connection, Launch};

/// How many times in a row omp must be idle, with no frame between.
const QUIET_ROUNDS: usize = 2;

/// One process from its start to its exit, and what it leaves on disk.
pub(super) async fn play(
    cx: &Context,
    file: &CaseFile,
    sandbox: &Sandbox,
    script: &RpcScript,
) -> Outcome {
    let disk = file.disk(sandbox)?;
    let launch = Launch::new(RunMode::Rpc, &script.arguments);
    let mut connection = launch.connect(cx, sandbox).await?;
    let converse = async {
        connection.first_session(&launch).await?;
        let Connection::Rpc(omp) = &mut connection else {
            unreachable!("it was launched in RPC mode")
        };
        ScriptPlayer::new(omp, sandbox, script).play().await?;
        omp.finish().await.map(drop)
    };
    let outcome = converse.await;
    connection.conclude(cx, outcome).await?;
    cx.disk(&disk)?;
    file.judge_unplayed(cx, sandbox, Ok(()))
}

struct ScriptPlayer<'a> {
    omp: &'a mut RpcClient,
    sandbox: &'a Sandbox,
    client: &'a RpcScript,
    /// How many frames have been looked at.
    seen: usize,
    /// The gates that have been opened.
    passed: BTreeSet<&'a str>,
    /// The children in the background that still wait at their gates.
    held_children: VecDeque<String>,
}

impl<'a> ScriptPlayer<'a> {
    fn new(omp: &'a mut RpcClient, sandbox: &'a Sandbox, client: &'a RpcScript) -> Self {
        Self {
            seen: omp.frames.len(),
            omp,
            sandbox,
            client,
            passed: BTreeSet::new(),
            held_children: VecDeque::new(),
        }
    }

    async fn play(mut self) -> Outcome {
        for command in &self.client.commands {
            self.send(command).await?;
            if !text(&command["type"]).starts_with("get_") {
                self.come_to_rest().await?;
            }
            while let Some(child) = self.held_children.pop_front() {
                let from = self.omp.frames.len();
                self.sandbox.release(&child)?;
                self.run_begins(from).await?;
                self.come_to_rest().await?;
            }
        }
        Ok(())
    }

    async fn send(&mut self, command: &Value) -> Outcome {
        let from = self.omp.frames.len();
        self.sandbox.hear(command);
        let mut sent = command.clone();
        if let Some(line) = command["command"].as_str() {
            let staged = self.sandbox.client_command(line);
            sent["command"] = staged.map_err(NoPass::could_not_run)?.into();
        }
        let response = self.omp.request(sent).await?;
        let is_prompt = matches!(text(&command["type"]), "prompt" | "abort_and_prompt");
        let invokes = response["success"] == true && response["data"]["agentInvoked"] != false;
        if is_prompt && invokes && command["streamingBehavior"].is_null() {
            self.run_begins(from).await?;
        }
        Ok(())
    }

    async fn run_begins(&mut self, from: usize) -> Outcome {
        let starts = |frame: &Value| frame["type"] == "agent_start";
        self.omp.wait(from, "agent_start", starts).await.map(drop)
    }

    /// Reads until omp is idle, and acts at each gate and dialog on the way.
    async fn come_to_rest(&mut self) -> Outcome {
        let (client, mut quiet) = (self.client, 0);
        while quiet < QUIET_ROUNDS {
            while let Some(frame) = self.omp.frames.get(self.seen).cloned() {
                self.seen += 1;
                self.act_on(&frame).await?;
            }
            let state = self.omp.probe().await?;
            let has_news = self.omp.frames.len() > self.seen + 1;
            let busy = state["isStreaming"] == true;
            quiet = if busy || has_news { 0 } else { quiet + 1 };
            if busy {
                let stops = |frame: &Value| {
                    frame["type"] == "agent_end"
                        || is_dialog(frame)
                        || gate_of(client, frame).is_some()
                };
                self.omp.wait(self.seen, "the run to go on", stops).await?;
            }
        }
        Ok(())
    }

    async fn act_on(&mut self, frame: &Value) -> Outcome {
        if let Some((gate, commands)) = gate_of(self.client, frame)
            && self.passed.insert(gate)
        {
            for command in commands {
                self.send(command).await?;
            }
            self.sandbox.release(gate)?;
        } else if is_dialog(frame) {
            self.omp
                .answer
                .insert("value".into(), self.client.approval.into());
            self.omp.answer_questions();
        } else if frame["type"] == "tool_execution_end" {
            let details = &frame["result"]["details"];
            let spawned = items(&details["progress"]).iter();
            let waiting = spawned.filter(|_| details["async"].is_object());
            self.held_children
                .extend(waiting.map(|child| text(&child["id"]).to_owned()));
        }
        Ok(())
    }
}

fn is_dialog(frame: &Value) -> bool {
    frame["type"] == "extension_ui_request" && frame["method"] == "select"
}

/// The gate that a reply has reached with this frame, and what is to be sent there.
fn gate_of<'a>(client: &'a RpcScript, frame: &Value) -> Option<(&'a str, &'a [Value])> {
    let delta = frame["assistantMessageEvent"]["delta"].as_str()?;
    let (gate, commands) = client.at_gates.get_key_value(delta)?;
    Some((gate, commands))
}
