//! A call that can be given back whole. On disk it is an ordinary recording, with a file beside it
//! that says when it fits and what else the call did.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fake_omp::shared::recording::{
    self, Event, Header, MAX_FILE_BYTES, Masked, Recording, Stream, TimedEvent, ToolText, Writer,
};
use ompkit_protocol::file;
use ompkit_protocol::text::decode;
use serde::{Deserialize, Serialize};

use super::step::{ClientAction, StoredBytes, StoredExit, TapeStep};
use super::view::Cue;
use crate::commands::record::Exit;

const FOOTPRINT: &str = "footprint.jsonl";

/// The format of the footprint.
pub(super) const VERSION: u32 = 1;

/// The first line of the footprint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) version: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) test: Option<String>,
    /// Those on which the call went the same way.
    pub(super) releases: Vec<String>,
    pub(super) cues: Vec<Cue>,
    /// For each session that the call began, its id and the time in the name of its file.
    pub(super) sessions: Vec<String>,
}

/// A later line: a step, and how many events of the recording come before it.
#[derive(Serialize, Deserialize)]
struct Beside {
    after: usize,
    #[serde(flatten)]
    step: TapeStep,
}

pub(super) struct Tape {
    pub(super) folder: PathBuf,
    pub(super) head: Head,
    pub(super) args: Vec<String>,
    pub(super) steps: Vec<(Duration, TapeStep)>,
}

impl Head {
    pub(super) fn read(folder: &Path) -> io::Result<Self> {
        let mut line = Vec::new();
        let mut file = BufReader::new(File::open(folder.join(FOOTPRINT))?);
        while line.trim_ascii().is_empty() && file.read_until(b'\n', &mut line)? > 0 {}
        let head: Self = serde_json::from_str(&decode(&line))?;
        if head.version > VERSION {
            return Err(io::Error::other("a later release of ompkit wrote it"));
        }
        Ok(head)
    }

    /// Puts this in place of the head that the tape in `folder` has.
    pub(super) fn replace_in(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(FOOTPRINT);
        let old = decode(&fs::read(&path)?).into_owned();
        let rest = old.trim_start().split_once('\n').unwrap_or_default().1;
        let new = format!("{}\n{rest}", serde_json::to_string(self)?);
        file::replace(&path, new.as_bytes(), file::Mode::Private)
    }
}

impl Tape {
    pub(super) fn load(folder: &Path, head: Head) -> io::Result<Self> {
        let recording = Recording::load_intact(folder).map_err(io::Error::other)?;
        let footprint = file::read(&folder.join(FOOTPRINT), MAX_FILE_BYTES)?;
        let footprint = decode(&footprint);
        let lines = footprint.lines().filter(|it| !it.trim().is_empty()).skip(1);
        let beside: Vec<Beside> = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
        let (mut beside, mut steps) = (beside.into_iter().peekable(), Vec::new());
        let (mut offsets, mut time) = ([0; 3], Duration::ZERO);
        for (place, TimedEvent { us, event }) in recording.entries.iter().enumerate() {
            while let Some(next) = beside.next_if(|it| it.after <= place) {
                steps.push((time, next.step));
            }
            time = Duration::from_micros(*us);
            let step = match *event {
                Event::Chunk { stream, bytes } => {
                    let offset = &mut offsets[stream as usize];
                    let chunk = StoredBytes(recording.bytes[stream][*offset..][..bytes].into());
                    *offset += bytes;
                    match stream {
                        Stream::Stdin => TapeStep::Input(ClientAction::Sent(chunk)),
                        Stream::Stdout => TapeStep::Stdout(chunk),
                        Stream::Stderr => TapeStep::Stderr(chunk),
                    }
                }
                Event::StdinClosed => TapeStep::Input(ClientAction::Closed),
                Event::Signalled { signal } => TapeStep::Input(ClientAction::Signal(signal)),
                Event::Exited { code } => TapeStep::Ended(StoredExit::Code(code.into())),
                Event::Killed { signal } => TapeStep::Ended(StoredExit::Signal(signal)),
                _ => continue,
            };
            steps.push((time, step));
        }
        steps.extend(beside.map(|it| (time, it.step)));
        Ok(Self {
            folder: folder.into(),
            args: recording.header.args,
            head,
            steps,
        })
    }

    /// Into its folder, which must be new.
    pub(super) fn save(&self) -> io::Result<()> {
        let header = Header {
            version: recording::VERSION,
            program: "omp".into(),
            args: self.args.clone(),
            masked: Masked::Secrets,
            tool_text: Some(ToolText::Kept),
            played: None,
        };
        let mut writer = Writer::create(&self.folder, &header)?;
        let mut footprint = serde_json::to_string(&self.head)? + "\n";
        let version = format!("omp/{}", self.head.releases.concat());
        let event = Event::Omp { version };
        let mut entries = vec![TimedEvent { us: 0, event }];
        for (time, step) in &self.steps {
            let mut chunk = |stream: Stream, StoredBytes(bytes): &StoredBytes| {
                writer.bytes(stream, bytes)?;
                let bytes = bytes.len();
                io::Result::Ok(Event::Chunk { stream, bytes })
            };
            let event = match step {
                TapeStep::Input(ClientAction::Sent(bytes)) if !bytes.0.is_empty() => {
                    chunk(Stream::Stdin, bytes)?
                }
                TapeStep::Stdout(bytes) => chunk(Stream::Stdout, bytes)?,
                TapeStep::Stderr(bytes) => chunk(Stream::Stderr, bytes)?,
                TapeStep::Input(ClientAction::Closed) => Event::StdinClosed,
                &TapeStep::Input(ClientAction::Signal(signal)) => Event::Signalled { signal },
                TapeStep::Ended(ending) => Exit::from(ending).into(),
                step => {
                    let (after, step) = (entries.len(), step.clone());
                    footprint += &(serde_json::to_string(&Beside { after, step })? + "\n");
                    continue;
                }
            };
            let us = time.as_micros() as u64;
            entries.push(TimedEvent { us, event });
        }
        writer.entries(&entries)?;
        // Last, since a folder without it is never replayed.
        file::append_privately(&self.folder.join(FOOTPRINT), footprint.as_bytes())
    }
}
