//! What a call does to files: seen as it happens on real omp, and done again in a replay.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::step::{Edit, FileChange, StoredBytes};

/// Files, each as it was when last looked at.
#[derive(Default)]
pub(super) struct Watch(BTreeMap<PathBuf, Option<Seen>>);

struct Seen {
    stamp: (u64, Option<SystemTime>),
    content: Vec<u8>,
}

impl Watch {
    /// Takes the file as it is now, so that what has happened to it until now is no change.
    pub(super) fn add(&mut self, path: PathBuf) {
        let seen = stamp(&path).and_then(|stamp| {
            let content = fs::read(&path).ok()?;
            Some(Seen { stamp, content })
        });
        self.0.insert(path, seen);
    }

    /// A file that is the call's own work, unless it is watched already.
    pub(super) fn add_new(&mut self, path: PathBuf) {
        self.0.entry(path).or_default();
    }

    pub(super) fn changes(&mut self) -> Vec<FileChange> {
        let mut changes = Vec::new();
        for (path, seen) in &mut self.0 {
            let now = stamp(path);
            if now == seen.as_ref().map(|it| it.stamp) {
                continue;
            }
            let read = |stamp| {
                Some(Seen {
                    stamp,
                    content: fs::read(path).ok()?,
                })
            };
            let before = std::mem::replace(seen, now.and_then(read)).map(|it| it.content);
            let edit = match (before, seen.as_ref().map(|it| &it.content)) {
                (before, after) if before.as_ref() == after => continue,
                (_, None) => Edit::Remove(()),
                // Only a transcript: a file in a workspace may have a folder's name cut in two.
                (Some(before), Some(after)) if after.starts_with(&before) && is_log(path) => {
                    Edit::Append(StoredBytes(after[before.len()..].into()))
                }
                (_, Some(after)) => Edit::Write(StoredBytes(after.clone())),
            };
            let path = path.clone();
            changes.push(FileChange { path, edit });
        }
        changes
    }
}

fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "jsonl")
}

fn stamp(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((file.len(), file.modified().ok()))
}

/// Makes changes, and can take them back for another player to make its own.
#[derive(Default)]
pub(super) struct Restored(BTreeMap<PathBuf, Option<Vec<u8>>>);

impl Restored {
    pub(super) fn apply(&mut self, FileChange { path, edit }: &FileChange) -> io::Result<()> {
        self.0
            .entry(path.clone())
            .or_insert_with(|| fs::read(path).ok());
        let mut options = File::options();
        let (options, StoredBytes(content)) = match edit {
            Edit::Remove(()) => return remove(path),
            Edit::Write(content) => (options.write(true).truncate(true), content),
            Edit::Append(content) => (options.append(true), content),
        };
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        options.create(true).open(path)?.write_all(content)
    }

    pub(super) fn undo(&mut self) -> io::Result<()> {
        let mut files = std::mem::take(&mut self.0).into_iter();
        files.try_for_each(|(path, before)| match before {
            Some(content) => fs::write(path, content),
            None => remove(&path),
        })
    }
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    })
}
