//! What should come of a call of omp, or of one step of its client.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{EventMark, Fields, InnerPath};

/// Files by their paths, each with text that it contains. A path starts at the working directory, or
/// with `~/` at omp's home, and a `*` in it stands for any text.
pub type FileTexts = BTreeMap<InnerPath, String>;

/// What should come of a call or a step. What is left out is not checked.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Expect {
    /// The exit code.
    pub exit: Option<i32>,
    /// The last assistant text block that is not blank, exactly; `""` if there is none.
    pub answer: Option<String>,
    /// All deltas of the assistant's text joined, or in ACP all its chunks, exactly.
    pub streamed: Option<String>,
    /// The `stopReason` of the last assistant message, or in ACP of the last prompt.
    pub stop_reason: Option<String>,
    /// Events that occur in this order, with any others between them.
    pub events: Vec<EventMark>,
    /// Events that do not occur.
    pub no_events: Vec<EventMark>,
    /// Frames that occur in this order, each with all the fields that are given. In a string, `*`
    /// stands for any text.
    pub frames: Vec<Fields>,
    /// Frames that do not occur, written likewise.
    pub no_frames: Vec<Fields>,
    /// Text that stdout contains.
    pub stdout: Option<String>,
    /// Text that stderr contains.
    pub stderr: Option<String>,
    /// Files that are there afterwards, each with text that it contains. `*` in a path stands for
    /// any text, and `~/` for omp's home.
    pub files: FileTexts,
    /// Files that are not there with that text, written likewise.
    pub no_files: FileTexts,
}
