//! Negative controls: the tests fail when the bridge breaks a rule.
//!
//! Each row alters what the host tells the sidecar, so that the real sidecar misbehaves as its
//! client sees it, and runs a test of this suite unchanged.

use rstest::rstest;
use serde_json::json;

use super::rig::{Is, SABOTAGE};
use super::{capabilities, control, definitions, discovery, rows};
use crate::programs::edit::{Edit, once, without};

#[rstest]
#[case::a_sibling_directory_is_in_scope(
    once("-sibling/", "/"),
    || rows::only_a_transcript_in_the_artifact_directory_belongs(Some("ROOT-sibling/X.jsonl"), false),
)]
#[case::a_new_status_passes_for_a_known_one(
    once("hibernating", "idle"),
    || rows::a_change_goes_out_once_in_the_protocols_words(json!({ "status": "hibernating" }), json!({ "state": "unknown" })),
)]
#[case::no_corrected_row(
    without(r#""spawned""#),
    definitions::a_spawn_gives_a_nameless_row_and_exactly_one_correction
)]
#[case::a_name_is_inherited(
    once(r#""generation":3"#, r#""generation":2"#),
    || definitions::a_later_child_with_the_same_id_inherits_nothing(false, false),
)]
#[case::a_kill_does_not_show(
    without(r#""status":"aborted""#),
    || control::a_kill_shows_at_once_and_lasts(Is::Parked, "parked"),
)]
#[case::a_missing_tool_goes_unnoticed(
    once(r#""missing""#, r#""ok""#),
    || capabilities::a_broken_hook_closes_only_what_rests_on_it("task", "tool_missing", &["agents.kill.parked"], "missing"),
)]
#[case::a_scan_is_assumed(
    once(r#""latched":false"#, r#""latched":true"#),
    || discovery::the_first_listing("transcript = [{ path = 'A' }]\nlookup = 'ignored'", "inconclusive", Some("no_scan_evidence"), 1),
)]
fn a_broken_rule_fails_its_test(#[case] sabotage: Edit, #[case] test: fn()) {
    // The tap alone changes nothing.
    SABOTAGE.set(Some(once("^", "")));
    test();
    SABOTAGE.set(Some(sabotage));
    let outcome = std::panic::catch_unwind(test);
    SABOTAGE.set(None);
    let failure = outcome.expect_err("the test passed against a broken bridge");
    let message = failure.downcast_ref::<String>().unwrap();
    assert!(
        message.starts_with("expected") || message.starts_with("assertion"),
        "{message}"
    );
}
