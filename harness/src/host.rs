//! Starting programs, and the sandbox and scripted model in which real omp runs.

pub(crate) mod driver;
pub(crate) mod model;
pub mod process;
pub mod sandbox;
pub(crate) mod staging;
pub mod target;
