//! `ompkit run`, `judge`, `record` and `shrink`, the page of `show`, and `scenarios --from`.

pub mod catalogue;
pub mod check;
pub mod converse;
pub mod convert;
pub mod impact;
pub mod judge;
pub mod page;
pub mod record;
pub mod run;
pub mod shrink;
