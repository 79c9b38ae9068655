//! What an agent reports while it runs. As JSON, these are the lines of `omp -p --mode=json`.

use std::ops::Not;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::omp::message::{Assistant, Block, Message, ToolOutput};
use crate::shared::json::{self, Json, Object};

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[serde(rename_all_fields = "camelCase")]
pub(crate) enum Event<'a> {
    AdvisorCostChanged,
    AgentStart,
    AgentEnd {
        messages: &'a [Message],
        is_terminal: bool,
        /// The agent's turn is over, though background work may wake it again.
        #[serde(skip_serializing_if = "Option::is_none")]
        yielded: Option<bool>,
        #[serde(skip_serializing_if = "Not::not")]
        awaiting_async_work: bool,
    },
    TurnStart,
    TurnEnd {
        message: &'a Assistant,
        tool_results: &'a [Message],
    },
    MessageStart {
        message: &'a Message,
    },
    MessageUpdate {
        assistant_message_event: MessageStep<'a>,
        /// The message so far.
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<&'a Assistant>,
    },
    MessageEnd {
        message: &'a Message,
    },
    ToolExecutionStart {
        #[serde(flatten)]
        call: CallName<'a>,
        args: &'a Object,
        #[serde(skip_serializing_if = "Json::is_undefined")]
        intent: &'a Json,
    },
    ToolStreamUpdate {
        #[serde(flatten)]
        call: CallName<'a>,
        update: &'a Object,
    },
    ToolExecutionUpdate {
        #[serde(flatten)]
        call: CallName<'a>,
        args: &'a Object,
        partial_result: &'a ToolOutput,
    },
    ToolExecutionEnd {
        #[serde(flatten)]
        call: CallName<'a>,
        result: CallResult<'a>,
        is_error: bool,
    },
    AutoRetryStart {
        attempt: u32,
        max_attempts: u32,
        #[serde(serialize_with = "json::number")]
        delay_ms: f64,
        error_message: &'a str,
        error_id: Option<u64>,
    },
    AutoRetryEnd {
        success: bool,
        attempt: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        final_error: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        retry_errors: Option<&'a [Object]>,
    },
    ModelChanged,
    ThinkingLevelChanged {
        #[serde(skip_serializing_if = "Json::is_undefined")]
        thinking_level: &'a Json,
        #[serde(skip_serializing_if = "Option::is_none")]
        configured: Option<&'a str>,
    },
    RetryFallbackApplied {
        from: &'a str,
        to: &'a str,
        role: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'a str>,
    },
    RetryFallbackSucceeded {
        model: &'a str,
        role: &'a str,
    },
    AutoCompactionStart {
        reason: CompactionReason,
        action: CompactionAction,
    },
    AutoCompactionEnd {
        action: CompactionAction,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<&'a Compaction>,
        aborted: bool,
        will_retry: bool,
        #[serde(skip_serializing_if = "Not::not")]
        skipped: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        error_message: Option<&'a str>,
    },
    Notice {
        level: &'a str,
        message: &'a str,
        source: &'a str,
    },
    TtsrTriggered {
        rules: &'a [Object],
    },
    TodoReminder {
        todos: &'a [Object],
        attempt: u32,
        max_attempts: u32,
    },
}

impl Event<'_> {
    /// The event without the two copies of the whole message that an update carries.
    pub(crate) fn without_snapshots(mut self) -> Self {
        if let Self::MessageUpdate {
            assistant_message_event: update,
            message,
        } = &mut self
        {
            (update.partial, *message) = (None, None);
        }
        self
    }

    /// Gives `send` the same event, without the `providerPayload` of any message in it.
    pub(crate) fn without_payloads(self, send: impl FnOnce(Event<'_>)) {
        let (one, assistant);
        let all: Vec<_>;
        let mut event = self;
        match &mut event {
            Event::MessageStart { message } | Event::MessageEnd { message } => {
                one = message.without_payload();
                *message = &one;
            }
            Event::TurnEnd { message, .. } => {
                assistant = message.without_payload();
                *message = assistant.as_ref().unwrap_or(message);
            }
            Event::AgentEnd { messages, .. } => {
                all = messages.iter().map(Message::without_payload).collect();
                *messages = &all;
            }
            _ => {}
        }
        send(event);
    }
}

/// One step in the growth of a block of an assistant message.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MessageStep<'a> {
    pub(crate) step: StreamStep<'a>,
    pub(crate) index: usize,
    pub(crate) block: &'a Block,
    /// The message so far.
    pub(crate) partial: Option<&'a Assistant>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum StreamStep<'a> {
    Start,
    Delta(&'a str),
    End,
}

impl Serialize for MessageStep<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let ([start, delta, end], text) = match self.block {
            Block::Text { text, .. } => (["text_start", "text_delta", "text_end"], Some(text)),
            Block::Thinking { thinking, .. } => (
                ["thinking_start", "thinking_delta", "thinking_end"],
                Some(thinking),
            ),
            Block::ToolCall(_) => (["toolcall_start", "toolcall_delta", "toolcall_end"], None),
        };
        let kind = match self.step {
            StreamStep::Start => start,
            StreamStep::Delta(_) => delta,
            StreamStep::End => end,
        };
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("type", kind)?;
        map.serialize_entry("contentIndex", &self.index)?;
        match (self.step, text) {
            (StreamStep::Start, _) => {}
            (StreamStep::Delta(delta), _) => map.serialize_entry("delta", delta)?,
            (StreamStep::End, Some(text)) => map.serialize_entry("content", text)?,
            (StreamStep::End, None) => map.serialize_entry("toolCall", self.block)?,
        }
        if let Some(partial) = self.partial {
            map.serialize_entry("partial", partial)?;
        }
        map.end()
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallName<'a> {
    pub(crate) tool_call_id: &'a str,
    pub(crate) tool_name: &'a str,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallResult<'a> {
    #[serde(flatten)]
    pub(crate) output: &'a ToolOutput,
    /// The tool ran, and itself says that it failed.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) is_error: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) useless: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CompactionReason {
    Overflow,
    Incomplete,
    Threshold,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CompactionAction {
    Shake,
    Handoff,
    ContextFull,
}

/// What came of a compaction, in its event and in the transcript.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Compaction {
    pub(crate) summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) short_summary: Option<&'static str>,
    pub(crate) first_kept_entry_id: String,
    pub(crate) tokens_before: u64,
    pub(crate) details: Object,
}
