//! A child's output and usage.

use ompkit_protocol::bridge::limits;
use ompkit_protocol::bridge::method::Page;
use ompkit_protocol::link::Hook;
use rstest::rstest;

use super::*;

#[rstest]
#[case(json!({ "agentId": "Nobody" }), "unknown_agent")]
#[case(json!({ "agentId": "Main" }), "forbidden_kind")]
#[case(json!({ "agentId": "Dead", "offset": -1 }), "bad_request")]
#[case(json!({ "agentId": "Dead", "limit": 0 }), "bad_request")]
#[case(json!({ "agentId": "Dead", "limit": limits::PAGE_MESSAGES + 1 }), "bad_request")]
fn a_bad_request_for_output_is_refused(#[case] params: Value, #[case] code: &str) {
    let mut rig = Rig::new();
    rig.ask("agents.output", params);
    assert_eq!(rig.codes(), [code]);
}

#[test]
fn a_page_holds_named_fields_and_no_storage_path() {
    let mut rig = Rig::new();
    rig.ask("agents.output", json!({ "agentId": "Dead", "offset": 4 }));
    let messages = vec![
        json!({ "role": "assistant", "timestamp": 5, "stopReason": "error", "errorMessage": "401", "content": [
            { "type": "thinking", "thinking": "考え", "thinkingSignature": "x" },
            { "type": "toolCall", "name": "read", "arguments": { "path": "/store/a/Live.md" } },
            { "type": "image", "data": "AAAA" },
        ] }),
        json!({ "role": "toolResult", "toolName": "read", "content": "ok", "details": { "path": "/store/b" } }),
    ];
    rig.reply(Outcome::Messages { total: 7, messages });
    let expected = json!({ "total": 7, "nextOffset": 6, "messages": [
        { "index": 4, "role": "assistant", "timestamp": 5, "tool": null, "isError": true, "truncated": false, "blocks": [
            { "type": "thinking", "text": "考え" },
            { "type": "toolCall", "name": "read", "arguments": r#"{"path":"<session>/Live.md"}"# },
            { "type": "other" },
            { "type": "text", "text": "401" },
        ] },
        { "index": 5, "role": "tool", "timestamp": null, "tool": "read", "isError": false, "truncated": false,
          "blocks": [{ "type": "text", "text": "ok" }] },
    ] });
    assert_eq!(rig.result(), expected);
}

#[rstest]
#[case::escapes(json!("\u{1}".repeat(limits::MESSAGE_BYTES + 1)), 1)]
#[case::cut_inside_a_character(json!("結".repeat(limits::MESSAGE_BYTES / 3 + 1)), 2)]
#[case::many_blocks(json!(vec![json!({ "type": "toolCall" }); 7000]), 2)]
fn a_page_stays_within_a_frame_and_always_advances(#[case] content: Value, #[case] taken: u64) {
    let mut rig = Rig::new();
    rig.act("agents.output", "Parked");
    rig.reply(Outcome::Messages {
        total: 9,
        messages: vec![json!({ "content": content }); 2],
    });
    let result = rig.result().to_string();
    assert!(result.len() < limits::FRAME_BYTES - 1024);
    let page: Page = serde_json::from_str(&result).unwrap();
    assert_eq!(
        (page.next_offset, page.messages[0].truncated),
        (Some(taken), true)
    );
}

#[test]
fn a_message_nested_too_deeply_fails_its_request_alone() {
    let mut rig = Rig::new();
    rig.act("agents.output", "Live");
    let deep = (0..200).fold(json!(0), |inner, _| json!({ "x": inner }));
    rig.reply(Outcome::Messages {
        total: 1,
        messages: vec![deep],
    });
    assert_eq!(rig.codes(), ["internal"]);
}

#[test]
fn a_missing_loader_turns_the_features_off_and_leaves_protocol_1_silent() {
    let mut rig = Rig::new();
    let probe = Probe {
        load_messages: Hook::Missing,
        ..Probe::default()
    };
    rig.act("agents.usage", "Parked");
    rig.reply(Outcome::Unavailable { probe });
    assert_eq!(
        rig.frames("response")[0]["error"]["capability"],
        "agents.usage"
    );
    rig.ask("features.get", json!({}));
    rig.reply(Outcome::Probed { probe });
    assert_eq!(
        rig.result()["features"]["agents.output"]["reason"],
        "export_missing"
    );
    assert!(rig.frames("event").is_empty() && rig.warnings.is_empty());
}
