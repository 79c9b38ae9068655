//! The frames of RPC mode, beside the agent's own events.

use serde::Serialize;

use super::request::Address;
use crate::omp::event::Event;
use crate::shared::json::{Json, Object};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[serde(rename_all_fields = "camelCase")]
pub(super) enum Frame<'a> {
    Ready {
        protocol_version: u32,
        supported_protocol_versions: [u32; 2],
        max_frame_bytes: usize,
        max_reassembled_frame_bytes: usize,
    },
    ExtensionUiRequest {
        id: &'a str,
        #[serde(flatten)]
        request: &'a Object,
    },
    ExtensionError {
        extension_path: &'a str,
        event: &'a str,
        error: &'a str,
    },
    AvailableCommandsUpdate {
        commands: &'a [Object],
    },
    CommandOutput {
        text: &'a str,
    },
    SessionInfoUpdate {
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<String>,
        session_id: String,
    },
    ConfigUpdate {
        model: Json,
        #[serde(skip_serializing_if = "Json::is_undefined")]
        thinking_level: Json,
    },
    PromptResult {
        #[serde(skip_serializing_if = "Json::is_undefined")]
        id: &'a Json,
        agent_invoked: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<PromptStatus>,
        #[serde(skip_serializing_if = "Option::is_none")]
        session_settled: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a Object>,
    },
    SessionSettled,
    SubagentLifecycle {
        payload: &'a Object,
    },
    SubagentProgress {
        payload: &'a Object,
    },
    SubagentEvent {
        payload: ChildEvent<'a>,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum PromptStatus {
    Completed,
    Aborted,
    Error,
}

#[derive(Serialize)]
pub(super) struct ChildEvent<'a> {
    pub(super) id: &'a str,
    pub(super) event: Event<'a>,
}

/// The reply to a command. Unlike other frames, it has its `id` first.
#[derive(Clone, Serialize)]
pub(super) struct Response {
    #[serde(skip_serializing_if = "Json::is_undefined")]
    pub(super) id: Json,
    pub(super) r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) command: Option<String>,
    pub(super) success: bool,
    #[serde(skip_serializing_if = "Json::is_undefined")]
    pub(super) data: Json,
    #[serde(flatten)]
    pub(super) failure: Option<CommandError>,
}

impl Response {
    pub(super) fn new(to: &Address, answer: CommandResult) -> Self {
        let (data, failure) = match answer {
            Ok(data) => (data, None),
            Err(failure) => (Json::Undefined, Some(failure)),
        };
        Self {
            id: to.id.clone(),
            r#type: "response",
            command: to.kind.clone(),
            success: failure.is_none(),
            data,
            failure,
        }
    }
}

/// A command's `data`, which is `Undefined` if it has none.
pub(super) type CommandResult = Result<Json, CommandError>;

/// Success, with no data.
pub(super) const DONE: CommandResult = Ok(Json::Undefined);

#[derive(Debug, Clone, Serialize)]
pub(super) struct CommandError {
    pub(super) error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) code: Option<String>,
}

impl<T: Into<String>> From<T> for CommandError {
    fn from(error: T) -> Self {
        let error = error.into();
        Self { error, code: None }
    }
}
