//! The host link: what the extension inside omp (the *host*) and the sidecar say to each other.
//!
//! One JSON object a line, [`FromHost`] on the sidecar's stdin and [`ToHost`] on its stdout. The
//! host reports facts and carries out calls; every decision is the sidecar's. The host's duties:
//!
//! 1. Once the top-level session is known, start the sidecar from the argv in the extension's
//!    `package.json` (`noliBridge.sidecar`), without the token in its environment. Send `init`, then
//!    `adopt`. Hold up omp's first RPC reply until `listening` or `failed` (3 s at most). One omp
//!    has one sidecar, however often the extension is loaded.
//! 2. Send `adopt` again at each switch, branch and tree move, and `rows` when the registry changes.
//! 3. *Sync* (send any `adopt` or `rows` that is due) before each `spawned` and each `reply`.
//! 4. Answer each `call` once, in any order. Calls run side by side.
//! 5. Show each `warn` three ways: a UI notice of type `warning`, omp's log, and stderr. Do the same
//!    for `failed`, with `Noli bridge: ` in front, and do not restart after it.
//! 6. If the sidecar dies, warn and restart it, at most [`RESTARTS`] times: `init` with
//!    `staleInode`, `adopt`, then every `spawned` that still applies. Drop replies to the dead one.
//! 7. To shut down, close the sidecar's stdin. It closes its clients, removes its socket and exits.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bridge::{Token, Usage};

/// Raised when a frame changes, since an extension written out earlier may meet a later sidecar.
/// A new operation leaves it as it is: the earlier extension fails just that call.
pub const VERSION: u32 = 1;
/// How often one omp restarts a dead sidecar.
pub const RESTARTS: u32 = 3;
/// The longest line from the host.
pub const LINE_BYTES: usize = 64 << 20;

/// A line on the sidecar's stdin.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum FromHost {
    /// The first line.
    Init(Init),
    /// The top-level session started, switched, branched or moved in its tree. The socket appears
    /// after the first one that has a session id.
    Adopt {
        /// `None` while there is no top-level session; requests then get `not_ready`.
        session_id: Option<String>,
        /// The root's session file (`….jsonl`), which need not exist yet. `None` with `--no-session`.
        root: Option<String>,
        probe: Probe,
        /// The whole registry, other roots' entries included. It replaces the sidecar's copy.
        rows: Vec<Row>,
    },
    /// Entries that differ from what was last sent. `removed` applies first; a changed row with a
    /// new generation replaces the entry of that id.
    Rows {
        changed: Vec<Row>,
        removed: Vec<String>,
    },
    /// A `task:subagent:lifecycle` event with status `started`, from any agent's bus, unless it
    /// is that of an [`Op::Turn`].
    Spawned {
        id: String,
        /// Of the entry that held this id when the event came; `None` if there was none.
        generation: Option<u64>,
        /// The definition's name.
        agent: String,
        /// The transcript that the event names, if it names one.
        session_file: Option<String>,
    },
    /// The answer to a call.
    Reply { call: u64, outcome: Outcome },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Init {
    /// [`VERSION`].
    pub version: u32,
    #[serde(serialize_with = "Token::write")]
    pub token: Token,
    /// `NOLI_BRIDGE_DIR`.
    pub dir: String,
    /// omp's process id.
    pub pid: u32,
    /// From the `listening` of a sidecar that died: its socket may be replaced.
    pub stale_inode: Option<String>,
}

/// A registry entry, in omp's own words.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub id: String,
    /// Tells apart entries that share an id. It rises with each registration and is never reused;
    /// parking and revival keep it.
    pub generation: u64,
    /// `displayName`.
    pub name: String,
    /// `main`, `sub`, `advisor`, or anything that omp adds.
    pub kind: String,
    pub parent_id: Option<String>,
    /// `running`, `idle`, `parked`, `aborted`, or anything that omp adds.
    pub status: String,
    /// Whether a session is attached.
    pub live: bool,
    pub streaming: bool,
    pub activity: Option<String>,
    /// `history.agent`, which only a child loaded from disk has. For a killed child that omp has
    /// reopened as a new entry, the definition that it had.
    pub history_agent: Option<String>,
    /// The transcript.
    pub session_file: Option<String>,
    /// For kind `main`, the id of its session. Otherwise `None`.
    pub session_id: Option<String>,
    pub created_at: u64,
    pub last_activity: u64,
}

