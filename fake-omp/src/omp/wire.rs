//! The one writer of stdout. Every mode sends its frames here, so every mode has the byte-level
//! faults of the scenario.

mod faults;
mod json_rpc;
mod stdout;

use std::cell::{Cell, RefCell};
use std::io;

use serde::Serialize;
use tokio::sync::Notify;

use crate::omp::event::Event;
use crate::shared::exit::{EarlyExit, say};
use crate::shared::json::{self, Json, object};
use crate::shared::scenario::{EventMark, Fault};
use crate::shared::words::listed;
use faults::{Extras, Marks, Verdict};
use json_rpc::MessageSoFar;
use stdout::Stdout;

/// The frames that only a mode with a client has.
const NOT_IN_PRINT: &str = "ready response prompt_result session_settled \
    extension_ui_request available_commands_update command_output subagent_lifecycle \
    subagent_progress subagent_event host_tool_call host_tool_cancel host_uri_request host_uri_cancel";

/// The frames of other modes for which ACP has neither a frame nor a moment.
const NOT_IN_ACP: &str = "session advisor_cost_changed ready prompt_result \
    session_settled extension_ui_request command_output subagent_lifecycle subagent_progress \
    subagent_event host_tool_call host_tool_cancel host_uri_request host_uri_cancel";

/// The mode whose frames are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FrameMode {
    /// The reader does not talk back, so a line may be held back and a slow reader blocks the fake.
    Print,
    Rpc,
    /// The mode sends each response with [`FrameWriter::respond`], and each event to [`FrameWriter::passed`].
    Acp,
}

/// Turns the JSON of one frame into the lines that carry it, each with its line feed.
type Encoder = Box<dyn Fn(Vec<u8>) -> Vec<u8>>;

pub(crate) fn one_line(mut frame: Vec<u8>) -> Vec<u8> {
    frame.push(b'\n');
    frame
}

pub(crate) struct FrameWriter {
    fault: Fault,
    dialect: FrameMode,
    encoder: Encoder,
    stdout: Stdout,
    marks: RefCell<Marks>,
    extras: RefCell<Extras>,
    /// The first frame has been sent.
    begun: Cell<bool>,
    /// No more frames are written.
    ended: Cell<bool>,
    on_stop: Notify,
    /// The latest line, kept back while it might be the last one and have to be cut.
    held: RefCell<Vec<u8>>,
    message: RefCell<MessageSoFar>,
}

impl FrameWriter {
    /// Refuses a fault that this mode cannot play.
    pub(crate) fn new(
        fault: &Fault,
        dialect: FrameMode,
        encoder: Encoder,
    ) -> Result<Self, EarlyExit> {
        let (mode, foreign_frames) = match dialect {
            FrameMode::Print => ("print mode", NOT_IN_PRINT),
            FrameMode::Rpc => ("RPC mode", "session"),
            FrameMode::Acp => ("ACP mode", NOT_IN_ACP),
        };
        let mut fault = fault.clone();
        let is_foreign = |mark: &&EventMark| {
            listed(foreign_frames, mark.kind())
                || mark.is_only_in_acp() && dialect != FrameMode::Acp
        };
        if let Some(mark) = fault
            .stop_after
            .iter()
            .chain(fault.frames())
            .find(is_foreign)
        {
            return Err(EarlyExit::fake(format_args!(
                "the fault names `{mark}`, which {mode} never prints"
            )));
        }
        if dialect != FrameMode::Print {
            if fault.stdin.is_some() {
                return Err(EarlyExit::fake(format_args!(
                    "the fault `stdin` cannot be played in {mode}, which has nothing to say until \
                     it has read a command"
                )));
            }
            // A conversation has no last line, so the cut comes at the first `agent_end`.
            if fault.cut_last_line.is_some() && fault.stop_after.is_none() {
                fault.stop_after = "agent_end".to_owned().try_into().ok();
            }
        }
        if let Some(obstacle) = json_rpc::obstacle(&fault).filter(|_| dialect == FrameMode::Acp) {
            return Err(EarlyExit::fake(format_args!("the fault {obstacle}")));
        }
        fault.stderr_at_start.iter().for_each(|line| say(line));
        Ok(Self {
            stdout: Stdout::new(fault.write_bytes, dialect != FrameMode::Print),
            marks: RefCell::new(Marks::new(&fault)),
            extras: RefCell::new(Extras::new(&fault)),
            fault,
            dialect,
            encoder,
            begun: Cell::new(false),
            ended: Cell::new(false),
            on_stop: Notify::new(),
            held: RefCell::default(),
            message: RefCell::default(),
        })
    }

    pub(crate) fn send(&self, frame: &impl Serialize) {
        self.send_frame(frame, None);
    }

    /// Sends the JSON-RPC response to a request with this method.
    pub(crate) fn respond(&self, method: &str, frame: &impl Serialize) {
        self.send_frame(frame, Some(method));
    }

