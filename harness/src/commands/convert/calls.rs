//! A tool call with its outcome staged.

use fake_omp::timeline::{Call, Outcome, items, string};
use ompkit_protocol::aborts::NOTICES;
use serde_json::{Value, json};

use super::ScenarioDraft;
use super::toml_text::can_hold;

/// How long a call, a job or a subagent lasts whose end the input does not show.
pub(super) const UNFINISHED_MS: u64 = 60_000;

/// How far apart calls end whose order matters.
const STAGGER_MS: u64 = 300;

/// The tools that change nothing but the session, and so happen.
const BOOKKEEPING: [&str; 3] = ["todo", "wait", "yield"];

/// The definitions that every release of omp has.
const BUNDLED_AGENTS: [&str; 3] = ["task", "scout", "reviewer"];

/// Larger details would bury the conversation, so only their short fields and a diff stay.
const MAX_DETAILS_BYTES: usize = 600;
const MAX_DETAIL_BYTES: usize = 120;

pub(super) fn was_aborted(call: &Call) -> bool {
    let failed = call.outcome.as_ref().filter(|outcome| outcome.has_failed);
    let text = failed.map_or("", |outcome| outcome.text.kept.trim());
    NOTICES
        .iter()
        .any(|it| text.starts_with(it) || text.ends_with(it))
}

/// The ids of the subagents that a call of `task` started, in the order of its tasks.
pub(super) fn subagents_of(call: &Call) -> Vec<&str> {
    let details = call.outcome.iter().map(|outcome| &outcome.details);
    let lists = details.flat_map(|it| [items(&it["results"]), items(&it["progress"])]);
    let started = lists
        .filter(|_| call.name == "task")
        .max_by_key(|list| list.len());
    started
        .into_iter()
        .flatten()
        .filter_map(|it| it["id"].as_str())
        .collect()
}

pub(super) fn is_in_background(call: &Call) -> bool {
    call.outcome
        .as_ref()
        .is_some_and(|it| it.details["async"].is_object())
}

/// `is_answered` says that the client gave its outcome, which a step will give again.
pub(super) fn table(draft: &mut ScenarioDraft, call: &Call, is_answered: bool) -> Value {
    let mut table = json!({"name": call.name});
    let mut args = call.args.clone();
    let spawns = call.name == "task" && (call.outcome.is_none() || !subagents_of(call).is_empty());
    let spawns = spawns && call.raw_args.is_none() && harmless_tasks(draft, call, &mut args);
    match &call.raw_args {
        Some(raw) => table["raw_args"] = draft.text(raw),
        None if args.is_null() || args == json!({}) => {}
        None if args.is_object() && can_hold(&args) => table["args"] = with_texts_cut(draft, args),
        None => table["raw_args"] = args.to_string().into(),
    }
    let waits = call.name == "hub" && call.args["op"] == "wait" && call.args.get("name").is_none();
    // A list that omp refused, as under a policy, must not be set now.
    let was_refused = call.name == "todo" && call.outcome.as_ref().is_some_and(|it| it.has_failed);
    let happens = BOOKKEEPING.contains(&call.name.as_str()) && !was_refused;
    if spawns || waits || is_answered || happens {
        return table;
    }
    match &call.outcome {
        _ if was_aborted(call) => table["takes_ms"] = UNFINISHED_MS.into(),
        Some(outcome) => stage(draft, call, outcome, &mut table),
        None => table["result"] = "".into(),
    }
    table
}

/// Has a staged call that ended after a later one of its reply last longer than that.
pub(super) fn keep_order(calls: &mut [(&Call, Value)]) {
    let ends: Vec<_> = calls
        .iter()
        .map(|(call, _)| Some(call.outcome.as_ref()?.line))
        .collect();
    if ends.is_sorted() || ends.contains(&None) {
        return;
    }
    for ((_, table), end) in calls.iter_mut().zip(&ends) {
        let earlier = ends.iter().filter(|other| *other < end).count() as u64;
        if earlier > 0 && table.get("result").is_some() {
            table["takes_ms"] = (earlier * STAGGER_MS).into();
        }
    }
}

