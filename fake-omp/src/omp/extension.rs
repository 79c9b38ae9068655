//! The bridge's extension, as far as the sidecar can tell: the host's side of the host link.
//!
//! The fake runs no TypeScript. It knows the extension by its `package.json`, and starts the real
//! sidecar. Each change to the registry is sent as it is made, so a reply never overtakes the rows
//! before it.

mod calls;
mod hooks;
mod sidecar;
mod token;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::{fs, process};

use ompkit_protocol::link::FromHost;

pub(crate) use sidecar::sidecar_of;

use crate::omp::engine::subagents::{RegistryChange, Subagents};
use crate::omp::world::World;
use crate::shared::exit::say;
use crate::shared::journal::append_line;
use crate::shared::json::{self, object};

pub(crate) struct Extension {
    world: Rc<World>,
    subagents: Rc<Subagents>,
    /// Shows a warning in the client's UI.
    notify: Box<dyn Fn(&str)>,
    link: sidecar::Link,
    /// The extension has no top-level session.
    detached: Cell<bool>,
    lookups: Cell<u64>,
    last_read: RefCell<Option<calls::LastRead>>,
}

impl Extension {
    pub(crate) fn new(
        world: &Rc<World>,
        subagents: &Rc<Subagents>,
        notify: impl Fn(&str) + 'static,
    ) -> Rc<Self> {
        let extension = Rc::new(Self {
            world: Rc::clone(world),
            subagents: Rc::clone(subagents),
            notify: Box::new(notify),
            link: sidecar::Link::default(),
            detached: Cell::new(false),
            lookups: Cell::new(0),
            last_read: RefCell::default(),
        });
        let listener = Rc::clone(&extension);
        let registry = &subagents.registry;
        registry.listen(move |change| listener.pass_on(change));
        extension
    }

    /// Takes the top-level session from the extension, or gives it back.
    pub(crate) fn set_detached(&self, detached: bool) {
        self.detached.set(detached);
        self.adopt();
    }

    /// How many `history://` lookups the sidecar has asked for.
    pub(crate) fn lookups(&self) -> u64 {
        self.lookups.get()
    }

    /// Stands for omp's log.
    pub(crate) fn log(&self) -> PathBuf {
        let name = format!("logs/omp.{}.log", process::id());
        self.world.home.join(name)
    }

    /// The top-level session's id, as the extension sees it.
    fn session_id(&self) -> Option<String> {
        (!self.detached.get()).then(|| self.subagents.main().session.borrow().id.clone())
    }

    fn pass_on(&self, change: RegistryChange<'_>) {
        let (changed, removed) = match change {
            RegistryChange::Root => return self.adopt(),
            RegistryChange::Spawned(frame) => return self.link.tell(frame),
            RegistryChange::Row(row) => (vec![row.clone()], Vec::new()),
            RegistryChange::Removed(id) => (Vec::new(), vec![id.into()]),
        };
        if self.sees_registry() {
            self.link.tell(&FromHost::Rows { changed, removed });
        }
    }

    fn adopt(&self) {
        let main = self.subagents.main();
        let rows = self.sees_registry().then(|| self.subagents.registry.rows());
        self.link.tell(&FromHost::Adopt {
            session_id: self.session_id(),
            root: main.session.borrow().file_text(),
            probe: self.probe(),
            rows: rows.unwrap_or_default(),
        });
    }

    fn warn(&self, text: &str) {
        let time = self.world.clock.iso();
        let entry =
            object! {"timestamp": time, "level": "warn", "pid": process::id(), "message": text};
        // The warning goes two other ways if the log cannot be written.
        let _ = fs::create_dir_all(self.log().with_file_name(""))
            .and_then(|()| append_line(&self.log(), &json::to_string(&entry)));
        say(text);
        (self.notify)(text);
    }
}
