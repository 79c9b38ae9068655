//! Takes what happens, scrubs it and saves it. Its failure is never omp's: it stops and says why.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use fake_omp::recording::{
    Entry, Event, Header, MAX_FILE_BYTES, Masked, PerStream, Stream, VERSION, Writer,
};

use super::prose;
use super::scrub::Scrubber;
use super::secrets::Secrets;

/// Their values are secret whatever they look like.
const SECRET_FLAGS: [&str; 1] = ["--api-key"];

pub(super) struct Scribe {
    /// The first error takes its place, so that nothing is written after a gap.
    writer: io::Result<Writer>,
    scrubbers: Option<PerStream<Scrubber>>,
    taken: PerStream<u64>,
    started: Instant,
    removed: Vec<String>,
}

impl Scribe {
    pub(super) fn create(folder: &Path, command: &[OsString], masked: Masked) -> io::Result<Self> {
        let secrets = Arc::new(Secrets::new(
            std::env::vars_os().chain(flag_values(command)),
        ));
        let mut words: Vec<Vec<u8>> = command.iter().map(|word| word.as_bytes().into()).collect();
        let mut removed = std::collections::BTreeSet::new();
        if masked != Masked::Nothing {
            for word in &mut words {
                let mut scrubber = Scrubber::new(Arc::clone(&secrets), false, false);
                *word = scrubber.whole(word);
                removed.extend(scrubber.take_removed());
            }
        }
        if masked == Masked::Prose {
            let folders = memchr::memrchr(b'/', &words[0]).map_or(0, |slash| slash + 1);
            words[0].drain(..folders);
            prose::mask_args(&mut words[1..]);
            removed.insert("all prose".into());
        }
        let mut words = words
            .iter()
            .map(|word| String::from_utf8_lossy(word).into_owned());
        let header = Header {
            version: VERSION,
            program: words.next().unwrap_or_default(),
            args: words.collect(),
            masked,
        };
        let has_frames = [header.is_rpc(), true, false];
        let scrubber =
            |frames| Scrubber::new(Arc::clone(&secrets), frames, masked == Masked::Prose);
        let mut scribe = Self {
            writer: Ok(Writer::create(folder, &header)?),
            scrubbers: (masked != Masked::Nothing).then(|| PerStream(has_frames.map(scrubber))),
            taken: PerStream::default(),
            started: Instant::now(),
            removed: Vec::new(),
        };
        scribe.note_removed(removed);
        Ok(scribe)
    }

    pub(super) fn event(&mut self, event: Event) {
        let us = self.started.elapsed().as_micros() as u64;
        self.write(|writer| writer.entries(&[Entry { us, event }]));
    }

    pub(super) fn chunk(&mut self, stream: Stream, chunk: &[u8]) {
        // Counted here too, because a line without an end never reaches the writer.
        self.taken[stream] += chunk.len() as u64;
        if self.taken[stream] > MAX_FILE_BYTES {
            let why = format!("a stream passed the limit of {MAX_FILE_BYTES} bytes");
            self.write(|_| Err(io::Error::other(why)));
        }
        let bytes = chunk.len();
        self.event(Event::Chunk { stream, bytes });
        match self.scrubbers {
            Some(_) => self.scrub(stream, |scrubber| scrubber.push(chunk)),
            None => self.write(|writer| writer.bytes(stream, chunk)),
        }
    }

    /// Saves what was held back of a stream that has ended.
    pub(super) fn close(&mut self, stream: Stream) {
        self.scrub(stream, Scrubber::finish);
    }

    /// What was masked, or why the recording is not whole. Nothing more is saved.
    pub(super) fn finish(&mut self) -> io::Result<Vec<String>> {
        std::mem::replace(&mut self.writer, Err(io::Error::other("it is finished")))?;
        Ok(std::mem::take(&mut self.removed))
    }

    fn scrub(&mut self, stream: Stream, step: impl FnOnce(&mut Scrubber) -> Vec<u8>) {
        if let (Ok(_), Some(scrubbers)) = (&self.writer, &mut self.scrubbers) {
            let clean = step(&mut scrubbers[stream]);
            let removed = scrubbers[stream].take_removed();
            self.note_removed(removed);
            self.write(|writer| writer.bytes(stream, &clean));
        }
    }

    fn note_removed(&mut self, removed: impl IntoIterator<Item = String>) {
        for what in removed {
            if !self.removed.contains(&what) {
                self.removed.push(what.clone());
                self.event(Event::Removed { what });
            }
        }
    }

    fn write(&mut self, write: impl FnOnce(&mut Writer) -> io::Result<()>) {
        if let Ok(writer) = &mut self.writer
            && let Err(error) = write(writer)
        {
            self.writer = Err(error);
        }
    }
}

/// The values of secret flags, as if they were variables.
fn flag_values(command: &[OsString]) -> Vec<(OsString, OsString)> {
    let value = |(at, word): (usize, &OsString)| {
        let word = word.to_str()?;
        let (flag, joined) = word.split_once('=').unzip();
        let flag = Some(flag.unwrap_or(word)).filter(|flag| SECRET_FLAGS.contains(flag))?;
        let value = joined
            .map(OsString::from)
            .or_else(|| command.get(at + 1).cloned())?;
        Some((flag.into(), value))
    };
    command.iter().enumerate().filter_map(value).collect()
}
