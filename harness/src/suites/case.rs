//! Cases as data: a scenario whose runs say what the client does and what should come of it. The
//! built-in ones and a user's `--scenario` files are played by this one player.

mod connection;
mod environment;
mod expectations;
pub(crate) mod files;
mod placeholders;
mod print;
mod reused;
mod sequence;
mod steps;

use std::fs;
use std::io;
use std::rc::Rc;

use fake_omp::shared::scenario::{Invocation, RunMode, Scenario};
use fake_omp::shared::stand_in::SIGNAL_FOLLOWS;
use ompkit_protocol::process::needs_unix;

use crate::alarm::check::{Check, Context};
use crate::alarm::observation::disk::Snapshot;
use crate::client::{MAYBE_SLOW, NoPass, Outcome};
use crate::host::sandbox::{Calls, Sandbox};
pub(crate) use connection::{Connection, Launch};
pub(crate) use environment::StepEnvironment;
pub(crate) use expectations::meets;
pub(crate) use placeholders::Placeholders;
pub(crate) use print::is_json;
pub(crate) use reused::Reused;
pub(crate) use sequence::RunResult;
pub(crate) use steps::{converse, play_in_rpc};

pub(crate) struct CaseFile {
    pub(crate) scenario: Scenario,
    text: String,
    calls: Calls,
    needs_real_omp: bool,
    /// Unlike ours, it may hold a reply that it never releases, or signal with none held.
    is_users: bool,
    /// The absolute paths of a user's extensions, which each call loads.
    extensions: Vec<String>,
}

impl CaseFile {
    pub(crate) fn parse(origin: &str, text: &str, calls: Calls) -> io::Result<Self> {
        Ok(Self {
            scenario: Scenario::parse(origin, text).map_err(io::Error::other)?,
            text: text.into(),
            calls,
            needs_real_omp: false,
            is_users: false,
            extensions: Vec::new(),
        })
    }

    /// For a file whose commands are carried out, or whose extensions are loaded.
    pub(crate) fn only_on_real_omp(mut self) -> Self {
        self.needs_real_omp = true;
        self
    }

    pub(crate) fn written_by_a_user(mut self) -> Self {
        self.is_users = true;
        self
    }

    pub(crate) fn loading(mut self, extensions: &[String]) -> Self {
        self.scenario.runs = self.scenario.steps();
        let flags = extensions.iter().map(|path| format!("--extension={path}"));
        for run in &mut self.scenario.runs {
            run.args.splice(..0, flags.clone());
        }
        self.needs_real_omp |= !extensions.is_empty();
        self.extensions = extensions.into();
        self
    }

    /// The whole file as one case.
    pub(crate) fn whole(self, name: &str) -> Check {
        let summary = self.scenario.shows.clone();
        Check::new(name, &summary, async move |cx: &Context| {
            let sandbox = self.sandbox(cx).await?;
            self.blame_gate(&sandbox, self.play_in(cx, &sandbox).await)
        })
    }

    /// Each named run as the case `<suite>/<name>`.
    pub(crate) fn each_run(self, suite: &str) -> Check {
        let suite = suite.to_owned();
        Check::group(&self.cases(&suite), async move |cx: &Context| {
            let sandbox = self.sandbox(cx).await?;
            if self.scenario.sequence {
                return self.play_sequence(cx, &sandbox, &suite, |_| {}).await;
            }
            let mut omp = Reused::new(sandbox);
            self.play_each(cx, &mut omp, &suite, |name| cx.wants(name))
                .await;
            Ok(())
        })
    }

    /// The same with a sandbox for each, so that no verdict depends on what another run has set or written.
    pub(crate) fn each_run_apart(self, suite: &str) -> Vec<Check> {
        let file = Rc::new(self);
        let check = |(index, (name, summary)): (usize, (String, String))| {
            let file = Rc::clone(&file);
            Check::new(&name, &summary, async move |cx: &Context| {
                let mut omp = Reused::new(file.sandbox(cx).await?);
                let outcome = file
                    .play_named(cx, &mut omp, &file.scenario.runs[index])
                    .await;
                file.judge_unplayed(cx, &omp.sandbox, outcome)
            })
        };
        file.cases(suite)
            .into_iter()
            .enumerate()
            .map(check)
            .collect()
    }

    /// The name and summary of each named run.
    pub(crate) fn cases(&self, suite: &str) -> Vec<(String, String)> {
        let named = self.named_runs(suite);
        named.map(|(name, run)| (name, run.shows.clone())).collect()
    }

