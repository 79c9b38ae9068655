//! A bridge frame goes through the system's local transport and back. On Windows, where there is
//! no bridge yet, this shows whether a named pipe could carry it, also for a client in Bun.

#![cfg(feature = "validate")]

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use ompkit_protocol::bridge::limits;
use ompkit_protocol::lines::LineBuffer;
use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const DEADLINE: Duration = Duration::from_secs(60);

/// An address, and the first connection to it.
#[cfg(unix)]
fn listen(
    name: &str,
) -> (
    PathBuf,
    impl Future<Output = impl AsyncRead + AsyncWrite + use<>> + use<>,
) {
    // Under /tmp, because a socket's path must be short and macOS's TMPDIR is not.
    let dir = tempfile::tempdir_in("/tmp").unwrap();
    let path = dir.path().join(name);
    let listener = tokio::net::UnixListener::bind(&path).unwrap();
    let accepted = async move {
        let _dir = dir;
        listener.accept().await.unwrap().0
    };
    (path, accepted)
}

#[cfg(unix)]
async fn connect(address: PathBuf) -> impl AsyncRead + AsyncWrite {
    tokio::net::UnixStream::connect(address).await.unwrap()
}

#[cfg(windows)]
fn listen(
    name: &str,
) -> (
    PathBuf,
    impl Future<Output = impl AsyncRead + AsyncWrite + use<>> + use<>,
) {
    use tokio::net::windows::named_pipe::ServerOptions;

    let name = format!(r"\\.\pipe\ompkit-{name}-{}", std::process::id());
    let server = ServerOptions::new().create(&name).unwrap();
    let accepted = async move {
        server.connect().await.unwrap();
        server
    };
    (name.into(), accepted)
}

#[cfg(windows)]
async fn connect(address: PathBuf) -> impl AsyncRead + AsyncWrite {
    use tokio::net::windows::named_pipe::ClientOptions;

    ClientOptions::new().open(address).unwrap()
}

/// A request that is larger than a pipe's buffer.
fn large_frame() -> Value {
    let params = json!({ "agentId": "Alpha", "text": "止".repeat(80_000) });
    json!({ "id": 1, "method": "agents.steer", "sessionId": "s", "params": params })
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
    let sent = large_frame();
    let line = format!("{sent}\n");

    let (address, accepted) = listen("rust");
    let (client, server) = tokio::join!(connect(address), accepted);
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
    let back = tokio::time::timeout(DEADLINE, round_trip).await;
    let back = back.unwrap();

    Schema::NoliBridge.validate(&back).unwrap();
    assert_eq!(back, sent);
}

/// omp's extensions, and many clients of the bridge, run in Bun.
#[tokio::test]
#[ignore = "needs bun on PATH"]
async fn a_client_in_bun_sends_a_frame_and_reads_the_reply() {
    let (address, accepted) = listen("bun");
    let client = tokio::process::Command::new("bun")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transport.ts"))
        .arg(address)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("bun is on PATH");
    let error = json!({ "code": "internal", "message": "答".repeat(80_000) });
    let reply = json!({ "type": "response", "id": 1, "ok": false, "error": error });
    let serve = async {
        let (heard, mut replies) = tokio::io::split(accepted.await);
        let request = first_frame(heard).await;
        replies
            .write_all(format!("{reply}\n").as_bytes())
            .await
            .unwrap();
        // Closing a named pipe can discard what the client has yet to read.
        (request, replies)
    };
    let ended = async {
        let output = client.wait_with_output().await.unwrap();
        assert!(output.status.success(), "bun ended with {}", output.status);
        output.stdout
    };
    let both = tokio::time::timeout(DEADLINE, async { tokio::join!(serve, ended) }).await;
    let ((request, _open), printed) = both.unwrap();

    let read: Value = serde_json::from_slice(&printed).unwrap();
    for (got, sent) in [(request, large_frame()), (read, reply)] {
        Schema::NoliBridge.validate(&got).unwrap();
        assert_eq!(got, sent);
    }
}
