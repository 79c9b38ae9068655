//! The fields that an event has in every check are stored once. That halves the file, and a field
//! that omp adds or drops changes a few lines of it instead of hundreds.

use std::collections::BTreeMap;

use crate::observation::{Channel, Shape};

/// By an event's label.
pub(super) type Common = BTreeMap<String, Shape>;

/// Takes out of `channels` what all the shapes of one label share.
pub(super) fn factor(mut channels: Vec<&mut Channel>) -> Common {
    let mut by_label = BTreeMap::<_, Vec<_>>::new();
    for (label, shape) in channels.iter().flat_map(|channel| &channel.shapes) {
        by_label.entry(label).or_default().push(shape);
    }
    let repeated = by_label.into_iter().filter(|(_, shapes)| shapes.len() > 1);
    let common: Common = repeated
        .map(|(label, shapes)| (label.clone(), shared(&shapes)))
        .collect();
    for Channel { order, shapes } in &mut channels {
        shapes.retain(|label, shape| {
            let Some(shared) = common.get(label) else {
                return true;
            };
            shape.retain(|path, fields| {
                let Some(shared) = shared.get(path) else {
                    return true;
                };
                fields.0.retain(|word| !shared.0.contains(word));
                !fields.0.is_empty()
            });
            // An empty one still says that the frame came, unless the order does.
            !shape.is_empty() || !order.contains(label)
        });
    }
    common
}

/// Undoes [`factor`] for one channel.
pub(super) fn restore(channel: &mut Channel, common: &Common) {
    for (label, shared) in common {
        if channel.order.contains(label) || channel.shapes.contains_key(label) {
            let shape = channel.shapes.entry(label.clone()).or_default();
            for (path, fields) in shared {
                let own = shape.entry(path.clone()).or_default();
                own.0.extend(fields.0.iter().cloned());
            }
        }
    }
}

fn shared(shapes: &[&Shape]) -> Shape {
    let mut shared = shapes[0].clone();
    for shape in &shapes[1..] {
        shared.retain(|path, fields| {
            let Some(other) = shape.get(path) else {
                return false;
            };
            fields.0.retain(|word| other.0.contains(word));
            true
        });
    }
    shared
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observation::Observation;
    use serde_json::json;

    #[test]
    fn nothing_is_lost() {
        let mut seen = Observation::default();
        let a = json!({"type": "a", "n": 1, "empty": {}});
        let more = json!({"type": "a", "n": "1", "empty": {}, "own": {"x": 1}});
        seen.events("bare", [&a]);
        seen.events("more", [&more, &json!({"type": "once"})]);
        seen.events("same", [&json!({"type": "b"})]);
        seen.shape("unordered", "b", &json!({"type": "b"}));

        let mut stored = seen.clone();
        let common = factor(stored.channels.values_mut().collect());
        let shared = json!({"a": {".": "empty:object type=a", ".empty": ""}, "b": {".": "type=b"}});
        assert_eq!(json!(common), shared);
        assert_eq!(json!(stored.channels["same"]), json!({"order": ["b"]}));
        for channel in stored.channels.values_mut() {
            restore(channel, &common);
        }
        assert_eq!(stored, seen);
    }
}
