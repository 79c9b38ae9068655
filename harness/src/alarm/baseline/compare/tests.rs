use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::alarm::observation::{Normaliser, read};

fn observe(lines: &str) -> Observation {
    let mut normaliser = Normaliser::default();
    normaliser.learn_given(&json!(["Merge it.", "the key"]));
    let mut observation = Observation::default();
    let lines = lines.replace("} {", "}\n{") + "\n";
    observation.add("out", read(lines.as_bytes()));
    normaliser.normalise(observation)
}

fn said_with(old: &Observation, new: &Observation, wording: Wording) -> String {
    let differences = compare(old, new, wording).0.into_iter();
    let lines = differences.map(|each| format!("{:?} {}", each.change.severity, each.what()));
    lines.collect::<Vec<_>>().join("\n")
}

fn said(old: &Observation, new: &Observation) -> String {
    said_with(old, new, Wording::Whole)
}

const OLD: &str = concat!(
    r#"{"type":"a","id":"call_1","use":{"n":1,"k":2},"level":"low","text":"Merge it."} "#,
    r#"{"type":"b","of":"call_1","error":"It says that the key is wrong"} {"type":"c"}"#
);

#[rstest]
#[case::other_ids("call_1", "call_8", "")]
#[case::link_broken(
    r#""of":"call_1""#,
    r#""of":"call_2""#,
    "Breaking out: field `of` no longer has the id that it shared in `b`"
)]
#[case::new_id_before(
    r#"{"type":"a""#,
    r#"{"type":"z","id":"call_5"} {"type":"a""#,
    "Additive out: event `z` is new"
)]
#[case::field_gone(r#""level":"low","#, "", "Breaking out: field `level` is gone in `a`")]
#[case::field_new(
    r#""n":1"#,
    r#""n":1,"m":{"x":1}"#,
    "Additive out: field `use.m` is new in `a`"
)]
#[case::nullable(
    r#""low""#,
    "null",
    "Breaking out: field `level` was string and is now null in `a`"
)]
#[case::word(
    "low",
    "high",
    "Breaking out: field `level` was `low` and is now `high` in `a`"
)]
#[case::count(
    r#""n":1"#,
    r#""n":0"#,
    "Breaking out: field `use.n` was `1` and is now `0` in `a`"
)]
#[case::given(
    "Merge it.",
    "Merge it. ",
    "Breaking out: field `text` was `Merge it.` and is now `Merge it. ` in `a`"
)]
#[case::wording(
    "It says",
    "Note",
    "Wording out: field `error` was `It says that the key is wrong` and is now `Note that the key is wrong` in `b`"
)]
#[case::quote_lost(
    "the key",
    "something",
    "Breaking out: field `error` was `It says that the key is wrong` and is now `It says that something is wrong` in `b`"
)]
#[case::key_order(
    r#""n":1,"k":2"#,
    r#""k":2,"n":1"#,
    "Wording out: in field `use`, key `k` now comes before `n` in `a`"
)]
#[case::first_key(
    r#"{"type":"c"}"#,
    r#"{"n":1,"type":"c"}"#,
    "Breaking out: a frame begins with another key in `c`\nAdditive out: field `n` is new in `c`"
)]
#[case::event_gone(r#" {"type":"c"}"#, "", "Breaking out: event `c` is gone")]
#[case::event_new(
    r#"{"type":"c"}"#,
    r#"{"type":"c"} {"type":"d"}"#,
    "Additive out: event `d` is new"
)]
#[case::event_again(
    r#"{"type":"c"}"#,
    r#"{"type":"c"} {"type":"c"}"#,
    "Additive out: event `c` comes at a new place"
)]
#[case::noise(
    r#"{"type":"c"}"#,
    "{\"type\":\"c\"}\nBye",
    r"Breaking out: the text `Bye\n` is new"
)]
fn a_change_is_named_once(#[case] from: &str, #[case] to: &str, #[case] expected: &str) {
    assert_eq!(
        said(&observe(OLD), &observe(&OLD.replace(from, to))),
        expected
    );
}

