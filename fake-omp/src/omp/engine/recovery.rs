//! What omp does when the model has stopped: ask again, retry, compact, remind, or end the run.

use regex::Regex;

use super::failure::{Remedy, is_overflow};
use super::request::Answer;
use super::{Agent, Pending};
use crate::omp::event::{CompactionReason, Event};
use crate::omp::message::{Assistant, Message, Prompt, StopReason, Usage};
use crate::shared::json::Object;
use crate::shared::release::{COMPACTS_AFTER_LENGTH, RETRIES_THINKING_ONLY};

/// How often omp asks again after each kind of useless answer.
const ASKS_AGAIN: u32 = 3;
const TODO_REMINDERS: u32 = 3;

pub(super) enum Next {
    /// Another attempt, with a new `agent_start` and no `agent_end` before it.
    Again,
    /// `agent_end`. It is not settled if omp has more work in mind.
    End { settled: bool },
    /// `agent_end`, without a look at the jobs that still run.
    Halt,
}

pub(super) const DONE: Next = Next::End { settled: true };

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
        self.recovered = is_good && agent.retries_succeeded(answer);
    }

    pub(super) async fn after(&mut self, agent: &Agent, answer: &Answer) -> Next {
        let last = &*answer.message;
        if answer.remedy.is_none() && !last.is_of_no_use() {
            agent.report_fallback();
        }
        let is_whole = matches!(last.stop_reason, StopReason::Stop | StopReason::ToolUse);
        if agent.work.borrow().yielded.is_some() {
            return DONE;
        } else if is_whole && last.is_of_no_use() {
            return self.after_nothing(agent, answer);
        }
        self.empty_stops = 0;
        if is_whole && !last.delivers() && agent.world.release.has(RETRIES_THINKING_ONLY) {
            agent.nudge("You said you would continue, and stopped.");
            // omp cannot go straight on from an attempt that it has itself begun. It says that it
            // will, and never does, in any mode.
            return match agent.continued.get() {
                false => Next::Again,
                true => Next::End { settled: false },
            };
        }
        self.classify(agent, last);
        match answer.remedy {
            Some(Remedy::AskAgain) => {
                agent.inject_rule();
                Next::Again
            }
            Some(remedy) => after_failure(agent, answer, remedy).await,
            None if last.stop_reason == StopReason::Length => self.after_length(agent, last).await,
            None => {
                agent.supersede_reads();
                if last.calls().next().is_some() {
                    DONE
                } else if agent.is_nearly_full(last.usage) {
                    agent.compact(CompactionReason::Threshold, last.usage).await
                } else {
                    self.remind(agent, last).await
                }
            }
        }
    }

    /// omp looks for an error in the answer that ends an attempt, and leaves on it that there is none.
    fn classify(&self, agent: &Agent, last: &Assistant) {
        let mut session = agent.session.borrow_mut();
        if last.error.is_none() {
            session.amend_answer(|saved: &mut Object| saved.set("errorId", 0));
        }
        // An exit that overtakes the rewrite after a retry writes the file once more.
        if self.recovered && !agent.frontend.waits_for(Pending::RetryReport) {
            session.rewrite();
        }
    }

    fn after_nothing(&mut self, agent: &Agent, answer: &Answer) -> Next {
        let entry_id = answer.entry_id.borrow().clone().unwrap_or_default();
        (agent.session.borrow_mut()).discard_answer(&agent.world, &entry_id);
        if self.empty_stops < ASKS_AGAIN {
            self.empty_stops += 1;
            agent.nudge("Stopped without actionable output.");
            return Next::Again;
        }
        let Assistant { content, usage, .. } = &*answer.message;
        let error = match content.is_empty() && usage.output > usage.reasoning_tokens.unwrap_or(0) {
            true => "Assistant returned an empty stop after retry cap",
            false => "Assistant returned empty stop after retry cap",
        };
        agent.retries_failed(error, Some(ASKS_AGAIN));
        DONE
    }

    async fn after_length(&mut self, agent: &Agent, last: &Assistant) -> Next {
        let world = &agent.world;
        // The compaction overtakes the rewrite after a retry.
        if self.recovered && world.release.has(COMPACTS_AFTER_LENGTH) {
            agent.session.borrow_mut().rewrite();
        }
        if let Some(next) = agent.meet_length(last.usage, last.delivers()).await {
            return next;
        } else if last.delivers() || !world.toggles.get().compaction {
            return self.remind(agent, last).await;
        }
        agent.session.borrow_mut().step_back_from_answer();
        self.length_stops += 1;
        if self.length_stops > ASKS_AGAIN {
            let what = "a fourth `length` stop in a row with no text";
            return world.refuse(what).await;
        }
        agent.session.borrow_mut().forget_answer();
        agent.nudge("Previous response hit the output limit.");
        Next::Again
    }

    /// Reminds a top-level agent of its open todos, unless it ignored the last reminder, or waits
    /// for a job or for the user.
    async fn remind(&mut self, agent: &Agent, last: &Assistant) -> Next {
        let (todos, mut reminders) = (agent.todos.borrow().clone(), agent.reminders.get());
        let open = todos.to_remind_of();
        if reminders.is_unheeded || reminders.given == TODO_REMINDERS || agent.id.is_some() {
            return DONE;
        } else if open.is_empty() {
            reminders.given = 0;
            agent.reminders.set(reminders);
            return DONE;
        } else if agent.has_jobs() || asks_the_user(last) {
            return DONE;
        }
        agent.world.refuse_settings(&["todo."]).await;
        (reminders.is_unheeded, reminders.changes) = (true, 0);
        reminders.given += 1;
        agent.reminders.set(reminders);
        agent.emit(Event::TodoReminder {
            todos: &open,
            attempt: reminders.given,
            max_attempts: TODO_REMINDERS,
        });
        let text = todos.reminder(reminders.given, TODO_REMINDERS);
        let reminder = Prompt::developer(&text, agent.world.clock.peek_ms()).into();
        agent.record(&reminder);
        // It overtakes the rewrite after a retry, as an exit does.
        if self.recovered {
            agent.session.borrow_mut().rewrite();
        }
        agent.script.borrow_mut().hear(&[reminder]);
        Next::Again
    }
}

