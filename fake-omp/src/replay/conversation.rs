//! Replays a call, and goes on in another recording if the client turns out to be making that one.
//!
//! Sessions that differ in an early reply, as they do in `get_state`, must be chosen before the
//! prompt that tells them apart has come.

use std::io::{self, BufRead, Read, Write};

use ompkit_protocol::process::Exit;

use super::messages::{MAX_COMMAND_BYTES, answer_with_error};
use super::player::play;
use super::{Error, Strictness};
use crate::shared::recording::{Recording, lines};

/// The call to replay, and how far the choosing has got with it.
pub(super) struct CallChoice {
    pub(super) recording: Recording,
    /// The other sessions that fit as far as the client has got.
    pub(super) alternatives: Vec<Recording>,
    /// The client's commands that have been read.
    pub(super) commands_read: Vec<u8>,
    /// The lines of stdout that have been printed.
    pub(super) lines_printed: usize,
}

impl From<Recording> for CallChoice {
    fn from(recording: Recording) -> Self {
        Self {
            recording,
            alternatives: Vec::new(),
            commands_read: Vec::new(),
            lines_printed: 0,
        }
    }
}

impl CallChoice {
    pub(super) fn play(
        mut self,
        speed: Option<f64>,
        strictness: Strictness,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<Exit, Error> {
        let mut stdin = Rewindable {
            source: stdin,
            read: self.commands_read,
            at: 0,
            last_line: 0,
        };
        loop {
            let mut rest = SkipLines {
                lines: self.lines_printed,
                out: &mut *stdout,
            };
            let played = play(
                &self.recording,
                speed,
                strictness,
                &mut stdin,
                &mut rest,
                stderr,
            );
            let Err(error) = played else {
                return Ok(self.recording.ending_seen());
            };
            let Error::Mismatch { command, .. } = &error else {
                return Err(error);
            };
            let has_ended = command.is_none();
            let fits = |other: &Recording| match rehearsal(other, strictness, &stdin.read) {
                (Ok(()), _) => true,
                (Err(Error::Mismatch { command: None, .. }), _) => !has_ended,
                (Err(_), _) => false,
            };
            let Some(other) = self.alternatives.iter().position(fits) else {
                if let Some(command) = command {
                    answer_with_error(command, &error, stdout);
                }
                return Err(error);
            };
            self.recording = self.alternatives.remove(other);
            let (_, output) =
                rehearsal(&self.recording, strictness, &stdin.read[..stdin.last_line]);
            self.lines_printed = lines(&output).count();
            stdin.at = 0;
        }
    }
}

/// What a recording prints for a client that sends these commands and no more, and how it stops.
pub(super) fn rehearsal(
    recording: &Recording,
    strictness: Strictness,
    mut commands: &[u8],
) -> (Result<(), Error>, Vec<u8>) {
    let mut output = Vec::new();
    let played = play(
        recording,
        None,
        strictness,
        &mut commands,
        &mut output,
        &mut io::sink(),
    );
    (played, output)
}

/// Keeps the lines that are read through it, so that they can be read again.
struct Rewindable<'a> {
    source: &'a mut dyn BufRead,
    read: Vec<u8>,
    at: usize,
    /// Where the latest line from the source begins. At the source's end, that is an empty one.
    last_line: usize,
}

impl BufRead for Rewindable<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.at == self.read.len() {
            self.last_line = self.at;
            let mut source = (&mut *self.source).take(MAX_COMMAND_BYTES);
            source.read_until(b'\n', &mut self.read)?;
        }
        Ok(&self.read[self.at..])
    }

    fn consume(&mut self, amount: usize) {
        self.at += amount;
    }
}

impl Read for Rewindable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// Drops the first lines written to it, which were printed while the call was being chosen.
struct SkipLines<W> {
    lines: usize,
    out: W,
}

impl<W: Write> Write for SkipLines<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.lines == 0 {
            return self.out.write(bytes);
        }
        let line_feed = memchr::memchr(b'\n', bytes);
        self.lines -= usize::from(line_feed.is_some());
        Ok(line_feed.map_or(bytes.len(), |at| at + 1))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
