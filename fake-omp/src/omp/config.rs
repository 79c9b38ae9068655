//! omp's own configuration: that of the fake's home, then the scenario's, the project's and the
//! overlays, each of which overrides those before it.
//!
//! What a scenario could set is played. Any other key is kept with its class, so that the fake can
//! refuse at the moment when it would matter.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ompkit_protocol::nesting::check_toml;
use ompkit_protocol::text::decode;
use serde::Deserialize;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use crate::omp::cli::Args;
use crate::omp::surroundings::Unplayed;
use crate::shared::catalogue::moment::FAILED_REQUEST;
use crate::shared::catalogue::{Class, SETTINGS};
use crate::shared::exit::EarlyExit;
use crate::shared::json::{Json, read_as};
use crate::shared::origin::omp_variable;
use crate::shared::release::Release;
use crate::shared::scenario::{Scenario, Settings};
use crate::shared::stand_in::{MISSING_OVERLAY, OVERLAYS};

const PROJECT_FILES: [&str; 2] = [".omp/settings.json", ".omp/config.yml"];
const FALLBACK_CHAIN: &str = "retry.fallbackChains.default";
const MAX_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 32;

/// The names by which `disabledProviders` turns off the search of another agent's folders.
const SOURCES: [&str; 5] = ["agents", "claude", "codex", "gemini", "native"];

/// The switches that a scenario has no key for. An RPC client can change most of them while omp runs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Toggles {
    pub(crate) retry: bool,
    pub(crate) compaction: bool,
    /// The model hears everything in that queue at once, not one message a turn.
    pub(crate) all_steering: bool,
    pub(crate) all_follow_ups: bool,
    /// Steering sends a running command to the background.
    pub(crate) steers_at_once: bool,
    /// A new list of todos gives the session a title.
    pub(crate) titles_plans: bool,
}

/// What the catalogue says of a setting.
#[derive(Deserialize)]
pub(crate) struct SettingFacts {
    pub(crate) group: String,
    /// A type, or the choices with `|` between them.
    pub(crate) form: String,
    #[serde(default)]
    pub(crate) default: Json,
    /// It has a default, which the catalogue leaves out.
    #[serde(default)]
    pub(crate) unkept: bool,
}

pub(crate) struct Config {
    pub(crate) toggles: Toggles,
    pub(crate) unplayed: Vec<Unplayed>,
    /// The scenario's settings and the files, the one that wins last.
    pub(crate) documents: Vec<Json>,
}

impl Config {
    /// Reads the files, and changes the scenario's settings to match.
    pub(crate) fn read(
        [agent_folder, cwd]: [&Path; 2],
        args: &Args,
        release: &Release,
        scenario: &mut Scenario,
    ) -> Result<Self, EarlyExit> {
        let of_scenario = Json::of(&scenario.settings.omp_config());
        // A scenario's 0 means `retry.enabled: false`, and leaves the limit as it is. A file's 0 is a limit.
        let is_retry_off = scenario
            .settings
            .retries
            .take_if(|&mut it| it == 0)
            .is_some();
        let mut config = Self {
            toggles: Toggles {
                retry: !is_retry_off,
                compaction: true,
                all_steering: false,
                all_follow_ups: false,
                steers_at_once: true,
                titles_plans: true,
            },
            unplayed: Vec::new(),
            documents: vec![Json::of(&scenario.guards_off())],
        };
        let mut values: Vec<(String, Json, PathBuf)> = Vec::new();
        for (layer, (file, is_named)) in files(agent_folder, cwd, args).enumerate() {
            if layer == 1 {
                values.retain(|(key, ..)| value_at(&of_scenario, key).is_undefined());
                config.documents.push(of_scenario.clone());
            }
            let Some(document) = read_layer(&file, is_named)? else {
                continue;
            };
            for (key, value) in leaves("", &document) {
                values.retain(|(earlier, ..)| *earlier != key);
                values.push((key, value.clone(), file.clone()));
            }
            config.documents.push(document);
        }
        for (key, value, file) in values {
            if let Some(name) = unknown_fallback(&key, &value, args, scenario) {
                let what = format!("falling back to {name}, which no [[model]] lists,");
                config
                    .unplayed
                    .push(Unplayed::new(what, Class::Refused(FAILED_REQUEST)));
                continue;
            }
            let is_played = config.play(&key, &value, &mut scenario.settings).is_some();
            if !is_played && !changes_nothing(&key, &value, args, scenario) {
                // The other roles matter only to subagents.
                let class = if key == "modelRoles.default" {
                    Class::Unclassed
                } else {
                    class_of(&key, &value, release).unwrap_or_else(|| class_by_table(&key))
                };
                config.unplayed.push(described(&key, &file, class));
            }
        }
        Ok(config)
    }

