//! omp: `omp -p --mode=json`, which prints one event a line.

#[cfg(test)]
mod equivalence;
mod skim;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::HashSet;

use ompkit_protocol::json::mend;

use super::findings::{Ending, Findings, MAX_ASIDE_BYTES};
use super::outcome::WarningKind;
use super::plan::{Access, Turn};
use wire::{Event, Message};

/// How many messages of one run are told from their repeats.
const MAX_REMEMBERED_MESSAGES: usize = 100_000;
const MAX_MENTIONED_FILES: usize = 1000;

pub(super) fn arguments(turn: &mut Turn) {
    // `--auto-approve` opens writes as well as reads, so a read-only seat rests on its prompt and a
    // disposable worktree. Leaving it out protects nothing, since omp 18.2.3 approves everything by
    // default. Only taking the tools away does.
    turn.args(["-p", "--mode=json", "--auto-approve"]);
    turn.option("--model", turn.model);
    if turn.invocation.access == Access::EnforcedReadOnly {
        turn.args(["--tools", "read,grep,glob"]);
    }
    turn.option("--resume", turn.resume);
}

/// The state that spans omp's events.
#[derive(Debug, Default)]
pub(super) struct Stream {
    /// Each message comes up to three times: in `message_end`, `turn_end` and `agent_end`.
    seen: HashSet<u64>,
    last: Option<u64>,
    /// The text deltas of the open message.
    partial: Vec<u8>,
    /// An id from a `session` event that had other text before it on its line.
    salvaged_session: Option<String>,
    /// There was a `message` entry, as omp's saved sessions have under the same first line.
    transcript: bool,
}

impl Stream {
    /// Parses a line in full, and says whether it was one of omp's.
    pub(super) fn event(&mut self, line: &[u8], found: &mut Findings) -> serde_json::Result<bool> {
        parse(line, |event| self.apply(event, found))
    }

