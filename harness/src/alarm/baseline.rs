//! Stored observations of one release, to hold a later run against.

mod compare;
mod destination;
mod format1;
#[cfg(feature = "fuzz")]
mod fuzz;
mod layout;
#[cfg(test)]
mod mutation;
#[cfg(test)]
mod releases;
mod shared;
mod unplayed;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use ompkit_protocol::{file, text};
use serde::{Deserialize, Serialize};

use crate::alarm::observation::Observation;
use crate::alarm::report::{Case, Change, Difference, Run, Severity, Status};
use crate::alarm::results::Results;
use compare::Wording;
pub use destination::Destination;
#[cfg(feature = "fuzz")]
pub use fuzz::fuzz;

/// The `version` that this release writes, and the highest that it reads.
const FORMAT_VERSION: u64 = 2;

/// About fifty times a baseline of every suite.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// What the names of users' own scenarios begin with. A run of the built-in checks keeps their entries.
pub(crate) const OWN_SCENARIOS: &str = "scenario/";

/// The baseline that is made on the spot, by running the built-in fake.
pub const FAKE: &str = "fake";

const SHIPPED: &[(&str, &str)] = &[
    ("17.3.5", include_str!("../../baselines/17.3.5.json")),
    ("18.1.20", include_str!("../../baselines/18.1.20.json")),
    ("18.2.3", include_str!("../../baselines/18.2.3.json")),
    ("18.3.4", include_str!("../../baselines/18.3.4.json")),
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    version: u64,
    omp: String,
    /// It was saved from the fake.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    fake: bool,
    checks: BTreeMap<String, Recorded>,
    /// These two are filled in the file alone: in memory each check is whole.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    shared: shared::Shared,
    #[serde(default, skip_serializing)]
    common: format1::Common,
    /// The name in reports.
    #[serde(skip)]
    label: String,
    /// Cases that were skipped when it was made, which do not count as missing from it.
    #[serde(skip)]
    excused: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Recorded {
    passed: bool,
    /// An entry of format 1, which stays as it is until its check is saved again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    observed: Option<Observation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    saw: Option<Observation>,
}

#[derive(Debug, thiserror::Error)]
#[error("baseline {}: {kind}", path.display())]
pub struct Error {
    path: PathBuf,
    kind: ErrorKind,
}

#[derive(Debug, thiserror::Error)]
enum ErrorKind {
    #[error("there is no such file, and the shipped ones are {}", shipped().join(", "))]
    Unknown,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is not a file that --save-baseline wrote: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("it has format version {0} and this ompkit reads {FORMAT_VERSION}; upgrade ompkit")]
    Later(u64),
    #[error(
        "it holds omp {0}, so some checks of {1} cannot join it; run them all, or name a new file"
    )]
    OtherRelease(String, String),
    #[error("--baseline would take that name for a built-in one; add `.json` to it")]
    Reserved,
    #[error("no check ran, so there is nothing to save")]
    Nothing,
}

/// The releases that have a baseline built in.
fn shipped() -> Vec<&'static str> {
    SHIPPED.iter().map(|(name, _)| *name).collect()
}

/// Whether `release` has a baseline built in, to which the fake is held.
pub(crate) fn is_shipped(release: &str) -> bool {
    shipped().contains(&release)
}

impl Results {
    /// The results as a report shows them, with their differences from `baseline`.
    pub fn against(&self, baseline: Option<&Baseline>) -> Run {
        let cases = self
            .cases
            .iter()
            .map(|(case, observed)| (case.clone(), observed));
        let mut cases = cases.collect::<Vec<_>>();
        let notes = baseline.map(|baseline| baseline.judge(&mut cases, self.fake));
        Run {
            target: self.label.clone(),
            baseline: baseline.map(|baseline| baseline.label().into()),
            notes: [notes.unwrap_or_default(), self.remarks.clone()].concat(),
            cases: cases.into_iter().map(|(case, _)| case).collect(),
        }
    }
}

impl Baseline {
    /// Opens a shipped baseline by its release, or else a file.
    pub fn open(name: &Path) -> Result<Self, Error> {
        let opened = match SHIPPED
            .iter()
            .find(|(release, _)| name.as_os_str() == *release)
        {
            Some((_, text)) => Self::parse(text),
            None => read(name)
                .map_err(ErrorKind::Io)
                .and_then(|text| Self::parse(&text.ok_or(ErrorKind::Unknown)?)),
        };
        let label = format!("baseline {}", name.display());
        opened
            .map(|baseline| Self { label, ..baseline })
            .map_err(at(name))
    }

