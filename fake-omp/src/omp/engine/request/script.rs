//! Which reply of the scenario answers an agent's next request.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ompkit_protocol::text::decode;

use crate::omp::message::{Message, Role};
use crate::omp::session::{ReplyUsed, Session};
use crate::omp::world::World;
use crate::shared::clock::fingerprint;
use crate::shared::exit::not_modelled;
use crate::shared::json;
use crate::shared::mask::Masker;
use crate::shared::scenario::{Cursor, Model, Part, Repeat, Reply, Request};
use crate::shared::trace;

/// A tool call with `repeat = true` would otherwise fill memory and the disk.
const MAX_REPEATS: u32 = 1_000;

/// How much of a prompt an error quotes, in characters.
const QUOTED: usize = 200;

/// Where an agent stands in its replies.
#[derive(Default)]
pub(in crate::omp::engine) struct Script {
    cursor: Cursor,
    /// What the model was last told, for `when`.
    prompt: String,
    /// The session's working directory.
    cwd: PathBuf,
    /// The system prompt, as it was at the first request.
    system: Option<String>,
    requests: u64,
    /// Uses of `repeat = true` replies since the latest prompt.
    repeats: u32,
}

impl Script {
    /// Goes on where the session stopped. A reply that has changed since counts as unused, so a
    /// resume may bring another scenario.
    pub(in crate::omp::engine) fn restore(
        world: &World,
        child: Option<&str>,
        session: &mut Session,
    ) -> Self {
        let (mut script, replies) = (Self::default(), replies(world, child));
        if session.uses().next().is_none() {
            recognise(session, replies);
        }
        for ReplyUsed(index, said) in session.uses() {
            script.requests += 1;
            if replies.get(*index).is_some_and(|it| *said == identity(it)) {
                script.cursor.mark_used(*index);
            }
        }
        script.cwd.clone_from(&session.cwd);
        script
    }

    pub(in crate::omp::engine) fn hear(&mut self, messages: &[Message]) {
        self.repeats = 0;
        self.prompt = Vec::from_iter(messages.iter().flat_map(Message::told)).join("\n");
    }

    /// How many requests the agent has made, over all its processes.
    pub(super) fn requests(&self) -> u64 {
        self.requests
    }

    /// Takes the next reply, or says why the scenario has none.
    pub(super) fn next<'a>(
        &mut self,
        world: &'a World,
        child: Option<&str>,
        model: &Model,
    ) -> Result<(&'a Reply, ReplyUsed), String> {
        self.requests += 1;
        let (name, requests) = (&world.scenario.name, self.requests);
        if self.system.is_none() {
            self.system = Some(system_prompt(world, child, &self.cwd)?);
        }
        let request = Request {
            prompt: &self.prompt,
            model: &model.to_string(),
            system: self.system.as_deref().unwrap_or_default(),
            launch: world.launch()?,
        };
        let Some((index, reply)) = self.cursor.next(replies(world, child), &request) else {
            let (whose, table) = match child {
                Some(id) => (format!("subagent {id}"), "[[child.reply]]"),
                None => ("the main agent".into(), "[[reply]]"),
            };
            let (prompt, _) = Masker::default().start(&self.prompt, QUOTED);
            return Err(format!(
                "scenario {name} has run out of replies at request {requests} of {whose}, after \
                 the prompt {prompt:?}; add a {table}, or give the last one `repeat = true`"
            ));
        };
        self.repeats += u32::from(reply.repeat == Repeat::Always);
        if self.repeats > MAX_REPEATS {
            return Err(format!(
                "reply {} of scenario {name} has been repeated {MAX_REPEATS} times for one prompt \
                 and would never end; give its `repeat` a number",
                index + 1,
            ));
        }
        trace::used(child, index);
        if child.is_none() {
            trace::asked(&self.prompt);
        }
        Ok((reply, ReplyUsed(index, identity(reply))))
    }
}

/// Works out the uses in a session that this home has no notes on: one of ompkit 0.1.0, one from
/// another home, or one that real omp wrote.
fn recognise(session: &mut Session, replies: &[Reply]) {
    let answers = Vec::from_iter(session.messages_by(Role::Assistant).cloned());
    let mut unused = HashMap::<_, Vec<_>>::new();
    for (index, reply) in replies
        .iter()
        .enumerate()
        .rev()
        .filter(|_| !answers.is_empty())
    {
        unused.entry(identity(reply)).or_default().push(index);
    }
    for answer in answers {
        let (fields, message) = (answer.fields(), answer.message());
        let calls = message.blocks().iter().filter(|block| block.name.is_some());
        let arguments = String::from_iter(calls.map(|call| json::to_string(&call.arguments)));
        let said = hashed(&(message.text() + &arguments));
        let mut next_alike = || match &mut **unused.get_mut(&said)? {
            [only] => Some(*only),
            _ => unused.get_mut(&said)?.pop(),
        };
        let used = (fields.fake_reply)
            .unwrap_or_else(|| ReplyUsed(next_alike().unwrap_or(0), said.clone()));
        session.note_use(fields.parent_id.as_deref(), used);
    }
}

fn replies<'a>(world: &'a World, child: Option<&str>) -> &'a [Reply] {
    child.map_or(&world.scenario.replies, |id| {
        world.scenario.child_replies(id)
    })
}

/// What the driver and its project have put in the system prompt, if any reply depends on that.
fn system_prompt(world: &World, child: Option<&str>, cwd: &Path) -> Result<String, String> {
    if replies(world, child)
        .iter()
        .all(|reply| reply.when.system.is_none())
    {
        return Ok(String::new());
    } else if child.is_some() {
        return Err(not_modelled("`when.system` in a subagent's reply").to_string());
    }
    let read = |name: &str| Some(decode(&fs::read(cwd.join(name)).ok()?).into_owned());
    let given = |flag: &Option<String>, usual_file: &str| match flag {
        Some(text) => read(text).or_else(|| Some(text.clone())),
        None => read(usual_file),
    };
    let parts = [
        given(&world.args.system_prompt, ".omp/SYSTEM.md"),
        read(".omp/AGENTS.md").or_else(|| read("AGENTS.md")),
        given(&world.args.appended_system_prompt, ".omp/APPEND_SYSTEM.md"),
    ];
    Ok(Vec::from_iter(parts.into_iter().flatten()).join("\n"))
}

fn identity(reply: &Reply) -> String {
    let mut said =
        (reply.error.as_ref()).map_or_else(|| reply.text(), |error| error.message.clone());
    for part in reply.parts() {
        if let Part::Tool(tool) = part {
            said += &tool.arguments();
        }
    }
    hashed(&said)
}

fn hashed(said: &str) -> String {
    format!("{:016x}", fingerprint(said))
}
