//! Runs checks side by side on a target.

use std::collections::BTreeMap;
use std::time::Duration;

use fake_omp::shared::summary::distinct;
use futures_util::{StreamExt, stream};

use crate::alarm::check::{Check, Closed};
use crate::alarm::report::{Case, Status};
use crate::alarm::results::Results;
use crate::client::MAYBE_SLOW;
use crate::host::target::Target;

/// How the failure of a check of streaming begins when it has found omp to hold its output back.
pub(crate) const HOLDS_BACK: &str = "omp holds back";

/// The limit for the other checks once that is known. Many of them then wait in vain.
const LIMIT_WHILE_HELD_BACK: Duration = Duration::from_secs(45);

/// A case that was picked.
struct Picked {
    name: String,
    summary: String,
    /// The arguments of `ompkit check` that pick it alone.
    arguments: Vec<String>,
}

/// The checks to run.
#[derive(Default)]
pub struct Plan {
    checks: Vec<Check>,
    cases: Vec<Picked>,
    /// They tell whether omp holds its output back, which other cases meet as a timeout.
    streaming: Vec<Check>,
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
    pub(crate) fn add(&mut self, check: Check, rerun: impl Fn(&str) -> Vec<String>) {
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

    /// These are run after a timeout, even if they were not picked.
    pub(crate) fn explain_timeouts_by(&mut self, streaming: Vec<Check>) {
        self.streaming = streaming;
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
            let mut needed = self.checks.iter().filter_map(|other| other.needs);
            needed.any(|name| check.has(name))
        };
        let is_of_streaming =
            |check: &&Check| self.streaming.iter().any(|it| it.cases == check.cases);
        // The long checks are listed last. Starting them first keeps every core busy to the end.
        let (needed, rest): (Vec<_>, Vec<_>) = self.checks.iter().rev().partition(is_needed);
        let (streaming, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(is_of_streaming);
        let skips = options.skipped.iter();
        let mut ends = Ends(
            skips
                .map(|(name, why)| (name.clone(), Closed::skipped(why)))
                .collect(),
        );
        let progress = |name: &str| {
            if self.has(name) {
                progress(name);
            }
        };
        for checks in [needed, streaming, rest] {
            ends.run(checks, target, options, progress).await;
        }
        if ends.0.values().any(is_timeout) && ends.held_back().is_none() {
            let unrun = |check: &&Check| !check.cases.iter().any(|(name, _)| self.has(name));
            let checks = self.streaming.iter().filter(unrun).collect();
            ends.run(checks, target, options, progress).await;
        }
        ends.explain_timeouts();
        let Ends(mut ends) = ends;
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
                fails_on_wording: end.fails_on_wording,
                blocked_by: end.blocked_by,
                seconds: end.elapsed.as_secs_f64(),
                stderr: end.stderr,
                conversation: end.conversation,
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

/// How each case has ended so far, by its name.
struct Ends(BTreeMap<String, Closed>);

impl Ends {
    async fn run(
        &mut self,
        checks: Vec<&Check>,
        target: &Target,
        options: &Options,
        progress: impl Fn(&str),
    ) {
        let limit = match self.held_back() {
            Some(_) => options.limit.min(LIMIT_WHILE_HELD_BACK),
            None => options.limit,
        };
        let has_failed = |name: &&str| self.0.get(*name).and_then(got).is_some();
        let runs: Vec<_> = checks
            .into_iter()
            .filter(|check| {
                check
                    .cases
                    .iter()
                    .any(|(name, _)| !self.0.contains_key(name))
            })
            .map(|check| (check, check.needs.filter(has_failed)))
            .collect();
        let mut running = stream::iter(runs)
            .map(async |(check, failed)| match failed {
                None => check.run(target, limit).await,
                Some(failed) => check
                    .cases
                    .iter()
                    .map(|(name, _)| (name.clone(), Closed::blocked_by(failed)))
                    .collect(),
            })
            .buffer_unordered(options.jobs.max(1));
        while let Some(closed) = running.next().await {
            closed.keys().for_each(|name| progress(name));
            self.0.extend(closed);
        }
    }

    /// The case that has found omp to hold its output back, and its words for that.
    fn held_back(&self) -> Option<(String, String)> {
        self.0.iter().find_map(|(name, end)| {
            let words = got(end).filter(|got| got.starts_with(HOLDS_BACK))?;
            Some((name.clone(), words.into()))
        })
    }

    fn explain_timeouts(&mut self) {
        let Some((finder, words)) = self.held_back() else {
            return;
        };
        for end in self.0.values_mut().filter(|end| is_timeout(end)) {
            if let Status::Failed { got, .. } = &mut end.status {
                *got = got.replace(MAYBE_SLOW, &format!("({finder} finds that {words})"));
                end.blocked_by = Some(finder.clone());
            }
        }
    }
}

fn got(end: &Closed) -> Option<&str> {
    match &end.status {
        Status::Failed { got, .. } => Some(got),
        _ => None,
    }
}

fn is_timeout(end: &Closed) -> bool {
    got(end).is_some_and(|got| got.contains(MAYBE_SLOW))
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
