//! What an agent reports while it runs. As JSON, these are the lines of `omp -p --mode=json`.

use std::ops::Not;

use serde::Serialize;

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
        assistant_message_event: Update<'a>,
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
    /// The same, without the two copies of the whole message that an update carries.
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

/// One step in the growth of an assistant message.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Update<'a> {
    #[serde(flatten)]
    pub(crate) step: Step<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) partial: Option<&'a Assistant>,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[serde(rename_all_fields = "camelCase")]
pub(crate) enum Step<'a> {
    TextStart {
        content_index: usize,
    },
    TextDelta {
        content_index: usize,
        delta: &'a str,
    },
    TextEnd {
        content_index: usize,
        content: &'a str,
    },
    ThinkingStart {
        content_index: usize,
    },
    ThinkingDelta {
        content_index: usize,
        delta: &'a str,
    },
    ThinkingEnd {
        content_index: usize,
        content: &'a str,
    },
    ToolcallStart {
        content_index: usize,
    },
    ToolcallDelta {
        content_index: usize,
        delta: &'a str,
    },
    ToolcallEnd {
        content_index: usize,
        tool_call: &'a Block,
    },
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
