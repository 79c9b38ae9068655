//! The calls of omp that `ompkit check` makes for a scenario, and what should come of each.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{EventMark, InnerPath};

/// One call of omp.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Invocation {
    /// What goes to stdin. `Say hello.` if left out.
    pub prompt: String,
    /// Replaces the usual `-p --mode=json --auto-approve --model mock/m1`.
    pub flags: Option<Vec<String>>,
    /// Arguments to add after the flags.
    pub args: Vec<String>,
    /// Adds `--resume` with the id from the latest call that printed one.
    pub resume: Option<Resume>,
    /// A folder to run in, which is made if need be.
    pub cwd: Option<InnerPath>,
    /// A folder to remove first.
    pub remove: Option<InnerPath>,
    /// A signal to send.
    pub signal: Option<SignalAt>,
    /// What should come of it.
    pub expect: Expect,
}

impl Default for Invocation {
    fn default() -> Self {
        Self {
            prompt: "Say hello.".into(),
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
    /// omp's arguments, given the session id from the latest call that printed one.
    pub fn argv(&self, session: &str) -> Vec<String> {
        const USUAL: [&str; 5] = ["-p", "--mode=json", "--auto-approve", "--model", "mock/m1"];
        let mut argv = (self.flags.clone()).unwrap_or_else(|| USUAL.map(String::from).into());
        if let Some(resume) = self.resume {
            let id = match resume {
                Resume::Id => session,
                Resume::Prefix => session.get(..8).unwrap_or(session),
            };
            argv.extend(["--resume".into(), id.into()]);
        }
        argv.extend_from_slice(&self.args);
        argv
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

/// What should come of a call. What is left out is not checked.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Expect {
    /// The exit code.
    pub exit: Option<i32>,
    /// The last assistant text block that is not blank, exactly; `""` if there is none.
    pub answer: Option<String>,
    /// The `stopReason` of the last assistant message.
    pub stop_reason: Option<String>,
    /// Events that occur in this order, with any others between them.
    pub events: Vec<EventMark>,
    /// Events that do not occur.
    pub no_events: Vec<EventMark>,
    /// Text that stdout contains.
    pub stdout: Option<String>,
    /// Text that stderr contains.
    pub stderr: Option<String>,
}
