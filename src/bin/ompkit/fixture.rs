//! `ompkit fixture`, which the test fixtures call. What passes between them is private to one release.

use std::io::{self, Read};
use std::process::ExitCode;

use anyhow::ensure;
use ompkit_harness::commands::converse::converse;

use crate::output;

/// Serve one request of a test fixture, on stdin
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The release of ompkit that the fixture is from
    release: String,
    /// The request is a conversation to hold
    #[arg(long)]
    converse: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (theirs, ours) = (&args.release, env!("CARGO_PKG_VERSION"));
    ensure!(
        theirs == ours,
        "the fixture is from ompkit {theirs}, and the program `ompkit` is {ours}; install the same release of both"
    );
    if !args.converse {
        return Ok(fake_omp::fixture_command());
    }
    let mut order = Vec::new();
    io::stdin().read_to_end(&mut order)?;
    output::json(&output::block_on(async { Ok(converse(&order).await?) })?)?;
    Ok(ExitCode::SUCCESS)
}
