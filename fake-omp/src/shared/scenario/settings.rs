//! The few settings of omp that change what a driver sees.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Model, ModelName, Scenario};

/// omp's settings. Each that is left out has omp's own default.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// `retry.maxRetries`. 0 turns retrying off.
    pub retries: Option<u32>,
    /// `retry.baseDelayMs`. The fake reports the delay and does not wait. Over 500, it gives a client
    /// of RPC or ACP mode up to three seconds to call the first retry off.
    pub retry_delay_ms: Option<u64>,
    /// `task.agentIdleTtlMs`: how long a subagent is idle before it parks.
    pub idle_ms: Option<u64>,
    /// `async.enabled`: whether `task` returns at once and its subagents run in the background.
    pub background: Option<bool>,
    /// `tools.approvalMode`.
    pub approval_mode: Option<ApprovalMode>,
    /// `tools.approval`, by tool. `--auto-approve` does not override these.
    pub approval: BTreeMap<String, Approval>,
    /// `edit.mode`. If left out, it is `replace` in a scenario that has an `edit` with `old_string`.
    pub edit_mode: Option<EditMode>,
    /// `compaction.keepRecentTokens`.
    pub keep_recent_tokens: Option<u64>,
    /// `autoResume`: a call without `--resume` goes on with the latest session.
    pub auto_resume: Option<bool>,
    /// `model.loopGuard.enabled`: a reply that repeats itself is dropped and asked for again. It is
    /// off on both players if left out, so that filler text passes.
    pub loop_guard: Option<bool>,
    /// `mcp.enableProjectConfig`: real omp starts the MCP servers that the project names. If left
    /// out, it does so only in a workspace.
    pub project_mcp: Option<bool>,
    /// The fake passes over extensions, hooks and plugins, which it otherwise refuses. Real omp loads them.
    pub ignore_extensions: bool,
    /// Models as `provider/id`, the default first. With this list, a `--model` that matches no
    /// model of the scenario is not found. Without it, any is served.
    pub models: Vec<String>,
    /// `retry.fallbackChains.default`: the models that omp turns to, in order, when one fails.
    pub fallback: Vec<ModelName>,
}

impl Settings {
    /// The same as the top-level tables of omp's `config.yml`.
    pub fn omp_config(&self) -> Map<String, Value> {
        let approval = (!self.approval.is_empty()).then_some(&self.approval);
        let fallback: Vec<_> = self.fallback.iter().map(ModelName::as_str).collect();
        let chains = (!fallback.is_empty()).then(|| json!({"default": fallback}));
        let mut config = Map::new();
        for (table, key, value) in [
            ("retry", "enabled", json!(self.retries.map(|n| n > 0))),
            (
                "retry",
                "maxRetries",
                json!(self.retries.filter(|&n| n > 0)),
            ),
            ("retry", "baseDelayMs", json!(self.retry_delay_ms)),
            ("retry", "fallbackChains", json!(chains)),
            ("task", "agentIdleTtlMs", json!(self.idle_ms)),
            (
                "model",
                "loopGuard",
                json!(self.loop_guard.map(|on| json!({ "enabled": on }))),
            ),
            ("mcp", "enableProjectConfig", json!(self.project_mcp)),
            ("async", "enabled", json!(self.background)),
            ("edit", "mode", json!(self.edit_mode)),
            ("tools", "approvalMode", json!(self.approval_mode)),
            ("tools", "approval", json!(approval)),
            (
                "compaction",
                "keepRecentTokens",
                json!(self.keep_recent_tokens),
            ),
        ] {
            if !value.is_null() {
                config.entry(table).or_insert(Value::Null)[key] = value;
            }
        }
        config.extend(self.auto_resume.map(|on| ("autoResume".into(), on.into())));
        config
    }
}

impl Scenario {
    /// The settings that keep omp from correcting a test's calls as it would a model's: for repeating
    /// one, or for the style of the code in a `write`. A scenario without calls has none.
    pub fn guards_off(&self) -> Map<String, Value> {
        let tables = [
            ("model", json!({"toolCallLoopGuard": {"enabled": false}})),
            ("ttsr", json!({"builtinRules": false})),
        ];
        let needed = tables
            .into_iter()
            .filter(|_| self.every_call().next().is_some());
        needed.map(|(name, table)| (name.into(), table)).collect()
    }
}

/// omp's configuration under a run, below the scenario's: it spares omp what a test has no use for.
pub fn config_of_a_run(default_model: Option<&Model>) -> Value {
    json!({
        "startup": {"checkUpdate": false, "setupWizard": false},
        "marketplace": {"autoUpdate": "off"},
        // Otherwise 18.2.3 opens the system's D-Bus socket.
        "power": {"sleepPrevention": "off"},
        "dev": {"autoqa": false},
        "modelRoles": {"default": default_model.map(ToString::to_string)},
    })
}

/// How a call of `edit` says its change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EditMode {
    /// As a patch in `input`, by the tags and numbers that `read` shows. This is omp's default.
    Hashline,
    /// By `path`, `old_string` and `new_string`.
    Replace,
}

/// Which tools need the user's approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ApprovalMode {
    /// All that write or execute.
    AlwaysAsk,
    /// Those that execute.
    Write,
    /// None. This is omp's default.
    Yolo,
}

/// The policy for one tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Approval {
    /// It runs.
    Allow,
    /// It needs approval, which print mode cannot give.
    Prompt,
    /// It is refused.
    Deny,
}
