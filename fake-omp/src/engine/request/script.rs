//! Which reply of the scenario answers an agent's next request.

use std::fs;

use ompkit_protocol::text::decode;

use crate::clock::fingerprint;
use crate::exit::not_modelled;
use crate::message::Message;
use crate::scenario::{Cursor, Model, Part, Repeat, Reply, Request};
use crate::session::{ReplyUsed, Session};
use crate::trace;
use crate::world::World;

/// A tool call with `repeat = true` would otherwise fill memory and the disk.
const MAX_REPEATS: u32 = 1_000;

/// How much of a prompt an error quotes, in characters.
const QUOTED: usize = 200;

/// Where an agent stands in its replies.
#[derive(Default)]
pub(in crate::engine) struct Script {
    cursor: Cursor,
    /// What the model was last told, for `when`.
    prompt: String,
    /// The system prompt, as it was at the first request.
    system: Option<String>,
    requests: u64,
    /// Uses of `repeat = true` replies since the latest prompt.
    repeats: u32,
}

impl Script {
    /// Goes on where the session stopped. A reply that has changed since counts as unused, so a
    /// resume may bring another scenario.
    pub(in crate::engine) fn restore(
        world: &World,
        child: Option<&str>,
        session: &Session,
    ) -> Self {
        let (mut script, replies) = (Self::default(), replies(world, child));
        for ReplyUsed(index, said) in session
            .messages()
            .filter_map(|entry| entry.fields().fake_reply)
        {
            script.requests += 1;
            if replies
                .get(index)
                .is_some_and(|reply| said == identity(reply))
            {
                script.cursor.mark_used(index);
            }
        }
        script
    }

    pub(in crate::engine) fn hear(&mut self, messages: &[Message]) {
        self.repeats = 0;
        self.prompt = Vec::from_iter(messages.iter().filter_map(Message::told)).join("\n");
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
            self.system = Some(system_prompt(world, child)?);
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
            let prompt: String = self.prompt.chars().take(QUOTED).collect();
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

fn replies<'a>(world: &'a World, child: Option<&str>) -> &'a [Reply] {
    child.map_or(&world.scenario.replies, |id| {
        world.scenario.child_replies(id)
    })
}

/// What the driver and its project have put in the system prompt, if any reply depends on that.
fn system_prompt(world: &World, child: Option<&str>) -> Result<String, String> {
    if replies(world, child)
        .iter()
        .all(|reply| reply.when.system.is_none())
    {
        return Ok(String::new());
    } else if child.is_some() {
        return Err(not_modelled("`when.system` in a subagent's reply").to_string());
    }
    let read = |name: &str| Some(decode(&fs::read(world.cwd.join(name)).ok()?).into_owned());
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
    format!("{:016x}", fingerprint(&said))
}
