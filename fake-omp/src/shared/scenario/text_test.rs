//! A condition on a text, and the words for how a text has missed it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::shared::mask::Masker;

/// How much of a text a miss quotes.
const QUOTED_BYTES: usize = 200;

/// The search for a similar passage takes the product of these two in time.
const COMPARED_CHARS: usize = 100;
const SEARCHED_CHARS: usize = 100_000;

/// How alike a passage must be to the wanted text, from 0 to 1, to be shown as its near miss.
const ALIKE: f64 = 0.6;

/// Text to be contained, or a table of tests.
#[derive(Debug, Clone)]
pub struct TextTest(TextTests);

/// Tests of a text. All that are given must hold.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct TextTests {
    /// It contains this text.
    contains: Option<String>,
    /// It does not contain this text.
    lacks: Option<String>,
    /// This regular expression is found in it, once the white space around it is trimmed.
    #[serde(deserialize_with = "pattern")]
    #[schemars(with = "Option<String>")]
    matches: Option<Regex>,
}

impl TextTest {
    pub(super) fn containing(text: &str) -> Self {
        Self(TextTests {
            contains: Some(text.into()),
            ..TextTests::default()
        })
    }

    /// Whether a part of a text can pass it while the whole does not.
    pub(crate) fn needs_whole_text(&self) -> bool {
        self.0.lacks.is_some() || self.0.matches.is_some()
    }

    pub(crate) fn passes(&self, text: &str) -> bool {
        let TextTests {
            contains,
            lacks,
            matches,
        } = &self.0;
        contains.iter().all(|part| text.contains(part))
            && !lacks.iter().any(|part| text.contains(part))
            && matches.iter().all(|regex| regex.is_match(text.trim()))
    }

    /// How near a text that fails has come, from 0 to 1.
    pub(super) fn nearness(&self, text: &str) -> f64 {
        let wanted = self.0.contains.as_deref();
        wanted.map_or(0.0, |wanted| nearest_passage(wanted, text).1)
    }

    /// Why a text fails, to follow the name of the condition.
    pub(super) fn explain(&self, text: &str) -> String {
        let masker = Masker::default();
        let quote = |text: &str, part: Range<usize>| {
            let end = text.floor_char_boundary(part.end.min(part.start + QUOTED_BYTES));
            let rest = if end < part.end { "…" } else { "" };
            format!("{:?}{rest}", masker.part(text, part.start..end))
        };
        let whole = |text: &str| quote(text, 0..text.len());
        if let Some(wanted) = self.0.contains.as_deref().filter(|it| !text.contains(it)) {
            let found = match nearest_passage(wanted, text) {
                (passage, ALIKE..) => format!("the nearest text is {}", quote(text, passage)),
                _ => format!("the text is {}", whole(text)),
            };
            format!("wants {}, and {found}", whole(wanted))
        } else if let Some(unwanted) = self.0.lacks.as_deref().filter(|it| text.contains(it)) {
            format!("is to lack {}, and has it", whole(unwanted))
        } else {
            let pattern = self.0.matches.as_ref().map_or("", Regex::as_str);
            format!("wants a match of /{pattern}/ in {}", whole(text.trim()))
        }
    }
}

/// The passage that the fewest edits turn into `wanted`, in either case, and how alike the two are.
fn nearest_passage(wanted: &str, text: &str) -> (Range<usize>, f64) {
    let wanted: Vec<char> = wanted.chars().take(COMPARED_CHARS).collect();
    // For each start of `wanted`: the edits of the best passage that ends here, and where that begins.
    let mut column: Vec<(usize, usize)> = (0..=wanted.len()).map(|edits| (edits, 0)).collect();
    let mut best = (wanted.len(), 0..0);
    for (at, found) in text.char_indices().take(SEARCHED_CHARS) {
        let end = at + found.len_utf8();
        let mut diagonal = std::mem::replace(&mut column[0], (0, end));
        for (row, letter) in (1..).zip(&wanted) {
            let changed = usize::from(!letter.to_lowercase().eq(found.to_lowercase()));
            let skipped = column[row].min(column[row - 1]);
            let cell = (diagonal.0 + changed, diagonal.1).min((skipped.0 + 1, skipped.1));
            diagonal = std::mem::replace(&mut column[row], cell);
        }
        let (edits, start) = column[wanted.len()];
        if edits < best.0 {
            best = (edits, start..end);
        }
    }
    (best.1, 1.0 - best.0 as f64 / wanted.len().max(1) as f64)
}

/// To follow the name of the text.
impl fmt::Display for TextTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tests = [
            self.0.contains.as_ref().map(|it| format!("has {it:?}")),
            self.0.lacks.as_ref().map(|it| format!("lacks {it:?}")),
            self.0.matches.as_ref().map(|it| format!("matches /{it}/")),
        ];
        let given: Vec<String> = tests.into_iter().flatten().collect();
        f.write_str(&given.join(" and "))
    }
}

fn pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Regex>, D::Error> {
    let compiled = Option::<String>::deserialize(from)?.map(|text| Regex::new(&text));
    compiled.transpose().map_err(|error| {
        let said = error.to_string();
        let cause = said.rsplit("error: ").next().unwrap_or_default();
        D::Error::custom(format!("`matches` is no regular expression: {cause}"))
    })
}

impl<'de> Deserialize<'de> for TextTest {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct TextOrTable;

        impl<'de> Visitor<'de> for TextOrTable {
            type Value = TextTest;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text, or a table with `contains`, `lacks` or `matches`")
            }

            fn visit_str<E>(self, text: &str) -> Result<TextTest, E> {
                Ok(TextTest::containing(text))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<TextTest, A::Error> {
                let test = TextTest(TextTests::deserialize(MapAccessDeserializer::new(map))?);
                if test.0.contains.is_none() && !test.needs_whole_text() {
                    return Err(A::Error::custom("give `contains`, `lacks` or `matches`"));
                }
                Ok(test)
            }
        }

        from.deserialize_any(TextOrTable)
    }
}

impl JsonSchema for TextTest {
    fn schema_name() -> Cow<'static, str> {
        "TextTest".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<TextTests>()]})
    }
}
