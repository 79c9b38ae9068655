//! What is asked of an agent, and the command line that asks it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use super::enforcement::{Permitted, permit};
use super::resume::require_same_folder;
use super::seat::SeatState;
use super::{antigravity, claude, codex, command, omp, opencode};
use crate::config::{AgentKind, AgentSpec, Delivery};

/// The longest prompt that goes in argv. Linux allows an argument 128 KiB, and Windows a whole
/// command line 32,767 characters.
const MAX_ARGV_PROMPT_BYTES: usize = if cfg!(windows) { 30_000 } else { 120_000 };

/// What a seat may do to files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Access {
    /// The seat is not meant to write. Only codex is really kept from it: omp and opencode get the
    /// flags of a writing seat, and Claude Code keeps its shell.
    #[default]
    ReadOnly,
    /// The tools that write or run commands are taken away, or for codex sandboxed. A kind that can
    /// do neither is refused. omp keeps the tools of its extensions and MCP servers. Of a roster's
    /// arguments and variables only the harmless ones are passed on: see [`AgentSpec::trusted`].
    EnforcedReadOnly,
    /// The seat may write. codex keeps it to the working directory and [`Invocation::writable`].
    Write,
    /// As `Write`, and codex runs without its sandbox, which committing to a repository needs.
    Unsandboxed,
}

impl Access {
    pub(super) fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Unsandboxed)
    }
}

/// One turn to run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Invocation {
    /// The agent's working directory.
    pub cwd: PathBuf,
    /// What to ask.
    pub prompt: String,
    /// When to stop the agent and all that it started. 20 minutes at first.
    pub timeout: Duration,
    /// How long an agent that has said it is done may stay, silent, before it is stopped and its
    /// answer kept. 5 seconds at first. The time in which omp waits for an advisor, or for background
    /// work that it has announced, does not count.
    pub linger: Duration,
    /// What the seat may do to files.
    pub access: Access,
    /// More directories that a writing seat of codex or antigravity may change.
    pub writable: Vec<PathBuf>,
    /// Whether the seat's conversation is resumed. True at first.
    pub sessions: bool,
    /// Arguments for this turn, which follow the agent's own. They are the caller's, so enforced
    /// access refuses only a flag that contradicts it.
    pub extra_args: Vec<String>,
}

impl Invocation {
    /// A turn with the defaults.
    pub fn new(cwd: impl Into<PathBuf>, prompt: impl Into<String>) -> Self {
        Self {
            cwd: cwd.into(),
            prompt: prompt.into(),
            timeout: Duration::from_secs(20 * 60),
            linger: Duration::from_secs(5),
            access: Access::default(),
            writable: Vec::new(),
            sessions: true,
            extra_args: Vec::new(),
        }
    }

    /// The same turn with this time limit.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// The same turn with this access.
    #[must_use]
    pub fn with_access(mut self, access: Access) -> Self {
        self.access = access;
        self
    }
}

/// A turn could not be run. One that ran and went badly is an [`AgentOutput`](super::AgentOutput).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// The agent's program is missing.
    #[error("`{0}` is not an executable on PATH; install it, or add its folder to PATH")]
    NotFound(String),
    /// The agent or the turn is set up in a way that cannot work.
    #[error("{0}")]
    Invalid(String),
    /// The system refused.
    #[error("cannot {action}")]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: String,
        /// Why it failed.
        source: io::Error,
    },
}

impl AgentError {
    pub(super) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        let action = action.into();
        |source| Self::Io { action, source }
    }
}

/// How to start a turn.
#[derive(Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// What to write to stdin before closing it. With `None`, stdin is the null device.
    pub stdin: Option<String>,
    /// All to add to the environment, with as much of [`AgentSpec::env`] as the access allows.
    pub env: BTreeMap<String, String>,
    /// Whether the prompt has to be in the prompt file.
    pub needs_prompt_file: bool,
    /// The names of the roster's flags and variables that enforced access has left out.
    pub left_out: Vec<String>,
}

/// Leaves out the values of `env`, which is where keys are kept.
impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("argv", &self.argv)
            .field("stdin", &self.stdin)
            .field("env", &self.env.keys())
            .field("needs_prompt_file", &self.needs_prompt_file)
            .field("left_out", &self.left_out)
            .finish()
    }
}

/// What a kind's module is told, and the plan that it adds to.
pub(super) struct PlanBuilder<'a> {
    pub(super) spec: &'a AgentSpec,
    pub(super) seat: &'a SeatState,
    pub(super) invocation: &'a Invocation,
    pub(super) model: Option<&'a str>,
    /// The id to resume, which is safe to pass as an argument.
    pub(super) resume: Option<&'a str>,
    pub(super) prompt_file: &'a Path,
    pub(super) plan: Plan,
    /// The user's arguments, until they are added.
    extra_args: &'a [String],
}

