//! A child's life, in the order that omp 18.2.3 shows it: spawn, idle, park, revive and kill.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use ompkit_protocol::link::{Row, Target};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::task::{AbortHandle, spawn_local};

use super::progress::Run;
use super::prompts::INTERRUPTED;
use super::{Host, MAIN, Thrown, disk, start};
use crate::engine::{Agent, ChildResult, Spawn, Spawner};
use crate::host_script::Point;
use crate::session::Session;

/// omp's default `task.agentIdleTtlMs`.
const IDLE_MS: u64 = 420_000;

/// The session of a live child.
pub(super) struct Child {
    pub(super) agent: Rc<Agent>,
    target: Target,
    /// Held for a first run or a turn, so that they come one at a time.
    assigned: Mutex<()>,
    /// What the RPC client is told of the current assignment.
    run: RefCell<Option<Run>>,
    parking: Cell<Option<AbortHandle>>,
    killed: Cell<bool>,
}

impl Child {
    fn stay_awake(&self) {
        self.parking.take().inspect(AbortHandle::abort);
    }
}

impl Spawner for Host {
    fn spawn(
        self: Rc<Self>,
        parent: &Rc<Agent>,
        request: Spawn,
    ) -> (String, Pin<Box<dyn Future<Output = ChildResult>>>) {
        // In omp a spawn scans the root, which is also how it learns which names are taken.
        self.scan();
        let (id, session) = self.create_stub(parent, request.name.as_deref());
        let parent_id = parent.id.clone().unwrap_or_else(|| MAIN.into());
        let child = id.clone();
        let run = async move {
            let run = self.first_run(child, parent_id, session, request).await;
            run.unwrap_or_else(|error| ChildResult {
                exit_code: 1,
                error: Some(error),
                ..ChildResult::default()
            })
        };
        (id, Box::pin(run))
    }
}

impl Host {
    async fn first_run(
        self: &Rc<Self>,
        id: String,
        parent_id: String,
        mut session: Session,
        request: Spawn,
    ) -> Result<ChildResult, Thrown> {
        self.pass(Point::Register).await?;
        if id == MAIN {
            // omp announces such a child and never registers it.
            self.announce(
                MAIN,
                &request.agent,
                session.file.map(|file| file.to_string_lossy().into()),
            );
            return Err(format!("Agent \"{MAIN}\" is already registered"));
        }
        let target = self.register(Row {
            name: request.agent.clone(),
            parent_id: Some(parent_id),
            ..self.new_row(&id, "running", session.file.as_deref())
        });
        self.set_job(&target, true);
        let attached = self.pass(Point::Attach).await;
        if self
            .row_of(&target)
            .is_none_or(|row| row.status == "aborted")
        {
            return Ok(ChildResult {
                exit_code: 1,
                aborted: true,
                ..ChildResult::default()
            });
        }
        attached.inspect_err(|_| self.remove(&id))?;
        session.append(
            &self.world,
            "session_init",
            disk::contract(&request.agent, &request.task),
        );
        let child = self.attach(&target, session, "running");
        let result = self.assign(&child, &request).await;
        self.set_job(&target, false);
        Ok(result)
    }

    fn set_job(&self, target: &Target, job: bool) {
        let mut registry = self.registry.borrow_mut();
        if let Some(entry) = registry
            .get_mut(&target.id)
            .filter(|entry| entry.row.generation == target.generation)
        {
            entry.job = job;
        }
    }

    fn attach(self: &Rc<Self>, target: &Target, session: Session, status: &str) -> Rc<Child> {
        let child = Rc::new_cyclic(|child: &std::rc::Weak<Child>| {
            let (host, child) = (Rc::clone(self), child.clone());
            let sink = move |event: &Value| {
                if let Some(child) = child.upgrade() {
                    host.child_event(&child, event);
                }
            };
            let (world, id) = (Rc::clone(&self.world), Some(target.id.clone()));
            Child {
                agent: Agent::new(world, session, id, sink, Rc::clone(self) as _),
                target: target.clone(),
                assigned: Mutex::new(()),
                run: RefCell::default(),
                parking: Cell::default(),
                killed: Cell::default(),
            }
        });
        if let Some(entry) = self.registry.borrow_mut().get_mut(&target.id) {
            entry.child = Some(Rc::clone(&child));
        }
        self.update(&target.id, |row| {
            (row.live, row.status) = (true, status.into())
        });
        child
    }

