//! Takes what happens, scrubs it and saves it. Its failure is never omp's: it stops and says why.

use std::borrow::Cow;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use fake_omp::shared::mask::{KnownValues, Scope, Scrubber, mask_args, scrub_words};
use fake_omp::shared::recording::{
    Event, Header, MAX_FILE_BYTES, Masked, PerStream, Stream, TimedEvent, ToolText, VERSION, Writer,
};

use super::Options;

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
    pub(super) fn create(folder: &Path, options: &Options) -> io::Result<Self> {
        let (mut played, supplied) = options.played.clone().unzip();
        let command = options.command.iter().map(|word| word.to_string_lossy());
        let mut words: Vec<String> = command.map(String::from).collect();
        let known = KnownValues::new(std::env::vars_os()).sparing(&supplied.unwrap_or_default());
        known.learn_flags(&words);
        let known = Arc::new(known);
        let (masked, tool_text) = match options.scope {
            None => (Masked::Nothing, ToolText::Kept),
            Some(Scope::Prose) => (Masked::Prose, ToolText::Masked),
            Some(Scope::Tools) => (Masked::Secrets, ToolText::Masked),
            Some(_) => (Masked::Secrets, ToolText::Kept),
        };
        let mut removed = Vec::new();
        if let Some(scope) = options.scope {
            let files = played.as_mut().map(|played| &mut played.files[..]);
            for texts in [&mut words[..], files.unwrap_or_default()] {
                let removals = scrub_words(texts, &known, scope);
                removed.extend(removals.into_iter().map(|removal| removal.what));
            }
        }
        let mut program = words.remove(0);
        if masked == Masked::Prose {
            program.drain(..program.rfind('/').map_or(0, |slash| slash + 1));
            mask_args(&mut words);
            removed.push("all prose".into());
        }
        let header = Header {
            version: VERSION,
            program,
            args: words,
            masked,
            tool_text: Some(tool_text),
            played,
        };
        let scrubbers = |scope| {
            PerStream(Stream::ALL.map(|stream| {
                let has_frames = stream.has_frames(header.is_conversation());
                Scrubber::new(Arc::clone(&known), has_frames, scope)
            }))
        };
        let mut saver = Self {
            writer: Ok(Writer::create(folder, &header)?),
            scrubbers: options.scope.map(scrubbers),
            received: PerStream::default(),
            started: Instant::now(),
            removed: Vec::new(),
        };
        saver.note_removed(removed);
        Ok(saver)
    }

    pub(super) fn event(&mut self, event: Event) {
        let us = self.started.elapsed().as_micros() as u64;
        self.write(|writer| writer.entries(&[TimedEvent { us, event }]));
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
