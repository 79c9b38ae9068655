//! The report for a CI system: a test suite for each run.

use std::time::Duration;

use ompkit_protocol::columns::clip;
use ompkit_protocol::text::inert_line;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Case, Difference, Grade, Report, Status, some_of};

/// How much of the evidence a message has. The element's text has the rest.
const MESSAGE_COLUMNS: usize = 300;
const DIFFERENCES_SHOWN: usize = 3;

pub(super) fn render(report: &Report) -> String {
    let mut document = quick_junit::Report::new(line(&report.title));
    for run in &report.runs {
        let mut suite = TestSuite::new(line(&run.heading()));
        suite.add_properties(
            run.notes
                .iter()
                .map(|note| quick_junit::Property::new("note", line(note))),
        );
        suite.add_test_cases(run.cases.iter().map(|case| test_case(case, report.strict)));
        document.add_test_suite(suite);
    }
    document.to_string().expect("memory can be written to")
}

fn test_case(case: &Case, strict: bool) -> TestCase {
    let grade = case.grade();
    let mut status = match grade {
        _ if case.is_bad(strict) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Grade::CouldNotRun => TestCaseStatus::non_success(NonSuccessKind::Error),
        Grade::Skipped | Grade::Known => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    let details = case.plain_details(true);
    status.set_message(line(&format!("{}: {}", grade.words().1, message(case))));
    status.set_description(details.as_str());
    let (class, name) = case.name.split_once('/').unwrap_or(("", &case.name));
    let mut test = TestCase::new(line(name), status);
    test.set_classname(line(class));
    test.set_time(Duration::from_secs_f64(case.seconds));
    if matches!(grade, Grade::Additive | Grade::Wording | Grade::Breaking) && !case.is_bad(strict) {
        test.set_system_out(details);
    }
    test
}

/// Many CI systems show this alone.
fn message(case: &Case) -> String {
    let short = |text: &str| clip(&inert_line(text), MESSAGE_COLUMNS);
    match &case.status {
        Status::Failed { expected, got } if !case.known_failure || case.differences.is_empty() => {
            format!("expected {}, got {}", short(expected), short(got))
        }
        Status::CouldNotRun { reason } => short(reason),
        _ if case.differences.is_empty() => case.remark().into(),
        _ => some_of(
            case.differences.iter().map(Difference::what),
            DIFFERENCES_SHOWN,
        ),
    }
}

fn line(text: &str) -> String {
    inert_line(text).into_owned()
}
