//! The marks that a provider leaves on a message: its ids, signatures, usage and errors.

mod responses;

use crate::omp::message::{CacheLifetimes, Cost, StopReason, Usage};
use crate::shared::json::{self, object};
use crate::shared::scenario::{self, Api, Finish, HttpError, Model};

pub(crate) use responses::{PartIndex, payload};

impl Model {
    /// Whether the API's stream says where each block ends. Otherwise adjacent texts run together, and
    /// calls stay open until the reply ends.
    pub(crate) fn has_blocks(&self) -> bool {
        self.api != Api::OpenaiCompletions
    }

    /// The id of the reply of this number.
    pub(crate) fn response_id(&self, request: u64) -> String {
        match self.api {
            Api::OpenaiCompletions => format!("chatcmpl-{request}"),
            Api::AnthropicMessages => format!("msg_{request}"),
            Api::OpenaiResponses => format!("resp_{request}"),
        }
    }

    /// The id of a tool call, which has `index` calls before it in its reply.
    pub(crate) fn call_id(&self, place: PartIndex, index: usize) -> String {
        let id = format!("{}_{index}", place.request);
        match self.api {
            Api::OpenaiCompletions => format!("call_{id}"),
            Api::AnthropicMessages => format!("toolu_{id}"),
            Api::OpenaiResponses => format!("call_{id}|fc_{place}"),
        }
    }

    /// The signature of a thinking block while it streams, which a broken stream leaves it with.
    pub(crate) fn unfinished_signature(&self) -> Option<String> {
        match self.api {
            Api::OpenaiCompletions => Some("reasoning_content".into()),
            Api::AnthropicMessages => Some(String::new()),
            Api::OpenaiResponses => None,
        }
    }

    /// The signature of a whole thinking block, if it has not had that from the start.
    pub(crate) fn thinking_signature(
        &self,
        place: PartIndex,
        text: &scenario::Text,
        given: Option<&str>,
    ) -> Option<String> {
        match self.api {
            Api::OpenaiCompletions => None,
            Api::AnthropicMessages => Some(given.unwrap_or(scenario::SIGNATURE).into()),
            Api::OpenaiResponses => Some(json::to_string(&place.reasoning(text, given))),
        }
    }

    pub(crate) fn text_signature(
        &self,
        place: PartIndex,
        phase: Option<scenario::Phase>,
    ) -> Option<String> {
        (self.api == Api::OpenaiResponses).then(|| {
            let phase = phase.map(scenario::Phase::as_str);
            json::to_string(&object! {"v": 1, "id": format!("msg_{place}"), "phase": phase})
        })
    }

    /// The usage that is known as a reply begins. Only Anthropic tells the prompt's then.
    pub(crate) fn opening_usage(&self, mut tokens: scenario::Usage) -> Usage {
        tokens.output = 0;
        match self.api {
            Api::AnthropicMessages => self.usage(tokens),
            Api::OpenaiCompletions | Api::OpenaiResponses => Usage::default(),
        }
    }

    /// What omp makes of the tokens that the provider reports.
    pub(crate) fn usage(&self, tokens: scenario::Usage) -> Usage {
        let counts = [
            tokens.input,
            tokens.output,
            tokens.cache_read,
            tokens.cache_write,
        ];
        let [input, output, cache_read, cache_write] = counts.map(u64::from);
        // In omp's order of operations, which decides the last digits.
        let dollars = |price: f64, count: u64| price / 1e6 * count as f64;
        let mut cost = Cost {
            input: dollars(self.cost.input, input),
            output: dollars(self.cost.output, output),
            cache_read: dollars(self.cost.cache_read, cache_read),
            cache_write: dollars(self.cost.cache_write, cache_write),
            total: 0.0,
        };
        cost.total = cost.input + cost.output + cost.cache_read + cost.cache_write;
        let is_anthropic = self.api == Api::AnthropicMessages;
        Usage {
            input,
            output,
            cache_read,
            cache_write,
            total_tokens: input + output + cache_read + cache_write,
            reasoning_tokens: (!is_anthropic && tokens.reasoning > 0)
                .then_some(tokens.reasoning.into()),
            cost,
            cttl: (is_anthropic && cache_write > 0).then_some(CacheLifetimes {
                ephemeral5m: cache_write,
            }),
        }
    }

    /// What omp makes of the reason that the provider gives for its reply's end.
    pub(crate) fn stop_reason(&self, finish: Finish, has_calls: bool) -> StopReason {
        match (finish, self.api, has_calls) {
            (Finish::ContentFilter, ..) => StopReason::Error,
            (Finish::Length, ..) => StopReason::Length,
            (Finish::Stop, Api::AnthropicMessages, _)
            | (Finish::Stop, _, false)
            | (Finish::ToolCalls, Api::OpenaiResponses, false) => StopReason::Stop,
            (Finish::Stop | Finish::ToolCalls, ..) => StopReason::ToolUse,
        }
    }

    /// omp's error for a stream that ends before the reply does.
    pub(crate) fn early_end(&self) -> &'static str {
        match self.api {
            Api::OpenaiCompletions => {
                "OpenAI completions stream closed before a finish_reason was received"
            }
            Api::AnthropicMessages => {
                "Anthropic stream envelope error: stream ended before message_stop"
            }
            Api::OpenaiResponses => {
                "OpenAI responses stream closed before a terminal response event was received"
            }
        }
    }

    /// omp's words for an HTTP error after which it is asked to wait `wait_ms`.
    pub(crate) fn error_text(&self, error: &HttpError, wait_ms: u64) -> String {
        let (status, message) = (error.status, &error.message);
        let wait = match wait_ms {
            0 => String::new(),
            _ => format!(" retry-after-ms={wait_ms}"),
        };
        if self.api == Api::AnthropicMessages {
            let inner = object! {"type": error.anthropic_type(), "message": message};
            let body = json::to_string(&object! {"type": "error", "error": inner});
            return format!("{status} {body}{wait}");
        }
        if message.is_empty() && error.kind.is_none() && error.code.is_none() {
            return format!(r#"{status} {{"error":{{"message":""}}}}{wait}"#);
        }
        let labels = match (&error.kind, &error.code) {
            (Some(kind), Some(code)) => format!("\n{message} (type={kind} param={code})"),
            (Some(label), None) | (None, Some(label)) => format!("\n{message} (type={label})"),
            (None, None) => String::new(),
        };
        format!("{status} {message}{wait}{labels}")
    }
}
