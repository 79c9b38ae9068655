//! The dialogs and host requests in a capture of stdout alone, whose answers were not saved.
//!
//! Replay waits for each answer at the first frame that omp could not have printed without it. The
//! answers may come in any order, and say anything.

use std::collections::VecDeque;
use std::fmt;

use serde_json::Value;

use super::cues::is_stdout_alone;
use crate::shared::recording::{Recording, Stream, answer_type, frame_on, is_answer, lines};

pub(super) struct RecordedQuestion {
    id: Value,
    answer: &'static str,
    /// The call of a host tool, which ends only once it is answered.
    call: Value,
    /// How many bytes of stdout are printed before replay waits.
    pub(super) cue: usize,
}

impl RecordedQuestion {
    /// Whether omp had its answer by the time of this frame.
    fn is_needed_for(&self, frame: &Value) -> bool {
        let kind = frame["type"].as_str().unwrap_or_default();
        if !self.call.is_null() {
            return kind == "tool_execution_end" && frame["toolCallId"] == self.call
                || matches!(kind, "turn_end" | "agent_end");
        }
        match kind {
            "" | "tool_execution_start" | "host_tool_call" | "host_uri_request" => false,
            "response" => frame["command"] == "prompt",
            "extension_ui_request" => answer_type(frame).is_some() || frame["method"] == "notify",
            _ => !kind.starts_with("subagent_"),
        }
    }
}

impl fmt::Display for RecordedQuestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = super::clip(&self.id.to_string());
        write!(f, "omp's request {id} waits for its {}", self.answer)
    }
}

/// Those that are not answered yet, in the order of their cues. None where stdin was saved.
pub(super) struct RecordedQuestions(Option<VecDeque<RecordedQuestion>>);

impl RecordedQuestions {
    pub(super) fn of(recording: &Recording) -> Self {
        Self(is_stdout_alone(recording).then(|| cued(&recording.bytes[Stream::Stdout])))
    }

    pub(super) fn next(&self) -> Option<&RecordedQuestion> {
        self.0.as_ref()?.front()
    }

    /// Says whether the client's line is an answer. Like omp, replay ignores one that nothing waits for.
    pub(super) fn take_answer(&mut self, line: &Value) -> bool {
        let kind = line["type"].as_str().unwrap_or_default();
        let Some(open) = &mut self.0 else {
            return false;
        };
        let place = open
            .iter()
            .position(|it| it.answer == kind && it.id == line["id"]);
        place.and_then(|place| open.remove(place));
        is_answer(kind) || kind == "host_tool_update"
    }
}

/// A question that omp withdraws, or with which the capture ends, was never answered.
fn cued(stdout: &[u8]) -> VecDeque<RecordedQuestion> {
    let (mut open, mut cued) = (Vec::<RecordedQuestion>::new(), VecDeque::new());
    for place in lines(stdout) {
        let line = &stdout[place.clone()];
        let may_ask = |kind: &str| memchr::memmem::find(line, kind.as_bytes()).is_some();
        if open.is_empty() && !may_ask("_request\"") && !may_ask("\"host_tool_call\"") {
            continue;
        }
        let frame = Value::from(frame_on(line));
        open.retain(|question| question.id != frame["targetId"]);
        let answered = open.extract_if(.., |question| question.is_needed_for(&frame));
        cued.extend(answered.map(|question| RecordedQuestion {
            cue: place.start,
            ..question
        }));
        open.extend(answer_type(&frame).map(|answer| RecordedQuestion {
            id: frame["id"].clone(),
            answer,
            call: frame["toolCallId"].clone(),
            cue: 0,
        }));
    }
    cued
}
