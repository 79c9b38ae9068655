//! What an agent needs of whoever runs it. Where modes differ, the agent says what is pending and
//! the mode decides.
//!
//! A hook that gives an [`Asked`] has sent its question by the time it returns. An abort drops the
//! future.

use std::path::Path;

use futures_util::future::LocalBoxFuture;

use super::{Call, Outcome};
use crate::omp::event::Event;
use crate::omp::message::ToolOutput;
use crate::omp::world::Thrown;
use crate::shared::json::Object;

/// The client's answer, still to come. None if this client is not asked.
pub(crate) type Asked<'a, T> = Option<LocalBoxFuture<'a, T>>;

/// Reports what a call has to show so far.
pub(crate) type Progress<'a> = &'a dyn Fn(&ToolOutput);

/// A mode, or for a subagent the engine's own supervision.
pub(crate) trait Frontend {
    fn event(&self, event: Event<'_>);

    /// Whether omp is still there to do something that it puts off until a prompt has returned.
    fn waits_for(&self, pending: Pending) -> bool;

    /// An attempt has ended with no `agent_end`, since another follows.
    fn attempt_ended(&self) {}

    /// Whether a reply's text is shown as it arrives.
    fn shows_text(&self) -> bool {
        true
    }

    /// Whether omp asks the model for a session's title.
    fn wants_titles(&self) -> bool {
        false
    }

    /// Whether work can go on in the background.
    fn has_job_manager(&self) -> bool {
        true
    }

    /// The client's own gate, asked before `tool_execution_start` for each call of a tool that the
    /// agent has. A grant stands in for [`approve`](Self::approve), and an error is the call's.
    fn permit<'a>(&'a self, _call: &'a Call) -> Asked<'a, Result<(), Thrown>> {
        None
    }

    /// Asks the user about a call that omp's approval mode or a policy holds back. This too comes
    /// before `tool_execution_start`.
    fn approve<'a>(&'a self, _call: &'a Call) -> Asked<'a, Decision> {
        None
    }

    /// Whether an abort takes effect only once that question is answered.
    fn abort_waits_for_approval(&self) -> bool {
        false
    }

    /// Whether the request of a [`host_tool`](Self::host_tool) overtakes `tool_execution_start`.
    fn asks_before_start(&self, _call: &Call) -> bool {
        false
    }

    /// The error of a call that an abort cuts short while it waits for the client.
    fn aborted(&self, _call: &Call) -> Option<Thrown> {
        None
    }

    /// Whether the client provides a tool of this name.
    fn has_host_tool(&self, _name: &str) -> bool {
        false
    }

    /// The URI schemes that the client serves.
    fn host_schemes(&self) -> Vec<String> {
        Vec::new()
    }

    /// A hidden message that goes before the next prompt, if the client's tools have changed.
    fn news(&self) -> Option<Object> {
        None
    }

    /// Carries out a call that the client, not omp, knows how to.
    fn host_tool<'a>(&'a self, _call: &'a Call, _progress: Progress<'a>) -> Asked<'a, Outcome> {
        None
    }

    /// Has the client read a file for `read`.
    fn read_file<'a>(&'a self, _path: &'a Path) -> Asked<'a, Result<String, Thrown>> {
        None
    }

    /// Has the client write a file for `write`. The request goes out when the future is first polled,
    /// after the update of the call.
    fn write_file<'a>(&'a self, _path: &'a Path, _text: &'a str) -> Asked<'a, Result<(), Thrown>> {
        None
    }

    /// Has the client run the command of a `bash` call.
    fn run_command<'a>(
        &'a self,
        _call: &'a Call,
        _progress: Progress<'a>,
    ) -> Asked<'a, Result<Ran, Thrown>> {
        None
    }
}

/// Work that omp puts off.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pending {
    /// Reporting that a retry has worked, when its answer is the last of the run.
    RetryReport,
}

/// What came of asking for approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Approved,
    Denied,
}

/// What came of a command.
#[derive(Debug, Clone)]
pub(crate) struct Ran {
    pub(crate) output: String,
    pub(crate) exit_code: i64,
    /// The client's terminal, if the result is to name it.
    pub(crate) terminal: Option<String>,
}
