//! Conversations that nobody chose. A seed gives one for each mode, and each is a check named after
//! its mode and seed. Each has a sandbox and a process of its own, so no verdict depends on another.
//!
//! Replies are used in order and the last repeats, so any sequence of them is a valid scenario.
//! The generator therefore knows nothing of what omp will do. It only avoids what omp itself does
//! differently from run to run, such as two calls that race.

mod acp_mode;
mod calls;
mod commands;
mod dice;
mod replies;
mod rpc_mode;
mod setup;
mod surroundings;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeSet;
use std::path::Path;
use std::{fmt, fs, io};

use fake_omp::shared::scenario::RunMode;
use serde_json::{Value, json};

use commands::RpcScript;
use dice::Dice;
use replies::Author;
use setup::DrawnSetup;
use surroundings::DrawnSurroundings;

use crate::alarm::check::{Check, Context};
use crate::host::sandbox::Calls;
use crate::suites::case::CaseFile;

/// What the names of generated checks begin with.
pub(crate) const PREFIX: &str = "generated/";

/// The most conversations of one mode in one run.
pub const MAX_COUNT: u32 = 100_000;

/// All that decides a conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Draw {
    pub mode: RunMode,
    pub seed: u32,
}

/// Such as `rpc-17`.
impl fmt::Display for Draw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.mode.as_str(), self.seed)
    }
}

struct DrawnConversation {
    /// The name of its check.
    name: String,
    scenario: Value,
    /// Only in RPC mode. In the others the scenario's `run` says it all.
    client: Option<RpcScript>,
    surroundings: DrawnSurroundings,
}

impl Draw {
    /// The draw that a check's name stands for.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (mode, seed) = name.strip_prefix(PREFIX)?.split_once('-')?;
        Some(Self {
            mode: RunMode::named(mode)?,
            seed: seed.parse().ok()?,
        })
    }

    /// Writes its scenario into `folder`, and beside it what a scenario cannot hold.
    pub fn save(self, folder: &Path) -> io::Result<()> {
        let conversation = self.conversation();
        fs::create_dir_all(folder)?;
        let file = |extension: &str| folder.join(format!("{self}.{extension}"));
        fs::write(file("json"), format!("{:#}\n", conversation.scenario))?;
        let rest = json!({"surroundings": conversation.surroundings, "rpc": conversation.client});
        fs::write(file("client"), format!("{rest:#}\n"))
    }

    fn conversation(self) -> DrawnConversation {
        // Each part has dice of its own, so that a change to one leaves the others as they were.
        let dice =
            |part: u64| Dice::new((self.mode as u64) << 40 | part << 32 | u64::from(self.seed));
        let surroundings = DrawnSurroundings::draw(&mut dice(2));
        let setup = DrawnSetup::draw(&mut dice(0), self.mode, &surroundings);
        let dice = &mut dice(1);
        let prompts = (0..dice.within(2..=4))
            .map(|_| words::prompt(dice))
            .collect::<Vec<_>>();
        let mut author = Author::new(dice, &setup, self.seed);
        let mut replies = author.replies(&prompts);
        let mut scenario = setup.scenario();
        for (path, content) in &surroundings.files {
            scenario["files"][path] = content.as_str().into();
        }
        let mut client = None;
        match self.mode {
            RunMode::Print => {
                replies.insert(0, author.closing_reply());
                scenario["run"] = setup.runs(author.dice, &prompts);
            }
            RunMode::Rpc => {
                client = Some(RpcScript::draw(&mut author, &prompts));
                scenario["bash"] = json!([commands::client_command()]);
            }
            RunMode::Acp => {
                let (run, held) = acp_mode::run(author.dice, &setup, &prompts);
                replies.splice(..0, [author.closing_reply(), held]);
                scenario["run"] = json!([run]);
            }
        }
        let (api, count) = (setup.api.as_str(), replies.len());
        scenario["shows"] =
            format!("{} prompts and {count} replies on {api}.", prompts.len()).into();
        scenario["reply"] = replies.into();
        scenario["child"] = author.children.into();
        DrawnConversation {
            name: format!("{PREFIX}{self}"),
            scenario,
            client,
            surroundings,
        }
    }
}

pub(crate) fn checks(draws: impl IntoIterator<Item = Draw>) -> io::Result<Vec<Check>> {
    let draws: BTreeSet<_> = draws.into_iter().collect();
    draws
        .into_iter()
        .map(|draw| check(draw.conversation()))
        .collect()
}

/// Its calls are staged as a test's are, so real omp carries out nothing that chance has written.
fn check(conversation: DrawnConversation) -> io::Result<Check> {
    let (name, text) = (conversation.name.clone(), conversation.scenario.to_string());
    let file = CaseFile::parse(&name, &text, Calls::Staged { workspace: "work" })?;
    let summary = file.scenario.shows.clone();
    Ok(Check::new(&name, &summary, async move |cx: &Context| {
        let mut sandbox = file.sandbox(cx).await?;
        conversation.surroundings.furnish(&mut sandbox)?;
        let outcome = match &conversation.client {
            Some(script) => rpc_mode::play(cx, &file, &sandbox, script).await,
            None => file.play_in(cx, &sandbox).await,
        };
        cx.unless_refused(&sandbox, outcome)
    }))
}
