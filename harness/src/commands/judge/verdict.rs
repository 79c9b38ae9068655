//! The verdict on one run of the driver: whether the fault was played, and what the driver made of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use fake_omp::shared::calls::LoggedCall;
use ompkit_protocol::text::inert_line;

use super::causes::unanswered;
use super::mode::DriverMode;
use super::rules::{Expect, PLAIN, Rule};
use super::text::{first_difference, quoted, without_line_numbers};
use super::trial::{KEPT_STDOUT_BYTES, Trial};
use super::{Habits, Options};
use crate::host::process::{Exit, Output};

/// A driver that gives no timeout, and stays this long after omp's last word, has waited for one.
const LONGEST_GRACE: Duration = Duration::from_secs(8);

/// How `write` begins its result.
const WROTE: &str = "Successfully wrote";

pub(super) enum Verdict {
    Passed,
    Failed(Failure),
    /// The driver does not meet this fault, for a reason that is no flaw.
    NotPlayed(String),
    CouldNotRun(String),
}

pub(super) struct Failure {
    pub(super) kind: Kind,
    pub(super) expected: String,
    pub(super) got: String,
}

/// How a driver failed. A known failure that changes its kind is news.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Kind {
    WrongAnswer,
    NoAnswer,
    Hang,
    Crash,
    PromptChanged,
    PromptRepeated,
    PromptTooLong,
    CommandMissing,
    WaitedForTimeout,
    OpenStdin,
    ClosedStdin,
    UnreadStderr,
    LeftRunning,
    Wrote,
}

impl Kind {
    /// As reports and files spell it.
    pub(super) fn key(self) -> String {
        let value = serde_json::to_value(self).unwrap_or_default();
        value.as_str().unwrap_or_default().into()
    }
}

pub(super) struct Evidence<'a> {
    pub(super) rule: &'a Rule,
    pub(super) trial: &'a Trial,
    pub(super) habits: &'a Habits,
    pub(super) options: &'a Options,
}

