//! The `ompkit` command line. Each module parses one command's arguments and prints its result.

mod accept;
mod agents;
mod ask;
mod catalogue;
mod check;
#[cfg(unix)]
mod children;
mod completions;
#[cfg(unix)]
mod extension;
mod extract;
mod fixture;
mod help;
mod judge;
#[cfg(unix)]
mod launch;
mod output;
mod record;
mod run;
mod scenarios;
mod show;
mod shrink;
#[cfg(unix)]
mod sidecar;
#[cfg(windows)]
mod without_bridge;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use ompkit_protocol::process::{keep_streams_from_children, program_name};
#[cfg(windows)]
use without_bridge::{self as children, self as extension, self as launch, self as sidecar};

/// A toolkit for programs that drive omp (oh-my-pi)
#[derive(Parser)]
#[command(
    name = "ompkit",
    version,
    after_help = "Example:\n  ompkit run --omp-version latest -- pytest\n\n\
                  Exit status: 0 good, 1 it ran and the verdict is bad, 2 it could not run."
)]
enum Cli {
    Check(check::Args),
    Accept(accept::Args),
    Run(run::Args),
    Ask(ask::Args),
    Extract(extract::Args),
    Agents(agents::Args),
    Scenarios(scenarios::Args),
    Show(show::Args),
    Record(record::Args),
    Shrink(shrink::Args),
    Judge(judge::Args),
    Extension(extension::Args),
    Launch(launch::Args),
    Children(children::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    Catalogue(catalogue::Args),
    #[command(name = "noli-bridge", hide = true)]
    Sidecar(sidecar::Args),
    #[command(hide = true)]
    Fixture(fixture::Args),
}

fn main() -> ExitCode {
    keep_streams_from_children();
    if let Some(code) = ompkit_harness::commands::run::play_if_stand_in() {
        return code;
    }
    if let Some(args) = fake_arguments() {
        return fake_omp::run(args);
    }
    // The page is laid out only for a command line that may ask for it.
    let parsed = Cli::try_parse().unwrap_or_else(|error| {
        let with_page = help::by_job(Cli::command()).try_get_matches();
        with_page.err().unwrap_or(error).exit()
    });
    let outcome = match parsed {
        Cli::Check(args) => check::run(args),
        Cli::Accept(args) => accept::run(args),
        Cli::Run(args) => run::run(args),
        Cli::Ask(args) => ask::run(args),
        Cli::Extract(args) => extract::run(args),
        Cli::Agents(args) => agents::run(args),
        Cli::Scenarios(args) => scenarios::run(args),
        Cli::Show(args) => show::run(args),
        Cli::Record(args) => record::run(args),
        Cli::Shrink(args) => shrink::run(args),
        Cli::Judge(args) => judge::run(args),
        Cli::Extension(args) => extension::run(args),
        Cli::Launch(args) => launch::run(args),
        Cli::Children(args) => children::run(args),
        Cli::Completions(args) => completions::run(args),
        Cli::Catalogue(args) => catalogue::run(args),
        Cli::Sidecar(args) => sidecar::run(args),
        Cli::Fixture(args) => fixture::run(args),
    };
    outcome.unwrap_or_else(|error| {
        output::say(format_args!("error: {error:#}"));
        ExitCode::from(output::COULD_NOT_RUN)
    })
}

/// omp's arguments, if this process is to be the fake: `cargo run` builds no sibling binary.
fn fake_arguments() -> Option<Vec<OsString>> {
    let mut args = env::args_os();
    let program = args.next()?;
    let name = program_name(Path::new(&program))?;
    (name == "omp" || name == "fake-omp" || args.next()? == "fake-omp").then(|| args.collect())
}
