//! `task`: a parent's side of starting subagents and hearing from them.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;

use futures_util::future::join_all;

use super::spec::{AcpGate, AcpKind, Tier, ToolSpec, dialog_line};
use super::{Call, Execution, Outcome};
use crate::omp::engine::subagents::{
    Brief, DEFAULT_AGENT, Progress, Report, Status, definitions, may_delegate, project_folder,
    unplayed_key,
};
use crate::omp::engine::{Agent, Interruption, jobs};
use crate::omp::message::Usage;
use crate::omp::session::TranscriptEntry;
use crate::shared::json::{self, Json, Object, object};
use crate::shared::words::plural;

pub(crate) const TASK: ToolSpec = ToolSpec {
    is_offered: |agent| agent.id.as_deref().is_none_or(may_delegate),
    is_lenient: true,
    dialog,
    acp_gate: |args| {
        let tasks = args["tasks"].items().iter();
        let names = tasks.filter_map(|task| task["name"].as_str());
        AcpGate::Spawns(names.map(String::from).collect())
    },
    fill_defaults,
    play: |it| Box::pin(play(it)),
    ..ToolSpec::new("task", Tier::Exec, AcpKind::Other)
};

const MAX_ID_CHARS: usize = 48;

/// What the subagents of a call have used, if this is the result of a `task`.
fn usage_of_children(tool_name: &str, details: &Json) -> Option<Usage> {
    (tool_name == TASK.name).then(|| json::read_as(&details["usage"]).unwrap_or_default())
}

/// [`usage_of_children`] for a message in a transcript.
pub(crate) fn saved_usage_of_children(entry: &TranscriptEntry) -> Option<Usage> {
    let result: Json = entry.whole_message();
    usage_of_children(result["toolName"].as_str()?, &result["details"])
}

fn agent_of(task: &Json) -> &str {
    task["agent"].as_str().unwrap_or(DEFAULT_AGENT)
}

/// The dialog counts the tasks by agent, and shows the first.
fn dialog(args: &Object) -> Vec<Option<String>> {
    let tasks = args["tasks"].items();
    let mut counts = Vec::<(&str, usize)>::new();
    for agent in tasks.iter().map(agent_of) {
        match counts.iter_mut().find(|(name, _)| *name == agent) {
            Some((_, count)) => *count += 1,
            None => counts.push((agent, 1)),
        }
    }
    let counts = counts.iter().map(|(name, n)| format!("{name} ×{n}"));
    let counts = counts.collect::<Vec<_>>().join(", ");
    let mut lines = vec![dialog_line("Context:\n", &args["context"])];
    if let [first, others @ ..] = tasks {
        let more = others.len();
        lines.extend([
            Some(format!("Batch agents: {counts}")),
            dialog_line("Name: ", &first["name"]),
            Some(format!("Agent: {}", agent_of(first))),
            dialog_line("Task:\n", &first["task"]),
            (more > 0).then(|| format!("+{more} more task{}", plural(more))),
        ]);
    }
    lines
}

fn fill_defaults(args: &mut Object) {
    let Some(Json::Array(tasks)) = args.get_mut("tasks") else {
        return;
    };
    for task in tasks {
        if let Json::Object(given) = task {
            *given =
                object! {"name": &given["name"], "agent": DEFAULT_AGENT}.and(std::mem::take(given));
        }
    }
}

async fn play(it: Execution<'_>) -> Outcome {
    let Execution { agent, call, .. } = it;
    let began = agent.world.clock.now_ms();
    let detached =
        agent.world.scenario.settings.background != Some(false) && agent.out.has_job_manager();
    let tasks = call.args["tasks"].items();
    let mut agents = tasks.iter().filter_map(|task| task["agent"].as_str());
    if let Some(what) = agents.find_map(|name| unplayed_key(&agent.world, name)) {
        return agent.world.refuse(what).await;
    } else if tasks.is_empty() {
        return Outcome::ok("Missing `tasks`.", details(Vec::new(), 0));
    }
    if let Some(refusal) = repeated_name(tasks).or_else(|| unknown_agents(agent, tasks)) {
        return Outcome::ok(refusal, details(Vec::new(), 0));
    }
    let spawn = |(index, task): (usize, &Json)| {
        let assignment = task["task"].as_str().unwrap_or_default();
        let brief = Brief {
            index,
            detached,
            is_from_model: true,
            ..Brief::first(agent_of(task), assignment, call.id.clone())
        };
        agent.subagents.spawn(agent, id_of(task).as_deref(), brief)
    };
    let (queued, runs): (Vec<Progress>, Vec<_>) = tasks.iter().enumerate().map(spawn).unzip();
    let all = |status| {
        let mut progress = queued.clone();
        progress.iter_mut().for_each(|one| one.status = status);
        under_way(agent, began, &progress)
    };
    let first = &queued[0].id;

    if !detached {
        let text = match queued.len() {
            1 => format!("Running agent {first}..."),
            count => format!("Running {count} agents..."),
        };
        it.update(&text, all(Status::Running));
        let reports = wait_for(it, &queued, runs).await;
        let progress: Vec<_> = reports.iter().map(|it| it.progress.clone()).collect();
        it.update(&text, under_way(agent, began, &progress));
        return finished(agent, began, &reports);
    }

    let details = with_job(all(Status::Pending), "running", first);
    it.update(&format!("Spawned agent `{first}`..."), details.clone());
    let running = with_job(all(Status::Running), "running", first);
    it.update(&format!("Running background task {first}..."), running);
    for (Progress { id, .. }, run) in queued.iter().zip(runs) {
        let (parent, call) = (Rc::clone(agent), call.clone());
        let work = async move { deliver(&parent, &call, began, &run.await) };
        jobs::start(agent, TASK.name, id, id, work);
    }
    let text = match &queued[..] {
        [Progress { id, .. }] => format!("Spawned agent `{id}` (job `{id}`)."),
        all => {
            let line = |Progress { id, .. }: &Progress| format!("\n- `{id}` (job `{id}`)");
            let lines: String = all.iter().map(line).collect();
            format!("Spawned {} background agents.{lines}", all.len())
        }
    };
    Outcome::ok(text, details)
}

