//! A driver's baseline: the failures that its team knows of, which are no news.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use ompkit_protocol::file::{self, Draft};
use serde::{Deserialize, Serialize};

use super::mode::DriverMode;
use super::verdict::Kind;
use crate::alarm::known::read_list;

/// The newest format that this release reads.
const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownFailures {
    format: u32,
    /// A name stands for another rule in another mode.
    mode: DriverMode,
    #[serde(
        default,
        rename = "failure",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    failures: BTreeMap<String, KnownFailure>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownFailure {
    /// Any, if left out.
    kind: Option<Kind>,
    /// The team's own note.
    why: Option<String>,
}

/// How the driver did on each fault that was judged: None where it passed.
pub(super) type Results = BTreeMap<String, Option<Kind>>;

impl KnownFailures {
    pub fn open(path: &Path) -> io::Result<Self> {
        read_list(path, FORMAT).map_err(|error| {
            let why = format!("cannot read the baseline {}: {error}", path.display());
            io::Error::new(error.kind(), why.trim_end())
        })
    }

    pub(super) fn covers(&self, mode: DriverMode, name: &str, kind: Kind) -> bool {
        let known = self.failures.get(name).filter(|_| self.mode == mode);
        known.is_some_and(|known| known.kind.is_none_or(|known| known == kind))
    }

    /// Where the list no longer fits the driver. `names` are those of every rule.
    pub(super) fn notes(&self, mode: DriverMode, results: &Results, names: &[&str]) -> Vec<String> {
        if self.mode != mode {
            let theirs = self.mode;
            return vec![format!(
                "The baseline is for {theirs}, so none of its failures counts as known."
            )];
        }
        let note = |(name, known): (&String, &KnownFailure)| match (results.get(name), known.kind) {
            (Some(None), _) => Some(format!("{name} passes now; take it out of the baseline.")),
            (Some(Some(now)), Some(before)) if *now != before => Some(format!(
                "{name} fails in a new way: {}, where the baseline has {}.",
                now.key(),
                before.key()
            )),
            _ if !names.contains(&name.as_str()) => Some(format!(
                "The baseline names {name}, which is no fault that this ompkit knows."
            )),
            _ => None,
        };
        self.failures.iter().filter_map(note).collect()
    }
}

/// A file to save a baseline in, which is known to be writable before the driver is run.
pub struct KnownFailuresFile {
    path: PathBuf,
    draft: Draft,
    earlier: Option<KnownFailures>,
}

impl KnownFailuresFile {
    /// Refuses a file that holds anything else.
    pub fn prepare(path: &Path) -> io::Result<Self> {
        let is_new = path.metadata().map_or(true, |file| file.len() == 0);
        let earlier = (!is_new).then(|| KnownFailures::open(path)).transpose()?;
        let through_links = path.canonicalize().unwrap_or_else(|_| path.into());
        let draft = Draft::new(&through_links, file::Mode::Readable);
        Ok(Self {
            draft: draft.map_err(|error| unwritable(path, &error))?,
            path: path.into(),
            earlier,
        })
    }

    /// A fault that was not judged keeps its entry, and one that still fails keeps its `why`.
    pub(super) fn save(self, mode: DriverMode, results: &Results) -> io::Result<KnownFailures> {
        let mut list = self.earlier.clone().unwrap_or(KnownFailures {
            format: FORMAT,
            mode,
            failures: BTreeMap::new(),
        });
        if list.mode != mode {
            let why = format!("it is for {}, not {mode}; name another file", list.mode);
            return Err(unwritable(&self.path, &io::Error::other(why)));
        }
        for (name, result) in results {
            match result {
                Some(kind) => list.failures.entry(name.clone()).or_default().kind = Some(*kind),
                None => drop(list.failures.remove(name)),
            }
        }
        if self.earlier.as_ref() != Some(&list) {
            let text = toml::to_string(&list).map_err(io::Error::other)?;
            self.draft
                .commit(text.as_bytes())
                .map_err(|error| unwritable(&self.path, &error))?;
        }
        Ok(list)
    }
}

fn unwritable(path: &Path, error: &io::Error) -> io::Error {
    let why = format!("cannot save the baseline {}: {error}", path.display());
    io::Error::new(error.kind(), why)
}
