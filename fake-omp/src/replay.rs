//! Gives a recording back.
