//! `ompkit run`.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ompkit_harness::commands::impact;
use ompkit_harness::commands::record::{Exit, reenact};
use ompkit_harness::commands::run::{
    COULD_NOT_RUN, Finished, Options, StandIn, holds_release, unless_stopped,
};
use ompkit_harness::host::target::install::{self, Release};
use ompkit_harness::host::target::{Source, Target};
use ompkit_protocol::columns;

use crate::output;

/// How long a target may take to answer `--version`.
const START_LIMIT: Duration = Duration::from_secs(180);

/// Run your own tests with an `omp` first on PATH: the fake, or real omp on the same scenarios
///
/// Each call of that omp reads FAKE_OMP_SCENARIO and the fake's other variables from its own
/// environment. No key is needed and no tokens are spent. On every player a scenario's commands are
/// staged and not run, and files change only in a workspace.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ompkit run -- pytest
  ompkit run --omp-version latest -- pytest
  ompkit run --omp-version 18.2.3 --replay tests/calls -- pytest
  ompkit run --omp-version 18.2.3 --record calls -- pytest && ompkit run --replay calls -- pytest

It ends as the command ends, or with several targets as the first that fails. Exit 2: it could not
run, a call could not be played, or no call reached the real omp or the replay that was asked for.
On real omp, a call that only the fake can play exits 77.")]
pub(crate) struct Args {
    /// Releases to install from npm and run on, one after the other: exact versions or `latest`
    #[arg(long, value_name = "VERSION", num_args = 1.., value_delimiter = ',',
          value_parser = install::parse_version)]
    omp_version: Vec<String>,
    /// An omp to run on: a path, or a name on PATH
    #[arg(long, value_name = "PATH")]
    omp: Vec<PathBuf>,
    /// A built-in name or a file, for the calls that do not set FAKE_OMP_SCENARIO
    #[arg(long, value_name = "NAME|FILE")]
    scenario: Option<OsString>,
    /// A folder in which `write` and `edit` calls change files, as they do below the temporary one
    #[arg(long, value_name = "DIR")]
    workspace: Vec<PathBuf>,
    /// Record each call in this new or empty folder; with several targets, in a folder for each
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
    /// With several targets, do not tell how the calls differ between them, which takes recording each
    #[arg(long)]
    no_compare: bool,
    /// Give back the calls that were recorded in this folder. With a release or an omp, play any other
    /// call on that, and record it there
    #[arg(long, value_name = "DIR", conflicts_with = "record")]
    replay: Option<PathBuf>,
    /// Run nothing: write the omp into this new or empty folder, and print its path
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    stand_in: Option<PathBuf>,
    /// Run nothing: save the new calls of the omp that --stand-in wrote with --replay and a release
    #[arg(long, value_name = "OMP", exclusive = true)]
    settle: Option<PathBuf>,
    /// For a stand-in that needs its release after all.
    #[arg(long, hide = true)]
    describe: bool,
    /// The command and its arguments
    #[arg(last = true, required_unless_present_any = ["stand_in", "settle", "describe"])]
    command: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let ompkit = env::current_exe().context("cannot find this program's own file")?;
    if args.stand_in.is_some() && args.omp.len() + args.omp_version.len() > 1 {
        bail!("a stand-in plays one omp; give --stand-in one target");
    }
    if let Some(program) = &args.settle {
        return settle(program).map(|()| ExitCode::SUCCESS);
    }
    let is_real = !(args.omp.is_empty() && args.omp_version.is_empty());
    if !is_real && args.replay.is_some() && args.scenario.is_some() {
        bail!(
            "--replay cannot be used with --scenario, unless a release plays what is not recorded"
        );
    }
    let recorded = match (&args.replay, &args.omp[..], &args.omp_version[..]) {
        (Some(folder), [], [release]) if holds_release(folder, release) => Some(release.clone()),
        _ => None,
    };
    let mut targets = Vec::new();
    if is_real && recorded.is_none() {
        match output::block_on(async { Ok(unless_stopped(open(&args, &ompkit)).await?) })? {
            Ok(opened) => targets = opened?,
            Err(stopped) => return Ok(reenact(stopped)),
        }
    }
    if args.describe {
        output::result(serde_json::to_vec(&targets.pop())?)?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(fake) = targets
        .iter()
        .find(|it| it.is_fake() && args.replay.is_some())
    {
        bail!(
            "--replay records real omp, and {} is the fake",
            fake.label()
        );
    }
    let first = targets.first().filter(|_| args.replay.is_some());
    let options = Options {
        release: recorded.or(first.map(|it| it.version().into())),
        target: None,
        scenario: args.scenario.clone(),
        record: args.record.clone(),
        replay: args.replay.clone(),
        workspaces: args.workspace.clone(),
        outlives: args.stand_in.is_some(),
        variables: None,
    };
    let ending = if targets.len() > 1 {
        run_on_each(&args, &ompkit, &options, targets)?
    } else {
        let target = targets.pop();
        let options = Options { target, ..options };
        if let Some(folder) = &args.stand_in {
            let program = StandIn::write(folder, &ompkit, options)?.program();
            output::result([program.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
            return Ok(ExitCode::SUCCESS);
        }
        run_once(&StandIn::temporary(&ompkit, options)?, &args.command)?
            .0
            .ending
    };
    Ok(reenact(ending))
}

/// Every target is made ready first, so that a mistake in the last does not wait for the tests.
async fn open(args: &Args, ompkit: &Path) -> anyhow::Result<Vec<Target>> {
    let mut sources: Vec<_> = args.omp.iter().cloned().map(Source::Program).collect();
    let announce = |version: &str| output::say(format_args!("Installing omp {version} from npm"));
    let releases = Release::install_all(&args.omp_version, announce).await?;
    sources.extend(releases.into_iter().map(Source::Release));
    let mut targets = Vec::new();
    for source in &sources {
        targets.push(Target::open(source, ompkit, START_LIMIT).await?);
    }
    Target::tell_apart(&mut targets);
    Ok(targets)
}

fn settle(program: &Path) -> anyhow::Result<()> {
    for line in ompkit_harness::commands::run::settle(program)? {
        output::say(format_args!("ompkit run: {line}"));
    }
    Ok(())
}

/// Also gives why the run has failed, if its command has not.
fn run_once(
    stand_in: &StandIn,
    command: &[OsString],
) -> anyhow::Result<(Finished, Option<&'static str>)> {
    let (program, args) = command.split_first().context("give a command after --")?;
    let mut finished = stand_in.run(program, args)?;
    settle(&stand_in.program())?;
    let summary = stand_in.summary();
    for line in &summary.lines {
        output::say(format_args!("ompkit run: {line}"));
    }
    let failure = summary.failure.filter(|_| finished.ending == Exit::Code(0));
    if failure.is_some() {
        finished.ending = Exit::Code(COULD_NOT_RUN.into());
    }
    Ok((finished, failure))
}

fn run_on_each(
    args: &Args,
    ompkit: &Path,
    options: &Options,
    targets: Vec<Target>,
) -> anyhow::Result<Exit> {
    let mut runs = Vec::new();
    let mut options = options.clone();
    let compares = cfg!(unix) && !args.no_compare && args.replay.is_none();
    let (temporary, mut recordings) = (tempfile::tempdir()?, Vec::new());
    let record = args
        .record
        .as_deref()
        .or(compares.then(|| temporary.path()));
    for (place, target) in targets.iter().enumerate() {
        let is_twin = |other: &Target| other.version() == target.version();
        let name = if targets[..place].iter().any(is_twin) {
            format!("{}-{}", folder_name(target), place + 1)
        } else {
            folder_name(target)
        };
        options.replay = args.replay.as_ref().map(|folder| folder.join(&name));
        options.release = args.replay.as_ref().map(|_| target.version().into());
        options.record = record.map(|folder| folder.join(name));
        recordings.extend(options.record.clone().map(|folder| (target, folder)));
        options.target = Some(target.clone());
        let stand_in = StandIn::temporary(ompkit, options.clone())?;
        // The scenario may have been a pipe, which the first stand-in has read.
        options.scenario = stand_in.default("FAKE_OMP_SCENARIO").map(Into::into);
        runs.push((target.label(), stand_in));
    }
    let mut rows = vec![["Target", "Result", "Time"].map(String::from)];
    let (mut failure, mut interruption) = (None, None);
    for (label, stand_in) in &runs {
        if interruption.is_some() {
            rows.push([label.to_string(), "not run".into(), String::new()]);
            continue;
        }
        output::say(format_args!("ompkit run: on {label}"));
        let started = Instant::now();
        let (finished, cause) = run_once(stand_in, &args.command)?;
        let failed = Some(finished.ending).filter(|ending| *ending != Exit::Code(0));
        let cause = cause.map(String::from).or(failed.map(|it| it.to_string()));
        let result = cause.map_or("pass".into(), |cause| format!("FAIL ({cause})"));
        failure = failure.or(failed);
        interruption = finished.interruption;
        let time = format!("{:.1} s", started.elapsed().as_secs_f64());
        rows.push([label.to_string(), result, time]);
    }
    output::result(format!("\n{}\n", columns::lines(&rows, None).join("\n")))?;
    if compares && interruption.is_none() {
        tell_differences(&recordings)?;
    }
    // A command may exit 0 on a signal, but a run that was cut short has not passed.
    Ok(interruption
        .map(Exit::Signal)
        .or(failure)
        .unwrap_or(Exit::Code(0)))
}

/// Compares the calls on each target with those on the one before it. The verdict stays the command's.
fn tell_differences(recordings: &[(&Target, PathBuf)]) -> anyhow::Result<()> {
    for [old, new] in recordings.array_windows() {
        match impact::report((old.0, &old.1), (new.0, &new.1), output::has_colour()) {
            Ok(page) => output::result(format!("\n{page}"))?,
            Err(error) => output::say(format_args!(
                "ompkit run: the calls are not compared: {error}"
            )),
        }
    }
    Ok(())
}

/// A program may claim any text as its version.
fn folder_name(target: &Target) -> String {
    install::parse_version(target.version()).unwrap_or_else(|_| "omp".into())
}
