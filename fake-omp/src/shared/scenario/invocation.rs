//! The calls of omp that `ompkit check` makes for a scenario, and what should come of each.

use std::slice;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::forms::{checked, is_name};
use super::{ClientStep, EventMark, Expect, InnerPath};

/// A JSON object, or a part of one.
pub type Fields = Map<String, Value>;

const USUAL_PROMPT: &str = "Say hello.";

/// One call of omp.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(rename = "Invocation")]
#[non_exhaustive]
pub struct Invocation {
    /// Makes it a check of its own, in a sandbox of its own.
    pub name: Option<String>,
    /// One line on what a named run shows.
    pub shows: String,
    /// The modes in which it is made, one after another. Only `print` if left out.
    pub modes: Vec<RunMode>,
    /// The first release to which it applies.
    pub since: Option<ReleaseNumber>,
    /// The first later release to which it no longer applies.
    pub before: Option<ReleaseNumber>,
    /// Why the fake cannot play it, so that it is skipped there.
    pub real_only: Option<String>,
    /// If omp does not know an RPC command of it, it is skipped.
    pub optional: bool,
    /// The only prompt, which in print mode goes to stdin. `Say hello.` if left out.
    pub prompt: String,
    /// What the client does in RPC or ACP mode, in place of one prompt.
    #[serde(rename = "step")]
    pub steps: Vec<ClientStep>,
    /// The `clientCapabilities` of an ACP client.
    pub capabilities: Fields,
    /// Replaces the usual `--auto-approve --model mock/m1`, and in print mode `-p --mode=json` too.
    pub flags: Option<Vec<String>>,
    /// Arguments to add after the flags.
    pub args: Vec<String>,
    /// Goes on with the session of the latest call that had one.
    pub resume: Option<Resume>,
    /// A folder to run in, which is made if need be.
    pub cwd: Option<InnerPath>,
    /// A folder to remove first.
    pub remove: Option<InnerPath>,
    /// A signal to send in print mode.
    pub signal: Option<SignalAt>,
    /// What should come of it.
    pub expect: Expect,
}

checked!(Invocation);

impl Default for Invocation {
    fn default() -> Self {
        Self {
            name: None,
            shows: String::new(),
            modes: vec![RunMode::Print],
            since: None,
            before: None,
            real_only: None,
            optional: false,
            prompt: USUAL_PROMPT.into(),
            steps: Vec::new(),
            capabilities: Fields::new(),
            flags: None,
            args: Vec::new(),
            resume: None,
            cwd: None,
            remove: None,
            signal: None,
            expect: Expect::default(),
        }
    }
}

impl Invocation {
    /// omp's arguments in print mode, given the id of the latest session.
    pub fn argv(&self, session: &str) -> Vec<String> {
        self.argv_in(RunMode::Print, session)
    }

    /// omp's arguments in any mode. In ACP it is a request that resumes a session.
    pub fn argv_in(&self, mode: RunMode, session: &str) -> Vec<String> {
        let first_flag = self.flags.iter().flatten().next();
        let mut words = match mode {
            RunMode::Acp if first_flag.is_some_and(|word| word == "acp") => vec![],
            RunMode::Print if self.flags.is_some() => vec![],
            RunMode::Print => vec!["-p", "--mode=json"],
            RunMode::Rpc | RunMode::Acp => vec!["--mode", mode.as_str()],
        };
        match &self.flags {
            Some(flags) => words.extend(flags.iter().map(String::as_str)),
            None => words.extend(["--auto-approve", "--model", "mock/m1"]),
        }
        if let Some(id) = self.resumed(session).filter(|_| mode != RunMode::Acp) {
            words.extend(["--resume", id]);
        }
        words.extend(self.args.iter().map(String::as_str));
        words.into_iter().map(String::from).collect()
    }

