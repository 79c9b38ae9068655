//! Streams that no recording shows: odd carriers, damage, and the limits.

use rstest::rstest;
use serde_json::{Value, json};

use crate::agent::{AgentKind, AgentOutput, Reader, Status, WarningKind, extract};

const SESSION: &str = r#"{"type":"session","id":"s1"}"#;
const START: &str = r#"{"type":"message_start","message":{"role":"assistant","content":[{"type":"text","text":"Ha"}],"stopReason":"stop"}}"#;

fn said(text: &str, stop: &str) -> Value {
    json!({"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": stop, "usage": {"input": 7}})
}

fn carried(carrier: &str, text: &str, stop: &str) -> String {
    format!(r#"{{"type":"{carrier}","message":{}}}"#, said(text, stop))
}

fn end(text: &str) -> String {
    carried("message_end", text, "stop")
}

fn agent_end(texts: &[&str]) -> String {
    let messages: Value = texts.iter().map(|text| said(text, "stop")).collect();
    format!(r#"{{"type":"agent_end","messages":{messages}}}"#)
}

fn read(lines: &[impl AsRef<str>]) -> AgentOutput {
    let stream: String = lines
        .iter()
        .flat_map(|line| [line.as_ref(), "\n"])
        .collect();
    extract(AgentKind::Omp, stream.as_bytes()).unwrap()
}

#[rstest]
#[case::message_end(&[end("A")], "A", 1)]
#[case::turn_end(&[carried("turn_end", "A", "stop")], "A", 1)]
#[case::agent_end(&[agent_end(&["A", "B"])], "B", 2)]
#[case::all_three(&[end("A"), carried("turn_end", "A", "stop"), agent_end(&["A"])], "A", 1)]
#[case::each_with_news(&[end("A"), carried("turn_end", "B", "stop"), agent_end(&["A", "B", "C"])], "C", 3)]
#[case::agent_end_lacks_the_answer(&[end("A"), end("B"), agent_end(&["A"])], "B", 2)]
#[case::agent_end_fills_a_gap(&[end(" "), agent_end(&["A", " "])], "A", 2)]
#[case::agent_end_fills_an_older_gap(&[end("B"), agent_end(&["A", "B"])], "B", 2)]
#[case::said_twice(&[end("A"), end("B"), end("A")], "A", 3)]
fn any_carrier_will_do_and_a_repeat_counts_once(
    #[case] lines: &[String],
    #[case] text: &str,
    #[case] messages: u64,
) {
    let output = read(lines);
    assert_eq!(output.answer(), Some(text));
    assert_eq!(output.usage.unwrap().input, 7 * messages);
}

#[rstest]
#[case::the_first_counts(&[SESSION, r#"{"type":"session","id":"s2"}"#], Some("s1"))]
#[case::flag(&[r#"{"type":"session","id":"--yolo"}"#, SESSION], None)]
#[case::nested(&[r#"{"type":"notice","x":{"type":"session","id":"s2"}}"#, SESSION], Some("s1"))]
#[case::array(&[r#"["session","s2"]"#], None)]
#[case::glued_to_text(&[r#"loading...{"type":"session","id":"s2"}"#], Some("s2"))]
#[case::quoted_by_a_plugin(&[r#"saw {"type":"session","id":"s2"}"#, SESSION], Some("s1"))]
fn the_session_is_the_first_real_one(#[case] lines: &[&str], #[case] id: Option<&str>) {
    assert_eq!(read(lines).session.as_deref(), id);
}

#[rstest]
fn an_event_is_recovered_from_behind(
    #[values(
        "\x1b[?25h",
        "\x1b]0;{title}\x07",
        "\x1b]9;4\x1b\\\r",
        "\x1b(B\x1b[m ",
        "\u{feff}",
        "indexing {1/2}..."
    )]
    prefix: &str,
) {
    assert_eq!(
        read(&[START.into(), format!("{prefix}{}", end("A"))]).answer(),
        Some("A")
    );
}

#[test]
fn an_event_that_a_plugin_quotes_is_no_answer() {
    let output = read(&[end("A"), format!("debug: {}", end("B"))]);
    assert_eq!(output.answer(), Some("A"));
    assert!(
        output.warnings[0]
            .message
            .starts_with("passed over 1 line of other output; line 2 is \"debug")
    );
}

#[test]
fn a_stream_cut_at_any_byte_keeps_what_was_whole() {
    let before = format!(
        "{SESSION}\n{}\n{START}\n",
        carried("message_end", "先", "toolUse")
    );
    let last = end("結論\n");
    for cut in 1..last.len() {
        let stream = [before.as_bytes(), &last.as_bytes()[..cut]].concat();
        let output = extract(AgentKind::Omp, &stream[..]).unwrap();
        assert_eq!((&*output.text, output.status), ("先", Status::Incomplete));
        assert!(
            output.warns(WarningKind::CutLine),
            "cut at {cut}: {output:?}"
        );
    }
}

