//! What omp does when the model has stopped: retry, ask again, compact, remind, or end the run.

use serde_json::{Value, json};

use super::Agent;
use super::failure::Remedy;
use super::message::{self, merge};
use super::model::Answer;
use crate::scenario::SUMMARY;
use crate::world::CONTEXT_WINDOW;

/// omp's defaults and caps, the same on every release modelled.
const RETRIES: u32 = 10;
const RETRY_DELAY_MS: u64 = 500;
const MAX_BACKOFF_MS: u64 = 8_000;
const MAX_WAIT_MS: u64 = 300_000;
const EMPTY_RETRIES: u32 = 3;
const KEEP_RECENT_TOKENS: u64 = 20_000;
const COMPACT_ABOVE_TOKENS: u64 = CONTEXT_WINDOW * 85 / 100;

pub(super) enum Next {
    /// Another attempt, with a new `agent_start` and no `agent_end` before it.
    Again,
    /// `agent_end`. It is not settled if omp has more work in mind.
    End { settled: bool },
}

/// What one run has tried so far.
#[derive(Default)]
pub(super) struct Recovery {
    /// The transcript entry and message of each failed attempt that was retried.
    retried: Vec<(String, Value)>,
    empty_stops: u32,
    thought_only: bool,
    /// The model has been reminded of its todos and has called no tool since.
    reminded: bool,
    reminders: u32,
}

impl Recovery {
    /// Called for each answer, since a retry succeeds at the first good one.
    pub(super) fn answered(&mut self, agent: &Agent, answer: &Answer) {
        self.reminded &= answer.calls.is_empty();
        if answer.failure.is_none() && !self.retried.is_empty() {
            let attempt = self.retried.len();
            let errors = self.retry_errors(agent, Some(&answer.message));
            // omp reports success late, so print mode exits without it if this answer is the last.
            if answer.calls.is_empty() && !agent.world.args.mode.is_rpc() {
                return;
            }
            agent.emit(json!({
                "type": "auto_retry_end", "success": true, "attempt": attempt, "retryErrors": errors,
            }));
        }
    }

    pub(super) fn after(&mut self, agent: &Agent, answer: &Answer) -> Next {
        const DONE: Next = Next::End { settled: true };
        let last = &answer.message;
        match answer.failure.as_ref().map(|failure| failure.remedy) {
            Some(Remedy::Retry { wait_ms }) => return self.retry(agent, answer, wait_ms),
            Some(Remedy::Compact) => return compact(agent, "overflow", last),
            Some(Remedy::None) => {
                self.give_up(agent, &last["errorMessage"], false);
                return DONE;
            }
            None => {}
        }
        if !answer.calls.is_empty() {
            return DONE;
        }
        if last["stopReason"] == "length" {
            return compact(agent, "incomplete", last);
        }
        if message::texts(last).all(|text| text.trim().is_empty()) {
            return self.ask_again(agent, last);
        }
        if last["usage"]["totalTokens"].as_u64() > Some(COMPACT_ABOVE_TOKENS) {
            return compact(agent, "threshold", last);
        }
        let reminder = agent.todos.borrow().reminder(self.reminders + 1);
        match reminder.filter(|_| !self.reminded && agent.id.is_none()) {
            Some(reminder) => {
                self.reminded = true;
                self.reminders += 1;
                agent.emit(reminder);
                Next::Again
            }
            None => DONE,
        }
    }

    fn retry(&mut self, agent: &Agent, answer: &Answer, wait_ms: u64) -> Next {
        let settings = &agent.world.scenario.settings;
        let most = settings.retries.unwrap_or(RETRIES);
        let attempt = self.retried.len() as u32 + 1;
        let error = &answer.message["errorMessage"];
        if attempt > most {
            self.give_up(agent, error, true);
        } else if wait_ms > MAX_WAIT_MS {
            let error = format!(
                "Provider requested {wait_ms}ms wait, exceeds retry.maxDelayMs ({MAX_WAIT_MS}ms). \
                 Original error: {}",
                error.as_str().unwrap_or_default()
            );
            agent.emit(json!({
                "type": "auto_retry_end", "success": false, "attempt": attempt, "finalError": error,
            }));
        } else {
            let base = settings.retry_delay_ms.unwrap_or(RETRY_DELAY_MS);
            let backoff = base
                .saturating_mul(2u64.saturating_pow(attempt - 1))
                .min(MAX_BACKOFF_MS);
            agent.emit(json!({
                "type": "auto_retry_start",
                "attempt": attempt,
                "maxAttempts": most,
                // omp's jitter makes its own delay a fraction.
                "delayMs": if wait_ms > backoff { json!(wait_ms) } else { json!(backoff as f64 * 0.9375) },
                "errorMessage": error,
                "errorId": answer.message["errorId"],
            }));
            self.retried
                .push((answer.entry_id.clone(), answer.message.clone()));
            return Next::Again;
        }
        Next::End { settled: true }
    }

    /// Ends the retries, if there were any. omp lists them only if it has `spent` them all.
    fn give_up(&mut self, agent: &Agent, error: &Value, spent: bool) {
        let attempt = self.retried.len();
        if attempt == 0 {
            return;
        }
        let mut end = json!({
            "type": "auto_retry_end", "success": false, "attempt": attempt, "finalError": error,
        });
        if spent {
            end["retryErrors"] = self.retry_errors(agent, None);
        }
        agent.emit(end);
    }

