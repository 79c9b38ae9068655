//! End-to-end tests: roster.