    /// What it calls the session that it goes on with.
    pub fn resumed<'a>(&self, session: &'a str) -> Option<&'a str> {
        self.resume.map(|resume| match resume {
            Resume::Id => session,
            Resume::Prefix => session.get(..8).unwrap_or(session),
        })
    }

    /// The steps that are listed, or else the one prompt.
    pub fn client_steps(&self) -> Vec<ClientStep> {
        if !self.steps.is_empty() {
            return self.steps.clone();
        }
        vec![ClientStep {
            prompt: Some(self.prompt.clone()),
            ..ClientStep::default()
        }]
    }

    /// Whether its expectations need omp to have exited.
    pub fn expects_an_end(&self) -> bool {
        self.expect.exit.is_some() || self.expect.stderr.is_some()
    }

    /// Whether it, or one of its steps, sends a signal.
    pub fn signals(&self) -> bool {
        self.signal.is_some() || self.steps.iter().any(|step| step.signal.is_some())
    }

    /// Those of each step, and its own.
    pub(super) fn expectations(&self) -> impl Iterator<Item = &Expect> {
        let of_steps = self.steps.iter().map(|step| &step.expect);
        of_steps.chain([&self.expect])
    }

    /// Whether it applies to omp in this version.
    pub fn applies_to(&self, version: &str) -> bool {
        let core = version.split(['-', '+']).next().unwrap_or_default();
        let Ok(release) = ReleaseNumber::try_from(core.to_owned()) else {
            return true;
        };
        self.since.is_none_or(|since| release >= since)
            && self.before.is_none_or(|before| release < before)
    }

    fn mistake(&self) -> Option<&'static str> {
        let has = |mode| self.modes.contains(&mode);
        let sends = |key| {
            let mut commands = self.steps.iter().filter_map(|step| step.send.as_ref());
            commands.any(|command| command.contains_key(key))
        };
        let mut marks = self
            .expectations()
            .flat_map(|expect| expect.events.iter().chain(&expect.no_events));
        let answers = self.steps.iter().flat_map(|step| step.answer.values());
        let answers =
            answers.flat_map(|it| it.as_array().map_or(slice::from_ref(it), Vec::as_slice));
        let is_response = |it: &Value| it.get("result").or(it.get("error")).is_some();
        Some(if self.modes.is_empty() {
            "`modes` needs at least one of `print`, `rpc` and `acp`"
        } else if !self.name.as_deref().is_none_or(is_name) {
            "a run's `name` may have only letters, digits, `-` and `_`"
        } else if self.since.zip(self.before).is_some_and(|(a, b)| a >= b) {
            "no release is both `since` that one and `before` the other"
        } else if !self.steps.is_empty() && has(RunMode::Print) {
            "print mode takes no steps; add `modes = [\"rpc\"]` or `modes = [\"acp\"]` to the run"
        } else if !self.steps.is_empty() && self.prompt != USUAL_PROMPT {
            "a run has `prompt` or steps; make the prompt a step"
        } else if self.signal.is_some() && self.modes != [RunMode::Print] {
            "a run's `signal` is for print mode; in RPC and ACP make it a step"
        } else if self.resume.is_some() && (self.name.is_some() || self.modes.len() > 1) {
            "a run with `resume` has one mode and no `name`"
        } else if !self.capabilities.is_empty() && !has(RunMode::Acp) {
            "`capabilities` needs `modes = [\"acp\"]`"
        } else if sends("method") && has(RunMode::Rpc) {
            "a step sends a `method`, which is for ACP; an RPC command has a `type`"
        } else if sends("type") && has(RunMode::Acp) {
            "a step sends a `type`, which is for RPC; an ACP request has a `method`"
        } else if has(RunMode::Acp) && !answers.into_iter().all(is_response) {
            "in ACP, `answer` has a `result` or an `error` for each method, as in \
             answer.\"fs/read_text_file\".result.content = \"text\""
        } else if has(RunMode::Acp) && marks.any(|mark| mark.role.is_some()) {
            "an event of ACP has no role or command; name it by its kind, or use `frames`"
        } else {
            return None;
        })
    }
}

/// How a call speaks to omp.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunMode {
    /// One prompt on stdin.
    Print,
    /// `--mode rpc`.
    Rpc,
    /// The Agent Client Protocol.
    Acp,
}

impl RunMode {
    /// Every mode.
    pub const ALL: [Self; 3] = [Self::Print, Self::Rpc, Self::Acp];

    /// The mode that a scenario spells so.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.as_str() == name)
    }

    /// As a scenario spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Print => "print",
            Self::Rpc => "rpc",
            Self::Acp => "acp",
        }
    }
}

/// A release of omp, such as `18.3.4`, `18.3` or `19`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ReleaseNumber([u32; 3]);

impl TryFrom<String> for ReleaseNumber {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut numbers = [0; 3];
        for (number, part) in numbers.iter_mut().zip(text.splitn(3, '.')) {
            let mistake = |_| format!("{text:?} is no release; write it like \"18.3.4\"");
            *number = part.parse().map_err(mistake)?;
        }
        Ok(Self(numbers))
    }
}

/// How a call names the session to resume.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Resume {
    /// By its id.
    Id,
    /// By the first eight characters of its id.
    Prefix,
}

/// A signal, and the event after which it is sent.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SignalAt {
    /// The signal.
    pub name: Signal,
    /// The event.
    pub at: EventMark,
}

/// A signal that ends a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Signal {
    /// SIGHUP.
    Hup = 1,
    /// SIGINT.
    Int = 2,
    /// SIGKILL.
    Kill = 9,
    /// SIGTERM.
    Term = 15,
}

impl Signal {
    /// Its number, which is the same on every Unix.
    pub fn number(self) -> i32 {
        self as i32
    }
}
