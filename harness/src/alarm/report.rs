//! One set of results and its four renderings. Text from the program under test is data in each.

mod change;
mod junit;
mod markdown;
mod masked;
mod matrix;
mod news;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeMap;
use std::str::FromStr;

use fake_omp::shared::mask::Masker;
use serde::Serialize;

pub(crate) use change::{Change, some_of};
pub use change::{Difference, Severity};

pub use crate::host::excerpt::excerpt;

/// The `version` of the JSON report.
const JSON_VERSION: u32 = 1;

/// A longer list of cases would bury the verdict.
const MAX_CASES_LISTED: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Format {
    #[default]
    Text,
    Json,
    Junit,
    Markdown,
}

impl Format {
    pub const NAMES: [&str; 4] = ["text", "json", "junit", "markdown"];
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            "junit" => Ok(Self::Junit),
            "markdown" => Ok(Self::Markdown),
            _ => Err(format!("the formats are {}", Self::NAMES.join(", "))),
        }
    }
}

/// The results of one command.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// Such as `ompkit check`.
    pub title: String,
    /// Whether a difference that is not breaking is bad too.
    pub strict: bool,
    /// Whether to list every case with each of its differences.
    pub verbose: bool,
    /// With more than one, the report has a table of cases by run.
    pub runs: Vec<Run>,
    pub layout: Layout,
    /// What the user can do about the results. The report ends with them.
    pub next_steps: Vec<NextStep>,
}

/// The order of the text format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    NewsFirst,
    /// Why each case was skipped, and then the failures, which so stay on the screen.
    FailuresLast,
}

#[derive(Debug, Clone, Serialize)]
pub struct NextStep {
    /// Such as `To accept these changes`.
    pub purpose: String,
    pub command: String,
}

/// The results for one program.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Run {
    pub target: String,
    /// What it was compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// What limits the verdict, such as what could not be compared.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub cases: Vec<Case>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Case {
    /// `<group>/<name>`; the group becomes JUnit's class name.
    pub name: String,
    pub summary: String,
    #[serde(flatten)]
    pub status: Status,
    /// It fails in the baseline too, so this failure is no news.
    pub known_failure: bool,
    /// All that it has failed on is text that may be omp's own wording.
    #[serde(skip)]
    pub fails_on_wording: bool,
    /// Its differences are from a baseline that the user never chose, so they fail nothing.
    #[serde(skip)]
    pub differences_are_news: bool,
    /// The case whose failure kept this one from running, or explains its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    pub seconds: f64,
    /// Shown with a failure.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    /// The end of each call of omp, masked, and the command that opens them all.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub conversation: String,
    /// A shell command that runs this case alone.
    pub rerun: String,
    /// How many frames of each kind were validated. They vary from run to run.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, usize>,
    /// Short observations. The table shows those in which runs differ.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub facts: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
    /// Those that the user has listed as not mattering.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known_differences: Vec<Difference>,
    /// A unified diff of the order of events, from the baseline to this run.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Status {
    #[default]
    Passed,
    Failed {
        expected: String,
        got: String,
    },
    /// It does not apply to this program.
    Skipped {
        reason: String,
    },
    CouldNotRun {
        reason: String,
    },
}

/// What a case comes to, once its status and its differences are weighed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Passed,
    Wording,
    Additive,
    Known,
    Skipped,
    Breaking,
    Failed,
    CouldNotRun,
}

impl Grade {
    /// For a row, and for the totals.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Passed => ("pass", "passed"),
            Self::Wording => ("wording", "with other wording"),
            Self::Additive => ("additive", "with additive differences"),
            Self::Known => ("known", "failed as in the baseline"),
            Self::Skipped => ("skip", "skipped"),
            Self::Breaking => ("BREAKING", "with breaking differences"),
            Self::Failed => ("FAIL", "failed"),
            Self::CouldNotRun => ("ERROR", "could not run"),
        }
    }
}

