//! A subagent's side: working on an assignment until it yields.

use std::rc::Rc;

use super::{Agent, RunTrigger};
use crate::omp::message::{Assistant, Prompt, Usage};
use crate::shared::json::{Json, object};
use crate::shared::release::{CHILD_ERROR_MODEL, Release};

/// How often omp tells a subagent that has stopped to call `yield`.
const YIELD_REMINDERS: u32 = 3;
const REMINDER: &str =
    "<system-reminder>\nLast turn had no tool call. Call `yield` to finish.\n</system-reminder>";
const CANCELLED: &str = "Cancelled by caller";
const NO_YIELD: &str = "SYSTEM WARNING: Subagent exited without calling yield.";

/// What a subagent has done so far.
#[derive(Default)]
pub(super) struct Work {
    usage: Usage,
    /// The text of its replies.
    said: String,
    /// Why the latest request failed.
    error: Option<String>,
    pub(super) yielded: Option<Yield>,
}

/// What a subagent handed in.
pub(super) enum Yield {
    Data(Json),
    GaveUp(String),
}

/// What came of an assignment.
#[derive(Debug, Clone, Default)]
pub(crate) struct ChildResult {
    pub(crate) output: String,
    pub(crate) exit_code: u8,
    /// Why it was aborted, if it was.
    pub(crate) abort_reason: Option<String>,
    /// It was aborted because its parent was.
    pub(crate) is_with_parent: bool,
    pub(crate) error: Option<String>,
    pub(crate) usage: Usage,
}

impl ChildResult {
    pub(super) fn cancelled() -> Self {
        Self {
            exit_code: 1,
            abort_reason: Some(CANCELLED.into()),
            ..Self::default()
        }
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.abort_reason.as_deref() == Some(CANCELLED)
    }

    pub(crate) fn aborted(&self) -> bool {
        self.abort_reason.is_some()
    }
}

impl Work {
    pub(super) fn count(&mut self, release: &Release, answer: &Assistant) {
        self.usage = self.usage.plus(answer.usage);
        self.said.extend(answer.texts());
        let model = release.has(CHILD_ERROR_MODEL).then_some(&answer.model);
        self.error = answer.error_message().map(|error| match model {
            Some(model) => format!("[{model}] {error}"),
            None => error.into(),
        });
    }

    pub(super) fn has_yielded(&self) -> bool {
        self.yielded.is_some()
    }

    fn conclude(self, interrupted: bool) -> ChildResult {
        let mut result = ChildResult::default();
        match self.yielded {
            Some(Yield::Data(data)) => result.output = format!("{data:#}"),
            Some(Yield::GaveUp(error)) => {
                let output = Json::from(object! {"aborted": true, "error": &error});
                result.output = format!("{output:#}");
                result.abort_reason = Some(error);
            }
            None if interrupted => {
                result = ChildResult::cancelled();
                result.output = self.said;
            }
            None if self.error.is_none() && self.said.is_empty() => {
                (result.output, result.exit_code) = (NO_YIELD.into(), 1);
            }
            None => (result.output, result.exit_code) = (self.said, self.error.is_some().into()),
        }
        ChildResult {
            error: self.error,
            usage: self.usage,
            ..result
        }
    }
}

/// Runs a subagent on a prompt until it yields, fails, is stopped or ignores every reminder.
pub(super) async fn work_on(agent: &Rc<Agent>, text: &str) -> ChildResult {
    let now = || agent.world.clock.now_ms();
    agent.activity.idle().await;
    agent.work.take();
    let prompt = Prompt::assignment(text, now());
    agent.run(vec![prompt.into()], RunTrigger::Prompt).await;
    let mut reminders = 0..YIELD_REMINDERS;
    while owes_a_yield(agent) {
        if agent.jobs.outstanding() {
            await_jobs(agent).await;
        } else if reminders.next().is_some() {
            agent.activity.idle().await;
            let reminder = Prompt::reminder(REMINDER, now());
            agent.run(vec![reminder.into()], RunTrigger::Prompt).await;
        } else {
            break;
        }
    }
    let is_interrupted = agent.activity.interrupted().is_some();
    agent.work.take().conclude(is_interrupted)
}

fn owes_a_yield(agent: &Agent) -> bool {
    let work = agent.work.borrow();
    work.yielded.is_none() && work.error.is_none() && agent.activity.interrupted().is_none()
}

/// Waits for this subagent's own jobs, and lets it hear their results.
async fn await_jobs(agent: &Rc<Agent>) {
    let finished = agent.jobs.finished();
    if agent.activity.wait_between_runs(finished).await {
        agent.activity.idle().await;
        agent.resume().await;
    }
}
