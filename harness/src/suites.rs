//! The cases of the alarm.

pub(crate) mod acp;
pub(crate) mod flags;
pub mod generate;
pub(crate) mod print;
pub(crate) mod rpc;
pub(crate) mod scenarios;
pub(crate) mod staging;
pub(crate) mod subcommands;
pub(crate) mod turn;
