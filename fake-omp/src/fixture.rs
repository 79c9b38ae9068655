//! A test's own omp. [`FakeOmp`] is its face in Rust; the Python and Node packages reach the same
//! code through `command`.
//!
//! A fixture is a folder and no process. Its `omp` is a link to the running executable, which
//! `entry` turns into the fake before `main` begins.

mod builder;
mod call;
mod command;
mod conversation;
mod entry;
mod folder;
mod ompkit;
mod reply;
mod request;
mod script;
#[cfg(unix)]
mod unix;
mod verdict;
#[cfg(windows)]
mod windows;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, thread};

use crate::shared::omp_folder::OmpFolder;
use folder::Folder;
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

pub use crate::shared::ledger::Player;
pub use crate::shared::request::{Message, ModelCall, OfferedTool, Purpose};
pub use builder::Builder;
pub use call::Call;
#[doc(hidden)]
pub use command::fixture_command;
pub use conversation::{Conversation, Dialog, ExtensionError, ToolCall, Transcript};
pub use reply::{Reply, Tool};
pub use request::Request;

/// A program named `omp` for one test, with its own replies, sessions and gates.
///
/// ```
/// use fake_omp::{FakeOmp, Reply};
///
/// let omp = FakeOmp::builder().reply(Reply::text("Done.").hold("slow")).start();
/// let mut turn = omp.command().args(["-p", "Go."]).spawn().unwrap();
/// omp.wait_until_held("slow");
/// assert_eq!(omp.prompts(), ["Go."]);
/// omp.release("slow");
/// assert!(turn.wait().unwrap().success());
/// ```
///
/// When it is dropped it kills the calls that still run and removes its files. It panics there if
/// [`finish`](Self::finish) would fail, and prints its [`report`](Self::report) if the test is
/// already panicking.
///
/// Under `ompkit run --omp-version V -- cargo test` its calls are real omp on the same replies.
#[derive(Debug)]
#[must_use = "its `omp` is removed when it is dropped"]
pub struct FakeOmp {
    folder: Folder,
    is_judged: bool,
}

impl FakeOmp {
    /// One with no replies yet, which plays the newest release that the fake knows.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The program. It needs no variable, so the code under test may clear its environment.
    pub fn path(&self) -> &Path {
        &self.folder.program
    }

    /// A value for `PATH` on which this `omp` comes first.
    pub fn search_path(&self) -> OsString {
        OmpFolder(self.folder.program_folder())
            .search_path(env::var_os("PATH").as_deref())
            .expect("the temporary folder's name holds no separator of PATH")
    }

    /// A command that runs the program, with nothing on stdin unless you give it something.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.path());
        command.stdin(std::process::Stdio::null());
        command
    }

    /// The folder that stands for `~/.omp`. Sessions are in its `agent/sessions`.
    pub fn home(&self) -> PathBuf {
        self.folder.home()
    }

    /// What answers its calls.
    pub fn player(&self) -> Player {
        self.folder.player
    }

    /// Why the fake plays this test, if the suite is running on real omp or a replay.
    pub fn skipped(&self) -> Option<&str> {
        self.folder.skipped.as_deref()
    }

    /// The calls so far, in order. One in print mode counts once it has read its stdin.
    pub fn calls(&self) -> Vec<Call> {
        call::read_all(&self.folder)
    }

    /// Those of the calls that ran a session, in any mode.
    pub fn launches(&self) -> Vec<Call> {
        call::read_kind(&self.folder, false)
    }

    /// The others: `--version`, `--help` and subcommands.
    pub fn probes(&self) -> Vec<Call> {
        call::read_kind(&self.folder, true)
    }

    /// What the main agent has sent to the model so far: one request for each reply.
    ///
    /// # Panics
    ///
    /// On a recording or a replay, which do not hold that.
    #[track_caller]
    pub fn requests(&self) -> Vec<Request> {
        or_panic(request::turns(&self.folder, None))
    }

    /// The same for the subagent with this id.
    ///
    /// # Panics
    ///
    /// Also if no such subagent has replies.
    #[track_caller]
    pub fn requests_of(&self, subagent: &str) -> Vec<Request> {
        or_panic(request::turns(&self.folder, Some(subagent)))
    }

    /// The requests that took no reply: summaries, titles, silent retries and the like.
    ///
    /// # Panics
    ///
    /// Unless the player is real omp.
    #[track_caller]
    pub fn side_requests(&self) -> Vec<Request> {
        or_panic(request::side_requests(&self.folder))
    }

    /// A conversation that the fixture holds itself, as the test of an extension needs.
    pub fn conversation(&self) -> Conversation<'_> {
        Conversation::new(&self.folder)
    }

    /// The [prompts](Call::prompts) of all the calls.
    pub fn prompts(&self) -> Vec<String> {
        call::read_prompts(&self.folder)
    }

    /// Blocks until a reply waits at this [gate](Reply::hold).
    ///
    /// # Panics
    ///
    /// If no reply names the gate, or none has reached it within a minute.
    #[track_caller]
    pub fn wait_until_held(&self, gate: &str) {
        or_panic(self.folder.wait_until_held(gate, folder::HOLD_LIMIT));
    }

    /// The same on tokio, where blocking would stop the code under test.
    pub async fn until_held(&self, gate: &str) {
        let (folder, gate) = (self.folder.clone(), gate.to_owned());
        let wait = move || folder.wait_until_held(&gate, folder::HOLD_LIMIT);
        or_panic(
            tokio::task::spawn_blocking(wait)
                .await
                .expect("it does not panic"),
        );
    }

    /// Opens the gate for good, whether or not a reply has reached it.
    ///
    /// # Panics
    ///
    /// If no reply names the gate.
    #[track_caller]
    pub fn release(&self, gate: &str) {
        or_panic(self.folder.release(gate));
    }

    /// What each call was asked and the end of what it printed, for a person to read.
    pub fn report(&self) -> String {
        verdict::report(&self.folder)
    }

    /// Cleans up as dropping does, and gives the verdict as a value.
    ///
    /// # Errors
    ///
    /// If a reply was left unused, or a call could not be played, as when it ran out of replies.
    pub fn finish(mut self) -> Result<(), Error> {
        self.is_judged = true;
        verdict::judge(&self.folder)
    }
}

impl Drop for FakeOmp {
    fn drop(&mut self) {
        let mut verdict = Ok(());
        if thread::panicking() {
            eprintln!("{}", self.report());
        } else if !self.is_judged {
            verdict = verdict::judge(&self.folder);
        }
        self.folder.remove();
        or_panic(verdict);
    }
}

/// Why a [`FakeOmp`] could not be made, or why it fails its test.
#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// As `Display`, so that `unwrap` and `?` in a test show a report with its lines.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[track_caller]
fn or_panic<T>(outcome: Result<T, Error>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
