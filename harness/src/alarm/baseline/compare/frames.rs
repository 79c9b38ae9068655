//! How two sets of streams differ, frame by frame and value by value.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::align::{Alignment, align};
use super::chunks::with_chunks_joined;
use super::text::{self, Links};
use super::{Changes, Wording, one_sided, paired};
use crate::alarm::observation::catalogue::{CATALOGUE, entry_of};
use crate::alarm::observation::disk::FILE;
use crate::alarm::observation::{
    DELTAS, Observation, TEXT, Texts, UNTYPED, kind_of, marks, may_be_absent, split_lane,
};
use crate::alarm::report::Change;
use crate::alarm::report::Severity::{self, Additive, Breaking};

type Streams = BTreeMap<String, Vec<Value>>;

/// How a headline names the fields that only describe an entry of the catalogue. Its own
/// `description` is not among them, because clients show it.
const DESCRIBING: [&str; 4] = [".description`", "`examples", "usage`", "hint`"];

/// The stops that most replies have, and which so say nothing of when a change shows.
const USUAL_STOPS: [&str; 2] = ["stop", "toolUse"];

pub(super) fn compare(
    old: &Observation,
    new: &Observation,
    wording: Wording,
    changes: &mut Changes,
) {
    let mut walk = Walk {
        changes,
        wording,
        texts: [&old.texts, &new.texts],
        stop: None,
        links: Links::default(),
        stream: "",
        frame: String::new(),
    };
    let (old, new) = (&old.streams, &new.streams);
    let silent = |streams: &Streams, stream: &str| streams.get(stream).is_none_or(Vec::is_empty);
    for (name, before, after) in paired(old, new) {
        let (stream, lane) = split_lane(name);
        let before = before.map_or(&[][..], Vec::as_slice);
        let after = after.map_or(&[][..], Vec::as_slice);
        walk.stream = stream;
        if silent(old, stream) != silent(new, stream) && before.len() + after.len() > 1 {
            // One change, however many frames: a program that does not start prints none.
            let (severity, verb) = one_sided(silent(new, stream));
            let change = Change::new(severity, format!("every event {verb}"));
            walk.changes.note(stream, change);
        } else if silent(old, stream) != silent(new, stream) && lane.is_some() {
            continue;
        } else if !(may_be_absent(name) && (before.is_empty() || after.is_empty())) {
            walk.frames(&with_chunks_joined(before), &with_chunks_joined(after));
        }
    }
}

struct Walk<'a> {
    changes: &'a mut Changes,
    wording: Wording,
    texts: [&'a Texts; 2],
    /// The `stopReason` of the latest finished reply, if it is unusual.
    stop: Option<String>,
    links: Links,
    stream: &'a str,
    /// The kind of the frame that is being compared.
    frame: String,
}

/// Where a value is. A message is the same thing in every frame that carries it, so inside one the
/// path begins there.
#[derive(Clone, Default)]
struct ValuePath {
    /// Such as `` of `user` messages``.
    owner: String,
    path: String,
    /// The path, without the names that tell one item of an array from another.
    shape: String,
}

impl ValuePath {
    fn within(owner: String) -> Self {
        Self {
            owner,
            ..Self::default()
        }
    }

    fn field(&self, name: &str) -> Self {
        match (self.path.as_str(), name) {
            ("payload", "event") => Self::default(),
            ("", "result" | "partialResult") if self.owner.is_empty() => {
                Self::within(" of `toolResult` messages".into())
            }
            ("", _) => self.extended(name, name),
            _ => self.extended(&format!(".{name}"), &format!(".{name}")),
        }
    }

    fn item(&self, kind: &str) -> Self {
        self.extended(&format!("[{kind}]"), "[]")
    }

    fn extended(&self, path: &str, shape: &str) -> Self {
        Self {
            owner: self.owner.clone(),
            path: format!("{}{path}", self.path),
            shape: format!("{}{shape}", self.shape),
        }
    }

    fn name(&self) -> String {
        match self.path.as_str() {
            "" => format!("the content{}", self.owner),
            path => format!("field `{path}`{}", self.owner),
        }
    }

    /// What the changes that are told together have in common.
    fn family(&self) -> String {
        format!("{}{}", self.shape, self.owner)
    }
}

