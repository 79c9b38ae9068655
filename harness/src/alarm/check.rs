//! What a check is: named cases, the code that runs them, and the context that it works in.

pub(crate) mod quick_start;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::process::Command;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use fake_omp::timeline;
use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use tokio::time::Instant;

use crate::alarm::baseline::OWN_SCENARIOS;
use crate::alarm::calls::{self, WatchedCall};
use crate::alarm::observation::disk::Snapshot;
use crate::alarm::observation::{Normaliser, Observation, Read};
use crate::alarm::report::{Status, excerpt};
use crate::client::{NoPass, Outcome};
use crate::host::model::{Received, RequestLog};
use crate::host::process::{Capture, Process};
use crate::host::sandbox::{Calls, Sandbox};
use crate::host::target::Target;

fn status(outcome: Outcome) -> Status {
    match outcome {
        Ok(()) => Status::Passed,
        Err(NoPass::Failed { expected, got }) => Status::Failed {
            expected: excerpt(&expected),
            got: excerpt(&got),
        },
        Err(NoPass::Skipped(reason)) => Status::Skipped { reason },
        Err(NoPass::CouldNotRun(reason)) => Status::CouldNotRun { reason },
    }
}

type Body = Box<dyn for<'a> Fn(&'a Context) -> LocalBoxFuture<'a, Outcome>>;

/// One or more cases that run together, because each start of omp costs seconds.
pub(crate) struct Check {
    /// Each `<suite>/<name>`, with what it shows. Those that are not wanted may be taken out.
    pub(crate) cases: Vec<(String, String)>,
    /// The case that must pass for this check to show anything.
    pub(crate) needs: Option<&'static str>,
    body: Body,
}

/// How one case ended.
#[derive(Default)]
pub(crate) struct Closed {
    pub(crate) status: Status,
    /// See [`Context::of_wording`].
    pub(crate) fails_on_wording: bool,
    /// The case whose failure kept this one from running.
    pub(crate) blocked_by: Option<String>,
    pub(crate) observation: Observation,
    pub(crate) stderr: String,
    pub(crate) conversation: String,
    pub(crate) elapsed: Duration,
    pub(crate) counts: BTreeMap<String, usize>,
    /// What the scripted model had to say for the report.
    pub(crate) remarks: Vec<String>,
}

impl Closed {
    pub(crate) fn skipped(reason: &str) -> Self {
        Self {
            status: status(Err(NoPass::skipped(reason))),
            ..Self::default()
        }
    }

    pub(crate) fn blocked_by(failed: &str) -> Self {
        let reason = format!("it depends on {failed}, which failed");
        Self {
            status: Status::CouldNotRun { reason },
            blocked_by: Some(failed.into()),
            ..Self::default()
        }
    }
}

impl Check {
    pub(crate) fn has(&self, case: &str) -> bool {
        self.cases.iter().any(|(name, _)| name == case)
    }

    pub(crate) fn needing(mut self, case: &'static str) -> Self {
        self.needs = Some(case);
        self
    }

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

    /// `body` closes each case with [`Context::done`]. An error that it returns goes to the first case
    /// still open, and if that is a failure, the others could not run.
    pub(crate) fn group(
        cases: &[(impl AsRef<str>, impl AsRef<str>)],
        body: impl AsyncFn(&Context) -> Outcome + 'static,
    ) -> Self {
        let body = Rc::new(body);
        Self {
            cases: cases
                .iter()
                .map(|(name, summary)| (name.as_ref().into(), summary.as_ref().into()))
                .collect(),
            needs: None,
            body: Box::new(move |cx| {
                let body = Rc::clone(&body);
                Box::pin(async move { body(cx).await })
            }),
        }
    }

    /// The end of every case, by name.
    pub(crate) async fn run(&self, target: &Target, limit: Duration) -> BTreeMap<String, Closed> {
        let mut normaliser = Normaliser::default();
        normaliser.learn_version(&target.version);
        let cx = Context {
            target: target.clone(),
            limit,
            wanted: self.cases.iter().map(|(name, _)| name.clone()).collect(),
            remarks: mpsc::channel(),
            state: RefCell::new(State {
                observation: Observation::default(),
                normaliser,
                counts: BTreeMap::new(),
                stderr: Vec::new(),
                calls: Vec::new(),
                models: Vec::new(),
                since: Instant::now(),
                deadline: Instant::now() + limit,
                closed: BTreeMap::new(),
                just_failed: None,
                other_wording: None,
            }),
        };
        let stop = (self.body)(&cx).await.err();
        let stop = stop.unwrap_or_else(|| NoPass::could_not_run("its check ended before it"));
        let is_open = |name: &&String| !cx.state.borrow().closed.contains_key(*name);
        let open: Vec<_> = cx.wanted.iter().filter(is_open).collect();
        for (at, name) in open.into_iter().enumerate() {
            let is_own = at == 0 && stop.is_failure();
            let cause = cx.state.borrow().just_failed.clone().filter(|_| !is_own);
            match cause {
                Some(failed) => {
                    let closed = &mut cx.state.borrow_mut().closed;
                    closed.insert(name.clone(), Closed::blocked_by(&failed));
                }
                None => cx.done(name, Err(stop.clone())),
            }
        }
        cx.state.into_inner().closed
    }
}

