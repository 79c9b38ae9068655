//! The fake's RPC mode and its registry.

#[cfg(unix)]
mod checks;
mod children;
mod commands;
mod faults;
#[cfg(unix)]
mod field;
pub(crate) mod inbox;
pub(crate) mod omp;
mod pace;
mod probes;
mod questions;
mod recordings;
mod replies;
mod results;
mod sessions;
mod slash;
#[cfg(unix)]
mod steps;
mod thread;
