//! The proof that the alarm hears: each kind of frame and each field is dropped, retyped and altered
//! once. Run with `--nocapture` for the score.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::compare::{Wording, compare};
use super::{Baseline, SHIPPED};
use crate::alarm::observation::catalogue::CATALOGUE;
use crate::alarm::observation::masks::{FIELDS, Hide};
use crate::alarm::observation::{DELTAS, Normaliser, Observation, kind_of, may_be_absent, read};
use crate::alarm::report::Severity;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Mutation {
    Drop,
    Retype,
    Alter,
}

/// The JSON pointer of each value below `value`, by its path with the indexes left out.
fn pointers(value: &Value, pointer: &str, path: &str, found: &mut BTreeMap<String, String>) {
    let fields = value.as_object().into_iter().flatten();
    let fields = fields.map(|(name, value)| {
        (
            name.replace('~', "~0").replace('/', "~1"),
            name.clone(),
            value,
        )
    });
    let items = value.as_array().into_iter().flatten().enumerate();
    let items = items.map(|(at, item)| {
        let kind = item["role"].as_str().or(item["type"].as_str());
        (at.to_string(), format!("[{}]", kind.unwrap_or("")), item)
    });
    for (step, name, inner) in fields.chain(items).filter(|(_, name, _)| name != DELTAS) {
        let (pointer, path) = (format!("{pointer}/{step}"), format!("{path}.{name}"));
        pointers(inner, &pointer, &path, found);
        found.entry(path).or_insert(pointer);
    }
}

/// `None` where there is nothing to alter: null, or a container, whose content has its own turn.
fn mutated(frame: &Value, pointer: &str, mutation: Mutation) -> Option<Value> {
    let mut frame = frame.clone();
    let (parent, step) = pointer.rsplit_once('/').unwrap();
    let value = frame.pointer_mut(pointer).unwrap();
    match (mutation, &*value) {
        (Mutation::Drop, _) => match frame.pointer_mut(parent).unwrap() {
            Value::Array(items) => drop(items.remove(step.parse().unwrap())),
            fields => drop(
                fields
                    .as_object_mut()?
                    .shift_remove(&step.replace("~1", "/").replace("~0", "~")),
            ),
        },
        (Mutation::Retype, Value::Null) => *value = json!(0),
        (Mutation::Retype, _) => *value = Value::Null,
        (Mutation::Alter, Value::Bool(old)) => *value = json!(!old),
        (Mutation::Alter, Value::Number(old)) => *value = json!(old.as_f64()? + 1.0),
        (Mutation::Alter, Value::String(old)) => *value = json!(format!("{old}x")),
        (Mutation::Alter, _) => return None,
    }
    Some(frame)
}

fn worst(old: &Observation, new: &Observation) -> Option<Severity> {
    let differences = compare(old, new, Wording::Whole).0;
    differences.first().map(|first| first.change.severity)
}

/// Each mutation of each field of `frame` that has not had its turn, with the field's path.
fn mutants(frame: &Value, tried: &mut BTreeSet<String>) -> Vec<(String, Mutation, Value)> {
    let mut found = BTreeMap::new();
    pointers(frame, "", &kind_of(frame), &mut found);
    let mut mutants = Vec::new();
    for (path, pointer) in found
        .iter()
        .filter(|(path, _)| tried.insert(path.to_string()))
    {
        for mutation in [Mutation::Drop, Mutation::Retype, Mutation::Alter] {
            mutants
                .extend(mutated(frame, pointer, mutation).map(|it| (path.clone(), mutation, it)));
        }
    }
    mutants
}

#[test]
fn every_mutation_of_the_newest_baseline_is_heard() {
    let baseline = Baseline::parse(SHIPPED.last().unwrap().1).unwrap();
    let seen = baseline.checks.values().flat_map(|entry| &entry.saw);
    let stream = |name: &str, frames: Vec<Value>| Observation {
        streams: [(name.into(), frames)].into(),
        ..Observation::default()
    };
    let (mut tried, mut heard, mut missed) = (BTreeSet::new(), 0, Vec::new());
    for (name, frames) in seen.flat_map(|seen| &seen.streams) {
        for (at, frame) in frames.iter().enumerate() {
            if !may_be_absent(name) && tried.insert(kind_of(frame)) {
                let mut fewer = frames.clone();
                fewer.remove(at);
                let weight = worst(&stream(name, frames.clone()), &stream(name, fewer));
                match weight {
                    Some(Severity::Breaking) => heard += 1,
                    _ => missed.push(format!("without {frame} it is {weight:?}")),
                }
            }
            for (path, mutation, mutant) in mutants(frame, &mut tried) {
                let weight = worst(
                    &stream(name, vec![frame.clone()]),
                    &stream(name, vec![mutant]),
                );
                let describes = |word| name == CATALOGUE && path.contains(word);
                let is_offered = path.contains("tools.offered") && path.ends_with(".description");
                let may_be_harmless = mutation == Mutation::Alter
                    || is_offered
                    // A schema that requires less takes all that it took before.
                    || mutation == Mutation::Drop && path.ends_with(".required.[]")
                    || ["description", "examples", "usage", "hint", "required"]
                        .into_iter()
                        .any(describes);
                match weight {
                    Some(Severity::Breaking) => heard += 1,
                    Some(_) if may_be_harmless => heard += 1,
                    _ => missed.push(format!("{mutation:?} of {path} is {weight:?}")),
                }
            }
        }
    }
    println!(
        "{heard} of {} mutations of the baseline are heard",
        heard + missed.len()
    );
    assert!(missed.is_empty(), "{missed:#?}");
    assert!(heard > 10_000, "only {heard} mutations");
}

/// A baseline has been through the normaliser, so only raw frames show what that hides.
#[test]
fn every_mutation_of_a_real_frame_is_heard_or_on_the_list() {
    let recordings = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/recordings/18.2.3");
    let mut folders: Vec<_> = fs::read_dir(recordings)
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect();
    folders.sort();
    let normalised = |frame: &Value| {
        let mut observation = Observation::default();
        observation.add("rpc", read(format!("{frame}\n").as_bytes()));
        Normaliser::default().normalise(observation)
    };
    let (mut tried, mut heard, mut masked) = (BTreeSet::new(), 0, 0);
    for folder in folders {
        for frame in read(&fs::read(folder.join("stdout.jsonl")).unwrap()).frames {
            let mutants = mutants(&frame, &mut tried);
            let original = (!mutants.is_empty()).then(|| normalised(&frame));
            for (path, mutation, mutant) in mutants {
                if worst(original.as_ref().unwrap(), &normalised(&mutant)).is_some() {
                    heard += 1;
                    continue;
                }
                let names: Vec<_> = path.split('.').collect();
                let explains = |(at, name): (usize, &&str)| {
                    let mut masks = FIELDS.iter().filter(|mask| mask.names(name));
                    let inside = at + 1 < names.len();
                    masks.any(|mask| {
                        mask.hide == Hide::Field || inside || mutation == Mutation::Alter
                    })
                };
                assert!(
                    names.iter().enumerate().any(explains),
                    "{mutation:?} of {path} is unheard"
                );
                masked += 1;
            }
        }
    }
    println!("{heard} mutations of raw frames are heard, and {masked} are masked by name");
    assert!(heard > 4 * masked, "{heard} heard, {masked} masked");
}
