//! omp: `omp -p --mode=json`, which prints one event a line.

mod asides;
#[cfg(test)]
mod cuts;
mod deltas;
mod details;
#[cfg(test)]
mod equivalence;
mod saved;
mod skim;
#[cfg(test)]
mod tests;
mod waits;
mod wire;

use std::collections::HashSet;

use ompkit_protocol::json::mend;

use super::findings::{Advisor, Findings};
use super::outcome::WarningKind;
use super::plan::{Access, PlanBuilder};
use super::reader::MAX_LINE_BYTES;
use super::stop_reason::StopReason;
use asides::Asides;
use deltas::PartialText;
use saved::SavedSession;
use skim::Repeats;
pub(super) use waits::Waits;
use wire::{Event, Message};

/// How many messages of one run are told from their repeats.
const MAX_REMEMBERED_MESSAGES: usize = 100_000;

pub(super) fn arguments(builder: &mut PlanBuilder) {
    // `--auto-approve` opens writes as well as reads, so a read-only seat rests on its prompt and a
    // disposable worktree. Leaving it out protects nothing, since omp 18.2.3 approves everything by
    // default. Only taking the tools away does.
    builder.args(["-p", "--mode=json", "--auto-approve"]);
    builder.option("--model", builder.model);
    if builder.invocation.access == Access::EnforcedReadOnly {
        builder.args(["--tools", "read,grep,glob"]);
    }
    builder.option("--resume", builder.resume);
}

/// The state that spans omp's events.
#[derive(Debug, Default)]
pub(super) struct Stream {
    /// Each message comes up to three times: in `message_end`, `turn_end` and `agent_end`.
    seen: HashSet<u64>,
    last: Option<u64>,
    repeats: Repeats,
    /// omp is about to ask the model again, so its last message is not its last word.
    expects_reply: bool,
    partial: PartialText,
    /// An id from a `session` event that had other text before it on its line.
    salvaged_session: Option<String>,
    asides: Asides,
    /// The input's entries, if it is a saved session and not a stream.
    saved: SavedSession,
}

