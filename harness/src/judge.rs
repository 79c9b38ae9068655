//! Judges a driver against the known faults.
