//! The report for a job summary. Foreign text stands in code fences or is escaped.

use ompkit_protocol::text::inert_line;

use super::{Case, Grade, NextStep, Report, Run, Severity, matrix};

/// GitHub drops a job summary of over 1 MiB whole, and other steps may write to the same one.
pub(super) const MAX_BYTES: usize = 900 << 10;

const CUT: &str = "\nThe rest does not fit in a job summary. The JSON report has all of it.\n";

pub(super) fn render(report: &Report) -> String {
    let mut blocks = vec![format!("## {}\n\n", escape(&report.title))];
    for run in &report.runs {
        blocks.push(format!(
            "- **{}**: {}\n",
            escape(&run.heading()),
            run.totals()
        ));
        blocks.extend(
            run.notes
                .iter()
                .map(|note| format!("  - {}\n", escape(note))),
        );
    }
    blocks.extend(report.runs.iter().flat_map(news));
    match &report.runs[..] {
        [run] if report.lists_all() => blocks.extend(by_case(run)),
        [run] => blocks.extend(run.skips().iter().map(|(why, names)| {
            format!("\nSkipped {}: {}\n", escape(&names.join(", ")), escape(why))
        })),
        _ => blocks.extend(by_run(report)),
    }
    for run in report.runs.iter().filter(|_| report.explains_each()) {
        let differing = run.cases.iter().filter(|case| !case.differences.is_empty());
        blocks.extend(differing.map(|case| details(case, run, true)));
    }
    // The worst comes first, so what is cut matters least.
    let (mut page, end) = (String::new(), next_steps(report));
    for block in blocks {
        if page.len() + block.len() + CUT.len() + end.len() > MAX_BYTES {
            return page + CUT + &end;
        }
        page += &block;
    }
    page + &end
}

fn next_steps(report: &Report) -> String {
    let step = |step: &NextStep| {
        let command = fenced(&format!("{}\n", inert_line(&step.command)));
        format!("\n{}:\n\n{command}", escape(&step.purpose))
    };
    report.next_steps.iter().map(step).collect()
}

fn news(run: &Run) -> Vec<String> {
    let mut blocks = Vec::new();
    for failure in run.failures() {
        blocks.push(details(failure.first, run, false));
        blocks.extend(failure.also().map(|also| format!("\n{}\n", escape(&also))));
    }
    let findings = run.findings();
    if let Some(worst) = findings.first() {
        let heading = format!("\n### Changes in {}\n\n", escape(&run.target));
        blocks.push(heading + &fenced(&format!("{}\n", inert_line(&worst.case.rerun))));
        blocks.push("\n| Weight | Change | Where |\n|---|---|---|\n".into());
    }
    for finding in findings {
        let grade = (finding.severity == Severity::Breaking).then_some(Grade::Breaking);
        let weight = cell(finding.severity.word(), grade);
        let remarks = finding.remarks().join("; ");
        blocks.push(row([weight, escape(&finding.what), escape(&remarks)]));
    }
    blocks
}

fn details(case: &Case, run: &Run, with_differences: bool) -> String {
    let heading = format!("{} {} on {}", case.grade().words().0, case.name, run.target);
    let evidence = fenced(&case.plain_details(with_differences));
    format!("\n### {}\n\n{evidence}", escape(&heading))
}

fn by_case(run: &Run) -> Vec<String> {
    let mut blocks = vec!["\n| Result | Case | |\n|---|---|---|\n".into()];
    for case in &run.cases {
        let result = cell(case.grade().words().0, Some(case.grade()));
        blocks.push(row([result, escape(&case.name), escape(case.remark())]));
    }
    blocks.extend(run.tallies().map(|line| format!("\n{}\n", escape(&line))));
    blocks
}

fn by_run(report: &Report) -> Vec<String> {
    let targets = report.runs.iter().map(|run| escape(&run.target));
    let header = row(["Case".into()].into_iter().chain(targets));
    let mut blocks = vec![format!(
        "\n{header}{}|\n",
        "|---".repeat(report.runs.len() + 1)
    )];
    for each in matrix::rows(report) {
        let label = format!("{}{}", if each.is_fact { "↳ " } else { "" }, each.label);
        let cells = each.cells.iter().map(|(text, grade)| cell(text, *grade));
        blocks.push(row([escape(&label)].into_iter().chain(cells)));
    }
    blocks
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    format!(
        "| {} |\n",
        cells.into_iter().collect::<Vec<_>>().join(" | ")
    )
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
