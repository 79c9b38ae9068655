//! The reader gives what a plain full parse gives, however a stream is spelt and chunked.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::Stream;
use crate::agent::findings::Findings;
use crate::agent::{AgentKind, AgentOutput, Reader, Status};

/// Pieces of text that could mislead a reader that does not parse.
const PIECES: &[&str] = &[
    "",
    " \n",
    "\t\r",
    ".",
    "ok",
    "結論",
    "🎉",
    "\u{2028}",
    "\"",
    "\\",
    "\"}}",
    "\u{1b}[m",
    r#"{"type":"message_update","#,
    r#"{"type":"session","id":"decoy"}"#,
];

fn text() -> impl Strategy<Value = String> {
    vec(select(PIECES), 0..3).prop_map(|pieces| pieces.concat())
}

fn message() -> impl Strategy<Value = Value> {
    let block = (select(&["text", "text", "thinking", "toolCall"][..]), text())
        .prop_map(|(kind, text)| json!({"type": kind, "text": text, "arguments": {"type": "text", "text": "decoy"}}));
    let role = select(&["assistant", "assistant", "assistant", "user", "toolResult"][..]);
    let stop = select(&["stop", "stop", "toolUse", "length", "error", "aborted"][..]);
    (role, vec(block, 0..3), stop, 0..99)
        .prop_map(|(role, content, stop, input)| json!({"role": role, "content": content, "stopReason": stop, "usage": {"input": input}}))
}

/// The events of a run. A bit of `shown` decides whether each carrier of a message appears.
fn events() -> impl Strategy<Value = Vec<Value>> {
    let update = (
        select(
            &[
                "text_delta",
                "text_delta",
                "thinking_delta",
                "text_end",
                "new",
            ][..],
        ),
        text(),
    );
    let turn = (message(), vec(update, 0..4), any::<[bool; 4]>());
    (vec(turn, 0..5), any::<bool>()).prop_map(|(turns, ends)| {
        let mut events = vec![json!({"type": "session", "id": "s1"})];
        let mut messages = Vec::new();
        for (time, (mut message, updates, shown)) in turns.into_iter().enumerate() {
            message["timestamp"] = time.into();
            if message["role"] == "toolResult" {
                message["toolCallId"] = time.to_string().into();
                message["toolName"] = ["task", "bash"][time % 2].into();
                message["details"] = json!({"usage": message["usage"]});
                message["isError"] = shown[3].into();
            }
            let carry = |carrier: &str| json!({"type": carrier, "message": message});
            events.push(carry("message_start"));
            for (kind, delta) in updates {
                let update = json!({"type": kind, "contentIndex": time, "delta": delta});
                events.push(json!({"type": "message_update", "assistantMessageEvent": update}));
                if shown[3] {
                    let update = events.last_mut().unwrap();
                    update["message"] = message.clone();
                    if time % 2 == 1 {
                        update["assistantMessageEvent"]["partial"] = message.clone();
                    }
                }
            }
            events.extend(shown[0].then(|| carry("message_end")));
            if shown[0] && time % 2 == 0 {
                events.last_mut().unwrap()["message"]["completedAt"] = 7.into();
            }
            events.extend(shown[1].then(|| carry("tool_execution_end")));
            events.extend(shown[2].then(|| carry("turn_end")));
            messages.push(message);
        }
        let end =
            json!({"type": "agent_end", "messages": messages, "isTerminal": messages.len() != 2});
        events.extend(ends.then_some(end));
        events
    })
}

/// Writes a value as omp does, or with `odd` in another key order and spacing.
fn spell(value: &Value, odd: &mut Option<fastrand::Rng>) -> String {
    let gap = odd
        .as_mut()
        .map_or("", |rng| ["", "", " ", "\t"][rng.usize(..4)]);
    let comma = format!(",{gap}");
    match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            let first = ["type", "messages", "role", "toolCallId", "toolName"];
            fields.sort_by_key(|&(key, _)| {
                let place = first.iter().position(|name| name == key);
                let last = ["isError", "timestamp", "completedAt"];
                let late = last.iter().position(|name| name == key);
                (late, place.unwrap_or(first.len()), key)
            });
            if let Some(rng) = odd {
                rng.shuffle(&mut fields);
            }
            let fields: Vec<_> = fields
                .iter()
                .map(|(key, value)| format!("\"{key}\":{gap}{}", spell(value, odd)))
                .collect();
            format!("{{{gap}{}}}{gap}", fields.join(&comma))
        }
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| spell(item, odd)).collect();
            format!("[{}{gap}]", items.join(&comma))
        }
        other => other.to_string(),
    }
}

