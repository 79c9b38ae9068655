//! How a process has left a session: the `session_exit` entry, the calls that were still pending,
//! and what the next process makes of both.

use super::record::message_line;
use super::{Record, Session, TranscriptEntry};
use crate::omp::message::{Role, Usage};
use crate::omp::world::World;
use crate::shared::clock::epoch_ms;
use crate::shared::json::{Json, Object, object};
use crate::shared::words::plural;

/// Why omp closes a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CloseReason {
    /// Its work is done.
    Disposed,
    /// An ACP client has closed stdin.
    Disconnected,
    /// With the exit code that the signal calls for.
    Signalled(u8),
}

impl CloseReason {
    /// omp's `reason` and `kind`.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Disposed => ("dispose", "normal"),
            Self::Disconnected => ("manual", "normal"),
            Self::Signalled(129) => ("sighup", "signal"),
            Self::Signalled(130) => ("sigint", "signal"),
            Self::Signalled(_) => ("sigterm", "signal"),
        }
    }
}

impl Session {
    /// Notes that omp is closing it. The end of a run that is then aborted follows this entry.
    pub(crate) fn close(&mut self, world: &World, ending: CloseReason) {
        if std::mem::replace(&mut self.is_closed, true) || !self.has_answer() {
            return;
        }
        let ((reason, kind), pending) = (ending.words(), self.pending_calls());
        let data = object! {
            "reason": reason,
            "kind": kind,
            "recordedAt": world.clock.peek_iso(),
            "pendingToolCalls": (!pending.is_empty()).then_some(pending),
        };
        self.append(world, &Record::Custom("session_exit", data));
    }

    /// The calls of the last answer that have no result.
    fn pending_calls(&self) -> Vec<Object> {
        let is_answer = |entry: &TranscriptEntry| entry.role() == Some(Role::Assistant);
        let Some(place) = self.entries.iter().rposition(is_answer) else {
            return Vec::new();
        };
        let (answer, later) = (&self.entries[place], &self.entries[place + 1..]);
        if !answer.line().contains("toolCall") {
            return Vec::new();
        }
        let later: Vec<Json> = later.iter().flat_map(TranscriptEntry::parse).collect();
        let answer: Json = answer.whole_message();
        let has_no_result = |call: &&Json| {
            let answers = |entry: &Json| entry["message"]["toolCallId"] == call["id"];
            call["type"] == "toolCall" && !later.iter().any(answers)
        };
        let describe = |call: &Json| {
            let mut notes = later.iter().map(|entry| &entry["data"]);
            let start = notes.find(|note| note["toolCallId"] == call["id"]);
            object! {
                "toolName": &call["name"],
                "assistantTimestamp": &answer["timestamp"],
                "toolCallId": &call["id"],
                "args": &call["arguments"],
                "startedAt": start.map(|start| &start["startedAt"]),
                "intent": start.map(|start| &start["intent"]),
            }
        };
        let calls = answer["content"].items().iter();
        calls.filter(has_no_result).map(describe).collect()
    }

    /// What omp says on stderr as it takes up a session with such calls.
    pub(super) fn pending_calls_warning(&self) -> Option<String> {
        let describe = |call: &Object| {
            let shown = |key| Some(format!(" {key} `{}`", call["args"][key].as_text()?));
            let argument = shown("command").or_else(|| shown("path"));
            let [name, id] = ["toolName", "toolCallId"].map(|key| call[key].as_str());
            let (name, id) = (name.unwrap_or("unknown"), id.unwrap_or_default());
            format!("{name} {id}{}", argument.unwrap_or_default())
        };
        let calls: Vec<_> = self.pending_calls().iter().map(describe).collect();
        let (count, plural, calls) = (calls.len(), plural(calls.len()), calls.join(", "));
        (count > 0).then(|| {
            format!(
                "Previous session ended while {count} tool call{plural} remained pending: {calls}."
            )
        })
    }

    /// Ends with an `aborted` answer the turn in which the last process was stopped, if there is one.
    pub(crate) fn end_interrupted_turn(&mut self, world: &World) {
        if let Some(answer) = self.answer_to_interrupted_turn(world) {
            self.push(world, Some(Role::Assistant), |at| message_line(at, &answer));
            self.rebuild_context();
        }
    }

    fn answer_to_interrupted_turn(&self, world: &World) -> Option<Object> {
        let mut branch = self.path_to(self.leaf.as_deref());
        let is_message =
            |entry: &&TranscriptEntry| entry.role().is_some_and(|it| it != Role::Custom);
        let later = branch.split_off(branch.iter().rposition(is_message)? + 1);
        let mut later = later.into_iter().flat_map(TranscriptEntry::parse::<Json>);
        let exit = later.rfind(|it| it["customType"] == "session_exit")?;
        let (exit, last) = (&exit["data"], branch.last()?);
        let answer = branch.iter().rfind(|it| it.role() == Some(Role::Assistant));
        let is_over = match last.role()? {
            Role::Assistant => last.message().blocks().iter().all(|it| it.name.is_none()),
            Role::ToolResult => answer.is_some_and(|answer| !answer.is_good_answer()),
            _ => false,
        };
        if is_over || exit["kind"] == "normal" && exit["pendingToolCalls"].items().is_empty() {
            return None;
        }
        let model = world.model();
        let author = answer.map_or_else(
            || object! {"api": model.api.as_str(), "provider": &model.provider, "model": &model.id},
            |answer| answer.whole_message(),
        );
        let time = humantime::parse_rfc3339(exit["recordedAt"].as_str()?);
        Some(object! {
            "role": "assistant",
            "content": Json::Array(Vec::new()),
            "api": &author["api"],
            "provider": &author["provider"],
            "model": &author["model"],
            "usage": Json::of(&Usage::default()),
            "stopReason": "aborted",
            "errorMessage": "Previous OMP process exited.",
            "timestamp": time.map_or(world.clock.peek_ms(), epoch_ms),
        })
    }
}