/// How one of omp's hooks looks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hook {
    #[default]
    Ok,
    /// The export or the tool is absent.
    Missing,
    /// It is there, in another shape.
    Changed,
    /// There is no main session through which to reach the tool.
    NotReady,
}

/// Every hook. The default has them all in order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// `AgentRegistry`. Without it there are no rows.
    pub registry: Hook,
    /// `discoverAgents`.
    pub discover_agents: Hook,
    /// `runSubagentFollowUpTurn`.
    pub follow_up_turn: Hook,
    /// `finalizeSubagentLifecycle`.
    pub finalize: Hook,
    /// `USER_INTERRUPT_LABEL`.
    pub interrupt_label: Hook,
    /// The `read` tool.
    pub read_tool: Hook,
    /// The `task` tool, and its `session.agentLifecycle().release`.
    pub task_tool: Hook,
    /// `loadSessionMessagesReadOnly`.
    pub load_messages: Hook,
}

/// A line on the sidecar's stdout.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum ToHost {
    /// The socket can be reached. `inode` is opaque text, for [`Init::stale_inode`].
    Listening { inode: String },
    /// Start-up failed, and the sidecar is about to exit.
    Failed { message: String },
    /// To be shown as it is.
    Warn { text: String },
    /// The host first checks, in this order and with no wait between the checks and the act:
    /// - that `session_id` is current (not for a probe), or else [`Outcome::Moved`];
    /// - that the hooks which the operation uses are in order, or else [`Outcome::Unavailable`];
    /// - that the target is registered with that generation and is as the operation says, or else
    ///   [`Outcome::Moved`].
    Call {
        call: u64,
        session_id: String,
        op: Op,
    },
}

/// One registry entry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub id: String,
    pub generation: u64,
}

/// What the sidecar asks of omp. Any of them may end in [`Outcome::Failed`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "camelCase")]
pub enum Op {
    /// Gives [`Outcome::Probed`].
    Probe,
    /// `discoverAgents`. Gives [`Outcome::Definitions`].
    Definitions,
    /// The target is live and not aborted. Gives [`Outcome::Done`].
    Steer { target: Target, text: String },
    /// As `Steer`.
    FollowUp { target: Target, text: String },
    /// The target is not aborted. `agent` is a name from an earlier `Definitions`. The turn runs
    /// with omp's buses, so that it shows in the RPC subagent events. Gives [`Outcome::Turned`].
    Turn {
        target: Target,
        text: String,
        agent: String,
    },
    /// The target is live and not aborted. Aborts the signal of a bridge turn on it, then the
    /// session, then finalizes it. Gives [`Outcome::Done`].
    KillLive { target: Target },
    /// As `KillLive`, for an omp without `finalizeSubagentLifecycle`: the last step is that of
    /// `Release`.
    ReleaseLive { target: Target },
    /// The target is neither live nor aborted. Releases it with a tombstone. Gives
    /// [`Outcome::Done`] whatever `release` returns: the sidecar judges by the rows.
    Release { target: Target },
    /// Reads `history://<an id that nobody has>`, which makes omp scan. Gives [`Outcome::LookedUp`].
    Lookup,
    /// The target is in any state, and stays so. Gives [`Outcome::Messages`].
    Messages {
        target: Target,
        offset: u64,
        limit: u64,
    },
    /// As `Messages`. Gives [`Outcome::Usage`].
    Usage { target: Target },
}

/// How a call ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "status",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Outcome {
    Done,
    Probed {
        probe: Probe,
    },
    Definitions {
        definitions: Vec<HostDefinition>,
    },
    Turned {
        output: String,
        exit_code: Option<i64>,
        aborted: bool,
    },
    LookedUp {
        /// Whether omp holds a scan latch for this root afterwards.
        latched: bool,
        /// What the lookup threw, other than the expected complaint about the unknown id.
        error: Option<String>,
    },
    Messages {
        /// How many the child has.
        total: u64,
        /// omp's own message objects from `offset` on: at most `limit`, and fewer if they are large.
        messages: Vec<Value>,
    },
    /// Sums over the child's assistant messages.
    Usage {
        usage: Usage,
    },
    /// Nothing was done, since the session or the target is not as the call said. The sync before
    /// this reply shows the sidecar why.
    Moved,
    /// Nothing was done, since a hook is out of order.
    Unavailable {
        probe: Probe,
    },
    /// omp threw.
    Failed {
        message: String,
    },
}

/// A definition, with its source in omp's own words.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostDefinition {
    pub name: String,
    pub description: String,
    pub source: String,
}