/// What changes in one tool that the model is offered is told together, and so is all that only
/// describes a tool.
fn in_offered_tool(mut change: Change) -> Change {
    let headline = change.headline.clone();
    let Some((_, path)) = headline.split_once("`tools.offered[") else {
        return change;
    };
    let path = path.split('`').next().unwrap_or_default();
    if path.ends_with(".description") && !path.ends_with("properties.description") {
        change.severity = Severity::Wording;
        return change.like("what describes a tool", headline);
    }
    let tool = path.split(']').next().unwrap_or_default();
    change.like(format!("the tool {tool}"), headline.clone())
}

impl Walk<'_> {
    fn note(&mut self, mut change: Change) {
        change.after_stop.clone_from(&self.stop);
        let change = match self.shown_frame() {
            _ if self.stream.starts_with(CATALOGUE) => self.in_catalogue(change),
            TEXT | UNTYPED => change,
            shown => in_offered_tool(change).at(shown),
        };
        self.changes.note(self.stream, change);
    }

    fn shown_frame(&self) -> &str {
        let shown = self.frame.split(' ').next().unwrap_or_default();
        // These have one type and many meanings.
        let is_general = ["response", "custom", FILE].contains(&shown);
        if is_general { &self.frame } else { shown }
    }

    /// Names an event or a field alike in every stream of one mode.
    fn subject(&self, name: &str) -> String {
        let mut words = self.stream.rsplit(' ');
        let mode = words.find(|word| word.parse::<u32>().is_err());
        format!("{} {name}", mode.unwrap_or_default())
    }

    fn field_subject(&self, place: &ValuePath) -> String {
        self.subject(&format!("{} {}", self.shown_frame(), place.name()))
    }

    fn found_unchanged(&mut self, subject: impl FnOnce(&Self) -> String) {
        if !self.changes.watched.is_empty()
            && let subject = subject(self)
            && let Some(is_unchanged) = self.changes.watched.get_mut(&subject)
        {
            *is_unchanged = true;
        }
    }

    /// What only describes an entry of the catalogue is omp's wording, whatever happens to it, and all
    /// that is told together. Another change is told with the very same one in other entries.
    fn in_catalogue(&self, mut change: Change) -> Change {
        let (noun, name) = self.frame.split_once(' ').unwrap_or_default();
        let headline = change.headline.clone();
        if DESCRIBING.iter().any(|field| headline.contains(field)) {
            change.severity = Severity::Wording;
        }
        change.subjects.clear();
        let entry = format!("{noun} `{name}`");
        match change.severity {
            Severity::Wording => change.like(CATALOGUE, headline),
            _ => change.like(headline.replace(&entry, noun), entry),
        }
    }

    fn frames(&mut self, old: &[Value], new: &[Value]) {
        let kinds = |frames: &[Value]| frames.iter().map(kind_of).collect::<Vec<_>>();
        let (before, after) = (kinds(old), kinds(new));
        self.changes.note_order(self.stream, &before, &after);
        let steps = align(&before, &after);
        let moved = |kind: &str| {
            let gone =
                |step: &Alignment| matches!(*step, Alignment::Gone(at) if before[at] == kind);
            let added = |step: &Alignment| matches!(*step, Alignment::New(at) if after[at] == kind);
            steps.iter().any(gone) && steps.iter().any(added)
        };
        self.stop = None;
        for &step in &steps {
            let (frame, kind, severity, verb) = match step {
                Alignment::Both(was, is) => {
                    self.frame.clone_from(&before[was]);
                    self.found_unchanged(|walk| walk.subject(&walk.frame));
                    if before[was] == "message_end assistant" {
                        let stop = old[was]["message"]["stopReason"].as_str();
                        self.stop = stop.filter(|it| !USUAL_STOPS.contains(it)).map(Into::into);
                    }
                    let owner =
                        entry_of(&old[was]).map(|(noun, name)| format!(" of {noun} `{name}`"));
                    self.values(
                        &ValuePath::within(owner.unwrap_or_default()),
                        "",
                        &old[was],
                        &new[is],
                    );
                    continue;
                }
                Alignment::Gone(at) => {
                    let verb = match after.contains(&before[at]) {
                        true if moved(&before[at]) => "has changed places",
                        true => "is missing from its place",
                        false => "is gone",
                    };
                    (&old[at], &before[at], Breaking, verb)
                }
                Alignment::New(at) if moved(&after[at]) => continue,
                // What was put in once must not come out twice.
                Alignment::New(at) if before.contains(&after[at]) => {
                    let severity = if carries_content(&new[at]) {
                        Breaking
                    } else {
                        Additive
                    };
                    (&new[at], &after[at], severity, "comes at a new place")
                }
                // No reader of JSON lines survives other text among them.
                Alignment::New(at) if after[at] == TEXT && !self.stream.ends_with("stderr") => {
                    (&new[at], &after[at], Breaking, "is new")
                }
                Alignment::New(at) => (&new[at], &after[at], Additive, "is new"),
            };
            let mut change = frame_change(frame, kind, severity, verb);
            change.after_stop.clone_from(&self.stop);
            if kind != TEXT && ["is gone", "is new"].contains(&verb) {
                change.subjects.insert(self.subject(kind));
            }
            self.changes.note(self.stream, change);
        }
    }

    /// `field` is the name of the nearest field around the two.
    fn values(&mut self, place: &ValuePath, field: &str, old: &Value, new: &Value) {
        let (was, is) = (marks::type_of(old), marks::type_of(new));
        let (severity, before, after) = match (old, new) {
            _ if was != is => {
                let headline = format!("{} was {was} and is now {is}", place.name());
                return self.note(Change::new(Breaking, headline));
            }
            (Value::Object(old), Value::Object(new)) => return self.objects(place, old, new),
            (Value::Array(old), Value::Array(new)) => return self.arrays(place, field, old, new),
            (Value::String(old), Value::String(new)) if text::are_equal(old, new) => {
                if !self.links.hold(self.stream, old, new) {
                    let headline = format!("{} no longer has the id that it shared", place.name());
                    self.note(Change::new(Breaking, headline));
                }
                return;
            }
            (Value::String(old), Value::String(new)) => {
                let Some(severity) = text::weigh(field, old, new, self.wording) else {
                    return;
                };
                let Some((before, after)) = text::show(old, new, self.texts) else {
                    let headline = format!("{} has changed past its opening words", place.name());
                    return self.note(Change::new(severity, headline));
                };
                (severity, before, after)
            }
            _ if old == new => return,
            _ => (Breaking, show(old), show(new)),
        };
        let headline = format!("{} was {before} and is now {after}", place.name());
        let (mut family, mut member) = (place.family(), format!("{before} to {after}"));
        // The counts of one object change together, as those of `usage` do.
        if let (true, Some((around, _))) = (old.is_number(), family.rsplit_once('.')) {
            (family, member) = (format!("counts in {around}"), format!("`{field}` {member}"));
        }
        self.note(Change::new(severity, headline).like(family, member));
    }

    fn objects(&mut self, place: &ValuePath, old: &Map<String, Value>, new: &Map<String, Value>) {
        let message = old.get("role").and_then(Value::as_str);
        let message = message.filter(|_| old.contains_key("timestamp"));
        let message = message.map(|role| ValuePath::within(format!(" of `{role}` messages")));
        let place = message.as_ref().unwrap_or(place);
        if old.get(DELTAS) != new.get(DELTAS) {
            self.note(Change::new(
                Severity::Wording,
                "the same text comes in other deltas",
            ));
        }
        let added = new.keys().filter(|name| !old.contains_key(*name));
        for name in old.keys().chain(added).filter(|name| *name != DELTAS) {
            let inner = match old.contains_key("jsonrpc") {
                // Its `result` is not a tool's.
                true => place.extended(name, name),
                false => place.field(name),
            };
            if let (Some(old), Some(new)) = (old.get(name), new.get(name)) {
                self.found_unchanged(|walk| walk.field_subject(&inner));
                self.values(&inner, name, old, new);
                continue;
            }
            let (severity, verb) = one_sided(old.contains_key(name));
            let mut change = Change::new(severity, format!("{} {verb}", inner.name()));
            change.subjects.insert(self.field_subject(&inner));
            if !place.path.is_empty() && place.path != "data" {
                change = change.like(format!("in {}", place.family()), format!("`{name}`"));
            }
            self.note(change);
        }
        let shared = |name: &&String| old.contains_key(*name) && new.contains_key(*name);
        let (before, after) = (old.keys().filter(shared), new.keys().filter(shared));
        // A driver may recognise an event by its first key. A response begins with its id, where it has one.
        let is_event = place.family().is_empty() && !self.frame.starts_with("response");
        if is_event && first_key_moved(old, new) {
            self.note(Change::new(Breaking, "a frame begins with another key"));
        } else if let Some((was, is)) = before.zip(after).find(|(was, is)| was != is) {
            let headline = format!("in {}, key `{is}` now comes before `{was}`", place.name());
            self.note(Change::new(Severity::Wording, headline));
        }
    }

    fn arrays(&mut self, place: &ValuePath, field: &str, old: &[Value], new: &[Value]) {
        let kinds = |items: &[Value]| items.iter().map(item_kind).collect::<Vec<_>>();
        let (before, after) = (kinds(old), kinds(new));
        let plain = old.len() == new.len() && !old.iter().any(Value::is_object);
        let steps = if plain {
            (0..old.len())
                .map(|at| Alignment::Both(at, at))
                .collect::<Vec<_>>()
        } else {
            align(&before, &after)
        };
        for step in steps {
            let (kind, severity, verb) = match step {
                Alignment::Both(was, is) => {
                    let kind = if old[was].is_object() {
                        &before[was]
                    } else {
                        ""
                    };
                    self.values(&place.item(kind), field, &old[was], &new[is]);
                    continue;
                }
                // A schema that requires less takes all that it took before.
                Alignment::Gone(at) if field == "required" => {
                    (&before[at], Additive, "is gone from")
                }
                Alignment::Gone(at) => (&before[at], Breaking, "is gone from"),
                Alignment::New(at) if before.contains(&after[at]) && carries_content(&new[at]) => {
                    (&after[at], Breaking, "comes once more in")
                }
                // A schema that requires more refuses what it took before.
                Alignment::New(at) if field == "required" => (&after[at], Breaking, "is new in"),
                Alignment::New(at) => (&after[at], Additive, "is new in"),
            };
            let item = match kind.as_str() {
                "" => "an item".into(),
                kind => text::cut(kind, 0),
            };
            let change = Change::new(severity, format!("{item} {verb} {}", place.name()));
            self.note(change.like(format!("{verb} {}", place.family()), item));
        }
    }
}

