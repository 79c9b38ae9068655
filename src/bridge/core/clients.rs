//! Connections: framing, authentication and the limits on both.

use std::rc::Rc;
use std::time::Instant;

use ompkit_protocol::bridge::{ErrorCode, Refusal, limits};
use ompkit_protocol::json;
use ompkit_protocol::lines::LineBuffer;
use serde_json::Value;
use subtle::ConstantTimeEq;

use super::request::Request;
use super::{Core, Frames, Output, Ticket};

pub(super) struct ConnectedClient {
    lines: LineBuffer,
    /// When a connection that has not shown the token is closed.
    hello_deadline: Option<Instant>,
    /// Its `hello` has been answered, so it gets events.
    greeted: bool,
    /// It waits for its `hello` or a scan of the disk, and its later frames wait in line.
    pub(super) paused: bool,
    pub(super) in_flight: usize,
    /// It will send no more, and is closed once it has its answers.
    ended: bool,
}

impl Core {
    pub(in crate::bridge) fn handle_connect(&mut self, now: Instant) -> Ticket {
        self.now = now;
        let ticket = self.ticket();
        let deadline = now + limits::HELLO_TIME;
        self.deadlines.insert((deadline, ticket));
        let client = ConnectedClient {
            lines: LineBuffer::new(self.hello_frame_bytes()),
            hello_deadline: Some(deadline),
            greeted: false,
            paused: false,
            in_flight: 0,
            ended: false,
        };
        self.clients.insert(ticket, client);
        // The oldest stranger goes, so that silent connections cannot lock out one with the token.
        if self.clients.len() > limits::CONNECTIONS
            && let Some((&stranger, _)) = self
                .clients
                .iter()
                .find(|(_, client)| client.hello_deadline.is_some())
        {
            let message = format!(
                "the bridge takes {} connections; close one",
                limits::CONNECTIONS
            );
            self.expel(stranger, &Value::Null, ErrorCode::Busy, message);
        }
        ticket
    }

    /// A token file may hold more than a stranger may otherwise send, and its `hello` must fit.
    fn hello_frame_bytes(&self) -> usize {
        /// A client may write each byte of the token as `\u00XX`.
        const ESCAPED_BYTES: usize = 6;
        /// For all of a `hello` but the token.
        const ENVELOPE_BYTES: usize = 1 << 10;
        let token_bytes = self
            .init
            .as_ref()
            .map_or(0, |init| init.token.expose().len());
        (token_bytes * ESCAPED_BYTES + ENVELOPE_BYTES)
            .clamp(limits::HELLO_FRAME_BYTES, limits::FRAME_BYTES)
    }

    /// Takes bytes, cut anywhere. Call it only when [`Self::wants_bytes`].
    pub(in crate::bridge) fn handle_bytes(&mut self, ticket: Ticket, bytes: &[u8]) {
        if let Some(client) = self.clients.get_mut(&ticket) {
            client.lines.push(bytes);
        }
    }

    /// Meaningful once [`Self::serve_frame`] has nothing to serve.
    pub(in crate::bridge) fn wants_bytes(&self, ticket: Ticket) -> bool {
        self.clients
            .get(&ticket)
            .is_some_and(|client| !client.paused && !client.ended)
    }

    /// The client has closed its half, as `nc` does, and may still be reading.
    pub(in crate::bridge) fn handle_end(&mut self, ticket: Ticket) {
        if let Some(client) = self.clients.get_mut(&ticket) {
            client.ended = true;
            self.close_if_done(ticket);
        }
    }

    /// Its requests run on, so that a turn still excludes others, and their answers are dropped.
    pub(in crate::bridge) fn handle_disconnect(&mut self, ticket: Ticket) {
        if let Some(deadline) = self
            .clients
            .remove(&ticket)
            .and_then(|client| client.hello_deadline)
        {
            self.deadlines.remove(&(deadline, ticket));
        }
    }

