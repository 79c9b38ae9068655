//! The life of a request: it waits for omp, a child or the disk, and is answered exactly once.

use ompkit_protocol::bridge::{ErrorCode, limits};
use ompkit_protocol::link::{Op, Outcome, ToHost};

use super::request::{Method, Next, Request, Wait, refuse};
use super::{Core, Frames, Output, Ticket};

impl Core {
    pub(super) fn start(&mut self, request: Request) {
        if let Some(client) = self.clients.get_mut(&request.client) {
            client.in_flight += 1;
        }
        self.proceed(request, Next::Again);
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
            Some(Wait::Call(Op::Release { .. } | Op::ReleaseLive { .. })) => {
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