fn frame_change(frame: &Value, kind: &str, severity: Severity, verb: &str) -> Change {
    let (noun, name) = match kind.split_once(' ') {
        _ if kind == TEXT => (
            "the text",
            text::cut(&text::plain(frame.as_str().unwrap_or(kind)), 0),
        ),
        Some((FILE, path)) => ("file", format!("`{path}`")),
        _ if let Some((noun, name)) = entry_of(frame) => (noun, format!("`{name}`")),
        _ => {
            return Change::new(severity, format!("event `{kind}` {verb}")).like(
                format!("event {} {verb}", kind.split(' ').next().unwrap_or(kind)),
                format!("`{kind}`"),
            );
        }
    };
    Change::new(severity, format!("{noun} {name} {verb}")).like(format!("{noun} {verb}"), name)
}

/// Whether a frame or an item holds a message, or a part of one.
fn carries_content(value: &Value) -> bool {
    let holders = [
        "message",
        "messages",
        "assistantMessageEvent",
        "role",
        "text",
        "toolCallId",
    ];
    holders.iter().any(|name| value.get(name).is_some())
}

fn first_key_moved(old: &Map<String, Value>, new: &Map<String, Value>) -> bool {
    let first = old.keys().next();
    first.is_some_and(|first| first == "type" && new.contains_key(first))
        && first != new.keys().next()
}

/// What tells an item of an array from its neighbours.
fn item_kind(item: &Value) -> String {
    let names = ["role", "name", "type", "id"].iter();
    match item {
        Value::Object(_) => text::plain(
            names
                .filter_map(|name| item[name].as_str())
                // A name of several words is omp's wording.
                .find(|name| !marks::has_words(name))
                .unwrap_or(""),
        ),
        Value::String(text) => text::plain(text),
        Value::Array(_) => String::new(),
        other => other.to_string(),
    }
}

fn show(value: &Value) -> String {
    let shown = value
        .as_str()
        .map_or_else(|| value.to_string(), text::plain);
    text::cut(&shown, 0)
}
