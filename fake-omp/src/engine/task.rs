//! The `task` tool: a parent's side of starting subagents and hearing from them.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::{Value, json};

use super::message::{Job, merge};
use super::tools::{Call, Outcome};
use super::{Agent, ChildResult, Spawn};
use crate::world::{CONTEXT_WINDOW, World};

/// The agent definitions that come with omp.
const BUNDLED: [&str; 5] = ["task", "scout", "sonic", "reviewer", "security-reviewer"];

/// Gives each task the default agent, as omp does while it checks the arguments.
pub(super) fn fill_defaults(args: &mut Value) {
    let tasks = args.get_mut("tasks").and_then(Value::as_array_mut);
    for task in tasks.into_iter().flatten().filter_map(Value::as_object_mut) {
        let mut given = std::mem::take(task);
        task.extend(given.shift_remove_entry("name"));
        task.insert("agent".into(), "task".into());
        task.extend(given);
    }
}

/// One subagent, as its parent reports it.
#[derive(Clone)]
struct Worker {
    index: usize,
    id: String,
    agent: String,
    assignment: String,
    /// Where its output is kept.
    output_path: Option<PathBuf>,
}

impl Agent {
    pub(super) async fn task(self: &Rc<Self>, call: &Call) -> Outcome {
        let began = self.world.clock.now_ms();
        let detached = self.world.scenario.settings.background != Some(false);
        let tasks = call.args["tasks"].as_array().map_or(&[][..], Vec::as_slice);
        if tasks.is_empty() {
            let details = json!({"projectAgentsDir": null, "results": [], "totalDurationMs": 0});
            return Outcome::ok("Missing `tasks`.", details);
        }
        let (workers, runs): (Vec<_>, Vec<_>) = (tasks.iter().enumerate())
            .map(|(index, task)| {
                let [agent, assignment] =
                    ["agent", "task"].map(|key| task[key].as_str().unwrap_or_default());
                let request = Spawn {
                    name: task["name"].as_str().map(String::from),
                    agent: agent.into(),
                    task: full_task(assignment),
                    call_id: call.id.clone(),
                    index,
                    detached,
                };
                let (id, run) = Rc::clone(&self.spawner).spawn(self, request);
                let folder = self
                    .session
                    .borrow()
                    .file
                    .as_ref()
                    .map(|file| file.with_extension(""));
                let output_path =
                    folder.map(|folder| folder.join(format!("{}.md", id.replace('/', "_"))));
                (
                    Worker {
                        index,
                        id,
                        agent: agent.into(),
                        assignment: assignment.into(),
                        output_path,
                    },
                    run,
                )
            })
            .unzip();
        let fresh = |status: &str| {
            let progress = workers
                .iter()
                .map(|worker| worker.progress(status, &ChildResult::default()));
            self.task_details(began, progress.collect())
        };
        let first = &workers[0].id;

        if !detached {
            self.update(
                call,
                &format!("Running agent {first}..."),
                &fresh("running"),
            );
            let runs: Vec<_> = runs.into_iter().map(tokio::task::spawn_local).collect();
            let mut results = Vec::new();
            for run in runs {
                results.push(run.await.unwrap_or_default());
            }
            return self.finished(call, began, &workers, &results);
        }

        let details = with_job(fresh("pending"), "running", first);
        self.update(call, &format!("Spawned agent `{first}`..."), &details);
        let running = with_job(fresh("running"), "running", first);
        self.update(
            call,
            &format!("Running background task {first}..."),
            &running,
        );
        let text = (workers.iter())
            .map(|Worker { id, .. }| format!("Spawned agent `{id}` (job `{id}`)."))
            .collect::<Vec<_>>()
            .join("\n");
        for (worker, run) in workers.into_iter().zip(runs) {
            let (parent, call) = (Rc::clone(self), call.clone());
            self.background(async move { parent.deliver(&call, began, worker, &run.await) });
        }
        Outcome::ok(text, details)
    }

    fn task_details(&self, began: u64, progress: Value) -> Value {
        json!({
            "projectAgentsDir": null,
            "results": [],
            "totalDurationMs": self.world.clock.since(began),
            "progress": progress,
        })
    }

    /// The result of a call that waited for its subagents.
    fn finished(
        &self,
        call: &Call,
        began: u64,
        workers: &[Worker],
        results: &[ChildResult],
    ) -> Outcome {
        let each = || workers.iter().zip(results);
        let progress = each().map(|(worker, result)| worker.progress(result.status(), result));
        let text = format!("Running agent {}...", workers[0].id);
        self.update(call, &text, &self.task_details(began, progress.collect()));
        let total = ChildResult {
            tokens: results.iter().map(|result| result.tokens).sum(),
            input_tokens: results.iter().map(|result| result.input_tokens).sum(),
            ..ChildResult::default()
        };
        let summaries: Vec<_> = each()
            .map(|(worker, result)| worker.conclude(result))
            .collect();
        let paths = workers
            .iter()
            .filter_map(|worker| Some(worker.output_path.as_ref()?.to_string_lossy()));
        let details = json!({
            "projectAgentsDir": null,
            "results": Value::from_iter(each().map(|(worker, result)| worker.result(&self.world, result))),
            "totalDurationMs": self.world.clock.since(began),
            "usage": total.usage(),
            "outputPaths": Value::from_iter(paths),
        });
        Outcome::ok(summaries.join("\n\n"), details)
    }

