//! What omp does when the model has stopped: retry, ask again, compact, remind, or end the run.

use std::rc::Rc;

use regex::Regex;

use super::failure::{Remedy, is_quota};
use super::request::Answer;
use super::{Agent, Pending};
use crate::event::{CompactionReason, Event};
use crate::json::{Object, object};
use crate::message::{Assistant, Block, StopReason};
use crate::release::{COMPACTS_AFTER_LENGTH, RETRIES_THINKING_ONLY};

/// omp's defaults and caps, the same on every release modelled.
const RETRIES: u32 = 10;
const RETRY_DELAY_MS: u64 = 500;
const MAX_BACKOFF_MS: u64 = 8_000;
const MAX_WAIT_MS: u64 = 300_000;
const EMPTY_RETRIES: u32 = 3;
const TODO_REMINDERS: u32 = 3;

pub(super) enum Next {
    /// Another attempt, with a new `agent_start` and no `agent_end` before it.
    Again,
    /// `agent_end`. It is not settled if omp has more work in mind.
    End { settled: bool },
}

pub(super) const DONE: Next = Next::End { settled: true };

/// A failed attempt after which omp tried again.
struct Retried {
    entry_id: String,
    failed: Rc<Assistant>,
    attempt: u32,
    switched_model: bool,
}

/// What one run has tried so far.
#[derive(Default)]
pub(super) struct Recovery {
    retried: Vec<Retried>,
    empty_stops: u32,
    thought_only: bool,
    /// The model has been reminded of its todos and has called no tool since.
    reminded: bool,
    reminders: u32,
}

impl Recovery {
    /// Called for each answer, since a retry succeeds at the first good one.
    pub(super) fn answered(&mut self, agent: &Agent, answer: &Answer) {
        self.reminded &= answer.tools.is_empty();
        if answer.remedy.is_none() && !self.retried.is_empty() {
            let attempt = self.attempts();
            let errors = self.retry_errors(agent, Some(&answer.message));
            if !answer.tools.is_empty() || agent.frontend.waits_for(Pending::RetryReport) {
                agent.report_fallback();
                agent.emit(Event::AutoRetryEnd {
                    success: true,
                    attempt,
                    final_error: None,
                    retry_errors: Some(&errors),
                });
            }
        }
    }

    pub(super) async fn after(&mut self, agent: &Agent, answer: &Answer) -> Next {
        let (world, last) = (&agent.world, &*answer.message);
        if answer.remedy.is_none() {
            agent.report_fallback();
        } else if last.stop_reason == StopReason::Error && world.toggles.get().retry {
            world
                .refuse_settings(&["retry.fallback", "retry.modelFallback"])
                .await;
            if self.switch_model(agent, answer) {
                return Next::Again;
            }
        }
        match answer.remedy {
            Some(Remedy::Retry { wait_ms }) if world.toggles.get().retry => {
                world.refuse_settings(&["retry."]).await;
                self.retry(agent, answer, wait_ms)
            }
            Some(Remedy::Retry { .. } | Remedy::None) => self.give_up(agent, last, false),
            Some(Remedy::Compact) => agent.compact(CompactionReason::Overflow, last).await,
            Some(Remedy::AskAgain) => Next::Again,
            None if !answer.tools.is_empty() => DONE,
            None if last.stop_reason == StopReason::Length => {
                match world.release.has(COMPACTS_AFTER_LENGTH) {
                    true => agent.compact(CompactionReason::Incomplete, last).await,
                    false => DONE,
                }
            }
            None if !last.speaks() => self.ask_again(agent, last),
            None if agent.is_nearly_full(last) => {
                agent.compact(CompactionReason::Threshold, last).await
            }
            None => self.remind(agent, last).await,
        }
    }

    fn attempts(&self) -> u32 {
        self.retried.last().map_or(0, |retried| retried.attempt)
    }

    /// After nearly any error that showed nothing, omp turns to the next model of the chain at once.
    fn switch_model(&mut self, agent: &Agent, answer: &Answer) -> bool {
        let max_attempts = agent.world.scenario.settings.retries.unwrap_or(RETRIES);
        let wait_ms = match answer.remedy {
            Some(Remedy::Retry { wait_ms }) => wait_ms,
            Some(Remedy::None) => 0,
            Some(Remedy::Compact | Remedy::AskAgain) | None => return false,
        };
        let failed = &*answer.message;
        let showed = failed.speaks() || failed.calls().next().is_some() || failed.discarded;
        if max_attempts == 0 || showed || agent.world.broken() || !agent.fall_back(failed, wait_ms)
        {
            return false;
        }
        // Once the retries are spent, a new model gets them all again.
        let attempt = self.attempts() % max_attempts + 1;
        self.begin_retry(agent, answer, attempt, 0.0, true);
        true
    }

    fn retry(&mut self, agent: &Agent, answer: &Answer, wait_ms: u64) -> Next {
        let settings = &agent.world.scenario.settings;
        let max_attempts = settings.retries.unwrap_or(RETRIES);
        let attempt = self.attempts() + 1;
        let failed = &answer.message;
        let error_message = failed.error_message().unwrap_or_default();
        if attempt > max_attempts {
            return self.give_up(agent, failed, true);
        }
        if wait_ms > MAX_WAIT_MS {
            let error = format!(
                "Provider requested {wait_ms}ms wait, exceeds retry.maxDelayMs ({MAX_WAIT_MS}ms). \
                 Original error: {error_message}"
            );
            return report_failure(agent, attempt, &error, None);
        }
        let backoff = (settings.retry_delay_ms.unwrap_or(RETRY_DELAY_MS))
            .saturating_mul(2u64.saturating_pow(attempt - 1))
            .min(MAX_BACKOFF_MS);
        // omp's jitter makes its own delay a fraction.
        let delay_ms = if wait_ms > backoff {
            wait_ms as f64
        } else {
            backoff as f64 * 0.9375
        };
        self.begin_retry(agent, answer, attempt, delay_ms, false);
        Next::Again
    }

