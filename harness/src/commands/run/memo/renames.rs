//! The names that differ between two runs of one call, and putting the one for the other.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::step::{ClientAction, Edit, FileChange, StoredBytes, TapeStep};

/// `x` is a hex digit, and `9` a decimal one.
pub(super) const UUID: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
/// How the name of a session's file begins.
pub(super) const STAMP: &[u8] = b"9999-99-99T99-99-99-999Z";
/// The ids of a session's entries, and of omp's requests to its client.
const QUOTED_IDS: [&[u8]; 2] = [b"\"xxxxxxxx\"", b"\"xxxxxxxxxxxxxxxx\""];

pub(super) fn starts_like(text: &[u8], shape: &[u8]) -> bool {
    let fits = |(&byte, &wanted): (&u8, &u8)| match wanted {
        b'x' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        b'9' => byte.is_ascii_digit(),
        _ => byte == wanted,
    };
    text.len() >= shape.len() && text.iter().zip(shape).all(fits)
}

/// Where the text has something that is made up anew in each run.
pub(super) fn ids(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let found = (next..text.len()).find_map(|at| {
            let like = |shape: &&[u8]| starts_like(&text[at..], shape);
            let bare = [UUID, STAMP].into_iter().find(like);
            let quoted = || QUOTED_IDS.into_iter().find(like);
            bare.map(|it| at..at + it.len())
                .or_else(|| quoted().map(|it| at + 1..at + it.len() - 1))
        })?;
        next = found.end;
        Some(found)
    })
}

#[derive(Debug, Clone, Default)]
pub(super) struct Renames {
    pairs: BTreeMap<String, String>,
    searcher: OnceCell<Option<(AhoCorasick, Vec<String>)>>,
}

impl Renames {
    /// The first new name that an old one is given stands.
    pub(super) fn add(&mut self, old: impl Into<String>, new: impl Into<String>) {
        let (old, new) = (old.into(), new.into());
        if old != new && !self.pairs.contains_key(&old) {
            self.pairs.insert(old, new);
            self.searcher.take();
        }
    }

    /// Learns from two lines that say the same.
    pub(super) fn learn(&mut self, old: &[u8], new: &[u8]) {
        let names = |line: &[u8]| -> Vec<String> {
            let name = |at: Range<usize>| String::from_utf8_lossy(&line[at]).into();
            ids(line).map(name).collect()
        };
        let (old, new) = (names(old), names(new));
        if old.len() == new.len() {
            for (old, new) in old.into_iter().zip(new) {
                self.add(old, new);
            }
        }
    }

    pub(super) fn inverse(&self) -> Self {
        let pairs = self.pairs.clone().into_iter();
        Self {
            pairs: pairs.map(|(old, new)| (new, old)).collect(),
            ..Self::default()
        }
    }

    pub(super) fn bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let searcher = self.searcher.get_or_init(|| {
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostLongest);
            // The quickest to build, and most calls are short.
            builder.kind(Some(AhoCorasickKind::NoncontiguousNFA));
            let searcher = builder.build(self.pairs.keys()).ok()?;
            Some((searcher, self.pairs.values().cloned().collect()))
        });
        let Some((searcher, new_names)) = searcher else {
            return bytes.into();
        };
        let (mut renamed, mut copied) = (Vec::with_capacity(bytes.len()), 0);
        for found in searcher.find_iter(bytes) {
            // `/work/a` is no part of `/work/ab`.
            let goes_on = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
            if bytes[found.start()] != b'/' || !bytes.get(found.end()).is_some_and(goes_on) {
                renamed.extend(&bytes[copied..found.start()]);
                renamed.extend(new_names[found.pattern()].bytes());
                copied = found.end();
            }
        }
        renamed.extend(&bytes[copied..]);
        renamed
    }

    pub(super) fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into()
    }

    pub(super) fn path(&self, path: &Path) -> PathBuf {
        OsString::from_vec(self.bytes(path.as_os_str().as_bytes())).into()
    }

    pub(super) fn step(&self, step: &TapeStep) -> TapeStep {
        let bytes = |bytes: &StoredBytes| StoredBytes(self.bytes(&bytes.0));
        match step {
            TapeStep::Input(ClientAction::Sent(sent)) => {
                TapeStep::Input(ClientAction::Sent(bytes(sent)))
            }
            TapeStep::Stdout(line) => TapeStep::Stdout(bytes(line)),
            TapeStep::Stderr(line) => TapeStep::Stderr(bytes(line)),
            TapeStep::Disk(FileChange { path, edit }) => TapeStep::Disk(FileChange {
                path: self.path(path),
                edit: match edit {
                    Edit::Write(content) => Edit::Write(bytes(content)),
                    Edit::Append(content) => Edit::Append(bytes(content)),
                    Edit::Remove(()) => Edit::Remove(()),
                },
            }),
            TapeStep::Note(note) => TapeStep::Note(note.with_texts(|text| self.text(text))),
            TapeStep::Input(_) | TapeStep::Ended(_) => step.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_not_renamed_inside_a_longer_name() {
        let mut renames = Renames::default();
        renames.add("/work/a", "/x");
        renames.add("/work/a/deep", "/y");
        let renamed = renames.text("/work/a/f /work/ab /work/a/deep/f /work/a");
        assert_eq!(renamed, "/x/f /work/ab /y/f /x");
    }

    #[test]
    fn ids_are_learned_from_lines_that_say_the_same() {
        let mut renames = Renames::default();
        renames.learn(
            br#"{"id":"0a1b2c3d","file":"2027-01-02T03-04-05-006Z_01234567-89ab-7def-8123-456789abcdef"}"#,
            br#"{"id":"ffffffff","file":"2028-01-02T03-04-05-006Z_11234567-89ab-7def-8123-456789abcdef"}"#,
        );
        let old = "0a1b2c3d 01234567-89ab-7def-8123-456789abcdef";
        let new = "ffffffff 11234567-89ab-7def-8123-456789abcdef";
        assert_eq!(renames.text(old), new);
        assert_eq!(renames.inverse().text(new), old);
    }
}
