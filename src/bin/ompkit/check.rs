//! `ompkit check`.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fake_omp::shared::scenario::RunMode;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ompkit_harness::alarm::baseline::{Baseline, Destination, FAKE, keep_for_review};
use ompkit_harness::alarm::known::KnownChanges;
use ompkit_harness::alarm::report::{Format, Report, Run};
use ompkit_harness::alarm::results::Results;
use ompkit_harness::alarm::runner::{Options, Plan};
use ompkit_harness::commands::check::{self, QUICK_SUITES, SUITES, Selection, Situation};
use ompkit_harness::host::process::{Orphanage, interruptible};
use ompkit_harness::host::target::install::{self, Release};
use ompkit_harness::host::target::{Source, Target, network};
use ompkit_harness::suites::generate::{self, Draw};
use ompkit_protocol::columns;
use ompkit_protocol::process::go_on_as;
use ompkit_protocol::text::inert_line;

use crate::output;

/// Set for the copy of this command that runs in the network namespace, to the releases that were
/// installed for it. There `latest` could not be looked up.
const ISOLATED: &str = "OMPKIT_ISOLATED";

const NETWORK_OPEN: &str = "There was no network namespace, so only a proxy that refuses every request kept omp off the network.";

/// Check that an omp does what its drivers rely on, with no key and no tokens spent
///
/// Each check runs omp in a sandbox against a scripted model. With no target, it checks the
/// built-in fake. With several, it prints a table of checks by target.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ompkit check --omp-version latest --track omp.json
  ompkit check --omp-version 18.2.3 --save-baseline omp.json
  ompkit check --omp-version latest --baseline omp.json --report junit=omp.xml
  ompkit check --suite print --omp-version 18.1.20 18.2.3

Exit status: 0 good, 1 a check fails or a difference is breaking, 2 it could not run.")]
pub(crate) struct Args {
    /// A program to check: a path, or a name on PATH
    #[arg(long, value_name = "PATH", help_heading = "Targets")]
    omp: Vec<PathBuf>,
    /// Releases to install from npm and check: exact versions or `latest`. They are kept in
    /// $OMPKIT_CACHE, or else in the user's cache
    #[arg(long, value_name = "VERSION", num_args = 1.., value_delimiter = ',',
          value_parser = install::parse_version, help_heading = "Targets")]
    omp_version: Vec<String>,

    /// A suite to run [default: all]. `fidelity`, with no baseline named, compares real omp with
    /// the fake, or the fake with its shipped baseline, strictly
    #[arg(long, value_delimiter = ',', value_parser = SUITES, help_heading = "Checks")]
    suite: Vec<String>,
    /// The suites that touch every mode and all four sides of omp in the fewest starts
    #[arg(long, help_heading = "Checks")]
    quick: bool,
    /// One check to run, by the name that --list shows
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        help_heading = "Checks"
    )]
    check: Vec<String>,
    /// A scenario of your own to run with its expectations, or a folder of them
    #[arg(long, value_name = "FILE|DIR", num_args = 1.., help_heading = "Checks")]
    scenario: Vec<PathBuf>,
    /// An extension of your own to check, a file or a package. Your scenarios load it too
    #[arg(long, value_name = "PATH", help_heading = "Checks")]
    extension: Vec<PathBuf>,
    /// Make up this many conversations in each mode. With no baseline named, real omp is compared
    /// with the fake on them, strictly
    #[arg(long, value_name = "N", help_heading = "Generated conversations",
          value_parser = clap::value_parser!(u32).range(1..=i64::from(generate::MAX_COUNT)))]
    generate: Option<u32>,
    /// The seed of the first. `--check generated/rpc-SEED` runs one again
    #[arg(
        long,
        default_value_t = 0,
        requires = "generate",
        help_heading = "Generated conversations"
    )]
    seed: u32,
    /// The modes to make them in
    #[arg(long, default_value = "print,rpc,acp", value_delimiter = ',', requires = "generate",
          help_heading = "Generated conversations",
          value_parser = PossibleValuesParser::new(RunMode::ALL.map(RunMode::as_str))
              .try_map(|name| RunMode::named(&name).ok_or("no such mode")))]
    mode: Vec<RunMode>,
    /// Write the scenario of each into this folder
    #[arg(long, value_name = "DIR", help_heading = "Generated conversations")]
    save_generated: Option<PathBuf>,
    /// List the checks and run none
    #[arg(long, help_heading = "Checks")]
    list: bool,

    /// Compare with a saved file, a shipped baseline such as `18.2.3`, or `fake`: the built-in
    /// fake, playing the target's release
    #[arg(long, value_name = "FILE|RELEASE", help_heading = "Baselines")]
    baseline: Option<PathBuf>,
    /// The same for a file that a first run saves. That run tells as news what has changed since the
    /// shipped baseline before its release, and fails only if a check does
    #[arg(long, value_name = "FILE", help_heading = "Baselines", conflicts_with_all = ["baseline", "save_baseline"])]
    track: Option<PathBuf>,
    /// A list of the changes that do not matter to you, each with a `why`
    #[arg(long, value_name = "FILE", help_heading = "Baselines")]
    known: Option<PathBuf>,
    /// Where a run that has found changes waits for `ompkit accept` [default: the baseline's file, with `.new`]
    #[arg(
        long,
        value_name = "FILE",
        help_heading = "Baselines",
        conflicts_with = "save_baseline"
    )]
    pending: Option<PathBuf>,
    /// Store what is observed. Checks that do not run keep their entries
    #[arg(long, value_name = "FILE", help_heading = "Baselines")]
    save_baseline: Option<PathBuf>,
    /// Save only the hashes of omp's long texts. A report then cannot give the words that have changed
    #[arg(long, requires = "save_baseline", help_heading = "Baselines")]
    hashes_only: bool,
    /// Exit 1 for any difference: one that is additive or only in wording too
    #[arg(long, help_heading = "Baselines")]
    strict: bool,

    /// The report on stdout
    #[arg(long, default_value = "text", help_heading = "Reports",
          value_parser = PossibleValuesParser::new(Format::NAMES).try_map(|name| name.parse::<Format>()))]
    format: Format,
    /// Write a report to a file as well, such as `junit=omp.xml`
    #[arg(long, value_name = "FORMAT=FILE", value_parser = report_file, help_heading = "Reports")]
    report: Vec<(Format, PathBuf)>,

    /// List every check with each of its differences, after the distinct changes
    #[arg(long, short, help_heading = "Reports")]
    verbose: bool,

    /// How many checks run at once [default: the number of cores, at most 8]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// How long one start of omp may live, or one check where several share it
    #[arg(long, default_value = "3m", value_name = "DURATION", value_parser = timeout)]
    timeout: Duration,
    /// Stay out of a network namespace even where one can be made
    #[arg(long)]
    no_namespace: bool,
}