/// Waits for subagents in the foreground. A client's abort kills them.
async fn wait_for(
    it: Execution<'_>,
    children: &[Progress],
    runs: Vec<impl Future<Output = Report> + 'static>,
) -> Vec<Report> {
    let agent = it.agent;
    let mut ends = pin!(join_all(runs.into_iter().map(tokio::task::spawn_local)));
    it.reports_abort.set(true);
    let reason = match agent.activity.unless_interrupted(&mut ends).await {
        Ok(reports) => return reports.into_iter().flatten().collect(),
        Err(Interruption::Asked(reason)) => Some(reason.to_owned()),
        Err(_) => None,
    };
    for child in children {
        agent.subagents.kill_with_parent(&child.id).await;
    }
    let mut reports: Vec<Report> = ends.await.into_iter().flatten().collect();
    let results = reports.iter_mut().map(|report| &mut report.result);
    for result in results.filter(|result| result.is_cancelled()) {
        (result.abort_reason, result.error) = (reason.clone(), None);
        result.is_with_parent = true;
    }
    reports
}

/// omp takes names without regard to case.
fn repeated_name(tasks: &[Json]) -> Option<String> {
    let mut seen = HashSet::new();
    let mut names = tasks.iter().filter_map(|task| task["name"].as_text());
    let name = names.find(|name| !seen.insert(name.trim().to_lowercase()))?;
    Some(format!("Duplicate task name `{name}`."))
}

/// What omp keeps of a task's name for the subagent's id.
fn id_of(task: &Json) -> Option<String> {
    let is_kept = |c: &char| c.is_ascii_alphanumeric() || "_-".contains(*c);
    let kept = task["name"].as_str()?.chars().filter(is_kept);
    Some(kept.take(MAX_ID_CHARS).collect()).filter(|id: &String| !id.is_empty())
}

/// omp starts none of the tasks if any names a definition that it lacks.
fn unknown_agents(agent: &Agent, tasks: &[Json]) -> Option<String> {
    let known = definitions(&agent.world);
    let known: Vec<_> = known.into_iter().map(|one| one.name).collect();
    let refusal = |(number, task): (usize, &Json)| {
        let agent = task["agent"].as_str();
        let agent = agent.filter(|&agent| !known.iter().any(|name| name == agent))?;
        let name = task["name"].as_str();
        let name = name.map_or(format!("#{number}"), String::from);
        let known = known.join(", ");
        Some(format!(
            "Task {name} failed preflight: Unknown agent \"{agent}\". Available: {known}"
        ))
    };
    let refusals: Vec<_> = (1..).zip(tasks).filter_map(refusal).collect();
    (!refusals.is_empty()).then(|| refusals.join("\n"))
}

fn under_way(agent: &Agent, began: u64, progress: &[Progress]) -> Object {
    details(Vec::new(), agent.world.clock.since(began))
        .and(object! {"progress": Json::of(progress)})
}

/// The result of a call that waited for its subagents.
fn finished(agent: &Agent, began: u64, reports: &[Report]) -> Outcome {
    let summaries: Vec<_> = reports.iter().map(|it| conclude(agent, it)).collect();
    let path = |report| output_path(agent, report);
    let results = reports.iter().map(|report| describe(report, path(report)));
    let usages = reports.iter().map(|report| report.result.usage);
    let mut usage = usages.fold(Usage::default(), Usage::plus);
    usage.reasoning_tokens.take_if(|_| reports.len() > 1);
    let paths = reports.iter().map(path);
    let folder = project_folder(&agent.world);
    let totals = object! {
        "projectAgentsDir": folder.is_dir().then_some(folder.as_path()),
        "usage": Json::of(&usage),
        "outputPaths": paths.map(|path| Json::from(path.as_path())).collect::<Json>(),
    };
    let details = details(results.collect(), agent.world.clock.since(began));
    Outcome::ok(summaries.join("\n\n"), details.and(totals))
}

