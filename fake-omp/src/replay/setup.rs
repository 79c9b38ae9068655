//! What a call is set up to play. Two tests may send the same prompt, and differ only in this.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use ompkit_protocol::file;
use serde_json::{Value, json};

use super::likeness::Likeness;
use super::volatile::outline;
use crate::shared::argv::CommandLine;
use crate::shared::clock::fingerprint;
use crate::shared::os::variable;
use crate::shared::recording::Played;
use crate::shared::scenario::{Builtin, Scenario, read_text};

const SCENARIO: &str = "FAKE_OMP_SCENARIO";
const FAULT: &str = "FAKE_OMP_FAULT";
const VERSION: &str = "FAKE_OMP_VERSION";

/// These keys of a scenario tell a reader about it, and change nothing that is played.
const REMARKS: [&str; 5] = ["$schema", "format", "shows", "source", "driver"];

/// The value of each may be the path of a file that holds the text.
const PROMPT_FLAGS: [&str; 2] = ["system-prompt", "append-system-prompt"];

/// A larger file that is given as a prompt is compared by its size.
const MAX_PROMPT_FILE_BYTES: u64 = 1 << 20;

/// The scenario and the faults that this process's variables name.
pub struct Setup {
    /// Each as JSON, so that its syntax, layout and path do not matter.
    contents: Vec<Value>,
    /// Digests of those, or for a built-in one of its name, which outlives a change to its text.
    scenario: String,
    outline: String,
    /// A variable names any of them.
    is_named: bool,
}

impl Setup {
    /// None if one of them is a pipe, which only the player may read.
    pub fn of_process() -> Result<Option<Self>, String> {
        let (scenario, faults) = (variable(SCENARIO), variable(FAULT));
        let is_named = scenario.is_some() || faults.is_some();
        let faults = faults.unwrap_or_default();
        let faults = faults.to_string_lossy();
        let faults = faults.split(',').map(str::trim).filter(|it| !it.is_empty());
        let scenario = scenario.unwrap_or("plain".into());
        let (mut contents, mut identities) = (Vec::new(), Vec::new());
        for name in [&*scenario].into_iter().chain(faults.map(OsStr::new)) {
            let builtin = name.to_str().and_then(Builtin::named);
            let path = Path::new(name);
            if builtin.is_none() && path.exists() && !path.is_file() {
                return Ok(None);
            }
            Scenario::find(name).map_err(|error| error.to_string())?;
            let content = match builtin {
                Some(builtin) => content(builtin.text)?,
                None => content(&read_text(path).map_err(|error| error.to_string())?)?,
            };
            identities.push(builtin.map_or_else(|| content.clone(), |it| json!(it.name)));
            contents.push(content);
        }
        let mut identity = Value::from(identities);
        let scenario = digest(&identity.to_string());
        reduce_to_outline(&mut identity);
        Ok(Some(Self {
            contents,
            scenario,
            outline: digest(&identity.to_string()),
            is_named,
        }))
    }

    /// For the recording of a call. `is_the_runs` tells whether a variable has the run's own value.
    pub fn played(&self, args: &[OsString], is_the_runs: impl Fn(&str) -> bool) -> Played {
        let args: Vec<String> = args.iter().map(|arg| arg.display().to_string()).collect();
        Played {
            scenario: self.scenario.clone(),
            outline: self.outline.clone(),
            is_default: [SCENARIO, FAULT, "FAKE_OMP_REPLAY"]
                .into_iter()
                .all(&is_the_runs),
            release: release().filter(|_| !is_the_runs(VERSION)),
            caller: caller(),
            files: prompt_files(&args),
        }
    }

