//! Stored observations of one release, to hold a later run against.

mod compare;
mod destination;
mod format1;
#[cfg(feature = "fuzz")]
mod fuzz;
mod judging;
mod layout;
#[cfg(test)]
mod mutation;
#[cfg(test)]
mod releases;
mod review;
mod shared;
mod timings;
mod unplayed;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ompkit_protocol::{file, text};
use serde::{Deserialize, Serialize};

use crate::alarm::observation::{Observation, Texts, marks};
use crate::alarm::report::{Run, Severity, Status};
use crate::alarm::results::Results;
pub use destination::Destination;
#[cfg(feature = "fuzz")]
pub use fuzz::fuzz;
pub use review::{Choice, PendingChange, Review, keep_for_review};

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
    /// These three are filled in the file alone: in memory each check is whole.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    shared: shared::Shared,
    #[serde(default, skip_serializing)]
    common: format1::Common,
    /// `None`, in memory too, for a baseline that keeps only the hashes of long texts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    texts: Option<Texts>,
    /// The name in reports.
    #[serde(skip)]
    label: String,
    /// Cases that were skipped when it was made, which do not count as missing from it. Of files, only
    /// that of a run under review has them.
    #[serde(
        default,
        rename = "skipped",
        skip_serializing_if = "BTreeSet::is_empty"
    )]
    excused: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Recorded {
    passed: bool,
    /// Differences from `saw` that have been accepted while others have not.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    accepted: BTreeMap<String, Severity>,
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
        "it holds omp {held}, and this run of {run} leaves out {missing}; run those too, or name a new file"
    )]
    OtherRelease {
        held: String,
        run: String,
        missing: String,
    },
    #[error("it is of {0}, and the run to accept is not; save a new baseline with --save-baseline")]
    OtherPlayer(&'static str),
    #[error("no run waits there; `ompkit check --baseline FILE` leaves one when it finds a change")]
    NoRun,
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

    /// Takes the verdicts of a comparison, in which a failure may have turned out to be only wording.
    pub fn take_verdicts(&mut self, run: &Run) {
        for ((case, _), judged) in self.cases.iter_mut().zip(&run.cases) {
            case.status.clone_from(&judged.status);
        }
    }

    /// Leaves out the cases whose failure is news in `run`, so that saving does not make it known.
    pub fn leave_out_new_failures(&mut self, run: &Run) {
        let mut judged = run.cases.iter();
        self.cases.retain(|(case, _)| {
            let is_known = judged.next().is_some_and(|it| it.known_failure);
            is_known || !matches!(case.status, Status::Failed { .. })
        });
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

    /// The newest shipped one that is older than `release`, or for the oldest its own.
    pub fn shipped_before(release: &str) -> Option<Self> {
        let numbers = |release: &str| -> Vec<u32> {
            let parts = release.split(['.', '-', '+']).take(3);
            parts.map_while(|part| part.parse().ok()).collect()
        };
        let older = shipped()
            .into_iter()
            .rfind(|it| numbers(it) < numbers(release));
        let name = older.or(is_shipped(release).then_some(release))?;
        Self::open(name.as_ref()).ok()
    }

    /// The release of real omp that it was saved from.
    pub fn real_release(&self) -> Option<&str> {
        (!self.fake).then_some(&self.omp)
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
        let texts = Arc::new(
            baseline
                .texts
                .as_mut()
                .map(std::mem::take)
                .unwrap_or_default(),
        );
        for (name, Recorded { observed, saw, .. }) in &mut baseline.checks {
            for seen in observed.iter_mut().chain(saw) {
                seen.mask_races_again();
                seen.mask_races_of(name);
                seen.texts = Arc::clone(&texts);
            }
        }
        Ok(baseline)
    }

    fn into_text(mut self) -> serde_json::Result<String> {
        if let Some(texts) = &mut self.texts {
            for seen in self.checks.values().flat_map(|entry| &entry.saw) {
                let frames = serde_json::to_string(&seen.streams)?;
                let used = marks::digests(&frames).filter_map(|it| seen.texts.get_key_value(it));
                texts.extend(used.map(|(mark, text)| (mark.clone(), text.clone())));
            }
        }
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
            texts: Some(Texts::new()),
            label: results.label.clone(),
            excused: BTreeSet::new(),
        };
        for (case, observed) in &results.cases {
            let name = case.name.clone();
            match case.status {
                Status::Passed | Status::Failed { .. } => {
                    let entry = Recorded {
                        passed: case.status == Status::Passed,
                        accepted: BTreeMap::new(),
                        observed: None,
                        saw: Some(observed.clone().without_spare_outlines()),
                    };
                    baseline.checks.insert(name, entry);
                }
                Status::Skipped { .. } => drop(baseline.excused.insert(name)),
                Status::CouldNotRun { .. } => {}
            }
        }
        baseline
    }

    pub(crate) fn label(&self) -> &str {
        &self.label
    }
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
