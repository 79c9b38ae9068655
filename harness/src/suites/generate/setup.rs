//! What omp is started with: its API, prices, models, settings and flags.

use fake_omp::shared::scenario::Api;
use serde_json::{Value, json};

use super::dice::Dice;
use super::surroundings::DrawnSurroundings;
use super::{RunMode, words};

/// The prompt that ends each run in print and ACP mode. Without it, what follows a retry races with the exit.
pub(super) const CLOSING_PROMPT: &str = "Aardvark";

/// The scenario's second model.
pub(super) const SPARE: [&str; 2] = ["spare", "m2"];

const APIS: [Api; 4] = [
    Api::OpenaiCompletions,
    Api::OpenaiCompletions,
    Api::AnthropicMessages,
    Api::OpenaiResponses,
];

pub(super) struct DrawnSetup {
    pub(super) mode: RunMode,
    pub(super) api: Api,
    spare_api: Api,
    cost: Value,
    settings: Value,
    /// Print mode gives the answer alone.
    pub(super) is_text: bool,
    /// Beside those that choose the mode.
    pub(super) flags: Vec<&'static str>,
    /// Those that were drawn from omp's catalogue.
    more_flags: Vec<String>,
}

impl DrawnSetup {
    pub(super) fn draw(dice: &mut Dice, mode: RunMode, surroundings: &DrawnSurroundings) -> Self {
        let mut settings = json!({
            "retries": dice.pick(&[0, 1, 2, 10]),
            "retry_delay_ms": dice.within(1..=20),
            // No step of ACP could wait for a subagent in the background.
            "background": dice.one_in(3) && mode != RunMode::Acp,
        });
        if dice.one_in(6) {
            settings["fallback"] = json!([SPARE.join("/")]);
        }
        if dice.one_in(4) {
            let tool = dice.pick(&["bash", "write", "read", "todo"]);
            settings["approval"] = json!({tool: dice.pick(&["allow", "prompt", "deny"])});
        }
        let mut flags = vec!["--model", "mock/m1"];
        match dice.within(1..=8) {
            1 => settings["approval_mode"] = dice.pick(&["always-ask", "write"]).into(),
            2 => {}
            _ => flags.push("--auto-approve"),
        }
        if dice.one_in(8) {
            flags.extend(["--tools", dice.pick(&["read,bash", "read,write,todo,task"])]);
        }
        if mode == RunMode::Print {
            // The request for a title races with the turn's own.
            flags.push("--no-title");
        }
        let mut price = || dice.within(0..=2000) as f64 / 100.0;
        let cost = json!({"input": price(), "output": price(), "cache_read": price(), "cache_write": price()});
        Self {
            mode,
            api: dice.pick(&APIS),
            spare_api: dice.pick(&APIS),
            cost: if dice.one_in(2) { cost } else { json!({}) },
            settings,
            is_text: mode == RunMode::Print && dice.one_in(8),
            flags,
            more_flags: surroundings.flags.clone(),
        }
    }

    /// Every flag but those that choose the mode.
    pub(super) fn arguments(&self) -> Vec<&str> {
        let more = self.more_flags.iter().map(String::as_str);
        self.flags.iter().copied().chain(more).collect()
    }

    pub(super) fn falls_back(&self) -> bool {
        self.settings.get("fallback").is_some()
    }

    pub(super) fn has_background(&self) -> bool {
        self.settings["background"] == true
    }

    /// Whether a request may go to this API.
    pub(super) fn may_use(&self, api: Api) -> bool {
        self.api == api
            || self.spare_api == api && (self.falls_back() || self.mode != RunMode::Print)
    }

    /// A scenario with no replies yet.
    pub(super) fn scenario(&self) -> Value {
        let files = [words::NOTES, words::COMMAND]
            .into_iter()
            .chain(super::calls::FILES);
        json!({
            "api": self.api.as_str(),
            "cost": self.cost,
            "model": [{"name": SPARE.join("/"), "api": self.spare_api.as_str()}],
            "settings": self.settings,
            "files": files.into_iter().collect::<Value>(),
        })
    }

    /// The calls of print mode. Each takes its prompts as arguments, and any but the first resumes.
    pub(super) fn runs(&self, dice: &mut Dice, prompts: &[String]) -> Value {
        let mode = if self.is_text {
            "--mode=text"
        } else {
            "--mode=json"
        };
        let flags = [&["-p", mode], &self.arguments()[..]].concat();
        let run = |prompts: &[String]| {
            let args = [prompts, &[CLOSING_PROMPT.into()]].concat();
            json!({"prompt": "", "flags": flags, "args": args})
        };
        if !dice.one_in(4) {
            return json!([run(prompts)]);
        }
        let (earlier, later) = prompts.split_at(prompts.len() / 2);
        let mut resumed = run(later);
        match dice.pick(&["id", "prefix", "latest"]) {
            way if way != "latest" && !self.is_text => resumed["resume"] = way.into(),
            _ => resumed["flags"] = [&flags[..], &["--continue"]].concat().into(),
        }
        json!([run(earlier), resumed])
    }
}
