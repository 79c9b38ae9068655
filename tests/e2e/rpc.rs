//! The fake's RPC mode and its registry.

mod children;
mod commands;
mod faults;
mod field;
pub(crate) mod inbox;
pub(crate) mod omp;
mod recordings;
mod results;
mod sessions;
