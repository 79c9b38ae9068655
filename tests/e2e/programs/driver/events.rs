//! What JSON and RPC mode have shown so far: the answer, and how its latest message stopped.

use serde_json::Value;

use super::{Answer, has, text};

#[derive(Default)]
pub(super) struct Seen {
    answer: String,
    pub(super) stop: String,
}

impl Seen {
    pub(super) fn observe(&mut self, event: &Value) -> Answer<()> {
        let message = &event["message"];
        if event["isError"] == true && has("fails-with-tool") {
            return Err("a tool failed".into());
        }
        if has("trusts-deltas") && event["type"] == "message_update" {
            self.answer += text(&event["assistantMessageEvent"]["delta"]);
            self.stop = "stop".into();
        }
        let role = text(&message["role"]);
        let counts = role == "assistant" || (role == "toolResult" && has("any-role"));
        if event["type"] != "message_end" || has("trusts-deltas") || !counts {
            return Ok(());
        }
        let blocks = message["content"].as_array().into_iter().flatten();
        let blocks = blocks.take(if has("first-block") { 1 } else { usize::MAX });
        let keys = [
            "text",
            if has("prints-thinking") {
                "thinking"
            } else {
                ""
            },
        ];
        let said: String = blocks
            .flat_map(|block| keys.map(|key| text(&block[key])))
            .collect();
        if has("joins-messages") {
            self.answer += &said;
        } else if !said.trim().is_empty() || has("last-message") {
            self.answer = said;
        }
        if let Some(stop) = message["stopReason"].as_str() {
            self.stop = stop.into();
        }
        if self.stop == "error" && has("fails-at-first-error") {
            return Err("an error".into());
        }
        Ok(())
    }

    pub(super) fn answer(self) -> Answer {
        let is_usable = match self.stop.as_str() {
            "stop" => true,
            "toolUse" => !has("needs-stop"),
            "length" => has("accepts-length"),
            "error" => has("accepts-error"),
            _ => false,
        };
        let why = format!("the turn ended in '{}'", self.stop);
        is_usable.then_some(self.answer).ok_or(why)
    }
}
