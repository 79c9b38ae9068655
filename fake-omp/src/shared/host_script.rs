//! The `[host]` table of a scenario: how the fake departs from a sound, newly installed omp.
//!
//! The `fake_host` command replaces the table while the fake runs.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::shared::catalogue::RPC_COMMANDS;
use crate::shared::json::Object;

/// The most that `pad_bytes` may add to a line.
pub(crate) const MAX_PAD_BYTES: usize = 256 << 20;

/// Whether any release has this RPC command.
pub(crate) fn is_rpc_command(name: &str) -> bool {
    RPC_COMMANDS.rows().any(|entry| entry.name == name)
}

/// What only the fake can do, in RPC mode and in subcommands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HostScript {
    /// Hooks that this omp lacks.
    pub missing: BTreeSet<Hook>,
    /// Hooks that are there in another shape.
    pub changed: BTreeSet<Hook>,
    /// What releasing a child does.
    pub release: Release,
    /// What a `history://` lookup does.
    pub lookup: Lookup,
    /// Points at which the host waits for the gate of the same name.
    pub hold: BTreeSet<Point>,
    /// Points at which the host throws.
    pub throw: BTreeSet<Point>,
    /// Children run on worker threads, so the bridge's follow-up reaches one as a prompt.
    /// Simulated from the source of omp 18.17.
    pub worker_threads: bool,
    /// A turn of the bridge needs no `yield`: the child's last message is its output. Simulated
    /// from the source of omp 18.10.3.
    pub plain_turns: bool,
    /// Extensions are loaded only once the gate `load` opens, and omp works meanwhile. Simulated
    /// from the changelog of omp 18.12.6.
    pub load_late: bool,
    /// Deletes a child's transcript when the child parks.
    pub lose_transcripts: bool,
    /// Pads the system prompt in `get_state` to this many KiB.
    pub state_kib: u16,
    /// Slash commands that are handled without the model.
    pub command: Vec<Command>,
    /// RPC commands whose replies misbehave.
    pub response: Vec<Response>,
    /// Children that an earlier process left on disk, written under the first root.
    pub transcript: Vec<Transcript>,
    /// Agent definitions, beside the bundled ones and those in `.omp`.
    pub definition: Vec<Definition>,
    /// The plugins that `omp plugin list` names. They do nothing.
    pub plugin: Vec<Plugin>,
    /// Fields of `omp usage --json`, such as `reports`, in place of the empty ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Value>>")]
    pub usage: Option<Object>,
}

/// An installed plugin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Plugin {
    /// The name of its npm package.
    pub name: String,
    /// The version of that package.
    pub version: String,
    /// It is turned off.
    #[serde(default)]
    pub disabled: bool,
}

/// Something that omp hands an extension, by omp's name for it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Hook {
    /// The registry of agents.
    #[serde(rename = "AgentRegistry")]
    AgentRegistry,
    /// Lists the definitions.
    DiscoverAgents,
    /// Runs a turn on a child.
    RunSubagentFollowUpTurn,
    /// Ends a live child.
    FinalizeSubagentLifecycle,
    /// The reason given for an abort.
    #[serde(rename = "USER_INTERRUPT_LABEL")]
    UserInterruptLabel,
    /// Reads a transcript.
    LoadSessionMessagesReadOnly,
    /// The tool whose `history://` lookup scans for children.
    Read,
    /// The tool through which a child is released.
    Task,
    /// The record of which roots were scanned. Without it omp still scans each root once.
    PersistedRosterLatches,
}

/// What releasing a child does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Release {
    /// Terminates it and writes its tombstone.
    #[default]
    Works,
    /// Reports success and leaves it as it is.
    Ignored,
    /// Terminates it, and registers it again as parked before returning.
    Undone,
    /// Terminates it. Once the gate `reopen` opens, deletes its tombstone and registers it again
    /// as parked. Simulated from the source of omp 18.17.
    Reopened,
}

/// What a `history://` lookup does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Lookup {
    /// Scans the root, once a process.
    #[default]
    Works,
    /// Answers without scanning.
    Ignored,
}

