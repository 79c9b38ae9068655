//! The roster: which agents there are and how each is started.
//!
//! The names and the file format are magi's, so an existing `magi.toml` works as it is.

mod file;
mod layer;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use file::ConfigError;

/// A coding-agent CLI.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AgentKind {
    /// Claude Code.
    Claude,
    /// opencode.
    Opencode,
    /// Antigravity, whose program is `agy`.
    Antigravity,
    /// Codex.
    Codex,
    /// oh-my-pi.
    Omp,
    /// Any program that prints its answer as plain text.
    Command,
}

impl AgentKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Claude,
        Self::Opencode,
        Self::Antigravity,
        Self::Codex,
        Self::Omp,
        Self::Command,
    ];

    /// The program to look for on PATH. A `Command` names its own.
    pub fn program(self) -> Option<&'static str> {
        match self {
            Self::Claude | Self::Opencode | Self::Codex | Self::Omp => Some(self.as_str()),
            Self::Antigravity => Some("agy"),
            Self::Command => None,
        }
    }

    /// The name in a config file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Opencode => "opencode",
            Self::Antigravity => "antigravity",
            Self::Codex => "codex",
            Self::Omp => "omp",
            Self::Command => "command",
        }
    }
}

impl fmt::Display for AgentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How the prompt reaches the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Delivery {
    /// On stdin, which is then closed.
    Stdin,
    /// As the last argument, where other users of the machine can see it. opencode would alter
    /// that argument, so it gets the prompt on stdin instead.
    Argv,
    /// In a private file that the last argument points to.
    File,
}

/// One agent of a roster: an `[[agents]]` table.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[agents]] table")]
#[non_exhaustive]
pub struct AgentSpec {
    /// Its name in the roster.
    pub id: String,
    /// Which CLI it is.
    pub kind: AgentKind,
    /// The model, in that CLI's spelling. Without one the CLI chooses.
    pub model: Option<String>,
    /// For [`AgentKind::Command`], the program and its arguments. `{prompt_file}`, `{cwd}`,
    /// `{label}` and `{session}` are filled in.
    #[serde(default)]
    pub command: Vec<String>,
    /// Arguments that go after ours and before the prompt.
    #[serde(default)]
    pub extra_args: Vec<String>,
    /// Added to the environment. A `PATH` here is also where the program is looked for.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Overrides the kind's own [`delivery`](Self::delivery).
    pub prompt_delivery: Option<Delivery>,
    /// Shortens the time limit of a turn, and never lengthens it.
    pub max_turn_secs: Option<u64>,
    /// Whether enforced access passes on all of `extra_args` and `env`, and not only what is
    /// harmless. True from [`new`](Self::new), and false from a roster, which cannot set it.
    #[serde(skip)]
    pub trusted: bool,
}

impl AgentSpec {
    /// An agent with the defaults of its kind.
    pub fn new(id: impl Into<String>, kind: AgentKind) -> Self {
        Self {
            id: id.into(),
            kind,
            model: None,
            command: Vec::new(),
            extra_args: Vec::new(),
            env: BTreeMap::new(),
            prompt_delivery: None,
            max_turn_secs: None,
            trusted: true,
        }
    }

    /// The same agent on this model.
    #[must_use]
    pub fn with_model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// How the prompt is sent. Never argv by default, because prompts exceed its limits.
    pub fn delivery(&self) -> Delivery {
        self.prompt_delivery.unwrap_or(match self.kind {
            AgentKind::Claude | AgentKind::Codex | AgentKind::Omp | AgentKind::Command => {
                Delivery::Stdin
            }
            AgentKind::Opencode | AgentKind::Antigravity => Delivery::File,
        })
    }

    /// The time limit of a turn that was offered `budget`.
    pub fn turn_timeout(&self, budget: Duration) -> Duration {
        self.max_turn_secs
            .map_or(budget, |secs| budget.min(Duration::from_secs(secs)))
    }

    /// The name of the program that is started.
    pub fn program(&self) -> Option<&str> {
        self.kind
            .program()
            .or_else(|| self.command.first().map(String::as_str))
    }

