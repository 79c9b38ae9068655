//! One thing that happens in a call, in the order in which a replay must repeat it.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use fake_omp::shared::notes::Note;
use serde::{Deserialize, Serialize};

use crate::commands::record::Exit;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TapeStep {
    Input(ClientAction),
    /// One line.
    Stdout(StoredBytes),
    Stderr(StoredBytes),
    Disk(FileChange),
    Note(Note),
    Ended(StoredExit),
}

impl TapeStep {
    /// The text that it carries.
    pub(super) fn contents(&self) -> Option<&[u8]> {
        match self {
            Self::Input(ClientAction::Sent(bytes))
            | Self::Stdout(bytes)
            | Self::Stderr(bytes)
            | Self::Disk(FileChange {
                edit: Edit::Write(bytes) | Edit::Append(bytes),
                ..
            }) => Some(&bytes.0),
            Self::Note(Note::Request(text) | Note::Answered { prompt: text, .. }) => {
                Some(text.as_bytes())
            }
            _ => None,
        }
    }
}

/// What a client does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ClientAction {
    /// A line of a conversation, or the whole prompt.
    Sent(StoredBytes),
    Closed,
    Signal(i32),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct FileChange {
    pub(super) path: PathBuf,
    #[serde(flatten)]
    pub(super) edit: Edit,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Edit {
    Write(StoredBytes),
    Append(StoredBytes),
    Remove(()),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StoredExit {
    Code(i32),
    Signal(i32),
}

impl From<Exit> for StoredExit {
    fn from(exit: Exit) -> Self {
        match exit {
            Exit::Code(code) => Self::Code(code),
            Exit::Signal(signal) => Self::Signal(signal),
        }
    }
}

impl From<&StoredExit> for Exit {
    fn from(ending: &StoredExit) -> Self {
        match *ending {
            StoredExit::Code(code) => Self::Code(code),
            StoredExit::Signal(signal) => Self::Signal(signal),
        }
    }
}

/// Saved as text where it is UTF-8, so that a diff of a recording can be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "Saved", try_from = "Saved")]
pub(super) struct StoredBytes(pub(super) Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Saved {
    Text(String),
    Binary { base64: String },
}

impl From<StoredBytes> for Saved {
    fn from(bytes: StoredBytes) -> Self {
        let binary = |error: std::string::FromUtf8Error| Self::Binary {
            base64: BASE64_STANDARD.encode(error.as_bytes()),
        };
        String::from_utf8(bytes.0).map_or_else(binary, Self::Text)
    }
}

impl TryFrom<Saved> for StoredBytes {
    type Error = base64::DecodeError;

    fn try_from(saved: Saved) -> Result<Self, Self::Error> {
        match saved {
            Saved::Text(text) => Ok(Self(text.into())),
            Saved::Binary { base64 } => BASE64_STANDARD.decode(base64).map(Self),
        }
    }
}
