//! Which requests a reply is for.

use std::fmt;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::text_test::TextTest;

/// What the model knows of a request when it chooses a reply.
#[derive(Debug, Clone, Copy, Default)]
pub struct Request<'a> {
    /// The text of the latest run of user messages.
    pub prompt: &'a str,
    /// The model that is asked, as `provider/id`.
    pub model: &'a str,
    /// The system prompt.
    pub system: &'a str,
    /// Which launch of omp is asking, from 1.
    pub launch: u32,
    /// The results since the model last spoke, each with the name of its tool.
    pub results: &'a [(&'a str, &'a str)],
}

/// Conditions on a request. All that are given must hold.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct When {
    /// The latest prompt contains this text, or passes these tests.
    pub prompt: Option<TextTest>,
    /// This model is asked: its `provider/id`, or its id alone.
    pub model: Option<String>,
    /// Likewise the system prompt. The fake knows only the part that the driver gave.
    pub system: Option<TextTest>,
    /// This launch of omp is asking, from 1. Only a launch that asks the model is counted.
    pub launch: Option<NonZeroU32>,
    /// The request brings a result of this tool.
    pub tool: Option<String>,
    /// It brings results, of `tool` if that is given, which contain this text or pass these tests.
    pub result: Option<TextTest>,
}

/// A condition that a request does not meet.
pub(super) enum Miss<'a> {
    /// With the condition's key, and the text that was tested.
    Text(&'static str, &'a TextTest, String),
    Other(String),
}

impl When {
    /// Whether a reply with these conditions may answer the request.
    pub fn fits(&self, request: &Request<'_>) -> bool {
        self.misses(request).is_empty()
    }

    pub(crate) fn is_about_results(&self) -> bool {
        self.tool.is_some() || self.result.is_some()
    }

    pub(super) fn misses(&self, request: &Request<'_>) -> Vec<Miss<'_>> {
        let mut misses = Vec::new();
        let mut results = request.results.to_vec();
        results.retain(|(name, _)| self.tool.as_ref().is_none_or(|tool| tool == name));
        let texts: Vec<&str> = results.iter().map(|(_, text)| *text).collect();
        let result = self.result.as_ref().map(|_| texts.join("\n"));
        for (key, test, text) in [
            ("prompt", &self.prompt, Some(request.prompt)),
            ("system", &self.system, Some(request.system)),
            ("result", &self.result, texts.first().and(result.as_deref())),
        ] {
            if let Some((test, text)) = test.as_ref().zip(text)
                && !test.passes(text)
            {
                misses.push(Miss::Text(key, test, text.into()));
            }
        }
        let mut miss = |words: String| misses.push(Miss::Other(words));
        if self.is_about_results() && results.is_empty() {
            let names: Vec<&str> = request.results.iter().map(|(name, _)| *name).collect();
            miss(match &self.tool {
                Some(tool) if names.is_empty() => {
                    format!("`when.tool` is {tool:?}, and the request brings no result")
                }
                Some(tool) => format!("`when.tool` is {tool:?}, and the results are of {names:?}"),
                None => "`when.result` needs a tool's result, and the request brings none".into(),
            });
        }
        let (model, launch) = (request.model, request.launch);
        let id = model.split_once('/').map(|(_, id)| id);
        let is_other = |name: &&str| *name != model && Some(*name) != id;
        if let Some(name) = self.model.as_deref().filter(is_other) {
            miss(format!("`when.model` is {name:?}, and {model:?} is asked"));
        }
        if let Some(wanted) = self.launch.filter(|it| it.get() != launch) {
            miss(format!(
                "`when.launch` is {wanted}, and this is launch {launch}"
            ));
        }
        misses
    }
}

/// Its conditions, to follow the word "when". Nothing if it has none.
impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |name, test: &Option<TextTest>| Some(format!("the {name} {}", test.as_ref()?));
        let conditions = [
            text("prompt", &self.prompt),
            text("system prompt", &self.system),
            self.tool.as_ref().map(|it| format!("the tool is {it:?}")),
            text("result", &self.result),
            self.model.as_ref().map(|it| format!("the model is {it:?}")),
            self.launch.map(|it| format!("the launch is {it}")),
        ];
        let given: Vec<String> = conditions.into_iter().flatten().collect();
        f.write_str(&given.join(" and "))
    }
}

impl Miss<'_> {
    /// How near the request came, from 0 to 1.
    pub(super) fn nearness(&self) -> f64 {
        match self {
            Self::Text(_, test, text) => test.nearness(text),
            Self::Other(_) => 0.0,
        }
    }
}

impl fmt::Display for Miss<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(key, test, text) => write!(f, "`when.{key}` {}", test.explain(text)),
            Self::Other(words) => f.write_str(words),
        }
    }
}

/// Text that the latest prompt contains, or a table of conditions.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(
    dead_code,
    reason = "it only describes `prompt_or_table` to the schema"
)]
#[expect(
    clippy::large_enum_variant,
    reason = "it lasts only while a file is parsed"
)]
pub(super) enum PromptOrTable {
    Prompt(String),
    Table(When),
}

pub(super) fn prompt_or_table<'de, D: Deserializer<'de>>(from: D) -> Result<When, D::Error> {
    struct Conditions;

    impl<'de> Visitor<'de> for Conditions {
        type Value = When;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("text of the prompt, or a table of conditions")
        }

        fn visit_str<E>(self, text: &str) -> Result<When, E> {
            Ok(When {
                prompt: Some(TextTest::containing(text)),
                ..When::default()
            })
        }

        /// JSON's `null`.
        fn visit_unit<E>(self) -> Result<When, E> {
            Ok(When::default())
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<When, A::Error> {
            When::deserialize(MapAccessDeserializer::new(map))
        }
    }

    from.deserialize_any(Conditions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::scenario::Scenario;
    use rstest::rstest;

    #[rstest]
    #[case("'ping'", true)]
    #[case("'pong'", false)]
    #[case("{}", true)]
    #[case("{ model = 'spare/vendor/m10' }", true)]
    #[case("{ model = 'vendor/m10' }", true)]
    #[case("{ model = 'vendor/m1' }", false)]
    #[case("{ model = 'spare' }", false)]
    #[case("{ system = 'reviewer' }", true)]
    #[case("{ system = 'ping' }", false)]
    #[case("{ launch = 2, prompt = 'ping' }", true)]
    #[case("{ launch = 1, prompt = 'ping' }", false)]
    #[case("{ prompt = { matches = '^a p.ng$' } }", true)]
    #[case("{ prompt = { matches = '^ping' } }", false)]
    #[case("{ prompt = { contains = 'ping', lacks = 'pong' } }", true)]
    #[case("{ prompt = { lacks = 'ping' } }", false)]
    #[case("{ tool = 'bash' }", true)]
    #[case("{ tool = 'edit' }", false)]
    #[case("{ result = '2 failed' }", true)]
    #[case("{ tool = 'read', result = '2 failed' }", false)]
    #[case("{ tool = 'read', result = { lacks = 'failed' } }", true)]
    #[case("{ tool = 'edit', result = { lacks = 'failed' } }", false)]
    fn every_condition_must_hold(#[case] when: &str, #[case] fits: bool) {
        let scenario = Scenario::parse("test", &format!("[[reply]]\nwhen = {when}")).unwrap();
        let request = Request {
            prompt: "a ping\n",
            results: &[("bash", "2 failed"), ("read", "fn main")],
            model: "spare/vendor/m10",
            system: "You are the reviewer.",
            launch: 2,
        };
        assert_eq!(scenario.replies[0].when.fits(&request), fits);
    }
}
