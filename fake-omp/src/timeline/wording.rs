//! What each row says, in the terminal and on the page alike. Nothing here is masked or cut.

use serde::Serialize;
use serde_json::Value;

use super::events::content_text;
use super::{Block, Call, Exchange, Form, Item, Reply, Row, Text, Timeline, Usage, items, string};
use crate::shared::words::plural;

/// Who acts in a row of the main agent. A subagent has a lane of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    Driver,
    Omp,
    Model,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// What a person or the model wrote.
    Prose,
    Thinking,
    /// A call, a command or an event.
    Action,
    /// What came of it.
    Result,
    Error,
}

pub struct Part {
    pub role: Role,
    pub text: Text,
}

pub struct Wording {
    pub lane: Lane,
    /// One or two words for the kind of row.
    pub label: &'static str,
    pub parts: Vec<Part>,
    /// Tokens and the like.
    pub note: String,
}

fn part(role: Role, text: impl Into<Text>) -> Part {
    let text = text.into();
    Part { role, text }
}

impl Row {
    pub fn wording(&self) -> Wording {
        let plain = |lane, label, role, text: &Text| Wording {
            lane,
            label,
            parts: vec![part(role, text.clone())],
            note: String::new(),
        };
        match &self.item {
            Item::Prompt(prompt) => {
                let label = if prompt.is_steering {
                    "steering"
                } else {
                    "prompt"
                };
                plain(Lane::Driver, label, Role::Prose, &prompt.text)
            }
            Item::Reply(reply) => of_reply(reply),
            Item::Call(call) => of_call(call),
            Item::Command(command) => of_exchange(Lane::Driver, "command", command),
            Item::Question(question) => {
                let is_hosts =
                    ["host_", "fs/", "terminal/"].map(|it| question.name.starts_with(it));
                let label = if is_hosts.contains(&true) {
                    "host"
                } else {
                    "dialog"
                };
                of_exchange(Lane::Omp, label, question)
            }
            Item::Subagent(subagent) => {
                let role = if subagent.has_failed() {
                    Role::Error
                } else {
                    Role::Result
                };
                let mut wording = plain(
                    Lane::Omp,
                    "subagent",
                    Role::Action,
                    &(&subagent.status).into(),
                );
                let said = Some(&subagent.text).filter(|text| !text.is_blank());
                wording
                    .parts
                    .extend(said.map(|text| part(role, compact(text))));
                let tokens = subagent.tokens.filter(|&tokens| tokens > 0);
                wording.note = tokens.map(|it| format!("{it} tokens")).unwrap_or_default();
                wording
            }
            Item::Event(event) => {
                let has_failed = event.label == "error" || event.body["success"] == false;
                let role = if has_failed {
                    Role::Error
                } else {
                    Role::Action
                };
                let lane = if event.kind == "stdin" {
                    Lane::Driver
                } else {
                    Lane::Omp
                };
                Wording {
                    note: Usage::of(&event.body["usage"])
                        .map(tokens)
                        .unwrap_or_default(),
                    ..plain(lane, event.label, role, &event.text)
                }
            }
            Item::Unknown { frames, .. } => plain(Lane::Omp, "unknown", Role::Action, frames),
            Item::Output(text) => plain(Lane::Omp, "stdout", Role::Prose, text),
            Item::Stderr(text) => plain(Lane::Omp, "stderr", Role::Prose, text),
            Item::Signal(signal) => {
                let text = format!("the driver sends signal {signal}");
                plain(Lane::Driver, "signal", Role::Action, &text.into())
            }
            Item::Exit(exit) => {
                let text = exit
                    .code()
                    .map_or(exit.to_string(), |code| format!("code {code}"));
                plain(Lane::Omp, "exit", Role::Action, &text.into())
            }
        }
    }
}

/// A subagent's output is most often indented JSON.
fn compact(text: &Text) -> Text {
    serde_json::from_str::<Value>(&text.kept)
        .map_or_else(|_| text.clone(), |it| it.to_string().into())
}

