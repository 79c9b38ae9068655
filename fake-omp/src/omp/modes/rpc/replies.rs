//! Sends each reply, with whatever the scenario's `[host]` table says is wrong with it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::watch;

use super::client::RpcClient;
use super::frame::{CommandResult, DONE, Response};
use super::request::Address;
use crate::omp::engine::start;
use crate::omp::modes::scripts::{Counts, overlay};

use crate::shared::host_script::Response as Script;
use crate::shared::json::{Json, Object};

pub(super) struct Replies {
    client: Rc<RpcClient>,
    counts: Counts,
    /// The first `data` of each type of command whose replies go stale.
    first: RefCell<HashMap<String, Json>>,
    /// The replies that are kept back, each with how many others must go first.
    late: RefCell<Vec<(Response, u32)>>,
    /// Has a receiver for each reply that only time keeps back.
    pending: watch::Sender<()>,
}

impl Replies {
    pub(super) fn new(client: &Rc<RpcClient>) -> Rc<Self> {
        Rc::new(Self {
            client: Rc::clone(client),
            counts: Counts::default(),
            first: RefCell::default(),
            late: RefCell::default(),
            pending: watch::Sender::new(()),
        })
    }

    /// Counts a command, and gives the first script that is for it.
    pub(super) fn script(&self, kind: &str) -> Option<Rc<Script>> {
        let host = self.client.world.host.borrow();
        self.counts.script(&host, kind).map(Rc::new)
    }

    pub(super) fn send(self: &Rc<Self>, to: &Address, answer: CommandResult) {
        let data = answer.as_ref().ok();
        let first = data.and_then(|data| self.first_data(to, data));
        let Some(script) = to.script.clone() else {
            return self.deliver(Response::new(to, answer), 0);
        };
        let answer =
            answer.map(|data| altered(&script, first.filter(|_| script.stale).unwrap_or(data)));
        let mut response = Response::new(to, answer);
        if script.no_id {
            response.id = Json::Undefined;
        }
        if script.stray {
            self.send_strays();
        }
        let (replies, pending) = (Rc::clone(self), self.pending());
        start(async move {
            replies.client.world.clock.wait(script.delay_ms).await;
            drop(pending);
            if let Some(gate) = &script.hold {
                // A gate that cannot be used has been complained of.
                let _ = replies.client.world.pass_gate(gate).await;
            }
            let copies = usize::from(!script.never) << usize::from(script.twice);
            for response in std::iter::repeat_n(response, copies) {
                replies.deliver(response, script.after);
            }
        });
    }

    /// Marks a reply as pending. Until this is dropped, the end of stdin does not end the process.
    pub(super) fn pending(&self) -> watch::Receiver<()> {
        self.pending.subscribe()
    }

    /// Waits until no reply is [pending](Self::pending).
    pub(super) async fn all_sent(&self) {
        self.pending.closed().await;
    }

    /// What the first reply of this type held, if a script may want it again.
    fn first_data(&self, to: &Address, data: &Json) -> Option<Json> {
        let (kind, host) = (to.kind.as_ref()?, self.client.world.host.borrow());
        host.response
            .iter()
            .find(|script| script.stale && script.command == *kind)?;
        let mut first = self.first.borrow_mut();
        let first = first.entry(kind.clone()).or_insert_with(|| data.clone());
        Some(first.clone())
    }

    fn send_strays(&self) {
        let to = |id: Json, kind: &str| Address::new(id, Some(kind));
        let failure = Err("The reply to a command that is no longer awaited".into());
        let late = Response::new(&to("stray".into(), "get_session_stats"), failure);
        let unnamed = Response::new(&to(Json::Undefined, "abort"), DONE);
        self.client.send(&late);
        self.client.send(&unnamed);
    }

    fn deliver(&self, response: Response, behind: u32) {
        let mut late = self.late.borrow_mut();
        if behind > 0 {
            return late.push((response, behind));
        }
        self.client.send(&response);
        late.iter_mut().for_each(|(_, behind)| *behind -= 1);
        for (due, _) in late.extract_if(.., |(_, behind)| *behind == 0) {
            self.client.send(&due);
        }
    }
}

/// The data with the script's fields and padding laid over it.
fn altered(script: &Script, data: Json) -> Json {
    let added = overlay(script);
    match data {
        data if added == Object::default() => data,
        Json::Object(fields) => fields.and(added).into(),
        _ => added.into(),
    }
}
