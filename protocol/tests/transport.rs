//! A bridge frame goes through the system's local transport and back. On Windows, where there is
//! no bridge yet, this shows whether a named pipe could carry it.

#![cfg(feature = "validate")]

use std::time::Duration;

use ompkit_protocol::bridge::limits;
use ompkit_protocol::lines::LineBuffer;
use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

#[cfg(unix)]
async fn pair() -> (impl AsyncRead + AsyncWrite, impl AsyncRead + AsyncWrite) {
    tokio::net::UnixStream::pair().unwrap()
}

#[cfg(windows)]
async fn pair() -> (impl AsyncRead + AsyncWrite, impl AsyncRead + AsyncWrite) {
    use tokio::net::windows::named_pipe::{ClientOptions, ServerOptions};

    let name = format!(r"\\.\pipe\ompkit-transport-{}", std::process::id());
    let server = ServerOptions::new().create(&name).unwrap();
    let client = ClientOptions::new().open(&name).unwrap();
    server.connect().await.unwrap();
    (server, client)
}

async fn first_frame(mut from: impl AsyncRead + Unpin) -> Value {
    let mut lines = LineBuffer::new(limits::FRAME_BYTES);
    // Not a multiple of three, so that reads end inside characters.
    let mut chunk = [0; 1000];
    loop {
        let read = from.read(&mut chunk).await.unwrap();
        assert_ne!(read, 0, "closed before a whole frame");
        lines.push(&chunk[..read]);
        if let Some(line) = lines.next_line() {
            return serde_json::from_slice(line.unwrap()).unwrap();
        }
    }
}

#[tokio::test]
async fn a_frame_larger_than_the_pipe_comes_back_whole() {
    let params = json!({ "agentId": "Alpha", "text": "止".repeat(80_000) });
    let sent = json!({ "id": 1, "method": "agents.steer", "sessionId": "s", "params": params });
    let line = format!("{sent}\n");

    let (server, client) = pair().await;
    let (mut heard, mut echo) = tokio::io::split(server);
    let (replies, mut requests) = tokio::io::split(client);
    let round_trip = async {
        tokio::select! {
            (written, frame) = async {
                tokio::join!(requests.write_all(line.as_bytes()), first_frame(replies))
            } => written.map(|()| frame).unwrap(),
            ended = tokio::io::copy(&mut heard, &mut echo) => panic!("the echo ended: {ended:?}"),
        }
    };
    let back = tokio::time::timeout(Duration::from_secs(60), round_trip).await;
    let back = back.unwrap();

    Schema::NoliBridge.validate(&back).unwrap();
    assert_eq!(back, sent);
}
