//! `FAKE_OMP_REPLAY`: gives a recording back in place of a scenario.

mod acp;
mod cues;
mod folder;
mod likeness;
mod order;
mod rpc;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ompkit_protocol::text::inert_line;

use crate::recording::{Ending, Event, LoadError, Recording, Stream};
use crate::trace::{Stream as Standard, Traced};
use folder::{Choice, Folder};

const PACE_VARIABLE: &str = "FAKE_OMP_REPLAY_PACE";

/// How much of a prompt or a command a message shows.
const QUOTED_CHARS: usize = 200;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("FAKE_OMP_REPLAY: {0}")]
    Load(#[from] LoadError),
    #[error("{PACE_VARIABLE} is {0:?}; use instant, recorded, or a speed such as 10")]
    Pace(String),
    #[error("FAKE_OMP_REPLAY: {}: it holds {count} recordings, and none is of this call{details}", folder.display())]
    NoSuchCall {
        folder: PathBuf,
        count: usize,
        details: String,
    },
    #[error(
        "FAKE_OMP_REPLAY: {}: every recording of this call ({calls}) has been replayed; to start \
         again, give FAKE_OMP_HOME a new folder",
        folder.display()
    )]
    UsedUp { folder: PathBuf, calls: String },
    #[error(
        "cannot keep the order of equal calls: {0}; set FAKE_OMP_HOME to a folder that can be written"
    )]
    Order(io::Error),
    #[error("replay mismatch: {0}")]
    Mismatch(String),
    #[error("replay cannot go on: {0}")]
    Io(#[from] io::Error),
}

/// Replays `source`. `None` leaves a `--version` or `--help` that it does not hold to the fake.
pub(crate) fn run(source: &Path, args: &[OsString]) -> Option<ExitCode> {
    let args: Vec<String> = args.iter().map(|arg| arg.display().to_string()).collect();
    match replay(source, &args) {
        Ok(ending) => ending.map(Ending::reenact),
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            Some(ExitCode::FAILURE)
        }
        Err(error) => Some(crate::exit::Exit::fake(error).report()),
    }
}

fn replay(source: &Path, args: &[String]) -> Result<Option<Ending>, Error> {
    let speed = speed(&std::env::var(PACE_VARIABLE).unwrap_or_default())?;
    // The standard handle would split a chunk at its last line feed.
    let mut stdout = Traced(Standard::Stdout, crate::os::unbuffered_stdout()?);
    let Choice {
        recording,
        commands_read,
        lines_printed,
    } = match Folder::open(source) {
        Some(folder) => {
            let mut stdin = Traced(Standard::Stdin, io::stdin().lock());
            let stdin = (!stdin.1.is_terminal()).then_some(&mut stdin as &mut dyn BufRead);
            folder.choose(args, stdin, &mut stdout, &mut stderr())?
        }
        None => Recording::load(source)?.into(),
    };
    if let Some(asked) =
        question(args).filter(|_| question(args) != question(&recording.header.args))
    {
        let Some(version) = recording.omp_version().filter(|_| asked == "--version") else {
            return Ok(None);
        };
        writeln!(stdout, "{version}")?;
        return Ok(Some(Ending::Code(0)));
    }
    if !recording.is_conversation() && !io::stdin().is_terminal() {
        let drain = || io::copy(&mut stdin(), &mut io::sink());
        // Without arguments it is a person at a shell, who has no prompt to send.
        if !args.is_empty() && question(args).is_none() && waited_for_stdin(&recording) {
            drain()?;
        } else {
            std::thread::spawn(drain);
        }
    }
    let stdin = &mut io::BufReader::new((&commands_read[..]).chain(stdin()));
    let stdout = &mut SkipLines {
        lines: lines_printed,
        out: stdout,
    };
    play(&recording, speed, stdin, stdout, &mut stderr())?;
    Ok(Some(recording.ending_seen()))
}

fn stdin() -> impl Read {
    Traced(Standard::Stdin, io::stdin())
}

fn stderr() -> impl Write {
    Traced(Standard::Stderr, io::stderr())
}

