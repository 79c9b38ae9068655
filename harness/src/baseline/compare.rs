//! Says how two observations differ. What is gone, moved or changed breaks a driver; what is new
//! does not.

use std::collections::{BTreeMap, BTreeSet};

use similar::{ChangeTag, TextDiff};

use crate::observation::{Channel, Fields, Observation};
use crate::report::{Difference, Severity};

use Severity::{Additive, Breaking};

/// How many of the places where one change shows are named.
const PLACES_SHOWN: usize = 3;

/// Each change with the places where it shows, since one field rides in several events.
#[derive(Default)]
struct Changes(BTreeMap<(Severity, String), BTreeSet<String>>);

impl Changes {
    fn note(&mut self, severity: Severity, what: String) -> &mut BTreeSet<String> {
        self.0.entry((severity, what)).or_default()
    }

    /// What only one side has is one change, however much is in it: a case that fails early
    /// observes nothing more.
    fn both<T>(&mut self, what: &str, old: Option<T>, new: Option<T>) -> Option<(T, T)> {
        if old.is_some() != new.is_some() {
            let (severity, verb) = one_sided(old.is_some());
            self.note(severity, format!("{what} {verb}"));
        }
        old.zip(new)
    }
}

/// The differences, breaking ones first, and a unified diff of the order of events.
pub(super) fn compare(old: &Observation, new: &Observation) -> (Vec<Difference>, String) {
    let mut changes = Changes::default();
    for (name, before, after) in paired(&old.facts, &new.facts) {
        match (before, after) {
            (Some(before), Some(after)) if before != after => changes.note(
                Breaking,
                format!("{name}: was `{before}` and is now `{after}`"),
            ),
            (Some(before), None) => {
                changes.note(Breaking, format!("{name}: was `{before}` and is gone"))
            }
            (None, Some(after)) => changes.note(Additive, format!("{name}: `{after}` is new")),
            _ => continue,
        };
    }
    for (set, before, after) in paired(&old.names, &new.names) {
        let Some((before, after)) = changes.both(&format!("the list of {set}"), before, after)
        else {
            continue;
        };
        for name in before.difference(after) {
            changes.note(Breaking, format!("`{name}` is gone from the {set}"));
        }
        for name in after.difference(before) {
            changes.note(Additive, format!("`{name}` is new among the {set}"));
        }
    }
    let mut diff = String::new();
    for (name, before, after) in paired(&old.channels, &new.channels) {
        if let Some((before, after)) = changes.both(&format!("{name}: every event"), before, after)
        {
            diff += &order(name, before, after, &mut changes);
            shapes(name, before, after, &mut changes);
        }
    }
    let differences = changes.0.into_iter().map(|((severity, mut what), places)| {
        if !places.is_empty() {
            let shown = places.iter().take(PLACES_SHOWN).map(String::as_str);
            what += &format!(" in {}", Vec::from_iter(shown).join(", "));
        }
        if places.len() > PLACES_SHOWN {
            what += &format!(" and {} more", places.len() - PLACES_SHOWN);
        }
        Difference { severity, what }
    });
    (differences.collect(), diff)
}

fn order(channel: &str, old: &Channel, new: &Channel, changes: &mut Changes) -> String {
    if old.order == new.order {
        return String::new();
    }
    let lines =
        |order: &[String]| String::from_iter(order.iter().map(|label| format!("{label}\n")));
    let (before, after) = (lines(&old.order), lines(&new.order));
    let diff = TextDiff::from_lines(&before, &after);
    // Asked directly, because a diff need not be the shortest one.
    let mut rest = new.order.iter();
    let all_kept = old
        .order
        .iter()
        .all(|label| rest.any(|other| other == label));
    for change in diff.iter_all_changes() {
        let label = change.value().trim_end();
        // An event that only one side has at all is reported with the shapes.
        if old.shapes.contains_key(label) && new.shapes.contains_key(label) {
            let (severity, verb) = match change.tag() {
                ChangeTag::Delete if !all_kept => (Breaking, "is missing from its place"),
                ChangeTag::Insert => (Additive, "comes at a new place"),
                _ => continue,
            };
            changes.note(severity, format!("{channel}: event `{label}` {verb}"));
        }
    }
    let (from, to) = (format!("{channel}, baseline"), format!("{channel}, now"));
    diff.unified_diff()
        .context_radius(2)
        .header(&from, &to)
        .to_string()
}

fn shapes(channel: &str, old: &Channel, new: &Channel, changes: &mut Changes) {
    for (label, before, after) in paired(&old.shapes, &new.shapes) {
        let what = format!("{channel}: event `{label}`");
        let Some((before, after)) = changes.both(&what, before, after) else {
            continue;
        };
        // Paths sort after their parents. What lies inside a part already reported is no news.
        let mut reported: Vec<String> = Vec::new();
        for (path, before, after) in paired(before, after) {
            let inside = |part: &String| {
                let rest = path.strip_prefix(part.as_str());
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            };
            if reported.iter().any(inside) {
                continue;
            }
            let (Some(before), Some(after)) = (before, after) else {
                let (severity, verb) = one_sided(before.is_some());
                let places = changes.note(severity, format!("{channel}: `{path}` {verb}"));
                places.insert(format!("`{label}`"));
                reported.push(path.clone());
                continue;
            };
            let path = path.trim_end_matches('.');
            for (field, before, after) in paired(&by_field(before), &by_field(after)) {
                let (severity, verb) = match (before, after) {
                    (Some(before), Some(after)) if before == after => continue,
                    (Some(before), Some(after)) => (
                        if before.is_subset(after) {
                            Additive
                        } else {
                            Breaking
                        },
                        format!("was {} and is now {}", spell(before), spell(after)),
                    ),
                    _ => {
                        reported.push(format!("{path}.{field}"));
                        let (severity, verb) = one_sided(before.is_some());
                        (severity, verb.into())
                    }
                };
                let places = changes.note(severity, format!("{channel}: field `{field}` {verb}"));
                places.insert(format!("`{}`", format!("{label} {path}").trim_end()));
            }
        }
    }
}

