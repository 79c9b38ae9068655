//! What one call of omp printed, and when.
//!
//! A recording is a folder. Each stream is a file of raw bytes, so that ordinary tools read it, and
//! `recording.jsonl` is an index: a [`Header`], then one [`TimedEvent`] a line. Every file is only ever
//! appended to, and any prefix of each still loads, so a recorder may be killed at any moment.

pub mod chunked;
mod load;
mod resaved;
#[cfg(test)]
mod tests;
mod write;

use std::io;
use std::ops::{Index, IndexMut, Range};
use std::process::ExitCode;

use ompkit_protocol::json;
use ompkit_protocol::process::Exit;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::shared::argv::{CommandLine, Mode};
#[cfg(feature = "fuzz")]
pub(crate) use load::from_fuzz_input;
pub use load::{LoadError, calls};
pub(crate) use load::{expected_calls, is_recording, open_index, stream_file};
pub(crate) use resaved::decoded;
pub use write::Writer;

/// The format that this release writes, and the latest that it reads.
pub const VERSION: u32 = 1;

/// The most that one file of a recording may hold. A recording is replayed from memory.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

/// The name of the index in a recording's folder.
pub(crate) const INDEX_FILE: &str = "recording.jsonl";

const SIGKILL: i32 = 9;

/// The key that every frame of ACP has. It stands for their type, as they have none.
const JSON_RPC: &str = "jsonrpc";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdin,
    Stdout,
    Stderr,
}

impl Stream {
    pub const ALL: [Self; 3] = [Self::Stdin, Self::Stdout, Self::Stderr];

    /// Whether it carries JSON frames.
    pub fn has_frames(self, is_conversation: bool) -> bool {
        self == Self::Stdout || self == Self::Stdin && is_conversation
    }

    pub fn file_name(self, is_conversation: bool) -> &'static str {
        match self {
            Self::Stdin if is_conversation => "stdin.jsonl",
            Self::Stdin => "stdin.txt",
            Self::Stdout => "stdout.jsonl",
            Self::Stderr => "stderr.txt",
        }
    }
}

/// One `T` for each stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PerStream<T>(pub [T; 3]);

impl<T> Index<Stream> for PerStream<T> {
    type Output = T;

    fn index(&self, stream: Stream) -> &T {
        &self.0[stream as usize]
    }
}

impl<T> IndexMut<Stream> for PerStream<T> {
    fn index_mut(&mut self, stream: Stream) -> &mut T {
        &mut self.0[stream as usize]
    }
}

/// How much was masked before it was saved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Masked {
    #[default]
    Nothing,
    Secrets,
    Prose,
}

/// What became of what tools were given, and of what they read, ran and printed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolText {
    Kept,
    Masked,
}

/// What a call under `ompkit run --record` played, by which a replay tells the calls of tests apart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Played {
    /// A digest of the scenario and its faults.
    pub scenario: String,
    /// That digest without the folders, ids, times and ports that stand in the scenario's texts.
    pub outline: String,
    /// The call named no scenario of its own, and played the run's.
    pub is_default: bool,
    /// The release that the call asked the fake for, if that was not the run's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The same for all calls of one fixture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// The text of each file that an argument gave as a prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

/// The first line of the index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub program: String,
    pub args: Vec<String>,
    pub masked: Masked,
    /// None where it is not known, as for a stream that was saved by other means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_text: Option<ToolText>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub played: Option<Played>,
}

impl Header {
    /// The header of a call whose stream was saved by other means.
    pub(crate) fn of(args: Vec<String>) -> Self {
        Self {
            version: VERSION,
            program: "omp".into(),
            args,
            masked: Masked::Nothing,
            tool_text: None,
            played: None,
        }
    }

    /// Whether the arguments ask for a mode in which a client sends frames: RPC or ACP.
    pub fn is_conversation(&self) -> bool {
        !self.mode().is_print()
    }

    fn mode(&self) -> Mode {
        CommandLine::of_recording(&self.args).mode
    }
}

