//! What has been learnt from a stream so far, in terms that every kind shares, and the verdict on it.

use std::collections::VecDeque;

use serde_json::Value;

use super::outcome::{Advice, AgentOutput, Progress, Status, Usage, WarningKind};
use super::seat::is_safe_id;
use super::stop_reason::StopReason;

/// The most that is kept of each thing offered beside the answer: the whole message, the earlier
/// ones, an unfinished one.
pub(super) const MAX_ASIDE_BYTES: usize = 1 << 20;
const MAX_EARLIER_REPLIES: usize = 32;
const MAX_ADVICE: usize = 64;
const MAX_NOTICES: usize = 8;
const MAX_QUOTE_CHARS: usize = 120;

/// What the stream has shown of omp's advisor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum Advisor {
    #[default]
    Unseen,
    /// There is one, and it has not finished with the latest reply.
    Reviewing,
    Yielded,
}

/// The text of one assistant message.
#[derive(Debug)]
pub(super) struct Reply {
    /// Its last block that is not blank.
    pub(super) text: String,
    /// More of the answer may be in the rest of the message.
    pub(super) split: bool,
    /// All of it, if that is more than `text` and within [`MAX_ASIDE_BYTES`].
    pub(super) whole: Option<String>,
    /// The model marked `text` as a remark on its work.
    pub(super) commentary: bool,
}

