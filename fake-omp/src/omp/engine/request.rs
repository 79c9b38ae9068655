//! One request to the model: the next reply of the scenario, streamed as omp would stream it.

mod draft;
mod repetition;
mod script;
mod tags;
mod thread;

use std::cell::RefCell;
use std::future;
use std::rc::Rc;

use super::failure::{Failure, INTERRUPT, RULE, Remedy};
use super::{Agent, Interruption, tools};
use crate::omp::event::Event;
use crate::omp::message::{Assistant, Message, Role, StopReason};
use crate::omp::session::ReplyUsed;
use crate::shared::json::{Json, object};
use crate::shared::release::{COMPACTION_EPOCHS, COMPLETED_AT, EARLY_START_ENTRIES, RULE_ERROR_ID};
use crate::shared::scenario::{Cut, Finish, Part, Reply, Tool};
use draft::Draft;
use repetition::Repetition;
pub(super) use script::ReplyPosition;

/// A finished assistant message.
pub(super) struct Answer {
    pub(super) message: Rc<Assistant>,
    /// None until the message is in the transcript.
    pub(super) entry_id: RefCell<Option<String>>,
    /// What the scenario says of each of its calls.
    pub(super) tools: Vec<Tool>,
    /// If it failed, what omp does about that.
    pub(super) remedy: Option<Remedy>,
}

pub(super) async fn ask(agent: &Agent) -> Answer {
    let world = &*agent.world;
    let mut draft = Draft::new(agent);
    if let Some(Interruption::Asked(_)) = agent.activity.interrupted() {
        draft.discard();
    }
    let mut used = None;
    let outcome = agent.activity.unless_interrupted(async {
        world.pace.before_reply(&world.clock).await;
        // A real request lets all else run: signals, commands and other agents.
        tokio::task::yield_now().await;
        let (child, model) = (agent.id.as_deref(), agent.models.current());
        let prepared = agent.script.borrow_mut().prepare(world, child);
        if let Err(refusal) = prepared {
            return world.stop(refusal).await;
        }
        let next = agent
            .script
            .borrow_mut()
            .next(world, child, &model, &agent.session.borrow());
        let (reply, mark) = next.map_err(|problem| Failure::complaint(world.complain(problem)))?;
        used = Some(mark);
        stream(agent, reply, &mut draft).await
    });
    let is_continuation = agent.activity.is_continuation.get();
    let failure = match outcome.await {
        Ok(streamed) => streamed.err(),
        Err(why) => {
            draft.discard_unless_shown();
            Some(Failure::interrupted(why, is_continuation))
        }
    };
    let remedy = failure.as_ref().map(|failure| failure.remedy);
    let (message, tools) = draft.finish(failure);
    if agent.id.is_some() {
        agent.work.borrow_mut().count(&world.release, &message);
    }

    let ended = as_ended(agent, message.clone());
    // Saved first: a driver that kills omp on seeing the message can still resume.
    let entry_id = keep(agent, ended.clone(), used);
    agent.out.emit(Event::MessageEnd {
        message: &Message::Assistant(ended.into()),
    });
    Answer {
        message: message.into(),
        entry_id: entry_id.into(),
        tools,
        remedy,
    }
}

/// Puts an answer in the context and, unless omp holds it back, in the transcript.
fn keep(agent: &Agent, mut answer: Assistant, used: Option<ReplyUsed>) -> Option<String> {
    if agent.out.is_muted() {
        return None;
    }
    if answer.skips_its_calls() && agent.world.release.has(EARLY_START_ENTRIES) {
        for call in answer.calls() {
            tools::record_start(agent, call);
        }
    }
    let (mut session, usage) = (agent.session.borrow_mut(), answer.usage);
    if let Some(used) = used {
        session.note_use(None, used);
    }
    if answer.is_refusal() || answer.is_empty_error() {
        session.add_unsaved(&Message::Assistant(answer.into()));
        return None;
    }
    answer.context_snapshot = answer.error.is_none().then(|| {
        object! {
            "promptTokens": usage.prompt_tokens(),
            "nonMessageTokens": 0,
            "compactionEpoch": agent.world.release.has(COMPACTION_EPOCHS).then_some(agent.compactor.count()),
        }
    });
    Some(session.add(&agent.world, &Message::Assistant(answer.into())))
}

/// Adds the fields that only `message_end` and the transcript have.
fn as_ended(agent: &Agent, mut message: Assistant) -> Assistant {
    if message.stop_reason == StopReason::Aborted
        && let Some(error) = &mut message.error
    {
        match agent.activity.interrupted() {
            Some(Interruption::Asked(_)) => error.id = Some(INTERRUPT),
            None => error.id = agent.world.release.has(RULE_ERROR_ID).then_some(RULE),
            Some(Interruption::Exit | Interruption::Deadline | Interruption::WithParent) => {}
        }
    }
    if agent.world.release.has(COMPLETED_AT) {
        message.completed_at = Some(agent.world.clock.now_ms());
    }
    message
}

async fn stream(agent: &Agent, reply: &Reply, draft: &mut Draft<'_>) -> Result<(), Failure> {
    let world = &*agent.world;
    world.clock.wait(reply.delay_ms).await;
    if let Some(error) = &reply.error {
        return Err(Failure::http(world, &agent.models.current(), error).await);
    }
    let unused = agent
        .script
        .borrow()
        .requests()
        .max(last_reply_number(agent) + 1);
    draft.respond(world.next_reply_number(unused), reply);
    let mut guard = Repetition::new(world.scenario.settings.loop_guard == Some(true));
    let mut hold = reply.hold.as_deref();
    for (index, part) in reply.parts().enumerate() {
        if let Part::Tool(_) = part {
            wait_at(agent, hold.take()).await?;
        }
        draft.part(index, part);
        let deltas = match part {
            Part::Thinking(text, _) | Part::Text(text, _) => text.deltas(),
            Part::Tool(tool) => {
                draft.call(tools::nested_yield(agent, tool).as_ref().unwrap_or(tool));
                agent.rules.enforce(draft.message()).await?;
                continue;
            }
        };
        for delta in deltas.iter().filter(|delta| !delta.is_empty()) {
            world.pace.within_backlog();
            guard.push(delta).inspect_err(|_| draft.discard())?;
            match part {
                Part::Thinking(..) => draft.reason(delta),
                _ => draft.write(delta),
            }
            agent.rules.enforce(draft.message()).await?;
        }
    }
    wait_at(agent, hold).await?;
    match reply.cut {
        Some(Cut::Hang) => return future::pending().await,
        Some(_) if draft.message().model.has_blocks() && draft.message().calls().count() > 0 => {
            let api = draft.message().model.api.as_str();
            let what = format!("a stream of {api} that breaks after a tool call");
            return world.refuse(what).await;
        }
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

async fn wait_at(agent: &Agent, gate: Option<&str>) -> Result<(), Failure> {
    let Some(name) = gate else { return Ok(()) };
    let passed = agent.world.pass_gate(name).await;
    passed.map_err(Failure::complaint)
}

/// The number that ends the id of the thread's latest reply, which an earlier process may have given.
fn last_reply_number(agent: &Agent) -> u64 {
    let session = agent.session.borrow();
    let replies = session
        .messages()
        .filter(|it| it.role() == Some(Role::Assistant));
    let number = replies.rev().find_map(|entry| {
        let message: Json = entry.whole_message();
        message["responseId"]
            .as_str()?
            .rsplit(['-', '_'])
            .next()?
            .parse::<u32>()
            .ok()
    });
    number.unwrap_or(0).into()
}
