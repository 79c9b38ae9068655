//! The frames of ACP mode. Fields stand in the order in which omp writes them.

use std::path::PathBuf;

use serde::Serialize;

use super::connection::MethodError;
use crate::omp::engine::tools::AcpKind;
use crate::omp::message::Content;
use crate::shared::json::{Json, Object};

/// One JSON-RPC message. A notification has no `id`.
#[derive(Serialize)]
#[serde(tag = "jsonrpc", rename = "2.0")]
pub(super) struct JsonRpcFrame<'a> {
    #[serde(skip_serializing_if = "Json::is_undefined")]
    pub(super) id: &'a Json,
    #[serde(flatten)]
    pub(super) body: Body<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Body<'a> {
    Result(Object),
    Error(MethodError),
    #[serde(untagged)]
    Call {
        method: &'a str,
        params: Params<'a>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params<'a> {
    /// Of a form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) mode: Option<&'a str>,
    pub(super) session_id: &'a str,
    #[serde(flatten)]
    pub(super) call: Method<'a>,
}

/// What omp calls on the client, about one session.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(super) enum Method<'a> {
    Update {
        update: Update<'a>,
    },
    Permission {
        tool_call: PendingCall<'a>,
        options: Json,
    },
    Form {
        message: &'a str,
        requested_schema: Object,
    },
    ReadFile {
        path: Json,
    },
    WriteFile {
        path: Json,
        content: &'a str,
    },
    CreateTerminal {
        command: Json,
        args: [&'a str; 3],
        cwd: Json,
        output_byte_limit: u64,
    },
    Terminal {
        #[serde(skip)]
        action: TerminalAction,
        #[serde(skip_serializing_if = "Json::is_undefined")]
        terminal_id: &'a Json,
    },
}

#[derive(Clone, Copy)]
pub(super) enum TerminalAction {
    Output,
    WaitForExit,
    Kill,
    Release,
}

impl Method<'_> {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Update { .. } => "session/update",
            Self::Permission { .. } => "session/request_permission",
            Self::Form { .. } => "elicitation/create",
            Self::ReadFile { .. } => "fs/read_text_file",
            Self::WriteFile { .. } => "fs/write_text_file",
            Self::CreateTerminal { .. } => "terminal/create",
            Self::Terminal { action, .. } => match action {
                TerminalAction::Output => "terminal/output",
                TerminalAction::WaitForExit => "terminal/wait_for_exit",
                TerminalAction::Kill => "terminal/kill",
                TerminalAction::Release => "terminal/release",
            },
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
#[serde(rename_all_fields = "camelCase")]
pub(super) enum Update<'a> {
    UserMessageChunk(Chunk<'a>),
    AgentMessageChunk(Chunk<'a>),
    AgentThoughtChunk(Chunk<'a>),
    ToolCall(PendingCall<'a>),
    #[serde(rename = "tool_call_update")]
    ToolProgress {
        tool_call_id: &'a str,
        status: AcpStatus,
        raw_output: &'a Json,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        content: Vec<ToolContent<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        locations: Option<Vec<Location>>,
    },
    Plan {
        entries: Vec<PlanEntry<'a>>,
    },
    #[serde(rename = "usage_update")]
    Usage {
        size: u64,
        used: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        cost: Option<Object>,
    },
    #[serde(rename = "session_info_update")]
    SessionInfo {
        #[serde(skip_serializing_if = "Json::is_undefined")]
        updated_at: Json,
    },
    #[serde(rename = "available_commands_update")]
    Commands {
        available_commands: &'a [Object],
    },
    #[serde(rename = "config_option_update")]
    Config {
        config_options: Vec<Object>,
    },
    #[serde(rename = "current_mode_update")]
    Mode {
        current_mode_id: &'a Json,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Chunk<'a> {
    pub(super) content: Content,
    pub(super) message_id: &'a str,
}

impl<'a> Chunk<'a> {
    pub(super) fn text(text: &str, message_id: &'a str) -> Self {
        let content = Content::Text { text: text.into() };
        Self {
            content,
            message_id,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PendingCall<'a> {
    pub(super) tool_call_id: &'a str,
    pub(super) title: String,
    pub(super) kind: AcpKind,
    pub(super) status: AcpStatus,
    pub(super) raw_input: &'a Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) content: Option<[ToolContent<'a>; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) locations: Option<Vec<Location>>,
}

/// Of a tool call, or of an entry in a plan.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AcpStatus {
    Pending,
    InProgress,
    Completed,
    Failed,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[serde(rename_all_fields = "camelCase")]
pub(super) enum ToolContent<'a> {
    Content {
        content: Content,
    },
    Diff {
        path: &'a str,
        old_text: Option<&'a str>,
        new_text: &'a str,
    },
    Terminal {
        terminal_id: &'a str,
    },
}

impl ToolContent<'_> {
    pub(super) fn text(text: impl Into<String>) -> Self {
        let content = Content::Text { text: text.into() };
        Self::Content { content }
    }
}

#[derive(Serialize)]
pub(super) struct Location {
    path: Json,
}

impl Location {
    /// None for no files, since omp then leaves the field out.
    pub(super) fn of(files: &[PathBuf]) -> Option<Vec<Self>> {
        let paths = files.iter().map(|file| file.as_path().into());
        (!files.is_empty()).then(|| paths.map(|path| Self { path }).collect())
    }
}

#[derive(Serialize)]
pub(super) struct PlanEntry<'a> {
    pub(super) content: &'a Json,
    pub(super) priority: &'static str,
    pub(super) status: AcpStatus,
}
