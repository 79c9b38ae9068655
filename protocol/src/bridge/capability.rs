//! What the bridge can do in this omp.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

vocabulary! {
    /// The eight capabilities of protocol 1.
    Capability, KnownCapability {
        /// `agents.list`.
        List = "agents.list",
        /// Discovery of children on disk.
        ListPersisted = "agents.list.persisted",
        /// `agents.steer`.
        Steer = "agents.steer",
        /// `agents.followUp`.
        FollowUp = "agents.followUp",
        /// `agents.turn`.
        Turn = "agents.turn",
        /// `agents.kill` of a running or idle child.
        KillLive = "agents.kill.live",
        /// `agents.kill` of a parked child.
        KillParked = "agents.kill.parked",
        /// `definitions.list`.
        Definitions = "definitions.list",
    }
}

vocabulary! {
    /// The methods beyond protocol 1, which `features.get` reports.
    Feature, KnownFeature {
        /// `agents.output`.
        Output = "agents.output",
        /// `agents.usage`.
        Usage = "agents.usage",
    }
}

vocabulary! {
    /// What kind of omp interface a capability rests on.
    Api {
        /// One that omp exports.
        Public = "public",
        /// One reached through omp's tools, and likelier to change.
        Internal = "internal",
    }
}

vocabulary! {
    /// Why a capability is off.
    Reason {
        /// omp no longer exports what it needs.
        ExportMissing = "export_missing",
        /// omp runs without the tool that it needs.
        ToolMissing = "tool_missing",
        /// The hook has another shape.
        HookChanged = "hook_changed",
        /// The hook has the right shape and did the wrong thing.
        RuntimeFailure = "runtime_failure",
        /// There is no top-level session to ask.
        NotReady = "not_ready",
    }
}

/// Whether one capability or feature is on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Availability {
    /// Whether it is on. A call may still find it off.
    pub available: bool,
    /// What it rests on.
    pub api: Api,
    /// Why it is off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// Free text.
    pub detail: String,
}

/// Every capability, on or off.
pub type Capabilities = BTreeMap<Capability, Availability>;
/// Every feature, on or off.
pub type Features = BTreeMap<Feature, Availability>;