fn without_the_fast_path(stream: &str) -> AgentOutput {
    let (mut state, mut found) = (Stream::default(), Findings::default());
    for line in stream.split_terminator('\n') {
        assert!(state.event(line.as_bytes(), &mut found).unwrap());
    }
    state.finish(&mut found);
    found.verdict()
}

/// The text, status and input tokens by their definitions, from whole values.
fn by_definition(events: &[Value]) -> (String, Status, u64) {
    let mut finished = std::collections::BTreeMap::new();
    let mut begun = None;
    for event in events {
        let messages = event["messages"]
            .as_array()
            .map_or(std::slice::from_ref(&event["message"]), Vec::as_slice);
        for message in messages
            .iter()
            .filter(|message| message["role"] == "assistant")
        {
            let time = message["timestamp"].as_u64();
            match event["type"].as_str().unwrap() {
                "message_start" => begun = time,
                "message_end" | "turn_end" | "agent_end" => _ = finished.insert(time, message),
                _ => {}
            }
        }
    }
    let blocks = finished
        .values()
        .flat_map(|message| message["content"].as_array().unwrap());
    let mut texts = blocks
        .filter(|block| block["type"] == "text")
        .map(|block| block["text"].as_str().unwrap());
    let text = texts
        .rfind(|text| !text.trim().is_empty())
        .unwrap_or_default();
    let status = match finished
        .values()
        .last()
        .and_then(|last| last["stopReason"].as_str())
    {
        Some("error" | "aborted") => Status::Failed,
        _ if begun.is_some() && !finished.contains_key(&begun) => Status::Incomplete,
        Some("length") => Status::Truncated,
        Some("toolUse") if ends_on_a_result(events) => Status::CutShort,
        _ if text.is_empty() => Status::Empty,
        Some("toolUse") => Status::EndedOnTool,
        _ => Status::Complete,
    };
    let input = finished
        .values()
        .filter_map(|message| message["usage"]["input"].as_u64());
    (text.into(), status, input.sum())
}

/// Whether the run was closed with a tool's result that no assistant message follows.
fn ends_on_a_result(events: &[Value]) -> bool {
    let messages = events.last().and_then(|end| end["messages"].as_array());
    let last = messages.and_then(|all| all.iter().rfind(|message| message["role"] != "user"));
    last.is_some_and(|message| message["role"] == "toolResult")
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_fast_path_equals_a_full_parse(events in events(), seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let exact: String = events.iter().map(|event| spell(event, &mut None) + "\n").collect();
        let mixed: String = events.iter()
            .map(|event| spell(event, &mut rng.bool().then(|| rng.fork())) + "\n")
            .collect();
        let full = without_the_fast_path(&exact);
        let input = full.usage.map_or(0, |usage| usage.input);
        prop_assert_eq!((full.text.clone(), full.status, input), by_definition(&events));
        for stream in [exact, mixed] {
            let mut reader = Reader::new(AgentKind::Omp);
            for chunk in stream.as_bytes().chunks(rng.usize(1..[300, 30_000][seed as usize % 2])) {
                reader.push(chunk);
            }
            prop_assert_eq!(&reader.finish(), &full);
        }
    }
}

#[test]
fn the_fast_path_takes_all_but_the_smallest_events_of_a_real_run() {
    let (mut state, mut found) = (Stream::default(), Findings::default());
    let mut parsed = Vec::new();
    let run = include_str!("../../../tests/recordings/18.2.3/tool-loop/stdout.jsonl");
    for whole in run.split_inclusive('\n') {
        let line = whole.trim_end();
        if state.skim_deltas(whole.as_bytes(), &found).lines == 0
            && !state.skim(line.as_bytes(), &mut found)
        {
            state.event(line.as_bytes(), &mut found).unwrap();
            parsed.push(line.split('"').nth(3).unwrap());
        }
    }
    assert_eq!(
        parsed.join(" "),
        "session advisor_cost_changed tool_execution_start"
    );
}
