//! Stored observations of one release, to hold a later run against.

mod common;
mod compare;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::file;
use crate::observation::{Channel, Observation};
use crate::report::{Case, Difference, Severity, Status};
use crate::runner::Results;

/// The `version` that this release writes, and the highest that it reads.
const FORMAT_VERSION: u64 = 1;

/// Over a hundred times a baseline of every suite.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The baseline that is made on the spot, by running the built-in fake.
pub const FAKE: &str = "fake";

const SHIPPED: &[(&str, &str)] = &[
    ("17.3.5", include_str!("../baselines/17.3.5.json")),
    ("18.1.20", include_str!("../baselines/18.1.20.json")),
    ("18.2.3", include_str!("../baselines/18.2.3.json")),
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    version: u64,
    omp: String,
    /// Filled in the file alone: in memory each check has all its fields.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    common: common::Common,
    checks: BTreeMap<String, Entry>,
    /// The name in reports.
    #[serde(skip)]
    label: String,
    /// Cases that the other side skipped, which is no difference.
    #[serde(skip)]
    excused: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    passed: bool,
    observed: Observation,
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
        let shared = std::mem::take(&mut baseline.common);
        for channel in baseline.channels() {
            common::restore(channel, &shared);
        }
        Ok(baseline)
    }

    fn into_text(mut self) -> serde_json::Result<String> {
        self.common = common::factor(self.channels().collect());
        Ok(serde_json::to_string_pretty(&self)? + "\n")
    }

    fn channels(&mut self) -> impl Iterator<Item = &mut Channel> {
        let entries = self.checks.values_mut();
        entries.flat_map(|entry| entry.observed.channels.values_mut())
    }

    /// The cases of `results` that reached a verdict.
    pub fn of(results: &Results) -> Self {
        let mut baseline = Self {
            version: FORMAT_VERSION,
            omp: results.version.clone(),
            common: BTreeMap::new(),
            checks: BTreeMap::new(),
            label: results.label.clone(),
            excused: Vec::new(),
        };
        for (case, observed) in &results.cases {
            let (name, observed) = (case.name.clone(), observed.clone());
            match case.status {
                Status::Passed | Status::Failed { .. } => {
                    let passed = case.status == Status::Passed;
                    baseline.checks.insert(name, Entry { passed, observed });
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

    /// Writes into `case` how it departs from this baseline.
    pub(crate) fn judge(&self, case: &mut Case, observed: &Observation) {
        if matches!(
            case.status,
            Status::Skipped { .. } | Status::CouldNotRun { .. }
        ) {
            return;
        }
        let additive = |what: &str| Difference {
            severity: Severity::Additive,
            what: what.into(),
        };
        let Some(entry) = self.checks.get(&case.name) else {
            if !self.excused.contains(&case.name) {
                let what = "this check is not in the baseline; --save-baseline adds it";
                case.differences.push(additive(what));
            }
            return;
        };
        (case.differences, case.diff) = compare::compare(&entry.observed, observed);
        case.known_failure = !entry.passed && case.status != Status::Passed;
        if !entry.passed && case.status == Status::Passed {
            case.differences
                .push(additive("it fails in the baseline and passes now"));
        }
    }
}

/// A file that a run will be saved to.
pub struct Destination {
    path: PathBuf,
    /// The run covers every built-in check, so it may replace another release's baseline.
    whole: bool,
}

impl Destination {
    /// Refuses now what [`save`](Self::save) would refuse after minutes of checks.
    pub fn prepare(path: &Path, release: &str, whole: bool) -> Result<Self, Error> {
        let mut reserved = shipped().into_iter().chain([FAKE]);
        if reserved.any(|name| path.as_os_str() == name) {
            return Err(at(path)(ErrorKind::Reserved));
        }
        let path = path.to_owned();
        let destination = Self { path, whole };
        let draft = destination.draft().map_err(ErrorKind::Io);
        let tried = draft.and_then(|_| destination.kept(release));
        tried.map_err(at(&destination.path))?;
        Ok(destination)
    }

    /// Updates the checks that ran and keeps the rest. The file changes by one rename.
    pub fn save(&self, results: &Results) -> Result<(), Error> {
        self.write(results).map_err(at(&self.path))
    }

    fn write(&self, results: &Results) -> Result<(), ErrorKind> {
        let mut baseline = Baseline::of(results);
        if baseline.checks.is_empty() {
            return Err(ErrorKind::Nothing);
        }
        for (name, entry) in self.kept(&results.version)? {
            let exists = results.cases.iter().any(|(case, _)| case.name == name);
            if exists || !self.whole || name.starts_with(crate::scenario_suite::OWN) {
                baseline.checks.entry(name).or_insert(entry);
            }
        }
        let (mut draft, path) = self.draft()?;
        draft.write_all(baseline.into_text()?.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(path).map_err(|error| error.error)?;
        Ok(())
    }

    /// The entries already in the file that a run of `release` may keep.
    fn kept(&self, release: &str) -> Result<BTreeMap<String, Entry>, ErrorKind> {
        let text = read(&self.path)?.filter(|text| !text.trim().is_empty());
        match text.as_deref().map(Baseline::parse).transpose()? {
            Some(old) if old.omp == release => Ok(old.checks),
            Some(old) if !self.whole => Err(ErrorKind::OtherRelease(old.omp, release.into())),
            _ => Ok(BTreeMap::new()),
        }
    }

    /// A temporary file, and the path to rename it to. A link is followed, not replaced.
    fn draft(&self) -> io::Result<(tempfile::NamedTempFile, PathBuf)> {
        let path = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path))?;
        let permissions = match fs::metadata(&path) {
            Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
            Ok(old) => old.permissions(),
            Err(_) => fs::Permissions::from_mode(0o666),
        };
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new()
            .permissions(permissions)
            .tempfile_in(folder)?;
        Ok((draft, path))
    }
}

fn at(path: &Path) -> impl FnOnce(ErrorKind) -> Error {
    let path = path.to_owned();
    |kind| Error { path, kind }
}

fn read(path: &Path) -> io::Result<Option<String>> {
    match file::read(path, MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some),
    }
}
