//! Commands and subagents that run in the background, and the notice of their results.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::watch;

use super::Agent;
use super::tools::BASH;
use crate::omp::message::{Attribution, Custom, Message};
use crate::omp::world::World;
use crate::shared::clock::Clock;
use crate::shared::json::{Json, object};
use crate::shared::release::JOB_RESULT_META;

#[derive(Clone)]
pub(super) struct Job {
    pub(super) id: String,
    /// The name of the tool that started it.
    pub(super) kind: &'static str,
    pub(super) label: String,
    began_ms: u64,
    /// This and `result` are None while the job runs.
    ended_ms: Option<u64>,
    pub(super) result: Option<String>,
}

impl Job {
    pub(super) fn duration_ms(&self, clock: &Clock) -> u64 {
        let ended_ms = self.ended_ms.unwrap_or_else(|| clock.peek_ms());
        ended_ms.saturating_sub(self.began_ms)
    }
}

/// The jobs of one agent.
#[derive(Default)]
pub(super) struct Jobs {
    running: watch::Sender<Vec<Job>>,
    /// The finished jobs whose results the model has not seen.
    results: RefCell<Vec<Job>>,
    commands: Cell<u32>,
}

impl Jobs {
    pub(super) fn running(&self) -> usize {
        self.running.borrow().len()
    }

    pub(super) fn under_way(&self) -> Vec<Job> {
        self.running.borrow().clone()
    }

    /// Whether the model has a result still to hear.
    pub(super) fn outstanding(&self) -> bool {
        self.running() > 0 || !self.results.borrow().is_empty()
    }

    pub(super) async fn finished(&self) {
        let _ = self.running.subscribe().wait_for(Vec::is_empty).await;
    }

    /// Takes the results that wait, once there is one.
    pub(super) async fn next_results(&self) -> Vec<Job> {
        let any = |_: &Vec<Job>| !self.results.borrow().is_empty();
        let _ = self.running.subscribe().wait_for(any).await;
        self.results.take()
    }

    pub(super) fn next_command_id(&self) -> String {
        self.commands.update(|count| count + 1);
        format!("bg_{}", self.commands.get())
    }

    /// The one message in which omp delivers all the results that wait.
    pub(super) fn take_results(&self, world: &World) -> Option<Message> {
        let jobs = self.results.take();
        // The notice has no blank lines in a command's output.
        let told = |job: &Job| {
            let lines = job.result.iter().flat_map(|result| result.lines());
            let lines = lines.filter(|line| job.kind != BASH.name || !line.is_empty());
            lines.collect::<Vec<_>>().join("\n")
        };
        let body = match &jobs[..] {
            [] => return None,
            [job] => format!("Background job {} has completed.\n{}", job.id, told(job)),
            _ => {
                let part =
                    |job: &Job| format!("\n── Job {} ({}) ──\n{}", job.id, job.label, told(job));
                let parts: String = jobs.iter().map(part).collect();
                format!("{} background jobs have completed.\n{parts}", jobs.len())
            }
        };
        let describe = |job: &Job| {
            object! {"jobId": &job.id, "type": job.kind, "label": &job.label, "durationMs": job.duration_ms(&world.clock)}
        };
        let source = object! {"type": "report", "value": "background job delivery"};
        Some(Message::Custom(Rc::new(Custom {
            custom_type: "async-result",
            content: format!("<system-notice>\n{body}\n</system-notice>"),
            display: true,
            attribution: Attribution::Agent,
            details: Some(object! {
                "meta": world.release.has(JOB_RESULT_META).then(|| object! {"source": source}),
                "jobs": jobs.iter().map(describe).collect::<Json>(),
            }),
            timestamp: world.clock.now_ms(),
        })))
    }
}

/// Runs a job in the background. Its result wakes the agent if that is idle by then.
pub(super) fn start(
    agent: &Rc<Agent>,
    kind: &'static str,
    id: &str,
    label: &str,
    work: impl Future<Output = String> + 'static,
) {
    let mut job = Job {
        id: id.into(),
        kind,
        label: label.into(),
        began_ms: agent.world.clock.peek_ms(),
        ended_ms: None,
        result: None,
    };
    let running = agent.jobs.running.clone();
    running.send_modify(|jobs| jobs.push(job.clone()));
    let agent = Rc::clone(agent);
    tokio::task::spawn_local(async move {
        job.result = Some(work.await);
        job.ended_ms = Some(agent.world.clock.peek_ms());
        agent.jobs.results.borrow_mut().push(job.clone());
        running.send_modify(|jobs| jobs.retain(|other| other.id != job.id));
        // A subagent is woken by its assignment, which must see the outcome.
        if agent.id.is_none() {
            agent.resume().await;
        }
    });
}
