//! The commands that describe the main session or set a preference.

use super::commands::Command;
use super::frame::{CommandResult, DONE};
use super::server::RpcServer;
use crate::omp::engine::tools::saved_usage_of_children;
use crate::omp::engine::{Agent, Thread, Todos};
use crate::omp::event::Event;
use crate::omp::message::{Role, Usage};
use crate::omp::session::{TranscriptEntry, totals};
use crate::omp::thinking::Thinking;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{LOGINS, MODEL_IDENTITY, PROMPT_RESULTS};
use crate::shared::scenario::{Api, Model};

pub(super) fn state(Command { server, main, .. }: &Command) -> CommandResult {
    let session = main.session.borrow();
    let padding = " ".repeat(usize::from(server.world.host.borrow().state_kib) << 10);
    let toggles = server.world.toggles.get();
    let mode = |all| if all { "all" } else { "one-at-a-time" };
    let settles = server.world.release.has(PROMPT_RESULTS);
    let state = object! {
        "model": describe(server, &main.models.current()),
        "thinkingLevel": main.models.level().name(),
        "isStreaming": main.activity.is_streaming(),
        "isCompacting": false,
        "steeringMode": mode(toggles.all_steering),
        "followUpMode": mode(toggles.all_follow_ups),
        "interruptMode": &*server.interrupt_mode.borrow(),
        "sessionFile": session.file(),
        "sessionId": &session.id,
        "sessionName": session.title(),
        "autoCompactionEnabled": toggles.compaction,
        "queuedMessageCount": main.queues.count(),
        "hasPendingAsyncWork": settles.then(|| main.has_jobs()),
        "isSettled": settles.then(|| main.is_settled()),
        "todoPhases": Json::of(&*main.todos.borrow()),
        "fastModeEnabled": false,
        "tokensPerSecond": Json::Null,
        "fastModeActive": false,
        "messageCount": Thread::of(&session).len(),
        "systemPrompt": vec![format!("This is fake-omp.{padding}")],
        "dumpTools": Json::Array(Vec::new()),
        "contextUsage": context_usage(main),
    };
    Ok(state.into())
}

pub(super) fn stats(Command { main, .. }: &Command) -> CommandResult {
    let session = main.session.borrow();
    let thread = Thread::of(&session);
    let usage = totals(thread.entries.iter().copied());
    let roles = thread.entries.iter().filter_map(|entry| entry.role());
    let count = |wanted| roles.clone().filter(|&role| role == wanted).count();
    let spent = thread.entries.iter().map(|entry| spent_by(entry));
    let spent = spent.fold(Usage::default(), Usage::plus);
    let stats = object! {
        "sessionFile": session.file(),
        "sessionId": &session.id,
        "userMessages": count(Role::User),
        "assistantMessages": usage.requests,
        "toolCalls": usage.tool_calls,
        "toolResults": count(Role::ToolResult),
        "totalMessages": thread.len(),
        "tokens": object! {
            "input": spent.input,
            "output": spent.output,
            "reasoning": spent.reasoning_tokens.unwrap_or(0),
            "cacheRead": spent.cache_read,
            "cacheWrite": spent.cache_write,
            "total": spent.total_tokens,
        },
        "cost": spent.cost.total,
        "premiumRequests": 0,
        "contextUsage": context_usage(main),
    };
    Ok(stats.into())
}

fn spent_by(entry: &TranscriptEntry) -> Usage {
    if entry.role() != Some(Role::ToolResult) {
        return entry.message().usage;
    }
    saved_usage_of_children(entry).unwrap_or_default()
}

fn context_usage(main: &Agent) -> Object {
    let usage = main
        .session
        .borrow()
        .last_answer()
        .unwrap_or_default()
        .usage;
    let (tokens, window) = (
        usage.prompt_tokens(),
        main.models.abilities().context_window,
    );
    let percent = tokens as f64 / window as f64 * 100.0;
    object! {"tokens": tokens, "contextWindow": window, "percent": percent}
}

fn describe(server: &RpcServer, model: &Model) -> Object {
    let release = &server.world.release;
    let (abilities, has_identity) = (model.abilities(release), release.has(MODEL_IDENTITY));
    let thinking = (!abilities.levels.is_empty()).then(|| {
        object! {
            "mode": model.thinking_mode(),
            "efforts": Json::of(&abilities.levels),
            "defaultLevel": abilities.default_level.as_ref().map(Json::of),
        }
    });
    object! {
        "id": &model.id,
        "name": &abilities.name,
        "api": model.api.as_str(),
        "provider": &model.provider,
        "baseUrl": "http://fake-omp.invalid/v1",
        "reasoning": abilities.reasons,
        "thinking": thinking,
        "input": abilities.inputs(),
        "cost": model.cost.described(),
        "contextWindow": abilities.context_window,
        "maxTokens": abilities.max_tokens,
        "identity": has_identity.then(|| object! {"class": "unknown"}),
        "requiresGlyphTokenization": has_identity.then_some(false),
        "supportsComputerUse": false,
    }
}

