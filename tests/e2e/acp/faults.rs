//! Each fault plays in ACP mode, or is refused.

use ompkit_harness::host::process::Exit;
use rstest::rstest;
use serde_json::json;

use super::{TestEditor, command};
use crate::rpc::inbox::assert_holds;
use crate::support::Scratch;

const ANSWER: &str = "reply = [{ text = ['結論：', '可\u{fffd}'], repeat = true }]";

fn with_fault(fault: &str) -> String {
    format!("{ANSWER}\n[fault]\n{fault}")
}

/// All that follows a prompt as raw text, and the exit.
async fn after_a_prompt(fault: &str, closes_stdin: bool) -> (String, Exit) {
    let scratch = Scratch::new();
    let mut client = TestEditor::start(&scratch, command(&scratch, &with_fault(fault)));
    client.send("session/new", json!({"cwd": client.cwd, "mcpServers": []}));
    while client.session.is_null() {
        let line = String::from_utf8(client.process.line().await.unwrap().unwrap()).unwrap();
        let id = line
            .split_once(r#""sessionId":""#)
            .map(|(_, rest)| &rest[..36]);
        client.session = id.into();
    }
    client.send_prompt("Go");
    if closes_stdin {
        client.process.close_stdin();
    }
    let output = client.process.finish().await;
    (
        String::from_utf8_lossy(&output.stdout).into(),
        output.exit.unwrap(),
    )
}

#[rstest]
#[cfg_attr(
    unix,
    case(
        "stop_after = 'message_end:assistant'\nsignal = 'KILL'",
        Exit::Signal(9),
        "可"
    )
)]
#[case("stop_after = 'agent_message_chunk'\nexit = 3", Exit::Code(3), "結論")]
#[case("stop_after = 'agent_end'", Exit::Code(0), "end_turn")]
#[case("cut_last_line = 'record'", Exit::Code(0), r#""id":1,"result""#)]
#[tokio::test]
async fn the_process_ends_by_itself_after_this_line(
    #[case] fault: &str,
    #[case] expected: Exit,
    #[case] in_last_line: &str,
) {
    let (stdout, exit) = after_a_prompt(fault, false).await;
    assert_eq!(exit, expected);
    assert!(
        stdout.lines().last().unwrap().contains(in_last_line),
        "{stdout}"
    );
    assert_eq!(stdout.ends_with('\n'), !fault.contains("cut"));
}

#[rstest]
#[case("noise = 'Loaded.'", "\nLoaded.\n{\"jsonrpc\":\"2.0\",\"id\":1,")]
#[case("glue = '>>'", ">>{\"jsonrpc\":\"2.0\",\"id\":1,")]
#[case("lone_surrogates = true\nwrite_bytes = 7", r#""可\ud83d""#)]
#[case("pad_bytes = 5", r#""padding":"xxxxx""#)]
#[case("full_updates = true", "結論：可")]
#[case(
    "send = [{ before = 'agent_end', frame = { method = 'later' } }]",
    "{\"method\":\"later\"}\n{\"jsonrpc\":\"2.0\",\"id\":1,"
)]
#[case("omit = ['agent_end']", "Z\"}}}\nEOF")]
#[tokio::test]
async fn the_bytes_are_damaged(#[case] fault: &str, #[case] expected: &str) {
    let (damaged, exit) = after_a_prompt(fault, true).await;
    assert_eq!(exit, Exit::Code(0));
    assert!((damaged.clone() + "EOF").contains(expected), "{damaged}");
    assert!(!(after_a_prompt("", true).await.0 + "EOF").contains(expected));
}

#[rstest]
#[case("[fault]\nstdin = 'late'", "`stdin`")]
#[case("[fault]\nearly_agent_end = true", "`early_agent_end`")]
#[case("[host]\nthrow = ['start']", "`throw`")]
#[case("[[host.response]]\ncommand = 'initialize'\nno_id = true", "`no_id`")]
#[tokio::test]
async fn what_cannot_play_is_refused_at_the_start(#[case] scenario: &str, #[case] name: &str) {
    let scratch = Scratch::new();
    let mut client = TestEditor::start(&scratch, command(&scratch, scenario));
    let (exit, stderr) = client.ended().await;
    assert!(exit == Exit::Code(2) && stderr.contains(name), "{stderr}");
}

#[rstest]
#[case("fresh", json!({"result": {}}))]
#[case("refused", json!({"error": {"code": -32603}}))]
#[tokio::test]
async fn a_load_brings_no_history(#[case] how: &str, #[case] expected: serde_json::Value) {
    let (scratch, scenario) = (Scratch::new(), with_fault(&format!("resume = '{how}'")));
    let mut first = TestEditor::open(&scratch, &scenario).await;
    first.prompt("Go").await;
    first.close().await;
    let mut second = TestEditor::start(&scratch, command(&scratch, &scenario));
    assert_holds!(second.load(&first.session).await, expected);
    assert_eq!(second.said(), "");
}

#[rstest]
#[case("error = 'No model selected.'", json!([{"error": {"data": {"details": "No model selected."}}}]), 1)]
#[case("never = true", json!([]), 2)]
#[case("twice = true", json!([{"result": {}}, {"result": {}}]), 2)]
#[case("data = { stopReason = 'refusal' }", json!([{"result": {"stopReason": "refusal"}}]), 2)]
#[case("pad_bytes = 2", json!([{"result": {"padding": "xx"}}]), 2)]
#[tokio::test]
async fn a_response_is_scripted(
    #[case] script: &str,
    #[case] expected: serde_json::Value,
    #[case] turns: usize,
) {
    let scenario =
        format!("{ANSWER}\n[[host.response]]\ncommand = 'session/prompt'\nnth = 2\n{script}");
    let scratch = Scratch::new();
    let mut client = TestEditor::open(&scratch, &scenario).await;
    assert_holds!(client.prompt("Go").await, {"result": {"stopReason": "end_turn"}});
    let id = client.send_prompt("Go on").id;
    assert_eq!(client.close().await.0, Exit::Code(0));
    let responses: Vec<_> = client
        .frames
        .iter()
        .filter(|frame| frame["id"] == id)
        .collect();
    assert_holds!(responses, expected);
    assert_eq!(
        client
            .updates(json!({"sessionUpdate": "usage_update"}))
            .len(),
        turns
    );
}

#[tokio::test]
async fn an_extra_frame_names_the_session() {
    let frame = "{ jsonrpc = '2.0', method = '_later', params.sessionId = '{sessionId}' }";
    let fault = format!("send = [{{ after = 'agent_message_chunk#2', frame = {frame} }}]");
    let (stdout, _) = after_a_prompt(&fault, true).await;
    let lines: Vec<&str> = stdout.lines().collect();
    let at = lines.iter().position(|it| it.contains("_later")).unwrap();
    let [chunk, extra] = [at - 1, at].map(|at| lines[at].parse::<serde_json::Value>().unwrap());
    assert_eq!(chunk["params"]["update"]["content"]["text"], "可\u{fffd}");
    assert_eq!(extra["params"]["sessionId"], chunk["params"]["sessionId"]);
}

#[tokio::test]
async fn the_handshake_can_be_slow() {
    let scratch = Scratch::new();
    let slow = "host.response = [{ command = 'initialize', delay_ms = 200 }]";
    let mut client = TestEditor::start(&scratch, command(&scratch, slow));
    let sent = std::time::Instant::now();
    let response = client.initialize(json!({})).await;
    assert_eq!(response["result"]["protocolVersion"], 1);
    assert!(sent.elapsed().as_millis() >= 200);
}
