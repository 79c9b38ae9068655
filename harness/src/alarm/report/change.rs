//! One way in which a run departs from its baseline.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::alarm::observation::marks::hash;

/// How many of the places where one change shows are named.
const PLACES_SHOWN: usize = 3;

/// Worst first.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Breaking,
    Additive,
    /// omp says the same in other words, or with its keys in another order.
    Wording,
}

impl Severity {
    pub fn word(self) -> &'static str {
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
    /// The events and fields that it says are gone or new. Other checks may show them as before.
    pub(crate) subjects: BTreeSet<String>,
    /// In how many checks one of those is as before.
    pub(crate) unchanged_in: usize,
    /// The unusual `stopReason` that comes before each of its places, if one does.
    pub(crate) after_stop: Option<String>,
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
            subjects: BTreeSet::new(),
            unchanged_in: 0,
            after_stop: None,
        }
    }

    pub(crate) fn like(mut self, family: impl Display, member: String) -> Self {
        (self.family, self.member) = (family.to_string(), member);
        self
    }

    /// Takes in the same change as it shows in another place.
    pub(crate) fn join(&mut self, other: &Self) {
        self.places.extend(other.places.iter().cloned());
        self.subjects.extend(other.subjects.iter().cloned());
        self.unchanged_in = self.unchanged_in.max(other.unchanged_in);
        self.after_stop
            .take_if(|own| Some(&*own) != other.after_stop.as_ref());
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
        self.with_places(PLACES_SHOWN)
    }

    /// The same with every place.
    pub(crate) fn in_full(&self) -> String {
        self.with_places(usize::MAX)
    }

    fn with_places(&self, most: usize) -> String {
        let colon = if self.stream.is_empty() { "" } else { ": " };
        let mut what = format!("{}{colon}{}", self.stream, self.change.headline);
        if !self.change.places.is_empty() {
            what += &format!(" in {}", some_of(&self.change.places, most));
        }
        what
    }

    /// The same for all that a report tells together, in every run.
    pub(crate) fn id(&self) -> String {
        let Change {
            severity, family, ..
        } = &self.change;
        format!(
            "{:06x}",
            hash(&format!("{} {family}", severity.word())) >> 8
        )
    }

    /// Whether a user means this by `text`: a part of its line, or a whole line of a report that tells it.
    pub(crate) fn is_named_by(&self, text: &str) -> bool {
        let Change {
            headline, places, ..
        } = &self.change;
        let is_told = text.split_once(headline.as_str()).is_some_and(|(_, rest)| {
            rest.contains(" more") || places.iter().all(|place| rest.contains(place))
        });
        is_told || self.in_full().contains(text)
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
pub(crate) fn some_of<T: AsRef<str>>(all: impl IntoIterator<Item = T>, most: usize) -> String {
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
