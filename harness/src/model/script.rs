//! Decides who is asking and what the scenario gives them. No I/O.

use std::collections::HashMap;
use std::time::Duration;

use fake_omp::scenario::{Cursor, Cut, HttpError, Part, Reply, Request, SUMMARY, Scenario};
use serde_json::{Value, json};

use crate::process::Capture;

const TITLE: &str = "A title";

/// The longest `retry-after`, in seconds, that omp waits out with no event.
const MAX_HIDDEN_WAIT: u64 = 60;

pub(super) struct Script {
    scenario: Scenario,
    /// How many requests omp makes before it reports one transient failure.
    tries: u32,
    /// By subagent id; the main agent has none.
    agents: HashMap<Option<String>, Agent>,
    pub(super) requests: Vec<Value>,
    /// What the process that is asking has printed.
    pub(super) stdout: Option<Capture>,
}

#[derive(Default)]
struct Agent {
    cursor: Cursor,
    /// An error that omp is retrying in silence, and how many more times it will ask.
    failing: Option<(HttpError, u32)>,
}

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

impl Script {
    pub(super) fn new(scenario: Scenario, release: &str) -> Self {
        Self {
            scenario,
            tries: fake_omp::release::requests_per_attempt(release),
            agents: HashMap::new(),
            requests: Vec::new(),
            stdout: None,
        }
    }

    pub(super) fn begin(&mut self, stdout: Capture) {
        self.stdout = Some(stdout);
        self.agents
            .values_mut()
            .for_each(|agent| agent.failing = None);
    }

    pub(super) fn rewind(&mut self) {
        self.agents.clear();
    }

    pub(super) fn answer(&mut self, body: &[u8]) -> Answer {
        let Ok(request) = ompkit_protocol::json::parse::<Value>(body) else {
            return refusal("the request is not JSON");
        };
        let answer = self.pick(&request, self.requests.len() + 1);
        self.requests.push(request);
        answer
    }

    fn pick(&mut self, request: &Value, number: usize) -> Answer {
        let list = |name: &str| request[name].as_array().map_or(&[][..], Vec::as_slice);
        let (tools, messages) = (list("tools"), list("messages"));
        // A handoff keeps the tools and forbids them. A plain summary has none, and quotes the thread.
        let quotes = |last: &Value| text_of(last).starts_with("<conversation>");
        if request["tool_choice"] == "none"
            || (tools.is_empty() && messages.last().is_some_and(quotes))
        {
            return aside(SUMMARY, number);
        } else if is_title_request(tools, messages) {
            return aside(TITLE, number);
        }
        let is_child = tools.iter().any(|tool| tool["function"]["name"] == "yield");
        let child = is_child.then(|| child_id(messages));
        let replies = match &child {
            Some(id) => self.scenario.child_replies(id),
            None => &self.scenario.replies,
        };
        let agent = self.agents.entry(child).or_default();
        if let Some((error, left @ 1..)) = &mut agent.failing {
            *left -= 1;
            return failure(error);
        }
        let Some((_, reply)) = agent.cursor.next(
            replies,
            &Request {
                prompt: &prompt(messages),
                ..Request::default()
            },
        ) else {
            return refusal("the scenario has no reply left for this request; add a [[reply]]");
        };
        let mut answer = match &reply.error {
            Some(error) => {
                if error.transient() && error.retry_after <= MAX_HIDDEN_WAIT {
                    agent.failing = Some((error.clone(), self.tries - 1));
                }
                failure(error)
            }
            None => completion(reply, number, nests_yield(tools)),
        };
        answer.delay = Duration::from_millis(reply.delay_ms);
        answer.hold.clone_from(&reply.hold);
        answer
    }
}

/// The text of a chat message, whether it is one string or several parts.
pub(crate) fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect(),
        other => other.as_str().unwrap_or_default().into(),
    }
}

/// The latest run of user messages.
fn prompt(messages: &[Value]) -> String {
    let mut runs = messages.split(|message| message["role"] != "user");
    let run = runs.rfind(|run| !run.is_empty()).unwrap_or_default();
    Vec::from_iter(run.iter().map(text_of)).join("\n")
}

