//! Format 1 holds outlines, and stores once, as `common`, the fields that an event has in every check.

use std::collections::BTreeMap;

use crate::alarm::observation::Observation;
use crate::alarm::observation::outline::Shape;

/// By an event's label.
pub(super) type Common = BTreeMap<String, Shape>;

/// What a report says of a comparison with entries of format 1.
pub(super) const LIMITS: &str = "The baseline has format 1, which holds the order, fields and types \
    of some frames. Other values, key order, stderr, the disk and newer checks were not compared. \
    To hear those, save it again from the release that you trust.";

/// Gives each outline the fields that were stored once.
pub(super) fn restore(observed: &mut Observation, common: &Common) {
    for outline in observed.outlines.values_mut() {
        for (label, shared) in common {
            if outline.order.contains(label) || outline.shapes.contains_key(label) {
                let shape = outline.shapes.entry(label.clone()).or_default();
                for (path, fields) in shared {
                    let own = shape.entry(path.clone()).or_default();
                    own.0.extend(fields.0.iter().cloned());
                }
            }
        }
    }
}

/// The part of `observed` that the entry `stored` can speak of.
pub(super) fn narrow(observed: &Observation, stored: &Observation) -> Observation {
    let mut part = observed.clone();
    part.streams.clear();
    part.facts.retain(|name, _| stored.facts.contains_key(name));
    part.names.retain(|name, _| stored.names.contains_key(name));
    part.outlines
        .retain(|name, _| stored.outlines.contains_key(name));
    // Of a case in RPC mode, format 1 has only some of the frames.
    if let (Some(new), Some(old)) = (part.outlines.get_mut("rpc"), stored.outlines.get("rpc")) {
        let has_order = !old.order.is_empty();
        new.order.retain(|_| has_order);
        new.shapes
            .retain(|label, _| old.shapes.contains_key(label) || new.order.contains(label));
    }
    part
}
