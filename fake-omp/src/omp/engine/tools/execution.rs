//! A call that has been allowed: it is staged, or it happens, or the client carries it out.

use std::cell::Cell;
use std::rc::Rc;

use super::{Call, NoResult, Outcome, Played, offer};
use crate::omp::engine::Agent;
use crate::omp::message::{Content, ToolOutput};
use crate::shared::files::MAX_OUTPUT_BYTES;
use crate::shared::json::{Object, object};
use crate::shared::ledger::{self, Event};
use crate::shared::scenario::Tool;
use crate::shared::staging::{self, Attempt, Treatment, has_url};
use crate::shared::tools::comes_with;

/// What a tool's code is given.
#[derive(Clone, Copy)]
pub(super) struct Execution<'a> {
    pub(super) agent: &'a Rc<Agent>,
    pub(super) call: &'a Call,
    /// What the scenario says of the call.
    pub(super) scripted: &'a Tool,
    /// A tool sets this once it would itself report a client's abort.
    pub(super) reports_abort: &'a Cell<bool>,
}

impl Execution<'_> {
    pub(super) async fn run(self) -> Outcome {
        let treatment = self.treatment();
        if self.is_omps()
            && !self.scripted.has_outcome()
            && let Err(stop) = offer::require_played(&self.agent.world, self.call, treatment)
        {
            return self.settle(Err(stop)).await;
        }
        let mut outcome = match treatment {
            Treatment::Staged => (self.call.spec.stage)(self).await,
            Treatment::Happens => self.carry_out().await,
            Treatment::Runs if let Some(outcome) = self.through_editor().await => outcome,
            Treatment::Runs => {
                let problem = format!(
                    "the call of `{}` has `run = true`, and only real omp carries such a call out; \
                     run this with `--omp-version latest`, or give the call a `result`",
                    self.call.name
                );
                self.agent.world.stop(problem).await
            }
        };
        if !outcome.is_background {
            write_files(self.agent, self.scripted);
        }
        if let (Treatment::Staged, Some(details)) = (treatment, &self.scripted.details) {
            outcome.output.details = details.clone().into();
            outcome.reports_failure |= outcome.failed;
        }
        outcome
    }

    /// A call's outcome, unless the fake has to refuse it.
    pub(super) async fn settle(self, played: Played) -> Outcome {
        match played {
            Ok(outcome) => outcome,
            Err(NoResult::Thrown(error)) => Outcome::thrown(error),
            Err(NoResult::Unplayed(what)) => self.agent.world.refuse(what).await,
        }
    }

    /// Refuses a call that would happen, of a tool that has no code here.
    pub(super) async fn play_unknown(self) -> Outcome {
        let what = format!("this call of `{}`, which has no `result`", self.call.name);
        self.agent.world.refuse(what).await
    }

    fn is_omps(self) -> bool {
        let (agent, name) = (self.agent, &self.call.name);
        !agent.out.has_host_tool(name) && comes_with(&agent.world.release, name)
    }

    fn treatment(self) -> Treatment {
        let (agent, name) = (self.agent, &self.call.name);
        let schemes = agent.out.frontend.host().map(|host| host.schemes());
        let attempt = Attempt {
            tool: name,
            args: &self.call.args,
            is_omps: self.is_omps(),
            is_known_release: true,
            cwd: &agent.session.borrow().cwd,
            host_schemes: &schemes.unwrap_or_default(),
            workspaces: &agent.world.workspaces,
        };
        let treatment = attempt.treatment(self.scripted);
        if treatment == Treatment::Staged
            && let Some(remark) = attempt.remark(self.scripted)
        {
            ledger::note(Event::Remark(remark));
        }
        treatment
    }

    /// Gives the scenario's `result` as it is, or in the `own_form` of a tool that works on a file.
    pub(super) async fn stage(self, own_form: Option<fn(Self) -> Played>) -> Outcome {
        self.take_time().await;
        let text = || self.scripted.result.clone().unwrap_or_default();
        match own_form {
            _ if self.scripted.exit_code() != 0 => Outcome::thrown(text()),
            Some(report) if !has_url(&self.call.args) => self.settle(report(self)).await,
            _ if !self.scripted.has_outcome()
                && let Err(stop) = self.require_scheme() =>
            {
                self.settle(Err(stop)).await
            }
            _ => Outcome::ok(text(), object! {}),
        }
    }

    /// Waits as long as the scenario says that the call takes. Returns the time at which it began.
    pub(super) async fn take_time(self) -> u64 {
        let began = self.agent.world.clock.now_ms();
        self.agent.world.clock.wait(self.scripted.takes_ms()).await;
        began
    }

    async fn carry_out(self) -> Outcome {
        let on_update = |output: &ToolOutput| self.call.report_output(self.agent, output);
        if let Some(host) = self.agent.out.frontend.host()
            && let Some(outcome) = host.carry_out(self.call, self.agent.tags_files(), &on_update)
        {
            let outcome = outcome.await;
            let texts = outcome.output.content.iter().filter_map(Content::text);
            if texts.map(str::len).sum::<usize>() > MAX_OUTPUT_BYTES {
                return self.settle(Err(NoResult::too_long(self))).await;
            }
            return outcome;
        }
        if let Err(stop) = self.require_scheme() {
            return self.settle(Err(stop)).await;
        } else if let Some(outcome) = self.through_editor().await {
            return outcome;
        }
        // Each reading moves a seeded clock on, and a staged call reads it at this point too.
        self.agent.world.clock.now_ms();
        (self.call.spec.play)(self).await
    }

    async fn through_editor(self) -> Option<Outcome> {
        if has_url(&self.call.args) {
            return None;
        }
        (self.call.spec.through_editor)(self).await
    }

    pub(super) fn update(self, text: &str, details: Object) {
        self.call.update(self.agent, text, details);
    }
}

/// Writes the files of a scripted call's `writes`.
pub(super) fn write_files(agent: &Agent, scripted: &Tool) {
    if let Err(problem) = staging::write_files(scripted, &agent.session.borrow().cwd) {
        agent.world.complain(problem);
    }
}
