//! Picks checks, runs them side by side on a target, and turns their ends into a report's run.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use fake_omp::shared::summary::distinct;
use futures_util::{StreamExt, stream};

use crate::alarm::baseline::Baseline;
use crate::alarm::check::{Check, Closed};
use crate::alarm::observation::Observation;
use crate::alarm::report::{Case, Run, Status};
use crate::host::target::Target;
use crate::suites::acp;
use crate::suites::flags;
use crate::suites::generate::{self, Draw};
use crate::suites::print;
use crate::suites::rpc;
use crate::suites::scenarios;
use crate::suites::staging;
use crate::suites::subcommands;

#[rustfmt::skip]
pub const SUITES: [&str; 11] = [
    "print", "fidelity", "flags", "subcommands", "rpc", "commands", "conversations", "bridge", "smoke",
    "acp", "staging",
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
}

impl Selection {
    /// Whether every built-in check is in it.
    pub fn is_whole(&self) -> bool {
        let has_none = self.suites.is_empty() && self.checks.is_empty();
        (has_none && self.scenarios.is_empty() && self.generated.is_empty())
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
}

/// A case that was picked.
struct Picked {
    name: String,
    summary: String,
    /// The arguments of `ompkit check` that pick it alone.
    arguments: [String; 2],
}

/// The checks to run.
#[derive(Default)]
pub struct Plan {
    checks: Vec<Check>,
    cases: Vec<Picked>,
}

/// How the checks are run.
#[derive(Debug, Clone)]
pub struct Options {
    /// How many checks run at once.
    pub jobs: usize,
    /// How long one process may live, or one case where several take turns with it.
    pub limit: Duration,
    /// The arguments that a rerun needs beside its target and its case.
    pub rerun_arguments: Vec<String>,
}

/// What one target did.
pub struct Results {
    pub(crate) label: String,
    pub(crate) version: String,
    pub(crate) fake: bool,
    pub(crate) cases: Vec<(Case, Observation)>,
    /// What the scripted model had to say, each thing once.
    pub(crate) remarks: Vec<String>,
}

impl Plan {
    pub fn new(selection: &Selection) -> io::Result<Self> {
        let mut all = print::checks();
        all.extend(scenarios::fidelity()?);
        all.extend(flags::checks());
        all.extend(subcommands::checks());
        all.extend(rpc::checks()?);
        all.extend(acp::checks()?);
        all.extend(staging::checks());
        for check in &mut all {
            check.cases.retain(|(name, _)| selection.has(name));
        }
        all.extend(generate::checks(selection.draws())?);
        let mut plan = Self::default();
        for check in all {
            let picked = check.cases.iter().map(|(name, summary)| Picked {
                name: name.clone(),
                summary: summary.clone(),
                arguments: ["--check".into(), name.clone()],
            });
            plan.cases.extend(picked);
            if !check.cases.is_empty() {
                plan.checks.push(check);
            }
        }
        if let Some(name) = selection.checks.iter().find(|name| !plan.has(name)) {
            let problem = format!("no check is named `{name}`; `ompkit check --list` shows them");
            return Err(io::Error::other(problem));
        }
        for (path, check) in scenarios::own(&selection.scenarios)? {
            let (name, summary) = check.cases[0].clone();
            if plan.has(&name) {
                let path = path.display();
                return Err(io::Error::other(format!(
                    "{path} is a second `{name}`; rename it"
                )));
            }
            let arguments = ["--scenario".into(), path.display().to_string()];
            plan.cases.push(Picked {
                name,
                summary,
                arguments,
            });
            plan.checks.push(check);
        }
        Ok(plan)
    }

    fn has(&self, name: &str) -> bool {
        self.cases.iter().any(|case| case.name == name)
    }

    /// Each case's name and what it shows.
    pub fn cases(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.cases.iter().map(|case| (&*case.name, &*case.summary))
    }

