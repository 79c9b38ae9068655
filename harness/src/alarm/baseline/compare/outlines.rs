//! How two outlines of a stream differ: in the order of events, their fields and their types.

use std::collections::{BTreeMap, BTreeSet};

use super::align::{Alignment, align};
use super::{Changes, one_sided, paired};
use crate::alarm::observation::outline::{Fields, Outline};
use crate::alarm::report::Change;
use crate::alarm::report::Severity::{Additive, Breaking};

pub(super) fn compare(channel: &str, old: &Outline, new: &Outline, changes: &mut Changes) {
    order(channel, old, new, changes);
    shapes(channel, old, new, changes);
}

fn order(channel: &str, old: &Outline, new: &Outline, changes: &mut Changes) {
    changes.note_order(channel, &old.order, &new.order);
    // Tested directly, because the diff may show more changes than there are.
    let mut rest = new.order.iter();
    let all_kept = old
        .order
        .iter()
        .all(|label| rest.any(|other| other == label));
    for step in align(&old.order, &new.order) {
        let (label, severity, verb) = match step {
            Alignment::Gone(at) if !all_kept => {
                (&old.order[at], Breaking, "is missing from its place")
            }
            Alignment::New(at) => (&new.order[at], Additive, "comes at a new place"),
            _ => continue,
        };
        // An event that only one side has at all is reported with the shapes.
        if old.shapes.contains_key(label) && new.shapes.contains_key(label) {
            changes.note(
                channel,
                Change::new(severity, format!("event `{label}` {verb}")),
            );
        }
    }
}

fn shapes(channel: &str, old: &Outline, new: &Outline, changes: &mut Changes) {
    for (label, before, after) in paired(&old.shapes, &new.shapes) {
        let what = format!("event `{label}`");
        let Some((before, after)) = changes.both(channel, &what, before, after) else {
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
                let change = Change::new(severity, format!("`{path}` {verb}"));
                changes.note(channel, change.at(label));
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
                let change = Change::new(severity, format!("field `{field}` {verb}"));
                changes.note(channel, change.at(format!("{label} {path}").trim_end()));
            }
        }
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
    spelt.collect::<Vec<_>>().join(" or ")
}
