//! Writes a chosen reply or error in a provider's API. Nothing here chooses.

mod anthropic;
mod completions;
mod responses;

use std::time::Duration;

use fake_omp::shared::scenario::{Api, Cut, Finish, HttpError, Model, Phase, Usage};
use serde_json::{Value, json};

/// An HTTP response. A gate stands between `head` and `tail`.
#[derive(Default)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) content_type: &'static str,
    pub(super) retry_after: Option<u64>,
    pub(super) delay: Duration,
    pub(super) head: String,
    pub(super) hold: Option<String>,
    pub(super) tail: String,
    pub(super) cut: Option<Cut>,
    /// The last piece of text, thinking or arguments in it.
    pub(super) last_delta: Option<String>,
}

impl Answer {
    pub(super) fn not_found() -> Self {
        Self::json(404, &json!({"error": {"message": "no such endpoint"}}))
    }

    pub(super) fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            content_type: "application/json",
            tail: body.to_string(),
            ..Self::default()
        }
    }
}

/// One block of a message, with its deltas.
pub(super) enum Block<'a> {
    Text(Vec<String>, Option<Phase>),
    /// With its signature, if the scenario gives one.
    Thinking(&'a [String], Option<&'a str>),
    Call {
        id: String,
        name: &'a str,
        arguments: String,
    },
}

/// What the model says to one request.
pub(super) struct Message<'a> {
    pub(super) model: &'a Model,
    /// It makes the ids unique.
    pub(super) number: usize,
    pub(super) blocks: Vec<Block<'a>>,
    pub(super) usage: Usage,
    pub(super) finish: Finish,
    pub(super) cut: Option<Cut>,
}

/// A message as server-sent events.
struct Events {
    start: String,
    /// For each block, the events that give its content, and those that close it.
    blocks: Vec<[String; 2]>,
    end: String,
}

impl Message<'_> {
    pub(super) fn answer(&self) -> Answer {
        let events = match self.model.api {
            Api::OpenaiCompletions => completions::events(self),
            Api::AnthropicMessages => anthropic::events(self),
            Api::OpenaiResponses => responses::events(self),
        };
        // A block is closed only by what follows it, so a held or cut text is still open.
        let (mut pieces, mut closing) = (Vec::new(), String::new());
        for [content, close] in events.blocks {
            pieces.push(std::mem::replace(&mut closing, close) + &content);
        }
        pieces.extend(self.cut.is_none().then(|| closing + &events.end));
        let is_call = |block: &Block<'_>| matches!(block, Block::Call { .. });
        let gate = self.blocks.iter().position(is_call);
        let (head, tail) = pieces.split_at(gate.unwrap_or(self.blocks.len()));
        Answer {
            status: 200,
            content_type: "text/event-stream",
            head: events.start + &head.concat(),
            tail: tail.concat(),
            cut: self.cut,
            last_delta: self.blocks.last().and_then(|block| match block {
                Block::Text(deltas, _) => deltas.last().cloned(),
                Block::Thinking(deltas, _) => deltas.last().cloned(),
                Block::Call { arguments, .. } => Some(arguments.clone()),
            }),
            ..Answer::default()
        }
    }

    /// Prompt tokens as OpenAI counts them, with the cache's.
    fn prompt_tokens(&self) -> u64 {
        let usage = self.usage;
        let kinds = [usage.input, usage.cache_read, usage.cache_write];
        kinds.into_iter().map(u64::from).sum()
    }
}

/// A path's base, and the API whose endpoint follows that.
pub(super) fn route(path: &str) -> Option<(&str, Api)> {
    let path = path.split('?').next()?;
    let endpoints = [
        ("/chat/completions", Api::OpenaiCompletions),
        ("/messages", Api::AnthropicMessages),
        ("/responses", Api::OpenaiResponses),
    ];
    endpoints
        .into_iter()
        .find_map(|(end, api)| Some((path.strip_suffix(end)?, api)))
}

pub(super) fn call_id(api: Api, number: usize, index: usize) -> String {
    match api {
        Api::AnthropicMessages => format!("toolu_{number}_{index}"),
        Api::OpenaiCompletions | Api::OpenaiResponses => format!("call_{number}_{index}"),
    }
}

pub(super) fn failure(api: Api, error: &HttpError) -> Answer {
    let mut body = json!({"error": {"message": error.message}});
    for (name, value) in [("type", &error.kind), ("code", &error.code)] {
        if let Some(value) = value {
            body["error"][name] = json!(value);
        }
    }
    if api == Api::AnthropicMessages {
        let error = json!({"type": error.anthropic_type(), "message": error.message});
        body = json!({"type": "error", "error": error});
    }
    Answer {
        retry_after: error.transient().then_some(error.retry_after),
        ..Answer::json(error.status, &body)
    }
}

/// An error that omp does not retry, for a request that the scenario cannot answer.
pub(super) fn refusal(api: Api, why: &str) -> Answer {
    let error = json!({"status": 400, "message": why, "type": "invalid_request_error"});
    failure(
        api,
        &serde_json::from_value(error).expect("these fields make an error"),
    )
}

/// A text for a request that wants its answer in one piece.
pub(super) fn unstreamed(model: &Model, text: &str) -> Answer {
    let mut body = match model.api {
        Api::OpenaiCompletions => json!({"object": "chat.completion", "choices": [
            {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}},
        ]}),
        Api::AnthropicMessages => json!({
            "type": "message", "role": "assistant", "stop_reason": "end_turn",
            "content": [{"type": "text", "text": text}],
        }),
        Api::OpenaiResponses => json!({"object": "response", "status": "completed", "output": [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]},
        ]}),
    };
    body["id"] = "aside".into();
    body["model"] = model.id.as_str().into();
    body["usage"] = json!({"input_tokens": 0, "output_tokens": 0});
    Answer::json(200, &body)
}

/// An event that is named after its `type`, as in both of the newer APIs.
fn named_event(data: Value) -> String {
    let name = data["type"].as_str().unwrap_or_default();
    format!("event: {name}\ndata: {data}\n\n")
}
