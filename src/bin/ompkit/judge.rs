//! `ompkit judge`.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use ompkit_harness::alarm::report::Format;
use ompkit_harness::commands::judge::{self, Judgement, KnownFailures, KnownFailuresFile, Options};
use ompkit_harness::host::process::{Orphanage, interruptible};
use ompkit_harness::host::target::install::{self, Release};
use ompkit_harness::host::target::{Source, Target};
use ompkit_protocol::columns;

use crate::output;

/// How long real omp may take to answer `--version`.
const START_LIMIT: Duration = Duration::from_secs(180);

/// Test any omp driver against the known faults of its mode: text, JSON, RPC or ACP
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    ompkit judge -- ompkit ask\n  \
    ompkit judge --driver-timeout 10s -- python3 driver.py --timeout 10\n  \
    ompkit judge --baseline judge.toml --omp-version latest -- ./driver\n\n\
    The driver gets a prompt on stdin, and the fake first on PATH as omp. It should print the \
    answer and exit 0, or exit non-zero when there is none to trust.")]
pub(crate) struct Args {
    /// Run only these faults
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave these faults out
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    skip: Vec<String>,
    /// List the faults, with their modes and what a driver must do
    #[arg(long, exclusive = true)]
    list: bool,
    /// The failures in this file are known, and only others make the exit 1
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Save the failures as known ones. Faults that are not judged keep their entries
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    save_baseline: Option<PathBuf>,
    /// Play what real omp can play on this release from npm: an exact version or `latest`
    #[arg(long, value_name = "VERSION", value_parser = install::parse_version)]
    omp_version: Option<String>,
    /// The same on an omp that you have: a path, or a name on PATH
    #[arg(long, value_name = "PATH", conflicts_with = "omp_version")]
    omp: Option<PathBuf>,
    /// A model that omp is to list and accept, for a driver that looks for it or switches to it
    #[arg(long, value_name = "PROVIDER/ID", value_parser = model_name)]
    model: Vec<String>,
    /// The driver is meant to keep omp from writing files; judge that too
    #[arg(long)]
    read_only: bool,
    /// When the driver gives up on omp. Faults in which omp never ends need it
    #[arg(long, value_name = "TIME")]
    driver_timeout: Option<humantime::Duration>,
    /// How long the driver may take for one fault, beyond its own timeout
    #[arg(long, value_name = "TIME", default_value_t = judge::DEFAULT_LIMIT.into())]
    timeout: humantime::Duration,
    /// How many copies of the driver run at once [default: 8, or 4 on real omp]
    #[arg(short, long, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: Option<u8>,
    /// The form of the report
    #[arg(long, default_value = "text", value_parser = PossibleValuesParser::new(Format::NAMES).try_map(|name| name.parse::<Format>()))]
    format: Format,
    /// List every fault, also those that pass
    #[arg(long, short)]
    verbose: bool,
    /// The driver and its arguments
    #[arg(last = true, required = true)]
    driver: Vec<OsString>,
}

fn model_name(name: &str) -> Result<String, &'static str> {
    match name.split_once('/') {
        Some((provider, id)) if !provider.is_empty() && !id.is_empty() => Ok(name.into()),
        _ => Err("give a provider and an id, such as anthropic/claude-opus-4-5"),
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.list {
        output::result(columns::lines(&judge::list()?, None).join("\n") + "\n")?;
        return Ok(ExitCode::SUCCESS);
    }
    let known = args.baseline.as_deref().map(KnownFailures::open);
    let destination = args
        .save_baseline
        .as_deref()
        .map(KnownFailuresFile::prepare);
    let (known, destination) = (known.transpose()?, destination.transpose()?);
    let _orphans = Orphanage::open();
    let judged = async { Ok(interruptible(judgement(&args)).await?) };
    let judgement = match output::block_on(judged)? {
        Ok(judgement) => judgement?,
        Err(interrupted) => return Ok(ExitCode::from(interrupted)),
    };
    // A file that cannot be saved must not cost the report.
    let saved = destination.map(|it| judgement.save(it)).transpose();
    let known = known.or(saved.as_ref().ok().cloned().flatten());
    let mut report = judgement.report(known.as_ref());
    report.verbose = args.verbose;
    output::result(report.render(args.format, output::has_colour()))?;
    saved?;
    Ok(ExitCode::from(report.exit_code()))
}

async fn judgement(args: &Args) -> anyhow::Result<Judgement> {
    let ompkit = env::current_exe()?;
    let target = target(args, &ompkit).await?;
    // A driver of the fake mostly waits, and each real omp holds about 300 MB.
    let usual_jobs = if target.is_some() { 4 } else { 8 };
    let options = Options {
        target,
        release: env::var("FAKE_OMP_VERSION")
            .ok()
            .filter(|it| !it.is_empty()),
        driver: args.driver.clone(),
        ompkit,
        invoked_as: env::args_os().next().unwrap_or_default(),
        only: args.only.clone(),
        skip: args.skip.clone(),
        limit: args.timeout.into(),
        driver_timeout: args.driver_timeout.map(Into::into),
        models: args.model.clone(),
        read_only: args.read_only,
        jobs: args.jobs.unwrap_or(usual_jobs).into(),
    };
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let bar = bar.with_finish(indicatif::ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(500));
    let progress = |done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    };
    Ok(judge::judge(&options, progress).await?)
}

async fn target(args: &Args, ompkit: &Path) -> anyhow::Result<Option<Target>> {
    let announce = |version: &str| output::say(format_args!("Installing omp {version} from npm"));
    let mut releases = Release::install_all(args.omp_version.as_slice(), announce).await?;
    let release = releases.pop().map(Source::Release);
    Ok(match release.or(args.omp.clone().map(Source::Program)) {
        Some(source) => Some(Target::open(&source, ompkit, START_LIMIT).await?),
        None => None,
    })
}
