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

#[doc(hidden)]
pub mod argv;
mod cli;
mod clock;
mod config;
mod engine;
mod event;
mod exit;
mod extension;
mod files;
mod fixture;
mod gates;
#[doc(hidden)]
pub mod host_script;
mod journal;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod ledger;
#[doc(hidden)]
pub mod mask;
mod message;
mod modes;
#[doc(hidden)]
pub mod origin;
mod os;
mod provider;
#[doc(hidden)]
pub mod recording;
#[doc(hidden)]
pub mod release;
#[doc(hidden)]
pub mod replay;
#[doc(hidden)]
pub mod scenario;
mod session;
#[doc(hidden)]
pub mod staging;
#[doc(hidden)]
pub mod summary;
#[doc(hidden)]
pub mod trace;
mod wire;
mod words;
#[doc(hidden)]
pub mod workspace;
mod world;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;

pub use fixture::*;

use argv::CommandLine;
use cli::{Args, Mode};
use exit::Exit;
use journal::Journal;
use release::Release;
use world::World;

/// Runs the fake with this process's arguments.
pub fn main() -> ExitCode {
    run(std::env::args_os().skip(1).collect())
}

/// Runs the fake with omp's arguments, the program name left out.
///
/// It takes over the process: stdin, stdout and signals. Exit once it returns.
pub fn run(args: Vec<OsString>) -> ExitCode {
    origin::end_with_owner();
    let release = world::release();
    let line = CommandLine::read(&args, release.as_ref().unwrap_or(&Release::default()));
    let journal = Journal::new(&line, release.as_ref().ok());
    let outcome = dispatch(&args, &line, release, &journal);
    // A call that ended before it read stdin has its line too.
    (journal.write(None).and(outcome)).unwrap_or_else(Exit::report)
}

fn dispatch(
    argv: &[OsString],
    line: &CommandLine,
    release: Result<Release, Exit>,
    journal: &Journal,
) -> Result<ExitCode, Exit> {
    if let Some(source) = os::variable("FAKE_OMP_REPLAY") {
        journal.write(None)?;
        if let Some(code) = replay::run(source.as_ref(), argv)? {
            return Ok(code);
        }
    }
    let release = release?;
    let args = Args::parse(line, &release)?;
    if let Some(about) = args.about {
        return print(&about.text(&release));
    }
    let world = Rc::new(World::new(args, release)?);
    if let Some(probe) = &world.args.probe {
        return print(&modes::subcommands::run(&world, probe)?);
    }
    engine::check_tools_flag(&world)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(Exit::fake)?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, async {
        match world.args.mode {
            Mode::Text | Mode::Json => modes::print::run(&world, journal).await,
            Mode::Rpc | Mode::RpcUi => modes::rpc::run(&world, journal).await,
            Mode::Acp => modes::acp::run(&world, journal).await,
        }
    });
    // A pending read of stdin cannot be cancelled, and would hold up a plain drop.
    runtime.shutdown_background();
    outcome.map(ExitCode::from)
}

/// Prints all that a call has to say.
fn print(text: &str) -> Result<ExitCode, Exit> {
    match trace::Traced(trace::Stream::Stdout, io::stdout()).write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Exit::fake(format_args!("cannot write to stdout: {error}")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
