//! What an RPC client hears of subagents. As in omp, this knows only the runs that it has seen
//! start under the current session, and nothing of the registry.

use std::collections::HashMap;
use std::{fs, io};

use serde_json::{Value, json};

use super::progress::Run;
use super::{Host, Thrown, without_nulls};
use crate::engine::ChildResult;
use crate::engine::message::merge;

#[derive(Default, Clone, Copy, PartialEq, PartialOrd, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    #[default]
    Off,
    Progress,
    Events,
}

#[derive(Default)]
pub(super) struct Subagents {
    level: Level,
    /// The `get_subagents` entry of each run that is under way.
    running: HashMap<String, Value>,
    /// The transcript of each, which stays readable after its run.
    files: HashMap<String, String>,
}

impl Host {
    pub(super) fn report_lifecycle(&self, run: &Run, status: &str) {
        let mut subagents = self.subagents.borrow_mut();
        if status == "started" {
            let file = run.common["sessionFile"].as_str();
            subagents
                .files
                .extend(file.map(|file| (run.id.clone(), file.into())));
            subagents.running.insert(run.id.clone(), self.snapshot(run));
        } else if subagents.running.remove(&run.id).is_none() {
            return;
        }
        let mut payload = json!({"id": run.id, "status": status});
        merge(&mut payload, run.common.clone());
        if subagents.level >= Level::Progress {
            self.out
                .send(json!({"type": "subagent_lifecycle", "payload": payload}));
        }
    }

    pub(super) fn report_event(&self, run: &mut Run, event: &Value) {
        let subagents = self.subagents.borrow();
        if subagents.level == Level::Events && subagents.running.contains_key(&run.id) {
            self.out
                .send(json!({"type": "subagent_event", "payload": {"id": run.id, "event": event}}));
        }
        drop(subagents);
        if run.hear(event, self.world.clock.now_ms()) {
            self.report_progress(run);
        }
    }

    pub(super) fn report_end(&self, mut run: Run, result: &ChildResult) {
        let status = match result.exit_code {
            _ if result.aborted => "aborted",
            0 => "completed",
            _ => "failed",
        };
        run.progress["status"] = status.into();
        self.report_progress(&mut run);
        self.report_lifecycle(&run, status);
    }

    fn report_progress(&self, run: &mut Run) {
        let mut subagents = self.subagents.borrow_mut();
        let Some(snapshot) = subagents.running.get_mut(&run.id) else {
            return;
        };
        run.progress["durationMs"] = self.world.clock.since(run.began_ms).into();
        let progress = &run.progress;
        let details = without_nulls(
            json!({"task": progress["task"], "assignment": progress["assignment"], "progress": progress}),
        );
        *snapshot = self.snapshot(run);
        merge(snapshot, details.clone());
        if subagents.level >= Level::Progress {
            let mut payload = run.common.clone();
            merge(&mut payload, details);
            self.out
                .send(json!({"type": "subagent_progress", "payload": payload}));
        }
    }

    fn snapshot(&self, run: &Run) -> Value {
        let mut snapshot =
            json!({"id": run.id, "status": "running", "lastUpdate": self.world.clock.now_ms()});
        merge(&mut snapshot, run.common.clone());
        snapshot["detached"].take();
        without_nulls(snapshot)
    }
}

impl Subagents {
    /// At a change of session. Children that run on are not reported again.
    pub(super) fn forget(&mut self) {
        self.running.clear();
        self.files.clear();
    }

    pub(super) fn answer(&mut self, kind: &str, command: &Value) -> Result<Value, Thrown> {
        match kind {
            "set_subagent_subscription" => {
                let level = &command["level"];
                self.level = serde_json::from_value(level.clone()).map_err(|_| {
                    format!(
                        "Invalid subagent subscription level: {}",
                        level.as_str().unwrap_or("undefined")
                    )
                })?;
                Ok(json!({ "level": level }))
            }
            "get_subagents" => {
                let mut all: Vec<_> = self.running.values().collect();
                all.sort_by_key(|one| (one["index"].as_u64(), one["id"].as_str()));
                Ok(json!({ "subagents": all }))
            }
            _ => {
                let file = match (
                    command["subagentId"].as_str(),
                    command["sessionFile"].as_str(),
                ) {
                    (Some(id), _) => self.files.get(id).ok_or(format!(
                        "Unknown subagent or session file unavailable: {id}"
                    ))?,
                    (None, Some(file)) => self
                        .files
                        .values()
                        .find(|known| *known == file)
                        .ok_or("Unknown subagent session file")?,
                    (None, None) => {
                        return Err(
                            "get_subagent_messages requires subagentId or sessionFile".into()
                        );
                    }
                };
                let from = command["fromByte"].as_f64().unwrap_or_default() as usize;
                read_from(file, from).map_err(|error| error.to_string())
            }
        }
    }
}

/// The whole lines of a transcript from a byte on, or from its start if it has become shorter.
fn read_from(file: &str, from: usize) -> io::Result<Value> {
    let bytes = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let reset = from > bytes.len();
    let from = if reset { 0 } else { from };
    let next = memchr::memrchr(b'\n', &bytes[from..]).map_or(from, |at| from + at + 1);
    let entries: Vec<Value> = (bytes[from..next].split(|&byte| byte == b'\n'))
        .filter_map(|line| ompkit_protocol::json::parse::<Value>(line).ok())
        .filter(|entry| entry["type"] != "title")
        .collect();
    let messages: Vec<_> = entries
        .iter()
        .filter_map(|entry| entry.get("message"))
        .collect();
    Ok(json!({
        "sessionFile": file,
        "fromByte": from,
        "nextByte": next,
        "reset": reset,
        "entries": entries,
        "messages": messages,
    }))
}
