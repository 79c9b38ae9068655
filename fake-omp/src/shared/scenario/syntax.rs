//! The two syntaxes of a scenario, TOML and JSON, and the place of a mistake in either.

use ompkit_protocol::stack;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

/// How deep TOML may nest. The parser limits brackets and dotted keys, but not their product.
const MAX_DEPTH: usize = 64;

/// TOML this short cannot nest deep enough for any stack, which spares most turns a thread.
const SHALLOW_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("{line}:{column}: {message}")]
pub(super) struct Mistake {
    line: usize,
    column: usize,
    message: String,
}

impl Mistake {
    /// A mistake at this byte of the text.
    pub(super) fn at(text: &str, offset: usize, message: impl Into<String>) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let start_of_line = before.rsplit('\n').next().unwrap_or_default();
        Self {
            line: before.split('\n').count(),
            column: start_of_line.chars().count() + 1,
            message: message.into(),
        }
    }
}

pub(super) fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// Parses TOML, or JSON if the text begins with `{`.
pub(super) fn parse<T: DeserializeOwned + Send>(text: &str) -> Result<T, Mistake> {
    if is_json(text) {
        from_json(text)
    } else if text.len() <= SHALLOW_BYTES {
        from_toml(text)
    } else {
        stack::with_room(|| from_toml(text))
    }
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    serde_json::from_str(text).map_err(|error| {
        let (line, column, said) = (error.line(), error.column(), error.to_string());
        let cause = said.trim_end_matches(&format!(" at line {line} column {column}"));
        let kind = if error.is_data() {
            ""
        } else {
            "not valid JSON: "
        };
        Mistake {
            line,
            column,
            message: format!("{kind}{cause}"),
        }
    })
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    let place = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
    let table = DeTable::parse(text).map_err(|error| {
        let hint = if text.lines().any(|line| line.starts_with('{')) {
            "; JSON must begin with `{`"
        } else {
            ""
        };
        let message = format!("not valid TOML: {}{hint}", error.message());
        Mistake::at(text, place(&error), message)
    })?;
    fits_json(text, table.get_ref())?;
    T::deserialize(toml::Deserializer::from(table)).map_err(|error| {
        let cause = error.message().trim_end();
        let hint = if cause == "invalid type: map, expected a sequence" {
            "; a table in a list has two pairs of brackets, as in [[reply]]"
        } else {
            ""
        };
        Mistake::at(text, place(&error), format!("{cause}{hint}"))
    })
}

/// Refuses what would not survive the way into an event: a date, or nesting past the limit.
fn fits_json(text: &str, table: &DeTable<'_>) -> Result<(), Mistake> {
    let mut left = Vec::from_iter(table.values().map(|value| (value, 1)));
    while let Some((value, depth)) = left.pop() {
        let refuse = |message: &str| Err(Mistake::at(text, value.span().start, message));
        match value.get_ref() {
            _ if depth > MAX_DEPTH => {
                return refuse(&format!(
                    "this is nested deeper than the limit of {MAX_DEPTH}"
                ));
            }
            DeValue::Datetime(_) => return refuse("put a date or a time in quotes"),
            DeValue::Array(items) => left.extend(items.iter().map(|item| (item, depth + 1))),
            DeValue::Table(table) => left.extend(table.values().map(|item| (item, depth + 1))),
            _ => {}
        }
    }
    Ok(())
}
