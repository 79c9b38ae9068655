//! Works out, from a recording of ACP mode, at which point of stdout replay waits for each message.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::ops::Range;

use serde_json::Value;

use crate::replay::cues::{ClientLine, with_output_so_far};
use crate::replay::messages::describe;
use crate::shared::recording::{Recording, Stream, frame_on, lines};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum MessageKind {
    Request,
    Notification,
    Response,
    /// Not JSON-RPC.
    Malformed,
}

impl MessageKind {
    pub(super) fn of(message: &Value) -> Self {
        match (message.get("method"), message.get("id")) {
            _ if message.get("jsonrpc").is_none() => Self::Malformed,
            (Some(_), Some(_)) => Self::Request,
            (Some(_), None) => Self::Notification,
            (None, Some(_)) => Self::Response,
            (None, None) => Self::Malformed,
        }
    }
}

/// A message that the client must send.
pub(super) struct Expected {
    pub(super) kind: MessageKind,
    id: Value,
    /// None where only stdout was saved.
    pub(super) message: Option<ClientLine>,
    /// How much of stdout had been printed when it came.
    pub(super) sent_at: usize,
    /// How much is printed before replay waits for it.
    pub(super) cue: usize,
    /// For a request: where its response begins, and the id in that.
    pub(super) response: Option<(usize, Value)>,
}

impl Expected {
    pub(super) fn fits(&self, got: &Value) -> bool {
        let has_its_method = |recorded: &ClientLine| recorded.body["method"] == got["method"];
        self.kind == MessageKind::of(got)
            && match self.kind {
                // omp chose this id, so it is the recorded one.
                MessageKind::Response => self.id == got["id"],
                MessageKind::Request | MessageKind::Notification => {
                    self.message.iter().all(has_its_method)
                }
                MessageKind::Malformed => true,
            }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.message, self.kind) {
            (Some(message), _) => f.write_str(&describe(message)),
            (None, MessageKind::Response) => write!(f, "the response to omp's request {}", self.id),
            (None, _) => f.write_str("a request"),
        }
    }
}

pub(super) struct RecordedDialogue {
    /// In the order of their cues.
    pub(super) messages: Vec<Expected>,
    /// The recording says when each came.
    pub(super) is_timed: bool,
}

/// A line of stdout.
struct StdoutLine {
    place: Range<usize>,
    kind: MessageKind,
    id: Value,
    /// It is one of the updates that follow the response which opens a session.
    announces: bool,
}

impl RecordedDialogue {
    pub(super) fn of(recording: &Recording) -> Self {
        let stdout = &recording.bytes[Stream::Stdout];
        let read = |place: Range<usize>| {
            let frame = Value::from(frame_on(&stdout[place.clone()]));
            let update = frame["params"]["update"]["sessionUpdate"].as_str();
            StdoutLine {
                place,
                kind: MessageKind::of(&frame),
                id: frame["id"].clone(),
                announces: matches!(
                    update,
                    Some("available_commands_update" | "session_info_update")
                ),
            }
        };
        let output: Vec<_> = lines(stdout).map(read).collect();
        let is_timed = recording.entries.iter().any(|entry| entry.us > 0);
        let mut messages = if is_timed {
            as_timed(recording, &output)
        } else {
            as_inferred(recording, &output)
        };
        messages.sort_by_key(|message| message.cue);
        Self { messages, is_timed }
    }
}

/// The two sides number their requests apart, and a client may use an id twice.
struct ById<T>(HashMap<(MessageKind, String), VecDeque<T>>);

impl<T> ById<T> {
    fn new(all: impl Iterator<Item = (MessageKind, String, T)>) -> Self {
        let mut by_id = HashMap::<_, VecDeque<_>>::new();
        for (kind, id, item) in all {
            by_id.entry((kind, id)).or_default().push_back(item);
        }
        Self(by_id)
    }

    fn take(&mut self, kind: MessageKind, id: &Value) -> Option<T> {
        self.0.get_mut(&(kind, id.to_string()))?.pop_front()
    }
}

fn as_timed(recording: &Recording, output: &[StdoutLine]) -> Vec<Expected> {
    let places = output.iter();
    let mut places = ById::new(places.map(|it| (it.kind, it.id.to_string(), it.place.clone())));
    // For the last request with a response: what had been printed when it came, and the response's end.
    let mut last_answered: Option<(usize, usize)> = None;
    let expected = |(message, printed): (ClientLine, usize)| {
        // No client acts on half a line.
        let whole_lines = output.partition_point(|line| line.place.end <= printed);
        let sent_at = output[..whole_lines].last().map_or(0, |it| it.place.end);
        let (kind, id) = (MessageKind::of(&message.body), message.body["id"].clone());
        let (mut cue, mut response) = (sent_at, None);
        if kind == MessageKind::Response {
            // Where the request has been cut out, its response cannot come.
            cue = cue.max(places.take(MessageKind::Request, &id)?.end);
        } else if kind == MessageKind::Request
            && let Some(place) = places.take(MessageKind::Response, &id)
        {
            // Requests that came in one burst may now come one by one, each after its response.
            if let Some((_, end)) = last_answered.filter(|&(then, _)| then == sent_at) {
                cue = Some(end).filter(|&end| end <= place.start).unwrap_or(cue);
            }
            cue = cue.min(place.start);
            last_answered = Some((sent_at, place.end));
            response = Some((place.start, id.clone()));
        }
        Some(Expected {
            kind,
            id,
            message: Some(message),
            sent_at,
            cue,
            response,
        })
    };
    with_output_so_far(recording).filter_map(expected).collect()
}

/// With no times, the client is taken to have had one request open at a time, and to have answered
/// each of omp's at once.
fn as_inferred(recording: &Recording, output: &[StdoutLine]) -> Vec<Expected> {
    let sent = ClientLine::all(&recording.bytes[Stream::Stdin]);
    let mut sent =
        ById::new(sent.map(|it| (MessageKind::of(&it.body), it.body["id"].to_string(), it)));
    // Where the output for the next request begins.
    let mut next_begins = None;
    let expected = |line: &StdoutLine| {
        let start = line.place.start;
        if !line.announces {
            next_begins.get_or_insert(start);
        }
        let (kind, cue, response) = match line.kind {
            MessageKind::Request => (MessageKind::Response, line.place.end, None),
            MessageKind::Response => (
                MessageKind::Request,
                next_begins.take()?,
                Some((start, line.id.clone())),
            ),
            MessageKind::Notification | MessageKind::Malformed => return None,
        };
        Some(Expected {
            kind,
            id: line.id.clone(),
            message: sent.take(kind, &line.id),
            sent_at: cue,
            cue,
            response,
        })
    };
    output.iter().filter_map(expected).collect()
}