/// How a check starts its target, and where it records what it observes.
pub(crate) struct Context {
    pub(crate) target: Target,
    /// How long one process may live, or one case where several take turns with it.
    pub(crate) limit: Duration,
    wanted: Vec<String>,
    remarks: (mpsc::Sender<String>, mpsc::Receiver<String>),
    state: RefCell<State>,
}

struct State {
    observation: Observation,
    normaliser: Normaliser,
    counts: BTreeMap<String, usize>,
    /// Each with the number of its bytes that no longer matter.
    stderr: Vec<(Capture, usize)>,
    calls: Vec<WatchedCall>,
    models: Vec<RequestLog>,
    since: Instant,
    deadline: Instant,
    closed: BTreeMap<String, Closed>,
    /// The latest case to be closed, if it failed.
    just_failed: Option<String>,
    /// The open case's first failure on what may be only omp's wording.
    other_wording: Option<NoPass>,
}

impl State {
    /// The account of the calls that took part in the case, if it is to have one.
    fn conversation(&mut self, name: &str, has_failed: bool) -> String {
        let is_wanted = has_failed || timeline::keeps_all_calls();
        let news = self.calls.iter_mut().flat_map(|it| it.take_news(is_wanted));
        timeline::account(name, &news.collect::<Vec<_>>(), &[])
    }

    fn take_requests(&mut self) -> Vec<Received> {
        self.models
            .iter_mut()
            .flat_map(RequestLog::take_new)
            .collect()
    }

    fn unread_stderr(&self) -> String {
        let unread = |(stderr, from): &(Capture, usize)| stderr.bytes().split_off(*from);
        String::from_utf8_lossy(&self.stderr.iter().flat_map(unread).collect::<Vec<_>>())
            .into_owned()
    }
}

/// A scenario that has been parsed before, as plain data.
pub(crate) fn scenario_value(text: &str) -> Value {
    serde_json::from_str(text)
        .ok()
        .or_else(|| toml::from_str(text).ok())
        .unwrap_or_default()
}

impl Context {
    /// A fresh sandbox whose model, and whose fake, follow the scenario in this TOML text.
    pub(crate) async fn sandbox(&self, toml: &str) -> Outcome<Sandbox> {
        self.sandbox_with(toml, Calls::Run).await
    }

    pub(crate) async fn sandbox_with(&self, toml: &str, calls: Calls) -> Outcome<Sandbox> {
        let remarks = self.remarks.0.clone();
        let sandbox = Sandbox::with(&self.target, toml, self.limit, calls, remarks).await?;
        quick_start::prepare(&sandbox, toml)?;
        self.state
            .borrow_mut()
            .normaliser
            .learn_sandbox(&sandbox.path(""));
        self.state.borrow_mut().models.push(sandbox.model().log());
        self.given_scenario(toml);
        Ok(sandbox)
    }

    /// Takes note of a scenario. Steps and named runs count only once they are played, so that a new
    /// case changes nothing in the others.
    pub(crate) fn given_scenario(&self, text: &str) {
        let mut scenario = scenario_value(text);
        if let Some(Value::Array(runs)) = scenario.get_mut("run") {
            runs.retain(|run| run.get("name").or(run.get("step")).is_none());
        }
        self.given(scenario);
    }

    /// Takes note of a prompt or a command, whose text must come out as it went in.
    pub(crate) fn given(&self, input: impl Into<Value>) {
        self.state
            .borrow_mut()
            .normaliser
            .learn_given(&input.into());
    }

    /// A skip in place of `outcome`, if the target is the fake and has refused to play something.
    pub(crate) fn unless_refused<T>(&self, sandbox: &Sandbox, outcome: Outcome<T>) -> Outcome<T> {
        let refusal = sandbox.unplayed().filter(|_| self.target.fake);
        refusal.map_or(outcome, |why| {
            Err(NoPass::skipped(format!("fake-omp: {why}")))
        })
    }

    /// Starts a command of `sandbox`. Its stderr is shown with any failure.
    pub(crate) fn spawn(&self, sandbox: &Sandbox, command: Command) -> Outcome<Process> {
        let mut args = calls::arguments(&command);
        if command.get_program() == self.target.ompkit {
            // The word that makes `ompkit` the fake is none of omp's arguments.
            args.drain(..args.len().min(1));
        }
        let mut process = sandbox.spawn(command)?;
        self.state
            .borrow_mut()
            .calls
            .push(WatchedCall::new(args, &process));
        let stderr = process.stderr().clone();
        self.state.borrow_mut().stderr.push((stderr, 0));
        self.renew(&mut process);
        Ok(process)
    }