    /// Describes the failed attempts, and forgets them.
    fn retry_errors(&mut self, agent: &Agent, success: Option<&Value>) -> Value {
        const NOTE: &str = "error; retried";
        let world = &agent.world;
        let describe = |(index, (entry_id, failed)): (usize, (String, Value))| {
            let status = if success.is_some() {
                "recovered"
            } else {
                "superseded"
            };
            let mut recovery =
                json!({"kind": "auto-retry", "status": status, "attempt": index + 1});
            if success.is_some() {
                recovery["recoveredAt"] = world.clock.iso().into();
            }
            merge(&mut recovery, json!({"recovery": "plain", "note": NOTE}));
            if let Some(good) = success {
                let fields = ["timestamp", "responseId", "provider", "model"];
                recovery["supersededBy"] = fields
                    .map(|key| (key, good[key].clone()))
                    .into_iter()
                    .collect();
            }
            let key = format!(
                "assistant:{}:{}:{}:{}:error",
                failed["timestamp"],
                world.provider,
                world.model,
                failed["responseId"].as_str().unwrap_or_default()
            );
            json!({"entryId": entry_id, "persistenceKey": key, "note": NOTE, "retryRecovery": recovery})
        };
        self.retried.drain(..).enumerate().map(describe).collect()
    }

    /// The reply has no text.
    fn ask_again(&mut self, agent: &Agent, last: &Value) -> Next {
        let blocks = message::blocks(last);
        if blocks
            .iter()
            .any(|block| block.get("thinkingSignature").is_some())
        {
            if !agent.world.release.retries_thinking_only {
                return Next::End { settled: true };
            }
            // omp means to ask a third time, but print mode has ended by then.
            let again = !std::mem::replace(&mut self.thought_only, true);
            return if again {
                Next::Again
            } else {
                Next::End { settled: false }
            };
        }
        if self.empty_stops < EMPTY_RETRIES {
            self.empty_stops += 1;
            return Next::Again;
        }
        let error = if blocks.is_empty() && last["usage"]["output"] != 0 {
            "Assistant returned an empty stop after retry cap"
        } else {
            "Assistant returned empty stop after retry cap"
        };
        agent.emit(json!({
            "type": "auto_retry_end", "success": false, "attempt": EMPTY_RETRIES, "finalError": error,
        }));
        Next::End { settled: true }
    }
}

/// Compacts a thread that has grown past the threshold, or reports that there is too little to cut.
fn compact(agent: &Agent, reason: &str, last: &Value) -> Next {
    let world = &agent.world;
    let notice = |message: &str| {
        agent.emit(json!({"type": "notice", "level": "warning", "message": message, "source": "compaction"}));
    };
    let step = |action: &str, result: Option<Value>, error: Option<&str>| {
        agent.emit(json!({"type": "auto_compaction_start", "reason": reason, "action": action}));
        let mut end = json!({"type": "auto_compaction_end", "action": action});
        let skipped = result.is_none();
        merge(
            &mut end,
            result.map(|result| json!({ "result": result })).into(),
        );
        merge(&mut end, json!({"aborted": false, "willRetry": false}));
        merge(&mut end, skipped.then(|| json!({"skipped": true})).into());
        merge(
            &mut end,
            error.map(|error| json!({ "errorMessage": error })).into(),
        );
        agent.emit(end);
    };
    let action = if !world.release.compaction_methods {
        notice("snapcompact needs a vision-capable model.");
        "context-full"
    } else if reason == "overflow" {
        step("shake", None, Some("Auto-shake found nothing."));
        "context-full"
    } else {
        "handoff"
    };
    let Some(kept) = first_kept_entry(agent).filter(|_| reason == "threshold") else {
        step(action, None, None);
        notice("Compaction freed too little context.");
        return Next::End { settled: true };
    };
    let mut result = json!({
        "summary": SUMMARY,
        "firstKeptEntryId": kept,
        "tokensBefore": last["usage"]["totalTokens"],
        "details": {"readFiles": [], "modifiedFiles": []},
    });
    // After a handoff omp means to go on, which print mode does not wait for.
    let settled = action != "handoff";
    if settled {
        message::insert_after(&mut result, "summary", "shortSummary", SUMMARY.into());
    }
    agent
        .session
        .borrow_mut()
        .append(world, "compaction", result.clone());
    step(action, Some(result), None);
    Next::End { settled }
}

/// Where the recent part of the thread begins, if anything is older. A token is about 4 bytes.
fn first_kept_entry(agent: &Agent) -> Option<Value> {
    let keep = agent
        .world
        .scenario
        .settings
        .keep_recent_tokens
        .unwrap_or(KEEP_RECENT_TOKENS);
    let session = agent.session.borrow();
    let mut newest_first = session
        .entries()
        .iter()
        .rev()
        .filter(|entry| entry["type"] == "message");
    let mut tokens = 0;
    let kept = newest_first.find(|entry| {
        tokens += message::texts(&entry["message"])
            .map(str::len)
            .sum::<usize>() as u64
            / 4;
        tokens >= keep
    })?;
    newest_first.next().map(|_| kept["id"].clone())
}
