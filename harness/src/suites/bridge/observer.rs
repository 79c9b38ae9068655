//! The suites' use of the bridge's client: every wait has the case's deadline, and responses are observed.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use serde_json::{Value, json};

use crate::alarm::check::Context;
use crate::client::bridge::BridgeClient;
use crate::client::frame::{has, items, only};
use crate::client::{NoPass, Outcome, ensure, expect};

/// The fields of a row that are the same in every run, once the child has come to rest.
pub(super) const STEADY: &[&str] = &[
    "id",
    "name",
    "kind",
    "parentId",
    "state",
    "live",
    "streaming",
    "definition",
];

pub(super) struct Observer(BridgeClient);

/// A request whose response is still to be read.
pub(super) struct PendingRequest {
    id: u64,
    method: &'static str,
}

impl Deref for Observer {
    type Target = BridgeClient;

    fn deref(&self) -> &BridgeClient {
        &self.0
    }
}

impl DerefMut for Observer {
    fn deref_mut(&mut self) -> &mut BridgeClient {
        &mut self.0
    }
}

impl Observer {
    pub(super) async fn connect(cx: &Context, socket: &Path) -> Outcome<Self> {
        Ok(Self(BridgeClient::connect(socket, cx.deadline()).await?))
    }

    async fn read_on(&mut self, cx: &Context, what: &str) -> Outcome {
        self.deadline = cx.deadline();
        let read = self.0.read_on(what).await;
        self.account(cx).and(read)
    }

    /// Waits until the bridge closes the connection.
    pub(super) async fn closed(&mut self, cx: &Context) -> Outcome {
        self.deadline = cx.deadline();
        let late = |_| NoPass::failed("the bridge to close the connection", "the deadline");
        while self.read().await.map_err(late)? {}
        self.account(cx)
    }

    pub(super) async fn send(
        &mut self,
        cx: &Context,
        method: &'static str,
        params: Value,
    ) -> PendingRequest {
        self.deadline = cx.deadline();
        let id = self.0.send(method, params).await;
        PendingRequest { id, method }
    }

    async fn response(&mut self, cx: &Context, asked: &PendingRequest) -> Outcome<Value> {
        let what = format!("a response to {}", asked.method);
        loop {
            if let Some(response) = self.frames.iter().rfind(|frame| frame["id"] == asked.id) {
                return Ok(response.clone());
            }
            self.read_on(cx, &what).await?;
        }
    }

    /// The result of a request that must succeed.
    pub(super) async fn result(&mut self, cx: &Context, asked: &PendingRequest) -> Outcome<Value> {
        let mut response = self.response(cx, asked).await?;
        let method = asked.method;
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
        let asked = self.send(cx, method, params).await;
        self.result(cx, &asked).await
    }

    /// The error of a request that must be refused with `code`.
    pub(super) async fn refused(
        &mut self,
        cx: &Context,
        method: &'static str,
        params: Value,
        code: &str,
    ) -> Outcome<Value> {
        let asked = self.send(cx, method, params).await;
        let mut response = self.response(cx, &asked).await?;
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
