//! The two syntaxes of a scenario, TOML and JSON, and the place of a mistake in either.

use ompkit_protocol::nesting::{self, MAX_DEPTH, TooDeep};
use serde::de::DeserializeOwned;
use serde_json::Number;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::shared::json::{self, Json};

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
pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Mistake> {
    if is_json(text) {
        from_json(text)
    } else {
        from_toml(text)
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
    nesting::check_toml(text)
        .map_err(|error| Mistake::at(text, error.offset, error.to_string()))?;
    let table = DeTable::parse(text).map_err(|error| {
        let hint = if text.lines().any(|line| line.starts_with('{')) {
            "; JSON must begin with `{`"
        } else {
            ""
        };
        let message = format!("not valid TOML: {}{hint}", error.message());
        Mistake::at(text, place(&error), message)
    })?;
    // As JSON, a tool's arguments keep their order. Only the table knows where a mistake is.
    if let Ok(value) = json::read_as(&table_as_json(text, table.get_ref(), 0)?) {
        return Ok(value);
    }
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

/// A table as JSON. The parser sorts its keys, and their places in the text put them back in order.
fn table_as_json(text: &str, table: &DeTable<'_>, depth: usize) -> Result<Json, Mistake> {
    let mut fields: Vec<_> = table.iter().collect();
    fields.sort_by_key(|(key, _)| key.span().start);
    let fields = fields
        .into_iter()
        .map(|(key, value)| Ok((key.get_ref().as_ref(), as_json(text, value, depth + 1)?)));
    fields.collect::<Result<_, _>>().map(Json::Object)
}

/// Refuses what would not survive the way into an event.
fn as_json(text: &str, value: &Spanned<DeValue<'_>>, depth: usize) -> Result<Json, Mistake> {
    let offset = value.span().start;
    let refuse = |message: &str| Mistake::at(text, offset, message);
    let number = match value.get_ref() {
        _ if depth > MAX_DEPTH => return Err(refuse(&TooDeep { offset }.to_string())),
        DeValue::Datetime(_) => return Err(refuse("put a date or a time in quotes")),
        DeValue::String(string) => return Ok(string.as_ref().into()),
        DeValue::Boolean(flag) => return Ok((*flag).into()),
        DeValue::Table(table) => return table_as_json(text, table, depth),
        DeValue::Array(items) => {
            return items
                .iter()
                .map(|it| as_json(text, it, depth + 1))
                .collect();
        }
        DeValue::Float(float) => float.as_str().parse().ok().and_then(Number::from_f64),
        DeValue::Integer(integer) => {
            let whole = i128::from_str_radix(integer.as_str(), integer.radix());
            whole.ok().and_then(Number::from_i128)
        }
    };
    number
        .map(Json::Number)
        .ok_or_else(|| refuse("give a number that JSON can hold"))
}
