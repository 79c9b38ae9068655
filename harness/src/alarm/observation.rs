//! What a case saw: every frame and every value, but for what [`masks`] names.
//!
//! Bytes become frames in [`bytes`], and [`normalise`] makes two runs of one release equal.

mod bytes;
pub(crate) mod catalogue;
pub(crate) mod disk;
mod given;
mod lanes;
pub(crate) mod marks;
pub(crate) mod masks;
mod normalise;
pub(crate) mod outline;
pub(crate) mod requests;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::client::frame::acp_kind;
pub(crate) use bytes::{Read, read, read_stderr};
pub(crate) use lanes::{DELTAS, may_be_absent, split_lane};
pub(crate) use normalise::Normaliser;
use outline::Outline;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Observation {
    /// Short values, such as an exit code.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) facts: BTreeMap<String, String>,
    /// Sets, such as of flags.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) names: BTreeMap<String, BTreeSet<String>>,
    /// Frames in their order. Text that is not JSON is a frame of one string.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) streams: BTreeMap<String, Vec<Value>>,
    /// Format 1 calls them channels.
    #[serde(alias = "channels", skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) outlines: BTreeMap<String, Outline>,
    /// How long things took, each as a multiple of a fixed piece of work. They never fail a run.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) timings: BTreeMap<String, u64>,
    /// It may have those of other cases too.
    #[serde(skip)]
    pub(crate) texts: Arc<Texts>,
}

/// The texts that frames hold in short, by their marks. They serve only to show what has changed.
pub(crate) type Texts = BTreeMap<String, String>;

impl Observation {
    /// Appends what was read to a stream. Any oddity in how it was written becomes a fact.
    pub(crate) fn add(&mut self, stream: &str, read: Read) {
        for oddity in read.oddities {
            let name = format!("{stream} {WRITTEN_WITH} {oddity}");
            self.facts.insert(name, "yes".into());
        }
        let frames = self.streams.entry(stream.into()).or_default();
        frames.extend(read.frames);
    }

    pub(crate) fn outline(&mut self, stream: &str) -> &mut Outline {
        self.outlines.entry(stream.into()).or_default()
    }

    /// Applies today's list of racy frames to what was stored under an earlier one.
    pub(crate) fn mask_races_again(&mut self) {
        lanes::sort_again(&mut self.streams);
        self.outlines
            .values_mut()
            .for_each(Outline::forget_racy_events);
    }

    /// Takes out the races that only this check has.
    pub(crate) fn mask_races_of(&mut self, check: &str) {
        if check.starts_with(masks::LATE_STARTS.0) {
            self.streams
                .values_mut()
                .for_each(|frames| lanes::put_starts_first(frames));
        }
    }

    /// Leaves out each outline that only a baseline of format 1 would be compared with.
    pub(crate) fn without_spare_outlines(mut self) -> Self {
        self.outlines
            .retain(|name, _| !self.streams.contains_key(name));
        self
    }
}

/// In the name of a fact that tells how a stream departs from compact JSON lines.
pub(crate) const WRITTEN_WITH: &str = "is written with";

/// What tells a frame from its neighbours, such as `message_end assistant`.
pub(crate) fn kind_of(frame: &Value) -> String {
    if !frame.is_object() {
        return TEXT.into();
    }
    let text = |name: &str| frame[name].as_str();
    if let Some(entry) = text(catalogue::ENTRY) {
        return entry.into();
    }
    if let Some(kind) = acp_kind(frame) {
        return kind.into();
    }
    let inner = |outer: &str, name: &str| frame[outer][name].as_str();
    let event = &frame["payload"]["event"];
    let event = event.is_object().then(|| kind_of(event));
    let step = inner("assistantMessageEvent", "type");
    let parts = [
        text("type").or(Some(UNTYPED)),
        step.or(inner("message", "role")),
        inner("message", "customType").or(text("customType")),
        text("toolName").or(text("command")).or(text("method")),
        text("path").filter(|_| frame["type"] == disk::FILE),
        event.as_deref(),
    ];
    marks::without_numbers(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

/// The kind of an object with no `type`.
pub(crate) const UNTYPED: &str = "(untyped)";

/// The kind of whatever is not a JSON object.
pub(crate) const TEXT: &str = "text";
