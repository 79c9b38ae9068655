//! What RPC mode does to the main agent's events: it numbers their messages, and filters them.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use serde::Serialize;

use super::frame::CommandResult;
use crate::omp::event::Event;
use crate::shared::json::{Json, object};
use crate::shared::release::{MESSAGE_IDS, Release};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Numbered<'a> {
    #[serde(flatten)]
    event: Event<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_id: Option<String>,
}

#[derive(Default)]
pub(super) struct Events {
    messages: Cell<u64>,
    /// The numbers of the messages that have started and not ended.
    open: RefCell<Vec<u64>>,
    /// The only types that the client wants, if it has said.
    filter: RefCell<Option<Vec<Json>>>,
}

impl Events {
    /// The frame for an event, unless the client does not want it.
    pub(super) fn frame<'a>(&self, release: &Release, event: Event<'a>) -> Option<Numbered<'a>> {
        let number = self.number(event).filter(|_| release.has(MESSAGE_IDS));
        let message_id = number.map(|number| format!("msg-{number}"));
        let wanted =
            |types: &Vec<Json>| types.contains(&Json::of(&event.without_snapshots())["type"]);
        let is_wanted = self.filter.borrow().as_ref().is_none_or(wanted);
        is_wanted.then_some(Numbered { event, message_id })
    }

    fn number(&self, event: Event<'_>) -> Option<u64> {
        let mut open = self.open.borrow_mut();
        match event {
            Event::MessageStart { .. } => {
                self.messages.update(|count| count + 1);
                open.push(self.messages.get());
                open.last().copied()
            }
            Event::MessageUpdate { .. } => open.last().copied(),
            Event::MessageEnd { .. } => open.pop(),
            _ => None,
        }
    }

    /// Forgets the open messages, when the agent leaves its session in the middle of one.
    pub(super) fn close_messages(&self) {
        self.open.take();
    }

    pub(super) fn set_filter(&self, types: &Json) -> CommandResult {
        const INVALID: &str = "events must be null or an array of non-empty event type strings";
        let filter = match types {
            Json::Null => None,
            Json::Array(types) if types.iter().all(|kind| kind.as_text().is_some()) => {
                let mut seen = HashSet::new();
                let distinct = types.iter().filter(|kind| seen.insert(kind.as_str()));
                Some(distinct.cloned().collect::<Vec<_>>())
            }
            _ => return Err(INVALID.into()),
        };
        self.filter.replace(filter.clone());
        Ok(object! {"events": filter.map_or(Json::Null, Json::Array)}.into())
    }
}
