//! What a call of real omp does off its streams, told to the stand-in that records it. That one keeps
//! the call's logs, so that it can keep them the same way when it gives the call back.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ompkit_protocol::file::append_privately;

use serde::{Deserialize, Serialize};

use super::ledger::{self, Event};
use super::os::variable;
use super::{journal, json, trace};

/// The variable that names the file.
pub const VARIABLE: &str = "OMPKIT_NOTES";

/// In `FAKE_OMP_HOME`: where each conversation with the scripted model stands.
pub const POSITIONS: &str = "positions.jsonl";

static FILE: LazyLock<Option<PathBuf>> = LazyLock::new(|| variable(VARIABLE).map(PathBuf::from));

/// One line of the file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// The `.omp` folder that this call alone has.
    Home(PathBuf),
    /// As [`trace::answered`] takes it.
    Answered {
        /// The subagent.
        child: Option<String>,
        /// The reply.
        index: usize,
        /// What it answered.
        prompt: String,
    },
    /// A request to the model, as the journal has it.
    Request(String),
    /// Lines for [`POSITIONS`].
    Positions(String),
    /// For the ledger.
    Ledger(Event),
}

/// Whether another process keeps this call's logs.
pub fn are_taken() -> bool {
    FILE.is_some()
}

/// Whether the note has gone to another process, and so is not for this one to log.
pub fn pass_on(note: impl FnOnce() -> Note) -> bool {
    let pass =
        |file: &PathBuf| append_privately(file, (json::to_string(&note()) + "\n").as_bytes());
    FILE.as_ref().is_some_and(|file| pass(file).is_ok())
}

impl Note {
    /// Logs it as this process's own. `home` is `FAKE_OMP_HOME`.
    pub fn log(&self, home: &Path) -> io::Result<()> {
        match self {
            Self::Home(_) => {}
            Self::Answered {
                child,
                index,
                prompt,
            } => trace::answered(child.as_deref(), *index, prompt),
            Self::Request(request) => journal::append_request(request).map_err(io::Error::other)?,
            Self::Positions(lines) => {
                std::fs::create_dir_all(home)?;
                append_privately(&home.join(POSITIONS), lines.as_bytes())?;
            }
            Self::Ledger(event) => ledger::note(event.clone()),
        }
        Ok(())
    }

    /// The same note with each of the user's texts changed.
    pub fn with_texts(&self, change: impl Fn(&str) -> String) -> Self {
        let mut note = self.clone();
        if let Self::Answered { prompt: text, .. }
        | Self::Request(text)
        | Self::Ledger(Event::Remark(text)) = &mut note
        {
            *text = change(text);
        }
        note
    }
}
