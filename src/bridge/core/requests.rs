//! The life of a request: decide, perhaps wait, and answer exactly once.
//!
//! The copy of the registry may be behind omp. When the host finds that a call no longer fits, it
//! brings the copy up to date and the request is decided again from the top, so each order of
//! checks is written once.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use ompkit_protocol::bridge::{
    Capability, DefinitionSource, ErrorCode, PROTOCOL, Reason, Refusal, limits,
};
use ompkit_protocol::link::{Op, Outcome, Target, ToHost};
use serde::Serialize;
use serde_json::{Value, json};

use super::capabilities::Verdict;
use super::clients::take_id;
use super::control::Claim;
use super::{Core, Frames, Output, Ticket, Transcript};

/// How often a request is decided again before it is given up as `busy`.
const RETRIES: u8 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Hello,
    Capabilities,
    Features,
    Definitions,
    List,
    Steer,
    FollowUp,
    Turn,
    Kill,
    Output,
    Usage,
}

impl Method {
    /// `hello` is not here: it is no method once it has succeeded.
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "capabilities.get" => Self::Capabilities,
            "features.get" => Self::Features,
            "definitions.list" => Self::Definitions,
            "agents.list" => Self::List,
            "agents.steer" => Self::Steer,
            "agents.followUp" => Self::FollowUp,
            "agents.turn" => Self::Turn,
            "agents.kill" => Self::Kill,
            "agents.output" => Self::Output,
            "agents.usage" => Self::Usage,
            _ => return None,
        })
    }
}

/// What a request waits for.
#[derive(Debug)]
pub(super) enum Wait {
    Call(Op),
    /// A child's session.
    Attach,
    Scan(PathBuf),
}

/// What comes next for a request. It is the error of a check too, so that `?` ends the checks.
pub(super) enum Next {
    Answer(Frames),
    Refuse(Refusal),
    Wait(Wait),
    /// Decide again.
    Again,
}

pub(super) type Checked<T = Next> = Result<T, Next>;

pub(super) fn refuse(code: ErrorCode, message: impl Into<String>) -> Next {
    Next::Refuse(Refusal::new(code, message))
}

pub(super) struct Request {
    pub(super) client: Ticket,
    id: Value,
    pub(super) method: Method,
    pub(super) params: Value,
    /// The session that it named. `hello` names none.
    session: Option<Rc<str>>,
    wait: Option<Wait>,
    deadline: Option<Instant>,
    attach_deadline: Option<Instant>,
    retries: u8,
    /// The hooks have been probed since it came.
    pub(super) probed: bool,
    /// The entry that `agentId` named at first. It never passes to a later holder of that id.
    pub(super) target: Option<Target>,
    pub(super) claim: Option<Claim>,
    /// The definition of a turn, once omp has confirmed it.
    pub(super) definition: Option<String>,
    /// What the scan of the disk found unregistered.
    pub(super) pending: Option<Vec<Transcript>>,
}

impl Request {
    pub(super) fn hello(client: Ticket, id: Value) -> Self {
        Self {
            client,
            id,
            method: Method::Hello,
            params: Value::Null,
            session: None,
            wait: None,
            deadline: None,
            attach_deadline: None,
            retries: 0,
            probed: false,
            target: None,
            claim: None,
            definition: None,
            pending: None,
        }
    }

    pub(super) fn answer(&self, result: impl Serialize) -> Next {
        Next::Answer(Frames::response(&self.id, Ok(result)))
    }

    /// A parameter that must be a non-empty string of at most `limit` bytes.
    pub(super) fn string(&self, name: &str, limit: usize) -> Checked<&str> {
        match self.params[name].as_str() {
            None | Some("") => Err(refuse(
                ErrorCode::BadRequest,
                format!("params.{name} must be a non-empty string"),
            )),
            Some(text) if text.len() > limit => Err(refuse(
                ErrorCode::BadRequest,
                format!("params.{name} is longer than the limit of {limit} bytes"),
            )),
            Some(text) => Ok(text),
        }
    }

    /// Passes if the capability is on. One that is off is probed first, for it may be back.
    pub(super) fn need(&self, verdict: &Verdict) -> Checked<()> {
        match verdict.refusal() {
            None => Ok(()),
            Some(refusal) if self.probed || verdict.reason == Some(Reason::RuntimeFailure) => {
                Err(Next::Refuse(refusal))
            }
            Some(_) => Err(Next::Wait(Wait::Call(Op::Probe))),
        }
    }
}

