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
mod recordings;
mod replies;
#[cfg(unix)]
mod runs;
mod sessions;
mod slash;
#[cfg(unix)]
mod steps;
