//! Saving a run as a baseline.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ompkit_protocol::file::{Draft, Mode};

use super::{Baseline, Error, ErrorKind, FAKE, OWN_SCENARIOS, Recorded, at, read, shipped};
use crate::alarm::results::Results;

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
            if exists || !self.whole || name.starts_with(OWN_SCENARIOS) {
                baseline.checks.entry(name).or_insert(entry);
            }
        }
        Ok(self.draft()?.commit(baseline.into_text()?.as_bytes())?)
    }

    /// The entries already in the file that a run of `release` may keep.
    fn kept(&self, release: &str) -> Result<BTreeMap<String, Recorded>, ErrorKind> {
        let text = read(&self.path)?.filter(|text| !text.trim().is_empty());
        match text.as_deref().map(Baseline::parse).transpose()? {
            Some(old) if old.omp == release => Ok(old.checks),
            Some(old) if !self.whole => Err(ErrorKind::OtherRelease(old.omp, release.into())),
            _ => Ok(BTreeMap::new()),
        }
    }

    /// A link is followed, not replaced.
    fn draft(&self) -> io::Result<Draft> {
        let path = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path))?;
        if fs::metadata(&path).is_ok_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Draft::new(&path, Mode::Readable)
    }
}
