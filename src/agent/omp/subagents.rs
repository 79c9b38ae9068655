//! The subagents of a turn: how each ended, and whose result the model never got.

use super::details::{Details, reports};
use crate::agent::outcome::{AgentOutput, Subagent, SubagentStatus, Usage, WarningKind};

const MAX_SUBAGENTS: usize = 1000;
/// How many are named in warnings and errors.
const MAX_NAMED: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Subagents {
    all: Vec<Subagent>,
    usage: Option<Usage>,
    /// Those in the background whose result has not reached the model.
    awaited: Vec<String>,
}

impl Subagents {
    /// The result of a `task` call, which returns at once for subagents in the background.
    pub(super) fn task_result(&mut self, details: &Details) {
        for started in details.running() {
            if started.status == SubagentStatus::Unfinished && self.awaited.len() < MAX_SUBAGENTS {
                self.awaited.push(started.id.clone());
            }
            self.update(started);
        }
        details.finished().for_each(|news| self.received(news));
        if let Some(used) = details.usage() {
            self.usage.get_or_insert_default().add(used);
        }
    }

    /// The model has asked after its jobs.
    pub(super) fn job_list(&mut self, details: &Details) {
        for job in details.jobs() {
            if job.status != SubagentStatus::Unfinished {
                self.received(job);
            } else if self.awaited.contains(&job.id) {
                self.update(job);
            }
        }
    }

    /// omp has handed the model the results of jobs, in `text`.
    pub(super) fn delivery(&mut self, details: &Details, text: &str) {
        let jobs: Vec<Subagent> = details.jobs().collect();
        self.awaited
            .retain(|id| jobs.iter().all(|job| job.id != *id));
        // A command's output may quote a report.
        for report in reports(text).filter(|_| !jobs.is_empty()) {
            self.received(report);
        }
    }

    fn received(&mut self, news: Subagent) {
        self.awaited.retain(|id| *id != news.id);
        self.update(news);
    }

    /// Adds a subagent, or brings it up to date. News can be late, and each source knows only a part.
    pub(super) fn update(&mut self, news: Subagent) {
        let Some(known) = self.all.iter_mut().find(|known| known.id == news.id) else {
            if self.all.len() < MAX_SUBAGENTS {
                self.all.push(news);
            }
            return;
        };
        if news.status != SubagentStatus::Unfinished {
            let earlier = known.error.take().filter(|_| known.status == news.status);
            (known.status, known.error) = (news.status, earlier.or(news.error));
        }
        if news.usage.is_some() || news.tokens > known.tokens {
            (known.tokens, known.cost) = (news.tokens.or(known.tokens), news.cost);
        }
        known.usage = news.usage.or(known.usage);
        known.model = news.model.or(known.model.take());
    }

    /// What to say if the turn has ended while the model still waited for some.
    pub(super) fn abandoned(&self) -> Option<String> {
        let named = self.awaited[..self.awaited.len().min(MAX_NAMED)].join(", ");
        (!self.awaited.is_empty())
            .then(|| format!("the turn ended before a subagent's result came: {named}"))
    }

    pub(super) fn finish(self, output: &mut AgentOutput) {
        let mut failures = self.all.iter().filter_map(|subagent| {
            let ended = match subagent.status {
                SubagentStatus::Failed => "failed",
                SubagentStatus::Aborted => "was aborted",
                SubagentStatus::Unfinished | SubagentStatus::Completed => return None,
            };
            Some(match &subagent.error {
                Some(error) => format!("{} {ended}: {error}", subagent.id),
                None => format!("{} {ended}", subagent.id),
            })
        });
        for failure in failures.by_ref().take(MAX_NAMED) {
            output.warn(WarningKind::SubagentFailed, failure);
        }
        if let more @ 1.. = failures.count() {
            output.warn(WarningKind::SubagentFailed, format!("and {more} more"));
        }
        (output.subagents, output.subagent_usage) = (self.all, self.usage);
    }
}
