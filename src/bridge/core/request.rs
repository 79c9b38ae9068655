//! One request, with all that it has learnt while it waited.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use ompkit_protocol::bridge::{ErrorCode, Reason, Refusal};
use ompkit_protocol::link::{Op, Target};
use serde::Serialize;
use serde_json::Value;

use super::capabilities::Verdict;
use super::control::Claim;
use super::{Frames, Ticket, Transcript};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Hello,
    Capabilities,
    Features,
    Definitions,
    List,
    Steer,
    FollowUp,
    Turn,
    Kill,
    Output,
    Usage,
}

impl Method {
    /// `hello` is not here: it is no method once it has succeeded.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "capabilities.get" => Self::Capabilities,
            "features.get" => Self::Features,
            "definitions.list" => Self::Definitions,
            "agents.list" => Self::List,
            "agents.steer" => Self::Steer,
            "agents.followUp" => Self::FollowUp,
            "agents.turn" => Self::Turn,
            "agents.kill" => Self::Kill,
            "agents.output" => Self::Output,
            "agents.usage" => Self::Usage,
            _ => return None,
        })
    }
}

/// What a request waits for.
#[derive(Debug)]
pub(super) enum Wait {
    Call(Op),
    /// A child's session.
    Attach,
    Scan(PathBuf),
}

/// What comes next for a request. It is the error of a check too, so that `?` ends the checks.
pub(super) enum Next {
    Answer(Frames),
    Refuse(Refusal),
    Wait(Wait),
    /// Decide again.
    Again,
}

pub(super) type Checked<T = Next> = Result<T, Next>;

pub(super) fn refuse(code: ErrorCode, message: impl Into<String>) -> Next {
    Next::Refuse(Refusal::new(code, message))
}

pub(super) struct Request {
    pub(super) client: Ticket,
    pub(super) id: Value,
    pub(super) method: Method,
    pub(super) params: Value,
    /// The session that it named. `hello` names none.
    pub(super) session: Option<Rc<str>>,
    pub(super) wait: Option<Wait>,
    pub(super) deadline: Option<Instant>,
    pub(super) attach_deadline: Option<Instant>,
    pub(super) retries: u8,
    /// The hooks have been probed since it came.
    pub(super) probed: bool,
    /// The entry that `agentId` named at first. It never passes to a later holder of that id.
    pub(super) target: Option<Target>,
    pub(super) claim: Option<Claim>,
    /// The definition of a turn, once omp has confirmed it.
    pub(super) definition: Option<String>,
    /// What the scan of the disk found unregistered.
    pub(super) pending: Option<Vec<Transcript>>,
}

impl Request {
    pub(super) fn hello(client: Ticket, id: Value) -> Self {
        Self {
            client,
            id,
            method: Method::Hello,
            params: Value::Null,
            session: None,
            wait: None,
            deadline: None,
            attach_deadline: None,
            retries: 0,
            probed: false,
            target: None,
            claim: None,
            definition: None,
            pending: None,
        }
    }

    pub(super) fn answer(&self, result: impl Serialize) -> Next {
        Next::Answer(Frames::response(&self.id, Ok(result)))
    }

    /// A parameter that must be a non-empty string of at most `limit` bytes.
    pub(super) fn string(&self, name: &str, limit: usize) -> Checked<&str> {
        match self.params[name].as_str() {
            None | Some("") => Err(refuse(
                ErrorCode::BadRequest,
                format!("params.{name} must be a non-empty string"),
            )),
            Some(text) if text.len() > limit => Err(refuse(
                ErrorCode::BadRequest,
                format!("params.{name} is longer than the limit of {limit} bytes"),
            )),
            Some(text) => Ok(text),
        }
    }

    /// Passes if the capability is on. One that is off is probed first, for it may be back.
    pub(super) fn need(&self, verdict: &Verdict) -> Checked<()> {
        match verdict.refusal() {
            None => Ok(()),
            Some(refusal) if self.probed || verdict.reason == Some(Reason::RuntimeFailure) => {
                Err(Next::Refuse(refusal))
            }
            Some(_) => Err(Next::Wait(Wait::Call(Op::Probe))),
        }
    }
}
