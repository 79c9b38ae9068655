//! One request to the model: the next reply of the scenario, streamed as omp would stream it.

mod draft;
mod repetition;

use std::future;

use serde_json::{Value, json};

use super::failure::{Failure, INTERRUPT};
use super::message::{self, merge};
use super::{Agent, Stop, tags};
use crate::clock::fingerprint;
use crate::scenario::{Cursor, Cut, Finish, Part, Repeat, Reply, Request, Tool};
use crate::session::Session;
use crate::world::World;
use draft::{Draft, Kind};
use repetition::Repetition;

/// The key of a transcript entry that says which reply it came from.
const REPLY_KEY: &str = "fakeReply";

/// A tool call with `repeat = true` would otherwise fill memory and the disk.
const MAX_REPEATS: u32 = 1_000;

/// How much of a prompt an error quotes, in characters.
const QUOTED: usize = 200;

/// A finished assistant message.
pub(super) struct Answer {
    pub(super) message: Value,
    pub(super) entry_id: String,
    /// Its tool calls, each with the index of its block.
    pub(super) calls: Vec<(usize, Tool)>,
    pub(super) failure: Option<Failure>,
}

/// Where an agent stands in its replies.
#[derive(Default)]
pub(super) struct Script {
    cursor: Cursor,
    /// What the model was last told, for `when`.
    prompt: String,
    requests: u64,
    /// Uses of `repeat = true` replies since the latest prompt.
    repeats: u32,
}

impl Script {
    /// Goes on where the session stopped. A reply that has changed since counts as unused, so a
    /// resume may bring another scenario.
    pub(super) fn restore(replies: &[Reply], session: &Session) -> Self {
        let mut script = Self::default();
        for used in session
            .entries()
            .iter()
            .filter_map(|entry| entry.get(REPLY_KEY))
        {
            script.requests += 1;
            let index = used[0].as_u64().unwrap_or(u64::MAX) as usize;
            if replies
                .get(index)
                .is_some_and(|reply| used[1] == identity(reply))
            {
                script.cursor.mark_used(index);
            }
        }
        script
    }

    pub(super) fn hear(&mut self, messages: &[Value]) {
        self.repeats = 0;
        self.prompt = messages
            .iter()
            .flat_map(message::texts)
            .collect::<Vec<_>>()
            .join("\n");
    }
}

pub(super) fn replies<'a>(world: &'a World, child: Option<&str>) -> &'a [Reply] {
    child.map_or(&world.scenario.replies, |id| {
        world.scenario.child_replies(id)
    })
}

fn identity(reply: &Reply) -> String {
    let mut said = reply
        .error
        .as_ref()
        .map_or_else(|| reply.text(), |error| error.message.clone());
    for part in reply.parts() {
        if let Part::Tool(tool) = part {
            said += &tool.arguments();
        }
    }
    format!("{:016x}", fingerprint(&said))
}

impl Agent {
    pub(super) async fn ask(&self) -> Answer {
        let world = &*self.world;
        let mut draft = Draft::new(self);
        let mut entry = json!({"message": null});
        // A real request lets all else run: signals, commands and other agents.
        let outcome = self.unless_stopped(async {
            tokio::task::yield_now().await;
            let (index, reply) = self.next_reply()?;
            entry[REPLY_KEY] = json!([index, identity(reply)]);
            self.stream(reply, &mut draft).await
        });
        let failure = outcome
            .await
            .unwrap_or_else(|stop| Err(Failure::stopped(stop)))
            .err();
        let (message, calls) = draft.finish(failure.as_ref());
        if self.id.is_some() {
            self.work.borrow_mut().count(&message);
        }

        let mut ended = message.clone();
        // omp puts this id on the copy in `message_end` alone.
        if message["stopReason"] == "aborted" && matches!(self.stopped(), Some(Stop::Asked(_))) {
            ended["errorId"] = INTERRUPT.into();
        }
        if world.release.completed_at {
            merge(&mut ended, json!({"completedAt": world.clock.now_ms()}));
        }
        // Saved first: a driver that kills omp on seeing the message can still resume.
        entry["message"] = ended.clone();
        let entry_id = self.record(entry);
        self.emit(json!({"type": "message_end", "message": ended}));
        Answer {
            message,
            entry_id,
            calls,
            failure,
        }
    }

