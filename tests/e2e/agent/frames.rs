//! Holds every frame that these tests give to ompkit, or that the fake prints for it, to its schema.

use std::collections::BTreeSet;
use std::sync::Mutex;

use ompkit_protocol::json;
use ompkit_protocol::schema::Schema;
use rstest::rstest;
use serde_json::Value;

use crate::support::{self, repo};

/// Their fault is a line that is no frame, or is longer than the fake's trace.
const DAMAGED: [&str; 3] = ["stdout-noise", "cut-last-line", "huge-lines"];

/// Validates each line that is a JSON object, and gives the number of those that are not.
#[track_caller]
pub(super) fn validate(stream: &str) -> usize {
    let schema = if stream.starts_with(r#"{"type":"ready""#) {
        Schema::OmpRpc
    } else {
        Schema::OmpStream
    };
    let mut others = 0;
    for line in stream.lines() {
        // A fault can put a terminal's escape before a frame.
        let start = line.find(r#"{"type":"#).filter(|_| !line.starts_with('{'));
        match json::parse::<Value>(&line.as_bytes()[start.unwrap_or(0)..]) {
            Ok(frame) if frame.is_object() => {
                if let Err(violation) = schema.validate(&frame) {
                    panic!("{violation}\nin {line:.2000}");
                }
            }
            _ => others += 1,
        }
    }
    others
}

/// The stream, once it is known to hold only valid frames. A saved session has none, and no schema.
#[track_caller]
pub(super) fn valid(stream: String) -> String {
    if !stream.starts_with(r#"{"type":"title""#) {
        assert_eq!(validate(&stream), 0, "a line is no frame");
    }
    stream
}

/// The stdout of a recording of omp 18.2.3.
#[track_caller]
pub(super) fn recording(name: &str) -> String {
    let path = repo(&format!("tests/recordings/18.2.3/{name}/stdout.jsonl"));
    valid(std::fs::read_to_string(path).unwrap())
}

/// A scratch folder that validates, at the end of its test, all that its fakes have printed.
pub(super) struct Scratch {
    inner: support::Scratch,
    scenarios: Mutex<BTreeSet<String>>,
}

impl Scratch {
    pub(super) fn new() -> Self {
        Self {
            inner: support::Scratch::new(),
            scenarios: Mutex::default(),
        }
    }

    pub(super) fn driver(&self, program: &str, scenario: &str) -> assert_cmd::Command {
        self.scenarios.lock().unwrap().insert(scenario.into());
        self.inner.driver(program, scenario)
    }

    #[cfg(unix)]
    pub(super) fn omp(&self, scenario: &str) -> std::process::Command {
        self.scenarios.lock().unwrap().insert(scenario.into());
        self.inner.omp(scenario)
    }
}

impl std::ops::Deref for Scratch {
    type Target = support::Scratch;

    fn deref(&self) -> &support::Scratch {
        &self.inner
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        for scenario in self.scenarios.get_mut().unwrap().iter() {
            for call in self.inner.fake(scenario).calls() {
                let others = validate(&call.stdout);
                let damaged = DAMAGED.contains(&scenario.as_str());
                assert!(damaged || others == 0, "{others} lines are no frames");
            }
        }
    }
}

#[rstest]
#[case::print("{\"type\":\"message_end\"}")]
#[case::rpc("{\"type\":\"ready\",\"protocolVersion\":\"one\"}")]
#[should_panic(expected = "does not satisfy")]
fn a_frame_that_breaks_its_schema_fails_the_test(#[case] line: &str) {
    valid(line.into());
}
