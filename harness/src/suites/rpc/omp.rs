//! The driver of omp's RPC mode, whose reader the `acp` suite shares. It keeps every frame, and validates each as it is read.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use ompkit_protocol::json;
use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use super::values::text;
use crate::alarm::check::{Context, NoPass, Outcome, ensure};
use crate::alarm::observation::outline::label;
use crate::host::process::{Exit, Output, Process};
use crate::host::sandbox::Sandbox;

/// How many of the latest frames a failed wait names.
const RECENT_FRAMES: usize = 12;

/// What the id of a command begins with, unless it only asks whether omp is at rest.
const REQUEST: &str = "request-";

pub(crate) struct Omp {
    pub(crate) process: Process,
    /// All that has been read. A chunked frame follows its chunks.
    pub(crate) frames: Vec<Value>,
    /// The lines that have been read and not yet observed, as they came.
    pub(crate) unobserved: Vec<u8>,
    /// The commands that have been sent since then.
    pub(super) commands: Vec<Value>,
    /// Fields for the client's answers to omp's questions, in place of the usual ones.
    pub(super) answer: Value,
    schema: Schema,
    /// The bytes of a chunked frame so far.
    partial: Vec<u8>,
    /// The first bad line since the last account.
    fault: Option<NoPass>,
    accounted: usize,
    sent: u32,
    /// No later case can use it.
    pub(crate) gone: bool,
}

impl Omp {
    /// Starts it and waits for its first frame.
    pub(super) async fn start(cx: &Context, sandbox: &Sandbox, command: Command) -> Outcome<Self> {
        let mut omp = Self::spawn(cx, sandbox, command, Schema::OmpRpc)?;
        omp.wait(0, "a first frame", |_| true).await?;
        Ok(omp)
    }

    pub(crate) fn spawn(
        cx: &Context,
        sandbox: &Sandbox,
        command: Command,
        schema: Schema,
    ) -> Outcome<Self> {
        Ok(Self {
            schema,
            process: cx.spawn(sandbox, command)?,
            frames: Vec::new(),
            unobserved: Vec::new(),
            commands: Vec::new(),
            answer: Value::Null,
            partial: Vec::new(),
            fault: None,
            accounted: 0,
            sent: 0,
            gone: false,
        })
    }

    /// Reads one line. False at the end of the stream.
    pub(crate) async fn read(&mut self) -> Outcome<bool> {
        let Some(line) = self.process.line().await? else {
            return Ok(false);
        };
        if let Err(fault) = self.accept(&line) {
            self.fault.get_or_insert(fault);
        }
        Ok(true)
    }

    fn accept(&mut self, line: &[u8]) -> Outcome {
        self.unobserved.extend(line.iter().chain(b"\n"));
        let frame: Value = json::parse(line)
            .map_err(|_| NoPass::failed("only JSON on stdout", String::from_utf8_lossy(line)))?;
        let valid = self.schema.validate(&frame).map_err(|violation| {
            NoPass::failed("a valid frame", format!("{violation}\nin {frame}"))
        });
        let mut whole = None;
        if frame["type"] == "rpc_chunk" {
            // Bad base64 shows as a frame that is not JSON.
            let _ = BASE64_STANDARD.decode_vec(text(&frame["data"]), &mut self.partial);
            if frame["index"].as_u64().map(|index| index + 1) == frame["count"].as_u64() {
                whole = Some(std::mem::take(&mut self.partial));
            }
        }
        self.frames.push(frame);
        valid.and(whole.map_or(Ok(()), |bytes| self.accept(&bytes)))
    }

