//! The frames that only the log of an RPC process has. Such a log holds many turns, and it is the
//! responses that show a last prompt which was refused or has not begun.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::Stream;
use super::details::Task;
use super::ending::ToolRound;
use super::wire::{MAX_NOTE_BYTES, name, start_of};
use crate::agent::borrowed_json::{AnyShape, Raw};
use crate::agent::findings::Findings;
use crate::agent::outcome::WarningKind;
use crate::agent::reader::MAX_LINE_BYTES;
use crate::agent::stop_reason::StopReason;

pub(super) const FRAMES: &[&str] = &[
    "ready",
    "response",
    "prompt_result",
    "session_settled",
    "session_info_update",
    "available_commands_update",
    "extension_ui_request",
    "extension_error",
    "subagent_lifecycle",
    "subagent_progress",
    "rpc_chunk",
    "rpc_frame_error",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Frame<'a> {
    r#type: Raw<'a>,
    command: Raw<'a>,
    success: Raw<'a>,
    error: Raw<'a>,
    data: AnyShape<'a, Data<'a>>,
    status: Raw<'a>,
    agent_invoked: Raw<'a>,
    session_id: Raw<'a>,
    extension_path: Raw<'a>,
    payload: Raw<'a>,
    index: Raw<'a>,
    count: Raw<'a>,
    byte_length: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Data<'a> {
    agent_invoked: Raw<'a>,
    session_id: Raw<'a>,
    cancelled: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Progress<'a> {
    progress: Task<'a>,
}

#[derive(Debug, Default)]
pub(super) struct RpcLog {
    /// The input is such a log.
    pub(super) detected: bool,
    /// The messages that omp has accepted, less those that it has passed to the model. From omp
    /// 18.4.6 the acceptance can come second.
    pub(super) undelivered: i64,
    /// Why omp refused the last prompt.
    refusal: Option<String>,
    /// omp carried out the last prompt itself, as a slash command.
    ends_in_command: bool,
    /// The id of the session that omp is in, and that of the latest turn's.
    session: Option<String>,
    turn_session: Option<String>,
    left_turn_session: bool,
    /// The frame that protocol 2 is sending in chunks.
    chunked: Vec<u8>,
}

impl RpcLog {
    pub(super) fn next_turn(&mut self) {
        self.turn_session.clone_from(&self.session);
        self.left_turn_session = false;
    }

    fn response(&mut self, frame: &Frame) {
        let data = frame.data.get();
        let succeeded = frame.success.is_true();
        match &*frame.command.text() {
            "prompt" if data.is_some_and(|data| data.agent_invoked.is_false()) => {
                self.ends_in_command = true;
            }
            "prompt" | "abort_and_prompt" | "follow_up" | "steer" if succeeded => {
                self.undelivered += 1;
                (self.refusal, self.ends_in_command) = (None, false);
            }
            "prompt" | "abort_and_prompt" | "follow_up" => {
                // omp 18.3.4 first accepts a prompt that comes while it is busy.
                self.undelivered -= 1;
                self.refusal = Some(start_of(&frame.error.text(), MAX_NOTE_BYTES));
            }
            "new_session" | "switch_session" | "open_session" | "branch" | "fork" | "handoff"
                if succeeded && !data.is_some_and(|data| data.cancelled.is_true()) =>
            {
                (self.session, self.left_turn_session) = (None, true);
            }
            "get_state" | "get_session_stats" => {
                self.in_session(data.map(|data| data.session_id).unwrap_or_default());
            }
            _ => {}
        }
    }

    fn in_session(&mut self, id: Raw) {
        let Some(id) = id.string() else { return };
        self.session = Some(id.into_owned());
        if !self.left_turn_session {
            self.turn_session.clone_from(&self.session);
        }
    }

    /// Gives the whole frame with its last chunk. It is empty if a chunk was missing or damaged.
    fn chunk(&mut self, frame: &Frame) -> Option<Vec<u8>> {
        let index = frame.index.number()?;
        if index == 0.0 || self.chunked.len() > MAX_LINE_BYTES {
            self.chunked.clear();
        }
        let data = frame.data.string().unwrap_or_default();
        if BASE64_STANDARD.decode_vec(data, &mut self.chunked).is_err() {
            self.chunked.clear();
        }
        if index + 1.0 < frame.count.number()? {
            return None;
        }
        let whole = std::mem::take(&mut self.chunked);
        let is_whole = frame.byte_length.number() == Some(whole.len() as f64);
        Some(if is_whole { whole } else { Vec::new() })
    }
}

impl Stream {
    pub(super) fn rpc_frame(&mut self, frame: &Frame, found: &mut Findings) {
        self.rpc.detected = true;
        match &*frame.r#type.text() {
            // The log goes on with another process.
            "ready" => (self.rpc.session, self.rpc.left_turn_session) = (None, self.last.is_some()),
            "response" => self.rpc.response(frame),
            "session_info_update" => self.rpc.in_session(frame.session_id),
            "prompt_result" if frame.status.is("aborted") => self.ending.note(ToolRound::Aborted),
            // An error has come as a response too.
            "prompt_result" if frame.agent_invoked.is_false() && !frame.status.is("error") => {
                self.rpc.undelivered -= 1;
                self.rpc.ends_in_command = true;
            }
            "subagent_lifecycle" => {
                if let Ok(task) = serde_json::from_str::<Task>(frame.payload.json()) {
                    self.asides.subagents.update(task.progress());
                }
            }
            "subagent_progress" => {
                if let Ok(payload) = serde_json::from_str::<Progress>(frame.payload.json()) {
                    self.asides.subagents.update(payload.progress.progress());
                }
            }
            "extension_error" => {
                let (path, error) = (name(&frame.extension_path.text()), frame.error.text());
                found.notice(&format!("the extension {path} failed: {error}"));
            }
            "rpc_frame_error" => found.notice(&frame.error.text()),
            "rpc_chunk" => {
                if let Some(whole) = self.rpc.chunk(frame) {
                    self.chunked_frame(&whole, found);
                }
            }
            _ => {}
        }
    }

    fn chunked_frame(&mut self, whole: &[u8], found: &mut Findings) {
        // omp never puts a chunk inside a chunk, and following such would take stack without limit.
        let read = super::parse(whole, |event| {
            !event.r#type.is("rpc_chunk") && self.apply(event, whole, found)
        });
        if !matches!(read, Ok(true)) && !found.output.warns(WarningKind::CutLine) {
            let message = "a frame in chunks is damaged, or lacks one";
            found.output.warn(WarningKind::CutLine, message);
        }
    }

    /// Makes the result that of the last prompt, if that never became a message.
    pub(super) fn finish_rpc_log(&mut self, found: &mut Findings) {
        if let Some(reason) = self.rpc.refusal.take() {
            self.next_prompt(found);
            found.message(None, StopReason::Error(Some(reason)));
            self.expects_reply = false;
        } else if self.rpc.undelivered > 0 {
            self.next_prompt(found);
            found.open = true;
        } else if self.rpc.ends_in_command && self.last.is_some() {
            found.notice("omp ran the last prompt as a command, so the turn is the one before it");
        }
        if let Some(id) = &self.rpc.turn_session {
            found.session(id);
        }
    }
}
