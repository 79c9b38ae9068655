//! `ompkit shrink`: cuts a recording down to what a command needs to fail on it in the same way.

mod failure;
mod search;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use fake_omp::shared::recording::{self, Recording, Stream};

use crate::commands::run::{self, StandIn};
use crate::host::excerpt::excerpt;
use crate::host::process::{self, Exit, Output};
use crate::host::sandbox::scratch;
pub use failure::{Sameness, Symptom};
use search::Search;

const CANDIDATE: &str = "candidate";

/// What the command reads if the recording has no stdin.
const PROMPT: &[u8] = b"Say hello.\n";

/// A smaller recording may make the command hang. It is given this many times as long as the whole
/// one took, and never less than the floor.
const PATIENCE: u32 = 10;
const PATIENCE_FLOOR: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the command passes on this recording; shrink needs one that exits non-zero on it")]
    Passes,
    #[error("the command's output does not match the pattern; it said:\n{0}")]
    NoMatch(String),
    #[error("the command does not fail the same way twice: first {0}, then not")]
    Unsteady(String),
    #[error(
        "the command fails the same way when omp prints nothing: {0}\n\
         Either omp's exit status is all that it takes, or the command does not run omp from PATH \
         or read {{}}, or its failures look alike and need a --match"
    )]
    AlwaysFails(String),
}

/// A command that fails on a recording.
pub struct Subject {
    /// It replays the candidate in `folder`.
    stand_in: StandIn,
    folder: tempfile::TempDir,
    command: Vec<OsString>,
    stdin: Vec<u8>,
    limit: Duration,
}

/// How much a recording prints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub lines: usize,
    pub bytes: usize,
}

impl Size {
    pub fn of(recording: &Recording) -> Self {
        let output = [Stream::Stdout, Stream::Stderr].map(|stream| &recording.bytes[stream]);
        Self {
            lines: output
                .iter()
                .map(|bytes| recording::lines(bytes).count())
                .sum(),
            bytes: output.iter().map(|bytes| bytes.len()).sum(),
        }
    }
}

impl Subject {
    /// `{}` in the command stands for the candidate: its stream if `is_bare`, or else its folder.
    pub fn new(
        ompkit: &Path,
        command: &[OsString],
        recording: &Recording,
        is_bare: bool,
        limit: Duration,
    ) -> io::Result<Self> {
        let folder = scratch()?;
        let mut candidate = folder.path().join(CANDIDATE);
        let setup = run::Options {
            variables: Some(vec![("FAKE_OMP_REPLAY", candidate.clone().into())]),
            ..run::Options::default()
        };
        let stand_in = StandIn::write(&folder.path().join("bin"), ompkit, setup)?;
        candidate.extend(is_bare.then_some(Stream::Stdout.file_name(false)));
        let fill = |word: &OsString| match word.to_str() {
            Some("{}") => candidate.clone().into(),
            Some(word) if word.starts_with("{}/") => candidate.join(&word[3..]).into(),
            _ => word.clone(),
        };
        let stdin = &recording.bytes[Stream::Stdin][..];
        Ok(Self {
            command: command.iter().map(fill).collect(),
            stdin: if stdin.is_empty() { PROMPT } else { stdin }.to_vec(),
            stand_in,
            folder,
            limit,
        })
    }

    /// Finds out how it fails on the whole recording, and that the recording is why.
    pub async fn study(&mut self, whole: &Recording, sameness: Sameness) -> Result<Symptom, Error> {
        let first = self.run(whole).await?;
        if first.exit == Ok(Exit::Code(0)) {
            return Err(Error::Passes);
        }
        // The second run is the one timed, because the first may have compiled something.
        let started = Instant::now();
        let second = self.run(whole).await?;
        let failure = Symptom::new(&first, &second, sameness);
        if !failure.is_in(&first) {
            let said = String::from_utf8_lossy(&first.stdout) + &*first.stderr;
            return Err(Error::NoMatch(excerpt(said.trim())));
        }
        if !failure.is_in(&second) {
            return Err(Error::Unsteady(failure.to_string()));
        }
        if !failure.is_timeout() {
            self.limit = self
                .limit
                .min(PATIENCE_FLOOR.max(started.elapsed() * PATIENCE));
        }
        let mut silent = whole.clone();
        for stream in [Stream::Stdout, Stream::Stderr] {
            silent = silent.without(stream, std::slice::from_ref(&(0..usize::MAX)));
        }
        if whole.is_acp() {
            // The client would wait for a response until its time was up.
            silent = whole.ending_after(0);
        }
        if failure.is_in(&self.run(&silent).await?) {
            return Err(Error::AlwaysFails(failure.to_string()));
        }
        Ok(failure)
    }

    /// Makes `best` smaller step by step; it is sound whenever this is dropped. After each run
    /// `progress` is told the new size, if there is one.
    pub async fn shrink(
        &self,
        best: &mut Recording,
        failure: &Symptom,
        mut progress: impl FnMut(Option<Size>),
    ) -> io::Result<()> {
        let still_fails = async |candidate: &Recording| {
            let fails = failure.is_in(&self.run(candidate).await?);
            progress(fails.then(|| Size::of(candidate)));
            Ok(fails)
        };
        Search { best, still_fails }.run().await
    }

    async fn run(&self, candidate: &Recording) -> io::Result<Output> {
        let folder = self.folder.path().join(CANDIDATE);
        if folder.exists() {
            std::fs::remove_dir_all(&folder)?;
        }
        candidate.save(&folder)?;
        let (program, args) = self
            .command
            .split_first()
            .ok_or(io::ErrorKind::InvalidInput)?;
        let command = self.stand_in.command(program, args)?;
        process::run(command, &self.stdin, self.limit).await
    }
}
