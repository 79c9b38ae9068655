//! The harness's client of the bridge's socket, with assertions.

use std::path::Path;

use ompkit_harness::client::bridge::{Bridge, BridgeClient};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::rpc::inbox::{Inbox, assert_holds, block_on};
use crate::support::DEADLINE;

pub(crate) const TOKEN: &str = "t0ken-that-must-not-leak";

pub(crate) struct Caller {
    pub(crate) frames: Inbox<Bridge>,
    /// Sent with each request.
    pub(crate) session: Value,
}

impl Caller {
    pub(crate) fn connect(path: &Path) -> Self {
        let client = block_on(BridgeClient::connect(path, Instant::now() + DEADLINE));
        let mut frames = Inbox::new(client.unwrap());
        frames.peer.allow_other_responses();
        frames.secret = Some(TOKEN);
        Self {
            frames,
            session: Value::Null,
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
        let _ = block_on(self.frames.peer.write(bytes.as_ref()));
    }

    /// Sends a request, and gives its id.
    pub(crate) fn send(&mut self, method: &str, params: Value) -> u64 {
        self.frames.peer.hello = json!({ "sessionId": self.session });
        block_on(self.frames.peer.send(method, params))
    }

    #[track_caller]
    pub(crate) fn reply(&mut self, id: u64) -> Value {
        self.frames.wait(&json!({ "type": "response", "id": id }))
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
