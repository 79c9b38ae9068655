//! JSON-RPC in both directions: the client's requests that wait for omp, and omp's that wait for it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use tokio::sync::{oneshot, watch};

use super::frame::{Body, JsonRpcFrame, Method, Params};
use crate::omp::modes::scripts;
use crate::omp::wire::{FrameMode, FrameWriter, one_line};
use crate::omp::world::{Thrown, World};
use crate::shared::exit::{EarlyExit, not_modelled};
use crate::shared::host_script::Response;
use crate::shared::json::{Json, Object, object};

pub(super) const VERSION: &str = "2.0";

/// omp gives this code to every error but one, even to an unknown method or a missing parameter.
const INTERNAL_ERROR: i32 = -32603;

/// A request or a notification from the client.
#[derive(Clone, PartialEq)]
pub(super) struct ClientRequest {
    /// Undefined for a notification, which gets no response.
    pub(super) id: Json,
    pub(super) method: String,
    /// What the scenario says is wrong with its response.
    pub(super) script: Option<Response>,
}

pub(super) type MethodResult = Result<Object, MethodError>;

/// The result of one of omp's requests, or the message of its error.
pub(super) type ClientReply = LocalBoxFuture<'static, Result<Json, Thrown>>;

/// The `error` of a response.
#[derive(Serialize)]
pub(super) struct MethodError {
    pub(super) code: i32,
    pub(super) message: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Object>,
}

impl MethodError {
    pub(super) fn internal(message: &'static str) -> Self {
        Self {
            code: INTERNAL_ERROR,
            message,
            data: None,
        }
    }
}

impl From<Thrown> for MethodError {
    fn from(details: Thrown) -> Self {
        Self {
            data: Some(object! {"details": details}),
            ..Self::internal("Internal error")
        }
    }
}

pub(super) struct Connection {
    world: Rc<World>,
    pub(super) writer: FrameWriter,
    /// The client's requests that have no response yet.
    open: watch::Sender<Vec<ClientRequest>>,
    /// omp's own ids count from 0, whichever ids the client uses.
    next_id: Cell<u64>,
    asked: RefCell<HashMap<u64, oneshot::Sender<Result<Json, Thrown>>>>,
}

impl Connection {
    pub(super) fn new(world: &Rc<World>) -> Result<Self, EarlyExit> {
        Ok(Self {
            world: Rc::clone(world),
            // Unlike RPC mode, ACP has no limit on the length of a line.
            writer: FrameWriter::new(&world.fault, FrameMode::Acp, Box::new(one_line))?,
            open: watch::Sender::default(),
            next_id: Cell::new(0),
            asked: RefCell::default(),
        })
    }

    pub(super) fn accept(&self, request: &ClientRequest) {
        if !request.id.is_undefined() {
            self.open.send_modify(|open| open.push(request.clone()));
        }
    }

    /// Responds, unless that has been done or it is a notification.
    pub(super) fn respond(&self, request: &ClientRequest, answer: MethodResult) {
        let was_open = self.open.send_if_modified(|open| {
            let at = open.iter().position(|other| other == request);
            at.map(|at| open.remove(at)).is_some()
        });
        let (answer, copies) = match &request.script {
            _ if !was_open => return,
            Some(script) if script.never => return,
            Some(script) => {
                let answer = answer.map(|result| result.and(scripts::overlay(script)));
                (answer, 1 + usize::from(script.twice))
            }
            None => (answer, 1),
        };
        let (id, body) = (&request.id, answer.map_or_else(Body::Error, Body::Result));
        let frame = JsonRpcFrame { id, body };
        self.world.clock.count_event();
        (0..copies).for_each(|_| self.writer.respond(&request.method, &frame));
    }

    pub(super) async fn all_answered(&self) {
        let _ = self.open.subscribe().wait_for(Vec::is_empty).await;
    }

    pub(super) fn fail_all(&self, failure: impl Fn() -> MethodError) {
        let open = self.open.borrow().clone();
        for request in open {
            self.respond(&request, Err(failure()));
        }
    }

    /// A client that waits for a response may never read stderr.
    pub(super) fn fail_all_as_refused(&self) {
        let why = "fake-omp has met something that it does not model, and names it on stderr";
        self.fail_all(|| why.to_owned().into());
    }

    /// Fails every open request with the name of what is not modelled, and ends the process.
    pub(super) async fn refuse<T>(&self, what: &str) -> T {
        self.fail_all(|| EarlyExit::fake(not_modelled(what)).message.into());
        self.world.refuse(what).await
    }

    /// Sends a request, or with an undefined `id` a notification.
    pub(super) fn send(&self, id: &Json, session_id: &str, call: Method<'_>) {
        let mode = matches!(call, Method::Form { .. }).then_some("form");
        let (method, params) = (
            call.name(),
            Params {
                mode,
                session_id,
                call,
            },
        );
        let body = Body::Call { method, params };
        self.world.clock.count_event();
        self.writer.send(&JsonRpcFrame { id, body });
    }

    /// Sends a request at once.
    pub(super) fn ask(&self, session_id: &str, call: Method<'_>) -> ClientReply {
        let id = self.next_id.replace(self.next_id.get() + 1);
        let (sender, answer) = oneshot::channel();
        self.asked.borrow_mut().insert(id, sender);
        self.send(&id.into(), session_id, call);
        let closed = |_| Err("Connection closed".into());
        Box::pin(async move { answer.await.unwrap_or_else(closed) })
    }

    /// Takes a response from the client. One that omp does not wait for is ignored, as is one whose
    /// id has come back as a string.
    pub(super) fn answered(&self, response: &Json) {
        if let Some(id) = response["id"].as_u64()
            && let Some(asked) = self.asked.borrow_mut().remove(&id)
        {
            let _ = asked.send(match &response["error"] {
                Json::Undefined => Ok(response["result"].clone()),
                error => Err(error["message"].as_str().unwrap_or_default().into()),
            });
        }
    }
}

/// A field that omp reads. It checks no parameters, so JavaScript's own error is what a client gets.
pub(super) fn field<'a>(object: &'a Json, name: &str) -> Result<&'a Json, Thrown> {
    match object {
        Json::Undefined | Json::Null => Err(not_an_object(object, name)),
        _ => Ok(&object[name]),
    }
}

pub(super) fn not_an_object(value: &Json, evaluating: &str) -> Thrown {
    format!("{value} is not an object (evaluating '{evaluating}')")
}

/// A value as JavaScript puts it into a message.
pub(super) fn shown(value: &Json) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}
