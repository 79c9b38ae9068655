use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rstest::rstest;
use serde_json::{Value, json};

use super::*;

const VALUE: &str = "Zq81-hunter-Wv7Kp";
const QUOTED: &str = "Pa\"ss\\wört9";

fn scrubber(mask_prose: bool) -> Scrubber {
    let environment = [
        ("OPENAI_API_KEY", VALUE),
        ("PGPASSWORD", QUOTED),
        ("NOLI_BRIDGE_TOKEN", "T0k!"),
        ("HOME", "/home/tester"),
        ("PWD", "/work/project"),
        ("SSH_AUTH_SOCK", "/run/agent.sock"),
        ("GIT_AUTHOR_NAME", "Somebody"),
    ];
    let secrets = Secrets::new(environment.map(|(name, value)| (name.into(), value.into())));
    Scrubber::new(Arc::new(secrets), true, mask_prose)
}

fn scrub(text: &str, mask_prose: bool) -> String {
    String::from_utf8(scrubber(mask_prose).whole(text.as_bytes())).unwrap()
}

fn frames(stream: &[u8]) -> Vec<Value> {
    let lines = str::from_utf8(stream).unwrap().lines();
    lines.map(|line| line.parse().unwrap()).collect()
}

fn delta(index: usize, text: &str) -> String {
    let event = json!({"type": "text_delta", "contentIndex": index, "delta": text});
    format!(
        "{}\n",
        json!({"type": "message_update", "assistantMessageEvent": event})
    )
}

/// Keys are put together here, so that no scanner takes this file for a leak.
#[rstest]
#[case::value("key «Zq81-hunter-Wv7Kp».")]
#[case::bridge_token("«T0k!»")]
#[case::home("/home/«tester»/src and /home/testers")]
#[case::session_folder("sessions/-home-«tester»-src")]
#[case::api_key("\x1b[32msk-«ant-api03-abcdefghijklmnop» task-abcdefghijklmnopqrstuvwxyz")]
#[case::github("(ghp_«abcdefghijklmnopqrstuvwxyz0123456789»)")]
#[case::aws("AKIA«ABCDEFGHIJKLMNOP»")]
#[case::bearer("Authorization: Bearer «abc.def/ghi+jkl=mno»")]
#[case::url("postgres://app:«s3cret»@db:5432/x http://localhost:8080")]
#[case::assignment("export STRIPE_SECRET=«abcd1234»")]
#[case::private_key("-----BEGIN PRIVATE KEY-----«MIIEvQIBADANBgkqhkiG9w0BAQEFAASC BKcw»-----END")]
#[case::harmless("/work/project /run/agent.sock Somebody sk-short { a: 1 }")]
fn secrets_are_masked_in_text_and_in_frames(#[case] marked: &str) {
    let parts = || marked.split(['«', '»']).enumerate();
    let text: String = parts().map(|(_, part)| part).collect();
    let mask = |(at, part): (usize, &str)| match at % 2 {
        0 => part.to_owned(),
        _ => "*".repeat(part.len()),
    };
    let expected: String = parts().map(mask).collect();
    assert_eq!(scrub(&text, false), expected);
    let frame = |text: &str| format!("{}\n", json!({"type": "notice", "text": text}));
    assert_eq!(scrub(&frame(&text), false), frame(&expected));
}

#[rstest]
#[case::escaped(json!({"text": QUOTED}).to_string())]
#[case::ascii_only(r#"{"text":"Pa\"ss\\w\u00f6rt9"}"#.into())]
#[case::nested(json!({"partialArgs": json!({"command": QUOTED}).to_string()}).to_string())]
#[case::as_key(json!({QUOTED: 1}).to_string())]
fn an_escaped_secret_is_masked_and_the_frame_stays_json(#[case] line: String) {
    let clean = scrub(&line, false);
    assert!(!clean.contains("Pa") && !clean.contains("rt9"), "{clean}");
    assert_eq!(
        (frames(clean.as_bytes()).len(), clean.len()),
        (1, line.len())
    );
}

#[test]
fn a_secret_that_is_a_word_of_the_protocol_leaves_the_frames_whole() {
    let secrets = Secrets::new([("DB_PASSWORD".into(), "message".into())]);
    let frame =
        |word: &str| json!({"type": "message_end", "message": {"text": word, "args": {word: 1}}});
    let mut scrubber = Scrubber::new(Arc::new(secrets), true, false);
    let clean = scrubber.whole(frame("message").to_string().as_bytes());
    assert_eq!(frames(&clean), [frame("*******")]);
}

#[test]
fn only_what_may_be_a_secret_is_held_back() {
    let mut scrubber = scrubber(false);
    assert_eq!(scrubber.push(b"Working... Zq8"), b"Working... ");
    assert_eq!(scrubber.push(b"0?\n"), b"Zq80?\n");
    let [safe, doubtful, harmless] = ["Hello,", " Zq81", "!"].map(|text| delta(0, text));
    assert_eq!(scrubber.push(safe.as_bytes()), safe.as_bytes());
    assert_eq!(scrubber.push(doubtful.as_bytes()), b"");
    assert_eq!(
        scrubber.push(harmless.as_bytes()),
        (doubtful + &harmless).as_bytes()
    );
    assert!(scrubber.take_removed().is_empty());
}

