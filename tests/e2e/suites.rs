//! End-to-end tests: suites.
