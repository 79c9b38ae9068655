//! A call that has been allowed: it is staged, or it happens, or the client carries it out.

use std::path::PathBuf;
use std::rc::Rc;

use super::{Call, Outcome};
use crate::omp::engine::Agent;
use crate::omp::message::ToolOutput;
use crate::shared::json::{Object, object};
use crate::shared::ledger::{self, Event};
use crate::shared::release::TOOLS;
use crate::shared::scenario::Tool;
use crate::shared::staging::{self, Attempt, Treatment, has_url};

/// What a tool's code is given.
#[derive(Clone, Copy)]
pub(super) struct Execution<'a> {
    pub(super) agent: &'a Rc<Agent>,
    pub(super) call: &'a Call,
    /// What the scenario says of the call.
    pub(super) scripted: &'a Tool,
}

impl Execution<'_> {
    pub(super) async fn run(self) -> Outcome {
        let treatment = self.treatment();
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

    fn treatment(self) -> Treatment {
        let (agent, name) = (self.agent, &self.call.name);
        let schemes = agent.out.frontend.host().map(|host| host.schemes());
        let attempt = Attempt {
            tool: name,
            args: &self.call.args,
            is_omps: !agent.out.has_host_tool(name) && agent.world.release.knows(TOOLS, name),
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
    pub(super) async fn stage(self, own_form: Option<fn(Self) -> Outcome>) -> Outcome {
        self.take_time().await;
        let text = || self.scripted.result.clone().unwrap_or_default();
        match own_form {
            _ if self.scripted.exit_code() != 0 => Outcome::thrown(text()),
            Some(report) if !has_url(&self.call.args) => report(self),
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
            && let Some(outcome) = host.carry_out(self.call, &on_update)
        {
            return outcome.await;
        }
        if let Some(outcome) = self.through_editor().await {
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

    /// The argument `path`, from the session's folder.
    pub(super) fn path(self) -> PathBuf {
        self.agent.session.borrow().cwd.join(self.call.text("path"))
    }
}

/// Writes the files of a scripted call's `writes`.
pub(super) fn write_files(agent: &Agent, scripted: &Tool) {
    if let Err(problem) = staging::write_files(scripted, &agent.session.borrow().cwd) {
        agent.world.complain(problem);
    }
}
