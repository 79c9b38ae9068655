//! What the fake does not play as real omp does. Between the two it is not compared, and the
//! report says so. Two runs of the fake, or two of real omp, are compared in full.

use serde_json::Value;

use crate::alarm::observation::Observation;
use crate::alarm::observation::catalogue::CATALOGUE;
use crate::alarm::observation::disk::DISK;

const CATALOGUES: &str = "omp's own tools, commands, settings and help";
const OTHER_FILES: &str = "files other than those of sessions";

/// Takes out what cannot be compared, and says what that was.
pub(super) fn leave_out(observed: &mut Observation) -> Vec<&'static str> {
    let size = |seen: &Observation| seen.streams.len() + seen.facts.len();
    let before = size(observed);
    observed
        .streams
        .retain(|name, _| !name.starts_with(CATALOGUE));
    observed
        .facts
        .retain(|name, _| !name.starts_with(CATALOGUE));
    let mut left_out = (size(observed) < before)
        .then_some(CATALOGUES)
        .into_iter()
        .collect::<Vec<_>>();
    let is_other = |file: &mut Value| !is_of_a_session(file["path"].as_str().unwrap_or_default());
    if let Some(files) = observed.streams.get_mut(DISK) {
        left_out.extend((files.extract_if(.., is_other).count() > 0).then_some(OTHER_FILES));
    }
    for (_, altered) in observed
        .facts
        .iter_mut()
        .filter(|(name, _)| name.starts_with(DISK))
    {
        let paths: Vec<_> = altered
            .split(", ")
            .filter(|path| is_of_a_session(path))
            .collect();
        *altered = if paths.is_empty() {
            "none".into()
        } else {
            paths.join(", ")
        };
    }
    left_out
}

/// A transcript, or a subagent's output. The fake keeps no database, and carries out no tool.
fn is_of_a_session(path: &str) -> bool {
    path.ends_with(".jsonl") || (path.ends_with(".md") && path.contains("/sessions/"))
}
