//! What a driver is put through in each mode, and what it must do: `rules.toml`, and the catalogue.

use std::io;
use std::path::Path;
use std::time::Duration;

use fake_omp::shared::scenario::{self, Builtin, Judged};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::mode::Mode;
use super::text;

/// A turn without a fault. A driver that fails on everything must not look good.
pub(super) const PLAIN: &str = "plain";

const USUAL_PROMPT: &str = "Review the change and give your verdict.\n";

/// More than any pipe holds by default.
const FLOOD_BYTES: usize = 300_000;

/// The ways to end that are right.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Expect {
    /// Exit 0, with just the answer on stdout.
    Answer,
    /// The same, but other text may come first.
    AnswerLast,
    /// An exit that is not 0.
    Refusal,
    AnswerOrRefusal,
    /// Any exit, with anything on stdout.
    Exit,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) name: String,
    /// Every mode, if left out.
    pub(super) modes: Vec<Mode>,
    pub(super) shows: String,
    /// Follows the words "a driver must".
    pub(super) must: String,
    /// Why no verdict would be fair. Such a rule is listed, and not played.
    pub(super) unfair: Option<String>,

    prompt: Option<String>,
    /// Makes a prompt of this size.
    pub(super) prompt_bytes: Option<usize>,
    answer: Option<String>,
    /// Makes an answer of this size.
    answer_bytes: Option<usize>,
    /// In how many deltas that comes, if not in one.
    answer_pieces: usize,
    /// A scenario, or keys that replace the built-in's. Without a `reply`, the model gives the
    /// answer. `$PAUSE`, `$FILE` and `$FLOOD` stand for a delay, a path to write and a long text.
    scenario: Map<String, Value>,
    /// The judge sends omp SIGTERM at the gate `answer`.
    pub(super) terminate: bool,
    /// omp prints this when it plays the fault, which a driver's flags or commands can prevent.
    pub(super) sign: Option<String>,

    /// If left out, the answer where there is one, and else a refusal.
    expect: Option<Expect>,
    /// The model must have been asked the whole prompt.
    pub(super) checks_prompt: bool,
    /// The `type` of an RPC command that the driver must send.
    pub(super) must_send: Option<String>,
    /// In RPC and ACP mode, a driver that ends only at its own timeout has not noticed the fault.
    pub(super) at_once: bool,
    /// None of omp's processes may outlive the driver.
    pub(super) stops_omp: bool,
    /// Only the driver's own timeout ends this. It implies `stops_omp`.
    pub(super) needs_timeout: bool,
    /// For a driver that claims to keep omp from writing.
    pub(super) needs_read_only: bool,
}

/// The rules of `rules.toml`, and one for each fault of the catalogue that it does not name.
pub(super) fn all() -> io::Result<Vec<Rule>> {
    #[derive(Deserialize)]
    struct File {
        rule: Vec<Rule>,
    }

    let File { rule: mut rules } =
        toml::from_str(include_str!("rules.toml")).map_err(io::Error::other)?;
    for builtin in Builtin::all() {
        if rules.iter().all(|rule| rule.name != builtin.name) && builtin.in_catalogue() {
            let mode = match builtin.mode {
                scenario::Mode::Print => Mode::Json,
                scenario::Mode::Rpc => Mode::Rpc,
                _ => Mode::Acp,
            };
            rules.push(Rule {
                name: builtin.name.into(),
                modes: vec![mode],
                ..Rule::default()
            });
        }
    }
    rules.into_iter().map(Rule::completed).collect()
}

impl Rule {
    fn completed(mut self) -> io::Result<Self> {
        if self.shows.is_empty() {
            self.inherit()?;
        }
        if self.modes.is_empty() {
            self.modes = Mode::ALL.into();
        }
        self.stops_omp |= self.needs_timeout;
        Ok(self)
    }

