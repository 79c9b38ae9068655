//! `bash`. No command is run: the scenario gives its output, or an ACP client runs it.

use std::rc::Rc;

use super::execution::write_files;
use super::spec::{AcpGate, AcpKind, Tier, ToolSpec, dialog_line};
use super::target::is_plain_text;
use super::{Call, Execution, MAX_LINE_UNITS, NoResult, Outcome};
use crate::omp::engine::{Agent, CommandExit, jobs};
use crate::omp::message::ToolOutput;
use crate::shared::files::MAX_OUTPUT_BYTES;
use crate::shared::json::object;
use crate::shared::release::{BASH_SERVICES, LAST_BASH_UPDATE};
use crate::shared::scenario::Tool;
use crate::shared::staging::staged_bash_arguments;

pub(crate) const BASH: ToolSpec = ToolSpec {
    changes_things: true,
    dialog: |args| vec![dialog_line("Command: ", &args["command"])],
    acp_source: |args| Some(format!("$ {}", args["command"].as_text()?)),
    acp_gate: |args| AcpGate::Asks(args["command"].as_str().unwrap_or_default().into()),
    stage: |it| Box::pin(stage(it)),
    through_editor: |it| Box::pin(in_terminal(it, it.call)),
    aborted,
    ..ToolSpec::new("bash", Tier::Exec, AcpKind::Execute)
};

const TIMEOUT_SECONDS: u64 = 300;

/// A command goes to the background after this long, or this long before its timeout.
const FOREGROUND_MS: u64 = 60_000;
const BEFORE_TIMEOUT_MS: u64 = 1_000;

/// Even a command that takes no time outlasts the reply to a steering message.
const SHELL_START_MS: u64 = 100;

/// omp changes any other `timeout`, and says so in the result.
const TIMEOUTS: std::ops::RangeInclusive<u64> = 1..=3600;

/// omp's own tool reports even a staged call, so its arguments and its output count.
fn check(it: Execution<'_>) -> Result<(), NoResult> {
    let (args, output) = (
        &it.call.args,
        it.scripted.result.as_deref().unwrap_or_default(),
    );
    let has_services = it.agent.world.release.has(BASH_SERVICES);
    let what = if has_services && args["name"].as_text().is_some() {
        "the parameter `bash.name`, which starts a service"
    } else if has_services && (args.contains_key("env") || args.contains_key("ready")) {
        return Err(NoResult::Thrown(
            "ready and env require a service name.".into(),
        ));
    } else if args["pty"].is_true() {
        "`bash` with `pty = true`"
    } else if args.contains_key("timeout")
        && !args["timeout"]
            .as_u64()
            .is_some_and(|it| TIMEOUTS.contains(&it))
    {
        "`bash` with a `timeout` that is no whole number from 1 to 3600"
    } else if output.len() > MAX_OUTPUT_BYTES {
        return Err(NoResult::too_long(it));
    } else if output.lines().any(|line| line.len() > MAX_LINE_UNITS) {
        "how omp cuts a line of over 768 bytes in the output of `bash`"
    } else if output.contains('\r') || !is_plain_text(output) {
        "what omp makes of control characters in the output of `bash`"
    } else {
        return Ok(());
    };
    Err(NoResult::Unplayed(what.into()))
}

async fn stage(it: Execution<'_>) -> Outcome {
    let (agent, call) = (it.agent, it.call);
    if let Err(stop) = check(it) {
        return it.settle(Err(stop)).await;
    }
    if call.args["async"].is_true() {
        return start_job(it, it.scripted.takes_ms(), "Backgrounded as job");
    }
    let harmless = Call {
        args: staged_bash_arguments(it.scripted, &call.args, &agent.session.borrow().cwd),
        ..call.clone()
    };
    if let Some(outcome) = in_terminal(it, &harmless).await {
        return outcome;
    }
    let (clock, steered) = (&agent.world.clock, agent.queues.steered());
    let started = clock.peek_ms();
    let began = tokio::select! {
        biased;
        () = steered, if may_go_to_background(agent) && agent.world.toggles.get().steers_at_once => {
            let spent_ms = clock.peek_ms().saturating_sub(started);
            let left_ms = it.scripted.takes_ms().saturating_sub(spent_ms).max(SHELL_START_MS);
            let words = "Backgrounded early to handle an incoming message, as job";
            return start_job(it, left_ms, words);
        }
        began = take_time(it) => began,
    };
    // A shell is slow to start, so a `read` in the same reply ends first.
    tokio::task::yield_now().await;
    let exit = scripted_exit(it.scripted);
    if !exit.output.is_empty() {
        it.update(&exit.output, object! {});
    }
    let outcome = outcome(it, &exit, began);
    // This update comes from the job that omp makes of each command.
    if may_go_to_background(agent) {
        call.report_output(agent, &outcome.output);
    }
    outcome
}

