//! The tools that the client provides.

use std::cell::RefCell;
use std::collections::HashSet;

use super::client::RpcClient;
use super::frame::CommandResult;
use super::questions::{Question, Subject};
use crate::omp::engine::tools::{
    NoResult, Owner, READ, WRITE, check_arguments, is_offered_to_main,
};
use crate::omp::engine::{Call, OnUpdate, Outcome};
use crate::omp::event::Event;
use crate::omp::message::{Content, ToolOutput, text};
use crate::omp::world::World;
use crate::shared::json::{Json, Object, object};
use crate::shared::tools::comes_with;
use crate::shared::words::plural;

#[derive(Clone)]
struct HostTool {
    name: String,
    description: String,
    parameters: Json,
    /// The model cannot call it.
    hidden: bool,
    /// The model is told of it under `xd://`, and not in its list of tools.
    mounted: bool,
}

#[derive(Default)]
pub(super) struct HostTools {
    all: RefCell<Vec<HostTool>>,
    /// The tools as they were at the latest prompt.
    at_last_prompt: RefCell<Vec<HostTool>>,
    /// The tools as they were when omp last wrote its system prompt, unless that was at its start.
    in_system_prompt: RefCell<Option<Vec<HostTool>>>,
    /// The names that the model has been told of in this session, there or by a notice.
    announced: RefCell<Vec<String>>,
}

impl HostTools {
    pub(super) fn has(&self, name: &str) -> bool {
        let tools = self.all.borrow();
        tools.iter().any(|tool| tool.name == name && !tool.hidden)
    }

    pub(super) fn schema_of(&self, name: &str) -> Option<Json> {
        let tools = self.all.borrow();
        let tool = tools
            .iter()
            .find(|tool| tool.name == name && !tool.hidden)?;
        Some(tool.parameters.clone())
    }

    /// The host's tool that a `write` to `xd://NAME` calls.
    pub(super) fn device<'a>(&self, call: &'a Call) -> Option<&'a str> {
        let name = call.text("path").strip_prefix("xd://")?;
        (call.name == WRITE.name && self.has(name)).then_some(name)
    }

    /// The notice of what has been mounted and unmounted since the latest prompt. Its words are not omp's.
    pub(super) fn notice(&self, world: &World) -> Option<Object> {
        let (now, mut announced) = (self.all.borrow(), self.announced.borrow_mut());
        let before = self.at_last_prompt.replace(now.clone());
        let mut added = mounted_only_in(&now, &before);
        let listed = self.in_system_prompt.borrow();
        let is_listed =
            |tool: &mut &HostTool| listed.iter().flatten().any(|it| it.name == tool.name);
        announced.extend(added.extract_if(.., is_listed).map(|it| it.name.clone()));
        let mut removed = names(&mounted_only_in(&before, &now));
        removed.retain(|name| announced.contains(name));
        announced.retain(|name| !removed.contains(name));
        announced.extend(names(&added));
        let line = |it: &&HostTool| format!("- xd://{}: {}\n", it.name, it.description);
        let lines: String = added.iter().map(line).collect();
        (added.len() + removed.len() > 0).then(|| {
            object! {
                "role": "custom",
                "customType": "xdev-mount-notice",
                "content": format!("<system-notice>\nThe tools under xd:// have changed.\n{lines}</system-notice>"),
                "details": object! {"added": names(&added), "removed": removed},
                "attribution": "agent",
                "display": false,
                "timestamp": world.clock.now_ms(),
            }
        })
    }

    pub(super) fn forget_session(&self) {
        self.announced.take();
        self.write_system_prompt();
    }

    /// omp does so for each session and model, and lists the mounted tools there.
    pub(super) fn write_system_prompt(&self) {
        self.in_system_prompt
            .replace(Some(self.all.borrow().clone()));
    }
}

fn mounted_only_in<'a>(these: &'a [HostTool], others: &[HostTool]) -> Vec<&'a HostTool> {
    let is_in_others = |name: &str| others.iter().any(|it| it.mounted && it.name == name);
    let mounted = these.iter().filter(|tool| tool.mounted);
    mounted.filter(|tool| !is_in_others(&tool.name)).collect()
}

/// The names and descriptions of those in the model's own list of tools.
fn offered(tools: &[HostTool]) -> impl Iterator<Item = (&str, &str)> {
    let offered = tools.iter().filter(|tool| !tool.mounted && !tool.hidden);
    offered.map(|tool| (tool.name.as_str(), tool.description.as_str()))
}

fn names(tools: &[&HostTool]) -> Vec<String> {
    tools.iter().map(|tool| tool.name.clone()).collect()
}

/// Replaces them all, or on a mistake none.
pub(super) fn set(client: &RpcClient, definitions: &Json) -> CommandResult {
    let Json::Array(definitions) = definitions else {
        return Err("undefined is not an object: the command needs a list of `tools`".into());
    };
    let tools = definitions.iter().enumerate().map(read);
    let mut tools = tools.collect::<Result<Vec<_>, _>>()?;
    // The model learns of a mounted tool by `read`.
    if !is_offered_to_main(&client.world, READ.name) {
        tools.iter_mut().for_each(|tool| tool.mounted = false);
    }
    let all: Vec<_> = tools.iter().map(|tool| tool.name.clone()).collect();
    let is_taken = |name: &&String| {
        comes_with(&client.world.release, name) && is_offered_to_main(&client.world, name)
    };
    if all.iter().collect::<HashSet<_>>().len() < all.len() {
        return Err("RPC host tool names must be unique".into());
    } else if let Some(name) = all.iter().find(is_taken) {
        return Err(format!("RPC host tool \"{name}\" conflicts with an existing tool").into());
    }
    let before = client.tools.all.replace(tools.clone());
    let is_first = client.tools.in_system_prompt.borrow().is_none();
    if is_first || !offered(&before).eq(offered(&tools)) {
        client.tools.write_system_prompt();
    }
    let change = |verb: &str, these, others| {
        let names = names(&mounted_only_in(these, others));
        (!names.is_empty()).then(|| format!("{verb} {}", names.join(", ")))
    };
    let mut changes = Vec::new();
    changes.extend(change("mounted", &tools, &before));
    changes.extend(change("unmounted", &before, &tools));
    if !changes.is_empty() {
        client.send(&Event::Notice {
            level: "info",
            message: &format!("xd://: {}", changes.join("; ")),
            source: "xdev",
        });
    }
    Ok(object! {"toolNames": all}.into())
}

