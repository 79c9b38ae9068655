//! omp's messages. Fields stand in the order in which omp writes them.

use std::ops::Not;
use std::rc::Rc;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::shared::json::{self, Json, Object, object};
use crate::shared::scenario::Model;

/// The `customType` of the message that `/skill:NAME` gives.
pub(crate) const SKILL_PROMPT: &str = "skill-prompt";

/// One message of a conversation. A clone shares it.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Message {
    Prompt(Rc<Prompt>),
    Assistant(Rc<Assistant>),
    ToolResult(Rc<ToolResult>),
    Custom(Rc<Custom>),
    FileMention(Rc<FileMention>),
    /// A message that the engine keeps and never reads.
    Other(Rc<Object>),
}

impl Message {
    pub(crate) fn role(&self) -> Role {
        match self {
            Self::Prompt(prompt) => prompt.role,
            Self::Assistant(_) => Role::Assistant,
            Self::ToolResult(_) => Role::ToolResult,
            Self::Custom(_) => Role::Custom,
            Self::FileMention(_) => Role::FileMention,
            Self::Other(fields) if fields["role"] == "custom" => Role::Custom,
            Self::Other(_) => Role::Other,
        }
    }

    /// Whether it is a prompt, or the skill that a user has invoked in place of one.
    pub(crate) fn is_prompt(&self) -> bool {
        match self {
            Self::Other(fields) => fields["customType"] == SKILL_PROMPT,
            _ => matches!(self, Self::Prompt(_)),
        }
    }

    pub(crate) fn as_assistant(&self) -> Option<&Assistant> {
        let Self::Assistant(assistant) = self else {
            return None;
        };
        Some(assistant)
    }

    pub(crate) fn without_payload(&self) -> Self {
        match self.as_assistant().and_then(Assistant::without_payload) {
            Some(bare) => Self::Assistant(bare.into()),
            None => self.clone(),
        }
    }

    /// What the message tells the model, if it is a prompt, a notice or the files that a prompt names.
    pub(crate) fn told(&self) -> Vec<&str> {
        match self {
            Self::Prompt(prompt) => prompt.content[0].text().into_iter().collect(),
            Self::Custom(custom) => vec![&custom.content],
            Self::Other(skill) if self.is_prompt() => {
                skill["content"].as_str().into_iter().collect()
            }
            Self::FileMention(mention) => {
                let files = mention.files.iter();
                files.filter_map(|file| file["content"].as_str()).collect()
            }
            Self::Assistant(_) | Self::ToolResult(_) | Self::Other(_) => Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    User,
    Developer,
    Assistant,
    ToolResult,
    Custom,
    FileMention,
    /// Any role that the engine does not read.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Attribution {
    User,
    Agent,
}

/// A block of a prompt or of a tool's result.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Content {
    Text {
        text: String,
    },
    /// As a client gave it.
    #[serde(untagged)]
    Given(Json),
}

impl Content {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            Self::Given(block) => block["text"].as_str(),
        }
    }
}

/// Content that is one block of text.
pub(crate) fn text(text: impl Into<String>) -> Vec<Content> {
    vec![Content::Text { text: text.into() }]
}

/// What the user, another agent or omp itself says to the model.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Prompt {
    role: Role,
    content: Vec<Content>,
    #[serde(skip_serializing_if = "Not::not")]
    steering: bool,
    attribution: Attribution,
    timestamp: u64,
    #[serde(skip_serializing_if = "Not::not")]
    synthetic: bool,
}

impl Prompt {
    pub(crate) fn user(prompt: &str, timestamp: u64) -> Self {
        Self {
            role: Role::User,
            content: text(prompt),
            steering: false,
            attribution: Attribution::User,
            timestamp,
            synthetic: false,
        }
    }

    pub(crate) fn with_images(mut self, images: Vec<Json>) -> Self {
        self.content.extend(images.into_iter().map(Content::Given));
        self
    }

    /// A prompt that interrupts a tool loop.
    pub(crate) fn steering(prompt: &str, timestamp: u64) -> Self {
        Self {
            steering: true,
            ..Self::user(prompt, timestamp)
        }
    }

    /// A prompt from another agent.
    pub(crate) fn assignment(prompt: &str, timestamp: u64) -> Self {
        Self {
            attribution: Attribution::Agent,
            ..Self::user(prompt, timestamp)
        }
    }

    /// A prompt that omp adds to a run that is under way.
    pub(crate) fn developer(prompt: &str, timestamp: u64) -> Self {
        Self {
            role: Role::Developer,
            ..Self::assignment(prompt, timestamp)
        }
    }

    /// A prompt with which omp itself begins a run.
    pub(crate) fn reminder(prompt: &str, timestamp: u64) -> Self {
        Self {
            synthetic: true,
            ..Self::developer(prompt, timestamp)
        }
    }
}

impl From<Prompt> for Message {
    fn from(prompt: Prompt) -> Self {
        Self::Prompt(prompt.into())
    }
}

