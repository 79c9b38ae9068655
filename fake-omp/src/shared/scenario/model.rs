//! The models behind a scenario: their names, the API that each speaks, and what each costs.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Scenario;
use super::abilities::{ContextWindow, Level, Stated};
use super::forms::checked;
use crate::shared::argv::ModelFlags;
use crate::shared::json::{Object, object};

/// The model of a launch that names none, unless `settings.models` lists others.
const DEFAULT_MODEL: &str = "mock/m1";

/// A provider's API. It decides the ids, signatures and errors in omp's messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    /// OpenAI's Chat Completions, which most other providers imitate.
    #[default]
    OpenaiCompletions,
    /// Anthropic's Messages.
    AnthropicMessages,
    /// OpenAI's Responses.
    OpenaiResponses,
}

impl Api {
    /// As omp spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OpenaiCompletions => "openai-completions",
            Self::AnthropicMessages => "anthropic-messages",
            Self::OpenaiResponses => "openai-responses",
        }
    }
}

/// Prices in dollars for a million tokens. Each that is left out is 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(rename = "Cost")]
#[non_exhaustive]
pub struct Cost {
    /// For prompt tokens outside the cache.
    #[schemars(range(min = 0))]
    pub input: f64,
    /// For completion tokens.
    #[schemars(range(min = 0))]
    pub output: f64,
    /// For prompt tokens read from the cache.
    #[schemars(range(min = 0))]
    pub cache_read: f64,
    /// For prompt tokens written to the cache.
    #[schemars(range(min = 0))]
    pub cache_write: f64,
}
checked!(Cost);

impl Cost {
    /// As omp lists it for a model.
    pub(crate) fn described(self) -> Object {
        object! {
            "input": self.input,
            "output": self.output,
            "cacheRead": self.cache_read,
            "cacheWrite": self.cache_write,
        }
    }

    fn mistake(&self) -> Option<&'static str> {
        let prices = [self.input, self.output, self.cache_read, self.cache_write];
        let sound = |price: &f64| price.is_finite() && *price >= 0.0;
        (!prices.iter().all(sound)).then_some("a price is a number from 0 up")
    }
}

/// A model's name as `provider/id`. The id may hold further slashes.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ModelName(String);

impl TryFrom<String> for ModelName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match name.split_once('/') {
            Some((provider, id)) if !provider.is_empty() && !id.is_empty() => Ok(Self(name)),
            _ => Err(format!("write the model {name:?} as `provider/id`")),
        }
    }
}

impl ModelName {
    /// The whole name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A model that omp can switch to, or whose API, prices or abilities differ from the scenario's.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelEntry {
    /// Its name.
    pub name: ModelName,
    /// Its API, in place of the scenario's.
    pub api: Option<Api>,
    /// Its prices, in place of the scenario's.
    pub cost: Option<Cost>,
    /// The levels at which it thinks, in place of the scenario's.
    pub reasoning: Option<Vec<Level>>,
    /// Whether it takes images, in place of the scenario's.
    pub images: Option<bool>,
    /// Its context window, in place of the scenario's.
    pub context_window: Option<ContextWindow>,
}

/// A model with everything about it settled.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// The part of its name before the first slash.
    pub provider: String,
    /// The rest of its name.
    pub id: String,
    /// The API that it speaks.
    pub api: Api,
    /// Its prices.
    pub cost: Cost,
    pub(super) stated: Stated,
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.id)
    }
}

impl Scenario {
    /// The model of this name, whether or not the scenario lists it. A bare id belongs to `mock`.
    pub fn model(&self, name: &str) -> Model {
        let (provider, id) = name.split_once('/').unwrap_or(("mock", name));
        let name = format!("{provider}/{id}");
        let entry = self.model_entries.iter().find(|it| it.name.0 == name);
        let reasoning = entry.and_then(|entry| entry.reasoning.as_ref());
        Model {
            stated: Stated {
                reasoning: reasoning.or(self.reasoning.as_ref()).cloned(),
                images: entry.and_then(|entry| entry.images).or(self.images),
                context_window: entry
                    .and_then(|it| it.context_window)
                    .or(self.context_window),
            },
            provider: provider.into(),
            id: id.into(),
            api: entry.and_then(|entry| entry.api).unwrap_or(self.api),
            cost: entry.and_then(|entry| entry.cost).unwrap_or(self.cost),
        }
    }

