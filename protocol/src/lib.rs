//! What travels between omp, the Noli bridge and their clients: wire types, line framing and the
//! hand-written JSON Schemas that are the authority on every frame.
//!
//! This crate does no I/O and knows nothing of the rest of ompkit.

pub mod bridge;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod lines;
#[doc(hidden)]
pub mod link;
pub mod schema;
#[doc(hidden)]
pub mod text;
