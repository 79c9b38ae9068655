//! Drives omp, or anything that claims to be it, and judges the raw bytes.
//!
//! This crate is the engine of `ompkit check`, `record`, `shrink` and `judge`. The command line and
//! the files that it stores are the stable surface; the Rust items here are not.
//!
//! - A target is just a program. The fake, a wrapper and real omp go through the same code.
//! - Nothing here shares logic with the `ompkit` library, which it may be asked to judge.
//! - Whatever `process` starts has a deadline and is reaped. Only `record` and `run`, which stand in
//!   for their child, start a program in another way.

// What serves only the recorder and real omp is idle there.
#![cfg_attr(windows, allow(dead_code))]

#[doc(hidden)]
pub mod baseline;
#[doc(hidden)]
pub mod generate;
#[doc(hidden)]
pub mod judge;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod report;
#[doc(hidden)]
pub mod run;
#[doc(hidden)]
pub mod runner;
#[doc(hidden)]
pub mod sandbox;
#[doc(hidden)]
pub mod shrink;
#[doc(hidden)]
pub mod target;

mod acp_suite;
mod check;
mod driver;
mod flag_suite;
mod model;
mod observation;
mod print_suite;
mod rpc_suites;
mod scenario_suite;
mod staging;
mod staging_suite;
mod subcommand_suite;
mod turn;
