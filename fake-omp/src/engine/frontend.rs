//! What an agent needs of whoever runs it. Where modes differ, the agent says what is pending and
//! the mode decides.

use std::future;

use futures_util::future::LocalBoxFuture;

use super::{Call, Outcome};
use crate::event::Event;

/// A mode, or for a subagent the engine's own supervision.
pub(crate) trait Frontend {
    fn event(&self, event: Event<'_>);

    /// Whether omp is still there to do something that it puts off until a prompt has returned.
    fn waits_for(&self, pending: Pending) -> bool;

    /// Asks the user whether a call may run. An abort drops the future.
    fn approve<'a>(&'a self, _call: &'a Call) -> LocalBoxFuture<'a, Decision> {
        Box::pin(future::ready(Decision::NobodyToAsk))
    }

    /// Carries out a call, if the client provides that tool. An abort drops the future.
    fn host_tool<'a>(&'a self, _call: &'a Call) -> Option<LocalBoxFuture<'a, Outcome>> {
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
    NobodyToAsk,
}