/// A reply of the model.
#[derive(Debug, Clone)]
pub(crate) struct Assistant {
    pub(crate) content: Vec<Block>,
    pub(crate) model: Rc<Model>,
    pub(crate) usage: Usage,
    pub(crate) stop_reason: StopReason,
    pub(crate) timestamp: u64,
    pub(crate) response_id: Option<String>,
    /// The reply in the provider's own form, for an API that wants it sent back.
    pub(crate) provider_payload: Option<Rc<Object>>,
    pub(crate) error: Option<Box<ErrorFields>>,
    /// omp threw the reply away and made this message in its place.
    pub(crate) discarded: bool,
    pub(crate) duration: Option<f64>,
    pub(crate) ttft: Option<f64>,
    pub(crate) completed_at: Option<u64>,
    /// How full the context was. Only the copy in a session has it.
    pub(crate) context_snapshot: Option<Object>,
}

/// What a failure adds to an assistant message.
#[derive(Debug, Clone, Default)]
pub(crate) struct ErrorFields {
    pub(crate) status: Option<u16>,
    pub(crate) id: Option<u64>,
    pub(crate) message: String,
    /// The request itself threw. omp then sets the id before the message, and otherwise after.
    pub(crate) thrown: bool,
    /// Anthropic's classifier stopped the reply.
    pub(crate) refusal: bool,
}

impl Assistant {
    /// An empty reply.
    pub(crate) fn new(model: Rc<Model>, timestamp: u64) -> Self {
        Self {
            content: Vec::new(),
            model,
            usage: Usage::default(),
            stop_reason: StopReason::Stop,
            timestamp,
            response_id: None,
            provider_payload: None,
            error: None,
            discarded: false,
            duration: None,
            ttft: None,
            completed_at: None,
            context_snapshot: None,
        }
    }

    /// A copy without `providerPayload`, if it has one.
    pub(crate) fn without_payload(&self) -> Option<Self> {
        self.provider_payload.is_some().then(|| Self {
            provider_payload: None,
            ..self.clone()
        })
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.content.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            Block::Thinking { .. } | Block::ToolCall(_) => None,
        })
    }

    /// Whether the reply has any text that a user would see.
    pub(crate) fn speaks(&self) -> bool {
        self.texts().any(|text| !text.trim().is_empty())
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(&**call),
            Block::Text { .. } | Block::Thinking { .. } => None,
        })
    }

    /// Whether the reply has text or a call.
    pub(crate) fn delivers(&self) -> bool {
        self.speaks() || self.calls().next().is_some()
    }

    /// Whether omp finds nothing in the reply to act on. Signed thinking counts, unless a call was promised.
    pub(crate) fn is_of_no_use(&self) -> bool {
        let is_signed = self.thoughts().any(|(_, it)| !it.trim().is_empty());
        !self.delivers() && (!is_signed || self.stop_reason == StopReason::ToolUse)
    }

    pub(crate) fn is_empty_error(&self) -> bool {
        let is_blank =
            |(text, signature): (&str, &str)| text.trim().is_empty() && signature.is_empty();
        self.stop_reason == StopReason::Error && !self.delivers() && self.thoughts().all(is_blank)
    }

    /// Whether omp answers its calls without carrying them out.
    pub(crate) fn skips_its_calls(&self) -> bool {
        !matches!(self.stop_reason, StopReason::Stop | StopReason::ToolUse)
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.refusal)
    }

    /// The text and the signature of each thinking block.
    fn thoughts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.content.iter().filter_map(|block| match block {
            Block::Thinking {
                thinking,
                thinking_signature,
            } => Some((
                thinking.as_str(),
                thinking_signature.as_deref().unwrap_or_default(),
            )),
            Block::Text { .. } | Block::ToolCall(_) => None,
        })
    }

    pub(crate) fn error_message(&self) -> Option<&str> {
        self.error.as_ref().map(|error| error.message.as_str())
    }
}

/// By hand, because the order of the keys depends on how the message failed.
impl Serialize for Assistant {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        fn optional<M: SerializeMap>(
            map: &mut M,
            key: &str,
            value: Option<impl Serialize>,
        ) -> Result<(), M::Error> {
            value.map_or(Ok(()), |value| map.serialize_entry(key, &value))
        }

