//! How omp words and classes a request that fails.

mod class;

use class::{CLASS, OVERFLOW, POLICY, QUOTA, TIMEOUT, TRANSIENT};

use super::Interruption;
use crate::omp::message::{Assistant, ErrorFields, StopReason};
use crate::omp::world::World;
use crate::shared::scenario::{Api, Cut, HttpError, Model};

/// The `errorId`s of failures that are no HTTP errors.
const CONTENT_FILTER: u64 = CLASS | 0x8000;
const LOOP: u64 = TIMEOUT | 0x1_0000;
pub(super) const INTERRUPT: u64 = CLASS | 0x400_0000;
pub(super) const RULE: u64 = CLASS | 0x200_0000;
const SIGNAL: u64 = CLASS | 0x800_0000;

/// How long omp takes a spent quota to last.
const QUOTA_WAIT_MS: u64 = 30 * 60_000;

/// What omp does about a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Remedy {
    None,
    /// Try again, after at least this long.
    Retry {
        wait_ms: u64,
    },
    /// Try again, and keep what has come.
    Resume,
    Compact,
    /// Ask again at once, with no event.
    AskAgain,
}

/// Whether a message failed for a spent quota.
pub(super) fn is_quota(failed: &Assistant) -> bool {
    has_class(failed, QUOTA)
}

/// Whether a message failed for what the account is not allowed to do.
pub(super) fn is_policy(failed: &Assistant) -> bool {
    has_class(failed, POLICY)
}

fn has_class(failed: &Assistant, class: u64) -> bool {
    let id = failed.error.as_ref().and_then(|error| error.id);
    id.is_some_and(|id| is_of(id, class))
}

fn is_of(error_id: u64, class: u64) -> bool {
    error_id & class == class
}

pub(super) fn is_overflow(error_id: u64) -> bool {
    is_of(error_id, OVERFLOW)
}

pub(super) struct Failure {
    pub(super) stop_reason: StopReason,
    pub(super) fields: ErrorFields,
    pub(super) remedy: Remedy,
}

impl Failure {
    /// An error that omp finds in a reply.
    fn error(message: impl Into<String>, id: Option<u64>, remedy: Remedy) -> Self {
        let message = message.into();
        Self {
            stop_reason: StopReason::Error,
            fields: ErrorFields {
                id,
                message,
                ..ErrorFields::default()
            },
            remedy,
        }
    }

    /// An error of the request itself.
    fn thrown(message: impl Into<String>, id: u64, status: Option<u16>, remedy: Remedy) -> Self {
        let mut failure = Self::error(message, Some(id), remedy);
        (failure.fields.status, failure.fields.thrown) = (status, true);
        failure
    }

    pub(super) async fn http(world: &World, model: &Model, error: &HttpError) -> Self {
        let status = &error.status;
        let asked_ms = error.retry_after.saturating_mul(1000);
        let header_ms = if error.transient() { asked_ms } else { 0 };
        let mut text = model.error_text(error, header_ms);
        let id = match class::of(&world.release, *status, &text) {
            Ok(id) => id,
            Err(part) => {
                return world
                    .refuse(format_args!("what omp does about an error with {part}"))
                    .await;
            }
        };
        let asked_ms = Some(header_ms).filter(|&ms| ms > 0);
        let asked_ms = asked_ms.or_else(|| class::asked_wait_ms(&text));
        let retry = |otherwise: u64| Remedy::Retry {
            wait_ms: asked_ms.unwrap_or(otherwise),
        };
        let remedy = if is_overflow(id) {
            Remedy::Compact
        } else if is_of(id, QUOTA) {
            retry(QUOTA_WAIT_MS)
        } else if is_transient(id) {
            retry(0)
        } else {
            Remedy::None
        };
        if *status == 400 {
            let name = format!("{}-{}.json", world.clock.now_ms(), world.clock.short_id());
            let log = world.home.join("logs/http-400-requests").join(name);
            text += &format!("\nraw-http-request={}", log.display());
        }
        Self::thrown(text, id, Some(*status), remedy)
    }

    /// A broken stream.
    pub(super) fn cut(cut: Cut, so_far: &Assistant) -> Self {
        let text = match cut {
            Cut::Reset => "ECONNRESET: The socket connection was closed unexpectedly.",
            Cut::Eof | Cut::Hang => so_far.model.early_end(),
        };
        let remedy = if cut == Cut::Eof && so_far.calls().next().is_some() {
            Remedy::Resume
        } else {
            Remedy::Retry { wait_ms: 0 }
        };
        Self::thrown(text, TRANSIENT, None, remedy)
    }

    pub(super) fn content_filter(api: Api) -> Self {
        match api {
            Api::OpenaiCompletions => {
                let text = "Provider finish_reason: content_filter";
                Self::error(text, Some(CONTENT_FILTER), Remedy::None)
            }
            Api::OpenaiResponses => {
                let text = "incomplete: content_filter";
                Self::thrown(text, CONTENT_FILTER, None, Remedy::None)
            }
            Api::AnthropicMessages => {
                let mut failure =
                    Self::error("Refusal (no details provided)", Some(0), Remedy::None);
                failure.fields.refusal = true;
                failure
            }
        }
    }

    pub(super) fn repetition(characters: usize, times: usize) -> Self {
        let text = format!("Thinking loop detected: {characters} characters came {times} times.");
        Self::error(text, Some(LOOP), Remedy::Retry { wait_ms: 0 })
    }

    /// The reply matched a stream rule.
    pub(super) fn rule(name: &str) -> Self {
        let text = format!("TTSR matched rule: {name}");
        Self {
            stop_reason: StopReason::Aborted,
            ..Self::error(text, None, Remedy::AskAgain)
        }
    }

    /// An attempt that omp has `continued` by itself is stopped before it learns the client's reason.
    pub(super) fn interrupted(why: Interruption, continued: bool) -> Self {
        let unexplained = ("Request was aborted", Some(SIGNAL));
        let (text, id) = match why {
            Interruption::Exit | Interruption::WithParent => unexplained,
            Interruption::Asked(_) if continued => unexplained,
            Interruption::Deadline => ("Deadline exceeded", None),
            Interruption::Asked(reason) => (reason, None),
        };
        Self {
            stop_reason: StopReason::Aborted,
            ..Self::error(text, id, Remedy::None)
        }
    }

    /// The fake itself cannot go on, and has printed this on stderr.
    pub(super) fn complaint(words: String) -> Self {
        Self::error(words, None, Remedy::None)
    }
}

/// Whether an `errorId` says that trying again may help.
pub(crate) fn is_transient(id: u64) -> bool {
    is_of(id, TRANSIENT)
}
