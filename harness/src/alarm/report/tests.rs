use rstest::rstest;

use super::*;

const HOSTILE: &str = "\x1b[2J\u{9b}\u{202e}\0]]></failure><b>|\n```\n::error::x";

fn failed() -> Status {
    Status::Failed {
        expected: "exit 1".into(),
        got: "exit 0".into(),
    }
}

fn report(runs: impl IntoIterator<Item = (&'static str, Vec<Case>)>) -> Report {
    let run = |(target, cases): (&str, _)| Run {
        target: target.into(),
        cases,
        ..Run::default()
    };
    Report {
        title: "title".into(),
        runs: runs.into_iter().map(run).collect(),
        ..Report::default()
    }
}

fn case(status: Status) -> Case {
    Case {
        name: "print/a".into(),
        status,
        ..Case::default()
    }
}

fn differing(severity: Severity) -> Case {
    Case {
        differences: vec![Difference::new("", Change::new(severity, "the-change"))],
        ..case(Status::Passed)
    }
}

#[rstest]
#[case::passed(case(Status::Passed), 0, 0)]
#[case::failed(case(failed()), 1, 1)]
#[case::known(Case { known_failure: true, ..case(failed()) }, 0, 0)]
#[case::breaking(differing(Severity::Breaking), 1, 1)]
#[case::additive(differing(Severity::Additive), 0, 1)]
#[case::wording(differing(Severity::Wording), 0, 1)]
#[case::could_not_run(case(Status::CouldNotRun { reason: "r".into() }), 2, 2)]
#[case::nothing_ran(case(Status::Skipped { reason: "r".into() }), 2, 2)]
fn the_exit_code_follows_the_worst_case(#[case] case: Case, #[case] lax: u8, #[case] strict: u8) {
    let mut report = report([("omp", vec![case])]);
    assert_eq!(report.exit_code(), lax);
    report.strict = true;
    assert_eq!(report.exit_code(), strict);
}

#[rstest]
fn foreign_text_is_inert(#[values("text", "json", "junit", "markdown")] format: Format) {
    let hostile = Case {
        name: HOSTILE.into(),
        summary: HOSTILE.into(),
        stderr: HOSTILE.into(),
        ..case(failed())
    };
    let page = report([(HOSTILE, vec![hostile])]).render(format, false);
    assert!(
        !page.contains(['\x1b', '\u{9b}', '\u{202e}', '\0']),
        "{page}"
    );
    match format {
        Format::Text => assert!(page.contains(r"stderr    \u{1b}[2J"), "{page}"),
        Format::Json => {
            let json: serde_json::Value = serde_json::from_str(&page).unwrap();
            assert_eq!(json["runs"][0]["cases"][0]["stderr"], HOSTILE);
        }
        Format::Junit => assert_eq!(page.matches("</failure>").count(), 1, "{page}"),
        Format::Markdown => {
            let (before, rest) = page.split_once("````text\n").unwrap();
            let (evidence, after) = rest.split_once("\n````\n").unwrap();
            assert!(evidence.contains("<b>"), "{page}");
            assert!(!before.contains("<b>") && !after.contains("<b>"), "{page}");
        }
    }
}

/// A case of each grade. One difference shows in three cases, and one cause fails three.
fn every_grade() -> Report {
    let named = |name: &str, case: Case| Case {
        name: format!("print/{name}"),
        summary: format!("what {name} shows"),
        rerun: format!("ompkit check --check print/{name}"),
        ..case
    };
    let reason = || "the reason".to_owned();
    let with_evidence = Case {
        stderr: "It broke.\n".into(),
        conversation: "user  Go.\n".into(),
        counts: [("frames".into(), 2)].into(),
        ..case(failed())
    };
    let blocked = Case {
        blocked_by: Some("print/fails".into()),
        ..case(Status::CouldNotRun { reason: reason() })
    };
    let known = Case {
        known_failure: true,
        ..case(failed())
    };
    let cases = vec![
        named("passes", case(Status::Passed)),
        named("reworded", differing(Severity::Wording)),
        named("grown", differing(Severity::Additive)),
        named("changed", differing(Severity::Breaking)),
        named("changed-too", differing(Severity::Breaking)),
        named("changed-as-well", differing(Severity::Breaking)),
        named("fails", with_evidence),
        named("blocked", blocked),
        named("fails-alike", case(failed())),
        named("known", known),
        named("skipped", case(Status::Skipped { reason: reason() })),
    ];
    let mut report = report([("omp 2.0.0", cases)]);
    report.runs[0].baseline = Some("baseline 1.0.0".into());
    report.runs[0].notes.push("A note.".into());
    report.next_steps.push(NextStep {
        purpose: "To accept these changes".into(),
        command: "ompkit accept b.json --all".into(),
    });
    report
}

/// Two runs that differ in a verdict and in one of two facts.
fn two_runs() -> Report {
    let with = |status, exit: &str| Case {
        facts: [("exit".into(), exit.into()), ("same".into(), "s".into())].into(),
        ..case(status)
    };
    report([
        ("旧版", vec![with(failed(), "0")]),
        ("new", vec![with(Status::Passed, "1")]),
    ])
}

#[rstest]
#[case::every_grade("every_grade", every_grade())]
#[case::two_runs("two_runs", two_runs())]
fn a_whole_report_is_as_in_its_snapshot(
    #[case] name: &str,
    #[case] report: Report,
    #[values("text", "json", "junit", "markdown")] format: &str,
) {
    let page = report.render(format.parse().unwrap(), false);
    insta::assert_snapshot!(format!("{name}_{format}"), page);
}

#[test]
fn a_verdict_has_its_colour() {
    assert!(
        two_runs()
            .render(Format::Text, true)
            .contains("\x1b[32mpass")
    );
}

#[test]
fn a_row_fits_the_terminal_and_the_frames_are_summed() {
    let wordy = Case {
        summary: "結論：マージ可。".into(),
        counts: [("frames".into(), 2)].into(),
        ..case(Status::Passed)
    };
    let report = report([("omp", vec![wordy.clone(), wordy])]);
    let page = report.render_within(24, Format::Text, false);
    let end = "  pass  print/a  結論：…\n\nValidated: 4 frames\nomp: 2 passed\n";
    assert!(page.ends_with(end), "{page}");
    assert!(report.render(Format::Text, false).contains("可。\n"));
}

#[test]
fn long_evidence_keeps_both_ends() {
    let shown = excerpt(&format!("first{}last", "結".repeat(100_000)));
    assert!(shown.starts_with("first") && shown.ends_with("last") && shown.len() < 13_000);
    assert_eq!(excerpt(&shown), shown);
}

#[test]
fn the_worst_comes_first_and_a_long_list_of_cases_must_be_asked_for() {
    let mut cases = vec![case(Status::Passed); 100];
    cases.extend([Severity::Wording, Severity::Additive, Severity::Breaking].map(differing));
    let mut report = report([("omp", cases)]);
    let page = report.render(Format::Text, false);
    let weights = page.lines().filter(|line| line.ends_with("the-change"));
    let weights: Vec<_> = weights.flat_map(|line| line.split(' ').next()).collect();
    assert_eq!(weights, ["breaking", "additive", "wording"]);
    assert!(page.lines().count() < 20, "{page}");
    report.verbose = true;
    assert!(report.render(Format::Text, false).lines().count() > 100);
}

#[test]
fn a_job_summary_stays_within_its_limit() {
    let wordy = |number| Case {
        name: format!("print/{number}"),
        ..case(Status::Failed {
            expected: format!("{number}"),
            got: "結".repeat(3000),
        })
    };
    let page = report([("omp", (0..200).map(wordy).collect())]).render(Format::Markdown, false);
    assert!(page.len() <= markdown::MAX_BYTES && page.ends_with("has all of it.\n"));
    assert_eq!(page.matches("```").count() % 2, 0);
}

#[test]
fn a_green_run_is_a_few_lines() {
    let mut cases = vec![case(Status::Passed); 400];
    cases.push(case(Status::Skipped { reason: "r".into() }));
    let page = report([("omp", cases)]).render(Format::Text, false);
    let end = "Skipped: print/a\n--verbose lists every check.\nomp: 400 passed, 1 skipped\n";
    assert_eq!(page, format!("title: omp\n\n{end}"));
}

#[test]
fn failures_can_come_last() {
    let mut report = report([("omp", vec![case(failed()), case(Status::Passed)])]);
    report.layout = Layout::FailuresLast;
    let page = report.render(Format::Text, false);
    assert!(
        page.ends_with("got       exit 0\n\nomp: 1 passed, 1 failed\n"),
        "{page}"
    );
}
