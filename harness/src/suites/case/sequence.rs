//! Playing a file with `sequence = true`, whose runs build on each other.

use fake_omp::shared::scenario::{Invocation, StepEnd};
use serde_json::Value;

use super::connection::working_directory;
use super::steps::play_run;
use super::{CaseFile, Connection, Launch, Placeholders, applies, prepare};
use crate::alarm::check::Context;
use crate::client::{NoPass, Outcome};
use crate::host::process::Exit;
use crate::host::sandbox::Sandbox;

/// What a run of a sequence has brought, for a suite that observes more than its frames.
pub(crate) struct RunResult<'a> {
    pub(crate) case: &'a str,
    pub(crate) frames: &'a [Value],
    /// If the run has ended omp.
    pub(crate) exit: Option<Exit>,
    pub(crate) placeholders: &'a mut Placeholders,
}

impl CaseFile {
    /// A run that fails does not stop the rest, and those before a wanted one are played too.
    pub(crate) async fn play_sequence(
        &self,
        cx: &Context,
        sandbox: &Sandbox,
        suite: &str,
        observe_more: impl Fn(RunResult<'_>),
    ) -> Outcome {
        let (mut running, mut placeholders) = (None, Placeholders::default());
        for (case, run) in self.named_runs(suite) {
            if !cx.wants_more() {
                break;
            }
            cx.forget_stderr();
            if let Err(skip) = applies(cx, run) {
                cx.done(&case, Err(skip));
                continue;
            }
            prepare(sandbox, run)?;
            let mut omp = match running.take().filter(|omp| self.goes_on_in(omp, run)) {
                Some(omp) => omp,
                None => {
                    placeholders.move_to(working_directory(sandbox, run.cwd.as_ref()));
                    Launch::of(run, run.modes[0], "").start(cx, sandbox)?
                }
            };
            omp.renew(cx);
            let awaits_exit = run.steps.iter().any(|step| step.end() == StepEnd::Exits);
            let (from, ends) = (omp.frames().len(), awaits_exit || run.expects_an_end());
            let outcome = play_run(cx, &mut omp, sandbox, run, ends, &mut placeholders).await;
            let ended = if ends { omp.close().await.ok() } else { None };
            observe_more(RunResult {
                case: &case,
                frames: &omp.frames()[from..],
                exit: ended.map(|(exit, _)| exit),
                placeholders: &mut placeholders,
            });
            let outcome = omp.observe(cx, outcome);
            cx.done(&case, self.judge_unplayed(cx, sandbox, outcome));
            if sandbox.unplayed().is_some() {
                // This run has reported it, and it is no fault of the next.
                sandbox.forget_unplayed()?;
            }
            if ends {
                continue;
            } else if omp.has_ended_or_hung(cx) {
                let reason = format!("omp ended or hung during {case}");
                return Err(NoPass::could_not_run(reason));
            } else if let Connection::Acp(omp) = &mut omp {
                omp.forget_questions();
            }
            running = Some(omp);
        }
        Ok(())
    }

    /// A run that says how omp is started, or is in another mode, gets a process of its own.
    fn goes_on_in(&self, omp: &Connection, run: &Invocation) -> bool {
        // Every run has an argument for each of the user's extensions.
        let has_own_args = run.args.len() > self.extensions.len();
        run.modes == [omp.mode()] && run.flags.is_none() && run.cwd.is_none() && !has_own_args
    }
}
