//! What a driver is put through in each mode, and what it must do: `rules.toml`, and every built-in scenario.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::time::Duration;

use fake_omp::shared::argv::CommandLine;
use fake_omp::shared::scenario::{self, Builtin, Judged, Scenario};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::mode::DriverMode;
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
    pub(super) modes: Vec<DriverMode>,
    pub(super) shows: String,
    /// Follows the words "a driver must".
    pub(super) must: String,
    /// Why no verdict would be fair. Such a rule is listed, and not played.
    #[serde(skip)]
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
    /// Files for omp's own folder, by their paths in it.
    pub(super) agent_files: BTreeMap<String, String>,
    /// The judge sends omp SIGTERM at the gate `answer`.
    pub(super) terminate: bool,
    /// omp prints this when it plays the fault, which a driver's flags or commands can prevent.
    pub(super) sign: Option<String>,

    /// If left out, the answer where there is one, and else a refusal.
    expect: Option<Expect>,
    /// The model must have been asked the whole prompt.
    pub(super) checks_prompt: bool,
    /// The driver must answer each of omp's requests. The gate `answer` opens once it has.
    pub(super) must_answer: bool,
    /// omp begins with more on stderr than a pipe holds.
    pub(super) floods_stderr: bool,
    /// In RPC and ACP mode, a driver that ends only at its own timeout has not noticed the fault.
    pub(super) at_once: bool,
    /// None of omp's processes may outlive the driver.
    pub(super) stops_omp: bool,
    /// Only the driver's own timeout ends this. It implies `stops_omp`.
    pub(super) needs_timeout: bool,
    /// For a driver that claims to keep omp from writing.
    pub(super) needs_read_only: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rules {
    #[serde(rename = "rule")]
    written: Vec<Rule>,
    unfair: Vec<Unfair>,
}

/// Built-in scenarios on which no verdict would be fair in these modes.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unfair {
    modes: Vec<DriverMode>,
    names: Vec<String>,
    why: String,
}

impl Rules {
    pub(super) fn load() -> io::Result<Self> {
        let mut rules: Self =
            toml::from_str(include_str!("rules.toml")).map_err(io::Error::other)?;
        for rule in rules.written.iter_mut().filter(|it| it.modes.is_empty()) {
            rule.modes = DriverMode::ALL.into();
        }
        Ok(rules)
    }

    /// The name of every fault, in the order of the report.
    pub(super) fn names(&self) -> Vec<String> {
        let written = self.written.iter().map(|rule| rule.name.as_str());
        let (all, mut seen) = (
            written.chain(Builtin::all().map(|it| it.name)),
            BTreeSet::new(),
        );
        all.filter(|name| seen.insert(*name))
            .map(Into::into)
            .collect()
    }

    /// The rules of one fault. A built-in scenario has one in each mode that can play it, whether
    /// `rules.toml` names it or not, so none can be forgotten.
    pub(super) fn named(&self, name: &str) -> io::Result<Vec<Rule>> {
        let mut rules: Vec<_> = self
            .written
            .iter()
            .filter(|it| it.name == name)
            .cloned()
            .collect();
        let bare = |modes: Vec<DriverMode>, unfair: Option<&str>| Rule {
            name: name.into(),
            modes,
            unfair: unfair.map(Into::into),
            ..Rule::default()
        };
        if let Some(builtin) = Builtin::named(name) {
            let scenario = builtin.parse().map_err(io::Error::other)?;
            let excused = self
                .unfair
                .iter()
                .filter(|it| it.names.iter().any(|it| it == name));
            rules.extend(excused.map(|it| bare(it.modes.clone(), Some(&it.why))));
            let mut left = match builtin.mode {
                scenario::Mode::Print => DriverMode::ALL.into(),
                scenario::Mode::Rpc => vec![DriverMode::Rpc],
                _ => vec![DriverMode::Acp],
            };
            left.retain(|mode| rules.iter().all(|rule| !rule.modes.contains(mode)));
            rules.extend((!left.is_empty()).then(|| bare(left, obstacle(&scenario))));
            for rule in rules.iter_mut().filter(|it| it.shows.is_empty()) {
                rule.inherit(builtin, &scenario)?;
            }
        }
        for rule in &mut rules {
            rule.stops_omp |= rule.needs_timeout;
        }
        Ok(rules)
    }

