//! Turns rules into the cases of a report, each with the kind of its failure.

use std::io;
use std::path::Path;

use fake_omp::timeline::account;

use super::rules::{PLAIN, Rule};
use super::trial::{self, Trial};
use super::verdict::{Evidence, Kind, Verdict};
use super::{Habits, Options, rerun};
use crate::alarm::report::{Case, Status, excerpt};

pub(super) struct Cases<'a> {
    pub(super) options: &'a Options,
    pub(super) ompkit: &'a Path,
    pub(super) habits: &'a Habits,
}

impl Cases<'_> {
    /// `stopped` says that the plain turn has failed.
    pub(super) async fn run(&self, rule: &Rule, stopped: bool) -> io::Result<(Case, Option<Kind>)> {
        let mode = self.habits.mode;
        let objection = if rule.modes.contains(&mode) {
            self.options.objection(rule)
        } else {
            Some(format!("it does not apply to {mode}"))
        };
        if let Some(why) = objection {
            return Ok(self.case(rule, Verdict::NotPlayed(why)));
        } else if stopped {
            let (mut case, _) = self.case(rule, Verdict::CouldNotRun("plain failed".into()));
            case.blocked_by = Some(format!("judge/{PLAIN}"));
            return Ok((case, None));
        }
        let trial = trial::run(rule, self.ompkit, self.options).await?;
        Ok(self.of_trial(rule, &trial))
    }

    pub(super) fn of_trial(&self, rule: &Rule, trial: &Trial) -> (Case, Option<Kind>) {
        let evidence = Evidence {
            rule,
            trial,
            habits: self.habits,
            options: self.options,
        };
        let (mut case, kind) = self.case(rule, evidence.verdict());
        case.seconds = trial.took.as_secs_f64();
        case.stderr = excerpt(&trial.output.stderr);
        if kind.is_some() {
            let calls: Vec<_> = trial.calls.iter().map(Into::into).collect();
            let driver = self
                .options
                .driver
                .iter()
                .map(|word| word.to_string_lossy().into());
            case.conversation = account(&case.name, &calls, &driver.collect::<Vec<_>>());
        }
        (case, kind)
    }

    fn case(&self, rule: &Rule, verdict: Verdict) -> (Case, Option<Kind>) {
        let (status, kind) = match verdict {
            Verdict::Passed => (Status::Passed, None),
            Verdict::Failed(failure) => {
                let (expected, got) = (failure.expected, failure.got);
                (Status::Failed { expected, got }, Some(failure.kind))
            }
            Verdict::NotPlayed(why) => {
                let reason = format!("not judged: {why}");
                (Status::Skipped { reason }, None)
            }
            Verdict::CouldNotRun(reason) => (Status::CouldNotRun { reason }, None),
        };
        let mode = ("mode".into(), self.habits.mode.key().into());
        let failure = kind.map(|kind| ("failure".into(), kind.key()));
        let case = Case {
            name: format!("judge/{}", rule.name),
            summary: rule.shows.clone(),
            status,
            rerun: rerun::command(&rule.name, self.options),
            facts: [mode].into_iter().chain(failure).collect(),
            ..Case::default()
        };
        (case, kind)
    }
}