    fn play(&mut self, key: &str, value: &Json, settings: &mut Settings) -> Option<()> {
        let switch = || read_as::<bool>(value).ok();
        match key {
            "retry.enabled" => self.toggles.retry = switch()?,
            "retry.maxRetries" => settings.retries = Some(value.as_u64()?.try_into().ok()?),
            "retry.baseDelayMs" => settings.retry_delay_ms = Some(value.as_u64()?),
            FALLBACK_CHAIN => settings.fallback = read_as(value).ok()?,
            "compaction.enabled" => self.toggles.compaction = switch()?,
            "compaction.keepRecentTokens" => settings.keep_recent_tokens = Some(value.as_u64()?),
            "steeringMode" => self.toggles.all_steering = value.as_str()? == "all",
            "followUpMode" => self.toggles.all_follow_ups = value.as_str()? == "all",
            "task.agentIdleTtlMs" => settings.idle_ms = Some(value.as_u64()?),
            "async.enabled" => settings.background = Some(switch()?),
            "title.refreshOnReplan" => self.toggles.titles_plans = switch()?,
            "autoResume" => settings.auto_resume = Some(switch()?),
            "model.loopGuard.enabled" => settings.loop_guard = Some(switch()?),
            "tools.approvalMode" => settings.approval_mode = Some(read_as(value).ok()?),
            "edit.mode" => settings.edit_mode = Some(read_as(value).ok()?),
            _ => {
                let tool = key.strip_prefix("tools.approval.")?;
                settings.approval.insert(tool.into(), read_as(value).ok()?);
            }
        }
        Some(())
    }
}

/// Real omp is served only the scenario's models, and the one on its command line.
fn unknown_fallback<'a>(
    key: &str,
    chain: &'a Json,
    args: &Args,
    scenario: &Scenario,
) -> Option<&'a str> {
    let items = if key == FALLBACK_CHAIN {
        chain.items()
    } else {
        &[]
    };
    let is_served = |name: &str| {
        args.model_flags.name.as_deref() == Some(name)
            || scenario.models().iter().any(|it| it.to_string() == name)
    };
    items
        .iter()
        .filter_map(Json::as_str)
        .find(|name| !is_served(name))
}

/// Whether a project has settings, rules or agents of its own.
pub(crate) fn is_configured(project: &Path) -> bool {
    project.join(".omp").exists()
}

/// Each file, and whether the call has named it.
fn files(agent_folder: &Path, cwd: &Path, args: &Args) -> impl Iterator<Item = (PathBuf, bool)> {
    let mut overlays: Vec<_> = omp_variable(OVERLAYS)
        .iter()
        .flat_map(std::env::split_paths)
        .collect();
    overlays.retain(|it| !it.ends_with(MISSING_OVERLAY) && !it.as_os_str().is_empty());
    overlays.extend_from_slice(&args.configs);
    let project = PROJECT_FILES.map(|name| cwd.join(name));
    let found = [agent_folder.join("config.yml")].into_iter().chain(project);
    let named = overlays.into_iter().map(|name| (cwd.join(name), true));
    found.map(|file| (file, false)).chain(named)
}

fn read_layer(file: &Path, is_named: bool) -> Result<Option<Json>, EarlyExit> {
    let shown = file.display();
    match read_document(file) {
        Ok(document) => Ok(Some(document)),
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(EarlyExit::fake(format_args!(
                "cannot read {shown}: {error}"
            )))
        }
        Err(_) if is_named => Err(EarlyExit::omp(format!(
            "Error: Config overlay not found: {shown}"
        ))),
        Err(_) => Ok(None),
    }
}

pub(crate) fn read_document(file: &Path) -> io::Result<Json> {
    let bytes = ompkit_protocol::file::read(file, MAX_BYTES)?;
    let text = decode(&bytes);
    if file.extension() != Some("toml".as_ref()) {
        return Ok(as_json(&parse_yaml(&text)?));
    }
    check_toml(&text).map_err(io::Error::other)?;
    let table: toml::Table = text.parse().map_err(io::Error::other)?;
    Ok(Json::of(&table))
}

/// omp's own keys in another agent's file. omp passes over the rest, and over a file that it cannot read.
pub(crate) fn foreign(file: &Path, release: &Release) -> Vec<Unplayed> {
    let document = read_document(file).unwrap_or_default();
    let setting =
        |(key, value): (String, _)| Some(described(&key, file, class_of(&key, value, release)?));
    leaves("", &document)
        .into_iter()
        .filter_map(setting)
        .collect()
}

fn described(key: &str, file: &Path, class: Class) -> Unplayed {
    let part = if matches!(class, Class::Played(_)) {
        "this value of "
    } else {
        ""
    };
    Unplayed::new(
        format!("{part}the setting `{key}` in {}", file.display()),
        class,
    )
}

