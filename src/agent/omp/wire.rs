//! The few fields of omp's events that are read, borrowed from the line.
//!
//! Every field may be absent or of another type, since `message` and `content` already differ from
//! event to event. What is not named here is passed over without recursion, however deep it goes.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;

use crate::agent::findings::{Reply, is_blank};
use crate::agent::loose::{Loose, Raw};
use crate::agent::outcome::Usage;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Event<'a> {
    pub(super) r#type: Raw<'a>,
    pub(super) id: Raw<'a>,
    pub(super) cwd: Raw<'a>,
    pub(super) message: Loose<'a, Message<'a>>,
    pub(super) messages: Loose<'a, Message<'a>>,
    pub(super) is_terminal: Raw<'a>,
    pub(super) tool_name: Raw<'a>,
    pub(super) intent: Raw<'a>,
    pub(super) level: Raw<'a>,
    assistant_message_event: Loose<'a, Update<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Update<'a> {
    r#type: Raw<'a>,
    delta: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Message<'a> {
    role: Raw<'a>,
    timestamp: Raw<'a>,
    content: Loose<'a, Block<'a>>,
    files: Loose<'a, File<'a>>,
    usage: Loose<'a, Tokens<'a>>,
    pub(super) stop_reason: Raw<'a>,
    pub(super) error_message: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    r#type: Raw<'a>,
    text: Raw<'a>,
    thinking: Raw<'a>,
    thinking_signature: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct File<'a> {
    path: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Tokens<'a> {
    input: Raw<'a>,
    output: Raw<'a>,
    cache_read: Raw<'a>,
    cache_write: Raw<'a>,
    cost: Loose<'a, Cost<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Cost<'a> {
    total: Raw<'a>,
}

impl<'a> Event<'a> {
    pub(super) fn text_delta(&self) -> Option<Cow<'a, str>> {
        let update = self.assistant_message_event.get()?;
        update.r#type.is("text_delta").then(|| update.delta.text())
    }
}

impl Message<'_> {
    /// Prompts and tool results have text blocks too, so only the role marks an answer.
    pub(super) fn is_assistant(&self) -> bool {
        self.role.is("assistant")
    }

    pub(super) fn mentioned_files(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().filter(|_| self.role.is("fileMention"));
        files.filter_map(|file| file.path.string().map(Into::into))
    }

    /// The same for each repeat of a message. Only `message_end` has `completedAt` (omp 18.2.3), so
    /// the whole of it cannot be compared.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.timestamp.json(), self.stop_reason.text()).hash(&mut hasher);
        for block in self.content.iter() {
            block.text.json().hash(&mut hasher);
        }
        hasher.finish()
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        let tokens = self.usage.get()?;
        Some(Usage {
            input: tokens.input.number().unwrap_or(0),
            output: tokens.output.number().unwrap_or(0),
            cache_read: tokens.cache_read.number().unwrap_or(0),
            cache_write: tokens.cache_write.number().unwrap_or(0),
            context: None,
            cost: tokens.cost.get().and_then(|cost| cost.total.number()),
        })
    }

    pub(super) fn reply(&self) -> Option<Reply> {
        let mut parts = Vec::new();
        let mut last_text = None;
        for block in self.content.iter() {
            if block.r#type.is("text") {
                let text = block.text.text();
                if !is_blank(&text) {
                    last_text = Some(parts.len());
                } else if last_text.is_none() {
                    continue;
                }
                parts.push(Part::Text(text));
            } else if last_text.is_some() {
                // omp 18.2.3 cuts a thinking tag out of the prose, and such a block is unsigned.
                let cut_out =
                    block.r#type.is("thinking") && block.thinking_signature.string().is_none();
                parts.push(if cut_out {
                    Part::CutOut(block.thinking.text())
                } else {
                    Part::Break
                });
            }
        }
        let last_text = last_text?;
        let split = last_text > 0 || parts.iter().any(|part| matches!(part, Part::CutOut(_)));
        let whole = split.then(|| join(&parts));
        let Part::Text(text) = parts.swap_remove(last_text) else {
            return None;
        };
        Some(Reply {
            text: text.into_owned(),
            whole,
        })
    }
}

/// A piece of a message, from its first text on.
enum Part<'a> {
    Text(Cow<'a, str>),
    CutOut(Cow<'a, str>),
    /// A tool call, or the model's real thinking.
    Break,
}

fn join(parts: &[Part]) -> String {
    let mut whole = String::new();
    let mut broken = false;
    for part in parts {
        let pieces = match part {
            Part::Text(text) => ["", text, ""],
            Part::CutOut(text) => ["<thinking>", text, "</thinking>"],
            Part::Break => {
                broken = true;
                continue;
            }
        };
        if std::mem::take(&mut broken) {
            whole.push_str("\n\n");
        }
        whole.extend(pieces);
    }
    whole
}
