//! stdin, read on a thread of its own, since such a read cannot be cancelled.

use std::io::{self, BufRead};
use std::thread;

use ompkit_protocol::lines::LineBuffer;
use tokio::sync::mpsc;

use super::transport::MAX_REASSEMBLED_BYTES;
use crate::json::Json;

/// The longest command.
const COMMAND_BYTES: usize = MAX_REASSEMBLED_BYTES;

/// Each line of stdin that is not blank, parsed, or else why it could not be.
pub(super) fn read_lines() -> mpsc::Receiver<Result<Json, String>> {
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

fn parse(line: &[u8]) -> Result<Option<Json>, String> {
    let line = ompkit_protocol::json::mend(line);
    match line.trim_start_matches('\u{feff}').trim() {
        "" => Ok(None),
        "null" => Err("null is not an object".into()),
        line => serde_json::from_str(line)
            .map(Some)
            .map_err(|error| format!("JSON Parse error: {error}")),
    }
}
