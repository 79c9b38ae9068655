//! The bridge, through the fake and the real sidecar. The rules are restated here from the
//! protocol, with none of the bridge's own types or constants, so that a slip in those shows. Only
//! `typed` uses them, since it tests the typed client.

mod capabilities;
pub(crate) mod client;
mod control;
mod controls;
mod definitions;
mod discovery;
mod endpoint;
mod framing;
mod later_omp;
mod lifetime;
mod limits;
mod output;
mod refusals;
mod relay;
pub(crate) mod rig;
mod rows;
mod terminal;
mod token;
mod typed;
