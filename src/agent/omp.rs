//! omp: `omp -p --mode=json`, which prints one event a line.

mod asides;
#[cfg(test)]
mod cuts;
mod deltas;
mod details;
mod ending;
#[cfg(test)]
mod equivalence;
mod rpc;
mod saved;
mod setup;
mod skim;
mod subagents;
#[cfg(test)]
mod tests;
mod trouble;
mod waits;
mod wire;

use std::collections::HashSet;

use ompkit_protocol::json::mend;

use super::findings::{Advisor, Findings};
use super::plan::{Access, PlanBuilder};
use super::stop_reason::StopReason;
use asides::Asides;
use deltas::PartialText;
use ending::{Ending, ToolRound};
use rpc::RpcLog;
use saved::SavedSession;
pub(super) use setup::{session_folder, working_folder};
use skim::Repeats;
pub(super) use trouble::warn_of_trouble;
pub(super) use waits::Waits;
use wire::{Event, Message};

/// How many messages of one run are told from their repeats.
const MAX_REMEMBERED_MESSAGES: usize = 100_000;

pub(super) const READING_TOOLS: &str = "read,grep,glob";

pub(super) fn arguments(builder: &mut PlanBuilder) {
    // `--auto-approve` opens writes as well as reads, so a read-only seat rests on its prompt and a
    // disposable worktree. Leaving it out protects nothing, since omp 18.2.3 approves everything by
    // default. Only taking the tools away does.
    builder.args(["-p", "--mode=json", "--auto-approve"]);
    builder.option("--model", builder.model);
    if builder.invocation.access == Access::EnforcedReadOnly {
        builder.args(["--tools", READING_TOOLS]);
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
    run: Run,
    ending: Ending,
    partial: PartialText,
    /// An id from a `session` event that had other text before it on its line.
    salvaged_session: Option<String>,
    asides: Asides,
    /// The input's entries, if it is a saved session and not a stream.
    saved: SavedSession,
    rpc: RpcLog,
}

/// Where the stream is in a run, which is what lies between `agent_start` and `agent_end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
enum Run {
    #[default]
    Outside,
    /// It has no assistant message yet, and omp was idle before it.
    Opening,
    /// The same for a run that goes on with earlier work, as after a failed attempt.
    Resuming,
    Underway,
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
        let start: Vec<u8> = line
            .iter()
            .copied()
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
        if self.rpc.detected {
            self.finish_rpc_log(found);
        }
        found.output.partial = self.partial.text().filter(|_| found.open);
        found.open |= self.expects_reply && (self.last.is_some() || self.rpc.detected);
        found.cut_short = self.cut_short(found);
        self.asides.finish(found);
    }

    fn cut_short(&self, found: &Findings) -> Option<String> {
        // omp ends a run for good only when no subagent is left to wake it.
        let abandoned = || self.asides.subagents.abandoned().filter(|_| !found.done);
        match found.ending {
            Some(StopReason::ToolUse) => self.ending.cut_at_tools().map(Into::into),
            Some(StopReason::Stop) => self
                .ending
                .cut_in_reply()
                .map(Into::into)
                .or_else(abandoned),
            _ => None,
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
                self.rpc.detected |= !event.message_id.is_null() && !found.saw_session();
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
            "tool_execution_update" => self.asides.tool_update(event),
            "tool_execution_end" => self.asides.tool_end(event),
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
            // Print mode begins with a header, and there such a line is a plugin's.
            kind if rpc::FRAMES.contains(&kind) && !found.saw_session() => {
                let read = parse_as(line, |json| {
                    serde_json::from_str(json).map(|frame| self.rpc_frame(&frame, found))
                });
                return read.is_ok();
            }
            _ if event.is_saved_entry() && self.last.is_none() => {
                self.saved.add(event, line);
                return message.is_some() || found.saw_session();
            }
            // A later omp will have events of its own, but they do not show that this is omp.
            _ => {
                return event.r#type.string().is_some()
                    && (found.saw_session() || self.last.is_some() || self.rpc.detected);
            }
        }
        true
    }

    fn start_run(&mut self, found: &mut Findings) {
        self.seen.clear();
        self.seen.extend(self.last);
        self.repeats.clear();
        self.expects_reply = true;
        self.run = match self.run {
            Run::Outside | Run::Opening => Run::Opening,
            Run::Resuming | Run::Underway => Run::Resuming,
        };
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
        } else if message.is_from_user() {
            self.user_message(message, found);
        } else {
            self.ending.note(ToolRound::of(message));
            self.asides.mention(message, found);
            self.asides.message(message, found);
        }
    }

    fn user_message(&mut self, message: &Message, found: &mut Findings) {
        self.rpc.undelivered -= 1;
        let begins_turn = match self.run {
            Run::Opening => true,
            Run::Resuming => message.is_prompt(),
            // An RPC client's follow-up is delivered within the run.
            Run::Outside | Run::Underway => message.is_prompt() && self.rpc.detected,
        };
        if begins_turn {
            self.next_prompt(found);
            self.expects_reply = true;
        }
    }

    /// No earlier text answers this prompt. An RPC log is read for its last turn alone, while one
    /// call in print mode is accounted for as a whole, however many prompts it was given.
    fn next_prompt(&mut self, found: &mut Findings) {
        self.rpc.next_turn();
        if found.ending.is_none() && !found.open {
            return;
        }
        self.partial.clear();
        self.ending = Ending::default();
        if self.rpc.detected {
            found.next_turn();
            self.asides.next_turn();
        } else {
            found.next_prompt();
        }
    }

    /// It holds only the messages since the last `agent_start`, and they have usually been seen.
    fn agent_end(&mut self, event: &Event, found: &mut Findings) {
        let messages = event.messages.iter().as_slice();
        // A client can have omp leave out the events of single messages.
        let is_new = |message: &Message| {
            message.is_assistant() && !self.seen.contains(&message.fingerprint())
        };
        let prompt = messages.iter().rposition(Message::is_prompt).filter(|&at| {
            self.rpc.detected && self.run != Run::Underway && messages[at..].iter().any(is_new)
        });
        if prompt.is_some() {
            self.next_prompt(found);
        }
        let (mut news, mut follows_last) = (false, false);
        for message in &messages[prompt.unwrap_or(0)..] {
            if !message.is_assistant() {
                if follows_last {
                    self.ending.note(ToolRound::of(message));
                }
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
            follows_last = self.last == Some(print);
        }
        let work_pending = event.is_terminal.is_false() || event.awaiting_async_work.is_true();
        self.end_run(work_pending, found);
    }

    fn end_run(&mut self, work_pending: bool, found: &mut Findings) {
        self.expects_reply = false;
        self.ending.closed = true;
        self.run = Run::Outside;
        self.rpc.undelivered = 0;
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
        self.run = Run::Underway;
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
            self.asides.shortening = message.shortening();
        }
        self.ending = Ending::of(message);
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

/// Gives the event on `line` to `then`.
fn parse<T>(line: &[u8], mut then: impl FnMut(&Event) -> T) -> serde_json::Result<T> {
    parse_as(line, |json| Ok(then(&serde_json::from_str(json)?)))
}

/// Has `read` parse the line, which is copied only if it has to be mended.
fn parse_as<T>(
    line: &[u8],
    mut read: impl FnMut(&str) -> serde_json::Result<T>,
) -> serde_json::Result<T> {
    match str::from_utf8(line).map(&mut read) {
        Ok(Ok(value)) => Ok(value),
        _ => read(&mend(line)),
    }
}
