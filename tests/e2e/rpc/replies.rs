//! Replies that the `[host]` table makes late, large, failing or stale.

use rstest::rstest;
use serde_json::{Value, json};

use super::inbox::assert_holds;
use super::omp::{self, Omp, column};
use crate::support::Scratch;

fn scripted(scratch: &Scratch, command: &str, keys: &str) -> Omp {
    let scenario = format!(
        "reply = [{{ text = 'Hi.' }}]\nhost.response = [{{ command = '{command}', {keys} }}]"
    );
    Omp::start(omp::command(scratch, &scenario).env("FAKE_OMP_VERSION", "18.3.4"))
}

fn responses(frames: Vec<Value>) -> Value {
    frames
        .into_iter()
        .filter(|it| it["type"] == "response")
        .collect()
}

#[rstest]
#[case::never("never = true", json!([]))]
#[case::twice("twice = true", json!([{ "id": "r1" }, { "id": "r1" }]))]
#[case::late_and_waited_for_at_the_end("delay_ms = 50", json!([{ "id": "r1", "success": true }]))]
#[case::stray("stray = true", json!([{ "id": "stray" }, { "command": "abort" }, { "id": "r1" }]))]
#[case::error("error = 'No', code = 'busy'", json!([{ "success": false, "error": "No", "code": "busy" }]))]
#[case::data("data.isStreaming = true", json!([{ "data": { "isStreaming": true, "messageCount": 0 } }]))]
#[case::padded("pad_bytes = 3", json!([{ "data": { "padding": "xxx" } }]))]
#[case::too_large("pad_bytes = 2_000_000", json!([{ "error": "RPC response exceeded the transport limit" }]))]
#[case::another_one("nth = 2, never = true", json!([{ "id": "r1", "success": true }]))]
fn a_reply_misbehaves(#[case] keys: &str, #[case] expected: Value) {
    let scratch = Scratch::new();
    let mut omp = scripted(&scratch, "get_state", keys);
    omp.send("get_state", json!({}));
    assert_holds!(responses(omp.finish().frames), expected);
}

#[test]
fn a_stale_reply_repeats_the_first() {
    let scratch = Scratch::new();
    let mut omp = scripted(&scratch, "get_state", "stale = true, nth = 2");
    let before = omp.state();
    omp.prompt("Go");
    assert_eq!(omp.state(), before);
    assert_holds!(omp.state(), { "messageCount": 2 });
}

#[test]
fn a_late_acknowledgement_follows_its_run() {
    let scratch = Scratch::new();
    let mut omp = scripted(&scratch, "prompt", "delay_ms = 1");
    let reply = omp.send("prompt", json!({ "message": "Go" }));
    let before = json!(omp.frames.through(&reply));
    assert!(
        column(&before, "/type").contains(&json!("agent_end")),
        "{before}"
    );
}

#[test]
fn a_prompt_that_fails_after_its_acknowledgement_has_a_result_and_no_run() {
    let scratch = Scratch::new();
    let mut omp = scripted(&scratch, "prompt", "then_error = 'No key'");
    omp.send("prompt", json!({ "message": "Go" }));
    assert_holds!([omp.event("response"), omp.event("response")], [{ "success": true }, { "error": "No key" }]);
    assert_holds!(omp.event("prompt_result"), { "status": "error", "agentInvoked": false });
    assert_holds!(omp.state(), { "messageCount": 0 });
}

#[test]
fn padding_past_the_limit_is_refused() {
    let scratch = Scratch::new();
    let end = scripted(&scratch, "abort", "pad_bytes = 300_000_000").ended();
    assert!(end.status.code() == Some(2) && end.stderr.contains("256 MiB"));
}