impl Reply {
    pub(super) fn of(text: impl Into<String>) -> Option<Self> {
        let text = text.into();
        (!is_blank(&text)).then_some(Self {
            text,
            split: false,
            whole: None,
            commentary: false,
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Findings {
    /// The fields that need no verdict are filled in as they are found.
    pub(super) output: AgentOutput,
    pub(super) progress: Progress,
    /// The agent has begun something and not finished it.
    pub(super) open: bool,
    /// The agent has said that it is done, and has begun nothing since.
    pub(super) done: bool,
    pub(super) work_pending: bool,
    /// How the last finished message ended.
    pub(super) ending: Option<StopReason>,
    /// How the agent itself cut the work short, if it did.
    pub(super) cut_short: Option<String>,
    pub(super) advisor: Advisor,
    /// The agent's word for `ending`, if that had to be guessed.
    unknown_ending: Option<String>,
    reply: Option<Reply>,
    earlier: VecDeque<String>,
    earlier_bytes: usize,
    /// A message before `reply` was already a finished answer.
    superseded: bool,
    /// A message without text came after `reply`.
    stale: bool,
    failed_attempts: u64,
    saw_session: bool,
    notices: usize,
}

impl Findings {
    /// Only the first id counts.
    pub(super) fn session(&mut self, id: &str) {
        if std::mem::replace(&mut self.saw_session, true) {
            return;
        }
        if is_safe_id(id) {
            self.progress.session = Some(id.to_owned());
        } else {
            let problem = format!("{} is no id that is safe to resume", quote(id));
            self.output.warn(WarningKind::BadSessionId, problem);
        }
    }

    pub(super) fn saw_session(&self) -> bool {
        self.saw_session
    }

    /// A new prompt has come, which no text so far answers. The counts go on.
    pub(super) fn next_prompt(&mut self) {
        self.superseded |= std::mem::take(&mut self.output.replied);
        self.retire_reply();
        (self.ending, self.unknown_ending) = (None, None);
    }

    /// Forgets all that belongs to the turn so far.
    pub(super) fn next_turn(&mut self) {
        *self = Self {
            progress: std::mem::take(&mut self.progress),
            advisor: self.advisor,
            saw_session: self.saw_session,
            ..Self::default()
        };
    }

    /// An assistant message has ended.
    pub(super) fn message(&mut self, reply: Option<Reply>, ending: StopReason) {
        self.stale = reply.is_none();
        if let Some(reply) = reply {
            self.superseded |= self.output.replied;
            self.output.replied =
                matches!(ending, StopReason::Stop | StopReason::Length) && !reply.commentary;
            self.retire_reply();
            self.reply = Some(reply);
        }
        if let Some(StopReason::Error(_)) = self.ending.replace(ending) {
            self.failed_attempts += 1;
        }
        self.open = false;
        self.unknown_ending = None;
    }

    /// An assistant message has ended, with a word that this kind of agent is not known to use.
    /// `reason` is the error that came with it.
    pub(super) fn message_of_unknown_ending(
        &mut self,
        reply: Option<Reply>,
        word: &str,
        reason: Option<&str>,
    ) {
        self.message(reply, StopReason::guess(word, reason));
        self.unknown_ending = Some(quote(word));
    }

    pub(super) fn advise(&mut self, advice: Advice) {
        let notes = &mut self.output.advice;
        notes.push(advice);
        if notes.len() > MAX_ADVICE {
            let minor = notes.iter().position(|note| note.severity != "blocker");
            notes.remove(minor.unwrap_or(0));
        }
    }

    /// The turn has ended well, which makes its last note the answer.
    pub(super) fn settle(&mut self) {
        self.output.replied = self.reply.is_some();
        self.ending = Some(StopReason::Stop);
        (self.open, self.done) = (false, true);
    }

    /// Makes way for a new reply. Done before that is decoded, two long ones are never held at once.
    pub(super) fn retire_reply(&mut self) {
        let Some(reply) = self.reply.take() else {
            return;
        };
        let reply = reply.whole.unwrap_or(reply.text);
        if reply.len() > MAX_ASIDE_BYTES {
            return;
        }
        self.earlier_bytes += reply.len();
        self.earlier.push_back(reply);
        while self.earlier.len() > MAX_EARLIER_REPLIES || self.earlier_bytes > MAX_ASIDE_BYTES {
            self.earlier_bytes -= self.earlier.pop_front().map_or(0, |oldest| oldest.len());
        }
    }

    /// Adds the usage of one request to the model.
    pub(super) fn request(&mut self, used: Usage) {
        let context = used
            .input
            .saturating_add(used.cache_read)
            .saturating_add(used.cache_write);
        self.output.usage.get_or_insert_default().add(Usage {
            // A request that failed reports zeros.
            context: (context > 0).then_some(context),
            ..used
        });
    }

    pub(super) fn tool(&mut self, activity: String) {
        self.progress.tool_calls += 1;
        self.progress.activity = activity;
    }

    pub(super) fn notice(&mut self, message: &str) {
        if self.notices < MAX_NOTICES {
            self.notices += 1;
            self.output.warn(WarningKind::Notice, message);
        }
    }

    /// The result as far as the stream can tell. How the process ended may still overrule it.
    pub(super) fn verdict(mut self) -> AgentOutput {
        let status = match &self.ending {
            Some(StopReason::Error(_)) => Status::Failed,
            _ if self.open => Status::Incomplete,
            Some(StopReason::Length) => Status::Truncated,
            _ if self.cut_short.is_some() => Status::CutShort,
            _ if self.reply.is_none() => Status::Empty,
            Some(StopReason::ToolUse) => Status::EndedOnTool,
            Some(StopReason::Stop) | None => Status::Complete,
        };
        self.output.set_status(status);
        self.add_doubts(status);
        let mut output = self.output;
        output.session = self.progress.session;
        output.earlier = self.earlier.into();
        if let Some(StopReason::Error(reason)) = self.ending {
            output.error = reason;
        } else if status == Status::CutShort {
            output.error = self.cut_short;
        }
        if let Some(reply) = self.reply {
            output.text = reply.text;
            output.message = reply.whole;
        }
        output
    }

    /// A stream cannot tell a note from a verdict, so whatever speaks against the text is said.
    fn add_doubts(&mut self, status: Status) {
        let reply = self.reply.as_ref();
        let wordless = reply.is_some_and(|reply| !reply.text.contains(char::is_alphanumeric));
        let doubts = [
            (
                status == Status::EndedOnTool,
                WarningKind::EndedOnTool,
                "the turn ended on a tool call, so the text may be a note and not the answer",
            ),
            (
                self.work_pending,
                WarningKind::WorkPending,
                "the agent ended its turn with work still pending, such as a job or a subagent",
            ),
            (
                reply.is_some_and(|reply| reply.split),
                WarningKind::SplitAnswer,
                "the text is only one part of its message",
            ),
            (
                self.superseded || wordless && !self.earlier.is_empty(),
                WarningKind::LaterReply,
                "the text follows another reply, which may be the real answer",
            ),
            (
                self.stale && status == Status::Complete,
                WarningKind::BlankReply,
                "the last message has no text, so the text is from an earlier one",
            ),
            (
                reply.is_some_and(|reply| reply.commentary) && status.is_usable(),
                WarningKind::Commentary,
                "the text's phase is `commentary`, so the model did not mean it as its final answer",
            ),
        ];
        for (_, kind, message) in doubts.into_iter().filter(|(applies, ..)| *applies) {
            self.output.warn(kind, message);
        }
        if let Some(word) = self.unknown_ending.as_ref().filter(|_| !self.open) {
            let message = format!(
                "the last message ended with {word}, which ompkit does not know and took as `{status}`"
            );
            self.output.warn(WarningKind::UnknownEnding, message);
        }
        if self.failed_attempts > 0 {
            let failed = count(self.failed_attempts, "attempt");
            let message = format!("{failed} failed before the last one");
            self.output.warn(WarningKind::Retried, message);
        }
    }
}

/// A count of tokens. JavaScript has only floats, so one may come with a fraction.
pub(super) fn tokens(count: &Value) -> u64 {
    count.as_f64().unwrap_or(0.0) as u64
}

pub(super) fn is_blank(text: &str) -> bool {
    text.chars().all(char::is_whitespace)
}

/// The start of someone else's text, in quotes and with its control characters spelt out.
pub(super) fn quote(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTE_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