impl Core {
    /// Takes a frame from a client that has said `hello`.
    pub(super) fn accept(&mut self, client: Ticket, mut frame: Value) {
        let id = take_id(&mut frame);
        let Some(name) = frame["method"].as_str() else {
            return self.refuse(
                client,
                &id,
                ErrorCode::BadRequest,
                "method must be a string",
            );
        };
        let session = frame["sessionId"].as_str().unwrap_or_default();
        if let Some(refusal) = self.session_fault(Some(session)) {
            return self.send(client, Frames::refusal(&id, &refusal));
        }
        let Some(method) = Method::named(name) else {
            return self.refuse(
                client,
                &id,
                ErrorCode::UnknownMethod,
                "the bridge has no such method",
            );
        };
        if self
            .clients
            .get(&client)
            .is_some_and(|client| client.in_flight >= limits::IN_FLIGHT)
        {
            let message = format!(
                "{} requests of this connection are unanswered; wait for one",
                limits::IN_FLIGHT
            );
            return self.refuse(client, &id, ErrorCode::Busy, message);
        }
        let params = frame["params"].take();
        self.start(Request {
            method,
            params,
            session: self.session.clone(),
            ..Request::hello(client, id)
        });
    }

    pub(super) fn start(&mut self, request: Request) {
        if let Some(client) = self.clients.get_mut(&request.client) {
            client.in_flight += 1;
        }
        self.proceed(request, Next::Again);
    }

    fn session_fault(&self, named: Option<&str>) -> Option<Refusal> {
        match (self.session.as_deref(), named) {
            (None, _) => Some(Refusal::new(
                ErrorCode::NotReady,
                "omp has no top-level session now; try again shortly",
            )),
            (Some(current), Some(named)) if current != named => Some(Refusal::new(
                ErrorCode::StaleSession,
                "sessionId is not the current session; connect again and say hello to learn it",
            )),
            _ => None,
        }
    }

    pub(super) fn check_session(&self, request: &Request) -> Checked<()> {
        self.session_fault(request.session.as_deref())
            .map_or(Ok(()), |refusal| Err(Next::Refuse(refusal)))
    }

    fn decide(&mut self, request: &mut Request) -> Checked {
        self.check_session(request)?;
        match request.method {
            Method::Hello | Method::Capabilities | Method::Features if !request.probed => {
                Ok(Next::Wait(Wait::Call(Op::Probe)))
            }
            Method::Hello => Ok(request.answer(json!({
                "protocol": PROTOCOL,
                "sessionId": self.session,
                "pid": self.init.as_ref().map(|init| init.pid),
                "capabilities": self.hooks.capabilities(),
            }))),
            Method::Capabilities => {
                Ok(request.answer(json!({ "capabilities": self.hooks.capabilities() })))
            }
            Method::Features => Ok(request.answer(json!({ "features": self.hooks.features() }))),
            Method::Definitions => {
                request.need(&self.hooks.capability(Capability::Definitions))?;
                Ok(Next::Wait(Wait::Call(Op::Definitions)))
            }
            Method::List => self.list(request),
            Method::Steer | Method::FollowUp => self.message(request),
            Method::Turn => self.turn(request),
            Method::Kill => self.kill(request),
            Method::Output | Method::Usage => self.read_child(request),
        }
    }

    pub(super) fn host_replied(&mut self, call: Ticket, outcome: Outcome) {
        // A reply that comes after its deadline finds nobody.
        let is_call = self
            .waiting
            .get(&call)
            .is_some_and(|request| matches!(request.wait, Some(Wait::Call(_))));
        if is_call && let Some(request) = self.take_waiting(call) {
            self.call_ended(request, outcome);
        }
    }

    fn call_ended(&mut self, mut request: Request, outcome: Outcome) {
        let Some(Wait::Call(op)) = request.wait.take() else {
            return self.proceed(request, Next::Again);
        };
        if let Outcome::Probed { probe } | Outcome::Unavailable { probe } = outcome {
            self.set_probe(probe);
            request.probed = true;
        }
        let next = match (op, outcome) {
            // If the probe itself failed, the last one stands.
            (Op::Probe, _) => {
                request.probed = true;
                Next::Again
            }
            (Op::Lookup, outcome) => self
                .looked_up(&mut request, outcome)
                .unwrap_or_else(|stop| stop),
            (_, Outcome::Moved | Outcome::Unavailable { .. }) => self.retry(&mut request),
            (Op::Definitions, Outcome::Definitions { definitions })
                if request.method == Method::Turn =>
            {
                self.found_definitions(&mut request, &definitions)
                    .unwrap_or_else(|stop| stop)
            }
            (Op::Definitions, Outcome::Definitions { definitions }) => {
                let rows = definitions.iter().map(|found| {
                    let source = DefinitionSource::from_word(&found.source).unwrap_or(DefinitionSource::Unknown);
                    json!({ "name": found.name, "description": found.description, "source": source })
                });
                request.answer(json!({ "definitions": rows.collect::<Value>() }))
            }
            (Op::Steer { .. } | Op::FollowUp { .. }, Outcome::Done) => {
                request.answer(json!({ "queued": true }))
            }
            (Op::Turn { target, .. }, outcome) => self.turned(&request, &target, outcome),
            (Op::KillLive { target }, Outcome::Done) => self.killed_live(&mut request, &target),
            (Op::Release { target }, outcome) => self.released(&request, &target, outcome),
            (
                Op::Messages { offset, limit, .. },
                Outcome::Messages {
                    total,
                    mut messages,
                },
            ) => {
                messages.truncate(limit as usize);
                request.answer(self.page(offset, total, &messages))
            }
            (Op::Usage { .. }, Outcome::Usage { usage }) => request.answer(usage),
            (_, outcome) => self.host_failure(outcome),
        };
        self.proceed(request, next);
    }

