//! As much HTTP/1.1 as it takes to stop in the middle of a reply. One request a connection.

use std::io;
use std::time::Duration;

use fake_omp::scenario::Cut;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Shared;
use crate::sandbox::Gates;

const MAX_REQUEST_BYTES: u64 = 256 << 20;

/// How long a reset waits to see its text printed. Text mode and subagents never print it.
const ECHO_LIMIT: Duration = Duration::from_secs(15);

pub(super) async fn serve(listener: TcpListener, script: Shared, gates: Gates) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        // A client that leaves in mid-reply has been aborted, which its own output will show.
        connections.spawn(exchange(socket, script.clone(), gates.clone()));
    }
}

async fn exchange(mut socket: TcpStream, script: Shared, gates: Gates) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let Some(body) = request(&mut socket).await? else {
        let not_found = "HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
        return socket.write_all(not_found.as_bytes()).await;
    };
    let answer = script.lock().answer(&body);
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
    if let Some(name) = &answer.hold {
        gates.pass(name).await?;
    }
    socket.write_all(chunk(&answer.tail).as_bytes()).await?;
    match answer.cut {
        Some(Cut::Hang) => socket.read(&mut [0]).await.map(drop),
        Some(Cut::Reset) => {
            // A broken connection discards what the client has not read, and omp retries a reply
            // that brought no text (18.2.3). So it must first have shown that it has the text.
            if let Some((mut stdout, delta)) = stdout.zip(answer.last_delta) {
                let echo = format!(r#""delta":{}"#, serde_json::Value::from(delta));
                let _ = timeout(ECHO_LIMIT, stdout.shows(printed, echo.as_bytes())).await;
            }
            socket.set_zero_linger()
        }
        _ => socket.write_all(b"0\r\n\r\n").await,
    }
}

/// The body of a request for a completion, or `None` for any other request.
async fn request(socket: &mut TcpStream) -> io::Result<Option<Vec<u8>>> {
    let mut lines = BufReader::new(socket.take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    let mut length = 0;
    while let Some(header) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        if let Some(value) = header.to_ascii_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    let mut body = Vec::new();
    lines
        .into_inner()
        .take(length)
        .read_to_end(&mut body)
        .await?;
    // A request that was aborted half way must not use up a reply.
    let whole = body.len() as u64 == length;
    Ok((whole && first.starts_with("POST /v1/chat/completions ")).then_some(body))
}

/// An empty chunk would end the body.
fn chunk(text: &str) -> String {
    match text.len() {
        0 => String::new(),
        length => format!("{length:x}\r\n{text}\r\n"),
    }
}
