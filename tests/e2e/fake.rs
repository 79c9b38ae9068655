//! fake-omp in print mode, and `ompkit scenarios`.

mod catalogue;
mod faults;
#[cfg(unix)]
mod generated;
mod providers;
mod refusals;
mod sessions;
#[cfg(unix)]
mod structure;
mod surroundings;
mod tools;
mod transcripts;
mod usage;

use std::process::Command;

use ompkit_harness::host::process::{Exit, Process};
use ompkit_protocol::schema::Schema;
use serde_json::Value;

use crate::rpc::inbox::block_on;
use crate::rpc::omp::spawn;
use crate::support::{FAKE_OMP, Scratch};

const JSON_MODE: [&str; 2] = ["-p", "--mode=json"];

/// The fake in JSON mode on a built-in scenario, or on one given as text.
fn fake(scratch: &Scratch, scenario: &str) -> Command {
    let mut command = scratch.command(FAKE_OMP);
    command
        .args(JSON_MODE)
        .env("FAKE_OMP_HOME", scratch.path("fake"));
    if scenario.contains(['=', '{']) {
        command.env(
            "FAKE_OMP_SCENARIO",
            scratch.write("scenario.toml", scenario),
        );
    } else {
        command.env("FAKE_OMP_SCENARIO", scenario);
    }
    command
}

/// One line of the stream, checked against its schema.
fn event(line: &[u8]) -> Value {
    let event = ompkit_protocol::json::parse(line)
        .unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(line)));
    if let Err(violation) = Schema::OmpStream.validate(&event) {
        panic!("{violation}: {event}");
    }
    event
}

/// A process under way. It is killed if the test ends first.
struct Live {
    process: Process,
    /// How many bytes of stdout the test has read.
    read: usize,
}

impl Live {
    /// Starts it with its stdin still open.
    fn open(command: &mut Command) -> Self {
        let process = spawn(command);
        Self { process, read: 0 }
    }

    fn start(command: &mut Command, prompt: impl AsRef<[u8]>) -> Self {
        let mut live = Self::open(command);
        live.process.send(prompt.as_ref());
        live.process.close_stdin();
        live
    }

    /// Reads up to the next line that contains `text`.
    fn until(&mut self, text: &str) {
        loop {
            let line = block_on(self.process.line()).expect(text).expect(text);
            self.read += line.len() + 1;
            if String::from_utf8_lossy(&line).contains(text) {
                return;
            }
        }
    }

    /// Whether stdout is open, with nothing more to read.
    fn is_quiet(&self) -> bool {
        let stdout = self.process.stdout();
        !stdout.is_closed() && stdout.bytes().len() == self.read
    }

    /// Waits for the exit, and leaves stdin as it is.
    fn wait(&mut self) -> Exit {
        block_on(self.process.wait()).unwrap()
    }

    fn finish(&mut self) -> Done {
        let status = self.wait();
        let output = block_on(self.process.finish());
        Done {
            status,
            stdout: output.stdout,
            stderr: output.stderr,
        }
    }
}

struct Done {
    status: Exit,
    stdout: Vec<u8>,
    stderr: String,
}

fn run(command: &mut Command, prompt: &str) -> Done {
    Live::start(command, prompt).finish()
}

impl Done {
    fn lines(&self) -> Vec<&[u8]> {
        self.stdout.split_inclusive(|&byte| byte == b'\n').collect()
    }

    fn events(&self) -> Vec<Value> {
        self.lines().into_iter().map(event).collect()
    }

    fn session(&self) -> String {
        event(self.lines()[0])["id"].as_str().unwrap().into()
    }

    /// The first text of the last assistant message.
    fn answer(&self) -> String {
        let mut events = self.events().into_iter();
        let last = events
            .rfind(|event| event["type"] == "turn_end")
            .expect(&self.stderr);
        last["message"]["content"][0]["text"]
            .as_str()
            .expect(&self.stderr)
            .into()
    }
}

#[test]
fn an_acp_line_past_the_limit_is_refused_by_name() {
    let scratch = Scratch::new();
    let mut omp = assert_cmd::Command::from(scratch.omp("plain"));
    let line = [vec![b'x'; (64 << 20) + 1], b"\n".into()].concat();
    let refused = omp.arg("acp").write_stdin(line).assert().code(2);
    refused.stderr(predicates::str::contains("longer than the limit"));
}

#[rstest::rstest]
fn a_given_session_id_is_refused_where_a_client_would_see_it(#[values("rpc", "acp")] mode: &str) {
    let scratch = Scratch::new();
    let mut omp = assert_cmd::Command::from(scratch.omp("plain"));
    let refused = omp
        .args(["--mode", mode, "--provider-session-id", "mine"])
        .assert();
    refused
        .code(2)
        .stderr(predicates::str::contains("`--provider-session-id`"));
}