fn with_texts_cut(draft: &mut ScenarioDraft, mut args: Value) -> Value {
    for value in args
        .as_object_mut()
        .into_iter()
        .flat_map(|it| it.values_mut())
    {
        if let Value::String(text) = value {
            *value = draft.text(text);
        }
    }
    args
}

/// Keeps of a `task` call what starts its subagents under their recorded names, if it has that shape.
fn harmless_tasks(draft: &mut ScenarioDraft, call: &Call, args: &mut Value) -> bool {
    let tasks = args.get_mut("tasks").and_then(Value::as_array_mut);
    let Some(tasks) = tasks.filter(|tasks| tasks.iter().all(|it| it["task"].is_string())) else {
        draft.leave_out("the subagents of a `task` call whose arguments have another form");
        return false;
    };
    let mut ids = subagents_of(call).into_iter();
    for task in tasks.iter_mut().filter_map(Value::as_object_mut) {
        if let Some(id) = ids.next() {
            task.entry("name").or_insert(id.rsplit('.').next().into());
        }
        task.retain(|key, value| {
            let is_kept = match key.as_str() {
                "agent" => BUNDLED_AGENTS.contains(&string(value)),
                key => matches!(key, "name" | "task" | "solutionSpace"),
            };
            if !is_kept {
                draft.leave_out(format!("the `{key}` of a subagent's task"));
            }
            is_kept
        });
    }
    if let Some(args) = args.as_object_mut() {
        args.retain(|key, _| matches!(key.as_str(), "i" | "context" | "tasks"));
    }
    if call.outcome.is_some() && !is_in_background(call) {
        draft.settings["background"] = false.into();
    }
    true
}

fn stage(draft: &mut ScenarioDraft, call: &Call, outcome: &Outcome, table: &mut Value) {
    let (text, details) = (&outcome.text.kept, &outcome.details);
    let result = match call.name.as_str() {
        "bash" if call.args["async"] == true && !outcome.has_failed => String::new(),
        "bash" => command_output(text).into(),
        "read" if !outcome.has_failed => file_content(text, details),
        _ => text.clone(),
    };
    table["result"] = draft.text(&result);
    if outcome.has_failed && text.starts_with(&format!("Tool \"{}\" requires approval", call.name))
    {
        draft.settings["approval"][&call.name] = "prompt".into();
    }
    if outcome.has_failed {
        let code = details["exitCode"]
            .as_u64()
            .filter(|code| (1..256).contains(code));
        table["exit_code"] = code.unwrap_or(1).into();
    }
    let has_own_details = matches!(call.name.as_str(), "bash" | "read" | "write");
    let Some(mut kept) = details.as_object().filter(|_| !has_own_details).cloned() else {
        return;
    };
    let is_small = details.to_string().len() <= MAX_DETAILS_BYTES;
    kept.retain(|key, value| {
        let is_kept = can_hold(value)
            && (is_small || key == "diff" || value.to_string().len() <= MAX_DETAIL_BYTES);
        if !is_kept && !value.is_null() {
            draft.leave_out(format!("the long `details` of {}", call.name));
        }
        is_kept && key != "__synthetic"
    });
    if !kept.is_empty() && details["__synthetic"] != true {
        table["details"] = with_texts_cut(draft, kept.into());
    }
}

/// What a command printed, without the lines that omp adds.
pub(super) fn command_output(report: &str) -> &str {
    let output = report
        .rsplit_once("\n\nWall time: ")
        .map_or(report, |(it, _)| it);
    if output == "(no output)" { "" } else { output }
}

/// What a file held, without omp's heading and line numbers.
fn file_content(text: &str, details: &Value) -> String {
    if let Some(shown) = details["displayContent"]["text"].as_str() {
        return format!("{shown}\n");
    }
    let (heading, rest) = text.split_once('\n').unwrap_or_default();
    let unnumbered = rest.lines().map(|line| {
        let (number, line) = line.split_once(':')?;
        number.parse::<u64>().ok().map(|_| format!("{line}\n"))
    });
    let is_headed = heading.starts_with('[') && heading.ends_with(']') && heading.contains('#');
    unnumbered
        .collect::<Option<_>>()
        .filter(|_| is_headed)
        .unwrap_or_else(|| text.into())
}