#[test]
fn a_subagents_deltas_are_joined_past_what_others_write_between() {
    let of = |id: &str, event: &str| {
        let event: Value = event.parse().unwrap();
        let frame = json!({"type": "subagent_event", "payload": {"id": id, "event": event}});
        format!("{frame}\n")
    };
    let stream = |secret: &str| {
        let end = "{\"type\":\"message_end\"}\n";
        let others = of("B", &delta(0, "other")) + &of("B", end) + &delta(0, "parent") + end;
        of("A", &delta(0, &secret[..3])) + &others + &of("A", &delta(0, &secret[3..]))
    };
    assert_eq!(
        scrub(&stream(VALUE), false),
        stream(&"*".repeat(VALUE.len()))
    );
}

#[test]
fn a_stalled_delta_does_not_hold_back_more_than_the_limit() {
    let mut scrubber = scrubber(false);
    assert_eq!(scrubber.push(delta(0, &VALUE[..9]).as_bytes()), b"");
    let filler = format!("{{{}}}\n", " ".repeat(MAX_HELD_BYTES));
    let saved = scrubber.push(filler.as_bytes());
    assert!(saved.starts_with(delta(0, "*********").as_bytes()));
    let rest = scrubber.push(delta(0, &VALUE[9..]).as_bytes());
    assert_eq!(rest, delta(0, "********").as_bytes());
}

#[test]
fn a_copy_of_the_text_so_far_does_not_give_a_secret_away() {
    let frame =
        |text: &str| json!({"type": "message_update", "partial": {"text": text}}).to_string();
    assert_eq!(scrub(&frame(&VALUE[..2]), false), frame("**"));
    assert_eq!(scrub(&frame("sk-abcde"), false), frame("sk-*****"));
    assert_eq!(scrub("{\"text\":\"Zq81-hun", false), "{\"text\":\"********");
}

#[test]
fn a_secret_inside_rpc_chunks_is_masked() {
    let chunks = |text: &str| {
        let frame = json!({"type": "response", "data": text}).to_string();
        chunked::split("rpc-1", frame.as_bytes(), 10)
    };
    let mut scrubber = scrubber(false);
    assert_eq!(
        scrubber.whole(&chunks(VALUE)),
        chunks(&"*".repeat(VALUE.len()))
    );
    assert_eq!(
        Vec::from_iter(scrubber.take_removed()),
        ["the value of OPENAI_API_KEY"]
    );
}

#[rstest]
#[case::message(
    r#"{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":"fn é 結\n\ud83d\u0041"}],"stopReason":"stop"}}"#,
    r#"{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":"xx é あ\n\ud83d\u0078"}],"stopReason":"stop"}}"#
)]
#[case::tool(
    r#"{"type":"t","toolName":"bash","args":{"id":"mine","env":{"Ours":1}},"files":{"a/b.rs":2}}"#,
    r#"{"type":"t","toolName":"bash","args":{"id":"xxxx","env":{"xxxx":1}},"files":{"xxxxxx":2}}"#
)]
#[case::shell(
    r#"{"type":"bash","command":"deploy"}"#,
    r#"{"type":"bash","command":"xxxxxx"}"#
)]
#[case::response(
    r#"{"type":"response","command":"bash"}"#,
    r#"{"type":"response","command":"bash"}"#
)]
#[case::cut(r#"{"type":"notice","text":"ours"#, r#"{"type":"notice","text":"xxxx"#)]
#[case::no_frame(
    "see {\"a\":1}\n{\"type\":\"t\"} ours\n",
    "xxx xxxxxxx\nxxxxxxxxxxxx xxxx\n"
)]
fn prose_is_masked_and_structure_is_kept(#[case] line: &str, #[case] expected: &str) {
    assert_eq!(scrub(line, true), expected);
}

#[test]
fn prose_is_masked_in_arguments() {
    let line = "-p|--mode=json|--model|m1|--system-prompt=ours|- fix it";
    let mut args: Vec<Vec<u8>> = line.split('|').map(Vec::from).collect();
    prose::mask_args(&mut args);
    assert_eq!(
        args.join(&b'|'),
        b"-p|--mode=json|--model|m1|--system-prompt=xxxx|x xxx xx"
    );
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_secret_is_masked_however_deltas_and_chunks_divide_it(
        sizes in prop::collection::vec(1..9_usize, 60),
        chunk in 1..300_usize,
    ) {
        let text = format!("a {VALUE} and sk-abcdefghijklmnopqrst in /home/tester");
        let (mut stream, mut rest) = (String::new(), &text[..]);
        for size in sizes {
            let part;
            (part, rest) = rest.split_at(size.min(rest.len()));
            stream += &(delta(0, part) + &delta(1, "another block"));
        }
        let mut scrubber = scrubber(false);
        let mut saved: Vec<u8> = stream.as_bytes().chunks(chunk).flat_map(|chunk| scrubber.push(chunk)).collect();
        saved.extend(scrubber.finish());
        let frames = frames(&saved);
        let deltas = frames.iter().step_by(2).map(|frame| &frame["assistantMessageEvent"]["delta"]);
        let joined: String = deltas.filter_map(Value::as_str).collect();
        prop_assert_eq!(joined, "a ***************** and sk-******************** in /home/******");
    }

    #[test]
    fn any_bytes_keep_their_length_in_any_chunks(
        parts in prop::collection::vec(prop::sample::select(&[
            "{", "}", "\"", "\\", "\n", ":", ",", "[", "\"delta\":\"", "\"type\":\"text_end\"", "\\ud83d",
            "sk-", "abcdefghijklmnop", "://", "@", "結", "Zq81-hun", "ter-Wv7Kp", "/home/tester",
        ][..]), 0..40),
    ) {
        crate::record::fuzz(parts.concat().as_bytes());
    }
}
