//! End-to-end tests: real processes, with every frame validated as it is read.

mod acp;
mod agent;
mod bridge;
mod check;
mod examples;
mod fake;
mod field;
mod roster;
mod rpc;
mod run;
mod suites;
mod support;
mod terminal;
