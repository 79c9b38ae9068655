//! What a check is: named cases, the code that runs them, and the context that it works in.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use tokio::time::Instant;

use crate::observation::Observation;
use crate::process::{Capture, Process, TimedOut};
use crate::report::{Status, excerpt};
use crate::sandbox::Sandbox;
use crate::target::Target;

/// Why a case did not pass.
#[derive(Debug, Clone)]
pub(crate) struct Stop(Status);

pub(crate) type Outcome<T = ()> = Result<T, Stop>;

impl Stop {
    pub(crate) fn failed(expected: impl Display, got: impl Display) -> Self {
        Self(Status::Failed {
            expected: excerpt(&expected.to_string()),
            got: excerpt(&got.to_string()),
        })
    }

    /// The case does not apply to this target.
    pub(crate) fn skipped(reason: impl Display) -> Self {
        let reason = reason.to_string();
        Self(Status::Skipped { reason })
    }

    /// The fault is the machine's or ours, so it says nothing about the target.
    pub(crate) fn could_not_run(reason: impl Display) -> Self {
        let reason = reason.to_string();
        Self(Status::CouldNotRun { reason })
    }

    /// Says in which part of a case a failure came.
    pub(crate) fn within(mut self, part: &str) -> Self {
        if let (Status::Failed { expected, .. }, false) = (&mut self.0, part.is_empty()) {
            *expected = format!("{part}: {expected}");
        }
        self
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::could_not_run(error)
    }
}

impl From<TimedOut> for Stop {
    fn from(error: TimedOut) -> Self {
        let got = format!("{error} (on a slow machine, raise --timeout or lower --jobs)");
        Self::failed("progress before the deadline", got)
    }
}

/// Fails the case unless `holds`.
pub(crate) fn ensure(holds: bool, expected: impl Display, got: impl Display) -> Outcome {
    match holds {
        true => Ok(()),
        false => Err(Stop::failed(expected, got)),
    }
}

type Body = Box<dyn for<'a> Fn(&'a Context) -> LocalBoxFuture<'a, Outcome>>;

/// One or more cases that run together, because each start of omp costs seconds.
pub(crate) struct Check {
    /// Each `<suite>/<name>`, with what it shows. Those that are not wanted may be taken out.
    pub(crate) cases: Vec<(String, String)>,
    body: Body,
}

/// How one case ended.
pub(crate) struct Closed {
    pub(crate) status: Status,
    /// It has the verdict of the case before it, because their check ended early.
    pub(crate) shared: bool,
    pub(crate) observation: Observation,
    pub(crate) stderr: String,
    pub(crate) elapsed: Duration,
    pub(crate) counts: BTreeMap<String, usize>,
}

impl Check {
    pub(crate) fn new(
        name: &str,
        summary: &str,
        body: impl AsyncFn(&Context) -> Outcome + 'static,
    ) -> Self {
        let own = name.to_owned();
        Self::group(&[(name, summary)], async move |cx: &Context| {
            cx.done(&own, body(cx).await);
            Ok(())
        })
    }

    /// `body` closes each case with [`Context::done`]. Those still open share the error it returns.
    pub(crate) fn group(
        cases: &[(&str, &str)],
        body: impl AsyncFn(&Context) -> Outcome + 'static,
    ) -> Self {
        let body = Rc::new(body);
        Self {
            cases: (cases.iter())
                .map(|&(name, summary)| (name.into(), summary.into()))
                .collect(),
            body: Box::new(move |cx| {
                let body = Rc::clone(&body);
                Box::pin(async move { body(cx).await })
            }),
        }
    }

    /// The end of every case, by name.
    pub(crate) async fn run(&self, target: &Target, limit: Duration) -> BTreeMap<String, Closed> {
        let cx = Context {
            target: target.clone(),
            limit,
            wanted: self.cases.iter().map(|(name, _)| name.clone()).collect(),
            state: RefCell::new(State {
                observation: Observation::default(),
                counts: BTreeMap::new(),
                stderr: Vec::new(),
                since: Instant::now(),
                deadline: Instant::now() + limit,
                closed: BTreeMap::new(),
            }),
        };
        let stop = (self.body)(&cx).await.err();
        let stop = stop.unwrap_or_else(|| Stop::could_not_run("its check ended before it"));
        let is_open = |name: &&String| !cx.state.borrow().closed.contains_key(*name);
        for (at, name) in cx.wanted.iter().filter(is_open).enumerate() {
            cx.done(name, Err(stop.clone()));
            let closed = &mut cx.state.borrow_mut().closed;
            closed.get_mut(name).expect("it is done").shared = at > 0;
        }
        cx.state.into_inner().closed
    }
}