#[rstest]
#[case::joined(&["Merge it."], "Wording out: the same text comes in other deltas")]
#[case::doubled(&["Merge", "Merge", " it."], "Breaking out: field `assistantMessageEvent.delta` was")]
fn deltas_count_by_their_text(#[case] pieces: &[&str], #[case] expected: &str) {
    let deltas = |pieces: &[&str]| {
        let delta =
            |piece| json!({"type": "u", "assistantMessageEvent": {"delta": piece}}).to_string();
        observe(&pieces.iter().map(delta).collect::<Vec<_>>().join("\n"))
    };
    let said = said(&deltas(&["Merge", " it."]), &deltas(pieces));
    assert!(said.starts_with(expected), "{said}");
}

#[test]
fn the_fake_needs_only_the_opening_of_a_message() {
    let said = |from, to| {
        said_with(
            &observe(OLD),
            &observe(&OLD.replace(from, to)),
            Wording::Opening,
        )
    };
    assert_eq!(said(" is wrong", "."), "");
    assert!(said("It says", "Note").starts_with("Wording"));
    assert!(said("the key", "something").starts_with("Breaking"));
}

#[test]
fn a_swap_is_breaking_and_shown_as_a_diff() {
    let old = observe(r#"{"type":"a"} {"type":"b"}"#);
    let new = observe(r#"{"type":"b"} {"type":"a"}"#);
    let (said, diff) = (said(&old, &new), compare(&old, &new, Wording::Whole).1);
    assert!(
        said.starts_with("Breaking") && said.ends_with("has changed places"),
        "{said}"
    );
    assert!(
        diff.starts_with("--- out, baseline\n+++ out, now\n@@"),
        "{diff}"
    );
}

#[test]
fn facts_and_names_are_compared() {
    let with = |exit: &str, flags: [&str; 2]| Observation {
        facts: [("exit".into(), exit.into())].into(),
        names: [("flags".into(), flags.map(String::from).into())].into(),
        ..Observation::default()
    };
    assert_eq!(
        said(&with("1", ["-p", "-r"]), &with("0", ["-p", "-x"])),
        "Breaking exit: was `1` and is now `0`\n\
         Breaking `-r` is gone from the flags\n\
         Additive `-x` is new among the flags"
    );
}

#[test]
fn what_was_never_reached_is_told_once() {
    let said = said(&observe(OLD), &Observation::default());
    assert_eq!(said, "Breaking out: every event is gone");
}

#[rstest]
#[case::other_value("Merge it.", "No.", "")]
#[case::field_gone(
    r#""use":{"n":1,"k":2},"#,
    "",
    "Breaking out: field `use` is gone in `a`"
)]
#[case::field_new(
    r#""n":1"#,
    r#""n":1,"m":{"x":1}"#,
    "Additive out: field `m` is new in `a .use`"
)]
#[case::retyped(
    r#""n":1"#,
    r#""n":"1""#,
    "Breaking out: field `n` was number and is now string in `a .use`"
)]
#[case::enumerated(
    "low",
    "high",
    "Breaking out: field `level` was `low` and is now `high` in `a`"
)]
#[case::event_gone(r#" {"type":"c"}"#, "", "Breaking out: event `c` is gone")]
#[case::event_again(
    r#"{"type":"a""#,
    r#"{"type":"c"} {"type":"a""#,
    "Additive out: event `c` comes at a new place"
)]
fn outlines_are_compared_by_fields_and_types(
    #[case] from: &str,
    #[case] to: &str,
    #[case] expected: &str,
) {
    let outline = |lines: &str| {
        let events = serde_json::Deserializer::from_str(lines).into_iter::<Value>();
        let mut observation = Observation::default();
        observation
            .outline("out")
            .add_events(&events.map(Result::unwrap).collect::<Vec<_>>());
        observation
    };
    assert_eq!(
        said(&outline(OLD), &outline(&OLD.replace(from, to))),
        expected
    );
}
