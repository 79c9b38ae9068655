//! The frames between the extension and the sidecar.
