//! What a turn came to. Every kind gives this one result.

use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

/// The verdict on a turn. The first variant that fits is the one given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It was stopped at the deadline.
    TimedOut,
    /// It exited non-zero, died of a signal, was interrupted, or its last message is an error.
    Failed,
    /// The stream stops inside a message, or while the model is being asked for one.
    Incomplete,
    /// The model ran into its output limit.
    Truncated,
    /// omp itself ended the work before it was done: it stopped the run at a tool call, left a
    /// subagent's result behind, or took the end of the reply for thinking. The error says which.
    CutShort,
    /// There is no text.
    #[default]
    Empty,
    /// The last message calls a tool. Its text may be a verdict or only a note.
    EndedOnTool,
    /// The agent answered.
    Complete,
}

impl Status {
    /// Whether the text may be taken as the answer.
    pub fn is_usable(self) -> bool {
        matches!(self, Self::Complete | Self::EndedOnTool)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a [`Warning`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// The last message calls a tool.
    EndedOnTool,
    /// The agent left with a background job or a subagent unfinished.
    WorkPending,
    /// The text is one part of [`AgentOutput::message`].
    SplitAnswer,
    /// The real answer may be one of [`AgentOutput::earlier`].
    LaterReply,
    /// The last message has no text, so the text comes from one before it.
    BlankReply,
    /// An attempt failed before the last one.
    Retried,
    /// The prompt named files, which went to the model: [`AgentOutput::files`].
    FileMention,
    /// The agent's own remark.
    Notice,
    /// Some output was no event, and was passed over.
    Noise,
    /// The last line stops in the middle of an event.
    CutLine,
    /// A line was over the limit, and was dropped.
    LongLine,
    /// No line was an event of this kind of agent.
    NotAStream,
    /// The session id could pass for a flag or a path, and was dropped.
    BadSessionId,
    /// A resume was answered under another id, so without the conversation so far.
    ResumeFresh,
    /// A resume was refused, and the seat has forgotten the id.
    ResumeRefused,
    /// The agent worked in another directory than the one asked for.
    OtherDirectory,
    /// The agent finished and did not exit, so it was stopped.
    Lingered,
    /// Something that the agent started still holds its output open.
    PipeHeld,
    /// The agent answered, and had closed stdin before it had the whole prompt.
    PromptUnread,
    /// Another model took over during the turn: [`AgentOutput::model`].
    ModelFallback,
    /// omp's advisor has a note on the turn: [`AgentOutput::advice`].
    Advisor,
    /// The model marked the text as commentary on its work, and not as its final answer.
    Commentary,
    /// The last message ended in a way that ompkit does not know, so the status is a guess.
    UnknownEnding,
    /// The agent could not save the turn, so a resume will lack it.
    NotSaved,
    /// A subagent failed or was aborted: [`AgentOutput::subagents`].
    SubagentFailed,
    /// omp dropped the end of the text, to save it or to fit it in an RPC frame.
    Shortened,
    /// Another model answered than the one that was named: [`AgentOutput::model`].
    OtherModel,
    /// omp reported trouble on stderr, such as an MCP server that is down.
    Stderr,
    /// Enforced access left out some of the roster's arguments or variables.
    LeftOut,
}

/// Something noticed on the way. It is shown and serialised as `kind: message`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// A sentence for a person. It can quote the agent.
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.serialize(&mut *f)?;
        write!(f, ": {}", self.message)
    }
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Tokens and cost as the agent reports them, summed over its own messages. On a resume, codex's
/// tokens and Claude Code's cost cover the whole conversation.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Input tokens that were not read from a cache.
    pub input: u64,
    /// Output tokens, thinking included.
    pub output: u64,
    /// Input tokens read from a cache.
    pub cache_read: u64,
    /// Input tokens written to a cache.
    pub cache_write: u64,
    /// The size of the last request, where the agent reports each request.
    pub context: Option<u64>,
    /// US dollars, where the agent reports them.
    pub cost: Option<f64>,
}

impl Usage {
    /// Counts one more request. `context` is that of the latest one that has any.
    pub(super) fn add(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.context = more.context.or(self.context);
        self.cost = self.cost.into_iter().chain(more.cost).reduce(|a, b| a + b);
    }
}

/// A note from omp's advisor, which is a second model that reviews the turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What it says.
    pub note: String,
    /// `nit`, `concern` or `blocker`, in omp 18.2.3.
    pub severity: String,
    /// Its name, unless it is the default advisor.
    pub advisor: Option<String>,
}

