//! Refusals and events.

use serde::{Deserialize, Serialize};

use super::{Agent, Capabilities, Reason};

vocabulary! {
    /// Why a request was refused.
    ErrorCode {
        /// The first request was not `hello` with the right token.
        Unauthorized = "unauthorized",
        /// The session has changed. Connect again to learn the new one.
        StaleSession = "stale_session",
        /// The current root has no such agent.
        UnknownAgent = "unknown_agent",
        /// omp has no such definition.
        UnknownDefinition = "unknown_definition",
        /// The child's definition is not known, so the turn must name one.
        DefinitionRequired = "definition_required",
        /// The agent is not a child.
        ForbiddenKind = "forbidden_kind",
        /// The child is parked. A turn revives it.
        Parked = "parked",
        /// The child has been terminated.
        AlreadyTerminal = "already_terminal",
        /// Something else is under way. Try again later.
        Busy = "busy",
        /// The capability that the request needs is off.
        CapabilityUnavailable = "capability_unavailable",
        /// The method or a parameter is malformed.
        BadRequest = "bad_request",
        /// The line is not a JSON object.
        BadFrame = "bad_frame",
        /// The line is too long.
        FrameTooLarge = "frame_too_large",
        /// There is no such method.
        UnknownMethod = "unknown_method",
        /// There is no top-level session at this moment.
        NotReady = "not_ready",
        /// omp or the bridge failed.
        Internal = "internal",
    }
}

/// The `error` of a response.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct Refusal {
    /// What to act on.
    pub code: ErrorCode,
    /// Free text.
    pub message: String,
    /// With `capability_unavailable`: the name of the capability or feature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capability: Option<String>,
    /// With `capability_unavailable`: why it is off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

impl Refusal {
    #[doc(hidden)]
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            capability: None,
            reason: None,
        }
    }
}

/// What the bridge tells every authenticated client. On the wire it also has `"type":"event"`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// An agent appeared or changed.
    #[serde(rename = "agent.changed")]
    AgentChanged {
        /// The current session.
        session_id: String,
        /// The whole new row.
        agent: Agent,
    },
    /// A capability went on or off.
    #[serde(rename = "capabilities.changed")]
    CapabilitiesChanged {
        /// The current session.
        session_id: String,
        /// The whole new map.
        capabilities: Capabilities,
    },
}

impl Event {
    /// The session that was current. If it is not the one from `hello`, connect again.
    pub fn session_id(&self) -> &str {
        match self {
            Self::AgentChanged { session_id, .. }
            | Self::CapabilitiesChanged { session_id, .. } => session_id,
        }
    }
}
