//! The entry point for the fuzzer in `tests/fuzz`.

use super::compare::{Wording, compare};
use super::{Baseline, Recorded};
use crate::alarm::observation::{Normaliser, Observation, read};

/// Takes `input` as a baseline's file, and as two streams with a NUL between them.
pub fn fuzz(input: &[u8]) {
    if let Ok(baseline) = Baseline::parse(&String::from_utf8_lossy(input)) {
        let seen = |entry: &Recorded| entry.saw.clone().or(entry.observed.clone());
        let seen: Vec<_> = baseline.checks.values().filter_map(seen).collect();
        for (old, new) in seen.iter().zip(seen.iter().rev()) {
            compare(old, new, Wording::Whole);
        }
        let saved = baseline.clone().into_text().expect("it is plain data");
        let reopened = Baseline::parse(&saved).expect("what was saved opens");
        assert_eq!(reopened.checks.len(), baseline.checks.len());
    }
    let mut streams = input.split(|&byte| byte == 0).map(observe);
    if let (Some(old), Some(new)) = (streams.next(), streams.next()) {
        assert_eq!(compare(&old, &old, Wording::Whole).0, []);
        compare(&old, &new, Wording::Whole);
        compare(&old, &new, Wording::Opening);
    }
}

fn observe(bytes: &[u8]) -> Observation {
    let mut observation = Observation::default();
    observation.add("stdout", read(bytes));
    let mut normaliser = Normaliser::default();
    normaliser.learn_given(&"Hello there.".into());
    normaliser.normalise(observation)
}
