//! Scenarios: what the *model* replies, so that one file drives both the fake and real omp.

mod abilities;
mod bash;
mod builtin;
mod cursor;
mod event_mark;
mod expect;
mod fault;
mod forms;
mod futile;
mod invocation;
mod launch;
mod load;
mod model;
mod reply;
mod settings;
mod step;
mod syntax;
mod text_test;
mod when;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

pub use abilities::{Abilities, ContextWindow, Level};
pub use bash::Bash;
pub use builtin::{Builtin, Mode};
pub use cursor::Cursor;
pub(crate) use event_mark::ACP_FRAMES;
pub use event_mark::EventMark;
pub use expect::{Expect, FileTexts};
pub use fault::{CutLine, ExtraFrame, Fault, ProbeFault, ResumeFault, StdinFault};
pub use forms::InnerPath;
pub use invocation::{Fields, Invocation, ReleaseNumber, Resume, RunMode, Signal, SignalAt};
pub use load::{Error, read_text};
pub use model::{Api, Cost, Model, ModelEntry, ModelName};
pub use reply::{Block, Cut, Finish, HttpError, Part, Phase, Repeat, Reply, Text, Tool, Usage};
pub use settings::{Approval, ApprovalMode, EditMode, Settings, config_of_a_run};
pub use step::{ClientStep, StepEnd};
pub use text_test::TextTest;
pub use when::{Request, When};

use crate::shared::host_script::HostScript;

/// The newest scenario format that this release reads.
const FORMAT: u32 = 1;

/// What the model answers when omp asks it to summarise the thread.
pub const SUMMARY: &str = "Summary of the work so far.";

/// What the model answers when omp asks it for a session's title.
pub const TITLE: &str = "A title";

/// The signature of a thinking block for which the scenario gives none.
pub const SIGNATURE: &str = "c2lnbmF0dXJl";

/// What the model replies, how omp is set up and run, and what should come of it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "fake-omp scenario")]
#[non_exhaustive]
pub struct Scenario {
    /// The built-in's name, or the file's name without its extension.
    #[serde(skip)]
    pub name: String,
    /// Differs between scenarios of another text or path, which count their launches apart.
    #[serde(skip)]
    identity: u64,
    /// Where an editor finds the JSON Schema. Not read.
    #[serde(rename = "$schema")]
    schema: Option<String>,
    /// The version of this format. 1 if left out.
    #[schemars(range(min = 1, max = 1))]
    format: Option<u32>,
    /// One line on what the scenario shows.
    pub shows: String,
    /// Where the behaviour was seen or reported.
    pub source: String,
    /// What a program that drives omp must make of it.
    pub driver: Option<Driver>,
    /// The API that the models speak. `openai-completions` if left out.
    pub api: Api,
    /// What the models cost. Nothing if left out.
    pub cost: Cost,
    /// The levels at which the models think. If left out, those that omp gives to each name.
    pub reasoning: Option<Vec<Level>>,
    /// Whether the models take images. If left out, what omp gives to each name.
    pub images: Option<bool>,
    /// The models' context window, in tokens, from 50000. If left out, what omp gives to each name.
    pub context_window: Option<ContextWindow>,
    /// Further models, and those whose API, prices or abilities differ.
    #[serde(rename = "model")]
    pub model_entries: Vec<ModelEntry>,
    /// The model's replies to the main agent, in order.
    #[serde(rename = "reply")]
    pub replies: Vec<Reply>,
    /// The model's replies to subagents.
    #[serde(rename = "child")]
    pub children: Vec<Child>,
    /// What the RPC command `bash` gives.
    pub bash: Vec<Bash>,
    /// omp's settings.
    pub settings: Settings,
    /// Files, by path and content, that `ompkit check` puts in the working directory first.
    pub files: BTreeMap<InnerPath, String>,
    /// The calls of omp that `ompkit check` makes. One plain call if left out.
    #[serde(rename = "run")]
    pub runs: Vec<Invocation>,
    /// Each named run goes on in the process and the session that the one before it has left.
    pub sequence: bool,
    /// Process and byte-level faults. Fake only.
    pub fault: Option<Fault>,
    /// Faults of RPC mode and the registry. Fake only.
    pub host: Option<HostScript>,
}

