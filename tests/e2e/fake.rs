//! End-to-end tests: fake.