fn report_file(text: &str) -> Result<(Format, PathBuf), String> {
    let (format, path) = text
        .split_once('=')
        .filter(|(_, path)| !path.is_empty())
        .ok_or("write it as FORMAT=FILE, such as junit=omp.xml")?;
    Ok((format.parse()?, path.into()))
}

fn timeout(text: &str) -> Result<Duration, String> {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let limit = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (!limit.is_zero() && limit <= DAY)
        .then_some(limit)
        .ok_or("give more than 0s and at most 24h".into())
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let _orphanage = Orphanage::open();
    let code = output::block_on(async { interruptible(check(&args)).await?.unwrap_or_else(Ok) })?;
    Ok(ExitCode::from(code))
}

async fn check(args: &Args) -> anyhow::Result<u8> {
    let quick = QUICK_SUITES
        .iter()
        .filter(|_| args.quick)
        .map(ToString::to_string);
    let selection = Selection {
        suites: args.suite.iter().cloned().chain(quick).collect(),
        extensions: args.extension.clone(),
        checks: args.check.clone(),
        scenarios: args.scenario.clone(),
        generated: draws(args)?,
    };
    if let Some(folder) = &args.save_generated {
        if selection.draws().next().is_none() {
            bail!("--save-generated needs --generate, or the name of a generated check");
        }
        selection
            .draws()
            .try_for_each(|draw| draw.save(folder))
            .with_context(|| format!("cannot write in {}", folder.display()))?;
    }
    if args.list {
        return list(&selection.plan()?);
    }
    if args.save_baseline.is_some() && args.omp.len() + args.omp_version.len() > 1 {
        bail!("a baseline holds one release; give --save-baseline one target");
    }
    // Files are read only after this, because it may start the command afresh and a pipe reads once.
    let sources = sources(&args.omp, &args.omp_version, args.no_namespace).await?;
    let plan = selection.plan()?;
    let known = args.known.as_deref().map(KnownChanges::open).transpose()?;
    let has_file = |path: &&Path| fs::metadata(path).is_ok_and(|it| it.len() > 0);
    let tracked = args.track.as_deref().filter(has_file);
    let first_to_track = args.track.as_deref().filter(|_| tracked.is_none());
    let named = args.baseline.as_deref().or(tracked);
    let saved_to = args.save_baseline.as_deref().or(first_to_track);
    let stored = named
        .filter(|&name| name != FAKE)
        .map(Baseline::open)
        .transpose()?;
    let is_free = named.is_none() && saved_to.is_none();
    let fidelity = is_free && args.suite.contains(&"fidelity".into());
    let generated = is_free && selection.draws().next().is_some();
    let ompkit = env::current_exe().context("cannot find this program's own file")?;
    let mut targets = Vec::new();
    for source in &sources {
        targets.push(Target::open(source, &ompkit, args.timeout).await?);
    }
    Target::tell_apart(&mut targets);
    let network_is_open = |target: &Target| !target.is_fake() && !network::is_closed();
    if targets.iter().any(network_is_open) {
        output::say(format_args!("note: {NETWORK_OPEN}"));
    }
    // With several targets, the last is the one that is saved and accepted.
    let last = targets.last().context("there is no target")?;
    let names: Vec<_> = plan.cases().map(|(name, _)| name).collect();
    let mut destination = saved_to
        .map(|path| Destination::prepare(path, last.version(), &names, selection.is_whole()))
        .transpose()?;
    if let Some(destination) = &mut destination {
        destination.hashes_only = args.hashes_only;
    }

    let mut report = Report {
        title: "ompkit check".into(),
        strict: args.strict || fidelity || generated,
        verbose: args.verbose,
        ..Report::default()
    };
    let mut unsaved = Vec::new();
    for target in &targets {
        let other = match (fidelity, target.is_fake()) {
            (true, true) => Some(PathBuf::from(target.version())),
            (true, false) => Some(FAKE.into()),
            (false, false) if generated => Some(FAKE.into()),
            (false, _) => named.map(Into::into),
        };
        let mut options = options(args, other.as_deref(), report.strict);
        let mut shares = Vec::new();
        let made = match other {
            Some(name) if name == Path::new(FAKE) => {
                let twin = target.twin(args.timeout).await.with_context(|| {
                    let label = target.label();
                    format!(
                        "the fake cannot play {label}, so name a release or a file with --baseline"
                    )
                })?;
                let played = run_on(&plan, &twin, &options).await;
                options.skipped = check::refusals(&played);
                shares = selection.shares(&options.skipped);
                Some(Baseline::of(&played))
            }
            Some(name) if fidelity => Some(Baseline::open(&name)?),
            _ => first_to_track.and_then(|_| Baseline::shipped_before(target.version())),
        };
        let mut results = run_on(&plan, target, &options).await;
        let baseline = made.as_ref().or(stored.as_ref());
        let mut run = results.against(baseline);
        results.take_verdicts(&run);
        run.notes
            .extend(network_is_open(target).then(|| NETWORK_OPEN.into()));
        run.notes.extend(shares);
        if selection.is_whole() && !target.is_fake() {
            run.notes.extend(check::unexercised(&results));
        }
        if let Some(path) = first_to_track {
            run.tell_differences_as_news();
            let path = path.display();
            run.notes.push(format!(
                "There was no baseline in {path}, so differences are only news. Later runs are \
                 compared with this one of {}.",
                last.label()
            ));
        }
        if let Some(known) = &known {
            known.apply(&mut run);
        }
        if std::ptr::eq(target, last) {
            let file = named.zip(stored.as_ref());
            let kept = keep_run(args, &results, &run, file, first_to_track);
            let waits = matches!(kept, Ok(true));
            match kept {
                Err(error) if args.pending.is_some() => unsaved.push(error),
                // Nobody has asked for it, and the baseline's folder may be read-only.
                Err(error) => run
                    .notes
                    .push(format!("This run is not kept for `ompkit accept`: {error}")),
                Ok(_) => {}
            }
            if first_to_track.is_some() {
                results.leave_out_new_failures(&run);
            }
            if let Some(destination) = &destination {
                unsaved.extend(destination.save(&results).err().map(anyhow::Error::new));
            }
            let situation = Situation {
                run: &run,
                target,
                baseline,
                file: named.filter(|it| it.is_file()).or(first_to_track),
                pending: args.pending.as_deref(),
                waits,
                is_saved: destination.is_some(),
            };
            report.next_steps = situation.next_steps();
        }
        report.runs.push(run);
    }

    // One output that cannot be written must not cost the others.
    for (format, path) in &args.report {
        let written = write(path, &report.render(*format, false));
        unsaved.extend(
            written
                .with_context(|| format!("cannot write {}", path.display()))
                .err(),
        );
    }
    let colour = output::has_colour();
    let size = terminal_size::terminal_size_of(io::stdout());
    let columns = size.map_or(usize::MAX, |(width, _)| width.0.into());
    unsaved.extend(output::result(report.render_within(columns, args.format, colour)).err());
    for error in &unsaved {
        output::say(format_args!("error: {error:#}"));
    }
    Ok(if unsaved.is_empty() {
        report.exit_code()
    } else {
        output::COULD_NOT_RUN
    })
}

