//! RPC mode.
