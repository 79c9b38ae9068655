//! What stands in braces in a step: `{cwd}`, `{null}`, a JSON pointer, or a name from `keep`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fake_omp::shared::scenario::{Expect, Fields, FileTexts};
use serde_json::Value;

use crate::client::{NoPass, Outcome};

#[derive(Default)]
pub(crate) struct Placeholders {
    /// The latest response, into which a pointer leads.
    pub(super) response: Value,
    /// omp's working directory, at which the paths of files start too.
    pub(super) cwd: PathBuf,
    /// By their names in braces.
    named: BTreeMap<String, Value>,
}

impl Placeholders {
    pub(crate) fn define(&mut self, name: &str, value: Value) {
        self.named.insert(format!("{{{name}}}"), value);
    }

    pub(super) fn in_folder(cwd: PathBuf) -> Self {
        let mut placeholders = Self::default();
        placeholders.move_to(cwd);
        placeholders
    }

    pub(super) fn move_to(&mut self, cwd: PathBuf) {
        self.define("cwd", cwd.to_string_lossy().into());
        self.cwd = cwd;
    }

    /// Defines each name as the value at its pointer in `frame`.
    pub(super) fn keep(&mut self, names: &BTreeMap<String, String>, frame: &Value) -> Outcome {
        for (name, pointer) in names {
            let missing = || NoPass::failed(format!("a value at {pointer} to keep"), frame);
            self.define(name, frame.pointer(pointer).ok_or_else(missing)?.clone());
        }
        Ok(())
    }

    pub(super) fn filled(&self, fields: &Fields) -> Outcome<Value> {
        let mut value = Value::from(fields.clone());
        self.fill(&mut value)?;
        Ok(value)
    }

    pub(super) fn filled_expect(&self, expect: &Expect) -> Outcome<Expect> {
        let mut expect = expect.clone();
        let frames = expect.frames.iter_mut().chain(&mut expect.no_frames);
        frames
            .flat_map(Fields::values_mut)
            .try_for_each(|value| self.fill(value))?;
        expect.files = self.filled_files(&expect.files);
        expect.no_files = self.filled_files(&expect.no_files);
        Ok(expect)
    }

    pub(super) fn filled_files(&self, files: &FileTexts) -> FileTexts {
        let filled = files
            .iter()
            .map(|(path, text)| (path.clone(), self.filled_text(text)));
        filled.collect()
    }

    /// `text` with each name replaced. A value that is no string is written as JSON.
    pub(super) fn filled_text(&self, text: &str) -> String {
        let names = self.named.iter().filter(|(name, _)| text.contains(*name));
        names.fold(text.into(), |text, (name, value)| match value {
            Value::String(value) => text.replace(name, value),
            other => text.replace(name, &other.to_string()),
        })
    }

    fn fill(&self, value: &mut Value) -> Outcome {
        match value {
            Value::Array(items) => return items.iter_mut().try_for_each(|it| self.fill(it)),
            Value::Object(fields) => return fields.values_mut().try_for_each(|it| self.fill(it)),
            Value::String(text) if text == "{null}" => *value = Value::Null,
            Value::String(text) if text.starts_with("{/") && text.ends_with('}') => {
                let found = self.response.pointer(&text[1..text.len() - 1]).cloned();
                let missing = || NoPass::failed(format!("a response with {text}"), &self.response);
                *value = found.ok_or_else(missing)?;
            }
            Value::String(text) => {
                let whole = self.named.get(text.as_str()).cloned();
                *value = whole.unwrap_or_else(|| self.filled_text(text).into());
            }
            _ => {}
        }
        Ok(())
    }
}
