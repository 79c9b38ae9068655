//! The frames on the bridge's socket.
