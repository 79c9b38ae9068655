//! End-to-end tests: real processes, with every frame validated as it is read.

// On Windows only a part of the tests is built, which leaves helpers idle.
#![cfg_attr(windows, allow(dead_code, unused_imports))]

mod acp;
mod agent;
#[cfg(unix)]
mod bridge;
#[cfg(unix)]
mod check;
#[cfg(unix)]
mod examples;
mod fake;
#[cfg(unix)]
mod field;
mod portable;
mod programs;
#[cfg(unix)]
mod roster;
mod rpc;
#[cfg(unix)]
mod run;
mod support;
