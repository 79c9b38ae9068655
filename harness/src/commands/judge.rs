//! `ompkit judge`: puts a driver through each known fault of the mode that it uses.
//!
//! A driver is any command that takes a prompt on stdin and runs `omp` from PATH. It must print
//! the answer and exit 0, or exit non-zero where there is no answer to trust.
//!
//! A `trial` runs it on one of the `rules`, `calls` reads what omp saw, and `verdict` weighs both.

mod cases;
mod causes;
mod known;
mod mode;
mod rerun;
mod rules;
mod text;
mod trial;
mod verdict;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::alarm::report::{Case, Layout, Report, Run, Status, excerpt};
use crate::commands::run::{self, StandIn};
use crate::host::target::Target;
use cases::Cases;
use known::Results;
use mode::DriverMode;
use rules::{PLAIN, Rule, Rules};
use trial::Trial;

pub use known::{KnownFailures, KnownFailuresFile};

/// Long enough for a driver to wait out a grace period on a loaded machine.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(30);

pub struct Options {
    pub driver: Vec<OsString>,
    pub ompkit: PathBuf,
    /// What the user typed to start it.
    pub invoked_as: OsString,
    /// The faults to run; all if empty.
    pub only: Vec<String>,
    pub skip: Vec<String>,
    /// How long one run of the driver may take, beyond its own timeout.
    pub limit: Duration,
    /// After how long the driver gives up on omp.
    pub driver_timeout: Option<Duration>,
    /// Models that omp knows beside its default, as `provider/id`.
    pub models: Vec<String>,
    /// The driver claims to keep omp from writing.
    pub read_only: bool,
    pub jobs: usize,
    /// The built-in fake if there is none.
    pub target: Option<Target>,
    /// The release that the fake plays; the newest if there is none.
    pub release: Option<String>,
}

impl Options {
    fn is_on_real_omp(&self) -> bool {
        self.target.as_ref().is_some_and(|it| !it.is_fake())
    }

    fn selects(&self, rule: &Rule) -> bool {
        self.only.is_empty() || self.only.contains(&rule.name)
    }

    /// Why a rule is not to be played.
    fn objection(&self, rule: &Rule) -> Option<String> {
        let why = if self.skip.contains(&rule.name) {
            "left out with --skip"
        } else if let Some(why) = &rule.unfair {
            why
        } else if rule.is_fake_only() && self.is_on_real_omp() {
            "only the fake can play it"
        } else if cfg!(windows) && rule.needs_signals() {
            "a signal needs Unix"
        } else if rule.needs_timeout && self.driver_timeout.is_none() {
            "give the driver's timeout with --driver-timeout"
        } else if rule.needs_read_only && !self.read_only {
            "give --read-only if the driver is meant to keep omp from writing"
        } else {
            return None;
        };
        Some(why.into())
    }
}

/// What the first run has shown of how the driver works.
struct Habits {
    mode: DriverMode,
    prompt_in_argv: bool,
    /// The driver leaves omp running even after a good turn, so a survivor is no leak.
    keeps_omp: bool,
}

/// The verdicts on a driver.
pub struct Judgement {
    run: Run,
    mode: DriverMode,
    results: Results,
    /// The plain turn failed, so the rest was not run.
    stopped: bool,
    /// Of every fault.
    names: Vec<String>,
}

/// A row for each fault: its name, the modes in which it is judged, and what a driver must do.
pub fn list() -> io::Result<Vec<[String; 3]>> {
    let judged = Rules::load()?
        .all(|_| true)?
        .into_iter()
        .filter(|it| it.unfair.is_none());
    let row = |rule: Rule| {
        let modes: Vec<_> = rule.modes.iter().map(|mode| mode.key()).collect();
        [rule.name, modes.join(","), rule.must]
    };
    Ok(judged.map(row).collect())
}

/// `progress` is told how many cases are done, of how many.
pub async fn judge(options: &Options, progress: impl Fn(usize, usize)) -> io::Result<Judgement> {
    let rules = Rules::load()?;
    let names = rules.names();
    check_names(&names, options)?;
    let is_chosen =
        |name: &str| options.only.is_empty() || options.only.iter().any(|it| it == name);
    let rules = rules.all(|name| is_chosen(name) || name == PLAIN)?;
    // A link to our executable is quick to make only on the same file system, so it is copied once.
    let setup = run::Options {
        variables: Some(Vec::new()),
        ..run::Options::default()
    };
    let copy = StandIn::temporary(&options.ompkit, setup)?;
    let ompkit = copy.program();

    // One goes first and alone: a driver that reaches real omp must not be sent every prompt.
    let first = first_rule(&rules, options)?;
    let first_trial = trial::run(first, &ompkit, options).await?;
    let habits = habits(first, &first_trial)?;
    let maker = Cases {
        options,
        ompkit: &ompkit,
        habits: &habits,
    };
    let first_case = maker.of_trial(first, &first_trial);
    if let (PLAIN, Status::CouldNotRun { reason }) = (first.name.as_str(), &first_case.0.status) {
        return Err(no_verdict(reason, &first_trial));
    }
    let stopped = first.name == PLAIN && first_case.0.status != Status::Passed;

    let shown = shown_rules(&rules, options, habits.mode, stopped);
    // Copies of a driver that keeps omp alive would share one omp.
    let jobs = if habits.keeps_omp { 1 } else { options.jobs };
    // Those that wait go first, so that the others run meanwhile.
    let mut order: Vec<_> = shown.iter().enumerate().collect();
    order.sort_by_cached_key(|(_, rule)| jobs > 1 && !rule.takes_long());
    let mut running = stream::iter(order)
        .map(async |(at, &rule)| {
            let is_first = std::ptr::eq(rule, first) && rule.modes.contains(&habits.mode);
            if is_first {
                (at, Ok(first_case.clone()))
            } else {
                (at, maker.run(rule, stopped).await)
            }
        })
        .buffer_unordered(jobs.max(1));
    let (mut cases, mut results) = (vec![Case::default(); shown.len()], Results::new());
    for done in 0.. {
        progress(done, shown.len());
        let Some((at, judged)) = running.next().await else {
            break;
        };
        let (case, kind) = judged?;
        if case.status == Status::Passed || kind.is_some() {
            results.insert(shown[at].name.clone(), kind);
        }
        cases[at] = case;
    }
    drop(running);
    let run = Run {
        target: rerun::join(&options.driver),
        notes: notes(&habits, options, stopped),
        cases,
        ..Run::default()
    };
    Ok(Judgement {
        run,
        mode: habits.mode,
        results,
        stopped,
        names,
    })
}

