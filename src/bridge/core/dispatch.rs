//! Leads each request, and each reply from omp, to the code of its method.
//!
//! The copy of the registry may be behind omp. When the host finds that a call no longer fits, it
//! brings the copy up to date and the request is decided again from the top, so each order of
//! checks is written once.

use ompkit_protocol::bridge::{Capability, DefinitionSource, ErrorCode, PROTOCOL, Refusal, limits};
use ompkit_protocol::link::{Op, Outcome};
use serde_json::{Value, json};

use super::clients::take_id;
use super::request::{Checked, Method, Next, Request, Wait, refuse};
use super::{Core, Frames, Ticket};

/// How often a request is decided again before it is given up as `busy`.
const RETRIES: u8 = 4;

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

    pub(super) fn decide(&mut self, request: &mut Request) -> Checked {
        // omp may have a session whose news is still on the link. The probe comes back behind it.
        if let Method::Hello | Method::Capabilities | Method::Features = request.method
            && !request.probed
        {
            return Ok(Next::Wait(Wait::Call(Op::Probe)));
        }
        self.check_session(request)?;
        match request.method {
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

    pub(super) fn call_ended(&mut self, mut request: Request, outcome: Outcome) {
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
            (Op::Release { target } | Op::ReleaseLive { target }, outcome) => {
                self.released(&request, &target, outcome)
            }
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
}
