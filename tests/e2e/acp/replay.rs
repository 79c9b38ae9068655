//! Recordings of ACP mode: what is saved, how it is given back, and how it is cut down.

use std::fs;
use std::path::Path;

use ompkit_harness::host::process::Exit;
use rstest::rstest;
use serde_json::{Value, json};

use super::{PERMISSION, TestEditor, chosen};
use crate::rpc::inbox::assert_holds;
use crate::support::{OMPKIT, Scratch, repo};

/// Real omp 18.3.4 in `/tmp/project`, with a client that lent its files and a terminal.
const REAL: &str = "tests/fixtures/acp/editor";

/// Its ids, its folder and its terminal are not those of [`REAL`].
fn replaying(scratch: &Scratch, source: impl AsRef<Path>) -> TestEditor {
    let mut command = scratch.command("omp");
    command.arg("acp").env("FAKE_OMP_REPLAY", source.as_ref());
    let mut client = TestEditor::start(scratch, command);
    client.next_id = 100;
    client.answers = editor();
    client
}

fn editor() -> Value {
    json!({
        PERMISSION: chosen("allow_once"),
        "fs/write_text_file": {"result": {}},
        "terminal/create": {"result": {"terminalId": "mine"}},
        "terminal/wait_for_exit": {"result": {"exitCode": 0}},
        "terminal/output": {"result": {"output": "hi\n", "truncated": false}},
        "terminal/release": {"result": {}},
    })
}

async fn begin(client: &mut TestEditor) {
    let capabilities = json!({"fs": {"writeTextFile": true}, "terminal": true});
    client.initialize(capabilities).await;
    client.new_session().await;
}

/// The fake under `ompkit record`, into `work/FOLDER`.
fn recording(scratch: &Scratch, folder: &str, options: &[&str], scenario: &str) -> TestEditor {
    let mut command = scratch.command(OMPKIT);
    command.args(["record", "-o", folder]).args(options);
    command.args(["--", "omp", "acp"]);
    command.env("FAKE_OMP_WORKSPACE", scratch.path("work"));
    command.env("FAKE_OMP_SCENARIO", scratch.write("test.toml", scenario));
    let mut client = TestEditor::start(scratch, command);
    client.answers = editor();
    client
}

async fn converse(mut client: TestEditor, prompt: &str) -> TestEditor {
    begin(&mut client).await;
    assert_holds!(client.prompt(prompt).await, {"result": {"stopReason": "end_turn"}});
    assert_eq!(client.close().await.0, Exit::Code(0));
    client
}

#[rstest]
#[case::whole(&["recording.jsonl", "stdin.jsonl", "stdout.jsonl"], "copy", true)]
#[case::without_times(&["stdin.jsonl", "stdout.jsonl"], "copy", true)]
#[case::bare(&["stdout.jsonl"], "copy/stdout.jsonl", false)]
#[tokio::test]
async fn real_omp_is_given_back_with_the_callers_names(
    #[case] files: &[&str],
    #[case] source: &str,
    #[case] knows_the_client: bool,
) {
    let scratch = Scratch::new();
    for file in files {
        scratch.write(
            &format!("copy/{file}"),
            fs::read(repo(REAL).join(file)).unwrap(),
        );
    }
    let client = converse(replaying(&scratch, scratch.path(source)), "Do it").await;
    assert_eq!(client.said(), "Looking.結論：マージ可。");
    let (folder, terminal) = if knows_the_client {
        (client.cwd.clone(), "mine")
    } else {
        ("/tmp/project".into(), "terminal-1")
    };
    assert_eq!(
        client.column("/params/path"),
        [format!("{}/b.txt", folder.display())]
    );
    assert_eq!(client.column("/params/cwd"), [json!(folder)]);
    assert_eq!(client.column("/params/terminalId"), [terminal; 3]);
    assert_eq!(client.process.stderr().text(), "");
}

#[rstest]
#[case::for_a_request(None, json!({"result": {"protocolVersion": 1}}))]
#[case::for_an_answer(Some(PERMISSION), json!({"params": {"update": {"kind": "execute"}}}))]
#[tokio::test]
async fn nothing_is_printed_while_it_waits(#[case] unanswered: Option<&str>, #[case] last: Value) {
    let scratch = Scratch::new();
    let mut client = replaying(&scratch, repo(REAL));
    if let Some(method) = unanswered {
        client.answers.as_object_mut().unwrap().remove(method);
        begin(&mut client).await;
        client.send_prompt("Do it");
        client.frame(json!({"method": method})).await;
    } else {
        client.initialize(json!({})).await;
    }
    let (exit, stderr) = client.close().await;
    assert!(
        exit == Exit::Code(2) && stderr.contains("but stdin ended"),
        "{stderr}"
    );
    // omp announces a call while its question is on the way, or just after the answer.
    let last_frame = client.frames.last().unwrap();
    if last_frame["method"] != PERMISSION {
        assert_holds!(last_frame, last);
    }
}

