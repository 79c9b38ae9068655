//! The `task` tool: a parent's side of starting subagents and hearing from them.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use super::{Call, Outcome};
use crate::omp::engine::Agent;
use crate::omp::engine::subagents::{Brief, Progress, Report, Status, definitions, project_folder};
use crate::omp::message::Usage;
use crate::shared::json::{Json, Object, object};

/// Gives each task the default agent, as omp does while it checks the arguments.
pub(super) fn fill_defaults(args: &mut Object) {
    let Some(Json::Array(tasks)) = args.get_mut("tasks") else {
        return;
    };
    for task in tasks {
        if let Json::Object(given) = task {
            *given = object! {"name": &given["name"], "agent": "task"}.and(std::mem::take(given));
        }
    }
}

impl Agent {
    pub(super) async fn task(self: &Rc<Self>, call: &Call) -> Outcome {
        let began = self.world.clock.now_ms();
        let detached = self.world.scenario.settings.background != Some(false)
            && self.frontend.has_job_manager();
        let tasks = call.args["tasks"].items();
        if tasks.is_empty() {
            return Outcome::ok("Missing `tasks`.", details(Vec::new(), 0));
        }
        self.world.refuse_settings(&["task.", "async."]).await;
        if let Some(refusal) = self.unknown_agents(tasks) {
            return Outcome::ok(refusal, details(Vec::new(), 0));
        }
        let spawn = |(index, task): (usize, &Json)| {
            let agent = task["agent"].as_str().unwrap_or("task");
            let assignment = task["task"].as_str().unwrap_or_default();
            let brief = Brief {
                index,
                detached,
                ..Brief::first(agent, assignment, call.id.clone())
            };
            self.subagents.spawn(self, task["name"].as_str(), brief)
        };
        let (queued, runs): (Vec<Progress>, Vec<_>) = tasks.iter().enumerate().map(spawn).unzip();
        let all = |status| {
            let each = queued.iter().map(|one| Progress {
                status,
                ..one.clone()
            });
            self.under_way(began, &Vec::from_iter(each))
        };
        let first = &queued[0].id;

        if !detached {
            let text = match queued.len() {
                1 => format!("Running agent {first}..."),
                count => format!("Running {count} agents..."),
            };
            self.update(call, &text, all(Status::Running));
            let mut reports = Vec::new();
            for run in Vec::from_iter(runs.into_iter().map(tokio::task::spawn_local)) {
                reports.extend(run.await);
            }
            let progress = Vec::from_iter(reports.iter().map(|report| report.progress.clone()));
            self.update(call, &text, self.under_way(began, &progress));
            return self.finished(began, &reports);
        }

        let details = with_job(all(Status::Pending), "running", first);
        self.update(
            call,
            &format!("Spawned agent `{first}`..."),
            details.clone(),
        );
        let running = with_job(all(Status::Running), "running", first);
        self.update(
            call,
            &format!("Running background task {first}..."),
            running,
        );
        for (Progress { id, .. }, run) in queued.iter().zip(runs) {
            let (parent, call) = (Rc::clone(self), call.clone());
            self.background("task", id, id, async move {
                parent.deliver(&call, began, &run.await)
            });
        }
        let text = match &queued[..] {
            [Progress { id, .. }] => format!("Spawned agent `{id}` (job `{id}`)."),
            all => {
                let line = |Progress { id, .. }: &Progress| format!("\n- `{id}` (job `{id}`)");
                let lines = String::from_iter(all.iter().map(line));
                format!("Spawned {} background agents.{lines}", all.len())
            }
        };
        Outcome::ok(text, details)
    }

    /// omp starts none of the tasks if any names a definition that it lacks.
    fn unknown_agents(&self, tasks: &[Json]) -> Option<String> {
        let known = Vec::from_iter(definitions(&self.world).into_iter().map(|one| one.name));
        let refusal = |(number, task): (usize, &Json)| {
            let agent = task["agent"]
                .as_str()
                .filter(|&agent| !known.iter().any(|name| name == agent))?;
            let name = task["name"]
                .as_str()
                .map_or(format!("#{number}"), String::from);
            let known = known.join(", ");
            Some(format!(
                "Task {name} failed preflight: Unknown agent \"{agent}\". Available: {known}"
            ))
        };
        let refusals = Vec::from_iter((1..).zip(tasks).filter_map(refusal));
        (!refusals.is_empty()).then(|| refusals.join("\n"))
    }

    fn under_way(&self, began: u64, progress: &[Progress]) -> Object {
        details(Vec::new(), self.world.clock.since(began))
            .and(object! {"progress": Json::of(progress)})
    }

