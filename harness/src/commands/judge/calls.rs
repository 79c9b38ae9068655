//! What each call of omp was given and printed, from the journal and the trace that it left.

use std::fs;
use std::path::Path;

use fake_omp::shared::trace::{self, Stream};
use serde_json::Value;

use super::mode::Mode;

#[derive(Debug, Default)]
pub(super) struct Call {
    pub(super) pid: u32,
    pub(super) argv: Vec<String>,
    /// The `type` of each RPC command, or the `method` of each ACP request.
    pub(super) commands: Vec<String>,
    /// For each request to the model, the text of its latest user messages.
    pub(super) asked: Vec<String>,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

impl Call {
    /// None for a probe.
    pub(super) fn mode(&self) -> Option<Mode> {
        // With a prompt on a pipe, omp needs no `-p`.
        Mode::named_by(&self.argv).or((!self.asked.is_empty()).then_some(Mode::Text))
    }

    pub(super) fn has_printed(&self) -> bool {
        !(self.stdout.is_empty() && self.stderr.is_empty())
    }

    pub(super) fn printed(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    /// Why the fake, or the stand-in for real omp, would not play what the driver asked for.
    pub(super) fn refusal(&self) -> Option<&str> {
        let is_ours = |line: &&str| line.starts_with("fake-omp: ") || line.starts_with("ompkit: ");
        // A reader that has left is the driver's own doing.
        (self.stderr.lines().filter(is_ours)).find(|line| !line.contains("cannot write to stdout"))
    }
}

/// In the order of the journal. A call that was killed while it waited for stdin has only a trace.
pub(super) fn read(journal: &Path, traces: &Path) -> Vec<Call> {
    let journal = fs::read(journal).unwrap_or_default();
    let entries = journal.split(|&byte| byte == b'\n');
    let entries = entries.flat_map(serde_json::from_slice::<Value>);
    let traced = trace::calls(traces).into_iter();
    let mut calls: Vec<Call> = Vec::new();
    for entry in entries.chain(traced.map(|pid| serde_json::json!({"pid": pid}))) {
        let Some(pid) = entry["pid"].as_u64().and_then(|pid| pid.try_into().ok()) else {
            continue;
        };
        let at = (calls.iter().position(|call| call.pid == pid)).unwrap_or_else(|| {
            let text = |stream| trace::read_printed(traces, pid, stream);
            calls.push(Call {
                pid,
                asked: trace::read_asked(traces, pid),
                stdout: String::from_utf8_lossy(&text(Stream::Stdout)).into(),
                stderr: String::from_utf8_lossy(&text(Stream::Stderr)).into(),
                ..Call::default()
            });
            calls.len() - 1
        });
        let (call, command) = (&mut calls[at], &entry["command"]);
        let words = entry["argv"].as_array().into_iter().flatten();
        (call.argv).extend(words.filter_map(Value::as_str).map(String::from));
        let name = command["type"].as_str().or(command["method"].as_str());
        call.commands.extend(name.map(String::from));
    }
    calls
}
