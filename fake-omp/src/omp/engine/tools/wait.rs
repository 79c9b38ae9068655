//! The `wait` tool, which blocks until a background job has ended and takes its result.

use super::{Call, Outcome};
use crate::omp::engine::Agent;
use crate::omp::engine::jobs::Job;
use crate::shared::json::{Json, Object, object};

impl Agent {
    pub(super) async fn wait(&self, call: &Call) -> Outcome {
        if !self.jobs.outstanding() {
            let details = object! {"op": "wait", "jobs": Json::Array(Vec::new())};
            return Outcome {
                useless: true,
                ..Outcome::ok("No running background jobs to wait for.", details)
            };
        }
        let running = Json::from_iter(
            self.jobs
                .under_way()
                .iter()
                .map(|job| self.describe_job(job)),
        );
        self.update(call, "", object! {"op": "wait", "jobs": running});
        let (done, running) = (self.jobs.next_results().await, self.jobs.under_way());

        let mut text = format!("## Completed ({})", done.len());
        for Job {
            id,
            kind,
            label,
            result,
            ..
        } in &done
        {
            let result = result.as_deref().unwrap_or_default();
            text += &format!(
                "\n\n### {id} [{kind}] — completed\nLabel: {label}\n\
                 Delivery: not auto-delivered; recovered by this snapshot.\n```\n{result}\n```"
            );
        }
        if !running.is_empty() {
            text += &format!("\n\n## Still Running ({})\n", running.len());
        }
        for Job {
            id, kind, label, ..
        } in &running
        {
            text += &format!("\n- `{id}` [{kind}] — {label}");
        }
        let source = object! {"type": "report", "value": "background jobs snapshot"};
        let jobs = Json::from_iter(
            done.iter()
                .chain(&running)
                .map(|job| self.describe_job(job)),
        );
        Outcome::ok(
            text,
            object! {"op": "wait", "meta": object! {"source": source}, "jobs": jobs},
        )
    }

    fn describe_job(&self, job: &Job) -> Object {
        let (is_child, done) = (job.kind == "task", job.result.is_some());
        let model = (is_child && done).then(|| self.world.model().to_string());
        object! {
            "id": &job.id,
            "type": job.kind,
            "status": if done { "completed" } else { "running" },
            "label": &job.label,
            "durationMs": job.duration_ms(&self.world.clock),
            "resolvedModel": model.as_ref(),
            "resolvedModelIdentity": model.as_ref(),
            "resultText": job.result.as_ref(),
            "agentUrlId": is_child.then_some(&job.id),
        }
    }
}
