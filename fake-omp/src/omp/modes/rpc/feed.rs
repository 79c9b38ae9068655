//! What an RPC client hears of subagents. As in omp, this knows only the assignments that it has
//! seen start under the current session, and nothing of the registry.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::{fs, io};

use super::client::RpcClient;
use super::commands::Command;
use super::frame::{ChildEvent, CommandResult, Frame};
use super::messages;
use super::request::parse;
use crate::omp::engine::subagents::{Assignment, Watcher};
use crate::omp::event::Event;

use crate::shared::json::{Json, Object, object};
use crate::shared::release::ADVISOR_EVENT;

#[derive(Default, Clone, Copy, PartialEq, PartialOrd, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Subscription {
    #[default]
    Off,
    Progress,
    Events,
}

pub(super) struct Feed {
    client: Rc<RpcClient>,
    level: Cell<Subscription>,
    /// The `get_subagents` entry of each child that is at work.
    running: RefCell<HashMap<String, Object>>,
    /// The transcript of each, which stays readable after its work.
    files: RefCell<HashMap<String, String>>,
}

impl Watcher for Feed {
    fn started(&self, assignment: &Assignment) {
        let (id, file) = (&assignment.progress.id, assignment.session_file.clone());
        let is_new = !self.files.borrow().contains_key(id);
        self.files
            .borrow_mut()
            .extend(file.map(|file| (id.clone(), file)));
        self.remember(assignment, object! {});
        self.lifecycle(assignment, "started".into());
        if is_new && self.client.world.release.has(ADVISOR_EVENT) {
            self.event(assignment, Event::AdvisorCostChanged);
        }
    }

    fn event(&self, assignment: &Assignment, event: Event<'_>) {
        let id = &assignment.progress.id;
        if self.level.get() == Subscription::Events && self.running.borrow().contains_key(id) {
            let payload = ChildEvent { id, event };
            self.client.send(&Frame::SubagentEvent { payload });
        }
    }

    fn progressed(&self, assignment: &Assignment) {
        let (brief, progress) = (&assignment.brief, &assignment.progress);
        if !self.running.borrow().contains_key(&progress.id) {
            return;
        }
        let work = object! {
            "task": &progress.task,
            "assignment": progress.assignment.as_ref(),
            "progress": Json::of(progress),
        };
        if self.level.get() >= Subscription::Progress {
            let payload = &object! {
                "index": brief.index,
                "agent": &brief.agent,
                "agentSource": &progress.agent_source,
                "task": &work["task"],
                "parentToolCallId": brief.call_id.as_ref(),
                "detached": brief.detached,
                "assignment": &work["assignment"],
                "progress": &work["progress"],
                "sessionFile": assignment.session_file.as_ref(),
            };
            self.client.send(&Frame::SubagentProgress { payload });
        }
        self.remember(assignment, work);
    }

    fn ended(&self, assignment: &Assignment) {
        let progress = &assignment.progress;
        if self.running.borrow_mut().remove(&progress.id).is_some() {
            self.lifecycle(assignment, Json::of(&progress.status));
        }
    }
}

impl Feed {
    pub(super) fn new(client: &Rc<RpcClient>) -> Self {
        Self {
            client: Rc::clone(client),
            level: Cell::default(),
            running: RefCell::default(),
            files: RefCell::default(),
        }
    }

    fn lifecycle(&self, assignment: &Assignment, status: Json) {
        let (brief, progress) = (&assignment.brief, &assignment.progress);
        if self.level.get() >= Subscription::Progress {
            let payload = &object! {
                "id": &progress.id,
                "agent": &brief.agent,
                "parentToolCallId": brief.call_id.as_ref(),
                "detached": brief.detached,
                "agentSource": &progress.agent_source,
                "description": progress.description.as_ref(),
                "status": status,
                "sessionFile": assignment.session_file.as_ref(),
                "index": brief.index,
            };
            self.client.send(&Frame::SubagentLifecycle { payload });
        }
    }

    fn remember(&self, assignment: &Assignment, work: Object) {
        let (brief, progress) = (&assignment.brief, &assignment.progress);
        let entry = object! {
            "id": &progress.id,
            "index": brief.index,
            "agent": &brief.agent,
            "agentSource": &progress.agent_source,
            "description": progress.description.as_ref(),
            "status": "running",
            "task": &work["task"],
            "assignment": &work["assignment"],
            "sessionFile": assignment.session_file.as_ref(),
            "lastUpdate": self.client.world.clock.now_ms(),
            "parentToolCallId": brief.call_id.as_ref(),
        };
        self.running
            .borrow_mut()
            .insert(progress.id.clone(), entry.and(work));
    }

    /// At a change of session. Children that run on are not reported again.
    pub(super) fn forget(&self) {
        self.running.take();
        self.files.take();
    }

    pub(super) fn subscribe(&self, level: &Json) -> CommandResult {
        self.level.set(parse(level).map_err(|_| {
            let level = level.as_str().unwrap_or("undefined");
            format!("Invalid subagent subscription level: {level}")
        })?);
        Ok(object! {"level": level}.into())
    }

    pub(super) fn list(&self) -> CommandResult {
        let running = self.running.borrow();
        let mut all: Vec<_> = running.values().collect();
        all.sort_by_key(|one| (one["index"].as_u64(), one["id"].as_str()));
        Ok(object! {"subagents": all.into_iter().cloned().collect::<Json>()}.into())
    }

    pub(super) fn messages(&self, command: &Command) -> CommandResult {
        let id: Option<String> = command.field("subagentId")?;
        let file: Option<String> = command.field("sessionFile")?;
        let from: Option<f64> = command.field("fromByte")?;
        let files = self.files.borrow();
        let file = match (id, file) {
            (Some(id), _) => files.get(&id).ok_or(format!(
                "Unknown subagent or session file unavailable: {id}"
            ))?,
            (None, Some(file)) => files
                .values()
                .find(|known| **known == file)
                .ok_or("Unknown subagent session file")?,
            (None, None) => {
                return Err("get_subagent_messages requires subagentId or sessionFile".into());
            }
        };
        let page = read_from(file, from.unwrap_or_default() as usize);
        Ok(page.map_err(|error| error.to_string())?.into())
    }
}

/// The whole lines of a transcript from a byte on, or from its start if it has become shorter.
fn read_from(file: &str, from: usize) -> io::Result<Object> {
    let bytes = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let reset = from > bytes.len();
    let from = if reset { 0 } else { from };
    let next = memchr::memrchr(b'\n', &bytes[from..]).map_or(from, |at| from + at + 1);
    let entries: Vec<Json> = bytes[from..next]
        .split(|&byte| byte == b'\n')
        .filter_map(|line| ompkit_protocol::json::parse::<Object>(line).ok())
        .filter(|entry| entry["type"] != "title")
        .map(messages::without_note)
        .collect();
    let messages = entries.iter().map(|entry| &entry["message"]);
    let messages: Json = messages.filter(|message| !message.is_undefined()).collect();
    Ok(object! {
        "sessionFile": file,
        "fromByte": from,
        "nextByte": next,
        "reset": reset,
        "entries": entries,
        "messages": messages,
    })
}
