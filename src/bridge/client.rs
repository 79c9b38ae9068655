//! A typed client of the bridge.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use ompkit_protocol::bridge::method::{Hello, Method};
use ompkit_protocol::bridge::{ErrorCode, Event, PROTOCOL, Refusal, Token, limits, socket_name};
use ompkit_protocol::json;
use ompkit_protocol::lines::LineBuffer;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, broadcast, mpsc, oneshot};

/// Events kept for a caller that is not reading them. A switch sends one for each agent.
const EVENT_BACKLOG: usize = 16_384;
/// The longest frame that the client reads.
const REPLY_BYTES: usize = 256 << 20;

/// Why the bridge gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bridge said no.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing listens in the directory.
    #[error("no bridge listens in {}; start omp with the extension, as `ompkit launch` does", .0.display())]
    NoSocket(PathBuf),
    /// More than one omp listens in the directory. These are their process ids.
    #[error("several omp processes have a bridge there; choose one of the pids {0:?}")]
    SeveralSockets(Vec<u32>),
    /// The socket or its directory cannot be opened.
    #[error("cannot open {}", path.display())]
    Open {
        /// The socket or the directory.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The connection has ended. A request under way may have taken effect.
    #[error("the bridge closed the connection; omp may have exited")]
    Closed,
    /// So many events went unread that this many were dropped. Later ones still come.
    #[error("{0} events were missed; list the agents again")]
    Lagged(u64),
    /// The other side does not speak protocol 1.
    #[error("the bridge's answer is not understood: {0}")]
    Protocol(String),
}

/// The socket in `dir` of the omp with this process id, or else of the only omp that is running.
///
/// # Errors
///
/// [`Error::NoSocket`], [`Error::SeveralSockets`], or [`Error::Open`] if `dir` cannot be read.
pub fn find_socket(dir: impl AsRef<Path>, pid: Option<u32>) -> Result<PathBuf, Error> {
    let dir = dir.as_ref();
    let entries = dir.read_dir().map_err(|source| match source.kind() {
        io::ErrorKind::NotFound => Error::NoSocket(dir.to_owned()),
        _ => Error::Open {
            path: dir.to_owned(),
            source,
        },
    })?;
    let mut pids: Vec<u32> = entries
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()))
        .filter_map(|entry| {
            entry
                .file_name()
                .to_str()?
                .strip_prefix("omp-")?
                .strip_suffix(".sock")?
                .parse()
                .ok()
        })
        .filter(|found| pid.is_none_or(|pid| pid == *found))
        .collect();
    // A socket outlives its omp if the sidecar is killed with it.
    if pids.len() > 1 {
        pids.retain(|&pid| {
            std::os::unix::net::UnixStream::connect(dir.join(socket_name(pid))).is_ok()
        });
    }
    pids.sort_unstable();
    match pids[..] {
        [] => Err(Error::NoSocket(dir.to_owned())),
        [pid] => Ok(dir.join(socket_name(pid))),
        _ => Err(Error::SeveralSockets(pids)),
    }
}

/// One connection to the bridge, bound to the session that was current when it was made.
///
/// Requests may run side by side, and beside [`event`](Self::event). After `stale_session`, or an
/// event of another session, connect again. Dropping the client closes the connection.
#[derive(Debug)]
pub struct Client {
    connection: Connection,
    hello: Hello,
    events: Mutex<broadcast::Receiver<Box<Event>>>,
}

impl Client {
    /// Connects and says `hello`. It needs a tokio runtime.
    ///
    /// # Errors
    ///
    /// [`Error::Open`] if nothing listens, and [`Error::Refused`] for a wrong token.
    pub async fn connect(socket: impl AsRef<Path>, token: &Token) -> Result<Self, Error> {
        let path = socket.as_ref();
        let stream = UnixStream::connect(path)
            .await
            .map_err(|source| Error::Open {
                path: path.to_owned(),
                source,
            })?;
        let (requests, queue) = mpsc::unbounded_channel();
        let (announce, events) = broadcast::channel(EVENT_BACKLOG);
        tokio::spawn(pump(stream, queue, announce));
        let connection = Connection {
            requests,
            last_id: AtomicU64::new(0),
        };
        let hello: Hello = connection
            .call(json!({ "method": "hello", "params": { "token": token.expose() } }))
            .await?;
        if hello.protocol != PROTOCOL {
            return Err(Error::Protocol(format!(
                "it speaks protocol {}",
                hello.protocol
            )));
        }
        Ok(Self {
            connection,
            hello,
            events: Mutex::new(events),
        })
    }

    /// The session, omp's process id, and the capabilities as they were on connecting.
    pub fn hello(&self) -> &Hello {
        &self.hello
    }