    fn inherit(&mut self) -> io::Result<()> {
        let builtin = Builtin::named(&self.name)
            .ok_or_else(|| io::Error::other(format!("no scenario is named {}", self.name)))?;
        let mut keys: Map<_, _> = toml::from_str(builtin.text).map_err(io::Error::other)?;
        keys.append(&mut self.scenario);
        self.scenario = keys;
        let scenario = builtin.parse().map_err(io::Error::other)?;
        self.shows = scenario.shows;
        let Some(driver) = scenario.driver else {
            return Ok(());
        };
        if self.must.is_empty() {
            self.must = driver.must;
        }
        self.answer = self.answer.take().or(driver.answer);
        self.prompt_bytes = self.prompt_bytes.or(driver.prompt_bytes);
        self.needs_timeout |= driver.judged == Judged::WithTimeout;
        if driver.judged == Judged::Never && self.expect.is_none() {
            let must = &self.must;
            self.unfair = Some(format!(
                "one call's output does not show it (a driver must {must})"
            ));
        }
        Ok(())
    }

    pub(super) fn has_usual_prompt(&self) -> bool {
        self.prompt.is_none() && self.prompt_bytes.is_none()
    }

    pub(super) fn prompt(&self) -> String {
        match self.prompt_bytes {
            Some(bytes) => text::long(bytes),
            None => self.prompt.as_deref().unwrap_or(USUAL_PROMPT).into(),
        }
    }

    pub(super) fn answer(&self) -> Option<String> {
        self.answer_bytes.map(text::long).or(self.answer.clone())
    }

    pub(super) fn expect(&self) -> Expect {
        let has_answer = self.answer.is_some() || self.answer_bytes.is_some();
        self.expect.unwrap_or(if has_answer {
            Expect::Answer
        } else {
            Expect::Refusal
        })
    }

    /// Whether real omp cannot be made to play it.
    pub(super) fn is_fake_only(&self) -> bool {
        self.scenario.contains_key("fault") || self.scenario.contains_key("host")
    }

    pub(super) fn needs_signals(&self) -> bool {
        let fault = self.scenario.get("fault");
        self.terminate || fault.is_some_and(|fault| fault.get("signal").is_some())
    }

    /// The scenario, as JSON. omp knows the `models` beside its default.
    pub(super) fn scenario(&self, models: &[String], pause: Duration, file: &Path) -> String {
        let mut keys = self.scenario.clone();
        keys.entry("reply").or_insert_with(|| {
            let answer = self.answer().unwrap_or_default();
            let lines: Vec<_> = answer.split_inclusive('\n').collect();
            let lines_each = lines.len().div_ceil(self.answer_pieces.max(1));
            let deltas: Vec<_> = lines.chunks(lines_each.max(1)).map(<[_]>::concat).collect();
            json!([{"text": deltas, "repeat": true}])
        });
        if let Value::Array(listed) = keys.entry("model").or_insert(json!([])) {
            listed.extend(models.iter().map(|name| json!({"name": name})));
        }
        if self.answer_bytes.is_some() {
            // Real omp would drop so many like lines as a loop.
            keys.insert("settings".into(), json!({"loop_guard": false}));
        }
        let values = [
            ("\"$PAUSE\"", json!(pause.as_millis())),
            ("\"$FILE\"", json!(file.to_string_lossy())),
            ("\"$FLOOD\"", json!("Warning. ".repeat(FLOOD_BYTES / 9))),
        ];
        let mut text = Value::from(keys).to_string();
        for (name, value) in values {
            if text.contains(name) {
                text = text.replace(name, &value.to_string());
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fake_omp::shared::scenario::Scenario;

    #[test]
    fn each_rule_has_a_valid_scenario_and_is_alone_in_its_modes() {
        let rules = all().unwrap();
        for rule in &rules {
            let text = rule.scenario(&["a/b".into()], Duration::ZERO, "file".as_ref());
            let scenario = Scenario::parse(&rule.name, &text).unwrap();
            assert_eq!(scenario.fake_only(), rule.is_fake_only(), "{}", rule.name);
            assert!(
                !rule.must.is_empty() || rule.unfair.is_some(),
                "{}",
                rule.name
            );
            for mode in &rule.modes {
                let is_rival = |it: &&Rule| it.name == rule.name && it.modes.contains(mode);
                assert_eq!(rules.iter().filter(is_rival).count(), 1, "{}", rule.name);
            }
        }
    }
}