fn of_reply(reply: &Reply) -> Wording {
    let said = reply.blocks.iter().filter_map(|block| match block {
        Block::Text { text, .. } => Some(part(Role::Prose, text.clone())),
        Block::Thinking(text) => Some(part(Role::Thinking, text.clone())),
        Block::Arguments(text) | Block::Other(text) => Some(part(Role::Action, text.clone())),
        Block::Call => None,
    });
    let mut parts: Vec<_> = said.filter(|part| !part.text.is_blank()).collect();
    parts.extend(reply.error.as_ref().map(|error| part(Role::Error, error)));
    if parts.is_empty() && !reply.has_calls() {
        parts.push(part(Role::Action, "(no text)"));
    }
    let stop = reply.stop.iter();
    let unusual = stop.filter(|it| !matches!(it.as_str(), "stop" | "toolUse"));
    let used = reply.usage.filter(|usage| usage.total() > 0).map(tokens);
    let is_answer = reply.stops_for("stop") && reply.answer().is_some();
    Wording {
        lane: Lane::Model,
        label: if is_answer { "answer" } else { "reply" },
        parts,
        note: unusual.cloned().chain(used).collect::<Vec<_>>().join("; "),
    }
}

/// The argument that says most of a call, with its name.
pub fn main_argument(args: &Value) -> Option<(&'static str, &str)> {
    let names = ["command", "pattern", "path", "query", "url", "code"];
    names
        .into_iter()
        .find_map(|name| Some((name, args[name].as_str()?)))
}

fn of_call(call: &Call) -> Wording {
    let tasks = items(&call.args["tasks"]).iter();
    let names: Vec<_> = tasks.filter_map(|task| task["name"].as_str()).collect();
    let given = match (&call.raw_args, main_argument(&call.args)) {
        (Some(raw), _) => raw.clone(),
        (None, Some((_, text))) => text.into(),
        (None, None) if !names.is_empty() => names.join(", "),
        (None, None) => fields(&call.args, &["i"]),
    };
    let mut parts = vec![part(
        Role::Action,
        format!("{} {given}", call.name).trim_end(),
    )];
    let mut note = String::new();
    if let Some(outcome) = &call.outcome {
        let role = if outcome.has_failed {
            Role::Error
        } else {
            Role::Result
        };
        parts.push(part(role, outcome.text.clone()));
        if outcome.has_failed {
            let code = outcome.details["exitCode"].as_i64();
            note = code.map_or("failed".into(), |code| format!("exit {code}"));
        }
    }
    Wording {
        lane: Lane::Omp,
        label: "tool",
        parts,
        note,
    }
}

/// An object as JSON without some of its keys, or nothing if no other is left.
fn fields(value: &Value, but: &[&str]) -> String {
    let mut value = value.clone();
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|key, _| !but.contains(&key.as_str()));
    }
    let is_empty = value.is_null() || value.as_object().is_some_and(|it| it.is_empty());
    if is_empty {
        String::new()
    } else {
        value.to_string()
    }
}

fn of_exchange(lane: Lane, label: &'static str, exchange: &Exchange) -> Wording {
    const ENVELOPE: [&str; 7] = [
        "id",
        "type",
        "jsonrpc",
        "method",
        "sessionId",
        "toolCallId",
        "success",
    ];
    let (request, response) = (&exchange.request, &exchange.response);
    let request = request.get("params").unwrap_or(request);
    let options = items(&request["options"]).iter().filter_map(Value::as_str);
    let options = options.collect::<Vec<_>>().join(" | ");
    let mut titles = [
        &request["title"],
        &request["message"],
        &request["toolCall"]["title"],
    ]
    .into_iter();
    let asked = match titles.find_map(Value::as_str) {
        Some(title) if options.is_empty() => title.into(),
        Some(title) => format!("{title} [{options}]"),
        None if request["toolName"].is_string() => {
            format!("{} {}", string(&request["toolName"]), request["arguments"])
        }
        None => fields(request, &ENVELOPE),
    };
    let name = Some(exchange.name.as_str()).filter(|name| !name.is_empty());
    let action = format!("{} {asked}", name.unwrap_or("(a response)"));
    let mut parts = vec![part(Role::Action, action.trim_end())];
    let result = &response["result"];
    let said = match &response["error"] {
        Value::String(error) => error.clone(),
        Value::Object(_) => response["error"].to_string(),
        _ if result["content"].is_array() => content_text(&result["content"]),
        _ if result["outcome"]["optionId"].is_string() => {
            string(&result["outcome"]["optionId"]).into()
        }
        _ if response["type"] == "response" => fields(&response["data"], &[]),
        _ if response["value"].is_string() => string(&response["value"]).into(),
        _ => fields(response.get("result").unwrap_or(response), &ENVELOPE[..4]),
    };
    if !said.is_empty() {
        let role = if exchange.has_failed() {
            Role::Error
        } else {
            Role::Result
        };
        parts.push(part(role, said));
    }
    Wording {
        lane,
        label,
        parts,
        note: String::new(),
    }
}

