//! The bridge's sidecar. It has no argument parser, so that it stays small.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

const HELP: &str = "\
The sidecar of the Noli bridge. ompkit's extension starts it inside omp and talks to it on stdin.

Usage: noli-bridge [--help | --version]

Example:
  ompkit launch -- --mode rpc-ui
";

fn main() -> ExitCode {
    let argument = std::env::args_os().nth(1);
    let text = match argument.as_ref().map(|argument| argument.to_str()) {
        None if !io::stdin().is_terminal() => return serve(),
        Some(Some("-h" | "--help")) => HELP,
        Some(Some("-V" | "--version")) => concat!("noli-bridge ", env!("CARGO_PKG_VERSION"), "\n"),
        _ => {
            let _ = io::stderr().write_all(HELP.as_bytes());
            return ExitCode::from(2);
        }
    };
    let _ = io::stdout().write_all(text.as_bytes());
    ExitCode::SUCCESS
}

#[cfg(unix)]
use ompkit::bridge::run_sidecar as serve;

#[cfg(not(unix))]
fn serve() -> ExitCode {
    let _ = writeln!(io::stderr(), "noli-bridge: the bridge runs on Unix only");
    ExitCode::from(2)
}
