//! Gives back a recording's output at its pace. In RPC and ACP mode the output waits for the client's
//! message that came before it, and a [`Dialect`] matches those messages.

use std::io::{BufRead, Write};
use std::time::{Duration, Instant};

use super::acp::Acp;
use super::cues::ClientLine;
use super::messages::read_command;
use super::rpc::Rpc;
use super::{Error, Strictness};
use crate::shared::recording::{Event, Recording, Stream};

/// What differs between the modes in which omp waits for its client. A place is a byte of the
/// recorded stdout.
pub(super) trait Dialect {
    /// The place from which the output waits for the client's next message, if one is left.
    fn cue(&self) -> Option<usize>;

    /// Which message that is, and what it should be.
    fn awaited(&self) -> Option<String>;

    /// Matches a message with a recorded one, and learns the ids that the client has chosen.
    fn receive(
        &mut self,
        got: &ClientLine,
        place: usize,
        stderr: &mut dyn Write,
    ) -> Result<(), Error>;

    /// Adds the output from `place` on to `ready`, and gives the place that it has got to. That is past
    /// `end` only for a frame that must be changed.
    fn advance(
        &mut self,
        place: usize,
        end: usize,
        ready: &mut Vec<u8>,
        stderr: &mut dyn Write,
    ) -> Result<usize, Error>;

    /// Whether omp goes on reading after the last recorded message.
    fn reads_to_the_end(&self) -> bool;

    /// Whether the client may leave out the messages that no output follows.
    fn lets_client_leave(&self) -> bool;
}

/// `speed` is a multiple of the recorded pace, and `None` is as fast as possible.
pub(super) fn play(
    recording: &Recording,
    speed: Option<f64>,
    strictness: Strictness,
    stdin: &mut dyn BufRead,
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
) -> Result<(), Error> {
    let mut exchange = recording.is_conversation().then(|| Playback {
        dialect: if recording.is_acp() {
            Box::new(Acp::new(recording, strictness))
        } else {
            Box::new(Rpc::new(recording, strictness))
        },
        stdin,
        printed: 0,
    });
    let mut clock = Pacer {
        speed,
        base: (Instant::now(), 0),
    };
    for (entry, chunk) in recording.timeline() {
        let chunk = chunk.filter(|(stream, _)| *stream != Stream::Stdin);
        if chunk.is_some() || matches!(entry.event, Event::Exited { .. } | Event::Killed { .. }) {
            clock.wait_until(entry.us);
        }
        match (chunk, &mut exchange) {
            (Some((Stream::Stdout, place)), Some(exchange)) => {
                if exchange.print_until(place.end, stdout, stderr)? {
                    clock.base = (Instant::now(), entry.us);
                }
            }
            (Some((stream @ Stream::Stdout, place)), None) => {
                stdout.write_all(&recording.bytes[stream][place])?
            }
            (Some((stream, place)), _) => stderr.write_all(&recording.bytes[stream][place])?,
            (None, _) => {}
        }
    }
    exchange.map_or(Ok(()), |exchange| exchange.finish(stderr))
}

/// The client's messages and the recorded stdout, taken in turns.
struct Playback<'a> {
    dialect: Box<dyn Dialect + 'a>,
    stdin: &'a mut dyn BufRead,
    /// The place in stdout up to which it has been printed.
    printed: usize,
}

impl Playback<'_> {
    /// Prints one recorded chunk, and tells whether it had to wait for the client.
    fn print_until(
        &mut self,
        end: usize,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<bool, Error> {
        let (mut ready, mut has_waited) = (Vec::new(), false);
        while self.printed < end {
            if self.dialect.cue().is_some_and(|cue| cue <= self.printed) {
                stdout.write_all(&std::mem::take(&mut ready))?;
                let got = read_command(self.stdin)?.ok_or_else(|| self.ended_early())?;
                self.dialect.receive(&got, self.printed, stderr)?;
                has_waited = true;
            } else {
                self.printed = self
                    .dialect
                    .advance(self.printed, end, &mut ready, stderr)?;
            }
        }
        stdout.write_all(&ready)?;
        Ok(has_waited)
    }

    /// Takes what the client sent after the last output, and waits for stdin to close if omp did.
    fn finish(mut self, stderr: &mut dyn Write) -> Result<(), Error> {
        let reads_to_the_end = self.dialect.reads_to_the_end();
        while (reads_to_the_end || self.dialect.cue().is_some())
            && let Some(got) = read_command(self.stdin)?
        {
            self.dialect.receive(&got, self.printed, stderr)?;
        }
        if self.dialect.cue().is_some() && !self.dialect.lets_client_leave() {
            return Err(self.ended_early());
        }
        Ok(())
    }

    fn ended_early(&self) -> Error {
        let awaited = self.dialect.awaited().unwrap_or_default();
        Error::mismatch(format!("{awaited}, but stdin ended"), None)
    }
}

struct Pacer {
    speed: Option<f64>,
    /// A moment of this run, and the recorded time that it stands for. Time spent waiting for the
    /// caller moves it, so that what follows keeps its pace.
    base: (Instant, u64),
}

impl Pacer {
    fn wait_until(&self, us: u64) {
        if let Some(speed) = self.speed {
            let due = Duration::from_micros(us.saturating_sub(self.base.1)).div_f64(speed);
            std::thread::sleep(due.saturating_sub(self.base.0.elapsed()));
        }
    }
}
