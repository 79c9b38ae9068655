//! Works out from a recording of RPC mode where in stdout each command is waited for.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use ompkit_protocol::json;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::recording::chunked::Piece;
use crate::recording::{Recording, Stream, lines};

/// What matters here of a frame on stdout.
#[derive(Deserialize)]
pub(super) struct Head<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    pub(super) id: Option<&'a RawValue>,
    command: Option<&'a str>,
}

/// A frame that has an id or answers a command.
pub(super) struct Frame {
    /// Its line, or its run of `rpc_chunk` lines.
    pub(super) place: Range<usize>,
    pub(super) id: Option<Value>,
    /// The type of the command, if it is a response.
    answers: Option<String>,
}

pub(super) struct Command {
    /// Null for a line that was not JSON.
    pub(super) body: Value,
    /// How much of stdout comes before it is waited for.
    pub(super) gate: usize,
}

pub(super) fn frames(stdout: &[u8]) -> Vec<Frame> {
    let mut frames = Vec::new();
    let (mut start, mut joined) = (0, Vec::new());
    for mut place in lines(stdout) {
        let mut text = &stdout[place.clone()];
        if let Some(piece) = Piece::parse(text) {
            if piece.first {
                (start, joined) = (place.start, Vec::new());
            }
            joined.extend(piece.bytes);
            let after = frames.last().map_or(0, |frame: &Frame| frame.place.end);
            if !piece.last || start < after {
                continue;
            }
            (place.start, text) = (start, &joined);
        }
        let Ok(head) = serde_json::from_slice::<Head>(text) else {
            continue;
        };
        let id = head.id.and_then(|id| id.get().parse().ok());
        let answers = head.command.filter(|_| head.r#type == "response");
        if id.is_some() || answers.is_some() {
            let answers = answers.map(str::to_owned);
            frames.push(Frame { place, id, answers });
        }
    }
    frames
}

/// The recorded commands, each with the point in stdout at which it is waited for.
pub(super) fn commands(recording: &Recording, frames: &[Frame]) -> Vec<Command> {
    let (stdin, stdout) = (
        &recording.bytes[Stream::Stdin],
        &recording.bytes[Stream::Stdout],
    );
    let timed = recording.entries.iter().any(|entry| entry.us > 0);
    if stdin.is_empty() && !timed {
        return inferred(frames);
    }
    let line_start = |at: usize| memchr::memrchr(b'\n', &stdout[..at]).map_or(0, |end| end + 1);
    // For each read of stdin: how much had come by then, and how much had been printed.
    let (mut arrivals, mut printed) = (Vec::new(), 0);
    for (stream, place) in recording.timeline().filter_map(|(_, chunk)| chunk) {
        match stream {
            Stream::Stdin => arrivals.push((place.end, printed)),
            Stream::Stdout => printed = place.end,
            Stream::Stderr => {}
        }
    }
    let mut by_id = HashMap::<String, VecDeque<&Frame>>::new();
    for frame in frames {
        let key = frame.id.as_ref().unwrap_or(&Value::Null).to_string();
        by_id.entry(key).or_default().push_back(frame);
    }
    // A client may wait for `ready` before it sends anything.
    let mut gate = lines(stdout).next().map_or(0, |line| line.end);
    let mut previous: Option<(usize, Range<usize>)> = None;
    let mut commands = Vec::new();
    for line in lines(stdin).filter(|line| !stdin[line.clone()].trim_ascii().is_empty()) {
        let sent = arrivals[arrivals.partition_point(|arrival| arrival.0 < line.end)].1;
        let body: Value = json::parse(&stdin[line]).unwrap_or_default();
        let frame = by_id.get_mut(&body["id"].to_string()).and_then(|frames| {
            let answer = |frame: &&Frame| frame.answers.as_deref() == body["type"].as_str();
            let at = frames.iter().position(answer).unwrap_or(0);
            frames
                .remove(at)
                .filter(|frame| frame.id.is_some() || answer(frame))
        });
        let reply = frame.filter(|frame| frame.answers.is_some());
        let reply = reply.map(|frame| frame.place.clone());
        let earliest = match (frame, &reply, &previous) {
            (_, Some(reply), _) if !timed => reply.start,
            // It answers a request of omp's.
            (Some(request), None, _) => request.place.end.max(line_start(sent)),
            // Commands that came in one burst may now come one by one, each after its reply.
            (_, Some(reply), Some((burst, last))) if *burst == sent && last.end <= reply.start => {
                last.end
            }
            _ => line_start(sent),
        };
        gate = gate.max(earliest);
        if let Some(reply) = reply {
            // No reply may be printed before its command, or any before that, has been heard.
            gate = gate.min(reply.start);
            let late = commands.iter_mut().rev();
            late.take_while(|command: &&mut Command| command.gate > gate)
                .for_each(|command| command.gate = gate);
            previous = Some((sent, reply));
        }
        commands.push(Command { body, gate });
    }
    commands
}

/// A bare stream has no stdin, but each response names its command.
fn inferred(frames: &[Frame]) -> Vec<Command> {
    let mut seen = std::collections::HashSet::new();
    let command = |frame: &Frame| {
        let mut body = json!({ "type": frame.answers.as_ref()? });
        if let Some(id) = &frame.id {
            // omp acknowledges a prompt, and answers it again if it then fails.
            seen.insert(id.to_string()).then_some(())?;
            body["id"] = id.clone();
        }
        let gate = frame.place.start;
        Some(Command { body, gate })
    };
    frames.iter().filter_map(command).collect()
}
