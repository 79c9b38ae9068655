//! `omp config get`, `list` and `path`.

use std::collections::BTreeMap;

use super::indented;
use crate::omp::cli::Probe;
use crate::omp::world::World;
use crate::shared::exit::{Exit, not_modelled};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::Span;

const SETTINGS: &str = include_str!("settings.tsv");

const ADVICE: &str = "\n\nRun 'omp config list' to see available keys";

/// One row of the table, with its value here.
struct Setting {
    key: &'static str,
    group: &'static str,
    /// A type, or the choices with `|` between them.
    form: &'static str,
    /// None if it is a default that the fake does not keep.
    value: Option<Json>,
    description: &'static str,
}

pub(super) fn run(world: &World, probe: &Probe) -> Result<String, Exit> {
    match probe.word(0) {
        Some("path") => Ok(format!("{}\n", world.agent_folder.display())),
        Some("get") => get(world, probe),
        _ if probe.json => {
            let described = settings(world).map(|it| (it.key, it.described().into()));
            Ok(indented(described.collect::<Object>()))
        }
        _ => Ok(list(world)),
    }
}

fn get(world: &World, probe: &Probe) -> Result<String, Exit> {
    let key = probe.word(1).filter(|key| !key.is_empty());
    let key = key.ok_or_else(|| Exit::omp(format!("Usage: omp config get <key>{ADVICE}")))?;
    let setting = settings(world).find(|setting| setting.key == key);
    let setting = setting.ok_or_else(|| Exit::omp(format!("Unknown setting: {key}{ADVICE}")))?;
    match &setting.value {
        None => Err(Exit::fake(not_modelled(format_args!(
            "the default of `{key}`"
        )))),
        Some(_) if probe.json => Ok(indented(object! {"key": key}.and(setting.described()))),
        Some(_) => Ok(setting.shown() + "\n"),
    }
}

fn list(world: &World) -> String {
    let mut groups = BTreeMap::<_, String>::new();
    for setting in settings(world) {
        let (key, value, form) = (setting.key, setting.shown(), setting.form);
        let line = format!("  {key} = {value} ({form})\n");
        groups.entry(setting.group).or_default().push_str(&line);
    }
    let part = |(group, lines)| format!("[{group}]\n{lines}\n");
    let parts: String = groups.into_iter().map(part).collect();
    format!("Settings:\n\n{parts}")
}

/// The settings of this release. A project's value wins over the scenario's, and that over the default.
fn settings(world: &World) -> impl Iterator<Item = Setting> {
    let mut scenario = world.scenario.settings.omp_config();
    let default_model = serde_json::json!({"default": world.scenario.models()[0].to_string()});
    scenario.insert("modelRoles".into(), default_model);
    let layers = [vec![Json::of(&scenario)], world.configuration()].concat();
    let rows = SETTINGS.lines().filter(|line| !line.starts_with('#'));
    rows.filter_map(move |row| {
        let mut cells = row.split('\t');
        let [releases, key, group, form, default, description] =
            std::array::from_fn(|_| cells.next().unwrap_or_default());
        let given = layers
            .iter()
            .map(|layer| key.split('.').fold(layer, |table, name| &table[name]))
            .filter(|value| !matches!(value, Json::Undefined | Json::Null));
        let default =
            || (default != "?").then(|| serde_json::from_str(default).unwrap_or_default());
        world.release.has(Span::parse(releases)).then(|| Setting {
            key,
            group,
            form,
            value: given.cloned().reduce(merged).or_else(default),
            description,
        })
    })
}

fn merged(under: Json, over: Json) -> Json {
    match (under, over) {
        (Json::Object(under), Json::Object(over)) => under.and(over).into(),
        (_, over) => over,
    }
}

impl Setting {
    fn described(&self) -> Object {
        let is_type = ["boolean", "number", "string", "array", "record"].contains(&self.form);
        object! {
            "value": self.value.as_ref(),
            "type": if is_type { self.form } else { "enum" },
            "description": self.description,
        }
    }

    fn shown(&self) -> String {
        match &self.value {
            None | Some(Json::Undefined | Json::Null) => "(not set)".into(),
            Some(Json::String(text)) => text.clone(),
            Some(value) => value.to_string(),
        }
    }
}
