//! Naming an event. A misspelt name would match nothing, and so pass in `no_events` for ever.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::RunMode;
use crate::shared::words::listed;

/// The events that can carry a message, and so a role.
const MESSAGE_EVENTS: &str = "message_start message_update message_end turn_end irc_message start \
    text_start text_delta text_end thinking_start thinking_delta thinking_end toolcall_start \
    toolcall_delta toolcall_end image_end done error";

/// Every other frame that omp prints in JSON or RPC mode, from 17.3.5 to 19.0.
const OTHER_EVENTS: &str = "session agent_start agent_end turn_start tool_execution_start \
    tool_execution_update tool_execution_end tool_stream_update auto_retry_start auto_retry_end \
    retry_fallback_applied retry_fallback_succeeded auto_compaction_start auto_compaction_end \
    manual_compaction_start manual_compaction_end cache_warming_start cache_warming_end \
    model_changed thinking_level_changed config_warnings_changed advisor_cost_changed \
    advisor_yielded todo_reminder todo_auto_clear ttsr_triggered notice goal_updated queue_update \
    ready response rpc_chunk rpc_frame_error prompt_result session_settled subagent_lifecycle \
    subagent_progress subagent_event available_commands_update command_output session_info_update \
    config_update extension_error extension_ui_request host_tool_call host_tool_cancel \
    host_uri_request host_uri_cancel btw_delta btw_record live_phase live_levels live_transcript \
    live_end dictation_state dictation_transcript dictation_end";

/// What ACP's frames are called: an update by its kind, and a request by the end of its method.
pub(crate) const ACP_FRAMES: &str = "response available_commands_update session_info_update \
    user_message_chunk agent_message_chunk agent_thought_chunk tool_call tool_call_update plan \
    usage_update current_mode_update config_option_update request_permission read_text_file \
    write_text_file";

const EVENTS: [&str; 3] = [MESSAGE_EVENTS, OTHER_EVENTS, ACP_FRAMES];

const ROLES: &str = "user assistant toolResult developer custom fileMention bashExecution \
    pythonExecution hookMessage branchSummary compactionSummary";

const MAX_NAME_BYTES: usize = 100;

/// How alike two names must be, from 0 to 1, for one to be offered in place of the other.
const ALIKE: f64 = 0.5;

/// An event: its type (`agent_end`), with a role (`message_end:assistant`), or the kind of a
/// `message_update` (`text_delta`), or the response to a command (`response:prompt`). `#2` at the end means the second such event. `+` in front
/// allows a name that this release does not know.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct EventMark {
    pub(super) kind: String,
    pub(super) role: Option<String>,
    nth: usize,
}

impl EventMark {
    /// Whether the event is of this kind, whichever occurrence it is.
    pub fn matches(&self, event: &Value) -> bool {
        let kind = self.kind.as_str();
        (event["type"] == kind || event["assistantMessageEvent"]["type"] == kind)
            && self
                .role
                .as_deref()
                .is_none_or(|role| event["message"]["role"] == role || event["command"] == role)
    }

    pub(crate) fn is_only_in_acp(&self) -> bool {
        listed(ACP_FRAMES, &self.kind) && !listed(OTHER_EVENTS, &self.kind)
    }

    /// One of a newer omp may occur in any.
    pub(super) fn can_occur_in(&self, mode: RunMode) -> bool {
        match mode {
            RunMode::Acp => listed(ACP_FRAMES, &self.kind) || !Self::is_known(&self.kind),
            RunMode::Print | RunMode::Rpc => !self.is_only_in_acp(),
        }
    }

    pub(super) fn is_known(kind: &str) -> bool {
        EVENTS.iter().any(|names| listed(names, kind))
    }

    /// The type of the event, or of the update.
    pub(crate) fn kind(&self) -> &str {
        &self.kind
    }

    /// Which occurrence is meant, from 1.
    pub fn nth(&self) -> usize {
        self.nth
    }
}

impl TryFrom<String> for EventMark {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let newer = text.strip_prefix('+');
        let label = newer.unwrap_or(&text);
        let (label, nth) = label.split_once('#').unwrap_or((label, "1"));
        let (kind, role) = match label.split_once(':') {
            Some((kind, role)) => (kind, Some(role)),
            None => (label, None),
        };
        let word = |s: &str| {
            (1..=MAX_NAME_BYTES).contains(&s.len())
                && s.chars()
                    .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '/')
        };
        let well_formed = |nth: &usize| *nth > 0 && word(kind) && role.is_none_or(word);
        let nth = nth.parse().ok().filter(well_formed).ok_or_else(|| {
            format!(
                "{text:?} names no event; write it like `agent_end` or `message_end:assistant#2`"
            )
        })?;
        if newer.is_none() {
            require_known("event", kind, &EVENTS)?;
            if let Some(role) = role.filter(|_| kind != "response") {
                require_known("role", role, &[ROLES])?;
                if !MESSAGE_EVENTS.split_whitespace().any(|it| it == kind) {
                    return Err(format!("`{kind}` carries no message, so it has no role"));
                }
            }
        }
        Ok(Self {
            kind: kind.into(),
            role: role.map(Into::into),
            nth,
        })
    }
}

impl fmt::Display for EventMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        if let Some(role) = &self.role {
            write!(f, ":{role}")?;
        }
        if self.nth > 1 {
            write!(f, "#{}", self.nth)?;
        }
        Ok(())
    }
}

/// Refuses a name that is not among those `known`, and offers the nearest.
fn require_known(what: &str, name: &str, known: &[&str]) -> Result<(), String> {
    let known: Vec<_> = known
        .iter()
        .flat_map(|list| list.split_whitespace())
        .collect();
    if known.contains(&name) {
        return Ok(());
    }
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(name, other);
    let nearest = known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest.filter(|nearest| likeness(nearest) >= ALIKE) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("its {what}s are: {}.", known.join(" ")),
    };
    Err(format!(
        "omp is not known to have the {what} `{name}`; {hint} To name one of a newer omp, put `+` \
         in front of the event"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use serde_json::json;

    #[rstest]
    #[case("auto_retry_strat", "did you mean `auto_retry_start`?")]
    #[case("retry_start#2", "did you mean `auto_retry_start`?")]
    #[case("agentEnd", "did you mean `agent_end`?")]
    #[case("message_end:asistant", "did you mean `assistant`?")]
    #[case("message_end:model", "its roles are: user")]
    #[case("zzz", "put `+` in front")]
    #[case("agent_end:assistant", "has no role")]
    #[case("+", "names no event")]
    #[case("agent_end#0", "names no event")]
    fn a_name_that_could_never_match_is_refused(#[case] name: &str, #[case] cause: &str) {
        let error = EventMark::try_from(name.to_owned()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    #[rstest]
    #[case("session_settled", json!({"type": "session_settled"}))]
    #[case("+agent_pause2", json!({"type": "agent_pause2"}))]
    #[case("+message_end:critic#2", json!({"type": "message_end", "message": {"role": "critic"}}))]
    fn an_event_of_a_newer_omp_can_be_named(#[case] name: &str, #[case] event: Value) {
        let mark = EventMark::try_from(name.to_owned()).unwrap();
        assert!(mark.matches(&event) && !mark.matches(&json!({"type": "message_end"})));
    }
}