impl PlanBuilder<'_> {
    pub(super) fn args<'s>(&mut self, args: impl IntoIterator<Item = &'s str>) {
        self.plan.argv.extend(args.into_iter().map(str::to_owned));
    }

    pub(super) fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.args([flag, value]);
        }
    }

    /// Adds the user's arguments here. Otherwise they follow all of ours.
    pub(super) fn extra_args(&mut self) {
        let extra_args = std::mem::take(&mut self.extra_args);
        self.plan.argv.extend_from_slice(extra_args);
    }

    /// For a kind that has no way to enforce a read-only seat.
    pub(super) fn refuse_enforcement(&self) -> Result<(), AgentError> {
        if self.invocation.access == Access::EnforcedReadOnly {
            return Err(AgentError::Invalid(format!(
                "an agent of kind `{}` cannot be kept from writing; run it in a disposable copy instead",
                self.spec.kind
            )));
        }
        Ok(())
    }

    /// Adds the prompt, which is always last.
    fn deliver(&mut self) -> Result<(), AgentError> {
        let (kind, prompt) = (self.spec.kind, &self.invocation.prompt);
        let argument = match (self.spec.delivery(), kind) {
            // opencode 1.19.5 puts an argument that has a space in quotes, escapes the quotes inside
            // it, and crashes on one that is a number. Only stdin arrives as it was sent.
            (Delivery::Stdin, _) | (Delivery::Argv, AgentKind::Opencode)
                if kind != AgentKind::Antigravity =>
            {
                self.args((kind == AgentKind::Codex).then_some("-"));
                self.plan.stdin = Some(prompt.clone());
                return Ok(());
            }
            (Delivery::Argv, _)
                if prompt.len() > MAX_ARGV_PROMPT_BYTES || prompt.contains('\0') =>
            {
                return Err(AgentError::Invalid(format!(
                    "a prompt in argv must be at most {MAX_ARGV_PROMPT_BYTES} bytes and hold no NUL; \
                     set `prompt_delivery` to \"stdin\" or \"file\""
                )));
            }
            (Delivery::Argv, _) => prompt.clone(),
            // agy never reads stdin.
            (Delivery::Stdin, _) | (Delivery::File, AgentKind::Antigravity) => {
                self.plan.needs_prompt_file = true;
                format!("@{}", utf8(self.prompt_file)?)
            }
            (Delivery::File, _) => {
                self.plan.needs_prompt_file = true;
                let file = utf8(self.prompt_file)?;
                format!(
                    "Your task is in the file {file} and nowhere else. Read all of it, then do as it says."
                )
            }
        };
        // Without `--` a prompt can pass for a flag or a subcommand, or join a list of tools.
        match kind {
            AgentKind::Claude | AgentKind::Opencode | AgentKind::Codex | AgentKind::Omp => {
                self.args(["--", &argument]);
            }
            AgentKind::Antigravity => self.args(["-p", &argument]),
            AgentKind::Command => self.args([argument.as_str()]),
        }
        Ok(())
    }
}

pub(super) fn utf8(path: &Path) -> Result<&str, AgentError> {
    let problem = || {
        format!(
            "{} is not UTF-8, so it cannot be named to an agent",
            path.display()
        )
    };
    path.to_str().ok_or_else(|| AgentError::Invalid(problem()))
}

/// The command line for the seat's next turn, for a caller that starts the process itself.
///
/// If the plan [needs it](Plan::needs_prompt_file), the caller writes the prompt to `prompt_file`.
pub fn build_command(
    spec: &AgentSpec,
    seat: &SeatState,
    invocation: &Invocation,
    prompt_file: &Path,
) -> Result<Plan, AgentError> {
    plan(&permit(spec, invocation)?, seat, invocation, prompt_file)
}

pub(super) fn plan(
    Permitted { spec, left_out }: &Permitted,
    seat: &SeatState,
    invocation: &Invocation,
    prompt_file: &Path,
) -> Result<Plan, AgentError> {
    require_same_folder(spec, seat, invocation)?;
    let model = spec.model.as_deref();
    if let Some(model) = model.filter(|model| model.is_empty() || model.starts_with('-')) {
        return Err(AgentError::Invalid(format!(
            "{model:?} is not the name of a model"
        )));
    }
    let mut builder = PlanBuilder {
        spec,
        seat,
        invocation,
        model,
        resume: seat.resume_id(spec.kind, invocation.sessions),
        prompt_file,
        plan: Plan::default(),
        extra_args: &spec.extra_args,
    };
    builder.args(spec.kind.program());
    match spec.kind {
        AgentKind::Claude => claude::arguments(&mut builder),
        AgentKind::Opencode => opencode::arguments(&mut builder)?,
        AgentKind::Antigravity => antigravity::arguments(&mut builder)?,
        AgentKind::Codex => codex::arguments(&mut builder)?,
        AgentKind::Omp => omp::arguments(&mut builder),
        AgentKind::Command => command::arguments(&mut builder)?,
    }
    builder.extra_args();
    builder.deliver()?;

    // The variables that scripts written for magi expect.
    let mut plan = builder.plan;
    let mut set = |name: &str, value: &str| plan.env.insert(name.into(), value.into());
    set("GIT_TERMINAL_PROMPT", "0");
    set("MAGI_RUN", "ompkit");
    set("MAGI_NODE", "ask");
    set("MAGI_SEAT", &seat.key);
    set("MAGI_TURN", &seat.turns.to_string());
    set(
        "MAGI_ALLOW_WRITE",
        if invocation.access.writes() { "1" } else { "0" },
    );
    if plan.needs_prompt_file {
        set("MAGI_PROMPT_FILE", utf8(prompt_file)?);
    }
    plan.env.extend(spec.env.clone());
    plan.left_out.clone_from(left_out);
    Ok(plan)
}
