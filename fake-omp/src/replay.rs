//! `FAKE_OMP_REPLAY`: gives a recording back in place of a scenario.

mod acp;
mod conversation;
mod cues;
mod difference;
mod folder;
mod index;
mod likeness;
mod messages;
mod order;
mod player;
mod questions;
mod rpc;
mod setup;
#[cfg(test)]
mod tests;
mod volatile;

use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ompkit_protocol::text::inert_line;
use ompkit_protocol::{file, process};

use crate::shared::argv::CommandLine;
use crate::shared::exit::EarlyExit;
use crate::shared::mask::Masker;
use crate::shared::os::variable;
use crate::shared::recording::{self, Event, LoadError, Recording, Stream, reenact};
use crate::shared::trace::Traced;
use conversation::CallChoice;
use cues::ClientLine;
use folder::RecordingsFolder;
use index::Index;

pub use setup::Setup;
pub use volatile::outline;

/// Holds what `ompkit run --replay` was given. Only that is replayed strictly, and not a recording
/// that a test brings itself or that `ompkit shrink` tries.
pub const RUN_VARIABLE: &str = "OMPKIT_RUN_REPLAY";

const PACE_VARIABLE: &str = "FAKE_OMP_REPLAY_PACE";

/// How much of a prompt or a command a message shows.
const QUOTED_CHARS: usize = 200;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("FAKE_OMP_REPLAY: {0}")]
    Load(#[from] LoadError),
    #[error("{PACE_VARIABLE} is {0:?}; use instant, recorded, or a speed such as 10")]
    Pace(String),
    #[error("FAKE_OMP_REPLAY: {}: it holds {count} recording{}, and none is of this call{details}", folder.display(), crate::shared::words::plural(*count))]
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
    #[error("{0}")]
    Scenario(String),
    #[error("replay mismatch: {why}")]
    Mismatch {
        why: String,
        /// The client's message that does not fit. None where the client sent too few.
        command: Option<Box<ClientLine>>,
    },
    #[error(
        "FAKE_OMP_REPLAY: omp's request {0} holds masked text, which a client must not write or run; \
         record the call with --keep-tool-output, and with no secret of the environment in it"
    )]
    MaskedRequest(String),
    #[error("replay cannot go on: {0}")]
    Io(#[from] io::Error),
}

impl Error {
    fn mismatch(why: String, command: Option<&ClientLine>) -> Self {
        let command = command.cloned().map(Box::new);
        Self::Mismatch { why, command }
    }
}

/// What becomes of a call that differs from its recording.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Strictness {
    /// It is played where it can be, so that a recorded bug can be tried with any prompt.
    Lenient,
    /// It is refused: a test that passes must have made the calls that were recorded.
    Strict,
}

impl Strictness {
    /// Deals with a message that differs from the recorded one.
    fn differs(self, why: String, got: &ClientLine, stderr: &mut dyn Write) -> Result<(), Error> {
        if self == Self::Strict {
            return Err(Error::mismatch(why, Some(got)));
        }
        note(&why, stderr);
        Ok(())
    }
}

/// Replays `source`. `None` leaves a `--version` or `--help` that it does not hold to the fake.
pub(crate) fn run(source: &Path, args: &[OsString]) -> Result<Option<ExitCode>, EarlyExit> {
    let args: Vec<String> = args.iter().map(|arg| arg.display().to_string()).collect();
    match replay(source, &args) {
        Ok(ending) => Ok(ending.map(reenact)),
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            Ok(Some(ExitCode::FAILURE))
        }
        Err(error) => Err(EarlyExit::fake(error)),
    }
}

