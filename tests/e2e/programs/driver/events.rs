//! What JSON and RPC mode have shown so far: the answer, and how its latest message stopped.

use serde_json::Value;

use super::{Answer, has, require, text};

#[derive(Default)]
pub(super) struct Seen {
    answer: String,
    pub(super) stop: String,
    /// A subagent was left running, and omp has not said since that it is done.
    awaits_subagent: bool,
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
        let (kind, role) = (text(&event["type"]), text(&message["role"]));
        let is_flawed = |flaw: &str, sign: bool| (sign && has(flaw)).then(|| flaw.to_owned());
        let is_blocked = || {
            event["result"]
                .to_string()
                .contains(r#""status":"blocked""#)
        };
        let flaws = [
            is_flawed("ends-at-custom", role == "custom"),
            is_flawed("aborted-is-final", message["stopReason"] == "aborted"),
            is_flawed(
                "fails-at-notice",
                event["level"] == "error" || event["notifyType"] == "error",
            ),
            is_flawed("known-frames-only", kind == "workspace_ready"),
            is_flawed(
                "known-todos-only",
                event["toolName"] == "todo" && is_blocked(),
            ),
            is_flawed(
                "reads-agent-end",
                kind == "agent_end" && event["messages"][0].is_null(),
            ),
        ];
        flaws.into_iter().flatten().next().map_or(Ok(()), Err)?;
        self.awaits_subagent |=
            text(&event["result"]["content"][0]["text"]).starts_with("Spawned agent");
        self.awaits_subagent &= event["isTerminal"] != true;
        let counts =
            role == "assistant" || (["toolResult", "custom"].contains(&role) && has("any-role"));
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
        require(
            !self.awaits_subagent || has("first-agent-end") || has("first-result"),
            "forgets-subagent",
            "a subagent still runs",
        )?;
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
