//! The omp arm through real processes: `ask`, `extract` and `invoke`.

mod asides;
mod ask;
#[cfg(unix)]
mod enforcement;
mod faults;
mod frames;
mod recordings;
mod seats;
#[cfg(unix)]
mod stopping;
mod subagents;
#[cfg(unix)]
mod trouble;
mod turns;
#[cfg(unix)]
mod waiting;

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Output;

use ompkit_protocol::process::is_running as runs;
use serde_json::Value;

use crate::support::{OMPKIT, repo};
use frames::{Scratch, recording, valid};

/// What `--json` printed.
#[derive(Debug)]
pub(crate) struct Turn(pub(crate) Value);

impl Turn {
    /// Runs `ask` or `extract`, whose exit code must follow from `usable`.
    pub(crate) fn of(command: &mut assert_cmd::Command) -> Self {
        let output = command.output().unwrap();
        let turn = Self::printed(&output);
        assert_eq!(
            output.status.code(),
            Some(i32::from(turn["usable"] != true))
        );
        turn
    }

    pub(crate) fn printed(output: &Output) -> Self {
        let turn =
            Self(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")));
        let usable = turn["status"] == "complete" || turn["status"] == "ended_on_tool";
        assert_eq!(turn["usable"], usable, "{turn:?}");
        turn
    }

    /// The kind of each warning.
    pub(crate) fn warnings(&self) -> Vec<&str> {
        let warnings = self["warnings"].as_array().unwrap().iter();
        warnings
            .map(|warning| warning.as_str().unwrap().split_once(": ").unwrap().0)
            .collect()
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, field: &str, part: &str) {
        assert!(
            self[field].to_string().contains(part),
            "no {part:?} in `{field}` of {self:?}"
        );
    }
}

impl std::ops::Deref for Turn {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// `ompkit ask --json`, with the fake playing `scenario`.
fn ask(scratch: &Scratch, scenario: &str) -> assert_cmd::Command {
    let mut command = scratch.driver(OMPKIT, scenario);
    command.args(["ask", "--json"]);
    command
}

/// The same, with the `omp` that the scratch folder has.
fn ask_installed(scratch: &Scratch) -> assert_cmd::Command {
    let mut command = scratch.run(OMPKIT);
    command.args(["ask", "--json"]);
    command
}

/// What omp 18.2.3 wrote on a scripted model, moved to whichever directory it is read in.
fn fixture(name: &str) -> String {
    let path = format!("tests/fixtures/agents/omp-18.2.3/{name}.jsonl");
    let stream = std::fs::read_to_string(repo(&path)).unwrap();
    valid(stream).replace(r#""cwd":"/project""#, r#""cwd":".""#)
}

/// What omp 18.3.4 wrote on a scripted model.
fn capture(name: &str) -> String {
    let path = format!("tests/fixtures/agents/omp-18.3.4/{name}.jsonl");
    valid(std::fs::read_to_string(repo(&path)).unwrap())
}

/// The lines of `stream` before the last one that has `part`.
fn before(stream: &str, part: &str) -> String {
    let at = stream.rfind(part).unwrap();
    stream[..=stream[..at].rfind('\n').unwrap()].to_owned()
}

fn without(stream: &str, part: &str) -> String {
    let lines = stream.split_inclusive('\n');
    lines.filter(|line| !line.contains(part)).collect()
}

/// `ompkit extract --json`.
fn extract(stream: String) -> Turn {
    let scratch = Scratch::new();
    let mut command = scratch.run(OMPKIT);
    Turn::of(
        command
            .args(["extract", "--json"])
            .write_stdin(valid(stream)),
    )
}

/// Puts a shell script on PATH as `name`.
#[cfg(unix)]
pub(crate) fn install(scratch: &crate::support::Scratch, name: &str, script: &str) {
    let program = scratch.path("bin").join(name);
    let _ = std::fs::remove_file(&program);
    let source = scratch.write("script", format!("#!/bin/sh\n{script}\n"));
    // A file that this process has had open for writing can be "busy", if another test forked then.
    scratch
        .run("cp")
        .arg(source)
        .arg(&program)
        .assert()
        .success();
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
}

/// The ids in a file, one a line. None if it is not there yet.
fn pids(file: &Path) -> Vec<u32> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines().map(|id| id.parse().unwrap()).collect()
}

/// Runs `turn` with a longer time limit each time, until it has `text` when the limit comes. No one
/// limit is both quick and enough on a busy machine.
fn timed_out_after(text: &str, turn: impl Fn(&Scratch, &str) -> Turn) -> (Scratch, Turn) {
    for limit in ["250ms", "1s", "4s", "16s", "45s"] {
        let scratch = Scratch::new();
        let turn = turn(&scratch, limit);
        assert_eq!(turn["status"], "timed_out");
        if turn["text"] == text {
            return (scratch, turn);
        }
    }
    panic!("{text:?} never arrived");
}
