//! `ompkit completions`.

use std::process::ExitCode;

use clap::CommandFactory;

use crate::output;

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(ompkit completions bash)")]
pub(crate) struct Args {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    // Through a buffer, because the generator panics on a failed write.
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut crate::Cli::command(),
        "ompkit",
        &mut script,
    );
    output::result(script)?;
    Ok(ExitCode::SUCCESS)
}