impl Stream {
    /// Parses a line in full, and says whether it was one of omp's.
    pub(super) fn event(&mut self, line: &[u8], found: &mut Findings) -> serde_json::Result<bool> {
        parse(line, |event| self.apply(event, line, found))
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
            "message_end" if found.open => _ = self.apply(event, line, found),
            _ => {}
        });
    }

    /// A line stops in the middle of an event. If that may have begun a reply, the text so far is no
    /// answer. A cut in what only closes or repeats a message costs nothing.
    pub(super) fn cut(&mut self, line: &[u8], found: &Findings) {
        let start: Vec<u8> = (line.iter().copied())
            .filter(|byte| !byte.is_ascii_whitespace())
            .take(200)
            .collect();
        let is = |event: &str| start.starts_with(event.as_bytes());
        let may_be = |event: &str| is(event) || event.as_bytes().starts_with(&start);
        let opening = [
            r#"{"type":"agent_start""#,
            r#"{"type":"turn_start""#,
            r#"{"type":"message_start","message":{"role":"assistant""#,
            r#"{"type":"message_end","message":{"role":"assistant""#,
            r#"{"type":"message_update""#,
            r#"{"type":"message","#,
        ];
        let closing = [r#"{"type":"turn_end""#, r#"{"type":"agent_end""#];
        let type_is_hidden = !may_be(r#"{"type":""#);
        let may_open = type_is_hidden || opening.into_iter().any(may_be);
        let may_close = type_is_hidden || closing.into_iter().any(may_be);
        // Where it could be either, a reply is due after a tool call and not after an answer.
        let reply_is_due = found.ending == Some(StopReason::ToolUse);
        self.expects_reply |=
            opening.into_iter().any(is) || may_open && !found.done && (reply_is_due || !may_close);
    }

    pub(super) fn finish(mut self, found: &mut Findings) {
        if let Some(id) = &self.salvaged_session {
            found.session(id);
        }
        if self.last.is_none() && !self.saved.is_empty() {
            self.read_saved_turn(found);
        }
        found.output.partial = self.partial.text().filter(|_| found.open);
        found.open |= self.expects_reply && found.ending.is_some();
        self.asides.finish(found);
    }

    fn read_saved_turn(&mut self, found: &mut Findings) {
        let (saved, is_cut) = (std::mem::take(&mut self.saved), self.expects_reply);
        let turn = saved.last_turn();
        for line in turn.lines {
            // It has been parsed once already.
            let _ = parse(line, |entry| match entry.message.get() {
                Some(message) => self.message_end(message, found),
                None => self.asides.saved_advice(entry, found),
            });
        }
        found.open = is_cut || turn.has_prompt && found.ending.is_none();
        if turn.shortened {
            let limit = MAX_LINE_BYTES >> 20;
            let message = format!("only the last {limit} MiB of the session's messages were read");
            found.output.warn(WarningKind::LongLine, message);
        }
    }

    fn apply(&mut self, event: &Event, line: &[u8], found: &mut Findings) -> bool {
        let message = event.message.get();
        let assistant = message.filter(|message| message.is_assistant());
        match &*event.r#type.text() {
            "session" => {
                if let (false, Some(id)) = (found.saw_session(), event.id.string()) {
                    found.session(&id);
                    found.output.cwd = event.cwd.string().map(|cwd| cwd.into_owned().into());
                }
            }
            "agent_start" => self.start_run(found),
            "turn_start" => self.start_turn(found),
            "auto_retry_start" => begin(found, "retrying after an error"),
            "auto_compaction_start" | "manual_compaction_start" => {
                begin(found, "compacting the conversation")
            }
            // Its content is whatever had arrived by then, under a `stopReason` that means nothing.
            "message_start" if assistant.is_some() => self.start_reply(found),
            "message_update" => {
                if let Some(delta) = event.text_delta().filter(|_| found.open) {
                    self.partial.push(&delta);
                }
            }
            "message_end" => {
                if let Some(message) = message {
                    self.message_end(message, found);
                }
            }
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
            "tool_execution_update" => self.asides.tool_update(event, found),
            "tool_execution_end" => self.asides.tool_end(event, found),
            "retry_fallback_applied" => self.asides.fallback(event),
            "advisor_yielded" => found.advisor = Advisor::Yielded,
            "notice" => {
                if event.source.is("advisor") && found.advisor == Advisor::Unseen {
                    found.advisor = Advisor::Reviewing;
                }
                if let (false, Some(text)) = (event.level.is("info"), event.message.string()) {
                    found.notice(text);
                }
            }
            "message_start" => {}
            // The first line of a saved session.
            "title" if !found.saw_session() => {}
            _ if event.is_saved_entry() && self.last.is_none() => {
                self.saved.add(event, line);
                return message.is_some() || found.saw_session();
            }
            // A later omp will have events of its own, but they do not show that this is omp.
            _ => {
                return event.r#type.string().is_some()
                    && (found.saw_session() || self.last.is_some());
            }
        }
        true
    }

    fn start_run(&mut self, found: &mut Findings) {
        self.seen.clear();
        self.seen.extend(self.last);
        self.repeats.clear();
        self.expects_reply = true;
        (found.done, found.work_pending) = (false, false);
    }

    fn start_turn(&mut self, found: &mut Findings) {
        begin(found, "waiting for the model");
        self.expects_reply = true;
    }

    fn start_reply(&mut self, found: &mut Findings) {
        begin(found, "replying");
        found.open = true;
        self.partial.clear();
    }

    fn message_end(&mut self, message: &Message, found: &mut Findings) {
        if message.is_assistant() {
            self.end(message, message.fingerprint(), found);
        } else {
            self.asides.mention(message, found);
            self.asides.message(message, found);
        }
    }

    /// It holds only the messages since the last `agent_start`, and they have usually been seen.
    fn agent_end(&mut self, event: &Event, found: &mut Findings) {
        let mut news = false;
        for message in event.messages.iter() {
            if !message.is_assistant() {
                self.asides.message(message, found);
                continue;
            }
            let print = message.fingerprint();
            if !self.seen.contains(&print) {
                news = true;
                self.end(message, print, found);
            } else if news {
                // It is later than the one that had been missed, so it keeps the last word.
                self.last = Some(print);
                self.report(message, found);
            }
        }
        let work_pending = event.is_terminal.is_false() || event.awaiting_async_work.is_true();
        self.end_run(work_pending, found);
    }

    fn end_run(&mut self, work_pending: bool, found: &mut Findings) {
        self.expects_reply = false;
        if found.advisor == Advisor::Yielded {
            found.advisor = Advisor::Reviewing;
        }
        found.work_pending = work_pending;
        found.done = !found.work_pending;
    }

    fn end(&mut self, message: &Message, print: u64, found: &mut Findings) {
        self.last = Some(print);
        if self.seen.len() < MAX_REMEMBERED_MESSAGES {
            self.seen.insert(print);
        }
        self.partial.clear();
        self.expects_reply = false;
        if let Some(used) = message.usage() {
            found.request(used);
        }
        found.done = false;
        self.report(message, found);
    }

    /// Makes `message` the latest assistant message.
    fn report(&mut self, message: &Message, found: &mut Findings) {
        let has_text = message.has_text();
        if has_text {
            found.retire_reply();
        }
        self.asides.model(message.model(), has_text);
        let (reply, error) = (message.reply(), message.error_message.string());
        let ending = match message.stop_reason.string().as_deref() {
            Some("stop") => StopReason::Stop,
            None if message.stop_reason.is_null() => StopReason::Stop,
            Some("toolUse") => StopReason::ToolUse,
            Some("length") => StopReason::Length,
            Some("error" | "aborted") => StopReason::Error(error.map(Into::into)),
            word => {
                let word = word.unwrap_or(message.stop_reason.json());
                return found.message_of_unknown_ending(reply, word, error.as_deref());
            }
        };
        found.message(reply, ending);
    }
}

fn begin(found: &mut Findings, activity: &str) {
    found.done = false;
    activity.clone_into(&mut found.progress.activity);
}

/// Gives the event on `line` to `then`. The line is copied only if it has to be mended.
fn parse<T>(line: &[u8], then: impl FnOnce(&Event) -> T) -> serde_json::Result<T> {
    match str::from_utf8(line).map(serde_json::from_str) {
        Ok(Ok(event)) => Ok(then(&event)),
        _ => serde_json::from_str(&mend(line)).map(|event| then(&event)),
    }
}
