//! Accepting the changes that a run has found, without running omp again.
//!
//! The run waits beside the baseline, as a baseline of its own. A check all of whose differences are
//! accepted takes its entry from there. One with others left keeps its entry, and lists the accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fake_omp::shared::mask::Masker;

use super::judging::{PASSES_NOW, UNDONE};
use super::{Baseline, Error, ErrorKind, FORMAT_VERSION, at};
use crate::alarm::report::{Case, Change, Difference, Run, Severity};
use crate::alarm::results::Results;

const FAILS_NOW: &str = "this check fails now";

/// What the run is called in a folder of reports.
const IN_REPORTS: &str = "baseline.json.new";

fn beside(baseline: &Path) -> PathBuf {
    baseline.with_added_extension("new")
}

/// Leaves a run for [`Review`], and says whether it has. It joins an earlier one of the same release.
///
/// `baseline` is the file that it was compared with, and `elsewhere` a place other than beside that.
pub fn keep_for_review(
    results: &Results,
    has_news: bool,
    baseline: Option<(&Path, &Baseline)>,
    elsewhere: Option<&Path>,
) -> Result<bool, Error> {
    let baseline = baseline.filter(|(path, it)| {
        path.is_file() && it.version == FORMAT_VERSION && it.fake == results.fake
    });
    let own_place = baseline.map(|(path, _)| beside(path));
    let Some(path) = elsewhere.or(own_place.as_deref()) else {
        return Ok(false);
    };
    let keep = || {
        let mut run = Baseline::of(results);
        let earlier = Baseline::in_file(path)?;
        if !has_news && earlier.is_none() {
            return Ok(false);
        }
        let earlier = earlier.filter(|it| (&it.omp, it.fake) == (&run.omp, run.fake));
        if let Some(earlier) = earlier {
            run.excused.extend(earlier.excused);
            for (name, entry) in earlier.checks {
                run.checks.entry(name).or_insert(entry);
            }
        }
        let is_settled = |(_, baseline): (_, &Baseline)| !differences(baseline, &run).has_news();
        if !has_news && baseline.is_none_or(is_settled) {
            fs::remove_file(path)?;
            return Ok(false);
        }
        run.write(path).map(|()| has_news)
    };
    keep().map_err(at(path))
}

/// A baseline, and the run that waits to be accepted into it.
pub struct Review {
    path: PathBuf,
    baseline: Baseline,
    /// It is removed once all of it is accepted, if it is the one beside the baseline.
    run_path: PathBuf,
    run: Baseline,
    /// The run's cases, each with the differences that are left.
    left: Run,
}

/// One change, or a family of them, as a report tells it.
pub struct PendingChange {
    pub id: String,
    pub severity: Severity,
    pub what: String,
    pub remarks: String,
    /// Each of its differences, with the check that shows it.
    pub details: Vec<String>,
}

/// Which differences to accept.
#[derive(Debug, Clone, Copy)]
pub enum Choice<'a> {
    All,
    /// By its id, or by text of its line.
    Change(&'a str),
    /// All of those that one check shows.
    Check(&'a str),
}

impl Choice<'_> {
    fn takes(self, check: &str, difference: &Difference) -> bool {
        match self {
            Self::All => true,
            Self::Change(text) => difference.id() == text || difference.is_named_by(text),
            Self::Check(name) => check == name,
        }
    }
}

impl Review {
    /// `from` is the run's file, or the folder of reports that has it. A baseline that is not there yet
    /// counts as empty.
    pub fn open(path: &Path, from: Option<&Path>) -> Result<Self, Error> {
        let run_path = match from {
            Some(folder) if folder.is_dir() => folder.join(IN_REPORTS),
            Some(file) => file.into(),
            None => beside(path),
        };
        let run = Baseline::in_file(&run_path).and_then(|it| it.ok_or(ErrorKind::NoRun));
        let run = run.map_err(at(&run_path))?;
        let empty = || Baseline {
            checks: BTreeMap::new(),
            excused: BTreeSet::new(),
            ..run.clone()
        };
        let baseline = Baseline::in_file(path)
            .map_err(at(path))?
            .unwrap_or_else(empty);
        if baseline.fake != run.fake {
            let player = if baseline.fake {
                "the fake"
            } else {
                "real omp"
            };
            return Err(at(path)(ErrorKind::OtherPlayer(player)));
        }
        Ok(Self {
            path: path.into(),
            left: differences(&baseline, &run),
            baseline,
            run_path,
            run,
        })
    }

