//! omp's `AgentRegistry`: every agent of the process, whichever root it belongs to.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use ompkit_protocol::link::{FromHost, Row, Target};

use super::children::Child;
use super::{Host, MAIN};

pub(super) struct Entry {
    pub(super) row: Row,
    /// The attached session of a live child.
    pub(super) child: Option<Rc<Child>>,
    /// Its first run, which its parent waits for, has not ended.
    pub(super) job: bool,
    /// The frame that named its definition, to be told to a restarted sidecar.
    pub(super) spawned: Option<FromHost>,
}

#[derive(Default)]
pub(super) struct Registry {
    entries: HashMap<String, Entry>,
    generations: u64,
}

impl Registry {
    pub(super) fn get(&self, id: &str) -> Option<&Entry> {
        self.entries.get(id)
    }

    /// For changes that the sidecar need not hear of. [`Host::update`] tells it.
    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut Entry> {
        self.entries.get_mut(id)
    }

    /// In the order of registration.
    pub(super) fn entries(&self) -> Vec<&Entry> {
        let mut entries: Vec<_> = self.entries.values().collect();
        entries.sort_by_key(|entry| entry.row.generation);
        entries
    }

    pub(super) fn rows(&self) -> Vec<Row> {
        self.entries()
            .iter()
            .map(|entry| entry.row.clone())
            .collect()
    }
}

impl Host {
    /// A child of Main with no session, not yet registered.
    pub(super) fn new_row(&self, id: &str, status: &str, file: Option<&Path>) -> Row {
        let now = self.world.clock.now_ms();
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

    pub(super) fn row(&self, id: &str) -> Option<Row> {
        Some(self.registry.borrow().get(id)?.row.clone())
    }

    /// The row, unless the entry has gone or been replaced.
    pub(super) fn row_of(&self, target: &Target) -> Option<Row> {
        self.row(&target.id)
            .filter(|row| row.generation == target.generation)
    }

    pub(super) fn child(&self, id: &str) -> Option<Rc<Child>> {
        self.registry.borrow().get(id)?.child.clone()
    }

    /// Adds an entry, in place of any with the same id.
    pub(super) fn register(&self, mut row: Row) -> Target {
        self.detach(&row.id);
        let mut registry = self.registry.borrow_mut();
        registry.generations += 1;
        row.generation = registry.generations;
        let target = Target {
            id: row.id.clone(),
            generation: row.generation,
        };
        let entry = Entry {
            row: row.clone(),
            child: None,
            job: false,
            spawned: None,
        };
        registry.entries.insert(row.id.clone(), entry);
        drop(registry);
        self.publish(vec![row], Vec::new());
        target
    }

    pub(super) fn remove(&self, id: &str) {
        self.detach(id);
        if self.registry.borrow_mut().entries.remove(id).is_some() {
            self.publish(Vec::new(), vec![id.into()]);
        }
    }

    /// Changes a row by omp's rules: `aborted` is final, and only a running agent has an activity.
    pub(super) fn update(&self, id: &str, change: impl FnOnce(&mut Row)) {
        let Some(before) = self.row(id).filter(|row| row.status != "aborted") else {
            return;
        };
        let mut row = before.clone();
        change(&mut row);
        if row.status != before.status && row.status != "running" {
            row.activity = None;
        }
        if (&row.status, &row.activity) != (&before.status, &before.activity) {
            row.last_activity = self.world.clock.now_ms();
        }
        if row != before {
            if let Some(entry) = self.registry.borrow_mut().get_mut(id) {
                entry.row = row.clone();
            }
            self.publish(vec![row], Vec::new());
        }
    }

    /// Takes a child's session from its entry, and ends it.
    pub(super) fn detach(&self, id: &str) {
        let child = self
            .registry
            .borrow_mut()
            .get_mut(id)
            .and_then(|entry| entry.child.take());
        if let Some(child) = child {
            child.agent.close();
        }
    }

    /// `task:subagent:lifecycle` with the status `started`, as the extension hears it.
    pub(super) fn announce(&self, id: &str, agent: &str, session_file: Option<String>) {
        let mut registry = self.registry.borrow_mut();
        let entry = registry.get_mut(id);
        if entry.as_ref().is_some_and(|entry| entry.spawned.is_some()) {
            return;
        }
        let frame = FromHost::Spawned {
            id: id.into(),
            generation: entry.as_ref().map(|entry| entry.row.generation),
            agent: agent.into(),
            session_file: session_file.clone(),
        };
        self.tell(&frame);
        if let Some(entry) =
            entry.filter(|entry| session_file.is_none() || session_file == entry.row.session_file)
        {
            entry.spawned = Some(frame);
        }
    }

    fn publish(&self, changed: Vec<Row>, removed: Vec<String>) {
        if self.sees_registry() {
            self.tell(&FromHost::Rows { changed, removed });
        }
        self.changed.notify_waiters();
    }
}