    /// `progress` is told the name of each case that ends. Dropping the future ends every process
    /// and removes every sandbox.
    pub async fn run(
        &self,
        target: &Target,
        options: &Options,
        progress: impl Fn(&str),
    ) -> Results {
        let is_needed = |check: &&Check| {
            let needed = self.checks.iter().filter_map(|other| other.needs);
            needed
                .into_iter()
                .any(|needed| check.cases.iter().any(|(name, _)| name == needed))
        };
        // From the back, where the long sessions are, so that none of them is left to run alone.
        let (first, rest): (Vec<_>, Vec<_>) = self.checks.iter().rev().partition(is_needed);
        let mut ends = BTreeMap::<String, Closed>::new();
        for checks in [first, rest] {
            let failed = |name: &&str| {
                (ends.get(*name)).is_some_and(|end| matches!(end.status, Status::Failed { .. }))
            };
            let runs = checks
                .iter()
                .map(|check| (check, check.needs.filter(failed)));
            let mut running = stream::iter(Vec::from_iter(runs))
                .map(async |(check, failed)| match failed {
                    None => check.run(target, options.limit).await,
                    Some(failed) => (check.cases.iter())
                        .map(|(name, _)| (name.clone(), Closed::blocked_by(failed)))
                        .collect(),
                })
                .buffer_unordered(options.jobs.max(1));
            while let Some(closed) = running.next().await {
                let picked = closed.keys().filter(|name| self.has(name));
                picked.for_each(|name| progress(name));
                ends.extend(closed);
            }
        }
        let remarks = ends.values().flat_map(|end| &end.remarks);
        let remarks = distinct(remarks.map(String::as_str));
        let cases = self.cases.iter().map(|picked| {
            let end = ends
                .remove(&picked.name)
                .expect("a check closes all its cases");
            let case = Case {
                name: picked.name.clone(),
                summary: picked.summary.clone(),
                status: end.status,
                blocked_by: end.blocked_by,
                seconds: end.elapsed.as_secs_f64(),
                stderr: end.stderr,
                rerun: rerun(target, picked, options),
                counts: end.counts,
                facts: end.observation.facts.clone(),
                ..Case::default()
            };
            (case, end.observation)
        });
        Results {
            label: target.label.clone(),
            version: target.version.clone(),
            fake: target.fake,
            cases: cases.collect(),
            remarks,
        }
    }
}

fn rerun(target: &Target, case: &Picked, options: &Options) -> String {
    let quote = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
    let profile = target.profile.iter().filter(|_| target.fake);
    let mut words = Vec::from_iter(profile.map(|name| format!("FAKE_OMP_VERSION={}", quote(name))));
    words.push("ompkit check".into());
    let arguments = [
        &target.arguments[..],
        &case.arguments,
        &options.rerun_arguments,
    ];
    words.extend(arguments.concat().iter().map(|word| quote(word)));
    words.join(" ")
}

impl Results {
    /// A note for each generated conversation that the fake refused, and which is so not compared.
    pub fn refusals(&self) -> Vec<String> {
        let refusal = |(case, _): &(Case, Observation)| match &case.status {
            Status::Skipped { reason } if case.name.starts_with(generate::PREFIX) => {
                Some(format!("{} is not compared: {reason}", case.name))
            }
            _ => None,
        };
        self.cases.iter().filter_map(refusal).collect()
    }

    /// The results as a report shows them, with their differences from `baseline`.
    pub fn against(&self, baseline: Option<&Baseline>) -> Run {
        let cases = self
            .cases
            .iter()
            .map(|(case, observed)| (case.clone(), observed));
        let mut cases = Vec::from_iter(cases);
        let notes = baseline.map(|baseline| baseline.judge(&mut cases, self.fake));
        Run {
            target: self.label.clone(),
            baseline: baseline.map(|baseline| baseline.label().into()),
            notes: [notes.unwrap_or_default(), self.remarks.clone()].concat(),
            cases: cases.into_iter().map(|(case, _)| case).collect(),
        }
    }
}
