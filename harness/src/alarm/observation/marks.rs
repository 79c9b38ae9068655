//! The marks in normalised text, which baselines store.
//!
//! | Mark | Stands for |
//! |---|---|
//! | `«number»`, `«time in ms»`, `«sandbox»` | A masked value, by its type or form |
//! | `«uuid #2»` | An id. Equal ids have equal numbers within one case |
//! | `‹Hello there.›` | Text that the scenario or the client put in |
//! | `«9000 bytes, hash 1a2b3c4d»` | A long text |

use serde_json::Value;

pub(crate) const GIVEN_OPEN: char = '‹';
pub(crate) const GIVEN_CLOSE: char = '›';

/// What stands for a masked value: its type, and for a time its unit too.
pub(crate) fn placeholder(value: &Value) -> Value {
    /// From 2001 to 2286.
    const EPOCH_MS: std::ops::Range<u64> = 1_000_000_000_000..10_000_000_000_000;
    match value {
        Value::Null => Value::Null,
        _ if is_placeholder(value) => value.clone(),
        _ if value.as_u64().is_some_and(|ms| EPOCH_MS.contains(&ms)) => "«time in ms»".into(),
        _ => format!("«{}»", type_of(value)).into(),
    }
}

pub(crate) fn is_placeholder(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| text.starts_with('«') && text.ends_with('»'))
}

/// A value's JSON type, or that of the value which it stands for.
pub(crate) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
        Value::String(text) => match text.as_str() {
            "«number»" | "«time in ms»" => "number",
            "«boolean»" => "boolean",
            "«array»" => "array",
            "«object»" => "object",
            _ => "string",
        },
    }
}

fn marks(text: &str) -> impl Iterator<Item = &str> {
    let rests = text.split('«').skip(1);
    rests.filter_map(|rest| Some(rest.split_once('»')?.0))
}

/// Each id in `text`, such as `uuid #2`.
pub(crate) fn ids(text: &str) -> impl Iterator<Item = &str> {
    marks(text).filter(|mark| mark.contains(" #"))
}

/// Each mark in `text` that stands for a long text, such as `9000 bytes, hash 1a2b3c4d`.
pub(crate) fn digests(text: &str) -> impl Iterator<Item = &str> {
    marks(text).filter(|mark| mark.contains(" bytes, hash "))
}

/// FNV-1a, because a stored hash must be the same in every later build.
pub(crate) fn hash(text: &str) -> u32 {
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    text.bytes().fold(0x811c_9dc5, step)
}

/// `text` with `«uuid»` for `«uuid #2»`.
pub(crate) fn without_numbers(text: &str) -> String {
    ids(text).fold(text.to_owned(), |text, id| {
        let form = id.split(" #").next().unwrap_or(id);
        text.replace(&format!("«{id}»"), &format!("«{form}»"))
    })
}

/// Each piece of `text` that the scenario or the client put in.
pub(crate) fn given_pieces(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(GIVEN_OPEN).skip(1);
    pieces.filter_map(|rest| Some(rest.split_once(GIVEN_CLOSE)?.0))
}

/// Whether `text` is more than one word, its marks aside.
pub(crate) fn has_words(text: &str) -> bool {
    let outside = text
        .split('«')
        .map(|part| part.rsplit('»').next().unwrap_or(part));
    outside
        .into_iter()
        .any(|part| part.contains(char::is_whitespace))
}

pub(crate) fn is_all_given(text: &str) -> bool {
    let inner = text.strip_prefix(GIVEN_OPEN);
    let inner = inner.and_then(|rest| rest.strip_suffix(GIVEN_CLOSE));
    inner.is_some_and(|inner| !inner.contains(GIVEN_CLOSE))
}

pub(crate) fn without_given_marks(text: &str) -> String {
    text.replace([GIVEN_OPEN, GIVEN_CLOSE], "")
}
