//! What omp lists of itself: its tools, commands, settings and the like. The lists are long, and some
//! ride in many frames, so each is observed once, with a frame for each entry.

use serde_json::{Map, Value};

/// The name of their stream.
pub(crate) const CATALOGUE: &str = "catalogue";

/// The field that names an entry, such as `tool read`.
pub(super) const ENTRY: &str = "«entry»";

/// A frame for each entry, in order of name: no client relies on the order of such a list.
pub(crate) fn entries<'a>(
    noun: &str,
    named: impl IntoIterator<Item = (&'a str, Value)>,
) -> Vec<Value> {
    let mut named = named.into_iter().collect::<Vec<_>>();
    named.sort_by_key(|(name, _)| *name);
    let frame = |(name, content): (&str, Value)| {
        let mut fields = Map::from_iter([(ENTRY.into(), format!("{noun} {name}").into())]);
        match content {
            Value::Object(own) => fields.extend(own),
            other => drop(fields.insert("value".into(), other)),
        }
        Value::Object(fields)
    };
    named.into_iter().map(frame).collect()
}

/// The same for an array of objects that each have their name in `key`.
pub(crate) fn listed(noun: &str, list: &Value, key: &str) -> Vec<Value> {
    let items = list.as_array().into_iter().flatten();
    entries(
        noun,
        items.map(|item| (item[key].as_str().unwrap_or_default(), item.clone())),
    )
}

/// The same for an object with a field for each entry.
pub(crate) fn keyed(noun: &str, object: &Value) -> Vec<Value> {
    let fields = object.as_object().into_iter().flatten();
    entries(
        noun,
        fields.map(|(name, content)| (name.as_str(), content.clone())),
    )
}

/// The noun and the name of an entry.
pub(crate) fn entry_of(frame: &Value) -> Option<(&str, &str)> {
    frame[ENTRY].as_str()?.split_once(' ')
}
