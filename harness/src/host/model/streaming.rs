//! As much HTTP/1.1 as it takes to stop in the middle of a reply. One request a connection.

use std::io;
use std::time::Duration;

use fake_omp::shared::scenario::Cut;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::api::Answer;
use super::{Headers, Shared};
use crate::host::gates::Gates;

const MAX_REQUEST_BYTES: u64 = 256 << 20;

/// How long a reset waits to see its text printed. Text mode and subagents never print it.
const ECHO_LIMIT: Duration = Duration::from_secs(15);

/// How long a reset waits where omp's output goes straight to its caller, and cannot be watched.
const READING_TIME: Duration = Duration::from_secs(2);

pub(super) async fn serve(listener: TcpListener, script: Shared, gates: Option<Gates>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        // A client that leaves in mid-reply has been aborted, which its own output will show.
        connections.spawn(exchange(socket, script.clone(), gates.clone()));
    }
}

async fn exchange(mut socket: TcpStream, script: Shared, gates: Option<Gates>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let answer = match post(&mut socket).await? {
        Some((path, headers, body)) => script.lock().answer(&path, headers, &body),
        None => Answer::not_found(),
    };
    let stdout = script.lock().stdout.clone();
    let printed = stdout.as_ref().map_or(0, |stdout| stdout.size());
    sleep(answer.delay).await;
    let retry_after = answer
        .retry_after
        .map(|wait| format!("retry-after: {wait}\r\n"));
    let start = format!(
        "HTTP/1.1 {} \r\ncontent-type: {}\r\n{}transfer-encoding: chunked\r\nconnection: close\r\n\r\n{}",
        answer.status,
        answer.content_type,
        retry_after.unwrap_or_default(),
        chunk(&answer.head),
    );
    socket.write_all(start.as_bytes()).await?;
    if let Some((name, gates)) = answer.hold.as_ref().zip(gates) {
        gates.pass(name).await?;
    }
    socket.write_all(chunk(&answer.tail).as_bytes()).await?;
    match answer.cut {
        Some(Cut::Hang) => socket.read(&mut [0]).await.map(drop),
        Some(Cut::Reset) => {
            // A broken connection discards what the client has not read, and omp retries a reply
            // that brought no text (18.2.3). So it must first have shown that it has the text.
            match (stdout, answer.last_delta) {
                (Some(mut stdout), Some(delta)) => {
                    let echo = format!(r#""delta":{}"#, serde_json::Value::from(delta));
                    let _ = timeout(ECHO_LIMIT, stdout.shows(printed, echo.as_bytes())).await;
                }
                (None, Some(_)) => sleep(READING_TIME).await,
                (_, None) => {}
            }
            socket.set_zero_linger()
        }
        _ => socket.write_all(b"0\r\n\r\n").await,
    }
}

/// The path, headers and body of a POST, or `None` for any other request.
async fn post(socket: &mut TcpStream) -> io::Result<Option<(String, Headers, Vec<u8>)>> {
    let mut lines = BufReader::new(socket.take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    let mut headers = Headers::new();
    while let Some((name, value)) = lines.next_line().await?.unwrap_or_default().split_once(':') {
        headers.insert(name.to_ascii_lowercase(), value.trim().into());
    }
    let length = headers.get("content-length").map_or(Ok(0), |it| it.parse());
    let length = length.map_err(io::Error::other)?;
    let mut body = Vec::new();
    lines
        .into_inner()
        .take(length)
        .read_to_end(&mut body)
        .await?;
    // A request that was aborted half way must not use up a reply.
    let whole = body.len() as u64 == length;
    let path = first
        .strip_prefix("POST ")
        .and_then(|rest| rest.split(' ').next());
    Ok(path
        .filter(|_| whole)
        .map(|path| (path.into(), headers, body)))
}

/// An empty chunk would end the body.
fn chunk(text: &str) -> String {
    match text.len() {
        0 => String::new(),
        length => format!("{length:x}\r\n{text}\r\n"),
    }
}
