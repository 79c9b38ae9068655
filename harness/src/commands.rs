//! `ompkit run`, `judge`, `record` and `shrink`.

pub mod catalogue;
pub mod check;
pub mod converse;
pub mod impact;
pub mod judge;
pub mod record;
pub mod run;
pub mod shrink;
