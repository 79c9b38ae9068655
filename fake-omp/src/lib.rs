//! A scripted stand-in for omp (oh-my-pi), for testing programs that drive it.
//!
//! It takes omp's flags, and prints what real omp would print if its model gave the replies in a
//! scenario file. It needs no model, key or network. As a dev-dependency, it gives each test a
//! [`FakeOmp`]:
//!
//! ```
//! let omp = fake_omp::FakeOmp::builder().reply("Looks good.").start();
//! let output = omp.command().args(["-p", "Review this."]).output().unwrap();
//! assert_eq!(output.stdout, b"Looks good.\n");
//! assert_eq!(omp.prompts(), ["Review this."]);
//! ```
//!
//! As a program, which is a binary that calls [`main`], the environment alone sets it up, and
//! `--help` lists the variables. It never runs a command that a scenario names, writes a file only
//! in a workspace or where one asks, and keeps its sessions away from `~/.omp`.

mod fixture;
mod omp;
#[doc(hidden)]
pub mod replay;
#[doc(hidden)]
pub mod shared;
#[doc(hidden)]
pub mod timeline;

use std::ffi::OsString;
use std::process::ExitCode;

pub use fixture::*;

use shared::argv::CommandLine;
use shared::exit::EarlyExit;
use shared::journal::Journal;
use shared::release::Release;
use shared::{origin, os};

/// Runs the fake with this process's arguments.
pub fn main() -> ExitCode {
    run(std::env::args_os().skip(1).collect())
}

/// Runs the fake with omp's arguments, the program name left out.
///
/// It takes over the process: stdin, stdout and signals. Exit once it returns.
pub fn run(args: Vec<OsString>) -> ExitCode {
    origin::end_with_owner();
    let release = omp::release();
    let line = CommandLine::read(&args, release.as_ref().unwrap_or(&Release::default()));
    let journal = Journal::new(&line, release.as_ref().ok().and_then(Release::stand_in));
    let outcome = dispatch(&args, &line, release, &journal);
    // A call that ended before it read stdin has its line too.
    let written = journal.write(None).map_err(EarlyExit::from);
    written.and(outcome).unwrap_or_else(EarlyExit::report)
}

/// One of omp's files of settings, as the fake reads it.
#[doc(hidden)]
pub fn read_settings(file: &std::path::Path) -> std::io::Result<serde_json::Value> {
    shared::json::read_as(&omp::read_document(file)?).map_err(std::io::Error::other)
}

fn dispatch(
    argv: &[OsString],
    line: &CommandLine,
    release: Result<Release, EarlyExit>,
    journal: &Journal,
) -> Result<ExitCode, EarlyExit> {
    if let Some(source) = os::variable("FAKE_OMP_REPLAY") {
        journal.write(None)?;
        if let Some(code) = replay::run(source.as_ref(), argv)? {
            return Ok(code);
        }
    }
    omp::play(line, release?, journal)
}