    /// The model that a flag names, which may be the bare id of a listed one. None for a role or a
    /// pattern, which omp resolves among the models that it has.
    pub fn model_named(&self, name: &str) -> Option<Model> {
        let is_role = name.starts_with('@') || name.starts_with("pi/");
        if is_role || name.contains('*') || name.split('/').any(str::is_empty) {
            return None;
        }
        let mut listed = self.models().into_iter();
        let same_id = listed.find(|model| model.id == name && !name.contains('/'));
        Some(same_id.unwrap_or_else(|| self.model(name)))
    }

    /// The model with which a launch begins. None if `settings.models` closes the list without it.
    pub fn first_model(&self, flags: &ModelFlags) -> Option<Model> {
        let listed = self.models();
        // Every role is the default model's, and `--provider` counts only beside `--model`.
        let is_role = |name: &str| name == "default" || name.starts_with('@');
        let Some(name) = flags.name.as_deref().filter(|name| !is_role(name)) else {
            return listed.first().cloned();
        };
        if self.settings.models.is_empty() {
            let named = self.model_named(name).map(|model| (name, model));
            let (name, model) = named.unwrap_or((&listed[0].id, listed[0].clone()));
            let Some(provider) = &flags.provider else {
                return Some(model);
            };
            let id = name.strip_prefix(&format!("{provider}/")).unwrap_or(name);
            return Some(self.model(&format!("{provider}/{id}")));
        }
        let of_provider = |model: &&Model| flags.provider.iter().all(|it| *it == model.provider);
        let exactly = |model: &&Model| model.id == name || model.to_string() == name;
        let loosely = |model: &&Model| {
            model
                .to_string()
                .to_lowercase()
                .contains(&name.to_lowercase())
        };
        let candidates = || listed.iter().filter(of_provider);
        let found = candidates().find(exactly).or(candidates().find(loosely));
        found.cloned()
    }

    /// Every model that the scenario names, once each. The first is the default.
    pub fn models(&self) -> Vec<Model> {
        let listed = &self.settings.models;
        let default = listed.is_empty().then_some(DEFAULT_MODEL);
        let names = default
            .into_iter()
            .chain(listed.iter().map(String::as_str))
            .chain(self.model_entries.iter().map(|entry| entry.name.as_str()))
            .chain(self.settings.fallback.iter().map(ModelName::as_str));
        let mut models = Vec::new();
        for model in names.map(|name| self.model(name)) {
            if !models.contains(&model) {
                models.push(model);
            }
        }
        models
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::shared::argv::CommandLine;

    #[rstest]
    #[case("--model opus", "mock/opus")]
    #[case("--model m2", "spare/m2")]
    #[case("--model mock/m1:auto", "mock/m1")]
    #[case("--model=a/b:high --models c", "a/b")]
    #[case("--models a/b:low,c", "a/b")]
    #[case("--model a --model ollama/llama3:8b", "ollama/llama3:8b")]
    #[case("--provider router --model vendor/m", "router/vendor/m")]
    #[case("--provider a --model a/b", "a/b")]
    #[case("--model @smol", "mock/m1")]
    #[case("--model a/", "mock/m1")]
    #[case("-p -- --model a", "mock/m1")]
    #[case("--model", "mock/m1")]
    fn the_first_model_is_read_as_omp_reads_it(#[case] line: &str, #[case] model: &str) {
        let scenario = Scenario::parse("test", "settings.fallback = ['spare/m2']").unwrap();
        let argv: Vec<&str> = line.split(' ').collect();
        let flags = CommandLine::of_version(&argv, "18.3.4").model_flags();
        assert_eq!(scenario.first_model(&flags).unwrap().to_string(), model);
    }

    #[test]
    fn a_model_has_its_own_api_and_prices_or_else_the_scenarios() {
        let source = r#"
            api = "anthropic-messages"
            cost = { input = 3 }
            settings.fallback = ["spare/m2", "last/vendor/m3"]
            model = [{ name = "spare/m2", api = "openai-responses" }, { name = "mock/free", cost = {} }]
        "#;
        let scenario = Scenario::parse("test", source).unwrap();
        let described = |it: &Model| format!("{it} {} {}", it.api.as_str(), it.cost.input);
        assert_eq!(
            scenario.models().iter().map(described).collect::<Vec<_>>(),
            [
                "mock/m1 anthropic-messages 3",
                "spare/m2 openai-responses 3",
                "mock/free anthropic-messages 0",
                "last/vendor/m3 anthropic-messages 3",
            ]
        );
        let bare = scenario.model("free");
        assert_eq!(described(&bare), "mock/free anthropic-messages 0");
    }
}
