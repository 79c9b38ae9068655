//! RPC mode: commands with their responses, and omp's questions with their answers. ACP pairs its
//! requests through the same [`Exchanges`].

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use super::reader::{Reader, take};
use super::{Exchange, Form, Item, Stream, string};
use crate::shared::host_script::is_rpc_command;
use crate::shared::recording::{answer_type, is_answer};

/// The requests that have no response yet. Each number is a row.
#[derive(Default)]
pub(super) struct Exchanges {
    /// By id as JSON, each with its name. A client may use an id twice, or none.
    pub(super) commands: HashMap<String, VecDeque<(String, usize)>>,
    pub(super) questions: HashMap<String, usize>,
    /// The input has the driver's side.
    pub(super) has_driver: bool,
    /// The input has omp's side.
    pub(super) has_omp: bool,
    /// The lines of a stdin that has no times, each with its frames, until stdout shows their places.
    pub(super) queued: VecDeque<(Value, Vec<usize>)>,
    /// A `prompt` command whose message has not come back as an event.
    undelivered: Option<usize>,
    /// In ACP, the `messageId` of the reply that is coming in.
    pub(super) message_id: String,
}

impl Exchanges {
    pub(super) fn close(&mut self, id: &Value, name: Option<&str>) -> Option<(String, usize)> {
        let key = id.to_string();
        let open = self.commands.get_mut(&key)?;
        let fits = |(sent, _): &(String, usize)| name.is_none_or(|name| name == sent);
        let closed = open.remove(open.iter().position(fits)?);
        if open.is_empty() {
            self.commands.remove(&key);
        }
        closed
    }
}

