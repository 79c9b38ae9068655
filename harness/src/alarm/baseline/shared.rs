//! One message rides in five frames, and in many checks. A part that comes more than once is stored
//! once, by name, so a field that omp adds changes a few lines of a baseline and not thousands.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::alarm::observation::Observation;

/// The only key of an object that stands for a shared part.
const SEE: &str = "«see»";

/// A shorter part reads better in its place.
const MIN_BYTES: usize = 70;

/// Far more than any baseline holds. Parts that name each other could otherwise fill the memory.
const MAX_RESTORED_BYTES: usize = 512 << 20;
const MAX_DEPTH: usize = 256;

/// By name, such as `fidelity/plain message 2`: the check in which it first comes, and its field.
pub(super) type Shared = BTreeMap<String, Value>;

/// Takes the repeated parts out of the frames of `checks`.
pub(super) fn factor(mut checks: Vec<(&str, &mut Observation)>) -> Shared {
    let mut parts = Parts::default();
    for frame in checks
        .iter()
        .flat_map(|(_, seen)| seen.streams.values().flatten())
    {
        children(frame).for_each(|child| parts.count(child));
    }
    for (check, seen) in &mut checks {
        for frame in seen.streams.values_mut().flatten() {
            parts.replace_within(frame, check, "part");
        }
    }
    parts.shared
}

#[derive(Default)]
struct Parts {
    /// By a part's JSON.
    counts: HashMap<String, usize>,
    names: HashMap<String, String>,
    shared: Shared,
}

impl Parts {
    fn count(&mut self, part: &Value) {
        if part.is_object() || part.is_array() {
            let count = self.counts.entry(part.to_string()).or_default();
            *count += 1;
            // What is inside a repeated part is stored with it, so it counts once.
            if *count == 1 {
                children(part).for_each(|child| self.count(child));
            }
        }
    }

    fn replace_within(&mut self, value: &mut Value, check: &str, field: &str) {
        match value {
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.replace(item, check, field)),
            Value::Object(fields) => {
                fields
                    .iter_mut()
                    .for_each(|(name, item)| self.replace(item, check, name));
            }
            _ => {}
        }
    }

    fn replace(&mut self, part: &mut Value, check: &str, field: &str) {
        let json = part.to_string();
        if json.len() < MIN_BYTES || self.counts.get(&json).is_none_or(|&count| count < 2) {
            return self.replace_within(part, check, field);
        }
        if !self.names.contains_key(&json) {
            self.replace_within(part, check, field);
            let mut names = (1..).map(|number| format!("{check} {field} {number}"));
            let name = names.find(|name| !self.shared.contains_key(name));
            let name = name.expect("there is no last number");
            self.shared.insert(name.clone(), part.take());
            self.names.insert(json.clone(), name);
        }
        *part = json!({SEE: self.names[&json]});
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.values());
    fields.chain(value.as_array().into_iter().flatten())
}

/// Undoes [`factor`].
pub(super) fn restore<'a>(
    checks: impl Iterator<Item = &'a mut Observation>,
    shared: &Shared,
) -> Result<(), String> {
    let mut room = MAX_RESTORED_BYTES;
    let mut frames = checks.flat_map(|seen| seen.streams.values_mut().flatten());
    frames.try_for_each(|frame| expand(frame, shared, &mut room, 0))
}

fn expand(
    value: &mut Value,
    shared: &Shared,
    room: &mut usize,
    depth: usize,
) -> Result<(), String> {
    if let Some(name) = value[SEE].as_str() {
        let part = shared.get(name);
        *value = part
            .ok_or_else(|| format!("it lacks the shared part `{name}`"))?
            .clone();
    }
    let text_bytes = match value {
        Value::String(text) => text.len(),
        Value::Object(fields) => fields.keys().map(String::len).sum(),
        _ => 0,
    };
    let left = room.checked_sub(size_of::<Value>() + text_bytes);
    *room = left
        .filter(|_| depth < MAX_DEPTH)
        .ok_or("its shared parts are too deep or too many")?;
    let mut expand = |item| expand(item, shared, room, depth + 1);
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(&mut expand),
        Value::Object(fields) => fields.values_mut().try_for_each(&mut expand),
        _ => Ok(()),
    }
}
