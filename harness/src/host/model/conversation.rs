//! What a request says, whichever API it is in. The three differ in names more than in shape.

use fake_omp::shared::request::{Message, ModelCall, OfferedTool};
use serde_json::Value;

use super::thread;
use crate::host::staging::MARK;

/// One piece of a thread. Tools' results and reasoning are left out, since they do not identify it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum ThreadItem {
    User(String),
    Assistant(String),
    Call { id: String, name: String },
}

#[derive(Default)]
pub(super) struct Conversation {
    pub(super) system: String,
    pub(super) entries: Vec<ThreadItem>,
    /// The thread as a test sees it.
    pub(super) messages: Vec<Message>,
    /// The text of each run of user messages.
    pub(super) prompts: Vec<String>,
    /// The latest of those as a resume would bring it back.
    pub(super) saved_prompt: String,
    pub(super) tools: Vec<OfferedTool>,
    pub(super) forbids_tools: bool,
    pub(super) forces_a_tool: bool,
    /// The request wants its answer in one piece.
    pub(super) is_unstreamed: bool,
    pub(super) max_tokens: Option<u64>,
    /// The tools that our extension says it guards in this session.
    pub(super) guarded: Option<Vec<String>>,
}

impl Conversation {
    pub(super) fn read(request: &Value) -> Self {
        let choice = &request["tool_choice"];
        let choice = choice.as_str().or(choice["type"].as_str());
        let limits = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        let guarded = request[MARK].as_array();
        let items = list(either(request, "messages", "input"));
        let is_system = |item: &&Value| item["role"] == "system" || item["role"] == "developer";
        let (opening, items) = items.split_at(items.iter().take_while(is_system).count());
        let system = texts(either(request, "system", "instructions"));
        let system = system.chain(opening.iter().flat_map(|item| texts(&item["content"])));
        let mut conversation = Self {
            system: system.collect::<Vec<_>>().join("\n\n"),
            messages: thread::read(items),
            tools: list(&request["tools"]).iter().map(offered).collect(),
            forbids_tools: choice == Some("none"),
            forces_a_tool: !matches!(choice, None | Some("auto" | "none")),
            is_unstreamed: request["stream"] == false,
            max_tokens: limits.iter().find_map(|&name| request[name].as_u64()),
            guarded: guarded.map(|names| names.iter().map(string).collect()),
            ..Self::default()
        };
        let mut in_prompt = false;
        for message in items {
            match message["role"].as_str() {
                // omp's reminders come under any of these, by what the model is known to take.
                Some("user" | "system" | "developer") => {
                    conversation.hear(message, &mut in_prompt);
                }
                role => {
                    in_prompt = false;
                    if role == Some("assistant") {
                        let said = Some(text_of(message)).filter(|text| !text.is_empty());
                        conversation.entries.extend(said.map(ThreadItem::Assistant));
                    }
                    let made = calls(message).map(|call| (call.id, call.name));
                    conversation
                        .entries
                        .extend(made.map(|(id, name)| ThreadItem::Call { id, name }));
                }
            }
        }
        conversation
    }

    fn hear(&mut self, message: &Value, in_prompt: &mut bool) {
        let pieces: Vec<_> = texts(&message["content"]).collect();
        // Anthropic's API sends a tool's result as a user message.
        let is_result = |block: &Value| block["type"] == "tool_result";
        if pieces.is_empty() && list(&message["content"]).iter().any(is_result) {
            return;
        }
        let text = pieces.concat();
        match self.prompts.last_mut().filter(|_| *in_prompt) {
            Some(prompt) => {
                *prompt += &format!("\n{text}");
                if !is_injection(&text) {
                    self.saved_prompt += &format!("\n{text}");
                }
            }
            None => {
                self.saved_prompt.clone_from(&text);
                self.prompts.push(text);
            }
        }
        *in_prompt = true;
        let pieces = pieces.into_iter().map(|text| ThreadItem::User(text.into()));
        self.entries.extend(pieces);
    }

    /// The latest run of user messages.
    pub(super) fn prompt(&self) -> &str {
        self.prompts.last().map_or("", String::as_str)
    }

    /// The last piece of that.
    pub(super) fn latest_user_text(&self) -> &str {
        let latest = self.entries.iter().rev().find_map(|entry| match entry {
            ThreadItem::User(text) => Some(text.as_str()),
            _ => None,
        });
        latest.unwrap_or_default()
    }

    pub(super) fn tool(&self, name: &str) -> Option<&OfferedTool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

/// Whether omp asks for another try with this message, which it does not save.
pub(super) fn is_injection(text: &str) -> bool {
    text.starts_with("<system-injection>")
}

/// The text of a chat message, whether it is one string or several parts.
pub(crate) fn text_of(message: &Value) -> String {
    texts(&message["content"]).collect()
}

pub(super) fn texts(content: &Value) -> impl Iterator<Item = &str> {
    let parts = list(content).iter().map(|part| &part["text"]);
    parts.chain([content]).filter_map(Value::as_str)
}

pub(super) fn calls(message: &Value) -> impl Iterator<Item = ModelCall> {
    let blocks = list(&message["content"]).iter().chain([message]);
    let is_call = |block: &&Value| block["type"] == "tool_use" || block["type"] == "function_call";
    blocks
        .filter(is_call)
        .chain(list(&message["tool_calls"]))
        .map(|call| {
            let function = call.get("function").unwrap_or(call);
            let given = either(function, "arguments", "input");
            let parsed = given.as_str().and_then(|text| text.parse().ok());
            let (id, name) = (
                string(either(call, "call_id", "id")),
                string(&function["name"]),
            );
            ModelCall::new(&id, &name, parsed.unwrap_or_else(|| given.clone()))
        })
}

fn offered(tool: &Value) -> OfferedTool {
    let tool = tool.get("function").unwrap_or(tool);
    let parameters = either(tool, "parameters", "input_schema").clone();
    OfferedTool::new(
        string(&tool["name"]),
        string(&tool["description"]),
        parameters,
    )
}

pub(super) fn either<'a>(object: &'a Value, key: &str, other_key: &str) -> &'a Value {
    object.get(key).unwrap_or(&object[other_key])
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
