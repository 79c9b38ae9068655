//! Sends each reply, as late and as nameless as the scenario's `[host]` table says.

use std::cell::RefCell;
use std::rc::Rc;

use super::client::Client;
use super::command::Address;
use super::frame::{Answer, Response};
use crate::engine::start;
use crate::json::Json;
use crate::world::World;

pub(super) struct Replies {
    world: Rc<World>,
    client: Rc<Client>,
    /// Those that are kept back, each with how many others must go first.
    late: RefCell<Vec<(Response, u32)>>,
}

impl Replies {
    pub(super) fn new(world: &Rc<World>, client: &Rc<Client>) -> Rc<Self> {
        Rc::new(Self {
            world: Rc::clone(world),
            client: Rc::clone(client),
            late: RefCell::default(),
        })
    }

    pub(super) fn send(self: &Rc<Self>, to: &Address, answer: Answer) {
        let fault = (self.world.host.borrow().response.iter())
            .find(|fault| to.kind.as_ref() == Some(&fault.command))
            .cloned();
        let (gate, behind, no_id) = fault.map_or((None, 0, false), |fault| {
            (fault.hold, fault.after, fault.no_id)
        });
        let (data, failure) = match answer {
            Ok(data) => (data, None),
            Err(failure) => (Json::Undefined, Some(failure)),
        };
        let response = Response {
            id: (!no_id).then_some(&to.id).into(),
            r#type: "response",
            command: to.kind.clone(),
            success: failure.is_none(),
            data,
            failure,
        };
        let replies = Rc::clone(self);
        start(async move {
            if let Some(gate) = gate {
                // A gate that cannot be used has been complained of.
                let _ = replies.world.pass_gate(&gate).await;
            }
            replies.deliver(response, behind);
        });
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
