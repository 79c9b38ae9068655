//! `ompkit check`: which cases the command line picks.

mod coverage;
mod next_steps;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use crate::alarm::report::{Case, Status};
use crate::alarm::results::Results;
use crate::alarm::runner::Plan;
use crate::suites::generate::{self, Draw};
use crate::suites::{self, extension, process, scenarios};
pub use coverage::unexercised;
pub use next_steps::Situation;

pub const SUITES: [&str; 16] = [
    "print",
    "fidelity",
    "flags",
    "subcommands",
    "rpc",
    "commands",
    "conversations",
    "bridge",
    "smoke",
    "acp",
    "staging",
    "process",
    "details",
    "tools",
    "world",
    "extensions",
];

/// The suites of `--quick`. They touch every mode and all four sides of omp, and share most of their starts.
pub const QUICK_SUITES: [&str; 7] = [
    "print",
    "rpc",
    "commands",
    "acp",
    "tools",
    "world",
    "extensions",
];

/// What the user asked for. They add up, and none at all means every built-in check.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub suites: Vec<String>,
    /// Names of cases.
    pub checks: Vec<String>,
    /// Scenario files, and folders of them.
    pub scenarios: Vec<PathBuf>,
    pub generated: Vec<Draw>,
    /// The user's own, which have a check and are loaded in `scenarios`.
    pub extensions: Vec<PathBuf>,
}

impl Selection {
    /// Whether every built-in check is in it.
    pub fn is_whole(&self) -> bool {
        let has_none = self.suites.is_empty() && self.checks.is_empty();
        (has_none
            && self.scenarios.is_empty()
            && self.generated.is_empty()
            && self.extensions.is_empty())
            || SUITES
                .iter()
                .all(|suite| self.suites.iter().any(|each| each == suite))
    }

    /// The generated conversations in it, asked for by number or by name.
    pub fn draws(&self) -> impl Iterator<Item = Draw> {
        let named = self.checks.iter().filter_map(|name| Draw::named(name));
        self.generated.iter().copied().chain(named)
    }

    fn has(&self, name: &str) -> bool {
        let suite = name.split('/').next();
        self.is_whole()
            || self.suites.iter().any(|each| Some(each.as_str()) == suite)
            || self.checks.iter().any(|each| each == name)
    }

    fn touches(&self, suite: &str) -> bool {
        let mut names = self.suites.iter().chain(&self.checks);
        self.is_whole() || names.any(|name| name.split('/').next() == Some(suite))
    }

    pub fn plan(&self) -> io::Result<Plan> {
        let mut checks = suites::all(|suite| self.touches(suite))?;
        for check in &mut checks {
            check.cases.retain(|(name, _)| self.has(name));
        }
        checks.extend(generate::checks(self.draws())?);
        let mut plan = Plan::default();
        plan.explain_timeouts_by(process::streaming());
        for check in checks {
            plan.add(check, |name| vec!["--check".into(), name.into()]);
        }
        if let Some(name) = self.checks.iter().find(|name| !plan.has(name)) {
            let problem = format!("no check is named `{name}`; `ompkit check --list` shows them");
            return Err(io::Error::other(problem));
        }
        let extensions = self.extensions.iter().map(|path| extension::locate(path));
        let extensions = extensions.collect::<io::Result<Vec<_>>>()?;
        let loading = extensions
            .iter()
            .flat_map(|path| ["--extension".into(), path.clone()]);
        let loading: Vec<_> = loading.collect();
        if !extensions.is_empty() {
            plan.add(extension::check(&extensions)?, |_| loading.clone());
        }
        for (path, check) in scenarios::own(&self.scenarios, &extensions)? {
            let path = path.display().to_string();
            if let Some((name, _)) = check.cases.iter().find(|(name, _)| plan.has(name)) {
                return Err(io::Error::other(format!(
                    "{path} is a second `{name}`; rename it"
                )));
            }
            plan.add(check, |_| {
                [&["--scenario".into(), path.clone()], &loading[..]].concat()
            });
        }
        Ok(plan)
    }
}

/// The generated conversations that the fake has refused, each with the reason. Real omp gets none of them.
pub fn refusals(fake: &Results) -> BTreeMap<String, String> {
    let refusal = |(case, _): &(Case, _)| match &case.status {
        Status::Skipped { reason } if case.name.starts_with(generate::PREFIX) => {
            Some((case.name.clone(), reason.clone()))
        }
        _ => None,
    };
    fake.cases.iter().filter_map(refusal).collect()
}

impl Selection {
    /// For each mode, a note on the share of its conversations that are among `refusals`.
    pub fn shares(&self, refusals: &BTreeMap<String, String>) -> Vec<String> {
        let draws: BTreeSet<_> = self.draws().collect();
        let draws: Vec<_> = draws.into_iter().collect();
        let share = |alike: &[Draw]| {
            let is_refused =
                |draw: &&Draw| refusals.contains_key(&format!("{}{draw}", generate::PREFIX));
            let (refused, all) = (alike.iter().filter(is_refused).count(), alike.len());
            let mode = alike[0].mode.as_str();
            let percent = (refused * 100 + all / 2) / all;
            format!(
                "In {mode} mode the fake played {} of {all} generated conversations, and refused {refused} ({percent}%).",
                all - refused
            )
        };
        draws.chunk_by(|a, b| a.mode == b.mode).map(share).collect()
    }
}
