//! What omp does when the model has stopped: ask again, retry, compact, remind, or end the run.

use regex::Regex;

use super::failure::Remedy;
use super::reminders::MAX_REMINDERS;
use super::request::Answer;
use super::{Agent, Todos};
use crate::omp::event::{CompactionReason, Event};
use crate::omp::message::{Assistant, Message, Prompt, StopReason};
use crate::shared::catalogue::moment::Moment;
use crate::shared::json::Object;
use crate::shared::release::{COMPACTS_AFTER_LENGTH, EARLY_FALLBACK_REPORT, RETRIES_THINKING_ONLY};

/// How often omp asks again after each kind of useless answer.
const ASKS_AGAIN: u32 = 3;

pub(super) enum Next {
    /// Another attempt, with a new `agent_start` and no `agent_end` before it.
    Again,
    End(RunEnd),
}

/// How a run comes to its `agent_end`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RunEnd {
    /// The model is done, though a background job may wake it again.
    Done,
    /// omp has given up, and does not look at the jobs that still run.
    Halted,
    /// omp says that it has more work in mind.
    Unsettled,
}

pub(super) const DONE: Next = Next::End(RunEnd::Done);

/// What one run has tried so far.
#[derive(Default)]
pub(super) struct Recovery {
    /// The latest answer put an end to retries.
    recovered: bool,
    empty_stops: u32,
    length_stops: u32,
}

impl Recovery {
    /// Called for each answer, since a retry succeeds at the first good one.
    pub(super) fn answered(&mut self, agent: &Agent, answer: &Answer) {
        let is_good = answer.remedy.is_none() && !answer.message.is_of_no_use();
        if is_good {
            agent.models.credit();
            if agent.world.release.has(EARLY_FALLBACK_REPORT) {
                agent.models.report_fallback();
            }
        }
        self.recovered = is_good && agent.retries.succeeded(answer);
    }

    pub(super) async fn after(&mut self, agent: &Agent, answer: &Answer) -> Next {
        let last = &*answer.message;
        if answer.remedy.is_none() && !last.is_of_no_use() {
            agent.models.report_fallback();
        }
        let is_whole = matches!(last.stop_reason, StopReason::Stop | StopReason::ToolUse);
        if agent.work.borrow().has_yielded() {
            return DONE;
        } else if is_whole && last.is_of_no_use() {
            return self.after_nothing(agent, answer);
        }
        self.empty_stops = 0;
        if is_whole && !last.delivers() && agent.world.release.has(RETRIES_THINKING_ONLY) {
            nudge(agent, "You said you would continue, and stopped.");
            // After an attempt that omp began by itself, its `agent_end` promises another attempt,
            // which never comes.
            if agent.activity.is_continuation.get() {
                return Next::End(RunEnd::Unsettled);
            }
            return Next::Again;
        }
        if last.error.is_none() {
            // omp looks for an error in the answer that ends an attempt, and notes that there is none.
            let note = |saved: &mut Object| saved.set("errorId", 0);
            agent.session.borrow_mut().amend_answer(note);
        }
        match answer.remedy {
            Some(Remedy::AskAgain) => {
                agent.rules.inject();
                Next::Again
            }
            Some(remedy) => after_failure(agent, answer, remedy).await,
            None => self.after_success(agent, last).await,
        }
    }

    async fn after_success(&mut self, agent: &Agent, last: &Assistant) -> Next {
        let is_cut = last.stop_reason == StopReason::Length;
        let next = if is_cut {
            self.after_length(agent, last).await
        } else {
            after_stop(agent, last).await
        };
        let is_reminded = next.is_none() && remind(agent, last).await;
        // omp rewrites the transcript after a retry. If an exit, a compaction or a reminder comes
        // while that is pending, it writes the file once more, now with the answer's `errorId`.
        let compacts = is_cut && agent.world.release.has(COMPACTS_AFTER_LENGTH);
        if self.recovered && (agent.out.exits_after_prompt() || compacts || is_reminded) {
            agent.session.borrow_mut().rewrite();
        }
        next.unwrap_or(if is_reminded { Next::Again } else { DONE })
    }

    fn after_nothing(&mut self, agent: &Agent, answer: &Answer) -> Next {
        let entry_id = answer.entry_id.borrow().clone().unwrap_or_default();
        let (world, session) = (&agent.world, &agent.session);
        session.borrow_mut().discard_answer(world, &entry_id);
        if self.empty_stops < ASKS_AGAIN {
            self.empty_stops += 1;
            nudge(agent, "Stopped without actionable output.");
            return Next::Again;
        }
        let Assistant { content, usage, .. } = &*answer.message;
        let has_lost_text =
            content.is_empty() && usage.output > usage.reasoning_tokens.unwrap_or(0);
        let article = if has_lost_text { "an " } else { "" };
        let error = format!("Assistant returned {article}empty stop after retry cap");
        agent.retries.failed(&error, Some(ASKS_AGAIN));
        DONE
    }

