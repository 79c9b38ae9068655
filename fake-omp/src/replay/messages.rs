//! A client's messages and omp's responses to them, as far as RPC and ACP are alike.

use std::io::{BufRead, Read, Write};

use serde_json::Value;

use super::cues::{ClientLine, FrameHead};
use super::{Error, clip};
use crate::shared::json::{self, Json, object};
use crate::shared::recording::chunked::{self, Piece};
use crate::shared::recording::{Event, Recording, lines};

/// The longest command that is read from the caller.
pub(super) const MAX_COMMAND_BYTES: u64 = 128 << 20;

/// Whether omp ran until its stdin was closed.
pub(super) fn waited_for_end(recording: &Recording) -> bool {
    recording.events().any(|event| *event == Event::StdinClosed)
}

/// `None` at the end of stdin.
pub(super) fn read_command(stdin: &mut dyn BufRead) -> Result<Option<ClientLine>, Error> {
    loop {
        let mut line = Vec::new();
        let length = stdin.take(MAX_COMMAND_BYTES).read_until(b'\n', &mut line)?;
        if length as u64 == MAX_COMMAND_BYTES {
            let why = format!("a command is over the limit of {MAX_COMMAND_BYTES} bytes");
            return Err(std::io::Error::other(why).into());
        }
        let command = ClientLine::parse(&line);
        if command.is_some() || length == 0 {
            return Ok(command);
        }
    }
}

/// A client that waits for its reply may never read stderr.
pub(super) fn answer_with_error(command: &ClientLine, error: &Error, stdout: &mut dyn Write) {
    let body = &command.body;
    let id = body.get("id").map(Json::of);
    let response = match body.get("jsonrpc") {
        None => object! {
            "id": id,
            "type": "response",
            "command": body["type"].as_str().unwrap_or("parse"),
            "success": false,
            "error": error.to_string(),
        },
        Some(_) if id.is_none() || body.get("method").is_none() => return,
        Some(_) => {
            let data = object! {"details": error.to_string()};
            let error = object! {"code": -32603, "message": "Internal error", "data": data};
            object! {"jsonrpc": "2.0", "id": id, "error": error}
        }
    };
    let _ = stdout.write_all((json::to_string(&response) + "\n").as_bytes());
}

pub(super) fn describe(command: &ClientLine) -> String {
    match command.body {
        Value::Null => "a line that is not JSON".into(),
        _ => clip(&command.text),
    }
}

/// A frame's bytes with another id, or with none. All else stays as it was.
pub(super) fn with_id(text: &[u8], id: Option<&Value>) -> Vec<u8> {
    let pieces: Vec<Piece> = lines(text)
        .filter_map(|line| Piece::parse(&text[line]))
        .collect();
    let joined: Vec<u8> = pieces
        .iter()
        .flat_map(|piece| &piece.bytes)
        .copied()
        .collect();
    let frame = if pieces.is_empty() { text } else { &joined };
    // Noise may stand before the frame.
    let start = memchr::memchr(b'{', frame).unwrap_or_default();
    let Ok(FrameHead { id: Some(old), .. }) = serde_json::from_slice(&frame[start..]) else {
        return text.to_vec();
    };
    let old = chunked::place(frame, old.get());
    let (before, after) = (&frame[..old.start], &frame[old.end..]);
    let frame = match (id, before.strip_suffix(b"\"id\":")) {
        (None, Some(before)) => match after.strip_prefix(b",") {
            Some(after) => [before, after].concat(),
            None => [before.strip_suffix(b",").unwrap_or(before), after].concat(),
        },
        (id, _) => [
            before,
            id.unwrap_or(&Value::Null).to_string().as_bytes(),
            after,
        ]
        .concat(),
    };
    match pieces.first() {
        Some(first) => chunked::split(&first.chunk_id, &frame, first.bytes.len()),
        None => frame,
    }
}
