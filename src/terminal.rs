//! The bridge without a GUI: what `ompkit launch` and `ompkit children` are made of.

mod connect;
mod handover;
mod launch;
pub mod view;
mod watch;

pub use connect::Endpoint;
pub use launch::Launch;
pub use watch::{Display, watch};

/// How long a launch or a bridge gets to let us in. Suspended, it accepts and never answers.
const ANSWER_LIMIT: std::time::Duration = std::time::Duration::from_secs(10);

fn no_answer() -> std::io::Error {
    let cause = format!("no answer in {ANSWER_LIMIT:?}; if omp is suspended, resume it with `fg`");
    std::io::Error::new(std::io::ErrorKind::TimedOut, cause)
}
