//! Faults in a mode that speaks JSON-RPC, where no frame is an event of the agent.

use serde_json::{Value, json};

use crate::shared::json::{Json, object};
use crate::shared::scenario::{ACP_FRAMES, EventMark, Fault};
use crate::shared::words::listed;

/// The method whose response ends a turn, and so stands for `agent_end`.
pub(super) const PROMPT: &str = "session/prompt";

/// The events that a fault may call this frame by. `answers` is the method that it responds to.
pub(super) fn as_events(frame: &Json, answers: Option<&str>) -> Vec<Value> {
    let Some(method) = answers else {
        let method = frame["method"].as_str().unwrap_or_default();
        let update = frame["params"]["update"]["sessionUpdate"].as_str();
        return vec![json!({"type": update.or(method.rsplit('/').next())})];
    };
    let response = json!({"type": "response", "command": method});
    let end = (method == PROMPT).then(|| json!({"type": "agent_end"}));
    [response].into_iter().chain(end).collect()
}

/// Why the fault cannot be played, if it cannot.
pub(super) fn obstacle(fault: &Fault) -> Option<String> {
    let is_no_frame =
        |mark: &&EventMark| !listed(ACP_FRAMES, mark.kind()) && mark.kind() != "agent_end";
    let cut_after = fault.cut_last_line.and(fault.stop_after.as_ref());
    if fault.early_agent_end {
        Some("`early_agent_end` cannot be played in ACP mode, where a prompt has one result".into())
    } else {
        let mark = fault.frames().chain(cut_after).find(is_no_frame)?;
        Some(format!(
            "that omits, cuts or adds to `{mark}` cannot be played in ACP mode, which has no such frame; \
             its frames are: agent_end {ACP_FRAMES}"
        ))
    }
}

pub(super) fn is_answer_chunk(frame: &Json) -> bool {
    frame["params"]["update"]["sessionUpdate"] == "agent_message_chunk"
}

/// Puts `padding` in a result, under the key that ACP keeps for additions.
pub(super) fn pad(frame: &mut Json, padding: &str) {
    if let Some(Json::Object(result)) = frame.get_mut("result") {
        result.set("_meta", object! {"padding": padding});
    }
}

/// The text of the message whose chunks are being sent.
#[derive(Default)]
pub(super) struct MessageSoFar {
    id: Json,
    text: String,
}

impl MessageSoFar {
    /// Makes a chunk of the answer repeat all of its message so far.
    pub(super) fn repeat_in(&mut self, frame: &mut Json) {
        if is_answer_chunk(frame)
            && let Some(Json::Object(update)) = frame
                .get_mut("params")
                .and_then(|params| params.get_mut("update"))
        {
            if std::mem::replace(&mut self.id, update["messageId"].clone()) != self.id {
                self.text.clear();
            }
            self.text += update["content"]["text"].as_str().unwrap_or_default();
            update.set("_meta", object! {"text": &self.text});
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("omit = ['turn_end']", "`turn_end`")]
    #[case("stop_after = 'text_delta'\ncut_last_line = 'record'", "`text_delta`")]
    fn an_event_with_no_frame_cannot_be_omitted_or_cut(#[case] fault: &str, #[case] name: &str) {
        let fault: Fault = toml::from_str(fault).unwrap();
        assert!(obstacle(&fault).unwrap().contains(name));
    }
}
