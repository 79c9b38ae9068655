use std::collections::BTreeSet;

use rstest::rstest;

use fake_omp::shared::scenario::Scenario;

use super::*;

fn conversations(mode: RunMode) -> impl Iterator<Item = DrawnConversation> {
    (0..300).map(move |seed| Draw { mode, seed }.conversation())
}

#[rstest]
fn every_seed_gives_a_valid_scenario_of_its_own(
    #[values(RunMode::Print, RunMode::Rpc, RunMode::Acp)] mode: RunMode,
) {
    let mut seen = BTreeSet::new();
    for conversation in conversations(mode) {
        let text = conversation.scenario.to_string();
        Scenario::parse(&conversation.name, &text).unwrap();
        let again = Draw::named(&conversation.name).unwrap().conversation();
        assert_eq!(again.scenario, conversation.scenario);
        assert!(seen.insert(text));
    }
}

/// A key that the language gains must be drawn, or be named here and in the manual.
#[test]
fn every_key_of_a_reply_is_drawn_but_those_about_time_and_staging() {
    fn keys(value: &Value, found: &mut BTreeSet<String>) {
        found.extend(
            value
                .as_object()
                .into_iter()
                .flat_map(|it| it.keys().cloned()),
        );
        let fields = value.as_object().into_iter().flat_map(|it| it.values());
        fields
            .chain(value.as_array().into_iter().flatten())
            .for_each(|it| keys(it, found));
    }
    let mut drawn = BTreeSet::new();
    conversations(RunMode::Rpc).for_each(|it| keys(&it.scenario, &mut drawn));
    let schema: Value = include_str!("../../../../fake-omp/scenario.schema.json")
        .parse()
        .unwrap();
    let tables = ["Reply", "Tool", "HttpError", "Usage", "Child", "Cost"];
    let known = tables.map(|name| schema["$defs"][name]["properties"].as_object().expect(name));
    let mut missing: Vec<_> = known.iter().flat_map(|table| table.keys()).collect();
    missing.retain(|key| !drawn.contains(*key));
    missing.sort();
    assert_eq!(missing, ["delay_ms", "details", "run", "takes_ms"]);
}

#[rstest]
#[case::a_setting("/files", "\"tui\":")]
#[case::a_file("/files", ".claude/")]
#[case::a_flag("/run/0/flags", "--no-lsp")]
fn what_the_fake_does_nothing_about_is_drawn_too(#[case] place: &str, #[case] text: &str) {
    let has = |it: DrawnConversation| {
        it.scenario
            .pointer(place)
            .unwrap()
            .to_string()
            .replace('\\', "")
            .contains(text)
    };
    assert!(conversations(RunMode::Print).any(has));
}
