//! Trying a failed request again, on the same model or the next of the chain.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;

use super::activity::Activity;
use super::failure::{Remedy, is_policy, is_quota};
use super::models::Models;
use super::request::Answer;
use super::{Interruption, Outlet};
use crate::omp::event::Event;
use crate::omp::message::Assistant;
use crate::shared::catalogue::moment::Moment;
use crate::shared::json::{Object, object};
use crate::shared::release::RETRIES_CUT_CALLS;

/// omp's defaults and caps, the same on every release modelled.
const RETRIES: u32 = 10;
const RETRY_DELAY_MS: u64 = 500;
const MAX_BACKOFF_MS: u64 = 8_000;
const MAX_WAIT_MS: u64 = 300_000;

/// The most of a delay that the fake really waits.
const LONGEST_REAL_DELAY_MS: u64 = 3_000;

/// A failed attempt after which omp tried again.
struct Retried {
    entry_id: String,
    failed: Rc<Assistant>,
    attempt: u32,
    switched_model: bool,
}

/// The retries under way. They outlast a run that is aborted, and end at the next good answer.
pub(crate) struct Retries {
    out: Rc<Outlet>,
    attempt: Cell<u32>,
    retried: RefCell<Vec<Retried>>,
    /// The delay that has been announced, until it has passed or a client has called it off.
    delay: Cell<Option<Duration>>,
    called_off: Notify,
}

impl Retries {
    pub(super) fn new(out: &Rc<Outlet>) -> Self {
        Self {
            out: Rc::clone(out),
            attempt: Cell::new(0),
            retried: RefCell::default(),
            delay: Cell::default(),
            called_off: Notify::new(),
        }
    }

    /// Ends the retries. Returns how many there were, and the failures that are in the transcript.
    fn take(&self) -> (u32, Vec<Retried>) {
        (self.attempt.take(), self.retried.take())
    }

    /// Ends the retries after an answer that is of use, and tells whether there were any.
    pub(super) fn succeeded(&self, good: &Answer) -> bool {
        let (attempt, retried) = self.take();
        if attempt > 0 {
            let errors = self.mark_retried(retried, Some(&good.message));
            // omp defers this event until the prompt has returned, unless a call comes first.
            if !good.tools.is_empty() || !self.out.exits_after_prompt() {
                self.out.emit(Event::AutoRetryEnd {
                    success: true,
                    attempt,
                    final_error: None,
                    retry_errors: Some(&errors),
                });
            }
        }
        attempt > 0
    }

    /// Reports that the retries have failed. With none under way it reports `otherwise` attempts, if any.
    pub(super) fn failed(&self, error: &str, otherwise: Option<u32>) {
        let made = Some(self.take().0).filter(|&attempt| attempt > 0);
        if let Some(attempt) = made.or(otherwise) {
            self.report_failure(attempt, error, None);
        }
    }

    /// Whether omp tries again after this error.
    pub(super) async fn retry(&self, answer: &Answer, models: &Models) -> bool {
        let (world, failed) = (&self.out.world, &*answer.message);
        let wait_ms = match answer.remedy {
            _ if !world.toggles.get().retry || world.broken() => return false,
            Some(Remedy::Retry { wait_ms }) => Some(wait_ms),
            Some(Remedy::Resume) if !world.release.has(RETRIES_CUT_CALLS) => return false,
            Some(Remedy::Resume) => Some(0),
            Some(Remedy::None) => None,
            Some(Remedy::Compact | Remedy::AskAgain) | None => return false,
        };
        // A request is not made again once the user has seen some of its answer.
        let has_calls = failed.calls().next().is_some();
        let printing = self.out.frontend.printing();
        let is_seen = (failed.speaks() && printing.is_none_or(|it| it.streams_text))
            || (has_calls && wait_ms.is_none() && !failed.is_refusal());
        if is_seen && answer.remedy != Some(Remedy::Resume) {
            return false;
        }
        world.refuse_at(Moment::Failure).await;
        let attempt = self.attempt.get() + 1;
        let is_spent = attempt > self.max_attempts();
        let ends_retries = is_spent && (failed.is_refusal() || is_policy(failed));
        let may_switch = !(failed.discarded || is_spent && failed.is_refusal());
        if may_switch && models.fall_back(failed, wait_ms.unwrap_or(0)) {
            // After spent retries, the count begins again on the new model.
            self.begin_retry(answer, if is_spent { 1 } else { attempt }, None);
            return true;
        }
        if wait_ms.is_none() && !ends_retries {
            return false;
        }
        let wait_ms = wait_ms.unwrap_or(0);
        let error = failed.error_message().unwrap_or_default();
        if is_spent {
            self.give_up(attempt - 1, error, answer);
        } else if wait_ms > MAX_WAIT_MS {
            self.take();
            let error = format!(
                "Provider requested {wait_ms}ms wait, exceeds retry.maxDelayMs ({MAX_WAIT_MS}ms). \
                 Original error: {error}"
            );
            self.report_failure(attempt, &error, None);
        } else {
            self.begin_retry(answer, attempt, Some(self.delay_ms(attempt, wait_ms)));
            return true;
        }
        false
    }

    /// Lets a client act during the delay that was announced. False if it has called the retry off.
    pub(super) async fn outlasts_delay(&self, activity: &Activity) -> bool {
        let world = &self.out.world;
        let Some(delay) = self
            .delay
            .get()
            .filter(|_| self.out.frontend.printing().is_none())
        else {
            return true;
        };
        let delay = if self.attempt.get() == 1 {
            delay
        } else {
            Duration::ZERO
        };
        // A test that lengthens the delay means to act in it, on a machine under any load.
        if world.scenario.settings.retry_delay_ms > Some(RETRY_DELAY_MS) {
            let waited = world
                .clock
                .wait(LONGEST_REAL_DELAY_MS.min(delay.as_millis() as u64));
            tokio::select! {
                _ = activity.unless_interrupted(waited) => {}
                () = self.called_off.notified() => {}
            }
        }
        world.pace.before_retry(&world.clock, delay).await;
        let is_aborted = matches!(activity.interrupted(), Some(Interruption::Asked(_)));
        let goes_on = self.delay.take().is_some() && !is_aborted;
        if !goes_on {
            self.failed("Retry cancelled", None);
        }
        goes_on
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.delay.get().is_some()
    }

