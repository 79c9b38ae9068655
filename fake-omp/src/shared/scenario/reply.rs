//! One reply of the model.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::forms::{InnerPath, OneOrMany, checked, one_or_many};
use super::when::{PromptOrTable, When, prompt_or_table};
use crate::shared::json::{self, Object};

/// One reply of the model. Its parts are sent in this order: `thinking`, `text`, `blocks`, `tool`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(rename = "Reply")]
#[non_exhaustive]
pub struct Reply {
    /// Use this reply only when the latest prompt contains this text, or these conditions hold.
    #[serde(deserialize_with = "prompt_or_table")]
    #[schemars(with = "Option<PromptOrTable>")]
    pub when: When,
    /// How often it is used: a number, or `true` for ever. Once if left out.
    pub repeat: Repeat,
    /// Reasoning.
    pub thinking: Option<Text>,
    /// The provider's signature on `thinking`. One is made up if left out. Not on `openai-completions`.
    pub signature: Option<String>,
    /// What the model says.
    pub text: Option<Text>,
    /// What `text` is for. Only on `openai-responses`.
    pub phase: Option<Phase>,
    /// Blocks in an order of your own.
    pub blocks: Vec<Block>,
    /// A tool call, or a list of them.
    #[serde(rename = "tool", deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Tool>")]
    pub tools: Vec<Tool>,
    /// Why the model stops. If left out, `tool_calls` after a call and otherwise `stop`.
    pub finish: Option<Finish>,
    /// An HTTP error in place of a reply. It fails one attempt, omp's hidden retries included.
    pub error: Option<HttpError>,
    /// The stream breaks after the last part, with no finish reason.
    pub cut: Option<Cut>,
    /// The tokens reported.
    pub usage: Usage,
    /// How long the model takes to begin.
    pub delay_ms: u64,
    /// A gate. The reply waits there, before its first tool call or its end, until it is opened.
    #[schemars(regex(pattern = "^[A-Za-z0-9_-]+$"))]
    pub hold: Option<String>,
}
checked!(Reply);

impl Reply {
    /// Its blocks, in the order in which they are sent.
    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let signature = self.signature.as_deref();
        self.thinking
            .iter()
            .map(move |text| Part::Thinking(text, signature))
            .chain(self.text.iter().map(|text| Part::Text(text, self.phase)))
            .chain(self.blocks.iter().filter_map(Block::part))
            .chain(self.tools.iter().map(Part::Tool))
    }

    /// Its tool calls.
    pub fn calls(&self) -> impl Iterator<Item = &Tool> {
        self.parts().filter_map(|part| match part {
            Part::Tool(call) => Some(call),
            _ => None,
        })
    }

    /// All of its text, joined.
    pub fn text(&self) -> String {
        self.parts()
            .filter_map(|part| match part {
                Part::Text(text, _) => Some(text.deltas().concat()),
                _ => None,
            })
            .collect()
    }

    /// The finish reason, given or implied.
    pub fn finish_reason(&self) -> Finish {
        let calls = self.calls().next().is_some();
        self.finish.unwrap_or(if calls {
            Finish::ToolCalls
        } else {
            Finish::Stop
        })
    }

    fn mistake(&self) -> Option<&'static str> {
        let streams = self.parts().next().is_some() || self.finish.is_some() || self.cut.is_some();
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        let is_bad_name = |gate: &str| gate.is_empty() || !gate.chars().all(plain);
        let status = self.error.as_ref().map(|error| error.status);
        if self.error.is_some() && streams {
            Some("a reply with `error` sends nothing else; use `cut` to fail after some text")
        } else if let Some(mistake) =
            misplaced(&self.text, self.phase, &self.thinking, &self.signature)
        {
            Some(mistake)
        } else if self.cut.is_some() && self.finish.is_some() {
            Some("a reply with `cut` never finishes; remove `cut` or `finish`")
        } else if self.hold.as_deref().is_some_and(is_bad_name) {
            Some("name the gate in `hold` with letters, digits, `-` and `_`")
        } else if status.is_some_and(|status| !(400..600).contains(&status)) {
            Some("the `status` of an error is from 400 to 599")
        } else {
            None
        }
    }
}