impl Case {
    fn grade(&self) -> Grade {
        let worst = self
            .differences
            .iter()
            .map(|each| each.change.severity)
            .min();
        match (&self.status, worst) {
            (Status::CouldNotRun { .. }, _) => Grade::CouldNotRun,
            (Status::Skipped { .. }, _) => Grade::Skipped,
            (Status::Failed { .. }, _) if !self.known_failure => Grade::Failed,
            (_, Some(Severity::Breaking)) => Grade::Breaking,
            (_, Some(Severity::Additive)) => Grade::Additive,
            (_, Some(Severity::Wording)) => Grade::Wording,
            (Status::Failed { .. }, None) => Grade::Known,
            (Status::Passed, None) => Grade::Passed,
        }
    }

    fn is_bad(&self, strict: bool) -> bool {
        match self.grade() {
            Grade::Failed => true,
            _ if self.differences_are_news => false,
            Grade::Breaking => true,
            Grade::Additive | Grade::Wording => strict,
            _ => false,
        }
    }

    /// What follows the name in a row.
    fn remark(&self) -> &str {
        match &self.status {
            Status::Skipped { reason } => reason,
            _ => &self.summary,
        }
    }

    /// The labelled evidence, the same in every format. Empty if there is nothing to explain.
    fn details(&self, with_differences: bool) -> Vec<(&'static str, String)> {
        let mut details = Vec::new();
        match &self.status {
            Status::Failed { expected, got } => {
                details.extend([("expected", excerpt(expected)), ("got", excerpt(got))]);
            }
            Status::CouldNotRun { reason } => details.push(("reason", excerpt(reason))),
            Status::Passed | Status::Skipped { .. } => {}
        }
        let stderr = (!details.is_empty()).then(|| excerpt(self.stderr.trim()));
        if with_differences {
            let differences = self.differences.iter();
            details.extend(differences.map(|each| (each.change.severity.word(), each.what())));
            details.push(("diff", excerpt(self.diff.trim_end())));
        }
        if details.iter().any(|(_, text)| !text.is_empty()) {
            details.push(("stderr", stderr.unwrap_or_default()));
            details.push(("calls", self.conversation.trim_end().into()));
            details.push(("rerun", self.rerun.clone()));
        }
        details.retain(|(_, text)| !text.is_empty());
        details
    }

    /// The evidence as aligned plain lines.
    fn detail_lines(&self, with_differences: bool) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        for (label, text) in self.details(with_differences) {
            for (at, line) in ompkit_protocol::text::inert(&text).split('\n').enumerate() {
                let shown = if at == 0 { label } else { "" };
                lines.push((label, format!("{shown:<9} {line}")));
            }
        }
        lines
    }

    fn plain_details(&self, with_differences: bool) -> String {
        let lines = self.detail_lines(with_differences).into_iter();
        lines.map(|(_, line)| line + "\n").collect()
    }
}

impl Run {
    fn heading(&self) -> String {
        match &self.baseline {
            Some(baseline) => format!("{} against {baseline}", self.target),
            None => self.target.clone(),
        }
    }

    pub fn has_news(&self) -> bool {
        let quiet = [Grade::Passed, Grade::Known, Grade::Skipped];
        self.cases.iter().any(|case| !quiet.contains(&case.grade()))
    }

    /// The first case that fails, and is not known to.
    pub fn new_failure(&self) -> Option<&Case> {
        self.failures()
            .first()
            .map(|it| it.first)
            .filter(|it| it.grade() == Grade::Failed)
    }

    /// Such as `Validated: 52 RPC frames, 4 bridge frames`.
    fn tallies(&self) -> Option<String> {
        let mut sums = BTreeMap::<_, usize>::new();
        for (what, count) in self.cases.iter().flat_map(|case| &case.counts) {
            *sums.entry(what).or_default() += count;
        }
        let parts: Vec<_> = sums
            .iter()
            .map(|(what, sum)| format!("{sum} {what}"))
            .collect();
        (!parts.is_empty()).then(|| format!("Validated: {}", parts.join(", ")))
    }

