//! What each byte-level fault does to one frame.

use memchr::memmem;
use serde_json::Value;

use crate::shared::json::{self, Json, object};
use crate::shared::scenario::{CutLine, EventMark, ExtraFrame, Fault};

/// What is written when stdin goes unread: more than any pipe holds.
const PIPEFUL_BYTES: usize = 1 << 20;

/// Stands for the padding until a frame is bytes, since serialising megabytes is slow.
const PAD_MARK: &str = "fake-omp-padding-4c1d9e";

/// Whether any fault depends on what a frame holds. If none does, frames are not parsed.
pub(super) fn reads_frames(fault: &Fault) -> bool {
    fault.stop_after.is_some()
        || fault.frames().next().is_some()
        || fault.early_agent_end
        || fault.noise.is_some()
        || fault.glue.is_some()
        || padding(fault).is_some()
}

/// The frames that `stop_after` and `omit` name, each with how many matches are still to come.
pub(super) struct Marks {
    stop_after: Option<(EventMark, usize)>,
    omit: Vec<(EventMark, usize)>,
}

/// The frames of `send` that are still to come, each with how many matches are before it.
pub(super) struct Extras {
    waiting: Vec<(ExtraFrame, usize)>,
    session: String,
}

impl Extras {
    pub(super) fn new(fault: &Fault) -> Self {
        let counted = |extra: &ExtraFrame| Some((extra.clone(), place(extra)?.nth()));
        Self {
            waiting: fault.send.iter().filter_map(counted).collect(),
            session: String::new(),
        }
    }

    /// The frames to send before this one, and after it. `events` are all that it stands for.
    pub(super) fn around(&mut self, frame: &Json, events: &[Value]) -> [Vec<Vec<u8>>; 2] {
        let holders = ["params", "result", "data"].into_iter();
        if let Some(id) = holders
            .filter_map(|it| frame[it]["sessionId"].as_str())
            .next()
        {
            self.session = id.into();
        }
        let is_due = |(extra, left): &mut (ExtraFrame, usize)| {
            let is_place = |mark: &EventMark| events.iter().any(|event| mark.matches(event));
            *left -= usize::from(place(extra).is_some_and(is_place));
            *left == 0
        };
        let mut frames = [Vec::new(), Vec::new()];
        for (extra, _) in self.waiting.extract_if(.., is_due) {
            let text = json::to_string(&extra.frame).replace("{sessionId}", &self.session);
            frames[usize::from(extra.after.is_some())].push(text.into_bytes());
        }
        frames
    }
}

fn place(extra: &ExtraFrame) -> Option<&EventMark> {
    extra.before.as_ref().or(extra.after.as_ref())
}

pub(super) struct Verdict {
    pub(super) omitted: bool,
    /// The stream ends after this frame.
    pub(super) last: bool,
}

impl Marks {
    pub(super) fn new(fault: &Fault) -> Self {
        let counted = |mark: &EventMark| (mark.clone(), mark.nth());
        Self {
            stop_after: fault.stop_after.as_ref().map(counted),
            omit: fault.omit.iter().map(counted).collect(),
        }
    }

    /// `events` are all that one frame stands for.
    pub(super) fn judge(&mut self, events: &[Value]) -> Verdict {
        let hit = |(mark, left): &mut (EventMark, usize)| {
            *left > 0 && events.iter().any(|event| mark.matches(event)) && {
                *left -= 1;
                *left == 0
            }
        };
        Verdict {
            omitted: self.omit.iter_mut().map(hit).filter(|&hit| hit).count() > 0,
            last: self.stop_after.as_mut().is_some_and(hit),
        }
    }
}

pub(super) fn carries_an_answer(frame: &Json) -> bool {
    matches!(
        frame["type"].as_str(),
        Some("message_end" | "turn_end" | "agent_end")
    )
}

fn padding(fault: &Fault) -> Option<usize> {
    fault.pad_bytes.or(fault.stdin.map(|_| PIPEFUL_BYTES))
}

/// The bytes of a frame, with the fault's padding where `pad` puts it.
pub(super) fn padded(
    fault: &Fault,
    frame: &Json,
    pad: Option<impl Fn(&mut Json, &str)>,
) -> Vec<u8> {
    let Some((bytes, pad)) = padding(fault).zip(pad) else {
        return json::to_string(frame).into_bytes();
    };
    let mut frame = frame.clone();
    pad(&mut frame, PAD_MARK);
    let marked = json::to_string(&frame);
    replace(marked.as_bytes(), PAD_MARK, &vec![b'x'; bytes])
}

/// Adds a thinking block to the frame's last assistant message, unless that calls a tool.
pub(super) fn add_thinking(frame: &mut Json, thinking: &str) {
    let message = match frame.get_mut("messages") {
        Some(Json::Array(messages)) => messages.last_mut(),
        _ => frame.get_mut("message"),
    };
    if let Some(message) = message
        && message["role"] == "assistant"
        && message["stopReason"] != "toolUse"
        && let Some(Json::Array(blocks)) = message.get_mut("content")
    {
        blocks.push(Json::Object(object! {
            "type": "thinking", "thinking": thinking, "thinkingSignature": "reasoning_content",
        }));
    }
}

pub(super) fn with_lone_surrogates(line: &[u8]) -> Vec<u8> {
    replace(line, "\u{fffd}", br"\ud83d")
}

/// How many bytes of the last line are written.
pub(super) fn kept_of(line: &[u8], cut: CutLine) -> usize {
    match (cut, line.iter().rposition(|&byte| byte >= 0xc0)) {
        (CutLine::Character, Some(lead_byte)) => lead_byte + 1,
        (CutLine::Character, None) | (CutLine::Record, _) => line.len() / 2,
    }
}

fn replace(line: &[u8], old: &str, new: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(line.len() + new.len());
    let mut from = 0;
    for at in memmem::find_iter(line, old) {
        replaced.extend_from_slice(&line[from..at]);
        replaced.extend_from_slice(new);
        from = at + old.len();
    }
    replaced.extend_from_slice(&line[from..]);
    replaced
}
