//! omp's tools, from what it offers its model in each mode, and their parameters.

use std::fs;

use fake_omp::shared::tools::PathForm;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::source::agent_source;
use super::{Entries, LIMIT, stdout};
use crate::client::acp::AcpClient;
use crate::client::frame::{items, text};
use crate::client::rpc::RpcClient;
use crate::client::{NoPass, Outcome};
use crate::host::sandbox::Sandbox;
use crate::host::target::Target;

const PLAIN: &str = r#"reply = [{ text = "Done.", repeat = true }]"#;

const DELEGATING: &str = r#"
settings.background = false
reply = [
    { tool = { name = "task", args = { context = "None.", tasks = [{ name = "Cub", task = "Yield." }] } } },
    { text = "Done.", repeat = true },
]
child = [{ name = "Cub", reply = [{ tool = { name = "yield", args = { data = {} } }, repeat = true }] }]
"#;

/// The tables of settings whose `enabled` brings tools that are off by default.
const SWITCHES: [&str; 5] = ["astGrep", "autolearn", "checkpoint", "github", "security"];

/// The tools whose `path` can be more than the name of a file.
const FILE_TOOLS: [&str; 5] = ["edit", "glob", "grep", "read", "write"];

/// The schema of each tool, by name.
type Schemas = Map<String, Value>;

/// The facts of a tool:
///
/// - `modes`: those that offer it under default settings. In `acp` the client shows forms.
/// - `parameters`: its schema, unless no setting that is tried here brings the tool.
/// - `replace`: its schema under `edit.mode = replace`, if that is another.
/// - `listed`: its place among the tools that a subagent's transcript names.
pub(super) async fn take(target: &Target) -> Outcome<Entries> {
    let [print, subagent] = in_print_mode(target).await?;
    let offers = [
        ("print", print),
        ("rpc", in_rpc_mode(target, "rpc", json!({})).await?),
        ("rpc-ui", in_rpc_mode(target, "rpc-ui", json!({})).await?),
        ("acp", in_acp_mode(target).await?),
        ("subagent", subagent),
    ];
    let mut settings = json!({"edit": {"mode": "replace"}});
    for table in SWITCHES {
        settings[table] = json!({"enabled": true});
    }
    let optional = in_rpc_mode(target, "rpc-ui", settings).await?;
    let listed = listed_for_a_child(target).await?;
    let entry = |name: String| {
        let offering = offers.iter().filter(|(_, tools)| tools.contains_key(&name));
        let mut facts = json!({"modes": offering.map(|(mode, _)| *mode).collect::<Vec<_>>()});
        // `get_state` has a schema as omp checks it, and a request as the provider wants it.
        let sources = [&offers[2].1, &optional, &offers[4].1];
        if let Some(schema) = sources.iter().find_map(|tools| tools.get(&name)) {
            facts["parameters"] = without_prose(schema);
        }
        if let Some(schema) = optional.get(&name).filter(|_| name == "edit") {
            facts["replace"] = without_prose(schema);
        }
        if let Some(place) = items(&listed).iter().position(|listed| *listed == *name) {
            facts["listed"] = place.into();
        }
        (name, facts)
    };
    Ok(names(target)?.into_iter().map(entry).collect())
}

/// `tool.parameter`, with more dots for what is inside one, and `tool.path:FORM`.
pub(super) async fn take_parameters(target: &Target) -> Outcome<Entries> {
    let schemes = schemes(target)?;
    let mut rows = Vec::new();
    for (tool, facts) in take(target).await? {
        add_parameters(&tool, &facts["parameters"], &mut rows);
        add_parameters(&tool, &facts["replace"], &mut rows);
        if FILE_TOOLS.contains(&tool.as_str()) {
            let forms = PathForm::ALL.iter().filter(|form| form.concerns(&tool));
            rows.extend(forms.map(|form| format!("{tool}.path:{}", form.name)));
            rows.extend(schemes.iter().map(|it| format!("{tool}.path:{it}://")));
        }
    }
    Ok(rows.into_iter().map(|name| (name, Value::Null)).collect())
}

fn add_parameters(owner: &str, schema: &Value, rows: &mut Vec<String>) {
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        let row = format!("{owner}.{name}");
        if !rows.contains(&row) {
            rows.push(row.clone());
        }
        add_parameters(&row, inner, rows);
    }
    for inner in items(&schema["anyOf"]).iter().chain(schema.get("items")) {
        add_parameters(owner, inner, rows);
    }
}

