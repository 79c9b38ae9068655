//! What omp sent to the model, in one shape for every API and both players.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One request. A part that is `None` is not known, as the fake knows no system prompt.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelRequest {
    /// Why omp made it.
    pub purpose: Purpose,
    /// The id of the subagent that made it.
    pub subagent: Option<String>,
    /// As `provider/id`.
    pub model: String,
    /// As a scenario names it.
    pub api: String,
    /// The system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// The thread, less omp's note of the day and the folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<Vec<Message>>,
    /// The tools that the model is offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<OfferedTool>>,
    /// The body, as it came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw: Option<Value>,
    /// Why `messages` is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
}

/// Why omp made a request. Each but a turn is a side request, which takes no reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Purpose {
    /// An agent's turn.
    #[default]
    Turn,
    /// A turn that has failed, and that omp repeats with no event.
    Retry,
    /// A compaction or a handoff, whose answer becomes the thread.
    Summary,
    /// A session's title.
    Title,
    /// A probe, a classifier or the like.
    Other,
}

/// One message of a thread. Reasoning is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Message {
    /// `user`, `assistant` or `tool`. What omp or an extension adds to a thread is the user's.
    pub role: String,
    /// All of its text.
    pub text: String,
    /// Its images, each as a `data:` URL.
    pub images: Vec<String>,
    /// The calls that an assistant makes.
    pub tool_calls: Vec<ModelCall>,
    /// The name of the tool whose result it is.
    pub tool: Option<String>,
    /// The id of the call whose result it is.
    pub tool_call_id: Option<String>,
}

impl Message {
    #[doc(hidden)]
    pub fn new(role: &str, text: String) -> Self {
        Self {
            role: role.into(),
            text,
            ..Self::default()
        }
    }
}

/// A call that the model has made, as omp sends it back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelCall {
    /// What its result calls it.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Its arguments, parsed.
    pub args: Value,
}

impl ModelCall {
    #[doc(hidden)]
    pub fn new(id: &str, name: &str, args: Value) -> Self {
        let (id, name) = (id.into(), name.into());
        Self { id, name, args }
    }
}

/// A tool that the model may call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OfferedTool {
    /// What the model calls it.
    pub name: String,
    /// What the model is told of it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl OfferedTool {
    #[doc(hidden)]
    pub fn new(name: String, description: String, parameters: Value) -> Self {
        Self {
            name,
            description,
            parameters,
        }
    }
}

/// Puts the results of each answer in the order of its calls. omp sends them as they finish, which for
/// parallel calls differs from run to run.
pub fn order_results(thread: &mut [Message]) {
    for turn in thread.chunk_by_mut(|_, next| next.role == "tool") {
        if let [answer, results @ ..] = turn {
            let ids = || answer.tool_calls.iter().map(|call| Some(&call.id));
            results.sort_by_key(|result| ids().position(|id| id == result.tool_call_id.as_ref()));
        }
    }
}

/// The results that have come since the model last spoke, each with the name of its tool.
pub fn latest_results(thread: &[Message]) -> Vec<(&str, &str)> {
    let unanswered = thread.rsplit(|it| it.role == "assistant").next();
    let results = unanswered.unwrap_or_default().iter();
    results
        .filter_map(|it| Some((it.tool.as_deref()?, it.text.as_str())))
        .collect()
}