    /// Serves one line, if there is one. One at a time, so that the caller can take turns.
    pub(in crate::bridge) fn serve_frame(&mut self, ticket: Ticket, now: Instant) -> bool {
        self.now = now;
        let Some(client) = self
            .clients
            .get_mut(&ticket)
            .filter(|client| !client.paused)
        else {
            return false;
        };
        let greeted = client.greeted;
        let frame = match client.lines.next_line() {
            None => {
                client.lines.shrink();
                return false;
            }
            Some(Ok(line)) if line.trim_ascii().is_empty() => return true,
            Some(Ok(line)) => read_frame(line),
            Some(Err(too_long)) => {
                self.expel(
                    ticket,
                    &Value::Null,
                    ErrorCode::FrameTooLarge,
                    too_long.to_string(),
                );
                return true;
            }
        };
        match (frame, greeted) {
            (Ok(frame), true) => self.accept(ticket, frame),
            (Ok(frame), false) => self.authenticate(ticket, frame),
            (Err(cause), true) => self.refuse(ticket, &Value::Null, ErrorCode::BadFrame, cause),
            (Err(cause), false) => self.expel(ticket, &Value::Null, ErrorCode::BadFrame, cause),
        }
        true
    }

    fn authenticate(&mut self, ticket: Ticket, mut frame: Value) {
        let id = take_id(&mut frame);
        let good = match (frame["params"]["token"].as_str(), &self.init) {
            (Some(shown), Some(init)) => shown
                .as_bytes()
                .ct_eq(init.token.expose().as_bytes())
                .into(),
            _ => false,
        };
        if !good || frame["method"] != "hello" {
            let message =
                "the first request must be hello, with the token that omp was started with";
            return self.expel(ticket, &id, ErrorCode::Unauthorized, message);
        }
        if let Some(client) = self.clients.get_mut(&ticket) {
            client.paused = true;
            if let Some(deadline) = client.hello_deadline.take() {
                self.deadlines.remove(&(deadline, ticket));
            }
        }
        self.start(Request::hello(ticket, id));
    }

    pub(super) fn hello_answered(&mut self, ticket: Ticket, good: bool) {
        let Some(client) = self.clients.get_mut(&ticket) else {
            return;
        };
        if !good {
            return self.close(ticket);
        }
        (client.paused, client.greeted) = (false, true);
        client.lines.set_limit(limits::FRAME_BYTES);
    }

    pub(super) fn hello_expired(&mut self, ticket: Ticket) {
        let message = format!("no hello came within {} s", limits::HELLO_TIME.as_secs());
        self.expel(ticket, &Value::Null, ErrorCode::Unauthorized, message);
    }

    pub(super) fn send(&mut self, ticket: Ticket, frames: Frames) {
        if self.clients.contains_key(&ticket) {
            self.outputs
                .push_back(Output::Send(ticket, Rc::new(frames)));
        }
    }

    pub(super) fn broadcast(&mut self, events: Frames) {
        if !events.bytes().is_empty() {
            let events = Rc::new(events);
            let greeted = self.clients.iter().filter(|(_, client)| client.greeted);
            self.outputs
                .extend(greeted.map(|(&ticket, _)| Output::Send(ticket, Rc::clone(&events))));
        }
    }

    pub(super) fn refuse(
        &mut self,
        ticket: Ticket,
        id: &Value,
        code: ErrorCode,
        message: impl Into<String>,
    ) {
        self.send(ticket, Frames::refusal(id, &Refusal::new(code, message)));
    }

    pub(super) fn close_if_done(&mut self, ticket: Ticket) {
        if self
            .clients
            .get(&ticket)
            .is_some_and(|client| client.ended && client.in_flight == 0)
        {
            self.close(ticket);
        }
    }

    fn expel(&mut self, ticket: Ticket, id: &Value, code: ErrorCode, message: impl Into<String>) {
        self.refuse(ticket, id, code, message);
        self.close(ticket);
    }

    fn close(&mut self, ticket: Ticket) {
        self.handle_disconnect(ticket);
        self.outputs.push_back(Output::Close(ticket));
    }
}

/// The id to echo.
pub(super) fn take_id(frame: &mut Value) -> Value {
    let id = frame
        .get_mut("id")
        .filter(|id| id.is_string() || id.is_number());
    id.map_or(Value::Null, Value::take)
}

/// A line as an object, or why it is none. The reason quotes nothing, for the token may be in it.
fn read_frame(line: &[u8]) -> Result<Value, String> {
    let too_deep = || format!("a frame may be nested {} deep", limits::NESTING);
    match json::parse::<Value>(line) {
        Ok(frame) if !frame.is_object() => Err("a frame must be a JSON object".to_owned()),
        Ok(frame) if nesting(&frame) > limits::NESTING => Err(too_deep()),
        Ok(frame) => Ok(frame),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(too_deep()),
        Err(error) => Err(format!(
            "the line is not JSON: see column {}",
            error.column()
        )),
    }
}

fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}
