//! Where a conversation may be resumed, and what the end of a turn means for the next resume.

use std::path::{Path, PathBuf};

use super::findings::quote;
use super::omp;
use super::outcome::{AgentOutput, Status, WarningKind};
use super::plan::{AgentError, Invocation};
use super::seat::{SeatState, is_safe_id};
use crate::config::{AgentKind, AgentSpec};

/// How agents say that they have no conversation by an id, in lower case and without the id and any
/// quotes. The first four are the words of omp 18.2.3, Claude Code 2.1.358, codex 0.177.3 and
/// opencode 1.19.5.
const REFUSALS: &[&str] = &[
    "session not found",
    "session belongs to a directory that no longer exists",
    "no conversation found",
    "no rollout found",
    "conversation not found",
    "thread not found",
    "no session found",
    "no such session",
    "session does not exist",
];

/// The directory that the agent is told to work in.
pub(super) fn working_folder(spec: &AgentSpec, cwd: &Path) -> PathBuf {
    match spec.kind {
        AgentKind::Omp => omp::working_folder(spec, cwd),
        _ => cwd.to_owned(),
    }
}

/// omp runs a resumed session's tools in the directory where it began, wherever it is started.
pub(super) fn require_same_folder(
    spec: &AgentSpec,
    seat: &SeatState,
    invocation: &Invocation,
) -> Result<(), AgentError> {
    let Some(id) = seat.resume_id(spec.kind, invocation.sessions) else {
        return Ok(());
    };
    // A seat that magi wrote has no directory.
    let saved =
        || (spec.kind == AgentKind::Omp).then(|| omp::session_folder(spec, &invocation.cwd, id))?;
    let asked = working_folder(spec, &invocation.cwd);
    match seat.cwd.clone().or_else(saved) {
        // Nothing can be written in one that is gone, and the agent's own refusal frees the seat.
        Some(theirs) if theirs.is_dir() && !same_folder(&theirs, &asked) => {
            Err(AgentError::Invalid(format!(
                "the seat's conversation belongs to {}, and {} cannot move it to {}; \
                 work in that directory, or use another seat",
                theirs.display(),
                spec.kind,
                asked.display()
            )))
        }
        _ => Ok(()),
    }
}

fn same_folder(theirs: &Path, ours: &Path) -> bool {
    theirs == ours
        || theirs
            .canonicalize()
            .is_ok_and(|theirs| ours.canonicalize().is_ok_and(|ours| theirs == ours))
}

pub(super) struct FinishedTurn<'a> {
    pub(super) kind: AgentKind,
    /// The id that the seat had for this turn.
    pub(super) resumed: Option<&'a str>,
    /// The directory that the agent was told to work in.
    pub(super) folder: &'a Path,
    pub(super) saw_events: bool,
    /// The stream itself explains a failure.
    pub(super) stream_failed: bool,
}

