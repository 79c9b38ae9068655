//! The report for a terminal.

use anstyle::{AnsiColor, Style};
use ompkit_protocol::text::inert_line;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{Case, Grade, Report, Run, matrix};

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
    if let [run] = &report.runs[..] {
        page.line(&format!("{}: {}", report.title, run.heading()), BOLD);
        let widest = |width: fn(&Case) -> usize| run.cases.iter().map(width).max().unwrap_or(0);
        let taken = widest(|case| case.grade().words().0.len())
            + widest(|case| inert_line(&case.name).width());
        let rows = run.cases.iter().map(|case| {
            let room = match case.grade() {
                // Its reason stands nowhere else.
                Grade::Skipped => usize::MAX,
                _ => columns.saturating_sub(taken + 3 * GAP),
            };
            vec![
                (case.grade().words().0.into(), style(case.grade())),
                (case.name.clone(), Style::new()),
                (cut(&inert_line(case.remark()), room), DIM),
            ]
        });
        page.table(rows.collect());
    } else {
        page.line(&report.title, BOLD);
        page.table(by_run(report));
    }
    for run in &report.runs {
        page.details(run);
    }
    page.text.push('\n');
    if let [run] = &report.runs[..]
        && let Some(tallies) = run.tallies()
    {
        page.line(&tallies, DIM);
    }
    for run in &report.runs {
        page.line(&format!("{}: {}", run.target, run.totals()), BOLD);
    }
    page.text
}

fn by_run(report: &Report) -> Vec<Vec<Cell>> {
    let targets = report.runs.iter().map(|run| run.target.clone());
    let header = [String::new()].into_iter().chain(targets);
    let mut rows = vec![header.map(|text| (text, BOLD)).collect()];
    for row in matrix::rows(report) {
        let indent = if row.is_fact { "  " } else { "" };
        let label = (format!("{indent}{}", row.label), Style::new());
        let cells = (row.cells.into_iter())
            .map(|(text, grade)| (text, grade.map(style).unwrap_or_default()));
        rows.push([label].into_iter().chain(cells).collect());
    }
    rows
}

fn cut(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn style(grade: Grade) -> Style {
    match grade {
        Grade::Passed => GREEN,
        Grade::Additive | Grade::Known | Grade::Skipped => YELLOW,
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
        let width = |cell: &Cell| inert_line(&cell.0).width();
        let columns = 0..rows.first().map_or(0, Vec::len);
        let widths: Vec<usize> = columns
            .map(|at| rows.iter().map(|row| width(&row[at])).max().unwrap_or(0))
            .collect();
        for row in &rows {
            let mut gap = GAP;
            for (cell, column) in row.iter().zip(&widths) {
                self.text += &" ".repeat(gap);
                self.paint(&cell.0, cell.1);
                gap = column - width(cell) + GAP;
            }
            self.text.push('\n');
        }
    }

    fn details(&mut self, run: &Run) {
        let (cases, repeats) = run.explained();
        for case in cases {
            self.text.push('\n');
            let word = case.grade().words().0;
            let heading = format!("{word} {} on {}", case.name, run.target);
            self.line(&heading, style(case.grade()));
            for (label, line) in case.detail_lines() {
                let style = match (label, line.as_bytes().get(10)) {
                    ("breaking", _) | ("diff", Some(b'-')) => RED,
                    ("additive", _) | ("diff", Some(b'+')) => GREEN,
                    _ => Style::new(),
                };
                self.line(&format!("  {}", line.replace('\t', "    ")), style);
            }
        }
        if let Some(repeats) = repeats {
            self.text.push('\n');
            self.line(&repeats, Style::new());
        }
    }
}
