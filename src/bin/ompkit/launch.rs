//! `ompkit launch`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use ompkit::terminal::Launch;

use crate::{extension, output};

/// Start omp with the bridge, for `ompkit children` or a GUI
///
/// NOLI_BRIDGE_DIR, and NOLI_BRIDGE_TOKEN_FILE or NOLI_BRIDGE_TOKEN, are used where they are set,
/// and made afresh where not. omp gets this terminal and these signals, and its exit status is
/// passed on.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ompkit launch -- --model opus")]
pub(crate) struct Args {
    /// The omp to start
    #[arg(long, value_name = "PATH", default_value = "omp")]
    omp: PathBuf,
    /// omp's own arguments
    #[arg(last = true)]
    args: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut omp = Command::new(args.omp);
    omp.arg("-e").arg(extension::install(Default::default())?);
    omp.args(args.args);
    let launch = Launch::from_env()?;
    if let Some(export) = launch.export_line() {
        output::say(format_args!(
            "To use `ompkit children` from another terminal: {export}"
        ));
    }
    launch.run(omp)
}