/// Each value that is no table, by its key with dots.
fn leaves<'a>(key: &str, value: &'a Json) -> Vec<(String, &'a Json)> {
    let Json::Object(table) = value else {
        return if key.is_empty() {
            Vec::new()
        } else {
            vec![(key.into(), value)]
        };
    };
    let dot = if key.is_empty() { "" } else { "." };
    // omp takes a dot in a name for part of that name, so such a key sets nothing.
    let plain = table.iter().filter(|(name, _)| !name.contains('.'));
    let below = |(name, value)| leaves(&format!("{key}{dot}{name}"), value);
    plain.flat_map(below).collect()
}

pub(crate) fn value_at<'a>(document: &'a Json, key: &str) -> &'a Json {
    key.split('.').fold(document, |table, name| &table[name])
}

/// Values of settings that are refused, with which omp does what it does without them.
fn changes_nothing(key: &str, value: &Json, args: &Args, scenario: &Scenario) -> bool {
    match key {
        "modelRoles.default" => {
            args.model_flags.name.is_some() || *value == *scenario.models()[0].to_string()
        }
        "disabledProviders" => {
            let providers: Vec<_> = scenario
                .models()
                .into_iter()
                .map(|it| it.provider)
                .collect();
            let used = SOURCES
                .into_iter()
                .chain(providers.iter().map(String::as_str));
            used.into_iter()
                .all(|name| !value.items().contains(&name.into()))
        }
        "lsp.diagnosticsOnWrite" | "model.toolCallLoopGuard.enabled" | "ttsr.builtinRules" => {
            !value.is_true()
        }
        _ => matches!(value, Json::Null),
    }
}

/// The class of the setting that `key` is, or is a part of. A default has no effect.
fn class_of(key: &str, value: &Json, release: &Release) -> Option<Class> {
    let ends = key.match_indices('.').map(|(at, _)| at).chain([key.len()]);
    let entry = ends
        .rev()
        .find_map(|end| SETTINGS.entry(release, &key[..end]))?;
    let facts: SettingFacts = serde_json::from_str(entry.facts).ok()?;
    if entry.name == key && facts.default == *value {
        return Some(Class::NoEffect("It is the default."));
    }
    Some(SETTINGS.class(entry.name))
}

/// omp knows many old names of its settings. So a key that it does not list has its class of another
/// release, or else is refused as its neighbours are. Without any it has no class.
fn class_by_table(key: &str) -> Class {
    if let own @ (Class::Refused(_) | Class::NoEffect(_)) = SETTINGS.class(key) {
        return own;
    }
    let table = key.split('.').next();
    let neighbours = SETTINGS
        .classed()
        .filter(|(name, _)| name.split('.').next() == table);
    let classes = neighbours.map(|(_, class)| class);
    let strictest = classes.min_by_key(|class| match class {
        Class::Refused(_) => 0,
        Class::NoEffect(_) => 2,
        Class::Played(_) | Class::Unclassed => 1,
    });
    strictest.unwrap_or(Class::Unclassed)
}

fn as_json(value: &Yaml) -> Json {
    match value {
        Yaml::Boolean(value) => (*value).into(),
        Yaml::Integer(value) => (*value).into(),
        Yaml::Real(_) => value.as_f64().into(),
        Yaml::String(text) => text.into(),
        Yaml::Array(items) => items.iter().map(as_json).collect(),
        Yaml::Hash(table) => {
            let field =
                |(name, value): (&Yaml, _)| Some((name.as_str()?.to_owned(), as_json(value)));
            Json::Object(table.iter().filter_map(field).collect())
        }
        Yaml::Null | Yaml::Alias(_) | Yaml::BadValue => Json::Null,
    }
}

/// The first document of YAML, or of JSON, which is YAML too.
pub(crate) fn parse_yaml(text: &str) -> io::Result<Yaml> {
    // The loader copies what an alias names and nests by recursion, so a small file could exhaust it.
    let (mut parser, mut depth) = (Parser::new_from_str(text), 0);
    loop {
        match parser.next_token().map_err(io::Error::other)?.0 {
            Event::StreamEnd => break,
            Event::Alias(_) => return Err(io::Error::other("the fake does not read YAML aliases")),
            Event::MappingStart(..) | Event::SequenceStart(..) if depth == MAX_DEPTH => {
                return Err(io::Error::other(format!(
                    "it is nested deeper than {MAX_DEPTH}"
                )));
            }
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            _ => {}
        }
    }
    let documents = YamlLoader::load_from_str(text).map_err(io::Error::other)?;
    Ok(documents.into_iter().next().unwrap_or(Yaml::Null))
}
