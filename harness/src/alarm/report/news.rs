//! What a report opens with: each distinct failure and change of a run, worst first, told once.

use std::collections::BTreeSet;

use serde::Serialize;

use super::change::some_of;
use super::{Case, Difference, Grade, Run, Severity, Status};

/// How many of the checks that show one thing are named, and how much room there is for the
/// changes that are like one.
const CHECKS_SHOWN: usize = 3;
const MEMBERS_BYTES: usize = 240;

/// What shows in more checks than this does not hang on what one of them does.
const MAX_CHECKS_OF_A_RARE_CHANGE: usize = 12;

/// One cause of failure, and the cases that it fails or keeps from running.
pub(super) struct FailureGroup<'a> {
    /// Its evidence stands for all of them.
    pub(super) first: &'a Case,
    others: Vec<&'a str>,
}

impl FailureGroup<'_> {
    pub(super) fn also(&self) -> Option<String> {
        let names = some_of(&self.others, CHECKS_SHOWN);
        (!self.others.is_empty()).then(|| format!("The same cause also shows in {names}."))
    }
}

/// One change, or one family of changes, and where it shows.
#[derive(Serialize)]
pub(crate) struct Finding<'a> {
    pub(crate) severity: Severity,
    pub(crate) what: String,
    /// The rest of its family.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    likewise: Vec<&'a str>,
    checks: Vec<&'a str>,
    #[serde(skip)]
    pub(crate) first: Difference,
    /// The first case that shows it.
    #[serde(skip)]
    pub(super) case: &'a Case,
}

impl Finding<'_> {
    /// The lines below its headline.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let mut room = MEMBERS_BYTES;
        let fits = |member: &&&str| {
            room.checked_sub(member.len())
                .map(|left| room = left)
                .is_some()
        };
        let likewise = some_of(
            &self.likewise,
            self.likewise.iter().take_while(fits).count().max(1),
        );
        let likewise = (!self.likewise.is_empty()).then(|| format!("likewise {likewise}"));
        let unchanged = match self.first.change.unchanged_in {
            0 => None,
            1 => Some("1 case has it as before".into()),
            count => Some(format!("{count} cases have it as before")),
        };
        let summary = self.case.summary.trim_end_matches('.');
        let first = if summary.is_empty() || self.checks.len() > MAX_CHECKS_OF_A_RARE_CHANGE {
            self.case.name.clone()
        } else {
            format!("{} ({summary})", self.case.name)
        };
        let names = [first.as_str()]
            .into_iter()
            .chain(self.checks[1..].iter().copied());
        let checks = format!("see {}", some_of(names, 1));
        likewise
            .into_iter()
            .chain(unchanged)
            .chain([checks])
            .collect()
    }

    /// Its headline, which says so if what is gone or new is that only at times.
    fn headline(&self) -> String {
        let (what, change) = (self.first.what(), &self.first.change);
        match &change.after_stop {
            _ if change.unchanged_in == 0 => what,
            Some(stop) => format!("{what}, after a reply that stops with `{stop}`"),
            None => format!("{what}, in some cases"),
        }
    }
}

impl Run {
    pub(super) fn failures(&self) -> Vec<FailureGroup<'_>> {
        let mut failures: Vec<(BTreeSet<String>, FailureGroup)> = Vec::new();
        let bad = |grade: Grade| self.cases.iter().filter(move |case| case.grade() == grade);
        let mut cases: Vec<_> = bad(Grade::Failed).chain(bad(Grade::CouldNotRun)).collect();
        cases.sort_by_key(|case| case.blocked_by.is_some());
        for case in cases {
            let signs = signs_of_cause(case);
            match failures
                .iter_mut()
                .find(|(known, _)| !known.is_disjoint(&signs))
            {
                Some((known, failure)) => {
                    known.insert(case.name.clone());
                    failure.others.push(&case.name);
                }
                None => {
                    let (first, others) = (case, Vec::new());
                    failures.push((signs, FailureGroup { first, others }));
                }
            }
        }
        failures.into_iter().map(|(_, failure)| failure).collect()
    }

    pub(crate) fn findings(&self) -> Vec<Finding<'_>> {
        let mut findings: Vec<Finding> = Vec::new();
        // A program that printed nothing differs in everything, and its failure says why.
        let telling = self.cases.iter().filter(|case| !is_silent_failure(case));
        for (case, difference) in
            telling.flat_map(|case| case.differences.iter().map(move |it| (case, it)))
        {
            let change = &difference.change;
            let same = |known: &Finding| {
                let first = &known.first.change;
                // "Likewise" must not say of one change what holds only for another.
                let is_as_wide = (first.unchanged_in == 0) == (change.unchanged_in == 0);
                (first.severity, &first.family) == (change.severity, &change.family)
                    && (is_as_wide || first.member == change.member)
            };
            let at = findings.iter().position(same).unwrap_or_else(|| {
                findings.push(Finding {
                    severity: change.severity,
                    what: String::new(),
                    likewise: Vec::new(),
                    checks: Vec::new(),
                    first: difference.clone(),
                    case,
                });
                findings.len() - 1
            });
            let finding = &mut findings[at];
            if change.member == finding.first.change.member {
                finding.first.change.join(change);
            } else if !finding.likewise.contains(&change.member.as_str()) {
                finding.likewise.push(&change.member);
            }
            if finding.checks.last() != Some(&case.name.as_str()) {
                finding.checks.push(&case.name);
            }
        }
        for finding in &mut findings {
            finding.what = finding.headline();
        }
        // What shows in most checks is what most clients will meet.
        findings.sort_by_key(|it| (it.severity, std::cmp::Reverse(it.checks.len())));
        findings
    }
}

fn is_silent_failure(case: &Case) -> bool {
    let all_gone = |it: &Difference| it.change.headline == "every event is gone";
    case.grade() == Grade::Failed && case.differences.iter().any(all_gone)
}

/// Two failed cases that share one of these texts are reported as one failure.
fn signs_of_cause(case: &Case) -> BTreeSet<String> {
    let mut signs = BTreeSet::from([case.name.clone()]);
    signs.extend(case.blocked_by.clone());
    match &case.status {
        Status::Failed { expected, got } => {
            signs.insert(format!("{expected}\n{got}"));
            if got.ends_with("with nothing on stdout") {
                signs.insert(format!(
                    "{got}\n{}",
                    case.stderr.lines().next().unwrap_or_default()
                ));
            }
        }
        Status::CouldNotRun { reason } => signs.extend([reason.clone()]),
        Status::Passed | Status::Skipped { .. } => {}
    }
    let worst = case.differences.first().map(|first| &first.change);
    let breaking =
        worst.filter(|change| change.severity == Severity::Breaking && !is_silent_failure(case));
    signs.extend(breaking.map(|change| change.family.clone()));
    signs
}