impl Scenario {
    /// Whether it asks for something that real omp cannot be made to do.
    pub fn fake_only(&self) -> bool {
        self.fault.is_some() || self.host.is_some()
    }

    /// The replies to the main agent, and then those to each subagent.
    pub fn every_reply(&self) -> impl Iterator<Item = &Reply> {
        let children = self.children.iter().flat_map(|child| &child.replies);
        self.replies.iter().chain(children)
    }

    /// The tool calls in all those replies.
    pub fn every_call(&self) -> impl Iterator<Item = &Tool> {
        self.every_reply().flat_map(Reply::calls)
    }

    /// A mistake that shows only in the file as a whole.
    fn mistake(&self) -> Option<&'static str> {
        self.mistake_in_sequence().or_else(|| self.idle_key())
    }

    fn mistake_in_sequence(&self) -> Option<&'static str> {
        let mut runs = self.runs.iter().filter(|_| self.sequence);
        runs.find_map(|run| {
            if run.name.is_none() || !matches!(run.modes[..], [RunMode::Rpc | RunMode::Acp]) {
                Some("each run of a `sequence` needs a `name`, and one mode, `rpc` or `acp`")
            } else if !run.capabilities.is_empty() {
                Some("in a `sequence` a step sends `initialize`; give it the `clientCapabilities`")
            } else {
                None
            }
        })
    }

    /// A key that no model of the scenario could act on.
    fn idle_key(&self) -> Option<&'static str> {
        let listed = self.model_entries.iter().filter_map(|entry| entry.api);
        let apis: Vec<_> = listed.chain([self.api]).collect();
        let mut parts = self.every_reply().flat_map(Reply::parts);
        parts.find_map(|part| match part {
            Part::Text(_, Some(_)) if !apis.contains(&Api::OpenaiResponses) => {
                Some("`phase` needs `api = \"openai-responses\"`")
            }
            Part::Thinking(_, Some(_)) if apis.iter().all(|&api| api == Api::OpenaiCompletions) => {
                Some("`signature` needs `api = \"anthropic-messages\"` or `\"openai-responses\"`")
            }
            _ => None,
        })
    }

    /// The calls to make: those listed, or else one plain call.
    pub fn steps(&self) -> Vec<Invocation> {
        if self.runs.is_empty() {
            vec![Invocation::default()]
        } else {
            self.runs.clone()
        }
    }

    /// The replies for the subagent with this id, such as `Alpha`, `Alpha-2` or `Alpha.Kid`.
    ///
    /// The whole id is tried first, then the name that it was spawned under, then `*`.
    pub fn child_replies(&self, id: &str) -> &[Reply] {
        let own = id.rsplit('.').next().unwrap_or(id);
        let unnumbered = match own.rsplit_once('-') {
            Some((name, number)) if number.parse::<u32>().is_ok() => name,
            _ => own,
        };
        [id, own, unnumbered, "*"]
            .into_iter()
            .find_map(|name| self.children.iter().find(|child| child.name == name))
            .map_or(&[], |child| &child.replies)
    }
}

/// The model's replies to one subagent.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Child {
    /// The `name` in the `task` call, or `*` for every subagent with no entry of its own.
    pub name: String,
    /// Its replies, in order. Each subagent goes through them from the start.
    #[serde(default, rename = "reply")]
    pub replies: Vec<Reply>,
}

/// What a program that drives omp must make of a scenario.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Driver {
    /// The right behaviour, to follow the words "A driver must".
    pub must: String,
    /// The answer to print, with exit 0. If left out, there is none to trust and it must fail.
    pub answer: Option<String>,
    /// Whether `ompkit judge` can tell from the driver's stdout and exit status.
    #[serde(default)]
    pub judged: Judged,
    /// The least size of prompt that brings the fault out.
    pub prompt_bytes: Option<usize>,
}

/// Whether a driver's stdout and exit status show that it got a scenario right.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Judged {
    /// They do.
    #[default]
    Always,
    /// Only once the driver's own timeout has passed.
    WithTimeout,
    /// They do not: it takes a resume, or the right behaviour is a warning.
    Never,
}

/// The JSON Schema of a scenario file, as JSON text.
pub fn json_schema() -> String {
    format!("{:#}\n", schemars::schema_for!(Scenario).to_value())
}
