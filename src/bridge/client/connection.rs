//! The client's socket: it matches responses to requests, and keeps events until they are read.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use ompkit_protocol::bridge::{ErrorCode, Event, Refusal, limits};
use ompkit_protocol::json;
use ompkit_protocol::lines::LineBuffer;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, broadcast, mpsc, oneshot};

use super::{Error, misread};

/// Events kept for a caller that is not reading them. A switch sends one for each agent.
const EVENT_BACKLOG: usize = 16_384;
/// The longest frame that the client reads.
const REPLY_BYTES: usize = 256 << 20;

type Answer = Result<Box<RawValue>, Error>;

/// No `Debug`: the line may be `hello`.
struct Outgoing {
    id: u64,
    line: String,
    answer: oneshot::Sender<Answer>,
}

#[derive(Debug)]
pub(super) struct Connection {
    requests: mpsc::UnboundedSender<Outgoing>,
    last_id: AtomicU64,
    pub(super) events: Mutex<broadcast::Receiver<Box<Event>>>,
}

impl Connection {
    /// Sends the first request, and gives its result.
    pub(super) async fn open<T: DeserializeOwned>(
        stream: UnixStream,
        first: Value,
    ) -> Result<(Self, T), Error> {
        let (requests, queue) = mpsc::unbounded_channel();
        let (announce, events) = broadcast::channel(EVENT_BACKLOG);
        let connection = Self {
            requests,
            last_id: AtomicU64::new(0),
            events: Mutex::new(events),
        };
        // Queued before anything is read, so that it gets a refusal that the bridge sent unasked.
        let answered = connection.send(first)?;
        tokio::spawn(pump(stream, queue, announce));
        Ok((connection, result(answered).await?))
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, frame: Value) -> Result<T, Error> {
        result(self.send(frame)?).await
    }

    fn send(&self, mut frame: Value) -> Result<oneshot::Receiver<Answer>, Error> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        frame["id"] = id.into();
        let line = frame.to_string();
        // The bridge would close the connection, and fail every other request with this one.
        if line.len() > limits::FRAME_BYTES {
            let message = format!(
                "the request is longer than the limit of {} bytes",
                limits::FRAME_BYTES
            );
            return Err(Refusal::new(ErrorCode::FrameTooLarge, message).into());
        }
        let (line, (answer, answered)) = (line + "\n", oneshot::channel());
        self.requests
            .send(Outgoing { id, line, answer })
            .map_err(|_| Error::Closed)?;
        Ok(answered)
    }
}

async fn result<T: DeserializeOwned>(answered: oneshot::Receiver<Answer>) -> Result<T, Error> {
    serde_json::from_str(answered.await.map_err(|_| Error::Closed)??.get()).map_err(misread)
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
    let mut waiting: HashMap<u64, oneshot::Sender<Answer>> = HashMap::new();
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
