//! Where an agent's work goes: messages to its session, and events to its frontend.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Frontend;
use crate::omp::event::Event;
use crate::omp::message::Message;
use crate::omp::session::{Record, Session};
use crate::omp::world::World;
use crate::shared::json::{Object, object};
use crate::shared::scenario::Abilities;

/// Shared by the parts of one agent.
pub(super) struct Outlet {
    pub(super) world: Rc<World>,
    pub(super) session: Rc<RefCell<Session>>,
    pub(super) frontend: Rc<dyn Frontend>,
    /// Those of the model that the agent asks now.
    pub(super) abilities: RefCell<Abilities>,
    is_muted: Cell<bool>,
}

impl Outlet {
    pub(super) fn new(world: &Rc<World>, session: Session, frontend: Rc<dyn Frontend>) -> Rc<Self> {
        Rc::new(Self {
            world: Rc::clone(world),
            session: Rc::new(session.into()),
            frontend,
            abilities: RefCell::default(),
            is_muted: Cell::new(false),
        })
    }

    /// From now on no event is reported and no message is saved.
    pub(super) fn mute(&self) {
        self.is_muted.set(true);
    }

    pub(super) fn is_muted(&self) -> bool {
        self.is_muted.get()
    }

    pub(super) fn emit(&self, event: Event<'_>) {
        self.world.clock.count_event();
        if !self.is_muted() {
            self.frontend.event(event);
        }
    }

    /// Saves and reports a message that arrives whole.
    pub(super) fn announce(&self, message: &Message) {
        self.emit(Event::MessageStart { message });
        self.record(message);
        self.emit(Event::MessageEnd { message });
    }

    pub(super) fn record(&self, message: &Message) {
        if !self.is_muted() {
            self.session.borrow_mut().add(&self.world, message);
        }
    }

    /// Adds an entry that is no message to the transcript.
    pub(super) fn append(&self, record: &Record<'_>) {
        self.session.borrow_mut().append(&self.world, record);
    }

    /// A notice to the model that the user is not shown.
    pub(super) fn notice(&self, kind: &str, content: String, details: Option<Object>) -> Message {
        let notice = object! {
            "role": "custom",
            "customType": kind,
            "content": content,
            "display": false,
            "details": details,
            "attribution": "agent",
            "timestamp": self.world.clock.peek_ms(),
        };
        Message::Other(notice.into())
    }

    pub(super) fn has_host_tool(&self, name: &str) -> bool {
        self.frontend.host().is_some_and(|host| host.has_tool(name))
    }

    pub(super) fn has_job_manager(&self) -> bool {
        self.frontend.editor().is_none_or(|it| it.has_job_manager())
    }

    /// Whether the process exits as soon as the present prompt returns.
    pub(super) fn exits_after_prompt(&self) -> bool {
        self.frontend.printing().is_some_and(|it| it.is_last_prompt)
    }
}