    fn begin_retry(
        &mut self,
        agent: &Agent,
        answer: &Answer,
        attempt: u32,
        delay_ms: f64,
        switched_model: bool,
    ) {
        let failed = &answer.message;
        agent.emit(Event::AutoRetryStart {
            attempt,
            max_attempts: agent.world.scenario.settings.retries.unwrap_or(RETRIES),
            delay_ms,
            error_message: failed.error_message().unwrap_or_default(),
            error_id: failed.error.as_ref().and_then(|error| error.id),
        });
        self.retried.push(Retried {
            entry_id: answer.entry_id.clone(),
            failed: Rc::clone(failed),
            attempt,
            switched_model,
        });
    }

    /// Ends the retries, if there were any. omp lists them only if it has `spent` them all.
    fn give_up(&mut self, agent: &Agent, last: &Assistant, spent: bool) -> Next {
        let attempt = self.attempts();
        if attempt == 0 {
            return DONE;
        }
        let errors = spent.then(|| self.retry_errors(agent, None));
        let error = last.error_message().unwrap_or_default();
        report_failure(agent, attempt, error, errors.as_deref())
    }

    /// Describes the failed attempts, and forgets them.
    fn retry_errors(&mut self, agent: &Agent, success: Option<&Assistant>) -> Vec<Object> {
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
                "recoveredAt": success.map(|_| agent.world.clock.iso()),
                "recovery": kind,
                "note": note,
                "supersededBy": success.map(|good| object! {
                    "timestamp": good.timestamp,
                    "responseId": good.response_id.as_ref(),
                    "provider": &good.model.provider,
                    "model": &good.model.id,
                }),
            };
            let key = format!(
                "assistant:{}:{}:{}:{}:error",
                failed.timestamp,
                failed.model.provider,
                failed.model.id,
                failed.response_id.as_deref().unwrap_or_default()
            );
            object! {"entryId": retried.entry_id, "persistenceKey": key, "note": note, "retryRecovery": recovery}
        };
        self.retried.drain(..).map(describe).collect()
    }

    /// The reply has no text.
    fn ask_again(&mut self, agent: &Agent, last: &Assistant) -> Next {
        let reasoned = |block: &Block| matches!(block, Block::Thinking { thinking_signature, .. } if thinking_signature.is_some());
        if last.content.iter().any(reasoned) {
            if !agent.world.release.has(RETRIES_THINKING_ONLY) {
                return DONE;
            }
            // omp says that it will ask a third time, and never does, in any mode.
            return match std::mem::replace(&mut self.thought_only, true) {
                false => Next::Again,
                true => Next::End { settled: false },
            };
        }
        if self.empty_stops < EMPTY_RETRIES {
            self.empty_stops += 1;
            return Next::Again;
        }
        let error = if last.content.is_empty() && last.usage.output != 0 {
            "Assistant returned an empty stop after retry cap"
        } else {
            "Assistant returned empty stop after retry cap"
        };
        report_failure(agent, EMPTY_RETRIES, error, None)
    }

    /// Reminds a top-level agent of its open todos, unless it ignored the last reminder, or waits
    /// for a job or for the user.
    async fn remind(&mut self, agent: &Agent, last: &Assistant) -> Next {
        let todos = agent.todos.borrow().to_remind_of();
        if todos.is_empty()
            || self.reminded
            || self.reminders == TODO_REMINDERS
            || agent.id.is_some()
        {
            return DONE;
        }
        if agent.has_jobs() || asks_the_user(last) {
            return DONE;
        }
        agent.world.refuse_settings(&["todo."]).await;
        self.reminded = true;
        self.reminders += 1;
        agent.emit(Event::TodoReminder {
            todos: &todos,
            attempt: self.reminders,
            max_attempts: TODO_REMINDERS,
        });
        Next::Again
    }
}

fn report_failure(
    agent: &Agent,
    attempt: u32,
    error: &str,
    retry_errors: Option<&[Object]>,
) -> Next {
    agent.emit(Event::AutoRetryEnd {
        success: false,
        attempt,
        final_error: Some(error),
        retry_errors,
    });
    DONE
}

/// Whether the reply's last line is a question to the user, or asks them to decide.
fn asks_the_user(last: &Assistant) -> bool {
    const MARKUP: &str = r"^(>\s*)?(([-*+]|\d+[.)])\s+)*";
    const QUESTIONS: [&str; 3] = [
        r"(q|question|ask)\s*\d*\s*[:.)-]",
        r"(wh(at|ich|en|ere|y|o|om|ose)|how|do|does|did|can|could|would|will|should|is|are|am|may|shall)\b",
        r".*(\b(you|your|we|our)\b|[^\x00-\x7f])",
    ];
    const REQUEST: &str =
        r"(please\s+)?(confirm|reply|choose|pick|decide|advise|answer|let\s+me\s+know|tell\s+me)\b";
    let text = Vec::from_iter(last.texts()).join("\n");
    let line = text.trim().lines().next_back().unwrap_or_default().trim();
    let begins = |pattern: &str| {
        Regex::new(&format!("(?i){MARKUP}{pattern}")).is_ok_and(|it| it.is_match(line))
    };
    begins(REQUEST) || (line.ends_with(['?', '？']) && QUESTIONS.into_iter().any(begins))
}
