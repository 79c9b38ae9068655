//! Which reply of the scenario answers an agent's next request.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ompkit_protocol::text::decode;

use super::thread;
use crate::omp::message::{Message, Role};
use crate::omp::session::{ReplyUsed, Session};
use crate::omp::world::World;
use crate::shared::catalogue::moment::Moment;
use crate::shared::clock::fingerprint;
use crate::shared::exit::not_modelled;
use crate::shared::request::latest_results;
use crate::shared::scenario::{Cursor, Model, Part, Reply, Request};
use crate::shared::{files, json, trace};

/// Where an agent stands in its replies.
#[derive(Default)]
pub(in crate::omp::engine) struct ReplyPosition {
    cursor: Cursor,
    /// What the model was last told, for `when`.
    prompt: String,
    /// The session's working directory.
    cwd: PathBuf,
    /// The system prompt, as it was at the first request.
    system: Option<String>,
    /// Some reply depends on a tool's result.
    needs_results: bool,
}

impl ReplyPosition {
    /// Goes on where the session stopped. A reply that has changed since counts as unused, so a
    /// resume may bring another scenario.
    pub(in crate::omp::engine) fn restore(
        world: &World,
        child: Option<&str>,
        session: &mut Session,
    ) -> Self {
        let (mut script, replies) = (Self::default(), world.scenario.replies_to(child));
        if session.uses().next().is_none() {
            recognise(session, replies);
        }
        script
            .cursor
            .resume(session.uses().map(|ReplyUsed(index, said)| {
                let is_unchanged = replies.get(*index).is_some_and(|it| *said == identity(it));
                is_unchanged.then_some(*index)
            }));
        script.needs_results = replies.iter().any(|it| it.when.is_about_results());
        script.cwd.clone_from(&session.cwd);
        script
    }

    pub(in crate::omp::engine) fn hear(&mut self, messages: &[Message]) {
        self.cursor.begin_prompt();
        let told: Vec<_> = messages.iter().flat_map(Message::told).collect();
        self.prompt = told.join("\n");
    }

    /// How many requests the agent has made, over all its processes.
    pub(super) fn requests(&self) -> u64 {
        self.cursor.requests()
    }

    /// Works out the system prompt before the first request, or says why the fake cannot.
    pub(super) fn prepare(&mut self, world: &World, child: Option<&str>) -> Result<(), String> {
        if self.system.is_none() {
            self.system = Some(system_prompt(world, child, &self.cwd)?);
        }
        Ok(())
    }

    /// Takes the next reply, or says why the scenario has none.
    pub(super) fn next<'a>(
        &mut self,
        world: &'a World,
        child: Option<&str>,
        model: &Model,
        session: &Session,
    ) -> Result<(&'a Reply, ReplyUsed), String> {
        thread::journal(session, child, model).map_err(|error| error.to_string())?;
        let turn = self.needs_results.then(|| thread::latest_turn(session));
        let request = Request {
            prompt: &self.prompt,
            model: &model.to_string(),
            system: self.system.as_deref().unwrap_or_default(),
            launch: world.launch()?,
            results: &latest_results(turn.as_deref().unwrap_or_default()),
        };
        let (index, reply) = self
            .cursor
            .next(&world.scenario, child, &request, &self.prompt)?;
        trace::answered(child, index, &self.prompt);
        Ok((reply, ReplyUsed(index, identity(reply))))
    }
}

/// Works out the uses in a session that this home has no notes on: one of ompkit 0.1.0, one from
/// another home, or one that real omp wrote.
fn recognise(session: &mut Session, replies: &[Reply]) {
    let answers: Vec<_> = session.messages_by(Role::Assistant).cloned().collect();
    if answers.is_empty() {
        return;
    }
    let mut unused = HashMap::<_, Vec<_>>::new();
    for (index, reply) in replies.iter().enumerate().rev() {
        unused.entry(identity(reply)).or_default().push(index);
    }
    for answer in answers {
        let (fields, message) = (answer.fields(), answer.message());
        let calls = message.blocks().iter().filter(|block| block.name.is_some());
        let arguments: String = calls.map(|call| json::to_string(&call.arguments)).collect();
        let said = hashed(&(message.text() + &arguments));
        let mut next_alike = || match &mut **unused.get_mut(&said)? {
            [only] => Some(*only),
            _ => unused.get_mut(&said)?.pop(),
        };
        let used = fields
            .fake_reply
            .unwrap_or_else(|| ReplyUsed(next_alike().unwrap_or(0), said.clone()));
        session.note_use(fields.parent_id.as_deref(), used);
    }
}

/// The files that `--system-prompt` and `--append-system-prompt` take the place of.
const OWN_PROMPT: &str = ".omp/SYSTEM.md";
const APPENDED_PROMPT: &str = ".omp/APPEND_SYSTEM.md";

/// What the driver and its project have put in the system prompt, if any reply depends on that.
fn system_prompt(world: &World, child: Option<&str>, cwd: &Path) -> Result<String, String> {
    let replies = world.scenario.replies_to(child).iter();
    let tests: Vec<_> = replies.filter_map(|it| it.when.system.as_ref()).collect();
    if tests.is_empty() {
        return Ok(String::new());
    } else if child.is_some() {
        return Err(not_modelled("`when.system` in a subagent's reply"));
    } else if tests.iter().any(|test| test.needs_whole_text()) {
        return Err(not_modelled("`lacks` or `matches` in `when.system`"));
    }
    let read = |name: &str| Some(decode(&fs::read(cwd.join(name)).ok()?).into_owned());
    let given = |flag: &Option<String>, usual_file: &str| match flag {
        Some(text) => read(text).or_else(|| Some(text.clone())),
        None => read(usual_file),
    };
    let parts = [
        given(&world.args.system_prompt, OWN_PROMPT),
        read(".omp/AGENTS.md").or_else(|| read("AGENTS.md")),
        given(&world.args.appended_system_prompt, APPENDED_PROMPT),
    ];
    let known = parts.into_iter().flatten().collect::<Vec<_>>().join("\n");
    // Which of the other files reach the model depends on omp's priorities among them.
    let others = world
        .surroundings
        .files(Moment::SystemPrompt, cwd, &world.release);
    let is_known = |file: &Path| {
        [OWN_PROMPT, APPENDED_PROMPT]
            .iter()
            .any(|it| file == cwd.join(it))
    };
    for file in others.into_iter().filter(|file| !is_known(file)) {
        let text = files::read(&file).unwrap_or_default();
        if tests
            .iter()
            .any(|test| test.passes(&text) && !test.passes(&known))
        {
            let file = file.display();
            return Err(not_modelled(format_args!(
                "`when.system` on the text of {file}"
            )));
        }
    }
    Ok(known)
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
    hashed(&said)
}

fn hashed(said: &str) -> String {
    format!("{:016x}", fingerprint(said))
}
