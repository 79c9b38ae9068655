//! The client's side of omp's protocols, on raw JSON. The suites and `tests/e2e` both use it.
//!
//! A [`Peer`] reads lines, validates each against its schema, and waits with a deadline. RPC, ACP and
//! the bridge are each a [`Dialect`] of it. Print mode takes no commands, so a call is read whole.

pub mod acp;
pub mod bridge;
pub mod frame;
mod outcome;
mod peer;
pub mod print;
pub mod rpc;
pub(crate) mod socket;

pub(crate) use outcome::MAYBE_SLOW;
pub use outcome::{NoPass, Outcome, ensure, expect};
pub use peer::{Dialect, Peer, validate};
