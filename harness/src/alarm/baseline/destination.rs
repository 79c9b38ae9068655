//! Saving a run as a baseline.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ompkit_protocol::file::{Draft, Mode};

use super::{Baseline, Error, ErrorKind, FAKE, OWN_SCENARIOS, at, read, shipped};
use crate::alarm::report::some_of;
use crate::alarm::results::Results;

/// How many of the checks that a run leaves out an error names.
const MISSING_SHOWN: usize = 3;

/// A file that a run will be saved to.
pub struct Destination {
    path: PathBuf,
    /// The run covers every built-in check, so any other of those in the file no longer exists.
    whole: bool,
    /// A new file gets only the hashes of long texts.
    pub hashes_only: bool,
}

impl Destination {
    /// Refuses now what [`save`](Self::save) would refuse after running the cases with these `names`.
    pub fn prepare(path: &Path, release: &str, names: &[&str], whole: bool) -> Result<Self, Error> {
        let mut reserved = shipped().into_iter().chain([FAKE]);
        if reserved.any(|name| path.as_os_str() == name) {
            return Err(at(path)(ErrorKind::Reserved));
        }
        let destination = Self {
            path: path.to_owned(),
            whole,
            hashes_only: false,
        };
        let tried = draft(path).map_err(ErrorKind::Io);
        let tried = tried.and_then(|_| destination.kept(release, names));
        tried.map_err(at(path))?;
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
        let names: Vec<_> = results.cases.iter().map(|(case, _)| &*case.name).collect();
        if let Some(old) = self.kept(&results.version, &names)? {
            baseline.texts = old.texts;
            for (name, entry) in old.checks {
                if names.contains(&&*name) || !self.whole || name.starts_with(OWN_SCENARIOS) {
                    baseline.checks.entry(name).or_insert(entry);
                }
            }
        }
        baseline.excused.clear();
        baseline.texts.take_if(|_| self.hashes_only);
        baseline.write(&self.path)
    }

    /// What the file has, if it is of `release`. That of another is replaced, if the run covers it.
    fn kept(&self, release: &str, names: &[&str]) -> Result<Option<Baseline>, ErrorKind> {
        let Some(old) = Baseline::in_file(&self.path)? else {
            return Ok(None);
        };
        let held = old.checks.keys();
        let missing: Vec<_> = held.filter(|it| !names.contains(&it.as_str())).collect();
        if old.omp == release {
            Ok(Some(old))
        } else if self.whole || missing.is_empty() {
            Ok(None)
        } else {
            Err(ErrorKind::OtherRelease {
                missing: some_of(missing, MISSING_SHOWN),
                held: old.omp,
                run: release.into(),
            })
        }
    }
}

impl Baseline {
    /// `None` if there is no such file, or it is blank.
    pub(super) fn in_file(path: &Path) -> Result<Option<Self>, ErrorKind> {
        let text = read(path)?.filter(|text| !text.trim().is_empty());
        text.as_deref().map(Self::parse).transpose()
    }

    pub(super) fn write(self, path: &Path) -> Result<(), ErrorKind> {
        Ok(draft(path)?.commit(self.into_text()?.as_bytes())?)
    }
}

/// A link is followed, not replaced.
fn draft(path: &Path) -> io::Result<Draft> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    if fs::metadata(&path).is_ok_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    Draft::new(&path, Mode::Readable)
}