fn check_names(names: &[String], options: &Options) -> io::Result<()> {
    let mut given = options.only.iter().chain(&options.skip);
    match given.find(|name| !names.contains(name)) {
        Some(unknown) => Err(io::Error::other(format!(
            "no fault is named {unknown}; `ompkit judge --list` shows them"
        ))),
        None if options.skip.iter().any(|name| name == PLAIN) => Err(io::Error::other(
            "plain cannot be skipped: a driver that always fails would pass many of the faults",
        )),
        None => Ok(()),
    }
}

/// The rule whose run shows the driver's mode. To spare `--only` a run, that is the first one chosen
/// if it is sure to start omp and suits the commonest mode.
fn first_rule<'a>(rules: &'a [Rule], options: &Options) -> io::Result<&'a Rule> {
    let is_chosen = |rule: &&Rule| options.selects(rule) && options.objection(rule).is_none();
    // A fault that each mode has in its own form may keep a driver of another mode waiting.
    let forms = |name: &str| {
        let fair = rules.iter().filter(|it| it.unfair.is_none());
        fair.filter(|it| it.name == name).count()
    };
    let suits = |rule: &&Rule| {
        rule.has_usual_prompt()
            && rule.modes.contains(&DriverMode::Json)
            && !rule.floods_stderr
            && forms(&rule.name) == 1
    };
    let chosen = rules.iter().find(is_chosen).filter(suits);
    chosen
        .or_else(|| rules.iter().find(|rule| rule.name == PLAIN))
        .ok_or_else(|| io::Error::other("there is no rule for a plain turn"))
}

fn habits(rule: &Rule, trial: &Trial) -> io::Result<Habits> {
    if trial.calls.is_empty() {
        let reason = format!(
            "the driver did not run omp from PATH ({}); it takes the prompt on stdin",
            verdict::did(&trial.output)
        );
        return Err(no_verdict(&reason, trial));
    }
    Ok(Habits {
        // With no flag that names another, omp is in text mode.
        mode: trial.mode().unwrap_or(DriverMode::Text),
        prompt_in_argv: trial.has_prompt_in_argv(),
        keeps_omp: rule.name == PLAIN && trial.left_running > 0,
    })
}

fn no_verdict(reason: &str, trial: &Trial) -> io::Error {
    let stderr = excerpt(trial.output.stderr.trim_end());
    io::Error::other(format!("{reason}\n{stderr}").trim_end())
}

/// The rules that get a row. One of another mode does only if `--only` names it.
fn shown_rules<'a>(
    rules: &'a [Rule],
    options: &Options,
    mode: DriverMode,
    stopped: bool,
) -> Vec<&'a Rule> {
    let namesakes = rules.chunk_by(|one, other| one.name == other.name);
    let fitting = namesakes.filter_map(|rules| {
        let own = rules.iter().find(|rule| rule.modes.contains(&mode));
        own.or(rules.first().filter(|_| !options.only.is_empty()))
    });
    let is_shown = |rule: &&Rule| options.selects(rule) || (stopped && rule.name == PLAIN);
    fitting.filter(is_shown).collect()
}

fn notes(habits: &Habits, options: &Options, stopped: bool) -> Vec<String> {
    let player = match (&options.target, &options.release) {
        (Some(target), _) => target.label().to_owned(),
        (None, Some(release)) => format!("the fake as omp {release}"),
        (None, None) => {
            let newest = fake_omp::shared::release::profiles()
                .next()
                .unwrap_or_default();
            format!("the fake as omp {newest}")
        }
    };
    let mut notes = vec![format!("Judged in {}, on {player}.", habits.mode)];
    if stopped {
        notes.push("The plain turn failed, so no fault was played.".into());
    } else if habits.keeps_omp {
        notes.push("The driver keeps omp alive, so what it leaves running is not judged.".into());
    }
    notes
}

impl Judgement {
    /// Saves the failures as known ones.
    pub fn save(&self, destination: KnownFailuresFile) -> io::Result<KnownFailures> {
        if self.stopped {
            Err(io::Error::other(
                "the baseline is not saved, since the plain turn failed",
            ))
        } else {
            destination.save(self.mode, &self.results)
        }
    }

    pub fn report(mut self, known: Option<&KnownFailures>) -> Report {
        if let Some(known) = known {
            for case in &mut self.run.cases {
                let name = case.name.trim_start_matches("judge/");
                let kind = self.results.get(name).copied().flatten();
                // Nothing else is judged after a failed plain turn, so that is always news.
                case.known_failure =
                    !self.stopped && kind.is_some_and(|it| known.covers(self.mode, name, it));
            }
            let names: Vec<_> = self.names.iter().map(String::as_str).collect();
            self.run
                .notes
                .extend(known.notes(self.mode, &self.results, &names));
        }
        Report {
            title: "ompkit judge".into(),
            layout: Layout::FailuresLast,
            runs: vec![self.run],
            ..Report::default()
        }
    }
}