    /// Where that program is, if it can be found from the current directory.
    pub fn locate(&self) -> Option<PathBuf> {
        self.find(self.program()?, &std::env::current_dir().ok()?)
    }

    pub(crate) fn find(&self, program: &str, cwd: &Path) -> Option<PathBuf> {
        let is_path =
            |name: &str| name == "PATH" || cfg!(windows) && name.eq_ignore_ascii_case("PATH");
        let own = self.env.iter().find(|(name, _)| is_path(name));
        let path = own.map(|(_, path)| OsString::from(path));
        which::which_in(program, path.or_else(|| std::env::var_os("PATH")), cwd).ok()
    }
}

/// Leaves out the values of `env`, which is where keys are kept.
impl fmt::Debug for AgentSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentSpec")
            .field("id", &self.id)
            .field("kind", &self.kind)
            .field("model", &self.model)
            .field("command", &self.command)
            .field("extra_args", &self.extra_args)
            .field("env", &self.env.keys())
            .field("prompt_delivery", &self.prompt_delivery)
            .field("max_turn_secs", &self.max_turn_secs)
            .field("trusted", &self.trusted)
            .finish()
    }
}

/// A roster, and whether its agents resume their conversations.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The agents, in the order of the file.
    pub agents: Vec<AgentSpec>,
    /// `[graph] sessions`.
    pub sessions: bool,
    /// The file that lists the agents, or `None` if they were found on PATH.
    pub source: Option<PathBuf>,
}

impl Config {
    /// One agent for each CLI on PATH, and for Claude Code one each for `opus` and `sonnet`.
    pub fn autodetected() -> Self {
        let claude = |model| AgentSpec::new(model, AgentKind::Claude).with_model(model);
        let others = [
            AgentKind::Antigravity,
            AgentKind::Opencode,
            AgentKind::Codex,
            AgentKind::Omp,
        ];
        let agents = ["opus", "sonnet"]
            .map(claude)
            .into_iter()
            .chain(others.map(|kind| AgentSpec::new(kind.as_str(), kind)))
            .filter(|spec| spec.locate().is_some())
            .collect();
        Self {
            agents,
            sessions: true,
            source: None,
        }
    }

    /// The agent with this id.
    pub fn agent(&self, id: &str) -> Option<&AgentSpec> {
        self.agents.iter().find(|spec| spec.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(AgentKind::Claude, "claude", Some("claude"), Delivery::Stdin)]
    #[case(AgentKind::Opencode, "opencode", Some("opencode"), Delivery::File)]
    #[case(AgentKind::Antigravity, "antigravity", Some("agy"), Delivery::File)]
    #[case(AgentKind::Codex, "codex", Some("codex"), Delivery::Stdin)]
    #[case(AgentKind::Omp, "omp", Some("omp"), Delivery::Stdin)]
    #[case(AgentKind::Command, "command", None, Delivery::Stdin)]
    fn each_kind_has_a_name_a_program_and_a_delivery(
        #[case] kind: AgentKind,
        #[case] name: &str,
        #[case] program: Option<&str>,
        #[case] delivery: Delivery,
    ) {
        assert!(AgentKind::ALL.contains(&kind));
        assert_eq!(serde_json::to_value(kind).unwrap(), name);
        assert_eq!(kind.as_str(), name);
        assert_eq!(kind.program(), program);
        assert_eq!(AgentSpec::new("a", kind).delivery(), delivery);
    }

    #[rstest]
    #[case::unset(None, 60)]
    #[case::shorter(Some(5), 5)]
    #[case::longer(Some(600), 60)]
    fn an_agent_can_only_shorten_a_turn(#[case] own: Option<u64>, #[case] secs: u64) {
        let mut spec = AgentSpec::new("a", AgentKind::Omp);
        spec.max_turn_secs = own;
        assert_eq!(spec.turn_timeout(Duration::from_secs(60)).as_secs(), secs);
    }

    #[test]
    fn debug_output_has_no_value_of_the_environment() {
        let mut spec = AgentSpec::new("a", AgentKind::Omp);
        spec.env.insert("API_KEY".into(), "hunter2".into());
        let shown = format!("{spec:?}");
        assert!(shown.contains("API_KEY") && !shown.contains("hunter2"));
    }
}
