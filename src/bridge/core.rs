//! Every decision of the sidecar, with no socket, file or clock.
//!
//! Inputs are the `handle_*` methods and [`Core::serve_frame`]. After each, the caller drains
//! [`Core::poll_output`], and it calls [`Core::handle_time`] once [`Core::next_deadline`] has come.

mod capabilities;
mod clients;
mod control;
mod discovery;
mod dispatch;
mod frames;
mod host;
mod output;
mod registry;
mod request;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use ompkit_protocol::lines::LineBuffer;
use ompkit_protocol::link::{self, Init, ToHost};

use self::capabilities::Hooks;
use self::clients::ConnectedClient;
pub(super) use self::discovery::{Stamp, Transcript};
pub(super) use self::frames::Frames;
use self::registry::Registry;
use self::request::Request;

/// Names a connection, a call or a scan. They share one counter, so a deadline names any of them.
pub(super) type Ticket = u64;

/// What the core wants done.
#[derive(Debug)]
pub(super) enum Output {
    /// Open the socket. It comes once.
    Listen(Init),
    /// Tell the host that start-up failed, and exit.
    Fail(String),
    Host(ToHost),
    Send(Ticket, Rc<Frames>),
    /// Close this connection once it has had what was sent. The core has already forgotten it.
    Close(Ticket),
    /// List the transcripts under this directory, for [`Core::handle_scan`].
    Scan(Ticket, PathBuf),
}

pub(super) struct Core {
    now: Instant,
    last_ticket: Ticket,
    outputs: VecDeque<Output>,
    deadlines: BTreeSet<(Instant, Ticket)>,

    link: LineBuffer,
    init: Option<Init>,
    listening: bool,
    /// Whether omp's user has been told of a damaged line. Once is enough.
    complained: bool,

    session: Option<Rc<str>>,
    /// When the session was last announced.
    adopted: Instant,
    registry: Registry,
    hooks: Hooks,
    /// Transcripts that omp's scan passed over, as they were then.
    declined: HashMap<String, Stamp>,

    /// Oldest first.
    clients: BTreeMap<Ticket, ConnectedClient>,
    waiting: HashMap<Ticket, Request>,
    /// Those of `waiting` whose child has no session yet, in the order in which they came.
    attaching: Vec<Ticket>,
    claims: control::Claims,
}

impl Core {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            now,
            last_ticket: 0,
            outputs: VecDeque::new(),
            deadlines: BTreeSet::new(),
            link: LineBuffer::new(link::LINE_BYTES),
            init: None,
            listening: false,
            complained: false,
            session: None,
            adopted: now,
            registry: Registry::default(),
            hooks: Hooks::default(),
            declined: HashMap::new(),
            clients: BTreeMap::new(),
            waiting: HashMap::new(),
            attaching: Vec::new(),
            claims: control::Claims::default(),
        }
    }

    pub(super) fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// `None` when idle, so that an idle sidecar never wakes.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    pub(super) fn handle_time(&mut self, now: Instant) {
        self.now = now;
        while let Some(&(at, ticket)) = self.deadlines.first()
            && at <= now
        {
            self.deadlines.pop_first();
            match self.take_waiting(ticket) {
                Some(request) => self.request_expired(request),
                None => self.hello_expired(ticket),
            }
        }
    }

    fn ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }
}
