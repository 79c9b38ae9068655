//! The commands that read the main session or set a preference.

use serde_json::{Map, Value, json};

use super::commands::Answer;
use super::messages::{assistant, branch_points, page, usage};
use super::{Host, required, without_nulls};
use crate::engine::message::{merge, texts};
use crate::session::Session;
use crate::world::CONTEXT_WINDOW;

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
            "set_fast_mode" => return Some(self.set_fast_mode(command["enabled"] == true)),
            // A GUI registers these as it starts. The fake never calls them.
            "set_host_tools" => json!({"toolNames": column(&command["tools"], "name")}),
            "set_host_uri_schemes" => json!({"schemes": column(&command["schemes"], "scheme")}),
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

    fn set_fast_mode(&self, enabled: bool) -> Answer {
        self.out.send(json!({
            "type": "notice",
            "level": "info",
            "message": "This model has no fast mode.",
            "source": "priority",
        }));
        if enabled {
            return Err("Fast mode is unavailable for the current model."
                .to_owned()
                .into());
        }
        Ok(Some(json!({"enabled": false, "active": false})))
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

/// One field of each object in an array.
fn column(items: &Value, field: &str) -> Value {
    let items = items.as_array().into_iter().flatten();
    items.map(|item| item[field].clone()).collect()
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