impl Reader<'_> {
    /// Gives the frame back if it is none of RPC mode's own.
    pub(super) fn rpc(&mut self, mut frame: Value) -> Option<Value> {
        let kind = string(&frame["type"]).to_owned();
        let is_drivers = self.stream == Stream::Stdin || is_rpc_command(&kind) || is_answer(&kind);
        self.exchanges.has_driver |= is_drivers;
        self.exchanges.has_omp |= !is_drivers;
        match kind.as_str() {
            kind if is_answer(kind) => self.answer(frame),
            "host_tool_update" => self.touch_last(),
            _ if is_drivers => self.command(&kind, frame),
            // Print mode has none of these, so there such a line is a plugin's.
            _ if self.timeline.form == Form::Print && self.timeline.session.is_some() => {
                return Some(frame);
            }
            "ready" => _ = self.note(&kind, "ready", "omp waits for commands", frame),
            "response" => self.response(frame),
            _ if answer_type(&frame).is_some() => {
                let name = frame["method"].as_str().unwrap_or(&kind).to_owned();
                self.question(name, frame);
            }
            "extension_ui_request" => match frame["message"].as_str().or(frame["url"].as_str()) {
                Some(text) => _ = self.note("notify", "notice", text.to_owned(), frame),
                None => self.touch_last(),
            },
            "host_tool_cancel" | "host_uri_cancel" => {
                self.exchanges
                    .questions
                    .remove(&frame["targetId"].to_string());
                self.note(&kind, "host", "omp withdraws its request", frame);
            }
            "prompt_result" => self.prompt_result(frame),
            "command_output" => {
                _ = self.note(&kind, "output", string(&frame["text"]), frame.clone())
            }
            "extension_error" | "rpc_frame_error" => {
                let text = format!("{kind}: {}", string(&frame["error"]));
                let row = self.note(&kind, "error", text, frame);
                if kind == "rpc_frame_error" {
                    self.mark(row, "big-frame", "omp could not send a frame whole");
                }
            }
            "subagent_lifecycle" => self.lifecycle(&frame["payload"]),
            "subagent_progress" => self.progress(&frame["payload"]["progress"]),
            "subagent_event" => {
                let mut payload = take(&mut frame, "payload");
                let event = take(&mut payload, "event");
                self.as_subagent(string(&payload["id"]), |reader| reader.event(event));
            }
            "available_commands_update"
            | "session_settled"
            | "session_info_update"
            | "config_update" => self.touch_last(),
            _ => return Some(frame),
        }
        if kind == "extension_ui_request" || self.timeline.form == Form::Print {
            self.timeline.form = Form::Rpc;
        }
        None
    }

    fn command(&mut self, name: &str, frame: Value) {
        let is_prompt = name == "prompt" && !self.agent.is_in_run;
        let id = frame["id"].clone();
        let row = self.add_command(name, frame);
        self.open(&id, name, row);
        if is_prompt {
            self.exchanges.undelivered = Some(row);
        }
    }

    pub(super) fn add_command(&mut self, name: &str, request: Value) -> usize {
        self.add(Item::Command(Box::new(Exchange {
            name: name.into(),
            request: self.shortened(request),
            response: Value::Null,
        })))
    }

    pub(super) fn open(&mut self, id: &Value, name: &str, row: usize) {
        let open = self.exchanges.commands.entry(id.to_string()).or_default();
        open.push_back((name.into(), row));
    }

    /// The row of the command that a user's message has come of, which then stands for both.
    pub(super) fn delivered_command(&mut self) -> Option<usize> {
        let is_main = self.agent_id.is_none();
        self.exchanges.undelivered.take_if(|_| is_main)
    }

    fn response(&mut self, frame: Value) {
        let (id, name) = (&frame["id"], string(&frame["command"]));
        let is_its = |sent: &Value| sent["type"] == name && (id.is_null() || sent["id"] == *id);
        let is_open = self.exchanges.commands.contains_key(&id.to_string());
        if !is_open {
            self.send_queued_through(is_its);
        }
        let mut found = self.exchanges.close(id, Some(name)).map(|(_, row)| row);
        if found.is_none() && id.is_null() {
            found = self.close_by_name(name);
        }
        let row = found.unwrap_or_else(|| self.add_command(name, Value::Null));
        let is_local = frame["data"]["agentInvoked"] == false;
        if frame["success"] == false || is_local {
            self.exchanges.undelivered.take_if(|prompt| *prompt == row);
        } else if name == "prompt" && found.is_none() && !self.agent.is_in_run {
            self.exchanges.undelivered = Some(row);
        }
        if is_local {
            self.mark_local(row);
        }
        if name == "get_state" && self.timeline.session.is_none() {
            self.timeline.session = frame["data"]["sessionId"].as_str().map(String::from);
        }
        self.respond(row, frame);
    }

    /// For a response that has lost its id.
    fn close_by_name(&mut self, name: &str) -> Option<usize> {
        let open = self.exchanges.commands.iter();
        let named = open.filter(|(_, sent)| sent.iter().any(|(sent, _)| sent == name));
        let (id, _) = named.min_by_key(|(_, sent)| sent.front().map(|(_, row)| *row))?;
        let (_, row) = self.exchanges.close(&id.parse().ok()?, Some(name))?;
        self.mark(row, "late-reply", "its response has no id");
        Some(row)
    }

    pub(super) fn respond(&mut self, row: usize, response: Value) {
        let response = self.shortened(response);
        if let Item::Command(exchange) | Item::Question(exchange) = self.touch(row) {
            exchange.response = response;
        }
    }

    fn mark_local(&mut self, row: usize) {
        let says = "omp handled the prompt itself, so no agent_end follows";
        self.mark(row, "local-command", says);
    }

    fn prompt_result(&mut self, frame: Value) {
        let status = frame["status"].as_str().unwrap_or("completed");
        if status != "completed" {
            let error = string(&frame["error"]["message"]);
            let text = format!("the prompt's result is {status} {error}");
            self.note("prompt_result", "end", text.trim_end(), frame.clone());
        } else if frame["agentInvoked"] == false
            && let Some(row) = self.exchanges.undelivered.take()
        {
            self.touch(row);
            self.mark_local(row);
        } else {
            self.touch_last();
        }
    }

    pub(super) fn question(&mut self, name: String, request: Value) {
        let id = request["id"].clone();
        let row = self.add(Item::Question(Box::new(Exchange {
            name,
            request: self.shortened(request),
            response: Value::Null,
        })));
        self.exchanges.questions.insert(id.to_string(), row);
        let answers_it = |(sent, _): &(Value, _)| {
            let is_acp_response = sent.get("jsonrpc").is_some() && sent.get("method").is_none();
            sent["id"] == id && (is_acp_response || is_answer(string(&sent["type"])))
        };
        let queued = &mut self.exchanges.queued;
        let place = queued.iter().position(answers_it);
        if let Some((answer, frames)) = place.and_then(|place| queued.remove(place)) {
            self.unplaced.extend(frames);
            self.answer(answer);
        }
    }

    pub(super) fn answer(&mut self, frame: Value) {
        let asked = self.exchanges.questions.remove(&frame["id"].to_string());
        let row = asked.unwrap_or_else(|| {
            self.add(Item::Question(Box::new(Exchange {
                name: "an answer to no question".into(),
                ..Exchange::default()
            })))
        });
        self.respond(row, frame);
    }

    pub(super) fn queue(&mut self, frame: Value) {
        self.exchanges.has_driver = true;
        let frames = std::mem::take(&mut self.unplaced);
        self.exchanges.queued.push_back((frame, frames));
    }

    /// Gives their rows to the queued lines, up to the first that is wanted.
    pub(super) fn send_queued_through(&mut self, is_wanted: impl Fn(&Value) -> bool) {
        let queued = &self.exchanges.queued;
        let last = queued.iter().position(|(sent, _)| is_wanted(sent));
        self.send_queued(last.map_or(0, |last| last + 1));
    }

    pub(super) fn send_all_queued(&mut self) {
        self.send_queued(self.exchanges.queued.len());
    }

    fn send_queued(&mut self, count: usize) {
        let own_frames = std::mem::take(&mut self.unplaced);
        let stream = std::mem::replace(&mut self.stream, Stream::Stdin);
        for (frame, frames) in self.exchanges.queued.drain(..count).collect::<Vec<_>>() {
            self.unplaced = frames;
            if frame.get("jsonrpc").is_some() {
                self.acp(frame);
            } else {
                self.rpc(frame);
            }
        }
        self.unplaced.extend(own_frames);
        self.stream = stream;
    }
}
