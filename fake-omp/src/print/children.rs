//! Subagents in print mode, which nothing watches: their own events go nowhere.

use std::cell::RefCell;
use std::collections::HashMap;
use std::pin::Pin;
use std::rc::Rc;

use serde_json::json;

use crate::engine::{Agent, ChildResult, Spawn, Spawner};
use crate::session::Session;
use crate::world::World;

pub(super) struct Children {
    world: Rc<World>,
    /// How often each name has been asked for.
    names: RefCell<HashMap<String, u32>>,
}

impl Children {
    pub(super) fn new(world: Rc<World>) -> Self {
        Self {
            world,
            names: RefCell::default(),
        }
    }
}

impl Spawner for Children {
    fn spawn(
        self: Rc<Self>,
        parent: &Rc<Agent>,
        request: Spawn,
    ) -> (String, Pin<Box<dyn Future<Output = ChildResult>>>) {
        let own = request.name.as_deref().unwrap_or("Task");
        let name = parent
            .id
            .as_ref()
            .map_or(own.into(), |parent| format!("{parent}.{own}"));
        let count = *self
            .names
            .borrow_mut()
            .entry(name.clone())
            .and_modify(|n| *n += 1)
            .or_insert(1);
        let id = if count == 1 {
            name
        } else {
            format!("{name}-{count}")
        };
        let mut session = Session::child(&self.world, &parent.session.borrow(), &id);
        let init =
            json!({"agent": request.agent, "task": request.task, "tools": [], "systemPrompt": ""});
        session.append(&self.world, "session_init", init);
        let child = Agent::new(
            Rc::clone(&self.world),
            session,
            Some(id.clone()),
            |_| {},
            self,
        );
        (
            id,
            Box::pin(async move { child.assignment(&request.task).await }),
        )
    }
}