fn without_prose(schema: &Value) -> Value {
    let keyword = |(name, value): (&String, &Value)| {
        let value = match (name.as_str(), value) {
            ("description" | "title" | "examples", _) => return None,
            ("properties", Value::Object(named)) => {
                let parameters = named.iter().filter(|(name, _)| *name != "i");
                let bare = parameters.map(|(name, it)| (name.clone(), without_prose(it)));
                Value::Object(bare.collect())
            }
            _ => without_prose(value),
        };
        Some((name.clone(), value))
    };
    match schema {
        Value::Object(keywords) => Value::Object(keywords.iter().filter_map(keyword).collect()),
        Value::Array(branches) => branches.iter().map(without_prose).collect(),
        other => other.clone(),
    }
}

/// With `tools.xdev` off, omp also lists the tools that it otherwise mounts under `xd://`.
async fn listing_all(target: &Target, scenario: &str) -> Outcome<Sandbox> {
    let sandbox = Sandbox::new(target, scenario, LIMIT).await?;
    sandbox.configure("tools", json!({"xdev": false}))?;
    Ok(sandbox)
}

fn by_name<'a>(tools: impl Iterator<Item = &'a Value>) -> Schemas {
    let named = tools.map(|tool| (text(&tool["name"]).into(), tool["parameters"].clone()));
    named.collect()
}

/// The tools of the first request that has any, of a subagent or of its parent.
fn requested(sandbox: &Sandbox, of_child: bool) -> Outcome<Schemas> {
    let requests = sandbox.requests();
    let offers = requests.iter().map(|request| items(&request["tools"]));
    let mut offers = offers.map(|tools| by_name(tools.iter().map(|tool| &tool["function"])));
    let found = offers.find(|it| it.contains_key("read") && it.contains_key("yield") == of_child);
    found.ok_or_else(|| NoPass::could_not_run("the model had no request with tools"))
}

async fn in_print_mode(target: &Target) -> Outcome<[Schemas; 2]> {
    let sandbox = listing_all(target, DELEGATING).await?;
    stdout(&sandbox, &["-p", "Delegate."]).await?;
    Ok([requested(&sandbox, false)?, requested(&sandbox, true)?])
}

async fn in_rpc_mode(target: &Target, mode: &str, settings: Value) -> Outcome<Schemas> {
    let sandbox = listing_all(target, PLAIN).await?;
    for (table, values) in settings.as_object().into_iter().flatten() {
        sandbox.configure(table, values.clone())?;
    }
    let process = sandbox.spawn(sandbox.launch(&["--mode", mode])?)?;
    let state = RpcClient::start(process).await?.state().await?;
    Ok(by_name(items(&state["dumpTools"]).iter()))
}

async fn in_acp_mode(target: &Target) -> Outcome<Schemas> {
    let sandbox = listing_all(target, PLAIN).await?;
    let process = sandbox.spawn(sandbox.launch(&["acp"])?)?;
    let mut omp = AcpClient::new(process, sandbox.path("work"));
    omp.initialize(json!({"elicitation": {"form": {}}})).await?;
    omp.new_session().await?;
    omp.call("session/prompt", omp.prompting("Answer.")).await?;
    requested(&sandbox, false)
}

async fn listed_for_a_child(target: &Target) -> Outcome<Value> {
    let sandbox = Sandbox::new(target, DELEGATING, LIMIT).await?;
    stdout(&sandbox, &["-p", "--session", "parent.jsonl", "Delegate."]).await?;
    let transcript = fs::read_to_string(sandbox.path("work/parent/Cub.jsonl"))?;
    let mut entries = transcript.lines().flat_map(str::parse::<Value>);
    let contract = entries.find(|entry| entry["type"] == "session_init");
    let missing = || NoPass::failed("a `session_init` entry", &transcript);
    Ok(contract.ok_or_else(missing)?["tools"].take())
}

fn captured(pattern: &str, source: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).expect("it is a pattern");
    let found = pattern.captures_iter(source);
    found.map(|it| it[1].to_owned()).collect()
}

/// No command lists the tools that are turned off, or the schemes, so those come from the source.
fn names(target: &Target) -> Outcome<Vec<String>> {
    let source = fs::read_to_string(agent_source(target).join("tools/builtin-names.ts"))?;
    let lists = captured(r"(?s)(?:BUILTIN|HIDDEN)_TOOL_NAMES = \[(.*?)\]", &source);
    Ok(captured(r#""(\w+)""#, &lists.concat()))
}

fn schemes(target: &Target) -> Outcome<Vec<String>> {
    let mut schemes = ["file", "http", "https"].map(String::from).to_vec();
    for file in fs::read_dir(agent_source(target).join("internal-urls"))? {
        let source = fs::read_to_string(file?.path())?;
        schemes.extend(captured(r#"readonly scheme = "(\w+)""#, &source));
    }
    schemes.sort();
    Ok(schemes)
}
