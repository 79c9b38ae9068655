//! Reading and judging raw JSON.

use serde_json::{Map, Value};

use crate::alarm::check::{Outcome, ensure};

/// A string, or `""` for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's items, or none for anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether `value` has all that `part` has. Arrays must match item by item.
pub(crate) fn has(value: &Value, part: &Value) -> bool {
    match (value, part) {
        (Value::Object(value), Value::Object(part)) => {
            (part.iter()).all(|(name, part)| value.get(name).is_some_and(|value| has(value, part)))
        }
        (Value::Array(value), Value::Array(part)) => {
            value.len() == part.len() && value.iter().zip(part).all(|(a, b)| has(a, b))
        }
        _ => value == part,
    }
}

/// Fails the case unless `value` [`has`] `part`.
pub(crate) fn expect(what: &str, value: &Value, part: Value) -> Outcome {
    ensure(has(value, &part), format!("{what} with {part}"), value)
}

/// A copy in which whatever lies deeper than `depth` objects is emptied.
pub(super) fn shallow(value: &Value, depth: usize) -> Value {
    match value {
        Value::Object(_) if depth == 0 => Map::new().into(),
        Value::Array(_) if depth == 0 => Value::Array(Vec::new()),
        Value::Object(object) => (object.iter())
            .map(|(name, value)| (name.as_str(), shallow(value, depth - 1)))
            .collect(),
        Value::Array(items) => items.iter().map(|item| shallow(item, depth)).collect(),
        other => other.clone(),
    }
}

/// A copy of an object with the named fields alone.
pub(super) fn only(value: &Value, names: &[&str]) -> Value {
    (names.iter())
        .filter_map(|&name| Some((name, value.get(name)?.clone())))
        .collect()
}

/// Each of omp's messages as `role: text`, with a tool call as `<name>`.
pub(super) fn dialogue(messages: &Value) -> Vec<String> {
    let block = |block: &Value| match text(&block["type"]) {
        "toolCall" => format!("<{}>", text(&block["name"])),
        _ => text(&block["text"]).to_owned(),
    };
    let line = |message: &Value| {
        let content = &message["content"];
        let blocks = String::from_iter(items(content).iter().map(block));
        format!("{}: {}{blocks}", text(&message["role"]), text(content))
    };
    items(messages).iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use serde_json::json;

    #[rstest]
    #[case::fewer_fields(json!({"a": {"b": 1}}), true)]
    #[case::inside_an_array(json!({"list": [{"x": 1}]}), true)]
    #[case::other_value(json!({"a": {"b": 2}}), false)]
    #[case::absent_is_not_null(json!({"gone": null}), false)]
    #[case::shorter_array(json!({"list": []}), false)]
    fn a_part_is_found(#[case] part: Value, #[case] found: bool) {
        let value = json!({"a": {"b": 1, "c": 2}, "list": [{"x": 1, "y": 2}]});
        assert_eq!(has(&value, &part), found);
    }

    #[test]
    fn depth_is_cut_and_types_stay() {
        let value = json!({"n": 1, "list": [{"deep": {"x": 1}, "more": [1]}]});
        let cut = json!({"n": 1, "list": [{"deep": {}, "more": []}]});
        assert_eq!(shallow(&value, 2), cut);
    }
}