    /// The rules of each fault that is `wanted`.
    pub(super) fn all(&self, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<Rule>> {
        let names = self.names().into_iter().filter(|name| wanted(name));
        let each: io::Result<Vec<_>> = names.map(|name| self.named(&name)).collect();
        Ok(each?.concat())
    }
}

/// What keeps one call of a driver from meeting a scenario, as far as the scenario shows that itself.
fn obstacle(scenario: &Scenario) -> Option<&'static str> {
    let runs = scenario.steps();
    let mut lines = runs.iter().map(|run| run.argv("id"));
    let resumes = lines.any(|argv| CommandLine::of_any_release(&argv).resumes());
    let first = &runs[0];
    if resumes {
        Some("it takes a second call, which resumes the session")
    } else if scenario
        .driver
        .as_ref()
        .is_some_and(|it| it.judged == Judged::Never)
    {
        Some("one call's output does not show it: it takes a warning, a resume or the bridge")
    } else if first.signal.is_some() {
        Some("a signal from outside is judged as `terminated`")
    } else if first.flags.is_some() || !first.args.is_empty() || first.prompt.is_empty() {
        Some("it rests on omp's command line, which the driver chooses")
    } else if !scenario.files.is_empty() {
        Some("it needs files in the driver's own folder")
    } else {
        None
    }
}

impl Rule {
    /// Takes what it does not say itself from the scenario's `[driver]`, or else from its first run.
    fn inherit(&mut self, builtin: Builtin, scenario: &Scenario) -> io::Result<()> {
        self.shows.clone_from(&scenario.shows);
        if self.unfair.is_some() {
            return Ok(());
        }
        let mut keys: Map<_, _> = toml::from_str(builtin.text).map_err(io::Error::other)?;
        keys.append(&mut self.scenario);
        self.scenario = keys;
        let (must, answer) = if let Some(driver) = &scenario.driver {
            self.prompt_bytes = self.prompt_bytes.or(driver.prompt_bytes);
            self.needs_timeout |= driver.judged == Judged::WithTimeout;
            (driver.must.as_str(), driver.answer.clone())
        } else {
            let expect = scenario.steps().swap_remove(0).expect;
            let has_failed = expect.stop_reason.is_some_and(|it| it == "error");
            match self
                .answer
                .clone()
                .or(expect.answer.filter(|it| !it.is_empty() && !has_failed))
            {
                Some(answer) => ("print the final answer, and nothing else", Some(answer)),
                None => ("fail, since there is no answer to trust", None),
            }
        };
        if self.must.is_empty() {
            self.must = must.into();
        }
        self.answer = self.answer.take().or(answer);
        Ok(())
    }

    /// Whether even a correct driver spends it waiting.
    pub(super) fn takes_long(&self) -> bool {
        let fault = self.scenario.get("fault").unwrap_or(&Value::Null);
        let stays = ["hang", "hold_pipes", "pad_bytes"]
            .iter()
            .any(|key| fault.get(key).is_some());
        let pauses = self
            .scenario
            .values()
            .any(|it| it.to_string().contains("$PAUSE"));
        stays || pauses || self.needs_timeout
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

    /// The keys of `[fault]` that no rule plays, and why.
    const UNPLAYED_FAULTS: [(&str, &str); 2] = [
        ("resume", "it takes a second call"),
        ("probe", "a driver may go on or give up when a probe fails"),
    ];

    fn all() -> Vec<Rule> {
        Rules::load().unwrap().all(|_| true).unwrap()
    }

    #[test]
    fn each_rule_has_a_valid_scenario_and_is_alone_in_its_modes() {
        let rules = all();
        for rule in &rules {
            for mode in &rule.modes {
                let is_rival = |it: &&Rule| it.name == rule.name && it.modes.contains(mode);
                assert_eq!(rules.iter().filter(is_rival).count(), 1, "{}", rule.name);
            }
            if rule.unfair.is_none() {
                let text = rule.scenario(&["a/b".into()], Duration::ZERO, "file".as_ref());
                let scenario = Scenario::parse(&rule.name, &text).unwrap();
                assert_eq!(scenario.fake_only(), rule.is_fake_only(), "{}", rule.name);
                assert!(
                    !rule.must.is_empty() && !rule.shows.is_empty(),
                    "{}",
                    rule.name
                );
            }
        }
    }

    #[test]
    fn what_is_called_unfair_is_a_built_in_scenario() {
        for name in Rules::load()
            .unwrap()
            .unfair
            .iter()
            .flat_map(|it| &it.names)
        {
            assert!(Builtin::named(name).is_some(), "{name}");
        }
    }

    #[test]
    fn every_kind_of_fault_is_played_or_has_a_reason() {
        let schema: Value = scenario::json_schema().parse().unwrap();
        let kinds = schema["$defs"]["Fault"]["properties"]
            .as_object()
            .unwrap()
            .keys();
        let rules = all();
        let faults: Vec<_> = rules
            .iter()
            .filter_map(|it| it.scenario.get("fault"))
            .collect();
        let unplayed = kinds.filter(|kind| faults.iter().all(|it| it.get(kind).is_none()));
        assert_eq!(
            unplayed.collect::<Vec<_>>(),
            UNPLAYED_FAULTS.map(|(kind, _)| kind)
        );
    }
}
