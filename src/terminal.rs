//! The bridge without a GUI: what `ompkit launch` and `ompkit children` are made of.

mod connect;
mod handover;
mod launch;
mod table;
pub mod view;
mod watch;

pub use connect::Endpoint;
pub use launch::Launch;
pub use watch::{Display, watch};