#[tokio::test]
async fn another_request_is_a_mismatch_that_its_sender_hears_of() {
    let scratch = Scratch::new();
    let mut client = replaying(&scratch, repo(REAL));
    client.write(json!({"method": "_mine/hello"}));
    client.initialize(json!({})).await;
    let response = client.call("session/list", json!({})).await;
    let details = response["error"]["data"]["details"].as_str().unwrap();
    assert!(
        details.contains("message 2 of") && details.contains("session/new"),
        "{details}"
    );
    assert_eq!(client.ended().await.0, Exit::Code(2));
}

#[tokio::test]
async fn a_command_that_the_caller_forbids_is_never_asked_of_it() {
    let scratch = Scratch::new();
    let mut client = replaying(&scratch, repo(REAL));
    client.answers[PERMISSION] = chosen("reject_once");
    begin(&mut client).await;
    client.send_prompt("Do it");
    let (exit, stderr) = client.ended().await;
    assert!(
        exit == Exit::Code(2) && stderr.contains("reject_once"),
        "{stderr}"
    );
    assert!(!client.column("/method").contains(&json!("terminal/create")));
}

#[cfg(unix)]
#[tokio::test]
async fn a_cancelled_turn_waits_for_its_cancel() {
    async fn cancel_a_turn(mut client: TestEditor, cancels: bool) -> (Exit, Vec<Value>) {
        begin(&mut client).await;
        let id = client.send_prompt("Go");
        client
            .frame(json!({"params": {"update": {"content": {}}}}))
            .await;
        if cancels {
            client.write(
                json!({"method": "session/cancel", "params": {"sessionId": client.session}}),
            );
            client.response(id).await;
        }
        (client.close().await.0, client.column("/result/stopReason"))
    }
    let (scratch, cancelled) = (Scratch::new(), (Exit::Code(0), vec![json!("cancelled")]));
    let recorder = recording(
        &scratch,
        "rec",
        &[],
        "reply = [{ text = 'So', cut = 'hang' }]",
    );
    assert_eq!(cancel_a_turn(recorder, true).await, cancelled);
    assert_eq!(
        cancel_a_turn(replaying(&scratch, "rec"), true).await,
        cancelled
    );
    assert_eq!(
        cancel_a_turn(replaying(&scratch, "rec"), false).await,
        (Exit::Code(2), vec![])
    );
}

#[cfg(unix)]
#[tokio::test]
async fn in_a_folder_the_prompt_finds_its_call() {
    let scratch = Scratch::new();
    for word in ["one", "two", "three"] {
        let scenario = format!("reply = [{{ text = 'Said {word}.' }}]");
        converse(
            recording(&scratch, &format!("calls/{word}"), &[], &scenario),
            word,
        )
        .await;
    }
    for word in ["two", "one", "three", "two"] {
        let mut client = replaying(&scratch, "calls");
        client.cwd = "/somewhere/else".into();
        assert_eq!(converse(client, word).await.said(), format!("Said {word}."));
    }
}

#[cfg(unix)]
#[rstest]
#[case::secrets(&[], "The key is *")]
#[case::prose(&["--mask-prose"], "xxx xxx xx *")]
#[tokio::test]
async fn a_secret_is_masked_across_chunks_and_the_rest_still_replays(
    #[case] options: &[&str],
    #[case] beginning: &str,
) {
    let scenario = r#"reply = [
        { tool = { name = "bash", args = { command = "DB_PASSWORD=hunter2hunter2 make" } } },
        { text = ["The key is sk-", "ant-api03-Zq81Wv7K", "p0Lm4Xc9Rt2Yb6Nd."] },
    ]"#;
    let scratch = Scratch::new();
    converse(
        recording(&scratch, "rec", options, scenario),
        "Use\nAPI_TOKEN=correct4horse",
    )
    .await;
    let read = |name| fs::read_to_string(scratch.path("work/rec").join(name)).unwrap();
    let saved = read("stdin.jsonl") + &read("stdout.jsonl");
    for secret in ["hunter2", "correct4horse", "Zq81", "Rt2Yb6Nd"] {
        assert!(!saved.contains(secret), "{secret} in {saved}");
    }
    let shown = converse(replaying(&scratch, "rec"), "Use it").await.said();
    assert!(
        shown.starts_with(beginning) && shown.contains("********"),
        "{shown}"
    );
}

/// A turn in which the client writes `content` and runs `command`.
#[cfg(unix)]
fn lending(content: &str, command: &str) -> String {
    format!(
        "reply = [
            {{ tool = {{ name = 'write', args = {{ path = 'b.txt', content = '{content}' }} }} }},
            {{ tool = {{ name = 'bash', args = {{ command = '{command}' }}, run = true }} }},
            {{ text = 'Done.' }},
        ]"
    )
}

