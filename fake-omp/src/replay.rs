//! `FAKE_OMP_REPLAY`: gives a recording back in place of a scenario.

mod cues;
mod rpc;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ompkit_protocol::text::inert;

use crate::recording::{self, Ending, Event, LoadError, Recording, Stream};

const PACE_VARIABLE: &str = "FAKE_OMP_REPLAY_PACE";

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("FAKE_OMP_REPLAY: {0}")]
    Load(#[from] LoadError),
    #[error("{PACE_VARIABLE} is {0:?}; use instant, recorded, or a speed such as 10")]
    Pace(String),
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
        Err(error) => {
            let _ = writeln!(io::stderr(), "fake-omp: {}", inert(&error.to_string()));
            Some(ExitCode::from(2))
        }
    }
}

fn replay(source: &Path, args: &[String]) -> Result<Option<Ending>, Error> {
    let speed = speed(&std::env::var(PACE_VARIABLE).unwrap_or_default())?;
    let recording = choose(source, args)?;
    if let Some(asked) =
        question(args).filter(|_| question(args) != question(&recording.header.args))
    {
        let Some(version) = recording.omp_version().filter(|_| asked == "--version") else {
            return Ok(None);
        };
        writeln!(io::stdout(), "{version}")?;
        return Ok(Some(Ending::Code(0)));
    }
    if !recording.is_rpc() && !io::stdin().is_terminal() {
        let drain = || io::copy(&mut io::stdin(), &mut io::sink());
        // Without arguments it is a person at a shell, who has no prompt to send.
        if !args.is_empty() && question(args).is_none() && waited_for_stdin(&recording) {
            drain()?;
        } else {
            std::thread::spawn(drain);
        }
    }
    let stdin = &mut io::BufReader::new(io::stdin());
    // The standard handle would split a chunk at its last line feed.
    let stdout = &mut File::from(io::stdout().as_fd().try_clone_to_owned()?);
    play(&recording, speed, stdin, stdout, &mut io::stderr())?;
    Ok(Some(recording.ending_seen()))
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

/// In a folder of several calls, the arguments pick one.
fn choose(source: &Path, args: &[String]) -> Result<Recording, LoadError> {
    Recording::load(source).or_else(|error| {
        let calls = recording::calls(source);
        let mut alike = (calls.iter().flat_map(|call| Recording::load(call)))
            .filter(|call| call.header.args == args);
        match (alike.next(), alike.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), _) if question(args).is_some() => Ok(first),
            _ => Err(error),
        }
    })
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

fn play(
    recording: &Recording,
    speed: Option<f64>,
    stdin: &mut dyn BufRead,
    stdout: &mut dyn Write,
    stderr: &mut dyn Write,
) -> Result<(), Error> {
    let mut talk = recording.is_rpc().then(|| rpc::Talk::new(recording));
    let mut clock = Clock {
        speed,
        base: (Instant::now(), 0),
    };
    for (entry, chunk) in recording.timeline() {
        match (chunk, &mut talk) {
            (Some((Stream::Stdout, place)), Some(talk)) => {
                clock.wait_until(entry.us);
                if talk.print(place, stdin, stdout, stderr)? {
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
    talk.map_or(Ok(()), |talk| talk.finish(stdin, stdout, stderr))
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
pub(crate) fn rehearse(recording: &Recording) {
    let stdin = &mut &recording.bytes[Stream::Stdin][..];
    let _ = play(recording, None, stdin, &mut io::sink(), &mut io::sink());
}
