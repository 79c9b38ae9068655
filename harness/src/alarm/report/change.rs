//! One way in which a run departs from its baseline.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::ser::{Serialize, SerializeStruct, Serializer};

/// How many of the places where one change shows are named.
const PLACES_SHOWN: usize = 3;

/// Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Breaking,
    Additive,
    /// omp says the same in other words, or with its keys in another order.
    Wording,
}

impl Severity {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Breaking => "breaking",
            Self::Additive => "additive",
            Self::Wording => "wording",
        }
    }
}

/// What has changed, in words that are the same in every check that shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Change {
    pub(crate) severity: Severity,
    pub(crate) headline: String,
    /// Changes of one family and severity are told together.
    pub(super) family: String,
    /// What tells it from the rest of its family.
    pub(super) member: String,
    /// The kinds of frame that show it.
    pub(crate) places: BTreeSet<String>,
}

impl Change {
    pub(crate) fn new(severity: Severity, headline: impl Display) -> Self {
        let headline = headline.to_string();
        Self {
            severity,
            family: headline.clone(),
            headline,
            member: String::new(),
            places: BTreeSet::new(),
        }
    }

    pub(crate) fn like(mut self, family: impl Display, member: String) -> Self {
        (self.family, self.member) = (family.to_string(), member);
        self
    }

    pub(crate) fn at(mut self, place: &str) -> Self {
        self.places.insert(format!("`{place}`"));
        self
    }
}

/// A change as one case shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    /// Empty for a change to a fact or a list.
    pub(crate) stream: String,
    pub(crate) change: Change,
}

impl Difference {
    pub(crate) fn new(stream: &str, change: Change) -> Self {
        let stream = stream.into();
        Self { stream, change }
    }

    /// Such as ``stdout: field `n` is new in `agent_start` ``.
    pub(crate) fn what(&self) -> String {
        let colon = if self.stream.is_empty() { "" } else { ": " };
        let mut what = format!("{}{colon}{}", self.stream, self.change.headline);
        if !self.change.places.is_empty() {
            what += &format!(" in {}", some_of(&self.change.places, PLACES_SHOWN));
        }
        what
    }
}

impl Serialize for Difference {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Difference", 2)?;
        fields.serialize_field("severity", &self.change.severity)?;
        fields.serialize_field("what", &self.what())?;
        fields.end()
    }
}

/// Such as `a, b and 3 more`.
pub(super) fn some_of<T: AsRef<str>>(all: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut all = all.into_iter();
    let shown: Vec<_> = all
        .by_ref()
        .take(most)
        .map(|one| one.as_ref().to_owned())
        .collect();
    match all.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
