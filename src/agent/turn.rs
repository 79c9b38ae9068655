//! One turn from end to end: plans it, runs it, and weighs the stream against how the process ended.

use std::path::Path;
use std::time::{Duration, Instant};

use ompkit_protocol::process::Exit;

use super::enforcement::{Permitted, permit};
use super::outcome::{AgentOutput, Progress, Status, WarningKind};
use super::plan::{AgentError, Invocation, plan};
use super::reader::Reader;
use super::resume::{FinishedTurn, working_folder};
use super::seat::SeatState;
use super::supervise::{Limits, ProcessEnd, Running, StopCause};
use super::{claude, noise, omp};
use crate::config::{AgentKind, AgentSpec};

/// Runs one turn, and updates the seat so that the next one continues the conversation.
///
/// An error means that the agent never started. At the deadline the agent is stopped with all that
/// it started, and the output has what had arrived. Dropping the future kills them likewise, and the
/// seat keeps the session id. It needs a tokio runtime with I/O and time enabled.
pub async fn invoke(
    spec: &AgentSpec,
    seat: &mut SeatState,
    invocation: &Invocation,
) -> Result<AgentOutput, AgentError> {
    invoke_with(spec, seat, invocation, std::future::pending(), |_| {}).await
}

/// As [`invoke`], but reports progress whenever output arrives, and ends the turn early once
/// `interrupt` completes. An interrupted turn is [`Status::Failed`] and has what had arrived.
pub async fn invoke_with(
    spec: &AgentSpec,
    seat: &mut SeatState,
    invocation: &Invocation,
    interrupt: impl Future<Output = ()>,
    mut progress: impl FnMut(&Progress),
) -> Result<AgentOutput, AgentError> {
    let invocation = &resolved(invocation)?;
    let permitted = permit(spec, invocation)?;
    let spec = &permitted.spec;
    let (running, _prompt_folder) = start(&permitted, seat, invocation)?;
    let started = Instant::now();
    let resumed = seat
        .stored_id(spec.kind, invocation.sessions)
        .map(str::to_owned);
    let folder = working_folder(spec, &invocation.cwd);
    if seat.resume_id(spec.kind, invocation.sessions).is_none() {
        seat.settle_in(spec.kind, &folder);
    }
    seat.turns = seat.turns.saturating_add(1);

    let waits = match spec.kind {
        AgentKind::Omp => omp::Waits::of(spec, &invocation.cwd),
        _ => omp::Waits::default(),
    };
    let linger = |reader: &Reader| {
        invocation
            .linger
            .saturating_add(waits.limit(reader.advisor()))
    };
    let limits = Limits {
        timeout: spec.turn_timeout(invocation.timeout),
        linger,
    };
    let mut reader = Reader::new(spec.kind);
    let watch = |now: &Progress| {
        if now.session.is_some() && now.session != seat.captured_session {
            seat.remember(spec.kind, now.session.as_deref());
        }
        progress(now);
    };
    let ended = running
        .follow(&mut reader, limits, interrupt, watch)
        .await?;

    let (saw_events, lingered) = (reader.saw_events(), linger(&reader));
    let mut output = reader.finish();
    let finished = FinishedTurn {
        kind: spec.kind,
        resumed: resumed.as_deref(),
        folder: &folder,
        saw_events,
        stream_failed: output.status == Status::Failed,
    };
    output.duration_ms = started.elapsed().as_millis().try_into().ok();
    // A command may well take its prompt from the file.
    let prompt_unread = ended.prompt_unread && spec.kind != AgentKind::Command;
    weigh(&mut output, ended, lingered);
    if let (AgentKind::Claude, Some(error)) = (spec.kind, &mut output.error)
        && let Some(meaning) = claude::explain(error)
    {
        error.extend(["\n", meaning]);
    }
    if prompt_unread && output.usable {
        let message = "the agent answered without reading the whole prompt";
        output.warn(WarningKind::PromptUnread, message);
    }
    finished.update(seat, &mut output);
    if spec.kind == AgentKind::Omp {
        omp::warn_of_trouble(spec, &mut output);
    }
    if !permitted.left_out.is_empty() {
        let message = format!(
            "a read-only turn takes from a roster only what is listed as harmless, so it ran without: {}",
            permitted.left_out.join(", ")
        );
        output.warn(WarningKind::LeftOut, message);
    }
    Ok(output)
}