    /// The result of a call that waited for its subagents.
    fn finished(&self, began: u64, reports: &[Report]) -> Outcome {
        let summaries = Vec::from_iter(reports.iter().map(|report| self.conclude(report)));
        let results = reports
            .iter()
            .map(|report| describe(report, self.output_path(report)));
        let mut usage =
            (reports.iter()).fold(Usage::default(), |sum, one| sum.plus(one.result.usage));
        usage.reasoning_tokens.take_if(|_| reports.len() > 1);
        let paths = reports.iter().filter_map(|report| self.output_path(report));
        let folder = project_folder(&self.world);
        let totals = object! {
            "projectAgentsDir": folder.is_dir().then_some(folder.as_path()),
            "usage": Json::of(&usage),
            "outputPaths": Json::from_iter(paths.map(|path| Json::from(path.as_path()))),
        };
        let details = details(results.collect(), self.world.clock.since(began));
        Outcome::ok(summaries.join("\n\n"), details.and(totals))
    }

    /// The result of a subagent that ran in the background.
    fn deliver(&self, call: &Call, began: u64, report: &Report) -> String {
        let Report { progress, result } = report;
        let id = &progress.id;
        // Once the parent's run has ended, omp sends no more updates for its calls.
        if self.is_streaming() {
            let details = self.under_way(began, std::slice::from_ref(progress));
            let text = format!("Background task {id} complete.");
            self.update(call, &text, with_job(details, "completed", id));
        }
        let summary = self.conclude(report);
        let state = if result.aborted() {
            "was aborted"
        } else {
            "is now idle"
        };
        format!("{summary}\n\n{id} {state}; transcript at history://{id}")
    }

    fn output_path(&self, report: &Report) -> Option<PathBuf> {
        self.session.borrow().artifact(&report.progress.id, "md")
    }

    /// Keeps the output, and returns what the parent's model is told.
    fn conclude(&self, report: &Report) -> String {
        let Report { progress, result } = report;
        let Progress {
            id,
            agent,
            duration_ms,
            ..
        } = progress;
        let output = &result.output;
        if let Some(path) = self.output_path(report) {
            // The transcript beside it has the same output, and reports a failure to write.
            let _ = fs::write(path, output);
        }
        let (status, reason) = match &result.abort_reason {
            Some(reason) => (
                "cancelled",
                format!("<abort-reason>{reason}</abort-reason>\n"),
            ),
            None if result.exit_code == 0 => ("completed", String::new()),
            None => {
                let error = result
                    .error
                    .as_ref()
                    .map(|it| format!("<error>{it}</error>\n"));
                ("failed", error.unwrap_or_default())
            }
        };
        let (lines, size) = (output.split('\n').count(), output.encode_utf16().count());
        format!(
            "<task-result id=\"{id}\" agent=\"{agent}\" status=\"{status}\" duration=\"{duration_ms}ms\">\n\
             <meta lines=\"{lines}\" size=\"{size}B\" />\n{reason}<output>\n{output}\n</output>\n</task-result>"
        )
    }
}

fn details(results: Vec<Object>, total_ms: u64) -> Object {
    object! {"projectAgentsDir": Json::Null, "results": results, "totalDurationMs": total_ms}
}

fn with_job(details: Object, state: &str, id: &str) -> Object {
    details.and(object! {"async": object! {"state": state, "jobId": id, "type": "task"}})
}

/// One entry of `results`.
fn describe(Report { progress, result }: &Report, output_path: Option<PathBuf>) -> Object {
    let output = &result.output;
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
        "stderr": result.error.as_deref().or(result.abort_reason.as_deref()).unwrap_or_default(),
        "truncated": false,
        "durationMs": progress.duration_ms,
        "tokens": progress.tokens,
        "requests": progress.requests,
        "contextTokens": progress.context_tokens,
        "contextWindow": progress.context_window,
        "modelOverride": progress.model_override.clone(),
        "resolvedModel": progress.resolved_model.as_ref(),
        "resolvedModelIdentity": progress.resolved_model_identity.as_ref(),
        "resolvedModelIsFallback": progress.resolved_model_is_fallback,
        "error": result.error.as_ref(),
        "aborted": result.aborted(),
        "abortReason": result.abort_reason.as_ref(),
        "usage": Json::of(&result.usage),
        "outputPath": output_path.as_deref(),
        "extractedToolData": progress.extracted_tool_data.clone(),
        "retryFailure": progress.retry_failure.clone(),
        "outputMeta": object! {"lineCount": output.split('\n').count(), "charCount": output.encode_utf16().count()},
    }
}