        // Every field is named, so that the compiler asks where a new one goes.
        let Self {
            content,
            model,
            usage,
            stop_reason,
            timestamp,
            response_id,
            provider_payload,
            error,
            discarded,
            duration,
            ttft,
            completed_at,
            context_snapshot,
        } = self;
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("role", &Role::Assistant)?;
        map.serialize_entry("content", content)?;
        map.serialize_entry("api", model.api.as_str())?;
        map.serialize_entry("provider", &model.provider)?;
        map.serialize_entry("model", &model.id)?;
        map.serialize_entry("usage", usage)?;
        map.serialize_entry("stopReason", stop_reason)?;
        optional(&mut map, "timestamp", (!discarded).then_some(timestamp))?;
        optional(&mut map, "responseId", response_id.as_ref())?;
        optional(&mut map, "providerPayload", provider_payload.as_ref())?;
        if let Some(error) = error {
            let details = error.refusal.then(|| object! {"type": "refusal"});
            optional(&mut map, "stopDetails", details)?;
            optional(&mut map, "errorStatus", error.status)?;
            optional(&mut map, "errorId", error.id.filter(|_| error.thrown))?;
            map.serialize_entry("errorMessage", &error.message)?;
            optional(&mut map, "errorId", error.id.filter(|_| !error.thrown))?;
        }
        optional(&mut map, "timestamp", discarded.then_some(timestamp))?;
        optional(&mut map, "duration", *duration)?;
        optional(&mut map, "ttft", *ttft)?;
        optional(&mut map, "completedAt", *completed_at)?;
        optional(&mut map, "contextSnapshot", context_snapshot.as_ref())?;
        map.end()
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[serde(rename_all_fields = "camelCase")]
pub(crate) enum Block {
    Text {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        text_signature: Option<String>,
    },
    Thinking {
        thinking: String,
        /// Thinking from a tag in the text has none.
        #[serde(skip_serializing_if = "Option::is_none")]
        thinking_signature: Option<String>,
    },
    ToolCall(Box<ToolCall>),
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) partial_args: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stream_index: Option<usize>,
    #[serde(skip_serializing_if = "Json::is_undefined")]
    pub(crate) intent: Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum StopReason {
    Stop,
    Length,
    ToolUse,
    Error,
    Aborted,
}

impl StopReason {
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::Aborted)
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Usage {
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cache_read: u64,
    pub(crate) cache_write: u64,
    pub(crate) total_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reasoning_tokens: Option<u64>,
    pub(crate) cost: Cost,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cttl: Option<CacheLifetimes>,
}

/// The tokens written to Anthropic's cache, by how long they stay there.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CacheLifetimes {
    pub(crate) ephemeral5m: u64,
}

/// In dollars.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Cost {
    #[serde(serialize_with = "json::number")]
    pub(crate) input: f64,
    #[serde(serialize_with = "json::number")]
    pub(crate) output: f64,
    #[serde(serialize_with = "json::number")]
    pub(crate) cache_read: f64,
    #[serde(serialize_with = "json::number")]
    pub(crate) cache_write: f64,
    #[serde(serialize_with = "json::number")]
    pub(crate) total: f64,
}

impl Usage {
    /// The size of the request, cached or not.
    pub(crate) fn prompt_tokens(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    /// The sum of two, which in omp always has `reasoningTokens`.
    pub(crate) fn plus(self, other: Self) -> Self {
        let reasoning = [self, other].map(|usage| usage.reasoning_tokens.unwrap_or(0));
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            total_tokens: self.total_tokens.saturating_add(other.total_tokens),
            reasoning_tokens: Some(reasoning[0].saturating_add(reasoning[1])),
            cost: Cost {
                input: self.cost.input + other.cost.input,
                output: self.cost.output + other.cost.output,
                cache_read: self.cost.cache_read + other.cost.cache_read,
                cache_write: self.cost.cache_write + other.cost.cache_write,
                total: self.cost.total + other.cost.total,
            },
            cttl: None,
        }
    }
}

/// What a tool gives back, in the end or on the way.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct ToolOutput {
    pub(crate) content: Vec<Content>,
    #[serde(skip_serializing_if = "Json::is_undefined")]
    pub(crate) details: Json,
}

impl ToolOutput {
    pub(crate) fn new(said: impl Into<String>, details: Object) -> Self {
        let (content, details) = (text(said), details.into());
        Self { content, details }
    }
}

#[derive(Debug, Serialize)]
#[serde(tag = "role", rename = "toolResult", rename_all = "camelCase")]
pub(crate) struct ToolResult {
    pub(crate) tool_call_id: String,
    pub(crate) tool_name: String,
    #[serde(flatten)]
    pub(crate) output: ToolOutput,
    pub(crate) is_error: bool,
    /// The result tells the model nothing, so compaction may drop it.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) useless: bool,
    pub(crate) timestamp: u64,
}

/// A notice from omp to the model.
#[derive(Debug, Serialize)]
#[serde(tag = "role", rename = "custom", rename_all = "camelCase")]
pub(crate) struct Custom {
    pub(crate) custom_type: &'static str,
    pub(crate) content: String,
    pub(crate) display: bool,
    pub(crate) attribution: Attribution,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) details: Option<Object>,
    pub(crate) timestamp: u64,
}

/// The files that a prompt names with `@`.
#[derive(Debug, Serialize)]
#[serde(tag = "role", rename = "fileMention")]
pub(crate) struct FileMention {
    pub(crate) files: Vec<Object>,
    pub(crate) timestamp: u64,
}
