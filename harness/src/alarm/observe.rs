//! What a check keeps of all that a client has read.

use std::process::Command;

use serde_json::Value;

use crate::alarm::check::Context;
use crate::alarm::observation::catalogue::{keyed, listed};
use crate::alarm::observation::{Read, marks, read, read_stderr};
use crate::client::acp::AcpClient;
use crate::client::print::{Turn, lines};
use crate::client::rpc::{FROM_THE_HOST, PROBE, RpcClient};
use crate::client::{Dialect, Outcome, Peer};
use crate::host::sandbox::Sandbox;

/// A longer answer is observed by its beginning and its size.
const MAX_FACT_CHARS: usize = 80;

impl<D: Dialect> Peer<D> {
    /// Counts the frames read since the last call, and fails if a line was bad.
    pub(crate) fn account(&mut self, cx: &Context) -> Outcome {
        cx.count(D::FRAMES, self.frames.len() - self.counted);
        self.counted = self.frames.len();
        self.all_valid()
    }

    pub(crate) fn has_ended_or_hung(&self, cx: &Context) -> bool {
        self.gone || cx.is_late()
    }

    fn take_unobserved(&mut self, cx: &Context) -> Read {
        self.given.drain(..).for_each(|input| cx.given(input));
        read(&std::mem::take(&mut self.unobserved))
    }
}

impl RpcClient {
    /// Observes every line since the last call, as the stream `rpc`.
    pub(crate) fn observe(&mut self, cx: &Context) {
        cx.given(FROM_THE_HOST);
        let mut read = self.take_unobserved(cx);
        read.frames.retain(|frame| frame["id"] != PROBE);
        read.frames.iter_mut().for_each(take_out_catalogues);
        cx.stream("rpc", read);
    }
}

impl AcpClient {
    /// Observes every line since the last call, as the stream `acp`.
    pub(crate) fn observe(&mut self, cx: &Context) {
        let mut read = self.take_unobserved(cx);
        read.frames.iter_mut().for_each(take_out_of_acp);
        cx.stream("acp", read);
    }
}

impl Turn {
    /// Makes a call with this prompt.
    pub(crate) async fn run(
        cx: &Context,
        sandbox: &Sandbox,
        omp: Command,
        stdin: &str,
    ) -> Outcome<Self> {
        let mut process = cx.spawn(sandbox, omp)?;
        cx.given(stdin);
        process.send(stdin);
        Self::finish(&mut process).await
    }

    /// Observes the exit, the answer and both streams under `name`.
    pub(crate) fn observe(&self, cx: &Context, name: &str) {
        let fact = |what: &str| format!("{name} {what}").trim_start().to_owned();
        cx.fact(&fact("ends with"), self.exit);
        if let Some(answer) = self.answer() {
            let shown = match answer.char_indices().nth(MAX_FACT_CHARS) {
                Some((end, _)) => format!("{}… ({} bytes)", &answer[..end], answer.len()),
                None => answer.into(),
            };
            cx.fact(&fact("answer"), shown);
        }
        cx.stream(&fact("stdout"), read(&self.stdout));
        cx.stream(&fact("stderr"), read_stderr(&self.stderr));
        if self.events.is_empty() {
            let printed = if self.stdout.is_empty() {
                "nothing"
            } else {
                "text"
            };
            cx.fact(&fact("prints"), printed);
        } else {
            cx.events(&fact("stdout"), &self.events);
        }
    }

    /// Counts its lines, each of which must be an event that fits the schema.
    pub(crate) fn validate(&self, cx: &Context) -> Outcome {
        cx.count("stream lines", lines(&self.stdout).count());
        self.fits_schema()
    }
}

/// The entries of the catalogues in a response's `data`.
pub(crate) fn catalogue_in(data: &Value) -> Vec<Value> {
    [
        listed("tool", &data["dumpTools"], "name"),
        keyed("compat", &data["model"]["compat"]),
        listed("command", &data["commands"], "name"),
        listed("provider", &data["providers"], "id"),
    ]
    .concat()
}

/// Masks the id of omp's own request, and the commands, which `acp/new-session` observes as a catalogue.
pub(crate) fn take_out_of_acp(frame: &mut Value) {
    const COMMANDS: &str = "/params/update/availableCommands";
    let hidden = match frame.get("method") {
        Some(_) if frame.pointer(COMMANDS).is_some() => COMMANDS,
        Some(_) => "/id",
        None => return,
    };
    if let Some(value) = frame.pointer_mut(hidden) {
        *value = marks::placeholder(value);
    }
}

/// One case observes each of them, through [`catalogue_in`].
pub(crate) fn take_out_catalogues(frame: &mut Value) {
    for list in [
        "/commands",
        "/data/commands",
        "/data/dumpTools",
        "/data/providers",
    ] {
        if let Some(list) = frame.pointer_mut(list) {
            *list = marks::placeholder(list);
        }
    }
    if let Some(data) = frame.get_mut("data") {
        take_out_compat(data);
    }
}

fn take_out_compat(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(take_out_compat),
        Value::Object(fields) => {
            fields.shift_remove("compat");
            fields.values_mut().for_each(take_out_compat);
        }
        _ => {}
    }
}
