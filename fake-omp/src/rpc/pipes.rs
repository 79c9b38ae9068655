//! stdin and stdout, each on a thread of its own. A read of stdin cannot be cancelled, and omp goes
//! on working while its client is slow to read.

use std::cell::RefCell;
use std::io::{self, BufRead, Write};
use std::sync::mpsc as blocking;
use std::thread;
use std::time::Duration;

use ompkit_protocol::lines::LineBuffer;
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::frames::{Encoder, MAX_REASSEMBLED_BYTES};

/// The longest command.
const COMMAND_BYTES: usize = MAX_REASSEMBLED_BYTES;
/// How long frames may wait for their reader after a signal.
pub(super) const FLUSH_TIME: Duration = Duration::from_secs(2);

/// Each line of stdin that is not blank, parsed, or else why it could not be.
pub(super) fn read_commands() -> mpsc::Receiver<Result<Value, String>> {
    let (sender, commands) = mpsc::channel(16);
    thread::spawn(move || {
        let mut lines = LineBuffer::new(COMMAND_BYTES);
        let mut stdin = io::stdin().lock();
        let mut ended = false;
        while !ended {
            let chunk = stdin.fill_buf().unwrap_or_default();
            ended = chunk.is_empty();
            lines.push(if ended { b"\n" } else { chunk });
            let length = chunk.len();
            stdin.consume(length);
            while let Some(line) = lines.next_line() {
                let line = line.map_err(|error| error.to_string());
                if let Some(command) = line.and_then(parse).transpose() {
                    ended |= sender.blocking_send(command).is_err();
                }
            }
        }
    });
    commands
}

fn parse(line: &[u8]) -> Result<Option<Value>, String> {
    let line = ompkit_protocol::json::mend(line);
    match line.trim_start_matches('\u{feff}').trim() {
        "" => Ok(None),
        "null" => Err("null is not an object".into()),
        line => serde_json::from_str(line).map_err(|error| format!("JSON Parse error: {error}")),
    }
}

pub(super) struct Output {
    encoder: RefCell<Encoder>,
    lines: RefCell<Option<blocking::Sender<String>>>,
    /// Once the writer has ended, whether it wrote everything.
    outcome: watch::Receiver<Option<bool>>,
}

impl Output {
    pub(super) fn new() -> Self {
        let (sender, lines) = blocking::channel::<String>();
        let (report, outcome) = watch::channel(None);
        thread::spawn(move || {
            let mut stdout = io::stdout();
            let written = (lines.iter()).try_for_each(|line| stdout.write_all(line.as_bytes()));
            report.send(Some(written.is_ok()))
        });
        Self {
            encoder: RefCell::default(),
            lines: RefCell::new(Some(sender)),
            outcome,
        }
    }

    pub(super) fn send(&self, frame: Value) {
        let Some(sender) = &*self.lines.borrow() else {
            return;
        };
        for line in self.encoder.borrow_mut().encode(frame) {
            // The writer has failed, which `lost` reports.
            let _ = sender.send(line + "\n");
        }
    }

    pub(super) fn use_protocol_2(&self) {
        self.encoder.borrow_mut().chunking = true;
    }

    /// Returns when stdout can no longer be written.
    pub(super) async fn lost(&self) {
        let _ = self.outcome.clone().wait_for(Option::is_some).await;
    }

    /// Writes what is left, and tells whether every frame was written.
    pub(super) async fn close(&self) -> bool {
        self.lines.take();
        self.lost().await;
        *self.outcome.borrow() == Some(true)
    }
}