    /// Ends the retries, if they are in a delay.
    pub(crate) fn call_off(&self) {
        self.delay.take();
        self.called_off.notify_waiters();
    }

    fn max_attempts(&self) -> u32 {
        self.out.world.scenario.settings.retries.unwrap_or(RETRIES)
    }

    fn delay_ms(&self, attempt: u32, asked_ms: u64) -> f64 {
        let base_ms = self.out.world.scenario.settings.retry_delay_ms;
        let factor = 2u64.saturating_pow(attempt - 1);
        let backoff = base_ms.unwrap_or(RETRY_DELAY_MS).saturating_mul(factor);
        let backoff = backoff.min(MAX_BACKOFF_MS);
        if asked_ms > backoff {
            return asked_ms as f64;
        }
        // omp's jitter makes its own delay a fraction.
        backoff as f64 * 0.9375
    }

    /// There is no delay after a switch of model.
    fn begin_retry(&self, answer: &Answer, attempt: u32, delay_ms: Option<f64>) {
        let failed = &answer.message;
        let entry_id = self.save_failure(answer);
        self.out.emit(Event::AutoRetryStart {
            attempt,
            max_attempts: self.max_attempts(),
            delay_ms: delay_ms.unwrap_or(0.0),
            error_message: failed.error_message().unwrap_or_default(),
            error_id: failed.error.as_ref().and_then(|error| error.id),
        });
        // An answer with calls stays in the context, since their results follow it.
        self.out.session.borrow_mut().forget_answer();
        if failed.discarded {
            let text = "<system-interrupt reason=\"thinking_loop_detected\">\nDo not repeat yourself.\n</system-interrupt>";
            self.out
                .record(&self.out.notice("thinking-loop-redirect", text.into(), None));
        }
        self.attempt.set(attempt);
        self.delay
            .set(delay_ms.map(|ms| Duration::from_millis(ms as u64)));
        let mut retried = self.retried.borrow_mut();
        retried.extend(entry_id.map(|entry_id| Retried {
            entry_id,
            failed: Rc::clone(failed),
            attempt,
            switched_model: delay_ms.is_none(),
        }));
    }

    /// Reports that the retries are spent.
    fn give_up(&self, attempts: u32, error: &str, answer: &Answer) {
        let noun = if attempts == 1 { "retry" } else { "retries" };
        let text = format!("Retry budget exhausted after {attempts} {noun}: {error}");
        let reword = |last: &mut Object| last.set("errorMessage", &text);
        self.out.session.borrow_mut().amend_answer(reword);
        self.save_failure(answer);
        let errors = self.mark_retried(self.take().1, None);
        self.report_failure(attempts, error, Some(&errors));
    }

    /// omp saves an error with no content only once it knows what to do about it. Gives the answer's
    /// entry, if it has one.
    pub(super) fn save_failure(&self, answer: &Answer) -> Option<String> {
        let mut entry_id = answer.entry_id.borrow_mut();
        if entry_id.is_none() && answer.message.is_empty_error() {
            *entry_id = Some(self.out.session.borrow_mut().save_answer(&self.out.world));
        }
        entry_id.clone()
    }

    /// Says in the transcript what became of the failed attempts, and describes them.
    fn mark_retried(&self, retried: Vec<Retried>, success: Option<&Assistant>) -> Vec<Object> {
        let describe = |retried: Retried| {
            let failed = retried.failed;
            let (kind, note) = match (retried.switched_model, is_quota(&failed)) {
                (true, true) => ("model", "rate-limited; switched model; retried"),
                (true, false) => ("model", "switched model; retried"),
                (false, true) => ("wait", "rate-limited; waited; retried"),
                (false, false) => ("plain", "error; retried"),
            };
            let recovery = object! {
                "kind": "auto-retry",
                "status": if success.is_some() { "recovered" } else { "superseded" },
                "attempt": retried.attempt,
                "recoveredAt": success.map(|_| self.out.world.clock.iso()),
                "recovery": kind,
                "note": note,
                "supersededBy": success.map(|good| object! {
                    "timestamp": good.timestamp,
                    "responseId": good.response_id.as_ref(),
                    "provider": &good.model.provider,
                    "model": &good.model.id,
                }),
            };
            let mark = |saved: &mut Object| saved.set("retryRecovery", recovery.clone());
            self.out.session.borrow_mut().amend(&retried.entry_id, mark);
            let (time, provider, id) = (failed.timestamp, &failed.model.provider, &failed.model.id);
            let response = failed.response_id.as_deref().unwrap_or_default();
            let key = format!("assistant:{time}:{provider}:{id}:{response}:error");
            object! {"entryId": retried.entry_id, "persistenceKey": key, "note": note, "retryRecovery": recovery}
        };
        let errors: Vec<_> = retried.into_iter().map(describe).collect();
        if !errors.is_empty() {
            self.out.session.borrow_mut().rewrite();
        }
        errors
    }

    fn report_failure(&self, attempt: u32, error: &str, retry_errors: Option<&[Object]>) {
        self.out.emit(Event::AutoRetryEnd {
            success: false,
            attempt,
            final_error: Some(error),
            retry_errors,
        });
    }
}
