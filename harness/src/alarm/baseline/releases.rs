//! The shipped baselines against each other: what the alarm says of changes that omp really made.

use rstest::rstest;

use super::Baseline;
use crate::alarm::report::{Case, Format, Report};
use crate::alarm::results::Results;

/// The report of `ompkit check --omp-version NEW --baseline OLD`.
fn report(old: &str, new: &str) -> Report {
    let [old, new] = [old, new].map(|release| Baseline::open(release.as_ref()).unwrap());
    let cases = new.checks.into_iter().map(|(name, entry)| {
        let case = Case {
            name,
            ..Case::default()
        };
        (case, entry.saw.unwrap())
    });
    let results = Results {
        remarks: Vec::new(),
        label: new.label,
        version: new.omp,
        fake: false,
        cases: cases.collect(),
    };
    Report {
        runs: vec![results.against(Some(&old))],
        ..Report::default()
    }
}

#[rstest]
#[case("18.2.3", "18.3.4", &[
    "event `prompt_result` is new",
    "event `session_settled` is new",
    "field `messageId` is new",
    "field `yielded` is new",
    "`hub`",
    "`auto_compaction_start` is gone, after a reply that stops with `length`",
    "is gone from field `parameters.required` of tool `write`",
])]
#[case("18.1.20", "18.2.3", &["files changed or removed: was `home/.omp/agent/config.yml`"])]
fn what_a_release_changed_is_named_on_a_short_page(
    #[case] old: &str,
    #[case] new: &str,
    #[case] changes: &[&str],
) {
    let report = report(old, new);
    let page = report.render(Format::Text, false);
    println!("{page}");
    for change in changes {
        assert!(page.contains(change), "{change} is not named");
    }
    let is_headline = |line: &&str| line.starts_with(char::is_alphabetic);
    let headlines = page.lines().filter(is_headline);
    let is_off_streams = |line: &&str| {
        ["to the model:", "disk:", "catalogue:"]
            .iter()
            .any(|it| line.contains(it))
    };
    let (off_streams, on_streams): (Vec<_>, Vec<_>) = headlines.partition(is_off_streams);
    assert!(on_streams.len() < 80 && off_streams.len() < 80);
    assert!(!page.contains("`toolResult` messages in `result`"));
    assert_eq!(report.exit_code(), 1);
}
