//! What a stream tells beside the answer: the model, advice, subagents, side calls and mentioned files.

use std::collections::HashSet;

use super::MAX_REMEMBERED_MESSAGES;
use super::details::Details;
use super::subagents::Subagents;
use super::wire::{Event, Message, hash, name};
use crate::agent::borrowed_json::Raw;
use crate::agent::findings::{Advisor, Findings};
use crate::agent::outcome::{Advice, SideCall, WarningKind};

const MAX_MENTIONED_FILES: usize = 1000;
const MAX_SIDE_CALLS: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Asides {
    /// Hashes of the messages about subagents and advice so far, since several events carry each.
    counted: HashSet<u64>,
    /// The model that was asked first.
    first_model: Option<String>,
    /// The model of the latest text, or without any, of the latest message.
    answering_model: Option<String>,
    has_text: bool,
    /// Why omp dropped the end of the latest text.
    pub(super) shortening: Option<&'static str>,
    pub(super) subagents: Subagents,
}

impl Asides {
    /// Forgets the turn so far, but not which messages have been counted: a run can span turns, and
    /// its `agent_end` repeats them all.
    pub(super) fn next_turn(&mut self) {
        *self = Self {
            counted: std::mem::take(&mut self.counted),
            ..Self::default()
        };
    }

    /// The model of an assistant message.
    pub(super) fn model(&mut self, model: Option<String>, has_text: bool) {
        if self.first_model.is_none() {
            self.first_model.clone_from(&model);
        }
        if has_text || !self.has_text {
            self.answering_model = model;
        }
        self.has_text |= has_text;
    }

    /// omp can give up on a model before that has a message.
    pub(super) fn fallback(&mut self, event: &Event) {
        if self.first_model.is_none() {
            self.first_model = event.from.string().as_deref().map(name);
        }
    }

    pub(super) fn mention(&self, message: &Message, found: &mut Findings) {
        let files = &mut found.output.files;
        let room = MAX_MENTIONED_FILES - files.len();
        files.extend(message.mentioned_files().take(room));
    }

    /// A message that is not the assistant's. It may be a repeat.
    pub(super) fn message(&mut self, message: &Message, found: &mut Findings) {
        if message.is_task_result() {
            self.task_result(message.tool_call_id, message.details);
        } else if message.is_delivery() || message.lists_jobs() {
            self.jobs(message);
        } else if message.is_advice() {
            let mut notes: Vec<Advice> = Details::of(message.details).advice().collect();
            if notes.is_empty() {
                notes.extend(message.as_advice());
            }
            self.advice(message.timestamp, notes, found);
        }
    }

    pub(super) fn side_call(&self, entry: &Message, found: &mut Findings) {
        let (output, Some(usage)) = (&mut found.output, entry.usage()) else {
            return;
        };
        output.side_usage.get_or_insert_default().add(usage);
        if output.side_calls.len() < MAX_SIDE_CALLS {
            output.side_calls.push(SideCall {
                purpose: name(&entry.purpose.text()),
                model: entry.model(),
                usage,
            });
        }
    }

    pub(super) fn tool_end(&mut self, event: &Event) {
        if let Some(result) = event.result.get().filter(|_| event.tool_name.is("task")) {
            self.task_result(event.tool_call_id, result.details);
        }
    }

    pub(super) fn tool_update(&mut self, event: &Event) {
        if let Some(result) = event
            .partial_result
            .get()
            .filter(|_| event.tool_name.is("task"))
        {
            Details::of(result.details)
                .running()
                .for_each(|news| self.subagents.update(news));
        }
    }

    fn advice(&mut self, time: Raw, notes: Vec<Advice>, found: &mut Findings) {
        if found.advisor == Advisor::Unseen {
            found.advisor = Advisor::Reviewing;
        }
        let texts: Vec<&str> = notes.iter().map(|advice| &*advice.note).collect();
        if self.is_new(hash((time.json(), texts))) {
            notes.into_iter().for_each(|advice| found.advise(advice));
        }
    }

    fn task_result(&mut self, call: Raw, details: Raw) {
        let details = Details::of(details);
        // Some providers give every call the same id, but no two subagents of a session share one.
        let subagents = details.running().chain(details.finished());
        let ids: Vec<String> = subagents.map(|subagent| subagent.id).collect();
        if self.is_new(hash((call.text(), ids))) {
            self.subagents.task_result(&details);
        }
    }

    fn jobs(&mut self, message: &Message) {
        let (details, text) = (Details::of(message.details), message.plain_text());
        if !self.is_new(hash((message.timestamp.json(), &text))) {
            return;
        }
        if message.is_delivery() {
            self.subagents.delivery(&details, &text);
        } else {
            self.subagents.job_list(&details);
        }
    }

    fn is_new(&mut self, key: u64) -> bool {
        if self.counted.len() == MAX_REMEMBERED_MESSAGES {
            self.counted.clear();
        }
        self.counted.insert(key)
    }

    pub(super) fn finish(self, found: &mut Findings) {
        let output = &mut found.output;
        if !output.files.is_empty() {
            let files = output.files.join(", ");
            let message = format!("an @path in the prompt sent these files to the model: {files}");
            output.warn(WarningKind::FileMention, message);
        }
        if let (Some(first), Some(last)) = (&self.first_model, &self.answering_model)
            && first != last
        {
            let message = format!("the turn began on {first}, and {last} took over");
            output.warn(WarningKind::ModelFallback, message);
        }
        output.model = self.answering_model;
        if let Some(why) = self.shortening {
            output.warn(WarningKind::Shortened, why);
        }
        self.subagents.finish(output);
        for advice in output.advice.clone() {
            let from = advice
                .advisor
                .map_or(String::new(), |name| format!(" from {name}"));
            let message = format!("{}{from}: {}", advice.severity, advice.note);
            output.warn(WarningKind::Advisor, message);
        }
    }
}
