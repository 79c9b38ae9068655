//! The context: the messages that the model is sent, and that a client is shown.
//!
//! It is not the transcript. omp keeps a reply that it has retried in the transcript alone, and some
//! reminders and failures in the context alone.

use std::collections::HashMap;
use std::rc::Rc;

use super::record::{Stamp, message_line};
use super::{Record, SavedMessage, Session, TranscriptEntry};
use crate::omp::message::{Attribution, Custom, Message, Role};
use crate::omp::world::World;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::RECALLS_EVAL;

impl Session {
    /// After a compaction, what it has kept and all since.
    pub(crate) fn context(&self) -> &[TranscriptEntry] {
        &self.context
    }

    /// The last assistant message of the context.
    pub(crate) fn last_answer(&self) -> Option<SavedMessage> {
        Some(self.context[self.answer_place()?].message())
    }

    pub(crate) fn ends_with_answer(&self) -> bool {
        self.context.last().and_then(|last| last.role()) == Some(Role::Assistant)
    }

    /// Adds a message to the transcript and the context, and returns the id of its entry.
    pub(crate) fn add(&mut self, world: &World, message: &Message) -> String {
        let id = self.append(world, &Record::Message(message));
        self.context.push(match message.role() {
            // The transcript has a notice in another form.
            Role::Custom => context_only(&id, message),
            _ => self.entries[self.entries.len() - 1].clone(),
        });
        id
    }

    pub(crate) fn add_unsaved(&mut self, message: &Message) {
        self.context.push(context_only("", message));
    }

    /// Saves the context's last answer as a new entry, and returns its id.
    pub(crate) fn save_answer(&mut self, world: &World) -> String {
        let Some(place) = self.answer_place() else {
            return String::new();
        };
        let message: Json = self.context[place].whole_message();
        let id = self.push(world, Some(Role::Assistant), |stamp| {
            message_line(stamp, &message)
        });
        // An answer that results follow stays where it is, and so comes twice.
        if place + 1 == self.context.len() {
            self.context.pop();
        }
        self.context.extend(self.entries.last().cloned());
        id
    }

    /// Changes the context's last answer, and its entry if it has one.
    pub(crate) fn amend_answer(&mut self, change: impl Fn(&mut Object)) {
        if let Some(place) = self.answer_place() {
            self.context[place].amend(&change);
            let amended = &self.context[place];
            if let Some(entry) = self.entries.iter_mut().rfind(|it| it.id() == amended.id()) {
                *entry = amended.clone();
            }
        }
    }

    /// Changes a saved message. The file learns of it at a rewrite.
    pub(crate) fn amend(&mut self, id: &str, change: impl Fn(&mut Object)) {
        let lists = [&mut self.entries, &mut self.context].into_iter();
        let found = lists.filter_map(|list| list.iter_mut().rfind(|entry| entry.id() == id));
        found.for_each(|entry| entry.amend(&change));
    }

    /// Takes an answer out of the context, if that ends with one.
    pub(crate) fn forget_answer(&mut self) {
        self.context
            .pop_if(|last| last.role() == Some(Role::Assistant));
    }

    /// Lets the next entry follow the parent of the context's last answer, which stays in the file
    /// as a dead branch.
    pub(crate) fn step_back_from_answer(&mut self) {
        let answer = self.answer_place().map(|place| &self.context[place]);
        if let Some(parent) = answer.and_then(|entry| entry.fields().parent_id) {
            self.leaf = Some(parent);
        }
    }

    /// Takes an empty answer out of the transcript and the context, and notes that in its place.
    pub(crate) fn discard_answer(&mut self, world: &World, id: &str) {
        self.step_back_from_answer();
        self.forget_answer();
        self.entries.pop_if(|last| last.id() == id);
        let saved = self.written.entries;
        self.written.entries = saved.map(|count| count.min(self.entries.len()));
        let details = object! {"kind": "discarded-entry-branch", "discardedEntryId": id};
        let from = self.leaf.as_deref().unwrap_or("root");
        let fields = object! {"fromId": from, "summary": "", "details": details};
        self.append(world, &Record::Fields("branch_summary", fields));
        self.rewrite();
    }

    /// The branch that ends with the entry of this id.
    pub(super) fn path_to(&self, id: Option<&str>) -> Vec<&TranscriptEntry> {
        let mut unvisited: HashMap<_, _> = self.entries.iter().map(|it| (it.id(), it)).collect();
        let (mut path, mut next) = (Vec::new(), id.map(String::from));
        while let Some(entry) = next.and_then(|id| unvisited.remove(&*id)) {
            next = entry.fields().parent_id;
            path.push(entry);
        }
        path.reverse();
        path
    }

    /// The active branch, from the first entry that the latest compaction has kept.
    pub(crate) fn since_compaction(&self) -> Vec<&TranscriptEntry> {
        let mut path = self.path_to(self.leaf.as_deref());
        let mut notes = path.iter().rev().filter(|entry| entry.role().is_none());
        let kept = notes.find_map(|entry| entry.fields().first_kept_entry_id);
        let start = kept.and_then(|id| path.iter().position(|entry| entry.id() == id));
        path.split_off(start.unwrap_or(0))
    }

    /// omp builds the context anew as it opens or compacts a session, without the replies that failed.
    pub(crate) fn rebuild_context(&mut self) {
        let mut has_failed = false;
        let stays = |entry: &&TranscriptEntry| {
            has_failed = match entry.role() {
                None => return false,
                // The results of its calls stay.
                Some(Role::Assistant) if entry.is_recovered_failure() => {
                    has_failed = false;
                    return false;
                }
                Some(Role::ToolResult) => has_failed,
                Some(Role::Assistant) => !entry.is_good_answer(),
                Some(_) => false,
            };
            !has_failed
        };
        let context = self.since_compaction().into_iter().filter(stays);
        self.context = context.cloned().collect();
    }

    /// Each time that omp builds the context it adds a note, if `eval` was ever called.
    pub(crate) fn recall_eval(&mut self, world: &World) {
        let is_eval = |entry: &&TranscriptEntry| {
            entry.role() == Some(Role::ToolResult) && entry.line().contains(r#""toolName":"eval""#)
        };
        if world.release.has(RECALLS_EVAL) && self.path_to(self.leaf.as_deref()).iter().any(is_eval)
        {
            self.add_unsaved(&Message::Custom(Rc::new(Custom {
                custom_type: "eval-state-context",
                content:
                    "<system-reminder>\nEval runtime state is kept by the host.\n</system-reminder>"
                        .into(),
                display: false,
                attribution: Attribution::Agent,
                details: None,
                timestamp: world.clock.peek_ms(),
            })));
        }
    }

    fn answer_place(&self) -> Option<usize> {
        self.context
            .iter()
            .rposition(|entry| entry.role() == Some(Role::Assistant))
    }
}

fn context_only(id: &str, message: &Message) -> TranscriptEntry {
    let stamp = Stamp {
        id,
        parent_id: None,
        timestamp: "",
    };
    TranscriptEntry::new(id, Some(message.role()), &message_line(&stamp, message))
}