    fn is_attached(&self, child: &Rc<Child>) -> bool {
        self.child(&child.target.id)
            .is_some_and(|current| Rc::ptr_eq(&current, child))
    }

    /// A first run or a turn, between its two lifecycle events.
    pub(super) async fn assign(self: &Rc<Self>, child: &Rc<Child>, request: &Spawn) -> ChildResult {
        let assigned = child.assigned.lock().await;
        child.agent.idle().await;
        child.stay_awake();
        let id = &child.target.id;
        let file = child
            .agent
            .session
            .borrow()
            .file
            .as_ref()
            .map(|file| file.to_string_lossy().into_owned());
        let run = Run::new(
            &self.world,
            id,
            request,
            &self.source_of(&request.agent),
            file.clone(),
        );
        let turn = request.call_id.is_empty();
        let direct = self.row(id).and_then(|row| row.parent_id).as_deref() == Some(MAIN);
        if turn || direct || self.world.release.reports_grandchildren {
            // The extension passes over the event of its own turn.
            if !turn {
                self.announce(id, &request.agent, file);
            }
            self.report_lifecycle(&run, "started");
        }
        child.run.replace(Some(run));

        let result = child.agent.assignment(&request.task).await;
        if child.killed.get() {
            self.until(|| !self.is_attached(child)).await;
        }
        if let Some(run) = child.run.take() {
            self.report_end(run, &result);
        }
        drop(assigned);
        self.settle(child);
        result
    }

    fn child_event(self: &Rc<Self>, child: &Rc<Child>, event: &Value) {
        let id = &child.target.id;
        let mut activity = None;
        if let Some(run) = &mut *child.run.borrow_mut() {
            self.report_event(run, event);
            activity = run.activity();
        }
        if !self.is_attached(child) {
            return;
        }
        match event["type"].as_str() {
            Some("agent_start") => {
                child.stay_awake();
                self.update(id, |row| {
                    (row.status, row.streaming) = ("running".into(), true)
                });
            }
            Some("tool_execution_start") if activity.is_some() => {
                self.update(id, |row| row.activity = activity)
            }
            // omp marks a child idle while it still counts as streaming.
            Some("agent_end") => {
                self.update(id, |row| row.status = "idle".into());
                let (host, child) = (Rc::clone(self), Rc::clone(child));
                spawn_local(async move { host.settle(&child) });
            }
            _ => {}
        }
    }

    /// Notes that a run has ended, and starts the wait before parking.
    fn settle(self: &Rc<Self>, child: &Rc<Child>) {
        if !self.is_attached(child) || child.agent.is_streaming() {
            return;
        }
        let id = child.target.id.clone();
        self.update(&id, |row| row.streaming = false);
        let idle_ms = self.world.scenario.settings.idle_ms.unwrap_or(IDLE_MS);
        if idle_ms > 0 && child.assigned.try_lock().is_ok() {
            child.stay_awake();
            let (host, child_then) = (Rc::clone(self), Rc::downgrade(child));
            let timer = spawn_local(async move {
                tokio::time::sleep(Duration::from_millis(idle_ms)).await;
                if child_then
                    .upgrade()
                    .is_some_and(|child| host.is_attached(&child))
                {
                    // It cannot be busy, since any run stops this timer.
                    let _ = host.park(&id);
                }
            });
            child.parking.set(Some(timer.abort_handle()));
        }
    }

