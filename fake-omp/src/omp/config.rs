//! omp's own configuration in a project and in `--config`, which overrides the scenario's settings.
//!
//! What a scenario could set is played. Any other key is kept by name, so that the fake can refuse
//! at the moment when it would matter. The user's `~/.omp` is never read: a test must not depend on it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ompkit_protocol::text::decode;
use serde::de::DeserializeOwned;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use crate::shared::exit::Exit;
use crate::shared::json::Json;
use crate::shared::scenario::Settings;

const PROJECT_FILES: [&str; 2] = [".omp/settings.json", ".omp/config.yml"];
const MAX_BYTES: u64 = 1 << 20;
const MAX_DEPTH: usize = 32;

/// The settings that an RPC client can also change while omp runs.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Toggles {
    pub(crate) retry: bool,
    pub(crate) compaction: bool,
    /// The model hears everything in that queue at once, not one message a turn.
    pub(crate) all_steering: bool,
    pub(crate) all_follow_ups: bool,
}

pub(crate) struct Config {
    pub(crate) toggles: Toggles,
    /// Each key that is set and not played, with dots in it, and its file.
    unplayed: Vec<(String, PathBuf)>,
    /// The files as they were read, the one that wins last.
    pub(crate) documents: Vec<Json>,
}

impl Config {
    /// Reads the files, later ones winning, and changes `settings` to match.
    pub(crate) fn read(
        cwd: &Path,
        overlays: &[PathBuf],
        settings: &mut Settings,
    ) -> Result<Self, Exit> {
        let mut config = Self {
            toggles: Toggles {
                retry: true,
                compaction: true,
                all_steering: false,
                all_follow_ups: false,
            },
            unplayed: Vec::new(),
            documents: Vec::new(),
        };
        let project = PROJECT_FILES.iter().map(|name| (cwd.join(name), false));
        for (file, named) in project.chain(overlays.iter().map(|name| (cwd.join(name), true))) {
            let shown = file.display();
            let text = ompkit_protocol::file::read(&file, MAX_BYTES);
            match text.and_then(|bytes| parse_yaml(&decode(&bytes))) {
                Ok(tables) => {
                    config.take_in("", &tables, &file, settings);
                    config.documents.push(as_json(&tables));
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    if named {
                        return Err(Exit::omp(format!(
                            "Error: Config overlay not found: {shown}"
                        )));
                    }
                }
                Err(error) => return Err(Exit::fake(format_args!("cannot read {shown}: {error}"))),
            }
        }
        Ok(config)
    }

    /// Describes a key that the fake does not play, if one is set that begins with any of these.
    pub(crate) fn unplayed(&self, prefixes: &[&str]) -> Option<String> {
        let concerns = |key: &str| prefixes.iter().any(|prefix| key.starts_with(prefix));
        let (key, file) = self.unplayed.iter().find(|(key, _)| concerns(key))?;
        Some(format!("the setting `{key}` in {}", file.display()))
    }

    fn take_in(&mut self, key: &str, value: &Yaml, file: &Path, settings: &mut Settings) {
        if let Yaml::Hash(table) = value {
            // omp takes a dot in a name for part of that name, so such a key sets nothing.
            let plain = |name: &Yaml| !name.as_str().unwrap_or_default().contains('.');
            for (name, value) in table.iter().filter(|(name, _)| plain(name)) {
                let dot = if key.is_empty() { "" } else { "." };
                let key = format!("{key}{dot}{}", name.as_str().unwrap_or_default());
                self.take_in(&key, value, file, settings);
            }
            return;
        }
        self.unplayed.retain(|(earlier, _)| earlier != key);
        if !value.is_null() && self.play(key, value, settings).is_none() {
            self.unplayed.push((key.into(), file.into()));
        }
    }

    fn play(&mut self, key: &str, value: &Yaml, settings: &mut Settings) -> Option<()> {
        let count = || u64::try_from(value.as_i64()?).ok();
        match key {
            "retry.enabled" => self.toggles.retry = value.as_bool()?,
            "retry.maxRetries" => settings.retries = Some(count()?.try_into().ok()?),
            "retry.baseDelayMs" => settings.retry_delay_ms = Some(count()?),
            "compaction.enabled" => self.toggles.compaction = value.as_bool()?,
            "compaction.keepRecentTokens" => settings.keep_recent_tokens = Some(count()?),
            "steeringMode" => self.toggles.all_steering = value.as_str()? == "all",
            "followUpMode" => self.toggles.all_follow_ups = value.as_str()? == "all",
            "task.agentIdleTtlMs" => settings.idle_ms = Some(count()?),
            "async.enabled" => settings.background = Some(value.as_bool()?),
            "autoResume" => settings.auto_resume = Some(value.as_bool()?),
            "model.loopGuard.enabled" => settings.loop_guard = Some(value.as_bool()?),
            "tools.approvalMode" => settings.approval_mode = Some(word(value)?),
            // Off is omp's default, and all that the fake plays.
            "advisor.enabled" | "prewalk.enabled" if !value.as_bool()? => {}
            _ => {
                let tool = key.strip_prefix("tools.approval.")?;
                settings.approval.insert(tool.into(), word(value)?);
            }
        }
        Some(())
    }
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

fn word<T: DeserializeOwned>(value: &Yaml) -> Option<T> {
    serde_json::from_value(value.as_str()?.into()).ok()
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

pub(crate) fn read_document(file: &Path) -> io::Result<Json> {
    let bytes = ompkit_protocol::file::read(file, MAX_BYTES)?;
    Ok(as_json(&parse_yaml(&decode(&bytes))?))
}
