//! What a client adds to the conversation or takes out: images, `bash`, `compact` and `handoff`.

use rstest::rstest;
use serde_json::{Value, json};

use super::inbox::assert_holds;
use super::omp::{Omp, column, text};
use crate::support::Scratch;

const SCENARIO: &str = r#"settings.keep_recent_tokens = 10
reply = [{ text = "Noted, and there is <nothing> more to say.", repeat = true }]
bash = [
    { command = "touch ran; exit 3", result = "é\nb", exit_code = 3 },
    { command = "sleep 600", takes_ms = 600_000 },
]"#;

fn roles(omp: &mut Omp) -> Vec<Value> {
    column(&omp.ask("get_messages", json!({}))["messages"], "/role")
}

#[rstest]
fn an_image_follows_the_text_and_a_notice(#[values("prompt", "steer", "follow_up")] command: &str) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, SCENARIO);
    // A follow-up needs something to follow.
    omp.prompt("Hi");
    let image = json!({ "type": "image", "data": "aGk=", "mimeType": "image/png" });
    omp.ask(command, json!({ "message": "Look", "images": [image] }));
    let messages = omp.event("agent_end")["messages"].take();
    assert_holds!(messages[0], { "customType": "image-attachment-description" });
    let prompt = messages
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["role"] == "user");
    assert_holds!(prompt, { "content": [{ "text": "Look" }, image] });
}

#[test]
fn bash_gives_the_scenarios_result_and_runs_nothing() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, SCENARIO);
    let result = omp.ask("bash", json!({ "command": "touch ran; exit 3" }));
    assert_holds!(result, { "output": "é\nb", "exitCode": 3, "totalLines": 2, "totalBytes": 4 });
    assert_eq!(roles(&mut omp), ["bashExecution"]);
    assert!(!scratch.path("work/ran").exists());
}

#[test]
fn other_commands_overtake_bash_and_one_aborts_it() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, SCENARIO);
    let slow = omp.send("bash", json!({ "command": "sleep 600" }));
    assert_holds!(omp.state(), { "messageCount": 0 });
    omp.ask("abort_bash", json!({}));
    assert_holds!(omp.frames.wait(&slow), { "data": { "cancelled": true } });
}

#[rstest]
#[case("compact", "Nothing to compact", "soft")]
#[case("handoff", "Nothing to hand off", "handoff")]
fn a_summary_takes_the_place_of_older_messages(
    #[case] command: &str,
    #[case] too_soon: &str,
    #[case] method: &str,
) {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, SCENARIO);
    assert!(text(&omp.reply(command, json!({}))["error"]).starts_with(too_soon));
    omp.prompt("One");
    omp.prompt("Two");
    omp.ask(command, json!({}));
    assert_holds!(omp.reply(command, json!({})), { "success": false });
    omp.prompt("Three");
    assert_eq!(
        roles(&mut omp),
        ["compactionSummary", "assistant", "user", "assistant"]
    );
    assert_holds!(omp.state(), { "messageCount": 4 });
    let first = omp.ask("get_messages_page", json!({ "limit": 2 }));
    assert_holds!(first["messages"], [{ "method": method }, {}]);
    let rest = omp.ask(
        "get_messages_page",
        json!({ "cursor": first["nextCursor"] }),
    );
    assert_eq!(column(&rest["messages"], "/role"), ["user", "assistant"]);
}

#[test]
fn an_exported_page_keeps_text_as_text() {
    let scratch = Scratch::new();
    let mut omp = Omp::open(&scratch, SCENARIO);
    omp.prompt("Go");
    let path = text(&omp.ask("export_html", json!({}))["path"]);
    let page = std::fs::read_to_string(scratch.path("work").join(path)).unwrap();
    assert!(page.contains("&lt;nothing>"), "{page}");
}
