//! What a run did to the sandbox's files: which it created, changed or removed, and what they hold.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::RegexSet;
use serde_json::json;

use super::masks::FILES;
use super::{Normaliser, Observation, read};

/// The `type` of a frame that stands for a file.
pub(crate) const FILE: &str = "file";

/// How the name of every stream and fact about the disk begins.
pub(crate) const DISK: &str = "disk";

/// The folders of a sandbox that omp is given.
const FOLDERS: [&str; 3] = ["home", "work", "tmp"];

/// Of a larger file only the name is kept.
const MAX_FILE_BYTES: u64 = 16 << 20;

static LEFT_OUT: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(FILES.iter().map(|(pattern, _)| pattern)).expect("each is a pattern")
});

/// The files of a sandbox at one moment.
pub(crate) struct Snapshot {
    root: PathBuf,
    files: BTreeMap<String, Option<Vec<u8>>>,
    /// Which new files are not to be observed.
    unobserved: fn(&str) -> bool,
}

impl Snapshot {
    pub(crate) fn take(root: &Path) -> io::Result<Self> {
        let mut files = BTreeMap::new();
        let mut folders = Vec::from(FOLDERS.map(String::from));
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder))? {
                let entry = entry?;
                let path = format!("{folder}/{}", entry.file_name().to_string_lossy());
                if LEFT_OUT.is_match(&path) {
                    continue;
                }
                let metadata = entry.metadata()?;
                if metadata.is_dir() {
                    folders.push(path);
                } else {
                    let readable = metadata.is_file() && metadata.len() <= MAX_FILE_BYTES;
                    let content = readable.then(|| fs::read(entry.path())).transpose()?;
                    // These are named by a hash of the path in them, and would come in any order.
                    let path = match content
                        .as_ref()
                        .filter(|_| folder.ends_with("/custom-session-files"))
                    {
                        Some(note) => note.iter().fold(format!("{folder}/"), |name, byte| {
                            format!("{name}{byte:02x}")
                        }),
                        None => path,
                    };
                    files.insert(path, content);
                }
            }
        }
        Ok(Self {
            root: root.to_owned(),
            files,
            unobserved: |_| false,
        })
    }

    pub(crate) fn without(self, unobserved: fn(&str) -> bool) -> Self {
        Self { unobserved, ..self }
    }

    /// Each file's path in the sandbox, and its content.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files
            .iter()
            .map(|(path, content)| (&**path, content.as_deref().unwrap_or_default()))
    }

    /// Adds what has happened since to `observation`. A file of JSON lines is a stream of its own.
    pub(crate) fn observe_changes(
        &self,
        normaliser: &Normaliser,
        observation: &mut Observation,
    ) -> io::Result<()> {
        let now = Self::take(&self.root)?.files;
        let altered = self
            .files
            .iter()
            .filter(|(path, old)| now.get(*path) != Some(old));
        let altered: Vec<_> = altered
            .map(|(path, _)| normaliser.mask_name(path))
            .collect();
        let altered = if altered.is_empty() {
            "none".into()
        } else {
            altered.join(", ")
        };
        observation
            .facts
            .insert(format!("{DISK}: files changed or removed"), altered);

        let (mut created, mut transcripts) = (Vec::new(), 0);
        let is_new = |path: &str| !self.files.contains_key(path) && !(self.unobserved)(path);
        for (path, content) in now.iter().filter(|(path, _)| is_new(path)) {
            let mut frame = json!({"type": FILE, "path": path});
            let content = content.as_deref().unwrap_or_default();
            if path.ends_with(".jsonl") {
                transcripts += 1;
                observation.add(&format!("{DISK}: transcript {transcripts}"), read(content));
            } else if let Ok(text) = str::from_utf8(content)
                && !text.contains('\0')
            {
                frame["text"] = text.into();
            }
            created.push(frame);
        }
        observation.add(DISK, created.into());
        Ok(())
    }
}
