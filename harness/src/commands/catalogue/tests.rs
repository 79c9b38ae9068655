//! The classes are claims. These tests hold them to the catalogues, the checks and the baselines.

use std::collections::BTreeSet;

use fake_omp::shared::catalogue::moment::is_watched;
use fake_omp::shared::catalogue::{ALL, Catalogue, Class, FILES, FLAGS, SETTINGS, VARIABLES};
use rstest::rstest;

use crate::commands::check::Selection;

#[test]
fn every_check_that_a_class_names_exists() {
    let plan = Selection::default().plan().unwrap();
    let checks: BTreeSet<_> = plan.cases().map(|(name, _)| name).collect();
    let mut missing = BTreeSet::new();
    for (_, class) in ALL.iter().flat_map(|it| it.classed()) {
        if let Class::Played(cases) = class {
            missing.extend(cases.split(' ').filter(|case| !checks.contains(case)));
        }
    }
    assert_eq!(missing, BTreeSet::new());
}

#[test]
fn every_name_with_a_class_is_omps_and_has_only_one() {
    for catalogue in ALL {
        let mut unused: BTreeSet<_> = catalogue.rows().map(|entry| entry.name).collect();
        for (name, class) in catalogue.classed() {
            assert!(unused.remove(name), "{}: {name}", catalogue.kind);
            assert_eq!(catalogue.class(name), class, "{}: {name}", catalogue.kind);
            assert_ne!(class, Class::Unclassed, "{}: {name}", catalogue.kind);
        }
    }
}

#[rstest]
fn the_fake_looks_out_for_every_moment_of_a_refusal(
    #[values(FLAGS, SETTINGS, VARIABLES, FILES)] catalogue: Catalogue,
) {
    for (name, class) in catalogue.classed() {
        if let Class::Refused(moment) = class {
            assert!(is_watched(moment), "{name}: {moment}");
        }
    }
    assert!(!is_watched("At some time"));
}

#[rstest]
#[case::part_of_a_name("retry")]
#[case::word_of_a_heading("terminal")]
#[case::word_of_a_note("default")]
#[case::nothing("")]
fn a_word_that_is_no_name_has_no_class(#[case] word: &str) {
    assert_eq!(SETTINGS.class(word), Class::Unclassed);
}

#[test]
fn the_manual_has_the_current_table() {
    let manual = include_str!("../../../../docs/played.md");
    let advice = "run `cargo run -- catalogue --table > docs/played.md`";
    assert!(manual == super::table::page(), "{advice}");
}
