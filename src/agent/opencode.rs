//! opencode: `opencode run --format json`, which prints one event a line and a step for each request.

use serde_json::Value;

use super::findings::{Findings, Reply, tokens};
use super::outcome::Usage;
use super::plan::{Access, AgentError, PlanBuilder, utf8};
use super::reader::MAX_LINE_BYTES;
use super::stop_reason::StopReason;

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

/// In opencode 1.19.5 the last rule that matches wins, and an agent's own rules come last. With
/// `OPENCODE_PERMISSION` instead, any `allow` in the user's config would let it write.
const READ_ONLY_AGENT: &str = r#"{"agent":{"ompkit-read-only":{"mode":"primary","permission":
{"*":"deny","read":"allow","grep":"allow","glob":"allow","external_directory":"allow"}}}}"#;

pub(super) fn arguments(builder: &mut PlanBuilder) -> Result<(), AgentError> {
    builder.args([
        "run",
        "--format",
        "json",
        "--dir",
        utf8(&builder.invocation.cwd)?,
        "--auto",
    ]);
    builder.option("-m", builder.model);
    builder.option("-s", builder.resume);
    if builder.invocation.access == Access::EnforcedReadOnly {
        if builder.spec.env.contains_key(CONFIG) || std::env::var_os(CONFIG).is_some() {
            return Err(AgentError::Invalid(format!(
                "keeping opencode from writing needs {CONFIG}, which is already set; \
                 move its content to a file and name that in OPENCODE_CONFIG"
            )));
        }
        builder.args(["--agent", "ompkit-read-only"]);
        builder
            .plan
            .env
            .insert(CONFIG.into(), READ_ONLY_AGENT.into());
    }
    Ok(())
}

#[derive(Debug, Default)]
pub(super) struct Stream {
    /// The text parts of the current step.
    text: String,
}

impl Stream {
    pub(super) fn event(&mut self, event: &Value, found: &mut Findings) -> bool {
        let part = &event["part"];
        let id = event["sessionID"].as_str().or(part["sessionID"].as_str());
        if let Some(id) = id {
            found.session(id);
        }
        match part["type"].as_str() {
            Some("step-start") => found.open = true,
            Some("text") if self.text.len() < MAX_LINE_BYTES => {
                if !self.text.is_empty() {
                    self.text.push('\n');
                }
                self.text += part["text"].as_str().unwrap_or_default();
            }
            Some("tool") => found.tool(part["tool"].as_str().unwrap_or("a tool").into()),
            Some("step-finish") => {
                self.end_step(part["reason"].as_str(), found);
                if part["tokens"].is_object() {
                    found.request(usage(part));
                }
            }
            None if event["type"] == "error" && id.is_some() => {
                let error = &event["error"];
                let reason = error["data"]["message"].as_str().or(error["name"].as_str());
                let failure = StopReason::Error(reason.map(Into::into));
                match &mut found.ending {
                    // It explains the step that has just failed, and is no second failure.
                    Some(ending @ StopReason::Error(_)) if !found.open => *ending = failure,
                    _ => self.end(failure, found),
                }
            }
            other => return other.is_some() || id.is_some(),
        }
        true
    }

    pub(super) fn finish(mut self, found: &mut Findings) {
        if found.open {
            found.output.partial = Reply::of(self.text).map(|reply| reply.text);
        } else if !self.text.is_empty() {
            self.end(StopReason::Stop, found);
        }
    }

    fn end_step(&mut self, reason: Option<&str>, found: &mut Findings) {
        let ending = match reason {
            None | Some("stop") => StopReason::Stop,
            Some("tool-calls") => StopReason::ToolUse,
            Some("length") => StopReason::Length,
            Some(word @ ("error" | "content-filter")) => StopReason::Error(Some(word.into())),
            Some(word) => {
                let reply = Reply::of(std::mem::take(&mut self.text));
                return found.message_of_unknown_ending(reply, word, None);
            }
        };
        self.end(ending, found);
    }

    fn end(&mut self, ending: StopReason, found: &mut Findings) {
        found.message(Reply::of(std::mem::take(&mut self.text)), ending);
    }
}

fn usage(step: &Value) -> Usage {
    let used = &step["tokens"];
    Usage {
        input: tokens(&used["input"]),
        output: tokens(&used["output"]).saturating_add(tokens(&used["reasoning"])),
        cache_read: tokens(&used["cache"]["read"]),
        cache_write: tokens(&used["cache"]["write"]),
        context: None,
        cost: step["cost"].as_f64(),
    }
}
