//! Releases after 18.3.4 cannot be run here, so these tests send requests in their shape.

use std::path::Path;
use std::time::Duration;

use fake_omp::shared::scenario::{Api, SUMMARY};
use rstest::rstest;
use serde_json::json;
use tempfile::{TempDir, tempdir};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use Api::{
    AnthropicMessages as Anthropic, OpenaiCompletions as Completions, OpenaiResponses as Responses,
};

const LIMIT: Duration = Duration::from_secs(60);

/// Never reached, but it takes the streaming server.
const STREAMING: &str = "[[child]]\nname = 'Other'\nreply = [{ hold = 'x' }]";

struct Rig {
    model: Model,
    api: Api,
    gates: Gates,
    _folder: TempDir,
}

/// With a `home`, each conversation keeps its own place there.
async fn start(api: Api, toml: &str, hidden_retries: u32, home: Option<&Path>) -> Rig {
    let folder = tempdir().unwrap();
    let gates = Gates::new(folder.path().into());
    let scenario = Scenario::parse("test", &format!("api = '{}'\n{toml}", api.as_str())).unwrap();
    let error = scenario.replies.iter().find_map(|it| it.error.as_ref());
    let retries = error.map(|error| HiddenRetries::assuming(api, error, hidden_retries));
    let setup = Setup {
        models: scenario.models(),
        gates: Some(gates.clone()),
        home: home.unwrap_or(folder.path()).into(),
        positions: home.map(Positions::in_home),
        stage: None,
        driver: SharedDriver::default(),
        tell: Box::new(drop),
    };
    let model = Model::start(scenario, retries.unwrap_or_default(), setup).await;
    Rig {
        model: model.unwrap(),
        api,
        gates,
        _folder: folder,
    }
}

async fn rig(api: Api, toml: &str) -> Rig {
    start(api, toml, 0, None).await
}

/// A request as omp writes it. In `thread`, `=text` is the assistant's and `!id` a call with its result.
fn request(api: Api, system: &str, tools: &[&str], thread: &[&str]) -> Value {
    let tool = |spec: &&str| {
        let (name, parameter) = spec.split_once(':').unwrap_or((spec, "i"));
        let schema = json!({"properties": {parameter: {}}});
        match api {
            Completions => json!({"function": {"name": name, "parameters": schema}}),
            Anthropic => json!({"name": name, "input_schema": schema}),
            Responses => json!({"name": name, "parameters": schema}),
        }
    };
    let entry = |entry: &&str| match (entry.split_at(1), api) {
        (("=", text), _) => vec![json!({"role": "assistant", "content": text})],
        (("!", id), Completions) => vec![
            json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "bash"}}]}),
            json!({"role": "tool", "content": "a ping"}),
        ],
        (("!", id), Anthropic) => vec![
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "bash"}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "content": "a ping"}]}),
        ],
        (("!", id), Responses) => vec![
            json!({"type": "function_call", "call_id": id, "name": "bash"}),
            json!({"type": "function_call_output", "output": "a ping"}),
        ],
        _ => vec![json!({"role": "user", "content": [{"text": entry}]})],
    };
    let tools: Vec<_> = tools.iter().map(tool).collect();
    let mut thread: Vec<_> = thread.iter().flat_map(entry).collect();
    match api {
        Completions => {
            thread.insert(0, json!({"role": "system", "content": system}));
            json!({"model": "m1", "tools": tools, "messages": thread})
        }
        Anthropic => {
            json!({"model": "m1", "tools": tools, "system": [{"text": system}], "messages": thread})
        }
        Responses => {
            json!({"model": "m1", "tools": tools, "instructions": system, "input": thread})
        }
    }
}

