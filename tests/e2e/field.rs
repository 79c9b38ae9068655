//! Recording, replaying, shrinking and judging.

mod folder;
mod from;
mod interruption;
mod judge;
mod record;
mod replay;
mod reports;
mod runs;
mod secrets;
mod show;
mod shrink;
mod transparency;

use std::path::Path;

use fake_omp::shared::recording::Recording;
use ompkit_harness::host::process::Process;

use crate::support::{DEADLINE, OMPKIT, Scratch};

const PRINT: [&str; 2] = ["-p", "--mode=json"];

/// `ompkit record` around a shell script, into `work/rec`.
fn recorder(scratch: &Scratch, script: &str) -> std::process::Command {
    let mut command = scratch.command(OMPKIT);
    command.args(["record", "-o", "rec", "--", "sh", "-c", script]);
    command
}

fn recorded(scratch: &Scratch) -> Recording {
    Recording::load(&scratch.path("work/rec")).unwrap()
}

/// The fake, replaying.
fn replayer(scratch: &Scratch, source: impl AsRef<Path>, args: &[&str]) -> std::process::Command {
    let mut command = scratch.command("omp");
    command.env("FAKE_OMP_REPLAY", source.as_ref()).args(args);
    command
}

fn start(command: std::process::Command) -> Process {
    Process::spawn(command, DEADLINE).unwrap()
}

async fn line(process: &mut Process) -> String {
    let line = process.line().await.unwrap();
    String::from_utf8(line.unwrap_or_else(|| panic!("no line: {}", process.stderr().text())))
        .unwrap()
}

fn executable(scratch: &Scratch, name: &str, script: &str) {
    // Written by a child: a file that any thread here has open for writing cannot be run.
    let path = scratch.write(&format!("{name}.txt"), format!("#!/bin/sh\n{script}\n"));
    let mut install = scratch.run("install");
    install.arg(path).arg(scratch.path(name)).assert().success();
}