#[cfg(unix)]
#[rstest]
#[case::by_default(&[], ["beta", "make"], true)]
#[case::prose(&["--mask-prose"], ["beta", "make"], true)]
#[case::secrets(&["--keep-tool-output"], ["DB_PASSWORD=a", "DB_PASSWORD=hunter2 make"], true)]
#[case::stars_of_its_own(&["--keep-tool-output"], ["/*** beta ***/", "ls *"], false)]
#[tokio::test]
async fn a_client_is_never_asked_to_write_or_run_masked_text(
    #[case] options: &[&str],
    #[case] texts: [&str; 2],
    #[case] are_masked: bool,
) {
    let (scratch, [content, command]) = (Scratch::new(), texts);
    converse(
        recording(&scratch, "rec", options, &lending(content, command)),
        "Go",
    )
    .await;
    let client = converse(replaying(&scratch, "rec"), "Go").await;
    let asked = (
        client.column("/params/content"),
        client.column("/params/args"),
    );
    if are_masked {
        assert_eq!(asked, (vec![], vec![json!(["masked"])]));
        assert_eq!(client.column("/params/command"), ["echo"]);
        assert_eq!(
            client
                .process
                .stderr()
                .text()
                .matches("holds masked text")
                .count(),
            2
        );
    } else {
        assert_eq!(
            asked,
            (vec![json!(content)], vec![json!(["-l", "-c", command])])
        );
    }
}

#[rstest]
#[case::secret(r#""content":"beta\n"}}"#, r#""content":"****\n"}}"#)]
#[case::prose(
    r#""path":"/tmp/project/b.txt","content""#,
    r#""path":"xxxxxxxxxxxxxxxxxx","content""#
)]
#[tokio::test]
async fn masked_text_is_told_in_a_stream_that_has_no_index(#[case] was: &str, #[case] is: &str) {
    let scratch = Scratch::new();
    let stream = fs::read_to_string(repo(REAL).join("stdout.jsonl")).unwrap();
    let source = scratch.write("pasted.jsonl", stream.replace(was, is));
    let client = converse(replaying(&scratch, source), "Do it").await;
    assert!(
        !client
            .column("/method")
            .contains(&json!("fs/write_text_file"))
    );
    assert_eq!(
        client.column("/params/args"),
        [json!(["-l", "-c", "echo hi"])]
    );
}

/// `ompkit run --replay SOURCE -- omp acp`.
fn replaying_as_a_run(scratch: &Scratch, source: impl AsRef<Path>) -> TestEditor {
    let mut command = scratch.command(OMPKIT);
    command.args(["run", "--replay"]).arg(source.as_ref());
    command.args(["--", "omp", "acp"]);
    let mut client = TestEditor::start(scratch, command);
    client.answers = editor();
    client
}

#[rstest]
#[tokio::test]
async fn a_run_refuses_another_prompt(#[values("Delete it", "")] prompt: &str) {
    let scratch = Scratch::new();
    let mut client = replaying_as_a_run(&scratch, repo(REAL));
    client.answers["terminal/output"]["result"]["output"] = "h".into();
    converse(client, "Do it").await;
    let mut client = replaying_as_a_run(&scratch, repo(REAL));
    begin(&mut client).await;
    let response = client.prompt(prompt).await;
    let details = response["error"]["data"]["details"].as_str().unwrap();
    assert!(details.contains("in message 3"), "{details}");
    assert_eq!(
        (client.ended().await.0, client.said()),
        (Exit::Code(2), String::new())
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_run_refuses_to_go_on_without_a_write_that_is_masked() {
    let scratch = Scratch::new();
    converse(
        recording(&scratch, "rec", &[], &lending("beta", "make")),
        "Go",
    )
    .await;
    let mut client = replaying_as_a_run(&scratch, "rec");
    begin(&mut client).await;
    client.send_prompt("Go");
    let (exit, stderr) = client.ended().await;
    assert!(
        exit == Exit::Code(2) && stderr.contains("--keep-tool-output"),
        "{stderr}"
    );
    assert_eq!(client.column("/params/content"), [Value::Null; 0]);
}

/// It crashes on any call of the kind `edit`, which comes before the turn's other calls.
const DRIVER: &str = r#"coproc omp acp
exec 3<&"${COPROC[0]}" 4>&"${COPROC[1]}"
ask() {
    echo "{\"jsonrpc\":\"2.0\",\"id\":\"$1\",\"method\":\"$1\",\"params\":{}}" >&4
    while read -r line <&3; do
        case $line in
            *'"kind":"edit"'*) echo 'error: an unknown kind' >&2; exit 1 ;;
            *"\"id\":\"$1\""*) return ;;
            *'"id":'*) exit 0 ;;
        esac
    done
    exit 0
}
trap '' PIPE
ask initialize; ask session/new; ask session/prompt"#;

#[cfg(unix)]
#[test]
fn shrink_keeps_the_line_that_matters_and_the_responses_before_it() {
    let scratch = Scratch::new();
    let driver = scratch.write("driver", DRIVER);
    let mut shrink = scratch.run(OMPKIT);
    shrink.arg("shrink").arg(repo(REAL));
    shrink.args(["-o", "min", "--match", "unknown kind", "--", "bash"]);
    shrink.arg(driver).assert().success();
    let left = fs::read_to_string(scratch.path("work/min/stdout.jsonl")).unwrap();
    let frames: Vec<_> = left
        .lines()
        .map(|line| line.parse::<Value>().unwrap())
        .collect();
    assert_holds!(frames, [{"result": {}}, {"result": {}}, {"params": {"update": {"kind": "edit"}}}]);
}
