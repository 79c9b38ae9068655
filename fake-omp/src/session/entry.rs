//! One line of a transcript. It is kept as text: that is the smallest form, and it keeps whatever
//! real omp wrote there. The few fields that the fake needs are read when it needs them.

use ompkit_protocol::bridge;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::clock::epoch_ms;
use crate::json::{self, Json};
use crate::message::{Message, Role, StopReason, Usage};

/// What a new entry holds.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(crate) enum Record<'a> {
    ModelChange {
        model: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        role: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        resolved_model_is_fallback: Option<bool>,
    },
    /// A subagent's contract.
    SessionInit {
        system_prompt: &'a str,
        task: &'a str,
        tools: &'a [&'a str],
        agent: &'a str,
    },
    Message {
        message: &'a Message,
        #[serde(skip_serializing_if = "Option::is_none")]
        fake_reply: Option<&'a ReplyUsed>,
    },
    Compaction(&'a json::Object),
}

/// Which reply of the scenario a message came from: its index, and a fingerprint of what it says.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ReplyUsed(pub(crate) usize, pub(crate) String);

#[derive(Clone)]
pub(crate) struct Entry {
    line: Box<str>,
    id: Box<str>,
    role: Option<Role>,
}

/// The fields of an entry, apart from its message.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Fields {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    timestamp: String,
    pub(crate) agent: Option<String>,
    pub(crate) task: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) role: Option<String>,
    pub(crate) fake_reply: Option<ReplyUsed>,
}

#[derive(Deserialize)]
struct Holding<T> {
    message: T,
}

impl Entry {
    pub(super) fn new(
        id: &str,
        parent_id: Option<&str>,
        timestamp: &str,
        record: &Record<'_>,
    ) -> Self {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Line<'a> {
            r#type: &'a str,
            id: &'a str,
            parent_id: Option<&'a str>,
            timestamp: &'a str,
            #[serde(flatten)]
            record: &'a Record<'a>,
        }

        let (r#type, role) = match record {
            Record::ModelChange { .. } => ("model_change", None),
            Record::SessionInit { .. } => ("session_init", None),
            Record::Message { message, .. } => ("message", Some(message.role())),
            Record::Compaction(_) => ("compaction", None),
        };
        let line = json::to_string(&Line {
            r#type,
            id,
            parent_id,
            timestamp,
            record,
        });
        Self {
            line: line.as_str().into(),
            id: id.into(),
            role,
        }
    }

    /// None unless the line is a whole JSON object.
    pub(super) fn read(line: &[u8]) -> Option<Self> {
        let line = ompkit_protocol::json::mend(line);
        let line = line.trim_start_matches('\u{feff}').trim();
        let fields: json::Object = serde_json::from_str(line).ok()?;
        let role = || serde_json::from_str(&fields["message"]["role"].to_string());
        Some(Self {
            line: line.into(),
            id: fields["id"].as_str().unwrap_or_default().into(),
            role: (!fields["message"].is_undefined()).then(|| role().unwrap_or(Role::Other)),
        })
    }

    pub(super) fn line(&self) -> &str {
        &self.line
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.line)
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// The role of its message, if it holds one.
    pub(crate) fn role(&self) -> Option<Role> {
        self.role
    }

    pub(crate) fn fields(&self) -> Fields {
        self.parse().unwrap_or_default()
    }

    pub(crate) fn time_ms(&self) -> Option<u64> {
        let time = humantime::parse_rfc3339(&self.fields().timestamp);
        time.ok().map(epoch_ms)
    }

    /// What the fake reads of its message.
    pub(crate) fn message(&self) -> SavedMessage {
        self.whole_message()
    }

    /// Its message with every field, to be passed on.
    pub(crate) fn whole_message<T: DeserializeOwned + Default>(&self) -> T {
        (self.parse()).map_or_else(|_| T::default(), |entry: Holding<T>| entry.message)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SavedMessage {
    content: Option<SavedContent>,
    pub(crate) usage: Usage,
    pub(crate) stop_reason: Option<StopReason>,
    pub(crate) error_message: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum SavedContent {
    Text(String),
    Blocks(Vec<SavedBlock>),
}

/// A block of any type.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct SavedBlock {
    #[serde(rename = "type")]
    kind: String,
    pub(crate) text: Option<String>,
    pub(crate) thinking: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) arguments: Json,
}

impl SavedMessage {
    pub(crate) fn blocks(&self) -> &[SavedBlock] {
        match &self.content {
            Some(SavedContent::Blocks(blocks)) => blocks,
            Some(SavedContent::Text(_)) | None => &[],
        }
    }

    /// All of its text, joined.
    pub(crate) fn text(&self) -> String {
        match &self.content {
            Some(SavedContent::Text(text)) => text.clone(),
            _ => (self
                .blocks()
                .iter()
                .filter_map(|block| block.text.as_deref()))
            .collect(),
        }
    }
}

/// Sums over the assistant messages.
pub(crate) fn totals<'a>(entries: impl Iterator<Item = &'a Entry>) -> bridge::Usage {
    let (mut totals, mut sum) = (bridge::Usage::default(), Usage::default());
    for entry in entries.filter(|entry| entry.role == Some(Role::Assistant)) {
        let message = entry.message();
        let calls = message
            .blocks()
            .iter()
            .filter(|block| block.kind == "toolCall");
        totals.requests += 1;
        totals.tool_calls += calls.count() as u64;
        sum = sum.plus(message.usage);
    }
    totals.tokens.input = sum.input;
    totals.tokens.output = sum.output;
    totals.tokens.cache_read = sum.cache_read;
    totals.tokens.cache_write = sum.cache_write;
    totals.tokens.total = sum.total_tokens;
    totals.cost = sum.cost.total;
    totals
}

/// As many of the first messages as fit in `bytes`, and always one.
pub(crate) fn fitting<'a, T: DeserializeOwned + Default + Serialize>(
    entries: impl Iterator<Item = &'a Entry>,
    bytes: usize,
) -> Vec<T> {
    let mut size = 0;
    let fits = |(index, message): &(usize, T)| {
        size += json::to_string(message).len() + 1;
        *index == 0 || size < bytes
    };
    let messages = entries.map(Entry::whole_message).enumerate();
    messages
        .take_while(fits)
        .map(|(_, message)| message)
        .collect()
}
