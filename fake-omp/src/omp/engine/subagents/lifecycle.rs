//! A child's life, in the order that omp 18.2.3 shows it: spawn, idle, park, revive and kill.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::Path;
use std::rc::{Rc, Weak};

use ompkit_protocol::link::{Row, Target};
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, spawn_local};

use super::{
    Assignment, Brief, MAIN, Progress, Report, Status, Subagents, Watcher, definitions, disk,
};
use crate::omp::engine::assignment::{ChildResult, work_on};
use crate::omp::engine::{Agent, Frontend, Interruption, models};
use crate::omp::event::Event;
use crate::omp::session::{CloseReason, Record, Session};
use crate::omp::world::Thrown;
use crate::shared::host_script::Point;
use crate::shared::release::{REPORTS_GRANDCHILDREN, SAVES_CHILD_ROLE};
use crate::shared::scenario::Model;

/// omp's default `task.agentIdleTtlMs`.
const IDLE_MS: u64 = 420_000;

/// The session of a live child.
pub(super) struct LiveChild {
    pub(super) agent: Rc<Agent>,
    id: String,
    /// Held for a first run or a turn, so that they come one at a time.
    assigned: Mutex<()>,
    assignment: RefCell<Option<Assignment>>,
    parking: Cell<Option<AbortHandle>>,
    killed: Cell<bool>,
}

impl LiveChild {
    fn stay_awake(&self) {
        self.parking.take().inspect(AbortHandle::abort);
    }
}

/// The frontend of a child.
struct Supervisor(Weak<LiveChild>);

impl Frontend for Supervisor {
    fn event(&self, event: Event<'_>) {
        if let Some(child) = self.0.upgrade() {
            child.agent.subagents.follow_child(&child, event);
        }
    }
}

impl Subagents {
    /// Names a new child. Its first run begins when the future is polled.
    pub(crate) fn spawn(
        self: &Rc<Self>,
        parent: &Agent,
        name: Option<&str>,
        brief: Brief,
    ) -> (Progress, impl Future<Output = Report> + use<>) {
        // In omp a spawn scans the root, which is also how it learns which names are taken.
        self.scan();
        let id = self.roster.name_child(parent, name);
        let model = parent.models.current();
        let session = Session::child(&self.world, &parent.session.borrow(), &id, &model);
        let parent_id = parent.id.clone().unwrap_or_else(|| MAIN.into());
        let mut pending = self.pending(&id, &brief);
        pending.asked_name = name.map(Into::into);
        let (subagents, progress) = (Rc::clone(self), pending.clone());
        let run = async move {
            let run = subagents.first_run(parent_id, &model, session, brief, &progress);
            run.await.unwrap_or_else(|error| {
                let failed = ChildResult {
                    exit_code: 1,
                    error: Some(error),
                    ..ChildResult::default()
                };
                Report::new(progress, failed)
            })
        };
        (pending, run)
    }

    fn pending(&self, id: &str, brief: &Brief) -> Progress {
        let mut all = definitions(&self.world).into_iter();
        let definition = all.find(|one| one.name == brief.agent);
        let source = definition.map_or("user".into(), |one| one.source);
        Progress::pending(id, brief, source)
    }

    async fn first_run(
        self: &Rc<Self>,
        parent_id: String,
        model: &Model,
        mut session: Session,
        brief: Brief,
        progress: &Progress,
    ) -> Result<Report, Thrown> {
        let (registry, id) = (&self.registry, progress.id.as_str());
        self.world.pass(Point::Register).await?;
        if id == MAIN {
            // omp announces such a child and never registers it.
            registry.announce(MAIN, &brief.agent, session.file_text());
            return Err(format!("Agent \"{MAIN}\" is already registered"));
        }
        let target = registry.register(Row {
            name: brief.agent.clone(),
            parent_id: Some(parent_id),
            ..registry.new_row(id, "running", session.file())
        });
        registry.set_job(&target, true);
        let attached = self.world.pass(Point::Attach).await;
        let row = registry.row_of(&target);
        if row.is_none_or(|row| row.status == "aborted") {
            return Ok(Report::new(progress.clone(), ChildResult::cancelled()));
        }
        attached.inspect_err(|_| registry.remove(id))?;
        let world = &self.world;
        if world.release.has(SAVES_CHILD_ROLE) && !world.scenario.settings.fallback.is_empty() {
            let role = models::role(Some(id));
            let change = Record::model_change(&model.to_string(), Some(&role), false);
            session.append(world, &change);
        }
        let contract = disk::contract(world, model, id, &brief.agent, &progress.task);
        session.append(world, &contract);
        let child = self.attach(id, session);
        let report = self.assign(&child, brief, progress.clone()).await;
        registry.set_job(&target, false);
        Ok(report)
    }

