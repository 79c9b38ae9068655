//! Values that are secret wherever they stand: those of the environment, the home path, and those
//! that the recording itself has given a secret name.

use std::ffi::{OsStr, OsString};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use super::supplied::Supplied;
use super::{Find, Line, begins_word, names};

/// A shorter value would be found in ordinary text.
const MIN_VALUE_BYTES: usize = 6;

/// A quoted part of a longer value, such as a field of a JSON credential, is a secret by itself
/// from this length on.
const MIN_PART_BYTES: usize = 16;

/// Each value slows the search, so a dump of secrets does not teach more than this many.
const MAX_LEARNED_VALUES: usize = 1024;

/// The bridge's token is secret at any length.
const BRIDGE_TOKEN: &str = "NOLI_BRIDGE_TOKEN";

/// Its value is secret whatever it looks like.
const KEY_FLAG: &str = "--api-key";

struct KnownSecret {
    what: String,
    bytes: Vec<u8>,
    /// For the home path, the length of the start that tells nothing, such as `/home/`.
    common_start: Option<usize>,
}

#[derive(Default)]
struct Table {
    by_first_byte: Vec<Vec<KnownSecret>>,
    longest: usize,
    learned: usize,
}

/// Shared by the streams of one recording. It has no `Debug`, so that it cannot be printed.
pub struct KnownValues {
    table: RwLock<Table>,
    supplied: Supplied,
}

impl KnownValues {
    pub fn new(environment: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut table = Table::default();
        table.by_first_byte.resize_with(256, Vec::new);
        for (name, value) in environment {
            if name == "HOME" {
                table.add_home(&value);
            }
            let (name, value) = (
                name.to_string_lossy(),
                value.as_encoded_bytes().trim_ascii(),
            );
            let is_secret = value.len() >= MIN_VALUE_BYTES && names::is_secret_variable(&name);
            if is_secret || name == BRIDGE_TOKEN {
                table.add_spellings(&format!("the value of {name}"), value);
            }
        }
        Self {
            table: RwLock::new(table),
            supplied: Supplied::default(),
        }
    }

    /// The secret values of this process's environment, for a text in which a path is no secret.
    pub(in crate::shared::mask) fn without_home() -> Self {
        Self::new(std::env::vars_os().filter(|(name, _)| name != "HOME"))
    }

    /// Leaves these texts unmasked wherever they stand.
    pub fn sparing(self, texts: &[String]) -> Self {
        let supplied = Supplied::new(texts);
        Self { supplied, ..self }
    }

    /// Adds the values that a command gives to secret flags.
    pub fn learn_flags(&self, words: &[String]) {
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        for (at, word) in words.iter().enumerate() {
            let value = match word.split_once('=') {
                Some((KEY_FLAG, value)) => Some(value),
                _ => words
                    .get(at + 1)
                    .filter(|_| word == KEY_FLAG)
                    .map(|it| &it[..]),
            };
            if let Some(value) = value.filter(|value| value.len() >= MIN_VALUE_BYTES) {
                table.add_spellings(&format!("the value of {KEY_FLAG}"), value.as_bytes());
            }
        }
    }

    /// Drops the finds of a line that are in a spared text.
    pub(in crate::shared::mask) fn drop_spared(&self, line: Line, finds: &mut Vec<Find>) {
        if finds.is_empty() || self.supplied.has_line(line.text) {
            return finds.clear();
        }
        finds.retain(|Find { place, .. }| {
            let start = place.start.checked_sub(line.start);
            !start.is_some_and(|start| self.supplied.covers(line.text, start..start + place.len()))
        });
    }

    /// Whether the whole value of a field is a spared text. It may be cut.
    pub(in crate::shared::mask) fn spares(&self, value: &[u8]) -> bool {
        let mut lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        lines.all(|line| self.supplied.covers(line, 0..line.len()) || line.is_empty())
    }

    /// From now on `value` is masked without its name too, as when a model repeats what it read.
    pub(super) fn learn(&self, what: &str, value: &[u8]) {
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if table.learned < MAX_LEARNED_VALUES && table.add(what, value, None) {
            table.learned += 1;
        }
    }