    pub(super) fn retry(&self, request: &mut Request) -> Next {
        request.retries += 1;
        if request.retries > RETRIES {
            return refuse(
                ErrorCode::Busy,
                "omp keeps changing under this request; try again",
            );
        }
        Next::Again
    }

    pub(super) fn host_failure(&self, outcome: Outcome) -> Next {
        match outcome {
            Outcome::Failed { message } => refuse(
                ErrorCode::Internal,
                format!("omp failed: {}", self.registry.redact(&message)),
            ),
            _ => refuse(
                ErrorCode::Internal,
                "the extension answered another question",
            ),
        }
    }

    pub(super) fn request_expired(&mut self, request: Request) {
        if matches!(request.wait, Some(Wait::Attach)) {
            return self.proceed(
                request,
                refuse(ErrorCode::Busy, "the child is still starting; try again"),
            );
        }
        let message = format!(
            "no answer came within {} s, and it may yet act",
            limits::CALL_TIME.as_secs()
        );
        match request.wait {
            // Slowness is no sign that the hook misbehaves.
            Some(Wait::Call(Op::Release { .. })) => {
                self.proceed(request, self.host_failure(Outcome::Failed { message }))
            }
            _ => self.call_ended(request, Outcome::Failed { message }),
        }
    }

    /// The registry changed, so a child may have got its session.
    pub(super) fn retry_attaching(&mut self) {
        for ticket in std::mem::take(&mut self.attaching) {
            if let Some(request) = self.take_waiting(ticket) {
                self.proceed(request, Next::Again);
            }
        }
    }

    pub(super) fn take_waiting(&mut self, ticket: Ticket) -> Option<Request> {
        let mut request = self.waiting.remove(&ticket)?;
        if let Some(deadline) = request.deadline.take() {
            self.deadlines.remove(&(deadline, ticket));
        }
        Some(request)
    }

    /// The one place where a request is put to wait or answered.
    pub(super) fn proceed(&mut self, mut request: Request, mut next: Next) {
        let (frames, good) = loop {
            match next {
                Next::Again => next = self.decide(&mut request).unwrap_or_else(|stop| stop),
                Next::Wait(wait) => return self.suspend(request, wait),
                Next::Answer(frames) => break (frames, true),
                Next::Refuse(refusal) => break (Frames::refusal(&request.id, &refusal), false),
            }
        };
        self.claims.release(request.claim);
        self.send(request.client, frames);
        if request.method == Method::Hello {
            self.hello_answered(request.client, good);
        }
        if let Some(client) = self.clients.get_mut(&request.client) {
            client.in_flight -= 1;
        }
        self.close_if_done(request.client);
    }

    fn suspend(&mut self, mut request: Request, wait: Wait) {
        let ticket = self.ticket();
        request.deadline = match &wait {
            Wait::Call(op) => {
                let session_id = self.session.as_deref().unwrap_or_default().to_owned();
                self.outputs.push_back(Output::Host(ToHost::Call {
                    call: ticket,
                    session_id,
                    op: op.clone(),
                }));
                match op {
                    Op::Turn { .. } => None,
                    Op::Probe => Some(self.now + limits::PROBE_TIME),
                    _ => Some(self.now + limits::CALL_TIME),
                }
            }
            Wait::Attach => {
                self.attaching.push(ticket);
                Some(
                    *request
                        .attach_deadline
                        .get_or_insert(self.now + limits::ATTACH_TIME),
                )
            }
            Wait::Scan(directory) => {
                // One scan a client at a time, so that a flood of listings holds up nobody else's.
                if let Some(client) = self.clients.get_mut(&request.client) {
                    client.paused = true;
                }
                self.outputs
                    .push_back(Output::Scan(ticket, directory.clone()));
                None
            }
        };
        self.deadlines
            .extend(request.deadline.map(|deadline| (deadline, ticket)));
        request.wait = Some(wait);
        self.waiting.insert(ticket, request);
    }
}
