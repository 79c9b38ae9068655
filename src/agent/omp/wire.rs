//! The few fields of omp's events that are read, borrowed from the line.
//!
//! Every field may be absent or of another type, since `message` and `content` already differ from
//! event to event. What is not named here is passed over without recursion, however deep it goes.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde_json::Value;

use crate::agent::borrowed_json::{AnyShape, Raw};
use crate::agent::findings::{MAX_ASIDE_BYTES, Reply};
use crate::agent::outcome::{Advice, Usage};

/// The most that is kept of an advisor's note, and of a name such as a model's.
pub(super) const MAX_NOTE_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 256;

/// Inside a string its quotes would be escaped, so this is found only as a key or a whole value.
pub(super) const JOBS_KEY: &str = r#""jobs""#;

/// An event of the stream, or an entry of a saved session.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Event<'a> {
    pub(super) r#type: Raw<'a>,
    pub(super) id: Raw<'a>,
    pub(super) cwd: Raw<'a>,
    /// Boxed, so that the many small events are not slowed by its size.
    pub(super) message: AnyShape<'a, Box<Message<'a>>>,
    pub(super) messages: AnyShape<'a, Message<'a>>,
    pub(super) is_terminal: Raw<'a>,
    pub(super) awaiting_async_work: Raw<'a>,
    pub(super) tool_name: Raw<'a>,
    pub(super) tool_call_id: Raw<'a>,
    pub(super) result: AnyShape<'a, ToolResult<'a>>,
    pub(super) partial_result: AnyShape<'a, ToolResult<'a>>,
    pub(super) intent: Raw<'a>,
    pub(super) level: Raw<'a>,
    pub(super) source: Raw<'a>,
    pub(super) from: Raw<'a>,
    /// Only in RPC mode.
    pub(super) message_id: Raw<'a>,
    assistant_message_event: AnyShape<'a, Update<'a>>,
    // Those of a saved entry.
    pub(super) parent_id: Raw<'a>,
    timestamp: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct ToolResult<'a> {
    pub(super) details: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Update<'a> {
    r#type: Raw<'a>,
    delta: Raw<'a>,
}

/// A message. A saved entry of another type than `message` has the same fields, and no role.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Message<'a> {
    role: Raw<'a>,
    pub(super) timestamp: Raw<'a>,
    content: AnyShape<'a, Block<'a>>,
    files: AnyShape<'a, File<'a>>,
    usage: AnyShape<'a, Tokens<'a>>,
    pub(super) stop_reason: Raw<'a>,
    pub(super) error_message: Raw<'a>,
    provider: Raw<'a>,
    model: Raw<'a>,
    steering: Raw<'a>,
    synthetic: Raw<'a>,
    attribution: Raw<'a>,
    pub(super) custom_type: Raw<'a>,
    /// Of a saved side call.
    pub(super) purpose: Raw<'a>,
    api: Raw<'a>,
    pub(super) tool_name: Raw<'a>,
    pub(super) is_error: Raw<'a>,
    pub(super) tool_call_id: Raw<'a>,
    /// Each tool has a shape of its own here, so it is parsed only where that is known.
    pub(super) details: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    r#type: Raw<'a>,
    text: Raw<'a>,
    thinking: Raw<'a>,
    thinking_signature: Raw<'a>,
    text_signature: Raw<'a>,
    narration: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct File<'a> {
    path: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Tokens<'a> {
    input: Raw<'a>,
    output: Raw<'a>,
    cache_read: Raw<'a>,
    cache_write: Raw<'a>,
    cost: AnyShape<'a, Cost<'a>>,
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

    /// Every entry has an id and a time, but for the messages of the oldest files.
    pub(super) fn is_saved_entry(&self) -> bool {
        (self.r#type.is("message") && self.message.get().is_some())
            || self.id.string().is_some()
                && (self.timestamp.string().is_some() || self.parent_id.string().is_some())
    }
}