pub(super) fn thinking_levels(Command { main, .. }: &Command) -> CommandResult {
    let own = main.models.abilities().levels.into_iter().map(Thinking::At);
    let levels: Json = [Thinking::Off]
        .into_iter()
        .chain(own)
        .map(Thinking::name)
        .collect();
    Ok(object! {"levels": levels}.into())
}

/// omp does not check the word. One that is no level leaves the model with none.
pub(super) fn set_thinking_level(Command { main, fields, .. }: &Command) -> CommandResult {
    let level = fields["level"].as_str().unwrap_or_default();
    main.models.set_thinking(Thinking::named(level));
    DONE
}

pub(super) fn cycle_thinking_level(Command { main, .. }: &Command) -> CommandResult {
    let next = main.models.cycle_thinking();
    Ok(next.map_or(Json::Null, |next| object! {"level": next.name()}.into()))
}

pub(super) fn models(Command { server, .. }: &Command) -> CommandResult {
    let models = server.world.models();
    let models: Json = models.iter().map(|it| describe(server, it)).collect();
    Ok(object! {"models": models}.into())
}

pub(super) fn set_model(command: &Command) -> CommandResult {
    let name = |key| command.field::<Option<String>>(key);
    let [provider, id] = [name("provider")?, name("modelId")?]
        .map(|part| part.unwrap_or_else(|| "undefined".into()));
    let mut known = command.server.world.models();
    known.push(Model::clone(&command.main.models.current()));
    let model = known
        .into_iter()
        .find(|it| it.provider == provider && it.id == id);
    let model = model.ok_or(format!("Model not found: {provider}/{id}"))?;
    Ok(choose_model(command, model))
}

/// Returns the model's description.
pub(super) fn choose_model(Command { server, main, .. }: &Command, model: Model) -> Json {
    let described = describe(server, &model);
    if model != *main.models.current() {
        server.client.tools.write_system_prompt();
    }
    main.models.choose(model, Some("default"));
    described.into()
}

pub(super) async fn cycle_model(command @ Command { server, main, .. }: &Command) -> CommandResult {
    if server.world.args.flags.contains(&"models") {
        return command.refuse("`cycle_model` under `--models`").await;
    }
    let mut models = server.world.models();
    if models.len() == 1 {
        return Ok(Json::Null);
    }
    let place = models.iter().position(|it| *it == *main.models.current());
    let next = models.swap_remove(place.map_or(0, |place| (place + 1) % models.len()));
    let model = describe(server, &next);
    server.client.tools.write_system_prompt();
    main.models.choose(next, None);
    let level = main.models.level().name();
    Ok(object! {"model": model, "thinkingLevel": level, "isScoped": false}.into())
}

pub(super) async fn set_fast_mode(command: &Command) -> CommandResult {
    // omp has a fast mode for this API, and so says nothing when it is turned off.
    let has_tiers = command.server.world.model().api == Api::AnthropicMessages;
    if has_tiers && command.is_enabled() {
        return command.refuse("fast mode on `anthropic-messages`").await;
    } else if !has_tiers {
        command.server.client.send(&Event::Notice {
            level: "info",
            message: "The current model has no fast mode.",
            source: "priority",
        });
    }
    if command.is_enabled() {
        return Err("Fast mode is unavailable for the current model.".into());
    }
    Ok(object! {"enabled": false, "active": false}.into())
}

pub(super) fn set_interrupt_mode(Command { server, fields, .. }: &Command) -> CommandResult {
    server
        .world
        .toggle(|to| to.steers_at_once = fields["mode"] != "wait");
    server.interrupt_mode.replace(fields["mode"].clone());
    DONE
}

pub(super) async fn login(command: &Command) -> CommandResult {
    let id: Option<String> = command.field("providerId")?;
    match id.as_deref().unwrap_or("undefined") {
        id if command.server.world.release.knows(LOGINS, id) => command.refuse("`login`").await,
        id => Err(format!("Unknown OAuth provider: {id}").into()),
    }
}

pub(super) fn login_providers(Command { server, .. }: &Command) -> CommandResult {
    let describe =
        |id: &str| object! {"id": id, "name": id, "available": true, "authenticated": false};
    let providers: Json = server.world.release.list(LOGINS).map(describe).collect();
    Ok(object! {"providers": providers}.into())
}

pub(super) fn set_todos(Command { main, fields, .. }: &Command) -> CommandResult {
    main.todos.replace(Todos::of(&fields["phases"])?);
    Ok(object! {"todoPhases": Json::of(&*main.todos.borrow())}.into())
}

pub(super) fn set_session_name(command @ Command { server, main, .. }: &Command) -> CommandResult {
    let name = command.fields["name"].as_str().unwrap_or_default();
    let words = name.split(|c: char| c == ' ' || c.is_control());
    let name = words
        .filter(|it| !it.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    let name = name.trim();
    if name.is_empty() {
        return Err("Session name cannot be empty".into());
    }
    main.session
        .borrow_mut()
        .set_title(&server.world, name, None);
    DONE
}
