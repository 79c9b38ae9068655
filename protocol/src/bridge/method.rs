//! Each method's parameters, tied to its name and its result.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Agent, Capabilities, Definition, Discovery, Features, Message, Usage};

mod sealed {
    pub trait Sealed {}
}

/// The `params` of a request. It is sealed, so that later releases can add to it.
pub trait Method: Serialize + sealed::Sealed {
    /// The `method` on the wire.
    const NAME: &'static str;
    /// The `result` of a good response.
    type Output: DeserializeOwned + Serialize;
}

macro_rules! methods {
    ($($params:ty: $name:literal -> $output:ty,)+) => {$(
        impl sealed::Sealed for $params {}
        impl Method for $params {
            const NAME: &'static str = $name;
            type Output = $output;
        }
    )+};
}

methods! {
    GetCapabilities: "capabilities.get" -> CapabilityList,
    ListDefinitions: "definitions.list" -> DefinitionList,
    ListAgents: "agents.list" -> AgentList,
    Steer: "agents.steer" -> Queued,
    FollowUp: "agents.followUp" -> Queued,
    Turn: "agents.turn" -> TurnResult,
    Kill: "agents.kill" -> Killed,
    GetFeatures: "features.get" -> FeatureList,
    GetOutput: "agents.output" -> Page,
    GetUsage: "agents.usage" -> Usage,
}

/// Probes the capabilities afresh.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct GetCapabilities {}

/// Asks whether a child's output and usage can be read. Other bridges answer `unknown_method`.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct GetFeatures {}

/// Lists the kinds of child that omp can spawn.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct ListDefinitions {}

/// Lists the agents of the current root. By default children on disk are restored where possible.
#[derive(Debug, Clone, Default, Serialize)]
pub struct ListAgents {
    #[serde(skip_serializing_if = "Option::is_none")]
    persisted: Option<bool>,
}

impl ListAgents {
    /// Insists on restoring children from disk, or rules it out.
    pub fn persisted(persisted: bool) -> Self {
        Self {
            persisted: Some(persisted),
        }
    }
}

/// Declares parameters that are a child's id and other required strings.
macro_rules! about_a_child {
    ($(#[$doc:meta])* $name:ident($($field:ident),*) $(, $option:ident: $type:ty)*) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Serialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            agent_id: String,
            $($field: String,)*
            $(#[serde(skip_serializing_if = "Option::is_none")] $option: Option<$type>,)*
        }

        impl $name {
            /// The request for this child.
            pub fn new(agent_id: impl Into<String> $(, $field: impl Into<String>)*) -> Self {
                Self { agent_id: agent_id.into(), $($field: $field.into(),)* $($option: None,)* }
            }

            $(
                #[doc = concat!("Sets `params.", stringify!($option), "`.")]
                #[must_use]
                pub fn $option(self, $option: $type) -> Self {
                    Self { $option: Some($option), ..self }
                }
            )*
        }
    };
}

about_a_child! {
    /// Interrupts a live child with a message.
    Steer(text)
}
about_a_child! {
    /// Queues a message for when a live child would otherwise stop.
    FollowUp(text)
}
about_a_child! {
    /// Runs one turn of a child, reviving it if it is parked. `agent` names a definition.
    Turn(text), agent: String
}
about_a_child! {
    /// Terminates a child for good.
    Kill()
}
about_a_child! {
    /// Reads at most `limit` of a child's messages from `offset` on, without reviving it.
    GetOutput(), offset: u64, limit: u64
}
about_a_child! {
    /// Reads a child's token, cost and tool counts, without reviving it.
    GetUsage()
}

/// The result of `hello`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Hello {
    /// [`PROTOCOL`](super::PROTOCOL).
    pub protocol: u32,
    /// The session that every later request must name.
    pub session_id: String,
    /// omp's process id.
    pub pid: u32,
    /// What is on.
    pub capabilities: Capabilities,
}

/// The result of `capabilities.get`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CapabilityList {
    /// What is on.
    pub capabilities: Capabilities,
}

/// The result of `features.get`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeatureList {
    /// What is on.
    pub features: Features,
}

/// The result of `definitions.list`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DefinitionList {
    /// In omp's order.
    pub definitions: Vec<Definition>,
}

/// The result of `agents.list`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AgentList {
    /// In the order of their registration.
    pub agents: Vec<Agent>,
    /// What was done about children on disk.
    pub discovery: Discovery,
}

/// The result of `agents.steer` and `agents.followUp`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Queued {
    /// Always true.
    pub queued: bool,
}

/// The result of `agents.turn`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TurnResult {
    /// What the child yielded, or else its prose.
    pub output: String,
    /// omp's verdict on the run; 0 is good.
    pub exit_code: Option<i64>,
    /// Whether the child was killed or gave up.
    pub aborted: bool,
}

vocabulary! {
    /// What a child was when it was killed.
    KillMode {
        /// Running or idle.
        Live = "live",
        /// Parked.
        Parked = "parked",
    }
}

/// The result of `agents.kill`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Killed {
    /// Whether the child is now terminated.
    pub killed: bool,
    /// What it was.
    pub mode: KillMode,
}

/// The result of `agents.output`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Page {
    /// Fewer than asked for when the frame would grow too large.
    pub messages: Vec<Message>,
    /// How many messages the child has.
    pub total: u64,
    /// The `offset` of the next page, if there is one.
    pub next_offset: Option<u64>,
}