impl Rig {
    async fn send_to(&self, model: usize, mut body: Value) -> TcpStream {
        let (model, url) = self.model.served().swap_remove(model);
        let (address, base) = url["http://".len()..].split_once('/').unwrap();
        let endpoint = match model.api {
            Completions => "chat/completions",
            Anthropic => "messages?beta=true",
            Responses => "responses",
        };
        body["model"] = model.id.into();
        let body = body.to_string();
        let request = format!(
            "POST /{base}/{endpoint} HTTP/1.1\r\nhost: x\r\nX-Key: k\r\nconnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_all(request.as_bytes()).await.unwrap();
        socket
    }

    async fn send(&self, thread: &[&str]) -> TcpStream {
        self.send_to(0, request(self.api, "", &["bash"], thread))
            .await
    }

    async fn ask(&self, thread: &[&str]) -> String {
        rest(self.send(thread).await).await.unwrap()
    }

    async fn ask_as(&self, system: &str, tools: &[&str], thread: &[&str]) -> String {
        let body = request(self.api, system, tools, thread);
        rest(self.send_to(0, body).await).await.unwrap()
    }
}

async fn rest(mut socket: TcpStream) -> io::Result<String> {
    let mut text = String::new();
    let read = tokio::time::timeout(LIMIT, socket.read_to_string(&mut text)).await?;
    read.map(|_| text)
}

#[track_caller]
fn holds(answer: String, expected: &str) {
    assert!(answer.contains(expected), "{expected}: {answer}");
}

#[rstest]
#[tokio::test]
async fn each_asker_gets_its_own_replies(
    #[values(Completions, Anthropic, Responses)] api: Api,
    #[values("", STREAMING)] extra: &str,
) {
    let toml = format!(
        "reply = [{{ when = 'ping', text = 'pong' }}, {{ when.system = 'critic', text = 'no' }}, {{ text = '結論' }}]\n\
         [[child]]\nname = 'Alpha'\nreply = [{{ text = 'from Alpha' }}]\n{extra}"
    );
    let rig = rig(api, &toml).await;
    holds(
        rig.ask_as("Answer in <title> tags.", &[], &["go"]).await,
        "A title",
    );
    holds(rig.ask_as("", &[], &["<conversation>"]).await, SUMMARY);
    let mut handoff = request(api, "", &["bash"], &["go"]);
    handoff["tool_choice"] = if api == Anthropic {
        json!({"type": "none"})
    } else {
        json!("none")
    };
    holds(rest(rig.send_to(0, handoff).await).await.unwrap(), SUMMARY);
    holds(
        rig.ask_as("Your id is `Alpha-2`.", &["yield"], &["go"])
            .await,
        "from Alpha",
    );
    // A tool's result is no prompt.
    holds(rig.ask(&["go", "!x"]).await, "結論");
    holds(rig.ask(&["a ping", "!x"]).await, "pong");
    holds(
        rig.ask_as("Your id is `critic`.", &["bash"], &["go"]).await,
        r#""no""#,
    );
    holds(rig.ask(&["go"]).await, "has run out of replies");
    assert_eq!(rig.model.requests().len(), 7);
    assert_eq!(rig.model.request_headers()[6]["x-key"], "k");
}

#[rstest]
#[tokio::test]
async fn a_child_without_yield_is_known_by_its_task_and_answers_in_text(
    #[values(Completions, Anthropic, Responses)] api: Api,
) {
    let toml = r#"
        [[reply]]
        tool = { name = "task", args = { context = "Demo.", tasks = [
            { name = "A", task = "Count." }, { name = "B", task = "Count." }, { name = "C", task = "Count. Twice." }] } }
        [[reply]]
        text = "parent"
        repeat = true
        [[child]]
        name = "A"
        reply = [{ tool = { name = "bash" } }, { tool = { name = "yield", args = { data = { n = 1 } } } }]
        [[child]]
        name = "B"
        reply = [{ tool = { name = "yield", args = { data = "from B" } } }]
        [[child]]
        name = "C"
        reply = [{ tool = { name = "yield", args = { error = "from C" } } }]
    "#;
    let rig = rig(api, toml).await;
    // The main agent's prompt holds every word of the assignment.
    let prompt = "Demo. Count.";
    holds(rig.ask(&[prompt]).await, "tasks");
    let child = async |thread: &[&str]| rig.ask_as("Context: Demo.", &["bash"], thread).await;
    holds(child(&["Do: Count. Twice."]).await, "from C");
    let id = api::call_id(api, 3, 0);
    holds(child(&["Do: Count."]).await, &id);
    holds(child(&["Do: Count."]).await, "from B");
    let result = child(&["Do: Count.", &format!("!{id}")]).await;
    assert!(
        !result.contains("yield") && !result.contains("tool_"),
        "{result}"
    );
    holds(result, r#"{\n  \"n\": 1\n}"#);
    holds(rig.ask(&[prompt]).await, "parent");
    holds(rig.ask(&["Count. Without the context."]).await, "parent");
}

#[rstest]
#[case::intents("yield:i", r#"{\"i\":\"Why\",\"data\":1}"#)]
#[case::no_intents("yield:data", r#""{\"data\":1}""#)]
#[case::nested("yield:result", r#"{\"result\":{\"data\":1}}"#)]
#[tokio::test]
async fn a_call_fits_the_tool_that_is_offered(#[case] tool: &str, #[case] arguments: &str) {
    let toml = "[[child]]\nname = '*'\nreply = [{ tool = { name = 'yield', args = { i = 'Why', data = 1 } } }]";
    let rig = rig(Completions, toml).await;
    holds(rig.ask_as("", &[tool], &["go"]).await, arguments);
}

#[rstest]
#[case(500, 11, 12)]
#[case(429, 3, 4)]
#[case(401, 3, 1)]
#[tokio::test]
async fn one_error_outlasts_the_hidden_retries(
    #[case] status: u16,
    #[case] measured: u32,
    #[case] failures: usize,
    #[values("", STREAMING)] extra: &str,
) {
    let toml =
        format!("reply = [{{ error = {{ status = {status}, message = 'no' }} }}, {{}}]\n{extra}");
    let rig = start(Completions, &toml, measured, None).await;
    for _ in 0..failures {
        let answer = rig.ask(&["go"]).await;
        assert_eq!(answer.contains("retry-after: 0"), status != 401);
        holds(answer, &format!("HTTP/1.1 {status}"));
    }
    holds(rig.ask(&["go"]).await, "[DONE]");
}

#[tokio::test]
async fn each_model_is_told_apart_and_answers_in_its_own_api() {
    let toml = r#"
        model = [{ name = "spare/m1", api = "anthropic-messages" }]
        reply = [
            { when.model = "spare/m1", text = "spare" },
            { when.model = "mock/m1", error = { status = 500, message = "no" } },
        ]"#;
    let rig = start(Completions, toml, 5, None).await;
    holds(rig.ask(&["go"]).await, "HTTP/1.1 500");
    let spare = rig
        .send_to(1, request(Anthropic, "", &["bash"], &["go"]))
        .await;
    holds(rest(spare).await.unwrap(), r#""text":"spare""#);
}

#[rstest]
#[case(Completions, &[r#""prompt_tokens":1150"#, r#""cached_tokens":1000"#, r#""finish_reason":"length""#])]
#[case(Anthropic, &[r#""input_tokens":100,"#, r#""signature":"sig""#, r#""stop_reason":"max_tokens""#])]
#[case(Responses, &[r#""input_tokens":1150"#, r#""encrypted_content":"sig""#, r#""phase":"commentary""#, "max_output_tokens"])]
#[tokio::test]
async fn each_api_carries_what_it_can(#[case] api: Api, #[case] expected: &[&str]) {
    let toml = r#"
        model = [{ name = "other/m2", api = "openai-responses" }]
        [[reply]]
        blocks = [{ thinking = "hm", signature = "sig" }, { text = "a", phase = "commentary" }]
        usage = { cache_read = 1000, cache_write = 50 }
        finish = "length""#;
    let answer = rig(api, toml).await.ask(&["go"]).await;
    expected.iter().for_each(|text| holds(answer.clone(), text));
}

#[rstest]
#[tokio::test]
async fn a_conversation_goes_on_in_another_process(
    #[values(Completions, Anthropic, Responses)] api: Api,
) {
    let toml = r#"reply = [
        { when = "fail", error = { status = 401, message = "bad key" } },
        { text = "one", tool = { name = "bash" } }, { text = "two" }, { text = "three" },
    ]"#;
    let home = tempdir().unwrap();
    let launch = async |toml: &str, thread: &[&str]| {
        start(api, toml, 0, Some(home.path()))
            .await
            .ask(thread)
            .await
    };
    let today = |day: &str| format!("<system-reminder>\nToday: {day}</system-reminder>");
    holds(launch(toml, &[&today("1"), "go"]).await, "\"one");
    holds(launch(toml, &[&today("1"), "go"]).await, "\"one");
    holds(
        launch(toml, &[&(today("2") + "\n\ngo"), "=one", "!x"]).await,
        "\"two",
    );
    holds(
        launch(toml, &["go", "=one", "!x", "=two", "more"]).await,
        "\"three",
    );
    holds(launch(toml, &["fail"]).await, "bad key");
    // The error is used up, though the thread does not show it. Its number is not given again.
    holds(
        launch(toml, &["fail", "again"]).await,
        &api::call_id(api, 2, 0),
    );
    let other = "reply = [{ text = 'unrelated' }, { text = 'changed' }]";
    holds(
        launch(other, &["go", "=one", "!x", "=two", "more"]).await,
        "unrelated",
    );
}

#[tokio::test]
async fn a_prompt_that_failed_is_no_part_of_the_next() {
    let toml = "reply = [{ when = 'bad', error = { status = 401, message = 'no' }, repeat = true }, { text = 'yes', repeat = true }]";
    let rig = rig(Completions, toml).await;
    holds(rig.ask(&["bad"]).await, "HTTP/1.1 401");
    holds(rig.ask(&["bad", "as bad"]).await, "HTTP/1.1 401");
    holds(rig.ask(&["bad", "as bad", "good"]).await, "yes");
    holds(rig.ask(&["bad", "as bad", "good", "!call"]).await, "yes");
    let later = ["bad", "as bad", "good", "=yes", "bad", "a reminder"];
    holds(rig.ask(&later).await, "HTTP/1.1 401");
}

#[tokio::test]
async fn a_prompt_whose_cut_answer_omp_has_dropped_is_no_part_of_the_next() {
    let toml = "reply = [{ when = 'long', text = 'cu', finish = 'length', repeat = true }, { text = 'yes' }]";
    let rig = rig(Completions, toml).await;
    holds(rig.ask(&["long"]).await, "length");
    holds(rig.ask(&["long", "=cu", "as long"]).await, "length");
    holds(rig.ask(&["long", "as long", "short"]).await, "yes");
}

#[tokio::test]
async fn a_prompt_that_a_resume_brings_back_without_omps_reminder_is_no_part_of_the_next() {
    let toml = "reply = [{ when = 'bad', error = { status = 401, message = 'no' }, repeat = true }, { text = 'yes' }]";
    let rig = rig(Completions, toml).await;
    holds(
        rig.ask(&["bad", "<system-injection>"]).await,
        "HTTP/1.1 401",
    );
    holds(rig.ask(&["bad", "good"]).await, "yes");
}

#[tokio::test]
async fn a_retry_whose_thread_was_rewritten_for_another_model_gets_the_next_reply() {
    let toml = "reply = [{ tool.name = 'bash' }, { error = { status = 401, message = 'no' } }, { text = 'yes' }]";
    let home = tempfile::tempdir().unwrap();
    let rig = start(Completions, toml, 0, Some(home.path())).await;
    holds(rig.ask(&["go"]).await, "bash");
    holds(rig.ask(&["go", "!call"]).await, "HTTP/1.1 401");
    holds(rig.ask(&["go", "=Its reasoning.", "!other"]).await, "yes");
}

#[tokio::test]
async fn a_retry_on_an_api_that_needs_no_word_between_two_answers_gets_the_next_reply() {
    let toml = "reply = [{ text = 'one' }, { error = { status = 401, message = 'no' } }, { text = 'yes' }]";
    let home = tempfile::tempdir().unwrap();
    let rig = start(Completions, toml, 0, Some(home.path())).await;
    holds(rig.ask(&["go"]).await, "one");
    holds(
        rig.ask(&["go", "Continue.", "=one", "more"]).await,
        "HTTP/1.1 401",
    );
    holds(
        rig.ask(&["go", "=Its reasoning.", "=one", "more"]).await,
        "yes",
    );
}

#[tokio::test]
async fn a_child_without_a_stated_id_is_not_taken_for_one_that_had_it() {
    let toml = r#"
        reply = [{ tool = { name = "task", args = { context = "Demo.", tasks = [{ name = "A", task = "Count." }, { name = "B", task = "Count." }] } } }]
        child = [{ name = "A", reply = [{ text = "from A" }] }, { name = "B", reply = [{ text = "from B" }] }]
    "#;
    let rig = rig(Completions, toml).await;
    holds(rig.ask(&["go"]).await, "tasks");
    let child = async |system| rig.ask_as(system, &["yield"], &["Do: Count."]).await;
    holds(child("Demo. Your id is `A`.").await, "from A");
    holds(child("Demo.").await, "from B");
}

#[tokio::test]
async fn a_thread_that_has_lost_omps_reminder_keeps_its_place() {
    let toml =
        "reply = [{ text = '' }, { error = { status = 404, message = 'no' } }, { text = 'yes' }]";
    let rig = rig(Completions, toml).await;
    holds(rig.ask(&["go"]).await, "[DONE]");
    holds(rig.ask(&["go", "<system-injection>"]).await, "HTTP/1.1 404");
    holds(rig.ask(&["go", "again"]).await, "yes");
}

#[tokio::test]
async fn an_empty_reply_does_not_bring_a_failed_prompt_back() {
    let toml = "reply = [{ when = 'bad', error = { status = 401, message = 'no' }, repeat = true }, { text = ' ' }, { text = 'yes' }]";
    let rig = rig(Completions, toml).await;
    holds(rig.ask(&["bad"]).await, "HTTP/1.1 401");
    holds(rig.ask(&["bad", "good"]).await, "[DONE]");
    holds(rig.ask(&["bad", "good", "<system-injection>"]).await, "yes");
}

#[tokio::test]
async fn a_compacted_conversation_keeps_its_place() {
    let home = tempdir().unwrap();
    let toml = "reply = [{ text = 'one' }, { text = 'two' }]";
    let rig = start(Completions, toml, 0, Some(home.path())).await;
    holds(rig.ask(&["go"]).await, "\"one");
    holds(
        rig.ask_as("", &[], &["<conversation>go one"]).await,
        SUMMARY,
    );
    holds(rig.ask(&[&format!("Earlier: {SUMMARY}")]).await, "\"two");
    holds(rig.ask(&["a new session"]).await, "\"one");
}

#[tokio::test]
async fn only_a_launch_that_asks_is_counted() {
    let home = tempdir().unwrap();
    let toml = "reply = [{ when.launch = 2, text = 'second' }, { text = 'other' }]";
    let launch = async || start(Completions, toml, 0, Some(home.path())).await;
    drop(launch().await);
    for expected in ["other", "second", "other"] {
        holds(launch().await.ask(&["go"]).await, expected);
    }
}

#[tokio::test]
async fn a_later_scenario_that_streams_is_sent_to_the_server_that_can() {
    let rig = rig(Completions, "").await;
    let scenario = Scenario::parse("later", STREAMING).unwrap();
    rig.model.replace(scenario, HiddenRetries::default());
    let location = format!("location: http://{}/v1/chat", rig.model.addresses()[1]);
    holds(rig.ask(&["go"]).await, &location);
}

#[rstest]
#[tokio::test]
async fn a_held_reply_stops_before_its_call_until_it_is_released(
    #[values(Completions, Anthropic, Responses)] api: Api,
) {
    let rig = rig(
        api,
        "reply = [{ text = 'first', hold = 'g', tool = { name = 'late' } }]",
    )
    .await;
    let mut socket = rig.send(&["go"]).await;
    rig.gates.held("g", LIMIT).await.unwrap();
    let mut head = [0; 4096];
    let read = socket.read(&mut head).await.unwrap();
    let head = String::from_utf8_lossy(&head[..read]);
    assert!(head.contains("first") && !head.contains("late"), "{head}");
    rig.gates.release("g").unwrap();
    let tail = rest(socket).await.unwrap();
    assert!(
        tail.contains("late") && tail.ends_with("0\r\n\r\n"),
        "{tail}"
    );
}

#[cfg(unix)]
#[rstest]
#[case(Completions, "finish_reason")]
#[case(Anthropic, "content_block_stop")]
#[case(Responses, "output_item.done")]
#[tokio::test]
async fn a_cut_reply_never_finishes(#[case] api: Api, #[case] end: &str) {
    let rig = rig(
        api,
        "reply = [{ text = 'part', cut = 'eof' }, { cut = 'reset' }]",
    )
    .await;
    let ended = rig.ask(&["go"]).await;
    assert!(
        ended.contains("\"part\"") && !ended.contains(end),
        "{ended}"
    );
    let reset = rest(rig.send(&["go"]).await).await;
    assert_eq!(reset.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
}

#[rstest]
#[case::a_probe(&[], &["Think of a number."], json!({}))]
#[case::a_probe_of_tools(&["probe"], &["Call it."], json!({}))]
#[case::a_classifier_of_the_prompt(&[], &["go"], json!({}))]
#[case::a_cache_warmer(&["bash"], &["go"], json!({"max_tokens": 1}))]
#[case::a_count_of_tokens(&["bash"], &["go"], json!({"stream": false}))]
#[case::a_title(&["bash"], &["go", "Give this conversation a title."], json!({}))]
#[case::a_side_turn(&["bash"], &["go", "<system-reminder>Ephemeral side-channel turn", "Recap."], json!({}))]
#[tokio::test]
async fn a_side_request_takes_no_reply_and_trips_no_gate(
    #[case] tools: &[&str],
    #[case] thread: &[&str],
    #[case] fields: Value,
    #[values(Completions, Anthropic, Responses)] api: Api,
) {
    let rig = rig(api, "reply = [{ text = 'first', hold = 'gate' }]").await;
    let mut aside = request(api, "Instructions.", tools, thread);
    aside
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    holds(rest(rig.send_to(0, aside).await).await.unwrap(), "OK");
    assert_eq!(rig.model.request_counts(), (0, 1));
    rig.gates.release("gate").unwrap();
    // Without tools, a turn is known by how omp opens its thread.
    let turn = ["<system-reminder>Today</system-reminder>", "go"];
    holds(rig.ask_as("Be brief.", &[], &turn).await, "first");
}
