use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::shared::mask::scrub_words;
use crate::shared::mask::secrets::examples::{self, spell_out};

const VALUE: &str = "Zq81-hunter-Wv7Kp";
const QUOTED: &str = "Pa\"ss\\wört9";

fn known() -> KnownValues {
    let environment = [
        ("OPENAI_API_KEY", VALUE),
        ("PGPASSWORD", QUOTED),
        ("NOLI_BRIDGE_TOKEN", "T0k!"),
        ("HOME", "/home/tester"),
        ("PWD", "/work/project"),
        ("SSH_AUTH_SOCK", "/run/agent.sock"),
        ("GIT_AUTHOR_NAME", "Somebody"),
    ];
    KnownValues::new(environment.map(|(name, value)| (name.into(), value.into())))
}

fn scrubber(scope: Scope) -> Scrubber {
    Scrubber::new(Arc::new(known()), true, scope)
}

fn scrub(text: &str, scope: Scope) -> String {
    String::from_utf8(scrubber(scope).whole(text.as_bytes())).unwrap()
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

fn notice(text: &str) -> String {
    format!("{}\n", json!({"type": "notice", "text": text}))
}

/// Scrubs a text that comes as deltas of a few characters, and joins them again.
fn through_deltas(text: &str, size: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    let parts = characters.chunks(size).map(String::from_iter);
    let stream: String = parts.map(|part| delta(0, &part)).collect();
    let saved = scrub(&(stream + "{\"type\":\"message_end\"}\n"), Scope::Rules);
    let frames = frames(saved.as_bytes());
    let deltas = frames
        .iter()
        .map(|frame| &frame["assistantMessageEvent"]["delta"]);
    deltas.filter_map(Value::as_str).collect()
}

fn through_frame(text: &str) -> String {
    let saved = frames(scrub(&notice(text), Scope::Rules).as_bytes());
    saved[0]["text"].as_str().unwrap().into()
}

/// A tool's arguments come as deltas of JSON, so the text is escaped twice.
fn through_tool_call(text: &str) -> String {
    let saved = through_deltas(&json!({"content": text}).to_string(), 7);
    let arguments = saved
        .parse()
        .unwrap_or(json!({"content": format!("not JSON: {saved}")}));
    arguments["content"].as_str().unwrap().into()
}

fn byte_by_byte(text: &str) -> String {
    let mut scrubber = scrubber(Scope::Rules);
    let mut saved: Vec<u8> = text
        .bytes()
        .flat_map(|byte| scrubber.push(&[byte]))
        .collect();
    saved.extend(scrubber.finish());
    String::from_utf8(saved).unwrap()
}

/// An escape is masked by as many stars as it has bytes, so only where stars stand is compared.
fn with_single_stars(text: &str) -> String {
    let mut characters: Vec<char> = text.chars().collect();
    characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    characters.into_iter().collect()
}

#[rstest]
#[case::plain(|text: &str| scrub(text, Scope::Rules))]
#[case::byte_by_byte(byte_by_byte)]
#[case::frame(through_frame)]
#[case::deltas(|text: &str| through_deltas(text, 3))]
#[case::tool_call(through_tool_call)]
fn every_rule_does_what_its_examples_say(#[case] scrub: fn(&str) -> String) {
    let wrong = examples::all().into_iter().filter_map(|(text, expected)| {
        let saved = scrub(&text);
        (with_single_stars(&saved) != with_single_stars(&expected))
            .then(|| format!("wanted {expected:?}\n   got {saved:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
fn what_has_been_scrubbed_has_nothing_left_to_find() {
    for (_, masked) in examples::all() {
        assert_eq!(scrub(&masked, Scope::Rules), masked);
    }
}

#[rstest]
#[case::value("see «Zq81-hunter-Wv7Kp».")]
#[case::bridge_token("«T0k!»")]
#[case::home("/home/«tester»/src and /home/testers")]
#[case::session_folder("sessions/-home-«tester»-src")]
#[case::repeated_without_its_name("API_KEY=«%S»\nI found «%S» there.")]
#[case::end_of_a_key("27:«%K»\n28:«%K»\n29:«Qw==»\n30:-----END PRIVATE KEY-----\nThat is all")]
#[case::long_value("token: «%K%K%K%K%K%K%K%K%K%K» and more")]
#[case::harmless("/work/project /run/agent.sock Somebody sk-short { a: 1 }")]
fn secrets_are_masked_in_text_and_in_frames(#[case] marked: &str) {
    let (text, expected) = spell_out(marked);
    assert_eq!(scrub(&text, Scope::Rules), expected);
    assert_eq!(scrub(&notice(&text), Scope::Rules), notice(&expected));
}

#[rstest]
#[case::field(r#"{"args":{"apiKey":"«%S»","password":"«let me in»","key":"name"}}"#)]
#[case::record(r#"{"env":[{"name":"DB_PASSWORD","value":"«root»"},{"name":"A","value":"b"}]}"#)]
#[case::arguments(r#"{"args":["login","--password","«let me in»","--user","bob"]}"#)]
#[case::lines(r#"{"lines":["-----BEGIN PRIVATE KEY-----","«%K»","-----END PRIVATE KEY-----"]}"#)]
#[case::usage(r#"{"usage":{"totalTokens":123456,"maxTokens":8192},"apiKey":null}"#)]
fn the_fields_of_a_frame_are_names_too(#[case] marked: &str) {
    let (line, expected) = spell_out(marked);
    assert_eq!(scrub(&line, Scope::Rules), expected);
}

#[test]
fn a_secret_that_is_a_number_stays_one() {
    assert_eq!(
        scrub(r#"{"password":123456}"#, Scope::Rules),
        r#"{"password":999999}"#
    );
}

/// Each update repeats the text so far, as in RPC mode.
#[rstest]
#[case::secret("apiKey: «%S» it is")]
#[case::url("postgres://app:«p@%S»@db/x")]
#[case::key("1:-----BEGIN PRIVATE KEY-----\n2:«%K»\n3:«Qw==»\n4:-----END PRIVATE KEY-----")]
#[case::code("let token = lexer.next_token(); password: String, sk-short")]
fn each_copy_of_a_growing_text_is_masked_as_the_whole_is(#[case] marked: &str) {
    let stream = |text: &str| {
        let frame = |kind: &str, text: &str| format!("{}\n", json!({"type": kind, "text": text}));
        let updates = (1..text.len()).map(|end| frame("message_update", &text[..end]));
        updates.collect::<String>() + &frame("message_end", text)
    };
    let (text, expected) = spell_out(marked);
    let (saved, expected) = (scrub(&stream(&text), Scope::Rules), stream(&expected));
    for (saved, expected) in saved.lines().zip(expected.lines()) {
        assert_eq!(saved, expected);
    }
}

/// An answer as RPC mode streams it: each delta beside the text so far.
fn streamed(text: &str, size: usize) -> String {
    let update = |start: usize| {
        let end = text.len().min(start + size);
        let event = json!({"type": "text_delta", "contentIndex": 0, "delta": text[start..end]});
        json!({"type": "message_update", "assistantMessageEvent": event, "text": text[..end]})
    };
    let updates = (0..text.len()).step_by(size).map(update);
    let frames = updates.chain([json!({"type": "message_end", "text": text})]);
    frames.map(|frame| format!("{frame}\n")).collect()
}

#[rstest]
#[case::nameless("Try «%S», or «%K».")]
#[case::hex("It is «9f3ab27c01d94e6b8a5c7d2e4f60b1a3»")]
#[case::in_a_path("See /var/folders/«%S»/T/notes.md")]
#[case::hash("At 9f3ab27c01d94e6b8a5c7d2e4f60b1a39f3ab27c, getUser2Name uses sha256")]
fn a_random_string_is_masked_in_every_delta_and_copy(
    #[case] marked: &str,
    #[values(1, 4, 50)] size: usize,
) {
    let (text, expected) = spell_out(marked);
    let saved = frames(scrub(&streamed(&text, size), Scope::Secrets).as_bytes());
    let deltas = saved.iter().map(|it| &it["assistantMessageEvent"]["delta"]);
    let joined: String = deltas.filter_map(Value::as_str).collect();
    assert_eq!(saved.last().unwrap()["text"], expected);
    for copy in saved
        .iter()
        .map(|it| it["text"].as_str().unwrap())
        .chain([&*joined])
    {
        let differing = copy.bytes().zip(expected.bytes()).filter(|(a, b)| a != b);
        // The first two characters do not look random yet.
        assert!(
            differing.count() <= 2 * marked.matches('«').count(),
            "{copy}"
        );
    }
}

#[rstest]
#[case::supplied("DB_PASSWORD=hunter2 and %S", "$ DB_PASSWORD=hunter2 and %S")]
#[case::key("-----BEGIN PRIVATE KEY-----\n%K", "-----BEGIN PRIVATE KEY-----\n%K")]
#[case::from_the_environment("It is Zq81-hunter-Wv7Kp.", "It is Zq81-hunter-Wv7Kp.")]
#[case::beside_it("sk-%S", "sk-%S and «Zq81-hunter-Wv7Kp»")]
#[case::same_word("the tester said hunter2", "/home/«tester» has DB_PASSWORD=«hunter2»")]
fn only_what_a_scenario_supplied_is_spared(#[case] supplied: &str, #[case] marked: &str) {
    let (text, expected) = spell_out(marked);
    let known = Arc::new(known().sparing(&[spell_out(supplied).0]));
    let scrub = |stream: String| {
        let mut scrubber = Scrubber::new(Arc::clone(&known), true, Scope::Secrets);
        String::from_utf8(scrubber.whole(stream.as_bytes())).unwrap()
    };
    assert_eq!(scrub(notice(&text)), notice(&expected));
    if text == expected {
        assert_eq!(scrub(streamed(&text, 3)), streamed(&text, 3));
    }
}

#[test]
fn a_command_is_read_across_its_words() {
    let (line, expected) = spell_out("login|--password|«let me in»|--token=«%S»|fix the token");
    let mut words: Vec<String> = line.split('|').map(String::from).collect();
    scrub_words(&mut words, &KnownValues::new([]), Scope::Rules);
    assert_eq!(words.join("|"), expected);
}

#[rstest]
#[case::escaped(json!({"text": QUOTED}).to_string())]
#[case::ascii_only(r#"{"text":"Pa\"ss\\w\u00f6rt9"}"#.into())]
#[case::nested(json!({"partialArgs": json!({"command": QUOTED}).to_string()}).to_string())]
#[case::as_key(json!({QUOTED: 1}).to_string())]
fn an_escaped_secret_is_masked_and_the_frame_stays_json(#[case] line: String) {
    let clean = scrub(&line, Scope::Rules);
    assert!(!clean.contains("Pa") && !clean.contains("rt9"), "{clean}");
    assert_eq!(
        (frames(clean.as_bytes()).len(), clean.len()),
        (1, line.len())
    );
}

#[test]
fn a_secret_that_is_a_word_of_the_protocol_leaves_the_frames_whole() {
    let secrets = KnownValues::new([("DB_PASSWORD".into(), "message".into())]);
    let frame =
        |word: &str| json!({"type": "message_end", "message": {"text": word, "args": {word: 1}}});
    let mut scrubber = Scrubber::new(Arc::new(secrets), true, Scope::Secrets);
    let clean = scrubber.whole(frame("message").to_string().as_bytes());
    assert_eq!(frames(&clean), [frame("*******")]);
}

#[test]
fn only_what_may_be_a_secret_is_held_back() {
    let mut scrubber = scrubber(Scope::Rules);
    assert_eq!(scrubber.push(b"Working... Zq8"), b"Working... ");
    assert_eq!(scrubber.push(b"0?\n"), b"Zq80?\n");
    let [safe, doubtful, harmless] = ["Hello,", " Zq81", "!"].map(|text| delta(0, text));
    assert_eq!(scrubber.push(safe.as_bytes()), safe.as_bytes());
    assert_eq!(scrubber.push(doubtful.as_bytes()), b"");
    assert_eq!(
        scrubber.push(harmless.as_bytes()),
        (doubtful + &harmless).as_bytes()
    );
    assert!(scrubber.take_removals().is_empty());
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
        scrub(&stream(VALUE), Scope::Rules),
        stream(&"*".repeat(VALUE.len()))
    );
}

#[test]
fn a_stalled_delta_does_not_hold_back_more_than_the_limit() {
    let mut scrubber = scrubber(Scope::Rules);
    assert_eq!(scrubber.push(delta(0, &VALUE[..9]).as_bytes()), b"");
    let filler = format!("{{{}}}\n", " ".repeat(MAX_HELD_BYTES));
    let saved = scrubber.push(filler.as_bytes());
    assert!(saved.starts_with(delta(0, "*********").as_bytes()));
    let rest = scrubber.whole(delta(0, &VALUE[9..]).as_bytes());
    assert_eq!(rest, delta(0, "********").as_bytes());
}

#[test]
fn a_copy_of_the_text_so_far_does_not_give_a_secret_away() {
    let frame =
        |text: &str| json!({"type": "message_update", "partial": {"text": text}}).to_string();
    assert_eq!(scrub(&frame(&VALUE[..2]), Scope::Rules), frame("**"));
    assert_eq!(scrub(&frame("sk-abcde"), Scope::Rules), frame("sk-*****"));
    assert_eq!(
        scrub("{\"text\":\"Zq81-hun", Scope::Rules),
        "{\"text\":\"********"
    );
}

#[test]
fn a_secret_inside_rpc_chunks_is_masked() {
    let chunks = |text: &str| {
        let frame = json!({"type": "response", "data": text}).to_string();
        chunked::split("rpc-1", frame.as_bytes(), 10)
    };
    let mut scrubber = scrubber(Scope::Rules);
    assert_eq!(
        scrubber.whole(&chunks(VALUE)),
        chunks(&"*".repeat(VALUE.len()))
    );
    assert_eq!(
        scrubber
            .take_removals()
            .into_iter()
            .map(|each| each.what)
            .collect::<Vec<_>>(),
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
    assert_eq!(scrub(line, Scope::Prose), expected);
}

#[test]
fn prose_is_masked_in_arguments() {
    let line = "-p|--mode=json|--model|m1|--system-prompt=ours|- fix it";
    let mut args: Vec<String> = line.split('|').map(String::from).collect();
    prose::mask_args(&mut args);
    assert_eq!(
        args.join("|"),
        "-p|--mode=json|--model|m1|--system-prompt=xxxx|x xxx xx"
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
        let mut scrubber = scrubber(Scope::Rules);
        let mut saved: Vec<u8> = stream.as_bytes().chunks(chunk).flat_map(|chunk| scrubber.push(chunk)).collect();
        saved.extend(scrubber.finish());
        let frames = frames(&saved);
        let deltas = frames.iter().step_by(2).map(|frame| &frame["assistantMessageEvent"]["delta"]);
        let joined: String = deltas.filter_map(Value::as_str).collect();
        prop_assert_eq!(joined, "a ***************** and sk-******************** in /home/******");
    }

    #[test]
    fn examples_cut_and_spliced_anywhere_keep_their_length(
        picks in prop::collection::vec((any::<prop::sample::Index>(), 0..90_usize, 0..90_usize), 1..6),
    ) {
        let examples = examples::all();
        let parts = picks.iter().flat_map(|(example, skip, take)| {
            example.get(&examples).0.bytes().skip(*skip / 4).take(*take)
        });
        let text: Vec<_> = parts.collect();
        let update = json!({"type": "message_update", "text": String::from_utf8_lossy(&text)});
        crate::shared::mask::fuzz(&[&text[..], b"\n", update.to_string().as_bytes()].concat());
    }

    #[test]
    fn any_bytes_keep_their_length_in_any_chunks(
        parts in prop::collection::vec(prop::sample::select(&[
            "{", "}", "\"", "\\", "\n", ":", ",", "[", "\"delta\":\"", "\"type\":\"text_end\"", "\\ud83d",
            "sk-", "abcdefghijklmnop", "://", "@", "結", "Zq81-hun", "ter-Wv7Kp", "/home/tester",
            "password", "token", "=", " ", "'", "|", "\\n", "--", "\"type\":\"message_update\",\"text\":\"",
        ][..]), 0..40),
    ) {
        crate::shared::mask::fuzz(parts.concat().as_bytes());
    }
}
