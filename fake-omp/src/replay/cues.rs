//! Works out, from a recording of RPC mode, at which point of stdout replay waits for each command.
//!
//! That point is the command's cue. If it is too early, replay waits for a command that the client
//! sends only once it has seen more. If it is too late, the client sees a reply before it has asked.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use ompkit_protocol::json;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::shared::recording::chunked::Piece;
use crate::shared::recording::{Recording, Stream, lines};

/// The fields by which a frame on stdout belongs to a command.
#[derive(Deserialize)]
pub(super) struct FrameHead<'a> {
    r#type: Option<&'a str>,
    #[serde(borrow)]
    pub(super) id: Option<&'a RawValue>,
    command: Option<&'a str>,
}

/// A frame on stdout that has an id or answers a command.
pub(super) struct CuedFrame {
    /// Its line, or its run of `rpc_chunk` lines.
    pub(super) place: Range<usize>,
    pub(super) id: Option<Value>,
    /// The type of the command, if it is a response.
    answers: Option<String>,
}

/// A line that a client sent.
#[derive(Debug, Clone)]
pub(super) struct ClientLine {
    /// As it was written, for messages.
    pub(super) text: String,
    /// Null for a line that was not JSON.
    pub(super) body: Value,
}

impl ClientLine {
    /// `None` for a blank line, which omp skips.
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let line = line.trim_ascii();
        (!line.is_empty()).then(|| Self {
            text: String::from_utf8_lossy(line).into(),
            body: json::parse(line).unwrap_or_default(),
        })
    }

    pub(super) fn all(stdin: &[u8]) -> impl Iterator<Item = Self> {
        lines(stdin).filter_map(|line| Self::parse(&stdin[line]))
    }
}

pub(super) struct CuedCommand {
    pub(super) command: ClientLine,
    /// How many bytes of stdout are printed before replay waits for it.
    pub(super) cue: usize,
}

