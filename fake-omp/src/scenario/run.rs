//! The calls of omp that `ompkit check` makes for a scenario, and what should come of each.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::InnerPath;

/// One call of omp.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Run {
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

impl Default for Run {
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

impl Run {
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

/// An event: its type (`agent_end`), with a role (`message_end:assistant`), or the kind of a
/// `message_update` (`text_delta`). `#2` at the end means the second such event.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct EventMark {
    pub(super) kind: String,
    pub(super) role: Option<String>,
    nth: usize,
}

impl EventMark {
    /// Whether the event is of this kind, whichever occurrence it is.
    pub fn matches(&self, event: &Value) -> bool {
        let kind = self.kind.as_str();
        (event["type"] == kind || event["assistantMessageEvent"]["type"] == kind)
            && (self.role.as_deref()).is_none_or(|role| event["message"]["role"] == role)
    }

    /// Which occurrence is meant, from 1.
    pub fn nth(&self) -> usize {
        self.nth
    }
}

impl TryFrom<String> for EventMark {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (label, nth) = text.split_once('#').unwrap_or((&text, "1"));
        let (kind, role) = match label.split_once(':') {
            Some((kind, role)) => (kind, Some(role)),
            None => (label, None),
        };
        let word =
            |s: &str| !s.is_empty() && s.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        match nth.parse() {
            Ok(nth @ 1..) if word(kind) && role.is_none_or(word) => Ok(Self {
                kind: kind.into(),
                role: role.map(Into::into),
                nth,
            }),
            _ => Err(format!(
                "{text:?} names no event; write it like `agent_end` or `message_end:assistant#2`"
            )),
        }
    }
}

impl fmt::Display for EventMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        if let Some(role) = &self.role {
            write!(f, ":{role}")?;
        }
        if self.nth > 1 {
            write!(f, "#{}", self.nth)?;
        }
        Ok(())
    }
}
