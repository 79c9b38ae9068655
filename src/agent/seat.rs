//! A seat is one conversation with one agent. This is what it remembers between turns.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use ompkit_protocol::file;
use ompkit_protocol::text::decode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::AgentKind;

const FORMAT_VERSION: u64 = 1;
const MAX_SEAT_BYTES: u64 = 64 << 10;
const MAX_ID_BYTES: usize = 256;

/// What a seat remembers between turns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SeatState {
    /// The seat's name.
    pub key: String,
    /// The id of the agent that sits in it.
    pub agent: String,
    /// Turns that were started, whether or not they went well.
    pub turns: usize,
    /// The UUID that we chose, for Claude Code and for a command's `{session}`.
    pub claude_session: Option<String>,
    /// The id that the agent reported.
    pub captured_session: Option<String>,
    /// The directory in which the conversation began, for an agent that ties it to one. A turn in
    /// another is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
}

/// A seat file could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SeatError {
    /// The file could not be read.
    #[error("cannot read the seat file {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    /// The file could not be written. What it held before is still there.
    #[error("cannot write the seat file {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    /// The file is something else.
    #[error("{} is not a seat file ({}); name another file, or delete it to start afresh", .0.display(), .1)]
    Invalid(PathBuf, String),
    /// A later release wrote the file.
    #[error("{} is a seat file of version {}, and this ompkit reads version {FORMAT_VERSION}; upgrade ompkit", .0.display(), .1)]
    Later(PathBuf, u64),
}

#[derive(Serialize)]
struct Stored<'a> {
    version: u64,
    #[serde(flatten)]
    seat: &'a SeatState,
}

impl SeatState {
    /// A seat that has had no turn. `key` and `seed` decide its UUID, and Claude Code refuses one
    /// that it has seen, so give each run a seed of its own.
    pub fn new(key: &str, agent: &str, seed: u64) -> Self {
        Self {
            key: key.to_owned(),
            agent: agent.to_owned(),
            turns: 0,
            claude_session: Some(uuid(key, seed)),
            captured_session: None,
            cwd: None,
        }
    }

    /// Reads a seat file. One that is absent or empty, as `mktemp` leaves it, gives `None`.
    pub fn load(path: impl AsRef<Path>) -> Result<Option<Self>, SeatError> {
        let path = path.as_ref();
        let invalid = |problem: String| SeatError::Invalid(path.into(), problem);
        let unreadable = |error| SeatError::Read(path.into(), error);
        match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(unreadable(error)),
            Ok(file) if !file.is_file() => return Err(invalid("it is no regular file".into())),
            Ok(_) => {}
        }
        let bytes = file::read(path, MAX_SEAT_BYTES).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => invalid(error.to_string()),
            _ => unreadable(error),
        })?;
        let text = decode(&bytes);
        if text.trim().is_empty() {
            return Ok(None);
        }
        let value: Value =
            serde_json::from_str(&text).map_err(|error| invalid(error.to_string()))?;
        if !value.is_object() {
            return Err(invalid("it is no JSON object".into()));
        }
        // magi's own seats have no version.
        match value
            .get("version")
            .map_or(Some(FORMAT_VERSION), Value::as_u64)
        {
            Some(FORMAT_VERSION) => {}
            Some(later @ 2..) => return Err(SeatError::Later(path.into(), later)),
            _ => return Err(invalid("`version` should be the number 1".into())),
        }
        serde_json::from_str(&text).map_err(|error| invalid(error.to_string()))
    }

    /// Writes a seat file that only its owner can read. The file is replaced in one step, so a kill
    /// or a full disk leaves the old seat or the new one.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), SeatError> {
        let path = path.as_ref();
        self.replace(path)
            .map_err(|error| SeatError::Write(path.into(), error))
    }

    fn replace(&self, path: &Path) -> io::Result<()> {
        // Through a link, it is the target that is replaced.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        if path.exists() && !path.is_file() {
            return Err(io::Error::other("it is no regular file"));
        }
        let folder = path.parent().unwrap_or(&path);
        std::fs::create_dir_all(folder)?;
        let stored = Stored {
            version: FORMAT_VERSION,
            seat: self,
        };
        let json = serde_json::to_string_pretty(&stored)? + "\n";
        file::replace(&path, json.as_bytes(), file::Mode::Private)
    }

    pub(super) fn own_id(&self) -> Option<&str> {
        self.claude_session.as_deref().filter(|id| is_safe_id(id))
    }

    /// The id that the next turn resumes. The fields are public and come from files, so this is
    /// where an id is checked on its way to an argv.
    pub(super) fn resume_id(&self, kind: AgentKind, sessions: bool) -> Option<&str> {
        self.stored_id(kind, sessions).filter(|id| is_safe_id(id))
    }

    pub(super) fn stored_id(&self, kind: AgentKind, sessions: bool) -> Option<&str> {
        let id = match kind {
            AgentKind::Claude => self.claude_session.as_deref(),
            AgentKind::Opencode | AgentKind::Antigravity | AgentKind::Codex | AgentKind::Omp => {
                self.captured_session.as_deref()
            }
            AgentKind::Command => None,
        };
        id.filter(|_| sessions && self.turns > 0)
    }

    /// Notes where the conversation belongs. codex resumes one wherever `-C` says.
    pub(super) fn settle_in(&mut self, kind: AgentKind, folder: &Path) {
        let is_tied = !matches!(kind, AgentKind::Codex | AgentKind::Command);
        // Resolved now, since a link can be pointed elsewhere. JSON holds only Unicode.
        let folder = dunce::canonicalize(folder).ok();
        self.cwd = folder.filter(|folder| is_tied && folder.to_str().is_some());
    }

    pub(super) fn remember(&mut self, kind: AgentKind, id: Option<&str>) {
        self.captured_session = id.map(Into::into);
        if kind == AgentKind::Claude {
            self.claude_session = id.map(Into::into);
        }
    }
}