pub(super) fn frames(stdout: &[u8]) -> Vec<CuedFrame> {
    let mut frames = Vec::new();
    // Where the current run of `rpc_chunk` lines begins, and the frame in it so far.
    let (mut run_start, mut joined) = (0, Vec::new());
    for mut place in lines(stdout) {
        let mut text = &stdout[place.clone()];
        if let Some(piece) = Piece::parse(text) {
            if piece.first {
                (run_start, joined) = (place.start, Vec::new());
            }
            joined.extend(piece.bytes);
            let previous_end = frames.last().map_or(0, |frame: &CuedFrame| frame.place.end);
            let is_broken_run = run_start < previous_end;
            if !piece.last || is_broken_run {
                continue;
            }
            (place.start, text) = (run_start, &joined);
        }
        let Ok(
            head @ FrameHead {
                r#type: Some(_), ..
            },
        ) = serde_json::from_slice(text)
        else {
            continue;
        };
        let id = head.id.and_then(|id| id.get().parse().ok());
        let answers = head.command.filter(|_| head.r#type == Some("response"));
        if id.is_some() || answers.is_some() {
            let answers = answers.map(str::to_owned);
            frames.push(CuedFrame { place, id, answers });
        }
    }
    frames
}

/// Whether the client's side was not saved.
pub(super) fn is_stdout_alone(recording: &Recording) -> bool {
    recording.bytes[Stream::Stdin].is_empty() && recording.entries.iter().all(|it| it.us == 0)
}

/// The recorded commands in order, each with its cue. The cues never go backwards.
pub(super) fn cued_commands(recording: &Recording, frames: &[CuedFrame]) -> Vec<CuedCommand> {
    let stdout = &recording.bytes[Stream::Stdout];
    let is_timed = recording.entries.iter().any(|entry| entry.us > 0);
    if is_stdout_alone(recording) {
        return inferred_from_responses(frames);
    }
    let line_start = |at: usize| memchr::memrchr(b'\n', &stdout[..at]).map_or(0, |end| end + 1);
    let mut unclaimed = FramesById::new(frames);
    // A client may wait for `ready` before it sends anything.
    let mut cue = lines(stdout).next().map_or(0, |ready| ready.end);
    // For the last command with a reply: what had been printed when it was sent, and the reply's end.
    let mut last_answered: Option<(usize, usize)> = None;
    let mut commands: Vec<CuedCommand> = Vec::new();
    for (command, printed) in with_output_so_far(recording) {
        match unclaimed.claim(&command.body) {
            Counterpart::None => cue = cue.max(line_start(printed)),
            Counterpart::Request(request) => cue = cue.max(request.end).max(line_start(printed)),
            Counterpart::Reply(reply) => {
                let earliest = match last_answered {
                    _ if !is_timed => reply.start,
                    // Commands that came in one burst may now come one by one, each after its reply.
                    Some((then, end)) if then == printed && end <= reply.start => end,
                    _ => line_start(printed),
                };
                // No reply is printed before its command, and every one before that, has been read.
                cue = cue.max(earliest).min(reply.start);
                let too_late = commands
                    .iter_mut()
                    .rev()
                    .take_while(|earlier| earlier.cue > cue);
                too_late.for_each(|earlier| earlier.cue = cue);
                last_answered = Some((printed, reply.end));
            }
        }
        commands.push(CuedCommand { command, cue });
    }
    commands
}

/// Each recorded command, with how much omp had printed when its last byte arrived.
pub(super) fn with_output_so_far(
    recording: &Recording,
) -> impl Iterator<Item = (ClientLine, usize)> {
    // For each read of stdin: where it ends, and how much had been printed.
    let (mut reads, mut printed) = (Vec::new(), 0);
    for (stream, place) in recording.timeline().filter_map(|(_, chunk)| chunk) {
        match stream {
            Stream::Stdin => reads.push((place.end, printed)),
            Stream::Stdout => printed = place.end,
            Stream::Stderr => {}
        }
    }
    let stdin = &recording.bytes[Stream::Stdin];
    lines(stdin).filter_map(move |line| {
        let (_, printed) = reads[reads.partition_point(|&(end, _)| end < line.end)];
        Some((ClientLine::parse(&stdin[line])?, printed))
    })
}

/// The frame on stdout that belongs to a command.
enum Counterpart {
    /// omp's response to it.
    Reply(Range<usize>),
    /// The request of omp's that it answers, such as a dialog.
    Request(Range<usize>),
    None,
}

/// The frames that no command has claimed yet, by their id as JSON. A client may use an id twice.
struct FramesById<'a>(HashMap<String, VecDeque<&'a CuedFrame>>);

impl<'a> FramesById<'a> {
    fn new(frames: &'a [CuedFrame]) -> Self {
        let mut by_id = HashMap::<_, VecDeque<_>>::new();
        for frame in frames {
            let id = frame.id.as_ref().unwrap_or(&Value::Null).to_string();
            by_id.entry(id).or_default().push_back(frame);
        }
        Self(by_id)
    }

    /// Takes the first response to a command of this id and type, or else the first frame of its id.
    fn claim(&mut self, command: &Value) -> Counterpart {
        let answers_it = |frame: &&CuedFrame| frame.answers.as_deref() == command["type"].as_str();
        let frames = self.0.get_mut(&command["id"].to_string());
        let frame = frames
            .and_then(|frames| frames.remove(frames.iter().position(answers_it).unwrap_or(0)));
        // Where neither has an id, only the type can join them.
        match frame.filter(|frame| frame.id.is_some() || answers_it(frame)) {
            Some(frame) if frame.answers.is_some() => Counterpart::Reply(frame.place.clone()),
            Some(frame) => Counterpart::Request(frame.place.clone()),
            None => Counterpart::None,
        }
    }
}

/// A bare stream has no stdin, but each response names its command.
fn inferred_from_responses(frames: &[CuedFrame]) -> Vec<CuedCommand> {
    let mut seen_ids = HashSet::new();
    let cued_command = |frame: &CuedFrame| {
        let mut body = json!({ "type": frame.answers.as_ref()? });
        if let Some(id) = &frame.id {
            // omp acknowledges a prompt, and answers it again if it then fails.
            if !seen_ids.insert(id.to_string()) {
                return None;
            }
            body["id"] = id.clone();
        }
        let text = body.to_string();
        Some(CuedCommand {
            command: ClientLine { text, body },
            cue: frame.place.start,
        })
    };
    frames.iter().filter_map(cued_command).collect()
}