fn read((index, definition): (usize, &Json)) -> Result<HostTool, String> {
    let field = |key: &str| Some(definition[key].as_str()?.trim()).filter(|it| !it.is_empty());
    let name = field("name")
        .ok_or_else(|| format!("Host tool at index {index} must provide a non-empty name"))?;
    let lacks = |what: &str| Err(format!("Host tool \"{name}\" must provide {what}"));
    let Some(description) = field("description") else {
        return lacks("a non-empty description");
    };
    if !matches!(definition["parameters"], Json::Object(_)) {
        return lacks("a JSON Schema object");
    }
    let hidden = definition["hidden"].is_true();
    Ok(HostTool {
        name: name.into(),
        description: description.into(),
        parameters: definition["parameters"].clone(),
        hidden,
        mounted: !hidden && definition["loadMode"] != "essential",
    })
}

pub(super) async fn call(client: &RpcClient, call: &Call, on_update: OnUpdate<'_>) -> Outcome {
    let request =
        object! {"toolCallId": &call.id, "toolName": &call.name, "arguments": call.args.clone()};
    let mut question = Question::send(client, Subject::Tool, request);
    while let Some(answer) = question.answer().await {
        if answer["type"] == "host_tool_update" {
            on_update(&output(&answer["partialResult"]).0);
        } else if answer["isError"].is_true() {
            let blocks = answer["result"]["content"].items().iter();
            let said: Vec<_> = blocks.filter_map(|block| block["text"].as_str()).collect();
            let said = said.join("\n");
            let said = Some(said.trim()).filter(|said| !said.is_empty());
            return Outcome::thrown(said.unwrap_or("Host tool execution failed"));
        } else {
            let (output, failed) = output(&answer["result"]);
            return Outcome::new(output, failed);
        }
    }
    let gone = "RPC client disconnected before host tool execution completed";
    Outcome::thrown(gone)
}

/// Calls the tool `name` with the JSON that a `write` has as its content.
pub(super) async fn call_device(
    client: &RpcClient,
    write: &Call,
    name: &str,
    on_update: OnUpdate<'_>,
) -> Outcome {
    let device = object! {"tool": name, "mode": "execute"};
    let args = match device_arguments(client, name, write.text("content")) {
        Ok(args) => args,
        Err(NoResult::Unplayed(what)) => return client.world.refuse(what).await,
        Err(NoResult::Thrown(error)) => {
            return Outcome::new(ToolOutput::new(error, object! {"xdev": device}), true);
        }
    };
    let device = device.and(object! {"args": args.clone(), "tier": "exec"});
    let wrapped = |output: &ToolOutput| {
        let inner = Some(&output.details).filter(|it| **it != Json::from(object! {}));
        let details = object! {"xdev": device.clone().and(object! {"inner": inner})}.into();
        ToolOutput {
            content: output.content.clone(),
            details,
        }
    };
    let inner = Call {
        name: name.into(),
        args,
        ..write.clone()
    };
    let outcome = call(client, &inner, &|output| on_update(&wrapped(output))).await;
    Outcome::new(wrapped(&outcome.output), outcome.failed)
}

fn device_arguments(client: &RpcClient, name: &str, content: &str) -> Result<Object, NoResult> {
    if ["", "?", "help"].contains(&content.trim().to_lowercase().as_str()) {
        return Err(NoResult::Unplayed(format!(
            "the manual that omp writes for `xd://{name}`"
        )));
    }
    let mut args = match serde_json::from_str(content) {
        Ok(Json::Object(args)) => args,
        Ok(_) => {
            return Err(NoResult::Thrown(format!(
                "xd://{name} content must be a JSON object."
            )));
        }
        Err(error) => {
            return Err(NoResult::Thrown(format!(
                "xd://{name} expects a JSON args object ({error})."
            )));
        }
    };
    let schema = client.tools.schema_of(name).unwrap_or_default();
    if schema["properties"]["i"].is_undefined() {
        args.remove("i");
    }
    check_arguments(name, &schema, Owner::Host, &args).map_err(|stop| match stop {
        NoResult::Thrown(error) => {
            let tools = client.tools.all.borrow();
            let tool = tools.iter().find(|tool| tool.name == name);
            let description = tool.map_or("", |tool| &tool.description);
            NoResult::Thrown(format!(
                "Invalid args for xd://{name}: {error}\n\n# {name}\n\n{description}"
            ))
        }
        unplayed @ NoResult::Unplayed(_) => unplayed,
    })
}

/// What omp keeps of the client's result, and whether that is a failure.
fn output(result: &Json) -> (ToolOutput, bool) {
    let blocks = result["content"].items();
    let valid = |block: &Json| {
        let has = |key: &str| block[key].as_str().is_some();
        match block["type"].as_str()? {
            "text" => text(block["text"].as_str()?).pop(),
            "image" if has("data") && has("mimeType") => Some(Content::Given(block.clone())),
            _ => None,
        }
    };
    let mut content: Vec<_> = blocks.iter().filter_map(valid).collect();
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
