//! The Noli bridge: a private socket to list, steer and kill omp's subagents.
//!
//! [`write_extension`] writes what `omp -e` loads. Inside omp that starts a sidecar, which listens
//! in `NOLI_BRIDGE_DIR`, and a [`Client`] talks to it:
//!
//! ```no_run
//! use ompkit::bridge::{Client, State, Token, find_socket, method};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let socket = find_socket(std::env::var("NOLI_BRIDGE_DIR")?, None)?;
//! let client = Client::connect(socket, &Token::from_env().ok_or("no token")?).await?;
//! for agent in client.request(&method::ListAgents::default()).await?.agents {
//!     if agent.state == State::Idle {
//!         client.request(&method::Steer::new(agent.id, "Sum up what you found.")).await?;
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod client;
mod core;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod package;
mod shell;

pub use client::{Client, Error, find_socket};
pub use ompkit_protocol::bridge::*;
pub use package::write_extension;
#[doc(hidden)]
pub use shell::run_sidecar;
