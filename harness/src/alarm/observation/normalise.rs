//! The one normaliser: it applies [`masks`](super::masks) and keeps all else.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::catalogue::CATALOGUE;
use super::given::{Given, kept_under};
use super::masks::{FIELDS, Hide, SNAPSHOT, TEXTS};
use super::requests::{REQUESTS, THREAD};
use super::{Observation, lanes, marks};

/// One group for each of [`TEXTS`].
static PATTERNS: LazyLock<Regex> = LazyLock::new(|| {
    let groups = TEXTS.iter().map(|mask| format!("({})", mask.pattern));
    Regex::new(&groups.collect::<Vec<_>>().join("|")).expect("each is a pattern")
});

/// Fields whose inside is the scenario's own, so that no name in it means what it means to omp.
const ARGUMENTS: [&str; 3] = ["args", "arguments", "parameters"];

/// What is known of a check's surroundings.
#[derive(Debug, Clone, Default)]
pub(crate) struct Normaliser {
    /// Texts that are this run's alone, each with its mark.
    local: Vec<(String, &'static str)>,
    given: Given,
}

impl Normaliser {
    pub(crate) fn learn_sandbox(&mut self, root: &Path) {
        let root = root
            .to_string_lossy()
            .trim_end_matches(std::path::is_separator)
            .to_owned();
        // omp names a folder of sessions after the working directory, with dashes for slashes.
        let dashed = format!(
            "-{}",
            root.trim_start_matches('/').replace(['/', '\\', ':'], "-")
        );
        self.local.push((root, "«sandbox»"));
        self.local.push((dashed, "«-sandbox»"));
    }

    pub(crate) fn learn_extension(&mut self, path: &str) {
        self.local.insert(0, (path.into(), "«extension»"));
    }

    /// A release's number is no change in itself.
    pub(crate) fn learn_version(&mut self, version: &str) {
        if version.contains('.') {
            self.local.push((version.into(), "«version»"));
        }
    }

    /// Takes note of a scenario, a prompt or a command, whose text must come out as it went in.
    pub(crate) fn learn_given(&mut self, input: &Value) {
        self.given.learn(input, true);
    }

    pub(crate) fn normalise(&self, mut observation: Observation) -> Observation {
        let mut ids = Ids::default();
        for (name, mut frames) in std::mem::take(&mut observation.streams) {
            link_to_previous(&mut frames);
            for frame in &mut frames {
                self.mask(frame, "", &mut ids);
            }
            observation.streams.extend(lanes::sort(&name, frames));
        }
        let texts = Arc::make_mut(&mut observation.texts);
        // Deltas are whole only now.
        let (nothing, sentences) = (Given::default(), self.given.sentences());
        for (name, frames) in &mut observation.streams {
            let mut mark = |part: &mut Value, given: &Given| {
                each_text(part, &mut |text| {
                    let whole = std::mem::replace(text, given.mark(text));
                    texts.extend(kept_under(&whole).map(|mark| (mark, whole)));
                });
            };
            for frame in frames {
                match frame {
                    _ if name == CATALOGUE => mark(frame, &nothing),
                    Value::Object(fields) if name.starts_with(REQUESTS) => {
                        for (field, part) in fields {
                            mark(
                                part,
                                if field == THREAD {
                                    &self.given
                                } else {
                                    &sentences
                                },
                            );
                        }
                    }
                    _ => mark(frame, &self.given),
                }
            }
        }
        observation
    }

    /// A path as the name of a stream or in a fact, where an id has no number.
    pub(crate) fn mask_name(&self, name: &str) -> String {
        marks::without_numbers(&self.mask_text(name, &mut Ids::default()))
    }

