use std::time::Duration;

use rstest::rstest;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const LIMIT: Duration = Duration::from_secs(60);

/// Never reached, but it takes the streaming server.
const STREAMING: &str = "[[child]]\nname = 'Other'\nreply = [{ hold = 'x' }]";

async fn model(toml: &str, release: &str) -> (Model, Gates, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let gates = Gates::new(folder.path().into());
    let scenario = Scenario::parse("test", toml).unwrap();
    let model = Model::start(scenario, release, gates.clone()).await;
    (model.unwrap(), gates, folder)
}

fn turn(system: &str, tool: &str, prompt: &str) -> Value {
    json!({
        "tools": [{"function": {"name": tool}}],
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": [{"text": prompt}]}],
    })
}

async fn send(model: &Model, body: &Value) -> TcpStream {
    let address = model
        .url()
        .trim_start_matches("http://")
        .trim_end_matches("/v1");
    let mut socket = TcpStream::connect(address).await.unwrap();
    let body = body.to_string();
    let request = format!(
        "POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\nconnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    socket.write_all(request.as_bytes()).await.unwrap();
    socket
}

async fn rest(mut socket: TcpStream) -> io::Result<String> {
    let mut text = String::new();
    let read = tokio::time::timeout(LIMIT, socket.read_to_string(&mut text)).await?;
    read.map(|_| text)
}

async fn ask(model: &Model, body: Value) -> String {
    rest(send(model, &body).await).await.unwrap()
}

#[rstest]
#[tokio::test]
async fn each_asker_gets_its_own_replies(#[values("", STREAMING)] extra: &str) {
    let toml = format!(
        "reply = [{{ when = 'ping', text = 'pong' }}, {{ text = '結論' }}]\n\
         [[child]]\nname = 'Alpha'\nreply = [{{ text = 'from Alpha' }}]\n{extra}"
    );
    let (model, _, _folder) = model(&toml, "18.2.3").await;
    let title = json!({"messages": [{"role": "system", "content": "Answer in <title> tags."}]});
    for (request, expected) in [
        (title, "A title"),
        (json!({"tool_choice": "none"}), fake_omp::scenario::SUMMARY),
        (
            json!({"messages": [{"content": "<conversation>"}]}),
            fake_omp::scenario::SUMMARY,
        ),
        (turn("Your id is `Alpha-2`.", "yield", "go"), "from Alpha"),
        (turn("", "bash", "go"), "結論"),
        (turn("", "bash", "a ping"), "pong"),
        (turn("", "bash", "go"), "no reply left"),
    ] {
        let answer = ask(&model, request).await;
        assert!(answer.contains(expected), "{expected}: {answer}");
    }
    assert_eq!(model.requests().len(), 7);
}

#[rstest]
#[case(500, "18.2.3", 12)]
#[case(500, "17.3.5", 6)]
#[case(500, "17.0.1", 6)]
#[case(500, "19.0.0", 12)]
#[case(401, "18.2.3", 1)]
#[tokio::test]
async fn one_error_outlasts_the_hidden_retries(
    #[case] status: u16,
    #[case] release: &str,
    #[case] failures: usize,
    #[values("", STREAMING)] extra: &str,
) {
    let toml =
        format!("reply = [{{ error = {{ status = {status}, message = 'no' }} }}, {{}}]\n{extra}");
    let (model, _, _folder) = model(&toml, release).await;
    for _ in 0..failures {
        let answer = ask(&model, turn("", "bash", "go")).await;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status}")),
            "{answer}"
        );
        assert_eq!(answer.contains("retry-after: 0"), status == 500);
    }
    assert!(ask(&model, turn("", "bash", "go")).await.contains("[DONE]"));
}

#[tokio::test]
async fn a_held_reply_stops_before_its_call_until_it_is_released() {
    let toml = "reply = [{ text = 'first', hold = 'g', tool = { name = 'late' } }]";
    let (model, gates, _folder) = model(toml, "18.2.3").await;
    let mut socket = send(&model, &turn("", "bash", "go")).await;
    gates.held("g", LIMIT).await.unwrap();
    let mut head = [0; 4096];
    let read = socket.read(&mut head).await.unwrap();
    let head = String::from_utf8_lossy(&head[..read]);
    assert!(head.contains("first") && !head.contains("late"), "{head}");
    gates.release("g").unwrap();
    let tail = rest(socket).await.unwrap();
    assert!(
        tail.contains("late") && tail.ends_with("0\r\n\r\n"),
        "{tail}"
    );
}

#[tokio::test]
async fn a_cut_reply_never_finishes() {
    let toml = "reply = [{ text = 'part', cut = 'eof' }, { cut = 'reset' }]";
    let (model, _, _folder) = model(toml, "18.2.3").await;
    let ended = ask(&model, turn("", "bash", "go")).await;
    assert!(
        ended.contains("part") && !ended.contains("finish_reason"),
        "{ended}"
    );
    let reset = rest(send(&model, &turn("", "bash", "go")).await).await;
    assert_eq!(reset.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
}