impl Message<'_> {
    /// Prompts and tool results have text blocks too, so only the role marks an answer.
    pub(super) fn is_assistant(&self) -> bool {
        self.role.is("assistant")
    }

    /// Whether a user sent it. The custom ones are those of omp 18.3.4's `isUserTurnInitiator`.
    pub(super) fn is_from_user(&self) -> bool {
        let custom = self.custom_type.is("skill-prompt") || self.custom_type.is("collab-prompt");
        self.role.is("user") && !self.synthetic.is_true() || custom && self.attribution.is("user")
    }

    /// What the user said to begin a turn, rather than during one.
    pub(super) fn is_prompt(&self) -> bool {
        self.is_from_user() && !self.steering.is_true()
    }

    pub(super) fn is_tool_result(&self) -> bool {
        self.role.is("toolResult")
    }

    /// The results of background jobs, which omp hands to the model unasked.
    pub(super) fn is_delivery(&self) -> bool {
        self.custom_type.is("async-result")
    }

    pub(super) fn is_advice(&self) -> bool {
        self.custom_type.is("advisor")
    }

    pub(super) fn is_task_result(&self) -> bool {
        self.is_tool_result() && self.tool_name.is("task")
    }

    /// A tool's result with the state of background jobs, such as that of `wait`.
    pub(super) fn lists_jobs(&self) -> bool {
        self.is_tool_result() && self.details.json().contains(JOBS_KEY)
    }

    pub(super) fn is_mention(&self) -> bool {
        self.role.is("fileMention")
    }

    /// All the text of a message that is not the assistant's.
    pub(super) fn plain_text(&self) -> String {
        let blocks = self.content.iter().map(|block| block.text.text());
        self.content
            .string()
            .map_or_else(|| blocks.collect(), str::to_owned)
    }

    /// `provider/model`.
    pub(super) fn model(&self) -> Option<String> {
        let model = self.model.string()?;
        Some(match self.provider.string() {
            Some(provider) => name(&[&provider, "/", &model].concat()),
            None => name(&model),
        })
    }

    /// An advisor's message as the agent reads it, for when its details have no notes.
    pub(super) fn as_advice(&self) -> Option<Advice> {
        let text = self.plain_text();
        let (_, severity) = text.split_once(r#"severity=""#).unwrap_or(("", "nit"));
        (!text.trim().is_empty()).then(|| Advice {
            note: start_of(&text, MAX_NOTE_BYTES),
            severity: name(severity.split('"').next().unwrap_or_default()),
            advisor: None,
        })
    }

    pub(super) fn mentioned_files(&self) -> impl Iterator<Item = String> {
        let files = self.files.iter().filter(|_| self.is_mention());
        files.filter_map(|file| file.path.string().map(Into::into))
    }

    /// The same for each repeat of a message. Only `message_end` has `completedAt` (omp 18.2.3), so
    /// the whole of it cannot be compared.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.timestamp.json(), self.stop_reason.text()).hash(&mut hasher);
        for block in self.content.iter() {
            block.prose().json().hash(&mut hasher);
        }
        hasher.finish()
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        self.usage.get().map(Tokens::usage)
    }

    pub(super) fn has_text(&self) -> bool {
        self.content.iter().any(Block::has_text)
    }

    /// Whether omp took the end of the prose for thinking, as it does after a `<think>` that is
    /// never closed. Some APIs leave real thinking unsigned too, but that comes before any text.
    pub(super) fn ends_in_cut_out(&self) -> bool {
        let mut blocks = self.content.iter();
        let last = blocks.rfind(|block| block.has_text() || !block.thinking.is_blank());
        last.is_some_and(|block| block.cut_out().is_some())
            && (self.has_text() || self.api.is("openai-completions"))
    }

    /// Why omp dropped the end of the text, going by the mark that 18.3.4 leaves there.
    pub(super) fn shortening(&self) -> Option<&'static str> {
        let marks = [
            (
                "[Session persistence truncated large content]\"",
                "omp cut the text at 500,000 characters when it saved the session",
            ),
            (
                " chars elided for RPC frame]\"",
                "omp cut the text to fit an RPC frame; protocol 2 sends it whole",
            ),
        ];
        let has = |mark| {
            self.content
                .iter()
                .any(|block| block.prose().json().ends_with(mark))
        };
        marks
            .into_iter()
            .find(|(mark, _)| has(*mark))
            .map(|(_, why)| why)
    }

    pub(super) fn reply(&self) -> Option<Reply> {
        let blocks: Vec<&Block> = self
            .content
            .iter()
            .skip_while(|block| !block.has_text())
            .collect();
        let last = blocks.iter().rposition(|block| block.has_text())?;
        let has_cut_out = blocks.iter().any(|block| block.cut_out().is_some());
        let phase = blocks[last].phase();
        let follows_commentary = phase.as_deref() == Some("final_answer")
            && blocks[..last]
                .iter()
                .filter(|block| block.has_text())
                .all(|block| block.phase().as_deref() == Some("commentary"));
        let size: usize = blocks
            .iter()
            .map(|block| block.cut_out().unwrap_or(block.prose()).json().len())
            .sum();
        Some(Reply {
            text: blocks[last].prose().text().into_owned(),
            split: has_cut_out || last > 0 && !follows_commentary,
            whole: ((has_cut_out || last > 0) && size <= MAX_ASIDE_BYTES).then(|| join(&blocks)),
            commentary: phase.as_deref() == Some("commentary"),
        })
    }
}