    pub(crate) fn named_runs(&self, suite: &str) -> impl Iterator<Item = (String, &Invocation)> {
        let runs = self.scenario.runs.iter();
        runs.filter_map(move |run| Some((format!("{suite}/{}", run.name.as_ref()?), run)))
    }

    pub(crate) async fn sandbox(&self, cx: &Context) -> Outcome<Sandbox> {
        if self.scenario.fake_only() && !cx.target.fake {
            let reason = "only the fake can play its [fault] or [host] table";
            return Err(NoPass::skipped(reason));
        }
        if self.needs_real_omp && cx.target.fake {
            return Err(NoPass::skipped(
                "the fake runs no command and loads no extension",
            ));
        }
        self.extensions.iter().for_each(|it| cx.given_extension(it));
        let mut faults = self.scenario.fault.iter();
        if cfg!(windows) && faults.any(|fault| fault.signal.is_some()) {
            return Err(NoPass::skipped(needs_unix("a fault by signal")));
        }
        let mut sandbox = cx.sandbox_with(&self.text, self.calls).await?;
        if self.is_users && cx.target.fake && self.scenario.runs.iter().any(Invocation::signals) {
            sandbox.set_default(SIGNAL_FOLLOWS, "1");
        }
        Ok(sandbox)
    }

    /// Plays the named runs that are `wanted`, and closes the case of each.
    pub(crate) async fn play_each(
        &self,
        cx: &Context,
        omp: &mut Reused,
        suite: &str,
        wanted: impl Fn(&str) -> bool,
    ) {
        for (name, run) in self.named_runs(suite).filter(|(name, _)| wanted(name)) {
            cx.forget_stderr();
            let outcome = self.play_named(cx, omp, run).await;
            cx.done(&name, self.judge_unplayed(cx, &omp.sandbox, outcome));
        }
    }

    async fn play_named(&self, cx: &Context, omp: &mut Reused, run: &Invocation) -> Outcome {
        omp.sandbox.forget_unplayed()?;
        is_for_release(cx, run)?;
        for &mode in &run.modes {
            let part = if run.modes.len() > 1 {
                mode.as_str()
            } else {
                ""
            };
            let launch = Launch::of(run, mode, "");
            prepare(&omp.sandbox, run)?;
            let outcome = if mode == RunMode::Print {
                applies(cx, run)?;
                omp.retire();
                self.print(cx, &omp.sandbox, run, &launch, part).await?.1
            } else {
                let play = async |connection: &mut Connection, sandbox: &Sandbox| {
                    // Only now, so that a fake that cannot even start fails the case.
                    applies(cx, run)?;
                    converse(cx, connection, sandbox, run, run.expects_an_end()).await
                };
                omp.case(cx, &launch, play).await
            };
            outcome.map_err(|stop| stop.within(part))?;
        }
        Ok(())
    }

    /// Makes every call in turn, each in a process of its own.
    pub(crate) async fn play_in(&self, cx: &Context, sandbox: &Sandbox) -> Outcome {
        let runs = self.scenario.steps();
        if runs.iter().all(|run| applies(cx, run).is_err()) {
            return applies(cx, &runs[0]);
        }
        let disk = self.disk(sandbox)?;
        let (mut session, mut verdict, mut left_out) = (String::new(), Ok(()), Ok(()));
        let mut latest_skip = None;
        for (run, number) in runs.iter().zip(1..) {
            // A run that resumes a skipped one lacks the session that it is meant for.
            let lacks_session = run.resume.is_some() && (session.is_empty() || left_out.is_err());
            latest_skip = applies(cx, run)
                .err()
                .or(latest_skip.filter(|_| lacks_session));
            if let Some(skip) = &latest_skip {
                // A run for other releases leaves nothing unchecked on this one.
                if is_for_release(cx, run).is_ok() {
                    left_out = left_out.and(Err(NoPass::skipped(format!("run {number}: {skip}"))));
                }
                continue;
            }
            for &mode in &run.modes {
                let number = (runs.len() > 1).then(|| format!("run {number}"));
                let in_mode = (run.modes.len() > 1).then(|| mode.as_str().to_owned());
                let part = number
                    .into_iter()
                    .chain(in_mode)
                    .collect::<Vec<_>>()
                    .join(" ");
                let launch = Launch::of(run, mode, &session);
                prepare(sandbox, run)?;
                let (id, outcome) = match mode {
                    RunMode::Print => self.print(cx, sandbox, run, &launch, &part).await?,
                    _ => self.interact(cx, sandbox, run, &launch).await,
                };
                // The later calls are made even after a failure, so that all of them are observed.
                verdict = verdict.and(outcome.map_err(|stop| stop.within(&part)));
                session = id.unwrap_or(session);
            }
        }
        // How much a signalled omp has saved depends on the load.
        if !runs.iter().any(Invocation::signals) {
            cx.disk(&disk)?;
        }
        let verdict = verdict.and(left_out);
        match self.calls {
            Calls::Run => verdict,
            Calls::Staged { .. } => self.judge_unplayed(cx, sandbox, verdict),
        }
    }