/// A turn under `--no-tools` has no tools either, so the system prompt decides.
fn is_title_request(tools: &[Value], messages: &[Value]) -> bool {
    tools.is_empty()
        && messages
            .first()
            .is_some_and(|first| text_of(first).contains("<title>"))
}

fn child_id(messages: &[Value]) -> String {
    let id = |message| {
        let text = text_of(message);
        Some(
            text.split_once("Your id is `")?
                .1
                .split_once('`')?
                .0
                .to_owned(),
        )
    };
    messages.iter().find_map(id).unwrap_or_default()
}

fn refusal(message: &str) -> Answer {
    error_body(
        400,
        json!({"message": message, "type": "invalid_request_error"}),
    )
}

fn failure(error: &HttpError) -> Answer {
    let mut body = json!({"message": error.message});
    for (name, value) in [("type", &error.kind), ("code", &error.code)] {
        if let Some(value) = value {
            body[name] = json!(value);
        }
    }
    Answer {
        retry_after: error.transient().then_some(error.retry_after),
        ..error_body(error.status, body)
    }
}

fn error_body(status: u16, error: Value) -> Answer {
    Answer {
        status,
        content_type: "application/json",
        tail: json!({"error": error}).to_string(),
        ..Answer::default()
    }
}

/// The answer to a request that omp makes for itself, which uses up no reply.
fn aside(text: &str, number: usize) -> Answer {
    let reply: Reply = serde_json::from_value(json!({"text": text})).expect("text makes a reply");
    completion(&reply, number, false)
}

/// 17.3.5 takes `yield`'s arguments inside `result`, which a model learns from the tool's schema.
fn nests_yield(tools: &[Value]) -> bool {
    let mut functions = tools.iter().map(|tool| &tool["function"]);
    functions
        .any(|it| it["name"] == "yield" && it["parameters"]["properties"]["result"].is_object())
}

fn completion(reply: &Reply, number: usize, nests_yield: bool) -> Answer {
    let chunk = |choices: Value, usage: Value| {
        let chunk = json!({
            "id": format!("chatcmpl-{number}"), "object": "chat.completion.chunk", "created": 0,
            "model": "m1", "choices": choices, "usage": usage,
        });
        format!("data: {chunk}\n\n")
    };
    let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta}]), Value::Null);
    let mut answer = Answer {
        status: 200,
        content_type: "text/event-stream",
        head: delta(json!({"role": "assistant"})),
        cut: reply.cut,
        ..Answer::default()
    };
    let mut calls = 0;
    for part in reply.parts() {
        let (field, text) = match part {
            Part::Text(text, _) => ("content", text),
            Part::Thinking(text, _) => ("reasoning_content", text),
            Part::Tool(tool) => {
                let mut arguments = tool.arguments();
                if nests_yield && tool.name == "yield" && !tool.args.contains_key("result") {
                    arguments = format!(r#"{{"result":{arguments}}}"#);
                }
                answer.tail += &delta(json!({"tool_calls": [{
                    "index": calls, "id": format!("call_{number}_{calls}"), "type": "function",
                    "function": {"name": tool.name, "arguments": arguments},
                }]}));
                answer.last_delta = Some(arguments);
                calls += 1;
                continue;
            }
        };
        let body = if calls == 0 {
            &mut answer.head
        } else {
            &mut answer.tail
        };
        body.extend(
            text.deltas()
                .iter()
                .map(|piece| delta(json!({field: piece}))),
        );
        answer.last_delta = text.deltas().last().cloned();
    }
    if reply.cut.is_none() {
        let finish = reply.finish_reason().as_str();
        let (input, output) = (u64::from(reply.usage.input), u64::from(reply.usage.output));
        let usage = json!({
            "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
        });
        answer.tail += &chunk(
            json!([{"index": 0, "delta": {}, "finish_reason": finish}]),
            Value::Null,
        );
        answer.tail += &chunk(json!([]), usage);
        answer.tail += "data: [DONE]\n\n";
    }
    answer
}
