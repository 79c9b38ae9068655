//! End-to-end tests: rpc.
