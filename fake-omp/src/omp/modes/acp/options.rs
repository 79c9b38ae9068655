//! A session's mode, model and level of thinking.

use super::connection::{MethodResult, shown};
use super::frame::Update;
use super::session::OpenSession;
use crate::shared::json::{Json, Object, object};
use crate::shared::words::listed;

/// Each mode's id, name and description.
const MODES: [[&str; 3]; 2] = [
    ["default", "Default", "Standard ACP mode"],
    ["plan", "Plan", "Read-only planning, before any change"],
];

/// omp takes these, and they mean `off` to a model that does not think in levels, as no scenario's does.
const LEVELS: &str = "minimal low medium high xhigh max";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Thinking {
    #[default]
    Unset,
    Off,
    Auto,
}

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
    let models = session.client.world.models().into_iter().map(|model| {
        let name = model.to_string();
        option(&name, &model.id, Some(&name))
    });
    let levels = vec![
        option("off", "Off", None),
        option("auto", "Auto", Some("Auto-detect for each prompt")),
    ];
    let model = session.agent().models.current().to_string();
    vec![
        select("mode", "Mode", "mode", mode(session), modes.to_vec()),
        select("model", "Model", "model", &model, models.collect()),
        select("thinking", "Thinking", "thought_level", "off", levels),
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

fn set_thinking(session: &OpenSession, level: &str) -> Result<(), String> {
    let thinking = match level {
        "auto" => Thinking::Auto,
        "off" => Thinking::Off,
        _ if listed(LEVELS, level) => Thinking::Unset,
        _ => return Err(format!("Unknown ACP thinking level: {level}")),
    };
    if session.thinking.replace(thinking) != thinking {
        report_change(session);
    }
    Ok(())
}
