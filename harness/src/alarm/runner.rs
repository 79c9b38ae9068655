//! Runs checks side by side on a target.

use std::collections::BTreeMap;
use std::time::Duration;

use fake_omp::shared::summary::distinct;
use futures_util::{StreamExt, stream};

use crate::alarm::check::{Check, Closed};
use crate::alarm::report::{Case, Status};
use crate::alarm::results::Results;
use crate::host::target::Target;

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
    /// Cases that are not to run, each with the reason.
    pub skipped: BTreeMap<String, String>,
}

impl Plan {
    /// Adds a check. `rerun` gives the arguments of `ompkit check` that pick one of its cases.
    pub(crate) fn add(&mut self, check: Check, rerun: impl Fn(&str) -> [String; 2]) {
        self.cases
            .extend(check.cases.iter().map(|(name, summary)| Picked {
                name: name.clone(),
                summary: summary.clone(),
                arguments: rerun(name),
            }));
        if !check.cases.is_empty() {
            self.checks.push(check);
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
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
        // The long checks are listed last. Starting them first keeps every core busy to the end.
        let (first, rest): (Vec<_>, Vec<_>) = self.checks.iter().rev().partition(is_needed);
        let skips = options.skipped.iter();
        let mut ends: BTreeMap<_, _> = skips
            .map(|(name, why)| (name.clone(), Closed::skipped(why)))
            .collect();
        for checks in [first, rest] {
            let failed = |name: &&str| {
                ends.get(*name)
                    .is_some_and(|end| matches!(end.status, Status::Failed { .. }))
            };
            let runs = checks
                .iter()
                .filter(|check| check.cases.iter().any(|(name, _)| !ends.contains_key(name)))
                .map(|check| (check, check.needs.filter(failed)));
            let mut running = stream::iter(runs.collect::<Vec<_>>())
                .map(async |(check, failed)| match failed {
                    None => check.run(target, options.limit).await,
                    Some(failed) => check
                        .cases
                        .iter()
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
    let mut words: Vec<_> = profile
        .map(|name| format!("FAKE_OMP_VERSION={}", quote(name)))
        .collect();
    words.push("ompkit check".into());
    let arguments = [
        &target.arguments[..],
        &case.arguments,
        &options.rerun_arguments,
    ];
    words.extend(arguments.concat().iter().map(|word| quote(word)));
    words.join(" ")
}
