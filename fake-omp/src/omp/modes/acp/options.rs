//! A session's mode, model and level of thinking.

use super::connection::{MethodResult, shown};
use super::frame::Update;
use super::session::OpenSession;
use crate::omp::thinking::Thinking;
use crate::shared::argv::thinking_level;
use crate::shared::json::{Json, Object, object};

/// Each mode's id, name and description.
const MODES: [[&str; 3]; 2] = [
    ["default", "Default", "Standard ACP mode"],
    ["plan", "Plan", "Read-only planning, before any change"],
];

pub(super) fn state(session: &OpenSession) -> Object {
    let modes =
        MODES.map(|[id, name, about]| object! {"id": id, "name": name, "description": about});
    let modes = object! {"availableModes": modes.to_vec(), "currentModeId": mode(session)};
    object! {"configOptions": config(session), "modes": modes}
}

fn mode(session: &OpenSession) -> &'static str {
    MODES[usize::from(session.is_planning.get())][0]
}

fn config(session: &OpenSession) -> Vec<Object> {
    let select = |id: &str, name: &str, category: &str, current: &str, options: Vec<Object>| {
        object! {
            "id": id, "name": name, "category": category, "type": "select",
            "currentValue": current, "options": options,
        }
    };
    let option = |value: &str, name: &str, about: Option<&str>| {
        object! {"value": value, "name": name, "description": about}
    };
    let modes = MODES.map(|[id, name, about]| option(id, name, Some(about)));
    let (world, agent) = (&session.client.world, session.agent());
    let models = world.models().into_iter().map(|model| {
        let name = model.to_string();
        option(&name, &model.abilities(&world.release).name, Some(&name))
    });
    let abilities = agent.models.abilities();
    let mut levels = vec![
        option("off", "Off", None),
        option("auto", "Auto", Some("Auto-detect for each prompt")),
    ];
    let own_levels = abilities.levels.iter().map(Json::of);
    levels.extend(own_levels.map(|level| object! {"value": &level, "name": level}));
    let (model, level) = (
        agent.models.current().to_string(),
        agent.models.thinking().name(),
    );
    let level = level
        .as_str()
        .filter(|_| abilities.reasons)
        .unwrap_or("off");
    vec![
        select("mode", "Mode", "mode", mode(session), modes.to_vec()),
        select("model", "Model", "model", &model, models.collect()),
        select("thinking", "Thinking", "thought_level", level, levels),
    ]
}

pub(super) fn report_change(session: &OpenSession) {
    let config_options = config(session);
    session.client.update(Update::Config { config_options });
}

pub(super) fn set_mode(session: &OpenSession, wanted: &Json) -> MethodResult {
    if !MODES.iter().any(|[id, ..]| wanted == id) {
        return Err(format!("Unsupported ACP mode: {}", shown(wanted)).into());
    }
    session.is_planning.set(wanted == "plan");
    session.client.update(Update::Mode {
        current_mode_id: wanted,
    });
    report_change(session);
    Ok(object! {})
}

pub(super) fn set(session: &OpenSession, params: &Json) -> MethodResult {
    let (id, value) = (shown(&params["configId"]), &params["value"]);
    match id.as_str() {
        _ if matches!(value, Json::Bool(_)) => {
            return Err(format!("Unsupported boolean ACP config option: {id}").into());
        }
        "mode" => drop(set_mode(session, value)?),
        "model" => set_model(session, &shown(value))?,
        "thinking" => set_thinking(session, &shown(value))?,
        _ => return Err(format!("Unknown ACP config option: {id}").into()),
    }
    Ok(object! {"configOptions": config(session)})
}

/// If the model changes, the agent reports that with `model_changed`.
fn set_model(session: &OpenSession, name: &str) -> Result<(), String> {
    let world = &session.client.world;
    let mut models = world.models().into_iter();
    let model = models.find(|model| model.to_string() == name);
    let model = model.ok_or_else(|| format!("Unknown ACP model: {name}"))?;
    // The choice is this session's alone.
    let of_new_sessions = world.model();
    session.agent().models.choose(model, Some("default"));
    world.set_model(of_new_sessions);
    Ok(())
}

/// If the level changes, the agent reports that with `thinking_level_changed`.
fn set_thinking(session: &OpenSession, word: &str) -> Result<(), String> {
    let level = thinking_level(word).or((word == "inherit").then_some(word));
    let level = level.ok_or_else(|| format!("Unknown ACP thinking level: {word}"))?;
    session.agent().models.set_thinking(Thinking::named(level));
    Ok(())
}
