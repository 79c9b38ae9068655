//! The report for a terminal.

use anstyle::{AnsiColor, Style};
use ompkit_protocol::columns::{clip, lay_out};
use ompkit_protocol::text::inert_line;
use unicode_width::UnicodeWidthStr;

use super::news::Finding;
use super::{Case, Grade, Layout, Report, Run, Severity, matrix, some_of};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

/// The columns before each cell of a table.
const GAP: usize = 2;

/// How many skipped cases one line names.
const SKIPS_SHOWN: usize = 4;

type Cell = (String, Style);

struct Page {
    text: String,
    colour: bool,
}

pub(super) fn render(report: &Report, colour: bool, columns: usize) -> String {
    let mut page = Page {
        text: String::new(),
        colour,
    };
    match &report.runs[..] {
        [run] => page.line(&format!("{}: {}", report.title, run.heading()), BOLD),
        _ => page.line(&report.title, BOLD),
    }
    let has_news = report.runs.iter().any(Run::has_news);
    let is_news_first = report.layout == Layout::NewsFirst;
    if is_news_first {
        page.all_news(report);
    }
    let table = match &report.runs[..] {
        [run] if report.lists_all() => by_case(run, columns),
        [_] => Vec::new(),
        _ => by_run(report),
    };
    if has_news && is_news_first && !table.is_empty() {
        page.text.push('\n');
    }
    page.table(table);
    for run in &report.runs {
        let differing = run.cases.iter().filter(|case| !case.differences.is_empty());
        for case in differing.filter(|_| report.explains_each()) {
            page.details(case, run, true);
        }
    }
    page.text.push('\n');
    page.remarks(report);
    if !is_news_first && has_news {
        page.all_news(report);
        page.text.push('\n');
    }
    for run in &report.runs {
        page.line(&format!("{}: {}", run.target, run.totals()), BOLD);
    }
    for step in &report.next_steps {
        page.text.push('\n');
        page.line(&format!("{}:", step.purpose), Style::new());
        page.line(&format!("  {}", step.command), BOLD);
    }
    page.text
}

pub(super) fn changes(run: &Run, heading: &str, colour: bool) -> String {
    let text = String::new();
    let mut page = Page { text, colour };
    page.line(heading, BOLD);
    run.findings().iter().for_each(|it| page.finding(it));
    run.notes.iter().for_each(|note| page.line(note, YELLOW));
    page.text
}

fn by_case(run: &Run, columns: usize) -> Vec<Vec<Cell>> {
    let widest = |width: fn(&Case) -> usize| run.cases.iter().map(width).max().unwrap_or(0);
    let taken =
        widest(|case| case.grade().words().0.len()) + widest(|case| inert_line(&case.name).width());
    let rows = run.cases.iter().map(|case| {
        let room = match case.grade() {
            // Its reason stands nowhere else.
            Grade::Skipped => usize::MAX,
            _ => columns.saturating_sub(taken + 3 * GAP),
        };
        vec![
            (case.grade().words().0.into(), style(case.grade())),
            (case.name.clone(), Style::new()),
            (clip(&inert_line(case.remark()), room), DIM),
        ]
    });
    rows.collect()
}

fn by_run(report: &Report) -> Vec<Vec<Cell>> {
    let targets = report.runs.iter().map(|run| run.target.clone());
    let header = [String::new()].into_iter().chain(targets);
    let mut rows = vec![header.map(|text| (text, BOLD)).collect()];
    for row in matrix::rows(report) {
        let indent = if row.is_fact { "  " } else { "" };
        let label = (format!("{indent}{}", row.label), Style::new());
        let cells = row
            .cells
            .into_iter()
            .map(|(text, grade)| (text, grade.map(style).unwrap_or_default()));
        rows.push([label].into_iter().chain(cells).collect());
    }
    if rows.len() == 1 {
        rows.clear();
    }
    rows
}

