//! Says how two observations differ. What is gone, moved or changed breaks a driver; what is new
//! does not, and neither does omp's own wording.

mod align;
mod chunks;
mod frames;
mod outlines;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use similar::TextDiff;

use crate::alarm::observation::{Observation, WRITTEN_WITH};
use crate::alarm::report::Severity::{Additive, Breaking};
use crate::alarm::report::{Change, Difference, Severity};

/// How much of omp's own wording two sides must share.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wording {
    Whole,
    /// One side is the fake, which copies no more of a message than a driver would match on.
    Opening,
}

#[derive(Default)]
struct Changes {
    /// One field rides in several frames, so each change gathers the places where it shows.
    found: Vec<Difference>,
    diff: String,
    /// Subjects of changes to look out for, each with whether it has been seen on both sides.
    watched: BTreeMap<String, bool>,
}

impl Changes {
    fn note(&mut self, stream: &str, change: Change) {
        let same = |known: &&mut Difference| {
            known.stream == stream && known.change.headline == change.headline
        };
        match self.found.iter_mut().find(same) {
            Some(known) => known.change.join(&change),
            None => self.found.push(Difference::new(stream, change)),
        }
    }

    /// What only one side has is one change, however much is in it.
    fn both<T>(
        &mut self,
        stream: &str,
        what: &str,
        old: Option<T>,
        new: Option<T>,
    ) -> Option<(T, T)> {
        if old.is_some() != new.is_some() {
            let (severity, verb) = one_sided(old.is_some());
            self.note(stream, Change::new(severity, format!("{what} {verb}")));
        }
        old.zip(new)
    }

    fn note_order(&mut self, stream: &str, old: &[String], new: &[String]) {
        if old != new {
            let lines =
                |order: &[String]| order.iter().map(|it| it.clone() + "\n").collect::<String>();
            let (before, after) = (lines(old), lines(new));
            let (from, to) = (format!("{stream}, baseline"), format!("{stream}, now"));
            let diff = TextDiff::from_lines(&before, &after);
            let mut unified = diff.unified_diff();
            self.diff += &unified.context_radius(2).header(&from, &to).to_string();
        }
    }
}

/// The differences, worst first, and a unified diff of the order of frames.
pub(super) fn compare(
    old: &Observation,
    new: &Observation,
    wording: Wording,
) -> (Vec<Difference>, String) {
    let mut changes = Changes::default();
    // A flag or command that the baseline's omp lacked is reported once, as a new fact.
    if old.streams.values().any(|frames| !frames.is_empty()) || old.facts == new.facts {
        frames::compare(old, new, wording, &mut changes);
    }
    facts(old, new, &mut changes);
    names(old, new, &mut changes);
    for (name, before, after) in paired(&old.outlines, &new.outlines) {
        if let Some((before, after)) = changes.both(name, "every event", before, after) {
            outlines::compare(name, before, after, &mut changes);
        }
    }
    changes.found.sort_by_key(|found| found.change.severity);
    (changes.found, changes.diff)
}

/// Those of these subjects of changes that the two observations both have, in one place.
pub(super) fn unchanged(
    old: &Observation,
    new: &Observation,
    subjects: &BTreeSet<String>,
) -> BTreeSet<String> {
    let mut changes = Changes {
        watched: subjects.iter().map(|it| (it.clone(), false)).collect(),
        ..Changes::default()
    };
    frames::compare(old, new, Wording::Whole, &mut changes);
    changes.watched.retain(|_, is_unchanged| *is_unchanged);
    changes.watched.into_keys().collect()
}

fn facts(old: &Observation, new: &Observation, changes: &mut Changes) {
    for (name, before, after) in paired(&old.facts, &new.facts) {
        let change = match (before, after) {
            (Some(before), Some(after)) if before == after => continue,
            (Some(before), Some(after)) => {
                let headline = format!("{name}: was `{before}` and is now `{after}`");
                Change::new(Breaking, headline).like(name, format!("`{before}` to `{after}`"))
            }
            (None, Some(_)) if name.contains(WRITTEN_WITH) => Change::new(Breaking, name),
            (Some(_), None) if name.contains(WRITTEN_WITH) => {
                Change::new(Breaking, name.replace("is written", "is no longer written"))
            }
            (Some(before), None) => {
                Change::new(Breaking, format!("{name}: was `{before}` and is gone"))
                    .like(format!("{name} gone"), format!("`{before}`"))
            }
            (None, Some(after)) => Change::new(Additive, format!("{name}: `{after}` is new"))
                .like(format!("{name} new"), format!("`{after}`")),
            (None, None) => continue,
        };
        changes.note("", change);
    }
}

fn names(old: &Observation, new: &Observation, changes: &mut Changes) {
    for (set, before, after) in paired(&old.names, &new.names) {
        let what = format!("the list of {set}");
        let Some((before, after)) = changes.both("", &what, before, after) else {
            continue;
        };
        let gone = before
            .difference(after)
            .map(|name| (name, Breaking, "is gone from"));
        let added = after
            .difference(before)
            .map(|name| (name, Additive, "is new among"));
        for (name, severity, verb) in gone.chain(added) {
            let change = Change::new(severity, format!("`{name}` {verb} the {set}"));
            changes.note("", change.like(set, format!("`{name}`")));
        }
    }
}

fn one_sided(in_baseline: bool) -> (Severity, &'static str) {
    if in_baseline {
        (Breaking, "is gone")
    } else {
        (Additive, "is new")
    }
}

/// Every key of either map, in order, with its value on each side.
fn paired<'a, K: Ord, V>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    keys.into_iter()
        .map(|key| (key, old.get(key), new.get(key)))
}
