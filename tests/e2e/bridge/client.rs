//! A client of the bridge's socket that validates every frame as it reads it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use ompkit_protocol::schema::{Schema, Violation};
use serde_json::{Value, json};

use crate::rpc::inbox::{Inbox, assert_holds};
use crate::support::DEADLINE;

pub(crate) const TOKEN: &str = "t0ken-that-must-not-leak";

/// The methods that protocol 1 does not have. Only their replies may depart from its schema.
const ADDED: [&str; 3] = ["features.get", "agents.output", "agents.usage"];

pub(crate) struct Client {
    pub(crate) frames: Inbox,
    pub(crate) socket: UnixStream,
    /// Sent with each request.
    pub(crate) session: Value,
    methods: HashMap<u64, String>,
}

impl Client {
    pub(crate) fn connect(path: &Path) -> Self {
        let socket = UnixStream::connect(path).unwrap();
        // macOS refuses these once the peer has closed, and then nothing can block.
        let _ = socket.set_read_timeout(Some(DEADLINE));
        let _ = socket.set_write_timeout(Some(DEADLINE));
        let mut lines = BufReader::new(socket.try_clone().unwrap()).lines();
        let read = move || match lines.next().transpose() {
            // A close with our bytes still unread arrives as a reset.
            Err(error) if error.kind() == ErrorKind::ConnectionReset => Ok(None),
            line => line.map_err(|error| error.to_string()),
        };
        Self {
            frames: Inbox::new(read, validate),
            socket,
            session: Value::Null,
            methods: HashMap::new(),
        }
    }

    #[track_caller]
    pub(crate) fn hello(&mut self) -> Value {
        let hello = self.ask("hello", json!({ "token": TOKEN }));
        self.session = hello["sessionId"].clone();
        hello
    }

    /// Writes raw bytes. The bridge may close before it has read them all.
    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.socket.write_all(bytes.as_ref());
    }

    /// Sends a request, and gives its id.
    pub(crate) fn send(&mut self, method: &str, params: Value) -> u64 {
        let id = self.methods.len() as u64 + 1;
        self.methods.insert(id, method.to_owned());
        let mut request = json!({ "id": id, "method": method, "params": params });
        if method != "hello" {
            request["sessionId"] = self.session.clone();
        }
        self.write(format!("{request}\n"));
        id
    }

    /// The reply to a request, checked against the result of its own method.
    #[track_caller]
    pub(crate) fn reply(&mut self, id: u64) -> Value {
        let reply = self.frames.wait(&json!({ "type": "response", "id": id }));
        validate_reply(&self.methods[&id], &reply).unwrap();
        reply
    }

    #[track_caller]
    pub(crate) fn result(&mut self, id: u64) -> Value {
        let mut reply = self.reply(id);
        assert_holds!(reply, { "ok": true });
        reply["result"].take()
    }

    #[track_caller]
    pub(crate) fn error(&mut self, id: u64) -> Value {
        let mut reply = self.reply(id);
        assert_holds!(reply, { "ok": false });
        reply["error"].take()
    }

    /// The result of a request that must succeed.
    #[track_caller]
    pub(crate) fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    /// The error of a request that must fail.
    #[track_caller]
    pub(crate) fn refusal(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.error(id)
    }

    /// The capabilities. The probe goes to the host and back, so afterwards the bridge knows all
    /// that the fake did before, and the events for it have been read.
    #[track_caller]
    pub(crate) fn sync(&mut self) -> Value {
        self.ask("capabilities.get", json!({}))["capabilities"].take()
    }

    /// The row with this id, or null, with no discovery.
    #[track_caller]
    pub(crate) fn row(&mut self, id: &str) -> Value {
        let listing = self.ask("agents.list", json!({ "persisted": false }));
        let mut rows = listing["agents"].as_array().unwrap().iter();
        rows.find(|row| row["id"] == id)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits for an `agent.changed` whose row holds `pattern`.
    #[track_caller]
    pub(crate) fn changed(&mut self, pattern: Value) -> Value {
        let pattern = json!({ "event": "agent.changed", "agent": pattern });
        self.frames.wait(&pattern)
    }

    /// Claims all events so far, and gives the rows of those about this child.
    #[track_caller]
    pub(crate) fn history(&mut self, id: &str) -> Value {
        self.sync();
        let rows = self.frames.take().into_iter();
        let rows = rows.map(|mut event| event["agent"].take());
        rows.filter(|row| row["id"] == id).collect()
    }
}

/// The schema of a method's request and reply.
pub(super) fn schema_of(method: &str) -> Schema {
    if ADDED.contains(&method) {
        Schema::NoliBridgeOutput
    } else {
        Schema::NoliBridge
    }
}

pub(super) fn validate_reply(method: &str, reply: &Value) -> Result<(), Violation> {
    let schema = schema_of(method);
    schema.validate_as("response", reply)?;
    match reply.get("result") {
        Some(result) => schema.validate_as(&format!("{method}.result"), result),
        None => Ok(()),
    }
}

fn validate(frame: &Value) {
    let verdict = match frame["type"].as_str() {
        Some("response") => Schema::NoliBridgeOutput.validate_as("anyFrame", frame),
        _ => Schema::NoliBridge.validate_as("event", frame),
    };
    verdict.unwrap_or_else(|violation| panic!("{:.600} {violation}", frame.to_string()));
    assert!(
        !frame.to_string().contains(TOKEN),
        "the token is in a frame"
    );
}
