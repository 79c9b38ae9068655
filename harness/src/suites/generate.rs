//! Conversations that nobody chose. A seed gives one for print mode and one for RPC mode, the same
//! in every build, and each is a check named after its mode and seed.
//!
//! Replies are used in order and the last repeats, so any sequence of them is a valid scenario.
//! The generator therefore knows nothing of what omp will do. It only avoids what omp itself does
//! differently from run to run, such as two calls that race.

mod commands;
mod dice;
mod replies;
mod rpc_mode;
mod setup;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs, io};

use serde_json::{Value, json};

pub(crate) use commands::RpcScript;
use dice::Dice;
use replies::Author;
use setup::Setup;

use crate::alarm::check::{Check, Context};
use crate::host::sandbox::Calls;
use crate::suites::case::CaseFile;

/// What the names of generated checks begin with.
pub(crate) const PREFIX: &str = "generated/";

/// The most conversations of one mode in one run.
pub const MAX_COUNT: u32 = 100_000;

/// This many neighbouring seeds start omp in the same way in RPC mode, and so can share a process.
const SEEDS_A_PROCESS: u32 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Print,
    Rpc,
}

impl Mode {
    pub const NAMES: [&str; 2] = ["print", "rpc"];
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "print" => Ok(Self::Print),
            "rpc" => Ok(Self::Rpc),
            _ => Err(format!("`{name}` is neither print nor rpc")),
        }
    }
}

/// All that decides a conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Draw {
    pub mode: Mode,
    pub seed: u32,
}

/// Such as `rpc-17`.
impl fmt::Display for Draw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", Mode::NAMES[self.mode as usize], self.seed)
    }
}

pub(crate) struct Conversation {
    /// The name of its check.
    pub(crate) name: String,
    pub(crate) scenario: Value,
    /// None in print mode, where the scenario's `run` says it all.
    pub(crate) client: Option<RpcScript>,
}

impl Draw {
    /// The draw that a check's name stands for.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (mode, seed) = name.strip_prefix(PREFIX)?.split_once('-')?;
        Some(Self {
            mode: mode.parse().ok()?,
            seed: seed.parse().ok()?,
        })
    }

    /// Writes its scenario into `folder`, and in RPC mode the client's commands beside it.
    pub fn save(self, folder: &Path) -> io::Result<()> {
        let conversation = self.conversation();
        fs::create_dir_all(folder)?;
        let file = |extension: &str| folder.join(format!("{self}.{extension}"));
        fs::write(file("json"), format!("{:#}\n", conversation.scenario))?;
        match conversation.client {
            Some(client) => fs::write(file("client"), format!("{:#}\n", json!(client))),
            None => Ok(()),
        }
    }

    /// Draws with equal numbers have the same [`Setup`].
    fn process(self) -> u32 {
        match self.mode {
            Mode::Print => self.seed,
            Mode::Rpc => self.seed / SEEDS_A_PROCESS,
        }
    }

    fn conversation(self) -> Conversation {
        let dice = |purpose: u64, seed: u32| {
            Dice::new((self.mode as u64) << 40 | purpose << 32 | u64::from(seed))
        };
        let setup = Setup::draw(&mut dice(0, self.process()), self.mode);
        let dice = &mut dice(1, self.seed);
        let prompts = (0..dice.within(2..=4))
            .map(|_| words::prompt(dice))
            .collect::<Vec<_>>();
        let mut author = Author::new(dice, &setup, self.seed);
        let mut replies = author.replies(&prompts);
        let mut scenario = setup.scenario();
        let client = match self.mode {
            Mode::Print => {
                replies.insert(0, author.closing_reply());
                scenario["run"] = setup.runs(author.dice, &prompts);
                None
            }
            Mode::Rpc => Some(RpcScript::draw(&mut author, &prompts)),
        };
        let (api, count) = (setup.api.as_str(), replies.len());
        scenario["shows"] =
            format!("{} prompts and {count} replies on {api}.", prompts.len()).into();
        scenario["reply"] = replies.into();
        scenario["child"] = author.children.into();
        Conversation {
            name: format!("{PREFIX}{self}"),
            scenario,
            client,
        }
    }
}

impl Conversation {
    pub(crate) fn summary(&self) -> &str {
        self.scenario["shows"].as_str().unwrap_or_default()
    }
}

pub(crate) fn checks(draws: impl IntoIterator<Item = Draw>) -> io::Result<Vec<Check>> {
    let mut by_process = BTreeMap::<_, BTreeMap<_, _>>::new();
    for draw in draws {
        let alike = by_process.entry((draw.mode, draw.process())).or_default();
        alike.insert(draw.seed, draw.conversation());
    }
    let mut checks = Vec::new();
    for ((mode, _), alike) in by_process {
        let alike: Vec<_> = alike.into_values().collect();
        checks.push(match mode {
            Mode::Print => in_print_mode(&alike[0])?,
            Mode::Rpc => rpc_mode::check(alike),
        });
    }
    Ok(checks)
}

fn in_print_mode(conversation: &Conversation) -> io::Result<Check> {
    let (name, text) = (&conversation.name, conversation.scenario.to_string());
    let file = CaseFile::parse(name, &text, Calls::Run)?;
    let play = async move |cx: &Context| {
        let sandbox = file.sandbox(cx).await?;
        cx.unless_refused(&sandbox, file.play_in(cx, &sandbox).await)
    };
    Ok(Check::new(name, conversation.summary(), play))
}
