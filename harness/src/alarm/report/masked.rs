//! Masks the secrets in a report once, before any format renders it.

use fake_omp::shared::mask::Masker;

use super::{Case, Report, Run, Status};

impl Report {
    pub(super) fn masked(&self) -> Self {
        let masker = Masker::default();
        let mut report = Self {
            title: self.title.clone(),
            runs: self.runs.iter().map(|run| run.masked(&masker)).collect(),
            next_steps: self.next_steps.clone(),
            ..*self
        };
        for step in &mut report.next_steps {
            step.command = masker.command_line(&step.command);
        }
        report
    }
}

impl Run {
    pub(crate) fn masked(&self, masker: &Masker) -> Self {
        let mut run = self.clone();
        // First, since the masker learns from it what a driver's flags hold.
        run.target = masker.command_line(&run.target);
        for note in &mut run.notes {
            *note = masker.text(note);
        }
        for case in &mut run.cases {
            case.mask(masker);
        }
        run
    }
}

impl Case {
    fn mask(&mut self, masker: &Masker) {
        self.rerun = masker.command_line(&self.rerun);
        let mut texts = vec![&mut self.summary, &mut self.stderr, &mut self.diff];
        texts.extend(self.facts.values_mut());
        match &mut self.status {
            Status::Passed => {}
            Status::Failed { expected, got } => texts.extend([expected, got]),
            Status::Skipped { reason } | Status::CouldNotRun { reason } => texts.push(reason),
        }
        let differences = self
            .differences
            .iter_mut()
            .chain(&mut self.known_differences);
        for change in differences.map(|it| &mut it.change) {
            change.places = change.places.iter().map(|it| masker.text(it)).collect();
            texts.extend([&mut change.headline, &mut change.family, &mut change.member]);
        }
        for text in texts {
            *text = masker.text(text);
        }
    }
}
