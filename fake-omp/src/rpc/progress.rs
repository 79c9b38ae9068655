//! The progress of one run of a child, as omp sums it up from the child's events.

use serde_json::{Value, json};

use super::without_nulls;
use crate::engine::Spawn;
use crate::engine::message::{merge, texts};
use crate::world::{CONTEXT_WINDOW, World};

/// What omp puts before the assignment of a first run.
pub(super) const PREAMBLE: &str = "Complete assignment thoroughly:\n\n";
/// How many tools and lines of output a progress frame keeps.
const RECENT_TOOLS: usize = 5;
const RECENT_LINES: usize = 8;

/// One assignment of a child.
pub(super) struct Run {
    pub(super) id: String,
    pub(super) began_ms: u64,
    /// The fields that its lifecycle and progress payloads share.
    pub(super) common: Value,
    pub(super) progress: Value,
}

impl Run {
    pub(super) fn new(
        world: &World,
        id: &str,
        request: &Spawn,
        source: &str,
        file: Option<String>,
    ) -> Self {
        let model = format!("{}/{}", world.provider, world.model);
        // A turn has no call of `task` behind it.
        let first = !request.call_id.is_empty();
        Self {
            id: id.into(),
            began_ms: world.clock.now_ms(),
            common: without_nulls(json!({
                "index": request.index,
                "agent": request.agent,
                "agentSource": source,
                "parentToolCallId": first.then_some(&request.call_id),
                "detached": request.detached,
                "sessionFile": file,
            })),
            progress: without_nulls(json!({
                "index": request.index,
                "id": id,
                "agent": request.agent,
                "agentSource": source,
                "status": "running",
                "task": request.task,
                "assignment": request.task.strip_prefix(PREAMBLE).filter(|_| first),
                "recentTools": [],
                "recentOutput": [],
                "toolCount": 0,
                "requests": 0,
                "tokens": 0,
                "cost": 0,
                "durationMs": 0,
                "modelOverride": first.then_some([&model]),
                "contextWindow": first.then_some(CONTEXT_WINDOW),
                "resolvedModelIdentity": model,
                "resolvedModel": model,
            })),
        }
    }

    /// What the registry shows the child to be doing.
    pub(super) fn activity(&self) -> Option<String> {
        let tool = || {
            Some(format!(
                "running {}",
                self.progress["currentTool"].as_str()?
            ))
        };
        self.progress["lastIntent"]
            .as_str()
            .map(String::from)
            .or_else(tool)
    }

    fn add(&mut self, counter: &str, amount: u64) {
        self.progress[counter] =
            (self.progress[counter].as_u64().unwrap_or_default() + amount).into();
    }

    /// Takes in an event, and tells whether omp reports progress after it.
    pub(super) fn hear(&mut self, event: &Value, now_ms: u64) -> bool {
        match event["type"].as_str().unwrap_or_default() {
            "message_end" if event["message"]["role"] == "assistant" => {
                let tokens = event["message"]["usage"]["totalTokens"]
                    .as_u64()
                    .unwrap_or_default();
                self.add("requests", 1);
                self.add("tokens", tokens);
                if tokens > 0 {
                    self.progress["contextTokens"] = tokens.into();
                }
                let lines = texts(&event["message"])
                    .flat_map(str::lines)
                    .filter(|line| !line.trim().is_empty());
                self.progress["recentOutput"] = Vec::from_iter(lines)
                    .into_iter()
                    .rev()
                    .take(RECENT_LINES)
                    .collect();
            }
            "tool_execution_start" => {
                self.add("toolCount", 1);
                let keys = [
                    "command",
                    "file_path",
                    "path",
                    "pattern",
                    "query",
                    "url",
                    "task",
                    "prompt",
                ];
                let preview = keys
                    .iter()
                    .find_map(|key| event["args"][key].as_str())
                    .unwrap_or_default();
                let current = json!({
                    "lastIntent": event["intent"],
                    "currentTool": event["toolName"],
                    "currentToolArgs": String::from_iter(preview.chars().take(60)),
                    "currentToolStartMs": now_ms,
                });
                merge(&mut self.progress, without_nulls(current));
            }
            "tool_execution_end" => {
                let [tool, args, _] =
                    ["currentTool", "currentToolArgs", "currentToolStartMs"].map(|key| {
                        self.progress
                            .as_object_mut()
                            .and_then(|fields| fields.shift_remove(key))
                    });
                if let (Some(tool), Some(recent)) =
                    (tool, self.progress["recentTools"].as_array_mut())
                {
                    recent.insert(0, json!({"tool": tool, "args": args, "endMs": now_ms}));
                    recent.truncate(RECENT_TOOLS);
                }
                if event["toolName"] == "yield" {
                    self.progress["extractedToolData"] =
                        json!({"yield": [event["result"]["details"]]});
                }
            }
            "agent_start" | "agent_end" => {}
            _ => return false,
        }
        true
    }
}
