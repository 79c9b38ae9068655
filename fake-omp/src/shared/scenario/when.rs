//! Which requests a reply is for.

use std::fmt;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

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
}

/// Conditions on a request. All that are given must hold.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct When {
    /// The latest prompt contains this text.
    pub prompt: Option<String>,
    /// This model is asked: its `provider/id`, or its id alone.
    pub model: Option<String>,
    /// The system prompt contains this text. The fake knows only the part that the driver gave.
    pub system: Option<String>,
    /// This launch of omp is asking, from 1. Only a launch that asks the model is counted.
    pub launch: Option<NonZeroU32>,
}

impl When {
    /// Whether a reply with these conditions may answer the request.
    pub fn fits(&self, request: &Request<'_>) -> bool {
        let id = request.model.split_once('/').map(|(_, id)| id);
        let is_asked = |name: &str| name == request.model || Some(name) == id;
        self.prompt.iter().all(|text| request.prompt.contains(text))
            && self.model.as_deref().is_none_or(is_asked)
            && self.system.iter().all(|text| request.system.contains(text))
            && self.launch.is_none_or(|it| it.get() == request.launch)
    }
}

/// Text that the latest prompt contains, or a table of conditions.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(
    dead_code,
    reason = "it only describes `prompt_or_table` to the schema"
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
                prompt: Some(text.into()),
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
    fn every_condition_must_hold(#[case] when: &str, #[case] fits: bool) {
        let scenario = Scenario::parse("test", &format!("[[reply]]\nwhen = {when}")).unwrap();
        let request = Request {
            prompt: "a ping",
            model: "spare/vendor/m10",
            system: "You are the reviewer.",
            launch: 2,
        };
        assert_eq!(scenario.replies[0].when.fits(&request), fits);
    }
}
