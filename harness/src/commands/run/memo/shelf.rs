//! Where tapes stand in the folder: `TEST/1`, `TEST/2` and so on, or where no test is known
//! `call-LAUNCH/INPUT-1`. So a call looks at a few tapes, however many there are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use fake_omp::shared::ledger::{self, Event};
use ompkit_protocol::file::append_privately;
use xxhash_rust::xxh64::xxh64;

use super::launch::CallStart;
use super::tape::{Head, Tape};
use super::view::{Cue, View};

/// In the run's private folder: a line for each tape that a call has begun (`+`) or left (`-`).
const USES: &str = "tapes-used";

const LONGEST_NAME: usize = 100;

pub(super) struct Shelf<'a> {
    launch: &'a CallStart<'a>,
    /// Those that have not been tried.
    tapes: Vec<PathBuf>,
}

impl<'a> Shelf<'a> {
    pub(super) fn open(launch: &'a CallStart, view: &View) -> Self {
        let name = folder_name(launch.test.as_deref(), &view.cues);
        let tapes = entries(&launch.asked.folder.join(name));
        Self { launch, tapes }
    }

    /// A tape that has had all that the call has had so far.
    pub(super) fn take(&mut self, view: &View) -> Option<Tape> {
        let start = name_start(self.launch.test.as_deref(), &view.cues);
        while let Some(folder) = self.tapes.pop() {
            if !folder.file_name()?.to_string_lossy().starts_with(&start) {
                continue;
            }
            let fits = |head: &Head| {
                let cues = head.cues.iter().zip(&view.cues);
                head.releases.contains(&self.launch.asked.release)
                    && cues.take_while(|(a, b)| a.fits(b)).count() == view.cues.len()
            };
            let head = Head::read(&folder).map(|head| Some(head).filter(fits));
            match head.and_then(|it| it.map(|head| Tape::load(&folder, head)).transpose()) {
                Ok(None) => {}
                Ok(tape) => return tape,
                Err(error) => {
                    let remark = format!("{} cannot be read: {error}", folder.display());
                    ledger::note(Event::Remark(remark));
                }
            }
        }
        None
    }

    /// Noted at the start, since many a client ends omp by killing it.
    pub(super) fn borrow(&self, tape: &Tape) -> io::Result<()> {
        self.note_use('+', tape)
    }

    pub(super) fn give_back(&self, tape: &Tape) -> io::Result<()> {
        self.note_use('-', tape)
    }

    fn note_use(&self, sign: char, tape: &Tape) -> io::Result<()> {
        let line = format!("{sign}{}\n", serde_json::to_string(&tape.folder)?);
        append_privately(&self.launch.settings.private.join(USES), line.as_bytes())
    }
}

/// The tapes that calls of this run have been given.
pub(super) fn used(private: &Path) -> Vec<PathBuf> {
    let mut counts = BTreeMap::new();
    for line in fs::read_to_string(private.join(USES))
        .unwrap_or_default()
        .lines()
    {
        let (sign, path) = line.split_at_checked(1).unwrap_or_default();
        let count = counts.entry(serde_json::from_str::<PathBuf>(path).unwrap_or_default());
        *count.or_insert(0) += if sign == "+" { 1 } else { -1 };
    }
    counts.retain(|_, count| *count > 0);
    counts.into_keys().collect()
}

pub(super) fn folder_name(test: Option<&str>, cues: &[Cue]) -> String {
    let Some(test) = test else {
        return format!("call-{}", cues.first().map_or("", |it| &it.input));
    };
    let words = test.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
    let name = words
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    let name = name.trim_matches(['.', '-']);
    if name.is_empty() || name.len() > LONGEST_NAME {
        let end = &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_NAME))..];
        return format!("{:08x}-{end}", xxh64(test.as_bytes(), 0) as u32);
    }
    name.into()
}

pub(super) fn name_start(test: Option<&str>, cues: &[Cue]) -> String {
    let first = cues.get(1).filter(|_| test.is_none());
    first.map_or(String::new(), |it| format!("{:.8}-", it.input))
}

/// The folders in a folder, the last name first.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    let mut folders: Vec<_> = folders.map(|it| it.path()).collect();
    folders.sort_unstable_by(|a, b| b.as_os_str().cmp(a.as_os_str()));
    folders
}

pub(super) fn all(folder: &Path) -> impl Iterator<Item = (PathBuf, Head)> {
    let tapes = entries(folder).into_iter().flat_map(|it| entries(&it));
    tapes.filter_map(|tape| Some((tape.clone(), Head::read(&tape).ok()?)))
}

/// Whether any call has been recorded there on this release.
pub(in super::super) fn holds_release(folder: &Path, release: &str) -> bool {
    all(folder).any(|(_, head)| head.releases.iter().any(|it| it == release))
}
