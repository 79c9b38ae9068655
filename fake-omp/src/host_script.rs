//! The `[host]` table of a scenario.