    /// The names of the skipped cases, by their reasons.
    fn skips(&self) -> Vec<(&str, Vec<&str>)> {
        let mut skips: Vec<(&str, Vec<&str>)> = Vec::new();
        for case in self.cases.iter().filter(|it| it.grade() == Grade::Skipped) {
            match skips.iter_mut().find(|(why, _)| *why == case.remark()) {
                Some((_, names)) => names.push(&case.name),
                None => skips.push((case.remark(), vec![&case.name])),
            }
        }
        skips
    }

    /// The distinct changes and the notes alone, as text.
    pub(crate) fn render_changes(&self, heading: &str, colour: bool) -> String {
        text::changes(&self.masked(&Masker::default()), heading, colour)
    }

    /// Such as `12 passed, 1 skipped`.
    fn totals(&self) -> String {
        let mut counts = BTreeMap::from([(Grade::Passed, 0)]);
        for case in &self.cases {
            *counts.entry(case.grade()).or_default() += 1;
        }
        let mut parts: Vec<String> = counts
            .iter()
            .map(|(grade, count)| format!("{count} {}", grade.words().1))
            .collect();
        if self.baseline.is_some() && self.cases.iter().all(|case| case.differences.is_empty()) {
            let has_known = self.cases.iter().any(|it| !it.known_differences.is_empty());
            let other = if has_known { "unknown " } else { "" };
            parts.push(format!("no {other}difference"));
        }
        parts.join(", ")
    }
}

impl Report {
    /// 1 for a bad verdict; else 2 if a case could not run, or if nothing ran; else 0.
    pub fn exit_code(&self) -> u8 {
        let mut cases = self.runs.iter().flat_map(|run| &run.cases);
        let idle = |run: &Run| run.cases.iter().all(|case| case.grade() == Grade::Skipped);
        if cases.clone().any(|case| case.is_bad(self.strict)) {
            1
        } else if cases.any(|case| case.grade() == Grade::CouldNotRun) || self.runs.iter().all(idle)
        {
            2
        } else {
            0
        }
    }

    /// Whether every case gets a row. Otherwise a table of several runs has only those that differ.
    fn lists_all(&self) -> bool {
        let is_short = |run: &Run| run.cases.len() <= MAX_CASES_LISTED;
        self.verbose || self.runs.iter().all(is_short)
    }

    /// Whether each case's own differences are told, as well as the distinct ones.
    fn explains_each(&self) -> bool {
        self.verbose || self.runs.iter().all(|run| run.cases.len() == 1)
    }

    /// `colour` matters to the text format alone.
    pub fn render(&self, format: Format, colour: bool) -> String {
        self.render_within(usize::MAX, format, colour)
    }

    /// The same for a terminal, where a case's summary is cut rather than wrapped.
    pub fn render_within(&self, columns: usize, format: Format, colour: bool) -> String {
        let report = self.masked();
        match format {
            Format::Text => text::render(&report, colour, columns),
            Format::Json => report.json(),
            Format::Junit => junit::render(&report),
            Format::Markdown => markdown::render(&report),
        }
    }

    fn json(&self) -> String {
        #[derive(Serialize)]
        struct Document<'a> {
            version: u32,
            exit_code: u8,
            title: &'a str,
            strict: bool,
            runs: Vec<WithChanges<'a>>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            next_steps: &'a [NextStep],
        }
        #[derive(Serialize)]
        struct WithChanges<'a> {
            changes: Vec<news::Finding<'a>>,
            #[serde(flatten)]
            run: &'a Run,
        }
        let runs = self.runs.iter().map(|run| WithChanges {
            changes: run.findings(),
            run,
        });
        let document = Document {
            version: JSON_VERSION,
            exit_code: self.exit_code(),
            title: &self.title,
            strict: self.strict,
            runs: runs.collect(),
            next_steps: &self.next_steps,
        };
        let json = serde_json::to_string_pretty(&document).expect("the keys are strings");
        format!("{}\n", ompkit_protocol::text::inert_json(&json))
    }
}