    fn next_reply(&self) -> Result<(usize, &Reply), Failure> {
        let replies = replies(&self.world, self.id.as_deref());
        let Script {
            cursor,
            prompt,
            requests,
            repeats,
        } = &mut *self.script.borrow_mut();
        *requests += 1;
        let request = Request {
            prompt,
            model: &format!("{}/{}", self.world.provider, self.world.model),
            ..Request::default()
        };
        let (index, reply) = cursor.next(replies, &request).ok_or_else(|| {
            let (whose, table) = match &self.id {
                Some(id) => (format!("subagent {id}"), "[[child.reply]]"),
                None => ("the main agent".into(), "[[reply]]"),
            };
            let prompt: String = prompt.chars().take(QUOTED).collect();
            Failure::complaint(
                &self.world,
                format_args!(
                    "scenario {} has run out of replies at request {requests} of {whose}, after \
                     the prompt {prompt:?}; add a {table}, or give the last one `repeat = true`",
                    self.world.scenario.name
                ),
            )
        })?;
        *repeats += u32::from(reply.repeat == Repeat::Always);
        if *repeats > MAX_REPEATS {
            return Err(Failure::complaint(
                &self.world,
                format_args!(
                    "reply {} of scenario {} has been repeated {MAX_REPEATS} times for one prompt \
                     and would never end; give its `repeat` a number",
                    index + 1,
                    self.world.scenario.name
                ),
            ));
        }
        Ok((index, reply))
    }

    async fn stream(&self, reply: &Reply, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let world = &*self.world;
        world.clock.wait(reply.delay_ms).await;
        if let Some(error) = &reply.error {
            return Err(Failure::http(world, error));
        }
        draft.respond(self.script.borrow().requests);
        let mut guard = Repetition::new(world.scenario.settings.loop_guard == Some(true));
        let mut hold = reply.hold.as_deref();
        for part in reply.parts() {
            let deltas = match part {
                Part::Thinking(text, _) => text
                    .deltas()
                    .iter()
                    .map(|delta| (Kind::Reasoning, delta.clone()))
                    .collect(),
                Part::Text(text, _) => (tags::split(text.deltas()).into_iter())
                    .map(|(tagged, delta)| (if tagged { Kind::Tagged } else { Kind::Text }, delta))
                    .collect(),
                Part::Tool(tool) => {
                    self.wait_at(hold.take()).await?;
                    draft.call(tool);
                    Vec::new()
                }
            };
            for (kind, delta) in deltas.iter().filter(|(_, delta)| !delta.is_empty()) {
                guard.push(delta).inspect_err(|_| draft.discard())?;
                draft.delta(*kind, delta);
            }
        }
        self.wait_at(hold).await?;
        match reply.cut {
            Some(Cut::Hang) => return future::pending().await,
            Some(cut) => {
                draft.close();
                return Err(Failure::cut(cut, draft.shown()));
            }
            None => {}
        }
        guard.check().inspect_err(|_| draft.discard())?;
        draft.close();
        draft.complete(reply.usage, reply.finish_reason());
        match reply.finish_reason() {
            Finish::ContentFilter => Err(Failure::content_filter()),
            _ => Ok(()),
        }
    }

    async fn wait_at(&self, gate: Option<&str>) -> Result<(), Failure> {
        let Some(name) = gate else { return Ok(()) };
        if !self.world.gates.has_folder() && !self.world.args.mode.is_rpc() {
            return Err(Failure::complaint(
                &self.world,
                format_args!("nothing can open the gate {name}; set FAKE_OMP_GATES to a folder"),
            ));
        }
        self.world.gates.pass(name).await.map_err(|error| {
            Failure::complaint(
                &self.world,
                format_args!("cannot use FAKE_OMP_GATES: {error}"),
            )
        })
    }
}