    /// Looks for an event behind text that a plugin printed with no line feed. The text could as
    /// well be quoting one, so it counts only where it fills a gap.
    pub(super) fn salvage(&mut self, line: &[u8], found: &mut Findings) {
        let Some(start) = memchr::memmem::find(&line[1..], br#"{"type":""#) else {
            return;
        };
        let _ = parse(&line[1 + start..], |event| match &*event.r#type.text() {
            "session" if self.salvaged_session.is_none() => {
                self.salvaged_session = event.id.string().map(Into::into);
            }
            "message_end" if found.open => _ = self.apply(event, found),
            _ => {}
        });
    }

    pub(super) fn finish(self, found: &mut Findings) {
        if let Some(id) = &self.salvaged_session {
            found.session(id);
        }
        let output = &mut found.output;
        if found.open && !self.partial.is_empty() {
            output.partial = Some(String::from_utf8_lossy(&self.partial).into_owned());
        }
        if self.transcript && self.last.is_none() {
            let message =
                "this is a session that omp saved, not the output of `omp -p --mode=json`";
            output.warn(WarningKind::NotAStream, message);
        }
        if !output.files.is_empty() {
            let files = output.files.join(", ");
            let message = format!("an @path in the prompt sent these files to the model: {files}");
            output.warn(WarningKind::FileMention, message);
        }
    }

    fn apply(&mut self, event: &Event, found: &mut Findings) -> bool {
        let message = event.message.get();
        let assistant = message.filter(|message| message.is_assistant());
        match &*event.r#type.text() {
            "session" => {
                if let (false, Some(id)) = (found.saw_session(), event.id.string()) {
                    found.session(&id);
                    found.output.cwd = event.cwd.string().map(|cwd| cwd.into_owned().into());
                }
            }
            "agent_start" => {
                self.seen.clear();
                self.seen.extend(self.last);
                (found.done, found.work_pending) = (false, false);
            }
            "turn_start" => begin(found, "waiting for the model"),
            "auto_retry_start" => begin(found, "retrying after an error"),
            "auto_compaction_start" => begin(found, "compacting the conversation"),
            // Its content is whatever had arrived by then, under a `stopReason` that means nothing.
            "message_start" if assistant.is_some() => {
                begin(found, "replying");
                found.open = true;
                self.partial.clear();
            }
            "message_update" => {
                if let Some(delta) = event.text_delta() {
                    self.delta(delta.as_bytes(), found);
                }
            }
            "message_end" => match (assistant, message) {
                (Some(message), _) => self.end(message, message.fingerprint(), found),
                (None, Some(message)) => {
                    let files = &mut found.output.files;
                    files.extend(
                        message
                            .mentioned_files()
                            .take(MAX_MENTIONED_FILES - files.len()),
                    );
                }
                (None, None) => {}
            },
            "turn_end" => {
                if let Some(message) = assistant {
                    let print = message.fingerprint();
                    if self.last != Some(print) {
                        self.end(message, print, found);
                    }
                }
            }
            "agent_end" => self.agent_end(event, found),
            "tool_execution_start" => {
                found.done = false;
                found.tool(match event.intent.string() {
                    Some(intent) => format!("{}: {intent}", event.tool_name.text()),
                    None => event.tool_name.text().into_owned(),
                });
            }
            "notice" => {
                if let (false, Some(text)) = (event.level.is("info"), event.message.string()) {
                    found.notice(text);
                }
            }
            "message" if assistant.is_some() => self.transcript = true,
            "message_start" | "tool_execution_update" | "tool_execution_end" => {}
            // A later omp will have events of its own, but they do not show that this is omp.
            _ => {
                return event.r#type.string().is_some()
                    && (found.saw_session() || self.last.is_some());
            }
        }
        true
    }

    /// It holds only the messages since the last `agent_start`, and they have usually been seen.
    fn agent_end(&mut self, event: &Event, found: &mut Findings) {
        let mut news = false;
        for message in event
            .messages
            .iter()
            .filter(|message| message.is_assistant())
        {
            let print = message.fingerprint();
            if !self.seen.contains(&print) {
                news = true;
                self.end(message, print, found);
            } else if news {
                // It is later than the one that had been missed, so it keeps the last word.
                self.last = Some(print);
                message.tell(found);
            }
        }
        found.work_pending = event.is_terminal.is_false();
        found.done = !found.work_pending;
    }

    fn end(&mut self, message: &Message, print: u64, found: &mut Findings) {
        self.last = Some(print);
        if self.seen.len() < MAX_REMEMBERED_MESSAGES {
            self.seen.insert(print);
        }
        self.partial = Vec::new();
        if let Some(used) = message.usage() {
            found.request(used);
        }
        found.done = false;
        message.tell(found);
    }

    fn wants_deltas(&self, found: &Findings) -> bool {
        found.open && self.partial.len() < MAX_ASIDE_BYTES
    }

    fn delta(&mut self, text: &[u8], found: &Findings) {
        if self.wants_deltas(found) {
            let room = MAX_ASIDE_BYTES - self.partial.len();
            self.partial
                .extend_from_slice(&text[..text.len().min(room)]);
        }
    }
}

fn begin(found: &mut Findings, activity: &str) {
    found.done = false;
    activity.clone_into(&mut found.progress.activity);
}

/// Gives the event on `line` to `then`. The line is copied only if it has to be mended.
fn parse<T>(line: &[u8], then: impl FnOnce(&Event) -> T) -> serde_json::Result<T> {
    match serde_json::from_slice(line) {
        Ok(event) => Ok(then(&event)),
        Err(_) => serde_json::from_str(&mend(line)).map(|event| then(&event)),
    }
}

impl Message<'_> {
    fn tell(&self, found: &mut Findings) {
        if self.has_text() {
            found.retire_reply();
        }
        found.message(self.reply(), self.ending());
    }

    fn ending(&self) -> Ending {
        match &*self.stop_reason.text() {
            "toolUse" => Ending::ToolUse,
            "length" => Ending::Length,
            "error" | "aborted" => Ending::Error(self.error_message.string().map(Into::into)),
            _ => Ending::Stop,
        }
    }
}