#[rstest]
fn a_damaged_delta_reads_the_same_in_any_chunks(
    #[values(b"a\tb", b"\xe7\xb5", br"\x", br#"a"b"#)] text: impl AsRef<[u8]>,
) {
    let head = br#"{"type":"message_update","assistantMessageEvent":{"type":"text_delta","contentIndex":0,"delta":""#;
    let delta = [head, text.as_ref(), b"\"}}\n"].concat();
    let stream = [START.as_bytes(), b"\n", &delta, &delta].concat();
    let [whole, by_byte] = [stream.len(), 1].map(|size| {
        let mut reader = Reader::new(AgentKind::Omp);
        stream.chunks(size).for_each(|chunk| reader.push(chunk));
        reader.finish()
    });
    assert_eq!(whole, by_byte);
}

#[test]
fn bad_bytes_cost_only_themselves() {
    let line = end("a?b").replace(r#""input""#, r#""\ud83d":0,"input""#);
    let stream: Vec<u8> = line
        .bytes()
        .map(|byte| if byte == b'?' { 0xff } else { byte })
        .collect();
    assert_eq!(
        extract(AgentKind::Omp, &stream[..]).unwrap().answer(),
        Some("a\u{fffd}b")
    );
}

#[rstest]
#[case::text("Hello there.", "plain text")]
#[case::indented("{\n  \"type\": \"session\"\n}", "jq -c")]
#[case::array(r#"[{"type":"session","id":"s1"}]"#, "jq -c")]
#[case::other_json(r#"{"type":"Feature"}"#, "other JSON")]
#[case::log(&format!("2026-12-26T10:00:00Z {SESSION}"), r#"prefix "2026-12-26T10:00:00Z ", as in a log"#)]
#[case::log_with_a_heading(&format!("Run omp -p\njob-1  | {SESSION}"), r#"line 2 has the prefix "job-1  | ""#)]
#[case::log_with_braces(r#"{job} [out] {"type": "session"}"#, "as in a log")]
#[case::numbered(&format!("1:{SESSION}"), "as in a log")]
#[case::docker(&json!({"log": SESSION}).to_string(), "a string in other JSON")]
#[case::carriage_returns("{\"type\":\"session\"}\r{}", "carriage return")]
#[case::damaged(
    r#"{"type":"session",}"#,
    "not valid JSON (trailing comma at column 19)"
)]
#[case::codex(r#"{"type":"thread.started","thread_id":"t"}"#, "--kind codex")]
#[case::utf16_without_a_mark("{\0\"\0t\0", "UTF-16")]
fn other_input_is_named_and_is_no_answer(#[case] input: &str, #[case] cause: &str) {
    let output = read(&[input]);
    assert_eq!((&*output.text, output.status), ("", Status::Empty));
    assert_eq!(output.warnings[0].kind, WarningKind::NotAStream);
    assert!(output.warnings[0].message.contains(cause), "{output:?}");
}

#[test]
fn an_unknown_event_is_passed_over_in_silence() {
    let output = read(&[
        SESSION,
        r#"{"type":"new","message":7,"id":[],"messages":"x"}"#,
        &end("A"),
    ]);
    assert_eq!(
        (output.answer(), &output.warnings[..]),
        (Some("A"), &[][..])
    );
}

#[test]
fn deep_arguments_do_not_cost_the_answer() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let line = end("A").replace(r#""usage""#, &format!(r#""arguments":{deep},"usage""#));
    assert_eq!(read(&[line]).answer(), Some("A"));
}

#[test]
fn depth_in_a_field_that_is_read_is_refused() {
    let line = format!(r#"{{"type":"agent_end","messages":{}"#, "[".repeat(100_000));
    let output = read(&[end("A"), line]);
    assert_eq!(output.answer(), Some("A"));
    assert!(
        output.warnings[0]
            .message
            .ends_with("line 2 is nested past the limit of 128 levels")
    );
}

#[rstest]
#[case::after_the_answer(false, Status::Complete)]
#[case::the_answer_itself(true, Status::Incomplete)]
fn a_line_over_the_limit_is_dropped(#[case] begun: bool, #[case] status: Status) {
    let mut reader = Reader::with_limit(AgentKind::Omp, 500);
    let start = if begun { START } else { "" };
    reader.push(format!("{}\n{start}\n{}\n", end("A"), end(&"B".repeat(500))).as_bytes());
    let output = reader.finish();
    assert_eq!((&*output.text, output.status), ("A", status));
    assert!(output.warns(WarningKind::LongLine));
}

#[test]
fn no_input_is_told_from_no_answer() {
    let output = read(&[""; 0]);
    assert_eq!(output.warnings[0].message, "the input is empty");
}

#[rstest]
fn a_count_may_be_a_float_or_a_string(#[values(":7.0", r#":"7""#)] count: &str) {
    let output = read(&[end("A").replace(":7", count)]);
    assert_eq!(output.usage.unwrap().input, 7);
}

#[test]
fn a_long_split_message_is_not_held_twice() {
    let long = format!(
        r#""content":[{{"type":"text","text":"{}"}},"#,
        "x".repeat(1 << 20)
    );
    let output = read(&[end("A").replace(r#""content":["#, &long)]);
    assert_eq!((output.answer(), &output.message), (Some("A"), &None));
    assert!(output.warns(WarningKind::SplitAnswer));
}

#[test]
fn only_the_latest_earlier_replies_are_kept() {
    let lines: Vec<String> = (0..100).map(|n| end(&n.to_string())).collect();
    let expected: Vec<String> = (67..99).map(|n| n.to_string()).collect();
    assert_eq!(read(&lines).earlier, expected);
}
