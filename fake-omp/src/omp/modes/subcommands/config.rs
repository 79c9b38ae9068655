//! `omp config get`, `list` and `path`.

use std::collections::BTreeMap;

use super::indented;
use crate::omp::cli::Probe;
use crate::omp::config::{SettingFacts, value_at};
use crate::omp::world::World;
use crate::shared::catalogue::SETTINGS;
use crate::shared::exit::{EarlyExit, not_modelled};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::UPPER_KEYS_FIRST;
use crate::shared::scenario::config_of_a_run;

const ADVICE: &str = "\n\nRun 'omp config list' to see available keys";

/// One row of the table, with its value here.
struct Setting {
    key: &'static str,
    group: String,
    form: String,
    /// None if it is a default that the fake does not keep.
    value: Option<Json>,
}

pub(super) fn run(world: &World, probe: &Probe) -> Result<String, EarlyExit> {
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

fn get(world: &World, probe: &Probe) -> Result<String, EarlyExit> {
    let key = probe.word(1).filter(|key| !key.is_empty());
    let key = key.ok_or_else(|| EarlyExit::omp(format!("Usage: omp config get <key>{ADVICE}")))?;
    let setting = settings(world).find(|setting| setting.key == key);
    let setting =
        setting.ok_or_else(|| EarlyExit::omp(format!("Unknown setting: {key}{ADVICE}")))?;
    match &setting.value {
        None => Err(EarlyExit::fake(not_modelled(format_args!(
            "the default of `{key}`"
        )))),
        Some(_) if probe.json => Ok(indented(object! {"key": key}.and(setting.described()))),
        Some(_) => Ok(setting.shown() + "\n"),
    }
}

fn list(world: &World) -> String {
    let mut groups = BTreeMap::<_, String>::new();
    for setting in settings(world) {
        let (key, value, form) = (setting.key, setting.shown(), &setting.form);
        let line = format!("  {key} = {value} ({form})\n");
        groups.entry(setting.group).or_default().push_str(&line);
    }
    let part = |(group, lines)| format!("[{group}]\n{lines}\n");
    let parts: String = groups.into_iter().map(part).collect();
    format!("Settings:\n\n{parts}")
}

/// The settings of this release, each with the value that wins.
fn settings(world: &World) -> impl Iterator<Item = Setting> {
    let mut layers = vec![Json::of(&config_of_a_run(world.scenario.models().first()))];
    layers.extend_from_slice(world.configuration());
    SETTINGS.entries(&world.release).filter_map(move |entry| {
        let facts: SettingFacts = serde_json::from_str(entry.facts).ok()?;
        let given = layers
            .iter()
            .map(|layer| value_at(layer, entry.name))
            .filter(|value| !matches!(value, Json::Undefined | Json::Null));
        let default = (!facts.unkept).then_some(facts.default);
        Some(Setting {
            key: entry.name,
            group: facts.group,
            form: facts.form,
            value: given
                .cloned()
                .reduce(|under, over| merged(world, under, over))
                .or(default),
        })
    })
}

fn merged(world: &World, under: Json, over: Json) -> Json {
    match (under, over) {
        (Json::Object(under), Json::Object(over)) if world.release.has(UPPER_KEYS_FIRST) => {
            over.clone().and(under).and(over).into()
        }
        (Json::Object(under), Json::Object(over)) => under.and(over).into(),
        (_, over) => over,
    }
}

impl Setting {
    fn described(&self) -> Object {
        let is_type = ["boolean", "number", "string", "array", "record"].contains(&&*self.form);
        // The fake keeps none of omp's sentences, but for one that the alarm compares.
        let description = match self.key {
            "retry.maxRetries" => "Maximum retry count for a request that fails",
            _ => "",
        };
        object! {
            "value": self.value.as_ref(),
            "type": if is_type { &*self.form } else { "enum" },
            "description": description,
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
