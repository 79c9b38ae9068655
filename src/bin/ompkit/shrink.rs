//! `ompkit shrink`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fake_omp::shared::recording::{Recording, Stream};
use ompkit_harness::commands::shrink::{Sameness, Size, Subject};
use ompkit_harness::host::process::{Orphanage, interruptible};

use crate::output;

/// Where there is no terminal to redraw, progress is a line this often.
const LOG_EVERY: Duration = Duration::from_secs(2);

/// Cut a recording down to what a command needs to fail on it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    ompkit shrink bug -o tests/bug -- python3 driver.py\n  \
    ompkit shrink pasted.jsonl --match KeyError -- ./parse {}\n\n\
    The command gets the recorded stdin, and the fake first on PATH as omp, replaying each \
    candidate. An argument {} is the candidate's path.")]
pub(crate) struct Args {
    /// A recording's folder, or a bare stream
    recording: PathBuf,
    /// Where the result goes: a new folder, or a bare stream if it ends in .jsonl [default: beside
    /// the recording, with .min in its name]
    #[arg(short, long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// The same failure is one with this regular expression in stdout or stderr
    #[arg(long = "match", value_name = "REGEX", value_parser = Sameness::matching)]
    pattern: Option<Sameness>,
    /// The same failure is any with the same exit status
    #[arg(long, conflicts_with = "pattern")]
    status_only: bool,
    /// How long one run may take. A hang is a failure too
    #[arg(long, value_name = "TIME", default_value = "5m")]
    timeout: humantime::Duration,
    /// The command that fails, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut best = Recording::load(&args.recording)?;
    let is_bare = !args.recording.is_dir();
    let out = match args.out {
        Some(out) => out,
        None if is_bare => args.recording.with_extension("min.jsonl"),
        None => dunce::canonicalize(&args.recording)?.with_added_extension("min"),
    };
    let is_free = !out.exists() || out.read_dir().is_ok_and(|mut dir| dir.next().is_none());
    ensure!(
        is_free,
        "{} exists; remove it, or name another with -o",
        out.display()
    );
    // Found out now, and not after a long search.
    let cannot_write = || format!("cannot write {}", out.display());
    let parent = out.ancestors().skip(1).find(|folder| folder.exists());
    tempfile::tempfile_in(parent.unwrap_or(".".as_ref())).with_context(cannot_write)?;
    let sameness = if args.status_only {
        Sameness::Status
    } else {
        args.pattern.unwrap_or(Sameness::Message)
    };
    let ompkit = std::env::current_exe()?;
    let mut subject = Subject::new(&ompkit, &args.command, &best, is_bare, args.timeout.into())?;
    let whole = Size::of(&best);

    let _orphans = Orphanage::open();
    let spinner = indicatif::ProgressBar::new_spinner();
    let (mut runs, mut size, mut logged) = (0, whole, Instant::now());
    let progress = |smaller: Option<Size>| {
        (runs, size) = (runs + 1, smaller.unwrap_or(size));
        spinner.set_message(format!("run {runs}: {}", words(size)));
        if spinner.is_hidden() && (runs == 1 || logged.elapsed() > LOG_EVERY) {
            output::say(spinner.message());
            logged = Instant::now();
        }
    };
    let work = async {
        let failure = subject.study(&best, sameness).await?;
        output::say(format_args!("Keeping this failure: {failure}"));
        spinner.enable_steady_tick(Duration::from_millis(200));
        anyhow::Ok(subject.shrink(&mut best, &failure, progress).await?)
    };
    let ended = output::block_on(async { Ok(interruptible(work).await?) });
    spinner.finish_and_clear();
    let ended = ended?;
    // What a long search has found is kept, however it ended.
    let is_done = matches!(ended, Ok(Ok(())));
    if is_done || size != whole {
        save(&best, &out).with_context(cannot_write)?;
        let (whole, size) = (words(whole), words(size));
        output::say(format_args!("From {whole} to {size}, in {runs} runs."));
        if !is_done {
            output::say("Stopped early. Shrink the result to go on.");
        }
        output::result([out.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    }
    match ended {
        Ok(done) => done.map(|()| ExitCode::SUCCESS),
        Err(interrupted) => Ok(ExitCode::from(interrupted)),
    }
}

/// Each form is written beside its place and then moved, since a part of one would also replay.
fn save(recording: &Recording, out: &Path) -> anyhow::Result<()> {
    let out = std::path::absolute(out)?;
    let parent = out.parent().unwrap_or(&out);
    fs::create_dir_all(parent)?;
    let draft = tempfile::tempdir_in(parent)?;
    let (folder, stream) = (draft.path().join("folder"), draft.path().join("stream"));
    recording.save(&folder)?;
    if out.extension().is_none_or(|extension| extension != "jsonl") {
        return Ok(fs::rename(folder, out)?);
    }
    fs::write(&stream, &recording.bytes[Stream::Stdout])?;
    fs::rename(stream, &out)?;
    let alike = |bare: Recording| {
        bare.ending() == recording.ending()
            && [Stream::Stdout, Stream::Stderr]
                .iter()
                .all(|&each| bare.bytes[each] == recording.bytes[each])
    };
    if !Recording::load(&out).is_ok_and(alike) {
        let beside = out.with_extension("");
        fs::rename(folder, &beside)?;
        output::say(format_args!(
            "warning: a bare stream does not replay all of this; use the folder {}",
            beside.display()
        ));
    }
    Ok(())
}

fn words(size: Size) -> String {
    let plural = if size.lines == 1 { "" } else { "s" };
    format!("{} line{plural} ({} bytes)", size.lines, size.bytes)
}
