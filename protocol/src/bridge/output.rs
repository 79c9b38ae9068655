//! What a child said and what it cost.

use serde::{Deserialize, Serialize};

vocabulary! {
    /// Who a message is from.
    Role {
        /// The parent, or a client of the bridge.
        User = "user",
        /// The child's model.
        Assistant = "assistant",
        /// A tool's result.
        Tool = "tool",
        /// omp itself: a reminder, a notice or a summary.
        Other = "other",
    }
}

/// One part of a message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Block {
    /// Prose, or a tool's output.
    Text {
        /// The text.
        text: String,
    },
    /// The model's reasoning.
    Thinking {
        /// The text.
        text: String,
    },
    /// A call of a tool.
    ToolCall {
        /// The tool.
        name: String,
        /// The arguments as JSON text, which may be cut short in a truncated message.
        arguments: String,
    },
    /// An image or anything else that is not text. Its content is left out.
    Other,
}

/// One message of a child's conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    /// Its place in the conversation, from 0.
    pub index: u64,
    /// Who it is from.
    pub role: Role,
    /// Milliseconds since the epoch.
    pub timestamp: Option<u64>,
    /// The tool whose result this is.
    pub tool: Option<String>,
    /// Whether the tool or the model call failed.
    pub is_error: bool,
    /// Whether content was cut to keep the frame small.
    pub truncated: bool,
    /// The content.
    pub blocks: Vec<Block>,
}

/// Token counts, as the model's provider reported them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Tokens {
    /// Sent, and not read from a cache.
    pub input: u64,
    /// Received.
    pub output: u64,
    /// Read from the provider's cache.
    pub cache_read: u64,
    /// Written to the provider's cache.
    pub cache_write: u64,
    /// All of them.
    pub total: u64,
}

/// What a child has used, without its own children. The result of `agents.usage`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// Replies from the model.
    pub requests: u64,
    /// Calls of tools.
    pub tool_calls: u64,
    /// Tokens.
    pub tokens: Tokens,
    /// US dollars, by omp's price list.
    pub cost: f64,
}