    /// Sends one of the requests in [`method`](super::method). Dropping the future abandons the
    /// answer, not the request.
    ///
    /// # Errors
    ///
    /// [`Error::Refused`] with the bridge's error code, or [`Error::Closed`].
    pub async fn request<M: Method>(&self, params: &M) -> Result<M::Output, Error> {
        let params = serde_json::to_value(params).map_err(misread)?;
        self.connection
            .call(
                json!({ "method": M::NAME, "sessionId": self.hello.session_id, "params": params }),
            )
            .await
    }

    /// The next event since `hello`. It is safe to cancel.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`] after the last event, or [`Error::Lagged`].
    pub async fn event(&self) -> Result<Event, Error> {
        match self.events.lock().await.recv().await {
            Ok(event) => Ok(*event),
            Err(broadcast::error::RecvError::Lagged(missed)) => Err(Error::Lagged(missed)),
            Err(broadcast::error::RecvError::Closed) => Err(Error::Closed),
        }
    }
}

type Answer = oneshot::Sender<Result<Box<RawValue>, Error>>;

/// No `Debug`: the line may be `hello`.
struct Outgoing {
    id: u64,
    line: String,
    answer: Answer,
}

#[derive(Debug)]
struct Connection {
    requests: mpsc::UnboundedSender<Outgoing>,
    last_id: AtomicU64,
}

impl Connection {
    async fn call<T: DeserializeOwned>(&self, mut frame: Value) -> Result<T, Error> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        frame["id"] = id.into();
        let line = format!("{frame}\n");
        // The bridge would close the connection, and fail every other request with this one.
        if line.len() > limits::FRAME_BYTES {
            let message = format!(
                "the request is longer than the limit of {} bytes",
                limits::FRAME_BYTES
            );
            return Err(Refusal::new(ErrorCode::FrameTooLarge, message).into());
        }
        let (answer, answered) = oneshot::channel();
        self.requests
            .send(Outgoing { id, line, answer })
            .map_err(|_| Error::Closed)?;
        serde_json::from_str(answered.await.map_err(|_| Error::Closed)??.get()).map_err(misread)
    }
}

fn misread(error: impl ToString) -> Error {
    Error::Protocol(error.to_string())
}

#[derive(Deserialize)]
struct Incoming {
    id: Option<u64>,
    event: Option<String>,
    result: Option<Box<RawValue>>,
    error: Option<Refusal>,
}

/// Owns the socket. It reads whether or not anyone asks, since the bridge drops a slow client.
async fn pump(
    mut stream: UnixStream,
    mut queue: mpsc::UnboundedReceiver<Outgoing>,
    announce: broadcast::Sender<Box<Event>>,
) {
    let (mut reader, mut writer) = stream.split();
    let mut waiting: HashMap<u64, Answer> = HashMap::new();
    let mut lines = LineBuffer::new(REPLY_BYTES);
    let mut chunk = vec![0; 64 << 10];
    let mut unsent = Vec::new();
    // Why the connection ended, if the bridge said so or sent what cannot be read.
    let last_word: Result<Refusal, String> = 'open: loop {
        let count = tokio::select! {
            // A request is taken up before a refusal that came first is read.
            biased;
            request = queue.recv(), if unsent.is_empty() => {
                let Some(Outgoing { id, line, answer }) = request else { return };
                waiting.insert(id, answer);
                unsent = line.into_bytes();
                continue;
            }
            written = writer.write(&unsent), if !unsent.is_empty() => {
                // After a failed write there may still be a reason to read.
                unsent.drain(..written.unwrap_or(unsent.len()));
                continue;
            }
            read = reader.read(&mut chunk) => match read {
                Ok(count @ 1..) => count,
                _ => return,
            },
        };
        lines.push(&chunk[..count]);
        while let Some(line) = lines.next_line() {
            let frame = line.map_err(|error| error.to_string()).and_then(|line| {
                Ok((
                    line,
                    json::parse::<Incoming>(line).map_err(|error| error.to_string())?,
                ))
            });
            match frame {
                Err(cause) => break 'open Err(cause),
                // An event that a later bridge adds is passed over.
                Ok((line, Incoming { event: Some(_), .. })) => {
                    drop(json::parse(line).map(|event| announce.send(event).is_ok()))
                }
                Ok((
                    _,
                    Incoming {
                        id: None,
                        error: Some(refusal),
                        ..
                    },
                )) => break 'open Ok(refusal),
                Ok((
                    _,
                    Incoming {
                        id, result, error, ..
                    },
                )) => {
                    if let Some(answer) = id.and_then(|id| waiting.remove(&id)) {
                        let _ = answer.send(result.ok_or_else(|| {
                            error
                                .map_or_else(|| misread("a response has no result"), Error::Refused)
                        }));
                    }
                }
            }
        }
    };
    for answer in waiting.into_values() {
        let _ = answer.send(Err(last_word
            .clone()
            .map_or_else(Error::Protocol, Error::Refused)));
    }
}
