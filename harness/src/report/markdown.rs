//! The report for a job summary. Foreign text stands in code fences or is escaped.

use ompkit_protocol::text::inert_line;

use super::{Grade, Report, matrix};

pub(super) fn render(report: &Report) -> String {
    let mut page = format!("## {}\n\n", escape(&report.title));
    for run in &report.runs {
        page += &format!("- **{}**: {}\n", escape(&run.heading()), run.totals());
    }
    page.push('\n');
    if let [run] = &report.runs[..] {
        page += "| Result | Case | |\n|---|---|---|\n";
        for case in &run.cases {
            let result = cell(case.grade().words().0, Some(case.grade()));
            page += &row([result, escape(&case.name), escape(case.remark())]);
        }
        page.extend(run.tallies().map(|line| format!("\n{}\n", escape(&line))));
    } else {
        let targets = report.runs.iter().map(|run| escape(&run.target));
        page += &row(["Case".into()].into_iter().chain(targets));
        page += &format!("{}|\n", "|---".repeat(report.runs.len() + 1));
        for each in matrix::rows(report) {
            let label = format!("{}{}", if each.is_fact { "↳ " } else { "" }, each.label);
            let cells = each.cells.iter().map(|(text, grade)| cell(text, *grade));
            page += &row([escape(&label)].into_iter().chain(cells));
        }
    }
    for run in &report.runs {
        let (cases, repeats) = run.explained();
        for case in cases {
            let heading = format!("{} {} on {}", case.grade().words().0, case.name, run.target);
            page += &format!(
                "\n### {}\n\n{}",
                escape(&heading),
                fenced(&case.plain_details())
            );
        }
        page.extend(repeats.map(|repeats| format!("\n{}\n", escape(&repeats))));
    }
    page
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |\n", Vec::from_iter(cells).join(" | "))
}

fn cell(text: &str, grade: Option<Grade>) -> String {
    match grade {
        Some(Grade::Breaking | Grade::Failed | Grade::CouldNotRun) => format!("**{text}**"),
        _ => escape(text),
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in inert_line(text).chars() {
        if r"\`*_[]<>|~&#!$@:".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// The fence is longer than any run of backticks inside, so the text cannot close it.
fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}{fence}\n")
}