/// The same turn with absolute paths, because the agent takes a relative one from its own directory.
fn resolved(invocation: &Invocation) -> Result<Invocation, AgentError> {
    if invocation.prompt.trim().is_empty() {
        return Err(AgentError::Invalid("the prompt is empty".into()));
    }
    let mut resolved = invocation.clone();
    for path in resolved.writable.iter_mut().chain([&mut resolved.cwd]) {
        let refused = AgentError::io(format!("use the directory {}", path.display()));
        *path = std::path::absolute(&path).map_err(refused)?;
    }
    if !resolved.cwd.is_dir() {
        let cwd = resolved.cwd.display();
        return Err(AgentError::Invalid(format!(
            "{cwd} is not a directory to work in"
        )));
    }
    Ok(resolved)
}

/// Also gives the folder of the prompt file, which has to outlive the agent.
fn start(
    permitted: &Permitted,
    seat: &SeatState,
    invocation: &Invocation,
) -> Result<(Running, Option<tempfile::TempDir>), AgentError> {
    // A prompt can hold secrets, so it goes to the disk only if the plan asks for that.
    let plan_with = |prompt_file: &Path| plan(permitted, seat, invocation, prompt_file);
    let mut plan = plan_with(Path::new(""))?;
    let mut folder = None;
    if plan.needs_prompt_file {
        let private = private_folder().map_err(AgentError::io("make a folder for the prompt"))?;
        let file = folder.insert(private).path().join("prompt.md");
        std::fs::write(&file, &invocation.prompt)
            .map_err(AgentError::io("write the prompt file"))?;
        plan = plan_with(&file)?;
    }
    let name = &plan.argv[0];
    let program = permitted.spec.find(name, &invocation.cwd);
    let program = program.ok_or_else(|| AgentError::NotFound(name.clone()))?;
    let mut command = tokio::process::Command::new(&program);
    command
        .args(&plan.argv[1..])
        .current_dir(&invocation.cwd)
        .env("PWD", &invocation.cwd)
        // When we are ourselves an agent of magi, this names our prompt and not the child's.
        .env_remove("MAGI_PROMPT_FILE")
        .envs(&plan.env);
    let refused = AgentError::io(format!("start {}", program.display()));
    Ok((
        Running::start(command, plan.stdin).map_err(refused)?,
        folder,
    ))
}

fn private_folder() -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("ompkit-prompt-").tempdir()
}

/// How the process ended comes before whatever its stream says.
fn weigh(output: &mut AgentOutput, ended: ProcessEnd, linger: Duration) {
    let exit = Exit::from(ended.exit);
    (output.exit_code, output.signal) = (exit.code(), exit.signal());
    output.stderr = noise::plain(&ended.stderr);
    let overruled = ended
        .stopped
        .map_or(!ended.exit.success(), |why| why != StopCause::Lingering);
    if overruled && output.status == Status::CutShort {
        // omp also aborts its tool when it is stopped, and then that is not the cause.
        output.error = None;
    }
    match ended.stopped {
        Some(StopCause::Deadline) => output.set_status(Status::TimedOut),
        Some(StopCause::Interrupt) => {
            output.set_status(Status::Failed);
            output.error = Some("interrupted".into());
        }
        Some(StopCause::Lingering) => {
            let message =
                format!("the agent was done and still there {linger:?} later, so it was stopped");
            output.warn(WarningKind::Lingered, message);
        }
        None if ended.exit.success() => {}
        None => {
            output.set_status(Status::Failed);
            // What a process said before it was killed is not the reason that it was.
            let stderr = Some(output.stderr.trim())
                .filter(|said| !said.is_empty() && output.signal.is_none());
            output.error.get_or_insert_with(|| match stderr {
                Some(said) => said.to_owned(),
                None => format!("the agent ended with {}", ended.exit),
            });
        }
    }
    if !output.usable {
        // These warnings are about an answer, and there is none.
        let doubts = [
            WarningKind::EndedOnTool,
            WarningKind::BlankReply,
            WarningKind::Commentary,
        ];
        output
            .warnings
            .retain(|warning| !doubts.contains(&warning.kind));
    }
    if ended.pipe_held {
        let message = "the agent exited, and a process that it started still holds its output open";
        output.warn(WarningKind::PipeHeld, message);
    }
}
