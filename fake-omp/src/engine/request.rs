//! One request to the model: the next reply of the scenario, streamed as omp would stream it.

mod draft;
mod repetition;
mod script;
mod tags;

use std::future;
use std::rc::Rc;

use super::failure::{Failure, INTERRUPT, RULE, Remedy};
use super::{Agent, Interruption};
use crate::event::Event;
use crate::message::{Assistant, Message, StopReason};
use crate::release::COMPLETED_AT;
use crate::scenario::{Cut, Finish, Part, Reply, Tool};
use draft::{Draft, Kind};
use repetition::Repetition;
pub(super) use script::Script;

/// A finished assistant message.
pub(super) struct Answer {
    pub(super) message: Rc<Assistant>,
    pub(super) entry_id: String,
    /// What the scenario says of each of its calls, unless it failed.
    pub(super) tools: Vec<Tool>,
    /// If it failed, what omp does about that.
    pub(super) remedy: Option<Remedy>,
}

impl Agent {
    pub(super) async fn ask(&self) -> Answer {
        let world = &*self.world;
        let mut draft = Draft::new(self);
        if let Some(Interruption::Asked(_)) = self.interrupted() {
            draft.discard();
        }
        let mut used = None;
        let outcome = self.unless_interrupted(async {
            // A real request lets all else run: signals, commands and other agents.
            tokio::task::yield_now().await;
            let next = self
                .script
                .borrow_mut()
                .next(world, self.id.as_deref(), &self.model());
            let (reply, mark) =
                next.map_err(|problem| Failure::complaint(world.complain(problem)))?;
            used = Some(mark);
            self.stream(reply, &mut draft).await
        });
        let failure =
            (outcome.await).map_or_else(|why| Some(Failure::interrupted(why)), Result::err);
        let remedy = failure.as_ref().map(|failure| failure.remedy);
        let (message, tools) = draft.finish(failure);
        if self.id.is_some() {
            self.work.borrow_mut().count(&message);
        }

        let ended = Message::Assistant(self.as_ended(message.clone()).into());
        // Saved first: a driver that kills omp on seeing the message can still resume.
        let entry_id = self.record(&ended, used.as_ref());
        self.emit(Event::MessageEnd { message: &ended });
        Answer {
            message: message.into(),
            entry_id,
            tools,
            remedy,
        }
    }

    /// Adds what omp puts on the copy in `message_end` and the transcript alone.
    fn as_ended(&self, mut message: Assistant) -> Assistant {
        if message.stop_reason == StopReason::Aborted
            && let Some(error) = &mut message.error
        {
            match self.interrupted() {
                Some(Interruption::Asked(_)) => error.id = Some(INTERRUPT),
                None => error.id = Some(RULE),
                Some(Interruption::Signal | Interruption::Deadline) => {}
            }
        }
        if self.world.release.has(COMPLETED_AT) {
            message.completed_at = Some(self.world.clock.now_ms());
        }
        message
    }

    async fn stream(&self, reply: &Reply, draft: &mut Draft<'_>) -> Result<(), Failure> {
        let world = &*self.world;
        world.clock.wait(reply.delay_ms).await;
        if let Some(error) = &reply.error {
            return Err(Failure::http(world, &self.model(), error));
        }
        draft.respond(self.script.borrow().requests(), reply);
        let mut guard = Repetition::new(world.scenario.settings.loop_guard == Some(true));
        let mut hold = reply.hold.as_deref();
        for (index, part) in reply.parts().enumerate() {
            if let Part::Tool(_) = part {
                self.wait_at(hold.take()).await?;
            }
            draft.part(index, part);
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
                    draft.call(tool);
                    self.enforce_rules(draft.message()).await?;
                    Vec::new()
                }
            };
            for (kind, delta) in deltas.iter().filter(|(_, delta)| !delta.is_empty()) {
                guard.push(delta).inspect_err(|_| draft.discard())?;
                draft.delta(*kind, delta);
                self.enforce_rules(draft.message()).await?;
            }
        }
        self.wait_at(hold).await?;
        match reply.cut {
            Some(Cut::Hang) => return future::pending().await,
            Some(cut) => {
                draft.break_off();
                return Err(Failure::cut(cut, draft.message()));
            }
            None => {}
        }
        guard.check().inspect_err(|_| draft.discard())?;
        draft.close();
        draft.complete(reply);
        match reply.finish_reason() {
            Finish::ContentFilter => Err(Failure::content_filter(draft.message().model.api)),
            Finish::Stop | Finish::Length | Finish::ToolCalls => Ok(()),
        }
    }

    async fn wait_at(&self, gate: Option<&str>) -> Result<(), Failure> {
        let Some(name) = gate else { return Ok(()) };
        self.world.pass_gate(name).await.map_err(Failure::complaint)
    }
}
