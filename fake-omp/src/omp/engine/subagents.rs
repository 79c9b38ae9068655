//! The one model of subagents, for every mode: their registry, their life and their transcripts.
//!
//! Each change to the registry is published as it is made, so nothing that follows from a change
//! can overtake it.

mod bundled;
mod definitions;
mod disk;
mod lifecycle;
mod progress;
mod registry;

use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::rc::Rc;

use ompkit_protocol::link::Row;

pub(crate) use bundled::Bundled;
pub(crate) use definitions::{DEFAULT_AGENT, definitions, project_folder, unplayed_key};
pub(crate) use disk::{Roster, plant, transcript_file};
pub(crate) use progress::{Assignment, Brief, Progress, Report, Status};
pub(crate) use registry::{MAIN, Registry, RegistryChange};

use super::{Agent, Frontend};
use crate::omp::event::Event;
use crate::omp::session::{CloseReason, Session, TranscriptEntry};
use crate::omp::world::{Thrown, World};

/// Follows the assignments of subagents, as an RPC client does.
pub(crate) trait Watcher {
    fn started(&self, assignment: &Assignment);
    fn event(&self, assignment: &Assignment, event: Event<'_>);
    fn progressed(&self, assignment: &Assignment);
    fn ended(&self, assignment: &Assignment);
}

/// The agents of one process: the main one, and every child under any root.
pub(crate) struct Subagents {
    pub(super) world: Rc<World>,
    pub(crate) registry: Registry,
    pub(crate) roster: Roster,
    /// Set before [`Self::open`] returns.
    main: RefCell<Option<Rc<Agent>>>,
    watcher: OnceCell<Rc<dyn Watcher>>,
}

impl Subagents {
    /// Starts the main agent on this session.
    pub(crate) fn open(
        world: &Rc<World>,
        session: Session,
        frontend: Rc<dyn Frontend>,
    ) -> Result<Rc<Self>, Thrown> {
        let subagents = Rc::new(Self {
            world: Rc::clone(world),
            registry: Registry::new(Rc::clone(world)),
            roster: Roster::default(),
            main: RefCell::default(),
            watcher: OnceCell::new(),
        });
        subagents.registry.register(Row {
            name: "main".into(),
            kind: "main".into(),
            parent_id: None,
            live: true,
            ..subagents.registry.new_row(MAIN, "running", None)
        });
        for transcript in &world.host.borrow().transcript {
            // A resumed session has them already, with whatever has happened to them since.
            if !disk::transcript_file(&session, &transcript.path).is_some_and(|file| file.exists())
            {
                disk::plant(world, &session, transcript)?;
            }
        }
        subagents.start_main(session, frontend, true);
        Ok(subagents)
    }

    pub(crate) fn watch(&self, watcher: Rc<dyn Watcher>) {
        self.watcher.get_or_init(|| watcher);
    }

    pub(crate) fn main(&self) -> Rc<Agent> {
        self.main.borrow().clone().expect("the first root is open")
    }

    /// Gives the main agent another session. Its old one must have been shut down.
    pub(crate) fn enter(self: &Rc<Self>, session: Session) {
        self.start_main(session, Rc::clone(&self.main().out.frontend), true);
    }

    /// Enters a branch, after which omp 18.2.3 leaves the old file in the registry.
    pub(crate) fn enter_branch(self: &Rc<Self>, session: Session) {
        self.start_main(session, Rc::clone(&self.main().out.frontend), false);
    }

    fn start_main(
        self: &Rc<Self>,
        mut session: Session,
        frontend: Rc<dyn Frontend>,
        retarget: bool,
    ) {
        session.recall_eval(&self.world);
        let id = session.id.clone();
        let file = session.file_text();
        let main = Agent::new(self, session, None, frontend);
        if let Some(earlier) = self.main.replace(Some(Rc::clone(&main))) {
            main.compactor.count_on_from(&earlier.compactor);
        }
        self.registry.change_root(|row| {
            (row.session_id, row.streaming) = (Some(id), false);
            if retarget {
                row.session_file = file;
            }
        });
    }

    /// Keeps the main agent's row up to date.
    pub(super) fn follow_main(&self, agent: &Agent, streaming: bool) {
        if std::ptr::eq(agent, &*self.main()) {
            self.registry.update(MAIN, |row| row.streaming = streaming);
        }
    }

    /// The agent of this id, if it has a session.
    pub(crate) fn live(&self, id: &str) -> Option<Rc<Agent>> {
        match id {
            MAIN => Some(self.main()),
            _ => Some(Rc::clone(&self.registry.child(id)?.agent)),
        }
    }

    /// An agent's messages, in any state and without reviving it.
    pub(crate) fn messages_of(&self, row: &Row) -> Vec<TranscriptEntry> {
        let all = |session: &Session| session.messages().cloned().collect();
        match (self.live(&row.id), &row.session_file) {
            (Some(agent), _) => all(&agent.session.borrow()),
            (None, Some(file)) => Session::open(&self.world, Path::new(file))
                .as_ref()
                .map_or(Vec::new(), all),
            (None, None) => Vec::new(),
        }
    }

    /// Registers the children that the current root has on disk.
    pub(crate) fn scan(&self) {
        self.roster
            .scan(&self.world, &self.registry, &self.main().session.borrow());
    }

    /// Whether the current root has been scanned.
    pub(crate) fn is_latched(&self) -> bool {
        self.roster.is_latched(&self.main().session.borrow())
    }

    /// Notes in each open transcript that omp is ending.
    pub(crate) fn close_sessions(&self, ending: CloseReason) {
        let rows = self.registry.rows();
        for agent in rows.iter().filter_map(|row| self.live(&row.id)) {
            agent.session.borrow_mut().close(&self.world, ending);
        }
    }

    /// The orderly end. It writes no tombstone, so a running child comes back parked.
    pub(crate) async fn dispose(&self, ending: CloseReason) {
        self.close_sessions(ending);
        self.main().shut_down().await;
        let resting = |row: &Row| {
            matches!(row.status.as_str(), "idle" | "parked") && row.history_agent.is_none()
        };
        for row in self.registry.rows().into_iter().filter(resting) {
            self.registry.remove(&row.id);
        }
    }
}

/// Whether the subagent with this id has `task`, by omp's default for `task.maxRecursionDepth`.
pub(super) fn may_delegate(id: &str) -> bool {
    const MAX_DEPTH: usize = 2;
    id.split('.').count() < MAX_DEPTH
}
