//! Agent rows, definitions and discovery.

use serde::{Deserialize, Serialize};

vocabulary! {
    /// What an agent is.
    Kind {
        /// The top-level conversation.
        Main = "main",
        /// A child. Only these can be controlled.
        Sub = "sub",
        /// An advisor.
        Advisor = "advisor",
        /// A kind that this release does not know.
        Unknown = "unknown",
    }
}

vocabulary! {
    /// Where an agent is in its life.
    State {
        /// At work, or starting. The main agent is always in this state.
        Running = "running",
        /// In memory, with nothing to do.
        Idle = "idle",
        /// On disk only. A turn revives it.
        Parked = "parked",
        /// Killed for good; omp says `aborted`.
        Terminated = "terminated",
        /// A state that this release does not know.
        Unknown = "unknown",
    }
}

/// One agent of the current root session. It never holds a path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Agent {
    /// What the other methods call `agentId`.
    pub id: String,
    /// omp's display name.
    pub name: String,
    /// What it is.
    pub kind: Kind,
    /// The agent that spawned it.
    pub parent_id: Option<String>,
    /// Where it is in its life.
    pub state: State,
    /// Whether it has a session in memory.
    pub live: bool,
    /// Whether a run is under way.
    pub streaming: bool,
    /// What it last said it was doing.
    pub activity: Option<String>,
    /// The definition that it was spawned from, where known.
    pub definition: Option<String>,
    /// Milliseconds since the epoch.
    pub created_at: u64,
    /// Milliseconds since the epoch.
    pub last_activity: u64,
}

vocabulary! {
    /// Where a definition comes from.
    DefinitionSource {
        /// Shipped with omp.
        Bundled = "bundled",
        /// The user's own.
        User = "user",
        /// The project's.
        Project = "project",
        /// A source that this release does not know.
        Unknown = "unknown",
    }
}

/// A kind of child that omp can spawn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Definition {
    /// What `agents.turn` calls `agent`.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// Where it comes from.
    pub source: DefinitionSource,
}

vocabulary! {
    /// How the search for children on disk went.
    DiscoveryStatus {
        /// It was not asked for, or the capability is off.
        NotRequested = "not_requested",
        /// There was nothing to restore.
        None = "none",
        /// omp leaves some transcripts unregistered.
        Skipped = "skipped",
        /// omp's `read` tool has gone.
        Unavailable = "unavailable",
        /// Nothing shows that omp scanned. The next listing tries again.
        Inconclusive = "inconclusive",
        /// omp scanned, and nothing is pending.
        Complete = "complete",
    }
}

vocabulary! {
    /// Why discovery ended as it did.
    DiscoveryReason {
        /// The session has no file.
        NoRoot = "no_root",
        /// omp declined these transcripts before, and they have not changed.
        PreviouslyDeclined = "previously_declined",
        /// omp's `read` tool has gone.
        CapabilityUnavailable = "capability_unavailable",
        /// The lookup threw.
        LookupFailed = "lookup_failed",
        /// The lookup returned, but left no sign of a scan.
        NoScanEvidence = "no_scan_evidence",
        /// omp scanned and left some transcripts unregistered.
        HostDeclined = "host_declined",
    }
}

/// What a listing did about children that exist only on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Discovery {
    /// How it went.
    pub status: DiscoveryStatus,
    /// Why.
    pub reason: Option<DiscoveryReason>,
    /// Free text.
    pub detail: String,
    /// The ids that this call registered.
    pub restored: Vec<String>,
    /// The ids that have a transcript and no registry entry.
    pub pending: Vec<String>,
}
