//! `agents.list`, and restoring the children that exist only on disk.
//!
//! The sidecar reads the directory itself, and troubles omp only for a transcript left from before.

use std::io;
use std::time::{Instant, SystemTime};

use ompkit_protocol::bridge::{
    Capability, DiscoveryReason as Why, DiscoveryStatus as Status, ErrorCode, State, limits,
};
use ompkit_protocol::link::{Op, Outcome};
use serde::Serialize;
use serde_json::Value;

use super::registry::ListedAgent;
use super::request::{Checked, Next, Request, Wait, refuse};
use super::{Core, Ticket};

/// A transcript's size and time of change.
pub(in crate::bridge) type Stamp = (u64, Option<SystemTime>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::bridge) struct Transcript {
    pub(in crate::bridge) id: String,
    pub(in crate::bridge) stamp: Stamp,
    /// The time of change on the core's clock, never later than the truth.
    pub(in crate::bridge) written: Option<Instant>,
}

#[derive(Serialize)]
struct Listing<'a> {
    agents: Vec<&'a ListedAgent>,
    discovery: Report<'a>,
}

#[derive(Serialize)]
struct Report<'a> {
    status: Status,
    reason: Option<Why>,
    detail: &'a str,
    restored: Vec<&'a str>,
    pending: Vec<&'a str>,
}

impl<'a> Report<'a> {
    fn new(status: Status, reason: Option<Why>, detail: &'a str) -> Self {
        Self {
            status,
            reason,
            detail,
            restored: Vec::new(),
            pending: Vec::new(),
        }
    }
}

fn ids<'a>(transcripts: impl IntoIterator<Item = &'a Transcript>) -> Vec<&'a str> {
    transcripts
        .into_iter()
        .map(|transcript| transcript.id.as_str())
        .collect()
}

impl Core {
    pub(super) fn list(&self, request: &mut Request) -> Checked {
        request.need(&self.hooks.capability(Capability::List))?;
        let capability = self.hooks.capability(Capability::ListPersisted);
        let listing =
            |status, reason, detail| Ok(self.listing(request, Report::new(status, reason, detail)));
        match request.params["persisted"] {
            Value::Null => {}
            Value::Bool(true) => request.need(&capability)?,
            Value::Bool(false) => return listing(Status::NotRequested, None, "persisted is false"),
            _ => {
                return Err(refuse(
                    ErrorCode::BadRequest,
                    "params.persisted must be true or false",
                ));
            }
        }
        let on = capability.is_on();
        let off = || listing(Status::NotRequested, None, "agents.list.persisted is off");
        let Some(directory) = self.registry.directory() else {
            return if on {
                listing(Status::None, Some(Why::NoRoot), "the session has no file")
            } else {
                off()
            };
        };
        let Some(pending) = &request.pending else {
            return Ok(Next::Wait(Wait::Scan(directory.to_owned())));
        };
        let (spawning, left): (Vec<_>, Vec<_>) = pending
            .iter()
            .filter(|found| self.declined.get(&found.id) != Some(&found.stamp))
            .partition(|found| self.is_spawning(found));
        match (on, !left.is_empty()) {
            (true, true) => Ok(Next::Wait(Wait::Call(Op::Lookup))),
            // The tool may be back.
            (false, true) if !request.probed => Ok(Next::Wait(Wait::Call(Op::Probe))),
            (false, _) => off(),
            (true, false) if pending.is_empty() => {
                listing(Status::None, None, "every transcript is registered")
            }
            (true, false) => {
                let (reason, detail) = match spawning[..] {
                    [] => (
                        Why::PreviouslyDeclined,
                        "omp declined these transcripts, and they have not changed",
                    ),
                    _ => (
                        Why::HostDeclined,
                        "omp has just written a transcript, and not registered its child",
                    ),
                };
                let report = Report::new(Status::Skipped, Some(reason), detail);
                Ok(self.listing(
                    request,
                    Report {
                        pending: ids(pending),
                        ..report
                    },
                ))
            }
        }
    }

    /// omp writes a stub, and registers the child a moment later. A lookup would decline the stub,
    /// and would wait for omp just when a burst of spawns has stalled it.
    fn is_spawning(&self, found: &Transcript) -> bool {
        found.written.is_some_and(|written| {
            written > self.adopted && self.now.duration_since(written) < limits::CALL_TIME
        })
    }

    /// Takes every transcript under the directory of an [`Output::Scan`](super::Output::Scan).
    /// Gives the client whose frames can be served again.
    pub(in crate::bridge) fn handle_scan(
        &mut self,
        ticket: Ticket,
        found: io::Result<Vec<Transcript>>,
        now: Instant,
    ) -> Option<Ticket> {
        self.now = now;
        let mut request = self.take_waiting(ticket)?;
        let client = request.client;
        if let Some(client) = self.clients.get_mut(&client) {
            client.paused = false;
        }
        let next = match found {
            Ok(mut found) => {
                found.retain(|transcript| self.registry.get(&transcript.id).is_none());
                found.sort_unstable_by(|a, b| a.id.cmp(&b.id));
                found.dedup_by(|a, b| a.id == b.id);
                request.pending = Some(found);
                Next::Again
            }
            Err(error) => self.check_session(&request).err().unwrap_or_else(|| {
                let detail = format!("the session's directory cannot be read: {}", error.kind());
                self.listing(
                    &request,
                    Report::new(Status::Inconclusive, Some(Why::LookupFailed), &detail),
                )
            }),
        };
        self.proceed(request, next);
        Some(client)
    }

    pub(super) fn looked_up(&mut self, request: &mut Request, outcome: Outcome) -> Checked {
        self.check_session(request)?;
        let gone = matches!(outcome, Outcome::Unavailable { .. });
        let (latched, error) = match outcome {
            Outcome::LookedUp { latched, error } => (latched, error),
            Outcome::Failed { message } => (false, Some(message)),
            _ => (false, None),
        };
        let before = request.pending.take().unwrap_or_default();
        let pending: Vec<&Transcript> = before
            .iter()
            .filter(|found| self.registry.get(&found.id).is_none())
            .collect();
        // omp writes a stub just before it registers a spawn. That child was not restored.
        let restored = ids(before.iter().filter(|found| {
            self.registry
                .get(&found.id)
                .is_some_and(|entry| !entry.live && entry.state != State::Running)
        }));
        let error = error.map(|text| format!("the lookup threw: {}", self.registry.redact(&text)));
        let report = match (latched || !restored.is_empty(), &error) {
            _ if gone => Report::new(
                Status::Unavailable,
                Some(Why::CapabilityUnavailable),
                "omp's read tool has gone",
            ),
            (false, Some(error)) => {
                Report::new(Status::Inconclusive, Some(Why::LookupFailed), error)
            }
            (false, None) => Report::new(
                Status::Inconclusive,
                Some(Why::NoScanEvidence),
                "the lookup left no sign of a scan",
            ),
            (true, _) if pending.is_empty() => Report::new(
                Status::Complete,
                None,
                "omp scanned, and nothing is pending",
            ),
            (true, _) => {
                self.declined = pending
                    .iter()
                    .map(|found| (found.id.clone(), found.stamp))
                    .collect();
                Report::new(
                    Status::Skipped,
                    Some(Why::HostDeclined),
                    "omp scanned, and left these transcripts unregistered",
                )
            }
        };
        Ok(self.listing(
            request,
            Report {
                restored,
                pending: ids(pending),
                ..report
            },
        ))
    }

    fn listing(&self, request: &Request, discovery: Report) -> Next {
        request.answer(Listing {
            agents: self.registry.list(),
            discovery,
        })
    }
}
