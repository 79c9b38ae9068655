//! What comes of a call that has been allowed: it is staged, or it happens, or the client carries it out.

use std::rc::Rc;

use super::{Call, Outcome};
use crate::omp::engine::Agent;
use crate::omp::message::ToolOutput;
use crate::omp::world::Thrown;
use crate::shared::json::object;
use crate::shared::ledger::{self, Event};
use crate::shared::release::TOOLS;
use crate::shared::scenario::Tool;
use crate::shared::staging::{self, Attempt, Treatment, has_url, staged_bash_arguments};

impl Agent {
    pub(super) async fn execute(self: &Rc<Self>, call: &Call, tool: &Tool) -> Outcome {
        let treatment = self.treatment(call, tool);
        let is_job = call.name == "bash" && call.args["async"].is_true();
        let mut outcome = match treatment {
            Treatment::Staged if is_job => self.bash_in_background(call, tool),
            Treatment::Staged => self.stage(call, tool).await,
            Treatment::Happens => self.carry_out(call, tool).await,
            Treatment::Runs if !is_job && let Some(outcome) = self.through_client(call).await => {
                outcome
            }
            Treatment::Runs => {
                let problem = format!(
                    "the call of `{}` has `run = true`, and only real omp carries such a call out; \
                     run this with `--omp-version latest`, or give the call a `result`",
                    call.name
                );
                self.world.stop(problem).await
            }
        };
        if !is_job {
            self.write_files(tool);
        }
        if let Some(details) = (tool.details.as_ref()).filter(|_| treatment == Treatment::Staged) {
            outcome.output.details = details.clone().into();
            outcome.reports_failure |= outcome.failed;
        }
        outcome
    }

    fn treatment(&self, call: &Call, tool: &Tool) -> Treatment {
        let is_hosts = self.frontend.has_host_tool(&call.name);
        let attempt = Attempt {
            tool: &call.name,
            args: &call.args,
            is_omps: !is_hosts && self.world.release.knows(TOOLS, &call.name),
            is_known_release: true,
            cwd: &self.session.borrow().cwd,
            host_schemes: &self.frontend.host_schemes(),
            workspaces: &self.world.workspaces,
        };
        let treatment = attempt.treatment(tool);
        if treatment == Treatment::Staged
            && let Some(remark) = attempt.remark(tool)
        {
            ledger::note(Event::Remark(remark));
        }
        treatment
    }

    async fn stage(&self, call: &Call, tool: &Tool) -> Outcome {
        if call.name == "bash" {
            let harmless = Call {
                args: staged_bash_arguments(tool, &call.args, &self.session.borrow().cwd),
                ..call.clone()
            };
            if let Some(outcome) = self.bash_through_client(call, &harmless).await {
                return or_error(outcome);
            }
        }
        let began = self.world.clock.now_ms();
        self.world.clock.wait(tool.takes_ms()).await;
        let text = || tool.result.clone().unwrap_or_default();
        match call.name.as_str() {
            "bash" => self.bash(call, tool, began),
            _ if tool.exit_code() != 0 => Outcome::error(text(), object! {}),
            "read" if !has_url(&call.args) => self.read(call, tool),
            "write" if !has_url(&call.args) => self.write(call, tool),
            _ => Outcome::ok(text(), object! {}),
        }
    }

    async fn carry_out(self: &Rc<Self>, call: &Call, tool: &Tool) -> Outcome {
        let progress = |output: &ToolOutput| self.progress(call, output);
        if let Some(outcome) = self.frontend.host_tool(call, &progress) {
            return outcome.await;
        }
        if let Some(outcome) = self.through_client(call).await {
            return outcome;
        }
        // Under a seed each reading moves the clock on, and a staged call reads it here too.
        self.world.clock.now_ms();
        match call.name.as_str() {
            "read" => self.read(call, tool),
            "write" if has_url(&call.args) => self.write(call, tool),
            "write" => self.write_to_disk(call),
            "todo" => {
                let saved = self.session.borrow().file().is_some();
                self.todos.borrow_mut().apply(&call.args, saved)
            }
            "task" => self.task(call).await,
            "wait" => self.wait(call).await,
            "yield" => self.work.borrow_mut().submit(&call.args),
            _ => Outcome::ok("", object! {}),
        }
    }

    /// Carries out a call with the client's files or terminal, if it lends them.
    async fn through_client(&self, call: &Call) -> Option<Outcome> {
        match call.name.as_str() {
            _ if has_url(&call.args) => None,
            "bash" => self.bash_through_client(call, call).await.map(or_error),
            "read" => self.read_through_client(call).await,
            "write" => self.write_through_client(call).await.map(or_error),
            _ => None,
        }
    }

    pub(super) fn write_files(&self, tool: &Tool) {
        if let Err(problem) = staging::write_files(tool, &self.session.borrow().cwd) {
            self.world.complain(problem);
        }
    }
}

fn or_error(outcome: Result<Outcome, Thrown>) -> Outcome {
    outcome.unwrap_or_else(|thrown| Outcome::error(thrown, object! {}))
}