    /// The files before any call. What subagents in the background write depends on the load.
    pub(crate) fn disk(&self, sandbox: &Sandbox) -> Outcome<Snapshot> {
        let (disk, scenario) = (Snapshot::take(&sandbox.path(""))?, &self.scenario);
        let may_race = !scenario.children.is_empty() && scenario.settings.background != Some(false);
        Ok(if may_race {
            disk.without(is_of_a_child)
        } else {
            disk
        })
    }

    /// A user's case may expect nothing, and fails unless it was played. One of ours that the fake
    /// refuses is skipped.
    pub(crate) fn judge_unplayed(
        &self,
        cx: &Context,
        sandbox: &Sandbox,
        outcome: Outcome,
    ) -> Outcome {
        match (self.calls, sandbox.unplayed()) {
            (Calls::Staged { .. }, Some(why)) => {
                Err(NoPass::failed("every call to be played", why))
            }
            _ => cx.unless_refused(sandbox, self.blame_gate(sandbox, outcome)),
        }
    }

    /// A deadline that passes while a reply is held is no fault of the machine.
    fn blame_gate(&self, sandbox: &Sandbox, mut outcome: Outcome) -> Outcome {
        if let Err(NoPass::Failed { got, .. }) = &mut outcome
            && self.is_users
            && let Some(gate) = sandbox.gates.holding()
        {
            let cause = format!(
                "(a reply is held at the gate `{gate}`; until a step releases it, each needs `until_held`)"
            );
            *got = got.replace(MAYBE_SLOW, &cause);
        }
        outcome
    }

    /// Has the model start again at its first reply, unless the call goes on with a session.
    fn rewind(&self, sandbox: &Sandbox, launch: &Launch) {
        if !launch.resumes() && self.scenario.settings.auto_resume != Some(true) {
            sandbox.model().rewind();
        }
    }

    /// One call in RPC or ACP mode. Gives the id of its session, and its verdict.
    async fn interact(
        &self,
        cx: &Context,
        sandbox: &Sandbox,
        run: &Invocation,
        launch: &Launch,
    ) -> (Option<String>, Outcome) {
        self.rewind(sandbox, launch);
        let mut connection = match launch.connect(cx, sandbox).await {
            Ok(connection) => connection,
            Err(stop) => return (None, Err(stop)),
        };
        let mut session = None;
        let play = async {
            session = Some(connection.first_session(launch).await?);
            converse(cx, &mut connection, sandbox, run, true).await
        };
        let outcome = play.await;
        (session, connection.conclude(cx, outcome).await)
    }
}

/// A skip, unless the run is for this target.
fn applies(cx: &Context, run: &Invocation) -> Outcome {
    is_for_release(cx, run)?;
    let reason = run.real_only.as_ref().filter(|_| cx.target.fake);
    reason.map_or(Ok(()), |reason| Err(NoPass::skipped(reason)))
}

fn is_for_release(cx: &Context, run: &Invocation) -> Outcome {
    let version = &cx.target.version;
    if run.applies_to(version) {
        Ok(())
    } else {
        Err(NoPass::skipped(format!("it is not for omp {version}")))
    }
}

/// Removes the run's folder, and closes the gates that it has opened in another mode.
fn prepare(sandbox: &Sandbox, run: &Invocation) -> io::Result<()> {
    if run.modes.len() > 1 {
        sandbox.gates.close_all()?;
    }
    let mut folder = run.remove.iter();
    folder.try_for_each(|folder| fs::remove_dir_all(sandbox.path("work").join(folder)))
}

/// A child's files are in a folder beside its parent's session.
fn is_of_a_child(path: &str) -> bool {
    let below = path.split_once("/sessions/");
    below.is_some_and(|(_, below)| below.matches('/').count() > 1)
}
