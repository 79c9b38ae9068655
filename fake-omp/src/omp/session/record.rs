//! What the fake puts in a transcript, with each entry's keys in omp's order.

use serde::Serialize;

use crate::omp::message::{Message, Role};
use crate::omp::thinking::Thinking;
use crate::shared::json::{self, Json, Object, object};

/// What a new entry holds.
pub(crate) enum Record<'a> {
    Message(&'a Message),
    /// An entry of this type, with these fields after its id and time.
    Fields(&'static str, Object),
    /// A note of omp's to itself, with its type and data.
    Custom(&'static str, Object),
}

/// What every entry has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stamp<'a> {
    pub(super) id: &'a str,
    pub(super) parent_id: Option<&'a str>,
    pub(super) timestamp: &'a str,
}

#[derive(Serialize)]
struct EntryLine<'a, First, Second> {
    r#type: &'a str,
    #[serde(flatten)]
    first: First,
    #[serde(flatten)]
    second: Second,
}

#[derive(Serialize)]
struct Holding<'a, T> {
    message: &'a T,
}

fn line(r#type: &str, first: impl Serialize, second: impl Serialize) -> String {
    json::to_string(&EntryLine {
        r#type,
        first,
        second,
    })
}

pub(super) fn message_line(stamp: &Stamp<'_>, message: &impl Serialize) -> String {
    line("message", stamp, Holding { message })
}

impl Record<'_> {
    pub(crate) fn model_change(model: &str, role: Option<&str>, is_fallback: bool) -> Self {
        let fields = object! {"model": model, "role": role, "resolvedModelIsFallback": is_fallback};
        Self::Fields("model_change", fields)
    }

    /// The level in force, and the one that was asked for.
    pub(crate) fn thinking_level(level: Thinking, asked: Thinking) -> Self {
        let fields =
            object! {"thinkingLevel": level.name_or_null(), "configured": asked.name_or_null()};
        Self::Fields("thinking_level_change", fields)
    }

    pub(super) fn role(&self) -> Option<Role> {
        match self {
            Self::Message(message) => Some(message.role()),
            Self::Fields(..) | Self::Custom(..) => None,
        }
    }

    pub(super) fn line(&self, stamp: &Stamp<'_>) -> String {
        match self {
            Self::Message(notice) if notice.role() == Role::Custom => {
                let notice = Json::of(notice);
                let keys = ["customType", "content", "display", "details", "attribution"];
                let fields = keys.map(|key| (key, notice[key].clone()));
                line(
                    "custom_message",
                    fields.into_iter().collect::<Object>(),
                    stamp,
                )
            }
            Self::Message(message) => message_line(stamp, message),
            Self::Fields(kind, fields) => line(kind, stamp, fields),
            Self::Custom(kind, data) => {
                let fields = object! {"customType": *kind, "data": data.clone()};
                line("custom", fields, stamp)
            }
        }
    }
}
