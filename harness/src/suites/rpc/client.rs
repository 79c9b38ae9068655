//! A client of the bridge's socket. It validates and counts every frame as it is read.

use std::path::Path;

use ompkit_protocol::json;
use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout_at;

use super::socket::{self, Socket};
use super::values::{expect, has, items, only};
use crate::alarm::check::{Context, NoPass, Outcome, ensure};

/// The methods beyond protocol 1, which have a schema of their own.
const ADDITIONS: [&str; 3] = ["features.get", "agents.output", "agents.usage"];

/// The fields of a row that are the same in every run, once the child has come to rest.
#[rustfmt::skip]
pub(super) const STEADY: &[&str] = &["id", "name", "kind", "parentId", "state", "live", "streaming", "definition"];

pub(super) struct Client {
    stream: BufReader<Socket>,
    /// The frame so far, kept here so that a read can be cancelled.
    line: Vec<u8>,
    /// The result of `hello`, or null before it.
    pub(super) hello: Value,
    /// All events so far.
    pub(super) events: Vec<Value>,
    /// Each request's method, by its id, and its response once that has come.
    requests: Vec<(&'static str, Option<Value>)>,
}

impl Client {
    pub(super) async fn connect(socket: &Path) -> Outcome<Self> {
        let stream = (socket::connect(socket).await)
            .map_err(|error| NoPass::failed("a socket that accepts a client", error))?;
        Ok(Self {
            stream: BufReader::new(stream),
            line: Vec::new(),
            hello: Value::Null,
            events: Vec::new(),
            requests: Vec::new(),
        })
    }

    /// The process at the other end.
    pub(super) fn peer(&self) -> Outcome<u32> {
        let pid = socket::peer(self.stream.get_ref())?;
        pid.ok_or_else(|| NoPass::skipped("this system does not name a socket's peer"))
    }

    /// Reads one frame. False once the bridge has closed the connection.
    async fn read(&mut self, cx: &Context, what: &str) -> Outcome<bool> {
        let read = self.stream.read_until(b'\n', &mut self.line);
        let read = timeout_at(cx.deadline(), read).await;
        let late = "the deadline (on a slow machine, raise --timeout)";
        let Ok(1..) = read.map_err(|_| NoPass::failed(what, late))? else {
            return Ok(false);
        };
        let line = std::mem::take(&mut self.line);
        cx.count("bridge frames", 1);
        let frame: Value = json::parse(&line)
            .map_err(|_| NoPass::failed("JSON on the socket", String::from_utf8_lossy(&line)))?;
        let invalid = |why| NoPass::failed("a valid frame", format!("{why}\nin {frame}"));
        if frame["type"] == "event" {
            (Schema::NoliBridge.validate_as("event", &frame)).map_err(invalid)?;
            self.events.push(frame);
            return Ok(true);
        }
        let asked = (frame["id"].as_u64()).and_then(|id| self.requests.get_mut(id as usize));
        let Some((method, response @ None)) = asked else {
            return Err(NoPass::failed("one response to each request", frame));
        };
        let schema = match ADDITIONS.contains(method) {
            true => Schema::NoliBridgeOutput,
            false => Schema::NoliBridge,
        };
        schema.validate_as("response", &frame).map_err(invalid)?;
        if let Some(result) = frame.get("result") {
            (schema.validate_as(&format!("{method}.result"), result)).map_err(invalid)?;
        }
        *response = Some(frame);
        Ok(true)
    }

    async fn read_on(&mut self, cx: &Context, what: &str) -> Outcome {
        ensure(self.read(cx, what).await?, what, "a closed connection")
    }

    /// Waits until the bridge closes the connection.
    pub(super) async fn closed(&mut self, cx: &Context) -> Outcome {
        while self.read(cx, "the bridge to close the connection").await? {}
        Ok(())
    }

    /// Sends a request, and gives the id by which to wait for its response.
    pub(super) async fn send(&mut self, method: &'static str, params: Value) -> usize {
        let id = self.requests.len();
        self.requests.push((method, None));
        let mut request = json!({"id": id, "method": method, "params": params});
        if let Some(session) = self.hello.get("sessionId") {
            request["sessionId"] = session.clone();
        }
        // If the connection is closed, the wait for the response says so.
        let _ = (self.stream.write_all(format!("{request}\n").as_bytes())).await;
        id
    }

    async fn response(&mut self, cx: &Context, id: usize) -> Outcome<Value> {
        let method = self.requests[id].0;
        loop {
            if let Some(response) = &self.requests[id].1 {
                return Ok(response.clone());
            }
            self.read_on(cx, &format!("a response to {method}")).await?;
        }
    }

    /// The result of a request that must succeed.
    pub(super) async fn result(&mut self, cx: &Context, id: usize) -> Outcome<Value> {
        let mut response = self.response(cx, id).await?;
        let method = self.requests[id].0;
        let succeeded = response["ok"] == true;
        ensure(succeeded, format!("{method} to succeed"), &response)?;
        // What these two hold depends on the instant, so their callers choose what to observe.
        if !matches!(method, "agents.list" | "agents.output") {
            cx.shape("bridge", method, &response);
        }
        Ok(response["result"].take())
    }

    pub(super) async fn call(
        &mut self,
        cx: &Context,
        method: &'static str,
        params: Value,
    ) -> Outcome<Value> {
        let id = self.send(method, params).await;
        self.result(cx, id).await
    }

    /// The error of a request that must be refused with `code`.
    pub(super) async fn refused(
        &mut self,
        cx: &Context,
        method: &'static str,
        params: Value,
        code: &str,
    ) -> Outcome<Value> {
        let id = self.send(method, params).await;
        let mut response = self.response(cx, id).await?;
        cx.shape("bridge", &format!("{method} refused"), &response);
        let what = format!("a response to {method}");
        expect(&what, &response, json!({"error": {"code": code}}))?;
        Ok(response["error"].take())
    }

    /// The rows of the children, with no discovery.
    pub(super) async fn children(&mut self, cx: &Context) -> Outcome<Vec<Value>> {
        let list = self.call(cx, "agents.list", json!({"persisted": false}));
        let list = list.await?;
        let rows = items(&list["agents"]).iter();
        Ok(rows.filter(|row| row["kind"] != "main").cloned().collect())
    }

    /// A child's row now, or null.
    pub(super) async fn row(&mut self, cx: &Context, id: &str) -> Outcome<Value> {
        let mut rows = self.children(cx).await?.into_iter();
        Ok(rows.find(|row| row["id"] == id).unwrap_or_default())
    }

    /// A child's row once it has `part`. Only an event makes it look again.
    pub(super) async fn row_once(&mut self, cx: &Context, id: &str, part: Value) -> Outcome<Value> {
        loop {
            let row = self.row(cx, id).await?;
            if has(&row, &part) {
                return Ok(row);
            }
            let what = format!("agent.changed for {id} with {part} (its row is {row})");
            self.read_on(cx, &what).await?;
        }
    }

    /// Requires an event, among those so far and those to come, that has `part`.
    pub(super) async fn event(&mut self, cx: &Context, part: Value) -> Outcome {
        while !self.events.iter().any(|event| has(event, &part)) {
            self.read_on(cx, &format!("an event with {part}")).await?;
        }
        Ok(())
    }
}

/// Observes the row of a child at rest, and requires `part` of it.
pub(super) fn expect_row(cx: &Context, row: &Value, part: Value) -> Outcome {
    cx.names("rows", [only(row, STEADY).to_string().replace('"', "")]);
    expect("a row", row, part)
}