fn replay(source: &Path, args: &[String]) -> Result<Option<process::Exit>, Error> {
    let speed = speed(&std::env::var(PACE_VARIABLE).unwrap_or_default())?;
    let strictness = match variable(RUN_VARIABLE) {
        Some(runs) if Path::new(&runs) == source => Strictness::Strict,
        _ => Strictness::Lenient,
    };
    // The standard handle would split a chunk at its last line feed.
    let mut stdout = Traced(Stream::Stdout, crate::shared::os::unbuffered_stdout()?);
    let mut input = Traced(Stream::Stdin, io::stdin().lock());
    let (is_terminal, mut prompt) = (input.1.is_terminal(), Vec::new());
    let is_indexed = strictness == Strictness::Strict
        && question(args).is_none()
        && !recording::is_recording(source);
    let index = is_indexed.then(|| Index::of(source)).transpose()?.flatten();
    let read_prompt = || {
        if !is_terminal {
            prompt = file::read_all(&mut input, recording::MAX_FILE_BYTES)?;
        }
        Ok(String::from_utf8_lossy(&prompt).into())
    };
    let names = index
        .as_ref()
        .map(|it| it.candidates(args, read_prompt))
        .transpose()?;
    let mut input = prompt.as_slice().chain(input);
    let choice: CallChoice =
        match RecordingsFolder::open(source, strictness, &names.unwrap_or_default())? {
            Some(folder) => {
                let stdin = (!is_terminal).then_some(&mut input as &mut dyn BufRead);
                folder.choose(args, stdin, &mut stdout, &mut stderr())?
            }
            None => Recording::load(source)?.into(),
        };
    drop(input);
    let recording = &choice.recording;
    if let Some(asked) =
        question(args).filter(|_| question(args) != question(&recording.header.args))
    {
        let Some(version) = recording.omp_version().filter(|_| asked == "version") else {
            return Ok(None);
        };
        writeln!(stdout, "{version}")?;
        return Ok(Some(process::Exit::Code(0)));
    }
    if !recording.is_conversation() && !io::stdin().is_terminal() {
        let drain = || io::copy(&mut stdin(), &mut io::sink());
        // Without arguments it is a person at a shell, who has no prompt to send.
        if !args.is_empty() && question(args).is_none() && waited_for_stdin(recording) {
            drain()?;
        } else {
            std::thread::spawn(drain);
        }
    }
    let stdin = &mut io::BufReader::new(stdin());
    let ending = choice.play(speed, strictness, stdin, &mut stdout, &mut stderr())?;
    Ok(Some(ending))
}

fn stdin() -> impl Read {
    Traced(Stream::Stdin, io::stdin())
}

fn stderr() -> impl Write {
    Traced(Stream::Stderr, io::stderr())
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

/// Tells of a difference that is no reason to stop.
fn note(text: &str, stderr: &mut dyn Write) {
    let _ = writeln!(stderr, "fake-omp: replay: {}", inert_line(text));
}

/// The start of a text, on one line and without its secrets.
fn clip(text: &str) -> String {
    let (start, is_cut) = Masker::default().start(text, QUOTED_CHARS);
    format!("{}{}", inert_line(&start), if is_cut { "…" } else { "" })
}

fn quote(text: &str) -> String {
    match text.trim_end() {
        "" => "nothing".into(),
        text => format!("`{}`", clip(text)),
    }
}

/// The flag that makes a call a question about omp and not a turn.
fn question(args: &[String]) -> Option<&'static str> {
    let flags = CommandLine::of_recording(args).flags;
    let mut names = flags.into_iter().map(|(name, _)| name);
    names.find(|name| ["version", "help"].contains(name))
}

/// Whether omp printed nothing before its stdin was closed.
fn waited_for_stdin(recording: &Recording) -> bool {
    let printed =
        |event: &Event| matches!(event, Event::Chunk { stream, .. } if *stream == Stream::Stdout);
    let mut before = recording.events().take_while(|event| !printed(event));
    before.any(|event| *event == Event::StdinClosed)
}

/// For fuzzing: reads recordings from `input`, and plays each to nobody, against its own stdin.
#[cfg(feature = "fuzz")]
pub fn fuzz(input: &[u8]) {
    for recording in crate::shared::recording::from_fuzz_input(input) {
        assert_eq!(recording.without(Stream::Stdout, &[]), recording);
        let stdin = &recording.bytes[Stream::Stdin];
        let _ = conversation::rehearsal(&recording, Strictness::Lenient, stdin);
    }
}
