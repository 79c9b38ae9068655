//! omp's `AgentRegistry`: every agent of the process, whichever root it belongs to.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use ompkit_protocol::link::{FromHost, Row, Target};
use tokio::sync::Notify;

use super::lifecycle::LiveChild;
use crate::omp::world::World;

/// The id of the top-level agent.
pub(crate) const MAIN: &str = "Main";

/// What an extension hears of the registry.
pub(crate) enum RegistryChange<'a> {
    Row(&'a Row),
    Removed(&'a str),
    /// A spawn was announced.
    Spawned(&'a FromHost),
    /// The main agent has another session.
    Root,
}

type Listener = Box<dyn Fn(RegistryChange<'_>)>;

#[derive(Default)]
struct Registration {
    row: Row,
    /// The attached session of a live child.
    child: Option<Rc<LiveChild>>,
    /// The child's first run, which its parent waits for, has not ended.
    job: bool,
    /// The announcement that named its definition.
    spawned: Option<FromHost>,
}

pub(crate) struct Registry {
    world: Rc<World>,
    entries: RefCell<HashMap<String, Registration>>,
    generations: Cell<u64>,
    listener: OnceCell<Listener>,
    changed: Notify,
}

impl Registry {
    pub(super) fn new(world: Rc<World>) -> Self {
        Self {
            world,
            entries: RefCell::default(),
            generations: Cell::new(0),
            listener: OnceCell::new(),
            changed: Notify::new(),
        }
    }

    pub(crate) fn listen(&self, listener: impl Fn(RegistryChange<'_>) + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    /// Waits until something about the registry is so.
    pub(crate) async fn until(&self, is_so: impl Fn() -> bool) {
        while !is_so() {
            self.changed.notified().await;
        }
    }

    /// What `pick` finds in each entry, in the order of registration.
    fn each<T>(&self, pick: impl Fn(&Registration) -> Option<T>) -> Vec<T> {
        let entries = self.entries.borrow();
        let mut entries: Vec<_> = entries.values().collect();
        entries.sort_by_key(|entry| entry.row.generation);
        entries.into_iter().filter_map(pick).collect()
    }

    pub(crate) fn rows(&self) -> Vec<Row> {
        self.each(|entry| Some(entry.row.clone()))
    }

    /// The announcements that still apply, for a listener that has missed them.
    pub(crate) fn announcements(&self) -> Vec<FromHost> {
        self.each(|entry| entry.spawned.clone())
    }

    /// Drops the announcements, for a listener that was loaded too late to hear them.
    pub(crate) fn forget_announcements(&self) {
        for entry in self.entries.borrow_mut().values_mut() {
            entry.spawned = None;
        }
    }

    /// The definition that a child's spawn was announced with.
    pub(crate) fn announced_agent(&self, id: &str) -> Option<String> {
        let FromHost::Spawned { agent, .. } = self.entries.borrow().get(id)?.spawned.clone()?
        else {
            return None;
        };
        Some(agent)
    }

    /// The children of an agent that are in their first run.
    pub(super) fn jobs_of(&self, parent: &str) -> Vec<String> {
        self.each(|Registration { row, job, .. }| {
            (*job && row.parent_id.as_deref() == Some(parent)).then(|| row.id.clone())
        })
    }

    pub(crate) fn row(&self, id: &str) -> Option<Row> {
        Some(self.entries.borrow().get(id)?.row.clone())
    }

    /// The row, unless the entry has gone or been replaced.
    pub(crate) fn row_of(&self, target: &Target) -> Option<Row> {
        self.row(&target.id)
            .filter(|row| row.generation == target.generation)
    }

    pub(super) fn child(&self, id: &str) -> Option<Rc<LiveChild>> {
        self.entries.borrow().get(id)?.child.clone()
    }

    /// A child of Main with no session, not yet registered.
    pub(crate) fn new_row(&self, id: &str, status: &str, file: Option<&Path>) -> Row {
        let now = self.world.clock.peek_ms();
        Row {
            id: id.into(),
            name: id.into(),
            kind: "sub".into(),
            parent_id: Some(MAIN.into()),
            status: status.into(),
            session_file: file.map(|file| file.to_string_lossy().into()),
            created_at: now,
            last_activity: now,
            ..Row::default()
        }
    }

    /// Adds an entry, in place of any with the same id.
    pub(crate) fn register(&self, mut row: Row) -> Target {
        self.detach(&row.id);
        self.generations.update(|count| count + 1);
        row.generation = self.generations.get();
        let entry = Registration {
            row: row.clone(),
            ..Registration::default()
        };
        self.entries.borrow_mut().insert(row.id.clone(), entry);
        self.publish(RegistryChange::Row(&row));
        Target {
            id: row.id,
            generation: row.generation,
        }
    }

    pub(crate) fn remove(&self, id: &str) {
        self.detach(id);
        if self.entries.borrow_mut().remove(id).is_some() {
            self.publish(RegistryChange::Removed(id));
        }
    }

    /// Changes a row by omp's rules: `aborted` is final, and only a running agent has an activity.
    pub(crate) fn update(&self, id: &str, change: impl FnOnce(&mut Row)) {
        let Some(before) = self.row(id).filter(|row| row.status != "aborted") else {
            return;
        };
        let mut row = before.clone();
        change(&mut row);
        if row.status != before.status && row.status != "running" {
            row.activity = None;
        }
        if (&row.status, &row.activity) != (&before.status, &before.activity) {
            row.last_activity = self.world.clock.peek_ms();
        }
        if row != before {
            self.edit(id, |entry| entry.row = row.clone());
            self.publish(RegistryChange::Row(&row));
        }
    }

    pub(super) fn change_root(&self, change: impl FnOnce(&mut Row)) {
        self.edit(MAIN, |entry| change(&mut entry.row));
        self.publish(RegistryChange::Root);
    }

    pub(super) fn set_job(&self, target: &Target, job: bool) {
        if self.row_of(target).is_some() {
            self.edit(&target.id, |entry| entry.job = job);
        }
    }

    /// Gives an entry its session.
    pub(super) fn attach(&self, id: &str, child: Rc<LiveChild>) {
        self.edit(id, |entry| entry.child = Some(child));
        self.update(id, |row| (row.live, row.status) = (true, "running".into()));
    }

    /// Takes a child's session from its entry, and ends it.
    pub(super) fn detach(&self, id: &str) {
        if let Some(child) = self.edit(id, |entry| entry.child.take()).flatten() {
            child.agent.activity.close();
        }
    }

    /// `task:subagent:lifecycle` with the status `started`, as an extension hears it.
    pub(crate) fn announce(&self, id: &str, agent: &str, session_file: Option<String>) {
        if self.edit(id, |entry| entry.spawned.is_some()) == Some(true) {
            return;
        }
        let row = self.row(id);
        let frame = FromHost::Spawned {
            id: id.into(),
            generation: row.as_ref().map(|row| row.generation),
            agent: agent.into(),
            session_file: session_file.clone(),
        };
        self.publish(RegistryChange::Spawned(&frame));
        if row.is_some_and(|row| session_file.is_none() || session_file == row.session_file) {
            self.edit(id, |entry| entry.spawned = Some(frame));
        }
    }

    /// Changes an entry, and tells nobody.
    fn edit<T>(&self, id: &str, edit: impl FnOnce(&mut Registration) -> T) -> Option<T> {
        self.entries.borrow_mut().get_mut(id).map(edit)
    }

    fn publish(&self, change: RegistryChange<'_>) {
        self.world.clock.count_event();
        if let Some(listener) = self.listener.get() {
            listener(change);
        }
        self.changed.notify_waiters();
    }
}