/// A later line of the index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimedEvent {
    /// Microseconds since omp was started.
    pub us: u64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The next `bytes` of a stream came in one read.
    Chunk {
        stream: Stream,
        bytes: usize,
    },
    StdinClosed,
    /// The caller sent a signal.
    Signalled {
        signal: i32,
    },
    /// What `omp --version` printed.
    Omp {
        version: String,
    },
    /// Something of this kind has been masked.
    Removed {
        what: String,
    },
    Exited {
        code: u8,
    },
    Killed {
        signal: i32,
    },
    /// Added by a later release within the same format version.
    #[serde(other)]
    Unknown,
}

/// Ends this process in the same way. It returns only for an exit code.
pub fn reenact(exit: Exit) -> ExitCode {
    match exit {
        Exit::Code(code) => as_byte(code).into(),
        Exit::Signal(signal) => {
            #[cfg(unix)]
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            // A signal that is not fatal here is reported as a shell would.
            ExitCode::from(128 | signal as u8)
        }
    }
}

/// Only Windows has larger codes. Cut to a byte, one such as 256 would pass for success.
fn as_byte(code: i32) -> u8 {
    code.try_into().unwrap_or(u8::MAX)
}

impl From<Exit> for Event {
    fn from(ending: Exit) -> Self {
        match ending {
            Exit::Code(code) => Self::Exited {
                code: as_byte(code),
            },
            Exit::Signal(signal) => Self::Killed { signal },
        }
    }
}

/// A whole recording. The chunks of each stream add up to its bytes exactly.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Recording {
    pub header: Header,
    pub entries: Vec<TimedEvent>,
    pub bytes: PerStream<Vec<u8>>,
}

impl Recording {
    /// `None` if the recorder did not live to see it.
    pub fn ending(&self) -> Option<Exit> {
        self.events().find_map(|event| match *event {
            Event::Exited { code } => Some(Exit::Code(code.into())),
            Event::Killed { signal } => Some(Exit::Signal(signal)),
            _ => None,
        })
    }

    /// What the caller saw: a recorder that is killed takes omp with it.
    pub(crate) fn ending_seen(&self) -> Exit {
        self.ending().unwrap_or(Exit::Signal(SIGKILL))
    }

    /// Whether omp waited for frames on stdin.
    pub(crate) fn is_conversation(&self) -> bool {
        let first = || first_type(&self.bytes[Stream::Stdout]);
        self.header.is_conversation() || matches!(first().as_deref(), Some("ready" | JSON_RPC))
    }

    pub fn is_acp(&self) -> bool {
        self.header.mode() == Mode::Acp
            || first_type(&self.bytes[Stream::Stdout]).as_deref() == Some(JSON_RPC)
    }

    pub fn omp_version(&self) -> Option<&str> {
        self.events().find_map(|event| match event {
            Event::Omp { version } => Some(version.as_str()),
            _ => None,
        })
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.entries.iter().map(|entry| &entry.event)
    }

    /// Each entry, with the stream and the place in it if it is a chunk.
    pub fn timeline(&self) -> impl Iterator<Item = (&TimedEvent, Option<(Stream, Range<usize>)>)> {
        let mut at = PerStream::<usize>::default();
        self.entries.iter().map(move |entry| match entry.event {
            Event::Chunk { stream, bytes } => {
                let start = at[stream];
                at[stream] += bytes;
                (entry, Some((stream, start..at[stream])))
            }
            _ => (entry, None),
        })
    }

    /// A copy without some bytes of a stream. `cuts` are in order and apart. The bytes that stay
    /// keep their times, and the boundaries between them.
    pub fn without(&self, stream: Stream, cuts: &[Range<usize>]) -> Self {
        let whole = &self.bytes[stream];
        let mut copy = Self {
            header: self.header.clone(),
            entries: Vec::new(),
            bytes: PerStream(Stream::ALL.map(|each| {
                if each == stream {
                    Vec::new()
                } else {
                    self.bytes[each].clone()
                }
            })),
        };
        let mut cuts = cuts.iter().peekable();
        for (entry, chunk) in self.timeline() {
            let Some((_, mut rest)) = chunk.filter(|(each, _)| *each == stream) else {
                copy.entries.push(entry.clone());
                continue;
            };
            let kept = &mut copy.bytes[stream];
            let before = kept.len();
            while let Some(cut) = cuts.peek().filter(|cut| cut.start < rest.end) {
                kept.extend(&whole[rest.start..cut.start.max(rest.start)]);
                rest.start = cut.end.min(rest.end);
                if cut.end > rest.end {
                    break;
                }
                cuts.next();
            }
            kept.extend(&whole[rest]);
            if let bytes @ 1.. = kept.len() - before {
                let event = Event::Chunk { stream, bytes };
                copy.entries.push(TimedEvent { event, ..*entry });
            }
        }
        copy
    }