/// A request that omp made for its own purposes, outside the conversation.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SideCall {
    /// omp's word for it, such as `auto-thinking`.
    pub purpose: String,
    /// Its model, as `provider/model`.
    pub model: Option<String>,
    /// What it used.
    pub usage: Usage,
}

/// How a subagent ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SubagentStatus {
    /// The input does not show its end.
    #[default]
    Unfinished,
    /// It gave its result.
    Completed,
    /// It ended with an error.
    Failed,
    /// It was cancelled or killed.
    Aborted,
}

/// A subagent that omp started in the turn.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
#[non_exhaustive]
pub struct Subagent {
    /// Its name in the session.
    pub id: String,
    /// How it ended.
    pub status: SubagentStatus,
    /// Why it failed or was aborted, if omp says.
    pub error: Option<String>,
    /// Its model, as `provider/model`.
    pub model: Option<String>,
    /// omp's own total of its tokens. A saved session has none for a subagent in the background.
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost: Option<f64>,
    /// Its tokens by kind, which omp does not give for a subagent in the background.
    pub usage: Option<Usage>,
}

/// The result of one turn.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
#[non_exhaustive]
pub struct AgentOutput {
    /// The last assistant text that is not blank, byte for byte, or `""`. After a failure it can be
    /// narration: [`answer`](Self::answer) gives it only when it can be trusted.
    pub text: String,
    /// The id of the conversation. It never looks like a flag or a path.
    pub session: Option<String>,
    /// The verdict.
    pub status: Status,
    /// [`Status::is_usable`] of the verdict.
    pub usable: bool,
    /// Why it failed, in the agent's own words if it gave any.
    pub error: Option<String>,
    /// What was noticed on the way.
    pub warnings: Vec<Warning>,
    /// What the turn used, if the agent says. omp's subagents are not in it.
    pub usage: Option<Usage>,
    /// The sum of [`Subagent::usage`], so without the subagents that ran in the background.
    pub subagent_usage: Option<Usage>,
    /// The first 1,000 of omp's subagents.
    pub subagents: Vec<Subagent>,
    /// The sum of [`SideCall::usage`]. It is not part of `usage`.
    pub side_usage: Option<Usage>,
    /// The first 1,000 of omp's side calls, which only a saved session records.
    pub side_calls: Vec<SideCall>,
    /// The model that wrote `text`, or with no text the last one asked, if the agent says. For omp it
    /// is `provider/model`.
    pub model: Option<String>,
    /// The notes of omp's advisors, oldest first. Past 64, the oldest that is no blocker goes.
    pub advice: Vec<Advice>,
    /// Whether the model meant `text` as its reply, rather than as a note beside a tool call or the
    /// start of a failed attempt. A turn can fail after its reply.
    pub replied: bool,
    /// The whole message, when `text` is only one part of it and it fits in 1 MiB.
    pub message: Option<String>,
    /// The messages before that one, oldest first: the latest 32 that fit in 1 MiB.
    pub earlier: Vec<String>,
    /// The text so far of a message that never ended, up to 1 MiB.
    pub partial: Option<String>,
    /// Files that went to the model because the prompt mentioned them.
    pub files: Vec<String>,
    /// The directory that the agent says it works in.
    pub cwd: Option<PathBuf>,
    /// The exit code, if there was a process and it exited.
    pub exit_code: Option<i32>,
    /// The signal that ended the process, if one did.
    pub signal: Option<i32>,
    /// The last 64 KiB of stderr.
    pub stderr: String,
    /// How long the process ran.
    pub duration_ms: Option<u64>,
}

impl AgentOutput {
    /// The text, if the turn is usable.
    pub fn answer(&self) -> Option<&str> {
        self.usable.then_some(&self.text)
    }

    /// Whether there is a warning of this kind.
    pub fn warns(&self, kind: WarningKind) -> bool {
        self.warnings.iter().any(|warning| warning.kind == kind)
    }

    pub(super) fn set_status(&mut self, status: Status) {
        self.status = status;
        self.usable = status.is_usable();
    }

    pub(super) fn warn(&mut self, kind: WarningKind, message: impl Into<String>) {
        let message = message.into();
        self.warnings.push(Warning { kind, message });
    }
}

/// How far a running turn has come.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Progress {
    /// The id of the conversation, once the agent has given it.
    pub session: Option<String>,
    /// Bytes of stdout so far.
    pub bytes: u64,
    /// Tool calls so far.
    pub tool_calls: u64,
    /// What the agent does now, such as the name and purpose of a tool. It can quote the agent.
    pub activity: String,
}
