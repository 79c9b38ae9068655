//! Commands and subagents that run in the background, and the notice of their results.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::watch;

use super::Agent;
use crate::json::{Json, object};
use crate::message::{Attribution, Custom, Message};
use crate::world::World;

/// The outcome of one job.
pub(super) struct Job {
    pub(super) id: String,
    pub(super) kind: &'static str,
    pub(super) label: String,
    pub(super) duration_ms: u64,
    pub(super) result: String,
}

/// The jobs of one agent.
#[derive(Default)]
pub(super) struct Jobs {
    running: watch::Sender<usize>,
    /// Results that the model has not seen.
    results: RefCell<Vec<Job>>,
    commands: Cell<u32>,
    /// A subagent is between two runs of an assignment, waiting for these.
    pub(super) awaited: Cell<bool>,
}

impl Jobs {
    pub(super) fn running(&self) -> usize {
        *self.running.borrow()
    }

    /// Whether the model has a result still to hear.
    pub(super) fn outstanding(&self) -> bool {
        self.running() > 0 || !self.results.borrow().is_empty()
    }

    pub(super) async fn finished(&self) {
        let _ = self.running.subscribe().wait_for(|&jobs| jobs == 0).await;
    }

    pub(super) fn next_command_id(&self) -> String {
        self.commands.update(|count| count + 1);
        format!("bg_{}", self.commands.get())
    }

    /// The one message in which omp delivers all the results that wait.
    pub(super) fn take_results(&self, world: &World) -> Option<Message> {
        let jobs = self.results.take();
        let body = match &jobs[..] {
            [] => return None,
            [Job { id, result, .. }] => format!("Background job {id} has completed.\n{result}"),
            _ => jobs.iter().fold(
                format!("{} background jobs have completed.\n", jobs.len()),
                |body,
                 Job {
                     id, label, result, ..
                 }| format!("{body}\n── Job {id} ({label}) ──\n{result}"),
            ),
        };
        let describe = |job: &Job| {
            object! {"jobId": &job.id, "type": job.kind, "label": &job.label, "durationMs": job.duration_ms}
        };
        let source = object! {"type": "report", "value": "background job delivery"};
        Some(Message::Custom(Rc::new(Custom {
            custom_type: "async-result",
            content: format!("<system-notice>\n{body}\n</system-notice>"),
            display: true,
            attribution: Attribution::Agent,
            details: object! {
                "meta": object! {"source": source},
                "jobs": Json::from_iter(jobs.iter().map(describe)),
            },
            timestamp: world.clock.now_ms(),
        })))
    }
}

impl Agent {
    /// Runs a job in the background. Its result wakes the agent if that is idle by then.
    pub(super) fn background(self: &Rc<Self>, job: impl Future<Output = Job> + 'static) {
        self.jobs.running.send_modify(|jobs| *jobs += 1);
        let agent = Rc::clone(self);
        tokio::task::spawn_local(async move {
            let result = job.await;
            agent.jobs.results.borrow_mut().push(result);
            agent.jobs.running.send_modify(|jobs| *jobs -= 1);
            // A subagent is woken by its assignment, which must see the outcome.
            if agent.id.is_none() {
                agent.resume().await;
            }
        });
    }
}
