//! The commands of RPC mode. A field that omp takes without checking it is any [`Json`].

use std::rc::Rc;

use serde::Deserialize;

use super::questions::Subject;
use crate::shared::host_script::Response as Script;
use crate::shared::json::{self, Json, Object};
use crate::shared::release::{RPC_COMMANDS, Release};

/// What a reply repeats of its command.
#[derive(Clone, Default)]
pub(super) struct Address {
    pub(super) id: Json,
    /// The command's `type`.
    pub(super) kind: Option<String>,
    /// What the scenario says is wrong with the reply.
    pub(super) script: Option<Rc<Script>>,
}

impl Address {
    pub(super) fn new(id: Json, kind: Option<&str>) -> Self {
        let (kind, script) = (kind.map(String::from), None);
        Self { id, kind, script }
    }
}

/// A line of stdin, understood.
pub(super) enum Request {
    /// It waits for the commands before it.
    Queued(Command),
    /// It may be needed to unblock an earlier command, or waits on a later one.
    Urgent(Urgent),
    /// It answers one of omp's own questions.
    Answer(Subject, Object),
    /// It runs beside the other commands.
    Bash(String),
    /// One of the fake's own that is not urgent.
    Control(Control),
    /// Its fields are wrong, for this reason.
    Malformed(String),
    Unknown,
}

#[derive(Deserialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
pub(super) enum Command {
    NegotiateProtocol {
        #[serde(default)]
        protocol_version: Json,
    },
    Prompt(Prompt),
    AbortAndPrompt(Prompt),
    Steer(Prompt),
    FollowUp(Prompt),
    Abort,

    NewSession,
    OpenSession {
        session_dir: String,
    },
    SwitchSession {
        session_path: String,
    },
    Branch {
        entry_id: String,
    },

    GetState,
    GetSessionStats,
    GetMessages,
    GetMessagesPage {
        #[serde(default)]
        limit: Json,
        #[serde(default)]
        cursor: Json,
    },
    GetEntries {
        since: Option<String>,
    },
    GetTree,
    GetBranchMessages,
    GetLastAssistantText,
    GetAvailableCommands,
    GetAvailableModels,
    GetAvailableThinkingLevels,
    GetLoginProviders,

    SetModel {
        provider: Option<String>,
        model_id: Option<String>,
    },
    CycleModel,
    SetThinkingLevel,
    CycleThinkingLevel,
    SetFastMode {
        #[serde(default)]
        enabled: Json,
    },
    SetHostTools {
        #[serde(default)]
        tools: Json,
    },
    SetHostUriSchemes {
        #[serde(default)]
        schemes: Json,
    },
    SetTodos {
        #[serde(default)]
        phases: Json,
    },
    SetSessionName {
        #[serde(default)]
        name: Json,
    },
    SetSteeringMode {
        #[serde(default)]
        mode: Json,
    },
    SetFollowUpMode {
        #[serde(default)]
        mode: Json,
    },
    SetInterruptMode {
        #[serde(default)]
        mode: Json,
    },
    SetAutoCompaction {
        #[serde(default)]
        enabled: Json,
    },
    SetEventFilter {
        #[serde(default)]
        events: Json,
    },
    SetAutoRetry {
        #[serde(default)]
        enabled: Json,
    },
    AbortRetry,
    AbortBash,

    SetSubagentSubscription {
        #[serde(default)]
        level: Json,
    },
    GetSubagents,
    GetSubagentMessages {
        subagent_id: Option<String>,
        session_file: Option<String>,
        from_byte: Option<f64>,
    },

    Compact,
    Handoff,
    ExportHtml {
        output_path: Option<String>,
    },
    Login {
        provider_id: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Prompt {
    pub(super) message: String,
    pub(super) images: Option<Vec<Json>>,
    pub(super) streaming_behavior: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub(super) enum Urgent {
    #[serde(rename = "fake_release")]
    Release { gate: String },
    #[serde(rename = "fake_held")]
    Held { gate: String },
    #[serde(rename = "fake_wait")]
    Wait { agent_id: String, status: String },
}

/// The `fake_*` commands. Those that take the fields of something else are given them as they came.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub(super) enum Control {
    #[serde(rename = "fake_spawn")]
    Spawn(Object),
    #[serde(rename = "fake_registry")]
    Registry,
    #[serde(rename = "fake_listening")]
    Listening,
    #[serde(rename = "fake_host")]
    Host { host: Json },
    #[serde(rename = "fake_transcript")]
    Transcript(Object),
    #[serde(rename = "fake_register")]
    Register {
        agent_id: String,
        #[serde(flatten)]
        fields: Object,
    },
    #[serde(rename = "fake_update")]
    Update {
        agent_id: String,
        #[serde(flatten)]
        fields: Object,
    },
    #[serde(rename = "fake_remove")]
    Remove { agent_id: String },
    #[serde(rename = "fake_park")]
    Park { agent_id: String },
    #[serde(rename = "fake_revive")]
    Revive { agent_id: String },
    #[serde(rename = "fake_lifecycle")]
    Lifecycle {
        agent_id: String,
        agent: String,
        session_file: Option<String>,
    },
    #[serde(rename = "fake_tree")]
    Tree,
    #[serde(rename = "fake_detach")]
    Detach,
}

pub(super) fn read(release: &Release, mut line: Json) -> (Address, Request) {
    let id = Some(&line["id"]).filter(|id| **id != Json::Null);
    let address = Address::new(id.into(), line["type"].as_str());
    if let Json::Object(fields) = &mut line
        && let Some(subject) = Subject::answered_by(fields)
    {
        return (address, Request::Answer(subject, std::mem::take(fields)));
    }
    let request = match address.kind.as_deref().unwrap_or_default() {
        "bash" => (line["command"].as_str().map(|it| Request::Bash(it.into())))
            .ok_or_else(|| "Missing field `command`".into()),
        "fake_release" | "fake_held" | "fake_wait" => parse(&line).map(Request::Urgent),
        kind if kind.starts_with("fake_") => {
            if let Json::Object(fields) = &mut line {
                fields.remove("id");
            }
            parse(&line).map(Request::Control)
        }
        kind if release.knows(RPC_COMMANDS, kind) => parse(&line).map(Request::Queued),
        _ => Ok(Request::Unknown),
    };
    (address, request.unwrap_or_else(Request::Malformed))
}

/// Reads a command, or some of its fields.
pub(super) fn parse<T: serde::de::DeserializeOwned>(value: &Json) -> Result<T, String> {
    json::read_as(value).map_err(|cause| cause.replace("missing field", "The command needs"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::json::object;

    #[test]
    fn every_command_of_every_release_has_a_variant() {
        for kind in RPC_COMMANDS.iter().flat_map(|(_, names)| names.split(' ')) {
            let release = Release::named("latest").unwrap();
            if let (_, Request::Malformed(why)) = read(&release, object! {"type": kind}.into()) {
                assert!(!why.contains("unknown variant"), "{kind}");
            }
        }
    }
}
