//! stdout in print mode: events as lines, with the scenario's byte-level faults done to them.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::rc::Rc;

use memchr::memmem;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::cli::Mode;
use crate::exit::say;
use crate::scenario::{CutLine, EventMark};
use crate::world::World;

/// What is written when stdin goes unread: more than any pipe holds.
const PIPEFUL_BYTES: usize = 1 << 20;

/// Stands for the padding until a line is bytes, since serialising megabytes is slow.
const PAD_MARK: &str = "fake-omp-padding-4c1d9e";

pub(super) struct Output {
    world: Rc<World>,
    /// How many events have matched `stop_after`, and then each of `omit`.
    matches: RefCell<Vec<usize>>,
    /// Nothing more is written.
    ended: Cell<bool>,
    on_end: Notify,
    failure: Cell<Option<u8>>,
    /// The latest line, kept back while it might be the last one and have to be cut.
    held: RefCell<Vec<u8>>,
}

impl Output {
    pub(super) fn new(world: Rc<World>) -> Self {
        Self {
            matches: RefCell::new(vec![0; world.fault.omit.len() + 1]),
            world,
            ended: Cell::new(false),
            on_end: Notify::new(),
            failure: Cell::new(None),
            held: RefCell::default(),
        }
    }

    /// Waits until `stop_after` has ended the stream.
    pub(super) async fn ended(&self) {
        self.on_end.notified().await;
    }

    /// The exit code that a failed write calls for.
    pub(super) fn failure(&self) -> Option<u8> {
        self.failure.get()
    }

    pub(super) fn event(&self, event: &Value) {
        if self.ended.get() {
            return;
        }
        let fault = &self.world.fault;
        let hit = |(index, mark): (usize, &EventMark)| {
            let count = &mut self.matches.borrow_mut()[index];
            mark.matches(event) && {
                *count += 1;
                *count == mark.nth()
            }
        };
        let omitted = (1..).zip(&fault.omit).filter(|&mark| hit(mark)).count() > 0;
        if self.world.args.mode == Mode::Json && !omitted {
            if let Some(noise) = &fault.noise
                && (event["type"] == "session" || event["type"] == "turn_end")
            {
                self.line(format!("{noise}\n").into_bytes());
            }
            self.line(self.frame(event));
        }
        if fault.stop_after.as_ref().is_some_and(|mark| hit((0, mark))) {
            self.ended.set(true);
            self.on_end.notify_one();
        }
        if fault.early_agent_end && event["toolResults"].get(0).is_some() {
            self.event(
                &json!({"type": "agent_end", "messages": [event["message"]], "isTerminal": true}),
            );
            self.event(&json!({"type": "agent_start"}));
        }
    }

    fn frame(&self, event: &Value) -> Vec<u8> {
        let fault = &self.world.fault;
        let kind = event["type"].as_str().unwrap_or_default();
        let carrier = matches!(kind, "message_end" | "turn_end" | "agent_end");
        let glue = fault
            .glue
            .as_deref()
            .filter(|_| carrier || kind == "session");
        let padding = fault
            .pad_bytes
            .or(fault.stdin.map(|_| PIPEFUL_BYTES))
            .filter(|_| carrier);

        let mut line = Vec::from(glue.unwrap_or_default());
        let marked = padding.map(|_| mark_for_padding(event));
        // Writing JSON to memory cannot fail.
        let _ = serde_json::to_writer(&mut line, marked.as_ref().unwrap_or(event));
        line.push(b'\n');
        if fault.lone_surrogates {
            line = replace(&line, "\u{fffd}", br"\ud83d");
        }
        match padding {
            Some(bytes) => replace(&line, PAD_MARK, &vec![b'x'; bytes]),
            None => line,
        }
    }

    pub(super) fn line(&self, line: Vec<u8>) {
        match self.world.fault.cut_last_line {
            Some(_) => self.write(&self.held.replace(line)),
            None => self.write(&line),
        }
    }

    /// Writes what is left of the last line, and nothing after it.
    pub(super) fn finish(&self) {
        self.ended.set(true);
        let line = self.held.take();
        let lead_byte = line.iter().rposition(|&byte| byte >= 0xc0);
        let keep = match (self.world.fault.cut_last_line, lead_byte) {
            (Some(CutLine::Character), Some(at)) => at + 1,
            _ => line.len() / 2,
        };
        self.write(&line[..keep]);
    }

    pub(super) fn write(&self, bytes: &[u8]) {
        if self.failure.get().is_some() {
            return;
        }
        let size = self.world.fault.write_bytes.map_or(usize::MAX, usize::from);
        let mut stdout = io::stdout().lock();
        let written = bytes.chunks(size).try_for_each(|chunk| {
            stdout.write_all(chunk)?;
            stdout.flush()?;
            if chunk.len() < bytes.len() {
                // Gives the reader the chance to see the pieces apart.
                std::thread::yield_now();
            }
            io::Result::Ok(())
        });
        if let Err(error) = written {
            let closed = error.kind() == io::ErrorKind::BrokenPipe;
            let name = if closed { "EPIPE: " } else { "" };
            say(&format!("fake-omp: cannot write to stdout: {name}{error}"));
            self.failure.set(Some(if closed {
                self.world.release.closed_stdout_exit
            } else {
                1
            }));
        }
    }
}

/// The event with a thinking block added to its last assistant message, unless that calls a tool.
fn mark_for_padding(event: &Value) -> Value {
    let mut event = event.clone();
    let message = match event.get_mut("messages") {
        Some(messages) => messages
            .as_array_mut()
            .and_then(|messages| messages.last_mut()),
        None => event.get_mut("message"),
    };
    if let Some(message) = message
        && message["role"] == "assistant"
        && message["stopReason"] != "toolUse"
        && let Value::Array(blocks) = &mut message["content"]
    {
        blocks.push(json!({"type": "thinking", "thinking": PAD_MARK, "thinkingSignature": "reasoning_content"}));
    }
    event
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