    /// A copy in which omp ends, as it did, as soon as it has printed so many bytes to stdout.
    pub fn ending_after(&self, printed: usize) -> Self {
        let mut copy = Self {
            header: self.header.clone(),
            entries: Vec::new(),
            bytes: PerStream::default(),
        };
        for (entry, chunk) in self.timeline() {
            let left = printed - copy.bytes[Stream::Stdout].len();
            match (chunk, &entry.event) {
                (Some((stream, mut place)), _) if left > 0 => {
                    if stream == Stream::Stdout {
                        place.end = place.end.min(place.start + left);
                    }
                    let bytes = place.len();
                    copy.bytes[stream].extend(&self.bytes[stream][place]);
                    let event = Event::Chunk { stream, bytes };
                    copy.entries.push(TimedEvent { event, ..*entry });
                }
                (Some(_), _) | (_, Event::StdinClosed | Event::Signalled { .. }) => {}
                (None, _) => copy.entries.push(entry.clone()),
            }
        }
        copy
    }

    /// Writes it into a folder that is empty or absent.
    pub fn save(&self, folder: &std::path::Path) -> io::Result<()> {
        let mut writer = Writer::create(folder, &self.header)?;
        for stream in Stream::ALL {
            writer.bytes(stream, &self.bytes[stream])?;
        }
        writer.entries(&self.entries)
    }
}

/// The place of each line, its line feed included.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', bytes).map(|at| at + 1);
    ends.chain([bytes.len()])
        .map(move |end| std::mem::replace(&mut start, end)..end)
        .filter(|line| !line.is_empty())
}

/// Whether a line of stdout answers a request of an ACP client, which would wait for ever without it.
pub fn is_acp_response(line: &[u8]) -> bool {
    let frame = frame_on(line).unwrap_or_default();
    frame.contains_key(JSON_RPC) && frame.contains_key("id") && !frame.contains_key("method")
}

/// The dialogs that wait for an answer.
pub(crate) const ANSWERED_DIALOGS: [&str; 5] = ["select", "confirm", "input", "editor", "form"];

/// The type of the frame with which an RPC client answers this one, if omp waits for that.
pub(crate) fn answer_type(frame: &Value) -> Option<&'static str> {
    let is_dialog = || ANSWERED_DIALOGS.iter().any(|it| frame["method"] == *it);
    match frame["type"].as_str()? {
        "extension_ui_request" if is_dialog() => Some("extension_ui_response"),
        "host_tool_call" => Some("host_tool_result"),
        "host_uri_request" => Some("host_uri_result"),
        _ => None,
    }
}

/// Whether [`answer_type`] gives this type.
pub(crate) fn is_answer(kind: &str) -> bool {
    matches!(
        kind,
        "extension_ui_response" | "host_tool_result" | "host_uri_result"
    )
}

/// The frame on a line. Noise may stand before it.
pub(crate) fn frame_on(line: &[u8]) -> Option<Map<String, Value>> {
    json::parse(&line[memchr::memchr(b'{', line)?..]).ok()
}

fn first_type(stdout: &[u8]) -> Option<String> {
    lines(stdout).find_map(|line| frame_type(&stdout[line]))
}

fn frame_type(line: &[u8]) -> Option<String> {
    let frame = frame_on(line)?;
    if frame.contains_key(JSON_RPC) {
        Some(JSON_RPC.into())
    } else {
        Some(frame.get("type")?.as_str()?.to_owned())
    }
}