/// One block of a reply, as it is written in `blocks`. It has one of `text`, `thinking` and `tool`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(rename = "Block")]
pub struct Block {
    /// What the model says.
    text: Option<Text>,
    /// What `text` is for. Only on `openai-responses`.
    phase: Option<Phase>,
    /// Reasoning.
    thinking: Option<Text>,
    /// The provider's signature on `thinking`. One is made up if left out. Not on `openai-completions`.
    signature: Option<String>,
    /// A tool call.
    tool: Option<Box<Tool>>,
}
checked!(Block);

impl Block {
    fn part(&self) -> Option<Part<'_>> {
        let signature = self.signature.as_deref();
        self.text
            .as_ref()
            .map(|text| Part::Text(text, self.phase))
            .or(self
                .thinking
                .as_ref()
                .map(|text| Part::Thinking(text, signature)))
            .or(self.tool.as_deref().map(Part::Tool))
    }

    fn mistake(&self) -> Option<&'static str> {
        let kinds = [
            self.text.is_some(),
            self.thinking.is_some(),
            self.tool.is_some(),
        ];
        if kinds.into_iter().filter(|&given| given).count() != 1 {
            return Some("a block has exactly one of `text`, `thinking` and `tool`");
        }
        misplaced(&self.text, self.phase, &self.thinking, &self.signature)
    }
}

/// A `phase` or a `signature` with nothing beside it to describe.
fn misplaced(
    text: &Option<Text>,
    phase: Option<Phase>,
    thinking: &Option<Text>,
    signature: &Option<String>,
) -> Option<&'static str> {
    if phase.is_some() && text.is_none() {
        Some("`phase` goes beside the `text` that it describes")
    } else if signature.is_some() && thinking.is_none() {
        Some("`signature` goes beside the `thinking` that it signs")
    } else {
        None
    }
}

/// One block of a reply, however it was written.
#[derive(Debug, Clone, Copy)]
pub enum Part<'a> {
    /// What the model says, and what for.
    Text(&'a Text, Option<Phase>),
    /// Reasoning, and its signature if the scenario gives one.
    Thinking(&'a Text, Option<&'a str>),
    /// A tool call.
    Tool(&'a Tool),
}

/// What a text is for, in OpenAI's Responses API.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// A remark on the way.
    Commentary,
    /// The answer.
    FinalAnswer,
}

impl Phase {
    /// As the provider spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Commentary => "commentary",
            Self::FinalAnswer => "final_answer",
        }
    }
}

/// A string, or the list of deltas in which it arrives.
#[derive(Debug, Clone, JsonSchema)]
pub struct Text(#[schemars(with = "OneOrMany<String>")] Vec<String>);

impl Text {
    /// The pieces in which it arrives.
    pub fn deltas(&self) -> &[String] {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Deltas;

        impl<'de> Visitor<'de> for Deltas {
            type Value = Vec<String>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E>(self, text: &str) -> Result<Vec<String>, E> {
                Ok(vec![text.to_owned()])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<Vec<String>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(seq))
            }
        }

        deserializer.deserialize_any(Deltas).map(Self)
    }
}

/// How often a reply is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    /// This many times.
    Times(u64),
    /// It is never used up.
    Always,
}

impl Default for Repeat {
    fn default() -> Self {
        Self::Times(1)
    }
}

impl<'de> Deserialize<'de> for Repeat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(true) => Ok(Self::Always),
            Value::Bool(false) => Ok(Self::Times(1)),
            other => other
                .as_u64()
                .filter(|&times| times > 0)
                .map(Self::Times)
                .ok_or_else(|| de::Error::custom("`repeat` is `true` or a number from 1 up")),
        }
    }
}

impl JsonSchema for Repeat {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Repeat".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["boolean", "integer"], "minimum": 1})
    }
}