    /// What the open case's processes have said there.
    pub(crate) fn stderr(&self) -> String {
        self.state.borrow().unread_stderr()
    }

    /// Leaves what has come on stderr so far out of the later cases.
    pub(crate) fn forget_stderr(&self) {
        for (stderr, from) in &mut self.state.borrow_mut().stderr {
            *from = stderr.size();
        }
    }

    /// Leaves the requests that the model has had so far out of the open case.
    pub(crate) fn forget_requests(&self) {
        self.state.borrow_mut().take_requests();
    }

    /// Observes only the first of the requests that the model has had in the open case.
    pub(crate) fn forget_later_requests(&self, case: &str) {
        let state = &mut *self.state.borrow_mut();
        let first: Vec<_> = state.take_requests().into_iter().take(1).collect();
        if !self.target.fake {
            state.observation.add_requests(case, first);
        }
    }

    /// Takes note of a user's extension, whose place is no change in omp.
    pub(crate) fn given_extension(&self, path: &str) {
        self.state.borrow_mut().normaliser.learn_extension(path);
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

    pub(crate) fn wants(&self, name: &str) -> bool {
        self.wanted.iter().any(|wanted| wanted == name)
    }

    /// Whether a case that was asked for is still open.
    pub(crate) fn wants_more(&self) -> bool {
        let closed = &self.state.borrow().closed;
        self.wanted.iter().any(|name| !closed.contains_key(name))
    }

    /// Closes a case, with what was observed since the last one was closed.
    pub(crate) fn done(&self, name: &str, outcome: Outcome) {
        let state = &mut *self.state.borrow_mut();
        let other_wording = state.other_wording.take();
        let fails_on_wording = other_wording.is_some() && outcome.is_ok();
        let outcome = match (other_wording, outcome) {
            (Some(earlier), Ok(()) | Err(NoPass::Failed { .. })) => Err(earlier),
            (_, outcome) => outcome,
        };
        let requests = state.take_requests();
        if !self.target.fake {
            state.observation.add_requests(name, requests);
        }
        let mut closed = Closed {
            conversation: state.conversation(name, outcome.as_ref().is_err_and(NoPass::is_failure)),
            status: status(outcome),
            fails_on_wording,
            blocked_by: None,
            observation: state
                .normaliser
                .normalise(std::mem::take(&mut state.observation)),
            counts: std::mem::take(&mut state.counts),
            remarks: self.remarks.1.try_iter().collect(),
            stderr: excerpt(&state.unread_stderr()),
            elapsed: std::mem::replace(&mut state.since, Instant::now()).elapsed(),
        };
        closed.observation.mask_races_of(name);
        state.just_failed = matches!(closed.status, Status::Failed { .. }).then(|| name.into());
        state.closed.insert(name.to_owned(), closed);
    }

    /// For an expectation of text that is observed and may be omp's own wording. The case goes on, and
    /// fails in the end unless its baseline shows that only wording has changed. What a user expects
    /// in a scenario of their own must hold as it is.
    pub(crate) fn of_wording(&self, outcome: Outcome) -> Outcome {
        let is_own = self.wanted.iter().any(|it| it.starts_with(OWN_SCENARIOS));
        match outcome {
            Err(failure) if failure.is_failure() && !is_own => {
                self.state.borrow_mut().other_wording.get_or_insert(failure);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Observes how long something took, as a multiple of a fixed piece of work.
    pub(crate) fn timing(&self, name: &str, multiple: u64) {
        let timings = &mut self.state.borrow_mut().observation.timings;
        timings.insert(name.into(), multiple);
    }

    /// Observes frames whole, after those that the stream has already.
    pub(crate) fn stream(&self, stream: &str, read: impl Into<Read>) {
        self.state.borrow_mut().observation.add(stream, read.into());
    }

    /// Observes what has happened to a sandbox's files since `before`.
    pub(crate) fn disk(&self, before: &Snapshot) -> Outcome {
        let state = &mut *self.state.borrow_mut();
        Ok(before.observe_changes(&state.normaliser, &mut state.observation)?)
    }

    /// Observes the outline of events in their order.
    pub(crate) fn events<'a>(&self, stream: &str, events: impl IntoIterator<Item = &'a Value>) {
        self.state
            .borrow_mut()
            .observation
            .outline(stream)
            .add_events(events);
    }

    /// Observes the outline of a frame whose place in the order does not count.
    pub(crate) fn shape(&self, stream: &str, label: &str, frame: &Value) {
        self.state
            .borrow_mut()
            .observation
            .outline(stream)
            .add_shape(label, frame);
    }

    /// Observes a set, such as flags or hooks. A name that goes is breaking; a new one is additive.
    pub(crate) fn names(&self, set: &str, names: impl IntoIterator<Item = impl Into<String>>) {
        let sets = &mut self.state.borrow_mut().observation.names;
        sets.entry(set.into())
            .or_default()
            .extend(names.into_iter().map(Into::into));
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
