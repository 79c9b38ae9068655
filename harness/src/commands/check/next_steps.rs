//! What a user can do about the results of `ompkit check`.

use std::path::Path;

use crate::alarm::baseline::Baseline;
use crate::alarm::report::{NextStep, Run};
use crate::host::target::Target;
use crate::host::target::install::parse_version;

/// What a baseline is called in a command, for a user who has none yet.
const NEW_FILE: &str = "omp-baseline.json";

pub struct Situation<'a> {
    pub run: &'a Run,
    pub target: &'a Target,
    pub baseline: Option<&'a Baseline>,
    /// The user's own baseline.
    pub file: Option<&'a Path>,
    /// Where the run was to wait for `ompkit accept`, if not beside that.
    pub pending: Option<&'a Path>,
    /// It does wait.
    pub waits: bool,
    /// The run has become a baseline.
    pub is_saved: bool,
}

impl Situation<'_> {
    pub fn next_steps(&self) -> Vec<NextStep> {
        let has_changes = self.run.cases.iter().any(|it| !it.differences.is_empty());
        let failure = self.run.new_failure();
        let steps = [
            failure.map(|case| ("To see the first failure alone", case.rerun.clone())),
            self.own_tests()
                .filter(|_| has_changes || failure.is_some()),
            self.accepting(has_changes),
        ];
        let steps = steps.into_iter().flatten();
        steps
            .map(|(purpose, command)| NextStep {
                purpose: purpose.into(),
                command,
            })
            .collect()
    }

    fn own_tests(&self) -> Option<(&'static str, String)> {
        let old = parse_version(self.baseline?.real_release()?).ok()?;
        let new = parse_version(&self.target.version).ok()?;
        let command = format!("ompkit run --omp-version {old} {new} -- YOUR TEST COMMAND");
        (old != new && !self.target.fake)
            .then_some(("To see whether this breaks your program", command))
    }

    fn accepting(&self, has_changes: bool) -> Option<(&'static str, String)> {
        let file = self.file.map_or(NEW_FILE.into(), quoted);
        if self.waits {
            let from = self.pending.map(|it| format!(" --from {}", quoted(it)));
            let all = if self.file.is_none() { " --all" } else { "" };
            let command = format!("ompkit accept {file}{}{all}", from.unwrap_or_default());
            return Some(("To accept what has changed", command));
        }
        let is_real = self.baseline?.real_release().is_some() && !self.target.fake;
        let target = shlex::try_join(self.target.arguments.iter().map(String::as_str)).ok()?;
        let flag = if self.file.is_some() {
            "--save-baseline"
        } else {
            "--track"
        };
        let command = format!("ompkit check {target} {flag} {file}");
        (has_changes && is_real && !self.is_saved)
            .then_some(("To hear only of later changes", command))
    }
}

fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).unwrap_or_default().into_owned()
}
