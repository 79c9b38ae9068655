//! The frontend of the main agent, through which the rest of the mode also writes.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use super::events::Events;
use super::frame::Frame;
use super::host_tools::{self, HostTools};
use super::host_uris::HostUris;
use super::questions::{Question, Questions, Subject};
use super::results::Results;
use super::transport::Limits;
use crate::omp::engine::tools::{WRITE, approval_reason};
use crate::omp::engine::{Asked, Call, DIALOG_ABANDONED, Frontend, Host, OnUpdate, Outcome};
use crate::omp::event::Event;
use crate::omp::wire::{FrameMode, FrameWriter};
use crate::omp::world::{Thrown, World};
use crate::shared::exit::EarlyExit;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::ASKS_AFTER_START;

/// The one answer to the approval dialog that lets the call run.
const APPROVE: &str = "Approve";

pub(super) struct RpcClient {
    pub(super) world: Rc<World>,
    pub(super) writer: FrameWriter,
    pub(super) limits: Rc<Limits>,
    pub(super) events: Events,
    pub(super) results: Results,
    pub(super) tools: HostTools,
    pub(super) uris: HostUris,
    pub(super) questions: Questions,
    /// While this is set, an `agent_end` is put in it and not sent.
    pub(super) held_end: RefCell<Option<Json>>,
}

impl RpcClient {
    pub(super) fn new(world: &Rc<World>) -> Result<Self, EarlyExit> {
        let limits = Rc::new(Limits::default());
        let shared = Rc::clone(&limits);
        let encoder = Box::new(move |frame| shared.lines(frame));
        Ok(Self {
            world: Rc::clone(world),
            writer: FrameWriter::new(&world.fault, FrameMode::Rpc, encoder)?,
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

impl Frontend for RpcClient {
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

    fn approve<'a>(&'a self, call: &'a Call) -> Asked<'a, Result<bool, Thrown>> {
        if self.world.args.no_ui {
            return None;
        }
        let ask = || Question::send(self, Subject::Dialog, approval_dialog(&self.world, call));
        let asked = (!self.world.release.has(ASKS_AFTER_START)).then(ask);
        Some(Box::pin(async move {
            let answer = asked.unwrap_or_else(ask).answer().await;
            let answer = answer.ok_or(DIALOG_ABANDONED)?;
            Ok(answer["value"] == APPROVE && !answer["cancelled"].is_true())
        }))
    }

    fn abort_error(&self, call: &Call) -> Option<Thrown> {
        let name = self.tools.device(call).unwrap_or(&call.name);
        if self.tools.has(name) {
            return Some(format!("Host tool \"{name}\" was aborted"));
        }
        Some(self.uris.access(call)?.aborted())
    }

    fn host(&self) -> Option<&dyn Host> {
        Some(self)
    }
}

impl Host for RpcClient {
    fn has_tool(&self, name: &str) -> bool {
        self.tools.has(name)
    }

    fn schema_of(&self, tool: &str) -> Option<Json> {
        self.tools.schema_of(tool)
    }

    fn open_dialog(&self, dialog: Object) -> LocalBoxFuture<'_, Option<Object>> {
        let mut question = Question::send(self, Subject::Dialog, dialog);
        question.is_closable = true;
        Box::pin(async move { question.answer().await })
    }

    fn schemes(&self) -> Vec<String> {
        self.uris.names()
    }

    fn tool_notice(&self) -> Option<Object> {
        self.tools.notice(&self.world)
    }

    fn carry_out<'a>(
        &'a self,
        call: &'a Call,
        numbers_lines: bool,
        on_update: OnUpdate<'a>,
    ) -> Asked<'a, Outcome> {
        if self.tools.has(&call.name) {
            return Some(host_tools::call(self, call, on_update).boxed_local());
        } else if let Some(name) = self.tools.device(call) {
            return Some(host_tools::call_device(self, call, name, on_update).boxed_local());
        }
        Some(
            self.uris
                .access(call)?
                .run(self, numbers_lines, on_update)
                .boxed_local(),
        )
    }

    fn is_asked_before_start(&self, call: &Call) -> bool {
        let is_early = call.name == WRITE.name || !self.world.release.has(ASKS_AFTER_START);
        self.tools.has(&call.name) || is_early && self.uris.access(call).is_some()
    }

    fn attempt_ended(&self) {
        self.clear_widget();
    }
}

fn approval_dialog(world: &World, call: &Call) -> Object {
    let mut lines = vec![format!("Allow tool: {}", call.name)];
    lines.extend(approval_reason(world, call).map(|it| format!("Reason: {it}")));
    lines.extend((call.spec.dialog)(&call.args).into_iter().flatten());
    object! {"method": "select", "title": lines.join("\n"), "options": vec![APPROVE, "Deny"]}
}
