//! Why an exchange with omp did not go as expected.

use std::fmt::Display;
use std::io;

use serde_json::Value;

use super::frame::has;
use crate::host::process::TimedOut;

/// Stands in each failure at a deadline, until a better cause is known.
pub(crate) const MAYBE_SLOW: &str = "(on a slow machine, raise --timeout or lower --jobs)";

/// Why a case did not pass.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NoPass {
    #[error("expected {expected}, got {got}")]
    Failed { expected: String, got: String },
    /// The case does not apply to this target.
    #[error("{0}")]
    Skipped(String),
    /// The fault is the machine's or ours, so it says nothing about the target.
    #[error("{0}")]
    CouldNotRun(String),
}

pub type Outcome<T = ()> = Result<T, NoPass>;

impl NoPass {
    pub(crate) fn failed(expected: impl Display, got: impl Display) -> Self {
        let (expected, got) = (expected.to_string(), got.to_string());
        Self::Failed { expected, got }
    }

    pub(crate) fn skipped(reason: impl Display) -> Self {
        Self::Skipped(reason.to_string())
    }

    pub(crate) fn could_not_run(reason: impl Display) -> Self {
        Self::CouldNotRun(reason.to_string())
    }

    pub(crate) fn is_failure(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }

    /// Says in which part of a case a failure came.
    pub(crate) fn within(mut self, part: &str) -> Self {
        if let Self::Failed { expected, .. } = &mut self
            && !part.is_empty()
        {
            *expected = format!("{part}: {expected}");
        }
        self
    }
}

impl From<io::Error> for NoPass {
    fn from(error: io::Error) -> Self {
        Self::could_not_run(error)
    }
}

impl From<TimedOut> for NoPass {
    fn from(error: TimedOut) -> Self {
        let got = format!("{error} {MAYBE_SLOW}");
        Self::failed("progress before the deadline", got)
    }
}

/// Fails unless `holds`.
pub fn ensure(holds: bool, expected: impl Display, got: impl Display) -> Outcome {
    if holds {
        Ok(())
    } else {
        Err(NoPass::failed(expected, got))
    }
}

/// Fails unless `value` [`has`] `part`.
pub fn expect(what: &str, value: &Value, part: Value) -> Outcome {
    ensure(has(value, &part), format!("{what} with {part}"), value)
}