    /// Ends the stream if `stop_after` names this event, whose JSON-RPC frames have all been sent.
    pub(crate) fn passed(&self, event: Event<'_>) {
        // The response to the prompt stands for `agent_end`.
        if self.fault.stop_after.is_some() && !matches!(event, Event::AgentEnd { .. }) {
            let event = serde_json::to_value(event.without_snapshots()).unwrap_or_default();
            if self.marks.borrow_mut().judge(&[event]).last {
                self.stop();
            }
        }
    }

    fn send_frame(&self, frame: &impl Serialize, answers: Option<&str>) {
        if self.ended.get() {
            return;
        }
        let text = json::to_string(frame);
        let repeats = self.fault.full_updates && self.dialect == FrameMode::Acp;
        if repeats || faults::reads_frames(&self.fault) {
            self.send_damaged(text, answers);
        } else {
            self.line(self.encode(text.into_bytes()));
        }
    }

    fn encode(&self, frame: Vec<u8>) -> Vec<u8> {
        let lines = (self.encoder)(frame);
        if self.fault.lone_surrogates {
            return faults::with_lone_surrogates(&lines);
        }
        lines
    }

    fn send_damaged(&self, text: String, answers: Option<&str>) {
        let fault = &self.fault;
        let mut frame: Json = serde_json::from_str(&text).unwrap_or_default();
        let (events, ends_turn, has_answer, bytes);
        if self.dialect == FrameMode::Acp {
            events = json_rpc::as_events(&frame, answers);
            ends_turn = answers == Some(json_rpc::PROMPT);
            has_answer = ends_turn || json_rpc::is_answer_chunk(&frame);
            if fault.full_updates {
                self.message.borrow_mut().repeat_in(&mut frame);
            }
            bytes = faults::padded(fault, &frame, ends_turn.then_some(json_rpc::pad));
        } else {
            events = vec![serde_json::from_str(&text).unwrap_or_default()];
            ends_turn = frame["type"] == "turn_end";
            has_answer = faults::carries_an_answer(&frame);
            bytes = faults::padded(fault, &frame, has_answer.then_some(faults::add_thinking));
        }
        let Verdict { omitted, last } = self.marks.borrow_mut().judge(&events);
        let [before, after] = self.extras.borrow_mut().around(&frame, &events);
        self.send_extras(before);
        if !omitted
            && let mut lines = self.encode(bytes)
            && !lines.is_empty()
        {
            let first = !self.begun.replace(true);
            if let Some(noise) = fault.noise.as_ref().filter(|_| first || ends_turn) {
                self.line(format!("{noise}\n").into_bytes());
            }
            if let Some(glue) = fault.glue.as_ref().filter(|_| first || has_answer) {
                lines.splice(..0, glue.bytes());
            }
            if last {
                self.hold(lines)
            } else {
                self.line(lines)
            }
        }
        if last {
            self.stop();
            return self.send_extras(after);
        }
        self.send_extras(after);
        if fault.early_agent_end && !frame["toolResults"].items().is_empty() {
            let messages = vec![&frame["message"]];
            self.send(&object! {"type": "agent_end", "messages": messages, "isTerminal": true});
            self.send(&object! {"type": "agent_start"});
        }
    }

    /// These are as the scenario gave them, and count for no other fault.
    fn send_extras(&self, frames: Vec<Vec<u8>>) {
        for frame in frames {
            self.line(self.encode(frame));
        }
    }

    fn stop(&self) {
        self.finish();
        self.on_stop.notify_one();
    }

    /// Writes a line that is no frame.
    pub(crate) fn line(&self, line: Vec<u8>) {
        if self.fault.cut_last_line.is_some() && self.dialect == FrameMode::Print {
            self.hold(line);
        } else {
            self.stdout.write(line);
        }
    }

    fn hold(&self, line: Vec<u8>) {
        if !line.is_empty() {
            self.stdout.write(self.held.replace(line));
        }
    }

    /// Writes what is left of the last line, and no frame after it.
    pub(crate) fn finish(&self) {
        self.ended.set(true);
        let mut line = self.held.take();
        if let Some(cut) = self.fault.cut_last_line {
            line.truncate(faults::kept_of(&line, cut));
        }
        self.stdout.write(line);
    }

    /// Finishes, and waits until the reader has been given everything.
    pub(crate) async fn close(&self) -> io::Result<()> {
        self.finish();
        match self.stdout.close().await {
            // There omp takes a client that stops reading for one that has left in order.
            Err(error)
                if self.dialect == FrameMode::Acp && error.kind() == io::ErrorKind::BrokenPipe =>
            {
                Ok(())
            }
            result => result,
        }
    }

    /// Waits until the fault `stop_after` has ended the stream.
    pub(crate) async fn stopped(&self) {
        self.on_stop.notified().await;
    }

    /// Waits until a write has failed.
    pub(crate) async fn lost(&self) {
        self.stdout.lost().await;
    }
}