    pub(super) fn park(&self, id: &str) -> Result<(), Thrown> {
        let idle =
            |child: &Rc<Child>| !child.agent.is_streaming() && child.assigned.try_lock().is_ok();
        let child = self
            .child(id)
            .filter(idle)
            .ok_or_else(|| format!("Agent \"{id}\" is not idle"))?;
        if self.script.borrow().lose_transcripts
            && let Some(file) = &child.agent.session.borrow().file
        {
            fs::remove_file(file).map_err(|error| error.to_string())?;
        }
        self.unload(id, "parked");
        Ok(())
    }

    fn unload(&self, id: &str, status: &str) {
        self.detach(id);
        self.update(id, |row| {
            (row.status, row.live, row.streaming) = (status.into(), false, false)
        });
    }

    /// omp's `ensureLive`.
    pub(super) fn revive(self: &Rc<Self>, target: &Target) -> Result<Rc<Child>, Thrown> {
        let id = &target.id;
        let row = self
            .row_of(target)
            .ok_or_else(|| format!("Unknown agent \"{id}\""))?;
        if let Some(child) = self.child(id) {
            return Ok(child);
        }
        let Some(file) = row.session_file.filter(|_| row.status == "parked") else {
            return Err(format!(
                "Agent \"{id}\" is {} and cannot be revived.",
                row.status
            ));
        };
        let session = Session::open(&self.world, Path::new(&file)).map_err(|_| {
            format!(
                "Cannot revive subagent \"{id}\": session file \"{file}\" has no persisted session contract. \
                 The agent was not revived."
            )
        })?;
        let child = self.attach(target, session, "running");
        self.update(id, |row| row.status = "idle".into());
        self.settle(&child);
        Ok(child)
    }

    /// Queues a message. On an idle child that starts a run, of which the RPC client hears nothing.
    pub(super) fn queue_for_child(child: Rc<Child>, text: &str, steer: bool) {
        match steer {
            true => child.agent.steer(text),
            false => child.agent.follow_up(text),
        }
        start(async move { child.agent.resume().await });
    }

    /// Aborts a child, kills those that it waits for, and releases it for good.
    pub(super) async fn kill(&self, id: &str) {
        let child = self.child(id);
        if let Some(child) = &child {
            child.killed.set(true);
            child.agent.abort(INTERRUPTED);
            child.agent.close();
            child.agent.idle().await;
        }
        Box::pin(self.kill_jobs(id)).await;
        self.terminate(id);
        if let Some(child) = child {
            // Its last lifecycle event comes before whatever follows the kill.
            drop(child.assigned.lock().await);
        }
    }

    /// Kills an agent's children that are in their first run. Idle and parked ones stay.
    pub(super) async fn kill_jobs(&self, parent: &str) {
        let jobs: Vec<String> = (self.registry.borrow().entries().into_iter())
            .filter(|entry| entry.job && entry.row.parent_id.as_deref() == Some(parent))
            .map(|entry| entry.row.id.clone())
            .collect();
        for id in jobs {
            self.kill(&id).await;
        }
    }

    /// omp's `release` with a tombstone.
    pub(super) fn terminate(&self, id: &str) {
        if let Some(file) = self.row(id).and_then(|row| row.session_file)
            && let Err(error) = disk::write_tombstone(Path::new(&file))
        {
            self.world.complain(format_args!(
                "cannot write the tombstone of {file}: {error}"
            ));
        }
        self.unload(id, "aborted");
    }

    /// A child's messages, in any state and without reviving it.
    pub(super) fn messages_of(&self, row: &Row) -> Vec<Value> {
        let all = |session: &Session| session.messages().cloned().collect();
        let live = if row.id == MAIN {
            Some(self.main())
        } else {
            self.child(&row.id).map(|child| Rc::clone(&child.agent))
        };
        match (live, &row.session_file) {
            (Some(agent), _) => all(&agent.session.borrow()),
            (None, Some(file)) => Session::open(&self.world, Path::new(file))
                .as_ref()
                .map_or(Vec::new(), all),
            (None, None) => Vec::new(),
        }
    }
}
