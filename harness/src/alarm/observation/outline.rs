//! The fields and types of frames, without their values. It is all that a baseline of format 1
//! holds, and all that is kept of the bridge's own frames, which closed schemas already fix.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::client::frame::label;

/// Fields whose value a driver branches on. Of any other field only the type is kept.
const ENUMERATED: &[&str] = &[
    "aborted",
    "action",
    "api",
    "attribution",
    "available",
    "code",
    "command",
    "customType",
    "errorId",
    "errorStatus",
    "event",
    "isError",
    "isTerminal",
    "kind",
    "level",
    "method",
    "mode",
    "ok",
    "op",
    "reason",
    "role",
    "source",
    "state",
    "status",
    "stopReason",
    "success",
    "toolName",
    "type",
    "version",
    "willRetry",
];

/// Fields whose inside is the model's or the user's to choose.
const OPAQUE: &[&str] = &["args", "arguments", "parameters"];

/// omp deletes these from a tool call as it ends. Whether a copy was taken first depends on how the
/// reply's bytes arrived (18.1.20).
const SCRATCH: &[&str] = &["partialArgs", "streamIndex"];

/// An outline has no lanes, so it leaves these out.
const RACY: [&str; 2] = ["tool_execution_update", "advisor_cost_changed"];

/// A longer value is prose, whatever its field.
const MAX_ENUMERATED_BYTES: usize = 48;

/// The outline of one stream of frames.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Outline {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) order: Vec<String>,
    /// By a frame's label.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) shapes: BTreeMap<String, Shape>,
}

/// By the path of an object in a frame (`.` for the frame itself).
pub(crate) type Shape = BTreeMap<String, Fields>;

/// Words such as `id:string` and `role=user`, stored on one line so that a change reads as one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct Fields(pub(crate) BTreeSet<String>);

impl From<String> for Fields {
    fn from(line: String) -> Self {
        Self(line.split_whitespace().map(String::from).collect())
    }
}

impl From<Fields> for String {
    fn from(fields: Fields) -> Self {
        fields.0.into_iter().collect::<Vec<_>>().join(" ")
    }
}

impl Outline {
    /// Adds events in their order, without what is racy in any run.
    pub(crate) fn add_events<'a>(&mut self, events: impl IntoIterator<Item = &'a Value>) {
        for event in events {
            let label = label(event);
            match label.as_str() {
                label if RACY.contains(&label) => continue,
                "auto_retry_end" if event["success"] == true => continue,
                "message_start assistant" => {
                    let mut bare = event.clone();
                    bare["message"] = serde_json::json!({"role": "assistant"});
                    self.add_shape(&label, &bare);
                }
                _ => self.add_shape(&label, event),
            }
            let next_chunk = label.ends_with("_delta") && self.order.last() == Some(&label);
            if !next_chunk {
                self.order.push(label);
            }
        }
    }

    pub(super) fn forget_racy_events(&mut self) {
        self.order.retain(|label| !RACY.contains(&label.as_str()));
        self.shapes
            .retain(|label, _| !RACY.contains(&label.as_str()));
    }

    /// Adds a frame whose place in the order does not count.
    pub(crate) fn add_shape(&mut self, label: &str, frame: &Value) {
        walk(self.shapes.entry(label.into()).or_default(), "", frame);
    }
}

fn walk(shapes: &mut Shape, path: &str, value: &Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                let kind = item.get("role").or(item.get("type"));
                let kind = kind.and_then(Value::as_str).unwrap_or_default();
                walk(shapes, &format!("{path}[{kind}]"), item);
            }
        }
        Value::Object(object) => {
            let place = if path.is_empty() { "." } else { path };
            let kept = object
                .iter()
                .filter(|(name, _)| !SCRATCH.contains(&name.as_str()));
            let words = kept.map(|(name, value)| word(name, value));
            shapes.entry(place.into()).or_default().0.extend(words);
            // Below its first level, a tool's `details` is that tool's progress at some instant.
            if !path.ends_with(".details") {
                for (name, value) in object {
                    if !OPAQUE.contains(&name.as_str()) {
                        walk(shapes, &format!("{path}.{name}"), value);
                    }
                }
            }
        }
        _ => {}
    }
}

fn word(name: &str, value: &Value) -> String {
    let is_token = |text: &str| {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte);
        (1..=MAX_ENUMERATED_BYTES).contains(&text.len()) && text.bytes().all(plain)
    };
    let enumerated = ENUMERATED.contains(&name);
    let name = name.replace(|c: char| c.is_whitespace() || c == ':' || c == '=', "_");
    let kind = match value {
        // Quoted where it could be taken for a number or a boolean.
        Value::String(text) if enumerated && is_token(text) => {
            return match serde_json::from_str::<Value>(text) {
                Ok(_) => format!("{name}='{text}'"),
                Err(_) => format!("{name}={text}"),
            };
        }
        Value::Bool(_) | Value::Number(_) if enumerated => return format!("{name}={value}"),
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    format!("{name}:{kind}")
}
