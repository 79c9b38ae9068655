//! The schemas and the Rust types say the same, and the schemas refuse what they must.

use rstest::rstest;
use serde::Serialize;
use serde_json::{Value, json};

use super::method::{self, KillMode, Method};
use super::*;
use crate::link::{FromHost, Init};
use crate::schema::Schema::{self, NoliBridge, NoliBridgeOutput};

#[rstest]
#[case(NoliBridge, "errorCode", json!(ErrorCode::ALL))]
#[case(NoliBridge, "kind", json!(Kind::ALL))]
#[case(NoliBridge, "state", json!(State::ALL))]
#[case(NoliBridge, "definitionSource", json!(DefinitionSource::ALL))]
#[case(NoliBridge, "killMode", json!(KillMode::ALL))]
#[case(NoliBridge, "capability", json!(Capability::ALL))]
#[case(NoliBridge, "api", json!(Api::ALL))]
#[case(NoliBridge, "reason", json!(Reason::ALL))]
#[case(NoliBridge, "discoveryStatus", json!(DiscoveryStatus::ALL))]
#[case(NoliBridge, "discoveryReason", json!(DiscoveryReason::ALL))]
#[case(NoliBridgeOutput, "feature", json!(Feature::ALL))]
#[case(NoliBridgeOutput, "role", json!(Role::ALL))]
fn an_enumeration_equals_the_rust_one(
    #[case] schema: Schema,
    #[case] name: &str,
    #[case] words: Value,
) {
    let document: Value = serde_json::from_str(schema.source()).unwrap();
    assert_eq!(document["$defs"][name]["enum"], words);
}

fn event() -> Value {
    json!({ "type": "event", "event": "agent.changed", "sessionId": "s", "agent": {
        "id": "A", "name": "task", "kind": "sub", "parentId": null, "state": "parked", "live": false,
        "streaming": false, "activity": null, "definition": null, "createdAt": 1, "lastActivity": 2,
    } })
}

fn refusal() -> Value {
    json!({ "type": "response", "id": 9, "ok": false, "error": {
        "code": "capability_unavailable", "message": "m", "capability": "agents.turn", "reason": "tool_missing",
    } })
}

fn listing() -> Value {
    let discovery = json!({ "status": "none", "reason": "no_root", "detail": "", "restored": [], "pending": [] });
    json!({ "type": "response", "id": "1", "ok": true, "result": { "agents": [], "discovery": discovery } })
}

fn capabilities() -> Value {
    let on = json!({ "available": true, "api": "public", "detail": "" });
    let all: Value = Capability::ALL
        .iter()
        .map(|name| (name.as_str(), on.clone()))
        .collect();
    json!({ "type": "event", "event": "capabilities.changed", "sessionId": "s", "capabilities": all })
}

#[rstest]
#[case::a_path_on_a_row(event(), "/agent", "sessionFile", Some(json!("/a.jsonl")))]
#[case::a_raw_host_state(event(), "/agent", "state", Some(json!("aborted")))]
#[case::a_row_without_a_null(event(), "/agent", "definition", None)]
#[case::a_plain_error_with_a_capability(refusal(), "/error", "code", Some(json!("parked")))]
#[case::unavailable_without_a_reason(refusal(), "/error", "reason", None)]
#[case::a_feature_as_a_capability(refusal(), "/error", "capability", Some(json!("agents.output")))]
#[case::an_error_that_is_ok(refusal(), "", "ok", Some(json!(true)))]
#[case::an_error_with_a_result(refusal(), "", "result", Some(json!({ "queued": true })))]
#[case::a_reason_of_another_status(listing(), "/result/discovery", "status", Some(json!("complete")))]
#[case::seven_capabilities(capabilities(), "/capabilities", "agents.turn", None)]
#[case::off_without_a_reason(capabilities(), "/capabilities/agents.turn", "available", Some(json!(false)))]
fn the_schema_rejects(
    #[case] mut frame: Value,
    #[case] place: &str,
    #[case] key: &str,
    #[case] value: Option<Value>,
) {
    NoliBridge.validate(&frame).unwrap();
    let object = frame.pointer_mut(place).unwrap().as_object_mut().unwrap();
    match value {
        Some(value) => object.insert(key.to_owned(), value),
        None => object.remove(key),
    };
    NoliBridge.validate(&frame).unwrap_err();
}

fn request<M: Method>(params: M) -> Value {
    json!({ "id": 1, "method": M::NAME, "sessionId": "s", "params": params })
}

#[rstest]
#[case(NoliBridge, request(method::GetCapabilities::default()))]
#[case(NoliBridge, request(method::ListDefinitions::default()))]
#[case(NoliBridge, request(method::ListAgents::default()))]
#[case(NoliBridge, request(method::ListAgents::persisted(true)))]
#[case(NoliBridge, request(method::Steer::new("A", "t")))]
#[case(NoliBridge, request(method::FollowUp::new("A", "t")))]
#[case(NoliBridge, request(method::Turn::new("A", "t").agent("task".into())))]
#[case(NoliBridge, request(method::Kill::new("A")))]
#[case(NoliBridgeOutput, request(method::GetFeatures::default()))]
#[case(NoliBridgeOutput, request(method::GetOutput::new("A").offset(1).limit(limits::PAGE_MESSAGES)))]
#[case(NoliBridgeOutput, request(method::GetUsage::new("A")))]
fn a_typed_request_belongs_to_one_schema(#[case] schema: Schema, #[case] frame: Value) {
    for candidate in [NoliBridge, NoliBridgeOutput] {
        assert_eq!(candidate.validate(&frame).is_ok(), candidate == schema);
    }
    NoliBridgeOutput.validate_as("anyFrame", &frame).unwrap();
}

#[test]
fn the_types_lose_nothing_of_a_frame() {
    fn again<T: Serialize + serde::de::DeserializeOwned>(value: &Value) -> Value {
        json!(T::deserialize(value).unwrap())
    }
    for mut frame in [event(), capabilities()] {
        let read = again::<Event>(&frame);
        frame.as_object_mut().unwrap().remove("type");
        assert_eq!(read, frame);
    }
    assert_eq!(again::<Refusal>(&refusal()["error"]), refusal()["error"]);
    assert_eq!(
        again::<method::AgentList>(&listing()["result"]),
        listing()["result"]
    );
}

#[test]
fn the_token_is_not_printed() {
    let init = Init {
        version: 1,
        token: Token::new("s3cret"),
        dir: "/b".into(),
        pid: 1,
        stale_inode: None,
    };
    assert!(!format!("{:#?}", FromHost::Init(init)).contains("s3cret"));
}
