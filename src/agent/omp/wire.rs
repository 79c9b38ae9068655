//! The few fields of omp's events that are read, borrowed from the line.
//!
//! Every field may be absent or of another type, since `message` and `content` already differ from
//! event to event. What is not named here is passed over without recursion, however deep it goes.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;

use crate::agent::findings::{MAX_ASIDE_BYTES, Reply};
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
        let count = |tokens: Raw| tokens.number().unwrap_or(0.0) as u64;
        Some(Usage {
            input: count(tokens.input),
            output: count(tokens.output),
            cache_read: count(tokens.cache_read),
            cache_write: count(tokens.cache_write),
            context: None,
            cost: tokens.cost.get().and_then(|cost| cost.total.number()),
        })
    }

    pub(super) fn has_text(&self) -> bool {
        self.content.iter().any(Block::has_text)
    }

    pub(super) fn reply(&self) -> Option<Reply> {
        let blocks: Vec<&Block> = (self.content.iter())
            .skip_while(|block| !block.has_text())
            .collect();
        let last = blocks.iter().rposition(|block| block.has_text())?;
        let split = last > 0 || blocks.iter().any(|block| block.cut_out().is_some());
        let size: usize = (blocks.iter())
            .map(|block| block.cut_out().unwrap_or(block.text).json().len())
            .sum();
        Some(Reply {
            text: blocks[last].text.text().into_owned(),
            split,
            whole: (split && size <= MAX_ASIDE_BYTES).then(|| join(&blocks)),
        })
    }
}

impl<'a> Block<'a> {
    fn has_text(&self) -> bool {
        self.r#type.is("text") && !self.text.is_blank()
    }

    /// omp 18.2.3 cuts a thinking tag out of the prose. Unlike real thinking, it is unsigned.
    fn cut_out(&self) -> Option<Raw<'a>> {
        let unsigned = self.r#type.is("thinking") && self.thinking_signature.string().is_none();
        unsigned.then_some(self.thinking)
    }
}

/// The prose as the model wrote it, with a blank line where it called a tool or thought.
fn join(blocks: &[&Block]) -> String {
    let mut whole = String::new();
    let mut gap = "";
    for block in blocks {
        let (open, text, close) = match block.cut_out() {
            Some(thought) => ("<thinking>", thought, "</thinking>"),
            None if block.r#type.is("text") => ("", block.text, ""),
            None => {
                gap = "\n\n";
                continue;
            }
        };
        whole.extend([std::mem::take(&mut gap), open, &text.text(), close]);
    }
    whole
}
