//! `ompkit scenarios --from`: a scenario that plays a conversation again.
//!
//! The input is a stranger's file. So every call that could touch the machine gets an outcome, which
//! stages it; the scenario never has `run`, `writes` or `[files]`; and flags and commands are carried
//! over only from lists of harmless ones. What is left out is a comment.

mod acp;
mod background;
mod calls;
mod children;
mod failure;
mod faults;
mod launch;
mod models;
mod replies;
mod runs;
mod steps;
mod toml_text;

use std::collections::BTreeSet;

use fake_omp::shared::mask::Masker;
use fake_omp::shared::scenario::{self, Scenario};
use fake_omp::timeline::{Item, Timeline};
use serde_json::{Value, json};

use launch::RecordedLaunch;
use models::Models;

/// The limits on a text that are tried in turn, until the scenario is small enough to be read.
const TEXT_LIMITS: [usize; 4] = [1 << 20, 16 << 10, 2 << 10, 200];

/// What a scenario in TOML may have.
const MAX_BYTES: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it holds no prompt, no reply of the model and no command that can be played")]
    Empty,
    #[error("it would be over the limit of 4 MiB, even with its texts cut; convert a part of it")]
    TooLong,
    #[error("the result would not load, which is a bug of ompkit's: {0}")]
    Invalid(#[from] scenario::Error),
}

/// The scenario so far. Each table is a JSON object, with its comments under [`toml_text::NOTES`].
struct ScenarioDraft {
    text_limit: usize,
    /// What could not be carried over, for the head of the file.
    left_out: Vec<String>,
    models: Models,
    settings: Value,
    replies: Vec<Value>,
    children: Vec<Value>,
    bash: Vec<Value>,
    runs: Vec<Value>,
    fault: Value,
    host: Value,
}

/// The text of a scenario for these calls, which were read with their texts whole and masked.
pub fn scenario(timelines: &[Timeline]) -> Result<String, Error> {
    let launches = launch::split(timelines);
    for text_limit in TEXT_LIMITS {
        let draft = ScenarioDraft::of(timelines, &launches, text_limit);
        if draft.runs.is_empty() {
            return Err(Error::Empty);
        }
        let text = toml_text::document(&draft.into_table(timelines));
        if text.len() <= MAX_BYTES {
            Scenario::parse("the scenario", &text)?;
            return Ok(text);
        }
    }
    Err(Error::TooLong)
}

impl ScenarioDraft {
    fn of(timelines: &[Timeline], launches: &[RecordedLaunch], text_limit: usize) -> Self {
        let mut draft = Self {
            text_limit,
            left_out: Vec::new(),
            models: Models::default(),
            settings: json!({}),
            replies: Vec::new(),
            children: Vec::new(),
            bash: Vec::new(),
            runs: Vec::new(),
            fault: json!({}),
            host: json!({}),
        };
        // A launch that resumes nothing starts at the first reply.
        let has_threads = launches.iter().skip(1).any(|launch| !launch.resumes);
        let (mut number, mut all_faults) = (0, Vec::new());
        for (place, launch) in launches.iter().enumerate() {
            let is_refused_resume = launch.timeline.is_marked("resume-refused") && number > 0;
            if launch.never_began() && launches.len() > 1 && !is_refused_resume {
                draft.leave_out("a call in which omp ended before its first frame");
                continue;
            }
            let mut turns = replies::turns(&mut draft, &launch.rows, None);
            let paces = background::pace(&mut turns, &launch.rows);
            let fault = faults::of(&mut draft, launch, &mut turns);
            let Some(run) = runs::of(&mut draft, launch, &mut turns, &fault) else {
                continue;
            };
            children::add(&mut draft, launch, &paces);
            draft.runs.push(run);
            all_faults.push(fault);
            let mut replies = replies::tables(turns);
            number += usize::from(!replies.is_empty());
            if has_threads {
                replies
                    .iter_mut()
                    .for_each(|it| toml_text::put_first(it, "when", json!({"launch": number})));
            }
            if has_threads || place + 1 == launches.len() {
                replies::repeat_last(&mut replies);
            }
            draft.replies.extend(replies);
        }
        faults::settle(&mut draft, all_faults);
        timelines.iter().for_each(|it| draft.note_strangers(it));
        draft
    }

