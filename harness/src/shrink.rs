//! Cuts a recording down.