/// Leaves a run for `ompkit accept` if it has something to accept, and says whether it has.
fn keep_run(
    args: &Args,
    results: &Results,
    run: &Run,
    baseline: Option<(&Path, &Baseline)>,
    first_to_track: Option<&Path>,
) -> anyhow::Result<bool> {
    if args.save_baseline.is_some() {
        return Ok(false);
    }
    // A first run saves all but its failures.
    let has_news = first_to_track.map_or(run.has_news(), |_| run.new_failure().is_some());
    let beside = first_to_track.map(|it| it.with_added_extension("new"));
    let place = args.pending.as_deref().or(beside.as_deref());
    Ok(keep_for_review(results, has_news, baseline, place)?)
}

fn draws(args: &Args) -> anyhow::Result<Vec<Draw>> {
    let end = args.seed.checked_add(args.generate.unwrap_or(0));
    let seeds = args.seed..end.context("there are not so many seeds after that one")?;
    let of_mode = |&mode: &RunMode| seeds.clone().map(move |seed| Draw { mode, seed });
    Ok(args.mode.iter().flat_map(of_mode).collect())
}

fn list(plan: &Plan) -> anyhow::Result<u8> {
    let rows: Vec<_> = plan
        .cases()
        .map(|(name, summary)| [name, summary].map(String::from))
        .collect();
    output::result(columns::lines(&rows, None).join("\n") + "\n")?;
    Ok(0)
}