    /// The first frame at or after index `from` that is `wanted`.
    pub(crate) async fn wait(
        &mut self,
        from: usize,
        what: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> Outcome<Value> {
        let mut next = from;
        loop {
            if let Some(frame) = self.frames[next..].iter().find(|frame| wanted(frame)) {
                return Ok(frame.clone());
            }
            next = self.frames.len();
            let end = match self.read().await {
                Ok(true) => continue,
                Ok(false) => "the end of stdout",
                Err(_) => "the deadline (on a slow machine, raise --timeout)",
            };
            self.gone = true;
            let recent = &self.frames[next.saturating_sub(RECENT_FRAMES)..];
            let recent = Vec::from_iter(recent.iter().map(label)).join(", ");
            let recent = if next == 0 { "no frame" } else { &recent };
            return Err(NoPass::failed(what, format!("{end}, after {recent}")));
        }
    }

    /// The response to a command, whether it is a success or not.
    pub(super) async fn request(&mut self, command: Value) -> Outcome<Value> {
        self.sent += 1;
        self.commands.push(command.clone());
        self.exchange(json!(format!("{REQUEST}{}", self.sent)), command)
            .await
    }

    pub(super) async fn exchange(&mut self, id: Value, mut command: Value) -> Outcome<Value> {
        command["id"] = id.clone();
        self.process.send(format!("{command}\n"));
        let what = format!("a response to {}", command["type"]);
        // The refusal of an unknown command has no id (18.2.3).
        let answers = |frame: &Value| {
            let refuses =
                frame["id"].is_null() && text(&frame["error"]).starts_with("Unknown command");
            frame["type"] == "response" && (frame["id"] == id || refuses)
        };
        self.wait(self.frames.len(), &what, answers).await
    }

    /// The response to a command that must succeed.
    pub(crate) async fn call(&mut self, command: Value) -> Outcome<Value> {
        let expected = format!("{} to succeed", command["type"]);
        let response = self.request(command).await?;
        ensure(response["success"] == true, expected, &response)?;
        Ok(response)
    }

    pub(super) async fn state(&mut self) -> Outcome<Value> {
        Ok(self.call(json!({"type": "get_state"})).await?["data"].take())
    }

    /// Sends a prompt, which waits its turn if a child's result has just woken the agent.
    pub(super) async fn prompt(&mut self, message: &str) -> Outcome {
        let command =
            json!({"type": "prompt", "message": message, "streamingBehavior": "followUp"});
        self.call(command).await.map(drop)
    }

    /// The next lifecycle frame of a child that is not `started`.
    pub(super) async fn child_ended(&mut self, from: usize, id: &str) -> Outcome<Value> {
        let what = format!("a subagent_lifecycle frame for the end of {id}");
        self.wait(from, &what, |frame| {
            lifecycle(frame, id).is_some_and(|status| status != "started")
        })
        .await
    }

    /// The next warning shown to the user whose text has `part`.
    pub(super) async fn warning(&mut self, from: usize, part: &str) -> Outcome<Value> {
        self.wait(from, &format!("a warning with {part:?}"), |frame| {
            frame["notifyType"] == "warning" && text(&frame["message"]).contains(part)
        })
        .await
    }

    /// Closes stdin, reads the rest, and requires exit 0.
    pub(super) async fn finish(&mut self) -> Outcome<Output> {
        self.process.track();
        self.process.close_stdin();
        while self.read().await? {}
        let output = self.process.finish().await;
        let exit = output.exit?;
        ensure(exit == Exit::Code(0), "exit 0 once stdin is closed", exit)?;
        Ok(output)
    }

    /// Counts the frames read since the last call, and fails if a line was bad.
    pub(crate) fn account(&mut self, cx: &Context) -> Outcome {
        let before = std::mem::replace(&mut self.accounted, self.frames.len());
        let what = match self.schema {
            Schema::OmpAcp => "ACP frames",
            _ => "RPC frames",
        };
        cx.count(what, self.accounted - before);
        self.fault.take().map_or(Ok(()), Err)
    }

    pub(super) fn has_ended_or_hung(&self, cx: &Context) -> bool {
        self.gone || cx.is_late()
    }
}

/// The status in `frame`, if it is a lifecycle frame of this child.
pub(super) fn lifecycle<'a>(frame: &'a Value, id: &str) -> Option<&'a str> {
    (frame["type"] == "subagent_lifecycle" && frame["payload"]["id"] == id)
        .then(|| text(&frame["payload"]["status"]))
}
