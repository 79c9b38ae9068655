//! `ompkit record`.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use fake_omp::shared::mask::{self, Masker, Scope};
use fake_omp::shared::recording::{self, Event, Masked, Recording, Stream};
use ompkit_harness::commands::record::{self, Options};
use ompkit_protocol::text::inert_line;

use crate::output;

/// Run omp unchanged, and save a scrubbed recording that FAKE_OMP_REPLAY gives back
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    ompkit record -o bug -- omp -p --mode=json < prompt.txt\n  \
    ompkit record --show bug\n  \
    ompkit record --stand-in bin -o calls && PATH=\"$PWD/bin:$PATH\" my-driver\n\n\
    It ends as omp ended, or with 2 if omp could not be started.")]
pub(crate) struct Args {
    /// The folder for the recording: a new or an empty one
    #[arg(short, long, value_name = "DIR", required_unless_present = "show")]
    out: Option<PathBuf>,
    /// Record into the next numbered subfolder of DIR, and run omp even if that fails
    #[arg(long)]
    each: bool,
    /// Write a script named omp into BIN that records each call, to put first on PATH
    #[arg(long, value_name = "BIN")]
    stand_in: Option<PathBuf>,
    /// Keep what tools were given, read, ran and printed, but for the secrets that a rule finds
    #[arg(long, conflicts_with = "mask_prose")]
    keep_tool_output: bool,
    /// Mask prompts and answers too, and keep only the structure
    #[arg(long)]
    mask_prose: bool,
    /// Mask nothing, not even secrets
    #[arg(long, conflicts_with = "mask_prose")]
    no_scrub: bool,
    /// Add nothing to omp's stderr, except to tell a terminal that recording failed
    #[arg(short, long)]
    quiet: bool,
    /// Describe a recording, or a folder of them, what was removed, and what still looks secret
    #[arg(long, value_name = "DIR", exclusive = true)]
    show: Option<PathBuf>,
    /// omp and its arguments. With --stand-in it defaults to the next omp on PATH
    #[arg(last = true, required_unless_present_any = ["show", "stand_in"])]
    command: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(path) = &args.show {
        return show(path);
    }
    let out = args.out.clone().context("give a folder with -o")?;
    if let Some(bin) = &args.stand_in {
        return stand_in(bin, &out, &args);
    }
    let scope = match (args.no_scrub, args.mask_prose, args.keep_tool_output) {
        (true, _, _) => None,
        (_, true, _) => Some(Scope::Prose),
        (_, _, true) => Some(Scope::Secrets),
        _ => Some(Scope::Tools),
    };
    let outcome = record::record(&Options {
        command: args.command,
        out,
        each: args.each,
        scope,
        played: None,
        version: None,
    })?;
    let (folder, is_watched) = (outcome.folder.display(), io::stderr().is_terminal());
    // A program that reads stderr gets omp's bytes alone, unless it asked for a recording in vain.
    match &outcome.saved {
        Err(error) if is_watched || !args.quiet => output::say(format_args!(
            "ompkit: the recording in {folder} is not whole: {error}"
        )),
        Ok(removed) if is_watched && !args.quiet => output::say(format_args!(
            "ompkit: recorded in {folder}; removed {}",
            list(removed, scope.is_some())
        )),
        _ => {}
    }
    Ok(record::reenact(outcome.ending))
}

fn stand_in(bin: &Path, out: &Path, args: &Args) -> anyhow::Result<ExitCode> {
    let (ompkit, out) = (std::env::current_exe()?, std::path::absolute(out)?);
    // The script may be run from any folder.
    let omp = match args.command.first() {
        Some(name) => std::path::absolute(record::find_real(name)?)?,
        None => "omp".into(),
    };
    let mut words = vec![ompkit.as_os_str()];
    words.extend(["record", "--each", "--quiet", "-o"].map(OsStr::new));
    words.push(out.as_os_str());
    words.extend(args.mask_prose.then_some(OsStr::new("--mask-prose")));
    words.extend(
        args.keep_tool_output
            .then_some(OsStr::new("--keep-tool-output")),
    );
    words.extend(args.no_scrub.then_some(OsStr::new("--no-scrub")));
    words.extend([OsStr::new("--"), omp.as_os_str()]);
    words.extend(args.command.iter().skip(1).map(OsString::as_os_str));
    let script = record::write_stand_in(bin, &words)
        .with_context(|| format!("cannot write a stand-in in {}", bin.display()))?;
    let folder = script.parent().unwrap_or(bin);
    // The script keeps quiet about a folder that it cannot use.
    std::fs::create_dir_all(&out).with_context(|| format!("cannot record in {}", out.display()))?;
    output::result([folder.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    output::say(format_args!(
        "Put that folder first on PATH, and each call of omp is recorded in {}.",
        out.display()
    ));
    Ok(ExitCode::SUCCESS)
}

fn show(path: &Path) -> anyhow::Result<ExitCode> {
    let mut paths = recording::calls(path);
    if paths.is_empty() {
        paths.push(path.to_owned());
    }
    for path in paths {
        let recording = Recording::load(&path)?;
        let header = &recording.header;
        let words = [std::slice::from_ref(&header.program), &header.args].concat();
        let words = Masker::of_command(&words).words(&words);
        let is_scrubbed = header.masked != Masked::Nothing;
        let removed = recording.events().filter_map(|event| match event {
            Event::Removed { what } => Some(what.clone()),
            _ => None,
        });
        let [stdin, stdout, stderr] = Stream::ALL.map(|stream| recording.bytes[stream].len());
        let seconds = recording.entries.last().map_or(0, |entry| entry.us) as f64 / 1e6;
        let ending = recording.ending().map(|ending| ending.to_string());
        let rows = [
            (
                "command",
                shlex::try_join(words.iter().map(String::as_str))?,
            ),
            (
                "version",
                recording.omp_version().unwrap_or("unknown").into(),
            ),
            (
                "bytes",
                format!("stdin {stdin}, stdout {stdout}, stderr {stderr}"),
            ),
            ("time", format!("{seconds:.1} s")),
            (
                "ended",
                ending.unwrap_or("unknown: the recorder was killed, or could write no more".into()),
            ),
            ("removed", list(&removed.collect::<Vec<_>>(), is_scrubbed)),
        ];
        let rows = rows.into_iter().chain(suspect_rows(&recording));
        let row = |(label, text): (&str, String)| format!("  {label:<8} {}\n", inert_line(&text));
        let rows: String = rows.map(row).collect();
        let name = path.to_string_lossy();
        output::result(format!("{}\n{rows}", inert_line(&name)))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A row for each place that still looks like a secret, or one that says that there is none.
fn suspect_rows(recording: &Recording) -> Vec<(&'static str, String)> {
    let suspects = mask::suspects(recording);
    let summary = match suspects.len() {
        0 => "nothing that looks like a secret".into(),
        1 => "1 place still looks like a secret:".into(),
        count => format!("{count} places still look like a secret:"),
    };
    let places = suspects.iter().map(|suspect| ("", suspect.to_string()));
    [("left", summary)].into_iter().chain(places).collect()
}

fn list(removed: &[String], is_scrubbed: bool) -> String {
    match removed {
        _ if !is_scrubbed => "nothing: it was not scrubbed".into(),
        [] => "nothing: no secret was found".into(),
        _ => removed.join(", "),
    }
}
