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
mod transcripts;
mod usage;

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use ompkit_protocol::schema::Schema;
#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{DEADLINE, FAKE_OMP, Scratch};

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
    child: Child,
    lines: mpsc::Receiver<Vec<u8>>,
    stdout: Vec<u8>,
}

impl Live {
    /// Starts it with its stdin still open.
    fn open(command: &mut Command) -> Self {
        let command = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while stdout.read_until(b'\n', &mut line).unwrap() > 0 {
                let _ = sender.send(std::mem::take(&mut line));
            }
        });
        Self {
            child,
            lines,
            stdout: Vec::new(),
        }
    }

    fn start(command: &mut Command, prompt: impl AsRef<[u8]>) -> Self {
        let mut live = Self::open(command);
        // A fake that refuses its flags has gone before it reads.
        let _ = live.child.stdin.take().unwrap().write_all(prompt.as_ref());
        live
    }

    /// Reads up to the next line that contains `text`.
    fn until(&mut self, text: &str) {
        loop {
            let line = self.lines.recv_timeout(DEADLINE).expect(text);
            self.stdout.extend(&line);
            if String::from_utf8_lossy(&line).contains(text) {
                return;
            }
        }
    }

    #[cfg(unix)]
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    fn finish(mut self) -> Done {
        loop {
            match self.lines.recv_timeout(DEADLINE) {
                Ok(line) => self.stdout.extend(line),
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                Err(timeout) => panic!("{timeout}"),
            }
        }
        let mut stderr = String::new();
        self.child
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        Done {
            status: self.child.wait().unwrap(),
            stdout: std::mem::take(&mut self.stdout),
            stderr,
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Done {
    status: std::process::ExitStatus,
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
