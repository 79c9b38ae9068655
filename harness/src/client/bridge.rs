//! A client of the bridge's socket. It uses none of the bridge's own types.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use ompkit_protocol::schema::{Schema, Violation};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout_at};

use super::socket::{self, Socket};
use super::{Dialect, NoPass, Outcome, Peer, ensure, validate};

/// The methods beyond protocol 1, which have a schema of their own.
const ADDITIONS: [&str; 3] = ["features.get", "agents.output", "agents.usage"];

pub type BridgeClient = Peer<Bridge>;

pub struct Bridge {
    /// The result of `hello`, or null before it. Each request carries its `sessionId`.
    pub hello: Value,
    /// When every wait ends.
    pub deadline: Instant,
    /// The events so far.
    pub(crate) events: Vec<Value>,
    stream: BufReader<Socket>,
    /// The line so far, kept here so that a read can be cancelled.
    line: Vec<u8>,
    /// The method of each request that has had no response, by its id.
    waiting: BTreeMap<u64, String>,
    requests: u64,
    /// A response must be to a request in `waiting`.
    is_strict: bool,
}

impl Dialect for Bridge {
    const FRAMES: &str = "bridge frames";
    const SOURCE: &str = "the socket";

    async fn line(&mut self) -> Outcome<Option<Vec<u8>>> {
        let read = timeout_at(self.deadline, self.stream.read_until(b'\n', &mut self.line)).await;
        let read = read.map_err(|late| NoPass::failed("a line on the socket", late))?;
        // A close with our bytes still unread arrives as an error.
        let Ok(1..) = read else { return Ok(None) };
        self.line.pop_if(|last| *last == b'\n');
        Ok(Some(std::mem::take(&mut self.line)))
    }

    fn receive(&mut self, frame: &Value) -> Outcome {
        if frame["type"] == "event" {
            self.events.push(frame.clone());
            return validate(frame, Schema::NoliBridge.validate_as("event", frame));
        }
        match frame["id"].as_u64().and_then(|id| self.waiting.remove(&id)) {
            Some(method) => validate(frame, validate_response(&method, frame)),
            None => {
                ensure(!self.is_strict, "one response to each request", frame)?;
                let verdict = Schema::NoliBridgeOutput.validate_as("anyFrame", frame);
                validate(frame, verdict)
            }
        }
    }
}

impl BridgeClient {
    pub async fn connect(path: &Path, deadline: Instant) -> Outcome<Self> {
        let stream = socket::connect(path).await;
        let stream = stream.map_err(|why| NoPass::failed("a socket that accepts a client", why))?;
        Ok(Self::speaking(Bridge {
            hello: Value::Null,
            deadline,
            events: Vec::new(),
            stream: BufReader::new(stream),
            line: Vec::new(),
            waiting: BTreeMap::new(),
            requests: 0,
            is_strict: true,
        }))
    }
}

impl Bridge {
    /// Allows responses to no request of [`send`](Self::send), such as to raw bytes.
    pub fn allow_other_responses(&mut self) {
        self.is_strict = false;
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        timeout_at(self.deadline, self.stream.write_all(bytes)).await?
    }

    /// Sends a request, and gives its id.
    pub async fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.waiting.insert(self.requests, method.into());
        let mut request = json!({"id": self.requests, "method": method, "params": params});
        if let Some(session) = self.hello.get("sessionId").filter(|_| method != "hello") {
            request["sessionId"] = session.clone();
        }
        // If the connection is closed, the wait for the response says so.
        let _ = self.write(format!("{request}\n").as_bytes()).await;
        self.requests
    }

    /// The process at the other end.
    pub(crate) fn sidecar(&self) -> Outcome<u32> {
        let pid = socket::peer(self.stream.get_ref())?;
        pid.ok_or_else(|| NoPass::skipped("this system does not name a socket's peer"))
    }
}

/// The schema of a method's request and response.
pub fn schema_of(method: &str) -> Schema {
    if ADDITIONS.contains(&method) {
        Schema::NoliBridgeOutput
    } else {
        Schema::NoliBridge
    }
}

pub fn validate_response(method: &str, response: &Value) -> Result<(), Violation> {
    let schema = schema_of(method);
    schema.validate_as("response", response)?;
    match response.get("result") {
        Some(result) => schema.validate_as(&format!("{method}.result"), result),
        None => Ok(()),
    }
}
