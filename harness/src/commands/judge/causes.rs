//! The flaw behind a failure, where what omp saw of the driver tells it.

use fake_omp::shared::calls::{LoggedCall, prompt_of};
use ompkit_protocol::json;
use serde_json::Value;

use super::mode::DriverMode;
use super::rules::PLAIN;
use super::verdict::{Evidence, Kind};
use crate::client::rpc::is_question;

/// What omp says on stderr while it waits for the rest of a prompt.
const WAITS_FOR_STDIN: &str = "waiting for EOF";

impl Evidence<'_> {
    /// A truer kind for a failure of this `kind`, and the words for it.
    pub(super) fn cause(&self, kind: Kind) -> Option<(Kind, String)> {
        let last = self.trial.calls.last()?;
        let mut calls = self.trial.calls.iter();
        let is_stuck = self.trial.output.exit.is_err() || self.has_timed_out();
        if calls.any(|call| call.asked.is_empty() && call.stderr.contains(WAITS_FOR_STDIN))
            && is_stuck
        {
            Some((
                Kind::OpenStdin,
                "it left omp's stdin open, and omp waits for its end".into(),
            ))
        } else if self.rule.name == PLAIN && self.has_closed_stdin_early(last) {
            let words = "it closed omp's stdin before the turn had ended, which ends the turn";
            Some((Kind::ClosedStdin, words.into()))
        } else if !is_stuck || kind == Kind::Crash {
            None
        } else if let Some(request) = unanswered(last) {
            Some((
                Kind::CommandMissing,
                format!("it never answered omp's `{request}`"),
            ))
        } else {
            // Its greeting may get out before stderr is full. In ACP that is the result of `initialize`.
            let has_answered = |stdout: &str| {
                stdout.contains("\"response\"") || stdout.matches("\"result\"").count() > 1
            };
            let is_blocked = self
                .trial
                .calls
                .iter()
                .any(|call| call.asked.is_empty() && !has_answered(&call.stdout));
            let words = "it does not read omp's stderr, so omp waits to write it";
            (self.rule.floods_stderr && is_blocked).then(|| (Kind::UnreadStderr, words.into()))
        }
    }

    fn has_closed_stdin_early(&self, call: &LoggedCall) -> bool {
        let Some(mode) = DriverMode::of(call).filter(|mode| mode.is_interactive()) else {
            return false;
        };
        let so_far = call
            .printed_when_stdin_ended
            .and_then(|end| call.stdout.get(..end));
        // Real omp does not tell when its stdin ended, but then it never asks the model.
        let is_early = match so_far {
            Some(printed) => !mode.ends_a_turn(printed),
            None => self.options.is_on_real_omp() && call.asked.is_empty(),
        };
        is_early && call.commands.iter().any(|it| prompt_of(it).is_some())
    }
}

/// The frames with which omp has asked its client something.
pub(super) fn requests(call: &LoggedCall) -> Vec<Value> {
    let lines = call
        .stdout
        .lines()
        .filter(|line| line.contains(r#""method":"#));
    let frames = lines.flat_map(|line| json::parse::<Value>(line.as_bytes()));
    let is_request = |frame: &Value| frame.get("jsonrpc").and(frame.get("id")).is_some();
    frames
        .filter(|it| is_question(it) || is_request(it))
        .collect()
}

/// The method of the first of those that has had no answer.
pub(super) fn unanswered(call: &LoggedCall) -> Option<String> {
    let is_answer = |command: &&Value| {
        command["type"] == "extension_ui_response"
            || command.get("result").or(command.get("error")).is_some()
    };
    let answers = call.commands.iter().filter(is_answer);
    let is_open = |request: &Value| answers.clone().all(|it| it["id"] != request["id"]);
    let request = requests(call).into_iter().find(is_open)?;
    request["method"].as_str().map(Into::into)
}