    /// Gives a child that has run before another assignment, and revives it if need be.
    pub(crate) async fn turn(
        self: &Rc<Self>,
        target: &Target,
        brief: Brief,
    ) -> Result<Report, Thrown> {
        let progress = self.pending(&target.id, &brief);
        let child = self.ensure_live(target)?;
        Ok(self.assign(&child, brief, progress).await)
    }

    fn attach(self: &Rc<Self>, id: &str, session: Session) -> Rc<LiveChild> {
        let supervisor = |child: &Weak<LiveChild>| Rc::new(Supervisor(child.clone()));
        let child = Rc::new_cyclic(|child| LiveChild {
            agent: Agent::new(self, session, Some(id.into()), supervisor(child)),
            id: id.into(),
            assigned: Mutex::new(()),
            assignment: RefCell::default(),
            parking: Cell::default(),
            killed: Cell::default(),
        });
        self.registry.attach(id, Rc::clone(&child));
        child
    }

    fn is_attached(&self, child: &Rc<LiveChild>) -> bool {
        self.registry
            .child(&child.id)
            .is_some_and(|current| Rc::ptr_eq(&current, child))
    }

    /// A first run or a turn, between its two lifecycle events.
    async fn assign(
        self: &Rc<Self>,
        child: &Rc<LiveChild>,
        brief: Brief,
        mut progress: Progress,
    ) -> Report {
        let (world, id) = (&self.world, &child.id);
        let assigned = child.assigned.lock().await;
        child.agent.activity.idle().await;
        child.stay_awake();
        progress.begin(&world.release, &child.agent.models.current());
        let prompt = progress.task.clone();
        child.agent.bundled.set(progress.bundled);

        let assignment = Assignment {
            brief,
            session_file: child.agent.session.borrow().file_text(),
            progress,
            began_ms: world.clock.now_ms(),
        };
        self.announce(id, &assignment);
        child.assignment.replace(Some(assignment));

        let result = work_on(&child.agent, &prompt).await;
        if child.killed.get() {
            self.registry.until(|| !self.is_attached(child)).await;
        }
        let mut assignment = child.assignment.take().expect("set under this lock");
        assignment.progress.status = Status::after(&result);
        self.report_progress(&mut assignment);
        self.tell(|watcher| watcher.ended(&assignment));
        drop(assigned);
        self.settle(child);
        Report::new(assignment.progress, result)
    }

    fn announce(&self, id: &str, assignment: &Assignment) {
        let first = assignment.brief.call_id.is_some();
        // An extension passes over the event of a turn, which it asked for itself.
        if first {
            self.registry
                .announce(id, &assignment.brief.agent, assignment.session_file.clone());
        }
        let parent = self.registry.row(id).and_then(|row| row.parent_id);
        if first
            && parent.as_deref() != Some(MAIN)
            && !self.world.release.has(REPORTS_GRANDCHILDREN)
        {
            return;
        }
        self.tell(|watcher| watcher.started(assignment));
    }

    fn tell(&self, news: impl FnOnce(&Rc<dyn Watcher>)) {
        self.watcher.get().inspect(|watcher| news(watcher));
    }

    fn report_progress(&self, assignment: &mut Assignment) {
        assignment.progress.duration_ms = self.world.clock.since(assignment.began_ms);
        self.tell(|watcher| watcher.progressed(assignment));
    }

    fn follow_child(self: &Rc<Self>, child: &Rc<LiveChild>, event: Event<'_>) {
        let mut activity = None;
        if let Some(assignment) = &mut *child.assignment.borrow_mut() {
            self.tell(|watcher| watcher.event(assignment, event));
            let is_new_model = assignment.progress.credit(&child.agent.models.serving());
            if assignment.progress.hear(event, self.world.clock.now_ms()) || is_new_model {
                self.report_progress(assignment);
            }
            activity = assignment.progress.activity();
        }
        if !self.is_attached(child) {
            return;
        }
        let (registry, id) = (&self.registry, &child.id);
        if let Event::AgentStart = event {
            child.stay_awake();
            registry.update(id, |row| {
                (row.status, row.streaming) = ("running".into(), true)
            });
        } else if let (Event::ToolExecutionStart { .. }, Some(_)) = (event, &activity) {
            registry.update(id, |row| row.activity = activity);
        } else if let Event::AgentEnd { .. } = event {
            // omp marks a child idle while it still counts as streaming.
            registry.update(id, |row| row.status = "idle".into());
            let (subagents, child) = (Rc::clone(self), Rc::clone(child));
            spawn_local(async move { subagents.settle(&child) });
        }
    }

