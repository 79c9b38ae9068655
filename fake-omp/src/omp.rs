//! The fake itself. Its modules are private, so the rest of the crate can only start it.

mod cli;
mod config;
mod engine;
mod event;
mod extension;
mod first_model;
mod folder;
mod image;
mod message;
mod modes;
mod pace;
mod probe_fault;
mod provider;
mod session;
mod surroundings;
mod thinking;
mod wire;
mod world;

use std::io::{self, Write};
use std::process::ExitCode;
use std::rc::Rc;

use crate::shared::argv::{CommandLine, Mode};
use crate::shared::exit::EarlyExit;
use crate::shared::journal::Journal;
use crate::shared::release::Release;
use crate::shared::trace;
use cli::Args;
use world::World;

pub(crate) use config::read_document;
pub(crate) use world::release;

/// Plays one call from its scenario.
pub(crate) fn play(
    line: &CommandLine,
    release: Release,
    journal: &Journal,
) -> Result<ExitCode, EarlyExit> {
    if let Some(fault) = probe_fault::of_call(line) {
        return probe_fault::play(&fault, journal);
    }
    let args = Args::parse(line, &release)?;
    if let Some(about) = args.about {
        return print(&about.text(&release));
    }
    let world = Rc::new(World::new(args, release)?);
    if let Some(probe) = &world.args.probe {
        return print(&modes::subcommands::run(&world, probe)?);
    }
    world.admit()?;
    engine::check_tools_flag(&world)?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().map_err(EarlyExit::fake)?;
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
fn print(text: &str) -> Result<ExitCode, EarlyExit> {
    match trace::Traced(trace::Stream::Stdout, io::stdout()).write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(EarlyExit::fake(
            format_args!("cannot write to stdout: {error}"),
        )),
        _ => Ok(ExitCode::SUCCESS),
    }
}
