//! Replays RPC mode: output waits for the command that caused it, and carries the caller's ids.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, Read, Write};
use std::ops::Range;

use ompkit_protocol::{json, text::inert_line};
use serde_json::{Value, json};

use super::Error;
use super::cues::{Command, Frame, Head, commands, frames};
use crate::recording::chunked::{self, Piece};
use crate::recording::{Event, Masked, Recording, Stream, lines};

/// The longest command that is read from the caller.
const MAX_COMMAND_BYTES: u64 = 128 << 20;

/// How much of a command a message quotes.
const QUOTE_CHARS: usize = 200;

pub(super) struct Talk<'a> {
    recording: &'a Recording,
    commands: Vec<Command>,
    heard: usize,
    frames: VecDeque<Frame>,
    /// From a recorded id, as JSON, to the caller's.
    ids: HashMap<String, Option<Value>>,
    /// How much of stdout has been printed.
    printed: usize,
}

impl<'a> Talk<'a> {
    pub(super) fn new(recording: &'a Recording) -> Self {
        let frames = frames(&recording.bytes[Stream::Stdout]);
        Self {
            recording,
            commands: commands(recording, &frames),
            heard: 0,
            frames: frames.into(),
            ids: HashMap::new(),
            printed: 0,
        }
    }

    /// Prints one recorded chunk of stdout, and tells whether it had to wait for the caller.
    pub(super) fn print(
        &mut self,
        chunk: Range<usize>,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<bool, Error> {
        let bytes = &self.recording.bytes[Stream::Stdout];
        let heard = self.heard;
        let mut ready = Vec::new();
        while self.printed < chunk.end {
            let gate = self.commands.get(self.heard).map(|command| command.gate);
            if gate.is_some_and(|gate| gate <= self.printed) {
                send(&mut ready, stdout)?;
                self.hear(stdin, stdout, stderr)?;
            } else if let Some(frame) =
                (self.frames).pop_front_if(|frame| frame.place.start <= self.printed)
            {
                if let Some(id) = frame.id.and_then(|id| self.ids.get(&id.to_string())) {
                    ready.extend(with_id(&bytes[frame.place.clone()], id.as_ref()));
                    self.printed = frame.place.end;
                }
            } else {
                let frame = self.frames.front().map(|frame| frame.place.start);
                let end = gate.into_iter().chain(frame).fold(chunk.end, usize::min);
                ready.extend(&bytes[self.printed..end]);
                self.printed = end;
            }
        }
        send(&mut ready, stdout)?;
        Ok(self.heard > heard)
    }

    /// Takes the commands that had no answer, then waits for stdin to close if omp did.
    pub(super) fn finish(
        mut self,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<(), Error> {
        while self.heard < self.commands.len() {
            self.hear(stdin, stdout, stderr)?;
        }
        if (self.recording.events()).any(|event| *event == Event::StdinClosed)
            && let Some(extra) = read_command(stdin)?
        {
            let (count, got) = (self.commands.len(), describe(&extra));
            let why = format!("the recording has no command {}, but got {got}", count + 1);
            return Err(refuse(&extra, why, stdout));
        }
        Ok(())
    }

    fn hear(
        &mut self,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<(), Error> {
        let wanted = &self.commands[self.heard].body;
        self.heard += 1;
        let which = format!("command {} of {}", self.heard, self.commands.len());
        let Some(got) = read_command(stdin)? else {
            let why = format!("{which} should be {}, but stdin ended", describe(wanted));
            return Err(Error::Mismatch(why));
        };
        if got["type"] != wanted["type"] {
            let why = format!(
                "{which} should be {}, but got {}",
                describe(wanted),
                describe(&got)
            );
            return Err(refuse(&got, why, stdout));
        }
        // Paths and prompts differ from one machine to the next, so this is no reason to stop.
        let masked = self.recording.header.masked;
        for (key, value) in wanted.as_object().into_iter().flatten() {
            let hidden = masked == Masked::Prose
                || masked == Masked::Secrets && value.to_string().contains('*');
            if key != "id" && got[key] != *value && !hidden {
                let (key, recorded, got) = (inert_line(key), quote(value), quote(&got[key]));
                let _ = writeln!(
                    stderr,
                    "fake-omp: replay: in {which}, {key} is {got} but was recorded as {recorded}"
                );
            }
        }
        if let Some(id) = wanted.get("id") {
            match got.get("id") {
                Some(theirs) if theirs == id => self.ids.remove(&id.to_string()),
                theirs => self.ids.insert(id.to_string(), theirs.cloned()),
            };
        }
        Ok(())
    }
}

fn send(bytes: &mut Vec<u8>, stdout: &mut dyn Write) -> std::io::Result<()> {
    stdout.write_all(&std::mem::take(bytes))
}

fn read_command(stdin: &mut dyn BufRead) -> Result<Option<Value>, Error> {
    loop {
        let mut line = Vec::new();
        match stdin.take(MAX_COMMAND_BYTES).read_until(b'\n', &mut line)? as u64 {
            0 => return Ok(None),
            MAX_COMMAND_BYTES => {
                let why = format!("a command is over the limit of {MAX_COMMAND_BYTES} bytes");
                return Err(Error::Mismatch(why));
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => return Ok(Some(json::parse(&line).unwrap_or_default())),
        }
    }
}

/// Also answers the command, since a client that waits for its reply may never read stderr.
fn refuse(command: &Value, why: String, stdout: &mut dyn Write) -> Error {
    let error = Error::Mismatch(why);
    let mut reply = serde_json::Map::new();
    reply.extend(command.get("id").map(|id| ("id".into(), id.clone())));
    reply.extend([
        ("type".into(), json!("response")),
        (
            "command".into(),
            json!(command["type"].as_str().unwrap_or("parse")),
        ),
        ("success".into(), json!(false)),
        ("error".into(), json!(error.to_string())),
    ]);
    let _ = stdout.write_all(format!("{}\n", Value::Object(reply)).as_bytes());
    error
}

fn describe(command: &Value) -> String {
    match command {
        Value::Null => "a line that is not JSON".into(),
        _ => quote(command),
    }
}

fn quote(value: &Value) -> String {
    let mut text = inert_line(&value.to_string()).into_owned();
    if let Some((end, _)) = text.char_indices().nth(QUOTE_CHARS) {
        text.replace_range(end.., "…");
    }
    text
}

/// A frame's bytes with another id, or with none. All else stays as it was.
fn with_id(text: &[u8], id: Option<&Value>) -> Vec<u8> {
    let pieces: Vec<Piece> = (lines(text).filter_map(|line| Piece::parse(&text[line]))).collect();
    let joined: Vec<u8> = pieces
        .iter()
        .flat_map(|piece| &piece.bytes)
        .copied()
        .collect();
    let frame = if pieces.is_empty() { text } else { &joined };
    let Ok(Head { id: Some(old), .. }) = serde_json::from_slice(frame) else {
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
