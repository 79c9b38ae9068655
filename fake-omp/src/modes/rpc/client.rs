//! The client, as the rest of the mode and the main agent speak to it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;
use tokio::sync::oneshot;

use super::events::Events;
use super::frame::Frame;
use super::results::Results;
use super::transport::Limits;
use crate::engine::{Asked, Call, Decision, Frontend, Outcome, Pending, Progress};
use crate::event::Event;
use crate::exit::Exit;
use crate::json::{Object, object};
use crate::wire::Writer;
use crate::world::World;

pub(super) struct Client {
    world: Rc<World>,
    pub(super) writer: Writer,
    pub(super) limits: Rc<Limits>,
    pub(super) events: Events,
    pub(super) results: Results,
    /// The names of the tools that it provides.
    pub(super) tools: RefCell<Vec<String>>,
    /// The URI schemes that it serves.
    pub(super) schemes: RefCell<Vec<String>>,
    /// The dialogs that wait for an answer, by request id.
    dialogs: RefCell<HashMap<String, oneshot::Sender<Object>>>,
}

impl Client {
    pub(super) fn new(world: &Rc<World>) -> Result<Self, Exit> {
        let limits = Rc::new(Limits::default());
        Ok(Self {
            world: Rc::clone(world),
            writer: Writer::new(&world.fault, Rc::clone(&limits) as _)?,
            limits,
            events: Events::default(),
            results: Results::default(),
            tools: RefCell::default(),
            schemes: RefCell::default(),
            dialogs: RefCell::default(),
        })
    }

    pub(super) fn send(&self, frame: &impl Serialize) {
        self.world.clock.count_event();
        self.writer.send(frame);
    }

    /// Sends an `extension_ui_request`, and returns its id.
    fn ui(&self, request: &Object) -> String {
        let id = self.world.clock.short_id() + &self.world.clock.short_id();
        if !self.world.args.no_ui {
            self.send(&Frame::ExtensionUiRequest { id: &id, request });
        }
        id
    }

    pub(super) fn notify(&self, message: &str, level: &str) {
        self.ui(&object! {"method": "notify", "message": message, "notifyType": level});
    }

    /// An extension that ships with omp clears its widget at each session event and `agent_end`.
    pub(super) fn clear_widget(&self) {
        self.ui(&object! {"method": "setWidget", "widgetKey": "autoresearch"});
    }

    /// Opens a dialog, and waits for the fields of its `extension_ui_response`.
    pub(super) async fn ask(&self, dialog: &Object) -> Object {
        if self.world.args.no_ui {
            return Object::default();
        }
        let (sender, answer) = oneshot::channel();
        let id = self.ui(dialog);
        self.dialogs.borrow_mut().insert(id, sender);
        answer.await.unwrap_or_default()
    }

    pub(super) fn answered(&self, id: &str, answer: Object) {
        if let Some(dialog) = self.dialogs.borrow_mut().remove(id) {
            // Whoever asked may have been aborted since.
            let _ = dialog.send(answer);
        }
    }
}

impl Frontend for Client {
    fn event(&self, event: Event<'_>) {
        if let Event::AgentEnd { .. } = event {
            self.clear_widget();
        }
        if let Some(frame) = self.events.frame(&self.world.release, event) {
            self.send(&frame);
        }
        self.results.observe(event);
    }

    fn waits_for(&self, _: Pending) -> bool {
        true
    }

    fn approve<'a>(&'a self, call: &'a Call) -> Asked<'a, Decision> {
        if self.world.args.no_ui {
            return None;
        }
        let what = format!("the dialog that asks for approval of `{}`", call.name);
        Some(Box::pin(self.world.refuse(what)))
    }

    fn has_host_tool(&self, name: &str) -> bool {
        self.tools.borrow().iter().any(|tool| tool == name)
    }

    fn host_tool<'a>(&'a self, call: &'a Call, _: Progress<'a>) -> Asked<'a, Outcome> {
        let scheme = call.args["path"]
            .as_str()
            .and_then(|path| path.split_once("://"));
        let what = match scheme {
            _ if self.tools.borrow().contains(&call.name) => {
                format!("the host tool `{}`", call.name)
            }
            Some((scheme, _)) if self.schemes.borrow().iter().any(|served| served == scheme) => {
                format!("the host's URI scheme `{scheme}`")
            }
            _ => return None,
        };
        Some(Box::pin(self.world.refuse(format!("a call of {what}"))))
    }
}
