//! What travels between omp, the Noli bridge and their clients: wire types, line framing and the
//! hand-written JSON Schemas that are the authority on every frame.
//!
//! It knows nothing of the rest of ompkit. Its hidden modules are plumbing that ompkit's crates
//! share, and only those behind the `system` feature touch files or processes.

#[doc(hidden)]
pub mod aborts;
pub mod bridge;
#[cfg(feature = "columns")]
#[doc(hidden)]
pub mod columns;
#[cfg(feature = "system")]
#[doc(hidden)]
pub mod file;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod lines;
#[doc(hidden)]
pub mod link;
#[cfg(feature = "system")]
#[doc(hidden)]
pub mod nesting;
#[cfg(feature = "system")]
#[doc(hidden)]
pub mod process;
pub mod schema;
#[doc(hidden)]
pub mod text;
