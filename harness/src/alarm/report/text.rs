//! The report for a terminal.

use anstyle::{AnsiColor, Style};
use ompkit_protocol::columns::{clip, lay_out};
use ompkit_protocol::text::inert_line;
use unicode_width::UnicodeWidthStr;

use super::{Case, Grade, Report, Run, Severity, matrix};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

/// The columns before each cell of a table.
const GAP: usize = 2;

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
    for run in report.runs.iter().filter(|run| run.has_news()) {
        if report.runs.len() > 1 {
            page.text.push('\n');
            page.line(&run.heading(), BOLD);
        }
        page.news(run);
    }
    let gap = if report.runs.iter().any(Run::has_news) {
        "\n"
    } else {
        ""
    };
    match &report.runs[..] {
        [run] if report.lists_all() => {
            page.text += gap;
            page.table(by_case(run, columns));
        }
        [_] => {}
        _ => {
            page.text += gap;
            page.table(by_run(report));
        }
    }
    for run in &report.runs {
        let differing = run.cases.iter().filter(|case| !case.differences.is_empty());
        for case in differing.filter(|_| report.explains_each()) {
            page.details(case, run, true);
        }
    }
    page.text.push('\n');
    if let [run] = &report.runs[..]
        && let Some(tallies) = run.tallies()
    {
        page.line(&tallies, DIM);
    }
    for run in &report.runs {
        run.notes.iter().for_each(|note| page.line(note, YELLOW));
    }
    if !report.lists_all() {
        page.line("--verbose lists every check, with its differences.", DIM);
    }
    for run in &report.runs {
        page.line(&format!("{}: {}", run.target, run.totals()), BOLD);
    }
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
        for finding in &findings {
            let style = match finding.severity {
                Severity::Breaking => RED.bold(),
                Severity::Additive => GREEN,
                Severity::Wording => YELLOW,
            };
            self.paint(&format!("{:<9} ", finding.severity.word()), style);
            self.line(&finding.what, Style::new());
            self.line(&format!("{:<9} {}", "", finding.remarks().join("; ")), DIM);
        }
        self.line(&format!("{:<9} {}", "rerun", worst.rerun), Style::new());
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
