//! What an agent needs of the mode that runs it. [`Frontend`] is what the modes share. [`Printing`],
//! [`Host`] and [`Editor`] each serve one mode.
//!
//! A method that returns [`Asked`] has sent its request by the time it returns. An abort drops the
//! future.

use std::path::Path;

use futures_util::future::LocalBoxFuture;

use super::{Call, Outcome};
use crate::omp::event::Event;
use crate::omp::message::ToolOutput;
use crate::omp::world::Thrown;
use crate::shared::json::{Json, Object};

/// The client's answer, still to come. None if this client is not asked.
pub(crate) type Asked<'a, T> = Option<LocalBoxFuture<'a, T>>;

/// Reports a call's partial output.
pub(crate) type OnUpdate<'a> = &'a dyn Fn(&ToolOutput);

/// What a dialog throws when the client's stdin ends before the answer.
pub(crate) const DIALOG_ABANDONED: &str =
    "RPC client disconnected before extension UI response completed";

/// A mode, or for a subagent the engine's own supervision.
pub(crate) trait Frontend {
    fn event(&self, event: Event<'_>);

    /// Asks the user about a call that the approval mode or a policy holds back. True if approved.
    fn approve<'a>(&'a self, _call: &'a Call) -> Asked<'a, Result<bool, Thrown>> {
        None
    }

    /// The error of a call that is aborted while it waits for the client.
    fn abort_error(&self, _call: &Call) -> Option<Thrown> {
        None
    }

    fn printing(&self) -> Option<Printing> {
        None
    }

    fn host(&self) -> Option<&dyn Host> {
        None
    }

    fn editor(&self) -> Option<&dyn Editor> {
        None
    }
}

/// The state of print mode.
#[derive(Clone, Copy)]
pub(crate) struct Printing {
    /// Text is printed as it arrives, as in JSON mode.
    pub(crate) streams_text: bool,
    /// omp exits when this prompt returns, and drops any work that it has deferred.
    pub(crate) is_last_prompt: bool,
}

/// The client of RPC mode, which can provide tools and URI schemes.
pub(crate) trait Host {
    fn has_tool(&self, name: &str) -> bool;

    /// The `parameters` of one of its tools.
    fn schema_of(&self, tool: &str) -> Option<Json>;

    /// Opens a dialog, which is withdrawn if the future is dropped. None if stdin ends first.
    fn open_dialog(&self, dialog: Object) -> LocalBoxFuture<'_, Option<Object>>;

    fn schemes(&self) -> Vec<String>;

    /// The hidden message that goes before the next prompt, if the host's tools have changed.
    fn tool_notice(&self) -> Option<Object>;

    /// Carries out a call of one of the host's tools, or on one of its URIs, whose lines may get numbers.
    fn carry_out<'a>(
        &'a self,
        call: &'a Call,
        numbers_lines: bool,
        on_update: OnUpdate<'a>,
    ) -> Asked<'a, Outcome>;

    /// Whether the request for this call is sent before `tool_execution_start`.
    fn is_asked_before_start(&self, call: &Call) -> bool;

    /// An attempt has ended with no `agent_end`, since another follows.
    fn attempt_ended(&self);
}

/// The client of ACP mode, which grants permissions and can lend its files and terminal.
pub(crate) trait Editor {
    /// Whether work can go on in the background.
    fn has_job_manager(&self) -> bool;

    /// Asked before `tool_execution_start`. A grant stands in for [`Frontend::approve`], and an
    /// error becomes the call's result.
    fn permit<'a>(&'a self, call: &'a Call) -> Asked<'a, Result<(), Thrown>>;

    fn shows_forms(&self) -> bool;

    /// What the user has put in a form. None unless it was accepted.
    fn fill_form(&self, message: &str, schema: Object) -> LocalBoxFuture<'_, Option<Json>>;

    fn writes_files(&self) -> bool;

    fn read_file<'a>(&'a self, path: &'a Path) -> Asked<'a, Result<String, Thrown>>;

    /// The request goes out only when the future is first polled, so that an update can precede it.
    fn write_file<'a>(&'a self, path: &'a Path, text: &'a str) -> Asked<'a, Result<(), Thrown>>;

    fn run_command<'a>(
        &'a self,
        call: &'a Call,
        on_update: OnUpdate<'a>,
    ) -> Asked<'a, Result<CommandExit, Thrown>>;
}

/// How a shell command ended.
#[derive(Debug, Clone)]
pub(crate) struct CommandExit {
    pub(crate) output: String,
    pub(crate) exit_code: i64,
    /// The client's terminal, if the result is to name it.
    pub(crate) terminal: Option<String>,
}
