//! The tools that the client provides.

use std::cell::RefCell;

use super::client::Client;
use super::frame::Answer;
use super::questions::{Question, Subject};
use crate::engine::{Call, Outcome, Progress};
use crate::event::Event;
use crate::json::{Json, object};
use crate::message::{Content, ToolOutput, text};
use crate::words::{listed, plural};

/// The names that omp's own tools hold under its default settings.
const TAKEN: &str = "bash edit eval glob grep read task todo web_search write";

#[derive(Clone)]
struct HostTool {
    name: String,
    /// The model cannot call it.
    hidden: bool,
    /// The model is told of it under `xd://`, and not in its list of tools.
    mounted: bool,
}

#[derive(Default)]
pub(super) struct HostTools(RefCell<Vec<HostTool>>);

impl HostTools {
    pub(super) fn has(&self, name: &str) -> bool {
        (self.0.borrow().iter()).any(|tool| tool.name == name && !tool.hidden)
    }
}

/// Replaces them all, or on a mistake none.
pub(super) fn set(client: &Client, definitions: &Json) -> Answer {
    let Json::Array(definitions) = definitions else {
        return Err("undefined is not an object: the command needs a list of `tools`".into());
    };
    let tools = definitions.iter().enumerate().map(read);
    let tools = tools.collect::<Result<Vec<_>, _>>()?;
    let names = Vec::from_iter(tools.iter().map(|tool| tool.name.as_str()));
    if std::collections::HashSet::<&&str>::from_iter(&names).len() < names.len() {
        return Err("RPC host tool names must be unique".into());
    } else if let Some(name) = names.iter().find(|name| listed(TAKEN, name)) {
        return Err(format!("RPC host tool \"{name}\" conflicts with an existing tool").into());
    }
    let before = client.tools.0.replace(tools.clone());
    let changes = [("mounted", &tools, &before), ("unmounted", &before, &tools)];
    let changes = Vec::from_iter(changes.into_iter().filter_map(|(verb, these, others)| {
        let is_new = |tool: &&HostTool| {
            tool.mounted && !others.iter().any(|it| it.mounted && it.name == tool.name)
        };
        let names = Vec::from_iter(these.iter().filter(is_new).map(|tool| tool.name.as_str()));
        (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")))
    }));
    if !changes.is_empty() {
        client.send(&Event::Notice {
            level: "info",
            message: &format!("xd://: {}", changes.join("; ")),
            source: "xdev",
        });
    }
    Ok(object! {"toolNames": names}.into())
}

fn read((index, definition): (usize, &Json)) -> Result<HostTool, String> {
    let field = |key: &str| {
        definition[key]
            .as_str()
            .map(str::trim)
            .filter(|it| !it.is_empty())
    };
    let name = field("name")
        .ok_or_else(|| format!("Host tool at index {index} must provide a non-empty name"))?;
    let lacks = |what: &str| Err(format!("Host tool \"{name}\" must provide {what}"));
    if field("description").is_none() {
        return lacks("a non-empty description");
    } else if !matches!(definition["parameters"], Json::Object(_)) {
        return lacks("a JSON Schema object");
    }
    let hidden = definition["hidden"].is_true();
    Ok(HostTool {
        name: name.into(),
        hidden,
        mounted: !hidden && definition["loadMode"] != "essential",
    })
}

pub(super) async fn call(client: &Client, call: &Call, progress: Progress<'_>) -> Outcome {
    let request =
        object! {"toolCallId": &call.id, "toolName": &call.name, "arguments": call.args.clone()};
    let mut question = Question::send(client, Subject::Tool, request);
    while let Some(answer) = question.answer().await {
        if answer["type"] == "host_tool_update" {
            progress(&output(&answer["partialResult"]).0);
        } else if answer["isError"].is_true() {
            let blocks = answer["result"]["content"].items().iter();
            let said = Vec::from_iter(blocks.filter_map(|block| block["text"].as_str())).join("\n");
            let said = Some(said.trim()).filter(|said| !said.is_empty());
            return Outcome::error(said.unwrap_or("Host tool execution failed"), object! {});
        } else {
            let (output, failed) = output(&answer["result"]);
            return Outcome::given(output, failed);
        }
    }
    let gone = "RPC client disconnected before host tool execution completed";
    Outcome::error(gone, object! {})
}

/// What omp keeps of the client's result, and whether that is a failure.
fn output(result: &Json) -> (ToolOutput, bool) {
    let blocks = result["content"].items();
    let mut content = Vec::from_iter(blocks.iter().filter_map(|block| {
        let has = |key: &str| block[key].as_str().is_some();
        match block["type"].as_str()? {
            "text" => text(block["text"].as_str()?).pop(),
            "image" if has("data") && has("mimeType") => Some(Content::Given(block.clone())),
            _ => None,
        }
    }));
    let invalid = blocks.len() - content.len();
    if invalid > 0 {
        let plural = plural(invalid);
        content.extend(text(format!(
            "Tool returned an invalid result: {invalid} content block{plural} had an unsupported shape."
        )));
    }
    let failed = invalid > 0 || result["isError"].is_true();
    if failed && content.is_empty() {
        content = text("Tool failed with no output.");
    }
    let details = match &result["details"] {
        Json::Undefined => object! {}.into(),
        given => given.clone(),
    };
    (ToolOutput { content, details }, failed)
}
