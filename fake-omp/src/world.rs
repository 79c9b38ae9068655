//! What one process of the fake knows from its start: its scenario, release, flags and places.

use std::cell::Cell;
use std::env;
use std::ffi::OsString;
use std::path::{self, PathBuf};

use crate::cli::{Args, listed};
use crate::clock::Clock;
use crate::engine::access;
use crate::exit::{Exit, say};
use crate::gates::Gates;
use crate::release::{RELEASES, Release};
use crate::scenario::{Fault, Scenario};

/// The context window of the model, in tokens.
pub(crate) const CONTEXT_WINDOW: u64 = 128_000;

/// What may follow a model's name and a colon.
const THINKING_LEVELS: &str = "off minimal low medium high xhigh max";

pub(crate) struct World {
    pub(crate) scenario: Scenario,
    /// The scenario's faults with those of `FAKE_OMP_FAULT`.
    pub(crate) fault: Fault,
    pub(crate) release: &'static Release,
    pub(crate) args: Args,
    pub(crate) cwd: PathBuf,
    /// Stands for `~/.omp`.
    pub(crate) home: PathBuf,
    pub(crate) gates: Gates,
    pub(crate) clock: Clock,
    pub(crate) provider: String,
    pub(crate) model: String,
    broken: Cell<bool>,
}

impl World {
    pub(crate) fn new(args: Args) -> Result<Self, Exit> {
        let name = variable("FAKE_OMP_SCENARIO").unwrap_or_else(|| "plain".into());
        let scenario = Scenario::find(name).map_err(Exit::fake)?;
        let home = (variable("FAKE_OMP_HOME").map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("fake-omp")))
            .and_then(|home| path::absolute(home).ok())
            .ok_or_else(|| {
                Exit::fake("there is no cache folder for sessions; set FAKE_OMP_HOME")
            })?;
        let cwd = args.cwd.clone().unwrap_or_else(|| ".".into());
        let cwd = cwd.canonicalize().map_err(|error| {
            Exit::omp(format!(
                "Error: Cannot change working directory to {}: {error}",
                cwd.display()
            ))
        })?;
        let (provider, model) = model(&args, &scenario.settings.models).map_err(|wanted| {
            Exit::omp(format!(
                "Model \"{wanted}\" not found\n\nThe scenario's `models` are {}",
                scenario.settings.models.join(", ")
            ))
        })?;
        let world = Self {
            fault: faults(&scenario)?,
            release: release()?,
            gates: Gates::new(variable("FAKE_OMP_GATES").map(PathBuf::from)),
            clock: Clock::new(seed()?).map_err(Exit::fake)?,
            broken: Cell::new(false),
            scenario,
            args,
            cwd,
            home,
            provider,
            model,
        };
        access::check_tools_flag(&world)?;
        Ok(world)
    }

    /// Says on stderr that the scenario cannot be played on, and returns the same words.
    pub(crate) fn complain(&self, problem: impl std::fmt::Display) -> String {
        let message = Exit::fake(problem).message;
        say(&message);
        self.broken.set(true);
        message
    }

    /// Whether there has been a complaint, after which no exit code may look like success.
    pub(crate) fn broken(&self) -> bool {
        self.broken.get()
    }
}

/// An environment variable. One that is empty counts as not set.
pub(crate) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn release() -> Result<&'static Release, Exit> {
    let Some(wanted) = variable("FAKE_OMP_VERSION") else {
        return Ok(&RELEASES[0]);
    };
    RELEASES
        .iter()
        .find(|release| wanted == release.version)
        .ok_or_else(|| {
            let known: Vec<_> = RELEASES.iter().map(|release| release.version).collect();
            Exit::fake(format_args!(
                "FAKE_OMP_VERSION is {wanted:?}; the releases modelled are {}",
                known.join(", ")
            ))
        })
}

fn seed() -> Result<Option<u64>, Exit> {
    let parse = |text: OsString| {
        (text.to_str().and_then(|text| text.parse().ok())).ok_or_else(|| {
            Exit::fake(format_args!(
                "FAKE_OMP_SEED is {text:?}; give a whole number"
            ))
        })
    };
    variable("FAKE_OMP_SEED").map(parse).transpose()
}

fn faults(scenario: &Scenario) -> Result<Fault, Exit> {
    let names = variable("FAKE_OMP_FAULT").unwrap_or_default();
    let names = names.to_string_lossy();
    let mut names = names
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty());
    names.try_fold(scenario.fault.clone().unwrap_or_default(), |fault, name| {
        let added = Scenario::find(name)
            .map_err(Exit::fake)?
            .fault
            .ok_or_else(|| {
                Exit::fake(format_args!(
                    "FAKE_OMP_FAULT names {name}, which has no [fault] table; \
                     `ompkit scenarios --faults` lists those that have"
                ))
            })?;
        Ok(fault.and(added))
    })
}

/// The provider and the model, or else the name that matches none of `known`.
fn model(args: &Args, known: &[String]) -> Result<(String, String), String> {
    let wanted = (args.model.as_deref()).map(|name| match name.rsplit_once(':') {
        Some((name, level)) if listed(THINKING_LEVELS, level) => name,
        _ => name,
    });
    let name = if known.is_empty() {
        wanted.unwrap_or("m1")
    } else {
        let wanted = wanted.unwrap_or_default();
        let loosely = |name: &&String| name.to_lowercase().contains(&wanted.to_lowercase());
        known.iter().find(loosely).ok_or(wanted)?
    };
    let provider = args.provider.as_deref().unwrap_or("mock");
    let (provider, model) = name.split_once('/').unwrap_or((provider, name));
    Ok((provider.into(), model.into()))
}