async fn after_failure(agent: &Agent, answer: &Answer, remedy: Remedy) -> Next {
    let last = &*answer.message;
    if last.stop_reason == StopReason::Error && agent.retry(answer).await {
        return Next::Again;
    }
    let mut next = DONE;
    if remedy == Remedy::Compact {
        next = agent.meet_overflow().await;
    } else if last.is_refusal() {
        let mut session = agent.session.borrow_mut();
        agent.refusal.replace(session.last_answer());
        session.forget_answer();
    } else {
        agent.save_failure(answer);
    }
    if remedy != Remedy::Compact {
        agent.supersede_reads();
    }
    agent.retries_failed(last.error_message().unwrap_or_default(), None);
    next
}

impl Agent {
    /// Before a prompt omp looks at the last answer again, and does about its size what it did before.
    pub(super) async fn look_back(&self) {
        let last = self.session.borrow().last_answer().unwrap_or_default();
        let model = self.model();
        if (&last.provider, &last.model) != (&model.provider, &model.id) {
            return;
        }
        let has_call = last.blocks().iter().any(|block| block.name.is_some());
        if last.stop_reason == Some(StopReason::Length) {
            let delivers = has_call || !last.text().trim().is_empty();
            self.meet_length(last.usage, delivers).await;
        } else if is_overflow(last.error_id) {
            self.meet_overflow().await;
        }
    }

    /// What follows if it has tried to compact.
    async fn meet_length(&self, usage: Usage, delivers: bool) -> Option<Next> {
        let compacts = self.world.release.has(COMPACTS_AFTER_LENGTH) || self.is_nearly_full(usage);
        if !compacts && delivers {
            let (model, tokens) = (self.model(), usage.output);
            self.warn(&format!(
                "Response hit the {model} output limit ({tokens} tokens) and was truncated."
            ));
        } else if !self.world.toggles.get().compaction {
            self.session.borrow_mut().forget_answer();
        } else if compacts {
            self.session.borrow_mut().step_back_from_answer();
            return Some(self.compact(CompactionReason::Incomplete, usage).await);
        }
        None
    }

    async fn meet_overflow(&self) -> Next {
        if !self.world.toggles.get().compaction {
            self.session.borrow_mut().forget_answer();
        }
        self.compact(CompactionReason::Overflow, Usage::default())
            .await
    }

    /// Tells the model to go on, with no event and no entry. Only the opening words are omp's.
    fn nudge(&self, words: &str) {
        let text = format!("<system-injection>\n{words}\n</system-injection>");
        let message = Message::from(Prompt::developer(&text, self.world.clock.peek_ms()));
        self.session.borrow_mut().add_unsaved(&message);
    }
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
