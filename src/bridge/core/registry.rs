//! The copy of omp's registry, and which of it belongs to the current root.
//!
//! Entries are small, since there may be ten thousand: no path is kept and names are shared.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Component, Path};
use std::rc::Rc;

use ompkit_protocol::bridge::{Kind, State};
use ompkit_protocol::link::{Row, Target};
use serde::Serialize;

/// A row as clients see it. The skipped fields never leave the sidecar.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListedAgent {
    pub(super) id: Rc<str>,
    name: Rc<str>,
    pub(super) kind: Kind,
    parent_id: Option<Rc<str>>,
    pub(super) state: State,
    pub(super) live: bool,
    streaming: bool,
    activity: Option<Box<str>>,
    pub(super) definition: Option<Rc<str>>,
    created_at: u64,
    last_activity: u64,
    #[serde(skip)]
    pub(super) generation: u64,
    #[serde(skip)]
    in_scope: bool,
    /// A hash of the transcript's path.
    #[serde(skip)]
    transcript: u64,
}

impl ListedAgent {
    pub(super) fn target(&self) -> Target {
        Target {
            id: self.id.to_string(),
            generation: self.generation,
        }
    }

    /// Registered, with its session still to come (18.1.20 and 18.2.3 attach it silently).
    pub(super) fn is_starting(&self) -> bool {
        self.state == State::Running && !self.live
    }
}

#[derive(Default)]
pub(super) struct Registry {
    /// Other roots' entries too, since a definition's name survives a switch.
    entries: HashMap<Rc<str>, Box<ListedAgent>>,
    names: HashSet<Rc<str>>,
    hasher: RandomState,
    /// The root's artifact directory.
    directory: Option<String>,
}

impl Registry {
    /// Every row must be given again afterwards, since scope is judged as a row arrives.
    pub(super) fn set_root(&mut self, session_file: Option<&str>) {
        self.directory = session_file
            .and_then(|file| file.strip_suffix(".jsonl"))
            .filter(|directory| !directory.is_empty())
            .map(str::to_owned);
        self.names.retain(|name| Rc::strong_count(name) > 1);
    }

    pub(super) fn directory(&self) -> Option<&Path> {
        self.directory.as_deref().map(Path::new)
    }

    /// Text from omp, without the place where the session is stored.
    pub(super) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.directory {
            Some(directory) if text.contains(directory) => {
                text.replace(directory, "<session>").into()
            }
            _ => text.into(),
        }
    }

    /// An agent of the current root.
    pub(super) fn get(&self, id: &str) -> Option<&ListedAgent> {
        self.entries
            .get(id)
            .map(Box::as_ref)
            .filter(|entry| entry.in_scope)
    }

    /// The very entry that a call acted on, under whichever root it now is.
    pub(super) fn find(&self, target: &Target) -> Option<&ListedAgent> {
        let entry = self.entries.get(target.id.as_str())?;
        (entry.generation == target.generation).then_some(entry)
    }

    /// The agents of the current root, oldest first.
    pub(super) fn list(&self) -> Vec<&ListedAgent> {
        let mut rows: Vec<&ListedAgent> = self
            .entries
            .values()
            .map(Box::as_ref)
            .filter(|entry| entry.in_scope)
            .collect();
        rows.sort_unstable_by_key(|entry| entry.generation);
        rows
    }

    /// Takes a row. Gives it back if clients should hear of it.
    pub(super) fn update(&mut self, row: Row, session: Option<&str>) -> Option<&ListedAgent> {
        let kind = Kind::from_word(&row.kind).unwrap_or(Kind::Unknown);
        let in_scope = match kind {
            Kind::Main => session.is_some() && row.session_id.as_deref() == session,
            _ => row
                .session_file
                .as_deref()
                .is_some_and(|file| self.holds(Path::new(file))),
        };
        let old = self.entries.get(row.id.as_str());
        let id = old.map_or_else(|| row.id.as_str().into(), |old| Rc::clone(&old.id));
        let recorded = old
            .filter(|old| old.generation == row.generation)
            .and_then(|old| old.definition.clone());
        let entry = ListedAgent {
            name: if row.name == row.id {
                Rc::clone(&id)
            } else {
                self.share(&row.name)
            },
            id,
            kind,
            parent_id: row.parent_id.map(|parent| self.share(&parent)),
            state: match row.status.as_str() {
                "running" => State::Running,
                "idle" => State::Idle,
                "parked" => State::Parked,
                "aborted" => State::Terminated,
                _ => State::Unknown,
            },
            live: row.live,
            streaming: row.streaming,
            activity: row.activity.map(|text| self.redact(&text).as_ref().into()),
            definition: row.history_agent.map(|name| self.share(&name)).or(recorded),
            created_at: row.created_at,
            last_activity: row.last_activity,
            generation: row.generation,
            in_scope,
            transcript: self.hasher.hash_one(row.session_file.as_deref()),
        };
        match self.entries.get_mut(&entry.id) {
            Some(old) if **old == entry => return None,
            Some(old) => **old = entry,
            None => drop(self.entries.insert(Rc::clone(&entry.id), Box::new(entry))),
        }
        self.get(&row.id)
    }

    /// Drops an entry. Protocol 1 has no event for that, so clients get a last row with no session.
    pub(super) fn remove(&mut self, id: &str) -> Option<ListedAgent> {
        let entry = self.entries.remove(id).filter(|entry| entry.in_scope)?;
        Some(ListedAgent {
            live: false,
            streaming: false,
            ..*entry
        })
    }

    pub(super) fn ids_without(&self, kept: &[u64]) -> Vec<Rc<str>> {
        let dropped = self
            .entries
            .values()
            .filter(|entry| kept.binary_search(&entry.generation).is_err());
        dropped.map(|entry| Rc::clone(&entry.id)).collect()
    }

    /// Records the definition that a spawn named. Gives the row if clients should hear of it.
    pub(super) fn name(
        &mut self,
        target: &Target,
        definition: &str,
        transcript: Option<&str>,
    ) -> Option<&ListedAgent> {
        let entry = self.find(target)?;
        // A child named `Main` never registers, yet its event has that id (18.2.3). omp sends
        // the event again for each later run, which must not rename the child.
        let another = transcript.is_some() && self.hasher.hash_one(transcript) != entry.transcript;
        if entry.kind == Kind::Main || entry.definition.is_some() || another {
            return None;
        }
        let definition = self.share(definition);
        self.entries.get_mut(target.id.as_str())?.definition = Some(definition);
        self.get(&target.id)
    }

    /// omp does not sanitise a child's name, so `..` can be part of its path.
    fn holds(&self, transcript: &Path) -> bool {
        let Some(inside) = self
            .directory()
            .and_then(|root| transcript.strip_prefix(root).ok())
        else {
            return false;
        };
        let depth = inside
            .components()
            .try_fold(0_usize, |depth, part| match part {
                Component::ParentDir => depth.checked_sub(1),
                _ => Some(depth + 1),
            });
        depth.is_some_and(|depth| depth > 0)
    }

    fn share(&mut self, name: &str) -> Rc<str> {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let name: Rc<str> = name.into();
            self.names.insert(Rc::clone(&name));
            name
        })
    }
}
