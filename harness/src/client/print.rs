//! One call of omp in print mode, and the reading of what it printed.

use fake_omp::shared::scenario::EventMark;
use ompkit_protocol::json;
use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use super::frame::{acp_kind, label};
use super::rpc::PROBE;
use super::{NoPass, Outcome, ensure};
use crate::host::process::{Exit, Process};

/// What a call has printed.
#[derive(Clone)]
pub(crate) struct Turn {
    pub(crate) exit: Exit,
    /// Until it has, `exit` means nothing.
    pub(crate) has_ended: bool,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
    /// The lines that are JSON objects.
    pub(crate) events: Vec<Value>,
}

impl Turn {
    /// Some frames of an omp in RPC or ACP mode, to be read as a call is.
    pub(crate) fn under_way(frames: &[Value]) -> Self {
        let mut events = frames.to_vec();
        events.retain(|frame| frame["id"] != PROBE);
        let lines = events.iter().map(|frame| format!("{frame}\n"));
        Self {
            exit: Exit::Code(0),
            has_ended: false,
            stdout: lines.collect::<String>().into(),
            stderr: String::new(),
            events,
        }
    }

    pub(crate) async fn finish(process: &mut Process) -> Outcome<Self> {
        let output = process.finish().await;
        let events = lines(&output.stdout).filter_map(|line| json::parse::<Value>(line).ok());
        Ok(Self {
            exit: output.exit?,
            has_ended: true,
            events: events.filter(Value::is_object).collect(),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }

    /// Every line must be JSON that satisfies the stream's schema.
    pub(crate) fn fits_schema(&self) -> Outcome {
        for (line, number) in lines(&self.stdout).zip(1..) {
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
        let mut labels: Vec<_> = self.events.iter().map(label).collect();
        labels.retain(|label| !label.starts_with("message_update"));
        match (labels.is_empty(), self.stdout.is_empty()) {
            (true, _) if !self.has_ended => "no frame".into(),
            _ if !self.has_ended => labels.join(", "),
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
        let is_named = |event: &Value| match acp_kind(event) {
            Some("result" | "error") => mark.matches(&json!({"type": "response"})),
            Some(kind) => {
                let name = kind.rsplit('/').next().and_then(|it| it.split(' ').next());
                mark.matches(&json!({"type": name}))
            }
            None => mark.matches(event),
        };
        let places = (0..self.events.len()).filter(move |&at| is_named(&self.events[at]));
        places.skip(mark.nth() - 1)
    }

    /// The same turn with only its first `kept` events.
    pub(crate) fn first(&self, kept: usize) -> Self {
        let mut part = self.clone();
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
