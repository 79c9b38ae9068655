//! End-to-end tests: field.
