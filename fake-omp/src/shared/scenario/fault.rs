//! The `[fault]` table: what goes wrong with the process or its bytes, whatever the model says.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::forms::checked;
use super::{ACP_FRAMES, EventMark, Scenario, Signal};
use crate::shared::host_script::{MAX_PAD_BYTES, is_rpc_command};
use crate::shared::json::Object;
use crate::shared::os::variable;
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
    /// A line for stderr at the start. If it is more than a pipe holds, nothing else comes until it is read.
    pub stderr_at_start: Option<String>,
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
    /// Frames that are sent beside omp's own.
    pub send: Vec<ExtraFrame>,
    /// Calls such as `--version` or `models` that go wrong. No other fault applies to those.
    pub probe: Vec<ProbeFault>,
}
checked!(Fault);

/// A frame that the fake would not send by itself.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExtraFrame {
    /// It comes just before this frame.
    pub before: Option<EventMark>,
    /// It comes just after this frame.
    pub after: Option<EventMark>,
    /// The frame. In a string, `{sessionId}` stands for the latest session that a frame has named.
    #[schemars(with = "Map<String, Value>")]
    pub frame: Object,
}

/// What a call that runs no session does in place of its work.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ProbeFault {
    /// The words with which its arguments begin, such as `--version` or `config get`.
    pub command: String,
    /// All that it prints on stdout.
    #[serde(default)]
    pub stdout: String,
    /// All that it prints on stderr.
    #[serde(default)]
    pub stderr: String,
    /// Its exit code. 0 if left out.
    #[serde(default)]
    pub exit: u8,
    /// How long it waits first.
    #[serde(default)]
    pub delay_ms: u64,
    /// It stays alive in place of exiting.
    #[serde(default)]
    pub hang: bool,
}

impl Fault {
    /// The scenario's faults with those of `FAKE_OMP_FAULT`: names with commas between, or a JSON
    /// list of them.
    pub(crate) fn of_call(scenario: &Scenario) -> Result<Self, String> {
        let list = variable("FAKE_OMP_FAULT").unwrap_or_default();
        let list = list.to_string_lossy();
        let plain = |_| list.split(',').map(|name| name.trim().into()).collect();
        let names: Vec<String> = serde_json::from_str(&list).unwrap_or_else(plain);
        let mut fault = scenario.fault.clone().unwrap_or_default();
        for name in names.iter().filter(|name| !name.is_empty()) {
            let added = Scenario::find(name).map_err(|error| error.to_string())?;
            fault = fault.and(added.fault.ok_or_else(|| {
                format!(
                    "FAKE_OMP_FAULT names {name}, which has no [fault] table; \
                     `ompkit scenarios --faults` lists those that have"
                )
            })?);
        }
        Ok(fault)
    }

    /// The frames that are omitted, or beside which one is sent.
    pub(crate) fn frames(&self) -> impl Iterator<Item = &EventMark> {
        let places = self.send.iter().flat_map(|it| [&it.before, &it.after]);
        self.omit.iter().chain(places.flatten())
    }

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
            stderr_at_start: other.stderr_at_start.or(self.stderr_at_start),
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
            send: [self.send, other.send].concat(),
            probe: [other.probe, self.probe].concat(),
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
        } else if self
            .send
            .iter()
            .any(|it| it.before.is_some() == it.after.is_some())
        {
            Some("a frame to `send` needs `before` or `after`, and only one".into())
        } else {
            let mark = self.stop_after.iter().chain(self.frames()).find(unknown)?;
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