fn one_sided(in_baseline: bool) -> (Severity, &'static str) {
    match in_baseline {
        true => (Breaking, "is gone"),
        false => (Additive, "is new"),
    }
}

/// For each field, its `:type` and `=value` forms.
fn by_field(fields: &Fields) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut forms = BTreeMap::<_, BTreeSet<_>>::new();
    for word in &fields.0 {
        let (field, form) = word.split_at(word.find([':', '=']).unwrap_or(word.len()));
        forms.entry(field).or_default().insert(form);
    }
    forms
}

fn spell(forms: &BTreeSet<&str>) -> String {
    let spelt = forms.iter().map(|form| match form.strip_prefix('=') {
        Some(value) => format!("`{value}`"),
        None => form.trim_start_matches(':').to_owned(),
    });
    Vec::from_iter(spelt).join(" or ")
}

/// Every key of either map, in order, with its value on each side.
fn paired<'a, K: Ord, V>(
    old: &'a BTreeMap<K, V>,
    new: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
    keys.into_iter()
        .map(|key| (key, old.get(key), new.get(key)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;
    use serde_json::Value;

    fn observe(lines: &str) -> Observation {
        let events = serde_json::Deserializer::from_str(lines).into_iter::<Value>();
        let events: Vec<Value> = events.map(Result::unwrap).collect();
        let mut observation = Observation::default();
        observation.events("out", &events);
        observation
    }

    fn said(old: &Observation, new: &Observation) -> String {
        let differences = compare(old, new).0.into_iter();
        let lines = differences.map(|each| format!("{:?} {}", each.severity, each.what));
        Vec::from_iter(lines).join("\n")
    }

    const OLD: &str = r#"{"type":"a","id":"1","use":{"n":1},"level":"low"} {"type":"b"}"#;

    #[rstest]
    #[case::other_values(r#""1""#, r#""2""#, "")]
    #[case::field_gone(r#""use":{"n":1},"#, "", "Breaking out: field `use` is gone in `a`")]
    #[case::field_new(
        r#""n":1"#,
        r#""n":1,"m":{"x":1}"#,
        "Additive out: field `m` is new in `a .use`"
    )]
    #[case::retyped(
        r#""1""#,
        "1",
        "Breaking out: field `id` was string and is now number in `a`"
    )]
    #[case::value(
        "low",
        "high",
        "Breaking out: field `level` was `low` and is now `high` in `a`"
    )]
    #[case::event_gone(r#"{"type":"b"}"#, "", "Breaking out: event `b` is gone")]
    #[case::event_new("} {", r#"} {"type":"c"} {"#, "Additive out: event `c` is new")]
    #[case::event_again(
        "} {",
        r#"} {"type":"b"} {"#,
        "Additive out: event `b` comes at a new place"
    )]
    fn a_change_is_named_once(#[case] from: &str, #[case] to: &str, #[case] expected: &str) {
        assert_eq!(
            said(&observe(OLD), &observe(&OLD.replace(from, to))),
            expected
        );
    }

    #[test]
    fn a_swap_is_breaking_and_shown_as_a_diff() {
        let old = observe(r#"{"type":"a"} {"type":"b"}"#);
        let (differences, diff) = compare(&old, &observe(r#"{"type":"b"} {"type":"a"}"#));
        assert_eq!(differences[0].severity, Breaking);
        assert!(
            diff.starts_with("--- out, baseline\n+++ out, now\n@@"),
            "{diff}"
        );
    }

    #[test]
    fn facts_and_names_are_compared() {
        let with = |exit: &str, flags: [&str; 2]| {
            let mut observation = Observation::default();
            observation.facts.insert("exit".into(), exit.into());
            observation.names("flags", flags);
            observation
        };
        assert_eq!(
            said(&with("1", ["-p", "-r"]), &with("0", ["-p", "-x"])),
            "Breaking `-r` is gone from the flags\n\
             Breaking exit: was `1` and is now `0`\n\
             Additive `-x` is new among the flags"
        );
    }

    #[test]
    fn what_was_never_reached_is_told_once() {
        let mut whole = observe(OLD);
        whole.names("hooks", ["a", "b"]);
        assert_eq!(
            said(&whole, &Observation::default()),
            "Breaking out: every event is gone\nBreaking the list of hooks is gone"
        );
    }

    #[test]
    fn chunk_boundaries_and_races_make_no_difference() {
        let delta = r#"{"type":"message_update","assistantMessageEvent":{"type":"text_delta"}}"#;
        let retried = r#"{"type":"auto_retry_end","success":true}"#;
        let start = r#"{"type":"message_start","message":{"role":"assistant""#;
        let one = format!(r#"{start}}}}} {delta} {retried} {{"type":"b"}}"#);
        let other = format!(
            r#"{start},"ttft":1}}}} {delta} {delta} {{"type":"tool_execution_update"}} {{"type":"b"}} {retried}"#
        );
        assert_eq!(observe(&one), observe(&other));
    }
}