    /// The result of a subagent that ran in the background.
    fn deliver(&self, call: &Call, began: u64, worker: Worker, result: &ChildResult) -> Job {
        let id = &worker.id;
        // Once the parent's run has ended, omp sends no more updates for its calls.
        if self.is_streaming() {
            let details =
                self.task_details(began, json!([worker.progress(result.status(), result)]));
            let text = format!("Background task {id} complete.");
            self.update(call, &text, &with_job(details, "completed", id));
        }
        let summary = worker.conclude(result);
        let state = if result.aborted {
            "was aborted"
        } else {
            "is now idle"
        };
        Job {
            result: format!("{summary}\n\n{id} {state}; transcript at history://{id}"),
            kind: "task",
            label: id.clone(),
            duration_ms: result.duration_ms,
            id: worker.id,
        }
    }
}

impl Worker {
    fn identity(&self) -> Value {
        let source = if BUNDLED.contains(&self.agent.as_str()) {
            "bundled"
        } else {
            "user"
        };
        json!({"index": self.index, "id": self.id, "agent": self.agent, "agentSource": source})
    }

    fn progress(&self, status: &str, work: &ChildResult) -> Value {
        let mut progress = self.identity();
        let fields = json!({
            "status": status,
            "task": full_task(&self.assignment),
            "assignment": self.assignment,
            "recentTools": work.tools,
            "recentOutput": work.said,
            "toolCount": work.tools.len(),
            "requests": work.requests,
            "tokens": work.tokens,
            "cost": 0,
            "durationMs": work.duration_ms,
        });
        merge(&mut progress, fields);
        merge(&mut progress, extracted(work));
        progress
    }

    fn result(&self, world: &World, work: &ChildResult) -> Value {
        let model = format!("{}/{}", world.provider, world.model);
        let mut result = self.identity();
        let fields = json!({
            "task": full_task(&self.assignment),
            "assignment": self.assignment,
            "exitCode": work.exit_code,
            "output": work.output,
            "stderr": work.error.as_deref().unwrap_or_default(),
            "truncated": false,
            "durationMs": work.duration_ms,
            "tokens": work.tokens,
            "requests": work.requests,
            "contextTokens": work.context_tokens,
            "contextWindow": CONTEXT_WINDOW,
            "modelOverride": [model],
            "resolvedModel": model,
            "resolvedModelIdentity": model,
        });
        merge(&mut result, fields);
        merge(
            &mut result,
            work.error
                .as_ref()
                .map(|error| json!({ "error": error }))
                .into(),
        );
        result["aborted"] = work.aborted.into();
        merge(
            &mut result,
            work.abort_reason()
                .map(|reason| json!({ "abortReason": reason }))
                .into(),
        );
        result["usage"] = work.usage();
        if let Some(path) = &self.output_path {
            result["outputPath"] = path.to_string_lossy().into();
        }
        merge(&mut result, extracted(work));
        result["outputMeta"] = json!({"lineCount": work.output.split('\n').count(), "charCount": work.output.chars().count()});
        result
    }

    /// Keeps the output, and returns what the parent's model is told.
    fn conclude(&self, work: &ChildResult) -> String {
        if let Some(path) = &self.output_path {
            // The transcript beside it has the same output, and reports a failure to write.
            let _ = fs::write(path, &work.output);
        }
        let reason = work
            .abort_reason()
            .map(|reason| format!("<abort-reason>{reason}</abort-reason>\n"));
        let reason = reason.unwrap_or_default();
        format!(
            "<task-result id=\"{}\" agent=\"{}\" status=\"{}\" duration=\"{}ms\">\n\
             <meta lines=\"{}\" size=\"{}B\" />\n{reason}<output>\n{}\n</output>\n</task-result>",
            self.id,
            self.agent,
            if work.aborted {
                "cancelled"
            } else {
                work.status()
            },
            work.duration_ms,
            work.output.split('\n').count(),
            work.output.len(),
            work.output
        )
    }
}

/// An assignment as the subagent is given it.
fn full_task(assignment: &str) -> String {
    format!("Complete assignment thoroughly:\n\n{assignment}")
}

fn extracted(work: &ChildResult) -> Value {
    work.yielded
        .as_ref()
        .map(|details| json!({"extractedToolData": {"yield": [details]}}))
        .into()
}

fn with_job(mut details: Value, state: &str, id: &str) -> Value {
    details["async"] = json!({"state": state, "jobId": id, "type": "task"});
    details
}