/// Installs the releases, and then goes on inside a network namespace if there can be one.
pub(crate) async fn sources(
    programs: &[PathBuf],
    versions: &[String],
    no_namespace: bool,
) -> anyhow::Result<Vec<Source>> {
    let isolated = env::var(ISOLATED).ok();
    let versions = match &isolated {
        Some(resolved) => resolved
            .split_whitespace()
            .map(String::from)
            .collect::<Vec<_>>(),
        None => versions.to_vec(),
    };
    let mut sources: Vec<_> = programs.iter().cloned().map(Source::Program).collect();
    let announce = |version: &str| output::say(format_args!("Installing omp {version} from npm"));
    let releases = Release::install_all(&versions, announce).await?;
    let resolved: Vec<_> = releases
        .iter()
        .map(|release| release.version.clone())
        .collect();
    sources.extend(releases.into_iter().map(Source::Release));
    if sources.is_empty() {
        return Ok(vec![Source::BuiltIn]);
    }
    if isolated.is_none()
        && !no_namespace
        && let Some(mut again) = network::isolator().await
    {
        again.arg(env::current_exe()?).args(env::args_os().skip(1));
        let error = go_on_as(again.env(ISOLATED, resolved.join(" ")));
        bail!("cannot enter a network namespace: {error}; try --no-namespace");
    }
    Ok(sources)
}

fn options(args: &Args, baseline: Option<&Path>, strict: bool) -> Options {
    // Each start of real omp holds about 300 MB.
    const MAX_DEFAULT_JOBS: usize = 8;
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let mut rerun_arguments = Vec::new();
    if let Some(name) = baseline {
        rerun_arguments.extend(["--baseline".into(), name.display().to_string()]);
        rerun_arguments.extend(strict.then(|| "--strict".into()));
    }
    if let Some(file) = &args.known {
        rerun_arguments.extend(["--known".into(), file.display().to_string()]);
    }
    Options {
        jobs: args
            .jobs
            .map_or(cores.min(MAX_DEFAULT_JOBS), NonZeroUsize::get),
        limit: args.timeout,
        rerun_arguments,
        skipped: BTreeMap::new(),
    }
}

/// Runs the plan with a progress bar, which shows only on a terminal.
async fn run_on(plan: &Plan, target: &Target, options: &Options) -> Results {
    let style = ProgressStyle::with_template("{prefix} {bar:24} {pos}/{len} {elapsed} {wide_msg}");
    let bar = ProgressBar::new(plan.cases().len() as u64)
        .with_style(style.expect("the template is sound"))
        .with_prefix(inert_line(target.label()).into_owned())
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(500));
    let ended = |name: &str| {
        bar.set_message(inert_line(name).into_owned());
        bar.inc(1);
    };
    plan.run(target, options, ended).await
}

fn write(path: &Path, report: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, report)
}
