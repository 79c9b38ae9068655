//! Drive omp (oh-my-pi) and other coding-agent CLIs, and control omp's subagents.

pub mod agent;
#[cfg(all(unix, feature = "bridge"))]
pub mod bridge;
pub mod config;
#[cfg(all(unix, feature = "cli"))]
#[doc(hidden)]
pub mod terminal;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
