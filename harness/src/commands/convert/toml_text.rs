//! Writes JSON as TOML that a person can edit: comments, short values on one line, and long text as
//! it reads. The `toml` crate writes no comments, and sorts keys.

use std::fmt::Write;

use ompkit_protocol::text::inert_line;
use serde_json::{Map, Value};

/// The key of a table's comments.
pub(super) const NOTES: &str = "#";

const WIDTH: usize = 110;
const COMMENT_CHARS: usize = 400;

/// Well below what a scenario may nest.
const MAX_DEPTH: usize = 24;

/// Whether TOML has a form for this value.
pub(super) fn can_hold(value: &Value) -> bool {
    fn within(value: &Value, depth: usize) -> bool {
        match value {
            _ if depth == 0 => false,
            Value::Null => false,
            Value::Number(number) => number.is_i64() || number.is_f64(),
            Value::Array(items) => items.iter().all(|it| within(it, depth - 1)),
            Value::Object(fields) => fields.values().all(|it| within(it, depth - 1)),
            Value::Bool(_) | Value::String(_) => true,
        }
    }
    within(value, MAX_DEPTH)
}

pub(super) fn put_first(table: &mut Value, key: &str, value: Value) {
    if let Some(fields) = table.as_object_mut() {
        fields.shift_insert(0, key.into(), value);
    }
}

pub(super) fn document(root: &Value) -> String {
    let mut text = String::new();
    table(&mut text, "", "", root);
    text
}

fn table(text: &mut String, header: &str, path: &str, value: &Value) {
    let empty = Map::new();
    let fields = value.as_object().unwrap_or(&empty);
    if !header.is_empty() {
        text.push('\n');
    }
    for note in value[NOTES].as_array().into_iter().flatten() {
        let note: String = note
            .as_str()
            .unwrap_or_default()
            .chars()
            .take(COMMENT_CHARS)
            .collect();
        let _ = writeln!(text, "# {}", inert_line(&note));
    }
    if !header.is_empty() {
        let _ = writeln!(text, "{header}");
    }
    let has_header = |key: &str, value: &Value| match value {
        Value::Object(_) => path.is_empty() && key != "cost",
        Value::Array(items) if !items.is_empty() && items.iter().all(Value::is_object) => {
            let is_annotated = items.iter().any(|item| item.get(NOTES).is_some());
            path.is_empty() || key == "step" || is_annotated || !fits(key, value)
        }
        _ => false,
    };
    let fields = fields.iter().filter(|(key, _)| *key != NOTES);
    let (tables, plain): (Vec<_>, Vec<_>) = fields.partition(|(key, it)| has_header(key, it));
    for (name, value) in plain {
        field(text, &key(name), value);
    }
    for (name, value) in tables {
        let path = if path.is_empty() {
            key(name)
        } else {
            format!("{path}.{}", key(name))
        };
        match value {
            Value::Array(items) => {
                items
                    .iter()
                    .for_each(|it| table(text, &format!("[[{path}]]"), &path, it));
            }
            _ => table(text, &format!("[{path}]"), &path, value),
        }
    }
}

fn fits(key: &str, value: &Value) -> bool {
    key.len() + inline(value).chars().count() + " = ".len() <= WIDTH
}

fn field(text: &mut String, path: &str, value: &Value) {
    let written = match value {
        Value::Object(fields) if fields.len() == 1 || !fields.is_empty() && !fits(path, value) => {
            for (name, value) in fields {
                field(text, &format!("{path}.{}", key(name)), value);
            }
            return;
        }
        _ if fits(path, value) => inline(value),
        Value::String(lines) if lines.trim_end().contains('\n') => {
            format!("\"\"\"\n{}\"\"\"", escaped(lines, true))
        }
        Value::Array(items) => {
            let lines = items.iter().map(|item| format!("  {},\n", inline(item)));
            format!("[\n{}]", lines.collect::<String>())
        }
        _ => inline(value),
    };
    let _ = writeln!(text, "{path} = {written}");
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) if text.contains(['"', '\\']) && is_literal(text) => {
            format!("'{text}'")
        }
        Value::String(text) => format!("\"{}\"", escaped(text, false)),
        Value::Array(items) => {
            format!(
                "[{}]",
                items.iter().map(inline).collect::<Vec<_>>().join(", ")
            )
        }
        Value::Object(fields) if fields.is_empty() => "{}".into(),
        Value::Object(fields) => {
            let pairs = fields
                .iter()
                .map(|(name, it)| format!("{} = {}", key(name), inline(it)));
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

fn is_literal(text: &str) -> bool {
    !text.contains('\'') && inert_line(text) == text
}

fn key(name: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if !name.is_empty() && name.chars().all(is_bare) {
        name.into()
    } else {
        format!("\"{}\"", escaped(name, false))
    }
}

/// Also spells out whatever a terminal would obey, since the scenario is printed to one.
fn escaped(text: &str, is_block: bool) -> String {
    let mut written = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            '\n' | '\t' if is_block => written.push(c),
            '"' if is_block && characters.peek().is_some_and(|&next| next != '"') => {
                written.push(c)
            }
            '"' | '\\' => written.extend(['\\', c]),
            '\n' => written += "\\n",
            '\t' => written += "\\t",
            '\r' => written += "\\r",
            ' '..='~' => written.push(c),
            _ if inert_line(c.encode_utf8(&mut [0; 4])).starts_with('\\') => {
                let _ = write!(written, "\\u{:04X}", u32::from(c));
            }
            _ => written.push(c),
        }
    }
    written
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_is_read_back_and_none_acts_on_a_terminal(
            text in "[\"'\\\\\n\r\t\x1b\u{202e}\u{2028}#=\\[a結 ]{0,160}",
        ) {
            let call = json!({"name": "a", "args": {&text: [&text], "b": &text}, "result": &text});
            let plain = json!({"reply": [{"text": &text, "tool": [&call, &call]}, {"tool": &call}]});
            let mut annotated = plain.clone();
            annotated["reply"][0][NOTES] = json!([&text]);
            let written = document(&annotated);
            prop_assert_eq!(toml::from_str::<Value>(&written).unwrap(), plain);
            prop_assert_eq!(ompkit_protocol::text::inert(&written), &*written);
        }
    }
}
