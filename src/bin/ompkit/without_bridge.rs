//! Stands for each of the bridge's commands, where there is no bridge.

use std::ffi::OsString;
use std::process::ExitCode;

/// Needs Unix
#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    ignored: Vec<OsString>,
}

pub(crate) fn run(_args: Args) -> anyhow::Result<ExitCode> {
    Err(ompkit_protocol::process::needs_unix("the bridge").into())
}
