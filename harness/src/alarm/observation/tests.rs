use rstest::rstest;
use serde_json::json;

use super::*;

fn normalised(stdout: &[u8]) -> Observation {
    let mut normaliser = Normaliser::default();
    normaliser.learn_sandbox("/tmp/box1/".as_ref());
    normaliser.learn_given(&json!({"reply": [{"text": ["Merge", " it."], "result": "hi\n"}]}));
    let mut observation = Observation::default();
    observation.add("stdout", read(stdout));
    normaliser.normalise(observation)
}

#[rstest]
#[case::kept(r#"{"b":1.5,"a":[null,true]}"#, r#"{"b":1.5,"a":[null,true]}"#)]
#[case::time(r#"{"timestamp":1798286780902}"#, r#"{"timestamp":"«time in ms»"}"#)]
#[case::time_in_seconds(r#"{"timestamp":1798286780}"#, r#"{"timestamp":"«number»"}"#)]
#[case::time_as_text(
    r#"{"timestamp":"2026-01-02T03:04:05.678Z"}"#,
    r#"{"timestamp":"«iso time»"}"#
)]
#[case::null_is_kept(r#"{"duration":null}"#, r#"{"duration":null}"#)]
#[case::arguments(r#"{"args":{"duration":5}}"#, r#"{"args":{"duration":5}}"#)]
#[case::paths(
    r#"{"a":"/tmp/box1/s/--tmp-box1-w"}"#,
    r#"{"a":"«sandbox»/s/-«-sandbox»-w"}"#
)]
#[case::links(
    r#"{"a":"call_7_0","b":"call_9_0","c":"x call_7_0"}"#,
    r#"{"a":"«call #1»","b":"«call #2»","c":"x «call #1»"}"#
)]
#[case::name_is_no_id(r#"{"id":"Alpha"}"#, r#"{"id":"Alpha"}"#)]
#[case::given(r#"{"a":"Merge it."}"#, r#"{"a":"‹Merge it.›"}"#)]
#[case::given_within(
    r#"{"a":"hi\n\nthis took a while"}"#,
    r#"{"a":"‹hi›\n\nthis took a while"}"#
)]
#[case::lone_surrogate(r#"{"a":"\ud83d!"}"#, r#"{"a":"«lone d83d»!"}"#)]
fn a_frame_is_kept_but_for_the_masks(#[case] line: &str, #[case] expected: &str) {
    let seen = normalised(format!("{line}\n").as_bytes());
    assert_eq!(seen.streams["stdout"][0].to_string(), expected);
    assert_eq!(seen.facts, BTreeMap::new());
}

#[test]
fn bad_bytes_are_not_mended() {
    let frames = &normalised(b"{\"a\":\"\xe3\x81!\"}\nnot\nJSON\n").streams["stdout"];
    assert_eq!(
        json!(frames),
        json!([{"a": "«byte e3»«byte 81»!"}, "not\nJSON\n"])
    );
}

#[rstest]
#[case("{\"a\":1}\r\n", "CRLF")]
#[case("{\"a\":1}", "no last line feed")]
#[case("{\"a\": 1}\n", "spaces between tokens")]
#[case("{\"a\":\"\\u00e9\"}\n", "escapes for plain characters")]
#[case("{\"a\":1,\"a\":1}\n", "a key twice in one object")]
fn what_a_parser_would_hide_is_a_fact(#[case] line: &str, #[case] oddity: &str) {
    let facts = normalised(line.as_bytes()).facts;
    assert_eq!(
        facts.keys().collect::<Vec<_>>(),
        [&format!("stdout is written with {oddity}")]
    );
}

#[test]
fn a_long_text_is_short_and_still_tells_every_change() {
    let stored = |last: &str| {
        let line = json!({"a": format!("{} hi {last}", "word ".repeat(10_000))});
        normalised(format!("{line}\n").as_bytes()).streams["stdout"][0].to_string()
    };
    assert!(stored("a").len() < 120 && stored("a").contains("‹hi›"));
    assert_ne!(stored("a"), stored("b"));
}

#[test]
fn races_make_no_difference_and_racy_frames_are_still_there() {
    let start = r#"{"type":"tool_execution_start","toolCallId":"call_1"}"#;
    let update = |n| format!(r#"{{"type":"tool_execution_update","toolCallId":"call_1","n":{n}}}"#);
    let end = r#"{"type":"tool_execution_end","toolCallId":"call_1"}"#;
    let widget = r#"{"type":"extension_ui_request"}"#;
    let one = [widget, start, &update(2), end, ""].join("\n");
    let other = [start, &update(1), &update(2), widget, end, &update(3), ""].join("\n");
    let seen = normalised(one.as_bytes());
    assert_eq!(seen, normalised(other.as_bytes()));
    assert_eq!(
        seen.streams["stdout / tool_execution_update of call 1"][0]["n"],
        2
    );
    assert_eq!(seen.streams["stdout / extension_ui_request"].len(), 1);
}

#[test]
fn a_stream_that_was_stored_before_a_race_was_known_reads_like_a_new_one() {
    let [session, cost, start] =
        ["session", "advisor_cost_changed", "agent_start"].map(|kind| json!({"type": kind}));
    let reopened = |frames: &[&Value]| {
        let frames = frames.iter().copied().cloned().collect();
        let mut streams = BTreeMap::from([("stdout".to_owned(), frames)]);
        lanes::sort_again(&mut streams);
        streams
    };
    let late = normalised(format!("{session}\n{start}\n{cost}\n").as_bytes());
    assert_eq!(reopened(&[&session, &cost, &start]), late.streams);
    assert_ne!(reopened(&[&session, &start]), late.streams);
    assert_eq!(reopened(&[&session, &cost]), reopened(&[&session]));
}

#[rstest]
#[case("extensions/life", true)]
#[case("print/framing", false)]
fn an_update_may_overtake_its_start_only_beside_an_extension(
    #[case] check: &str,
    #[case] is_alike: bool,
) {
    let seen = |kinds: [&str; 3]| {
        let lines = kinds.map(|kind| format!("{}\n", json!({"type": format!("message_{kind}")})));
        let mut observation = normalised(lines.concat().as_bytes());
        observation.mask_races_of(check);
        observation
    };
    let (usual, late) = (
        seen(["start", "update", "end"]),
        seen(["update", "start", "end"]),
    );
    assert_eq!(usual == late, is_alike);
}

#[test]
fn the_manual_lists_every_mask() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/dev/alarm.md"));
    let table = masks::table();
    assert!(
        manual.unwrap().contains(&table),
        "put this in docs/dev/alarm.md:\n\n{table}"
    );
}