/// A check's way to the target, and its notebook.
pub(crate) struct Context {
    pub(crate) target: Target,
    /// How long one process may live, or one case where several take turns with it.
    pub(crate) limit: Duration,
    wanted: Vec<String>,
    state: RefCell<State>,
}

struct State {
    observation: Observation,
    counts: BTreeMap<String, usize>,
    /// Each with the number of its bytes that no longer matter.
    stderr: Vec<(Capture, usize)>,
    since: Instant,
    deadline: Instant,
    closed: BTreeMap<String, Closed>,
}

impl Context {
    /// A fresh sandbox whose model, and whose fake, follow the scenario in this TOML text.
    pub(crate) async fn sandbox(&self, toml: &str) -> Outcome<Sandbox> {
        Ok(Sandbox::new(&self.target, toml, self.limit).await?)
    }

    /// Starts a command of `sandbox`. Its stderr is shown with any failure.
    pub(crate) fn spawn(&self, sandbox: &Sandbox, command: Command) -> Outcome<Process> {
        let mut process = sandbox.spawn(command)?;
        let stderr = process.stderr().clone();
        self.state.borrow_mut().stderr.push((stderr, 0));
        self.renew(&mut process);
        Ok(process)
    }

    /// Leaves what has come on stderr so far out of the later cases.
    pub(crate) fn forget_stderr(&self) {
        for (stderr, from) in &mut self.state.borrow_mut().stderr {
            *from = stderr.size();
        }
    }

    /// Gives `process`, and every other wait, the whole limit from now.
    pub(crate) fn renew(&self, process: &mut Process) {
        process.deadline = Instant::now() + self.limit;
        self.state.borrow_mut().deadline = process.deadline;
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.state.borrow().deadline
    }

    pub(crate) fn is_late(&self) -> bool {
        Instant::now() >= self.deadline()
    }

    /// Whether a case that was asked for is still open.
    pub(crate) fn wants_more(&self) -> bool {
        let closed = &self.state.borrow().closed;
        self.wanted.iter().any(|name| !closed.contains_key(name))
    }

    /// Closes a case, with what was observed since the last one was closed.
    pub(crate) fn done(&self, name: &str, outcome: Outcome) {
        let state = &mut *self.state.borrow_mut();
        let unread = |(stderr, from): &(Capture, usize)| stderr.bytes().split_off(*from);
        let stderr = Vec::from_iter(state.stderr.iter().flat_map(unread));
        let closed = Closed {
            status: outcome.map_or_else(|stop| stop.0, |()| Status::Passed),
            shared: false,
            observation: std::mem::take(&mut state.observation),
            counts: std::mem::take(&mut state.counts),
            stderr: excerpt(&String::from_utf8_lossy(&stderr)),
            elapsed: std::mem::replace(&mut state.since, Instant::now()).elapsed(),
        };
        state.closed.insert(name.to_owned(), closed);
    }

    /// Observes omp's events in their order, without what is racy in any run.
    pub(crate) fn events<'a>(&self, channel: &str, events: impl IntoIterator<Item = &'a Value>) {
        self.state.borrow_mut().observation.events(channel, events);
    }

    /// Observes the fields of a frame whose place in the order does not count.
    pub(crate) fn shape(&self, channel: &str, label: &str, frame: &Value) {
        let observation = &mut self.state.borrow_mut().observation;
        observation.shape(channel, label, frame);
    }

    /// Observes a set, such as flags or hooks. A name that goes is breaking; a new one is additive.
    pub(crate) fn names(&self, set: &str, names: impl IntoIterator<Item = impl Into<String>>) {
        self.state.borrow_mut().observation.names(set, names);
    }

    /// Adds to a tally that the report shows, such as of `RPC frames`. No baseline holds it.
    pub(crate) fn count(&self, what: &str, more: usize) {
        *self
            .state
            .borrow_mut()
            .counts
            .entry(what.into())
            .or_default() += more;
    }

    /// Observes a short value, such as an exit code. Any change is breaking.
    pub(crate) fn fact(&self, name: &str, value: impl Display) {
        let facts = &mut self.state.borrow_mut().observation.facts;
        facts.insert(name.into(), value.to_string());
    }
}
