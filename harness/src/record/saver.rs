//! Takes what happens, scrubs it and saves it. Its failure is never omp's: it stops and says why.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use fake_omp::mask::{KnownValues, Scope, Scrubber, mask_args, scrub_words};
use fake_omp::recording::{
    Entry, Event, Header, MAX_FILE_BYTES, Masked, PerStream, Stream, VERSION, Writer,
};

/// Their values are secret whatever they look like.
const SECRET_FLAGS: [&str; 1] = ["--api-key"];

pub(super) struct Saver {
    /// The first error takes its place, so that nothing is written after a gap.
    writer: io::Result<Writer>,
    scrubbers: Option<PerStream<Scrubber>>,
    /// How much of each stream has come.
    received: PerStream<u64>,
    started: Instant,
    removed: Vec<String>,
}

impl Saver {
    pub(super) fn create(folder: &Path, command: &[OsString], masked: Masked) -> io::Result<Self> {
        let variables = std::env::vars_os().chain(flag_values(command));
        let known = Arc::new(KnownValues::new(variables));
        let mut words: Vec<Vec<u8>> = command
            .iter()
            .map(|word| word.as_encoded_bytes().into())
            .collect();
        let mut removed = Vec::new();
        if masked != Masked::Nothing {
            let removals = scrub_words(&mut words, &known);
            removed.extend(removals.into_iter().map(|removal| removal.what));
        }
        if masked == Masked::Prose {
            let folders = memchr::memrchr(b'/', &words[0]).map_or(0, |slash| slash + 1);
            words[0].drain(..folders);
            mask_args(&mut words[1..]);
            removed.push("all prose".into());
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
        let scope = match masked {
            Masked::Prose => Scope::Prose,
            _ => Scope::Secrets,
        };
        let scrubber = |stream: Stream| {
            Scrubber::new(
                Arc::clone(&known),
                stream.has_frames(header.is_conversation()),
                scope,
            )
        };
        let mut saver = Self {
            writer: Ok(Writer::create(folder, &header)?),
            scrubbers: (masked != Masked::Nothing).then(|| PerStream(Stream::ALL.map(scrubber))),
            received: PerStream::default(),
            started: Instant::now(),
            removed: Vec::new(),
        };
        saver.note_removed(removed);
        Ok(saver)
    }

    pub(super) fn event(&mut self, event: Event) {
        let us = self.started.elapsed().as_micros() as u64;
        self.write(|writer| writer.entries(&[Entry { us, event }]));
    }

    pub(super) fn chunk(&mut self, stream: Stream, chunk: &[u8]) {
        // Counted here too, because a line without an end never reaches the writer.
        self.received[stream] += chunk.len() as u64;
        if self.received[stream] > MAX_FILE_BYTES {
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
            // A panic would end the thread that carries the stream to the caller.
            let Ok(clean) = catch_unwind(AssertUnwindSafe(|| step(&mut scrubbers[stream]))) else {
                return self.write(|_| Err(io::Error::other("the search for secrets failed")));
            };
            let removals = scrubbers[stream].take_removals();
            self.note_removed(removals.into_iter().map(|removal| removal.what));
            self.write(|writer| writer.bytes(stream, &clean));
        }
    }

    fn note_removed(&mut self, removed: impl IntoIterator<Item = Cow<'static, str>>) {
        for what in removed.into_iter().map(String::from) {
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
