//! The commands that read the main session or set a preference.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ompkit_protocol::bridge::Usage;
use serde_json::{Map, Value, json};

use super::commands::{Answer, Failure};
use super::{Host, required, without_nulls};
use crate::engine::message::{blocks, merge, texts};
use crate::session::Session;
use crate::world::CONTEXT_WINDOW;

const DEFAULT_PAGE_MESSAGES: u64 = 100;
const PAGE_MESSAGES: u64 = 256;
const PAGE_BYTES: usize = 768 << 10;

/// What a client has set, under its name in `get_state`. None of it changes how the fake runs.
pub(super) type Preferences = Map<String, Value>;

impl Host {
    /// None if the command is not one of these.
    pub(super) fn state_command(&self, kind: &str, command: &Value) -> Option<Answer> {
        let main = self.main();
        let session = main.session.borrow();
        let set = |name: &str, value: &Value| {
            self.preferences
                .borrow_mut()
                .insert(name.into(), value.clone());
            Some(Ok(None))
        };
        let data = match kind {
            "get_state" => self.state(&session, main.is_streaming(), main.queued()),
            "get_session_stats" => stats(&session),
            "get_messages" => json!({"messages": Vec::from_iter(session.messages())}),
            "get_messages_page" => return Some(page(&session, main.is_streaming(), command)),
            "get_branch_messages" => json!({"messages": Vec::from_iter(branch_points(&session))}),
            "get_last_assistant_text" => {
                let text = assistant(session.messages())
                    .last()
                    .map(|last| String::from_iter(texts(last)));
                let text = text
                    .as_deref()
                    .map(str::trim)
                    .filter(|text| !text.is_empty());
                without_nulls(json!({ "text": text }))
            }
            "get_available_commands" => json!({"commands": self.available_commands()}),
            "get_available_models" => json!({"models": [self.model()]}),
            "get_login_providers" => json!({"providers": []}),
            "cycle_model" | "cycle_thinking_level" => Value::Null,
            "set_model"
                if command["provider"] == self.world.provider
                    && command["modelId"] == self.world.model =>
            {
                self.model()
            }
            "set_model" => {
                let [provider, id] = ["provider", "modelId"]
                    .map(|key| required(command, key).unwrap_or("undefined"));
                return Some(Err(format!("Model not found: {provider}/{id}").into()));
            }
            "set_fast_mode" if command["enabled"] == true => {
                return Some(Err("Fast mode is unavailable for the current model."
                    .to_owned()
                    .into()));
            }
            "set_fast_mode" => json!({"enabled": false, "active": false}),
            "set_todos" => {
                set("todoPhases", &command["phases"]);
                json!({"todoPhases": command["phases"]})
            }
            "set_session_name" => match command["name"].as_str().unwrap_or_default().trim() {
                "" => return Some(Err("Session name cannot be empty".to_owned().into())),
                name => return set("sessionName", &name.into()),
            },
            "set_steering_mode" => return set("steeringMode", &command["mode"]),
            "set_follow_up_mode" => return set("followUpMode", &command["mode"]),
            "set_interrupt_mode" => return set("interruptMode", &command["mode"]),
            "set_auto_compaction" => return set("autoCompactionEnabled", &command["enabled"]),
            "set_thinking_level" | "set_auto_retry" | "abort_retry" | "abort_bash" => {
                return Some(Ok(None));
            }
            _ => return None,
        };
        Some(Ok(Some(data)))
    }

    fn model(&self) -> Value {
        json!({
            "id": self.world.model,
            "name": self.world.model,
            "api": "openai-completions",
            "provider": self.world.provider,
            "baseUrl": "http://fake-omp.invalid/v1",
            "reasoning": false,
            "input": ["text"],
            "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
            "contextWindow": CONTEXT_WINDOW,
            "maxTokens": 8192,
        })
    }

    fn state(&self, session: &Session, streaming: bool, queued: usize) -> Value {
        let padding = " ".repeat(usize::from(self.script.borrow().state_kib) << 10);
        let mut state = without_nulls(json!({
            "model": self.model(),
            "isStreaming": streaming,
            "isCompacting": false,
            "steeringMode": "one-at-a-time",
            "followUpMode": "one-at-a-time",
            "interruptMode": "immediate",
            "sessionFile": session.file.as_ref().map(|file| file.to_string_lossy()),
            "sessionId": session.id,
            "autoCompactionEnabled": true,
            "queuedMessageCount": queued,
            "todoPhases": [],
            "fastModeEnabled": false,
        }));
        let rest = json!({
            "tokensPerSecond": null,
            "fastModeActive": false,
            "messageCount": session.messages().count(),
            "systemPrompt": [format!("This is fake-omp.{padding}")],
            "dumpTools": [],
            "contextUsage": context_usage(session),
        });
        merge(&mut state, rest);
        merge(&mut state, self.preferences.borrow().clone().into());
        state
    }
}

