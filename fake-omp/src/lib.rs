//! A scripted stand-in for omp.

#[doc(hidden)]
pub mod host_script;
#[doc(hidden)]
pub mod recording;
mod replay;
mod rpc;
pub mod scenario;

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs the fake with this process's arguments.
pub fn main() -> ExitCode {
    run(std::env::args_os().skip(1).collect())
}

/// Runs the fake with omp's arguments, the program name left out.
pub fn run(_args: Vec<OsString>) -> ExitCode {
    ExitCode::from(2)
}
