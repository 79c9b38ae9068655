//! The bridge's sidecar.

fn main() {}