    /// The releases of the baseline and of the run.
    pub fn releases(&self) -> [&str; 2] {
        [&self.baseline.omp, &self.run.omp]
    }

    /// What is left to accept, worst first.
    pub fn changes(&self) -> Vec<PendingChange> {
        let masker = Masker::default();
        let mut changes: Vec<PendingChange> = Vec::new();
        for finding in self.left.findings() {
            let id = finding.first.id();
            if changes.iter().any(|it| it.id == id) {
                continue;
            }
            let details = self.left.cases.iter().flat_map(|case| {
                let own = case.differences.iter().filter(|it| it.id() == id);
                own.map(|it| masker.text(&format!("{}: {}", case.name, it.in_full())))
            });
            changes.push(PendingChange {
                details: details.collect(),
                severity: finding.severity,
                what: masker.text(&finding.what),
                remarks: masker.text(&finding.remarks().join("; ")),
                id,
            });
        }
        changes
    }

    /// Whether the choice names a difference of the run, accepted by now or not.
    pub fn has(&self, choice: Choice) -> bool {
        self.left.cases.iter().any(|case| {
            let mut all = case.differences.iter().chain(&case.known_differences);
            all.any(|it| choice.takes(&case.name, it))
        })
    }

    /// Gives the distinct differences that it has accepted.
    pub fn accept(&mut self, choice: Choice) -> Vec<String> {
        let mut accepted = Vec::new();
        for case in &mut self.left.cases {
            let is_chosen = |it: &mut Difference| choice.takes(&case.name, it);
            for difference in case.differences.extract_if(.., is_chosen) {
                let what = difference.in_full();
                accepted.push(difference.what());
                case.known_differences.push(difference.clone());
                let Some(entry) = self.baseline.checks.get_mut(&case.name) else {
                    continue;
                };
                if [FAILS_NOW, PASSES_NOW].contains(&what.as_str()) {
                    entry.passed = !entry.passed;
                } else if let Some(undone) = what.strip_prefix(UNDONE) {
                    entry.accepted.remove(undone);
                } else {
                    entry.accepted.insert(what, difference.change.severity);
                }
            }
        }
        accepted.sort();
        accepted.dedup();
        let masker = Masker::default();
        accepted.iter().map(|it| masker.text(it)).collect()
    }

    /// Writes what has been accepted.
    pub fn save(mut self) -> Result<(), Error> {
        let is_covered =
            |name: &String| self.run.checks.contains_key(name) || self.run.excused.contains(name);
        let is_whole = self.baseline.checks.keys().all(is_covered);
        let is_done = !self.left.has_news();
        for case in self
            .left
            .cases
            .iter()
            .filter(|it| it.differences.is_empty())
        {
            self.baseline
                .checks
                .extend(self.run.checks.remove_entry(&case.name));
        }
        if is_done && is_whole {
            self.baseline
                .checks
                .retain(|name, _| !self.run.excused.contains(name));
            self.baseline.omp = self.run.omp;
        }
        self.baseline.version = FORMAT_VERSION;
        self.baseline.write(&self.path).map_err(at(&self.path))?;
        if is_done && self.run_path == beside(&self.path) {
            fs::remove_file(&self.run_path).map_err(|error| at(&self.run_path)(error.into()))?;
        }
        Ok(())
    }
}

/// Each check of `run`, with how it departs from `baseline`. A new failure is one more difference.
fn differences(baseline: &Baseline, run: &Baseline) -> Run {
    let entries = run.checks.iter();
    let cases = entries.filter_map(|(name, entry)| {
        let case = Case {
            name: name.clone(),
            ..Case::default()
        };
        Some((case, entry.saw.as_ref()?))
    });
    let mut cases: Vec<_> = cases.collect();
    baseline.judge(&mut cases, run.fake);
    let mut cases: Vec<_> = cases.into_iter().map(|(case, _)| case).collect();
    for case in cases.iter_mut().filter(|it| !run.checks[&it.name].passed) {
        case.differences
            .retain(|it| it.change.headline != PASSES_NOW);
        if baseline.checks.get(&case.name).is_none_or(|old| old.passed) {
            let failure = Change::new(Severity::Breaking, FAILS_NOW);
            let failure = failure.like(format!("{} fails", case.name), String::new());
            case.differences.insert(0, Difference::new("", failure));
        }
    }
    Run {
        cases,
        ..Run::default()
    }
}
