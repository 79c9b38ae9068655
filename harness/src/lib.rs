//! Drives omp, or anything that claims to be it, and judges the raw bytes.

#[doc(hidden)]
pub mod judge;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod shrink;
