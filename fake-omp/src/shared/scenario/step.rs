//! What a client does in RPC or ACP mode, one step at a time.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::forms::{checked, is_name};
use super::{Expect, Fields, FileTexts, Signal};

/// ACP methods that get no response.
const NOTIFICATIONS: [&str; 2] = ["session/cancel", "$/cancel_request"];

/// One thing that a client does. It ends when omp is at rest, unless it says `until`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(rename = "ClientStep")]
#[non_exhaustive]
pub struct ClientStep {
    /// A gate to open.
    pub release: Option<String>,
    /// A prompt to send.
    pub prompt: Option<String>,
    /// An RPC command with its `type`, or an ACP request with its `method` and `params`.
    pub send: Option<Fields>,
    /// Text to write to omp's stdin as it is, in one piece and with a line feed after it.
    pub line: Option<String>,
    /// A signal to send.
    pub signal: Option<Signal>,
    /// Closes omp's stdin.
    pub close_stdin: bool,
    /// Fields that the response has. It must be a success, unless these say otherwise.
    pub gives: Option<Fields>,
    /// The response may be a failure.
    pub may_fail: bool,
    /// Whether the client allows the tool calls that omp asks about.
    pub approve: Option<bool>,
    /// In RPC, fields for the answers to omp's questions. In ACP, the response to each method, or a
    /// list of responses to give in turn.
    pub answer: Fields,
    /// The step ends once these frames have come, in any order.
    pub until: Vec<Fields>,
    /// The step ends once a reply is held at this gate.
    pub until_held: Option<String>,
    /// The step ends once these files are there, written as in `expect`.
    pub until_files: FileTexts,
    /// What the step waits for last. A signal and the end of stdin wait for the exit by themselves.
    pub until_omp: Option<StepEnd>,
    /// Names for values, each with its JSON pointer into the first frame of `until`, or else into the
    /// response. Later steps write `{name}`.
    pub keep: BTreeMap<String, String>,
    /// What should come of it.
    pub expect: Expect,
}

checked!(ClientStep);

/// What omp does for a step to end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StepEnd {
    /// It has no run under way, and has answered every request.
    Rests,
    /// Its process ends.
    Exits,
    /// Nothing: it may still be at work.
    IsBusy,
}

impl ClientStep {
    /// What omp does for the step to end.
    pub fn end(&self) -> StepEnd {
        self.until_omp.unwrap_or(if self.has_own_wait() {
            StepEnd::IsBusy
        } else if self.signal.is_some() || self.close_stdin {
            StepEnd::Exits
        } else {
            StepEnd::Rests
        })
    }

    /// Whether it ends with omp still at work.
    pub fn leaves_busy(&self) -> bool {
        self.end() == StepEnd::IsBusy
    }

    /// Whether it says how to answer omp.
    pub fn has_answers(&self) -> bool {
        self.approve.is_some() || !self.answer.is_empty()
    }

    /// Whether it sends an ACP method that gets no response.
    pub fn notifies(&self) -> bool {
        let method = self.send.as_ref().and_then(|it| it.get("method")?.as_str());
        method.is_some_and(|it| NOTIFICATIONS.contains(&it))
    }

    /// Whether `gives` or `keep` is about the response, so that the step cannot end before it.
    pub fn reads_response(&self) -> bool {
        self.gives.is_some() || !self.keep.is_empty() && self.until.is_empty()
    }

    fn has_own_wait(&self) -> bool {
        !self.until.is_empty() || self.until_held.is_some() || !self.until_files.is_empty()
    }

    fn mistake(&self) -> Option<&'static str> {
        let has_kind = |command: &Fields| {
            let kind = command.get("type").or(command.get("method"));
            kind.is_some_and(Value::is_string)
        };
        let texts = [&self.release, &self.prompt, &self.line];
        let others = [self.send.is_some(), self.signal.is_some(), self.close_stdin];
        let actions = texts.map(Option::is_some).into_iter().chain(others);
        let actions = actions.filter(|&is_given| is_given).count();
        let waits = self.has_own_wait() || self.until_omp.is_some();
        let has_response = self.prompt.is_some() || self.send.is_some();
        let mut gates = self.release.iter().chain(&self.until_held);
        let is_usable = |(name, pointer): (&String, &String)| {
            is_name(name) && !["cwd", "null"].contains(&name.as_str()) && pointer.starts_with('/')
        };
        Some(if actions > 1 {
            "a step has one of `prompt`, `send`, `line`, `release`, `signal` and `close_stdin`; \
             make a step of each"
        } else if actions == 0 && !self.has_answers() && !waits {
            "a step needs `prompt`, `send`, `line`, `release`, `signal`, `close_stdin`, `approve`, \
             `answer` or `until`"
        } else if !self.send.as_ref().is_none_or(has_kind) {
            "`send` needs a `type` in RPC, or a `method` in ACP"
        } else if self.send.as_ref().is_some_and(|it| it.contains_key("id")) {
            "the client gives each command its `id`; leave it out, or write the command as a `line`"
        } else if !has_response && (self.gives.is_some() || self.may_fail) {
            "`gives` and `may_fail` are about the response to a `prompt` or a `send`"
        } else if !self.keep.is_empty() && !has_response && self.until.is_empty() {
            "`keep` takes its values from a response, or from the first frame of `until`"
        } else if self.notifies() && self.reads_response() {
            "this method is a notification, with no response for `gives` or `keep`; use `expect`"
        } else if !self.keep.iter().all(is_usable) {
            "`keep` gives a name other than `cwd` and `null` to a JSON pointer, as in \
             keep.session = \"/data/sessionId\""
        } else if !gates.all(|gate| is_name(gate)) {
            "a gate's name may have only letters, digits, `-` and `_`"
        } else if self.expect.exit.is_some() || self.expect.stderr.is_some() {
            "`exit` and `stderr` belong in the run's `expect`"
        } else {
            return None;
        })
    }
}