/// `None` is as fast as possible.
fn speed(pace: &str) -> Result<Option<f64>, Error> {
    match (pace, pace.parse()) {
        ("" | "instant", _) => Ok(None),
        ("recorded", _) => Ok(Some(1.0)),
        (_, Ok(speed @ 0.001..)) => Ok(Some(speed)),
        _ => Err(Error::Pace(pace.to_owned())),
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

/// Tells of a difference that is no reason to stop.
fn note(text: &str, stderr: &mut dyn Write) {
    let _ = writeln!(stderr, "fake-omp: replay: {}", inert_line(text));
}

/// The start of a text, on one line.
fn clip(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", inert_line(&text[..end])),
        None => inert_line(text).into(),
    }
}

fn quote(text: &str) -> String {
    match text.trim_end() {
        "" => "nothing".into(),
        text => format!("`{}`", clip(text)),
    }
}

/// The flag that makes a call a question about omp and not a turn.
fn question(args: &[String]) -> Option<&'static str> {
    let mut flags = args.iter().take_while(|arg| *arg != "--");
    flags.find_map(|arg| match arg.as_str() {
        "--version" | "-v" => Some("--version"),
        "--help" | "-h" => Some("--help"),
        _ => None,
    })
}

/// Whether omp printed nothing before its stdin was closed.
fn waited_for_stdin(recording: &Recording) -> bool {
    let printed =
        |event: &Event| matches!(event, Event::Chunk { stream, .. } if *stream == Stream::Stdout);
    let mut before = recording.events().take_while(|event| !printed(event));
    before.any(|event| *event == Event::StdinClosed)
}

/// Gives back the stdout of a mode in which omp waits for its client.
trait Player {
    /// Prints one recorded chunk, and tells whether it had to wait for the caller.
    fn print(
        &mut self,
        chunk: Range<usize>,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<bool, Error>;

    /// Takes what the client sent after the last output, and waits for stdin to close if omp did.
    fn finish(
        &mut self,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<(), Error>;
}

fn play(
    recording: &Recording,
    speed: Option<f64>,
    stdin: &mut dyn BufRead,
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
) -> Result<(), Error> {
    let mut player: Option<Box<dyn Player>> = match recording.is_conversation() {
        true if recording.is_acp() => Some(Box::new(acp::AcpPlayer::new(recording))),
        true => Some(Box::new(rpc::RpcPlayer::new(recording))),
        false => None,
    };
    let mut clock = Clock {
        speed,
        base: (Instant::now(), 0),
    };
    for (entry, chunk) in recording.timeline() {
        match (chunk, &mut player) {
            (Some((Stream::Stdout, place)), Some(player)) => {
                clock.wait_until(entry.us);
                if player.print(place, stdin, stdout, stderr)? {
                    clock.base = (Instant::now(), entry.us);
                }
            }
            (Some((Stream::Stdin, _)), _) => {}
            (Some((stream, place)), _) => {
                clock.wait_until(entry.us);
                let out: &mut dyn Write = match stream {
                    Stream::Stdout => stdout,
                    _ => stderr,
                };
                out.write_all(&recording.bytes[stream][place])?;
            }
            (None, _) if matches!(entry.event, Event::Exited { .. } | Event::Killed { .. }) => {
                clock.wait_until(entry.us);
            }
            (None, _) => {}
        }
    }
    player.map_or(Ok(()), |mut player| player.finish(stdin, stdout, stderr))
}

struct Clock {
    speed: Option<f64>,
    /// A moment of this run, and the recorded time that it stands for. Time spent waiting for the
    /// caller moves it, so that what follows keeps its pace.
    base: (Instant, u64),
}

impl Clock {
    fn wait_until(&self, us: u64) {
        if let Some(speed) = self.speed {
            let due = Duration::from_micros(us.saturating_sub(self.base.1)).div_f64(speed);
            std::thread::sleep(due.saturating_sub(self.base.0.elapsed()));
        }
    }
}

/// For fuzzing: plays a recording to nobody, against its own stdin.
#[cfg(feature = "fuzz")]
pub(crate) fn rehearse(recording: &Recording) {
    let stdin = &mut &recording.bytes[Stream::Stdin][..];
    let _ = play(recording, None, stdin, &mut io::sink(), &mut io::sink());
}