fn tokens(usage: Usage) -> String {
    let names = ["in", "out", "cached", "to cache"];
    let counts = usage.tokens.into_iter().zip(names).enumerate();
    let shown = counts.filter(|(place, (count, _))| *place < 2 || *count > 0);
    let mut words: Vec<_> = shown
        .map(|(_, (count, name))| format!("{count} {name}"))
        .collect();
    let dollars: f64 = usage.dollars.iter().sum();
    if dollars > 0.0 {
        words.push(format!("${dollars:.4}"));
    }
    words.join(", ")
}

impl Timeline {
    /// What the input is, such as `RPC mode, omp 18.3.4, 40 frames`.
    pub fn description(&self) -> String {
        let (form, unit) = match self.form {
            Form::Print => ("print mode", "frame"),
            Form::Text => ("text output", ""),
            Form::Rpc => ("RPC mode", "frame"),
            Form::Acp => ("ACP", "frame"),
            Form::Session => ("a session", "line"),
        };
        let count = self.frame_count as usize;
        let facts = [
            Some(form.to_owned()),
            self.version
                .as_ref()
                .map(|version| format!("omp {version}")),
            (!unit.is_empty()).then(|| format!("{count} {unit}{}", plural(count))),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// The tokens of the main agent with its models, then of subagents and of side calls.
    pub fn totals(&self) -> Vec<String> {
        let (mut own, mut side, mut models) = (None, None, Vec::new());
        let mut of_subagents = std::collections::BTreeMap::<_, (u64, u64)>::new();
        let add = |sum: &mut Option<Usage>, more: Option<Usage>| {
            *sum = sum.iter().copied().chain(more).reduce(Usage::plus);
        };
        for row in &self.rows {
            match (&row.item, &row.agent) {
                (Item::Reply(reply), None) => {
                    add(&mut own, reply.usage);
                    let new = reply.model.as_deref().filter(|it| !models.contains(it));
                    models.extend(new);
                }
                (Item::Reply(reply), Some(id)) => {
                    let (seen, _) = of_subagents.entry(id).or_default();
                    *seen = seen.saturating_add(reply.usage.map_or(0, |it| it.total()));
                }
                (Item::Subagent(subagent), Some(id)) => {
                    let (_, told) = of_subagents.entry(id).or_default();
                    *told = told.saturating_add(subagent.tokens.unwrap_or(0));
                }
                (Item::Event(event), None) if event.kind == "prompt_end" => {
                    add(&mut own, Usage::of(&event.body["usage"]));
                }
                (Item::Event(event), _) if event.kind == "model_usage" => {
                    add(&mut side, Usage::of(&event.body["usage"]));
                }
                _ => {}
            }
        }
        let counts = of_subagents.values().map(|(seen, told)| *seen.max(told));
        let of_subagents = Some(counts.fold(0, u64::saturating_add)).filter(|&sum| sum > 0);
        let on = if models.is_empty() { "" } else { " on " };
        let lines = [
            own.map(|usage| format!("{}{on}{}", tokens(usage), models.join(", "))),
            of_subagents.map(|sum| format!("{sum} in subagents")),
            side.map(|usage| format!("{} in side calls", tokens(usage))),
        ];
        lines.into_iter().flatten().collect()
    }
}
