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

// Each uses only those before it.
#[doc(hidden)]
pub mod host;

#[doc(hidden)]
pub mod client;

#[doc(hidden)]
pub mod alarm;

#[doc(hidden)]
pub mod suites;

#[doc(hidden)]
pub mod commands;