    /// `path` is the keys that lead to `value`, with dots between.
    fn mask(&self, value: &mut Value, path: &str, ids: &mut Ids) {
        match value {
            Value::String(text) => *text = self.mask_text(text, ids),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item, path, ids)),
            Value::Object(fields) => self.mask_fields(fields, path, ids),
            _ => {}
        }
    }

    fn mask_fields(&self, fields: &mut Map<String, Value>, path: &str, ids: &mut Ids) {
        let streaming = fields.get("type").is_some_and(|kind| {
            let role = fields.get("message").map(|message| &message["role"]);
            kind == "message_update"
                || kind == "message_start" && role.is_some_and(|role| role == "assistant")
        });
        fields.retain(|name, value| {
            if ARGUMENTS.contains(&name.as_str()) {
                each_text(value, &mut |text| *text = self.mask_text(text, ids));
                return true;
            }
            let mask = FIELDS.iter().find(|mask| {
                mask.names(name)
                    && (mask.within.is_empty() || mask.within.iter().any(|end| path.ends_with(end)))
            });
            match (mask.map(|mask| mask.hide), value.as_str()) {
                (Some(Hide::Field), _) => return false,
                (Some(Hide::Id), Some(id)) if is_random(id) => {
                    *value = ids.mark(&format!("hex{} #", id.len()), id).into();
                }
                (Some(Hide::ValueButZero), _) if *value != 0 => *value = marks::placeholder(value),
                (Some(Hide::Value), text) => {
                    // A time keeps its form.
                    let form = text.map(|text| self.mask_text(text, ids).into());
                    *value = marks::placeholder(form.as_ref().unwrap_or(value));
                }
                _ if name == "partial" || streaming && name == "message" => {
                    self.mask(value, SNAPSHOT, ids);
                }
                _ if value.is_object() || value.is_array() => {
                    self.mask(value, &format!("{path}.{name}"), ids);
                }
                _ => self.mask(value, path, ids),
            }
            true
        });
    }

    fn mask_text(&self, text: &str, ids: &mut Ids) -> String {
        let mut text = text.to_owned();
        // Most strings are plain words, and none of those needs a search.
        if !text.contains(|c: char| c.is_ascii_digit() || matches!(c, '/' | '\\' | '-')) {
            return text;
        }
        for (local, mark) in &self.local {
            text = text.replace(local, mark);
        }
        // So that a baseline serves both systems.
        if cfg!(windows) {
            let with_slashes = |found: &Captures| found[0].replace('\\', "/");
            text = SANDBOX_PATH.replace_all(&text, with_slashes).into_owned();
        }
        let mark = |found: &Captures| {
            let group = found.iter().skip(1).position(|group| group.is_some());
            ids.mark(TEXTS[group.unwrap_or_default()].mark, &found[0])
        };
        PATTERNS.replace_all(&text, mark).into_owned()
    }
}

static SANDBOX_PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"«sandbox»[^\s"]*"#).expect("it is a pattern"));

/// The number of each id, by its form and its text.
#[derive(Default)]
struct Ids(HashMap<String, HashMap<String, usize>>);

impl Ids {
    fn mark(&mut self, form: &str, text: &str) -> String {
        if !form.ends_with('#') {
            return format!("«{form}»");
        }
        let known = self.0.entry(form.into()).or_default();
        let next = known.len() + 1;
        format!("«{form}{}»", known.entry(text.into()).or_insert(next))
    }
}

fn is_random(id: &str) -> bool {
    id.len() >= 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// An entry of a session whose parent is the entry before it says so. Otherwise one new entry would
/// read as a change to the next.
fn link_to_previous(entries: &mut [Value]) {
    let mut previous = Value::Null;
    for entry in entries {
        let id = entry["id"].clone();
        if previous.is_string() && entry["parentId"] == previous {
            entry["parentId"] = "«previous entry»".into();
        }
        previous = id;
        if let Some(Value::Array(inner)) = entry.pointer_mut("/data/entries") {
            link_to_previous(inner);
        }
    }
}

fn each_text(value: &mut Value, change: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) if !(text.starts_with('«') && text.ends_with('»')) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|item| each_text(item, change)),
        _ => {}
    }
}
