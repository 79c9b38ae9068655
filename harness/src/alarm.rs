//! What a case is, what it saw, how that compares with a baseline, and the report.

pub mod baseline;
mod calls;
pub(crate) mod check;
pub mod known;
pub(crate) mod observation;
pub(crate) mod observe;
pub mod report;
pub mod results;
pub mod runner;
