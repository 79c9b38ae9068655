//! What the fake does not yet play as real omp does. Between the two it is not compared, and the
//! report says so. Two runs of the fake, or two of real omp, are compared in full.

use crate::observation::Observation;
use crate::observation::catalogue::CATALOGUE;
use crate::observation::disk::DISK;

/// How the name of a stream or a fact begins, and what that is called in a report.
const UNPLAYED: &[(&str, &str)] = &[
    (DISK, "the files that omp writes"),
    (CATALOGUE, "omp's own tools, commands, settings and help"),
];

/// Takes out what cannot be compared, and says what that was.
pub(super) fn leave_out(observed: &mut Observation) -> Vec<&'static str> {
    let mut left_out = Vec::new();
    for &(prefix, what) in UNPLAYED {
        let size = |seen: &Observation| seen.streams.len() + seen.facts.len();
        let before = size(observed);
        observed.streams.retain(|name, _| !name.starts_with(prefix));
        observed.facts.retain(|name, _| !name.starts_with(prefix));
        left_out.extend((size(observed) < before).then_some(what));
    }
    left_out
}