    fn leave_out(&mut self, what: impl Into<String>) {
        let what = what.into();
        if !self.left_out.contains(&what) {
            self.left_out.push(what);
        }
    }

    /// A text of the conversation, cut if the scenario has no room for it.
    fn text(&mut self, text: &str) -> Value {
        if text.len() > self.text_limit {
            let limit = self.text_limit;
            self.leave_out(format!("the end of each text of more than {limit} bytes"));
        }
        text[..text.floor_char_boundary(self.text_limit)].into()
    }

    /// Notes the rows that no key of a scenario stands for.
    fn note_strangers(&mut self, timeline: &Timeline) {
        let mut unknown = BTreeSet::new();
        for row in &timeline.rows {
            match &row.item {
                Item::Reply(_) | Item::Prompt(_) if row.is_abandoned => {
                    self.leave_out("the branches that the user left; this is the active one");
                }
                Item::Prompt(prompt) if prompt.attachments > 0 => {
                    self.leave_out("the images and files attached to a prompt");
                }
                Item::Unknown { kind, .. } => _ = unknown.insert(kind.as_str()),
                Item::Event(event) if !row.is_abandoned => match (event.label, &*event.kind) {
                    ("mention", _) => {
                        self.leave_out("the files that a prompt mentions; add them under [files]")
                    }
                    ("side call", _) => {
                        self.leave_out("omp's side calls to a model, and their tokens")
                    }
                    ("rule", _) => self.leave_out("a stream rule, and the reply that it aborted"),
                    ("shell", _) => self.leave_out("a command that the user ran in the session"),
                    ("message", "async-result" | "developer" | "thinking-loop-redirect") => {}
                    ("message" | "error" | "stdin", kind) => {
                        self.leave_out(format!("a message of the type {kind}"))
                    }
                    (_, "notify") => self.leave_out("an extension's notices"),
                    (_, "compaction" | "branch_summary") => {
                        self.leave_out(
                            "a summary of the thread, and the point at which omp made it",
                        );
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        if !unknown.is_empty() {
            let kinds = unknown.into_iter().collect::<Vec<_>>().join(", ");
            self.leave_out(format!(
                "what this release of ompkit does not know: {kinds}"
            ));
        }
    }

    fn into_table(self, timelines: &[Timeline]) -> Value {
        let first = &timelines[0];
        let name = std::path::Path::new(&first.name)
            .file_name()
            .unwrap_or_default();
        let source = match timelines.len() {
            1 => format!("{}: {}", name.display(), first.description()),
            calls => format!("{calls} calls, the first in {}", first.description()),
        };
        let mut notes: Vec<_> = self
            .left_out
            .iter()
            .map(|it| format!("Not carried over: {it}."))
            .collect();
        if self.fault != json!({}) || self.host != json!({}) {
            notes.push(
                "Only the fake plays [fault] and [host]. Remove them to try real omp.".into(),
            );
        }
        let mut table = json!({
            toml_text::NOTES: notes,
            "source": Masker::default().command_line(&source),
        });
        self.models.describe(&mut table);
        let rest = [
            ("settings", self.settings),
            ("reply", self.replies.into()),
            ("child", self.children.into()),
            ("bash", self.bash.into()),
            ("run", self.runs.into()),
            ("fault", self.fault),
            ("host", self.host),
        ];
        for (key, value) in rest {
            if value != json!({}) && value != json!([]) {
                table[key] = value;
            }
        }
        table
    }
}

/// Adds to the list under `key`, which is made if need be.
fn push(table: &mut Value, key: &str, item: impl Into<Value>) {
    match &mut table[key] {
        Value::Array(items) => items.push(item.into()),
        absent => *absent = json!([item.into()]),
    }
}

fn remove(table: &mut Value, key: &str) {
    if let Some(fields) = table.as_object_mut() {
        fields.shift_remove(key);
    }
}

fn comment(table: &mut Value, text: impl Into<String>) {
    push(table, toml_text::NOTES, text.into());
}