    fn parse(text: &str) -> Result<Self, ErrorKind> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let mut baseline: Self = match serde_json::from_str::<Header>(text)?.version {
            ..=FORMAT_VERSION => serde_json::from_str(text)?,
            later => return Err(ErrorKind::Later(later)),
        };
        let common = std::mem::take(&mut baseline.common);
        for entry in baseline.checks.values_mut() {
            entry
                .observed
                .iter_mut()
                .for_each(|observed| format1::restore(observed, &common));
        }
        let parts = std::mem::take(&mut baseline.shared);
        let entries = baseline.checks.values_mut();
        shared::restore(entries.flat_map(|entry| &mut entry.saw), &parts)
            .map_err(ErrorKind::Damaged)?;
        for Recorded { observed, saw, .. } in baseline.checks.values_mut() {
            observed
                .iter_mut()
                .chain(saw)
                .for_each(Observation::mask_races_again);
        }
        Ok(baseline)
    }

    fn into_text(mut self) -> serde_json::Result<String> {
        let entries = self.checks.iter_mut();
        let seen = entries.filter_map(|(name, entry)| Some((name.as_str(), entry.saw.as_mut()?)));
        self.shared = shared::factor(seen.collect());
        Ok(layout::text(&serde_json::to_value(&self)?))
    }

    /// The cases of `results` that reached a verdict.
    pub fn of(results: &Results) -> Self {
        let mut baseline = Self {
            version: FORMAT_VERSION,
            omp: results.version.clone(),
            fake: results.fake,
            checks: BTreeMap::new(),
            shared: BTreeMap::new(),
            common: BTreeMap::new(),
            label: results.label.clone(),
            excused: Vec::new(),
        };
        for (case, observed) in &results.cases {
            let name = case.name.clone();
            match case.status {
                Status::Passed | Status::Failed { .. } => {
                    let entry = Recorded {
                        passed: case.status == Status::Passed,
                        observed: None,
                        saw: Some(observed.clone().without_spare_outlines()),
                    };
                    baseline.checks.insert(name, entry);
                }
                Status::Skipped { .. } => baseline.excused.push(name),
                Status::CouldNotRun { .. } => {}
            }
        }
        baseline
    }

    pub(crate) fn label(&self) -> &str {
        &self.label
    }

    /// Writes into each case how it departs from this baseline. Gives what could not be compared.
    pub(crate) fn judge(&self, cases: &mut [(Case, &Observation)], on_fake: bool) -> Vec<String> {
        let mut gaps = Gaps::default();
        for (case, observed) in cases {
            if matches!(case.status, Status::Passed | Status::Failed { .. }) {
                self.judge_case(case, observed, on_fake != self.fake, &mut gaps);
            }
        }
        let mut notes = Vec::from_iter(gaps.format1.then(|| format1::LIMITS.to_owned()));
        if gaps.wording {
            let what: String = gaps
                .unplayed
                .iter()
                .map(|what| format!("{what}; "))
                .collect();
            notes.push(format!(
                "Not compared between the fake and real omp: {what}omp's own messages past \
                 their opening words."
            ));
        }
        notes
    }

    /// `across` is whether one side is the fake and the other real omp.
    fn judge_case(&self, case: &mut Case, observed: &Observation, across: bool, gaps: &mut Gaps) {
        let additive = |what: &str| Difference::new("", Change::new(Severity::Additive, what));
        let Some(entry) = self.checks.get(&case.name) else {
            if self.version == 1 {
                gaps.format1 = true;
            } else if !self.excused.contains(&case.name) {
                let what = "this check is not in the baseline; --save-baseline adds it";
                case.differences.push(additive(what));
            }
            return;
        };
        (case.differences, case.diff) = if let Some(old) = &entry.observed {
            gaps.format1 = true;
            compare::compare(old, &format1::narrow(observed, old), Wording::Whole)
        } else {
            let mut old = entry.saw.clone().unwrap_or_default();
            let mut new = observed.clone().without_spare_outlines();
            if across {
                gaps.wording = true;
                gaps.unplayed.extend(
                    [&mut old, &mut new]
                        .into_iter()
                        .flat_map(unplayed::leave_out),
                );
            }
            compare::compare(
                &old,
                &new,
                if across {
                    Wording::Opening
                } else {
                    Wording::Whole
                },
            )
        };
        case.known_failure = !entry.passed && case.status != Status::Passed;
        if !entry.passed && case.status == Status::Passed {
            case.differences
                .push(additive("it fails in the baseline and passes now"));
        }
    }
}

/// What a comparison had to leave out.
#[derive(Default)]
struct Gaps {
    format1: bool,
    wording: bool,
    unplayed: BTreeSet<&'static str>,
}

fn at(path: &Path) -> impl FnOnce(ErrorKind) -> Error {
    let path = path.to_owned();
    |kind| Error { path, kind }
}

fn read(path: &Path) -> io::Result<Option<String>> {
    match file::read(path, MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(text::decode(&bytes?).into_owned())),
    }
}
