//! `ompkit noli-bridge`: the sidecar, for where only this binary has been built.

/// Be the bridge's sidecar; the extension runs this inside omp
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ompkit launch -- --mode rpc-ui")]
pub(crate) struct Args {}

pub(crate) fn run(_args: Args) -> anyhow::Result<std::process::ExitCode> {
    Ok(ompkit::bridge::run_sidecar())
}