fn assistant<'a>(messages: impl Iterator<Item = &'a Value>) -> impl Iterator<Item = &'a Value> {
    messages.filter(|message| message["role"] == "assistant")
}

/// Sums over the assistant messages.
pub(super) fn usage<'a>(messages: impl Iterator<Item = &'a Value>) -> Usage {
    let mut sum = Usage::default();
    for message in assistant(messages) {
        let tokens = |key: &str| message["usage"][key].as_u64().unwrap_or_default();
        let calls = blocks(message)
            .iter()
            .filter(|block| block["type"] == "toolCall");
        sum.requests += 1;
        sum.tool_calls += calls.count() as u64;
        sum.tokens.input += tokens("input");
        sum.tokens.output += tokens("output");
        sum.tokens.cache_read += tokens("cacheRead");
        sum.tokens.cache_write += tokens("cacheWrite");
        sum.tokens.total += tokens("totalTokens");
        sum.cost += message["usage"]["cost"]["total"]
            .as_f64()
            .unwrap_or_default();
    }
    sum
}

fn context_usage(session: &Session) -> Value {
    let last = assistant(session.messages()).last();
    let tokens = last
        .and_then(|last| last["usage"]["input"].as_u64())
        .unwrap_or_default();
    let percent = tokens as f64 * 100.0 / CONTEXT_WINDOW as f64;
    json!({"tokens": tokens, "contextWindow": CONTEXT_WINDOW, "percent": percent})
}

fn stats(session: &Session) -> Value {
    let count = |role: &str| {
        session
            .messages()
            .filter(|message| message["role"] == role)
            .count()
    };
    let usage = usage(session.messages());
    let mut tokens = json!(usage.tokens);
    tokens["reasoning"] = 0.into();
    without_nulls(json!({
        "sessionFile": session.file.as_ref().map(|file| file.to_string_lossy()),
        "sessionId": session.id,
        "userMessages": count("user"),
        "assistantMessages": usage.requests,
        "toolCalls": usage.tool_calls,
        "toolResults": count("toolResult"),
        "totalMessages": session.messages().count(),
        "tokens": tokens,
        "cost": usage.cost,
        "premiumRequests": 0,
        "contextUsage": context_usage(session),
    }))
}

/// The user messages, as `{entryId, text}`.
pub(super) fn branch_points(session: &Session) -> impl Iterator<Item = Value> {
    let said = session
        .entries()
        .iter()
        .filter(|entry| entry["message"]["role"] == "user");
    said.map(|entry| json!({"entryId": entry["id"], "text": String::from_iter(texts(&entry["message"]))}))
}

/// As many of the first messages as fit in `bytes`, and always one.
pub(super) fn fitting<'a>(messages: impl Iterator<Item = &'a Value>, bytes: usize) -> Vec<Value> {
    let mut size = 0;
    let fits = |(index, message): &(usize, &Value)| {
        size += message.to_string().len() + 1;
        *index == 0 || size < bytes
    };
    messages
        .enumerate()
        .take_while(fits)
        .map(|(_, message)| message.clone())
        .collect()
}

fn page(session: &Session, streaming: bool, command: &Value) -> Answer {
    let coded = |error: &str, code| Failure {
        error: error.into(),
        code: Some(code),
    };
    if streaming {
        return Err(coded(
            "Cannot page messages while the session is changing",
            "session_busy",
        ));
    }
    let limit = command
        .get("limit")
        .map_or(Some(DEFAULT_PAGE_MESSAGES), Value::as_u64);
    let limit = limit.filter(|limit| (1..=PAGE_MESSAGES).contains(limit));
    let limit = limit.ok_or(format!(
        "RPC message page limit must be between 1 and {PAGE_MESSAGES}"
    ))?;
    let total = session.messages().count();
    let snapshot = format!("{}:{total}", session.id);
    let offset = match command.get("cursor").map(read_cursor) {
        None => 0,
        Some(None) => return Err("Invalid RPC message cursor".to_owned().into()),
        Some(Some((of, offset))) if of == snapshot => offset,
        Some(Some(_)) => return Err(coded("RPC message cursor is stale", "stale_cursor")),
    };
    let messages = fitting(
        session.messages().skip(offset).take(limit as usize),
        PAGE_BYTES,
    );
    let next = offset + messages.len();
    let cursor =
        (next < total).then(|| BASE64_URL_SAFE_NO_PAD.encode(json!([snapshot, next]).to_string()));
    Ok(Some(without_nulls(
        json!({"messages": messages, "nextCursor": cursor, "totalMessages": total}),
    )))
}

fn read_cursor(cursor: &Value) -> Option<(String, usize)> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cursor.as_str()?).ok()?).ok()
}
