//! One call of omp in print mode, and the reading of what it printed.

use std::process::Command;

use fake_omp::shared::scenario::EventMark;
use ompkit_protocol::json;
use ompkit_protocol::schema::Schema;
use serde_json::Value;

use crate::alarm::check::{Context, NoPass, Outcome, ensure};
use crate::alarm::observation::outline::label;
use crate::alarm::observation::{read, read_stderr};
use crate::host::process::{Exit, Process};
use crate::host::sandbox::Sandbox;

/// A longer answer is observed by its beginning and its size.
const MAX_FACT_CHARS: usize = 80;

/// A call that has ended.
#[derive(Clone)]
pub(crate) struct Turn {
    pub(crate) exit: Exit,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
    /// The lines that are JSON objects.
    pub(crate) events: Vec<Value>,
}

impl Turn {
    pub(crate) async fn run(
        cx: &Context,
        sandbox: &Sandbox,
        omp: Command,
        stdin: &str,
    ) -> Outcome<Self> {
        let mut process = cx.spawn(sandbox, omp)?;
        cx.given(stdin);
        process.send(stdin);
        Self::finish(&mut process).await
    }

    pub(crate) async fn finish(process: &mut Process) -> Outcome<Self> {
        let output = process.finish().await;
        let events = lines(&output.stdout).filter_map(|line| json::parse::<Value>(line).ok());
        Ok(Self {
            exit: output.exit?,
            events: events.filter(Value::is_object).collect(),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }

    /// Observes the exit, the answer and both streams under `name`.
    pub(crate) fn observe(&self, cx: &Context, name: &str) {
        let fact = |what: &str| format!("{name} {what}").trim_start().to_owned();
        cx.fact(&fact("ends with"), self.exit);
        if let Some(answer) = self.answer() {
            let shown = match answer.char_indices().nth(MAX_FACT_CHARS) {
                Some((end, _)) => format!("{}… ({} bytes)", &answer[..end], answer.len()),
                None => answer.into(),
            };
            cx.fact(&fact("answer"), shown);
        }
        cx.stream(&fact("stdout"), read(&self.stdout));
        cx.stream(&fact("stderr"), read_stderr(&self.stderr));
        if self.events.is_empty() {
            let printed = if self.stdout.is_empty() {
                "nothing"
            } else {
                "text"
            };
            cx.fact(&fact("prints"), printed);
        } else {
            cx.events(&fact("stdout"), &self.events);
        }
    }

    /// Every line must be JSON that satisfies the stream's schema.
    pub(crate) fn validate(&self, cx: &Context) -> Outcome {
        for (line, number) in lines(&self.stdout).zip(1..) {
            cx.count("stream lines", 1);
            let problem = match json::parse(line) {
                Ok(event) => Schema::OmpStream
                    .validate(&event)
                    .err()
                    .map(|e| e.to_string()),
                Err(error) => Some(format!("is not JSON ({error})")),
            };
            if let Some(problem) = problem {
                let got = format!("line {number} {problem}\n{}", String::from_utf8_lossy(line));
                return Err(NoPass::failed(
                    "every line to be an event that fits the schema",
                    got,
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn exits(&self, code: i32) -> Outcome {
        let expected = Exit::Code(code);
        ensure(self.exit == expected, expected, self.outline())
    }

    pub(crate) fn answers(&self, expected: &str) -> Outcome {
        let answer = self.answer().unwrap_or_default();
        let got = format!("the answer {answer:?}\n{}", self.outline());
        ensure(
            answer == expected,
            format_args!("the answer {expected:?}"),
            got,
        )
    }

    pub(crate) fn stops_for(&self, expected: &str) -> Outcome {
        let reason = self.last_message()["stopReason"].as_str();
        let expected_text = format!("a last assistant message whose stopReason is {expected:?}");
        ensure(reason == Some(expected), expected_text, self.outline())
    }

    /// The exit and the order of events, as evidence.
    pub(crate) fn outline(&self) -> String {
        let mut labels = Vec::from_iter(self.events.iter().map(label));
        labels.retain(|label| !label.starts_with("message_update"));
        match (labels.is_empty(), self.stdout.is_empty()) {
            (_, true) => format!("{} with nothing on stdout", self.exit),
            (true, _) => format!(
                "{} after {:?}",
                self.exit,
                String::from_utf8_lossy(&self.stdout)
            ),
            (false, _) => format!("{} after {}", self.exit, labels.join(", ")),
        }
    }

    pub(crate) fn of_type(&self, kind: &str) -> impl DoubleEndedIterator<Item = &Value> {
        self.events
            .iter()
            .filter(move |event| event["type"] == kind)
    }

    /// The indexes of the event that `mark` names, and of the later ones of its kind.
    pub(crate) fn places(&self, mark: &EventMark) -> impl Iterator<Item = usize> {
        let places = (0..self.events.len()).filter(|&at| mark.matches(&self.events[at]));
        places.skip(mark.nth() - 1)
    }

    /// The same turn without the events after `mark`.
    pub(crate) fn through(&self, mark: &EventMark) -> Self {
        let mut part = self.clone();
        let kept = self.places(mark).next().map_or(0, |at| at + 1);
        part.events.truncate(kept);
        let lines = self.stdout.split_inclusive(|&byte| byte == b'\n');
        part.stdout
            .truncate(lines.take(kept).map(<[u8]>::len).sum());
        part
    }

    /// The id on the first `session` line.
    pub(crate) fn session(&self) -> Option<&str> {
        self.of_type("session").next()?["id"].as_str()
    }

    /// The finished messages of one role.
    pub(crate) fn messages(&self, role: &str) -> impl DoubleEndedIterator<Item = &Value> {
        let messages = self.of_type("message_end").map(|event| &event["message"]);
        messages.filter(move |message| message["role"] == role)
    }

    /// The last finished assistant message, or null.
    pub(crate) fn last_message(&self) -> &Value {
        self.messages("assistant")
            .next_back()
            .unwrap_or(&Value::Null)
    }

    /// The last assistant text block that is not blank.
    pub(crate) fn answer(&self) -> Option<&str> {
        let mut blocks = self.messages("assistant").flat_map(texts);
        blocks.rfind(|text| !text.trim().is_empty())
    }
}

/// A message's text blocks.
pub(crate) fn texts(message: &Value) -> impl DoubleEndedIterator<Item = &str> {
    let blocks = message["content"].as_array().into_iter().flatten();
    let blocks = blocks.filter(|block| block["type"] == "text");
    blocks.filter_map(|block| block["text"].as_str())
}

pub(crate) fn lines(stdout: &[u8]) -> impl Iterator<Item = &[u8]> {
    stdout
        .split_inclusive(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii_end)
}

/// Reads events until one satisfies `wanted`. It is a failure if the stream ends first.
pub(crate) async fn until(
    process: &mut Process,
    what: &str,
    mut wanted: impl FnMut(&Value) -> bool,
) -> Outcome<Value> {
    while let Some(line) = process.line().await? {
        if let Some(event) = json::parse(&line).ok().filter(&mut wanted) {
            return Ok(event);
        }
    }
    Err(NoPass::failed(what, Turn::finish(process).await?.outline()))
}
