//! Trying a failed request again, on the same model or the next of the chain.

use std::rc::Rc;

use super::Agent;
use super::failure::{Remedy, is_quota};
use super::frontend::Pending;
use super::request::Answer;
use crate::omp::event::Event;
use crate::omp::message::Assistant;
use crate::shared::json::{Object, object};
use crate::shared::release::EARLY_FALLBACK_REPORT;

/// omp's defaults and caps, the same on every release modelled.
const RETRIES: u32 = 10;
const RETRY_DELAY_MS: u64 = 500;
const MAX_BACKOFF_MS: u64 = 8_000;
const MAX_WAIT_MS: u64 = 300_000;

/// A failed attempt after which omp tried again.
struct Retried {
    entry_id: String,
    failed: Rc<Assistant>,
    attempt: u32,
    switched_model: bool,
}

/// The retries under way. They outlast a run that is aborted, and end at the next good answer.
#[derive(Default)]
pub(super) struct Retries {
    attempt: u32,
    retried: Vec<Retried>,
}

impl Agent {
    /// Ends the retries after an answer that is of use, and tells whether there were any.
    pub(super) fn retries_succeeded(&self, good: &Answer) -> bool {
        self.credit_model();
        if self.world.release.has(EARLY_FALLBACK_REPORT) {
            self.report_fallback();
        }
        let Retries { attempt, retried } = self.retries.take();
        if attempt > 0 {
            let errors = self.mark_retried(retried, Some(&good.message));
            if !good.tools.is_empty() || self.frontend.waits_for(Pending::RetryReport) {
                self.emit(Event::AutoRetryEnd {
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
    pub(super) fn retries_failed(&self, error: &str, otherwise: Option<u32>) {
        let made = Some(self.retries.take().attempt).filter(|&attempt| attempt > 0);
        if let Some(attempt) = made.or(otherwise) {
            self.report_failure(attempt, error, None);
        }
    }

    /// Whether omp tries again after this error.
    pub(super) async fn retry(&self, answer: &Answer) -> bool {
        let (world, failed) = (&self.world, &*answer.message);
        let wait_ms = match answer.remedy {
            _ if !world.toggles.get().retry || world.broken() => return false,
            Some(Remedy::Retry { wait_ms }) => Some(wait_ms),
            Some(Remedy::Resume) => Some(0),
            Some(Remedy::None) => None,
            Some(Remedy::Compact | Remedy::AskAgain) | None => return false,
        };
        // A request is not made again once the user has seen some of its answer.
        let has_calls = failed.calls().next().is_some();
        let is_seen = (failed.speaks() && self.frontend.shows_text())
            || (has_calls && wait_ms.is_none() && !failed.is_refusal());
        if is_seen && answer.remedy != Some(Remedy::Resume) {
            return false;
        }
        (world.refuse_settings(&["retry.fallback", "retry.modelFallback"])).await;
        let attempt = self.retries.borrow().attempt + 1;
        let is_spent = attempt > self.max_attempts();
        let may_switch = !(failed.discarded || is_spent && failed.is_refusal());
        if may_switch && self.fall_back(failed, wait_ms.unwrap_or(0)) {
            // A new model gets the spent retries all again.
            self.begin_retry(answer, if is_spent { 1 } else { attempt }, None);
            return true;
        }
        if wait_ms.is_none() && !(is_spent && failed.is_refusal()) {
            return false;
        }
        world.refuse_settings(&["retry."]).await;
        let (wait_ms, error) = (
            wait_ms.unwrap_or(0),
            failed.error_message().unwrap_or_default(),
        );
        if is_spent {
            self.give_up(attempt - 1, error, answer);
        } else if wait_ms > MAX_WAIT_MS {
            self.retries.take();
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

    fn max_attempts(&self) -> u32 {
        // 0 only turns retrying off, and a client may turn it on again.
        let retries = self.world.scenario.settings.retries;
        retries.filter(|&retries| retries > 0).unwrap_or(RETRIES)
    }

    fn delay_ms(&self, attempt: u32, asked_ms: u64) -> f64 {
        let backoff = (self.world.scenario.settings.retry_delay_ms)
            .unwrap_or(RETRY_DELAY_MS)
            .saturating_mul(2u64.saturating_pow(attempt - 1))
            .min(MAX_BACKOFF_MS);
        // omp's jitter makes its own delay a fraction.
        match asked_ms > backoff {
            true => asked_ms as f64,
            false => backoff as f64 * 0.9375,
        }
    }

    /// There is no delay after a switch of model.
    fn begin_retry(&self, answer: &Answer, attempt: u32, delay_ms: Option<f64>) {
        let failed = &answer.message;
        let entry_id = self.save_failure(answer);
        self.emit(Event::AutoRetryStart {
            attempt,
            max_attempts: self.max_attempts(),
            delay_ms: delay_ms.unwrap_or(0.0),
            error_message: failed.error_message().unwrap_or_default(),
            error_id: failed.error.as_ref().and_then(|error| error.id),
        });
        // One with calls is followed by their results, and so stays.
        self.session.borrow_mut().forget_answer();
        if failed.discarded {
            let text = "<system-interrupt reason=\"thinking_loop_detected\">\nDo not repeat yourself.\n</system-interrupt>";
            self.record(&self.notice("thinking-loop-redirect", text.into(), None));
        }
        let mut retries = self.retries.borrow_mut();
        retries.attempt = attempt;
        retries.retried.extend(entry_id.map(|entry_id| Retried {
            entry_id,
            failed: Rc::clone(failed),
            attempt,
            switched_model: delay_ms.is_none(),
        }));
    }

    /// The retries are spent.
    fn give_up(&self, attempts: u32, error: &str, answer: &Answer) {
        let noun = if attempts == 1 { "retry" } else { "retries" };
        let text = format!("Retry budget exhausted after {attempts} {noun}: {error}");
        (self.session.borrow_mut()).amend_answer(|last| last.set("errorMessage", &text));
        self.save_failure(answer);
        let errors = self.mark_retried(self.retries.take().retried, None);
        self.report_failure(attempts, error, Some(&errors));
    }

    /// omp saves an error with no content only once it knows what to do about it. Gives the answer's
    /// entry, if it has one.
    pub(super) fn save_failure(&self, answer: &Answer) -> Option<String> {
        let mut entry_id = answer.entry_id.borrow_mut();
        if entry_id.is_none() && answer.message.is_empty_error() {
            *entry_id = Some(self.session.borrow_mut().save_answer(&self.world));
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
                "recoveredAt": success.map(|_| self.world.clock.iso()),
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
            self.session.borrow_mut().amend(&retried.entry_id, mark);
            let key = format!(
                "assistant:{}:{}:{}:{}:error",
                failed.timestamp,
                failed.model.provider,
                failed.model.id,
                failed.response_id.as_deref().unwrap_or_default()
            );
            object! {"entryId": retried.entry_id, "persistenceKey": key, "note": note, "retryRecovery": recovery}
        };
        let errors = Vec::from_iter(retried.into_iter().map(describe));
        if !errors.is_empty() {
            self.session.borrow_mut().rewrite();
        }
        errors
    }

    fn report_failure(&self, attempt: u32, error: &str, retry_errors: Option<&[Object]>) {
        self.emit(Event::AutoRetryEnd {
            success: false,
            attempt,
            final_error: Some(error),
            retry_errors,
        });
    }
}
