//! Replays RPC mode: output waits for the command that caused it, and carries the caller's ids.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, Read, Write};
use std::ops::Range;

use ompkit_protocol::text::inert_line;
use serde_json::Value;

use super::cues::{ClientLine, CuedCommand, Frame, FrameHead, cued_commands, frames};
use super::likeness::{Comparer, Likeness};
use super::{Error, Player, Strictness, clip, note};
use crate::shared::json::{self, Json, object};
use crate::shared::mask::Masker;
use crate::shared::recording::chunked::{self, Piece};
use crate::shared::recording::{Event, Recording, Stream, lines};

/// The longest command that is read from the caller.
pub(super) const MAX_COMMAND_BYTES: u64 = 128 << 20;

pub(super) struct RpcPlayer<'a> {
    recording: &'a Recording,
    strictness: Strictness,
    commands: Vec<CuedCommand>,
    commands_read: usize,
    frames: VecDeque<Frame>,
    /// From a recorded id, as JSON, to the caller's.
    ids: HashMap<String, Option<Value>>,
    /// How much of stdout has been printed.
    printed: usize,
}

impl Player for RpcPlayer<'_> {
    fn print(
        &mut self,
        chunk: Range<usize>,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<bool, Error> {
        let bytes = &self.recording.bytes[Stream::Stdout];
        let read_before = self.commands_read;
        let mut ready = Vec::new();
        while self.printed < chunk.end {
            let cue = self
                .commands
                .get(self.commands_read)
                .map(|command| command.cue);
            if cue.is_some_and(|cue| cue <= self.printed) {
                send(&mut ready, stdout)?;
                self.await_command(stdin, stderr)?;
            } else if let Some(frame) =
                (self.frames).pop_front_if(|frame| frame.place.start <= self.printed)
            {
                if let Some(id) = frame.id.and_then(|id| self.ids.get(&id.to_string())) {
                    ready.extend(with_id(&bytes[frame.place.clone()], id.as_ref()));
                    self.printed = frame.place.end;
                }
            } else {
                let frame = self.frames.front().map(|frame| frame.place.start);
                let end = cue.into_iter().chain(frame).fold(chunk.end, usize::min);
                ready.extend(&bytes[self.printed..end]);
                self.printed = end;
            }
        }
        send(&mut ready, stdout)?;
        Ok(self.commands_read > read_before)
    }

    fn finish(&mut self, stdin: &mut dyn BufRead, stderr: &mut dyn Write) -> Result<(), Error> {
        while self.commands_read < self.commands.len() {
            self.await_command(stdin, stderr)?;
        }
        if waited_for_end(self.recording)
            && let Some(extra) = read_command(stdin)?
        {
            let (count, got) = (self.commands.len(), describe(&extra));
            let why = format!("the recording has no command {}, but got {got}", count + 1);
            return Err(Error::mismatch(why, Some(&extra)));
        }
        Ok(())
    }
}

impl<'a> RpcPlayer<'a> {
    pub(super) fn new(recording: &'a Recording, strictness: Strictness) -> Self {
        let frames = frames(&recording.bytes[Stream::Stdout]);
        Self {
            recording,
            strictness,
            commands: cued_commands(recording, &frames),
            commands_read: 0,
            frames: frames.into(),
            ids: HashMap::new(),
            printed: 0,
        }
    }

    /// Reads the caller's next command, checks it against the recorded one, and notes its id.
    fn await_command(
        &mut self,
        stdin: &mut dyn BufRead,
        stderr: &mut dyn Write,
    ) -> Result<(), Error> {
        let wanted = &self.commands[self.commands_read].command;
        self.commands_read += 1;
        let which = format!("command {} of {}", self.commands_read, self.commands.len());
        let Some(got) = read_command(stdin)? else {
            let why = format!("{which} should be {}, but stdin ended", describe(wanted));
            return Err(Error::mismatch(why, None));
        };
        if got.body["type"] != wanted.body["type"] {
            let why = format!(
                "{which} should be {}, but got {}",
                describe(wanted),
                describe(&got)
            );
            return Err(Error::mismatch(why, Some(&got)));
        }
        if let Some(difference) = self.difference(&wanted.body, &got.body) {
            let why = format!("in {which}, {difference}");
            match self.strictness {
                Strictness::Strict => return Err(Error::mismatch(why, Some(&got))),
                Strictness::Lenient => note(&why, stderr),
            }
        }
        if let Some(id) = wanted.body.get("id") {
            match got.body.get("id") {
                Some(theirs) if theirs == id => self.ids.remove(&id.to_string()),
                theirs => self.ids.insert(id.to_string(), theirs.cloned()),
            };
        }
        Ok(())
    }

    /// The first field in which two commands of one type differ.
    fn difference(&self, recorded: &Value, got: &Value) -> Option<String> {
        // Of a bare stream's commands only the types are known.
        if self.recording.bytes[Stream::Stdin].is_empty() {
            return None;
        }
        let comparer = Comparer::of(&self.recording.header, self.strictness);
        let mut keys = recorded.as_object()?.keys().chain(got.as_object()?.keys());
        let key = keys.find(|key| {
            *key != "id" && comparer.field(key, &recorded[key], &got[key]) == Likeness::Different
        })?;
        let [recorded, got] = [recorded, got].map(|command| {
            // The masker needs the key, which may be the only sign of a secret.
            let field = Masker::default().text(&serde_json::json!({key: command[key]}).to_string());
            let value = &field[json::to_string(key).len() + "{:".len()..field.len() - 1];
            clip(value)
        });
        Some(format!(
            "{} is {got} but was recorded as {recorded}",
            inert_line(key)
        ))
    }
}

/// Whether omp ran until its stdin was closed.
pub(super) fn waited_for_end(recording: &Recording) -> bool {
    recording.events().any(|event| *event == Event::StdinClosed)
}

fn send(bytes: &mut Vec<u8>, stdout: &mut dyn Write) -> std::io::Result<()> {
    stdout.write_all(&std::mem::take(bytes))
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
    let pieces: Vec<Piece> = (lines(text).filter_map(|line| Piece::parse(&text[line]))).collect();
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