    /// Notes that a run has ended, and starts the wait before parking.
    fn settle(self: &Rc<Self>, child: &Rc<LiveChild>) {
        if !self.is_attached(child) || child.agent.activity.is_streaming() {
            return;
        }
        self.registry.update(&child.id, |row| row.streaming = false);
        let idle_ms = self.world.scenario.settings.idle_ms.unwrap_or(IDLE_MS);
        if idle_ms > 0 && child.assigned.try_lock().is_ok() {
            child.stay_awake();
            let (subagents, idle) = (Rc::clone(self), Rc::downgrade(child));
            let timer = spawn_local(async move {
                subagents.world.clock.wait(idle_ms).await;
                if let Some(child) = idle.upgrade().filter(|child| subagents.is_attached(child)) {
                    // The child cannot be busy, since any run stops this timer.
                    let _ = subagents.park(&child.id);
                }
            });
            child.parking.set(Some(timer.abort_handle()));
        }
    }

    pub(crate) fn park(&self, id: &str) -> Result<(), Thrown> {
        let idle = |child: &Rc<LiveChild>| {
            !child.agent.activity.is_streaming() && child.assigned.try_lock().is_ok()
        };
        let child = self.registry.child(id).filter(idle);
        let child = child.ok_or_else(|| format!("Agent \"{id}\" is not idle"))?;
        if self.world.host.borrow().lose_transcripts
            && let Some(file) = child.agent.session.borrow().file()
        {
            fs::remove_file(file).map_err(|error| error.to_string())?;
        }
        self.unload(id, "parked");
        Ok(())
    }

    fn unload(&self, id: &str, status: &str) {
        let keeps_transcript = id != MAIN && !self.world.host.borrow().lose_transcripts;
        if keeps_transcript && let Some(agent) = self.live(id) {
            agent
                .session
                .borrow_mut()
                .close(&self.world, CloseReason::Disposed);
        }
        self.registry.detach(id);
        self.registry.update(id, |row| {
            (row.status, row.live, row.streaming) = (status.into(), false, false)
        });
    }

    /// The agent of a child that is live or parked.
    pub(crate) fn revive(self: &Rc<Self>, target: &Target) -> Result<Rc<Agent>, Thrown> {
        Ok(Rc::clone(&self.ensure_live(target)?.agent))
    }

    fn ensure_live(self: &Rc<Self>, target: &Target) -> Result<Rc<LiveChild>, Thrown> {
        let id = &target.id;
        let row = self.registry.row_of(target);
        let row = row.ok_or_else(|| format!("Unknown agent \"{id}\""))?;
        if let Some(child) = self.registry.child(id) {
            return Ok(child);
        }
        let Some(file) = row.session_file.filter(|_| row.status == "parked") else {
            let status = row.status;
            return Err(format!("Agent \"{id}\" is {status} and cannot be revived."));
        };
        let session = Session::open(&self.world, Path::new(&file)).map_err(|_| {
            format!(
                "Cannot revive subagent \"{id}\": session file \"{file}\" has no persisted session contract. \
                 The agent was not revived."
            )
        })?;
        let child = self.attach(id, session);
        self.registry.update(id, |row| row.status = "idle".into());
        self.settle(&child);
        Ok(child)
    }

    /// Aborts a child, kills those that it waits for, and releases it for good.
    pub(crate) async fn kill(&self, id: &str) {
        let child = self.registry.child(id);
        if let Some(child) = &child {
            child.killed.set(true);
            child.agent.shut_down().await;
        }
        Box::pin(self.kill_jobs(id)).await;
        self.terminate(id);
        if let Some(child) = child {
            // The child's last lifecycle event comes before whatever follows the kill.
            drop(child.assigned.lock().await);
        }
    }

    /// Kills a child that is in its first run, because the parent that waits for it was stopped.
    pub(crate) async fn kill_with_parent(&self, id: &str) {
        let Some(child) = self.registry.child(id) else {
            return self.kill(id).await;
        };
        if child.assignment.borrow().is_some() {
            child.killed.set(true);
            child.agent.activity.interrupt(Interruption::WithParent);
            child.agent.activity.idle().await;
            self.kill(id).await;
        }
    }

    /// Kills an agent's children that are in their first run. Idle and parked ones stay.
    pub(crate) async fn kill_jobs(&self, parent: &str) {
        for id in self.registry.jobs_of(parent) {
            self.kill(&id).await;
        }
    }

    /// omp's `release` with a tombstone.
    pub(crate) fn terminate(&self, id: &str) {
        if let Some(file) = self.registry.row(id).and_then(|row| row.session_file)
            && let Err(error) = disk::write_tombstone(Path::new(&file))
        {
            self.world.complain(format_args!(
                "cannot write the tombstone of {file}: {error}"
            ));
        }
        self.unload(id, "aborted");
    }
}