/// A named place in the host's work.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Point {
    /// `ready` is sent, and no extension has started.
    Start,
    /// A new child's stub is on disk, and the child is not registered.
    Register,
    /// A new child is registered, has no session and is not announced.
    Attach,
    /// A call from the bridge has arrived, and its session and child are not yet checked.
    Call,
    /// Inside `discoverAgents`.
    Definitions,
    /// A turn is about to revive a parked child.
    Revive,
    /// A child is about to be released, live or parked.
    Release,
    /// A `history://` lookup is about to scan.
    Lookup,
}

impl Point {
    /// The name of the gate at which this point waits.
    pub(crate) fn gate(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// A slash command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Command {
    /// Its name, without the slash.
    pub name: String,
    /// Makes it one of omp's own, which prints this as `command_output`. Otherwise it is an
    /// extension's, and ends with `prompt_result`.
    pub output: Option<String>,
    /// The dialogs that an extension's command opens, one after the other.
    #[serde(default)]
    pub dialog: Vec<Dialog>,
}

/// A question that waits for its `extension_ui_response`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "method", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Dialog {
    /// One of several options.
    Select {
        /// The question.
        title: String,
        /// The possible answers.
        options: Vec<String>,
    },
    /// Yes or no.
    Confirm {
        /// The question.
        title: String,
        /// What the answer decides.
        message: String,
    },
    /// A line of text.
    Input {
        /// The question.
        title: String,
    },
}

/// How the replies to one RPC command misbehave.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Response {
    /// The command's `type`, or in ACP its method.
    pub command: String,
    /// Keeps the reply back until this many later commands have been answered.
    #[serde(default)]
    pub after: u32,
    /// Keeps the reply back until this gate opens.
    pub hold: Option<String>,
    /// Leaves the `id` out.
    #[serde(default)]
    pub no_id: bool,
    /// Only for this command of that type, counting from 1.
    pub nth: Option<NonZeroU32>,
    /// Keeps the reply back for this long. The command is carried out at once.
    #[serde(default)]
    pub delay_ms: u64,
    /// Sends no reply. The command is carried out.
    #[serde(default)]
    pub never: bool,
    /// Sends the reply twice.
    #[serde(default)]
    pub twice: bool,
    /// Sends two replies that nothing waits for first: one with an unknown `id`, and one with none.
    #[serde(default)]
    pub stray: bool,
    /// Fails the command with this message, and does not carry it out.
    pub error: Option<String>,
    /// The same, after a first reply that says it has succeeded.
    pub then_error: Option<String>,
    /// The `code` of that failure.
    pub code: Option<String>,
    /// Repeats the `data` of the first reply to a command of this type.
    #[serde(default)]
    pub stale: bool,
    /// Fields that replace, or add to, those of the reply's `data`.
    #[serde(default)]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Value>>")]
    pub data: Option<Object>,
    /// Adds `data.padding` of this size.
    #[serde(default, deserialize_with = "pad_bytes")]
    #[schemars(range(max = MAX_PAD_BYTES))]
    pub pad_bytes: usize,
}

fn pad_bytes<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    let bytes = Some(usize::deserialize(from)?).filter(|&bytes| bytes <= MAX_PAD_BYTES);
    bytes.ok_or_else(|| serde::de::Error::custom("`pad_bytes` is over the limit of 256 MiB"))
}

/// A child's transcript on disk.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Transcript {
    /// Its place in the artifact directory, without `.jsonl`: `Alpha`, `Alpha/Alpha.Kid` or
    /// `__advisor`.
    pub path: String,
    /// The definition that it records. The default is `task`.
    pub agent: Option<String>,
    /// Only the header, as a failed spawn leaves it.
    #[serde(default)]
    pub stub: bool,
    /// The child was killed.
    #[serde(default)]
    pub tombstone: bool,
}

/// An agent definition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Definition {
    /// What `task` and a turn call it.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// `bundled`, `user`, `project`, or a word that omp has not used yet.
    pub source: String,
}
