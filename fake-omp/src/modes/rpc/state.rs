//! The commands that describe the main session or set a preference.

use super::frame::{Answer, DONE};
use super::server::Server;
use crate::engine::Agent;
use crate::event::Event;
use crate::json::{Json, Object, object};
use crate::message::Role;
use crate::provider::CONTEXT_WINDOW;
use crate::release::PROMPT_RESULTS;
use crate::scenario::Model;
use crate::session::{Session, totals};

/// What a client has set.
pub(super) struct Preferences {
    pub(super) steering_mode: Json,
    pub(super) follow_up_mode: Json,
    pub(super) interrupt_mode: Json,
    pub(super) auto_compaction: Json,
    session_name: Option<String>,
    todo_phases: Option<Json>,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            steering_mode: "one-at-a-time".into(),
            follow_up_mode: "one-at-a-time".into(),
            interrupt_mode: "immediate".into(),
            auto_compaction: true.into(),
            session_name: None,
            todo_phases: None,
        }
    }
}

impl Preferences {
    pub(super) fn leave_session(&mut self) {
        (self.session_name, self.todo_phases) = (None, None);
    }
}

pub(super) fn state(server: &Server, main: &Agent) -> Answer {
    let (session, preferences) = (main.session.borrow(), server.preferences.borrow());
    let padding = " ".repeat(usize::from(server.world.host.borrow().state_kib) << 10);
    let settles = server.world.release.has(PROMPT_RESULTS);
    let state = object! {
        "model": describe(&main.model()),
        "isStreaming": main.is_streaming(),
        "isCompacting": false,
        "steeringMode": &preferences.steering_mode,
        "followUpMode": &preferences.follow_up_mode,
        "interruptMode": &preferences.interrupt_mode,
        "sessionFile": session.file(),
        "sessionId": &session.id,
        "sessionName": preferences.session_name.as_ref(),
        "autoCompactionEnabled": &preferences.auto_compaction,
        "queuedMessageCount": main.queued(),
        "hasPendingAsyncWork": settles.then(|| main.has_jobs()),
        "isSettled": settles.then(|| main.is_settled()),
        "todoPhases": preferences.todo_phases.clone().unwrap_or(Json::Array(Vec::new())),
        "fastModeEnabled": false,
        "tokensPerSecond": Json::Null,
        "fastModeActive": false,
        "messageCount": session.messages().count(),
        "systemPrompt": vec![format!("This is fake-omp.{padding}")],
        "dumpTools": Json::Array(Vec::new()),
        "contextUsage": context_usage(&session),
    };
    Ok(state.into())
}

pub(super) fn stats(main: &Agent) -> Answer {
    let session = main.session.borrow();
    let usage = totals(session.messages());
    let stats = object! {
        "sessionFile": session.file(),
        "sessionId": &session.id,
        "userMessages": session.messages_by(Role::User).count(),
        "assistantMessages": usage.requests,
        "toolCalls": usage.tool_calls,
        "toolResults": session.messages_by(Role::ToolResult).count(),
        "totalMessages": session.messages().count(),
        "tokens": object! {
            "input": usage.tokens.input,
            "output": usage.tokens.output,
            "reasoning": 0,
            "cacheRead": usage.tokens.cache_read,
            "cacheWrite": usage.tokens.cache_write,
            "total": usage.tokens.total,
        },
        "cost": usage.cost,
        "premiumRequests": 0,
        "contextUsage": context_usage(&session),
    };
    Ok(stats.into())
}

fn context_usage(session: &Session) -> Object {
    let tokens = session.last_answer().map_or(0, |last| last.usage.input);
    let percent = tokens as f64 / CONTEXT_WINDOW as f64 * 100.0;
    object! {"tokens": tokens, "contextWindow": CONTEXT_WINDOW, "percent": percent}
}

fn describe(model: &Model) -> Object {
    let cost = model.cost;
    object! {
        "id": &model.id,
        "name": &model.id,
        "api": model.api.as_str(),
        "provider": &model.provider,
        "baseUrl": "http://fake-omp.invalid/v1",
        "reasoning": false,
        "input": vec!["text"],
        "cost": object! {
            "input": cost.input,
            "output": cost.output,
            "cacheRead": cost.cache_read,
            "cacheWrite": cost.cache_write,
        },
        "contextWindow": CONTEXT_WINDOW,
        "maxTokens": 8192,
    }
}

pub(super) fn models(main: &Agent) -> Answer {
    Ok(object! {"models": vec![describe(&main.model())]}.into())
}

pub(super) fn set_model(main: &Agent, provider: Option<String>, id: Option<String>) -> Answer {
    let [provider, id] = [provider, id].map(|part| part.unwrap_or_else(|| "undefined".into()));
    match main.model() {
        model if model.provider == provider && model.id == id => Ok(describe(&model).into()),
        _ => Err(format!("Model not found: {provider}/{id}").into()),
    }
}

pub(super) fn set_fast_mode(server: &Server, enabled: bool) -> Answer {
    server.client.send(&Event::Notice {
        level: "info",
        message: "This model has no fast mode.",
        source: "priority",
    });
    match enabled {
        true => Err("Fast mode is unavailable for the current model.".into()),
        false => Ok(object! {"enabled": false, "active": false}.into()),
    }
}

pub(super) fn set_host_tools(server: &Server, tools: &Json) -> Answer {
    let names = column(tools, "name");
    server.client.tools.replace(names.clone());
    Ok(object! {"toolNames": names}.into())
}

pub(super) fn set_host_uri_schemes(schemes: &Json) -> Answer {
    Ok(object! {"schemes": column(schemes, "scheme")}.into())
}

pub(super) fn set_todos(server: &Server, phases: Json) -> Answer {
    server.preferences.borrow_mut().todo_phases = Some(phases.clone());
    Ok(object! {"todoPhases": phases}.into())
}

pub(super) fn set_session_name(server: &Server, name: &Json) -> Answer {
    let name = name.as_str().unwrap_or_default().trim();
    if name.is_empty() {
        return Err("Session name cannot be empty".into());
    }
    server.preferences.borrow_mut().session_name = Some(name.into());
    DONE
}

/// One field of each object in an array.
fn column(items: &Json, field: &str) -> Vec<String> {
    let values = items.items().iter().filter_map(|item| item[field].as_str());
    values.map(String::from).collect()
}