    pub(super) fn find(&self, line: Line) -> Vec<Find> {
        let table = self.table();
        let mut finds = Vec::new();
        for (start, &byte) in line.text.iter().enumerate() {
            for value in &table.by_first_byte[usize::from(byte)] {
                if value.is_at(line, start) {
                    let end = line.text.len().min(start + value.bytes.len());
                    let hidden = start + value.common_start.unwrap_or(0)..end;
                    finds.push(line.find(value.what.clone(), hidden));
                }
            }
        }
        finds
    }

    /// The first place in an unfinished line at which a value stands, or may once more has come.
    /// Only values that reach past the first `checked` bytes are looked for.
    pub(in crate::shared::mask) fn possible_start(
        &self,
        line: &[u8],
        checked: usize,
    ) -> Option<usize> {
        let table = self.table();
        (checked.saturating_sub(table.longest)..line.len()).find(|&start| {
            let (rest, values) = (&line[start..], &table.by_first_byte);
            values[usize::from(line[start])]
                .iter()
                .any(|value| rest.starts_with(&value.bytes) || value.bytes.starts_with(rest))
        })
    }

    fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    /// Whether the value is new.
    fn add(&mut self, what: &str, bytes: &[u8], common_start: Option<usize>) -> bool {
        let Some(&first) = bytes.first() else {
            return false;
        };
        let values = &mut self.by_first_byte[usize::from(first)];
        let is_new = values.iter().all(|value| value.bytes != bytes);
        if is_new {
            self.longest = self.longest.max(bytes.len());
            values.push(KnownSecret {
                what: what.to_owned(),
                bytes: bytes.to_vec(),
                common_start,
            });
        }
        is_new
    }

    /// Adds a value as it is, as JSON escapes it, and by its lines and quoted parts.
    fn add_spellings(&mut self, what: &str, value: &[u8]) {
        let json = serde_json::Value::from(String::from_utf8_lossy(value)).to_string();
        let escaped = &json.as_bytes()[1..json.len() - 1];
        let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let quoted_parts = value.split(|byte| b"\r\n\"".contains(byte));
        let spellings = lines
            .filter(|line| line.len() >= MIN_VALUE_BYTES)
            .chain(quoted_parts.filter(|part| part.len() >= MIN_PART_BYTES))
            .chain([value, escaped]);
        for spelling in spellings {
            self.add(what, spelling, None);
        }
    }

    fn add_home(&mut self, home: &OsStr) {
        let resolved = std::fs::canonicalize(home).unwrap_or_default();
        for path in [home, resolved.as_os_str()].map(OsStr::as_encoded_bytes) {
            let path = path.strip_suffix(b"/").unwrap_or(path);
            let last_slash = memchr::memrchr(b'/', path).filter(|slash| slash + 1 < path.len());
            let Some(last_slash) = last_slash else {
                continue;
            };
            let mut parents = [&b"/home/"[..], b"/Users/"].into_iter();
            let parent = parents.find(|parent| path.starts_with(parent));
            let common_start = Some(parent.map_or(1, <[u8]>::len));
            self.add("the home path", path, common_start);
            if last_slash > 0 {
                // omp names a folder of sessions after a path, with dashes for slashes.
                let dash = |&byte: &u8| if byte == b'/' { b'-' } else { byte };
                let dashed: Vec<u8> = path.iter().map(dash).collect();
                self.add("the home path", &dashed, common_start);
            }
        }
    }
}

impl KnownSecret {
    /// Whether the value stands at `start`, or enough of it does at the end of the line.
    fn is_at(&self, line: Line, start: usize) -> bool {
        let (before, rest) = line.text.split_at(start);
        if let Some(after) = rest.strip_prefix(&self.bytes[..]) {
            return self.common_start.is_none() || self.is_home_between(before, after);
        }
        // The shorter a start is, the likelier it is to be an ordinary word.
        let least = match (line.is_cut, begins_word(before)) {
            (true, true) => 2,
            (true, false) => 4,
            (false, _) => 8,
        };
        rest.len() >= least + self.common_start.unwrap_or(0) && self.bytes.starts_with(rest)
    }

    /// `/home/al` also begins `/home/alice`, and `/root` ends many paths that are not the home.
    fn is_home_between(&self, before: &[u8], after: &[u8]) -> bool {
        let separator = self.bytes[0];
        let has_parent = self.bytes[1..].contains(&separator);
        let name_ends = !after.first().is_some_and(u8::is_ascii_alphanumeric);
        name_ends && (has_parent || begins_word(before))
    }
}
