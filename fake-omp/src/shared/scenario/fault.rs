//! The `[fault]` table: what goes wrong with the process or its bytes, whatever the model says.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::checked;
use super::{ACP_FRAMES, EventMark, Signal};
use crate::shared::host_script::MAX_PAD_BYTES;
use crate::shared::host_script::is_rpc_command;
use crate::shared::words::listed;

/// The frames that the fake prints. A fault that named another would silently do nothing.
const EVENTS: &str = "session advisor_cost_changed agent_start agent_end turn_start turn_end \
    message_start message_update message_end text_start text_delta text_end thinking_start \
    thinking_delta thinking_end toolcall_start toolcall_delta toolcall_end tool_execution_start \
    tool_execution_update tool_execution_end auto_retry_start auto_retry_end auto_compaction_start \
    auto_compaction_end notice todo_reminder ttsr_triggered model_changed retry_fallback_applied \
    retry_fallback_succeeded ready response prompt_result session_settled extension_ui_request \
    available_commands_update command_output subagent_lifecycle subagent_progress subagent_event \
    host_tool_call host_tool_cancel host_uri_request host_uri_cancel";
/// The ACP methods that the fake answers.
const METHODS: &str = "initialize authenticate session/new session/list session/load \
    session/resume session/fork session/close session/set_mode session/set_config_option \
    session/prompt";
const ROLES: &str = "user assistant toolResult custom fileMention";

/// Faults of the process and its bytes. Real omp cannot be made to show them on demand.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(rename = "Fault")]
#[non_exhaustive]
pub struct Fault {
    /// The stream ends after this event. `exit`, `signal` and `hang` then apply as at its real end.
    pub stop_after: Option<EventMark>,
    /// The exit code, whatever happened.
    pub exit: Option<u8>,
    /// The process dies by this signal in place of exiting.
    pub signal: Option<Signal>,
    /// The process stays alive in place of exiting.
    pub hang: bool,
    /// A line for stderr at the end.
    pub stderr: Option<String>,
    /// Events that are left out.
    pub omit: Vec<EventMark>,
    /// A terminal `agent_end` and a new `agent_start` follow each turn that called a tool.
    pub early_agent_end: bool,
    /// The last line is cut short.
    pub cut_last_line: Option<CutLine>,
    /// stdout is written this many bytes at a time, which splits characters.
    pub write_bytes: Option<NonZeroUsize>,
    /// Each U+FFFD is written as the lone surrogate escape `\ud83d`.
    pub lone_surrogates: bool,
    /// A line that is not JSON, written before the header and before each `turn_end`.
    pub noise: Option<String>,
    /// Bytes glued to the front of the header and of each frame that carries an answer.
    pub glue: Option<String>,
    /// The last assistant message gains a thinking block of this size, in each line that has it.
    #[schemars(range(max = MAX_PAD_BYTES))]
    pub pad_bytes: Option<usize>,
    /// Every `message_update` repeats the whole message so far.
    pub full_updates: bool,
    /// stdin is not read first.
    pub stdin: Option<StdinFault>,
    /// A process that holds stdout and stderr open outlives the fake, for at most two minutes.
    pub hold_pipes: bool,
    /// A command in a process group of its own outlives the fake, for at most two minutes.
    pub orphans: bool,
    /// `--resume` goes wrong.
    pub resume: Option<ResumeFault>,
}
checked!(Fault);

impl Fault {
    /// These faults and those of `other`, which wins where both set one thing.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let ends = other.exit.is_some() || other.signal.is_some() || other.hang;
        let ending = if ends { &other } else { &self };
        let (exit, signal, hang) = (ending.exit, ending.signal, ending.hang);
        Self {
            stop_after: other.stop_after.or(self.stop_after),
            exit,
            signal,
            hang,
            stderr: other.stderr.or(self.stderr),
            omit: [self.omit, other.omit].concat(),
            early_agent_end: other.early_agent_end || self.early_agent_end,
            cut_last_line: other.cut_last_line.or(self.cut_last_line),
            write_bytes: other.write_bytes.or(self.write_bytes),
            lone_surrogates: other.lone_surrogates || self.lone_surrogates,
            noise: other.noise.or(self.noise),
            glue: other.glue.or(self.glue),
            pad_bytes: other.pad_bytes.or(self.pad_bytes),
            full_updates: other.full_updates || self.full_updates,
            stdin: other.stdin.or(self.stdin),
            hold_pipes: other.hold_pipes || self.hold_pipes,
            orphans: other.orphans || self.orphans,
            resume: other.resume.or(self.resume),
        }
    }

    fn mistake(&self) -> Option<String> {
        let endings = [self.exit.is_some(), self.signal.is_some(), self.hang];
        let unknown = |mark: &&EventMark| match (mark.kind(), mark.role.as_deref()) {
            ("response", Some(command)) => !is_rpc_command(command) && !listed(METHODS, command),
            (kind, role) => {
                !listed(EVENTS, kind) && !listed(ACP_FRAMES, kind)
                    || role.is_some_and(|role| !listed(ROLES, role))
            }
        };
        if endings.into_iter().filter(|&set| set).count() > 1 {
            Some("a process ends in one way; keep one of `exit`, `signal` and `hang`".into())
        } else if self.pad_bytes > Some(MAX_PAD_BYTES) {
            Some("`pad_bytes` is over the limit of 256 MiB".into())
        } else {
            let mark = self.stop_after.iter().chain(&self.omit).find(unknown)?;
            Some(format!(
                "the fake never prints `{mark}`; its events are: {EVENTS} {ACP_FRAMES}; its roles are: {ROLES}"
            ))
        }
    }
}

/// Where a line is cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CutLine {
    /// Half way.
    Record,
    /// Inside its last character of several bytes, or half way if it has none.
    Character,
}

/// When stdin is read. Either way the prompt is not seen, and more than a pipe holds is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StdinFault {
    /// After the whole stream is written.
    Late,
    /// Never.
    Never,
}

/// How `--resume` goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ResumeFault {
    /// It is answered in a new session, under another id.
    Fresh,
    /// The session is not found.
    Refused,
}