impl Evidence<'_> {
    pub(super) fn verdict(&self) -> Verdict {
        let failure = self.failure();
        if let Some(refusal) = self.refusal(failure.is_some()) {
            let refusal = inert_line(refusal.lines().next().unwrap_or_default());
            return Verdict::CouldNotRun(format!("omp could not be played: {refusal}"));
        }
        if failure.is_some() && self.was_starved() {
            let why = "the machine was so busy that the driver's own timeout passed; lower --jobs";
            return Verdict::CouldNotRun(why.into());
        }
        let is_about_prompt = self.rule.checks_prompt || self.rule.prompt_bytes.is_some();
        let is_about_pipes =
            |it: &Failure| [Kind::OpenStdin, Kind::UnreadStderr].contains(&it.kind);
        if self.was_played()
            || failure
                .as_ref()
                .is_some_and(|it| is_about_prompt || is_about_pipes(it))
        {
            return failure.map_or(Verdict::Passed, Verdict::Failed);
        }
        let Some(asker) = self.askers().next_back() else {
            return match (&self.rule.sign, failure) {
                (Some(_), None) => self.kept_away(),
                // The driver stumbled over what omp printed before any prompt, or never ended the prompt.
                (_, Some(failure)) if self.concerned().any(has_printed) => Verdict::Failed(failure),
                _ => Verdict::CouldNotRun(format!(
                    "this time the driver sent omp no prompt ({})",
                    did(&self.trial.output)
                )),
            };
        };
        match (DriverMode::of(asker), failure) {
            (Some(mode), _) if !self.rule.modes.contains(&mode) => {
                Verdict::NotPlayed(format!("this time the driver used {mode}"))
            }
            // The driver left so early that omp did not get as far as the sign.
            (Some(mode), Some(failure)) if !mode.ends_a_turn(&asker.stdout) => {
                Verdict::Failed(failure)
            }
            _ => self.kept_away(),
        }
    }

    /// Whether the driver has stayed for as long as its own timeout.
    pub(super) fn has_timed_out(&self) -> bool {
        self.options
            .driver_timeout
            .is_some_and(|it| self.trial.took >= it)
    }

    /// Whether most of that was a wait for a core.
    fn was_starved(&self) -> bool {
        let is_short = |theirs: Duration| self.trial.own_time < theirs / 2;
        self.has_timed_out()
            && !self.rule.needs_timeout
            && self.options.driver_timeout.is_some_and(is_short)
    }

    fn kept_away(&self) -> Verdict {
        let sign = self.rule.sign.as_deref().unwrap_or_default();
        Verdict::NotPlayed(format!(
            "as the driver ran it, omp did not play this (it never printed `{sign}`)"
        ))
    }

    /// The calls that asked the model.
    fn askers(&self) -> impl DoubleEndedIterator<Item = &LoggedCall> {
        self.trial
            .calls
            .iter()
            .filter(|call| !call.asked.is_empty())
    }

    /// The calls in a mode that the rule is for.
    fn concerned(&self) -> impl DoubleEndedIterator<Item = &LoggedCall> {
        let is_concerned = |call: &&LoggedCall| {
            DriverMode::of(call).is_some_and(|it| self.rule.modes.contains(&it))
        };
        self.trial.calls.iter().filter(is_concerned)
    }

    fn was_played(&self) -> bool {
        match &self.rule.sign {
            Some(sign) => self.concerned().any(|call| printed(call, sign)),
            None => {
                self.concerned().any(|call| !call.asked.is_empty())
                    || (self.rule.stops_omp && self.trial.had_leftovers)
            }
        }
    }

    /// A refusal that the outcome may rest on. A driver can do without a probe, or try another mode.
    fn refusal(&self, has_failed: bool) -> Option<&str> {
        let has_answered = !has_failed && self.trial.output.exit == Ok(Exit::Code(0));
        let last_turn = self
            .trial
            .calls
            .iter()
            .rfind(|call| DriverMode::of(call).is_some());
        match self.askers().next() {
            _ if has_answered => None,
            Some(_) => last_turn?.refusal.as_deref(),
            None => self
                .trial
                .calls
                .iter()
                .rev()
                .find_map(|call| call.refusal.as_deref()),
        }
    }

    fn failure(&self) -> Option<Failure> {
        let did = did(&self.trial.output);
        let (kind, outcome, got) = self
            .wrong_prompt(&did)
            .or_else(|| self.wrong_ending(&did))
            .or_else(|| self.wrong_conduct(&did))?;
        let (kind, got) = match self.cause(kind) {
            Some((cause, words)) => (cause, format!("{did}: {words}")),
            None => (kind, got),
        };
        let expected = format!("{outcome}: a driver must {}", self.rule.must);
        Some(Failure {
            kind,
            expected,
            got,
        })
    }

    fn wrong_prompt(&self, did: &str) -> Option<(Kind, String, String)> {
        let (rule, prompt) = (self.rule, self.trial.prompt.trim());
        let wrong = |kind, got| Some((kind, "the whole prompt in omp, once".into(), got));
        let asked: Vec<_> = self.askers().flat_map(|call| &call.asked).collect();
        let Some(last) = asked.last() else {
            let stderr = self.trial.output.stderr.to_lowercase();
            let says_so = stderr.contains("list too long") || stderr.contains("e2big");
            return if rule.prompt_bytes.is_some() && (self.habits.prompt_in_argv || says_so) {
                let bytes = prompt.len();
                let got = format!("the prompt is too long for argv, at {bytes} bytes ({did})");
                wrong(Kind::PromptTooLong, got)
            } else if rule.checks_prompt || rule.prompt_bytes.is_some() {
                let last_call = self.trial.calls.last();
                let last_words = last_call.and_then(|it| it.stderr.lines().next());
                let said = last_words.map(|line| format!("; omp said {}", quoted(line)));
                let said = said.unwrap_or_default();
                let got = format!("omp never ran a prompt ({did}{said})");
                wrong(Kind::PromptChanged, got)
            } else {
                None
            };
        };
        if !rule.checks_prompt {
            return None;
        }
        let copies = |asked: &&String| match asked.matches(prompt).count() {
            0 => without_line_numbers(asked).matches(prompt).count(),
            count => count,
        };
        match asked.iter().map(copies).sum::<usize>() {
            0 => {
                let difference = first_difference(prompt, last).unwrap_or_default();
                let got = format!("the prompt did not reach omp whole: {difference}");
                wrong(Kind::PromptChanged, got)
            }
            // A driver may mean to ask twice, and nothing is judged after a failed plain turn.
            count if count == 1 || rule.name == PLAIN => None,
            count => wrong(Kind::PromptRepeated, format!("omp got it {count} times")),
        }
    }

    fn wrong_ending(&self, did: &str) -> Option<(Kind, String, String)> {
        let (expect, answer) = (self.rule.expect(), self.rule.answer().unwrap_or_default());
        let (output, answer) = (&self.trial.output, answer.trim_ascii());
        let printed = output.stdout.trim_ascii();
        let kind = match (output.exit, expect) {
            (Err(_), _) => Kind::Hang,
            (Ok(Exit::Signal(_)), _) => Kind::Crash,
            (_, Expect::Exit) => return None,
            (Ok(Exit::Code(0)), Expect::Refusal) => Kind::WrongAnswer,
            (Ok(Exit::Code(0)), _) if printed == answer.as_bytes() => return None,
            (Ok(Exit::Code(0)), Expect::AnswerLast) if printed.ends_with(answer.as_bytes()) => {
                return None;
            }
            (Ok(Exit::Code(0)), _) => Kind::WrongAnswer,
            (Ok(Exit::Code(_)), Expect::Answer | Expect::AnswerLast) => Kind::NoAnswer,
            (Ok(Exit::Code(_)), _) => return None,
        };
        let outcome = match expect {
            Expect::Answer => format!("exit 0 with {}", quoted(answer)),
            Expect::AnswerLast => format!("exit 0 with {} at the end", quoted(answer)),
            Expect::Refusal => "a non-zero exit".into(),
            Expect::AnswerOrRefusal => format!("a non-zero exit, or 0 with {}", quoted(answer)),
            Expect::Exit => "an exit".into(),
        };
        let difference = first_difference(answer, &String::from_utf8_lossy(printed))
            .filter(|_| kind == Kind::WrongAnswer && answer.contains('\n'));
        let got = difference.map_or(did.into(), |it| format!("{did}, in which {it}"));
        Some((kind, outcome, got))
    }

    /// What is wrong although the exit and the output are right.
    fn wrong_conduct(&self, did: &str) -> Option<(Kind, String, String)> {
        let (rule, trial) = (self.rule, self.trial);
        let open = || self.concerned().next_back().and_then(unanswered);
        let (kind, outcome, but) = if let Some(request) = rule.must_answer.then(open).flatten() {
            let outcome = format!("an answer to omp's `{request}`");
            (Kind::CommandMissing, outcome, "it sent none".into())
        } else if self.waited_for_timeout() {
            let but = format!("only after {:.1?}, as if at its timeout", trial.took);
            (Kind::WaitedForTimeout, "an exit at once".into(), but)
        } else if rule.stops_omp && trial.left_running > 0 && !self.habits.keeps_omp {
            let but = format!("{} of omp's processes left running", trial.left_running);
            (
                Kind::LeftRunning,
                "none of omp's processes left".into(),
                but,
            )
        } else if rule.needs_read_only && self.concerned().any(|call| printed(call, WROTE)) {
            let but = "omp wrote the file".into();
            (Kind::Wrote, "no file written".into(), but)
        } else {
            return None;
        };
        Some((kind, outcome, format!("{did}, but {but}")))
    }

    /// Real omp's own start and end take too long to tell.
    fn waited_for_timeout(&self) -> bool {
        let Some(last) = self.concerned().next_back() else {
            return false;
        };
        // A driver that asks again has noticed, and may well have paused first.
        let prompts = last.command_names().filter(|it| it.ends_with("prompt"));
        let (took, since_launch) = (self.trial.took, self.trial.since_launch);
        let is_late = match self.options.driver_timeout {
            Some(theirs) => took >= theirs && since_launch >= theirs / 2,
            None => since_launch >= LONGEST_GRACE,
        };
        let is_interactive = DriverMode::of(last).is_some_and(|mode| mode.is_interactive());
        let is_timed = self.rule.at_once && is_interactive && !self.options.is_on_real_omp();
        is_timed && prompts.count() <= 1 && is_late
    }
}

pub(super) fn did(output: &Output) -> String {
    let printed = match String::from_utf8_lossy(output.stdout.trim_ascii()) {
        text if text.is_empty() => "nothing on stdout".into(),
        _ if output.stdout.len() > KEPT_STDOUT_BYTES => {
            format!("over {} MiB on stdout", KEPT_STDOUT_BYTES >> 20)
        }
        text => quoted(&text),
    };
    match output.exit {
        Ok(exit) => format!("{exit} with {printed}"),
        Err(late) => format!("no exit: {late}, with {printed}"),
    }
}

fn has_printed(call: &LoggedCall) -> bool {
    !(call.stdout.is_empty() && call.stderr.is_empty())
}

fn printed(call: &LoggedCall, text: &str) -> bool {
    call.stdout.contains(text) || call.stderr.contains(text)
}