fn may_go_to_background(agent: &Agent) -> bool {
    agent.world.release.has(LAST_BASH_UPDATE) && agent.out.has_job_manager()
}

/// Refuses a command that lasts until omp would send it to the background, or time it out.
async fn take_time(it: Execution<'_>) -> u64 {
    let world = &it.agent.world;
    let mut limit_ms = timeout(it.call) * 1000;
    if may_go_to_background(it.agent) {
        limit_ms = (limit_ms - BEFORE_TIMEOUT_MS).min(FOREGROUND_MS);
    }
    if it.scripted.takes_ms() >= limit_ms {
        world.clock.wait(limit_ms).await;
        let what = format!("what omp does about a command of `bash` that lasts {limit_ms} ms");
        return world.refuse(what).await;
    }
    it.take_time().await
}

/// Has the client's terminal run the command of `given`, which may stand in for the model's.
async fn in_terminal(it: Execution<'_>, given: &Call) -> Option<Outcome> {
    if it.call.args["async"].is_true() {
        return None;
    }
    let on_update = |output: &ToolOutput| it.call.report_output(it.agent, output);
    let editor = it.agent.out.frontend.editor()?;
    let running = editor.run_command(given, &on_update)?;
    let began = it.agent.world.clock.now_ms();
    let exit = running.await;
    Some(exit.map_or_else(Outcome::thrown, |exit| outcome(it, &exit, began)))
}

fn outcome(it: Execution<'_>, ran: &CommandExit, began: u64) -> Outcome {
    let wall_ms = it.agent.world.clock.since_exact(began);
    let details = object! {
        "timeoutSeconds": timeout(it.call),
        "terminalId": ran.terminal.as_ref(),
        "wallTimeMs": wall_ms,
        "exitCode": Some(ran.exit_code).filter(|&code| code != 0),
    };
    Outcome {
        failed: ran.exit_code != 0,
        ..Outcome::ok(command_report(ran, wall_ms), details)
    }
}

/// The result is `words` and the job's id.
fn start_job(it: Execution<'_>, takes_ms: u64, words: &str) -> Outcome {
    if !it.agent.out.has_job_manager() {
        return Outcome::thrown("Async job manager unavailable for this session.");
    }
    let id = it.agent.jobs.next_command_id();
    let (agent, scripted) = (Rc::clone(it.agent), it.scripted.clone());
    let work = async move {
        let clock = &agent.world.clock;
        let began = clock.now_ms();
        clock.wait(takes_ms).await;
        write_files(&agent, &scripted);
        command_report(&scripted_exit(&scripted), clock.since(began) as f64)
    };
    jobs::start(it.agent, BASH.name, &id, it.call.text("command"), work);
    let job = object! {"state": "running", "jobId": &id, "type": BASH.name};
    let details = object! {"async": job, "timeoutSeconds": timeout(it.call)};
    Outcome {
        is_background: true,
        ..Outcome::ok(format!("{words} {id}"), details)
    }
}

fn aborted(agent: &Agent) -> Outcome {
    const CANCELLED: &str = "[Command cancelled]\n";
    if !agent.world.release.has(LAST_BASH_UPDATE) {
        return Outcome::thrown(CANCELLED);
    }
    Outcome {
        late_update: Some(CANCELLED),
        ..Outcome::thrown("Command aborted")
    }
}

fn timeout(call: &Call) -> u64 {
    call.args["timeout"].as_u64().unwrap_or(TIMEOUT_SECONDS)
}

fn scripted_exit(scripted: &Tool) -> CommandExit {
    CommandExit {
        output: scripted.result.clone().unwrap_or_default(),
        exit_code: scripted.exit_code().into(),
        terminal: None,
    }
}

fn command_report(ran: &CommandExit, wall_ms: f64) -> String {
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