    /// Every text that the scenario supplies.
    pub fn texts(&self) -> Vec<String> {
        let mut texts = Vec::new();
        let mut left: Vec<&Value> = self.contents.iter().collect();
        while let Some(value) = left.pop() {
            match value {
                Value::String(text) => texts.push(text.clone()),
                Value::Number(number) => texts.push(number.to_string()),
                Value::Array(items) => {
                    // They may be the deltas of one text.
                    texts.push(items.iter().filter_map(Value::as_str).collect());
                    left.extend(items);
                }
                Value::Object(fields) => left.extend(fields.values()),
                Value::Null | Value::Bool(_) => {}
            }
        }
        texts
    }

    pub(super) fn is_named(&self) -> bool {
        self.is_named
    }

    /// How well a recorded call fits, the lowest best. None if it played something else.
    pub(super) fn rank(&self, played: &Played) -> Option<(Likeness, bool)> {
        let likeness = if !self.is_named {
            // A replay need not be told the scenario that the recorded run was given.
            played.is_default.then_some(Likeness::Same)?
        } else if played.scenario == self.scenario {
            Likeness::Same
        } else {
            (played.outline == self.outline).then_some(Likeness::Alike)?
        };
        let is_any_release = played.release.is_none();
        (is_any_release || played.release == release()).then_some((likeness, is_any_release))
    }
}

fn release() -> Option<String> {
    variable(VERSION).map(|it| it.display().to_string())
}

/// Tells one fixture's calls from another's: each fixture has a journal of its own.
pub(super) fn caller() -> Option<String> {
    variable("FAKE_OMP_JOURNAL").map(|path| digest(&path.to_string_lossy()))
}

/// The text of each file that the arguments give as a prompt.
pub(super) fn prompt_files(args: &[String]) -> Vec<String> {
    let line = CommandLine::of_recording(args);
    let folder = Path::new(line.value("cwd").unwrap_or_default());
    let prompt_flags = line
        .flags
        .iter()
        .filter(|(name, _)| PROMPT_FLAGS.contains(name));
    let names = line
        .files
        .iter()
        .chain(prompt_flags.map(|(_, value)| value));
    let read = |name: &String| {
        let path = folder.join(name);
        // A pipe is left for omp to read.
        let size = path.metadata().ok().filter(|it| it.is_file())?.len();
        let bytes = file::read(&path, MAX_PROMPT_FILE_BYTES).ok();
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        Some(text.unwrap_or_else(|| format!("{size} bytes")))
    };
    names.filter_map(read).collect()
}

/// The text of a scenario that has been checked.
fn content(text: &str) -> Result<Value, String> {
    let text = text.replace("\r\n", "\n");
    let from_toml = || toml::from_str(&text).map_err(|it| it.to_string());
    let mut content: Value = serde_json::from_str(&text).or_else(|_| from_toml())?;
    if let Value::Object(fields) = &mut content {
        fields.retain(|key, _| !REMARKS.contains(&key.as_str()));
    }
    // Whether keys keep their order depends on the features of the program that holds this crate.
    content.sort_all_objects();
    Ok(content)
}

fn reduce_to_outline(value: &mut Value) {
    match value {
        Value::String(text) => *text = outline(text),
        Value::Array(items) => items.iter_mut().for_each(reduce_to_outline),
        Value::Object(fields) => fields.values_mut().for_each(reduce_to_outline),
        _ => {}
    }
}

fn digest(text: &str) -> String {
    format!("{:016x}", fingerprint(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    /// Users commit these digests, so a change to how one is made would orphan their recordings.
    #[rstest]
    fn a_digest_goes_by_the_content_alone(
        #[values(
            "# Mine\r\nshows = 'It works'\r\n[[reply]]\r\nthinking = 'b'\r\ntext = '''a\r\n'''",
            r#"{"reply": [{"text": "a\n", "thinking": "b"}]}"#
        )]
        text: &str,
    ) {
        let json = content(text).unwrap().to_string();
        assert_eq!(json, r#"{"reply":[{"text":"a\n","thinking":"b"}]}"#);
        assert_eq!(digest("foobar"), "85944171f73967e8");
    }
}