impl Tokens<'_> {
    pub(super) fn usage(&self) -> Usage {
        let count = |tokens: Raw| tokens.number().unwrap_or(0.0) as u64;
        Usage {
            input: count(self.input),
            output: count(self.output),
            cache_read: count(self.cache_read),
            cache_write: count(self.cache_write),
            context: None,
            cost: self.cost.get().and_then(|cost| cost.total.number()),
        }
    }
}

impl<'a> Block<'a> {
    /// What the block says to the user. From omp 18.15, some of that is typed as thinking.
    fn prose(&self) -> Raw<'a> {
        if self.r#type.is("text") {
            self.text
        } else if self.narration.is_true() && self.r#type.is("thinking") {
            self.thinking
        } else {
            Raw::default()
        }
    }

    fn has_text(&self) -> bool {
        !self.prose().is_blank()
    }

    /// `commentary` or `final_answer`, from OpenAI's Responses API. omp keeps it in a string of JSON.
    fn phase(&self) -> Option<String> {
        let signature: Value = serde_json::from_str(&self.text_signature.string()?).ok()?;
        signature["phase"].as_str().map(Into::into)
    }

    /// omp 18.2.3 cuts a thinking tag out of the prose. Unlike real thinking, it is unsigned.
    fn cut_out(&self) -> Option<Raw<'a>> {
        let unsigned = self.r#type.is("thinking") && self.thinking_signature.string().is_none();
        (unsigned && !self.narration.is_true()).then_some(self.thinking)
    }
}

/// The prose as the model wrote it, with a blank line where it called a tool or thought.
fn join(blocks: &[&Block]) -> String {
    let mut whole = String::new();
    let mut gap = "";
    for block in blocks {
        let (open, text, close) = match block.cut_out() {
            Some(thought) => ("<thinking>", thought, "</thinking>"),
            None if !block.prose().is_null() => ("", block.prose(), ""),
            None => {
                gap = "\n\n";
                continue;
            }
        };
        // Blocks with a phase are separate messages to the provider.
        if !whole.is_empty() && block.phase().is_some() {
            gap = "\n\n";
        }
        whole.extend([std::mem::take(&mut gap), open, &text.text(), close]);
    }
    whole
}

pub(super) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(super) fn name(text: &str) -> String {
    start_of(text, MAX_NAME_BYTES)
}

pub(super) fn start_of(text: &str, max_bytes: usize) -> String {
    text[..text.floor_char_boundary(max_bytes)].to_owned()
}
