//! Reading raw frames.

use serde_json::{Map, Value};

/// A string, or `""` for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's items, or none for anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether `value` has all that `part` has. Arrays must match item by item.
pub fn has(value: &Value, part: &Value) -> bool {
    has_by(value, part, |text, part| text == part)
}

/// As [`has`], but a `*` in a string of `part` stands for any text.
pub(crate) fn fits(value: &Value, part: &Value) -> bool {
    has_by(value, part, text_fits)
}

/// As [`fits`], but any text will do for a string of `part` that could be one of omp's sentences.
pub(crate) fn fits_but_for_wording(value: &Value, part: &Value) -> bool {
    has_by(value, part, |text, part| {
        text == part || part.contains([' ', '*'])
    })
}

/// The first field in which `value` does not [fit](fits) `part`, and then the whole, which may be long.
pub(crate) fn misfit(value: &Value, part: &Value) -> String {
    let (mut pointer, mut found, mut part) = (String::new(), Some(value), part);
    while let Some(value) = found {
        let inner = match (value, part) {
            (Value::Object(fields), Value::Object(parts)) => parts
                .iter()
                .map(|(name, part)| (name.clone(), fields.get(name), part))
                .find(|(_, value, part)| !value.is_some_and(|it| fits(it, part))),
            (Value::Array(items), Value::Array(parts)) if items.len() == parts.len() => {
                let at = items
                    .iter()
                    .zip(parts)
                    .position(|(it, part)| !fits(it, part));
                at.map(|at| (at.to_string(), items.get(at), &parts[at]))
            }
            _ => None,
        };
        let Some((name, value, inner_part)) = inner else {
            break;
        };
        (pointer, found, part) = (format!("{pointer}/{name}"), value, inner_part);
    }
    let found = match (found, part) {
        (None, _) => "nothing".into(),
        (Some(Value::Array(items)), Value::Array(_)) => format!("a list of {}", items.len()),
        (Some(other), _) => other.to_string(),
    };
    format!("{found} at {pointer}\nin {value}")
}

/// Whether `text` is `part`, in which a `*` stands for any text.
pub(crate) fn text_fits(text: &str, part: &str) -> bool {
    let Some((head, rest)) = part.split_once('*') else {
        return text == part;
    };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(head).and_then(|it| it.strip_suffix(tail));
    let mut pieces = middle.split('*');
    let after = |text| pieces.try_fold(text, |it: &str, piece| Some(it.split_once(piece)?.1));
    inner.and_then(after).is_some()
}

fn has_by(value: &Value, part: &Value, same: fn(&str, &str) -> bool) -> bool {
    match (value, part) {
        (Value::Object(fields), Value::Object(parts)) => parts
            .iter()
            .all(|(name, part)| fields.get(name).is_some_and(|it| has_by(it, part, same))),
        (Value::Array(items), Value::Array(parts)) => {
            items.len() == parts.len() && items.iter().zip(parts).all(|(a, b)| has_by(a, b, same))
        }
        (Value::String(text), Value::String(part)) => same(text, part),
        _ => value == part,
    }
}

/// An event's type with what tells its kinds apart, such as `message_end assistant toolUse`.
pub(crate) fn label(event: &Value) -> String {
    let kind = event["type"].as_str().or(acp_kind(event));
    let kind = kind.unwrap_or("(no type)");
    let details: &[&str] = match kind {
        "message_start" => &["/message/role"],
        "message_end" => &["/message/role", "/message/stopReason"],
        "message_update" => &["/assistantMessageEvent/type"],
        "tool_execution_start" | "tool_execution_end" => &["/toolName"],
        "response" => &["/command"],
        _ => &[],
    };
    let details = details.iter().filter_map(|at| event.pointer(at)?.as_str());
    [kind]
        .into_iter()
        .chain(details)
        .collect::<Vec<_>>()
        .join(" ")
}

/// What a frame of ACP has in place of a `type`: the kind of its update, its method, or whether it
/// is a `result` or an `error`.
pub(crate) fn acp_kind(frame: &Value) -> Option<&str> {
    frame.get("jsonrpc")?;
    let update = &frame["params"]["update"];
    let running = (update["status"] == "in_progress").then_some("tool_call_update in_progress");
    let response = ["result", "error"]
        .into_iter()
        .find(|key| frame.get(key).is_some());
    running
        .or(update["sessionUpdate"].as_str())
        .or(frame["method"].as_str().or(response))
}

/// A copy in which whatever lies deeper than `depth` objects is emptied.
pub(crate) fn shallow(value: &Value, depth: usize) -> Value {
    match value {
        Value::Object(_) if depth == 0 => Map::new().into(),
        Value::Array(_) if depth == 0 => Value::Array(Vec::new()),
        Value::Object(object) => object
            .iter()
            .map(|(name, value)| (name.as_str(), shallow(value, depth - 1)))
            .collect(),
        Value::Array(items) => items.iter().map(|item| shallow(item, depth)).collect(),
        other => other.clone(),
    }
}

/// A copy of an object with the named fields alone.
pub(crate) fn only(value: &Value, names: &[&str]) -> Value {
    names
        .iter()
        .filter_map(|&name| Some((name, value.get(name)?.clone())))
        .collect()
}

/// Each of omp's messages as `role: text`, with a tool call as `<name>`.
pub(crate) fn dialogue(messages: &Value) -> Vec<String> {
    let block = |block: &Value| match text(&block["type"]) {
        "toolCall" => format!("<{}>", text(&block["name"])),
        _ => text(&block["text"]).to_owned(),
    };
    let line = |message: &Value| {
        let content = &message["content"];
        let blocks: String = items(content).iter().map(block).collect();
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

    #[rstest]
    #[case("Tool call denied", true)]
    #[case("Tool*", true)]
    #[case("*call*den*", true)]
    #[case("Tool", false)]
    #[case("*denied*call*", false)]
    #[case("Tool call*call denied", false)]
    fn a_star_stands_for_any_text(#[case] part: &str, #[case] found: bool) {
        assert_eq!(fits(&json!("Tool call denied"), &json!(part)), found);
    }

    #[rstest]
    #[case(json!({"a": {"c": 2, "b": 0}}), "1 at /a/b\n")]
    #[case(json!({"a": {"d": 1}}), "nothing at /a/d\n")]
    #[case(json!({"list": [{"x": "1*"}]}), "1 at /list/0/x\n")]
    #[case(json!({"list": []}), "a list of 1 at /list\n")]
    fn the_field_that_does_not_fit_is_named(#[case] part: Value, #[case] start: &str) {
        let said = misfit(&json!({"a": {"b": 1, "c": 2}, "list": [{"x": 1}]}), &part);
        assert!(said.starts_with(start), "{said}");
    }

    #[test]
    fn depth_is_cut_and_types_stay() {
        let value = json!({"n": 1, "list": [{"deep": {"x": 1}, "more": [1]}]});
        let cut = json!({"n": 1, "list": [{"deep": {}, "more": []}]});
        assert_eq!(shallow(&value, 2), cut);
    }
}
