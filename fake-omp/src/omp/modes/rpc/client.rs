//! The client, as the rest of the mode and the main agent speak to it.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::FutureExt;
use serde::Serialize;

use super::approval::{self, APPROVE};
use super::events::Events;
use super::frame::Frame;
use super::host_tools::{self, HostTools};
use super::host_uris::HostUris;
use super::questions::{Question, Questions, Subject};
use super::results::Results;
use super::transport::Limits;
use crate::omp::engine::{Asked, Call, Decision, Frontend, Outcome, Pending, Progress};
use crate::omp::event::Event;
use crate::omp::wire::Writer;
use crate::omp::world::{Thrown, World};
use crate::shared::exit::Exit;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::ASKS_AFTER_START;

pub(super) struct Client {
    pub(super) world: Rc<World>,
    pub(super) writer: Writer,
    pub(super) limits: Rc<Limits>,
    pub(super) events: Events,
    pub(super) results: Results,
    pub(super) tools: HostTools,
    pub(super) uris: HostUris,
    pub(super) questions: Questions,
    /// While this is set, an `agent_end` is put in it and not sent.
    pub(super) held_end: RefCell<Option<Json>>,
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
            tools: HostTools::default(),
            uris: HostUris::default(),
            questions: Questions::default(),
            held_end: RefCell::default(),
        })
    }

    pub(super) fn send(&self, frame: &impl Serialize) {
        self.world.clock.count_event();
        self.writer.send(frame);
    }

    /// An id for a request of omp's.
    pub(super) fn new_id(&self) -> String {
        self.world.clock.short_id() + &self.world.clock.short_id()
    }

    /// Sends an `extension_ui_request` that needs no answer.
    fn ui(&self, request: &Object) {
        let id = &self.new_id();
        if !self.world.args.no_ui {
            self.send(&Frame::ExtensionUiRequest { id, request });
        }
    }

    pub(super) fn notify(&self, message: &str, level: &str) {
        self.ui(&object! {"method": "notify", "message": message, "notifyType": level});
    }

    /// An extension that ships with omp clears its widget at each session event and `agent_end`.
    pub(super) fn clear_widget(&self) {
        self.ui(&object! {"method": "setWidget", "widgetKey": "autoresearch"});
    }

    /// Opens a dialog, and waits for its `extension_ui_response`. None if stdin ends first.
    pub(super) async fn ask(&self, dialog: Object) -> Option<Object> {
        if self.world.args.no_ui {
            return Some(Object::default());
        }
        Question::send(self, Subject::Dialog, dialog).answer().await
    }
}

impl Frontend for Client {
    fn event(&self, event: Event<'_>) {
        if let Event::AgentEnd { .. } = event {
            self.clear_widget();
            if let Some(held) = self.held_end.borrow_mut().as_mut() {
                return *held = Json::of(&event);
            }
        }
        if let Some(frame) = self.events.frame(&self.world.release, event) {
            self.send(&frame);
        }
        self.results.observe(event);
    }

    fn attempt_ended(&self) {
        self.clear_widget();
    }

    fn waits_for(&self, _: Pending) -> bool {
        true
    }

    fn approve<'a>(&'a self, call: &'a Call) -> Asked<'a, Decision> {
        if self.world.args.no_ui {
            return None;
        }
        let ask = || Question::send(self, Subject::Dialog, approval::dialog(call));
        let asked = (!self.world.release.has(ASKS_AFTER_START)).then(ask);
        Some(Box::pin(async move {
            match asked.unwrap_or_else(ask).answer().await {
                Some(it) if it["value"] == APPROVE && !it["cancelled"].is_true() => {
                    Decision::Approved
                }
                _ => Decision::Denied,
            }
        }))
    }

    fn abort_waits_for_approval(&self) -> bool {
        true
    }

    fn asks_before_start(&self, call: &Call) -> bool {
        let is_early = call.name == "write" || !self.world.release.has(ASKS_AFTER_START);
        self.tools.has(&call.name) || is_early && self.uris.access(call).is_some()
    }

    fn aborted(&self, call: &Call) -> Option<Thrown> {
        match self.tools.has(&call.name) {
            true => Some(format!("Host tool \"{}\" was aborted", call.name)),
            false => Some(self.uris.access(call)?.aborted()),
        }
    }

    fn news(&self) -> Option<Object> {
        self.tools.news(&self.world)
    }

    fn has_host_tool(&self, name: &str) -> bool {
        self.tools.has(name)
    }

    fn host_schemes(&self) -> Vec<String> {
        self.uris.names()
    }

    fn host_tool<'a>(&'a self, call: &'a Call, progress: Progress<'a>) -> Asked<'a, Outcome> {
        match self.tools.has(&call.name) {
            true => Some(host_tools::call(self, call, progress).boxed_local()),
            false => Some(self.uris.access(call)?.run(self, progress).boxed_local()),
        }
    }
}
