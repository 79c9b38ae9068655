//! `ompkit record`: runs omp in this process's place, and saves what passes.
//!
//! The caller sees what it would have seen without us, whatever becomes of the recording. Nothing
//! reaches the disk before it has been scrubbed.

#[cfg(unix)]
mod capture;
#[cfg(unix)]
mod relay;
mod saver;
#[cfg(unix)]
mod socket;
mod stand_in;
#[cfg(unix)]
mod unrecorded;
mod version;
#[cfg(unix)]
mod wrapped;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use fake_omp::shared::mask::Scope;
use fake_omp::shared::recording::Played;
pub use fake_omp::shared::recording::reenact;
pub use ompkit_protocol::process::Exit;

#[cfg(unix)]
pub use capture::record;
pub use stand_in::{find_real, write_stand_in};
#[cfg(unix)]
pub(crate) use unrecorded::{StdinListener, unrecorded};
#[cfg(unix)]
pub use wrapped::Wrapped;

pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub out: PathBuf,
    /// Record into the next numbered folder in `out`, and run omp even if that cannot be made.
    pub each: bool,
    /// What is masked, if anything is.
    pub scope: Option<Scope>,
    /// For a call of a test: what it plays, and the texts of that, which are not masked.
    pub played: Option<(Played, Vec<String>)>,
    /// What `omp --version` prints, if that is known. Otherwise omp is asked beside the call.
    pub version: Option<String>,
}

pub struct RecordedRun {
    pub ending: Exit,
    pub folder: PathBuf,
    /// What was masked, or why the recording is not whole.
    pub saved: io::Result<Vec<String>>,
}

#[cfg(windows)]
pub fn record(_: &Options) -> io::Result<RecordedRun> {
    Err(ompkit_protocol::process::needs_unix("recording"))
}
