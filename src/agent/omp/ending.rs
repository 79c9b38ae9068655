//! Whether omp itself cut the work short. It exits 0 all the same, and no event says so.

use ompkit_protocol::aborts::NOTICES;

use super::wire::Message;

/// What came of the tool calls of the latest assistant message. A later variant outranks an earlier.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(super) enum ToolRound {
    #[default]
    Unanswered,
    Answered,
    /// A subagent has given its result, which is the one tool call that ends a run by design.
    Yielded,
    Aborted,
}

impl ToolRound {
    pub(super) fn of(message: &Message) -> Self {
        if !message.is_tool_result() {
            return Self::Unanswered;
        }
        if !message.is_error.is_true() {
            let yields = message.tool_name.is("yield");
            return if yields {
                Self::Yielded
            } else {
                Self::Answered
            };
        }
        let text = message.plain_text();
        let text = text.trim();
        let is_at_an_end = |words: &&str| text.starts_with(words) || text.ends_with(words);
        if NOTICES.iter().any(is_at_an_end) {
            Self::Aborted
        } else {
            Self::Answered
        }
    }
}

/// What has followed the latest assistant message.
#[derive(Debug, Default)]
pub(super) struct Ending {
    tools: ToolRound,
    /// omp has closed the run, or the session.
    pub(super) closed: bool,
    /// The end of the message's prose was taken for thinking.
    in_cut_out: bool,
}

impl Ending {
    pub(super) fn of(message: &Message) -> Self {
        Self {
            in_cut_out: message.ends_in_cut_out(),
            ..Self::default()
        }
    }

    pub(super) fn note(&mut self, tools: ToolRound) {
        self.tools = self.tools.max(tools);
    }

    /// For a message that calls tools. Left alone, omp always shows their results to the model.
    pub(super) fn cut_at_tools(&self) -> Option<&'static str> {
        match self.tools {
            ToolRound::Aborted => {
                Some("omp aborted a tool call and ended the run, as it does at --max-time")
            }
            ToolRound::Answered if self.closed => Some(
                "omp ended the run before the model saw a tool's result, as it does at --max-time",
            ),
            _ => None,
        }
    }

    /// For a message that calls none.
    pub(super) fn cut_in_reply(&self) -> Option<&'static str> {
        self.in_cut_out.then_some(
            "omp took the end of the reply for thinking, as it does after a `<think>` tag that is not closed",
        )
    }
}