/// The result of a subagent that ran in the background.
fn deliver(agent: &Agent, call: &Call, began: u64, report: &Report) -> String {
    let Report { progress, result } = report;
    let id = &progress.id;
    // Once the parent's run has ended, omp sends no more updates for its calls.
    if agent.activity.is_streaming() {
        let details = under_way(agent, began, std::slice::from_ref(progress));
        let text = format!("Background task {id} complete.");
        call.update(agent, &text, with_job(details, "completed", id));
    }
    let summary = conclude(agent, report);
    let state = if result.aborted() {
        "was aborted"
    } else {
        "is now idle"
    };
    format!("{summary}\n\n{id} {state}; transcript at history://{id}")
}

fn output_path(agent: &Agent, report: &Report) -> PathBuf {
    agent
        .session
        .borrow()
        .artifact(&agent.world, &report.progress.id, "md")
}

/// Keeps the output, and returns what the parent's model is told.
fn conclude(agent: &Agent, report: &Report) -> String {
    let Report { progress, result } = report;
    let (id, definition, duration_ms) = (&progress.id, &progress.agent, progress.duration_ms);
    let output = &result.output;
    // The transcript beside it has the same output, and reports a failure to write.
    let _ = fs::write(output_path(agent, report), output);
    let element = |tag: &str, text: &str| format!("<{tag}>{text}</{tag}>\n");
    let (status, reason) = match (&result.abort_reason, &result.error) {
        (Some(reason), _) => ("cancelled", element("abort-reason", reason)),
        _ if result.exit_code == 0 => ("completed", String::new()),
        (None, Some(error)) => ("failed", element("error", error)),
        (None, None) => ("failed", String::new()),
    };
    let (lines, size) = (output.split('\n').count(), output.encode_utf16().count());
    format!(
        "<task-result id=\"{id}\" agent=\"{definition}\" status=\"{status}\" duration=\"{duration_ms}ms\">\n\
         <meta lines=\"{lines}\" size=\"{size}B\" />\n{reason}<output>\n{output}\n</output>\n</task-result>"
    )
}

fn details(results: Vec<Object>, total_ms: u64) -> Object {
    object! {"projectAgentsDir": Json::Null, "results": results, "totalDurationMs": total_ms}
}

fn with_job(details: Object, state: &str, id: &str) -> Object {
    details.and(object! {"async": object! {"state": state, "jobId": id, "type": TASK.name}})
}

/// One entry of `results`.
fn describe(Report { progress, result }: &Report, output_path: PathBuf) -> Object {
    let output = &result.output;
    let is_checked = result.exit_code == 0 && progress.bundled.is_some_and(|it| it.has_schema());
    let data = is_checked
        .then(|| serde_json::from_str::<Json>(output).ok())
        .flatten();
    let checked =
        |data| object! {"source": "agent", "mode": "permissive", "status": "valid", "data": data};
    object! {
        "index": progress.index,
        "id": &progress.id,
        "agent": &progress.agent,
        "agentSource": &progress.agent_source,
        "task": &progress.task,
        "assignment": progress.assignment.as_ref(),
        "description": progress.description.as_ref(),
        "lastIntent": progress.last_intent.as_ref(),
        "exitCode": result.exit_code,
        "output": output,
        "stderr": result.error.as_deref().or(result.abort_reason.as_deref().filter(|_| !result.is_with_parent)).unwrap_or_default(),
        "truncated": false,
        "structuredOutput": data.map(checked),
        "durationMs": progress.duration_ms,
        "tokens": progress.tokens,
        "requests": progress.requests,
        "contextTokens": progress.context_tokens,
        "contextWindow": progress.context_window,
        "modelOverride": progress.model_override.clone(),
        "modelRole": progress.model_role,
        "resolvedModel": progress.resolved_model.as_ref(),
        "resolvedModelIdentity": progress.resolved_model_identity.as_ref(),
        "resolvedThinkingLevel": &progress.resolved_thinking_level,
        "resolvedModelIsFallback": progress.resolved_model_is_fallback,
        "error": result.error.as_ref(),
        "aborted": result.aborted(),
        "abortReason": result.abort_reason.as_ref(),
        "usage": Json::of(&result.usage),
        "outputPath": output_path.as_path(),
        "extractedToolData": progress.extracted_tool_data.clone(),
        "retryFailure": progress.retry_failure.clone(),
        "outputMeta": object! {"lineCount": output.split('\n').count(), "charCount": output.encode_utf16().count()},
    }
}
