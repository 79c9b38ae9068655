//! A child's output and usage.

use rstest::rstest;
use serde_json::{Value, json};

use super::rig::{Is, Rig, to};
use crate::rpc::inbox::assert_holds;
use crate::rpc::omp::column;

/// Reads every page of `Alpha`.
fn pages(rig: &mut Rig, limit: u64) -> Vec<Value> {
    let mut offset = json!(0);
    let next = || {
        let params = json!({ "agentId": "Alpha", "offset": offset.as_u64()?, "limit": limit });
        let mut page = rig.client.ask("agents.output", params);
        assert!(page.to_string().len() < 1 << 20);
        assert_ne!(page["nextOffset"], offset, "a page must make progress");
        offset = page["nextOffset"].take();
        Some(page["messages"].take())
    };
    std::iter::from_fn(next).collect()
}

#[rstest]
fn a_child_is_read_in_any_state_and_stays_in_it(
    #[values(Is::Idle, Is::Parked, Is::Terminated)] state: Is,
    #[values(false, true)] restored: bool,
) {
    let mut rig = Rig::new();
    rig.child("Alpha", state);
    if restored {
        rig.restart();
        rig.client.ask("agents.list", json!({}));
    }
    rig.client.history("Alpha");
    let page = rig.client.ask("agents.output", to("Alpha"));
    assert_holds!(page, { "total": 3, "nextOffset": null, "messages": [
        { "index": 0, "role": "user" },
        { "index": 1, "role": "assistant", "blocks": [{ "type": "toolCall", "name": "yield" }] },
        { "index": 2, "role": "tool", "tool": "yield", "isError": false },
    ] });
    assert!(
        !page
            .to_string()
            .contains(rig.scratch.path("").to_str().unwrap())
    );
    let usage = rig.client.ask("agents.usage", to("Alpha"));
    assert_holds!(usage, { "requests": 1, "toolCalls": 1 });
    assert_holds!(rig.client.history("Alpha"), []);
}

#[test]
fn usage_sums_every_reply_and_matches_on_disk() {
    let scenario = r#"child = [{ name = "*", reply = [
        { tool = { name = "bash", args = { command = "true" } }, usage = { input = 7, output = 3 } },
        { tool = { name = "yield", args = { data = 1 } }, usage = { input = 20, output = 5 } },
    ] }]"#;
    let mut rig = Rig::start(scenario, &[]);
    rig.child("Alpha", Is::Idle);
    let live = rig.client.ask("agents.usage", to("Alpha"));
    let tokens = json!({ "input": 27, "output": 8, "total": 35 });
    assert_holds!(live, { "requests": 2, "toolCalls": 2, "tokens": tokens });
    rig.fake("fake_park", json!({ "agentId": "Alpha" }));
    assert_eq!(rig.client.ask("agents.usage", to("Alpha")), live);
}

#[rstest]
#[case::one_by_one(1, &[1, 1, 1, 1, 1, 1])]
#[case::uneven(4, &[4, 2])]
#[case::exactly(6, &[6])]
fn pages_join_up(#[case] limit: u64, #[case] sizes: &[usize]) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    rig.client.ask("agents.turn", to("Alpha"));
    let pages: Vec<_> = pages(&mut rig, limit)
        .iter()
        .map(|page| column(page, "/index"))
        .collect();
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), sizes);
    assert_eq!(pages.concat(), [0, 1, 2, 3, 4, 5]);
    let past = rig
        .client
        .ask("agents.output", json!({ "agentId": "Alpha", "offset": 99 }));
    assert_holds!(past, { "messages": [], "total": 6, "nextOffset": null });
}

#[test]
fn large_messages_are_cut_and_spread_over_bounded_pages() {
    // A control character takes six bytes in JSON.
    let result = r"\u0001".repeat(140_000);
    let scenario = format!(
        r#"child = [{{ name = "*", reply = [
            {{ tool = {{ name = "cat", result = "{result}" }}, repeat = 2 }},
            {{ tool = {{ name = "yield", args = {{ data = 1 }} }} }},
        ] }}]"#
    );
    let mut rig = Rig::start(&scenario, &[]);
    rig.child("Alpha", Is::Idle);
    let cut: Vec<_> = pages(&mut rig, 500)
        .iter()
        .flat_map(|page| column(page, "/truncated"))
        .collect();
    assert_eq!(cut, [false, false, true, false, true, false, false]);
}

#[rstest]
#[case::no_id(json!({}), "bad_request")]
#[case::unknown(to("Nobody"), "unknown_agent")]
#[case::negative_offset(json!({ "agentId": "Alpha", "offset": -1 }), "bad_request")]
#[case::no_room(json!({ "agentId": "Alpha", "limit": 0 }), "bad_request")]
#[case::too_many(json!({ "agentId": "Alpha", "limit": 501 }), "bad_request")]
fn bad_params_are_refused(#[case] params: Value, #[case] code: &str) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    assert_holds!(rig.client.refusal("agents.output", params), { "code": code });
}

#[rstest]
fn the_added_methods_need_hello_and_the_current_session(
    #[values("features.get", "agents.output", "agents.usage")] method: &str,
) {
    let mut rig = Rig::new();
    let mut stranger = super::client::Caller::connect(&rig.socket());
    stranger.session = std::mem::replace(&mut rig.client.session, json!("old"));
    assert_holds!(stranger.refusal(method, to("Main")), { "code": "unauthorized" });
    assert_holds!(rig.client.refusal(method, to("Main")), { "code": "stale_session" });
}

#[rstest]
#[case::missing("missing", "export_missing")]
#[case::changed("changed", "hook_changed")]
fn a_feature_is_off_with_its_hook(#[case] how: &str, #[case] reason: &str) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    let on = rig.client.ask("features.get", json!({}));
    rig.omp
        .host(json!({ how: ["loadSessionMessagesReadOnly"] }));
    let off = rig.client.ask("features.get", json!({}));
    for feature in ["agents.output", "agents.usage"] {
        assert_holds!(on["features"][feature], { "available": true });
        assert_holds!(off["features"][feature], { "available": false, "reason": reason });
        let error = rig.client.refusal(feature, to("Alpha"));
        assert_holds!(error, { "capability": feature, "reason": reason });
    }
}
