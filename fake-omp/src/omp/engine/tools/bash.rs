//! What omp would report of a command that gave the scenario's output.

use std::rc::Rc;

use super::{Call, Outcome};
use crate::omp::engine::{Agent, Ran};
use crate::omp::message::ToolOutput;
use crate::omp::world::Thrown;
use crate::shared::json::object;
use crate::shared::release::LAST_BASH_UPDATE;
use crate::shared::scenario::Tool;

const TIMEOUT_SECONDS: u64 = 300;

impl Agent {
    pub(super) fn bash(&self, call: &Call, tool: &Tool, began: u64) -> Outcome {
        if let Some(output) = tool.result.as_ref().filter(|output| !output.is_empty()) {
            self.update(call, output, object! {});
        }
        let outcome = self.command_outcome(call, &scripted(tool), began);
        // It comes from the job that omp makes of each command.
        if self.world.release.has(LAST_BASH_UPDATE) && self.frontend.has_job_manager() {
            self.progress(call, &outcome.output);
        }
        outcome
    }

    /// Has the client's terminal run the command of `given`, and reports on it as on `call`.
    pub(super) async fn bash_through_client(
        &self,
        call: &Call,
        given: &Call,
    ) -> Option<Result<Outcome, Thrown>> {
        let progress = |output: &ToolOutput| self.progress(call, output);
        let running = self.frontend.run_command(given, &progress)?;
        let began = self.world.clock.now_ms();
        Some((running.await).map(|ran| self.command_outcome(call, &ran, began)))
    }

    fn command_outcome(&self, call: &Call, ran: &Ran, began: u64) -> Outcome {
        let wall_ms = self.world.clock.since_exact(began);
        let details = object! {
            "timeoutSeconds": timeout(call),
            "terminalId": ran.terminal.as_ref(),
            "wallTimeMs": wall_ms,
            "exitCode": Some(ran.exit_code).filter(|&code| code != 0),
        };
        Outcome {
            failed: ran.exit_code != 0,
            ..Outcome::ok(command_report(ran, wall_ms), details)
        }
    }

    pub(super) fn bash_in_background(self: &Rc<Self>, call: &Call, tool: &Tool) -> Outcome {
        if !self.frontend.has_job_manager() {
            let text = "Async job manager unavailable for this session.";
            return Outcome::error(text, object! {});
        }
        let id = self.jobs.next_command_id();
        let job = object! {"state": "running", "jobId": &id, "type": "bash"};
        let details = object! {"async": job, "timeoutSeconds": timeout(call)};
        let outcome = Outcome::ok(format!("Backgrounded as job {id}"), details);
        let command = call.args["command"].as_str().unwrap_or_default();
        let (agent, tool) = (Rc::clone(self), tool.clone());
        self.background("bash", &id, command, async move {
            let began = agent.world.clock.now_ms();
            agent.world.clock.wait(tool.takes_ms()).await;
            agent.write_files(&tool);
            command_report(&scripted(&tool), agent.world.clock.since(began) as f64)
        });
        outcome
    }

    pub(super) fn cancelled_command(&self) -> Outcome {
        const CANCELLED: &str = "[Command cancelled]\n";
        match self.world.release.has(LAST_BASH_UPDATE) {
            true => Outcome {
                late_update: Some(CANCELLED),
                ..Outcome::error("Command aborted", object! {})
            },
            false => Outcome::error(CANCELLED, object! {}),
        }
    }
}

fn timeout(call: &Call) -> u64 {
    call.args["timeout"].as_u64().unwrap_or(TIMEOUT_SECONDS)
}

fn scripted(tool: &Tool) -> Ran {
    Ran {
        output: tool.result.clone().unwrap_or_default(),
        exit_code: tool.exit_code().into(),
        terminal: None,
    }
}

fn command_report(ran: &Ran, wall_ms: f64) -> String {
    let output = Some(ran.output.as_str()).filter(|output| !output.is_empty());
    let text = format!(
        "{}\n\nWall time: {:.2} seconds",
        output.unwrap_or("(no output)"),
        wall_ms / 1000.0
    );
    match ran.exit_code {
        0 => text,
        code => format!("{text}\n\nCommand exited with code {code}"),
    }
}