impl FinishedTurn<'_> {
    /// Leaves the seat with an id that can be resumed, or none, and warns of whatever was lost.
    pub(super) fn update(&self, seat: &mut SeatState, output: &mut AgentOutput) {
        if let Some(id) = &output.session {
            seat.remember(self.kind, Some(id));
        }
        let continued = match self.resumed {
            Some(resumed) => self.check_resume(resumed, seat, output),
            None => false,
        };
        // Claude Code's id is of our choosing, and names nothing if it never began the conversation.
        if self.kind == AgentKind::Claude && self.resumed.is_none() && self.never_began(output) {
            seat.remember(self.kind, None);
        }
        if self.was_not_saved(output) {
            let next = if continued {
                "the next turn resumes the conversation without it"
            } else {
                seat.remember(self.kind, None);
                "the next turn starts afresh"
            };
            let message = format!("omp could not save this turn, so {next}");
            output.warn(WarningKind::NotSaved, message);
        }
        self.check_folder(seat, output);
    }

    fn check_folder(&self, seat: &mut SeatState, output: &mut AgentOutput) {
        if output.warns(WarningKind::ResumeFresh) {
            seat.settle_in(self.kind, self.folder);
        }
        let Some(theirs) = &output.cwd else { return };
        if seat.cwd.is_none() {
            seat.settle_in(self.kind, theirs);
        }
        if !same_folder(theirs, self.folder) {
            let (theirs, ours) = (theirs.display(), self.folder.display());
            let message = format!(
                "the session belongs to {theirs}, so its tools ran there and not in {ours}"
            );
            output.warn(WarningKind::OtherDirectory, message);
        }
    }

    /// Whether the turn was part of the conversation `resumed`.
    fn check_resume(&self, resumed: &str, seat: &mut SeatState, output: &mut AgentOutput) -> bool {
        let other_id = output.session.as_ref().filter(|id| !continues(id, resumed));
        let (kind, message) = if !is_safe_id(resumed) {
            let id = quote(resumed);
            (
                WarningKind::BadSessionId,
                format!("the seat's id {id} is not safe to resume, so the turn started afresh"),
            )
        } else if self.never_began(output) && is_refusal(&output.stderr, resumed) {
            seat.remember(self.kind, None);
            (
                WarningKind::ResumeRefused,
                format!("session {resumed} cannot be resumed; the next turn starts afresh"),
            )
        } else if let Some(id) = other_id {
            (
                WarningKind::ResumeFresh,
                format!(
                    "asked to resume {resumed}, the agent answered as {id}, without the earlier turns"
                ),
            )
        } else {
            return true;
        };
        output.warn(kind, message);
        false
    }

    /// The agent gave up by itself, before any event.
    fn never_began(&self, output: &AgentOutput) -> bool {
        // Codes from 126 up are a shell's, or stand for a signal.
        let gave_up = output
            .exit_code
            .is_some_and(|code| (1..126).contains(&code));
        output.status == Status::Failed && gave_up && !self.saw_events
    }

    /// omp 18.2.3 reports the first failed write and keeps trying. If the last try fails too, it says
    /// so and exits 1.
    fn was_not_saved(&self, output: &AgentOutput) -> bool {
        let failed_for_it = output.status == Status::Failed && !self.stream_failed;
        self.kind == AgentKind::Omp
            && (output
                .stderr
                .contains("Session persistence is still failing")
                || output.stderr.contains("Session persistence failed") && failed_for_it)
    }
}

/// An agent also gives up over a mistyped model or flag, or a lapsed login, and none of these may
/// cost the conversation. Their messages can well mention a session, so only a refusal's words count.
fn is_refusal(stderr: &str, id: &str) -> bool {
    let said = stderr.replace(id, "").replace(['"', '\'', '`'], "");
    let words: Vec<&str> = said.split_whitespace().collect();
    let said = words.join(" ").to_lowercase();
    REFUSALS.iter().any(|refusal| said.contains(refusal))
}

/// omp resumes by a prefix of the id, in either case.
fn continues(id: &str, resumed: &str) -> bool {
    id.get(..resumed.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(resumed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::omp("Error: Session \"s-1\" not found.", true)]
    #[case::omp_moved("Session \"s-1\" belongs to a directory that no longer exists", true)]
    #[case::silence("", false)]
    #[case::usage("Usage: codex exec resume <SESSION_ID> [PROMPT]", false)]
    #[case::flag("error: unexpected argument '--session' found", false)]
    #[case::login("Your session has expired. Please log in again.", false)]
    #[case::busy("Session s-1 is in use by another process", false)]
    #[case::disk("EACCES: permission denied, open '/sessions/s-1.jsonl'", false)]
    #[case::model("Resuming session s-1\nModel \"x\" not found", false)]
    fn only_a_refusal_is_one(#[case] stderr: &str, #[case] refusal: bool) {
        assert_eq!(is_refusal(stderr, "s-1"), refusal);
    }
}
