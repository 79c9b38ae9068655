//! A line of stdin: whom to reply to, and when to act on it.

use std::rc::Rc;

use super::control::{Control, Urgent};
use super::questions::Subject;
use crate::shared::catalogue::RPC_COMMANDS;
use crate::shared::host_script::Response as Script;
use crate::shared::json::{self, Json, Object};
use crate::shared::release::Release;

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
pub(super) enum Incoming {
    /// One of omp's commands, which waits for those before it.
    Queued(Json),
    /// A `fake_*` command that unblocks an earlier command, or waits on a later one.
    Urgent(Urgent),
    /// The answer to one of omp's own questions.
    Answer(Subject, Object),
    /// A shell command, which runs beside the others.
    Bash(String),
    /// Any other `fake_*` command.
    Control(Control),
    /// A command whose fields are wrong, with the reason.
    Malformed(String),
    Unknown,
}

pub(super) fn read(release: &Release, mut line: Json) -> (Address, Incoming) {
    let id = Some(&line["id"]).filter(|id| **id != Json::Null);
    let address = Address::new(id.into(), line["type"].as_str());
    if let Json::Object(fields) = &mut line
        && let Some(subject) = Subject::answered_by(fields)
    {
        return (address, Incoming::Answer(subject, std::mem::take(fields)));
    }
    let request = match address.kind.as_deref().unwrap_or_default() {
        "bash" if let Some(command) = line["command"].as_str() => {
            Ok(Incoming::Bash(command.into()))
        }
        "bash" => Err("Missing field `command`".into()),
        "fake_release" | "fake_held" | "fake_wait" => parse(&line).map(Incoming::Urgent),
        kind if kind.starts_with("fake_") => {
            if let Json::Object(fields) = &mut line {
                fields.remove("id");
            }
            parse(&line).map(Incoming::Control)
        }
        kind if RPC_COMMANDS.entry(release, kind).is_some() => Ok(Incoming::Queued(line)),
        _ => Ok(Incoming::Unknown),
    };
    (address, request.unwrap_or_else(Incoming::Malformed))
}

/// Reads a command, or some of its fields.
pub(super) fn parse<T: serde::de::DeserializeOwned>(value: &Json) -> Result<T, String> {
    json::read_as(value).map_err(|cause| cause.replace("missing field", "The command needs"))
}
