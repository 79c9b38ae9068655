//! The calls of omp that a case made, as recordings for its failure to show.

use std::process::Command;

use fake_omp::shared::recording::{Event, PerStream, Recording, Stream, TimedEvent, lines};
use fake_omp::timeline::KeptCall;

use crate::client::rpc::PROBE;
use crate::host::process::{Act, Acts, Capture, Process};

/// How much of one stream is kept.
const MAX_STREAM_BYTES: usize = 8 << 20;

/// A process that a check has started. It outlives that.
pub(super) struct WatchedCall {
    args: Vec<String>,
    acts: Acts,
    stdout: Capture,
    stderr: Capture,
    /// How many acts and bytes of stdout there were when the last case was closed.
    seen: Option<(usize, usize)>,
}

pub(super) fn arguments(command: &Command) -> Vec<String> {
    let words = command.get_args();
    words.map(|word| word.to_string_lossy().into()).collect()
}

impl WatchedCall {
    pub(super) fn new(args: Vec<String>, process: &Process) -> Self {
        Self {
            args,
            acts: process.acts.clone(),
            stdout: process.stdout().clone(),
            stderr: process.stderr().clone(),
            seen: None,
        }
    }

    /// What has happened since this was last asked, if anything has and it `is_wanted`. Cases may share
    /// a process.
    pub(super) fn take_news(&mut self, is_wanted: bool) -> Option<KeptCall> {
        let now = (self.acts.all().len(), self.stdout.size());
        let seen = self.seen.replace(now);
        (is_wanted && seen != Some(now)).then(|| KeptCall {
            recording: self.recording(seen.unwrap_or_default()),
            cwd: None,
        })
    }

    /// The order of its events is known, and their times are not.
    fn recording(&self, (acts_seen, bytes_seen): (usize, usize)) -> Recording {
        let mut recording = Recording::untimed(self.args.clone(), PerStream::default(), None);
        recording.entries.clear();
        let stdout = self.stdout.bytes();
        let mut printed = lines(&stdout)
            .filter(|line| line.end > bytes_seen)
            .peekable();
        let mut ending = None;
        for (size, act) in &self.acts.all()[acts_seen..] {
            while let Some(line) = printed.next_if(|line| line.end <= *size) {
                add_bytes(&mut recording, Stream::Stdout, &stdout[line]);
            }
            match act {
                Act::Sent(bytes) => add_bytes(&mut recording, Stream::Stdin, bytes),
                Act::Signalled(signal) => add(&mut recording, Event::Signalled { signal: *signal }),
                Act::SawExit(exit) => ending = Some(Event::from(*exit)),
            }
        }
        printed.for_each(|line| add_bytes(&mut recording, Stream::Stdout, &stdout[line]));
        add_bytes(&mut recording, Stream::Stderr, &self.stderr.bytes());
        ending.into_iter().for_each(|it| add(&mut recording, it));
        recording
    }
}

fn add(recording: &mut Recording, event: Event) {
    recording.entries.push(TimedEvent { us: 1, event });
}

/// The client's own probes for whether omp is at rest would bury the conversation.
fn add_bytes(recording: &mut Recording, stream: Stream, bytes: &[u8]) {
    let is_probe = memchr::memmem::find(&bytes[..bytes.len().min(64)], PROBE.as_bytes()).is_some();
    let room = MAX_STREAM_BYTES - recording.bytes[stream].len();
    if let size @ 1.. = bytes.len().min(room)
        && !is_probe
    {
        recording.bytes[stream].extend(&bytes[..size]);
        add(
            recording,
            Event::Chunk {
                stream,
                bytes: size,
            },
        );
    }
}
