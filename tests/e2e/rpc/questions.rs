//! What the fake asks of its client: approval and host tools.

use rstest::rstest;
use serde_json::{Value, json};

use super::inbox::assert_holds;
use super::omp::{self, Omp};
use crate::support::Scratch;

const GUARDED: &str = r#"settings.approval_mode = "always-ask"
reply = [{ tool = { name = "bash", args = { command = "echo hi" }, result = "hi\n" } }, { text = "Done." }]"#;

/// An omp whose model makes one call, with the client's tool `tab`.
fn calling(scratch: &Scratch, name: &str, args: &str) -> Omp {
    let call = format!("{{ name = '{name}', args = {{ {args} }} }}");
    let mut omp = Omp::open(
        scratch,
        &format!("reply = [{{ tool = {call} }}, {{ text = 'Done.' }}]"),
    );
    let tab = json!({ "name": "tab", "description": "Opens one", "parameters": {} });
    omp.ask("set_host_tools", json!({ "tools": [tab] }));
    omp.ask("prompt", json!({ "message": "Go" }));
    omp
}

fn answer(omp: &mut Omp, kind: &str, question: &Value, mut fields: Value) {
    fields["type"] = kind.into();
    fields["id"] = question["id"].clone();
    omp.write(fields.to_string());
}

#[track_caller]
fn assert_ends_with(omp: &mut Omp, start: &str, failed: bool) {
    let end = omp.event("tool_execution_end");
    let said = omp::text(&end["result"]["content"][0]["text"]);
    assert!(said.starts_with(start) && end["isError"] == failed, "{end}");
    omp.event("agent_end");
}

fn said(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

#[test]
fn an_abort_waits_for_the_answer_to_the_dialog() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, GUARDED);
    omp.ask("prompt", json!({ "message": "Go" }));
    let dialog = omp.frames.wait(&json!({ "method": "select" }));
    let abort = omp.send("abort", json!({}));
    omp.release("unused");
    assert!(omp.frames.take().iter().all(|it| it["command"] != "abort"));
    answer(
        &mut omp,
        "extension_ui_response",
        &dialog,
        json!({ "value": "Approve" }),
    );
    omp.frames.wait(&abort);
    assert_ends_with(&mut omp, "Command aborted", true);
}

#[rstest]
#[case::result(json!({ "result": said("Opened.") }), "Opened.", false)]
#[case::error(json!({ "result": said(" No. "), "isError": true }), "No.", true)]
#[case::odd_block(json!({ "result": { "content": [1] } }), "Tool returned an invalid result", true)]
fn the_client_carries_out_its_tool(
    #[case] fields: Value,
    #[case] start: &str,
    #[case] failed: bool,
) {
    let scratch = Scratch::new();
    let mut omp = calling(&scratch, "tab", "i = 'Opening', title = '語'");
    let call = omp
        .frames
        .through(&json!({ "type": "host_tool_call" }))
        .pop()
        .unwrap();
    assert_eq!(call["arguments"], json!({ "title": "語" }));
    assert_holds!(omp.event("tool_execution_start"), { "toolCallId": call["toolCallId"] });
    answer(
        &mut omp,
        "host_tool_update",
        &call,
        json!({ "partialResult": said("Half") }),
    );
    assert_holds!(omp.event("tool_execution_update"), { "partialResult": said("Half") });
    answer(
        &mut omp,
        "host_tool_result",
        &call,
        json!({ "result": "Opened." }),
    );
    assert_holds!(omp.event("response"), { "error": "Unknown command: host_tool_result" });
    answer(&mut omp, "host_tool_result", &call, fields);
    assert_ends_with(&mut omp, start, failed);
}