/// Whether the seat's next turn continues a conversation.
///
/// Never before the first turn or with sessions off. After that a command always does, Claude Code
/// needs [`SeatState::claude_session`], and the others need [`SeatState::captured_session`].
pub fn has_session(kind: AgentKind, seat: &SeatState, sessions_enabled: bool) -> bool {
    let keeps_its_own = kind == AgentKind::Command && sessions_enabled && seat.turns > 0;
    keeps_its_own || seat.resume_id(kind, sessions_enabled).is_some()
}

/// An id must pass neither for a flag nor for a path, which omp 18.2.3 would open as a session.
pub(super) fn is_safe_id(id: &str) -> bool {
    id.len() <= MAX_ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
        && !id.ends_with(".jsonl")
}

fn uuid(key: &str, seed: u64) -> String {
    let half = |which: u8| {
        let mut hasher = DefaultHasher::new();
        (which, seed, key).hash(&mut hasher);
        u128::from(hasher.finish())
    };
    let bytes = (half(0) << 64 | half(1)).to_le_bytes();
    uuid::Builder::from_random_bytes(bytes)
        .into_uuid()
        .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(AgentKind::Claude, false)]
    #[case(AgentKind::Opencode, true)]
    #[case(AgentKind::Antigravity, true)]
    #[case(AgentKind::Codex, true)]
    #[case(AgentKind::Omp, true)]
    #[case(AgentKind::Command, false)]
    fn some_kinds_need_a_captured_id(#[case] kind: AgentKind, #[case] needs: bool) {
        let mut seat = SeatState::new("k", "a", 1);
        assert!(!has_session(kind, &seat, true));
        seat.turns = 1;
        assert_eq!(has_session(kind, &seat, true), !needs);
        seat.captured_session = Some("s1".into());
        assert!(has_session(kind, &seat, true));
        assert!(!has_session(kind, &seat, false));
    }

    #[rstest]
    #[case("01a2ae11-c64e-73e4-91df-06e91dc8a46b", true)]
    #[case("ses_4f2aB", true)]
    #[case("", false)]
    #[case("-x", false)]
    #[case("@secrets", false)]
    #[case("a/../b", false)]
    #[case("other.jsonl", false)]
    #[case("a --yolo", false)]
    #[case(&"a".repeat(257), false)]
    fn an_id_is_never_a_flag_or_a_path(#[case] id: &str, #[case] safe: bool) {
        assert_eq!(is_safe_id(id), safe);
    }

    #[test]
    fn the_key_and_the_seed_decide_the_uuid() {
        let id = |key, seed| SeatState::new(key, "a", seed).claude_session.unwrap();
        assert_eq!(id("k", 1), id("k", 1));
        assert_ne!(id("k", 1), id("k", 2));
        assert_ne!(id("k", 1), id("l", 1));
        assert_eq!(
            uuid::Uuid::parse_str(&id("k", 1))
                .unwrap()
                .get_version_num(),
            4
        );
    }
}
