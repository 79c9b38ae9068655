//! Starting programs, and the sandbox and scripted model in which real omp runs.
//!
//! Each module uses only those before it: `excerpt`, `process`, `gates`, `target`, `driver`, `staging`,
//! `model`, `sandbox`.

pub(crate) mod driver;
pub(crate) mod excerpt;
pub(crate) mod gates;
pub(crate) mod model;
pub mod process;
pub mod sandbox;
pub(crate) mod staging;
pub(crate) mod stopwatch;
pub mod target;
