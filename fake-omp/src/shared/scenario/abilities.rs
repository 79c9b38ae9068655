//! What a model can do: what the scenario says of it, or else what omp gives to its name.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Model, Scenario};
use crate::shared::catalogue::MODELS;
use crate::shared::release::Release;
use crate::shared::words::listed;

/// In a smaller window omp's own system prompt, which the fake lacks, would bring a compaction.
const MIN_CONTEXT_TOKENS: u32 = 50_000;

/// How much a model thinks.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is omp's level of the same name")]
pub enum Level {
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// A context window, in tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
pub struct ContextWindow(u32);

impl TryFrom<u32> for ContextWindow {
    type Error = String;

    fn try_from(tokens: u32) -> Result<Self, String> {
        if tokens < MIN_CONTEXT_TOKENS {
            return Err(format!(
                "a context window is at least {MIN_CONTEXT_TOKENS} tokens, since omp's own prompt \
                 must fit; to fill it, give a reply more `usage`"
            ));
        }
        Ok(Self(tokens))
    }
}

/// The abilities that a scenario states for one model.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Stated {
    pub(super) reasoning: Option<Vec<Level>>,
    pub(super) images: Option<bool>,
    pub(super) context_window: Option<ContextWindow>,
}

/// A model's abilities in one release. As JSON, they are its facts in the catalogue `models`.
#[doc(hidden)]
#[derive(Debug, Clone, Deserialize)]
#[serde(default)]
pub struct Abilities {
    /// The name that omp shows.
    pub name: String,
    #[serde(rename = "context")]
    pub context_window: u64,
    #[serde(rename = "output")]
    pub max_tokens: u64,
    /// From the lowest.
    pub levels: Vec<Level>,
    #[serde(rename = "default")]
    pub default_level: Option<Level>,
    /// It may reason and have no levels.
    pub reasons: bool,
    pub images: bool,
    /// The levels are those that omp has for this very `provider/id`.
    #[serde(skip)]
    pub has_omps_levels: bool,
}

/// Those of a name that omp does not know.
impl Default for Abilities {
    fn default() -> Self {
        Self {
            name: String::new(),
            context_window: 128_000,
            max_tokens: 8192,
            levels: Vec::new(),
            default_level: None,
            reasons: false,
            images: false,
            has_omps_levels: false,
        }
    }
}

impl Abilities {
    /// omp's `input`.
    pub fn inputs(&self) -> Vec<&'static str> {
        let image = self.images.then_some("image");
        ["text"].into_iter().chain(image).collect()
    }
}

impl Model {
    /// A well-known id has its abilities under any provider, such as a router.
    #[doc(hidden)]
    pub fn abilities(&self, release: &Release) -> Abilities {
        let (name, profile) = (self.to_string(), release.profile());
        let bare_id = format!("/{}", self.id.rsplit('/').next().unwrap_or_default());
        let same_id = MODELS
            .rows_with(&bare_id)
            .filter(|row| row.name.ends_with(&bare_id));
        let same_id = same_id.filter(|row| listed(row.profiles, &profile));
        let known = same_id.min_by_key(|row| row.name != name);
        let is_exact = known.is_some_and(|row| row.name == name);
        let facts =
            known.map(|row| serde_json::from_str(row.facts).expect("a test reads each row"));
        let mut abilities: Abilities = facts.unwrap_or_default();
        if !is_exact {
            abilities.name.clone_from(&self.id);
        }
        abilities.has_omps_levels = is_exact && self.stated.reasoning.is_none();
        if let Some(levels) = &self.stated.reasoning {
            (abilities.levels, abilities.reasons) = (levels.clone(), false);
            abilities.levels.sort();
            abilities.levels.dedup();
            abilities.default_level.take_if(|it| !levels.contains(it));
        }
        abilities.reasons |= !abilities.levels.is_empty();
        abilities.images = self.stated.images.unwrap_or(abilities.images);
        if let Some(ContextWindow(tokens)) = self.stated.context_window {
            abilities.context_window = tokens.into();
        }
        abilities
    }

    /// omp's name for the way in which this API is told the level.
    #[doc(hidden)]
    pub fn thinking_mode(&self) -> &'static str {
        match self.api {
            super::Api::AnthropicMessages => "budget",
            super::Api::OpenaiCompletions | super::Api::OpenaiResponses => "effort",
        }
    }
}

impl Scenario {
    /// The models that omp offers once it can reach these, in its order. One model of a well-known
    /// provider brings all the others.
    #[doc(hidden)]
    pub fn offered_with(&self, mut models: Vec<Model>, release: &Release) -> Vec<Model> {
        let is_reached = |name: &&str| {
            let provider = name.split('/').next();
            models.iter().any(|model| provider == Some(&model.provider))
        };
        let known = MODELS.entries(release).map(|entry| entry.name);
        let mut offered: Vec<_> = known.filter(is_reached).map(|it| self.model(it)).collect();
        models.retain(|model| !offered.contains(model));
        offered.extend(models);
        offered
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn every_row_of_the_catalogue_is_read() {
        for row in MODELS.rows() {
            let abilities: Abilities = serde_json::from_str(row.facts).unwrap();
            assert!(
                abilities.levels.is_sorted() && !abilities.name.is_empty(),
                "{row:?}"
            );
        }
    }

    #[rstest]
    #[case::unknown("", "mock/m1", "m1 0 false 128000")]
    #[case::well_known("", "openai/gpt-5", "GPT-5 4 true 400000")]
    #[case::behind_a_router("", "router/openai/gpt-5", "openai/gpt-5 4 true 400000")]
    #[case::end_of_an_id("", "mock/5", "5 0 false 128000")]
    #[case::stated(
        "reasoning = ['max', 'low', 'low']\nimages = true",
        "mock/m1",
        "m1 2 true 128000"
    )]
    #[case::taken_away(
        "reasoning = []\nimages = false",
        "openai/gpt-5",
        "GPT-5 0 false 400000"
    )]
    #[case::own_wins(
        "context_window = 60000\nmodel = [{ name = 'a/b', context_window = 70000 }]",
        "a/b",
        "b 0 false 70000"
    )]
    fn the_scenario_comes_before_the_catalogue(
        #[case] source: &str,
        #[case] name: &str,
        #[case] expected: &str,
    ) {
        let model = Scenario::parse("test", source).unwrap().model(name);
        let it = model.abilities(&Release::default());
        let (name, levels) = (&it.name, it.levels.len());
        assert_eq!(
            format!("{name} {levels} {} {}", it.images, it.context_window),
            expected
        );
        assert_eq!(it.reasons, levels > 0);
    }

    #[rstest]
    #[case("context_window = 8000", "at least 50000 tokens")]
    #[case("reasoning = ['off']", "expected one of `minimal`")]
    fn a_wrong_ability_is_named(#[case] source: &str, #[case] cause: &str) {
        let error = Scenario::parse("test", source).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