    /// None if the answer stands, as if the model had stopped by itself.
    async fn after_length(&mut self, agent: &Agent, last: &Assistant) -> Option<Next> {
        let (world, model) = (&agent.world, agent.models.current());
        let (compactor, delivers) = (&agent.compactor, last.delivers());
        let compacted = compactor.after_length(&model, last.usage, delivers).await;
        if compacted.is_some() || delivers || !world.toggles.get().compaction {
            return compacted;
        }
        agent.session.borrow_mut().step_back_from_answer();
        self.length_stops += 1;
        if self.length_stops > ASKS_AGAIN {
            let what = "a fourth `length` stop in a row with no text";
            return world.refuse(what).await;
        }
        agent.session.borrow_mut().forget_answer();
        nudge(agent, "Previous response hit the output limit.");
        Some(Next::Again)
    }
}

/// None if nothing stands in the way of a reminder.
async fn after_stop(agent: &Agent, last: &Assistant) -> Option<Next> {
    supersede_reads(agent);
    if last.calls().next().is_some() {
        Some(DONE)
    } else if agent.compactor.is_nearly_full(last.usage) {
        let reason = CompactionReason::Threshold;
        Some(agent.compactor.compact(reason, last.usage).await)
    } else {
        None
    }
}

/// omp reads the todo list from the transcript again whenever it has rewritten that.
fn supersede_reads(agent: &Agent) {
    if agent.compactor.supersede_reads() {
        agent.todos.replace(Todos::restore(&agent.session.borrow()));
    }
}

/// Reminds a top-level agent of its open todos if that is due, and tells whether it was.
async fn remind(agent: &Agent, last: &Assistant) -> bool {
    if agent.id.is_some() {
        return false;
    }
    let open = agent.todos.borrow().open_tasks();
    let is_waiting = || agent.has_jobs() || asks_the_user(last);
    let reminders = &agent.reminders;
    let Some(attempt) = reminders.borrow_mut().next(!open.is_empty(), is_waiting) else {
        return false;
    };
    agent.world.refuse_at(Moment::Reminder).await;
    agent.out.emit(Event::TodoReminder {
        todos: &open,
        attempt,
        max_attempts: MAX_REMINDERS,
    });
    let text = agent.todos.borrow().reminder(attempt, MAX_REMINDERS);
    let reminder = Prompt::developer(&text, agent.world.clock.peek_ms()).into();
    agent.out.record(&reminder);
    agent.script.borrow_mut().hear(&[reminder]);
    true
}

async fn after_failure(agent: &Agent, answer: &Answer, remedy: Remedy) -> Next {
    let last = &*answer.message;
    if last.stop_reason == StopReason::Error && agent.retries.retry(answer, &agent.models).await {
        let goes_on = agent.retries.outlasts_delay(&agent.activity).await;
        return if goes_on { Next::Again } else { DONE };
    }
    let mut next = DONE;
    if remedy == Remedy::Compact {
        next = agent.compactor.after_overflow().await;
    } else if last.is_refusal() {
        let mut session = agent.session.borrow_mut();
        agent.refusal.replace(session.last_answer());
        session.forget_answer();
    } else {
        agent.retries.save_failure(answer);
    }
    if remedy != Remedy::Compact {
        supersede_reads(agent);
    }
    let error = last.error_message().unwrap_or_default();
    agent.retries.failed(error, None);
    next
}

/// Tells the model to go on, with no event and no entry. Only the opening words are omp's.
fn nudge(agent: &Agent, words: &str) {
    let text = format!("<system-injection>\n{words}\n</system-injection>");
    let message = Message::from(Prompt::developer(&text, agent.world.clock.peek_ms()));
    agent.session.borrow_mut().add_unsaved(&message);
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
    let text = last.texts().collect::<Vec<_>>().join("\n");
    let line = text.trim().lines().next_back().unwrap_or_default().trim();
    let begins = |pattern: &str| {
        Regex::new(&format!("(?i){MARKUP}{pattern}")).is_ok_and(|it| it.is_match(line))
    };
    begins(REQUEST) || (line.ends_with(['?', '？']) && QUESTIONS.into_iter().any(begins))
}
