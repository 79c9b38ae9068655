//! The `details` of messages about subagents, jobs and advice, read as loosely as events.

use serde::Deserialize;

use super::wire::{MAX_NOTE_BYTES, Tokens, name, start_of};
use crate::agent::borrowed_json::{AnyShape, Raw};
use crate::agent::outcome::{Advice, Subagent, SubagentStatus, Usage};

const MAX_ERROR_BYTES: usize = 1 << 10;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Details<'a> {
    usage: AnyShape<'a, Tokens<'a>>,
    results: AnyShape<'a, Task<'a>>,
    progress: AnyShape<'a, Task<'a>>,
    jobs: AnyShape<'a, Job<'a>>,
    /// Where `read` and `write` have theirs, for a `proc://` address.
    proc: AnyShape<'a, Jobs<'a>>,
    notes: AnyShape<'a, Note<'a>>,
}

/// The result or the progress of one subagent.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Task<'a> {
    id: Raw<'a>,
    status: Raw<'a>,
    exit_code: Raw<'a>,
    aborted: Raw<'a>,
    error: Raw<'a>,
    abort_reason: Raw<'a>,
    stderr: Raw<'a>,
    resolved_model: Raw<'a>,
    tokens: Raw<'a>,
    cost: Raw<'a>,
    usage: AnyShape<'a, Tokens<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Jobs<'a> {
    jobs: AnyShape<'a, Job<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Job<'a> {
    id: Raw<'a>,
    job_id: Raw<'a>,
    /// The subagent's id, which differs from the job's if that was taken.
    agent_url_id: Raw<'a>,
    r#type: Raw<'a>,
    status: Raw<'a>,
    resolved_model: Raw<'a>,
    error_text: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Note<'a> {
    note: Raw<'a>,
    severity: Raw<'a>,
    advisor: Raw<'a>,
}

impl Task<'_> {
    /// omp counts from zero and never updates a saved entry, so a zero here is no count.
    pub(super) fn progress(&self) -> Subagent {
        let tokens = self.tokens.number().filter(|&tokens| tokens > 0.0);
        Subagent {
            id: name(&self.id.text()),
            status: status(&self.status.text()),
            model: self.resolved_model.string().as_deref().map(name),
            tokens: tokens.map(|tokens| tokens as u64),
            cost: tokens.and(self.cost.number()),
            ..Subagent::default()
        }
    }

    fn result(&self) -> Subagent {
        let failed = self.exit_code.number().is_some_and(|code| code != 0.0);
        let status = if self.aborted.is_true() {
            SubagentStatus::Aborted
        } else if failed || !self.error.is_blank() {
            SubagentStatus::Failed
        } else {
            SubagentStatus::Completed
        };
        let mut reasons = [self.abort_reason, self.error, self.stderr].into_iter();
        let usage = self.usage.get().map(Tokens::usage);
        Subagent {
            status,
            error: reasons.find_map(|text| reason(status, &text.text())),
            tokens: self.tokens.number().map(|tokens| tokens as u64),
            cost: usage.and_then(|usage| usage.cost).or(self.cost.number()),
            usage,
            ..self.progress()
        }
    }
}

impl Job<'_> {
    fn subagent(&self) -> Subagent {
        let mut ids = [self.agent_url_id, self.id, self.job_id].into_iter();
        let (status, text) = (status(&self.status.text()), self.error_text.text());
        let reported = reports(&text).next().and_then(|report| report.error);
        Subagent {
            id: name(&ids.find_map(Raw::string).unwrap_or_default()),
            status,
            error: reported.or_else(|| reason(status, &text)),
            model: self.resolved_model.string().as_deref().map(name),
            ..Subagent::default()
        }
    }
}

/// Progress, jobs and reports each have words of their own, such as `failed (exit 1)`.
fn status(words: &str) -> SubagentStatus {
    match words {
        "completed" => SubagentStatus::Completed,
        "aborted" | "cancelled" => SubagentStatus::Aborted,
        _ if words.contains("failed") => SubagentStatus::Failed,
        _ => SubagentStatus::Unfinished,
    }
}

fn reason(status: SubagentStatus, text: &str) -> Option<String> {
    let went_wrong = matches!(status, SubagentStatus::Failed | SubagentStatus::Aborted);
    let text = text.trim();
    (went_wrong && !text.is_empty()).then(|| start_of(text, MAX_ERROR_BYTES))
}

/// The `<task-result>` elements of a text for the model. A delivery says nowhere else how its
/// subagents ended.
pub(super) fn reports(text: &str) -> impl Iterator<Item = Subagent> {
    text.split("</task-result>").filter_map(|piece| {
        let (_, element) = piece.split_once("<task-result")?;
        let (tag, body) = element.split_once('>')?;
        let status = status(between(tag, r#" status=""#, "\"")?);
        let mut reasons = ["abort-reason", "error", "output"]
            .into_iter()
            .filter_map(|part| between(body, &format!("<{part}>"), &format!("</{part}>")));
        Some(Subagent {
            id: name(between(tag, r#" id=""#, "\"")?),
            status,
            error: reasons.find_map(|text| reason(status, text)),
            ..Subagent::default()
        })
    })
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

impl<'a> Details<'a> {
    pub(super) fn of(details: Raw<'a>) -> Self {
        match serde_json::from_str(details.json()) {
            Ok(AnyShape::One(details)) => details,
            _ => Self::default(),
        }
    }

    /// Those that have finished, with their usage.
    pub(super) fn finished(&self) -> impl Iterator<Item = Subagent> {
        self.results.iter().map(Task::result)
    }

    /// The progress of each, which has the only count of one in the background.
    pub(super) fn running(&self) -> impl Iterator<Item = Subagent> {
        self.progress.iter().map(Task::progress)
    }

    /// The background jobs that are subagents.
    pub(super) fn jobs(&self) -> impl Iterator<Item = Subagent> {
        let nested = self
            .proc
            .get()
            .into_iter()
            .flat_map(|proc| proc.jobs.iter());
        let all = self.jobs.iter().chain(nested);
        all.filter(|job| job.r#type.is("task")).map(Job::subagent)
    }

    /// What the subagents used together.
    pub(super) fn usage(&self) -> Option<Usage> {
        let each = self.results.iter().filter_map(|result| result.usage.get());
        self.usage.get().map(Tokens::usage).or_else(|| {
            each.map(Tokens::usage).reduce(|mut sum, more| {
                sum.add(more);
                sum
            })
        })
    }

    pub(super) fn advice(&self) -> impl Iterator<Item = Advice> {
        self.notes.iter().filter_map(|note| {
            Some(Advice {
                note: start_of(&note.note.string()?, MAX_NOTE_BYTES),
                // omp tells the advisor to leave it out for a nit.
                severity: name(note.severity.string().as_deref().unwrap_or("nit")),
                advisor: note.advisor.string().as_deref().map(name),
            })
        })
    }
}
