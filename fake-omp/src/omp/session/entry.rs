//! One line of a transcript. It is kept as text: that is the smallest form, and it keeps whatever
//! real omp wrote there. The few fields that the fake needs are read when it needs them.

use std::rc::Rc;

use ompkit_protocol::bridge;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::ReplyUsed;
use crate::omp::message::{Role, StopReason, Usage};
use crate::shared::clock::epoch_ms;
use crate::shared::json::{self, Json, Object, object};

#[derive(Clone)]
pub(crate) struct TranscriptEntry {
    /// Shared between the transcript and the context.
    line: Rc<str>,
    id: Box<str>,
    role: Option<Role>,
}

/// The fields of an entry, apart from its message.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Fields {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(super) timestamp: String,
    pub(crate) parent_id: Option<String>,
    pub(super) first_kept_entry_id: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) task: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) role: Option<String>,
    pub(super) thinking_level: Option<String>,
    pub(super) configured: Option<String>,
    /// Where ompkit 0.1.0 noted which reply a message came from.
    pub(crate) fake_reply: Option<ReplyUsed>,
}

#[derive(Deserialize)]
struct Holding<T> {
    message: T,
}

impl TranscriptEntry {
    pub(super) fn new(id: &str, role: Option<Role>, line: &str) -> Self {
        Self {
            line: line.into(),
            id: id.into(),
            role,
        }
    }

    /// The entries of a file, less any line that is torn.
    pub(super) fn read_all(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.split(|&byte| byte == b'\n').filter_map(Self::read)
    }

    /// None unless the line is a whole JSON object.
    pub(super) fn read(line: &[u8]) -> Option<Self> {
        let line = ompkit_protocol::json::mend_without_bom(line);
        let line = line.trim();
        let fields: json::Object = serde_json::from_str(line).ok()?;

        let role = match &fields["message"] {
            _ if fields["type"] == "custom_message" => Some(Role::Custom),
            Json::Undefined => None,
            message => Some(json::read_as(&message["role"]).unwrap_or(Role::Other)),
        };
        let id = fields["id"].as_str().unwrap_or_default();
        Some(Self::new(id, role, line))
    }

    /// Changes its message.
    pub(super) fn amend(&mut self, change: impl FnOnce(&mut Object)) {
        let mut entry: Object = self.parse().unwrap_or_default();
        if let Some(Json::Object(message)) = entry.get_mut("message") {
            change(message);
            self.line = json::to_string(&entry).into();
        }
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

    pub(crate) fn is_compaction(&self) -> bool {
        self.role.is_none() && self.fields().kind == "compaction"
    }

    /// Whether it holds a reply that neither failed nor was aborted.
    pub(crate) fn is_good_answer(&self) -> bool {
        let stop_reason = || self.message().stop_reason;
        self.role == Some(Role::Assistant) && !stop_reason().is_some_and(StopReason::is_failure)
    }

    /// Whether it is a failed answer that a retry has made good.
    pub(super) fn is_recovered_failure(&self) -> bool {
        self.line.contains("retryRecovery") && self.message().retry_recovery.is_some()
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
        let held = self.parse().map(|entry: Holding<T>| entry.message);
        held.ok()
            .or_else(|| json::read_as(&self.notice()?).ok())
            .unwrap_or_default()
    }

    /// The message that a `custom_message` entry stands for.
    fn notice(&self) -> Option<Object> {
        self.role.filter(|&role| role == Role::Custom)?;
        let mut fields: Object = self.parse().ok()?;
        fields.retain(|key, _| !matches!(key, "type" | "id" | "parentId" | "timestamp"));
        Some((object! {"role": "custom"}.and(fields)).and(object! {"timestamp": self.time_ms()}))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SavedMessage {
    content: Option<SavedContent>,
    pub(crate) provider: String,
    pub(crate) model: String,
    pub(crate) usage: Usage,
    pub(crate) error_id: u64,
    pub(crate) stop_reason: Option<StopReason>,
    pub(crate) error_message: Option<String>,
    pub(crate) retry_recovery: Option<IgnoredAny>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum SavedContent {
    Text(String),
    Blocks(Vec<SavedBlock>),
}

/// A block of any type.
#[derive(Clone, Default, Deserialize)]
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
        if let Some(SavedContent::Text(text)) = &self.content {
            return text.clone();
        }
        let blocks = self.blocks().iter();
        blocks.filter_map(|block| block.text.as_deref()).collect()
    }
}

/// Sums over the assistant messages.
pub(crate) fn totals<'a>(entries: impl Iterator<Item = &'a TranscriptEntry>) -> bridge::Usage {
    let (mut totals, mut sum) = (bridge::Usage::default(), Usage::default());
    for entry in entries.filter(|entry| entry.role == Some(Role::Assistant)) {
        let message = entry.message();
        let calls = message.blocks().iter().filter(|it| it.kind == "toolCall");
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
    entries: impl Iterator<Item = &'a TranscriptEntry>,
    bytes: usize,
) -> Vec<T> {
    let mut size = 0;
    let fits = |(index, message): &(usize, T)| {
        size += json::to_string(message).len() + 1;
        *index == 0 || size < bytes
    };
    let messages = entries.map(TranscriptEntry::whole_message).enumerate();
    messages.take_while(fits).map(|(_, it)| it).collect()
}