fn style(grade: Grade) -> Style {
    match grade {
        Grade::Passed => GREEN,
        Grade::Wording | Grade::Additive | Grade::Known | Grade::Skipped => YELLOW,
        Grade::Breaking | Grade::Failed | Grade::CouldNotRun => RED.bold(),
    }
}

impl Page {
    fn paint(&mut self, text: &str, style: Style) {
        let style = if self.colour { style } else { Style::new() };
        self.text += &format!("{style}{}{style:#}", inert_line(text));
    }

    fn line(&mut self, text: &str, style: Style) {
        self.paint(text, style);
        self.text.push('\n');
    }

    fn table(&mut self, rows: Vec<Vec<Cell>>) {
        let texts = rows
            .iter()
            .map(|row| row.iter().map(|cell| cell.0.as_str()));
        for (laid_out, row) in lay_out(texts).iter().zip(&rows) {
            let mut gap = GAP;
            for (cell, (_, style)) in laid_out.iter().zip(row) {
                self.text += &" ".repeat(gap);
                self.paint(&cell.text, *style);
                gap = cell.padding;
            }
            self.text.push('\n');
        }
    }

    fn news(&mut self, run: &Run) {
        for failure in run.failures() {
            self.details(failure.first, run, false);
            if let Some(also) = failure.also() {
                self.line(&format!("  {also}"), Style::new());
            }
        }
        let findings = run.findings();
        let Some(worst) = findings.first() else {
            return;
        };
        self.text.push('\n');
        findings.iter().for_each(|it| self.finding(it));
        self.line(
            &format!("{:<9} {}", "rerun", worst.case.rerun),
            Style::new(),
        );
    }

    fn finding(&mut self, finding: &Finding) {
        let style = match finding.severity {
            Severity::Breaking => RED.bold(),
            Severity::Additive => GREEN,
            Severity::Wording => YELLOW,
        };
        self.paint(&format!("{:<9} ", finding.severity.word()), style);
        self.line(&finding.what, Style::new());
        self.line(&format!("{:<9} {}", "", finding.remarks().join("; ")), DIM);
    }

    fn all_news(&mut self, report: &Report) {
        for run in report.runs.iter().filter(|run| run.has_news()) {
            if report.runs.len() > 1 {
                self.text.push('\n');
                self.line(&run.heading(), BOLD);
            }
            self.news(run);
        }
    }

    /// What was looked at, and what was not.
    fn remarks(&mut self, report: &Report) {
        if let [run] = &report.runs[..] {
            run.tallies().inspect(|it| self.line(it, DIM));
            let skips = if report.lists_all() {
                Vec::new()
            } else {
                run.skips()
            };
            if report.layout == Layout::FailuresLast {
                for (why, names) in skips {
                    self.line(&format!("{}: {why}", some_of(names, SKIPS_SHOWN)), DIM);
                }
            } else if !skips.is_empty() {
                let names = skips.iter().flat_map(|(_, names)| names);
                self.line(&format!("Skipped: {}", some_of(names, SKIPS_SHOWN)), DIM);
            }
        }
        for run in &report.runs {
            run.notes.iter().for_each(|note| self.line(note, YELLOW));
        }
        if !report.lists_all() {
            self.line("--verbose lists every check.", DIM);
        }
    }

    fn details(&mut self, case: &Case, run: &Run, with_differences: bool) {
        self.text.push('\n');
        let word = case.grade().words().0;
        let heading = format!("{word} {} on {}", case.name, run.target);
        self.line(&heading, style(case.grade()));
        for (label, line) in case.detail_lines(with_differences) {
            let style = match (label, line.as_bytes().get(10)) {
                ("breaking", _) | ("diff", Some(b'-')) => RED,
                ("additive", _) | ("diff", Some(b'+')) => GREEN,
                _ => Style::new(),
            };
            self.line(&format!("  {}", line.replace('\t', "    ")), style);
        }
    }
}
