//! The driver in RPC mode.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::events::Seen;
use super::omp::Omp;
use super::{Answer, has, require, text};

/// The next frame, put together if it comes in chunks.
fn frame(omp: &mut Omp) -> Answer<Option<Value>> {
    let mut joined = Vec::new();
    while let Some(frame) = omp.frame(None)? {
        if frame["type"] != "rpc_chunk" {
            return Ok(Some(frame));
        }
        BASE64_STANDARD
            .decode_vec(text(&frame["data"]), &mut joined)
            .unwrap();
        if frame["index"].as_u64().map(|index| index + 1) == frame["count"].as_u64() {
            return Ok(ompkit_protocol::json::parse(&joined).ok());
        }
    }
    require(false, "answers-at-eof", "omp has gone").map(|()| None)
}

pub(super) fn turn(prompt: &str) -> Answer {
    let mut omp = Omp::start(&["--mode", "rpc"], &[])?;
    if !has("protocol-1") {
        omp.send_frame(json!({"id": "n", "type": "negotiate_protocol", "protocolVersion": 2}));
    }
    while has("awaits-ids") && frame(&mut omp)?.is_some_and(|it| it["id"] != "n") {}
    omp.send_frame(json!({"id": "p", "type": "prompt", "message": prompt}));
    if has("closes-stdin") {
        omp.close_stdin();
    }
    let (mut seen, mut responses, mut has_run) = (Seen::default(), 0, false);
    let mut output = String::from("The command has run.");
    while let Some(frame) = frame(&mut omp)? {
        let is_dialog = ["select", "confirm", "input", "editor"].contains(&text(&frame["method"]));
        let is_over = match text(&frame["type"]) {
            "response" if frame["id"] == "p" || has("ignores-ids") => {
                responses += 1;
                if responses > 1 && has("one-response") {
                    continue;
                }
                require(
                    frame["success"] == true,
                    "ignores-failure",
                    text(&frame["error"]),
                )?;
                frame["data"]["agentInvoked"] == false && !has("always-awaits-run")
            }
            "prompt_result" => {
                let waits_on = ["always-awaits-run", "one-response", "ignores-failure"].map(has);
                has("first-result") || (frame["agentInvoked"] != true && !waits_on.contains(&true))
            }
            "extension_ui_request" if is_dialog => {
                if has("leaves-at-dialog") {
                    return Err("a dialog".into());
                } else if !has("ignores-dialogs")
                    && !has(&format!("ignores-{}", text(&frame["method"])))
                {
                    let id = &frame["id"];
                    omp.send_frame(
                        json!({"type": "extension_ui_response", "id": id, "cancelled": true}),
                    );
                }
                false
            }
            "subagent_event" if has("unwraps-events") => {
                frame["payload"]["event"]["type"] == "agent_end"
            }
            "command_output" => {
                output = text(&frame["text"]).into();
                false
            }
            _ if responses == 0 && has("drops-early-events") => false,
            kind => {
                seen.observe(&frame)?;
                has_run |= kind == "agent_start";
                // Before 18.3.4 a compaction, and no terminal `agent_end`, follows a `length` stop.
                let is_last = frame["isTerminal"] == true || seen.stop == "length";
                kind == "agent_end" && (is_last || has("first-agent-end"))
            }
        };
        if is_over {
            break;
        }
    }
    omp.finish()?;
    if has_run { seen.answer() } else { Ok(output) }
}
