//! Holding the cases of a run against a baseline.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::compare::{self, Wording};
use super::{Baseline, Recorded, format1, timings, unplayed};
use crate::alarm::observation::Observation;
use crate::alarm::report::{Case, Change, Difference, Run, Severity, Status};

const NOT_IN_BASELINE: &str = "this check is not in the baseline";
pub(super) const PASSES_NOW: &str = "it fails in the baseline and passes now";

const NO_REQUESTS: &str = "The baseline does not have what the model was sent, so that was not compared. \
    Save it again from the release that you trust.";

/// Stands before an accepted difference that a run does not show.
pub(super) const UNDONE: &str = "an accepted change no longer shows: ";

/// What a comparison had to leave out.
#[derive(Default)]
struct Gaps {
    format1: bool,
    wording: bool,
    requests: bool,
    unplayed: BTreeSet<&'static str>,
}

impl Baseline {
    /// Writes into each case how it departs from this baseline. Gives notes, such as on what could not
    /// be compared.
    pub(crate) fn judge(&self, cases: &mut [(Case, &Observation)], on_fake: bool) -> Vec<String> {
        let (mut gaps, mut notes, across) = (Gaps::default(), Vec::new(), on_fake != self.fake);
        for (case, observed) in cases.iter_mut().filter(|(case, _)| has_verdict(case)) {
            self.judge_case(case, observed, across, &mut gaps);
            if let Some(old) = self.seen_in(case).filter(|_| !across) {
                notes.extend(timings::slower(old, observed));
            }
        }
        self.find_what_holds_elsewhere(cases);
        notes.extend(gaps.format1.then(|| format1::LIMITS.to_owned()));
        notes.extend(gaps.requests.then(|| NO_REQUESTS.to_owned()));
        if gaps.wording {
            let what: String = gaps.unplayed.iter().map(|it| format!("{it}; ")).collect();
            notes.push(format!(
                "Not compared between the fake and real omp: {what}omp's own messages past \
                 their opening words."
            ));
        }
        notes
    }

    fn seen_in(&self, case: &Case) -> Option<&Observation> {
        self.checks.get(&case.name)?.saw.as_ref()
    }

    /// `across` is whether one side is the fake and the other real omp.
    fn judge_case(&self, case: &mut Case, observed: &Observation, across: bool, gaps: &mut Gaps) {
        let additive = |what: &str| Difference::new("", Change::new(Severity::Additive, what));
        let Some(entry) = self.checks.get(&case.name) else {
            if self.version == 1 {
                gaps.format1 = true;
            } else if !self.excused.contains(&case.name) {
                case.differences.push(additive(NOT_IN_BASELINE));
            }
            return;
        };
        (case.differences, case.diff) = entry.compare(observed, across, gaps);
        entry.leave_out_accepted(case);
        let weights = || case.differences.iter().map(|it| it.change.severity);
        // Between the fake and real omp, other words past the opening ones are no difference.
        let is_explained = !across || weights().any(|it| it == Severity::Wording);
        let is_only_wording = is_explained && weights().all(|it| it != Severity::Breaking);
        if case.fails_on_wording && entry.passed && is_only_wording {
            case.status = Status::Passed;
        }
        case.known_failure = !entry.passed && case.status != Status::Passed;
        if !entry.passed && case.status == Status::Passed {
            case.differences.push(additive(PASSES_NOW));
        }
    }

    /// Counts, for each event or field that is gone or new somewhere, the checks that show it as before.
    fn find_what_holds_elsewhere(&self, cases: &mut [(Case, &Observation)]) {
        let differences = cases.iter().flat_map(|(case, _)| &case.differences);
        let subjects = differences.flat_map(|it| it.change.subjects.clone());
        let subjects: BTreeSet<_> = subjects.collect();
        if subjects.is_empty() {
            return;
        }
        let compared = cases.iter().filter(|(case, _)| has_verdict(case));
        let unchanged: Vec<_> = compared
            .filter_map(|(case, new)| Some(compare::unchanged(self.seen_in(case)?, new, &subjects)))
            .collect();
        for difference in cases.iter_mut().flat_map(|(case, _)| &mut case.differences) {
            let change = &mut difference.change;
            let holding = unchanged
                .iter()
                .filter(|it| !it.is_disjoint(&change.subjects));
            change.unchanged_in = holding.count();
        }
    }
}

impl Recorded {
    fn compare(
        &self,
        observed: &Observation,
        across: bool,
        gaps: &mut Gaps,
    ) -> (Vec<Difference>, String) {
        if let Some(old) = &self.observed {
            gaps.format1 = true;
            return compare::compare(old, &format1::narrow(observed, old), Wording::Whole);
        }
        let mut old = self.saw.as_ref().map_or_else(Cow::default, Cow::Borrowed);
        let mut new = observed.clone().without_spare_outlines();
        if old.has_requests() != new.has_requests() {
            gaps.requests |= !across;
            old.to_mut().leave_out_requests();
            new.leave_out_requests();
        }
        if !across {
            return compare::compare(&old, &new, Wording::Whole);
        }
        gaps.wording = true;
        let sides = [old.to_mut(), &mut new];
        gaps.unplayed
            .extend(sides.into_iter().flat_map(unplayed::leave_out));
        compare::compare(&old, &new, Wording::Opening)
    }

    fn leave_out_accepted(&self, case: &mut Case) {
        let mut unseen: BTreeMap<_, _> = self.accepted.clone();
        case.differences
            .retain(|it| self.accepted.is_empty() || unseen.remove(&it.in_full()).is_none());
        case.differences
            .extend(unseen.into_iter().map(|(what, severity)| {
                // A client may have come to rely on it.
                let severity = match severity {
                    Severity::Wording => severity,
                    _ => Severity::Breaking,
                };
                Difference::new("", Change::new(severity, format!("{UNDONE}{what}")))
            }));
        case.differences.sort_by_key(|it| it.change.severity);
        if case.differences.is_empty() {
            case.diff.clear();
        }
    }
}

impl Run {
    /// For a run that has been compared with a baseline only because the user has none yet.
    pub fn tell_differences_as_news(&mut self) {
        for case in &mut self.cases {
            case.differences_are_news = true;
            case.differences
                .retain(|it| it.change.headline != NOT_IN_BASELINE);
        }
    }
}

fn has_verdict(case: &Case) -> bool {
    matches!(case.status, Status::Passed | Status::Failed { .. })
}
