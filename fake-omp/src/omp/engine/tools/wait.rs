//! `wait`, which blocks until a background job has ended and takes its result.

use super::spec::{AcpKind, Tier, ToolSpec};
use super::{Execution, Outcome, TASK};
use crate::omp::engine::jobs::Job;
use crate::omp::world::World;
use crate::shared::json::{Json, Object, object};

pub(super) const WAIT: ToolSpec = ToolSpec {
    play: |it| Box::pin(play(it)),
    ..ToolSpec::new("wait", Tier::Read, AcpKind::Other)
};

async fn play(it: Execution<'_>) -> Outcome {
    let (world, jobs) = (&it.agent.world, &it.agent.jobs);
    let list = |jobs: &[Job]| -> Json { jobs.iter().map(|job| describe(world, job)).collect() };
    if !jobs.outstanding() {
        let details = object! {"op": "wait", "jobs": list(&[])};
        return Outcome::useless("No running background jobs to wait for.", details);
    }
    it.update("", object! {"op": "wait", "jobs": list(&jobs.under_way())});
    let (done, running) = (jobs.next_results().await, jobs.under_way());

    let mut text = format!("## Completed ({})", done.len());
    for job in &done {
        let (id, kind, label) = (&job.id, job.kind, &job.label);
        let result = job.result.as_deref().unwrap_or_default();
        text += &format!(
            "\n\n### {id} [{kind}] — completed\nLabel: {label}\n\
             Delivery: not auto-delivered; recovered by this snapshot.\n```\n{result}\n```"
        );
    }
    if !running.is_empty() {
        text += &format!("\n\n## Still Running ({})\n", running.len());
    }
    for job in &running {
        text += &format!("\n- `{}` [{}] — {}", job.id, job.kind, job.label);
    }
    let meta = object! {"source": object! {"type": "report", "value": "background jobs snapshot"}};
    let jobs = list(&[done, running].concat());
    Outcome::ok(text, object! {"op": "wait", "meta": meta, "jobs": jobs})
}

fn describe(world: &World, job: &Job) -> Object {
    let (is_child, done) = (job.kind == TASK.name, job.result.is_some());
    let model = (is_child && done).then(|| world.model().to_string());
    object! {
        "id": &job.id,
        "type": job.kind,
        "status": if done { "completed" } else { "running" },
        "label": &job.label,
        "durationMs": job.duration_ms(&world.clock),
        "resolvedModel": model.as_ref(),
        "resolvedModelIdentity": model.as_ref(),
        "resultText": job.result.as_ref(),
        "agentUrlId": is_child.then_some(&job.id),
    }
}