/// A tool call. With `result`, `exit_code`, `takes_ms` or `details` it is staged: nothing is carried
/// out, and omp reports that outcome.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Tool {
    /// The tool, such as `bash`, `read`, `write`, `todo`, `task` or `yield`.
    pub name: String,
    /// Its arguments. omp takes `i` as the intent.
    #[serde(default)]
    #[schemars(with = "Map<String, Value>")]
    pub args: Object,
    /// The arguments as raw text in place of `args`, for a call that is cut off.
    pub raw_args: Option<String>,
    /// Real omp carries the call out, whatever it does. The fake refuses it.
    #[serde(default)]
    pub run: bool,
    /// Its output. For `read`, the file's content.
    pub result: Option<String>,
    /// It fails, unless this is 0.
    exit_code: Option<u8>,
    /// Its `details`, in place of omp's own.
    #[serde(default)]
    #[schemars(with = "Option<Map<String, Value>>")]
    pub details: Option<Object>,
    /// How long it takes.
    takes_ms: Option<u64>,
    /// Files, by path and content, to write in the working directory once the call has been allowed.
    #[serde(default)]
    pub writes: BTreeMap<InnerPath, String>,
}

impl Tool {
    /// Whether the scenario says what comes of it.
    pub fn has_outcome(&self) -> bool {
        self.result.is_some()
            || self.exit_code.is_some()
            || self.takes_ms.is_some()
            || self.details.is_some()
    }

    /// Not 0 if it fails.
    pub fn exit_code(&self) -> u8 {
        self.exit_code.unwrap_or_default()
    }

    /// How long it takes.
    pub fn takes_ms(&self) -> u64 {
        self.takes_ms.unwrap_or_default()
    }

    /// The arguments as the model sends them.
    pub fn arguments(&self) -> String {
        self.raw_args
            .clone()
            .unwrap_or_else(|| json::to_string(&self.args))
    }
}

/// The `finish_reason` of a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model is done.
    Stop,
    /// It ran out of tokens.
    Length,
    /// It wants its calls carried out.
    ToolCalls,
    /// The provider stopped it.
    ContentFilter,
}

impl Finish {
    /// As the provider spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Length => "length",
            Self::ToolCalls => "tool_calls",
            Self::ContentFilter => "content_filter",
        }
    }
}

/// How a stream breaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cut {
    /// The body ends.
    Eof,
    /// The connection is reset.
    Reset,
    /// Nothing more comes.
    Hang,
}

/// The provider's answer to a request that fails.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpError {
    /// The HTTP status.
    #[schemars(range(min = 400, max = 599))]
    pub status: u16,
    /// `error.message` in the body.
    pub message: String,
    /// `error.type` in the body.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// `error.code` in the body.
    pub code: Option<String>,
    /// The `retry-after` header of a 408, 429 or 5xx, in seconds. 0 keeps real omp quick.
    #[serde(default)]
    pub retry_after: u64,
}

impl HttpError {
    /// Whether omp asks again before it reports the failure, and `retry-after` is sent.
    pub fn transient(&self) -> bool {
        matches!(self.status, 408 | 429 | 500..)
    }

    /// Its type in Anthropic's API, where an error always has one, and never a code.
    pub fn anthropic_type(&self) -> &str {
        self.kind.as_deref().unwrap_or(match self.status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        })
    }
}

/// Token counts.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Usage {
    /// Prompt tokens outside the cache. 100 if left out.
    pub input: u32,
    /// Completion tokens. 10 if left out.
    pub output: u32,
    /// Prompt tokens read from the cache.
    pub cache_read: u32,
    /// Prompt tokens written to the cache.
    pub cache_write: u32,
    /// How many of the completion tokens were reasoning. `anthropic-messages` does not report it.
    pub reasoning: u32,
}

impl Default for Usage {
    fn default() -> Self {
        Self {
            input: 100,
            output: 10,
            cache_read: 0,
            cache_write: 0,
            reasoning: 0,
        }
    }
}
