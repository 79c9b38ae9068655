//! The format of a recording.
