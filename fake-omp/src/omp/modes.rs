//! The ways in which omp is driven. Each turns its input into calls on the engine, and the engine's
//! events into its own frames. No mode uses another.

pub(crate) mod acp;
mod input;
pub(crate) mod print;
mod process;
pub(crate) mod rpc;
mod scripts;
pub(crate) mod subcommands;
