//! Notes on what has become much slower. Time depends on the machine, so it fails nothing.

use crate::alarm::observation::Observation;

const SEVERAL_TIMES: u64 = 3;

/// About half a second. What takes a moment varies by any factor.
const LEAST_GROWTH: u64 = 250;

pub(super) fn slower(old: &Observation, new: &Observation) -> Vec<String> {
    let note = |(name, &now): (&String, &u64)| {
        let before = (*old.timings.get(name)?).max(1);
        let factor = now / before;
        (factor >= SEVERAL_TIMES && now - before >= LEAST_GROWTH).then(|| {
            format!(
                "omp's {name} takes {factor} times as long as in the baseline, each measured \
                 beside the same piece of work."
            )
        })
    };
    new.timings.iter().filter_map(note).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::five_times(1000, 5000, Some("start takes 5 times as long"))]
    #[case::from_nothing(0, 500, Some("start takes 500 times as long"))]
    #[case::twice(1000, 2000, None)]
    #[case::a_moment(10, 100, None)]
    #[case::faster(5000, 1000, None)]
    fn only_much_slower_gets_a_note(
        #[case] old: u64,
        #[case] new: u64,
        #[case] note: Option<&str>,
    ) {
        let [old, new] = [old, new].map(|time| Observation {
            timings: [("start".into(), time)].into(),
            ..Observation::default()
        });
        let notes = slower(&old, &new);
        assert_eq!(notes.len(), usize::from(note.is_some()));
        assert!(
            notes.concat().contains(note.unwrap_or_default()),
            "{notes:?}"
        );
    }
}
