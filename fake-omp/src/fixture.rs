//! The fake as a fixture of a Rust test.
